"""Schema events: a column vanishes, appears, turns constant or varies again.

A column has two habits: to have a value, and to change it. One rule finds the lapse of either, by
comparing the present gap with the column's own mean gap and its longest.
"""

from typing import Any, NamedTuple

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout
from wych.core.stage import Event
from wych.core.state import Tree, as_tree, from_tree
from wych.events.messages import make_event
from wych.events.summaries import MAX_COLUMNS
from wych.kernels.jit import Bools, Floats, Ints, kernel
from wych.kernels.pinned import Pinned
from wych.monitors.base import Monitor, copy_into

_BLOCK = 32  # rows
_PRESENT, _VARYING = range(2)
_LEAST_LAPSE = 64  # rows
_LEAST_USES = 8  # that make a habit
_GAPS = 40  # mean gaps that make a lapse
_VARIED = 0.1  # the share of rows at which a column must have changed, for a constant to be news

_VANISHED, _CONSTANT, _APPEARED, _RESUMED = range(1, 5)  # A lapse of each habit, then the start of each.
_CHANGES = {_VANISHED: "vanished", _CONSTANT: "constant", _APPEARED: "appeared", _RESUMED: "resumed"}


class _Habits(NamedTuple):
    """Each is (2, columns). Time is in rows; for _VARYING, only rows with a value count."""

    uses: Ints  # since the habit began
    span: Ints  # the time since then
    lapse: Ints  # the time since the last block with a use, or before the habit began
    longest: Ints  # lapse that ended
    fresh: Ints  # uses in the block that has just ended


class _State(NamedTuple):
    habits: _Habits
    change: Ints  # (columns,) to report, or 0
    length: Ints  # (columns,) the rows for which it has held
    column: Ints  # (features,)
    last: Floats  # (features,) the newest value
    counts: Floats  # (2, features) uses in this block
    frozen: Bools  # (columns,) reported as constant, and not yet as resumed
    longest_of_any: Ints  # (2,) lapse that ended, in any column
    n_rows: Ints  # (1,)


@kernel()
def _advance(habits: _Habits, at: tuple[int, int], time: int, longest_of_any: int) -> int:
    """Add a block to a habit. Return its age if it is notably new, minus its lapse if that is, or 0."""
    uses, span, lapse = habits.uses[at], habits.span[at], habits.lapse[at]
    if habits.fresh[at] == 0 and not 0 < uses < _LEAST_USES:
        habits.lapse[at] = lapse = lapse + time
        # A column that pauses at all is expected to pause as long as its neighbours have.
        longest = longest_of_any if habits.longest[at] else 0
        is_long = lapse >= _LEAST_LAPSE and lapse > 4 * longest and lapse * uses > _GAPS * span
        if not is_long or span < 2 * _LEAST_LAPSE or (at[0] == _VARYING and uses < _VARIED * span):
            return 0
        habits.uses[at] = habits.span[at] = 0
        return -lapse
    habits.uses[at] += habits.fresh[at]
    habits.span[at] += time
    if habits.uses[at] < _LEAST_USES:
        return 0
    habits.lapse[at] = 0
    if uses >= _LEAST_USES:
        habits.span[at] += lapse
        habits.longest[at] = max(habits.longest[at], lapse)
        return 0
    # A second outage is news too, but a nightly one soon is not.
    habits.longest[at] = max(habits.longest[at], min(lapse, 2 * habits.longest[at] + _LEAST_LAPSE))
    return habits.span[at] * (lapse >= _LEAST_LAPSE and lapse * habits.uses[at] > _GAPS * habits.span[at])


