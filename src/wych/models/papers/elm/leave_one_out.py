"""Choose a ridge by the leave-one-out error, which one eigendecomposition gives for every candidate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wych.models.papers.elm.device import Array

RIDGES = np.logspace(-5, 3, 17).tolist()


def _best(xp: Any, eigenvalues: Array, residuals: Callable[[Array], Array]) -> float:
    """`residuals` takes 1 / (eigenvalues + ridge). A ridge must outweigh the rounding noise."""
    noise = max(-4 * float(eigenvalues[0]), 1e-14 * float(eigenvalues[-1]))
    ridges = [ridge for ridge in RIDGES if ridge > noise] or [noise]
    return min(ridges, key=lambda ridge: float(xp.sum(residuals(1 / (eigenvalues + ridge)) ** 2)))


def primal_ridge(xp: Any, gram: Array, moment: Array, hidden: Array, targets: Array) -> float:
    """Leave out each of these rows in turn. They are some or all of those in the sums."""
    eigenvalues, axes = xp.linalg.eigh(gram)
    rows, moment = hidden @ axes, axes.T @ moment
    squares = rows * rows

    def residuals(inverse: Array) -> Array:
        return (targets - rows @ (moment * inverse[:, None])) / (1 - squares @ inverse)[:, None]

    return _best(xp, eigenvalues, residuals)


def dual_ridge(xp: Any, kernel: Array, targets: Array) -> float:
    eigenvalues, axes = xp.linalg.eigh(kernel)
    moment, squares = axes.T @ targets, axes * axes

    def residuals(inverse: Array) -> Array:
        return axes @ (moment * inverse[:, None]) / (squares @ inverse)[:, None]

    return _best(xp, eigenvalues, residuals)
