"""Where is it wrong? Mixed-up classes and calibration, or the residuals of amounts."""

from typing import Any, NamedTuple

import numpy as np

from wych.kernels.jit import Floats
from wych.metrics.result import Result
from wych.report.charts import Chart, linear_axis
from wych.report.words import name

_MOST_CLASSES = 40  # in the matrix
_MOST_MIX_UPS = 5
_FEWEST_IN_BIN = 20
_N_BINS = 31
_TAIL = 0.005  # of the amounts on each side, which may lie outside a chart


class Confusion(NamedTuple):
    """Of the largest classes, largest first."""

    labels: list[str]
    counts: Floats
    shares: Floats  # of each true class's rows
    mix_ups: list[tuple[str, str, int]]  # truth, prediction and rows, among all classes
    n_left_out: int


def confusion_of(result: Result) -> Confusion | None:
    labels = [name(entry["label"]) for entry in result.summary.get("classes", ())]
    counts = result.confusion
    if len(labels) < 2 or not counts.any():
        return None
    rows, wrong = counts.sum(axis=1), counts - np.diag(counts.diagonal())
    truths, answers = np.nonzero(wrong)
    worst = np.argsort(-wrong[truths, answers], kind="stable")[:_MOST_MIX_UPS]
    mix_ups = [(labels[t], labels[a], int(wrong[t, a])) for t, a in np.c_[truths, answers][worst]]
    shown = np.argsort(-rows, kind="stable")[:_MOST_CLASSES]
    counts = counts[np.ix_(shown, shown)]
    shares = counts / np.maximum(rows[shown, None], 1)
    return Confusion([labels[at] for at in shown], counts, shares, mix_ups, len(labels) - len(shown))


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
