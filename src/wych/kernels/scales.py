"""Centres and scales that no outlier can move."""

from typing import Any

import numpy as np

from wych.kernels.jit import Floats, Ints, kernel
from wych.kernels.simd import Lanes, exp, greater, if_less, log, root

ABSURD = 1e10  # scales from the centre, past which a number counts as missing

_SCALE = 1.48  # makes a median deviation a standard one, for normal data
_MOST_DEPARTURES = 31


@kernel()
def _scales_of_sorted(ordered: Floats, centres: Floats, scales: Floats) -> None:
    """Where a centre is NaN, take the line's median. Walk outwards from it to the median deviation."""
    for at in range(len(ordered)):
        line, end = ordered[at], ordered.shape[1]
        while end and np.isnan(line[end - 1]):
            end -= 1
        if end and np.isnan(centres[at]):
            centres[at] = line[(end - 1) // 2]
        centre, n_below, n_above = centres[at], 0, 0
        rounding = 1e-13 * abs(centre) + 1e-300
        for place in range(end):
            n_below += centre - line[place] > rounding
            n_above += line[place] - centre > rounding
        below, above, deviation = n_below - 1, end - n_above, np.nan
        for _ in range((n_below + n_above + 1) // 2):
            down = centre - line[below] if below >= 0 else np.inf
            up = line[above] - centre if above < end else np.inf
            goes_down = above == end or down < up
            below, above, deviation = below - goes_down, above + (not goes_down), min(down, up)
        scales[at] = deviation * _SCALE


def _around(centres: Floats, lines: Floats) -> tuple[Floats, Floats]:
    ordered, scales = np.array(lines, np.float64, order="C"), np.empty(len(lines))
    ordered.sort()
    _scales_of_sorted(ordered, centres, scales)
    return centres, scales


def robust_scales(lines: Floats) -> tuple[Floats, Floats]:
    """The median of each line, and the median of its deviations that are not 0. NaN where there is none.

    >>> robust_scales(np.array([[5, 5, 5, 6, 1e9, np.nan]]))
    (array([5.]), array([1.48]))
    """
    return _around(np.full(len(lines), np.nan), lines)


@kernel()
def _find_departures(values: Floats, columns: Ints, centres: Floats, counts: Ints, found: Floats) -> None:
    for row in range(len(values) - 1, -1, -1):
        for at in range(len(columns)):
            cell = values[row, columns[at]]
            if cell != centres[at] and cell == cell and counts[at] < found.shape[1]:
                centres[at] = cell if np.isnan(centres[at]) else centres[at]
                found[at, counts[at]] = cell
                counts[at] += 1


def rare_scales(values: Floats, columns: Ints, centres: Floats) -> tuple[Floats, Floats]:
    """Scale nearly constant or empty columns by the newest cells that depart from their `centres`."""
    found, centres = np.full((len(columns), _MOST_DEPARTURES), np.nan), centres.copy()
    _find_departures(values, columns, centres, np.zeros(len(columns), np.int64), found)
    return _around(centres, found)


def column_scales(values: Floats, columns: Ints, sample: Floats) -> tuple[Ints, Floats, Floats]:
    """Those `columns` that vary, with their centres and inverse scales. `sample` is some of `values`."""
    centres, scales = robust_scales(sample[:, columns].T)
    if len(sample) < len(values) and len(flat := np.flatnonzero(np.isnan(scales))):
        centres[flat], scales[flat] = rare_scales(values, columns[flat], centres[flat])
    varied = np.isfinite(scales)
    return columns[varied], centres[varied], 1 / scales[varied]


def are_whole(cells: Floats) -> Any:
    """Tell for each column, or for the one given, whether it holds only whole numbers and NaN."""
    return ~(cells > np.floor(cells)).any(axis=0)


def squash(scaled: Floats) -> Floats:
    """Nearly unchanged near 0 and logarithmic far from it, which tames outliers."""
    return 2 * np.arcsinh(scaled / 2)


def unsquash(squashed: Any) -> Any:
    return 2 * np.sinh(squashed / 2)


@kernel()
def squash_lanes(scaled: Lanes) -> Lanes:
    half = scaled * 0.5
    return log(greater(half, 0.0 - half) + root(half * half + 1.0)) * if_less(half, 0.0, -2.0, 2.0)


@kernel()
def unsquash_lanes(squashed: Lanes) -> Lanes:
    power = exp(squashed * 0.5)
    return power - 1.0 / power
