"""The frame of every streaming model here: answer rows as they come, and learn in blocks."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from wych.core.blas import one_blas_thread
from wych.core.buffer import OLDEST, StreamBuffer
from wych.core.layout import Layout, restore_layout, snapshot_layout
from wych.core.stage import Event
from wych.core.state import Tree, as_tree, grown
from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.models.papers.encoder import Encoder
from wych.models.protocol import Learner

MAX_ARRIVALS = 2048  # Rows answered in one go, which bounds the scratch memory.


class Block(NamedTuple):
    """Labelled rows, in the order in which their labels came."""

    values: Floats  # (n_rows, n_features) raw
    targets: Floats
    weights: Floats
    rows: Ints

    def part(self, start: int, stop: int | None = None) -> "Block":
        return Block(*(array[start:stop] for array in self))  # type: ignore[arg-type]

    def resized(self, n_rows: int, n_features: int) -> "Block":
        values, targets, weights, rows = self.part(0, n_rows)
        size = (n_rows,)
        values = grown(values, (n_rows, n_features), np.nan)
        return Block(values, grown(targets, size), grown(weights, size), grown(rows, size))


@kernel()
def _collect(
    buffer: Any, at: int, stop: int, unlearned: Block, count: int, arrivals: Ints, newest: int
) -> tuple[int, int, int, int]:
    """Walk the records until `unlearned` is full of labels, or `arrivals` of new rows' records."""
    records, values = buffer.state.records, buffer.state.pending.values
    n_arrivals = 0
    while at < stop and count < len(unlearned.rows) and n_arrivals < len(arrivals):
        slot = records.slot[at]
        newest = max(newest, records.row[at])
        if np.isnan(records.target[at]):
            arrivals[n_arrivals] = at
            n_arrivals += 1
        else:
            for feature in range(unlearned.values.shape[1]):
                unlearned.values[count, feature] = values[slot, feature]
            unlearned.targets[count], unlearned.weights[count] = records.target[at], records.weight[at]
            unlearned.rows[count] = records.row[at]
            count += 1
        at += 1
    return at, count, n_arrivals, newest


