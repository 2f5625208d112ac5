"""The batch ELM and the kernel ELM, whose fits stream through the rows and keep only sums."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from wych.errors import UsageError
from wych.kernels.jit import Floats, Ints, Singles
from wych.models.papers.elm import nodes as layer
from wych.models.papers.elm.device import Array, Device, find_device, to_host
from wych.models.papers.elm.leave_one_out import dual_ridge, primal_ridge
from wych.models.papers.settings import auto_or, choice, number, whole
from wych.models.papers.tables import SAMPLE, Examples, TableModel, default_gamma, pieces

Piece = tuple[Singles, Floats, Floats]
"""Some rows' inputs, targets and weights."""

MAX_SHIFT = 0.02  # Of the scores, on their scale from -1 to 1, that float32 sums may cause.
HARMLESS_RIDGE = 0.005  # Rounding may rule out the ridges below this.


class Summed(TableModel):
    """A ridge regression on `width` fixed features of each row."""

    saved = (*TableModel.saved, "readout", "ridge", "sample")

    def __init__(self, *, seed: int, alpha: float | str, device: str, **others: Any) -> None:
        super().__init__(
            {"seed": int(seed), "alpha": auto_or(number, "alpha", alpha), "device": device, **others}
        )
        self.readout, self.ridge = np.zeros((0, 0)), 0.0
        self.sample: list[Any] = []  # A piece of the table, kept from `prepare` until `solve`.

    @property
    def device(self) -> Device:
        return find_device(self.settings["device"])

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def _features(self, device: Device, inputs: Singles) -> Array: ...

    def _piece(self, examples: Examples, rows: slice | Ints) -> Piece:
        inputs = self.encoder.encode(examples.values(rows))
        return inputs, self._targets(examples.targets[rows]), examples.weights[rows]

    def _pieces(self, examples: Examples, merge: bool = False) -> Iterator[Piece]:
        size = max(self.device.chunk_cells // max(self.width, self.encoder.width), 1024)
        for rows in pieces(len(examples.targets), size):
            yield self._piece(examples.merged(rows), slice(None)) if merge else self._piece(examples, rows)

    def _weighted(self, device: Device, piece: Piece) -> tuple[Array, Array]:
        inputs, targets, weights = piece
        roots = device.put(np.sqrt(weights)[:, None])
        return self._features(device, inputs) * roots, device.put(targets) * roots

    def _choose_and_solve(self, gram: Array, moment: Array) -> None:
        device, self.ridge = self.device, self.settings["alpha"]
        if self.settings["alpha"] == "auto":
            self.ridge = primal_ridge(device.xp, gram, moment, *self._weighted(device, tuple(self.sample)))
        self.readout = to_host(device.solve(gram, moment, self.ridge))

    def _scores(self, values: Floats) -> Floats:
        if self.sample:
            raise UsageError("this model has been prepared, but not solved. Call solve, or fit.")
        device, inputs = self.device, self.encoder.encode(values)
        readout, size = device.put(self.readout), max(1, device.chunk_cells // self.width)
        return np.vstack(
            [to_host(self._features(device, inputs[p]) @ readout) for p in pieces(len(inputs), size)]
        )


class ELM(Summed):
    """After Huang, Zhu and Siew (2006). See `wych.ELMClassifier`."""

    saved = (*Summed.saved, "nodes", "precision")

    def __init__(self, *, n_hidden: int, nodes: str, precision: str, **others: Any) -> None:
        super().__init__(
            n_hidden=whole("n_hidden", n_hidden, high=layer.MAX_NODES),
            nodes=choice("nodes", nodes, *layer.KINDS),
            precision=choice("precision", precision, "auto", "float64"),
            **others,
        )
        self.nodes: Singles = np.zeros((0, 0), np.float32)
        self.precision = "float64"

    @property
    def width(self) -> int:
        return self.settings["n_hidden"]

    def _features(self, device: Device, inputs: Singles) -> Array:
        return layer.outputs(device, inputs, self.nodes, "float64")

    def prepare(self, examples: Examples) -> None:
        """Fix the scaling and the nodes."""
        inputs, targets, _ = piece = self._piece(examples, self._fix_scaling(examples))
        rng, self.sample = self._random(), list(piece)
        nodes = layer.draw_nodes(self.settings["nodes"], self.width, inputs, targets, rng)
        self.nodes = layer.connect(nodes, inputs, rng)

    def sums(self, examples: Examples) -> tuple[Floats, Floats]:
        """The Gram matrix, valid in its lower triangle, and the moments. Both add up over tables."""
        gram, moment = self._sums(self._pieces(examples), "float64")
        return to_host(gram), to_host(moment)

    def solve(self, gram: Floats, moment: Floats) -> None:
        if not self.sample:
            raise UsageError("this model is solved already. Call prepare to start another fit.")
        self._choose_and_solve(self.device.put(gram), self.device.put(moment))
        self.sample = []

    def fit(self, examples: Examples) -> None:
        self.prepare(examples)
        tries_float32 = self.settings["precision"] == "auto" and len(examples.targets) > 8 * SAMPLE
        if tries_float32 and self._try_float32(examples):
            self.precision, self.sample = "float32", []
        else:  # Where float32 fails, repeated rows are the usual cause, and merging them saves time.
            self.solve(*self._sums(self._pieces(examples, merge=tries_float32), "float64"))

    def _sums(self, table: Iterable[Piece], dtype: str) -> tuple[Array, Array]:
        """Multiply within each piece in `dtype`, and add the pieces up in float64."""
        device, n_outputs = self.device, self.n_classes or 1
        gram, moment = device.zeros(self.width, self.width), device.zeros(self.width, 1 + n_outputs)
        nodes, totals = device.put(self.nodes, dtype), np.zeros(1 + n_outputs)
        for inputs, targets, weights in table:
            centred = layer.centred_outputs(device, inputs, nodes, dtype)
            weighted = np.c_[weights, targets * weights[:, None]]
            moment += centred.T @ device.put(weighted, dtype)
            totals += weighted.sum(axis=0)
            if (weights != 1).any():
                centred *= device.put(np.sqrt(weights)[:, None], dtype)
            device.add_gram(gram, centred)
        # From the sums of the centred outputs c to those of the sigmoids (c + 1) / 2.
        gram += moment[:, :1] + moment[:, 0] + float(totals[0])
        return gram / 4, (moment[:, 1:] + device.put(totals[1:])) / 2

    def _try_float32(self, examples: Examples) -> bool:
        """Fit from float32 products, at twice the speed, and say whether the solution holds.

        Repeated rows repeat their rounding errors, which then make the sums indefinite. Other errors
        add up as a random walk: scaled up from the sample's, they must barely move its scores.
        """
        device, sample, n_samples = self.device, [tuple(self.sample)], len(examples.targets) / SAMPLE
        slack = HARMLESS_RIDGE if self.settings["alpha"] == "auto" else self.settings["alpha"] / 2
        rough = self._sums(sample, "float32")
        if device.factor(rough[0], slack) is None:
            return False
        gram, moment = self._sums(self._pieces(examples), "float32")
        if device.factor(gram, slack) is None:
            return False
        self._choose_and_solve(gram, moment)
        exact = self._sums(sample, "float64")
        error = device.xp.tril(rough[0] - exact[0])
        error = (error + device.xp.tril(error, k=-1).T) @ device.put(self.readout) - (rough[1] - exact[1])
        correction = device.solve(gram, error * n_samples**0.5, self.ridge)
        shifts = to_host(self._features(device, self.sample[0]) @ correction)
        return np.sqrt(np.mean(shifts**2, axis=0)).max() < MAX_SHIFT


class KernelELM(Summed):
    """Kernel ridge regression with a Gaussian kernel. See `wych.KernelELMClassifier`."""

    saved = (*Summed.saved, "centres", "gamma")

    def __init__(self, *, gamma: float | None, max_centres: int, **others: Any) -> None:
        gamma = None if gamma is None else number("gamma", gamma, above=True)
        super().__init__(
            gamma=gamma, max_centres=whole("max_centres", max_centres, high=layer.MAX_NODES), **others
        )
        self.centres: Singles = np.zeros((0, 0), np.float32)
        self.gamma = 0.0

    @property
    def width(self) -> int:
        return len(self.centres)

    def _features(self, device: Device, inputs: Singles) -> Array:
        xp, rows, centres = device.xp, device.put(inputs), device.put(self.centres)
        exponents = rows @ (2 * self.gamma * centres.T)
        exponents -= self.gamma * xp.sum(rows * rows, axis=1)[:, None]
        exponents -= self.gamma * xp.sum(centres * centres, axis=1)
        return xp.exp(-xp.abs(exponents))  # Only rounding makes an exponent positive.

    def fit(self, examples: Examples) -> None:
        device, n_rows = self.device, len(examples.targets)
        self.sample = list(self._piece(examples, self._fix_scaling(examples)))
        self.gamma = self.settings["gamma"] or default_gamma(self.sample[0])
        chosen = np.sort(self._random().permutation(n_rows)[: self.settings["max_centres"]])
        self.centres, _, weights = piece = self._piece(examples, chosen)
        if n_rows == self.width:
            roots = device.put(np.sqrt(weights))
            kernel, targets = self._weighted(device, piece)
            kernel *= roots
            auto = self.settings["alpha"] == "auto"
            self.ridge = dual_ridge(device.xp, kernel, targets) if auto else self.settings["alpha"]
            self.readout = to_host(device.solve(kernel, targets, self.ridge) * roots[:, None])
        else:  # The reduced kernel ELM: all the rows, on their kernels with some of them.
            gram, moment = device.zeros(self.width, self.width), device.zeros(self.width, self.n_classes or 1)
            for features, targets in (self._weighted(device, piece) for piece in self._pieces(examples)):
                device.add_gram(gram, features)
                moment += features.T @ targets
            self._choose_and_solve(gram, moment)
        self.sample = []
