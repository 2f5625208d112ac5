"""The two rules that any model must beat. Neither looks at a row's features."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from wych.core.buffer import OLDEST, StreamBuffer
from wych.core.layout import Layout
from wych.core.stage import Event
from wych.core.state import Tree, grown
from wych.kernels.jit import Floats, kernel
from wych.models.protocol import Learner


@kernel()
def _fold_classes(buffer: Any, start: int, stop: int, votes: Floats, keep: float) -> None:
    records, pending = buffer.state
    for record in range(start, stop):
        total = 0.0
        for number in range(len(votes)):
            total += votes[number]
        if np.isnan(records.target[record]):
            for number in range(len(votes)):
                pending.answers[records.slot[record], number] = votes[number] / total if total else 0.0
        else:
            for number in range(len(votes)):
                votes[number] *= keep
            votes[int(records.target[record])] += records.weight[record]


@kernel()
def _fold_amounts(buffer: Any, start: int, stop: int, votes: Floats, keep: float) -> None:
    records, pending = buffer.state
    for record in range(start, stop):
        if np.isnan(records.target[record]):
            pending.answers[records.slot[record], 0] = votes[0] / votes[1]  # NaN before any label
        else:
            votes[0] = keep * votes[0] + records.weight[record] * records.target[record]
            votes[1] = keep * votes[1] + records.weight[record]


class _Baseline(Learner):
    """A weighted average of the labels: a sum for each class, or the amounts' sum and weight."""

    keep = 1.0  # the share of earlier labels that outlives a new one

    def __init__(self, *, seed: int = 0) -> None:
        self.votes = np.zeros(2 if self.task == "regression" else 0)

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        if classes:
            self.votes = grown(self.votes, (len(classes),))

    def process(self, buffer: StreamBuffer, start: int, stop: int) -> Sequence[Event]:
        fold = _fold_amounts if self.task == "regression" else _fold_classes
        fold(buffer.pinned, start, stop, self.votes, self.keep)
        return ()

    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        if self.task == "regression":
            return np.full((len(values), 1), self.votes[0] / self.votes[1] if self.votes[1] else np.nan)
        return np.tile(self.votes / (self.votes.sum() or 1.0), (len(values), 1))

    def snapshot(self) -> Tree:
        return {"votes": self.votes}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        learner = cls()
        learner.votes = np.array(tree["votes"])
        return learner


class Majority(_Baseline):
    """Answer with the most common class so far."""


class NoChange(_Baseline):
    """Answer with the class of the newest label."""

    keep = 0.0


class Mean(_Baseline):
    """Answer with the mean amount so far."""

    task = "regression"


class LastValue(_Baseline):
    """Answer with the newest amount."""

    task = "regression"
    keep = 0.0
