"""From a tally to the metrics that users read. A metric that is undefined is None."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wych.decisions.policy import Policy, sounds_positive
from wych.kernels.jit import Floats
from wych.metrics import tally as t

RARE = 0.1
"""Classes are rare if all but the largest make up a smaller share of the rows than this."""

Figures = dict[str, Any]

_MOST_STRAYS = 0.05  # in a baseline column


def _ratio(part: float, whole: float) -> float | None:
    value = float(part) / float(whole) if whole > 0 else math.nan
    return value if math.isfinite(value) else None


def _complement(share: float | None) -> float | None:
    return None if share is None else 1 - share


def _root(square: float | None) -> float | None:
    return None if square is None else math.sqrt(max(square, 0))


def metrics_of(tally: t.Tally, labels: Sequence[Any], policy: Policy) -> Figures:
    """Give the metrics of a tally whose classes are `labels`, as JSON values."""
    sums = tally.sums.tolist()
    metrics: Figures = {"scored": int(sums[t.SCORED]), "unanswered": int(sums[t.UNANSWERED])}
    if abs(sums[t.WEIGHT] - sums[t.SCORED]) > 0.5:
        metrics["effective_rows"] = int(_ratio(sums[t.WEIGHT] ** 2, sums[t.WEIGHT_SQUARE]) or 0)
    metrics |= _of_amounts(tally) if policy.regression else _of_classes(tally, labels, policy)
    if policy.alerts is not None:
        metrics["alerts"] = _of_alerts(sums, policy)
    if policy.ask is not None:
        metrics["asked"] = int(sums[t.ASKED])
    if policy.baseline is not None:
        theirs, ours = _of_baseline(tally, len(labels), policy.regression)
        if is_foreign := _is_foreign(sums):
            theirs, ours = dict.fromkeys(theirs), dict.fromkeys(ours)
        rules = metrics["baselines"]
        metrics["baselines"] = {name + "_rule" * (name == policy.baseline): rules[name] for name in rules}
        metrics["baselines"][policy.baseline] = theirs
        metrics["baseline"] = {
            "column": policy.baseline,
            "share": _ratio(0 if is_foreign else sums[t.COMPARED], sums[t.WEIGHT]),
            "unreadable": _ratio(sums[t.UNREADABLE], sums[t.WEIGHT]),
            "wych": ours,
        }
    return metrics


def _is_foreign(sums: Any) -> bool:
    """Whether a baseline is in other words or on another scale, so that its readable rows would mislead."""
    is_scaled = sums[t.OVER_ONE] > 0.5 and sums[t.FRACTIONS] > 0.5
    return bool(is_scaled or sums[t.UNREADABLE] > _MOST_STRAYS * sums[t.COMPARED])


def _errors(tally: t.Tally, predictor: int, weight: float) -> Figures:
    error, square = tally.losses[predictor]
    return {"mae": _ratio(error, weight), "rmse": _root(_ratio(square, weight))}


def _of_amounts(tally: t.Tally) -> Figures:
    sums = tally.sums.tolist()
    spread = sums[t.TRUTH_SQUARE] - sums[t.TRUTH] * sums[t.TRUTH] / (sums[t.WEIGHT] or 1)

    def figures(predictor: int) -> Figures:
        explained = _complement(_ratio(tally.losses[predictor, t.SHARP], spread))
        return _errors(tally, predictor, sums[t.WEIGHT]) | {"r2": explained}

    rules = {"last_value": t.LAST, "mean": t.USUAL, "median": t.MEDIAN}
    rules |= {"key_last": t.KEY_LAST} if sums[t.KEYED] > 0 else {}
    return figures(t.MODEL) | {
        "coverage": _ratio(sums[t.COVERED], sums[t.BOUNDED]),
        "interval_width": _ratio(sums[t.WIDTH], sums[t.BOUNDED]),
        "baselines": {name: figures(rule) for name, rule in rules.items()},
    }


def positive_class(tally: t.Tally, labels: Sequence[Any], policy: Policy) -> tuple[int, bool] | None:
    """Say what the rows are ranked by: a class's number, and True for that class or False for all others.

    It is the class that the policy names; or of two, one such as 1 or yes, else the rarer; or of
    more, all but the largest, if they are rare or alerts look for them.
    """
    if len(labels) < 2 or not len(tally.ranks):
        return None
    actual = tally.confusion.sum(axis=1)
    if policy.positive is not None and (named := policy.find_positive(labels)) >= 0:
        return named, True
    if len(labels) == 2:
        return max((0, 1), key=lambda code: (sounds_positive(labels[code]), -actual[code])), True
    are_rare = actual.max() > (1 - RARE) * actual.sum()
    return (int(actual.argmax()), False) if are_rare or policy.alerts is not None else None


def positive_ranks(tally: t.Tally, positive: tuple[int, bool]) -> Floats:
    """Give the (2, RANK_BINS) negative and positive rows, from the least likely positive to the most."""
    ranks = t.ranks_of(tally, positive[0])
    return ranks if positive[1] else ranks[::-1, ::-1]


def _ranking(ranks: Floats) -> Figures:
    negatives, positives = ranks[:, ::-1]
    found, called = positives.cumsum(), (positives + negatives).cumsum()
    return {
        "roc_auc": _ratio(negatives @ (found - positives / 2), positives.sum() * negatives.sum()),
        "average_precision": _ratio(positives @ (found / np.maximum(called, 1e-9)), positives.sum()),
    }


def _of_classes(tally: t.Tally, labels: Sequence[Any], policy: Policy) -> Figures:
    weight, confusion = tally.sums[t.WEIGHT], tally.confusion[: len(labels), : len(labels)]
    actual, answered, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    occurs, mentioned = actual > 0, actual + answered > 0
    chance = actual @ answered
    metrics = {
        "accuracy": _ratio(weight - tally.losses[t.MODEL, t.ERROR], weight),
        "balanced_accuracy": _ratio((right[occurs] / actual[occurs]).sum(), occurs.sum()),
        "macro_f1": _ratio((2 * right[mentioned] / (actual + answered)[mentioned]).sum(), mentioned.sum()),
        "kappa": _ratio(actual.sum() * right.sum() - chance, actual.sum() ** 2 - chance),
        "log_loss": _ratio(tally.losses[t.MODEL, t.SHARP], weight),
        "calibration_error": _ratio(np.abs(tally.calibration[:, 1] - tally.calibration[:, 2]).sum(), weight),
    }
    if positive := positive_class(tally, labels, policy):
        metrics["positive" if positive[1] else "negative"] = labels[positive[0]]
        metrics |= _ranking(positive_ranks(tally, positive)) | _of_positives(confusion, positive)
    rules = {"no_change": t.LAST, "majority": t.USUAL}
    rules |= {"key_last": t.KEY_LAST} if tally.sums[t.KEYED] > 0 else {}
    return metrics | {
        "baselines": {name: _of_class_rule(tally, rule, positive) for name, rule in rules.items()},
        "classes": [
            {"label": label, "rows": round(n), "recall": _ratio(hits, n), "precision": _ratio(hits, calls)}
            for label, n, calls, hits in zip(labels, actual, answered, right, strict=False)
        ],
    }


def _of_positives(confusion: Floats, positive: tuple[int, bool]) -> Figures:
    is_positive = (np.arange(len(confusion)) == positive[0]) == positive[1]
    found, actual = confusion[np.ix_(is_positive, is_positive)].sum(), confusion[is_positive].sum()
    return {
        "positive_share": _ratio(actual, confusion.sum()),
        "precision": _ratio(found, confusion[:, is_positive].sum()),
        "recall": _ratio(found, actual),
    }


def _surprise(counts: Floats, totals: Floats) -> float:
    """Sum -count * log(count / total), where a count of 0 adds nothing."""
    some = counts > 0
    return float(counts[some] @ np.log(np.maximum(totals[some] / counts[some], 1)))


def _of_class_rule(tally: t.Tally, rule: int, positive: tuple[int, bool] | None) -> Figures:
    """A rule names a class. Its probabilities are the best that it could have given, in hindsight.

    The class that it names gets the share of times that it was then right. The others share the rest
    by how often each was missed. A class that was not yet known costs it what it costs the model.
    """
    weight, (hits, false_calls, misses) = tally.sums[t.WEIGHT], tally.calls[rule]
    calls, missed = hits + false_calls, misses.sum()
    log_loss = _surprise(hits, calls) + _surprise(false_calls, calls)
    log_loss += _surprise(misses, np.full_like(misses, missed))
    log_loss += false_calls @ np.log(np.maximum(1 - misses / (missed or 1), t.LEAST_PROBABILITY))
    log_loss -= tally.sums[t.NEW_CLASS] * math.log(t.LEAST_PROBABILITY)
    figures = {
        "accuracy": _ratio(weight - tally.losses[rule, t.ERROR], weight),
        "log_loss": _ratio(max(log_loss, 0), weight),
    }
    if positive is None:
        return figures
    found, wrongly, unfound = tally.calls[rule, :, positive[0]]
    ranks = np.array([[calls.sum() - found - wrongly - unfound, wrongly], [unfound, found]])
    return figures | _ranking(ranks if positive[1] else ranks[::-1, ::-1])


def _of_alerts(sums: list[float], policy: Policy) -> Figures:
    figures = {
        "rows": int(sums[t.ALERTS]),
        "precision": _ratio(sums[t.CAUGHT], sums[t.ALERTS_SCORED]),
        "recall": _ratio(sums[t.CAUGHT], sums[t.POSITIVES]),
    }
    if policy.alert_value is not None:
        figures["value_caught"] = sums[t.VALUE_CAUGHT]
        figures["value_recall"] = _ratio(sums[t.VALUE_CAUGHT], sums[t.VALUE])
    return figures


def _of_baseline(tally: t.Tally, n_classes: int, regression: bool) -> tuple[Figures, Figures]:
    """Give the baseline column's figures, and the model's on the same rows."""
    weight = tally.sums[t.COMPARED]
    if regression:
        return _errors(tally, t.BASELINE, weight), _errors(tally, t.BESIDE, weight)
    sides = []
    for side, predictor in enumerate((t.BASELINE, t.BESIDE)):
        figures = {"accuracy": _ratio(weight - tally.losses[predictor, t.ERROR], weight)}
        if n_classes == 2 and tally.sums[t.FRACTIONS] > 0:
            figures["log_loss"] = _ratio(tally.losses[predictor, t.SHARP], weight)
        if len(ranks := tally.compared_ranks) and len(tally.ranks):
            # Labels rank nothing, so the model flags as many rows as they do.
            n_flagged = ranks[0, :, t.RANK_BINS // 2 :].sum()
            figures |= _ranking(ranks[side]) if tally.sums[t.FRACTIONS] > 0 else _top(ranks[side], n_flagged)
        sides.append(figures)
    return sides[0], sides[1]


def _top(ranks: Floats, n_flagged: float) -> Figures:
    """Score the flagging of the rows that rank highest."""
    called, found = (np.r_[0, counts[::-1].cumsum()] for counts in (ranks.sum(axis=0), ranks[1]))
    caught = float(np.interp(n_flagged, called, found))
    return {"precision": _ratio(caught, n_flagged), "recall": _ratio(caught, found[-1])}


def _suitable_measure(metrics: Figures, policy: Policy) -> str:
    """Accuracy says little of a rare class, or of decisions that are not meant to be right most often."""
    if policy.regression:
        return "mae" if policy.aim == "median" else "rmse"
    steered = policy.balance or (policy.threshold, policy.alerts) != (None, None)
    if part := metrics.get("positive_share"):
        return (
            "average_precision" if steered or part < RARE else "log_loss" if part > 1 - RARE else "accuracy"
        )
    rows = [entry["rows"] for entry in metrics["classes"]]
    return "log_loss" if steered or max(rows, default=0) > (1 - RARE) * sum(rows) else "accuracy"


def summary_of(tally: t.Tally, labels: Sequence[Any], policy: Policy) -> Figures:
    """Add to the metrics what only a whole run has."""
    summary, sums = metrics_of(tally, labels, policy), tally.sums.tolist()
    summary = {"measure": _suitable_measure(summary, policy)} | summary
    if policy.regression:
        return summary
    summary["novel_rows"] = int(sums[t.NOVEL])
    if (n_pending := int(sums[t.ANSWERED] - sums[t.SETTLED])) > 0:
        expected = (sums[t.CONFIDENCE] - sums[t.SETTLED_CONFIDENCE]) / n_pending
        summary |= {"unlabelled_rows": n_pending, "expected_accuracy": min(max(expected, 0), 1)}
    return summary


def flattened(metrics: Mapping[str, Any]) -> Figures:
    """Give metrics as the columns of one row, such as `no_change_accuracy` and `recall_LABEL`."""
    nested = ("baselines", "baseline", "alerts", "classes", "positive", "negative", "positive_share")
    flat = {name: value for name, value in metrics.items() if name not in nested}
    for group, figures in [*metrics["baselines"].items(), ("alert", metrics.get("alerts", {}))]:
        flat |= {f"{group}_{name}": value for name, value in figures.items()}
    for entry in metrics.get("classes", ()):
        flat |= {f"{name}_{entry['label']}": entry[name] for name in ("recall", "precision")}
    return flat


def curve_of(tally: t.Tally, labels: Sequence[Any], policy: Policy) -> dict[str, Floats]:
    """Give the arrays of `Result.curve`."""
    if policy.regression or not (positive := positive_class(tally, labels, policy)):
        return {}
    negatives, positives = positive_ranks(tally, positive)[:, ::-1]
    found, called = positives.cumsum(), (positives + negatives).cumsum()
    if not (found[-1] > 0 and negatives.any()):
        return {}
    used = positives + negatives > 1e-6
    return {
        "threshold": t.bin_thresholds()[::-1][used],
        "share": called[used] / called[-1],
        "precision": found[used] / called[used],
        "recall": found[used] / found[-1],
    }
