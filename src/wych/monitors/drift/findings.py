"""Sift the alarms on the columns and the labels: which are news, and when did each change begin?"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wych.core.layout import Layout
from wych.monitors.drift import evidence
from wych.monitors.drift.columns import ColumnTest
from wych.monitors.drift.incident import Alarm, Sighting
from wych.monitors.drift.records import FEATURES, SCORE, TARGET
from wych.monitors.drift.sample import Rows
from wych.monitors.drift.segments import SegmentTest

_ABRUPT = 128  # rows, in the longest window that shows a change to be abrupt
_FEWEST_ROWS = 32  # that make a change
_RIVAL = 0.5  # of the clearest segment's evidence, for another column to be tried in its place
_MOST_SIFTED = 32  # alarms; the lesser ones go with these


@dataclass
class Finding:
    """What the alarms in hand amount to."""

    sightings: list[Sighting] = field(default_factory=list)
    features: list[int] = field(default_factory=list)  # that moved, most first
    segments: list[int] = field(default_factory=list)  # features by which the labels' change differs
    target_moved: bool = False
    is_abrupt: bool = False
    is_trend: bool = False


def _lasts(rows: Rows, layout: Layout, feature: int, alarm: Alarm) -> bool:
    """Tell a change from a burst of a few rows."""
    edges = np.searchsorted(rows.counts, alarm.start + alarm.window * np.array([-3, 0, 1]))
    samples = np.split(rows.values[:, feature], edges)[1:]  # before the window, in it, and since
    had_probation = rows.counts[-1] > alarm.start + alarm.window + 2 * _ABRUPT
    if had_probation or not layout[feature].is_scalar or min(map(len, samples)) < 8:
        return True
    categorical = layout[feature].categorical
    away, onward = evidence.share_gaps(samples, categorical=categorical)
    if np.abs(away).max() * alarm.window < _FEWEST_ROWS:
        return evidence.shift_score(samples[0], samples[2], categorical=categorical) > 3
    return alarm.window > 2 * _ABRUPT or bool(away @ onward > -0.8 * away @ away)


def sift_columns(
    finding: Finding, inputs: ColumnTest, trends: Sequence[Alarm], layout: Layout, row: int
) -> None:
    """End the alarms on the columns, and add those that are news to the finding."""
    if not (alarms := inputs.alarms()) and not trends:
        return
    features, rows = inputs.state.bins.features.tolist(), inputs.rows()
    times = [at for at, feature in enumerate(layout) if feature.kind == "time" and not feature.retired]

    def is_calendar(line: int) -> bool:
        values, categorical = rows.values[:, features[line]], inputs.is_categorical(line)
        return any(
            evidence.follows_calendar(values, rows.values[:, at], categorical=categorical) for at in times
        )

    lasting = [
        alarm
        for alarm in alarms[:_MOST_SIFTED]
        if _lasts(rows, layout, features[alarm.line], alarm) and not inputs.is_premature(alarm, rows)
    ]
    moved = [alarm for alarm in (*lasting, *trends) if not is_calendar(alarm.line)]
    lines = [alarm.line for alarm in moved]
    if moved and moved[0] in trends:
        finding.is_trend = True
        finding.sightings.append(Sighting(max(row + 1 - moved[0].window, 0), row))
    elif moved:
        at = features[lines[0]]
        codes = evidence.group_codes(rows.values[:, at], categorical=layout[at].categorical)
        finding.sightings.append(
            Sighting(evidence.find_onset(rows, codes, moved[0].start, moved[0].window), row)
        )
        finding.is_abrupt |= any(alarm.window <= _ABRUPT for alarm in moved)
        lesser = [alarm.line for alarm in alarms[_MOST_SIFTED:]] + inputs.suspects()
        lines += [line for line in lesser if not is_calendar(line)]
    inputs.settle(lines := list(dict.fromkeys(lines)))
    finding.features = [features[line] for line in lines]


def _is_mixed(labelled: Rows, layout: Layout, feature: int, alarm: Alarm) -> bool:
    kept = labelled.counts >= alarm.start - 3 * alarm.window
    values, is_after = labelled.values[kept, FEATURES + feature], labelled.counts[kept] >= alarm.start
    return evidence.is_mixed(values, is_after, categorical=layout[feature].categorical)


def sift_labels(
    finding: Finding, inputs: ColumnTest, targets: ColumnTest, segments: SegmentTest, layout: Layout
) -> None:
    """End the alarms on the labels, and add those that are news to the finding."""
    features, labelled = inputs.state.bins.features.tolist(), targets.rows()
    overall = [alarm for alarm in targets.alarms() if not targets.is_premature(alarm, labelled)]
    partial = [
        a for a in segments.alarms()[:_MOST_SIFTED] if _is_mixed(labelled, layout, features[a.line], a)
    ]
    if inputs.may_cycle:  # The labels may follow such a column.
        overall, partial = [], []
    if alarms := overall + partial:
        if overall:
            codes = evidence.group_codes(labelled.values[:, TARGET], categorical=targets.is_categorical(0))
        else:
            at, scores = features[partial[0].line], labelled.values[:, SCORE]
            codes = evidence.group_codes(
                labelled.values[:, FEATURES + at], categorical=layout[at].categorical
            )
            codes = 2 * codes + (scores > scores.mean())
        onset = evidence.find_onset(labelled, codes, alarms[0].start, alarms[0].window)
        finding.sightings.append(Sighting(onset, labelled.numbers.item(-1)))
        finding.is_abrupt |= any(alarm.window <= _ABRUPT for alarm in alarms)
    targets.settle([alarm.line for alarm in overall])
    if alarms := segments.alarms():
        segments.restart([alarm.line for alarm in alarms])
    finding.target_moved = bool(overall)
    finding.segments = [
        features[alarm.line] for alarm in partial if alarm.excess >= _RIVAL * partial[0].excess
    ]
