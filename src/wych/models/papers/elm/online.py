"""OS-ELM, alone or as an ensemble, in the form that keeps sums and solves them."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wych.core.blas import one_blas_thread
from wych.core.buffer import OLDEST
from wych.core.stage import Event
from wych.core.state import Tree, grown
from wych.kernels.jit import Floats, Singles
from wych.kernels.simd import padded
from wych.models.papers.blocks import Block, BlockLearner
from wych.models.papers.elm import nodes as layer
from wych.models.papers.elm.answers import add_scores, to_shares
from wych.models.papers.elm.device import Array, Device, find_device, to_host
from wych.models.papers.encoder import amount_scaling, scale_amounts
from wych.models.papers.settings import choice, number, whole

WARM_UP = 1000


class Committee(BlockLearner):
    """OS-ELMs with hidden layers of their own, fitted to targets of 0 and 1.

    These rank the classes as the papers' -1 and 1 do, and a late class starts from a column of zeros.
    """

    saved = (*BlockLearner.saved, "nodes", "gram", "moment", "readouts", "votes")
    hard_votes = False
    n_members = 1

    def __init__(
        self, *, n_hidden: int = 100, alpha: float = 0.01, nodes: str = "data", **others: Any
    ) -> None:
        super().__init__(**others)
        self.n_hidden = whole("n_hidden", n_hidden, high=layer.MAX_NODES)
        self.settings.update(
            n_hidden=self.n_hidden, alpha=number("alpha", alpha), nodes=choice("nodes", nodes, *layer.KINDS)
        )
        self.nodes: Singles = np.zeros((0, 0), np.float32)  # (1 + n_inputs, n_members * n_hidden)
        self.gram: Array = np.zeros((0, 0, 0))  # (n_members, n_hidden, n_hidden)
        self.moment: Array = np.zeros((0, 0, 0))  # (n_members, n_hidden, n_outputs)
        self.readouts = np.zeros((0, 0, 0))  # (n_members, n_outputs, n_hidden), the papers' β
        self.votes = np.ones(1)

    def _enlist(self, n_members: int) -> None:
        most = min(1000, (layer.MAX_NODES // self.n_hidden) ** 2)  # Their Gram matrices must fit in memory.
        self.n_members = self.settings["n_members"] = whole("n_members", n_members, high=most)
        self.votes = np.full(self.n_members, 1 / self.n_members)

    @cached_property
    def device(self) -> Device:
        return find_device(self.settings.get("device", "cpu"))

    def _targets(self, block: Block) -> Floats:
        return (block.targets[:, None] == np.arange(len(self.classes))).astype(float)

    def _draw(self, inputs: Singles, targets: Floats, rng: np.random.Generator) -> Singles:
        return layer.draw_nodes(self.settings["nodes"], self.n_members * self.n_hidden, inputs, targets, rng)

    def _start(self, inputs: Singles, block: Block) -> None:
        rng, targets = self._random(), self._targets(block)
        self.nodes = layer.connect(self._draw(inputs, targets, rng), inputs, rng)
        self.gram = self.device.zeros(self.n_members, self.n_hidden, self.n_hidden)
        self.moment = self.device.zeros(self.n_members, self.n_hidden, 0)
        self.readouts = np.zeros((self.n_members, 0, self.n_hidden))
        self._learn_first(*self._prepare(inputs, block), block.weights)

    def _prepare(self, inputs: Singles, block: Block) -> tuple[list[Array], Floats]:
        """Make room for new inputs and classes, and give each member's hidden outputs and the targets."""
        if len(self.nodes) <= inputs.shape[1]:
            self.nodes = layer.connect(self.nodes, inputs, self._random())
        targets = self._targets(block)
        if self.moment.shape[2] < targets.shape[1]:
            self.moment = grown(to_host(self.moment), (self.n_members, self.n_hidden, targets.shape[1]))
            self.readouts = grown(self.readouts, (self.n_members, targets.shape[1], self.n_hidden))
        self.gram, self.moment = self.device.put(self.gram), self.device.put(self.moment)
        layers = (self.nodes[:, m * self.n_hidden :][:, : self.n_hidden] for m in range(self.n_members))
        return [layer.outputs(self.device, inputs, nodes, "float32") for nodes in layers], targets

    def _learn_member(self, member: int, hidden: Array, targets: Floats, weights: Floats) -> None:
        device = self.device
        if (weights != 1).any():
            roots = np.sqrt(weights)[:, None]
            hidden, targets = hidden * device.put(roots), targets * roots
        device.add_gram(self.gram[member], hidden)
        self.moment[member] += hidden.T @ device.put(targets)
        readout = device.solve(self.gram[member], self.moment[member], self.settings["alpha"])
        self.readouts[member] = to_host(readout).T

    def _learn_all(self, hidden: list[Array], targets: Floats, weights: Floats) -> None:
        for member in range(self.n_members):
            self._learn_member(member, hidden[member], targets, weights)

    def _learn_first(self, hidden: list[Array], targets: Floats, weights: Floats) -> None:
        self._learn_all(hidden, targets, weights)

    def _publish(self) -> None:
        n_outputs = min(self.readouts.shape[1], len(self.classes) or 1)
        self.nodes = grown(self.nodes, (1 + self.encoder.width, self.n_members * self.n_hidden))
        self.readouts = grown(self.readouts, (self.n_members, n_outputs, self.n_hidden))
        self.votes = grown(self.votes, (self.n_members,))

    def _score(self, inputs: Singles, out: Floats) -> None:
        hidden = np.zeros(padded(self.nodes.shape[1]), np.float32)
        add_scores(inputs, self.nodes, self.readouts, self.votes, self.hard_votes, hidden, out)

    def _answer(self, inputs: Singles, out: Floats) -> None:
        self._score(inputs, out)
        to_shares(out, self.readouts.shape[1])

    def snapshot(self) -> Tree:
        return super().snapshot() | {"gram": to_host(self.gram), "moment": to_host(self.moment)}


