"""Ridge regression from sums, for every model that has a linear read-out."""

import numpy as np
from scipy.linalg import lapack

from wych.kernels.jit import Floats


def solve_ridge(gram: Floats, moment: Floats, ridge: float | Floats) -> Floats:
    """Solve `(gram + diag(ridge)) @ weights = moment` in float64, changing neither input.

    Reads only the lower triangle of `gram`. Where there is no ridge, or rounding has left the
    system indefinite, directions that the rows did not determine get no weight.

    >>> solve_ridge(np.eye(2), np.array([2.0, 4.0]), 1.0).round(6)
    array([1., 2.])
    """

    def system() -> Floats:
        matrix = np.array(gram, np.float64, order="C")
        matrix.flat[:: len(matrix) + 1] += ridge
        return matrix

    if np.any(ridge):
        _, weights, failed = lapack.dposv(system().T, moment, overwrite_a=True)
        if not failed:
            return np.ascontiguousarray(weights)
    values, vectors = np.linalg.eigh(system())
    # A negative eigenvalue is rounding noise, so positive ones of its size are too.
    kept = values > max(-2 * values[0], values[-1] * len(values) * np.finfo(float).eps)
    return (vectors[:, kept] / values[kept]) @ (vectors[:, kept].T @ moment)
