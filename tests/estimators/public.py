"""The estimators that `wych` exports, and two plain streams to try them on."""

import numpy as np
from sklearn.base import is_classifier

import wych
from wych.estimators.base import Estimator
from wych.estimators.stream import StreamEstimator

_PUBLIC = [getattr(wych, name) for name in wych.__all__]
ESTIMATORS = [kind for kind in _PUBLIC if isinstance(kind, type) and issubclass(kind, Estimator)]
STREAM_ESTIMATORS = [kind for kind in ESTIMATORS if issubclass(kind, StreamEstimator)]


def plain_stream(n_rows=2000, *, amounts=False, seed=0):
    """Dicts of uniform `a` and `b`, with "hi" where a > b, or with the amount 10 + 2a - b."""
    a, b = np.random.default_rng(seed).random((2, n_rows))
    rows = [{"a": a, "b": b} for a, b in zip(a.tolist(), b.tolist(), strict=True)]
    return rows, (10 + 2 * a - b if amounts else np.where(a > b, "hi", "lo")).tolist()


def loop(model, rows, targets):
    """Predict each row and then learn it."""
    predictions = []
    for x, y in zip(rows, targets, strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    return predictions


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)
