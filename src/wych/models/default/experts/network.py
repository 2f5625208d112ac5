"""A small neural network with embeddings, which learns from each label and from stored rows again.

It has two hidden layers of 64 rectified nodes. Each common token adds its embedding into the first.
It learns by AdaGrad steps, and answers with the running average of its weights, which is far steadier.
"""

from typing import NamedTuple

import numpy as np

from wych.core.state import class_room
from wych.kernels.jit import Floats, Indices, Scalar, Singles, kernel
from wych.kernels.losses import negative_gradient
from wych.kernels.simd import LANES, greater, if_less, load, padded, splat, store, total, zeros
from wych.models.default.expert import Expert, Output, Row, Shape
from wych.models.default.inputs import MAX_COMMON
from wych.models.default.training import TrainingSet

N_NODES = 64
# Lines of weights: the second layer's, the two layers' biases, the common tokens', then those of `Row.z`.
FIRST_BIAS, SECOND_BIAS, TOKENS = N_NODES, N_NODES + 1, N_NODES + 2
DENSE = TOKENS + MAX_COMMON
N_STEPS, N_TOKENS, SQUARED_GRADIENT, N_ROWS = range(4)

_RATE = 0.28
_TOKEN_RATE = 0.22
_READOUT_RATE = 0.05
_START_ENERGY = 10.0
_ENERGY_FADE = 1e-5
_DECAY_POWER = 0.4
_DECAY = 5e-6  # of the weights at each step
_AVERAGE_EVERY = 128  # steps
_AVERAGE_SHARE = 0.1  # of all steps so far,
_LONGEST_AVERAGE = 20_000  # up to this many
_SMALL_GRADIENT = 0.8  # of the usual, below which only some rows are learned from
_FAINT = 0.1  # A standardised input below this is taken for 0, and costs no time.
_CATCH_UP_ROWS = 16_384


class State(NamedTuple):
    weights: Singles  # (2, n_lines, N_NODES) as learned, and averaged
    readout: Singles  # (2, n_scores, 2 * N_NODES + LANES) from both layers, and a constant
    energy: Singles  # (n_lines,) AdaGrad's sums of squared gradients
    readout_energy: Singles  # (n_scores,)
    shifts: Singles  # (width,) which standardise `Row.z`
    gains: Singles  # (width,)
    counters: Floats
    lines: Indices  # working space: the lines that a row uses in the first layer, then in the second
    values: Singles  # and their inputs
    hidden: Singles  # (2, 2 * N_NODES + LANES) the nodes' values, and the gradients by them
    scores: Singles


@kernel()
def _layer(weights: Singles, lines: Indices, values: Singles, out: Singles) -> None:
    a = b = c = d = splat(0.0)
    for at in range(len(lines)):
        line, value = weights[lines[at]], values[at]
        a, b = a + load(line, 0) * value, b + load(line, LANES) * value
        c, d = c + load(line, 2 * LANES) * value, d + load(line, 3 * LANES) * value
    for first, sums in ((0, a), (LANES, b), (2 * LANES, c), (3 * LANES, d)):
        store(out, first, greater(sums, 0.0))


@kernel()
def _forward(state: State, row: Row, which: int, scores: Singles) -> tuple[Scalar, Scalar]:
    """Write the scores, and return where the lines of each layer end."""
    lines, values, hidden, n_lines = state.lines, state.values, state.hidden[0], np.uint32(1)
    lines[0], values[0] = FIRST_BIAS, 1
    for first in range(0, len(row.z), LANES):
        gains = load(state.gains, first)
        if total(gains) > 0:
            store(state.hidden, (1, 0), (load(row.z, first) - load(state.shifts, first)) * gains)
            for lane in range(LANES):
                lines[n_lines], values[n_lines] = DENSE + first + lane, min(max(state.hidden[1, lane], -8), 8)
                n_lines = np.uint32(n_lines + (abs(state.hidden[1, lane]) > _FAINT))
    for number in row.common:
        lines[n_lines], values[n_lines] = TOKENS + number, 1
        n_lines = np.uint32(n_lines + 1)
    middle = n_lines
    _layer(state.weights[which], lines[:middle], values, hidden)
    for node in range(N_NODES):
        lines[n_lines], values[n_lines] = node, hidden[node]
        n_lines = np.uint32(n_lines + (hidden[node] > 0))
    lines[n_lines], values[n_lines] = SECOND_BIAS, 1
    _layer(state.weights[which], lines[middle : n_lines + 1], values[middle:], hidden[N_NODES:])
    hidden[2 * N_NODES] = 1
    for score in range(max(row.n_classes, 1)):
        sums = splat(0.0)
        for first in range(0, 2 * N_NODES + LANES, LANES):
            sums += load(state.readout, (which, score, first)) * load(hidden, first)
        scores[score] = total(sums)
    return np.int64(middle), np.int64(n_lines + 1)


