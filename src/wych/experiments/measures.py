"""The papers' metrics, and Tukey's test."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.metrics import multilabel_confusion_matrix

from wych.kernels.jit import Bools, Floats


def _counts_by_class(truth: NDArray, said: NDArray) -> Floats:
    """The true negatives, false positives, false negatives and true positives, as (4, n_classes)."""
    return multilabel_confusion_matrix(truth, said).reshape(-1, 4).T.astype(float)


def _ratio(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole != 0)


def class_measures(truth: NDArray, said: NDArray) -> dict[str, float]:
    """Two classes are measured for the rarer. More are each set against the rest, and averaged."""
    rest, alarms, misses, hits = _counts_by_class(truth, said)
    actual = hits + misses
    margins = (hits + alarms) * (hits + misses) * (rest + alarms) * (rest + misses)
    by_class = {
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio(rest, rest + alarms),
        "F1": _ratio(2 * hits, 2 * hits + alarms + misses),
        "MCC": _ratio(hits * rest - alarms * misses, np.sqrt(margins)),
        "one-against-rest accuracy": (hits + rest) / len(truth),
    }
    counted = actual.argmin() if len(actual) == 2 else slice(None)
    return {"accuracy": hits.sum() / len(truth)} | {name: of[counted].mean() for name, of in by_class.items()}


def kappa(truth: NDArray, said: NDArray) -> float:
    _, alarms, misses, hits = _counts_by_class(truth, said) / len(truth)
    chance = (hits + alarms) @ (hits + misses)
    return float(_ratio(hits.sum() - chance, 1 - chance))


def novelty_measures(new: Bools, flagged: Bools, wrong: Bools) -> dict[str, float]:
    """In percent: new rows missed, known rows flagged, and all mistakes."""
    return {
        "Mnew": 100 * float(np.mean(~flagged[new])) if new.any() else np.nan,
        "Fnew": 100 * float(np.mean(flagged[~new])) if not new.all() else np.nan,
        "ERR": 100 * float(np.mean(np.where(new, ~flagged, flagged | wrong))),
    }


def blocked_tukey(means: Floats) -> Floats:
    """The p-values of Tukey's HSD between (n_methods, n_sets) means, with the sets as blocks.

    SciPy's `tukey_hsd` is one-way: it counts the differences between data sets as noise.
    """
    n_methods, n_sets = means.shape
    by_method, freedom = means.mean(axis=1, keepdims=True), (n_methods - 1) * (n_sets - 1)
    residuals = means - by_method - means.mean(axis=0) + means.mean()
    error = max(np.sqrt((residuals**2).sum() / freedom / n_sets), 1e-12)
    return stats.studentized_range.sf(np.abs(by_method - by_method.T) / error, n_methods, freedom)