class Sequential(Committee):
    """Members that all learn every block alike, and may forget."""

    warm_up = WARM_UP

    def __init__(
        self, *, half_life: float | None = None, block_size: int | None = None, **others: Any
    ) -> None:
        super().__init__(**others)
        self.settings.update(
            half_life=None if half_life is None else number("half_life", half_life, 1),
            block_size=None if block_size is None else whole("block_size", block_size),
        )
        self._settled: tuple[tuple[int, ...], Sequential] | None = None

    def _next_block_size(self) -> int:
        # A block that is a small share of what the model remembers barely moves the solution.
        memory = min(max(self.n_labels, WARM_UP), self.settings["half_life"] or math.inf)
        return self.settings["block_size"] or min(math.ceil(memory / 16), max(512, 4 * self.n_hidden))

    def _update(self, inputs: Singles, block: Block) -> Sequence[Event]:
        hidden, targets = self._prepare(inputs, block)
        if self.settings["half_life"] and not self.table_end:
            fade = 2 ** (-len(inputs) / self.settings["half_life"])
            self.gram *= fade
            self.moment *= fade
        self._learn_all(hidden, targets, block.weights)
        return ()

    def settled(self) -> "Sequential":
        """The model as it would be if the block ended here. This one stays as it is."""
        if self._count == (0 if self.warm else self.n_labels):
            return self
        progress = (self.n_labels, self._count, len(self.layout), len(self.classes))
        if self._settled is None or self._settled[0] != progress:
            twin = copy.copy(self)  # Goes through a snapshot, so nothing is shared.
            with one_blas_thread():
                twin._learn()
            self._settled = (progress, twin)
        return self._settled[1]

    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        return BlockLearner.answer(self.settled() if age == OLDEST else self, values)


class OSELM(Sequential):
    """The online sequential ELM of Liang et al. (2006). See `wych.OSELMClassifier`."""

    def __init__(self, *, device: str = "cpu", **others: Any) -> None:
        super().__init__(**others)
        self.settings["device"] = device


class EOSELM(Sequential):
    """The mean of several OS-ELMs, after Lan, Soh and Huang (2009). See `wych.EOSELMClassifier`."""

    def __init__(self, *, n_members: int = 10, **others: Any) -> None:
        super().__init__(**others)
        self._enlist(n_members)


class OSELMRegression(OSELM):
    """OS-ELM on scaled amounts."""

    task = "regression"
    saved = (*OSELM.saved, "centre", "scale")
    centre, scale = 0.0, 1.0

    def _targets(self, block: Block) -> Floats:
        return scale_amounts(block.targets, self.centre, self.scale)

    def _start(self, inputs: Singles, block: Block) -> None:
        self.centre, self.scale = amount_scaling(block.targets)
        super()._start(inputs, block)

    def _answer(self, inputs: Singles, out: Floats) -> None:
        self._score(inputs, out)
        out[:] = out[:, :1] * self.scale + self.centre
