"""Watch the labels within each bin of each column, to tell for which rows their meaning changed.

In each block of labels, a bin's contrast is how far its labels lie from those of the other rows. It is
compared with the bin's usual contrast, in units of its usual variation. A CUSUM adds up the squared
surprises. Where the labels are restless no block counts for much, so a change must last to raise an
alarm, and an episode such as a storm passes.
"""

from typing import Any, NamedTuple

import numpy as np

from wych.core.state import Tree, as_tree, from_tree
from wych.kernels.jit import Floats, Ints, Scalar, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.monitors.base import copy_into
from wych.monitors.drift.bins import MISSING, N_BINS, NUMBER, bin_of
from wych.monitors.drift.differences import rise
from wych.monitors.drift.incident import Alarm

_BLOCK = 512  # labels
_MOST_COLUMNS = 256
_MEMORY = 128  # blocks
_WARM_UP = 4  # blocks, for restless labels
_SETTLING = 8 * _BLOCK  # labels
_STEADY = 2.0  # a dispersion that independent labels seldom pass
_LEAST_DISPERSION = 0.2  # for the ranks of amounts. Labels of 0 or 1 vary at least as coins do.
# These are squared surprises, whose usual size is 1.
_ALLOWANCE, _MOST_SURPRISE, _THRESHOLD = 2.5, 9.0, 30.0

_N_LABELS, _ARE_COINS, _ARE_STEADY, _RESTARTED_AT = range(4)


class _Bins(NamedTuple):
    """Each is (n_watched, N_BINS). A bin of a number takes in those below it."""

    n_rows: Singles  # in this block
    labels: Singles  # their sum
    contrast: Singles  # the usual one, in Cohen's h
    precision: Singles  # of that, for independent labels of 0 or 1
    squares: Singles  # the faded sum of the blocks' squared deviations, over what such labels would give
    n_blocks: Singles  # behind that sum
    cusum: Singles
    strength: Singles  # the sum of the squared surprises, in full, since the CUSUM was 0
    length: Singles  # the blocks since then


class _State(NamedTuple):
    bins: _Bins
    counters: Ints


@kernel()
def _is_steady(state: _State, at: tuple[int, int], dispersion: float) -> bool:
    """Tell whether a bin's labels vary as chance allows, so that one block can show a change."""
    n_labels, restarted_at = state.counters[_N_LABELS], state.counters[_RESTARTED_AT]
    # Contrasts that were learned just after a change may still be moving with it.
    is_settled = n_labels - restarted_at > min(restarted_at, _SETTLING) and state.bins.n_blocks[at] > 1.5
    return state.counters[_ARE_STEADY] > 0 and is_settled and dispersion < _STEADY


@kernel()
def _weigh(state: _State, at: tuple[int, int], square: float) -> bool:
    """Add a block's squared deviation to a bin's CUSUM and dispersion. Tell whether to learn from it."""
    bins, n_blocks = state.bins, state.bins.n_blocks[at]
    least = 1.0 if state.counters[_ARE_COINS] else _LEAST_DISPERSION
    prior = 2 * _WARM_UP if state.counters[_ARE_STEADY] else 1  # blocks, with a dispersion of 1
    dispersion = max((bins.squares[at] + prior) / (n_blocks + prior), least)
    surprise, is_steady = square / dispersion, _is_steady(state, at, dispersion)
    if is_steady or n_blocks >= _WARM_UP:
        counted = max(min(surprise, _MOST_SURPRISE), min(surprise, square) * is_steady)
        allowance = _ALLOWANCE * (1 + _WARM_UP / max(n_blocks, _WARM_UP))
        bins.cusum[at] = max(bins.cusum[at] + counted - allowance, 0)
        bins.strength[at] = (bins.strength[at] + surprise) * (bins.cusum[at] > 0)
        bins.length[at] = (bins.length[at] + 1) * (bins.cusum[at] > 0)
        if is_steady and bins.cusum[at] > _MOST_SURPRISE:  # A change must not excuse itself.
            return False
        square = min(square, dispersion * (2 * _ALLOWANCE if is_steady else _MOST_SURPRISE))
    bins.squares[at] += square - bins.squares[at] / _MEMORY
    bins.n_blocks[at] += 1 - n_blocks / _MEMORY
    return True


