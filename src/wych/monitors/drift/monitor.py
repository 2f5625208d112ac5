"""Drift incidents: alarms on the inputs and on the error that lie close in time tell one story."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout
from wych.core.stage import Event
from wych.core.state import Tree, as_tree, from_tree
from wych.events.summaries import compare_columns, summarise_values
from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, kernel
from wych.kernels.pinned import Pinned
from wych.monitors.base import Monitor
from wych.monitors.drift.incident import Incident, Sighting
from wych.monitors.drift.series import NEVER, Pace, SeriesTest, Shift
from wych.monitors.drift.shifts import push

_INPUTS = Pace(32, 128, thresholds=((18.5, 18.5), (21, 38), (30, 140)), least_shift=0.03, warm_up=512)
_TARGETS = Pace(16, 256, thresholds=((16.8, 16.8), (21, 38), (30, 140)), least_shift=0.01, warm_up=512)
# A fall in the error is no incident. It only brings the reference up to date.
_ERROR = Pace(
    8, 256, thresholds=((12, 15.5), (np.inf, 27), (np.inf, 55)), least_shift=0.0, warm_up=256, rises_only=True
)

_CODE_UNIT = 1 << 24
_GATHER = 64  # rows of further evidence between an alarm and its event
_CHECK = 256  # rows between looks at whether an incident is over
_NEGLIGIBLE = 0.002  # of the amounts' spread, for a typical error
_PATIENCE = 3000  # quiet rows after which a higher error counts as the new normal

_ROW, _LABELLED_ROW, _WAKE, _N_CLASSES, _JUDGE_AT = range(5)


class _Desk(NamedTuple):
    clock: Ints
    cells: Floats  # (2,) scratch for a target and its error


@kernel()
def _as_category(code: int) -> float:
    """Give a class number a hash in the bits that tell categories apart, keeping it in those above."""
    return float(code * _CODE_UNIT + mix(code, 0) % _CODE_UNIT)


@kernel()
def _process(inputs: Any, targets: Any, error: Any, desk: Any, buffer: Any, start: int, stop: int) -> int:
    (clock, cells), (records, pending) = desk.state, buffer.state
    for record in range(start, stop):
        row, slot, target = records.row[record], records.slot[record], records.target[record]
        if np.isnan(target):
            clock[_ROW] = row
            if push(inputs, pending.values[slot], row) or row >= clock[_WAKE]:
                return record
            continue
        clock[_LABELLED_ROW] = max(clock[_LABELLED_ROW], row)
        if clock[_N_CLASSES] == 0:
            cells[0], cells[1] = target, abs(target - pending.answers[slot, 0])
        else:
            said = np.argmax(pending.answers[slot, : clock[_N_CLASSES]])
            cells[0] = _as_category(int(target))
            cells[1] = 1.0 * (said != target) if pending.answers[slot, said] > 0 else np.nan
        is_due = push(targets, cells[:1], clock[_LABELLED_ROW])
        if (np.isfinite(cells[1]) and push(error, cells[1:], clock[_LABELLED_ROW])) or is_due:
            return record
    return stop


class DriftMonitor(Monitor):
    """Raise one `drift` event for each change in the inputs or rise in the error, and then `recovered`."""

    def __init__(self) -> None:
        self._inputs, self._targets, self._error = (
            SeriesTest(_INPUTS),
            SeriesTest(_TARGETS),
            SeriesTest(_ERROR),
        )
        self._targets.widen([False])
        self._error.widen([False])
        self._desk = Pinned(_Desk(np.array([0, -1, NEVER, 0, NEVER]), np.zeros(2)))
        self._incident: Incident | None = None

    @property
    def _monitors(self) -> tuple[SeriesTest, SeriesTest, SeriesTest]:
        return self._inputs, self._targets, self._error

    def _fit_shape(self, old_layout: Layout) -> None:
        if old_layout != self.layout:
            self._inputs.widen([feature.categorical for feature in self.layout])
            self._inputs.ignore([not feature.is_scalar or feature.is_calendar for feature in self.layout])
        if self.classes and not self._desk.state.clock[_N_CLASSES]:
            self._error.expect_coins()
            self._targets.series.categorical[:] = True
        self._desk.state.clock[_N_CLASSES] = len(self.classes)

    def _run(self, buffer: StreamBuffer, start: int, stop: int) -> int:
        return _process(
            self._inputs.pinned,
            self._targets.pinned,
            self._error.pinned,
            self._desk,
            buffer.pinned,
            start,
            stop,
        )

    def _attend(self, buffer: StreamBuffer, record: int) -> list[Event]:
        clock, events = self._desk.state.clock, []
        row = int(clock[_ROW])
        if self._error.alarmed and clock[_JUDGE_AT] == NEVER and not self._error_rise():
            self._error.catch_up()
        if any(monitor.alarmed for monitor in self._monitors):
            clock[_JUDGE_AT] = clock[_WAKE] = min(clock[_JUDGE_AT], row + _GATHER)
        if row >= clock[_JUDGE_AT]:
            events += self._judge(row)
            clock[_JUDGE_AT] = NEVER
        elif row >= clock[_WAKE] and self._incident and self._is_over(self._incident, row):
            events.append(self._incident.close(row, self._error_now(self._incident)))
        if row >= clock[_WAKE]:
            incident = self._incident
            clock[_WAKE] = (
                max(incident.sighting.quiet_from(), row + _CHECK) if incident and incident.is_open else NEVER
            )
        for monitor in self._monitors:
            monitor.review()
        return events

    def _error_rise(self) -> Shift | None:
        shift = self._error.shift()
        if not (shift and shift.rose):
            return None
        after = None if self.classes else self._errors_around(shift.onset)[1]
        return None if after and after < _NEGLIGIBLE * self._targets.series.ruler.reach[0] else shift

    def _errors_around(self, row: int) -> tuple[float, float] | tuple[None, None]:
        """Give the share of wrong classes, or the median error in amounts, before `row` and from it on."""
        if self.classes:
            return self._error.levels(row) or (None, None)
        before, after = self._error.samples(0, row)
        if min(len(before), len(after)) < 8:
            return None, None
        return float(np.median(before)), float(np.median(after))

    def _error_now(self, incident: Incident) -> float | None:
        row = self._error.row_before(_CHECK)
        return self._errors_around(max(row, incident.onset))[1]

    def _judge(self, row: int) -> list[Event]:
        """Open an incident for the alarms in hand, unless they go on with the last one."""
        shifts = moved, relabelled, rise = self._inputs.shift(), self._targets.shift(), self._error_rise()
        labelled, last, events = int(self._desk.state.clock[_LABELLED_ROW]), self._incident, []
        alarms = [
            Sighting(shift.onset, seen_at)
            for monitor, shift, seen_at in zip(self._monitors, shifts, (row, labelled, labelled), strict=True)
            if monitor.alarmed and shift
        ]
        if alarms:
            onset, sighting = min(alarms).onset, max(alarms, key=Sighting.quiet_from)
            before, after = self._errors_around(rise.onset if rise else onset)
            goes_on = last is not None and any(map(last.sighting.goes_on_in, alarms))
            self._incident = incident = (
                last if last and goes_on else Incident(onset, sighting, not self.classes, before)
            )
            incident.sighting = max(incident.sighting, sighting, key=Sighting.quiet_from)
            if rise:
                incident.note_rise(before, after)
            if not goes_on:
                if last and last.is_open:
                    events.append(last.close(row, before))
                details = self._describe(moved, relabelled, since=last.onset if last else 0)
                events.append(incident.announce(row, after, details | {"n_labels": labelled + 1 - onset}))
        for monitor in self._monitors:
            if monitor.alarmed or (alarms and monitor is not self._error):
                monitor.restart()
        return events

    def _describe(self, moved: Shift | None, relabelled: Shift | None, since: int) -> Event:
        samples = self._inputs.samples(since, moved.onset if moved else since)
        details = compare_columns(moved.features if moved else [], *samples, self.layout)
        if relabelled:
            before, after = (rows[:, 0] for rows in self._targets.samples(since, relabelled.onset))
            if len(before) and len(after):
                details["target"] = summarise_values(before, after, categorical=bool(self.classes))
                for share in details["target"].get("shares", ()):
                    share["category"] = self.classes[share["category"] // _CODE_UNIT]
        return details

    def _is_over(self, incident: Incident, row: int) -> bool:
        """Wait for late labels to tell the cost, and for the error to come down, but not for ever."""
        labelled, quiet_from = self._desk.state.clock[_LABELLED_ROW], incident.sighting.quiet_from()
        if labelled < 0 or row >= quiet_from + _PATIENCE:
            return True
        return labelled >= quiet_from and incident.is_back(self._error_now(incident))

    def _save(self) -> Tree:
        return {
            "monitors": [monitor.snapshot() for monitor in self._monitors],
            "desk": as_tree(self._desk.state),
            "incident": self._incident and self._incident.snapshot(),
        }

    def _load(self, tree: Tree) -> None:
        self._inputs, self._targets, self._error = map(
            SeriesTest.restore, (_INPUTS, _TARGETS, _ERROR), (len(self.layout), 1, 1), tree["monitors"]
        )
        from_tree(self._desk.state, tree["desk"])
        self._incident = tree["incident"] and Incident.restore(tree["incident"])
