"""A weighted sample of all labelled rows, raw, from which the long-memory experts are fitted."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.core.buffer import StreamArrays
from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import LANES, convert, copy, load, store
from wych.models.default.cache import HISTORY
from wych.models.default.history import RESOLUTION

N_STORED, N_LABELS = range(2)

_FEWEST_ROWS = 2048
RECENT_SHARE = 0.2  # of the capacity: the newest rows, which thinning leaves whole
_KEPT_SHARE = 0.6
_FADE = 0.8  # of the older rows' weight, at each thinning
_RARITY_POWER = 0.7


class Reservoir(NamedTuple):
    """Oldest first. Only the first N_STORED rows are filled."""

    values: Floats  # (room, n_columns)
    history: NDArray[np.int16]  # (room, 16 * n_keys) the history features that a row had on arrival
    targets: Floats  # (room,)
    weights: Floats  # (room,) the user's, over the row's chance of being kept
    features: Ints  # (n_columns,) the feature in each column of `values`
    counts: Ints  # the rows stored, and the labels so far

    def rows(self) -> list[NDArray[Any]]:
        """The filled part of each array that has a line for each row."""
        return [array[: self.counts[N_STORED]] for array in self[:4]]


def blank_reservoir() -> Reservoir:
    empty = np.zeros((0, 0))
    return Reservoir(
        empty, empty.astype(np.int16), np.zeros(0), np.zeros(0), np.zeros(0, np.int64), np.zeros(2, np.int64)
    )


def capacity(reservoir: Reservoir, most_rows: int, most_bytes: int) -> int:
    row_bytes = 8 * reservoir.values.shape[1] + 2 * reservoir.history.shape[1] + 16
    return max(min(most_bytes // row_bytes, most_rows), _FEWEST_ROWS)


def resized(reservoir: Reservoir, room: int, features: Ints, n_keys: int) -> Reservoir:
    """Keep the columns of `features`, and make room for rows and keys. Unwritten room costs no memory."""
    shapes, olds = [(room, len(features)), (room, n_keys * LANES), (room,), (room,)], reservoir.rows()
    if not (kept := np.isin(reservoir.features, features)).all():
        olds[0] = olds[0][:, kept]
    arrays: list[Any] = []
    array: Any
    for array, old, shape, blank in zip(reservoir[:4], olds, shapes, (np.nan, 0, 0, 0), strict=True):
        if array.shape != shape or old.shape[1:] != shape[1:]:
            array = np.empty(shape, old.dtype)
            array[tuple(map(slice, old.shape))] = old
            if old.ndim == 2:
                array[: len(old), old.shape[1] :] = blank
        arrays.append(array)
    return Reservoir._make([*arrays, features, reservoir.counts])


def importance(targets: Floats, amounts: bool) -> Floats:
    """How much more than others a row is worth keeping: one of a rare class, or an amount far out."""
    if amounts:
        return 1 + np.abs(targets)
    classes = targets.astype(np.int64)
    return (np.bincount(classes) + 1.0)[classes] ** -_RARITY_POWER


def sample(worth: Floats, n_wanted: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Draw rows in proportion to their worth, by priority sampling. Gives them and their chances."""
    if len(worth) <= n_wanted:
        return np.arange(len(worth)), np.ones(len(worth))
    priorities = worth / (1 - rng.random(len(worth)))
    threshold = np.partition(priorities, -n_wanted - 1)[-n_wanted - 1]
    rows = np.flatnonzero(priorities > threshold)
    return rows, np.minimum(worth[rows] / threshold, 1)


@kernel()
def _scatter(n_rows: int, seed: int, out: Ints) -> None:
    for place in range(len(out)):
        draw = (mix(seed, place) & 0xFFFFFFFF) / 2**32
        out[place] = n_rows - 1 - int(draw * np.sqrt(draw) * n_rows)


def scattered(n_rows: int, n_draws: int, seed: int) -> Ints:
    """Draw rows with replacement, the newer more often. One of NumPy's generators would start slowly."""
    _scatter(n_rows, seed, out := np.empty(n_draws, np.int64))
    return out


@kernel()
def _close_up(lines: Ints, kept: Ints) -> None:
    """Move the `kept` lines, which ascend, to the start."""
    for place in range(len(kept)):
        copy(lines[kept[place]], lines[place])


def thin(reservoir: Reservoir, most_rows: int, importances: Floats, rng: np.random.Generator) -> None:
    """Keep the newest rows and a sample of the others, whose weights make up for those that go."""
    n_older = int(reservoir.counts[N_STORED] - RECENT_SHARE * most_rows)
    worth = reservoir.weights[:n_older] * importances[:n_older]
    older, chances = sample(worth, int((_KEPT_SHARE - RECENT_SHARE) * most_rows), rng)
    reservoir.weights[older] *= _FADE / chances
    kept = np.r_[older, n_older : reservoir.counts[N_STORED]]
    for array in reservoir.rows():
        _close_up(array.reshape(len(array), -1).view(np.int64), kept)
    reservoir.counts[N_STORED] = len(kept)


@kernel()
def compact(features: Ints, values: Floats, out: Floats) -> None:
    for column in range(len(features)):
        out[column] = values[np.uint32(features[column])]


@kernel()
def pack_history(cache: Singles, row: int, first_rows: Ints, out: NDArray[np.int16]) -> None:
    """Copy a row's history features, but for those of a key that has since given way to another."""
    for key in range(len(out) // LANES):
        scale = RESOLUTION * (row >= first_rows[key])
        store(out, key * LANES, convert(load(cache, HISTORY + key * LANES) * scale))


@kernel()
def store_labels(
    pinned: Pinned[Reservoir], keys: Pinned[tuple[Ints]], buffer: Pinned[StreamArrays], start: int, stop: int
) -> None:
    """Append the labelled rows among some records. `keys` holds the first row of each."""
    reservoir, (first_rows,), (records, pending) = pinned.state, keys.state, buffer.state
    for record in range(start, stop):
        if not np.isnan(records.target[record]):
            place, slot = reservoir.counts[N_STORED], records.slot[record]
            compact(reservoir.features, pending.values[slot], reservoir.values[place])
            pack_history(pending.cache[slot], records.row[record], first_rows, reservoir.history[place])
            reservoir.targets[place], reservoir.weights[place] = (
                records.target[record],
                records.weight[record],
            )
            reservoir.counts[N_STORED] += 1
            reservoir.counts[N_LABELS] += 1
