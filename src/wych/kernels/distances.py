"""Distances from one row to many."""

from wych.kernels.jit import Singles, kernel
from wych.kernels.simd import LANES, load, splat, store


@kernel()
def squared_distances(columns: Singles, query: Singles, start: int, stop: int, out: Singles) -> None:
    """Fill `out[: stop - start]` with the squared distances from `query` to those stored rows.

    `columns` is (n_dims, capacity). Its capacity, that of `out`, and `start` are multiples of 16.
    """
    first = start
    while first + 3 * LANES < stop:  # Four sums at once, since each step of one must wait for the last.
        a = b = c = d = splat(0.0)
        for dim in range(len(columns)):
            line, own = columns[dim, first:], query[dim]
            e, f = load(line, 0) - own, load(line, LANES) - own
            g, h = load(line, 2 * LANES) - own, load(line, 3 * LANES) - own
            a, b, c, d = a + e * e, b + f * f, c + g * g, d + h * h
        for sums in (a, b, c, d):
            store(out, first - start, sums)
            first += LANES
    for rest in range(first, stop, LANES):
        a = splat(0.0)
        for dim in range(len(columns)):
            e = load(columns, (dim, rest)) - query[dim]
            a += e * e
        store(out, rest - start, a)
