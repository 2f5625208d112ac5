"""A sliding window of numbered entries, which are found by their ids."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.core.ids import NO_ID
from wych.core.state import Tree
from wych.errors import DataError
from wych.kernels.jit import Floats, Ints, Singles, kernel

BASE, FIRST, STOP = range(3)
"""In `Entries.span`: the entry at position 0, the oldest that is remembered, and the next to come."""

UNUSED = 0
"""The state of an entry that `find` passes over."""

_COLUMNS = ("ids", "times", "labels", "weights", "states")


class Entries(NamedTuple):
    """Entry number `n` lies at position `n - span[BASE]`. Its id and time never change."""

    span: Ints  # (3,)
    ids: Ints  # (capacity,) or NO_ID
    times: Floats  # (capacity,)
    labels: Floats  # (capacity,)
    weights: Singles  # (capacity,) of the label
    states: NDArray[np.uint8]  # (capacity,)
    hashed: NDArray[np.int32]  # (a power of two,) positions plus 1, by open addressing


def empty_entries(first: int, capacity: int) -> Entries:
    columns = (np.zeros(capacity, kind) for kind in (np.int64, float, float, np.float32, np.uint8))
    hashed = np.zeros(1 << (capacity * 4 // 3).bit_length(), np.int32)
    return Entries(np.full(3, first), *columns, hashed)  # type: ignore[call-arg]


def moved(entries: Entries, n_more: int) -> Entries:
    """Copy the entries that are remembered to new arrays, which have room for `n_more`."""
    return restore_entries(snapshot_entries(entries), n_more)


def room_in(entries: Entries) -> int:
    base, _, stop = entries.span.tolist()
    return len(entries.ids) - (stop - base)


def snapshot_entries(entries: Entries) -> Tree:
    base, first, stop = entries.span.tolist()
    tree = {name: getattr(entries, name)[first - base : stop - base] for name in _COLUMNS}
    tree["ids"].flags.writeable = tree["times"].flags.writeable = False  # So a checkpoint need not copy them.
    return tree | {"first": first}


def restore_entries(tree: Tree, n_more: int = 0) -> Entries:
    n_entries = len(tree["ids"])
    if any(tree[name].shape != (n_entries,) for name in _COLUMNS):
        raise DataError("the saved ids do not fit their labels")
    entries = empty_entries(tree["first"], n_entries + n_more)
    for name in _COLUMNS:
        getattr(entries, name)[:n_entries] = tree[name]
    entries.span[STOP] += n_entries
    _index_all(entries, n_entries)
    return entries


@kernel()
def _home(entries: Entries, key: int) -> int:
    mixed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing spreads consecutive ids.
    return np.int64((mixed >> np.uint64(32)) * np.uint64(len(entries.hashed)) >> np.uint64(32))  # type: ignore[return-value]


@kernel()
def _index(entries: Entries, position: int) -> None:
    if entries.ids[position] != NO_ID:
        place = _home(entries, entries.ids[position])
        while entries.hashed[place]:
            place = (place + 1) & (len(entries.hashed) - 1)
        entries.hashed[place] = position + 1


@kernel()
def _index_all(entries: Entries, n_entries: int) -> None:
    for position in range(n_entries):
        _index(entries, position)


@kernel()
def append(entries: Entries, key: int, time: float, label: float, weight: float, state: int) -> int:
    """Add an entry, for which there must be room, and return its position."""
    position = entries.span[STOP] - entries.span[BASE]
    entries.ids[position], entries.times[position], entries.labels[position] = key, time, label
    entries.weights[position], entries.states[position] = weight, state
    entries.span[STOP] += 1
    _index(entries, position)
    return position


@kernel()
def find(entries: Entries, key: int) -> int:
    """Give the position of the entry in use that has this id, or -1."""
    if key == NO_ID:
        return -1
    place, lowest = _home(entries, key), entries.span[FIRST] - entries.span[BASE]
    while entries.hashed[place]:
        position = entries.hashed[place] - 1
        if position >= lowest and entries.ids[position] == key and entries.states[position] != UNUSED:
            return position
        place = (place + 1) & (len(entries.hashed) - 1)
    return -1


@kernel()
def look_up(entries: Entries, keys: Ints, states: Ints, numbers: Ints) -> None:
    """Write the state and the number of each key's entry, or UNUSED and -1. All have shape (n_keys,)."""
    for at in range(len(keys)):
        position = find(entries, keys[at])
        states[at] = entries.states[position] if position >= 0 else UNUSED
        numbers[at] = position + entries.span[BASE] if position >= 0 else -1
