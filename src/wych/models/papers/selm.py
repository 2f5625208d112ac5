"""S-ELM: each row's margin is measured in the subspace of the features that it has."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wych.errors import UsageError
from wych.kernels.hashing import mix
from wych.kernels.jit import Bools, Floats, Ints, kernel
from wych.models.papers.settings import auto_or, choice, number, whole
from wych.models.papers.tables import Examples, TableModel, default_gamma

MAX_ROUNDS, MAX_SWEEPS = 5, 1000
MIN_SHARE = 1e-3
MAX_KERNEL_ROWS = 5000


class Dual(NamedTuple):
    """Minimise a·K·a / 2 - a·targets + epsilon·|a| + a·(ridges·a) / 2, for a from low to high."""

    targets: Floats
    low: Floats
    high: Floats
    ridges: Floats
    epsilon: float


def hinge(signs: Floats, costs: Floats) -> Dual:
    return Dual(signs, np.minimum(signs * costs, 0), np.maximum(signs * costs, 0), np.zeros(len(signs)), 0.0)


def squared_insensitive(amounts: Floats, costs: Floats, epsilon: float) -> Dual:
    return Dual(amounts, np.full(len(amounts), -np.inf), np.full(len(amounts), np.inf), 1 / costs, epsilon)


@kernel(reorder=True)
def _descend(
    rows: Floats,
    is_kernel: bool,
    norms: Floats,
    dual: Dual,
    tolerance: float,
    order: Ints,
    a: Floats,
    total: Floats,
) -> None:
    """Dual coordinate descent, keeping `total` equal to `a @ rows`.

    A row that does not move is left out until the others have settled.
    """
    n_active = len(order)
    for sweep in range(MAX_SWEEPS):
        complete, largest, n_moved = n_active == len(order), 0.0, 0
        for place in range(n_active):
            drawn = place + mix(sweep, place) % (n_active - place)
            order[place], order[drawn] = order[drawn], order[place]
            row = order[place]
            curvature = norms[row] + dual.ridges[row]
            output = total[row] if is_kernel else 0.0
            for at in range(0 if is_kernel else len(total)):
                output += total[at] * rows[row, at]
            pull = dual.targets[row] - output + norms[row] * a[row]
            best = np.sign(pull) * max(abs(pull) - dual.epsilon, 0.0) / curvature
            step = min(max(best, dual.low[row]), dual.high[row]) - a[row] if norms[row] else 0.0
            if step != 0:
                largest = max(largest, abs(step) * curvature)
                a[row] = min(max(best, dual.low[row]), dual.high[row])
                for at in range(len(total)):
                    total[at] += step * rows[row, at]
                order[place], order[n_moved] = order[n_moved], order[place]
                n_moved += 1
        if largest < tolerance and complete:
            return
        n_active = len(order) if largest < tolerance or sweep % 10 == 9 else n_moved


def solve_dual(rows: Floats, is_kernel: bool, dual: Dual, start: Floats, tolerance: float = 1e-4) -> Floats:
    """Solve for K = `rows`, if that is a kernel matrix, or else for K = `rows @ rows.T`."""
    norms = rows.diagonal().copy() if is_kernel else np.einsum("ij,ij->i", rows, rows)
    a = start.copy()
    _descend(rows, is_kernel, norms, dual, tolerance, np.arange(len(rows)), a, a @ rows)
    return a


class SampleELM(TableModel):
    """After Gao et al. (2015), as reconstructed in the manual. See `wych.SampleELMClassifier`."""

    saved = (*TableModel.saved, "support", "coefficients", "gamma", "rounds")

    def __init__(
        self,
        *,
        seed: int = 0,
        C: float = 1.0,
        kernel: str = "linear",
        gamma: float | None = None,
        degree: int = 2,
        rounds: int | str = "auto",
        epsilon: float = 0.1,
    ) -> None:
        settings = {
            "seed": int(seed),
            "C": number("C", C, above=True),
            "kernel": choice("kernel", kernel, "linear", "rbf", "poly"),
            "gamma": None if gamma is None else number("gamma", gamma, above=True),
            "degree": whole("degree", degree, high=10),
            "rounds": auto_or(whole, "rounds", rounds),
            "epsilon": number("epsilon", epsilon),
        }
        super().__init__(settings)
        self.linear = kernel == "linear"
        self.support = np.zeros((0, 0))  # The rows on which a kernel model rests.
        self.coefficients = np.zeros((0, 0))  # A column an output: of those rows, or of the inputs if linear.
        self.gamma, self.rounds = 1.0, 1

    def _inputs(self, values: Floats) -> tuple[Floats, Bools]:
        """The rows with zeros in their gaps, and their masks. A linear model's bias is never missing."""
        bias = np.ones((len(values), int(self.linear)), bool)
        rows, masks = self.encoder.encode(values), self.encoder.observed(values)
        return np.c_[rows, bias].astype(float), np.c_[masks, bias]

    def _kernel(self, rows: Floats, others: Floats, mask: Any = True) -> Floats:
        """The kernel, less the dimensions of its feature space that involve an input outside `mask`."""
        products = (self.gamma * rows * mask) @ others.T
        if self.settings["kernel"] == "poly":
            return (products + 1) ** self.settings["degree"]
        products -= self.gamma / 2 * (rows * rows).sum(axis=1)[:, None]
        products -= self.gamma / 2 * (others * others).sum(axis=1)
        products *= 2
        return np.exp(products, out=products)

    def _squared_lengths(self, mask: Any) -> Floats:
        weights = self.coefficients
        return (self._kernel(self.support, self.support, mask) @ weights * weights).sum(axis=0)

    def shares(self, masks: Bools) -> Floats:
        """For each row and output, s: the share of the weight vector's length in the row's subspace."""
        if self.linear:
            kept, total = masks @ self.coefficients**2, (self.coefficients**2).sum(axis=0)
        else:
            distinct, mask_of = np.unique(masks, axis=0, return_inverse=True)
            kept = np.array([*map(self._squared_lengths, distinct)])[mask_of]
            total = self._squared_lengths(True)
        return np.sqrt(np.divide(kept, total, out=np.ones_like(kept), where=total > 0).clip(MIN_SHARE**2, 1))

    def _outputs(self, rows: Floats, masks: Bools) -> Floats:
        outputs = (rows if self.linear else self._kernel(rows, self.support)) @ self.coefficients
        # The first round is plain zero fill, and between two classes only the sign matters.
        if self.rounds > 1 and self.n_classes != 2:
            outputs /= self.shares(masks)
        return outputs

    def _scores(self, values: Floats) -> Floats:
        outputs = self._outputs(*self._inputs(values))
        if not self.n_classes:
            outputs[np.isnan(values).all(axis=1)] = 0
        return np.c_[-outputs, outputs] if self.n_classes == 2 else outputs

    def _run_rounds(
        self, rows: Floats, masks: Bools, targets: Floats, costs: Floats, limit: int
    ) -> Iterator[None]:
        """Solve with the rows divided by their shares, then renew the shares. Yields after each round."""
        matrix = rows if self.linear else self._kernel(rows, rows)
        duals = [
            hinge(column, costs)
            if self.n_classes
            else squared_insensitive(column, costs, self.settings["epsilon"])
            for column in targets.T.copy()
        ]
        shares, solutions = np.ones(targets.shape), np.zeros(targets.shape)
        for self.rounds in range(1, limit + 1):
            for output, (dual, share) in enumerate(zip(duals, shares.T, strict=True)):
                scaled = matrix / share[:, None] if self.linear else matrix / np.outer(share, share)
                solutions[:, output] = solve_dual(scaled, not self.linear, dual, solutions[:, output])
            if self.linear:
                self.coefficients = rows.T @ (solutions / shares)
            else:
                used = solutions.any(axis=1)
                self.support, self.coefficients = rows[used], (solutions / shares)[used]
            yield
            if self.rounds == limit or np.abs((renewed := self.shares(masks)) - shares).max() < 1e-3:
                return
            shares = renewed

    def _validated_rounds(self, rows: Floats, masks: Bools, targets: Floats, costs: Floats) -> int:
        """The shares may swing from round to round, so a quarter of the rows says when to stop."""
        held, rest = np.split(self._random().permutation(len(rows)), [len(rows) // 4])
        if masks.all() or not len(held):
            return 1
        losses = []
        for _ in self._run_rounds(rows[rest], masks[rest], targets[rest], costs[rest], MAX_ROUNDS):
            outputs, truth = self._outputs(rows[held], masks[held]), targets[held]
            if self.n_classes > 2:
                losses.append(costs[held] @ (outputs.argmax(axis=1) != truth.argmax(axis=1)))
            else:
                said = np.sign(outputs) if self.n_classes else outputs
                losses.append(costs[held] @ (said - truth)[:, 0] ** 2)
        return 1 + int(np.argmin(losses))

    def fit(self, examples: Examples) -> None:
        if not self.linear and len(examples.targets) > MAX_KERNEL_ROWS:
            raise UsageError(
                f"a kernel S-ELM takes at most {MAX_KERNEL_ROWS:,} rows, and got {len(examples.targets):,}. "
                "Use kernel='linear', or fit on a sample."
            )
        self._fix_scaling(examples)
        values, targets = examples.values(slice(None)), self._targets(examples.targets)
        if not self.n_classes:  # The model has no bias where nothing is observed, so it starts from the mean.
            mean = float(np.average(targets[:, 0], weights=examples.weights))
            self.centre, targets = self.centre + mean * self.scale, targets - mean
        empty = np.isnan(values).all(axis=1)
        used = empty if empty.all() else ~empty
        rows, masks = self._inputs(values[used])
        targets = targets[used, 1:] if self.n_classes == 2 else targets[used]
        problem = rows, masks, targets, self.settings["C"] * examples.weights[used]
        self.gamma = self.settings["gamma"] or default_gamma(rows)
        limit = self.settings["rounds"]
        for _ in self._run_rounds(*problem, self._validated_rounds(*problem) if limit == "auto" else limit):
            pass
