"""An ensemble whose members each store one labelled chunk, and vote by its nearest rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wych.core.stage import Event
from wych.core.state import Tree, grown
from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.models.papers.blocks import Block, BlockLearner
from wych.models.papers.settings import flag, whole

STRIDE = 32  # Distances that one vector comparison can rule out together.


@kernel(reorder=True)
def _rank(row: Singles, store: Singles, ranks: Singles) -> None:
    """Give ‖s‖² - 2 s·row for each stored s, which orders them as their distances do.

    In this form the row's zeros cost nothing, and most inputs of a wide row are zeros. On
    Covertype that is three times as fast as `kernels.distances`.
    """
    for at in range(len(ranks)):
        ranks[at] = store[0, at]
    for column in range(len(row)):
        value = row[column] * np.float32(-2)
        if value != 0:
            for at in range(len(ranks)):
                ranks[at] += value * store[column + 1, at]


@kernel()
def _choose(
    inputs: Singles, store: Singles, labels: Ints, ranks: Singles, best: Singles, found: Ints, out: Ints
) -> None:
    """Give the commonest label among each row's `len(best)` nearest. A tie goes to the nearer."""
    last = len(best) - 1
    for row in range(len(inputs)):
        _rank(inputs[row], store, ranks)
        for place in range(len(best)):
            best[place], found[place] = np.inf, labels[0]
        for start in range(0, len(ranks), STRIDE):
            stretch, worst, any_nearer = ranks[start : start + STRIDE], best[last], False
            for at in range(STRIDE):
                any_nearer |= stretch[at] < worst
            for at in range(STRIDE if any_nearer else 0):
                if stretch[at] < best[last]:
                    place = last
                    while place and stretch[at] < best[place - 1]:
                        best[place], found[place] = best[place - 1], found[place - 1]
                        place -= 1
                    best[place], found[place] = stretch[at], labels[start + at]
        most = 0
        for label in found:
            count = 0
            for other in found:
                count += other == label
            if count > most:
                most, out[row] = count, label


def widened(rows: Singles, width: int) -> Singles:
    """Add the inputs that have appeared since, which were 0 in these rows."""
    return grown(rows, (len(rows), width))


class ChunkEnsemble(BlockLearner):
    """A new chunk replaces the member that predicts it worst."""

    saved = (*BlockLearner.saved, "members")

    def __init__(
        self,
        *,
        chunk_size: int = 500,
        n_members: int = 3,
        n_neighbors: int = 5,
        warm_up: int = 2,
        **others: Any,
    ) -> None:
        super().__init__(**others)
        self.chunk_size = whole("chunk_size", chunk_size, high=100_000)
        self.settings.update(
            chunk_size=self.chunk_size,
            n_members=whole("n_members", n_members, high=1000),
            n_neighbors=whole("n_neighbors", n_neighbors, high=1000),
            warm_up=whole("warm_up", warm_up, high=1000),
        )
        self.warm_up = self.chunk_size * self.settings["warm_up"]
        self.members: list[Tree] = []  # Oldest first.

    def _next_block_size(self) -> int:
        return self.chunk_size

    def _member(self, inputs: Singles, labels: Ints) -> Tree:
        return {"inputs": inputs, "labels": labels}

    def _start(self, inputs: Singles, block: Block) -> None:
        n_chunks = max(1, len(inputs) // self.chunk_size)
        chunks = zip(*(np.array_split(a, n_chunks) for a in (inputs, block.targets.astype(int))), strict=True)
        self.members = [self._member(*chunk) for chunk in chunks][-self.settings["n_members"] :]

    def _update(self, inputs: Singles, block: Block) -> Sequence[Event]:
        labels = block.targets.astype(int)
        if len(self.members) == self.settings["n_members"]:
            if len(self._stores[0][0]) <= inputs.shape[1]:
                self._publish()
            del self.members[np.argmin((self._choices(inputs) == labels) @ block.weights)]
        self.members.append(self._member(inputs, labels))
        return ()

    def _publish(self) -> None:
        self._stores = []
        for member in self.members:
            inputs = member["inputs"] = widened(member["inputs"], self.encoder.width)
            size = -(-len(inputs) // STRIDE) * STRIDE
            store = np.zeros((1 + self.encoder.width, size), np.float32)
            store[0] = grown(np.einsum("ij,ij->i", inputs, inputs), (size,), np.inf)
            store[1:, : len(inputs)] = inputs.T
            self._stores.append((store, grown(member["labels"], (size,))))

    def _choices(self, inputs: Singles) -> Ints:
        """Each member's class for each row."""
        choices = np.empty((len(self.members), len(inputs)), np.int64)
        for member, (store, labels), out in zip(self.members, self._stores, choices, strict=True):
            k = min(self.settings["n_neighbors"], len(member["labels"]))
            scratch = np.empty(len(labels), np.float32), np.empty(k, np.float32), np.empty(k, np.int64)
            _choose(inputs, store, labels, *scratch, out)
        return choices

    def _answer(self, inputs: Singles, out: Floats) -> None:
        votes = 1 + 1e-6 * 0.5 ** np.arange(len(self.members))[::-1]  # A tie goes to the newest.
        np.add.at(out, (np.arange(len(inputs)), self._choices(inputs)), votes[:, None] / votes.sum())


class ChunkKNN(ChunkEnsemble):
    """See `wych.ChunkKNNClassifier`."""

    def __init__(self, *, static: bool = False, **others: Any) -> None:
        super().__init__(**others)
        self.settings["static"] = flag("static", static)
        if static:  # The warm-up is then the one chunk.
            self.chunk_size = self.warm_up

    def _update(self, inputs: Singles, block: Block) -> Sequence[Event]:
        return () if self.settings["static"] else super()._update(inputs, block)
