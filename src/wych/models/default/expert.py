"""What an expert declares, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from wych.core.state import Tree, as_tree, from_tree, grown
from wych.kernels.chain import Step
from wych.kernels.jit import Indices, Ints, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.models.default.inputs import Batch, Inputs
from wych.models.default.training import TrainingSet

Outputs = Pinned[tuple[Singles]]
"""Where an expert writes what it says of a batch, as (n_outputs, BATCH_ROWS, n_lanes)."""


class Output(NamedTuple):
    """One input of the stacker, and its prior there."""

    name: str  # under which its weight is saved
    share: float = 0.0  # of the stacker's weight as the expert wakes, if labels are too late to say
    variance: float = 0.05  # of that share


class Shape(NamedTuple):
    """The sizes that an expert's arrays must fit. They only grow."""

    n_classes: int  # 0 for amounts
    width: int  # of `Row.z`
    n_tokens: int  # the most that a row can have
    n_words: int

    @property
    def n_scores(self) -> int:
        return max(self.n_classes, 1)


class Row(NamedTuple):
    """What an expert's kernels see of one row."""

    z: Singles  # (width,) the history features, then the scaled columns, with 0 for a missing value
    tokens: Indices  # hashes of its categories and binned numbers
    common: Indices  # the numbers, from 1 and below MAX_COMMON, of those that are common
    words: Indices  # hashes of its tags and words, which are even, and of its pairs of words, which are odd
    n_classes: int  # 0 for amounts


class Expert(ABC):
    """A model whose outputs the stacker weighs.

    Its state is a named tuple of arrays, which is saved by name. Two kernels work on it:

    `predict(state, row, out)`
        Write into `out`, of shape (n_outputs, at least n_classes), a score for each class, of which
        the softmax would be its probability, or else the scaled amount in column 0.
    `learn(state, row, target, weight)`
        Learn one label, a class number or a scaled amount. It is None if the expert only refits.
    """

    name: ClassVar[str]
    outputs: ClassVar[tuple[Output, ...]]
    price: ClassVar[float]
    """The share of the loss that it must save, to be worth its time. Otherwise it sleeps."""

    first_labels: ClassVar[int] = 0
    """It is first fitted once there are so many."""

    usual_first_labels: ClassVar[float] = 0
    """On a stream it waits for so many, unless a class is rare or the short memory shows that detail pays."""

    grace: ClassVar[int] = 0
    """The labels that it needs to show its worth, during which it stays awake on a usual stream."""

    replays: ClassVar[float] = 0
    """How many stored rows `learn` is given again for each new label."""

    scratch: ClassVar[tuple[str, ...]] = ()
    """The arrays that are only working space, whose contents are not saved."""

    reads_tokens: ClassVar[bool] = True
    """Whether it looks at more of a row than `z`. Tokens are made only while such an expert is awake."""

    starts_afresh: ClassVar[bool] = True
    """Whether its state is dropped when it goes to sleep, as `refit` makes all of it again."""

    predict: ClassVar[Callable[..., None]]
    learn: ClassVar[Callable[..., None] | None] = None

    def __init__(self, shape: Shape) -> None:
        self.shape, self.asleep = shape, True
        self.adopt(self.blank(shape))

    @classmethod
    def suits(cls, shape: Shape) -> bool:
        """Whether it can serve such a stream at all."""
        return True

    @abstractmethod
    def blank(self, shape: Shape) -> Any:
        """The state of an expert that has learned nothing, and whose arrays fit `shape`."""

    @abstractmethod
    def refit(self, data: TrainingSet) -> Iterator[int] | None:
        """Learn from the stored rows, when the labels have grown by a fixed factor and on waking.

        Long work is a generator, which yields about the nanoseconds that each step took. The steps
        are spread over the next records, and only the last may change the state.
        """

    def adopt(self, state: Any) -> None:
        """Take on a new state, or one in which an array was replaced."""
        self.state, self._pinned = state, Pinned(state)

    def reshape(self, shape: Shape) -> None:
        """Pad the arrays with zeros, to be at least as large as a blank expert's."""
        self.shape = shape
        sizes = (
            tuple(map(max, old.shape, new.shape))
            for old, new in zip(self.state, self.blank(shape), strict=True)
        )
        self.adopt(self.state._make(map(grown, self.state, sizes)))

    def step(self, inputs: Pinned[Inputs], n_classes: int, out: Outputs) -> Step:
        """How it predicts or learns records, which fill the first rows of the batch."""
        return _compile_loop(type(self)), self._pinned, inputs, n_classes, out

    def relearn(self, data: TrainingSet, rows: Ints) -> None:
        """Give `learn` these stored rows, in this order."""
        process, *arguments = self.step(data.inputs, data.n_classes, _no_outputs())
        for part, _ in data.batches(rows, self.reads_tokens):
            process(*arguments, part.start, part.stop)

    def snapshot(self) -> Tree:
        tree = as_tree(self.state)
        return tree | {name: np.zeros_like(tree[name]) for name in self.scratch}

    def load(self, tree: Tree) -> None:
        """Take back what `snapshot` gave. An array may be larger than a blank expert's."""
        sizes = (
            tuple(map(max, array.shape, tree[name].shape)) for name, array in self.state._asdict().items()
        )
        self.adopt(from_tree(self.state._make(map(grown, self.state, sizes)), tree))


@kernel()
def row_of(batch: Batch, at: int, n_classes: int) -> Row:
    tokens, common = batch.tokens[at, : batch.sizes[at, 0]], batch.common[at, : batch.sizes[at, 1]]
    return Row(batch.z[at], tokens, common, batch.words[at, : batch.sizes[at, 2]], n_classes)


@kernel()
def _ignore(state: Any, row: Row, target: float, weight: float) -> None:
    pass


@cache
def _no_outputs() -> Outputs:
    return Pinned((np.zeros((0, 0, 0), np.float32),))


@cache
def _compile_loop(expert: type[Expert]) -> Callable[..., None]:
    predict: Any = expert.predict
    learn = expert.learn or _ignore

    @kernel(home=predict.py_func.__code__.co_filename)
    def process(
        pinned: Any, inputs: Pinned[Inputs], n_classes: int, outputs: Outputs, start: int, stop: int
    ) -> None:
        batch, (out,) = inputs.state.batch, outputs.state
        for at in range(stop - start):
            if np.isnan(batch.targets[at]):
                predict(pinned.state, row_of(batch, at, n_classes), out[:, at])
            else:
                learn(pinned.state, row_of(batch, at, n_classes), batch.targets[at], batch.weights[at])

    return process
