"""The drift detector, for any series of numbers."""

import threading
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wych.core.guard import guarded, locked
from wych.core.stage import Event
from wych.core.state import Stateful, Tree
from wych.errors import DataError
from wych.events.messages import make_event
from wych.kernels.jit import Floats, kernel
from wych.monitors.drift.incident import Sighting
from wych.monitors.drift.series import Pace, SeriesTest
from wych.monitors.drift.shifts import LEVEL, OFF_SCALE, SPREAD, push

_PACE = Pace(thresholds=((16.8, 14.5), (19, 27), (27, 55)), warm_up=512)
_KEPT_EVENTS = 1000
_CHANGES = {  # for a fall and for a rise
    LEVEL: ("fell", "rose"),
    SPREAD: ("narrowed", "widened"),
    OFF_SCALE: ("fewer_extremes", "more_extremes"),
}


@kernel()
def _push_many(pinned: Any, values: Floats, first_row: int, start: int) -> int:
    """Return the first place after which the series needs attention, or the length."""
    for place in range(start, len(values)):
        if np.isfinite(values[place]) and push(pinned, values[place], first_row + place):
            return place
    return len(values)


class DriftDetector(Stateful):
    """Tell when a series of numbers changes in level or spread. It has nothing to tune.

    The series may be errors of 0 or 1, or measurements in any unit. Outliers, autocorrelation and
    steady cycles raise no alarm, and one change raises one, even if it is gradual. The first 512
    values only set the scene. None, NaN and infinities are skipped, but counted as rows.
    Several threads may share a detector.

    Attributes
    ----------
    drift_detected : bool
        Whether the latest call found a change.
    events : list of dict
        The newest 1,000 changes, each with `kind`, `row`, `message`, `severity`, `onset` and `change`.
        Rows count from 0.
    n_rows : int
        The values seen so far.

    Examples
    --------
    >>> import numpy as np
    >>> errors = np.random.default_rng(0).random(4000) < np.repeat([0.1, 0.4], [3000, 1000])
    >>> detector = DriftDetector()
    >>> [row for row, error in enumerate(errors) if detector.update(error)]
    [3071]
    >>> [event["onset"] for event in DriftDetector().update_many(errors)]
    [3000]
    """

    def __init__(self) -> None:
        self.drift_detected = False
        self.events: list[Event] = []
        self.n_rows = 0
        self._last: Sighting | None = None
        self._series = SeriesTest(_PACE)
        self._one = np.zeros(1)
        self._lock = threading.RLock()

    @guarded
    def update(self, value: float | None) -> bool:
        """Take the next value, and return whether it reveals a change."""
        try:
            self._one[0] = value
        except (TypeError, ValueError, OverflowError):
            raise DataError(f"expected one number, found {value!r:.60}", row=self.n_rows) from None
        return bool(self._take(self._one))

    @guarded
    def update_many(self, values: ArrayLike) -> list[Event]:
        """Take the next values, as `update` would, and return the events that they raise."""
        try:
            series = np.array(values, np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise DataError(f"expected a series of numbers ({error})") from None
        if series.ndim != 1:
            raise DataError(
                f"expected one series, found shape {series.shape}", cure="Use a detector for each."
            )
        return self._take(series)

    def _take(self, values: Floats) -> list[Event]:
        events, place, series = [], -1, self._series
        while (place := _push_many(series.pinned, values, self.n_rows, place + 1)) < len(values):
            if series.alarmed:
                events += self._judge(self.n_rows + place)
                series.restart()
            series.review()
        self.n_rows += len(values)
        self.drift_detected = bool(events)
        if events:
            self.events = (self.events + events)[-_KEPT_EVENTS:]
        return events

    def _judge(self, row: int) -> list[Event]:
        if not (shift := self._series.shift()):
            return []
        onset, last, self._last = shift.onset, self._last, Sighting(shift.onset, row)
        if last and last.goes_on_in(self._last):
            return []
        fields = {"source": "series", "onset": onset, "change": _CHANGES[shift.channel][shift.rose]}
        return [make_event("drift", row, 2 * shift.size, fields)]

    @locked
    def snapshot(self) -> Tree:
        return {
            "series": deepcopy(self._series.snapshot()),  # Another thread may go on at once.
            "drift_detected": self.drift_detected,
            "events": list(self.events),
            "n_rows": self.n_rows,
            "last": self._last and list(self._last),
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        detector = cls()
        detector._series = SeriesTest.restore(_PACE, tree["series"])
        detector.drift_detected, detector.events = tree["drift_detected"], list(tree["events"])
        detector.n_rows, detector._last = tree["n_rows"], tree["last"] and Sighting(*tree["last"])
        return detector