@kernel()
def _predict(state: State, row: Row, out: Singles) -> None:
    _forward(state, row, 1, out[0])


@kernel()
def _descend(state: State, first: int, end: int, offset: int, floor: Scalar) -> None:
    """Move the lines that a layer used, along the gradient by its nodes, which start at `offset`."""
    hidden, slopes, weights = state.hidden[0, offset:], state.hidden[1, offset:], state.weights[0]
    a, b = (
        if_less(0.0, load(hidden, 0), load(slopes, 0), 0.0),
        if_less(0.0, load(hidden, 16), load(slopes, 16), 0.0),
    )
    c, d = (
        if_less(0.0, load(hidden, 32), load(slopes, 32), 0.0),
        if_less(0.0, load(hidden, 48), load(slopes, 48), 0.0),
    )
    squares = total(a * a + b * b + c * c + d * d)
    for at in range(first, end):
        number, value = state.lines[at], state.values[at]
        line = weights[number]
        e, f, g, h = load(line, 0), load(line, LANES), load(line, 2 * LANES), load(line, 3 * LANES)
        if offset and number < N_NODES:
            state.hidden[1, number] += total(a * e + b * f + c * g + d * h)
        energy = state.energy[number] * np.float32(1 - _ENERGY_FADE) + squares * value * value
        state.energy[number] = energy
        rate = np.float32(_TOKEN_RATE) if TOKENS <= number < DENSE else np.float32(_RATE)
        step = rate * value / np.sqrt(energy + floor)
        store(line, 0, e + a * step)
        store(line, LANES, f + b * step)
        store(line, 2 * LANES, g + c * step)
        store(line, 3 * LANES, h + d * step)


@kernel()
def _average(weights: Singles, first: int, end: int, share: float, kept: float) -> None:
    for line in range(first, end):
        for column in range(0, weights.shape[2], LANES):
            learned, mean = load(weights, (0, line, column)), load(weights, (1, line, column))
            store(weights, (1, line, column), mean + (learned - mean) * share)
            # The tiny term flushes what would fade into slow, denormal floats.
            store(weights, (0, line, column), learned * kept + 1e-20 - 1e-20)


@kernel()
def _learn(state: State, row: Row, target: float, weight: float) -> None:
    counters, hidden, slopes, gradient = state.counters, state.hidden[0], state.hidden[1], state.scores
    counters[N_ROWS] += 1
    middle, end = _forward(state, row, 0, gradient)
    negative_gradient(gradient, row.n_classes, target, weight, gradient)
    squares = np.float32(1e-20)
    for score in range(max(row.n_classes, 1)):
        squares += gradient[score] * gradient[score]
    counters[SQUARED_GRADIENT] += (squares - counters[SQUARED_GRADIENT]) * max(1 / counters[N_ROWS], 1e-4)
    chance = np.float32(min(np.sqrt(squares / counters[SQUARED_GRADIENT]) / _SMALL_GRADIENT, 1.0))
    if counters[N_ROWS] * 0.6180339887498949 % 1 >= chance:
        return
    floor, size = np.float32(_START_ENERGY * counters[SQUARED_GRADIENT]), splat(0.0)
    for first in range(0, 2 * N_NODES + LANES, LANES):
        size += load(hidden, first) * load(hidden, first)
        store(slopes, first, splat(0.0))
    for score in range(max(row.n_classes, 1)):
        slope, line = gradient[score] / chance, state.readout[0, score]
        if slope * slope > 1e-4 * squares:
            energy = state.readout_energy[score] * np.float32(1 - _ENERGY_FADE) + slope * slope * total(size)
            state.readout_energy[score], step = (
                energy,
                _READOUT_RATE * 4 * slope / np.sqrt(energy + 10 * floor),
            )
            for first in range(0, 2 * N_NODES + LANES, LANES):
                store(slopes, first, load(slopes, first) + load(line, first) * slope)
                store(line, first, load(line, first) + load(hidden, first) * step)
    _descend(state, middle, end, N_NODES, floor)
    _descend(state, 0, middle, 0, floor)
    counters[N_STEPS] += 1
    is_due = int(counters[N_STEPS]) % _AVERAGE_EVERY == 0
    if is_due or counters[N_STEPS] < _AVERAGE_EVERY:  # Where a class is rare, the first steps take many rows.
        share = min(_AVERAGE_EVERY / min(_AVERAGE_SHARE * counters[N_STEPS], _LONGEST_AVERAGE), 1.0)
        kept = 1 - is_due * _AVERAGE_EVERY * _DECAY * np.sqrt(counters[SQUARED_GRADIENT]) * min(
            100 / counters[N_STEPS] ** _DECAY_POWER, 10
        )
        _average(state.weights, 0, TOKENS + int(counters[N_TOKENS]) + 1, share, kept)
        _average(state.weights, DENSE, state.weights.shape[1], share, kept)
        _average(state.readout, 0, max(row.n_classes, 1), share, kept)


