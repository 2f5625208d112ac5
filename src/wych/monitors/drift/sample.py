"""A sample of past rows that is dense near the present and thin further back."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np

from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, kernel

N_RINGS = 3
_THINNING = 4  # bits: each ring keeps one in 16 of the rows that the one before it does


class Sample(NamedTuple):
    values: Floats  # (rings, size, width) raw
    rows: Ints  # (rings, size) their numbers in the stream
    counts: Ints  # (rings, size) the rows offered before each; -1 where empty


class Rows(NamedTuple):
    """Sampled rows, oldest first."""

    numbers: Ints  # (n_rows,)
    counts: Ints  # (n_rows,)
    values: Floats  # (n_rows, width)

    def between(self, first: float, stop: float = np.inf) -> Floats:
        """Give a view of the rows with these numbers."""
        return self.values[bisect_left(self.numbers, first) : bisect_left(self.numbers, stop)]


def blank_sample(n_rings: int, size: int, width: int) -> Sample:
    """`size` is a power of 2."""
    return Sample(np.full((n_rings, size, width), np.nan), *np.full((2, n_rings, size), -1))


@kernel()
def keep(sample: Any, values: Floats, row: int, count: int) -> None:
    """Offer a row, which has `count` others before it."""
    for ring in range(len(sample.rows)):
        stride, turn = 1 << ring * _THINNING, count >> ring * _THINNING
        # A row is taken at a random phase, so that the sample cannot keep step with a cycle.
        if (count - mix(turn, ring)) & stride - 1 == 0:
            place = turn & sample.rows.shape[1] - 1
            sample.rows[ring, place], sample.counts[ring, place] = row, count
            for at in range(sample.values.shape[2]):
                sample.values[ring, place, at] = values[at]


def sampled_rows(sample: Sample) -> Rows:
    order = sample.counts.argsort(axis=None, kind="stable")
    counts = sample.counts.take(order)
    places = order[counts > np.append(-1, counts[:-1])]  # A row may be in several rings.
    lines = sample.values.reshape(sample.rows.size, sample.values.shape[2])
    return Rows(sample.rows.take(places), sample.counts.take(places), lines.take(places, axis=0))
