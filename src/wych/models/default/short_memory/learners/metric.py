"""Map a row to a short point of 16-bit integers, under a metric that favours the columns that matter."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.simd import (
    LANES,
    Lanes,
    aligned,
    convert,
    greater,
    lesser,
    load,
    splat,
    squared_gaps,
    store,
    zeros,
)

Pairs = NDArray[np.int32]  # two coordinates in each element

MAX_DIMS = 2 * LANES
SPREAD = 800.0  # the points' root mean square distance from their centre
_REACH = 4000.0  # so that 32 squared gaps fit in 31 bits
_GAIN_POWER = 0.3
_GAIN_FLOOR = 0.1
_SPREAD_POWER = 0.7
_LINEAR_SHARE = 0.2
_WITHIN_SHRINK = 0.1
_VARIANCE_DROPPED = 0.003


class Metric(NamedTuple):
    matrix: Singles  # (n_columns, MAX_DIMS)
    offset: Singles  # (MAX_DIMS,)
    whole: Pairs  # (MAX_DIMS,) the last row's coordinates
    point: Pairs  # (n_pairs,) the same, two to an element


def _within_whitener(points: Floats, classes: Singles) -> Floats:
    """A map under which points spread evenly within their classes, as far as so many rows can tell."""
    members = 1.0 * (classes == np.unique(classes)[:, None])
    within = points - members.T @ (members @ points / members.sum(axis=1, keepdims=True))
    spreads, axes = np.linalg.eigh(within.T @ within)
    shrink = _WITHIN_SHRINK + 4 * points.shape[1] / max(len(points) - len(members), 1)
    return axes / np.sqrt(np.maximum(spreads, 0) / (spreads.mean() + 1e-20) + shrink)


def fit_metric(
    Z: Singles,
    gains: Floats,
    slopes: Singles,
    n_dims: int,
    rng: np.random.Generator,
    classes: Singles | None = None,
) -> Metric:
    """Stretch each column by its `gains`, add the directions of `slopes`, and keep the main axes.

    With the rows' `classes`, directions in which one class varies much count for less.
    """
    centre = Z.mean(axis=0)
    centred = Z - centre
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(Z)) + 0.02
    stretch = (gains / (gains.mean() + 1e-30) + _GAIN_FLOOR) ** _GAIN_POWER / spread**_SPREAD_POWER
    stretched = centred * stretch.astype(np.float32)
    if Z.shape[1] > 2 * n_dims:  # A sketch of the main axes, at a cost linear in the columns.
        sketch = stretched.T @ rng.standard_normal((len(Z), n_dims * 3 // 2), np.float32)
        axes = np.linalg.qr(stretched.T @ (stretched @ sketch))[0]
    else:
        axes = np.eye(Z.shape[1], dtype=np.float32)
    slopes = (slopes - slopes.mean(axis=0) * (len(slopes) > 1)).T
    if slopes.shape[1] > n_dims:
        slopes = slopes @ rng.standard_normal((slopes.shape[1], n_dims), np.float32)
    slopes = slopes * np.sqrt(
        _LINEAR_SHARE * (stretched**2).sum() / (((centred @ slopes) ** 2).sum() + 1e-20)
    )
    matrix = np.hstack([stretch[:, None] * axes, slopes]).astype(np.float32)
    points = centred @ matrix
    variances, main = np.linalg.eigh((points.T @ points).astype(np.float64) / len(Z))
    variances = np.maximum(variances, 0) + 1e-12
    n_kept = min(
        n_dims, 1 + int((np.cumsum(variances) > _VARIANCE_DROPPED * variances.sum()).sum()), len(main)
    )
    main = main[:, -n_kept:]
    if classes is not None:
        main = main @ _within_whitener(points @ main, classes)
    mapping = zeros((Z.shape[1], MAX_DIMS))
    mapping[:, :n_kept] = matrix @ main * (SPREAD / np.sqrt(np.square(points @ main).sum() / len(Z) + 1e-4))
    return Metric(
        mapping, aligned(-centre @ mapping), zeros(MAX_DIMS, np.int32), np.zeros((n_kept + 1) // 2, np.int32)
    )


@kernel()
def embed(metric: Metric, z: Singles) -> None:
    low, high, matrix = load(metric.offset, 0), load(metric.offset, LANES), metric.matrix
    a = b = c = d = splat(0.0)
    if len(metric.point) <= LANES // 2:
        for column in range(len(matrix)):  # Sums in turn, since each step of one must wait for the last.
            low, a, b, c = a, b, c, low + load(matrix, (column, 0)) * z[column]
        low += a + b + c
    else:
        for column in range(len(matrix)):
            low, a, b = a, b, low + load(matrix, (column, 0)) * z[column]
            high, c, d = c, d, high + load(matrix, (column, LANES)) * z[column]
        low, high = low + a + b, high + c + d
    store(metric.whole, 0, convert(lesser(greater(low, -_REACH), _REACH)))
    store(metric.whole, LANES, convert(lesser(greater(high, -_REACH), _REACH)))
    for pair in range(len(metric.point)):
        metric.point[pair] = metric.whole[2 * pair] & 0xFFFF | metric.whole[2 * pair + 1] << 16


def blank_points(n_points: int, metric: Metric) -> Pairs:
    """Room for points, in blocks of (n_pairs, 16)."""
    return zeros((-(-n_points // LANES), len(metric.point), LANES), np.int32)


@kernel()
def put_point(points: Pairs, place: int, point: Pairs) -> None:
    for pair in range(len(point)):
        points[place // LANES, pair, place % LANES] = point[pair]


@kernel()
def embed_rows(metric: Metric, Z: Singles, points: Pairs) -> None:
    for row in range(len(Z)):
        embed(metric, Z[row])
        put_point(points, row, metric.point)


@kernel()
def block_distances(points: Pairs, block: int, point: Pairs) -> Lanes:
    """The squared distances from `point` to the 16 points of a block."""
    sums = splat(0)
    for pair in range(len(point)):
        sums += squared_gaps(load(points, (block, pair, 0)), point[pair])
    return convert(sums)


@kernel()
def distance(one: Pairs, other: Pairs) -> float:
    """The squared distance between two points."""
    squares = 0.0
    for pair in range(len(one)):
        squares += (np.int16(one[pair]) - np.int16(other[pair])) ** 2 + (
            (one[pair] >> 16) - (other[pair] >> 16)
        ) ** 2
    return squares


def take_points(points: Pairs, places: NDArray[np.int64]) -> Pairs:
    """The points at `places`, one to a row."""
    return np.ascontiguousarray(points[places // LANES, :, places % LANES])
