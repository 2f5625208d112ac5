"""How much two summed histograms differ: a window's, and that of the rows before it."""

import numpy as np

from wych.kernels.jit import Floats, Scalar, Singles, kernel
from wych.kernels.simd import LANES, bits, greater, least, load
from wych.monitors.drift.bins import MISSING, N_BINS

# A cell holds a histogram, cumulative for numbers, and then these sums.
N_PRESENT, N_REPEATS, N_BLOCKS, MEANS, RANGES = range(N_BINS, CELL_WIDTH := N_BINS + 5)

# What is compared: the histogram, the missing share, and how often a category repeats. A number that
# wanders beyond its bins is also judged in its own unit: by its step, and by how far it leaves its range.
SHAPE, GAPS, RUNS, LEAP, RANGE = range(N_ASPECTS := 5)

_LEAST_SHIFT = 0.08  # in Cohen's h
_FEWEST_VALUES = 8  # in a block, for its range to mean something


@kernel(reorder=True)
def rise(count: Scalar, total: Scalar, old_count: Scalar, old_total: Scalar) -> Scalar:
    """Give the rise of a share on a scale where its variance is 1 / total: Cohen's h, for small rises."""
    prior, two = np.float32(0.375), np.float32(2)  # Anscombe's
    up = np.sqrt((count + prior) * (abs(old_total - old_count) + prior))
    down = np.sqrt((old_count + prior) * (abs(total - count) + prior))
    return two * (up - down) / np.sqrt((total + two * prior) * (old_total + two * prior))


@kernel()
def _score(change: Scalar, total: float, old_total: float) -> float:
    """Give a rise in standard errors, or minus that if it is too small to matter."""
    score = abs(change) * np.sqrt(total * old_total / max(total + old_total, 1))
    return score if abs(change) > _LEAST_SHIFT else -score


@kernel(reorder=True)
def _shape(new: Singles, old: Singles, rises_only: bool) -> float:
    n_new, n_old = new[N_PRESENT], old[N_PRESENT]
    for at in range(N_BINS):
        change = rise(new[at], n_new, old[at], n_old)
        # When values rise, the shares below each edge fall.
        new[at] = max(-change, np.float32(0)) if rises_only else abs(change)
    new[MISSING] = 0
    # As integers, floats that are not negative keep their order.
    largest = -least(0 - greater(bits(load(new, 0)), bits(load(new, LANES))))
    return _score(np.int32(largest).view(np.float32), n_new, n_old)


@kernel()
def block_range(new: Singles, old: Singles) -> float:
    """Give the usual range of a block of numbers, and at least what is lost in rounding."""
    rounding = 1e-4 * abs(old[MEANS] / old[N_BLOCKS])
    return max(new[RANGES] / new[N_BLOCKS], old[RANGES] / old[N_BLOCKS], rounding, 1e-30)


@kernel(inline=False)
def measure(new: Singles, old: Singles, is_number: bool, rises_only: bool, sizes: Floats) -> None:
    """Write the difference in each aspect but RANGE, or NaN where it has none. Spoils both histograms."""
    for aspect in range(N_ASPECTS):
        sizes[aspect] = np.nan
    n_new, n_old = new[N_PRESENT], old[N_PRESENT]
    all_new, all_old = n_new + new[MISSING], n_old + old[MISSING]
    has_gaps = new[MISSING] + old[MISSING] > 0
    sizes[GAPS] = (
        _score(rise(new[MISSING], all_new, old[MISSING], all_old), all_new, all_old) if has_gaps else 0
    )
    if min(n_new, n_old) == 0:
        return
    sizes[SHAPE] = _shape(new, old, rises_only)
    if not is_number:
        sizes[RUNS] = _score(rise(new[N_REPEATS], n_new, old[N_REPEATS], n_old), n_new, n_old)
    elif not rises_only and min(n_new / new[N_BLOCKS], n_old / old[N_BLOCKS]) >= _FEWEST_VALUES:
        leap = abs(new[MEANS] / new[N_BLOCKS] - old[MEANS] / old[N_BLOCKS])
        # A few outliers widen a block's range more than they move its mean.
        sizes[LEAP] = leap * (leap > block_range(new, old) / 4)
