"""Why the default model answered a row as it did, in the user's own columns."""

from collections import defaultdict
from collections.abc import Mapping
from math import isnan
from typing import Any, NamedTuple

from wych.columns.cells import flatten
from wych.job.engine import Job


class Explanation(NamedTuple):
    """The prediction for a row on its own, and what it rests on."""

    prediction: Any
    support: dict[str, float]
    """How much each column speaks for the prediction, most first. Negative values speak against it."""
    neighbours: list[tuple[dict[str, Any], Any]]
    """The nearest stored rows with their targets. Text is stored as hashes, and only common
    categories are remembered by name: a rare one shows as "(other)"."""
    reasons: list[str]
    """The strongest reasons as sentences, which name columns, words and the history of keys."""


def explain(job: Job, x: Mapping[Any, Any], n_reasons: int) -> Explanation:
    values, cells = job.columns.peek_one(x), flatten(x)
    (prediction, reasons), support = job.explain_one(x, n_reasons), job.learner.support(values)
    if prediction is None or support is None:
        return Explanation(prediction, {}, [], [])
    by_column: defaultdict[str, float] = defaultdict(float)
    rows: list[dict[str, Any]] = [{} for _ in support.rows]
    for at, feature in enumerate(job.columns.layout):
        if feature.retired:
            continue
        by_column[feature.column] += float(support.features[at])
        if not feature.is_scalar:
            continue
        for row, value in zip(rows, support.rows[:, at].tolist(), strict=True):
            if feature.categorical and not isnan(value):
                word = job.columns.spell(feature.column, value) or "(other)"
                row[feature.name] = cells.get(feature.column) if value == values[at] else word
            elif not isnan(value):
                row[feature.name] = value
    targets, classes = support.targets.tolist(), job.classes
    if job.settings.task == "classification":
        targets = [classes[int(number)] for number in targets]
    ranked = dict(sorted(by_column.items(), key=lambda item: -item[1]))
    return Explanation(
        prediction, ranked, list(zip(rows, targets, strict=True)), [reason.text for reason in reasons]
    )
