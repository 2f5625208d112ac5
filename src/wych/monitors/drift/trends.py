"""Find a ramp that has run from the start, which the windows would take for a column's habit."""

import numpy as np

from wych.kernels.jit import Floats, Ints, Singles
from wych.monitors.drift.differences import MEANS, N_BLOCKS, RANGES
from wych.monitors.drift.windows import RING

_LOWEST_LEVEL = 5  # whose cells span too long for the first turn of a daily cycle
_FINE_LEVEL = 2


def _steps(cells: Singles, level: int, n_blocks: int) -> tuple[Floats, Floats]:
    """Give the steps (RING - 1, n_watched) from each cell's mean to the next, and a block's usual range."""
    ordered = np.roll(cells[level], -(n_blocks >> level), axis=0)
    means, ranges = (ordered[:, :, at] / ordered[:, :, N_BLOCKS] for at in (MEANS, RANGES))
    return np.diff(means.astype(np.float64), axis=0), np.median(ranges, axis=0)


@np.errstate(divide="ignore", invalid="ignore")
def find_trends(cells: Singles, n_blocks: int, known: Ints) -> tuple[Ints, Ints]:
    """Give each line's direction, or 0, and the blocks for which it has climbed or sunk evenly.

    `cells` are those of `Windows`. A `known` direction holds for as long as the mean does not turn.
    """
    directions, spans = np.zeros_like(known), np.zeros_like(known)
    for level in range(_LOWEST_LEVEL, min((n_blocks // RING).bit_length(), len(cells))):
        steps, width = _steps(cells, level, n_blocks)
        step = steps.mean(axis=0)
        is_even = np.all(np.abs(steps / step - 1) < 0.5, axis=0) & (RING * abs(step) > width / 8)
        # A column that also wanders from day to day is more likely to be in a season.
        is_smooth = _steps(cells, _FINE_LEVEL, n_blocks)[0].std(axis=0) < width / 10
        # A counter's blocks span no more than it advances in them, and it is meant to climb.
        is_counter = width < 2 * abs(step) / (1 << level)
        found = (is_even & is_smooth & ~is_counter) | np.all(steps * known > 0, axis=0)
        directions[found], spans[found] = np.sign(step[found]), RING << level
    return directions, spans
