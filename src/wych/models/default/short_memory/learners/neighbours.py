"""Nearest neighbours over nested windows of the stored rows, from one pass without a branch.

Every 16th row forms a strand, and each strand offers its nearest row. Those 16 rows hold the true
nearest, and stand in for a sorted list of the others.
"""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Ints, Singles, kernel
from wych.kernels.simd import (
    LANES,
    Lanes,
    bits,
    convert,
    exp,
    if_less,
    least,
    lesser,
    load,
    log,
    ramp,
    splat,
    squared_gaps,
    store,
    total,
    zeros,
)
from wych.kernels.trees import Targets
from wych.models.default.short_memory.learners.metric import Pairs, block_distances
from wych.models.default.short_memory.meta_features import (
    ALL,
    ALL_GAP,
    FAR,
    FAR_BROAD,
    FAR_GAP,
    MIDDLE,
    MIDDLE_GAP,
    NEAR,
    vote,
)

# A key is a distance's float bits, with the block's place from the newest in the low ones.
_MAX_BLOCKS = 1 << 12
MAX_ROWS = _MAX_BLOCKS * LANES
_NONE = 0x7F000000
_NEAR_BLOCKS = 2.0
_MIDDLE_BLOCKS = 16.0
_FRESH_BLOCKS = 32.0
_BLUR = 30.0
_SHARP = 4.0
_BROAD = 1.0
_WINDOW_SHARP = 2.0
_GAP_MARGIN = 0.2


class Neighbours(NamedTuple):
    points: Pairs  # a point for each stored row
    sizes: Ints  # blocks of old rows at the start that are always searched; newest blocks searched
    keys: Pairs  # (LANES,) working space
    masses: Singles  # (2, LANES) working space


def make_neighbours(points: Pairs, n_old: int, n_newest: int) -> Neighbours:
    sizes = np.array([n_old // LANES, n_newest // LANES])
    return Neighbours(points, sizes, zeros(LANES, np.int32), zeros((2, LANES)))


@kernel()
def _key(distances: Lanes, back: int) -> Lanes:
    return bits(distances) & -_MAX_BLOCKS | back


@kernel()
def _search(points: Pairs, point: Pairs, newest: int, first: int, last: int) -> Lanes:
    """Each strand's least key, over the blocks from `first` to `last` before the `newest`."""
    keys = splat(_NONE)
    for back in range(first, last - 3, 4):  # Four at once, as each step of one sum must wait for the last.
        a = b = c = d = splat(0)
        for pair in range(len(point)):
            block, cells = np.uint32(newest - back - 3), point[pair]
            a += squared_gaps(load(points, (block + 3, pair, 0)), cells)
            b += squared_gaps(load(points, (block + 2, pair, 0)), cells)
            c += squared_gaps(load(points, (block + 1, pair, 0)), cells)
            d += squared_gaps(load(points, (block, pair, 0)), cells)
        for further, sums in ((0, a), (1, b), (2, c), (3, d)):
            keys = lesser(keys, _key(convert(sums), back + further))
    for back in range(last - max(last - first, 0) % 4, last):
        keys = lesser(keys, _key(block_distances(points, newest - back, point), back))
    return keys


@kernel()
def _log_distances(keys: Lanes) -> Lanes:
    return log(bits(keys & -_MAX_BLOCKS) + _BLUR)


@kernel()
def _cast(
    neighbours: Neighbours,
    keys: Lanes,
    masses: Lanes,
    newest: int,
    targets: Targets,
    meta: Singles,
    column: int,
    gap_column: int,
    amounts: bool,
) -> None:
    """Vote with each strand's row. In `gap_column`, score each class by its nearest row."""
    store(neighbours.keys, 0, keys)
    store(neighbours.masses, (0, 0), masses)
    farthest = splat(-least(0 - if_less(keys, _NONE, keys, 0)))
    store(
        neighbours.masses, (1, 0), lesser(_log_distances(farthest) - _log_distances(keys), 4.0) + _GAP_MARGIN
    )
    for lane in range(LANES):
        key = neighbours.keys[lane]
        if key < _NONE:
            row = np.uint32((newest - (key & (_MAX_BLOCKS - 1))) * LANES + lane)
            target = targets.values[row]
            vote(meta, column, target, neighbours.masses[0, lane] * targets.weights[row], amounts)
            if gap_column and not amounts:
                line = np.uint32(target)
                meta[line, gap_column] = max(meta[line, gap_column], neighbours.masses[1, lane])


@kernel()
def _masses(keys: Lanes, nearest: Lanes, sharpness: float) -> Lanes:
    return exp((_log_distances(splat(least(nearest))) - _log_distances(keys)) * sharpness)


@kernel()
def neighbour_votes(
    neighbours: Neighbours,
    point: Pairs,
    n_stored: int,
    aged: bool,
    targets: Targets,
    meta: Singles,
    amounts: bool,
) -> None:
    """Unless the row is `aged`, the far votes pass over the newest rows, as an aged row would find."""
    points, newest = neighbours.points, (n_stored - 1) // LANES
    n_blocks = newest + 1
    fresh_end = min(int(_FRESH_BLOCKS), max(n_blocks // 4, 1))
    middle_end = min(int(_MIDDLE_BLOCKS), fresh_end)
    near_end = min(int(_NEAR_BLOCKS), middle_end)
    window_end = min(neighbours.sizes[1], n_blocks)

    near = if_less(ramp(), n_stored - newest * LANES, _search(points, point, newest, 0, 1), _NONE)
    near = lesser(near, _search(points, point, newest, 1, min(max(near_end, 2), n_blocks)))
    middle = lesser(near, _search(points, point, newest, near_end, middle_end))
    far = _search(points, point, newest, fresh_end, window_end)
    far = lesser(
        far, _search(points, point, newest, max(n_blocks - neighbours.sizes[0], window_end), n_blocks)
    )
    every = lesser(lesser(middle, far), _search(points, point, newest, middle_end, fresh_end))
    if aged or n_blocks < 3:
        far = every

    sharp, broad, whole = _masses(far, far, _SHARP), _masses(far, far, _BROAD), _masses(every, every, _SHARP)
    _cast(neighbours, far, sharp / total(sharp), newest, targets, meta, FAR, FAR_GAP, amounts)
    _cast(neighbours, far, broad / total(broad), newest, targets, meta, FAR_BROAD, 0, amounts)
    _cast(neighbours, every, whole / total(whole), newest, targets, meta, ALL, ALL_GAP, amounts)
    # A short window counts for little when its rows are far, compared with the nearest of all.
    _cast(
        neighbours,
        middle,
        _masses(middle, every, _WINDOW_SHARP) * 0.25,
        newest,
        targets,
        meta,
        MIDDLE,
        MIDDLE_GAP,
        amounts,
    )
    _cast(
        neighbours, near, _masses(near, every, _WINDOW_SHARP) * 0.25, newest, targets, meta, NEAR, 0, amounts
    )
