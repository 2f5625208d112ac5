"""How the job has done: the totals, and a history whose size does not grow with the stream."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from wych.core.state import Stateful, Tree, as_tree, from_tree, grown
from wych.kernels.jit import Floats, Ints
from wych.kernels.pinned import Pinned
from wych.metrics.tally import N_WINDOW_SUMS, Tally, empty_tally, with_room

_FIRST_WIDTH = 16
_MOST_WINDOWS = 512
_WINDOWS_A_STOP = 16
_SAMPLES_A_WINDOW = 4


class Past(NamedTuple):
    span: Ints  # (2,) the first row of the first window, and the rows in each
    windows: Floats  # (n_windows, N_WINDOW_SUMS) by the row that was scored, whenever its label came
    times: Floats  # (n_windows,) of each one's first row, or NaN
    samples: Floats  # (_SAMPLES_A_WINDOW * n_windows, 2) true and predicted amounts, or NaN


class Books(NamedTuple):
    tally: Tally
    past: Past


class Scores(Stateful):
    """Windows merge in pairs as the stream grows, at stops: fixed counts of rows."""

    def __init__(self, origin: int, regression: bool) -> None:
        self.origin, self.regression = origin, regression
        self.experts: list[dict[str, float]] = []  # the model's weights at each stop
        self.novel_rows = 0
        nothing = np.zeros((0, N_WINDOW_SUMS)), np.zeros(0), np.zeros((0, 2))
        self._pin(empty_tally(), Past(np.array([origin, _FIRST_WIDTH]), *nothing))

    def _pin(self, tally: Tally, past: Past) -> None:
        self.tally, self.past, self.books = tally, past, Pinned(Books(tally, past))
        self.width = int(past.span[1])

    @property
    def stride(self) -> int:
        """The rows from one stop to the next."""
        return _WINDOWS_A_STOP * self.width

    def make_room(self, n_rows: int, n_classes: int) -> None:
        needed = (n_rows - 1 - self.origin) // self.width + 1
        if max(needed, 1) > len(self.past.windows) or n_classes > len(self.tally.confusion):
            n_windows = max(len(self.past.windows), min(2 * needed, _MOST_WINDOWS), needed, 1)
            self._pin(with_room(self.tally, n_classes), self._resized(n_windows))

    def _resized(self, n_windows: int) -> Past:
        return self.past._replace(
            windows=grown(self.past.windows, (n_windows, N_WINDOW_SUMS)),
            times=grown(self.past.times, (n_windows,), np.nan),
            samples=grown(self.past.samples, (self.regression * _SAMPLES_A_WINDOW * n_windows, 2), np.nan),
        )

    def note_times(self, first: int, stop: int, times_at: Callable[[slice], Any]) -> None:
        """Date the windows that begin among some rows. `times_at` counts from the first of those."""
        skipped = -(first - self.origin) % self.width
        if first + skipped < stop:
            times = times_at(slice(skipped, stop - first, self.width))
            self.past.times[(first + skipped - self.origin) // self.width :][: len(times)] = times

    def experts_until(self, n_rows: int, now: dict[str, float]) -> list[dict[str, float]]:
        """Give the experts' weights at each stop, with those that were passed over on a line to `now`."""
        n_new, last = (n_rows - self.origin) // self.stride - len(self.experts), (self.experts or [now])[-1]
        return self.experts + [
            {name: weight + (last.get(name, weight) - weight) * back / n_new for name, weight in now.items()}
            for back in reversed(range(n_new))
        ]

    def stop(self, n_rows: int, expert_weights: dict[str, float]) -> None:
        self.experts = self.experts_until(n_rows, expert_weights)
        if n_rows - self.origin == _MOST_WINDOWS * self.width:
            span, windows, times, samples = self._resized(_MOST_WINDOWS)
            halved = windows[::2] + windows[1::2], times[::2].copy(), samples[1::2].copy()
            self._pin(self.tally, Past(np.array([span[0], 2 * span[1]]), *halved))
            self.experts = self.experts[1::2]

    def snapshot(self) -> Tree:
        plain = {"regression": self.regression, "experts": list(self.experts), "novel_rows": self.novel_rows}
        return plain | {"tally": as_tree(self.tally), "past": as_tree(self.past)}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        scores = cls(int(tree["past"]["span"][0]), tree["regression"])
        scores.experts, scores.novel_rows = list(tree["experts"]), tree["novel_rows"]
        past = from_tree(scores._resized(len(tree["past"]["times"])), tree["past"])
        scores._pin(from_tree(empty_tally(len(tree["tally"]["confusion"])), tree["tally"]), past)
        return scores
