"""One change, from its first alarm to its end: which alarms belong to it, and what it has cost."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from wych.core.state import Tree
from wych.kernels.jit import Floats

_CALM = 600  # rows without an alarm, at the least, before a change is over


class Alarm(NamedTuple):
    line: int  # of the bins
    excess: float
    start: int  # the count of rows or labels before its window
    window: int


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
    is_abrupt: bool
    rows_before: Floats  # (n_rows, n_features) sampled
    labels_before: Floats  # sampled, as the monitor lays labelled rows out
    features: list[int] = field(default_factory=list)  # that moved, most first
    segments: list[int] = field(default_factory=list)  # features by which the labels' change differs
    target_moved: bool = False
    error_before: float | None = None
    error_worst: float | None = None  # None until the error has risen
    severity: float = 0.0
    is_open: bool = True

    def covers(self, sighting: Sighting) -> bool:
        """Tell whether an alarm lies close enough to belong here. Late labels may show an earlier change."""
        is_later = not self.is_open and sighting.onset > self.sighting.quiet_from() + 2 * _CALM
        return sighting.row > self.onset - _CALM and not is_later and self.sighting.goes_on_in(sighting)

    def note_rise(self, after: float, *, in_amounts: bool) -> None:
        before = self.error_before or 0.0
        self.error_worst = worst = max(self.error_worst or 0, after)
        cohens_h = 0.0 if in_amounts else 2 * float(np.arcsin(worst**0.5) - np.arcsin(before**0.5))
        self.severity = max(self.severity, 1 - before / worst if in_amounts and worst else cohens_h)

    def outcome(self, error: float | None, *, in_amounts: bool) -> Literal["settled", "back", "lasting"]:
        before, worst = self.error_before, self.error_worst
        if error is None or before is None or worst is None or worst <= before:
            return "settled"
        near = before / 4 + (0 if in_amounts else 0.02)
        return "back" if error - before <= min(near, (worst - before) / 2) else "lasting"

    def snapshot(self) -> Tree:
        lists = {name: list(getattr(self, name)) for name in ("sighting", "features", "segments")}
        return vars(self) | lists

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        return replace(cls(**deepcopy(tree)), sighting=Sighting(*tree["sighting"]))