class Network(Expert):
    name = "network"
    outputs = (Output("network", share=0.9),)
    price = 0.006
    first_labels = 256
    grace = 40_000
    replays = 1
    scratch = ("lines", "values", "hidden", "scores")
    starts_afresh = False
    predict, learn = staticmethod(_predict), staticmethod(_learn)

    @classmethod
    def suits(cls, shape: Shape) -> bool:
        """From one class it would learn nothing, and then give the second even odds."""
        return shape.n_classes != 1

    def blank(self, shape: Shape) -> State:
        n_lines, n_scores = DENSE + shape.width, class_room(shape.n_scores)
        n_inputs = shape.width + shape.n_tokens + N_NODES + LANES
        return State(
            weights=zeros((2, n_lines, N_NODES)),
            readout=zeros((2, n_scores, 2 * N_NODES + LANES)),
            energy=zeros(n_lines),
            readout_energy=zeros(n_scores),
            shifts=zeros(shape.width),
            gains=zeros(shape.width),
            counters=np.zeros(4),
            lines=zeros(n_inputs, np.uint32),
            values=zeros(n_inputs),
            hidden=zeros((2, 2 * N_NODES + LANES)),
            scores=zeros(padded(n_scores)),
        )

    def refit(self, data: TrainingSet) -> None:
        """Standardise the inputs that are new, and catch up on stored rows after a sleep."""
        state, rng, Z = self.state, data.random(self.name), data.preview
        new = data.varied[state.gains[data.varied] == 0]
        # An input that is mostly 0 stays so, since only the others cost time.
        state.shifts[new] = np.where((Z[:, new] != 0).mean(axis=0) > 0.5, Z[:, new].mean(axis=0), 0)
        state.gains[new] = 1 / np.maximum(Z[:, new].std(axis=0), 1.0)
        spread = 0.7 / np.sqrt(len(data.varied) + 1)
        if not state.counters[N_STEPS]:
            state.weights[:, DENSE + new] = rng.normal(0, spread, (len(new), N_NODES))
            state.weights[:, :N_NODES] = rng.normal(0, N_NODES**-0.5, (N_NODES, N_NODES))
            state.readout[:, :, : 2 * N_NODES] = rng.normal(0, 0.05, (state.readout.shape[1], 2 * N_NODES))
            if data.n_classes:  # Nodes that had to carry a rare class's odds would lose them on a shift.
                counts = np.bincount(data.targets.astype(np.int64), minlength=data.n_classes) + 1
                state.readout[:, : data.n_classes, 2 * N_NODES] = np.log(counts / counts.mean())
        state.counters[N_TOKENS] = data.inputs.state.vocabulary.numbers.max()
        if self.asleep:
            self.relearn(data, rng.integers(data.n_rows, size=min(3 * data.n_rows, _CATCH_UP_ROWS)))
