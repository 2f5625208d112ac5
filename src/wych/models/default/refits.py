"""Spread the experts' refits over the records, so that none stalls a service."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from wych.core.state import Tree
from wych.models.default.expert import Expert
from wych.models.default.training import TrainingSet


class RefitQueue:
    """Refits that are under way. Their steps follow from the training set, so only their count is saved."""

    def __init__(self) -> None:
        self._queue: dict[Expert, Iterator[int]] = {}
        self._data: TrainingSet | None = None
        self._n_steps = 0  # that the first has taken
        self._debt = 0.0  # nanoseconds, as the experts reckon them

    @property
    def is_busy(self) -> bool:
        return bool(self._queue)

    def start(self, expert: Expert, data: TrainingSet) -> bool:
        """Begin a refit, and say whether it is done already. All in the queue share one training set."""
        steps = expert.refit(data)
        if steps is not None:
            self._queue[expert], self._data = steps, data
        return steps is None

    def cancel(self, expert: Expert | None = None) -> None:
        """Give up one expert's refit, or all."""
        if expert in (None, next(iter(self._queue), None)):
            self._n_steps = 0
        self._queue = {other: steps for other, steps in self._queue.items() if expert not in (None, other)}

    def advance(self, budget: float) -> list[Expert]:
        """Work for about `budget` nanoseconds, and return the experts whose refits have ended."""
        ended, self._debt = [], max(self._debt, 0) - budget
        while self._queue and self._debt < 0:
            expert, steps = next(iter(self._queue.items()))
            if (cost := next(steps, None)) is None:
                ended.append(expert)
                self.cancel(expert)
            else:
                self._debt, self._n_steps = self._debt + cost, self._n_steps + 1
        self._data, self._debt = self._data if self._queue else None, max(self._debt, 0)
        return ended

    def snapshot(self) -> Tree:
        sizes = self._data and [self._data.n_rows, self._data.n_classes, self._data.n_labels]
        names = [expert.name for expert in self._queue]
        return {
            "experts": names,
            "data": sizes if names else None,
            "steps": self._n_steps,
            "debt": self._debt,
        }

    def load(self, tree: Tree, experts: dict[str, Any], data: TrainingSet) -> None:
        """Take the steps again that had been taken. `data` is the training set as it would be now."""
        if names := [name for name in tree["experts"] if name in experts]:
            data.n_rows, data.n_classes, data.n_labels = tree["data"]
            for name in names:
                self.start(experts[name], data)
            self._n_steps = sum(1 for _ in islice(self._queue[experts[names[0]]], tree["steps"]))
        self._debt = tree["debt"]
