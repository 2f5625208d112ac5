"""Where pending rows are kept: the newest in a circular buffer, and the others on disk."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wych.core.buffer import NO_GROUP, PendingRows, StreamBuffer, empty_pending, empty_records
from wych.core.state import Tree, grown
from wych.decisions.rows import Decisions, empty_decisions
from wych.job.pending.spill import SEGMENT_ROWS, SpilledRows, copy_rows
from wych.kernels.jit import Floats, Ints
from wych.kernels.pinned import Pinned

_SEGMENT_BYTES = 1 << 22
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples fall evenly, and in step with no cycle in the rows.


class Widths(NamedTuple):
    features: int
    answers: int
    cache: int


class PendingStore:
    """Row `r` lives in slot `r % capacity`. Rows that are recalled from disk go to spare slots after those.

    Attributes
    ----------
    buffer : StreamBuffer
    decisions : Pinned[Decisions]
    weights : ndarray of shape (n_slots,)
        What each row weighs when it is learned. It is 0 outside the label fraction.
    n_spilled : int
        The rows before this one are on disk, or are needed no more.
    """

    def __init__(self, widths: Widths, blank_answer: float) -> None:
        self.widths, self._blank_answer = widths, blank_answer
        self.capacity, self.n_spilled = 1, 0
        self._spilled, self._spilled_caches = SpilledRows(), SpilledRows()
        self.buffer = StreamBuffer(empty_records(0), empty_pending(0, *widths))
        self._allocate(1)

    def _allocate(self, n_slots: int) -> None:
        self._adopt(empty_pending(n_slots, *self.widths), empty_decisions(n_slots), np.zeros(n_slots))

    def _adopt(self, pending: PendingRows, decisions: Decisions, weights: Floats) -> None:
        self.buffer = StreamBuffer(self.buffer.records, pending)
        self.decisions, self.weights = Pinned(decisions), weights
        self._columns: dict[str, Any] = pending._asdict() | {"weights": weights}
        self._columns |= {f"decisions.{name}": array for name, array in decisions._asdict().items()}
        self.slot_bytes = sum(array[:1].nbytes for array in self._columns.values())
        self.cache_bytes = pending.cache[:1].nbytes

    def admit(self, oldest: int, first: int, stop: int, most: int) -> slice | Ints:
        """Clear and index the slots of rows `first` to `stop`, keeping the rows from `oldest`.

        The capacity doubles when it must grow, but not past `most`.
        """
        if stop - oldest > self.capacity:
            capacity = max(stop - oldest, min(2 * self.capacity, most))
            self._move(oldest, first, capacity, len(self.weights) - self.capacity)
        start = first % self.capacity
        where: slice | Ints = slice(start, start + stop - first)
        if start + stop - first > self.capacity:
            where = np.arange(first, stop) % self.capacity
        pending = self.buffer.pending
        pending.novelty[where], pending.novel[where], pending.group[where] = 0, False, NO_GROUP
        pending.answers[where] = self._blank_answer
        return where

    def slots_of(self, rows: Ints, oldest: int, stop: int) -> Ints:
        """Find the slots of rows, recalling those on disk. The rows from `oldest` to `stop` stay."""
        slots = rows % self.capacity
        if not self.n_spilled or not len(cold := (rows < self.n_spilled).nonzero()[0]):
            return slots
        if self.capacity + len(cold) > len(self.weights):
            self._move(oldest, stop, self.capacity, max(2 * len(cold), _SEGMENT_BYTES // self.slot_bytes))
        cold = cold[np.argsort(rows[cold], kind="stable")]
        slots[cold] = spare = self.capacity + np.arange(len(cold))
        pending, used = self.buffer.pending, slice(self.capacity, self.capacity + len(cold))
        pending.values[used], pending.answers[used], pending.cache[used] = np.nan, self._blank_answer, 0
        for name, blank in empty_decisions(1)._asdict().items():
            self._columns[f"decisions.{name}"][used] = blank
        for spilled in (self._spilled, self._spilled_caches):
            spilled.read(rows[cold], self._columns, spare)
        return slots

    def spill(self, stop: int, needed: Callable[[int, int], Ints], cached_share: float) -> None:
        """Move the rows before `stop` that `needed(first, stop)` lists to disk.

        Only `cached_share` of them keep their prediction cache. They are chosen by their numbers
        alone, as a choice that knew of labels would bias what the model learns from the caches.
        """
        step = min(max(_SEGMENT_BYTES // self.slot_bytes, 1), SEGMENT_ROWS)
        columns = dict(self._columns)
        cache = {"cache": columns.pop("cache")}
        while (first := self.n_spilled) < stop:
            rows = needed(first, end := min(first + step, stop))
            cached = rows[rows * _GOLDEN % 1 < cached_share] if self.cache_bytes else rows[:0]
            try:
                self._spilled.add(rows, columns, rows % self.capacity)
                self._spilled_caches.add(cached, cache, cached % self.capacity)
            except BaseException:  # such as a full disk
                self._spilled.keep(0, first)
                raise
            self.n_spilled = end

    def forget(self, oldest: int) -> None:
        """Free the disk of the rows before `oldest`."""
        self.n_spilled = max(self.n_spilled, oldest)
        for spilled in (self._spilled, self._spilled_caches):
            spilled.keep(oldest, self.n_spilled)

    def trim(self, oldest: int, stop: int, n_more: int = 0) -> None:
        """Give back room, if there is over twice as much as the rows from `oldest` and `n_more` need."""
        if self.capacity > 2 * (stop - oldest + n_more) + 4:
            self.buffer = StreamBuffer(empty_records(0), self.buffer.pending)
            self._move(oldest, stop, max(stop - oldest + n_more, 1), 0)

    def reshape(self, widths: Widths) -> None:
        """Make room for more features, classes or cache, or for other quantiles. No row changes its slot."""
        if widths != self.widths:
            pending, n_slots, self.widths = self.buffer.pending, len(self.weights), widths
            answers = np.ascontiguousarray(pending.answers[:, : widths.answers])
            pending = pending._replace(
                values=grown(pending.values, (n_slots, widths.features), np.nan),
                answers=grown(answers, (n_slots, widths.answers), self._blank_answer),
                cache=grown(pending.cache, (n_slots, widths.cache)),
            )
            self._adopt(pending, self.decisions.state, self.weights)

    def lengthen_records(self, n_records: int) -> None:
        if n_records > len(self.buffer.records.row):
            self.buffer = StreamBuffer(empty_records(n_records + n_records // 4), self.buffer.pending)

    def _move(self, first: int, stop: int, capacity: int, n_spare: int) -> None:
        before, first = self._columns, max(first, stop - self.capacity)
        self._allocate(capacity + n_spare)
        while first < stop:  # by slices, as an index array would copy every row once more
            source, target = first % self.capacity, first % capacity
            count = min(stop - first, self.capacity - source, capacity - target)
            for name, array in self._columns.items():
                array[target : target + count] = before[name][source : source + count]
            first += count
        self.capacity = capacity

    def snapshot(self, rows: Ints) -> Tree:
        """Describe what is on disk, and these of the rows in memory."""
        columns = {name: array[rows % self.capacity] for name, array in self._columns.items()}
        for array in columns.values():
            array.flags.writeable = False  # So a checkpoint need not copy them again.
        spilled = {"spilled": self._spilled.snapshot(), "spilled_caches": self._spilled_caches.snapshot()}
        return {"n_spilled": self.n_spilled, "rows": rows, "columns": columns, **spilled}

    def load(self, tree: Tree, span: int) -> None:
        """Take back what `snapshot` gave, whose rows in memory lie within `span` rows of each other."""
        self.capacity, self.n_spilled = max(span, 1), tree["n_spilled"]
        self._allocate(self.capacity)
        self.buffer.pending.answers[:] = self._blank_answer
        copy_rows(tree["columns"], tree["columns"], self._columns, tree["rows"] % self.capacity)
        self._spilled = SpilledRows.restore(tree["spilled"])
        self._spilled_caches = SpilledRows.restore(tree["spilled_caches"])
