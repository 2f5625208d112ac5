"""The losses along the stream, in a number of windows that does not grow with it."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.state import grown
from wych.kernels.jit import Floats, Ints
from wych.metrics import tally as t

FIRST_WIDTH = 16
MOST_WINDOWS = 512
SAMPLES_A_WINDOW = 4


class History(NamedTuple):
    """A row counts in the window in which it arrived, whenever its label came."""

    span: Ints  # (2,) the first row of the first window, and the rows in each
    weights: Floats  # (n_windows, N_WINDOW_SUMS)
    losses: Floats  # (n_windows, N_PREDICTORS, 2)
    times: Floats  # (n_windows,) of each one's first row, or NaN
    samples: Floats  # (SAMPLES_A_WINDOW * n_windows, 2) true and predicted amounts, or NaN; empty for classes


def empty_history(origin: int) -> History:
    weights, losses = np.zeros((0, t.N_WINDOW_SUMS)), np.zeros((0, t.N_PREDICTORS, 2))
    return History(np.array([origin, FIRST_WIDTH]), weights, losses, np.zeros(0), np.zeros((0, 2)))


def resized(history: History, n_windows: int, regression: bool) -> History:
    return history._replace(
        weights=grown(history.weights, (n_windows, t.N_WINDOW_SUMS)),
        losses=grown(history.losses, (n_windows, t.N_PREDICTORS, 2)),
        times=grown(history.times, (n_windows,), np.nan),
        samples=grown(history.samples, (regression * SAMPLES_A_WINDOW * n_windows, 2), np.nan),
    )


def halved(history: History) -> History:
    """Merge the windows in pairs."""
    span, weights, losses, times, samples = history
    firsts = np.arange(0, len(samples), 2)
    return History(
        span=span * np.array([1, 2]),
        weights=weights[::2] + weights[1::2],
        losses=losses[::2] + losses[1::2],
        times=times[::2].copy(),
        samples=samples[firsts + np.random.default_rng(span[1]).integers(2, size=len(firsts))],
    )


def series_of(history: History, n_rows: int, regression: bool, keyed: bool) -> dict[str, Any]:
    """Give the arrays of `Result.history`."""
    rows = np.arange(history.span[0], n_rows, history.span[1])
    weights, losses, times = (array[: len(rows)] for array in history[1:4])
    goes_back = (np.diff(times[~np.isnan(times)]) < 0).any()  # as dates of birth do
    series = {
        "row": rows,
        "time": np.full(len(rows), np.nan) if goes_back else times.copy(),
        "scored": weights[:, t.WEIGHT].round().astype(np.int64),
    }
    predictors = {"": t.MODEL, "no_change_": t.LAST, "majority_": t.USUAL}
    predictors |= {"median_": t.MEDIAN} if regression else {}
    predictors |= {"key_last_": t.KEY_LAST} if keyed else {}
    predictors |= {"baseline_": t.BASELINE} if weights[:, t.COMPARED].any() else {}
    shares = 1 / np.where(weights > 0.5, weights, np.nan)
    for prefix, predictor in predictors.items():
        means = losses[:, predictor] * shares[:, [t.COMPARED if predictor == t.BASELINE else t.WEIGHT]]
        series[f"{prefix}error"] = means[:, t.ERROR]
        if regression or predictor in (t.MODEL, t.BASELINE):
            series[prefix + ("squared_error" if regression else "log_loss")] = means[:, t.SHARP]
    name, kind = ("coverage", t.COVERED) if regression else ("new_class", t.NEW_CLASS)
    return series | {name: weights[:, kind] * shares[:, t.WEIGHT]}
