"""Drift incidents: alarms on the columns, the labels and the error that lie close in time tell one story."""

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Feature, Layout
from wych.core.stage import Event
from wych.core.state import Tree, as_tree, from_tree, grown
from wych.events.messages import make_event
from wych.kernels.jit import Floats, Ints
from wych.kernels.pinned import Pinned
from wych.monitors.base import Monitor
from wych.monitors.drift import evidence, records
from wych.monitors.drift.bins import CATEGORY, count_rows, make_bins
from wych.monitors.drift.columns import ColumnTest
from wych.monitors.drift.errors import ErrorTest
from wych.monitors.drift.findings import Finding, sift_columns, sift_labels
from wych.monitors.drift.incident import Alarm, Incident, Sighting
from wych.monitors.drift.records import FEATURES, JUDGE_AT, LABEL_CAME, LABELLED_ROW, NEVER, ROW, TARGET, WAKE
from wych.monitors.drift.segments import SegmentTest
from wych.monitors.drift.story import tell

_GATHER, _LONGEST_GATHER = 64, 4096  # rows of further evidence between an alarm and its event
_FIRST_ROW = 128
_LARGE_SAMPLE = 1024  # labels, to find a segment among restless ones
_CHECK = 256  # rows between looks at whether an incident is over
_PATIENCE = 3000  # quiet rows after which a higher error counts as the new normal
_TARGET_LAYOUT = (Feature("target", "target"),)


