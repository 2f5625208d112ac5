"""The stored rows, as an expert's refit reads them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wych.kernels.hashing import hash_text
from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import padded, zeros
from wych.models.default.cache import HISTORY_WIDTH
from wych.models.default.inputs import BATCH_ROWS, Inputs, encode_stored
from wych.models.default.reservoir import importance, sample
from wych.models.default.targets import CENTRE, HIGHEST, LOWEST, MEAN_WEIGHT, UNIT, scaled_target

_PREVIEW_ROWS = 1024


class Sample(NamedTuple):
    """Rows of the reservoir, oldest first."""

    rows: Ints  # (n_rows,)
    targets: Singles  # (n_rows,) class numbers or scaled amounts
    weights: Singles  # (n_rows,) with a mean of 1; they make the sample stand for the stream


@kernel()
def _take_columns(Z: Singles, columns: Ints, out: Singles) -> None:
    for row in range(len(out)):
        for place in range(len(columns)):
            out[row, place] = Z[row, np.uint32(columns[place])]


@kernel()
def _class_independence(classes: Floats, counts: Floats) -> float:
    n_changes, n_expected = 0, float(len(classes))
    for row in range(len(classes)):
        counts[np.uint32(classes[row])] += 1
        n_changes += classes[row] != classes[max(row - 1, 0)]
    for count in counts:
        n_expected -= count * count / len(classes)
    return (n_changes + 2) / (n_expected + 2)  # Rows of one class may be a run, or beside a rare class.


@kernel()
def _amount_independence(amounts: Floats, scale: Floats) -> float:
    steps = total = squares = last = 0.0
    for row in range(len(amounts)):
        scaled = np.float64(scaled_target(scale, amounts[row])) - scaled_target(scale, amounts[0])
        steps, total, squares, last = (
            steps + (scaled - last) ** 2,
            total + scaled,
            squares + scaled**2,
            scaled,
        )
    return steps / (2 * abs(squares - total * total / len(amounts)) + 1e-9)


class TrainingSet:
    """The first `n_rows` of the reservoir, which stay as they are while a refit is under way.

    Attributes
    ----------
    n_classes : int
        0 for amounts.
    n_labels : int
        How many the stream has had.
    is_table : bool
        Whether they come from `fit`, where accuracy counts for more than time.
    """

    def __init__(
        self, inputs: Pinned[Inputs], n_rows: int, n_classes: int, n_labels: int, seed: int, is_table: bool
    ) -> None:
        self.inputs, self.n_rows, self.n_classes, self.n_labels = inputs, n_rows, n_classes, n_labels
        self.is_table, self._seed = is_table, seed

    def random(self, purpose: str) -> np.random.Generator:
        """A generator that gives the same numbers whenever this refit is run."""
        return np.random.default_rng([self._seed, self.n_labels, hash_text(purpose)])

    @cached_property
    @np.errstate(over="ignore")
    def targets(self) -> Floats:
        """Class numbers, or scaled amounts."""
        targets, scale = self.inputs.state.reservoir.targets[: self.n_rows], self.inputs.state.target_scale
        return np.clip((targets - scale[CENTRE]) / scale[UNIT], scale[LOWEST], scale[HIGHEST])

    def independence(self, n_rows: int) -> float:
        """How much the newest labels differ from row to row, against shuffled ones: near 0 for long runs."""
        targets = self.inputs.state.reservoir.targets[: self.n_rows][-n_rows:]
        if self.n_classes:
            return _class_independence(targets, np.zeros(self.n_classes))
        return _amount_independence(targets, self.inputs.state.target_scale)

    @cached_property
    def _weights_and_worth(self) -> tuple[Floats, Floats]:
        state = self.inputs.state
        weights = (state.reservoir.weights[: self.n_rows] / state.target_scale[MEAN_WEIGHT]).clip(1e-6, 1e6)
        return weights, weights * importance(self.targets, not self.n_classes)

    def sample(self, n_wanted: int) -> Sample:
        """Draw rows, with more of the rare classes and of the amounts that are far out."""
        weights, worth = self._weights_and_worth
        rows, chances = sample(worth, n_wanted, self.random("sample"))
        weights = weights[rows] / chances
        return Sample(
            rows, self.targets[rows].astype(np.float32), (weights / weights.mean()).astype(np.float32)
        )

    def batches(self, rows: Ints, with_tokens: bool = True) -> Iterator[tuple[slice, Any]]:
        """Put rows into the shared batch, some at a time. Gives their places among `rows`, and the batch."""
        for first in range(0, len(rows), BATCH_ROWS):
            part = rows[first : first + BATCH_ROWS]
            encode_stored(self.inputs, part, with_tokens)
            yield slice(first, first + len(part)), self.inputs.state.batch

    def matrix(self, rows: Ints, columns: Ints) -> Singles:
        """Some columns of `Row.z`, as (n_rows, n_columns padded to whole lanes)."""
        Z = zeros((len(rows), padded(len(columns))))
        for part, batch in self.batches(rows, with_tokens=False):
            _take_columns(batch.z, columns, Z[part])
        return Z

    @cached_property
    def preview(self) -> Singles:
        """All of `Row.z`, for some rows that are drawn as in `sample`."""
        width = self.inputs.state.batch.z.shape[1]
        return self.matrix(self.sample(_PREVIEW_ROWS).rows, np.arange(width))

    def useful(self, most: int) -> Ints:
        """At most so many varied columns, without the history features that say little of the targets."""
        Z, targets = self.preview[:, self.varied], self.sample(_PREVIEW_ROWS).targets
        wanted = (targets[:, None] == np.unique(targets)[:16]) * 1.0 if self.n_classes else targets[:, None]
        links = (((Z - Z.mean(axis=0)) / Z.std(axis=0)).T @ (wanted - wanted.mean(axis=0)) / len(Z)) ** 2
        strengths = links.sum(axis=1) / (wanted.var(axis=0).sum() + 1e-9) + (self.varied >= HISTORY_WIDTH)
        ranked = np.argsort(-strengths, kind="stable")[:most]
        return np.sort(self.varied[ranked[strengths[ranked] > 8 / len(Z)]])

    @cached_property
    def varied(self) -> Ints:
        """The columns of `Row.z` that are not constant."""
        return np.flatnonzero(self.preview.min(axis=0) < self.preview.max(axis=0))
