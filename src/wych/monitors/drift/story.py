"""The fields of an incident's events, from the rows that were sampled before it and since."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from wych.core.layout import Layout
from wych.core.stage import Event
from wych.core.state import grown
from wych.events.summaries import MAX_COLUMNS, Summary, compare_columns, summarise_values
from wych.kernels.jit import Floats
from wych.monitors.drift import evidence
from wych.monitors.drift.incident import Incident
from wych.monitors.drift.records import ANSWER, FEATURES, SCORE, TARGET

_DEPENDS = 5.0  # standard errors
_FEWEST_LABELS = 32  # Fewer may be one group of rows, which does not speak for the target.
_MOST_CANDIDATES = 64  # columns
_MOST_SEVERE = 0.8  # for a shift that has not raised the error


def _summarise_target(before: Floats, after: Floats, classes: Sequence[Any]) -> Summary:
    summary = summarise_values(before[:, TARGET], after[:, TARGET], categorical=bool(classes))
    for share in summary.get("shares", ()):
        share["category"] = classes[share["category"]]
    return summary


def _segment(
    incident: Incident, before: Floats, after: Floats, layout: Layout, classes: Sequence[Any]
) -> Summary | None:
    """Name the rows whose labels changed. Try the columns that raised an alarm, or else the likeliest."""
    rows, is_after = np.vstack([before, after]), np.arange(len(before) + len(after)) >= len(before)
    values, scores = rows[:, FEATURES:].T, rows[:, SCORE].copy()
    scalars = [at for at, feature in enumerate(layout) if feature.is_scalar and not feature.is_calendar]
    suspects = [at for at in incident.segments if at in scalars]
    strengths = {
        at: evidence.dependence(values[at], scores, len(before), categorical=layout[at].categorical)
        for at in list(dict.fromkeys(suspects + scalars))[:_MOST_CANDIDATES]
    }

    def mixed(features: Iterable[int], most: int) -> list[int]:
        kept = (
            at
            for at in features
            if evidence.is_mixed(values[at], is_after, categorical=layout[at].categorical)
        )
        return list(islice(kept, most))

    alarmed = mixed(suspects[:_MOST_CANDIDATES], 4)
    # A change in some of many keys is lost in the bins of an alarm, and shows in the keys themselves.
    least = max([_DEPENDS] + [2 * strengths[at] for at in alarmed])
    likeliest = mixed(
        sorted((at for at in strengths if strengths[at] > least), key=lambda at: -strengths[at]), 3
    )
    found = {
        at: part
        for at in alarmed + likeliest
        if (
            part := evidence.find_segment(values[at], scores, len(before), categorical=layout[at].categorical)
        )
    }
    if found:
        at = max(found, key=lambda at: found[at][0])
        _, condition, members = found[at]
        incident.segments = list(dict.fromkeys([*incident.segments, at]))
        target = _summarise_target(rows[members & ~is_after], rows[members & is_after], classes)
        return {"column": layout[at].column, **condition, "target": target}
    # Amounts that all grow do so unevenly between a column's values, so that alone says little.
    if not (alarmed or (likeliest and (classes or not incident.target_moved))):
        return None
    return {"column": layout[(likeliest or alarmed)[0]].column}


def tell(incident: Incident, rows: Floats, labelled: Floats, layout: Layout, classes: Sequence[Any]) -> Event:
    """Compare the rows and the labelled rows since an incident's onset with those before it.

    Raises the incident's severity to that of its shifts. Once it is closed, only lasting shifts are told.
    """
    # Features that came after the incident began are missing in the rows from before it.
    old_rows = grown(incident.rows_before, (len(incident.rows_before), len(layout)), np.nan)
    old_labelled = grown(
        incident.labels_before, (len(incident.labels_before), FEATURES + len(layout)), np.nan
    )
    features = [at for at in incident.features if len(old_rows) and len(rows) and not layout[at].retired]
    for at in features[: MAX_COLUMNS if incident.is_open else None]:
        categorical = layout[at].categorical
        size = evidence.shift_size(old_rows[:, at], rows[:, at], categorical=categorical)
        used = evidence.reliance(
            old_labelled[:, FEATURES + at], old_labelled[:, ANSWER], categorical=categorical
        )
        incident.severity = max(incident.severity, _MOST_SEVERE * max(size, 0.05) * (0.2 + 0.8 * used))
        if not incident.is_open and size < 0.05:
            features.remove(at)
    fields = compare_columns(features, old_rows, rows, layout) | {"target": None, "segment": None}
    if min(len(old_labelled), len(labelled)) < 8:
        return fields
    size = evidence.shift_size(old_labelled[:, TARGET], labelled[:, TARGET], categorical=bool(classes))
    is_clear = (
        evidence.shift_score(old_labelled[:, TARGET], labelled[:, TARGET], categorical=bool(classes)) > 3.5
    )
    incident.target_moved |= is_clear and incident.error_worst is not None and len(labelled) >= _FEWEST_LABELS
    if incident.target_moved and (incident.is_open or is_clear):
        fields["target"] = _summarise_target(old_labelled, labelled, classes)
        incident.severity = max(incident.severity, _MOST_SEVERE * max(size, 0.1))
    if not incident.features and (segment := _segment(incident, old_labelled, labelled, layout, classes)):
        fields |= {"segment": segment, "columns": [segment["column"]]}
        incident.severity = max(incident.severity, 0.2)
    return fields
