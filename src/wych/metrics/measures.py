"""From a tally to the metrics that users read. A metric that is undefined is None."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wych.columns.targets import Classes
from wych.job.settings import Settings
from wych.kernels.jit import Floats
from wych.metrics import tally as t

_POSITIVE_WORDS = {"1", "1.0", "+1", "true", "t", "yes", "y", "positive", "pos"}


def sounds_positive(label: Any) -> bool:
    return str(label).strip().lower() in _POSITIVE_WORDS


def _ratio(part: float, whole: float) -> float | None:
    value = float(part) / float(whole) if whole else math.nan
    return value if math.isfinite(value) else None


def _complement(share: float | None) -> float | None:
    return None if share is None else 1 - share


def _root(square: float | None) -> float | None:
    return None if square is None else math.sqrt(square)


def metrics_of(tally: t.Tally, classes: Classes, settings: Settings) -> dict[str, Any]:
    if settings.task == "regression":
        return _of_amounts(tally)
    return _of_classes(
        tally, classes.labels, -1 if settings.positive is None else classes.find(settings.positive)
    )


def _of_amounts(tally: t.Tally) -> dict[str, Any]:
    sums = tally.sums.tolist()
    scored = sums[t.SCORED]
    spread = max(sums[t.TRUTH_SQUARE] - sums[t.TRUTH] * sums[t.TRUTH] / (scored or 1), 0)

    def errors(loss: int, square: int) -> dict[str, float | None]:
        return {
            "mae": _ratio(sums[loss], scored),
            "rmse": _root(_ratio(sums[square], scored)),
            "r2": _complement(_ratio(sums[square], spread)),
        }

    return {
        "scored": int(scored),
        "unanswered": int(sums[t.UNANSWERED]),
        **errors(t.LOSS, t.SQUARE),
        "coverage": _ratio(sums[t.COVERED], sums[t.BOUNDED]),
        "interval_width": _ratio(sums[t.WIDTH], sums[t.BOUNDED]),
        "baselines": {
            "last_value": errors(t.LAST_LOSS, t.LAST_SQUARE),
            "mean": errors(t.USUAL_LOSS, t.USUAL_SQUARE),
        },
    }


def _of_classes(tally: t.Tally, labels: Sequence[Any], positive: int) -> dict[str, Any]:
    """`positive` is a class number. If it is -1, it is a class such as 1 or yes, else the rarer."""
    sums = tally.sums.tolist()
    scored = sums[t.SCORED]
    confusion = tally.confusion[: len(labels), : len(labels)]
    actual, answered, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    occurs, mentioned = actual > 0, actual + answered > 0
    chance = actual @ answered
    metrics = {
        "scored": int(scored),
        "unanswered": int(sums[t.UNANSWERED]),
        "accuracy": _ratio(scored - sums[t.LOSS], scored),
        "balanced_accuracy": _ratio((right[occurs] / actual[occurs]).sum(), occurs.sum()),
        "macro_f1": _ratio((2 * right[mentioned] / (actual + answered)[mentioned]).sum(), mentioned.sum()),
        "kappa": _ratio(actual.sum() * right.sum() - chance, actual.sum() ** 2 - chance),
        "log_loss": _ratio(sums[t.LOG_LOSS], scored),
        "calibration_error": _ratio(np.abs(tally.calibration[:, 1] - tally.calibration[:, 2]).sum(), scored),
    }
    if len(labels) == 2:
        if positive < 0:
            positive = max((0, 1), key=lambda code: (sounds_positive(labels[code]), -actual[code]))
        ranks = tally.ranks if positive == 0 else tally.ranks[::-1, ::-1]
        metrics |= {"positive": labels[positive], **_ranking(*ranks.astype(np.float64))}
    return metrics | {
        "baselines": {
            "no_change": {"accuracy": _ratio(scored - sums[t.LAST_LOSS], scored)},
            "majority": {"accuracy": _ratio(scored - sums[t.USUAL_LOSS], scored)},
        },
        "classes": [
            {
                "label": label,
                "rows": int(rows),
                "recall": _ratio(hits, rows),
                "precision": _ratio(hits, calls),
            }
            for label, rows, calls, hits in zip(labels, actual, answered, right, strict=False)
        ],
    }


def _ranking(positives: Floats, negatives: Floats) -> dict[str, float | None]:
    """Take counts of rows, from the most likely positive to the least."""
    found, called = positives.cumsum(), (positives + negatives).cumsum()
    return {
        "roc_auc": _ratio(negatives @ (found - positives / 2), positives.sum() * negatives.sum()),
        "average_precision": _ratio(positives @ (found / np.maximum(called, 1)), positives.sum()),
    }
