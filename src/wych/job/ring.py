"""The stream buffer's memory: a ring of slots that holds each row for as long as its label may come."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.buffer import NO_GROUP, PendingRows, StreamBuffer, empty_pending, empty_records
from wych.core.state import Tree, as_tree, from_tree, grown
from wych.kernels.jit import Bools, Floats, Ints
from wych.kernels.pinned import Pinned


class Stubs(NamedTuple):
    """What the job alone keeps beside each slot."""

    truth: Floats  # the label that came with the row, or NaN
    weight: Floats  # of that label, while it is held back by a delay in rows; else 0
    learnable: Bools  # the row is among the label fraction
    scored: Bools
    choice: Floats  # the class number or amount that was answered, or NaN
    last: Floats  # what the no-change rule would have answered
    usual: Floats  # what the majority class, or the mean, was


class Widths(NamedTuple):
    features: int
    answers: int
    notes: int


def _empty(n_slots: int, widths: Widths) -> tuple[PendingRows, Stubs]:
    dtypes = (np.bool_ if kind is Bools else np.float64 for kind in Stubs.__annotations__.values())
    return empty_pending(n_slots, *widths), Stubs(*(np.zeros(n_slots, dtype) for dtype in dtypes))


def _arrays(pending: PendingRows, stubs: Stubs) -> list[Any]:
    return [*pending, *stubs]


def _slot_bytes(pending: PendingRows, stubs: Stubs) -> int:
    return sum(array[:1].nbytes for array in _arrays(pending, stubs))


class Ring:
    """Row number `r` lives in slot `r % capacity`, so growing moves the rows."""

    def __init__(self, widths: Widths, capacity: int = 1) -> None:
        self.widths, self.capacity = widths, capacity
        pending, self.stubs = _empty(capacity, widths)
        self.pinned_stubs = Pinned(self.stubs)
        self.buffer = StreamBuffer(empty_records(0), pending)
        self.slot_bytes = _slot_bytes(pending, self.stubs)

    def slots_of(self, first: int, stop: int) -> slice | Ints:
        """Index the slots of a run of rows, by a slice unless they wrap around."""
        start = first % self.capacity
        if start + stop - first <= self.capacity:
            return slice(start, start + stop - first)
        return np.arange(first, stop) % self.capacity

    def admit(self, oldest: int, first: int, stop: int, most: int) -> slice | Ints:
        """Clear slots for rows `first` to `stop`, keeping those from `oldest`. Double up to `most`."""
        if stop - oldest > self.capacity:
            self._move(oldest, first, max(stop - oldest, min(2 * self.capacity, most)))
        where, pending = self.slots_of(first, stop), self.buffer.pending
        pending.novelty[where], pending.novel[where], pending.group[where] = 0, False, NO_GROUP
        self.stubs.weight[where], self.stubs.scored[where] = 0, False
        return where

    def trim(self, oldest: int, stop: int) -> None:
        """Give back the room that blocks needed, keeping the rows from `oldest`."""
        if self.capacity > 2 * (stop - oldest) + 4:
            self._move(oldest, stop, max(stop - oldest, 1))
            self.buffer = StreamBuffer(empty_records(0), self.buffer.pending)

    def widen(self, widths: Widths) -> None:
        """Make room for more features or classes. No row changes its slot."""
        if widths != self.widths:
            pending = self.buffer.pending
            pending = pending._replace(
                values=grown(pending.values, (self.capacity, widths.features), np.nan),
                answers=grown(pending.answers, (self.capacity, widths.answers)),
                cache=grown(pending.cache, (self.capacity, widths.notes)),
            )
            self.widths, self.slot_bytes = widths, _slot_bytes(pending, self.stubs)
            self.buffer = StreamBuffer(self.buffer.records, pending)

    def lengthen_records(self, n_records: int) -> None:
        if n_records > len(self.buffer.records.row):
            self.buffer = StreamBuffer(empty_records(n_records + n_records // 4), self.buffer.pending)

    def _move(self, first: int, stop: int, capacity: int) -> None:
        pending, stubs = _empty(capacity, self.widths)
        while first < stop:  # by slices, as an index array would copy the whole ring once more
            source, target = first % self.capacity, first % capacity
            count = min(stop - first, self.capacity - source, capacity - target)
            for old, new in zip(
                _arrays(self.buffer.pending, self.stubs), _arrays(pending, stubs), strict=True
            ):
                new[target : target + count] = old[source : source + count]
            first += count
        self.capacity, self.stubs = capacity, stubs
        self.buffer, self.pinned_stubs = StreamBuffer(self.buffer.records, pending), Pinned(stubs)

    def snapshot(self, rows: Ints) -> Tree:
        """Describe the slots of these rows alone."""
        where = rows % self.capacity
        parts = {"slots": as_tree(self.buffer.pending), "stubs": as_tree(self.stubs)}
        kept = {part: {name: array[where] for name, array in tree.items()} for part, tree in parts.items()}
        return {"widths": list(self.widths), "rows": rows, **kept}

    @classmethod
    def restore(cls, tree: Tree, span: int) -> "Ring":
        ring = cls(Widths(*tree["widths"]), max(span, 1))
        pending, stubs = _empty(len(tree["rows"]), ring.widths)
        saved = (*from_tree(pending, tree["slots"]), *from_tree(stubs, tree["stubs"]))
        for array, rows in zip(_arrays(ring.buffer.pending, ring.stubs), saved, strict=True):
            array[tree["rows"] % ring.capacity] = rows
        return ring
