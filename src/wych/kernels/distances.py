"""Distances from one row to many, and the nearest few of them."""

import numpy as np
from numpy.typing import NDArray

from wych.kernels.jit import Singles, kernel
from wych.kernels.lanes import LANES, load, splat, store


@kernel()
def squared_distances(columns: Singles, query: Singles, n_rows: int, out: Singles) -> None:
    """Fill `out[:n_rows]` with the squared distances from `query` to the first stored rows.

    `columns` is (n_dims, capacity). Its capacity and that of `out` are multiples of 16.
    """
    for first in range(0, n_rows, LANES):
        sums = splat(0.0)
        for dim in range(columns.shape[0]):
            gap = load(columns, (dim, first)) - query[dim]
            sums += gap * gap
        store(out, first, sums)


@kernel()
def select_nearest(distances: Singles, n_rows: int, nearest: NDArray[np.int64]) -> int:
    """Fill `nearest` with the places of the smallest distances, in order, and return their number.

    Ties go to the earlier place. Infinite distances are passed over.
    """
    found, bar = 0, np.float32(np.inf)
    for row in range(n_rows):
        if distances[row] < bar:
            place = min(found, len(nearest) - 1)
            while place > 0 and distances[nearest[place - 1]] > distances[row]:
                nearest[place] = nearest[place - 1]
                place -= 1
            nearest[place] = row
            found = min(found + 1, len(nearest))
            if found == len(nearest):
                bar = distances[nearest[found - 1]]
    return found
