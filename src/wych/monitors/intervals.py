"""An adaptive conformal interval around a regressor's prediction.

The half-width is a quantile of recent errors among predictions of about the same size, times a
stretch that each miss raises and each hit lowers (after Gibbs and Candès, 2021). The stretch holds
the coverage on target whatever the errors do.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout
from wych.core.stage import Event, Stage
from wych.core.state import Tree, as_tree, from_tree
from wych.kernels.jit import Floats, Ints, kernel
from wych.kernels.pinned import Pinned

COVERAGE = 0.9
_ZONES = 4  # of predictions, from the smallest to the largest
_WINDOW = 128
_FEW = 16  # errors, below which a zone also takes those of the others
_MAX_STRETCH = 3.0
_LARGEST = np.finfo(np.float64).max


class _State(NamedTuple):
    predictions: Floats  # (window,) a ring
    errors: Floats  # (zones, window) a ring each
    ordered: Floats  # (zones, window) the same errors, ascending
    n_errors: Ints  # (zones,)
    clock: Ints  # (2,) predictions made; the newest row
    log_stretch: Floats  # (1,)


@kernel()
def _zone(state: _State, prediction: float) -> int:
    n_kept, below = min(state.clock[0], _WINDOW), 0
    for index in range(n_kept):
        below += state.predictions[index] < prediction
    return below * _ZONES // (n_kept + 1)


@kernel()
def _add_error(state: _State, zone: int, error: float) -> None:
    ordered, count = state.ordered[zone], state.n_errors[zone]
    size, gap = min(count + 1, _WINDOW), count
    if count >= _WINDOW:
        oldest, gap = state.errors[zone, count % _WINDOW], 0
        for index in range(_WINDOW):
            gap += ordered[index] < oldest
    while gap > 0 and ordered[gap - 1] > error:
        ordered[gap] = ordered[gap - 1]
        gap -= 1
    while gap < size - 1 and ordered[gap + 1] < error:
        ordered[gap] = ordered[gap + 1]
        gap += 1
    ordered[gap] = state.errors[zone, count % _WINDOW] = error
    state.n_errors[zone] += 1


@kernel()
def _fold(pinned: Any, sheets: Any, start: int, stop: int) -> None:
    state, records, answers = pinned.state, sheets.state.records, sheets.state.pending.answers
    for record in range(start, stop):
        slot, target = records.slot[record], records.target[record]
        prediction = answers[slot, 0]
        if np.isnan(target):
            state.clock[1] = records.row[record]
            answers[slot, 1] = answers[slot, 2] = np.nan
            if np.isnan(prediction):
                continue
            zone = _zone(state, prediction)
            size = min(state.n_errors[zone], _WINDOW)
            if size > 0:
                quantile = state.ordered[zone, min(int(COVERAGE * (size + 1)), size - 1)]
                reach = quantile * np.exp(state.log_stretch[0])
                answers[slot, 1] = max(prediction - reach, -_LARGEST)
                answers[slot, 2] = min(prediction + reach, _LARGEST)
            state.predictions[state.clock[0] % _WINDOW] = prediction
            state.clock[0] += 1
        elif state.clock[0]:
            if np.isnan(prediction):  # The row came before any label: judge the newest answer instead.
                prediction = state.predictions[(state.clock[0] - 1) % _WINDOW]
            own_zone, error = _zone(state, prediction), min(abs(target - prediction), _LARGEST)
            for zone in range(_ZONES):
                if zone == own_zone or state.n_errors[zone] < _FEW:
                    _add_error(state, zone, error)
            if not np.isnan(answers[slot, 1]):
                # Late feedback needs small steps, or the stretch would swing.
                step = 2.5 / (50 + state.clock[1] - records.row[record])
                covered = answers[slot, 1] <= target <= answers[slot, 2]
                moved = state.log_stretch[0] + step * (COVERAGE - covered)
                state.log_stretch[0] = min(max(moved, -_MAX_STRETCH), _MAX_STRETCH)


class IntervalWatcher(Stage):
    """Write `lower` and `upper` beside each prediction. They are NaN until one error is known."""

    def __init__(self) -> None:
        self._pinned = Pinned(
            _State(
                predictions=np.zeros(_WINDOW),
                errors=np.zeros((_ZONES, _WINDOW)),
                ordered=np.zeros((_ZONES, _WINDOW)),
                n_errors=np.zeros(_ZONES, np.int64),
                clock=np.zeros(2, np.int64),
                log_stretch=np.zeros(1),
            )
        )

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        """The interval looks at no feature."""

    def process(self, buffer: StreamBuffer, start: int, stop: int) -> Sequence[Event]:
        _fold(self._pinned, buffer.pinned, start, stop)
        return ()

    def snapshot(self) -> Tree:
        return as_tree(self._pinned.state)

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        watcher = cls()
        from_tree(watcher._pinned.state, tree)
        return watcher
