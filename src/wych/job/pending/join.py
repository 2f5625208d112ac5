"""The join of labels to rows: its arrays, and the room in them. `matching` holds its rules."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from wych.core.ids import NO_ID
from wych.core.state import Stateful, Tree
from wych.errors import DataError
from wych.job.pending import matching as m
from wych.job.pending.ids import (
    BASE,
    FIRST,
    STOP,
    UNUSED,
    Entries,
    empty_entries,
    look_up,
    moved,
    restore_entries,
    room_in,
    snapshot_entries,
)
from wych.job.pending.matching import Inputs, JoinState, Steps, Timing
from wych.kernels.jit import Bools, Floats, Ints
from wych.kernels.pinned import Pinned

ENTRY_BYTES = 48
"""The memory for each row from the oldest that is remembered to the newest, with spare room."""

_STANDINGS = (None, "waiting", "labelled", "labelled", "labelled", "defaulted", "expired")
_MAY_BE_LEARNED = m.WAITING, m.DELAYED, m.HELD, m.ASSUMED
_SHOWN = {str(name): at for at, name in enumerate(m.COUNTS) if name not in (None, "learned")}


def as_inputs(
    labels: Floats,
    weights: Floats | None = None,
    ids: Ints | None = None,
    times: Floats | None = None,
    label_only: Bools | None = None,
) -> Inputs:
    """Fill in what records lack. Every array has shape (n_records,)."""
    n_records = len(labels)
    return Inputs(
        np.ones(n_records, np.bool_) if label_only is None else ~label_only,
        np.full(n_records, NO_ID) if ids is None else np.array(ids, np.int64),
        np.full(n_records, np.nan) if times is None else np.array(times, np.float64),
        np.array(labels, np.float64),
        np.ones(n_records) if weights is None else np.array(weights, np.float64),
    )


def part_of(inputs: Inputs, where: slice | Ints) -> Inputs:
    is_row, ids, times, labels, weights = inputs
    return Inputs(is_row[where], ids[where], times[where], labels[where], weights[where])


class Join(Stateful):
    """Remembers the state of each recent row, the labels that came first, and those that are due later."""

    def __init__(self) -> None:
        marks = np.zeros(len(m.MARKS), np.int64)
        marks[[m.LAST_WITH_ID, m.LAST_ASSUMED, m.LIMIT]] = -1, -1, 1
        counts, clock = np.zeros(len(m.COUNTS), np.int64), np.array([-np.inf])
        self._pin(JoinState(empty_entries(0, 0), empty_entries(0, 0), marks, counts, clock))
        self._scheduled = as_inputs(np.zeros(0))
        self._steps = _empty_steps(0)

    def _pin(self, state: JoinState) -> None:
        self._state, self._pinned = state, Pinned(state)

    @property
    def n_rows(self) -> int:
        return self._state.rows.span.item(STOP)

    @property
    def clock(self) -> float:
        return self._state.clock.item(0)

    @property
    def oldest(self) -> int:
        """The first row that is pending, or `n_rows`."""
        return min(self.mark(m.NEXT_WAITING), self.mark(m.NEXT_DELAYED))

    @property
    def oldest_needed(self) -> int:
        """The first row that may yet be learned, as one with an assumed label may."""
        first = self._state.rows.span.item(FIRST)
        return first if self.mark(m.LAST_ASSUMED) >= first else self.oldest

    @property
    def has_scheduled(self) -> bool:
        return len(self._scheduled.times) > 0

    def mark(self, which: int) -> int:
        return self._state.marks.item(which)

    def set_limit(self, n_rows: int) -> None:
        """Without a default label, let a row expire once so many later ones have come."""
        self._state.marks[m.LIMIT] = n_rows

    def needed(self, first: int, stop: int) -> Ints:
        """List the rows in a range that may yet be learned."""
        rows = self._state.rows
        first, base = max(first, rows.span.item(FIRST)), rows.span.item(BASE)
        states = rows.states[first - base : max(stop, first) - base]
        return first + np.flatnonzero(np.isin(states, _MAY_BE_LEARNED))

    def knows(self, ids: Ints) -> Bools:
        return _states_and_numbers(self._state.rows, ids)[0] != UNUSED

    def needed_rows(self, ids: Ints) -> Ints:
        """Give the number of each id's row if that may yet be learned, and else -1."""
        states, rows = _states_and_numbers(self._state.rows, ids)
        return np.where(np.isin(states, _MAY_BE_LEARNED), rows, -1)

    def standings(self, ids: Ints) -> list[str | None]:
        rows, early = (_states_and_numbers(entries, ids)[0].tolist() for entries in self._state[:2])
        return ["early" if kept else _STANDINGS[state] for state, kept in zip(rows, early, strict=True)]

    def counts(self) -> dict[str, int]:
        return {name: self._state.counts.item(at) for name, at in _SHOWN.items()}

    def reset_counts(self) -> None:
        self._state.counts[:] = 0

    def schedule(self, labels: Inputs) -> None:
        """Take each label once the clock has passed its time."""
        both = Inputs._make(np.concatenate(pair) for pair in zip(self._scheduled, labels, strict=True))
        both.times[np.isnan(both.times)] = -np.inf
        known = np.flatnonzero(~np.isnan(both.labels))
        self._scheduled = part_of(both, known[np.argsort(both.times[known], kind="stable")])

    def take(self, inputs: Inputs, timing: Timing, fates: Ints, most_steps: int) -> Iterator[Steps]:
        """Take records, and yield what they call for in pieces, each valid until the next.

        `fates` (n_records,) must hold zeros, and receives indices into `matching.FATES`.
        """
        n_taken, n_steps = 0, min(2 * len(fates) + 2, most_steps)
        if room_in(self._state.rows) < len(fates):
            self._pin(self._state._replace(rows=_with_room(self._state.rows, len(fates))))
        while True:
            if not room_in(self._state.early):
                self._pin(self._state._replace(early=_with_room(self._state.early, 1)))
            if not n_steps <= len(self._steps.state.kinds) <= most_steps:
                self._steps = _empty_steps(n_steps)
            steps = self._steps.state
            steps.progress[:] = n_taken, 0, 0, False
            m.match(self._pinned, timing, inputs, self._scheduled, self._steps, fates)
            n_taken, n_delivered, n_made, finished = steps.progress.tolist()
            if n_delivered:
                self._scheduled = part_of(self._scheduled, slice(n_delivered, None))
            if n_made:
                yield Steps._make([*(column[:n_made] for column in steps[:-1]), steps.progress])
            if finished:
                return
            n_steps = min(2 * n_steps, most_steps)

    def pass_over(self, n_rows: int, timing: Timing) -> None:
        """Count rows that were learned on the spot, while nothing was pending or scheduled."""
        inputs, fates = as_inputs(np.full(n_rows, np.nan)), np.zeros(n_rows, np.int64)
        for _ in self.take(inputs, timing, fates, max(n_rows + 2, len(self._steps.state.kinds))):
            pass

    def trim(self) -> None:
        """Give back the room that long batches needed."""
        if len(self._steps.state.kinds) > 16:
            self._steps = _empty_steps(0)
        span = (rows := self._state.rows).span
        if len(rows.ids) > 2 * (span[STOP] - span[FIRST]) + 64:
            self._pin(self._state._replace(rows=moved(rows, 0)))

    def snapshot(self) -> Tree:
        state = self._state
        return {
            "rows": snapshot_entries(state.rows),
            "early": snapshot_entries(state.early),
            "marks": dict(zip(m.MARKS, state.marks.tolist(), strict=True)),
            "counts": self.counts(),
            "clock": state.clock,
            "scheduled": {name: getattr(self._scheduled, name) for name in Inputs._fields[1:]},
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        join = cls()
        rows, early = restore_entries(tree["rows"]), restore_entries(tree["early"])
        join._pin(state := join._state._replace(rows=rows, early=early))
        state.marks[:] = [tree["marks"][name] for name in m.MARKS]
        state.counts[list(_SHOWN.values())] = [tree["counts"][name] for name in _SHOWN]
        state.clock[:] = tree["clock"]
        join._scheduled = as_inputs(**tree["scheduled"])
        cursors = state.marks[[m.NEXT_WAITING, m.NEXT_DELAYED]]
        if not 0 <= rows.span[FIRST] <= cursors.min() <= cursors.max() <= join.n_rows or (
            len(set(map(len, join._scheduled))) > 1 or rows.states.max(initial=0) >= len(_STANDINGS)
        ):
            raise DataError("its waiting rows contradict each other")
        return join

    def label_range(self) -> tuple[float, float]:
        """Give the least and the greatest label that is kept, or infinities."""
        kept = self._state.rows.labels, self._state.early.labels, self._scheduled.labels
        return (
            min(np.fmin.reduce(labels, initial=np.inf) for labels in kept),
            max(np.fmax.reduce(labels, initial=-np.inf) for labels in kept),
        )


def _with_room(entries: Entries, n_more: int) -> Entries:
    _, first, stop = entries.span.tolist()
    return moved(entries, n_more + max((stop - first) // 6, min(stop, 1 << 14)))  # So that moves are rare.


def _states_and_numbers(entries: Entries, ids: Ints) -> tuple[Ints, Ints]:
    states, numbers = np.empty(len(ids), np.int64), np.empty(len(ids), np.int64)
    look_up(entries, np.array(ids, np.int64), states, numbers)
    return states, numbers


def _empty_steps(n_steps: int) -> Pinned[Steps]:
    kinds, rows = np.zeros((2, n_steps), np.int64)
    labels, weights, former = np.zeros((3, n_steps))
    return Pinned(Steps(kinds, rows, labels, weights, former, np.zeros(4, np.int64)))
