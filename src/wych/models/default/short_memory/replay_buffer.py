"""The labelled rows that the model keeps, raw. Every learner can be built again from them."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.state import grown
from wych.kernels.jit import Floats, Ints, Singles
from wych.models.default.short_memory.context import N_TRENDS

_MOST_BYTES = 48 << 20
_FEWEST_ROWS = 1024
_EASY_ROW = 0.05
_RARITY_POWER = 0.7
_OLD_AGE_POWER = 0.5


class ReplayBuffer(NamedTuple):
    """Oldest first, with room at the end for the labels until the next refit."""

    values: Floats  # (capacity, n_features)
    trends: Singles  # (capacity, N_TRENDS) how far the row was from those before it
    targets: Floats
    weights: Floats
    losses: Singles  # how wrong the settled learners were, from 0 to 1
    numbers: Ints  # how many labels came before


def empty_buffer() -> ReplayBuffer:
    return ReplayBuffer(
        values=np.zeros((0, 0)),
        trends=np.zeros((0, N_TRENDS), np.float32),
        targets=np.zeros(0),
        weights=np.zeros(0),
        losses=np.zeros(0, np.float32),
        numbers=np.zeros(0, np.int64),
    )


def take(replay: ReplayBuffer, rows: slice | Ints) -> ReplayBuffer:
    return ReplayBuffer._make(array[rows] for array in replay)


def resized(replay: ReplayBuffer, n_rows: int, capacity: int, n_features: int) -> ReplayBuffer:
    """A replay with the first `n_rows` of another. Room that is never written costs no memory."""
    if replay.values.shape == (capacity, n_features):
        return replay
    olds: list[Any] = list(replay)
    shapes = [(n_features,), *(old.shape[1:] for old in olds[1:])]
    news = [np.empty((capacity, *shape), old.dtype) for shape, old in zip(shapes, olds, strict=True)]
    for new, old in zip(news, olds, strict=True):
        new[:n_rows] = grown(old[:n_rows], new[:n_rows].shape, np.nan)
    return ReplayBuffer._make(news)


def room_for(n_rows: int, n_features: int) -> float:
    """The share of `n_rows` that fits the replay's bound in bytes."""
    return min(1.0, max(_MOST_BYTES / (8 * n_features + 1), _FEWEST_ROWS) / n_rows)


def thin(rows: ReplayBuffer, n_recent: int, n_old: int, by_class: bool, seed: Any) -> int:
    """Keep the recent rows, and a sample of the others that favours losses and rare classes.

    Works in place, and returns the number of rows kept.
    """
    n_before = len(rows.targets) - n_recent
    if n_before <= n_old:
        return len(rows.targets)
    before = take(rows, slice(n_before))
    worth = (before.losses + _EASY_ROW) * (rows.numbers[-1] - before.numbers) ** -_OLD_AGE_POWER
    if by_class:
        classes = rows.targets.astype(np.int64)
        worth *= np.bincount(classes)[classes[:n_before]] ** -_RARITY_POWER
    kept = np.sort(
        np.argpartition(np.random.default_rng(seed).exponential(size=n_before) / worth, n_old)[:n_old]
    )
    for array in rows:
        array[:n_old] = array[kept]
        # Flat, because NumPy moves an overlapping range without a copy only in one dimension.
        array[n_old : n_old + n_recent].reshape(-1)[:] = array[n_before:].reshape(-1)
    return n_old + n_recent
