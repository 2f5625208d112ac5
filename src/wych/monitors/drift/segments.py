"""Watch the labels within each bin of each column, to tell for which rows their meaning changed."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.state import Tree, as_tree, from_tree
from wych.kernels.jit import Floats, Ints, kernel
from wych.kernels.pinned import Pinned
from wych.monitors.base import copy_into
from wych.monitors.drift import windows as w
from wych.monitors.drift.alarms import WindowTest, levels_for
from wych.monitors.drift.bins import MISSING, N_BINS, NUMBER, bin_of
from wych.monitors.drift.differences import SEGMENT_WIDTH

_BLOCK = 64  # labels
_MOST_COLUMNS = 256


class _State(NamedTuple):
    windows: w.Windows
    n_labels: Ints  # (1,)


@kernel(inline=False)
def push_label(pinned: Any, inputs: Any, values: Floats, row: int, label: float) -> bool:
    """Take a raw row, binned as the `ColumnTest` of `inputs` does, and its label as a number from 0 to 1."""
    state, bins = pinned.state, inputs.state.bins
    blocks = state.windows.block
    for line in range(len(blocks)):
        at = bin_of(bins, line, values, row)
        blocks[line, at] += 1
        blocks[line, N_BINS + at] += label
    state.n_labels[0] += 1
    if state.n_labels[0] % _BLOCK:
        return False
    for line in range(len(blocks)):  # The last bin takes the total, as `windows` expects.
        for first in (0, N_BINS):
            total = np.float32(0)
            for at in range(first, first + N_BINS):
                total += blocks[line, at]
                blocks[line, at] = total if bins.kinds[line] == NUMBER else blocks[line, at]
            blocks[line, first + MISSING] = total
    return w.end_block(pinned, bins.kinds, state.n_labels[0] // _BLOCK)


def _blank(n_levels: int, n_watched: int) -> _State:
    n_watched = min(n_watched, _MOST_COLUMNS)
    windows = w.blank_windows(n_levels, n_watched, SEGMENT_WIDTH)
    return _State(windows, np.zeros(1, np.int64))


class SegmentTest(WindowTest):
    """Call `push_label` on `pinned` for each label, and `resize` before the labels have doubled."""

    block = _BLOCK

    def __init__(self, n_watched: int) -> None:
        self.pinned = Pinned(_blank(levels_for(0), n_watched))
        self.forget(slice(None))

    @property
    def count(self) -> int:
        return self.pinned.state.n_labels.item()

    @property
    def _n_blocks(self) -> int:
        return self.count // _BLOCK

    def resize(self, n_watched: int) -> None:
        old, n_levels = self.pinned.state, levels_for(self._n_blocks)
        if (n_levels, min(n_watched, _MOST_COLUMNS)) != (len(old.windows.cells), len(old.windows.block)):
            state = _blank(n_levels, n_watched)
            state.windows.learn_from[:] = self._n_blocks + 1
            copy_into(state, old)
            self.pinned = Pinned(state)

    def forget(self, lines: Ints | slice) -> None:
        """Compare no later label with the earlier ones, as the bins have moved."""
        first = self.pinned.state.windows.learn_from
        first[lines if isinstance(lines, slice) else lines[lines < len(first)]] = self._n_blocks + 1

    def snapshot(self) -> Tree:
        return as_tree(self.pinned.state)

    def restore(self, n_watched: int, tree: Tree) -> None:
        self.pinned = Pinned(from_tree(_blank(len(tree["windows"]["cells"]), n_watched), tree))
