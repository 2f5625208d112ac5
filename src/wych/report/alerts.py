"""Which rows should raise an alert? The precision-recall curve, and a table of thresholds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wych.metrics.result import Result
from wych.report.charts import Chart, linear_axis
from wych.report.words import count, number, share

_SHARES = np.outer(10.0 ** np.arange(-5, 0), [1, 2, 5]).ravel()  # of the rows, near which thresholds are set
_FEWEST_ROWS = 10  # above a threshold, for its precision to mean something
_MOST_THRESHOLDS = 8


class Threshold(NamedTuple):
    probability: str
    share: float
    precision: float
    recall: float


def curve_chart(result: Result) -> Chart:
    curve, summary = result.curve, result.summary
    x, y = linear_axis(0, 1, "recall", percent=True), linear_axis(0, 1, percent=True)
    chart = Chart("Precision against recall", x, y)
    chart.line([0, 1], [curve["precision"][-1]] * 2, "rule dashed", "At random")
    # The first few rows would only draw noise.
    steady = curve["share"] * summary["scored"] >= min(_FEWEST_ROWS, summary["scored"] - 0.5)
    chart.line(curve["recall"][steady], curve["precision"][steady], "c0", "Precision")
    if None not in (point := [summary.get("alerts", {}).get(name) for name in ("recall", "precision")]):
        chart.dots(point[:1], point[1:], "c1 large", "The alerts raised")
    return chart


def thresholds(result: Result) -> list[Threshold]:
    """Choose points of the curve near round shares of the rows, down to where nearly all is found."""
    curve = result.curve
    shares = _SHARES[_SHARES * result.summary["scored"] >= _FEWEST_ROWS]
    shares = shares[shares >= curve["precision"][-1] / 25]
    points = np.unique(np.abs(np.log(curve["share"][:, None] / shares)).argmin(axis=0))
    points = points[: np.searchsorted(curve["recall"][points], 0.99) + 1][:_MOST_THRESHOLDS]
    columns = (curve[name][points].tolist() for name in ("threshold", "share", "precision", "recall"))
    return [Threshold(_probability(least), *figures) for least, *figures in zip(*columns, strict=True)]


def _probability(value: float) -> str:
    """Keep three digits of the distance from 0 or 1, whichever is nearer."""
    return f"{value:.3g}" if value < 0.9 else f"{1 - float(f'{1 - value:.3g}'):.12g}"


def alert_sentence(summary: Mapping[str, Any]) -> str:
    """Say how the alerts that `--alerts` raised have fared."""
    alerts = summary["alerts"]
    sentence = f"It raised {count(alerts['rows'], 'alert')}"
    if alerts["precision"] is not None:
        sentence += (
            f", with a precision of {share(alerts['precision'])} and a recall of {share(alerts['recall'])}"
        )
    if alerts.get("value_recall") is not None:
        sentence += (
            f". They caught a value of {number(alerts['value_caught'])}, "
            f"which is {share(alerts['value_recall'])} of that in all positive rows"
        )
    elif "value_recall" in alerts and alerts["recall"] is not None:
        sentence += ". No positive row had a value in the column for alert values"
    return f"{sentence}."
