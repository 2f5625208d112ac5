"""Adaptive conformal quantiles around a regressor's median: `lower`, `upper`, and those asked for.

A quantile is the model's median, plus that quantile of recent residuals among predictions of about
the same size, plus an offset that each label moves by the gradient of the pinball loss (after Gibbs
and Candès, 2021). The offset holds each level on target whatever the residuals do.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from wych.core.buffer import AMOUNT_ANSWERS, LOWER, MEDIAN, PREDICTION, UPPER, StreamBuffer
from wych.core.layout import Layout
from wych.core.stage import Event, Stage
from wych.core.state import Tree, as_tree, from_tree
from wych.kernels.jit import Floats, Ints, kernel
from wych.kernels.pinned import Pinned

_TAIL = 0.05  # that `lower` and `upper` each leave out
_ZONES = 8  # of predictions, from the smallest to the largest
_WINDOW = 128
_FEW = 32  # residuals, below which a zone also takes those of the others
_MAX_OFFSET = 10.0
_LARGEST = np.finfo(np.float64).max / 64  # so that no sum overflows
_COMMON_TIES = 0.01  # the share of labels at an extreme that makes it a bound


_N_PREDICTIONS, _NEWEST_ROW, _N_LABELS = range(3)


class _History(NamedTuple):
    predictions: Floats  # (window,) a ring
    residuals: Floats  # (zones, window) a ring each
    ordered: Floats  # (zones, window) the same residuals, ascending
    n_residuals: Ints  # (zones,)
    extremes: Floats  # (2,) the lowest and the highest label
    ties: Floats  # (zones + 1, 2) the recent share of labels at each extreme, by zone and then in all
    counters: Ints


class _Outputs(NamedTuple):
    """Each is (n_outputs,), by ascending level."""

    levels: Floats
    columns: Ints  # of `PendingRows.answers`
    offsets: Floats  # in widths of the middle 90% of a zone's residuals
    shortfalls: Floats  # how many fewer labels fell below it than its level asks


class _State(NamedTuple):
    history: _History
    outputs: _Outputs


@kernel()
def _zone(history: _History, prediction: float) -> int:
    n_kept, below = min(history.counters[_N_PREDICTIONS], _WINDOW), 0
    for index in range(n_kept):
        below += history.predictions[index] < prediction
    return below * _ZONES // (n_kept + 1)


@kernel()
def _median(answer: Floats) -> float:
    median = answer[PREDICTION] if np.isnan(answer[MEDIAN]) else answer[MEDIAN]
    return min(max(median, -_LARGEST), _LARGEST)


@kernel()
def _residual(history: _History, zone: int, level: float) -> float:
    size = min(history.n_residuals[zone], _WINDOW)
    return history.ordered[zone, min(int(level * size), size - 1)]


@kernel()
def _tied_side(history: _History, zone: int, level: float) -> int:
    """Give the extreme at which so many labels tie that it is the quantile, or -1."""
    return 0 if history.ties[zone, 0] > level else 1 if history.ties[zone, 1] > 1 - level else -1


@kernel()
def _fill(state: _State, answer: Floats) -> None:
    history, (levels, columns, offsets, _) = state
    zone = _zone(history, answer[PREDICTION])
    if np.isnan(answer[PREDICTION]) or history.n_residuals[zone] == 0:
        for column in columns:
            answer[column] = np.nan
        return
    median, (lowest, highest) = _median(answer), history.extremes
    floor = lowest if history.ties[_ZONES, 0] > _COMMON_TIES else 0.0 if lowest >= 0 else -np.inf
    ceiling = highest if history.ties[_ZONES, 1] > _COMMON_TIES else np.inf
    centre = median - _residual(history, zone, 0.5)
    width = _residual(history, zone, 1 - _TAIL) - _residual(history, zone, _TAIL)
    middle = 0
    for at, level in enumerate(levels):
        value = (median if level == 0.5 else centre + _residual(history, zone, level)) + offsets[at] * width
        side = _tied_side(history, zone, level)
        answer[columns[at]] = history.extremes[side] if side >= 0 else min(max(value, floor), ceiling)
        middle += level < 0.5
    for at in range(middle + 1, len(levels)):  # Outer quantiles give way to inner ones.
        answer[columns[at]] = max(answer[columns[at]], answer[columns[at - 1]])
    for at in range(middle - 1, -1, -1):
        answer[columns[at]] = min(answer[columns[at]], answer[columns[at + 1]])


@kernel()
def _fill_rows(pinned: Any, answers: Floats) -> None:
    for answer in answers:
        _fill(pinned.state, answer)


@kernel()
def _add_residual(history: _History, zone: int, residual: float) -> None:
    ordered, count = history.ordered[zone], history.n_residuals[zone]
    oldest, gap, place = history.residuals[zone, count % _WINDOW] if count >= _WINDOW else np.inf, 0, 0
    for index in range(min(count, _WINDOW)):
        gap, place = gap + (ordered[index] < oldest), place + (ordered[index] < residual)
    place -= gap < place
    below, above = ordered[place:], ordered[gap:]
    for index in range(gap - place, 0, -1):
        below[np.uint64(index)] = below[np.uint64(index - 1)]
    for index in range(place - gap):
        above[index] = above[index + 1]
    ordered[place] = history.residuals[zone, count % _WINDOW] = residual
    history.n_residuals[zone] += 1


@kernel()
def _note_extremes(history: _History, zone: int, target: float) -> None:
    for side in range(2):
        beyond = (target - history.extremes[side]) * (2 * side - 1)
        for line in (zone, _ZONES):
            history.ties[line, side] += ((beyond == 0) - history.ties[line, side]) / _WINDOW
        if beyond > 0:
            history.extremes[side] = target
            for line in range(_ZONES + 1):
                history.ties[line, side] = 0


@kernel()
def _learn(state: _State, answer: Floats, target: float, delay: int) -> None:
    history, (levels, columns, offsets, shortfalls) = state
    prediction, median = answer[PREDICTION], _median(answer)
    n_predictions = history.counters[_N_PREDICTIONS]
    if np.isnan(prediction):  # The row came before any label: judge the newest answer instead.
        prediction = median = history.predictions[(n_predictions - 1) % _WINDOW]
    own_zone = _zone(history, prediction)
    for at, level in enumerate(levels):
        quantile = answer[columns[at]]
        if (target < quantile or target > quantile) and _tied_side(history, own_zone, level) < 0:
            # Late feedback needs small steps, or the offsets would swing. Thin tails need large ones.
            variance, gradient = level * (1 - level), level - (target < quantile)
            step = 0.022 / (30 + delay) / variance
            shortfalls[at] += gradient
            # Small steps trail a trend, so the offset also makes up for past misses, and faster if many.
            arrears = 3 * shortfalls[at] / (history.counters[_N_LABELS] + 2 * delay + 100)
            step *= 1.8 if abs(arrears) > 0.07 * np.sqrt(variance) else 1.0
            moved = offsets[at] + step * (gradient + min(max(arrears, -variance / 3), variance / 3))
            offsets[at] = min(max(moved, -_MAX_OFFSET), _MAX_OFFSET)
    history.counters[_N_LABELS] += 1
    _note_extremes(history, own_zone, target)
    for zone in range(_ZONES if n_predictions else 0):
        if zone == own_zone or history.n_residuals[zone] < _FEW:
            _add_residual(history, zone, min(max(target - median, -_LARGEST), _LARGEST))


@kernel()
def _process(pinned: Any, buffer: Any, start: int, stop: int) -> None:
    state, (records, pending) = pinned.state, buffer.state
    counters = state.history.counters
    for record in range(start, stop):
        answer, row, target = (
            pending.answers[records.slot[record]],
            records.row[record],
            records.target[record],
        )
        if not np.isnan(target):
            _learn(state, answer, target, max(counters[_NEWEST_ROW] - row, 0))
            continue
        counters[_NEWEST_ROW] = row
        _fill(state, answer)
        if not np.isnan(answer[PREDICTION]):
            state.history.predictions[counters[_N_PREDICTIONS] % _WINDOW] = answer[PREDICTION]
            counters[_N_PREDICTIONS] += 1


class QuantileMonitor(Stage):
    """Write `lower`, `upper` and further quantiles beside each prediction, once one residual is known."""

    def __init__(self) -> None:
        history = _History(
            predictions=np.zeros(_WINDOW),
            residuals=np.zeros((_ZONES, _WINDOW)),
            ordered=np.zeros((_ZONES, _WINDOW)),
            n_residuals=np.zeros(_ZONES, np.int64),
            extremes=np.array([np.inf, -np.inf]),
            ties=np.zeros((_ZONES + 1, 2)),
            counters=np.zeros(3, np.int64),
        )
        self._pinned = Pinned(_State(history, _Outputs(*np.zeros((4, 0)))))
        self.choose_levels(())

    def choose_levels(self, quantiles: Sequence[float]) -> None:
        """Write these levels, each between 0 and 1, to the columns that follow the model's own."""
        history, old = self._pinned.state
        levels = np.array([_TAIL, 1 - _TAIL, *quantiles], np.float64)
        columns = np.array([LOWER, UPPER, *range(AMOUNT_ANSWERS, AMOUNT_ANSWERS + len(quantiles))])
        order = np.argsort(levels, kind="stable")
        new = _Outputs(levels[order], columns[order], np.zeros(len(levels)), np.zeros(len(levels)))
        kept, sources = np.nonzero(new.levels[:, None] == old.levels)
        new.offsets[kept], new.shortfalls[kept] = old.offsets[sources], old.shortfalls[sources]
        self._pinned = Pinned(_State(history, new))

    def fill(self, answers: Floats) -> None:
        """Write the quantiles into rows laid out as `PendingRows.answers`, and learn nothing."""
        _fill_rows(self._pinned, answers)

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        """The quantiles look at no feature."""

    def process(self, buffer: StreamBuffer, start: int, stop: int) -> Sequence[Event]:
        _process(self._pinned, buffer.pinned, start, stop)
        return ()

    def snapshot(self) -> Tree:
        return as_tree(self._pinned.state)

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        monitor, outputs = cls(), tree["outputs"]
        monitor.choose_levels(outputs["levels"][np.argsort(outputs["columns"])][2:].tolist())
        columns = (
            monitor._pinned.state.outputs.columns
        )  # Kernels write where these point, so none is read in.
        from_tree(monitor._pinned.state, tree | {"outputs": outputs | {"columns": columns}})
        return monitor
