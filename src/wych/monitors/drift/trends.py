"""Find a ramp that has run from the start, which the windows would take for a column's habit."""

import numpy as np

from wych.kernels.jit import Ints, Singles, kernel
from wych.monitors.drift.differences import MEANS, N_BLOCKS, RANGES
from wych.monitors.drift.windows import RING

_LOWEST_LEVEL = 5  # whose cells span too long for the first turn of a daily cycle
_FINE_LEVEL = 2


@kernel()
def _steps(ring: Singles, line: int, oldest: int) -> tuple[float, float, float, float]:
    """Give the mean, the standard deviation and the extremes of the steps from a cell's mean to the next."""
    mean = square = 0.0
    lowest, highest = np.inf, -np.inf
    for cell in range(oldest + 1, oldest + RING):
        old, new = ring[(cell - 1) % RING, line], ring[cell % RING, line]
        step = np.float64(new[MEANS] / new[N_BLOCKS]) - old[MEANS] / old[N_BLOCKS]
        mean, square = mean + step / (RING - 1), square + step**2 / (RING - 1)
        lowest, highest = min(lowest, step), max(highest, step)
    return mean, np.sqrt(abs(square - mean**2)), lowest, highest


@kernel()
def _usual_range(ring: Singles, line: int) -> float:
    """Give the range of a block, as a median over the cells."""
    median = 0.0
    for cell in ring:
        width, n_below = cell[line, RANGES] / cell[line, N_BLOCKS], 0
        for other in ring:
            n_below += other[line, RANGES] / other[line, N_BLOCKS] < width
        median = max(median, width) if n_below < RING // 2 else median
    return median


@kernel()
def find_trends(cells: Singles, n_blocks: int, known: Ints, directions: Ints, spans: Ints) -> None:
    """Where a line has climbed or sunk evenly, write its direction, and for how many blocks it has.

    `cells` are those of `Windows`. A `known` direction holds for as long as the mean does not turn.
    """
    for level in range(_LOWEST_LEVEL, len(cells)):
        for line in range(len(known) if n_blocks >= RING << level else 0):
            step, _, lowest, highest = _steps(cells[level], line, n_blocks >> level)
            goes_on = step * known[line] > 0 and lowest * highest > 0
            if not goes_on and not max(highest - step, step - lowest) < abs(step) / 2:
                continue
            width = _usual_range(cells[level], line)
            # A column that also wanders from day to day is more likely to be in a season.
            is_smooth = _steps(cells[_FINE_LEVEL], line, n_blocks >> _FINE_LEVEL)[1] < width / 10
            # A counter's blocks span no more than it advances in them, and it is meant to climb.
            is_counter = width < 2 * abs(step) / (1 << level)
            if goes_on or (RING * abs(step) > width / 8 and is_smooth and not is_counter):
                directions[line], spans[line] = np.sign(step), RING << level
