"""Tell a column whose values return from one whose values never do."""

from collections.abc import Sequence

import numpy as np

from wych.kernels.jit import Floats, Ints

_SIZE = 1024
_RARE = 0.005  # Fewer repeats than this are accidents, such as rows sent twice.
_FIRST_VERDICT = 256


class RepeatCounter:
    """Counts how often each value came, for an even sample of a column's distinct values.

    The sample is the values with the 1,024 smallest hashes (a bottom-k sketch). It sees a value return after
    any number of rows, in fixed memory and however the rows are split.
    """

    def __init__(self, hashes: Sequence[int] = (), counts: Sequence[int] = ()) -> None:
        self.hashes: Ints = np.array(hashes, np.int64)
        self.counts: Ints = np.array(counts, np.int64)

    def add(self, values: Floats) -> None:
        """Count numbers or categories' hashes. NaN is no value."""
        bits = values[values == values].view(np.uint64)
        for _ in range(2):  # Nearby numbers differ in few bits.
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        fresh = (bits >> np.uint64(16)).astype(np.int64)
        if len(self.hashes) == _SIZE:
            fresh = fresh[fresh <= self.hashes[-1]]
        if len(fresh):
            hashes, places = np.unique(np.concatenate([self.hashes, fresh]), return_inverse=True)
            counts = np.bincount(places, np.concatenate([self.counts, np.ones(len(fresh))]))
            self.hashes, self.counts = hashes[:_SIZE], counts[:_SIZE].astype(np.int64)

    def repeats(self, presumed: bool) -> bool | None:
        """Whether the values return, or None while too few have come to overturn what is `presumed`."""
        n_values, n_returned = int(self.counts.sum()), int(np.count_nonzero(self.counts > 1))
        if not presumed:
            return n_returned >= max(3, 2 * _RARE * len(self.counts))
        if n_values < _FIRST_VERDICT:
            return None
        if n_values - len(self.counts) >= max(3, _RARE * n_values):
            return True
        return None if n_returned and n_values < _SIZE else False

    def snapshot(self) -> list[list[int]]:
        return [self.hashes.tolist(), self.counts.tolist()]
