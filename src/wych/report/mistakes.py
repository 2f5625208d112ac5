"""Where is it wrong? Mixed-up classes and calibration, or the residuals of amounts."""

from typing import Any, NamedTuple

import numpy as np

from wych.kernels.jit import Floats
from wych.metrics.result import Result
from wych.report.charts import Chart, linear_axis

_MOST_CLASSES = 10  # in the matrix, so that a phone has room for a figure in each cell
_MOST_MIX_UPS = 5
_FEWEST_IN_BIN = 20
_N_BINS = 31
_TAIL = 0.005  # of the amounts on each side, which may lie outside a chart


class Confusion(NamedTuple):
    """Of the classes in the most common mix-ups, or of all if they are few. The largest come first."""

    labels: list[Any]
    counts: Floats
    shares: Floats  # of each true class's rows
    worst_share: float  # off the diagonal, which gets the deepest colour
    mix_ups: list[tuple[Any, Any, int, float]]  # truth, prediction, rows, and their share of the true class
    n_left_out: int


def confusion_of(result: Result) -> Confusion | None:
    labels, counts = [entry["label"] for entry in result.summary.get("classes", ())], result.confusion.round()
    if len(labels) < 2 or not counts.any():
        return None
    rows, wrong = counts.sum(axis=1), counts - np.diag(counts.diagonal())
    pairs = np.argwhere(wrong > 0)
    pairs = pairs[np.argsort(-wrong[wrong > 0], kind="stable")]
    mix_ups = [
        (labels[t], labels[a], int(wrong[t, a]), wrong[t, a] / rows[t]) for t, a in pairs[:_MOST_MIX_UPS]
    ]
    by_size = np.argsort(-rows, kind="stable").tolist()
    chosen = list(dict.fromkeys([*pairs.ravel().tolist(), *by_size]))[:_MOST_CLASSES]
    shown = [code for code in by_size if code in chosen]
    grid, sizes = np.ix_(shown, shown), np.maximum(rows[shown, None], 1)
    worst_share = (wrong[grid] / sizes).max() or 1
    n_left_out = len(labels) - len(shown)
    return Confusion(
        [labels[at] for at in shown], counts[grid], counts[grid] / sizes, worst_share, mix_ups, n_left_out
    )


def by_misses(classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    scored = (entry for entry in classes if entry["rows"])
    return sorted(scored, key=lambda entry: round(entry["rows"] * (entry["recall"] - 1)))


def calibration_chart(result: Result) -> Chart | None:
    rows, confidence, right = result.calibration[result.calibration[:, 0] >= _FEWEST_IN_BIN].T
    if not len(rows):
        return None
    x, y = linear_axis(0, 1, "how sure it was", percent=True), linear_axis(0, 1, percent=True)
    chart = Chart("How often it was right, by how sure it was", x, y)
    chart.line([0, 1], [0, 1], "rule dashed")
    chart.line(confidence / rows, right / rows, "c0")
    chart.dots(confidence / rows, right / rows, "c0 large")
    return chart


def scatter_chart(residuals: Floats) -> Chart:
    low, high = np.quantile(residuals, [_TAIL, 1 - _TAIL])
    axis = linear_axis(low - (high - low) / 50, high + (high - low) / 50)
    chart = Chart("Predicted against true values", axis._replace(title="true value"), axis)
    chart.dots(residuals[:, 0], residuals[:, 1], "c0")
    chart.line([axis.low, axis.high], [axis.low, axis.high], "rule dashed")
    return chart


def residual_chart(residuals: Floats) -> Chart:
    misses = residuals[:, 1] - residuals[:, 0]
    reach = np.quantile(np.abs(misses), 1 - 4 * _TAIL) or 1
    counts, edges = np.histogram((misses / reach).clip(-1, 1), _N_BINS, (-1, 1))
    heights = np.repeat(counts / len(misses), 2)
    x = linear_axis(-reach, reach, "predicted less true value")
    chart = Chart("The sizes of the errors", x, linear_axis(0, 1.05 * heights.max(), percent=True))
    chart.area(reach * np.repeat(edges, 2)[1:-1], 0 * heights, heights, "c0")
    chart.line([0, 0], [0, 1], "rule dashed")
    return chart