class BlockLearner(Learner):
    """A model that changes only at fixed counts of labels, so the records' splits cannot matter.

    Its first `warm_up` labels fix the scaling. While they come in, it starts afresh on all of them
    after each block, or sooner if their number has grown by a quarter, and so answers from the first on.
    """

    saved: tuple[str, ...] = ("n_labels", "newest_row", "warm", "table_end")
    """The attributes that, with the settings, the encoder and the unlearned labels, are the state."""

    warm_up: int

    def __init__(self, *, seed: int = 0) -> None:
        self.settings: Tree = {"seed": int(seed)}  # Each subclass adds its own keywords.
        self.layout: Layout = ()
        self.classes: list[Any] = []
        self.encoder = Encoder()
        self.n_labels = 0  # learned so far
        self.newest_row = -1
        self.warm = False
        self.table_end = 0  # While a table is being learned, the count of labels at its end.
        self._unlearned = Block(np.zeros((1, 0)), np.zeros(1), np.zeros(1), np.zeros(1, np.int64))
        self._count = 0

    @abstractmethod
    def _start(self, inputs: Singles, block: Block) -> None:
        """Forget everything, and learn from these rows."""

    @abstractmethod
    def _update(self, inputs: Singles, block: Block) -> Sequence[Event]:
        """Learn from one more block. It may have more inputs and classes than the last."""

    @abstractmethod
    def _publish(self) -> None:
        """Derive from the saved state the arrays that kernels read, in shapes that are safe."""

    @abstractmethod
    def _answer(self, inputs: Singles, out: Floats) -> None:
        """Write each row's answer into zeros, with the same bits in any company."""

    def _next_block_size(self) -> int:
        return self.settings["block_size"]

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        self.layout, self.classes = layout, list(classes)
        self._unlearned = self._unlearned.resized(len(self._unlearned.rows), len(layout))

    @property
    def unlearned(self) -> Block:
        return self._unlearned.part(0, self._count)

    def process(self, buffer: StreamBuffer, start: int, stop: int) -> Sequence[Event]:
        events: list[Event] = []
        while start < stop:
            arrivals = np.empty(min(stop - start, self._arrivals_allowed()), np.int64)
            start, self._count, n_arrivals, self.newest_row = _collect(
                buffer.pinned, start, stop, self._unlearned, self._count, arrivals, self.newest_row
            )
            if n_arrivals:
                events += self._arrive(buffer, arrivals[:n_arrivals])
            if self._count == len(self._unlearned.rows):
                with one_blas_thread():
                    events += self._learn()
        return events

    def _arrivals_allowed(self) -> int:
        return MAX_ARRIVALS

    def _arrive(self, buffer: StreamBuffer, arrived: Ints) -> Sequence[Event]:
        slots, answers = buffer.records.slot[arrived], buffer.pending.answers
        answers[slots] = self._answers(buffer.pending.values.take(slots, axis=0), answers.shape[1])
        return ()

    def _answers(self, values: Floats, width: int) -> Floats:
        out = np.zeros((len(values), width))
        if self.n_labels:
            self._answer(self.encoder.encode(values), out)
        elif self.task == "regression":
            out[:] = np.nan
        return out

    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        return self._answers(values, 1 if self.task == "regression" else len(self.classes))

    def _learn(self) -> Sequence[Event]:
        block = self.unlearned
        events: Sequence[Event] = ()
        if self.warm:
            self.n_labels += self._count
            self.encoder.extend(block.values, self.layout)
            events = self._update(self.encoder.encode(block.values), block)
        else:
            self.n_labels, self.warm = self._count, self._count >= self.warm_up
            self._restart(block)
        self._publish()
        due = size = self._next_block_size()
        if self.warm:
            self._count = 0
        else:
            due = min(self._count + 1 + self._count // 4, (self._count // size + 1) * size, self.warm_up)
        self._await(due)
        return events

    def _await(self, due: int) -> None:
        """Learn next when `due` labels are unlearned. A table's last block takes in what would be left."""
        left = self.table_end - self.n_labels * self.warm
        if self._count < left < due + self._next_block_size():
            due = left
        if due != len(self._unlearned.rows):
            self._unlearned = self.unlearned.resized(due, len(self.layout))

    def _restart(self, block: Block) -> None:
        self.encoder = Encoder()
        self.encoder.extend(block.values, self.layout)
        self._start(self.encoder.encode(block.values), block)

    def _random(self) -> np.random.Generator:
        """A generator for this point of the stream, so that there is no random state to save."""
        return np.random.default_rng([self.settings["seed"] % 2**64, self.n_labels])

    def begin_table(self, n_rows: int) -> None:
        self.table_end = self.n_labels * self.warm + self._count + n_rows
        if not self.warm:  # Nobody waits for the early answers.
            self._await(self.warm_up)

    def end_table(self) -> None:
        self.table_end = 0

    def snapshot(self) -> Tree:
        return {
            "settings": self.settings,
            "layout": snapshot_layout(self.layout),
            "classes": self.classes,
            "encoder": self.encoder.snapshot(),
            "pending": as_tree(self.unlearned),
            "due": len(self._unlearned.rows),
            **{name: getattr(self, name) for name in self.saved},
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        learner = cls(**tree["settings"])
        for name in cls.saved:
            setattr(learner, name, copy.deepcopy(tree[name]))
        learner.encoder = Encoder.restore(tree["encoder"])
        unlearned = copy.deepcopy(Block(**tree["pending"]))
        learner._count = len(unlearned.rows)
        learner._unlearned = unlearned.resized(tree["due"], len(tree["layout"]))
        learner.reshape(restore_layout(tree["layout"]), tree["classes"])
        if learner.n_labels:
            learner._publish()
        return learner
