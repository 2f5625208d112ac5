"""Match labels to rows by id, and decide when each label is due by the stream's clock."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np

from wych.core.state import Stateful, Tree
from wych.kernels.jit import Bools, Floats, Ints

ID_BYTES = 400
"""What remembering ids costs for each row that may wait."""

_COUNTS = ("joined", "early", "unknown", "duplicate", "corrected", "expired", "defaulted")
_ROW_COUNTS = ("repeated_rows", "expired_rows", "unordered_rows")


class Labels(NamedTuple):
    """Labels on their way to the records, in order."""

    after: Ints  # the newest row at the time
    row: Ints
    truth: Floats
    weight: Floats

    def take(self, where: Bools | Ints) -> "Labels":
        return Labels(self.after[where], self.row[where], self.truth[where], self.weight[where])


Label = tuple[str, float, float, float | None]
"""An id, its label, the label's weight, and its time if it has one."""


class Given(NamedTuple):
    """What comes with a batch of rows, checked."""

    truth: Floats  # the number of the class among the targets, or the amount; NaN for none
    weight: Floats
    keys: Sequence[str] | None = None  # only a row that has one can be labelled later
    times: Floats | None = None
    before: Sequence[Sequence[Label]] | None = None  # the labels by id that came just before each row

    def part(self, start: int, stop: int) -> "Given":
        return Given(*(None if column is None else column[start:stop] for column in self))  # type: ignore[arg-type]


class Timing(NamedTuple):
    delay: float | None  # seconds until a row's own label is due; None if it is counted in rows
    timeout: float  # seconds that a row waits
    default: float  # the label that it then gets, or NaN


