"""Pseudopoints: the balls into which k-means sums rows up, and which rows lie outside them."""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Floats, Ints, Singles, kernel

ROUNDS = 6
SLACK = 1e-4  # Added to a radius, so that rounding cannot push a copy of a stored row outside.


class Balls(NamedTuple):
    centres: Singles  # (n_balls, n_inputs)
    radii: Floats
    mean_distances: Floats  # of a ball's rows from its centre
    sizes: Ints
    labels: Ints


def distances(rows: Floats | Singles, others: Floats | Singles) -> Floats:
    rows, others = rows.astype(float), others.astype(float)
    squares = (rows * rows).sum(axis=1)[:, None] - 2 * rows @ others.T + (others * others).sum(axis=1)
    return np.sqrt(squares.clip(0))


def _seeds(rows: Singles, count: int, rng: np.random.Generator) -> list[int]:
    """k-means++: draw each next row by its squared distance from those drawn."""
    norms, seeds = (rows * rows).sum(axis=1), [int(rng.integers(len(rows)))]
    squares = np.full(len(rows), np.inf, np.float32)
    for draws in rng.exponential(size=(min(count, len(rows)) - 1, len(rows))):
        np.minimum(squares, norms + norms[seeds[-1]] - 2 * (rows @ rows[seeds[-1]]), out=squares)
        seeds.append(int((squares / draws).argmax()))
    return seeds


def cluster(rows: Singles, labels: Ints, per_row: float, rng: np.random.Generator) -> tuple[Balls, Ints]:
    """Run k-means within each class, with `per_row` clusters a row. Also gives each row's ball."""
    classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
    seeds = np.concatenate(
        [own[_seeds(rows[own], max(1, round(per_row * len(own))), rng)] for own in classes]
    )
    centres, barred = rows[seeds], np.where(labels[:, None] == labels[seeds], np.float32(0), np.inf)
    for _ in range(ROUNDS):
        nearest = (barred + (centres * centres).sum(axis=1) / 2 - rows @ centres.T).argmin(axis=1)
        sizes = np.bincount(nearest, minlength=len(seeds))
        sums = (nearest == np.arange(len(seeds))[:, None]).astype(np.float32) @ rows
        np.divide(sums, sizes[:, None], out=centres, where=sizes[:, None] > 0)
    used, nearest = np.unique(nearest, return_inverse=True)
    gaps, radii = np.linalg.norm(rows - centres[used][nearest], axis=1), np.zeros(len(used))
    np.maximum.at(radii, nearest, gaps.astype(float))
    means = np.bincount(nearest, gaps) / sizes[used]
    return Balls(centres[used], radii, means, sizes[used], labels[seeds[used]]), nearest


@kernel(reorder=True)
def _locate(
    rows: Singles, centres: Singles, radii: Floats, union: bool, gaps: Floats, beyond: Floats
) -> None:
    for row in range(len(rows)):
        gaps[row], beyond[row] = np.inf, 1.0
        for ball in range(len(radii)):
            square = np.float32(0)
            for at in range(rows.shape[1]):
                step = rows[row, at] - centres[ball, at]
                square += step * step
            if union or square < gaps[row] ** 2:
                gap = np.sqrt(np.float64(square))
                share = 1 - (radii[ball] + SLACK) / gap if gap > radii[ball] + SLACK else 0.0
                beyond[row] = min(beyond[row], share) if union else share
                gaps[row] = min(gaps[row], gap)


def locate(rows: Singles, centres: Singles, radii: Floats, union: bool = False) -> tuple[Floats, Floats]:
    """Each row's distance to the nearest centre, and the share of it that lies outside that ball.

    With `union`, the least such share over all balls. A row has the same bits in any company.
    """
    gaps, beyond = np.empty((2, len(rows)))
    _locate(rows, centres.reshape(len(radii), rows.shape[1]), radii, union, gaps, beyond)
    return gaps, beyond