class DriftMonitor(Monitor):
    """Raise one `drift` event for each change in the columns, the labels or the error, then `recovered`."""

    def __init__(self) -> None:
        self._has_begun = False

    def begin(self) -> None:
        """Make the tests. Records do so at row 128, so that each of many short streams costs nothing."""
        self._has_begun = True
        self._inputs = ColumnTest(self.layout, len(self.layout))
        self._targets = ColumnTest(_TARGET_LAYOUT, FEATURES + len(self.layout))
        self._segments, self._error = SegmentTest(len(self._inputs.state.bins.kinds)), ErrorTest()
        self._workspace = Pinned(records.blank_workspace(len(self.layout)))
        self._incident: Incident | None = None
        self._fit_shape(self.layout)

    @property
    def _counters(self) -> Ints:
        return self._workspace.state.counters

    def _fit_shape(self, old_layout: Layout) -> None:
        if not self._has_begun:
            return
        if old_layout != self.layout:
            self._inputs.watch(self.layout)
            self._targets.resize(width=FEATURES + len(self.layout))
            self._segments.resize(len(self._inputs.state.bins.kinds))
            labelled = np.zeros(FEATURES + len(self.layout))
            self._workspace = Pinned(self._workspace.state._replace(labelled=labelled))
        if self.classes and self._error.in_amounts:
            self._error.expect_mistakes()
            self._targets.state.bins.kinds[0] = CATEGORY
        self._counters[records.N_CLASSES] = len(self.classes)

    def _run(self, buffer: StreamBuffer, start: int, stop: int) -> int:
        if not self._has_begun:
            if not (is_late := buffer.records.row[start:stop] >= _FIRST_ROW).any():
                return stop
            self.begin()
            start += int(is_late.argmax())
        tests = self._inputs.pinned, self._targets.pinned, self._segments.pinned
        errors = self._error.series.pinned, self._error.habit.pinned
        return records.process(*tests, *errors, self._workspace, buffer.pinned, start, stop)

    def process_losses(self, rows: Ints, newest: Ints, losses: Floats) -> list[Event]:
        """Watch losses in place of records: for each label, its row, the newest row then, and the loss."""
        if not self._has_begun:
            self.begin()
        events: list[Event] = []
        at = -1
        while True:
            errors = self._error.series.pinned, self._error.habit.pinned
            at = records.process_losses(*errors, self._workspace, rows, newest, losses, at + 1)
            if at == len(rows):
                return events
            events += self._wake()

    def _attend(self, buffer: StreamBuffer, record: int) -> list[Event]:
        return self._wake()

    def _wake(self) -> list[Event]:
        counters, events = self._counters, []
        row, delay = counters.item(ROW), counters.item(LABEL_CAME) - counters.item(LABELLED_ROW)
        # Where labels are late anyway, a little more patience costs little, and tells much more.
        gather = min(max(delay // 2, _GATHER), _LONGEST_GATHER)
        trends = self._review(gather)
        if counters[JUDGE_AT] == NEVER:
            self._inputs.forget_near_misses()  # Only those that follow the first alarm count.
        if self._error.review() | bool(self._targets.alarms() or self._segments.alarms()):
            counters[JUDGE_AT] = min(counters[JUDGE_AT], row + gather)
        if self._inputs.alarms():
            counters[JUDGE_AT] = min(counters[JUDGE_AT], row + _GATHER)
        if row >= counters[JUDGE_AT] or trends:
            counters[JUDGE_AT], finding = NEVER, Finding()
            sift_columns(finding, self._inputs, trends, self.layout, row)
            sift_labels(finding, self._inputs, self._targets, self._segments, self.layout)
            events += self._judge(row, finding)
        elif row >= counters[WAKE] and self._incident and self._is_over(self._incident, row):
            events.append(self._close(self._incident, row))
        if row >= counters[WAKE] or events:
            last = self._incident
            counters[WAKE] = max(last.sighting.quiet_from(), row + _CHECK) if last and last.is_open else NEVER
        counters[WAKE] = min(counters[WAKE], counters[JUDGE_AT])
        for test in (self._inputs, self._targets, self._error.habit):
            test.resume()
        return events

    def _review(self, gather: int) -> list[Alarm]:
        """Do the upkeep that is due, and give the trends that it found in the columns."""
        if self._targets.is_due:
            is_restless = bool(self._targets.restless().any())
            if len(self._targets.review(max(gather, _LARGE_SAMPLE * is_restless))):
                (counts,) = count_rows(self._targets.state.bins, self._targets.rows().values)
                self._workspace.state.ranks[:] = (counts.cumsum() - counts / 2) / counts.sum()
                self._segments.forget(slice(None))
            self._segments.expect(classes=bool(self.classes), steady=not is_restless)
        if not self._inputs.is_due:
            return []
        self._segments.forget(self._inputs.review())
        self._inputs.be_patient()
        return self._inputs.new_trends()

    def _turns_back(self, last: Incident, finding: Finding, onset: int) -> bool:
        """Tell whether the clearest alarm is of a column or a target that returns to where it was."""
        if finding.features and (at := finding.features[0]) in last.features:
            first, rows, categorical = last.rows_before, self._inputs.rows(), self.layout[at].categorical
        elif finding.target_moved:
            at, first, rows = TARGET, last.labels_before, self._targets.rows()
            categorical = bool(self.classes)
        else:
            return False
        first = grown(first, (len(first), rows.values.shape[1]), np.nan)
        parts = first, rows.between(last.onset, onset), rows.between(onset)
        samples = [part[:, at] for part in parts]
        away, back = evidence.share_gaps(samples, categorical=categorical)
        has_left = evidence.shift_score(samples[0], samples[1], categorical=categorical) > 2
        return has_left and away @ back < -0.5 * np.linalg.norm(away) * np.linalg.norm(back)

    def _goes_on(self, last: Incident, finding: Finding) -> bool:
        """Tell whether alarms belong to the last incident. One abrupt change after another does not."""
        onset = min(finding.sightings).onset
        if not any(map(last.covers, finding.sightings)) or self._turns_back(last, finding, onset):
            return False
        # A further segment is news once the incident is over, and among restless labels, where it shows late.
        is_new = finding.segments and not {*finding.segments} & {*last.features, *last.segments}
        if is_new and not finding.features and (not last.is_open or self._targets.restless().any()):
            return False
        # In a restless stream, slow alarms lie close together by chance.
        stands_alone = (last.is_abrupt and finding.is_abrupt) or self._inputs.is_patient
        if not stands_alone or onset < last.sighting.row:
            return True
        return (
            finding.features[0] in last.features
            if finding.features
            else finding.target_moved and last.target_moved
        )

    def _open(self, finding: Finding, onset: int, split: int) -> Incident:
        """Begin an incident, whose rows will be compared with those before row `split`."""
        last = self._incident
        since = last.onset if last and last.onset < onset - _GATHER else 0
        rows, labelled = (test.rows().between(since, split).copy() for test in (self._inputs, self._targets))
        return Incident(onset, finding.sightings[0], finding.is_abrupt, rows, labelled)

    def _judge(self, row: int, finding: Finding) -> list[Event]:
        """Open an incident for the alarms in hand, unless they go on with the last one."""
        rise, last = self._error.judge(self._targets.rows().values[:, TARGET]), self._incident
        if rise and rise.is_alarm:
            finding.sightings.append(Sighting(rise.onset, self._counters.item(LABELLED_ROW)))
        if not finding.sightings:
            self._error.restart(rose=False)
            return []
        onset = min(finding.sightings).onset
        errors = self._error.around(rise.onset if rise else onset)
        self._error.restart(rose=bool(rise))
        self._inputs.turn_page()
        self._targets.turn_page()
        if finding.segments or not self._targets.restless().any():
            self._segments.restart()
        # A trend has no rows before it, so its first quarter is compared with its last.
        quarter = (row - onset) // 4 * finding.is_trend
        is_untold = bool(rise and last and not last.is_open and last.error_worst is None)
        incident = (
            last
            if last and not is_untold and self._goes_on(last, finding)
            else self._open(finding, onset, onset + quarter)
        )
        incident.sighting = max(incident.sighting, *finding.sightings, key=Sighting.quiet_from)
        incident.features = list(dict.fromkeys(incident.features + finding.features))
        incident.segments = list(dict.fromkeys(incident.segments + finding.segments))
        incident.target_moved |= finding.target_moved
        if errors and incident.error_before is None:
            incident.error_before = errors.before
        if rise and errors:
            incident.note_rise(errors.after, in_amounts=self._error.in_amounts)
        if incident is last:
            return []
        fields = self._fields(incident, onset + 3 * quarter, errors.after if errors else None)
        if not (rise or fields["columns"] or fields["target"]):
            return []  # The samples do not bear the alarm out.
        fields |= {
            "error_rose": bool(rise),
            "n_labels": errors.n_after if errors else 0,
            "trend": finding.is_trend,
        }
        self._incident, event = incident, make_event("drift", row, incident.severity, fields)
        return [self._close(last, row, overtaken=True), event] if last and last.is_open else [event]

    def _fields(self, incident: Incident, since: int, error: float | None) -> Event:
        rows, labelled = (test.rows().between(since) for test in (self._inputs, self._targets))
        return {
            "source": "stream",
            "onset": incident.onset,
            "error_measure": "median_absolute_error" if self._error.in_amounts else "error_rate",
            "error_before": incident.error_before,
            "error_after": error,
            **tell(incident, rows, labelled, self.layout, self.classes),
        }

    def _is_over(self, incident: Incident, row: int) -> bool:
        """Wait for late labels to tell the cost, and for the error to come down, but not for ever."""
        labelled, quiet_from = self._counters.item(LABELLED_ROW), incident.sighting.quiet_from()
        if not incident.is_open or row < quiet_from or self._counters[JUDGE_AT] != NEVER:
            return False
        if labelled < 0 or labelled >= quiet_from + _PATIENCE or row > self._counters[LABEL_CAME] + _PATIENCE:
            return True
        outcome = incident.outcome(self._error.lately(incident.onset), in_amounts=self._error.in_amounts)
        return labelled >= quiet_from and outcome != "lasting"

    def _close(self, incident: Incident, row: int, *, overtaken: bool = False) -> Event:
        incident.is_open, error = False, self._error.lately(incident.onset)
        outcome = "overtaken" if overtaken else incident.outcome(error, in_amounts=self._error.in_amounts)
        fields = self._fields(incident, NEVER if overtaken else incident.sighting.row, error)
        fields |= {"outcome": outcome, "error_worst": incident.error_worst}
        return make_event("recovered", row, incident.severity, fields)

    def _save(self) -> Tree:
        if not self._has_begun:
            return {}
        return {
            "inputs": self._inputs.snapshot(),
            "targets": self._targets.snapshot(),
            "segments": self._segments.snapshot(),
            "error": self._error.snapshot(),
            "workspace": as_tree(self._workspace.state),
            "incident": self._incident and self._incident.snapshot(),
        }

    def _load(self, tree: Tree) -> None:
        if "inputs" not in tree:
            return
        self.begin()
        bins = make_bins(self.layout)
        self._inputs.restore(bins, tree["inputs"])
        self._targets.restore(make_bins(_TARGET_LAYOUT), tree["targets"])
        self._segments.restore(tree["segments"])
        self._error.restore(tree["error"])
        from_tree(self._workspace.state, tree["workspace"])
        self._incident = tree["incident"] and Incident.restore(tree["incident"])
