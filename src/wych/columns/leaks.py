"""Find columns that give the target away."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import parents
from wych.columns.table import Table

_FEWEST_ROWS = 50
_LEAST_CHANCE = 20
_PAST_NUMBERS = 1e290  # where words are put, in the order of their codes


def find_leaks(
    table: Table, targets: NDArray[np.float64], are_classes: bool, ignored: Collection[str]
) -> list[str]:
    """Name the columns by which rows can be sorted so that neighbours nearly always share a target.

    `targets` holds class numbers or amounts for the first rows, with NaN for none.
    """
    rows = np.flatnonzero(~np.isnan(targets))
    if len(rows) < _FEWEST_ROWS:
        return []
    # Ranks, so that a few huge amounts do not decide.
    scores = (
        targets[rows] if are_classes else np.searchsorted(np.sort(targets[rows]), targets[rows])
    ).astype(np.int16)

    def roughness(ordered: NDArray[np.int16]) -> NDArray[np.int64]:
        steps = np.abs(np.diff(ordered))
        return np.count_nonzero(steps, axis=-1) if are_classes else steps.sum(axis=-1)

    shuffle = np.random.default_rng(0).permutation(len(rows))  # Ties must not keep the stream's order.
    n_borders = np.count_nonzero(np.bincount(scores)) - 1 if are_classes else len(rows)
    if (chance := roughness(scores[shuffle]) - n_borders) < _LEAST_CHANCE:
        return []
    # Where the target seldom changes from row to row, any clock would seem to give it away.
    allowed = n_borders + min(0.05 * chance, 0.5 * (roughness(scores) - n_borders))
    columns = table.numbers.T[:, rows[shuffle]]
    codes = table.codes.T[:, rows[shuffle]]
    columns[table.coded] = np.where(codes, codes * _PAST_NUMBERS, columns[table.coded])
    leaking = roughness(scores[shuffle][np.ascontiguousarray(columns).argsort()]) < allowed
    found = (table.names[at] for at in np.flatnonzero(leaking))
    return sorted(name for name in found if not any(outer in ignored for outer in (name, *parents(name))))
