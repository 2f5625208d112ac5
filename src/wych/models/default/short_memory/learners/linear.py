"""Learners that add up weights: over the columns, over a forest's nodes, or over categories.

All learn by gradient steps on a softmax, or on a clipped squared error for amounts.
"""

from typing import NamedTuple

from wych.kernels.jit import Indices, Ints, Singles, kernel
from wych.kernels.losses import negative_gradient
from wych.kernels.simd import (
    LANES,
    convert,
    greater,
    if_less,
    load,
    padded,
    ramp,
    root,
    splat,
    store,
    total,
    zeros,
)
from wych.kernels.trees import Targets

_FIT_RATE = 0.3
_FIT_SHRINK = 1e-4
_START_ENERGY = 1.0
_ENERGY_FADE = 0.002
_NEGLIGIBLE = 2e-3
_AMOUNT_GAIN = 0.3


class Linear(NamedTuple):
    weights: Singles  # (n_outputs, width)
    energy: Singles  # (n_outputs, width) AdaGrad's sums of squared gradients, slowly forgotten


def blank_linear(n_outputs: int, width: int) -> Linear:
    return Linear(zeros((n_outputs, width)), zeros((n_outputs, width)))


@kernel()
def linear_scores(weights: Singles, z: Singles, n_outputs: int, scores: Singles) -> None:
    for output in range(n_outputs):
        sums = splat(0.0)
        for first in range(0, weights.shape[1], LANES):
            sums += load(weights, (output, first)) * load(z, first)
        scores[output] = total(sums)


@kernel()
def shortfalls(
    scores: Singles, n_outputs: int, target: float, weight: float, amounts: bool, out: Singles
) -> None:
    """The negative gradient of the loss. For an amount it is clipped, as that of the absolute error is."""
    if amounts:
        error = min(max(target - scores[0], -1), 1) * weight * _AMOUNT_GAIN
        store(out, 0, if_less(convert(ramp()), 1.0, error, 0.0))
    else:
        negative_gradient(scores, n_outputs, target, weight, out)


@kernel()
def linear_learns(
    linear: Linear, z: Singles, n_outputs: int, shortfall: Singles, rate: float, kept: float
) -> None:
    for output in range(n_outputs):
        if abs(shortfall[output]) > _NEGLIGIBLE:
            for first in range(0, linear.weights.shape[1], LANES):
                place = (output, first)
                step = load(z, first) * shortfall[output]
                energy = greater(load(linear.energy, place) * (1 - _ENERGY_FADE) + step * step, 1e-12)
                store(linear.energy, place, energy)
                moved = load(linear.weights, place) + step * rate / root(energy + _START_ENERGY)
                store(linear.weights, place, moved * kept)


@kernel()
def _descend(
    linear: Linear, Z: Singles, targets: Targets, order: Ints, amounts: bool, scores: Singles
) -> None:
    n_outputs = len(linear.weights)
    for step in range(len(order)):
        row, rate = order[step], _FIT_RATE * (1 - step / len(order))
        linear_scores(linear.weights, Z[row], n_outputs, scores)
        shortfalls(scores, n_outputs, targets.values[row], 1.0, amounts, scores)
        linear_learns(linear, Z[row], n_outputs, scores, rate, 1 - rate * _FIT_SHRINK)


def fit_linear(Z: Singles, targets: Targets, n_classes: int, width: int, order: Ints) -> Linear:
    """Fit on the first `width` columns, visiting rows in `order` with a rate that falls to 0."""
    linear = blank_linear(max(n_classes, 1), width)
    _descend(linear, Z, targets, order, n_classes == 0, zeros(padded(n_classes)))
    return linear


def blank_table(n_lines: int, n_outputs: int) -> Singles:
    """A table of weights, with spare lines as lanes run past the end of a line."""
    return zeros((n_lines + LANES, n_outputs))


@kernel()
def table_scores(table: Singles, keys: Indices, n_outputs: int, scores: Singles) -> None:
    """Add up the lines that `keys` name. The number of lines is a power of two."""
    wrap = len(table) - LANES - 1
    for first in range(0, n_outputs, LANES):
        sums = splat(0.0)
        for key in keys:
            sums += load(table, (key & wrap, first))
        store(scores, first, sums)


@kernel()
def table_learns(table: Singles, keys: Indices, n_outputs: int, shortfall: Singles, rate: float) -> None:
    wrap = len(table) - LANES - 1
    for first in range(0, n_outputs, LANES):
        steps = load(shortfall, first)
        if total(steps * steps) > _NEGLIGIBLE**2:
            steps *= rate
            for key in keys:
                store(table, (key & wrap, first), load(table, (key & wrap, first)) + steps)
