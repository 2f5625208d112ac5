"""The space in which rows are compared: robustly scaled, at most 48 wide, and whitened."""

from typing import NamedTuple

import numpy as np

from wych.core.layout import Layout
from wych.kernels.jit import Bools, Floats, Ints, Singles, kernel
from wych.kernels.scales import robust_scales
from wych.kernels.simd import LANES, aligned, load, padded, splat, store

_MOST_DIMS = 48  # Wider rows are folded onto themselves.
_CATEGORY_DIMS = 4
_FARTHEST = 8.0  # scales from the centre
_UNSEEN = 2.0  # scales, for any departure from a constant
_PAIRED_ROWS = 768
_SHRINK = 0.2
_FEWEST_STEPS = 10


class Space(NamedTuple):
    centre: Floats  # (features,)
    gain: Floats  # (features,)
    limit: Floats  # (features,) on the scaled value; 0 for a feature that is left out
    categories: Ints  # the categorical features
    fill: Singles  # (classes, features) stands in for a missing value
    metric: Singles  # (dims, padded dims)
    cells: Singles  # scratch: a cell for each feature, then a few for each category


def blank_space(layout: Layout, n_classes: int) -> Space:
    categories = np.array([at for at, feature in enumerate(layout) if feature.categorical], np.int64)
    n_cells = len(layout) + (_CATEGORY_DIMS - 1) * len(categories)
    n_dims = min(n_cells, _MOST_DIMS)
    return Space(
        centre=np.zeros(len(layout)),
        gain=np.zeros(len(layout)),
        limit=np.zeros(len(layout)),
        categories=categories,
        fill=np.zeros((n_classes, len(layout)), np.float32),
        metric=aligned(np.eye(n_dims, padded(n_dims))),
        cells=np.zeros(-(-n_cells // _MOST_DIMS) * _MOST_DIMS if n_cells > n_dims else n_cells, np.float32),
    )


@kernel(reorder=True)
def locate(space: Space, values: Floats, code: int, point: Singles) -> None:
    """Write a row's coordinates. Its gaps are filled as is usual for class `code`."""
    cells, fill, n_features, n_dims = space.cells, space.fill[code], len(space.centre), len(space.metric)
    for feature in range(n_features):
        scaled, limit = (values[feature] - space.centre[feature]) * space.gain[feature], space.limit[feature]
        held = np.float32(min(max(scaled, -limit), limit))
        squashed = held / np.sqrt(np.float32(1) + abs(held) * np.float32(1 / 3))
        cells[feature] = squashed if scaled == scaled else fill[feature]
    for index, feature in enumerate(space.categories):
        value = values[feature] if space.limit[feature] else np.nan
        for dim in range(_CATEGORY_DIMS):  # Each byte of a category's hash is a coordinate.
            cell = feature if dim == 0 else n_features + index * (_CATEGORY_DIMS - 1) + dim - 1
            cells[cell] = ((int(value) >> 8 * dim & 255) - 127.5) / 106 if value == value else 0.0
    for lane in range(0, _MOST_DIMS if len(cells) > n_dims else 0, LANES):
        folded = splat(0.0)
        for first in range(lane, len(cells), _MOST_DIMS):
            folded += load(cells, first)
        store(cells, lane, folded)
    for lane in range(0, n_dims, LANES):
        a = b = c = splat(0.0)
        for dim in range(n_dims):  # Sums in turn, since each step of one must wait for the last.
            a, b, c = b, c, a + load(space.metric, (dim, lane)) * cells[dim]
        store(point, lane, a + b + c)


@kernel()
def _locate_rows(space: Space, values: Floats, codes: Ints, points: Singles) -> None:
    for row in range(len(values)):
        locate(space, values[row], codes[row], points[row])


def locate_all(space: Space, values: Floats, codes: Ints) -> Singles:
    points = np.zeros((len(values), space.metric.shape[1]), np.float32)
    _locate_rows(space, values, codes, points)
    return points[:, : len(space.metric)]


def _squared_gaps(points: Singles) -> Singles:
    """Give the squared distance between each pair of points, and infinity from a point to itself."""
    centred = points - points.mean(axis=0)
    norms = np.einsum("ij,ij->i", centred, centred)
    gaps = np.maximum(norms[:, None] + norms - 2 * centred @ centred.T, 0)
    np.fill_diagonal(gaps, np.inf)
    return gaps


def _steps_to_neighbours(points: Singles, codes: Ints) -> Singles:
    """Give the differences between rows and their two nearest of the same class."""
    steps = [np.zeros((1, points.shape[1]), np.float32)]
    for code in np.unique(codes):
        if len(members := points[codes == code][: _PAIRED_ROWS // 3]) > 2:
            gaps, rows = _squared_gaps(members), np.arange(len(members))
            for _ in range(2):
                nearest = gaps.argmin(axis=1)
                gaps[rows, nearest] = np.inf
                steps.append(members - members[nearest])
    return np.concatenate(steps)


def one_way(values: Floats) -> Bools:
    """Find the features that only rise or only fall, as an odometer does. They make every row new."""
    rises, falls = (values[1:] > values[:-1]).sum(axis=0), (values[1:] < values[:-1]).sum(axis=0)
    return (np.minimum(rises, falls) == 0) & (rises + falls >= _FEWEST_STEPS)


def fit_space(
    space: Space, values: Floats, codes: Ints, layout: Layout, unwanted: Bools, *, whiten: bool
) -> None:
    """Fit in place to labelled rows, so that a class has a variance of about 1 in all.

    Whitening shrinks the directions in which neighbours of one class differ. Unlike a metric that
    separates the known classes, it does not hide the directions in which a new one may lie.
    """
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        centre, scale = robust_scales(values.T)
        constant = ~np.isfinite(scale)
        # Most stored rows lack a column that has just appeared, which must not make all new rows strange.
        present = np.count_nonzero(values == values, axis=0)
        left_out = unwanted | [not feature.is_scalar or feature.is_calendar for feature in layout]
        left_out |= left_out.all() or present <= 0.6 * np.median(present[~left_out])
        space.centre[:] = np.nan_to_num(centre)
        space.gain[:] = np.nan_to_num(1 / np.where(constant, np.abs(centre) / 100 + 1e-150, scale))
        space.limit[:] = np.where(left_out, 0, np.where(constant, _UNSEEN, _FARTHEST))
        held = np.clip((values - space.centre) * space.gain, -space.limit, space.limit)
    members = (codes == np.arange(len(space.fill))[:, None]).astype(np.float32)
    means = members @ np.nan_to_num(held) / np.maximum(members @ (held == held).astype(np.float32), 1)
    space.fill[:] = means / np.sqrt(1 + np.abs(means) / 3)

    n_dims = len(space.metric)
    space.metric[:] = np.eye(*space.metric.shape)
    points, metric = locate_all(space, values, codes), np.eye(n_dims)
    if whiten:
        steps = _steps_to_neighbours(points, codes)
        scatter = (steps.T @ steps).astype(np.float64)
        sizes, directions = np.linalg.eigh(scatter)
        metric = directions / np.sqrt(np.maximum(sizes, 0) + _SHRINK * sizes.mean() + 1e-12)
    class_means = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
    variance = np.sum(((points - class_means[codes]) @ metric) ** 2) / len(points)
    # Where classes hardly vary, a small step in any feature must still be small.
    space.metric[:, :n_dims] = metric / np.sqrt(max(variance, 0.01 * np.mean(metric**2) * n_dims))
