"""Ridge regression on the unsquashed numbers, which follows a trend beyond the range seen so far."""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Singles, kernel
from wych.kernels.ridge import solve_ridge
from wych.kernels.scales import unsquash, unsquash_lanes
from wych.kernels.simd import LANES, if_less, load, splat, total, zeros
from wych.models.default.cache import HISTORY_WIDTH
from wych.models.default.expert import Expert, Output, Row, Shape
from wych.models.default.training import TrainingSet

_ROWS, _TABLE_ROWS = 4096, 16_384
_RIDGE = 1e-4  # of each column's variance
_REACH = 3.0  # times a column's range, past which its value is taken for garbage


class State(NamedTuple):
    weights: Singles  # (width,)
    means: Singles  # (width,)
    reaches: Singles  # (width,) squared
    intercept: Singles  # (1,)


@kernel()
def _predict(state: State, row: Row, out: Singles) -> None:
    sums = splat(0.0)
    for first in range(0, len(row.z), LANES):
        values = load(row.z, first) if first < HISTORY_WIDTH else unsquash_lanes(load(row.z, first))
        values -= load(state.means, first)
        sums += if_less(values * values, load(state.reaches, first), values, 0.0) * load(state.weights, first)
    out[0, 0] = state.intercept[0] + total(sums)


class Trend(Expert):
    name = "trend"
    outputs = (Output("trend"),)
    price = 0.0
    first_labels = 256
    reads_tokens = False
    predict = staticmethod(_predict)

    @classmethod
    def suits(cls, shape: Shape) -> bool:
        return not shape.n_classes and shape.width <= 512

    def blank(self, shape: Shape) -> State:
        return State(zeros(shape.width), zeros(shape.width), zeros(shape.width), zeros(1))

    def refit(self, data: TrainingSet) -> None:
        rows, targets, weights = data.sample(_TABLE_ROWS if data.is_table else _ROWS)
        columns, state = data.varied, self.blank(self.shape)
        if not len(columns):
            return
        X = data.matrix(rows, columns)[:, : len(columns)]
        squashed = X[:, np.searchsorted(columns, HISTORY_WIDTH) :]
        squashed[:] = unsquash(squashed)
        ordered = np.sort(X[:: len(X) // 2048 + 1].T.copy())
        low, middle, high = ordered[
            :, np.rint(np.array([0.001, 0.5, 0.999]) * (ordered.shape[1] - 1)).astype(int)
        ].T
        reaches = (_REACH + 0.5) * (high - low)
        X -= middle
        X *= np.abs(X) < reaches
        means, mean, roots = weights @ X / len(X), weights @ targets / len(X), np.sqrt(weights)
        X -= means
        X *= roots[:, None]
        targets = (targets - mean) * roots
        gram, moment = (X.T @ X).astype(np.float64), (X.T @ targets).astype(np.float64)
        variances = gram.diagonal() / len(X) + 1e-9
        first = solve_ridge(gram, moment, variances * (_RIDGE * len(X) + 1))
        explained = max(float(first @ moment / (targets @ targets + 1e-9)) - len(columns) / len(X), 1e-4)
        noise = max(1 - explained, 0) / explained * len(columns)
        slopes = solve_ridge(gram, moment, variances * (_RIDGE * len(X) + noise))
        state.weights[columns], state.means[columns], state.reaches[columns] = slopes, middle, reaches**2
        state.intercept[0] = mean - means @ slopes
        self.adopt(state)
