"""What the owners of `Windows` share: reading alarms, and deciding which changes become habit."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from wych.kernels.jit import Bools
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
    return min(n_blocks.bit_length() + 1, w.MAX_LEVELS)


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
        return sorted(np.flatnonzero(chosen).tolist(), key=lambda line: -self._windows.alarms.excess[line])

    def alarms(self) -> list[Alarm]:
        """List the alarms that are not on probation, clearest first."""
        excess, level, start, due, *_ = self._windows.alarms
        return [
            Alarm(at, excess.item(at), start.item(at) * self.block, w.WINDOW * self.block << level.item(at))
            for at in self._by_excess((excess > 1) & (due == 0))
        ]

    def suspects(self) -> list[int]:
        """List the lines on probation, and the near misses since the last call, clearest first."""
        excess, due = self._windows.alarms.excess, self._windows.alarms.due
        lines = self._by_excess(((excess > _NEARLY) & (excess <= 1)) | (due > 0))
        excess[excess <= 1] = 0
        return lines

    def restless(self) -> Bools:
        """Mark the lines that are known to vary more than independent rows do."""
        is_high = self._windows.habit.records[:, :, :LEAP].max(axis=2) > _RESTLESS
        return is_high[0] | (is_high.sum(axis=0) > 1)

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
        windows, is_told = self._windows, np.isin(np.arange(len(self._windows.block)), told)
        windows.habit.n_changes[is_told] += 1
        windows.alarm_from[is_told] = self.count // self.block + 1
        self._wipe(is_told & self.is_pardoned() & (~self.restless() | (windows.alarms.excess >= _STARK)))
        for line in {*told, *(alarm.line for alarm in self.alarms())}:
            w.dismiss(self.pinned, line, w.MAX_LEVELS)

    def turn_page(self) -> None:
        """Keep a change that was told out of the steady lines' longer windows, which would tell it again."""
        self._wipe(~self.restless() & ~self._windows.is_patient & self.is_pardoned())
