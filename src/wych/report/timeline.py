"""How did it go over time? The charts that run along the stream."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from wych.kernels.jit import Floats, Ints
from wych.metrics.result import Result
from wych.report.charts import Chart, calendar_axis, linear_axis
from wych.report.verdict import Score
from wych.report.words import name

_DATES = (1e8, 1e11)  # in seconds. Any other time is a plain number, such as seconds since the start.
_STEADY_ROWS = 300  # scored, that a rolling mean should span
_MOST_PARTS = 8  # as many as there are colours


class Timeline:
    """Places rows along the page: by their time if they have one, and else by their number."""

    def __init__(self, result: Result, n_models: int = 1) -> None:
        starts = result.history["row"]
        width = starts[1] - starts[0] if len(starts) > 1 else result.summary["rows"]
        self.edges = np.append(starts, min(starts[0] + result.summary["rows"], starts[-1] + width))
        n_bends = 64 if n_models < 3 else 20  # Many lines must be smoother, to be told apart.
        steady = math.ceil(_STEADY_ROWS / max(result.history["scored"].mean(), 1))
        self._reach = max(min(steady, len(starts) // 8), len(starts) // n_bends, 1)
        self.span = int(self._reach * width)
        clock = _clock(self.edges, result.history["time"])
        self._known: Ints
        self._places: Any
        self._known, self._places = clock or (self.edges, self.edges)
        first, last = self._places[[0, -1]]
        self._dated = clock is not None and _DATES[0] < first < last - 2 < _DATES[1]
        self.axis = (
            calendar_axis(first, last)
            if self._dated
            else linear_axis(first, last, "time" if clock else "row")
        )

    def at(self, rows: Any) -> Any:
        return np.interp(rows, self._known, self._places)

    def date(self, row: int) -> str:
        return f"{datetime.fromtimestamp(self.at(row), UTC):%d %b %Y}".lstrip("0") if self._dated else ""

    def rolling(self, history: Mapping[str, Any], series: str) -> Floats:
        """Average over the `span` rows up to the end of each window, so that no change shows early."""
        scored, taps = history["scored"], np.ones(self._reach)
        total, rows = (
            np.convolve(values, taps)[: len(scored)]
            for values in (np.nan_to_num(history[series]) * scored, scored)
        )
        means = total / np.where(rows > 0, rows, np.nan)
        means[: self._reach // 2] = np.nan  # These would rest on a handful of rows.
        return means

    def errors(self, models: Mapping[str, Result]) -> Chart:
        """Draw each model's rolling error over that of the simple rules."""
        first = next(iter(models.values()))
        score, x = Score(first.summary), self.at(self.edges[1:])
        curves = [self.rolling(result.history, "error") for result in models.values()]
        rivals = [self.rolling(first.history, series) for series in ("no_change_error", "majority_error")]
        # A hopeless rule may leave the chart, rather than flatten the lines that matter.
        top = 1.15 * _height([*curves, min(rivals, key=np.nansum)])
        top = (top or 1) if score.in_amounts else min(top or 1, 1)
        y = linear_axis(0, top, percent=not score.in_amounts)
        chart = Chart(f"{score.measure} over time, beside the simple rules", self.axis, y)
        for rule, curve, style in zip(score.rules, rivals, ("rule", "rule dashed"), strict=False):
            above = " (above the chart)" if rule.error > top else ""
            chart.line(x, curve, style, f"{rule.title}{above}")
        for colour, (title, curve) in reversed(list(enumerate(zip(models, curves, strict=True)))):
            chart.line(x, curve, f"c{colour}", title)
        return chart

    def coverage(self, result: Result) -> Chart:
        covered = self.rolling(result.history, "coverage")
        y = linear_axis(np.fmin.reduce(covered - 0.02, initial=0.7).clip(0), 1, percent=True)
        chart = Chart("Coverage over time", self.axis, y)
        chart.line([self.axis.low, self.axis.high], [0.9, 0.9], "rule dashed", "The aim, 90%")
        chart.line(self.at(self.edges[1:]), covered, "c0", "True value within the interval")
        return chart

    def experts(self, result: Result) -> Chart | None:
        weights = dict(result.expert_weights)
        if len(rows := weights.pop("row", ())) < 2:
            return None
        parts = sorted(weights.items(), key=lambda part: -part[1].sum())
        if len(parts) > _MOST_PARTS:
            parts[_MOST_PARTS - 1 :] = [("others", sum(part for _, part in parts[_MOST_PARTS - 1 :]))]
        chart = Chart("The weight of each expert over time", self.axis, linear_axis(0, 1, percent=True))
        x, ceiling = self.at(rows), np.sum([part for _, part in parts], axis=0)
        for colour, (title, part) in reversed(list(enumerate(parts))):
            chart.area(x, ceiling - part, ceiling, f"c{colour}", f"{name(title)} {part.mean():.0%}")
            ceiling = ceiling - part
        return chart


def _clock(edges: Ints, times: Floats) -> tuple[Ints, Floats] | None:
    """Give some rows and their times, if the times run forwards, as a date of birth would not."""
    onward = times >= np.fmax.accumulate(times)
    moments, firsts = np.unique(times[onward], return_index=True)
    if onward.mean() < 0.8 or len(moments) < 2:
        return None
    rows = edges[:-1][onward][firsts]
    # The rows of the last moment, which may be a whole day's, are spread at the usual pace.
    end = moments[-1] + (edges[-1] - rows[-1]) * np.median(np.diff(moments) / np.diff(rows))
    return np.append(rows, edges[-1]), np.append(moments, end)


def _height(curves: Iterable[Floats]) -> float:
    """Find how high the curves go, but for their few highest points."""
    known = (curve[np.isfinite(curve)] for curve in curves)
    return max((min(curve.max(), 2 * np.quantile(curve, 0.98)) for curve in known if len(curve)), default=0)


def timeline_of(result: Result, n_models: int = 1) -> Timeline | None:
    """Jobs by key have no common history, nor has a job without rows."""
    return Timeline(result, n_models) if len(result.history.get("row", ())) else None
