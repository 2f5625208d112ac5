"""A linear model on hashed tokens: categories, binned numbers, tags, words and pairs of words.

It learns by AdaGrad steps, so a rare token moves far on little evidence, and a common one settles.
Words count by TF-IDF. Its cost follows the tokens in the row.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.kernels.jit import Floats, Indices, Singles, kernel
from wych.kernels.losses import negative_gradient
from wych.kernels.simd import LANES, load, padded, prefetch, splat, store, total, zeros
from wych.models.default.expert import Expert, Output, Row, Shape
from wych.models.default.training import TrainingSet

N_LABELS, NOISE = range(2)

_FEWEST_LINES = 1 << 12
_MOST_LINES = 1 << 21
_MOST_WEIGHTS = 12 << 20
_LINES_A_TEXT = 256
_BLOCK_STRIDE = 0x9E3779
_REPEAT_BITS = 14
_FEW_SCORES = 2  # More are worked on in lanes.
_NEGLIGIBLE = 1e-3  # of a gradient
_TOKEN_RATE = 0.7  # over the root of their number
_AMOUNT_RATE = 0.3  # times the rates for classes
_TOKEN_ENERGY = 3.0  # that a line starts with
_WORD_RATE = 3.0
_WORD_ENERGY = 0.01
_PAIR_WEIGHT = 0.35
_MOST_ENERGY = 1000.0  # so that no weight stops following a drift
_CATCH_UP_TOKENS = 1 << 21


class State(NamedTuple):
    weights: Singles  # (n_lines, n_scores up to 16)
    energy: Singles  # (n_lines,) AdaGrad's sums of squared gradients
    frequencies: NDArray[np.uint16]  # (2 * n_lines,) the labelled texts that each word was in
    counters: Floats
    lines: Indices  # working space: a row's lines, with the constant's first
    values: Singles  # and their inputs
    repeats: NDArray[np.uint8]  # how often the row holds each word
    scores: Singles


@kernel()
def _gather(state: State, row: Row, counting: bool) -> int:
    """Fill `lines` and `values`, and return their number."""
    lines, values, wrap = state.lines, state.values, len(state.weights) - 1
    lines[0], values[0], first = 0, 1, len(row.tokens) + 1
    for at in range(len(row.tokens)):
        lines[at + 1], values[at + 1] = row.tokens[at] >> 1 & wrap, 1
    for word in row.words:
        prefetch(state.frequencies, word & len(state.frequencies) - 1)
        prefetch(state.weights, (word >> 1 & wrap, 0))
        state.repeats[word >> 32 - _REPEAT_BITS] = min(state.repeats[word >> 32 - _REPEAT_BITS] + 1, 100)
    n_lines, squares, n_texts = first, 20.0, min(state.counters[N_LABELS], 65_535) + 2
    for word in row.words:
        repeats, place = state.repeats[word >> 32 - _REPEAT_BITS], word & len(state.frequencies) - 1
        if repeats:
            state.repeats[word >> 32 - _REPEAT_BITS], frequency = 0, state.frequencies[place]
            state.frequencies[place] = min(frequency + counting, 65_535)
            value = (1 + np.log(np.float32(n_texts / (frequency + 2)))) * (_PAIR_WEIGHT if word & 1 else 1.0)
            value *= 1 + np.log(np.float32(repeats)) if repeats > 1 else 1
            lines[n_lines], values[n_lines] = word >> 1 & wrap, value
            n_lines, squares = n_lines + 1, squares + value * value
    scale = np.float32(1 / np.sqrt(squares))
    for at in range(first, n_lines):
        values[at] *= scale
    return n_lines


@kernel()
def _place(state: State, at: int, first: int) -> tuple[int, int]:
    """Each 16 classes have a line of their own, so that new ones need no larger table."""
    return state.lines[at] + first * _BLOCK_STRIDE & len(state.weights) - 1, 0


@kernel()
def _add_up(state: State, n_lines: int, n_scores: int, scores: Singles) -> None:
    if n_scores <= _FEW_SCORES:
        for score in range(n_scores):
            sums = np.float32(0)
            for at in range(n_lines):
                sums += state.weights[state.lines[at], score] * state.values[at]
            scores[score] = sums
        return
    for first in range(0, n_scores, LANES):
        lanes = splat(0.0)
        for at in range(n_lines):
            lanes += load(state.weights, _place(state, at, first)) * state.values[at]
        store(scores, first, lanes)


@kernel()
def _move(state: State, n_lines: int, n_scores: int, gradient: Singles) -> None:
    """Add the gradient to each line, times its step in `values`."""
    if n_scores <= _FEW_SCORES:
        for score in range(n_scores):
            for at in range(n_lines):
                state.weights[state.lines[at], score] += state.values[at] * gradient[score]
        return
    for first in range(0, n_scores, LANES):
        slopes = load(gradient, first)
        for at in range(n_lines if total(slopes * slopes) > _NEGLIGIBLE**2 else 0):
            place = _place(state, at, first)
            store(state.weights, place, load(state.weights, place) + slopes * state.values[at])


@kernel()
def _predict(state: State, row: Row, out: Singles) -> None:
    _add_up(state, _gather(state, row, False), max(row.n_classes, 1), out[0])


@kernel()
def _learn(state: State, row: Row, target: float, weight: float) -> None:
    n_lines, n_scores, counters, gradient = (
        _gather(state, row, True),
        max(row.n_classes, 1),
        state.counters,
        state.scores,
    )
    _add_up(state, n_lines, n_scores, gradient)
    negative_gradient(gradient, row.n_classes, target, weight, gradient)
    squares, counters[N_LABELS] = np.float32(1e-12), counters[N_LABELS] + 1
    for score in range(n_scores):
        squares += gradient[score] * gradient[score]
    counters[NOISE] += (squares - counters[NOISE]) * max(1 / counters[N_LABELS], 0.001)
    # An amount's steps are in proportion to the usual error.
    unit = np.float32(1.0 if row.n_classes else counters[NOISE])
    token_rate = np.float32(
        (1 if row.n_classes else _AMOUNT_RATE) * _TOKEN_RATE / np.sqrt(len(row.tokens) + 4)
    )
    word_rate = np.float32(_WORD_RATE * (1 if row.n_classes else _AMOUNT_RATE**2))
    for at in range(n_lines):
        line, value, is_word = state.lines[at], state.values[at], at > len(row.tokens)
        state.energy[line] = energy = min(
            state.energy[line] + squares / unit * value * value, np.float32(_MOST_ENERGY)
        )
        rate = word_rate if is_word else token_rate
        state.values[at] = (
            rate * value / np.sqrt(energy + np.float32(_WORD_ENERGY if is_word else _TOKEN_ENERGY))
        )
    _move(state, n_lines, n_scores, gradient)


class Sparse(Expert):
    name = "sparse linear"
    outputs = (Output("sparse linear"),)
    price = 0.001
    scratch = ("lines", "values", "scores")
    predict, learn = staticmethod(_predict), staticmethod(_learn)

    def blank(self, shape: Shape, n_lines: int = _FEWEST_LINES) -> State:
        n_scores = LANES if shape.n_classes > _FEW_SCORES else 1 + (shape.n_classes > 0)
        return State(
            weights=zeros((n_lines, n_scores)),
            energy=zeros(n_lines),
            frequencies=zeros(2 * n_lines if shape.n_words else 1, np.uint16),
            counters=np.zeros(2),
            lines=zeros(shape.n_tokens + shape.n_words + 1, np.uint32),
            values=zeros(shape.n_tokens + shape.n_words + 1),
            repeats=zeros(1 << _REPEAT_BITS if shape.n_words else 1, np.uint8),
            scores=zeros(padded(shape.n_classes)),
        )

    def reshape(self, shape: Shape) -> None:
        """Make room for classes by adding the table's halves, as though the hashes had a bit less."""
        state, n_scores = self.state, self.blank(shape).weights.shape[1]
        while len(state.weights) * n_scores > _MOST_WEIGHTS:
            state = state._replace(
                weights=np.add(*np.split(state.weights, 2)), energy=np.add(*np.split(state.energy, 2))
            )
        self.adopt(state)
        super().reshape(shape)

    def refit(self, data: TrainingSet) -> None:
        """Learn the newest stored rows afresh, after a sleep or in a larger table."""
        (n_lines, n_scores), wanted = (
            self.state.weights.shape,
            _LINES_A_TEXT * data.n_rows * (self.shape.n_words > 0),
        )
        if 4 * np.count_nonzero(self.state.energy) > n_lines:
            wanted = max(wanted, 4 * n_lines)
        wanted = min(1 << wanted.bit_length(), _MOST_LINES, 1 << (_MOST_WEIGHTS // n_scores).bit_length() - 1)
        if self.asleep or wanted > n_lines:
            self.adopt(self.blank(self.shape, max(wanted, n_lines)))
            n_rows = _CATCH_UP_TOKENS // (self.shape.n_tokens + self.shape.n_words // 8)
            self.relearn(data, np.arange(data.n_rows)[-n_rows:])
