"""How did it go over time? The charts that run along the stream."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from wych.kernels.jit import Floats, Ints
from wych.metrics.result import Result
from wych.report.charts import Chart, calendar_axis, linear_axis, moment_text
from wych.report.scorecard import Measure, Scorecard
from wych.report.verdict import rule_series
from wych.report.words import name

_DATES = (1e8, 1e11)  # in seconds. Any other time is a plain number, such as seconds since the start.
_STEADY_ROWS = 300  # scored, that a rolling mean should span
_STEADY_POSITIVES = 20  # likewise, of a rare class
_MOST_PARTS = 8  # as many as there are colours


class Timeline:
    """Places rows along the page: by their time if they have one, and else by their number."""

    def __init__(self, result: Result, n_models: int = 1) -> None:
        starts = result.history["row"]
        width = starts[1] - starts[0] if len(starts) > 1 else result.summary["rows"]
        self.edges = np.append(starts, min(starts[0] + result.summary["rows"], starts[-1] + width))
        n_bends = 64 if n_models < 3 else 20  # Many lines must be smoother, to be told apart.
        n_steady = max(_STEADY_ROWS, _STEADY_POSITIVES / (result.summary.get("positive_share") or 1))
        steady = math.ceil(n_steady / max(result.history["scored"].mean(), 1))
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
            else linear_axis(first, last, "time" if clock else "row", whole=not clock)
        )

    def at(self, rows: Any) -> Any:
        return np.interp(rows, self._known, self._places)

    def date(self, row: int) -> str:
        return moment_text(self.at(row), self.axis.high - self.axis.low) if self._dated else ""

    @property
    def pace(self) -> tuple[float, str] | None:
        """The rows in a day, or in an hour or a week where that reads better, if the rows have dates."""
        if not self._dated:
            return None
        days, n_rows = (self.axis.high - self.axis.low) / 86_400, self.edges[-1] - self.edges[0]
        if days < 1:
            return n_rows / days / 24, "an hour"
        return (n_rows / days, "a day") if n_rows >= 5 * days else (7 * n_rows / days, "a week")

    def rolling(self, series: Floats, weights: Ints) -> Floats:
        """Average over the `span` rows up to the end of each window, so that no change shows early."""
        weights, taps = weights * np.isfinite(series), np.ones(self._reach)
        total, rows = (
            np.convolve(values, taps)[: len(series)] for values in (np.nan_to_num(series) * weights, weights)
        )
        means = total / np.where(rows > 0, rows, np.nan)
        means[: self._reach // 2] = np.nan  # These would rest on a handful of rows.
        return means

    def losses(self, models: Mapping[str, Result], measure: Measure) -> Chart:
        """Draw each model's rolling loss over that of the two best simple rules, and of a baseline column."""
        first = next(iter(models.values()))
        card, x, history = Scorecard(first.summary, measure.key), self.at(self.edges[1:]), first.history

        def smooth(series: Floats, weights: Ints = history["scored"]) -> Floats:
            return self.rolling(series, weights).clip(0) ** (0.5 if measure.key == "rmse" else 1)

        curves = {
            title: smooth(result.history[measure.series], result.history["scored"])
            for title, result in models.items()
        }
        rules = {
            title: smooth(series) for title, series in rule_series(card, history, measure.series).items()
        }
        baseline = card.against_baseline
        drawn = baseline and baseline.measure.series == measure.series and "baseline_error" in history
        drawn = drawn and card.summary["baseline"]["share"]
        others = [smooth(history[f"baseline_{measure.series}"])] if drawn else []
        # A hopeless rule may leave the chart, rather than flatten the lines that matter.
        top = 1.15 * _height([*curves.values(), next(iter(rules.values())), *others]) or 1
        is_share = measure.key == "accuracy"
        y = linear_axis(0, min(top, 1) if is_share else top, percent=is_share)
        chart = Chart(f"{measure.title} over time, beside the simple rules", self.axis, y)
        for (title, curve), style in zip(rules.items(), ("rule", "rule dashed"), strict=False):
            above = (curve > top).sum() > (curve <= top).sum()
            chart.line(x, curve, style, f"{title}{' (above the chart)' if above else ''}")
        if baseline and others:
            chart.line(x, others[0], "baseline", name(baseline.rival.title))
        for colour, (title, curve) in reversed(list(enumerate(curves.items()))):
            chart.line(x, curve, f"c{colour}", title)
        return chart

    def severities(self, marks: Iterable[tuple[int, float, str]]) -> Chart:
        """Draw a stem for each change, given its first row, its severity and its kind."""
        chart = Chart("How severe each change was", self.axis, linear_axis(0, 1))
        for row, severity, kind in marks:
            chart.line([self.at(row)] * 2, [0, severity], kind)
            chart.dots([self.at(row)], [severity], f"{kind} large")
        return chart

    def coverage(self, result: Result) -> Chart:
        covered = self.rolling(result.history["coverage"], result.history["scored"])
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