class Join(Stateful):
    """The ids of the rows that wait, of those that no longer do, and of labels that came first.

    Each of the three is bounded by `limit`, and forgets its oldest entry.
    """

    def __init__(self) -> None:
        self.limit = 1
        self.clock = -math.inf
        self.newest = -1
        self.waiting: OrderedDict[str, tuple[int, float, float]] = OrderedDict()  # row, time, weight
        self.settled: OrderedDict[str, float] = OrderedDict()  # its label, or NaN if it expired
        self.early: OrderedDict[str, tuple[float, float]] = OrderedDict()  # label, weight
        self.scheduled: list[tuple[float, int, str, float, float]] = []  # heap: time, turn, id, label, weight
        self.turn = 0
        self.counts = dict.fromkeys(_COUNTS + _ROW_COUNTS, 0)
        self._due: list[tuple[int, int, float, float]] = []

    @property
    def oldest(self) -> int | None:
        return next(iter(self.waiting.values()))[0] if self.waiting else None

    def knows(self, key: str) -> bool:
        return key in self.waiting or key in self.settled

    def standing(self, key: str) -> str | None:
        if key in self.waiting:
            return "waiting"
        if key in self.settled:
            return "expired" if math.isnan(self.settled[key]) else "labelled"
        return "early" if key in self.early else None

    def arrive(self, given: Given, timing: Timing) -> list[int]:
        """Take the rows after `newest`. Return the positions of those whose own label is a repeat."""
        waiting, repeats = self.waiting, []
        moments = repeat(None) if given.times is None else given.times.tolist()
        columns = (
            given.keys or (),
            moments,
            given.truth.tolist(),
            given.weight.tolist(),
            given.before or repeat(()),
        )
        for position, (key, moment, label, importance, labels) in enumerate(zip(*columns, strict=False)):
            if labels:
                self.receive(labels, timing)
            if moment is not None:
                self.counts["unordered_rows"] += moment < self.clock
                self.advance(moment, timing)
            self.newest += 1
            labelled = label == label
            if key in waiting or key in self.settled:
                self.counts["repeated_rows"] += 1
                repeats.append(position)
                if labelled:
                    self.offer(key, label, 1.0)
            else:
                waiting[key] = self.newest, self.clock, importance
                if key in self.early:
                    self.counts["early"] += 1
                    self.counts["unknown"] -= 1
                    self.offer(key, *self.early.pop(key))
                    repeats.append(position)
                    if labelled:
                        self.offer(key, label, 1.0)
                elif labelled and timing.delay is not None:
                    self.schedule(self.clock + timing.delay, key, label, 1.0)
                elif labelled:
                    del waiting[key]
                    self._settle(key, label)
            if waiting:
                self.expire()
        return repeats

    def receive(self, labels: Sequence[Label], timing: Timing) -> None:
        for key, label, weight, moment in labels:
            if moment is not None:
                self.advance(moment, timing)
            self.offer(key, label, weight)

    def offer(self, key: str, label: float, weight: float) -> None:
        """Take a label now. The first one for an id stands."""
        if entry := self.waiting.pop(key, None):
            self._due.append((self.newest, entry[0], label, weight * entry[2]))
            self._settle(key, label)
            fate = "joined"
        elif key in self.settled or key in self.early:
            first = self.settled[key] if key in self.settled else self.early[key][0]
            fate = "duplicate" if first == label else "expired" if math.isnan(first) else "corrected"
        else:
            self.early[key] = label, weight
            while len(self.early) > self.limit:
                self.early.popitem(last=False)
            fate = "unknown"
        self.counts[fate] += 1

    def schedule(self, moment: float, key: str, label: float, weight: float) -> None:
        """Take a label once the clock has passed `moment`."""
        self.turn += 1
        heapq.heappush(self.scheduled, (moment, self.turn, key, label, weight))

    def advance(self, moment: float, timing: Timing) -> None:
        """Deliver the labels and timeouts that fall before `moment`, in the order of their times."""
        self.clock = max(self.clock, moment)
        while True:
            label_at = self.scheduled[0][0] if self.scheduled else math.inf
            timeout_at = next(iter(self.waiting.values()))[1] + timing.timeout if self.waiting else math.inf
            if not min(label_at, timeout_at) < self.clock:
                return
            if timeout_at < label_at:
                key, (row, _, weight) = self.waiting.popitem(last=False)
                self._settle(key, timing.default)
                self.counts["expired_rows" if math.isnan(timing.default) else "defaulted"] += 1
                if not math.isnan(timing.default):
                    self._due.append((self.newest, row, timing.default, weight))
            else:
                self.offer(*heapq.heappop(self.scheduled)[2:])

    def expire(self) -> None:
        """Give up on the rows that the stream buffer has no more room for."""
        while (oldest := self.oldest) is not None and oldest <= self.newest - self.limit:
            self._settle(self.waiting.popitem(last=False)[0], math.nan)
            self.counts["expired_rows"] += 1

    def take_due(self) -> Labels | None:
        if not self._due:
            return None
        labels, self._due = Labels(*map(np.array, zip(*self._due, strict=True))), []
        return labels

    def _settle(self, key: str, label: float) -> None:
        self.settled[key] = label
        while len(self.settled) > self.limit:
            self.settled.popitem(last=False)

    def snapshot(self) -> Tree:
        return {
            "limit": self.limit,
            "clock": np.array([self.clock]),
            "newest": self.newest,
            "turn": self.turn,
            "counts": dict(self.counts),
            "waiting": _table(list(self.waiting), list(self.waiting.values())),
            "settled": _table(list(self.settled), list(self.settled.values())),
            "early": _table(list(self.early), list(self.early.values())),
            "scheduled": _table([s[2] for s in self.scheduled], [s[:2] + s[3:] for s in self.scheduled]),
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        def entries(name: str) -> zip:
            return zip(tree[name]["ids"], tree[name]["numbers"].tolist(), strict=True)

        join = cls()
        join.limit, join.newest, join.turn = tree["limit"], tree["newest"], tree["turn"]
        join.clock = float(tree["clock"][0])
        join.counts.update(tree["counts"])
        join.waiting.update(
            (key, (int(row), time, weight)) for key, (row, time, weight) in entries("waiting")
        )
        join.settled.update(entries("settled"))
        join.early.update((key, tuple(entry)) for key, entry in entries("early"))
        join.scheduled = [(time, int(turn), key, y, w) for key, (time, turn, y, w) in entries("scheduled")]
        return join


def _table(ids: list[str], numbers: list) -> Tree:
    return {"ids": ids, "numbers": np.array(numbers, np.float64)}
