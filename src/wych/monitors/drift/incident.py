"""One change, from its first alarm to its end: which alarms belong to it, and what its events say."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from wych.core.stage import Event
from wych.core.state import Tree
from wych.events.describe import amount, percent

_CALM = 600  # rows that part two changes, at the least


class Sighting(NamedTuple):
    """An alarm's stretch of rows. The longer it is, the slower or slighter the change."""

    onset: int
    row: int

    def quiet_from(self) -> int:
        """Give the row by which the change is over, if no alarm has followed."""
        return self.row + _CALM + 2 * (self.row - self.onset)

    def goes_on_in(self, later: Self) -> bool:
        """A gradual change raises alarm after alarm, each about as long as the gap before it."""
        length = min(2 * (self.row - self.onset), later.row - later.onset)
        return later.onset < self.row + _CALM + 3 * length


@dataclass
class Incident:
    """An error is the share of wrong classes, or the median error in amounts. None is unknown."""

    onset: int
    sighting: Sighting  # the one that reaches furthest
    in_amounts: bool
    error_before: float | None = None
    error_worst: float | None = None  # None until the error has risen
    is_open: bool = True

    def note_rise(self, before: float | None, after: float | None) -> None:
        if before is not None and after is not None:
            self.error_before = before if self.error_before is None else self.error_before
            self.error_worst = max(self.error_worst or 0, after)

    def is_back(self, error: float | None) -> bool:
        if error is None or self.error_before is None or self.error_worst is None:
            return True
        near = self.error_before / 4 + (0 if self.in_amounts else 0.02)
        return error - self.error_before <= min(near, (self.error_worst - self.error_before) / 2)

    def _show(self, error: float) -> str:
        return amount(error) if self.in_amounts else percent(error)

    @property
    def _error(self) -> str:
        return "the typical error" if self.in_amounts else "error"

    def announce(self, row: int, error: float | None, phrases: list[str]) -> Event:
        before, worst = self.error_before, self.error_worst
        if before is not None and worst is not None:
            rise = f"{self._error} rose from {self._show(before)} to {self._show(worst)}"
            phrases = [rise if worst > before else "large errors became more common", *phrases]
        return {
            "kind": "drift",
            "row": row,
            "message": f"Drift from about row {self.onset:,}: {'; '.join(phrases)}.",
            "onset": self.onset,
            "error_before": before,
            "error_after": error,
        }

    def close(self, row: int, error: float | None) -> Event:
        self.is_open = False
        before, worst = self.error_before, self.error_worst
        if error is None:
            outcome = "the inputs are steady again"
        elif before is None or worst is None:
            outcome = f"the stream is steady again, and {self._error} is {self._show(error)}"
        elif self.is_back(error):
            outcome = f"{self._error} reached {self._show(worst)} and is back at {self._show(error)}"
        else:
            outcome = f"{self._error} is now {self._show(error)}, against {self._show(before)} before"
        return {
            "kind": "recovered",
            "row": row,
            "message": f"The drift from about row {self.onset:,} is over: {outcome}.",
            "onset": self.onset,
            "error_before": before,
            "error_worst": worst,
            "error_after": error,
        }

    def snapshot(self) -> Tree:
        return vars(self) | {"sighting": list(self.sighting)}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        return replace(cls(**tree), sighting=Sighting(*tree["sighting"]))