@kernel()
def _test_bin(state: _State, at: tuple[int, int], n_rows: Scalar, labels: Scalar) -> bool:
    """Judge a bin and learn from it, given the totals of its block. Tell whether it has an alarm."""
    bins = state.bins
    n_own, own = bins.n_rows[at], bins.labels[at]
    precision = n_own * (n_rows - n_own) / n_rows
    if not precision >= 2:
        return False
    gap = rise(own, n_own, labels - own, n_rows - n_own) - bins.contrast[at]
    if bins.precision[at] == 0 or _weigh(state, at, gap**2 / (1 / precision + 1 / bins.precision[at])):
        bins.precision[at] += precision - bins.precision[at] / _MEMORY
        bins.contrast[at] += gap * precision / bins.precision[at]
    return bins.cusum[at] > _THRESHOLD


@kernel(inline=False)
def _end_block(pinned: Any, kinds: Ints) -> bool:
    bins, is_alarm = pinned.state.bins, False
    for line in range(len(bins.n_rows)):
        n_rows = labels = np.float32(0)
        for at in range(N_BINS):
            n_rows, labels = n_rows + bins.n_rows[line, at], labels + bins.labels[line, at]
            if kinds[line] == NUMBER:
                bins.n_rows[line, at], bins.labels[line, at] = n_rows, labels
        for at in range(MISSING):
            is_alarm |= _test_bin(pinned.state, (line, at), n_rows, labels)
        for at in range(N_BINS):
            bins.n_rows[line, at] = bins.labels[line, at] = 0
    return is_alarm


@kernel()
def push_label(pinned: Any, inputs: Any, values: Floats, row: int, label: float) -> bool:
    """Take a raw row, binned as the `ColumnTest` of `inputs` does, and its label as a number from 0 to 1."""
    bins, counters = pinned.state
    for line in range(len(bins.n_rows)):
        at = line, np.uint64(bin_of(inputs.state.bins, line, values, row))
        bins.n_rows[at] += np.float32(1)
        bins.labels[at] += np.float32(label)
    counters[_N_LABELS] += 1
    return counters[_N_LABELS] % _BLOCK == 0 and _end_block(pinned, inputs.state.bins.kinds)


def _blank(n_watched: int) -> _State:
    shape = len(_Bins._fields), min(n_watched, _MOST_COLUMNS), N_BINS
    return _State(_Bins(*np.zeros(shape, np.float32)), np.zeros(4, np.int64))


class SegmentTest:
    """Call `push_label` on `pinned` for each label."""

    def __init__(self, n_watched: int) -> None:
        self.pinned = Pinned(_blank(n_watched))

    def resize(self, n_watched: int) -> None:
        old, self.pinned = self.pinned.state, Pinned(_blank(n_watched))
        copy_into(self.pinned.state, old)

    def expect(self, *, classes: bool, steady: bool) -> None:
        """Say whether the labels are of classes, and whether their mix is as steady as chance allows."""
        self.pinned.state.counters[[_ARE_COINS, _ARE_STEADY]] = classes, steady

    def alarms(self) -> list[Alarm]:
        """List the lines that have an alarm, clearest first."""
        bins, count = self.pinned.state.bins, self.pinned.state.counters.item(_N_LABELS) // _BLOCK * _BLOCK
        if bins.cusum.max(initial=0) <= _THRESHOLD:
            return []
        strengths, alarms = bins.strength * (bins.cusum > _THRESHOLD), []
        for line in np.flatnonzero(strengths.any(axis=1)).tolist():
            at = line, strengths[line].argmax()
            window = int(bins.length[at]) * _BLOCK
            alarms.append(Alarm(line, float(strengths[at]) / _THRESHOLD, count - window, window))
        return sorted(alarms, key=lambda alarm: -alarm.excess)

    def restart(self, lines: Ints | list[int] | slice = slice(None)) -> None:
        """End the alarms, and learn the contrasts anew. How much they vary stays known."""
        bins, counters = self.pinned.state
        counters[_RESTARTED_AT] = counters[_N_LABELS]
        for part in (bins.n_rows, bins.labels, bins.precision, bins.cusum, bins.strength, bins.length):
            part[lines] = 0

    def forget(self, lines: Ints | slice) -> None:
        """Compare no later label with the earlier ones, as the bins have moved."""
        lines = lines if isinstance(lines, slice) else lines[lines < _MOST_COLUMNS]
        for part in self.pinned.state.bins:
            part[lines] = 0

    def snapshot(self) -> Tree:
        return as_tree(self.pinned.state)

    def restore(self, tree: Tree) -> None:
        from_tree(self.pinned.state, tree)
