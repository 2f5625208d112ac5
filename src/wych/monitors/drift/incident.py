"""One change, from its first alarm to its end: which alarms belong to it, and what its events say."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from wych.core.stage import Event
from wych.core.state import Tree
from wych.events.messages import make_event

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

    def _fields(self, error: float | None) -> Event:
        measure = "median_absolute_error" if self.in_amounts else "error_rate"
        errors = {"error_measure": measure, "error_before": self.error_before, "error_after": error}
        return {"source": "stream", "onset": self.onset} | errors

    def _severity(self) -> float:
        return 1 - (self.error_before or 0) / self.error_worst if self.error_worst else 0.1

    def announce(self, row: int, error: float | None, details: Event) -> Event:
        rose = {"error_rose": self.error_worst is not None}
        return make_event("drift", row, self._severity(), self._fields(error) | rose | details)

    def close(self, row: int, error: float | None) -> Event:
        self.is_open = False
        rose = None not in (error, self.error_before, self.error_worst)
        outcome = "settled" if not rose else "back" if self.is_back(error) else "lasting"
        fields: Event = {"outcome": outcome, "error_worst": self.error_worst, "summaries": [], "n_columns": 0}
        return make_event("recovered", row, self._severity(), self._fields(error) | fields)

    def snapshot(self) -> Tree:
        return vars(self) | {"sighting": list(self.sighting)}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        return replace(cls(**tree), sighting=Sighting(*tree["sighting"]))
