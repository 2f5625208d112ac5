"""Grow regression trees of a fixed depth on binned columns, for gradient boosting."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Indices, Ints, Scalar, Singles, kernel
from wych.kernels.simd import (
    LANES,
    convert,
    greater,
    if_less,
    lesser,
    load,
    load_halves,
    padded,
    splat,
    store,
    total,
    zeros,
)

Bins = NDArray[np.uint8]

DEPTH = 6
N_LEAVES = 1 << DEPTH
N_BINS = 64

_BLOCK = 4096  # rows
_FEWEST_ROWS = 48  # of the tree's sample, in a node that is split
_FULL_SCALE = 2.0**29  # A gradient and a curvature share one integer, and their sums must fit half of it.


class Workspace(NamedTuple):
    bins: Bins  # (n_rows, n_tried) those of the tree's sample
    packed: Ints  # (n_rows,) its gradients in the upper halves, and its curvatures in the lower
    rows: Indices  # (n_rows,) the sample, which each split reorders
    nodes: Bins  # (n_rows,) where each row has got to
    histograms: Ints  # (DEPTH + 1, N_BINS, n_tried padded)
    ranges: Ints  # (DEPTH + 1, 3) the nodes that wait to be split: number, first row, end
    best: Singles  # (2, n_tried padded) each column's greatest gain, and the bin that gives it
    leaf_sums: Floats  # (N_LEAVES, 2)


class Tree(NamedTuple):
    """The root is node 1, and node n has the children 2n and 2n + 1."""

    splits: Indices  # (N_LEAVES,) each node's column
    cuts: Bins  # (N_LEAVES,) the last bin of its first child
    leaves: Singles  # (N_LEAVES, n_scores)
    gains: Floats  # (n_columns,) what the splits on each have gained


def blank_tree(n_columns: int, n_scores: int) -> Tree:
    """A tree in which every row takes the first child."""
    cuts = np.full(N_LEAVES, N_BINS - 1, np.uint8)
    return Tree(
        np.zeros(N_LEAVES, np.uint32), cuts, np.zeros((N_LEAVES, n_scores), np.float32), np.zeros(n_columns)
    )


def make_workspace(n_rows: int, n_tried: int) -> Workspace:
    width = padded(n_tried)
    return Workspace(
        bins=np.zeros((n_rows, width), np.uint8),
        packed=np.empty(n_rows, np.int64),
        rows=np.empty(n_rows + 1, np.uint32),
        nodes=np.empty(n_rows, np.uint8),
        histograms=zeros((DEPTH + 1, N_BINS, width), np.int64),
        ranges=np.zeros((DEPTH + 1, 3), np.int64),
        best=zeros((2, width)),
        leaf_sums=np.zeros((N_LEAVES, 2)),
    )


def find_edges(sample: Singles) -> Singles:
    """The upper edges of each column's bins, as (n_columns, N_BINS). The last is infinite.

    Half lie at quantiles, and half are spaced evenly between the extremes, which resolves the tails.
    """
    ordered = np.sort(sample.T)
    places = np.linspace(0, len(sample) - 1, N_BINS // 2 + 2).astype(np.int64)[1:-1]
    even = np.linspace(ordered[:, 0], ordered[:, -1], N_BINS // 2 + 1, axis=1)[:, 1:-1]
    edges = zeros((len(ordered), N_BINS))
    edges[:, :-1], edges[:, -1] = np.sort(np.c_[ordered[:, places], even]), np.inf
    return edges


@kernel()
def bin_columns(Z: Singles, columns: Ints, edges: Singles, bins: Bins, first: int, end: int) -> None:
    """Bin the first rows of `Z` into `bins[:, first:end]`, which has a line for each of `columns`."""
    for line in range(len(columns)):
        for row in range(end - first):
            below = splat(0.0)
            for lane in range(0, N_BINS, LANES):
                below += if_less(load(edges, (line, lane)), Z[row, columns[line]], 1.0, 0.0)
            bins[line, first + row] = total(below)


@kernel(reorder=True)
def _draw(
    slopes: Singles, curvatures: Singles, n_wanted: int, seed: int, work: Workspace
) -> tuple[Scalar, Scalar, Scalar]:
    """Draw rows by the size of their gradients, and pack them. Gives their number and the two scales."""
    sizes, masses = np.float32(1e-30), np.float32(1e-30)
    for row in range(len(slopes)):
        sizes, masses = sizes + abs(slopes[row]), masses + curvatures[row]
    by_slope, by_mass = np.float32(0.75 * n_wanted) / sizes, np.float32(0.25 * n_wanted) / masses
    n_rows, draw = np.uint32(0), np.uint32(seed)
    for row in range(len(slopes)):
        draw = np.uint32(draw * np.uint32(1664525) + np.uint32(1013904223))
        chance = min(abs(slopes[row]) * by_slope + curvatures[row] * by_mass, np.float32(0.7))
        work.rows[n_rows] = row
        n_rows = np.uint32(n_rows + (np.float32(draw >> 8) < chance * np.float32(1 << 24)))
    slope_scale, mass_scale = _FULL_SCALE / sizes, _FULL_SCALE / masses
    for at in range(n_rows):
        row = work.rows[at]
        chance = min(abs(slopes[row]) * by_slope + curvatures[row] * by_mass, np.float32(0.7))
        work.packed[at] = (int(slopes[row] / chance * slope_scale) << 32) + int(
            curvatures[row] / chance * mass_scale
        )
    return np.int64(n_rows), slope_scale, mass_scale


@kernel()
def _count(work: Workspace, first: int, end: int, histogram: Ints) -> None:
    for line in range(N_BINS):
        for column in range(histogram.shape[1]):
            histogram[line, column] = 0
    for row in work.rows[first:end]:
        packed = work.packed[row]
        for block in range(0, histogram.shape[1], LANES):
            bins = work.bins[row, block:]
            for lane in range(LANES):
                histogram[bins[lane], np.uint32(block + lane)] += packed


@kernel()
def _best_split(work: Workspace, histogram: Ints, ridge: np.float32) -> tuple[int, int, float]:
    """The column, the last bin of the first child, and the gain."""
    gains, cuts, whole = work.best[0], work.best[1], 0
    for line in range(N_BINS):
        whole += histogram[line, 0]
    slope, mass = np.float32(whole >> 32), np.float32(whole & 0xFFFFFFFF)
    unsplit = slope * slope / (mass + ridge)
    for first in range(0, len(gains), LANES):
        slopes = masses = splat(0)
        best, cut = splat(unsplit), splat(0.0)
        for line in range(N_BINS - 1):
            upper, lower = load_halves(histogram, (line, first))
            slopes, masses = slopes + upper, masses + lower
            left, weight = convert(slopes), convert(masses)
            gain = left * left / (weight + ridge) + (slope - left) * (slope - left) / (mass - weight + ridge)
            gain = if_less(ridge * 0.1, lesser(weight, mass - weight), gain, 0.0)
            best, cut = greater(gain, best), if_less(best, gain, np.float32(line), cut)
        store(gains, first, best)
        store(cuts, first, cut)
    column = 0
    for other in range(len(gains)):
        column = other if gains[other] > gains[column] else column
    return column, int(cuts[column]), gains[column] - unsplit


@kernel()
def grow(
    bins: Bins,
    tried: Ints,
    slopes: Singles,
    curvatures: Singles,
    n_wanted: int,
    ridge: float,
    seed: int,
    work: Workspace,
    tree: Tree,
) -> None:
    """Choose a blank tree's splits, on about `n_wanted` rows and the columns `tried`.

    Parameters
    ----------
    bins : (n_columns, n_rows)
    slopes, curvatures : (n_rows,)
        The weighted negative gradient of the loss, and its second derivative.
    """
    n_rows, slope_scale, mass_scale = _draw(slopes, curvatures, n_wanted, mix(seed, 0), work)
    rows, ranges, (splits, cuts, _, gains) = work.rows, work.ranges, tree
    for column in range(len(tried)):
        line = bins[tried[column]]
        for at in range(n_rows):
            work.bins[at, column] = line[rows[at]]
    for at in range(n_rows):
        rows[at] = at
    _count(work, 0, n_rows, work.histograms[0])
    ranges[0, 0], ranges[0, 1], ranges[0, 2], top = 1, 0, n_rows, 0
    while top >= 0:
        node, first, end, histogram = ranges[top, 0], ranges[top, 1], ranges[top, 2], work.histograms[top]
        column, cut, gain = 0, 0, 0.0
        if end - first >= _FEWEST_ROWS:
            column, cut, gain = _best_split(work, histogram, np.float32(ridge * mass_scale))
        if not gain > 0 or column >= len(tried):
            top -= 1
            continue
        splits[node], cuts[node] = tried[column], cut
        gains[tried[column]] += gain * mass_scale / slope_scale**2
        if 2 * node >= N_LEAVES:
            top -= 1
            continue
        middle = np.uint64(first)
        for at in range(np.uint64(first), np.uint64(end)):  # Without a branch, which would be mispredicted.
            row = rows[at]
            rows[at] = rows[middle]
            rows[middle] = row
            middle += np.uint64(work.bins[row, column] <= cut)
        # Only the smaller child is counted. The other's histogram is what is left of its parent's.
        split = np.int64(middle)
        smaller = np.int64(2 * split > first + end)
        for place, side in ((top, 1 - smaller), (top + 1, smaller)):
            ranges[place, 0] = 2 * node + side
            ranges[place, 1], ranges[place, 2] = (split, end) if side else (first, split)
        top += 1
        _count(work, ranges[top, 1], ranges[top, 2], work.histograms[top])
        for line in range(N_BINS):
            for other in range(histogram.shape[1]):
                histogram[line, other] -= work.histograms[top, line, other]


@kernel()
def fit_leaves(
    bins: Bins,
    slopes: Singles,
    curvatures: Singles,
    ridge: float,
    rate: float,
    longest_step: float,
    work: Workspace,
    tree: Tree,
    scores: Singles,
) -> None:
    """Fill the tree's leaves with Newton steps on all rows, and add them to the rows' scores.

    `slopes`, `curvatures` and `scores` are (n_scores, n_rows).
    """
    nodes, sums, (splits, cuts, leaves, _) = work.nodes, work.leaf_sums, tree
    for first in range(0, len(nodes), _BLOCK):  # A pass for each node vectorises.
        block = nodes[first : first + _BLOCK]
        for row in range(len(block)):
            block[row] = 1
        for node in range(1, N_LEAVES):
            line, cut, here, child = (
                bins[splits[node], first:],
                cuts[node],
                np.uint8(node),
                np.uint8(2 * node),
            )
            for row in range(len(block)):
                below = np.uint8(child + np.uint8(line[row] > cut))
                block[row] = below if block[row] == here else block[row]
        for row in range(len(block)):
            block[row] -= N_LEAVES
    for score in range(len(scores)):
        for leaf in range(N_LEAVES):
            sums[leaf, 0], sums[leaf, 1] = 0, ridge
        for row in range(len(nodes)):
            sums[nodes[row], 0] += slopes[score, row]
            sums[nodes[row], 1] += curvatures[score, row]
        for leaf in range(N_LEAVES):
            leaves[leaf, score] = rate * min(max(sums[leaf, 0] / sums[leaf, 1], -longest_step), longest_step)
        for row in range(len(nodes)):
            scores[score, row] += leaves[nodes[row], score]
