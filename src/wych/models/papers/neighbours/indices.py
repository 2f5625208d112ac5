"""How cohesive outliers are, against how separate from the known classes: (b - a) / max(a, b)."""

import numpy as np

from wych.kernels.jit import Floats, Ints, Singles
from wych.models.papers.neighbours.balls import Balls, distances


def _index(cohesion: Floats, separation: Floats) -> Floats:
    return (separation - cohesion) / np.maximum(separation, cohesion).clip(1e-300)


def _mean_of_nearest(gaps: Floats, count: int) -> Floats:
    count = min(count, gaps.shape[1])
    return np.partition(gaps, count - 1, axis=1)[:, :count].mean(axis=1)


def row_indices(outliers: Floats, known: Floats, labels: Ints, count: int) -> Floats:
    """The exact index of each outlier, over its `count` nearest fellows and rows of each class."""
    among = distances(outliers, outliers)
    np.fill_diagonal(among, np.inf)
    apart = [_mean_of_nearest(distances(outliers, known[labels == c]), count) for c in np.unique(labels)]
    return _index(_mean_of_nearest(among, min(count, len(outliers) - 1)), np.min(apart, axis=0))


def _weighted_mean_of_nearest(gaps: Floats, sizes: Ints, count: int) -> Floats:
    order = gaps.argsort(axis=1)
    taken = np.diff(sizes[order].cumsum(axis=1).clip(max=count), axis=1, prepend=0)
    return (taken * np.take_along_axis(gaps, order, axis=1)).sum(axis=1) / taken.sum(axis=1)


def ball_indices(outliers: Balls, known: Balls, count: int) -> Floats:
    """MineClass's approximation of the index, with each ball standing for its rows."""
    among = distances(outliers.centres, outliers.centres)
    np.fill_diagonal(among, outliers.mean_distances)
    gaps = distances(outliers.centres, known.centres)
    classes = (known.labels == label for label in np.unique(known.labels))
    apart = [_weighted_mean_of_nearest(gaps[:, own], known.sizes[own], count) for own in classes]
    return _index(_weighted_mean_of_nearest(among, outliers.sizes, count), np.min(apart, axis=0))


def whitener(rows: Floats | Singles, labels: Ints, shrinkage: float) -> Floats:
    """The map under which Euclidean distance is Mahalanobis distance.

    The covariance is pooled within classes, since the total would shrink the very directions that
    part them. Shrinking it towards a sphere keeps constant columns, in which a new class may differ.
    """
    centred = rows.astype(float)
    for label in np.unique(labels):
        centred[labels == label] -= centred[labels == label].mean(axis=0)
    covariance, identity = centred.T @ centred / len(rows), np.eye(rows.shape[1])
    if np.trace(covariance) < 1e-12:
        return identity
    sphere = np.trace(covariance) / len(identity) * identity
    return np.linalg.inv(np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * sphere)).T
