"""Find columns that give the target away."""

import numpy as np
from numpy.typing import NDArray

from wych.columns.encoder import Columns
from wych.columns.options import ColumnOptions
from wych.columns.table import Table

_FEWEST_ROWS = 50


def find_leaks(
    table: Table, targets: NDArray[np.float64], are_classes: bool, options: ColumnOptions
) -> list[str]:
    """Name the columns by which rows can be sorted so that neighbours nearly always share a target.

    `targets` holds class numbers or amounts, with NaN for none.
    """
    rows = np.flatnonzero(~np.isnan(targets))
    if len(rows) < _FEWEST_ROWS:
        return []
    columns = Columns(options)
    columns.observe(table[:16])
    shuffled = np.random.default_rng(0).permutation(rows)  # Ties must not keep the stream's order.
    values = columns.peek(table[shuffled])
    # Ranks, so that a few huge amounts do not decide.
    scores = targets if are_classes else np.searchsorted(np.sort(targets[rows]), targets).astype(np.float64)

    def roughness(order: NDArray[np.intp]) -> NDArray[np.float64]:
        steps = np.abs(np.diff(scores[order], axis=0))
        return (steps > 0 if are_classes else steps).sum(axis=0)

    n_borders = len(np.unique(targets[rows])) - 1 if are_classes else len(rows)
    chance = roughness(shuffled) - n_borders
    # Where the target seldom changes from row to row, any clock would seem to give it away.
    allowed = n_borders + min(0.05 * chance, 0.5 * (roughness(rows) - n_borders))
    leaking = roughness(shuffled[np.argsort(values, axis=0)]) < allowed
    found = (feature.column for feature, leaks in zip(columns.layout, leaking, strict=True) if leaks)
    return list(dict.fromkeys(found)) if chance >= 20 else []
