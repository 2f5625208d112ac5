"""Compare the stream's columns with a fixed table, such as the data that a model was trained on."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout, restore_layout, snapshot_layout
from wych.core.stage import Event
from wych.core.state import Tree, as_tree, from_tree
from wych.errors import DataError
from wych.events.messages import make_event
from wych.events.summaries import compare_columns, standard_score
from wych.kernels.jit import Bools, Floats, Ints, kernel
from wych.kernels.pinned import Pinned
from wych.monitors.base import Monitor
from wych.monitors.drift.bins import (
    MISSING,
    N_BINS,
    NUMBER,
    RETIRED,
    UNFITTED,
    Bins,
    count_rows,
    make_bins,
    refit,
)

_BLOCK = 128  # rows
_WINDOWS = (2, 8, 32)  # blocks
_FEWEST_ROWS = 32
_SAMPLE = 512  # rows of the table that summaries rest on
_CLEAR = 5.5  # standard errors
_LEAST_SHIFT = 0.15  # in Cohen's h
_BEYOND = 1.5  # times the table's own largest difference
_BACK = 0.7  # of the threshold, below which a column counts as alike again


class _State(NamedTuple):
    bins: Bins
    table: Floats  # (n_watched, N_BINS) its histograms
    habit: Floats  # (windows, n_watched) the most that a window of the table differs from the whole
    sample: Floats  # (n_sampled, n_features) of the table
    newest: Floats  # (2 * block, n_features) a ring of the stream's rows
    blocks: Floats  # (longest window, n_watched, N_BINS) a ring of the stream's histograms
    differs: Bools  # (n_watched,) as last told
    counters: Ints  # the rows seen, and the first row of the open incident


@kernel()
def _process(pinned: Any, buffer: Any, start: int, stop: int) -> int:
    (records, pending), newest, counters = buffer.state, pinned.state.newest, pinned.state.counters
    for record in range(start, stop):
        if np.isnan(records.target[record]):
            for at in range(newest.shape[1]):
                newest[counters[0] % len(newest), at] = pending.values[records.slot[record], at]
            counters[0] += 1
            if counters[0] % _BLOCK == 0:
                return record
    return stop


def _shares(counts: Floats, bins: Bins) -> Floats:
    """Turn histograms (..., n_watched, N_BINS) into shares, which for numbers are cumulative."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    below = shares[..., :MISSING].cumsum(axis=-1).clip(max=1)
    shares[..., :MISSING] = np.where(bins.kinds[:, None] == NUMBER, below, shares[..., :MISSING])
    return shares


def _distance(counts: Floats, others: Floats, bins: Bins) -> Floats:
    """Give the largest difference in a share, as Cohen's h, for each line."""
    return np.abs(standard_score(_shares(counts, bins), 2, _shares(others, bins), 2)).max(axis=-1)


def _blank(layout: Layout, n_sampled: int) -> _State:
    bins = make_bins(layout)
    return _State(
        bins,
        table=np.zeros(bins.edges.shape),
        habit=np.zeros((len(_WINDOWS), len(bins.kinds))),
        sample=np.zeros((n_sampled, len(layout))),
        newest=np.full((2 * _BLOCK, len(layout)), np.nan),
        blocks=np.zeros((_WINDOWS[-1], len(bins.kinds), N_BINS)),
        differs=np.zeros(len(bins.kinds), np.bool_),
        counters=np.zeros(2, np.int64),
    )


