"""What the owners of `Windows` share: reading alarms, and deciding which changes become habit."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from wych.kernels.jit import Bools, Singles, kernel
from wych.monitors.drift import windows as w
from wych.monitors.drift.differences import LEAP

_NEARLY = 0.8  # of a threshold
_STARK = 2.0  # thresholds
_RESTLESS = 5.5  # a record, in standard errors, that independent rows do not reach
_PARDONS = 3  # changes of a column that do not become its habit
_MEMORY = 1 << 20  # rows, of those changes


class Alarm(NamedTuple):
    line: int  # of the bins
    excess: float
    start: int  # the count of rows or labels before its window
    window: int


def levels_for(n_blocks: int) -> int:
    """Give the levels that last until the next review, which comes before the blocks have doubled."""
    return 1 if n_blocks == 0 else 6 if n_blocks < 32 else w.MAX_LEVELS


@kernel()
def _mark_restless(records: Singles, marks: Bools) -> None:
    for line in range(len(marks)):
        n_high = 0
        for level in range(len(records)):
            is_high = False
            for aspect in range(LEAP):
                is_high |= records[level, line, aspect] > _RESTLESS
            n_high += is_high * (1 + (level == 0))  # The shortest windows are evidence enough.
        marks[line] = n_high > 1


class WindowTest(ABC):
    """The state that is `pinned` has `windows`, which take blocks of `block` rows."""

    block: int
    pinned: Any

    @property
    @abstractmethod
    def count(self) -> int:
        """The rows taken so far."""

    @property
    def _windows(self) -> w.Windows:
        return self.pinned.state.windows

    def _by_excess(self, chosen: Bools) -> list[int]:
        return sorted(chosen.nonzero()[0].tolist(), key=lambda line: -self._windows.alarms.excess[line])

    def alarms(self) -> list[Alarm]:
        """List the alarms that are not on probation, clearest first."""
        excess, level, start, due, *_ = self._windows.alarms
        return [
            Alarm(at, excess.item(at), start.item(at) * self.block, w.WINDOW * self.block << level.item(at))
            for at in self._by_excess(excess > 1)
            if due[at] == 0
        ]

    def suspects(self) -> list[int]:
        """List the lines on probation, and the near misses, clearest first."""
        excess, due = self._windows.alarms.excess, self._windows.alarms.due
        lines = self._by_excess(((excess > _NEARLY) & (excess <= 1)) | (due > 0))
        self.forget_near_misses()
        return lines

    def forget_near_misses(self) -> None:
        excess = self._windows.alarms.excess
        excess[excess <= 1] = 0

    def restless(self) -> Bools:
        """Mark the lines that are known to vary more than independent rows do."""
        marks = np.empty(len(self._windows.block), np.bool_)
        _mark_restless(self._windows.habit.records, marks)
        return marks

    def be_patient(self, *, with_all: bool) -> None:
        """Put the alarms of restless lines on probation from now on, or those of all lines."""
        self._windows.is_patient[:] = self.restless() | with_all

    @property
    def is_patient(self) -> bool:
        """Whether all alarms begin on probation."""
        return len(self._windows.is_patient) > 0 and bool(self._windows.is_patient.all())

    def is_pardoned(self) -> Bools:
        return self._windows.habit.n_changes <= _PARDONS

    def fade(self, n_rows: int) -> None:
        self._windows.habit.n_changes[:] *= 1 - n_rows / _MEMORY

    def _wipe(self, lines: Bools) -> None:
        self._windows.learn_from[lines], self._windows.habit.waiting[:, lines] = (
            self.count // self.block + 1,
            -1,
        )

    def settle(self, told: list[int]) -> None:
        """End the alarms. The lines that were `told` compare later rows only with each other.

        What the others saw becomes habit. So does a change that was told, if its column often changes,
        or is restless and the change was not stark.
        """
        if told:
            windows, is_told = self._windows, np.bincount(told, minlength=len(self._windows.block)) > 0
            windows.habit.n_changes[is_told] += 1
            windows.alarm_from[is_told] = self.count // self.block + 1
            self._wipe(is_told & self.is_pardoned() & (~self.restless() | (windows.alarms.excess >= _STARK)))
        for line in {*told, *(alarm.line for alarm in self.alarms())}:
            w.dismiss(self.pinned, line, w.MAX_LEVELS)

    def turn_page(self) -> None:
        """Keep a change that was told out of the steady lines' longer windows, which would tell it again."""
        self._wipe(~self.restless() & ~self._windows.is_patient & self.is_pardoned())