@kernel()
def _end_block(pinned: Any) -> bool:
    state = pinned.state
    fresh, any_change = state.habits.fresh, False
    for habit in range(2):
        for feature in range(len(state.column)):
            at = (habit, state.column[feature])
            fresh[at] = max(fresh[at], int(state.counts[habit, feature]))
            state.counts[habit, feature] = 0
    for column in range(len(state.change)):
        change = 0
        for habit in range(2):
            time = _BLOCK if habit == _PRESENT else fresh[_PRESENT, column]
            news = _advance(state.habits, (habit, column), time, state.longest_of_any[habit])
            if state.habits.uses[habit, column] >= _LEAST_USES:
                longest = max(state.longest_of_any[habit], state.habits.longest[habit, column])
                state.longest_of_any[habit] = longest
            if news < 0 or (news > 0 and (habit == _PRESENT or state.frozen[column])):
                change = (_APPEARED if news > 0 else _VANISHED) + habit
                state.length[column], state.frozen[column], any_change = abs(news), change == _CONSTANT, True
        state.change[column] = change
        fresh[_PRESENT, column] = fresh[_VARYING, column] = 0
    return any_change


@kernel()
def _process(pinned: Any, buffer: Any, start: int, stop: int) -> int:
    state, (records, pending) = pinned.state, buffer.state
    for record in range(start, stop):
        if np.isnan(records.target[record]):
            values = pending.values[records.slot[record]]
            for feature in range(len(state.last)):
                value, last = values[feature], state.last[feature]
                state.counts[_PRESENT, feature] += value == value
                state.counts[_VARYING, feature] += (value < last) | (value > last)
                state.last[feature] = value if value == value else last
            state.n_rows[0] += 1
            if state.n_rows[0] % _BLOCK == 0 and _end_block(pinned):
                return record
    return stop


def _blank(n_features: int, n_columns: int) -> _State:
    return _State(
        _Habits(*np.zeros((5, 2, n_columns), np.int64)),
        change=np.zeros(n_columns, np.int64),
        length=np.zeros(n_columns, np.int64),
        column=np.zeros(n_features, np.int64),
        last=np.full(n_features, np.nan),
        counts=np.zeros((2, n_features)),
        frozen=np.zeros(n_columns, np.bool_),
        longest_of_any=np.zeros(2, np.int64),
        n_rows=np.zeros(1, np.int64),
    )


class SchemaMonitor(Monitor):
    """Raise one `schema` event for the columns that change in the same way at the same time."""

    def __init__(self) -> None:
        self._pinned = Pinned(_blank(0, 0))

    def _columns(self) -> list[str]:
        return list(dict.fromkeys(feature.column for feature in self.layout))

    def _fit_shape(self, old_layout: Layout) -> None:
        if old_layout == self.layout:
            return
        places = {column: at for at, column in enumerate(self._columns())}
        old, state = self._pinned.state, _blank(len(self.layout), len(places))
        state.habits.lapse[_PRESENT] = old.n_rows[0] // _BLOCK * _BLOCK
        copy_into(state, old)
        state.column[:] = [places[feature.column] for feature in self.layout]
        # A column that changes its role has not lost or gained its values, so it starts afresh.
        changed = {places[feature.column] for feature in set(self.layout) - set(old_layout)}
        for habit in state.habits:
            habit[:, [at for at in changed if at < len(old.change)]] = 0
        self._pinned = Pinned(state)

    def _run(self, buffer: StreamBuffer, start: int, stop: int) -> int:
        return _process(self._pinned, buffer.pinned, start, stop)

    def _attend(self, buffer: StreamBuffer, record: int) -> list[Event]:
        state, row, columns, events = self._pinned.state, int(buffer.records.row[record]), self._columns(), []
        for code, change in _CHANGES.items():
            if len(found := np.flatnonzero(state.change == code)):
                fields = {
                    "change": change,
                    "onset": max(row + 1 - int(state.length[found].min()), 0),
                    "columns": [columns[at] for at in found[:MAX_COLUMNS]],
                    "n_columns": len(found),
                }
                is_loss = code in (_VANISHED, _CONSTANT)
                severity = 0.3 + 0.7 * len(found) / len(columns) if is_loss else 0.05
                events.append(make_event("schema", row, severity, fields))
        return events

    def _save(self) -> Tree:
        return {"state": as_tree(self._pinned.state)}

    def _load(self, tree: Tree) -> None:
        state = from_tree(_blank(len(self.layout), len(self._columns())), tree["state"])
        self._pinned = Pinned(state)