class ReferenceMonitor(Monitor):
    """Raise `drift` when columns begin to differ from the table, and `recovered` when none does any more."""

    _table_layout: Layout
    _pinned: Pinned[_State]

    def learn_table(self, values: Floats, layout: Layout) -> None:
        """Take the table's raw rows (n_rows, n_features), in their order. Only a summary is kept."""
        if len(values) < _FEWEST_ROWS:
            cause = f"the reference has {len(values)} rows, too few to compare with"
            raise DataError(cause, cure=f"Give one of at least {_FEWEST_ROWS} rows.")
        state, order = (
            _blank(layout, min(len(values), _SAMPLE)),
            np.random.default_rng(0).permutation(len(values)),
        )
        state.sample[:] = values[order[:_SAMPLE]]
        refit(state.bins, values[order[: 8 * _SAMPLE]])
        state.bins.kinds[state.bins.kinds == UNFITTED] = NUMBER  # Any value differs from none at all.
        state.table[:] = count_rows(state.bins, values)
        for at, window in enumerate(_WINDOWS):
            size = max(min(window * _BLOCK, len(values) // 2), 1)
            for first in range(0, len(values) - size + 1, size):
                counts = count_rows(state.bins, values[first : first + size], first)
                np.maximum(state.habit[at], _distance(counts, state.table, state.bins), out=state.habit[at])
        self._table_layout, self._pinned = layout, Pinned(state)

    def _fit_shape(self, old_layout: Layout) -> None:
        bins = self._pinned.state.bins
        bins.kinds[[at < len(self.layout) and self.layout[at].retired for at in bins.features]] = RETIRED

    def _run(self, buffer: StreamBuffer, start: int, stop: int) -> int:
        is_wide_enough = len(self.layout) >= len(self._table_layout)
        return _process(self._pinned, buffer.pinned, start, stop) if is_wide_enough else stop

    def _excess(self, blocks: Floats) -> tuple[Floats, Floats]:
        """Give the distances (windows, n_watched) of the newest blocks, and their ratios to thresholds."""
        state, sizes = self._pinned.state, np.minimum(_WINDOWS, len(blocks))
        sums = blocks.cumsum(axis=0)
        distances = _distance(sums[sizes - 1], state.table, state.bins)
        chance = np.sqrt(1 / (sizes[:, None] * _BLOCK) + 1 / state.table.sum(axis=1))
        # The table's order excuses a column only if the stream's rows come in groups too.
        within = _distance(blocks[:8], sums[:8][-1], state.bins).max(axis=0)
        is_grouped = (within > _CLEAR / np.sqrt(_BLOCK)) | (len(blocks) < 8)
        habit = np.where(sizes[:, None] < np.array(_WINDOWS)[:, None], state.habit[0], state.habit)
        thresholds = np.maximum(np.maximum(_CLEAR * chance, _LEAST_SHIFT), _BEYOND * habit * is_grouped)
        return distances, distances / thresholds * (state.bins.kinds != RETIRED)

    def _attend(self, buffer: StreamBuffer, record: int) -> list[Event]:
        state, row = self._pinned.state, int(buffer.records.row[record])
        n_blocks, was_open = state.counters.item(0) // _BLOCK, state.differs.any()
        block = np.split(state.newest, 2)[(n_blocks - 1) % 2]
        state.blocks[(n_blocks - 1) % len(state.blocks)] = count_rows(state.bins, block, row)
        newest_first = state.blocks[np.arange(n_blocks - 1, -1, -1)[: _WINDOWS[-1]] % _WINDOWS[-1]]
        distances, excess = self._excess(newest_first)
        highest = excess.max(axis=0)
        is_new = (highest > 1) & ~state.differs
        if is_new.any() and n_blocks > 1:  # A second look weeds out chance, and sees only changed rows.
            is_new &= self._excess(newest_first[1:])[1].max(axis=0) > 1
        has_faded = (excess[:-1].max(axis=0) < _BACK) & (distances[-2] < distances[-1] / 2)
        is_back = state.differs & ((highest < _BACK) | has_faded)
        usual = state.table[is_back]
        state.blocks[:, is_back] = (
            _BLOCK * usual / usual.sum(axis=1, keepdims=True)
        )  # Or it would alarm again.
        state.differs[:] = is_new | (state.differs & ~is_back)
        fields: Event = {"source": "reference", "error_before": None, "error_after": None}
        if was_open and not state.differs.any():
            ending = {"onset": state.counters.item(1), "outcome": "back", "error_worst": None}
            return [make_event("recovered", row, 0, fields | ending)]
        if not is_new.any():
            return []
        lines = sorted(np.flatnonzero(state.differs).tolist(), key=lambda at: (not is_new[at], -highest[at]))
        window = min(_WINDOWS[int(np.argmax(excess[:, lines[0]] > 1))], n_blocks)
        state.counters[1] = onset = max(row + 1 - window * _BLOCK, 0)
        features, rows = state.bins.features[lines].tolist(), block if window <= _WINDOWS[0] else state.newest
        fields |= {"onset": onset} | compare_columns(features, state.sample, rows, self._table_layout)
        return [make_event("drift", row, 0.4 * distances[:, lines[0]].max(), fields)]

    def _save(self) -> Tree:
        return {"table_layout": snapshot_layout(self._table_layout), "state": as_tree(self._pinned.state)}

    def _load(self, tree: Tree) -> None:
        self._table_layout = restore_layout(tree["table_layout"])
        self._pinned = Pinned(
            from_tree(_blank(self._table_layout, len(tree["state"]["sample"])), tree["state"])
        )
