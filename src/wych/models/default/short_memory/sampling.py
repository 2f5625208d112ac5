"""Which stored rows an learner is built on."""

import numpy as np

from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, Singles, kernel

_RECENCY_START = 300.0
_VARIED = 0.07  # of the changes of class that shuffled rows would have
_LEAST_EFFORT = 0.25
_BLOCK = 32
_BREAK_Z = 5.0
_AMOUNT_BREAK_Z = 9.0  # Amounts have passing episodes, such as storms and holidays.
_BREAK_RISE = 0.3
_BREAK_BEFORE = 32  # blocks
_BREAK_AFTER = (2, 8, 24)  # blocks


def recency(n_rows: int) -> Floats:
    """How often each row should be drawn. Newer rows count for more."""
    return 1 / np.sqrt(np.arange(n_rows - 1 + _RECENCY_START, _RECENCY_START - 1, -1))


def variety(classes: Singles) -> float:
    """The share of the usual effort that rows merit. In long runs of one class, they say much the same."""
    shares = np.bincount(classes.astype(np.int64)) / len(classes)
    by_chance = len(classes) * (1 - shares @ shares)
    share = float(np.count_nonzero(classes[1:] != classes[:-1]) / (by_chance + 1e-9))
    return min(max(share / _VARIED, _LEAST_EFFORT), 1.0)


@kernel()
def _score_breaks(losses: Singles, sums: Floats, scores: Floats) -> None:
    """Score a rise in the mean at the start of each block, in standard errors."""
    # Steps between blocks give a variance that a change does not inflate, and that runs of errors do.
    n_blocks, squares, last = len(scores), 0.0, 0.0
    for block in range(n_blocks):
        mean = 0.0
        for loss in losses[block * _BLOCK : (block + 1) * _BLOCK]:
            mean += loss / _BLOCK
        sums[block + 1], squares, last = sums[block] + mean, squares + (block > 0) * (mean - last) ** 2, mean
    variance = squares / (n_blocks - 1) / 2 + 1e-5
    for at in range(8, n_blocks):
        n_before = min(at, _BREAK_BEFORE)
        before = (sums[at] - sums[at - n_before]) / n_before
        for most in _BREAK_AFTER:
            n_after = min(most, n_blocks - at)
            after = (sums[at + n_after] - sums[at]) / n_after
            if after > before * (1 + _BREAK_RISE):
                scores[at] = max(
                    scores[at], (after - before) / np.sqrt(variance * (1 / n_before + 1 / n_after))
                )


def latest_break(losses: Singles, amounts: bool = False) -> int:
    """The row at which the settled learners last began to err clearly more, or 0."""
    n_blocks, spare = divmod(len(losses), _BLOCK)
    if n_blocks < 12:
        return 0
    _score_breaks(losses[spare:], np.zeros(n_blocks + 1), scores := np.zeros(n_blocks))
    if not len(found := np.flatnonzero(scores > (_AMOUNT_BREAK_Z if amounts else _BREAK_Z))):
        return 0
    first = max(found[-1] - _BREAK_BEFORE, 0)
    return spare + _BLOCK * int(first + scores[first : found[-1] + 1].argmax())


@kernel(reorder=True)
def _fill_chances(relevance: Floats, n_wanted: int, n_outdated: int, kept: float, out: Singles) -> None:
    # The first guess is in proportion. Chances that pass their bound then leave more for the others.
    scale = 1e-9 if n_wanted < len(out) - n_outdated * (1 - kept) else np.inf
    for _ in range(4):
        total = 0.0
        for row in range(len(out)):
            out[row] = chance = min(relevance[row] * scale, 1.0) * (kept if row < n_outdated else 1.0)
            total += chance
        scale *= n_wanted / total


def chances(relevance: Floats, n_wanted: int, n_outdated: int, kept: float) -> Singles:
    """Chances that draw about `n_wanted` rows by their relevance, and at most `kept` of the outdated."""
    _fill_chances(relevance, n_wanted, n_outdated, float(kept), out := np.empty(len(relevance), np.float32))
    return out


@kernel()
def _fill_draws(ends: Floats, seed: int, out: Ints) -> None:
    row, step = 0, ends[-1] / len(out)
    for place in range(len(out)):
        while row < len(ends) - 1 and ends[row] < (place + 0.25 + (seed & 255) / 512) * step:
            row += 1
        other = (mix(seed, place) & 0xFFFFFFFF) * (place + 1) >> 32  # Fisher and Yates's shuffle
        out[place] = out[other]
        out[other] = row


def draw(relevance: Floats, n_draws: int, seed: int) -> Ints:
    """Rows in random order, each as often as its relevance merits."""
    _fill_draws(relevance.cumsum(), seed, out := np.zeros(n_draws, np.int64))
    return out
