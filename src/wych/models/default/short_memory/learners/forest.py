"""A forest whose leaves hold both what they were grown on and the labels that reached them last."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Indices, Scalar, Singles, kernel
from wych.kernels.simd import zeros
from wych.kernels.trees import LEAF_TARGETS, Nodes, Trees, join_trees, support
from wych.models.default.short_memory.meta_features import (
    FOREST,
    LEAF_LATEST,
    LEAF_RECENT,
    RECENT_FOREST,
    vote,
)

_RECENT = 3
_RECENT_DECAY = 0.7
_FRESHNESS = 20.0  # labels after which a leaf's latest label counts half


class Forest(NamedTuple):
    nodes: Nodes
    roots: Indices
    columns: Indices  # (n_trees,) FOREST, or RECENT_FOREST for a tree that depends on the order of the rows
    shares: Singles  # (n_trees,)
    recent: Singles  # (n_leaves, _RECENT + 1) the latest targets, then the latest's place in the buffer
    amounts: Singles  # (n_trees,) working space
    visited: Indices  # (2 * n_trees,) the leaf that the last row reached in each tree, then a branch


def make_forest(parts: Sequence[Trees], n_recent: int) -> Forest:
    """The last `n_recent` trees depend on the order of the rows."""
    nodes, roots = join_trees(parts)
    sizes = [len(roots) - n_recent, n_recent]
    return Forest(
        nodes=nodes,
        roots=roots,
        columns=np.array([FOREST, RECENT_FOREST], np.uint32).repeat(sizes),
        shares=np.reciprocal(np.array(sizes, np.float32).repeat(sizes)),
        recent=np.full((len(nodes.leaf_targets), _RECENT + 1), np.nan, np.float32),
        amounts=zeros(len(roots)),
        visited=zeros(2 * len(roots), np.uint32),
    )


@kernel()
def forest_votes(forest: Forest, n_stored: int, meta: Singles, n_lines: int, amounts: bool) -> None:
    each = np.float32(1 / len(forest.roots))
    for tree in range(len(forest.roots)):
        leaf = forest.nodes.leaf[forest.visited[tree]]
        targets_at, recent = forest.nodes.leaf_targets[leaf], forest.recent[leaf]
        for place in range(0, 2 * LEAF_TARGETS, 2):
            if targets_at[place + 1] == 0:
                break
            vote(
                meta,
                forest.columns[tree],
                targets_at[place],
                targets_at[place + 1] * forest.shares[tree],
                amounts,
            )
        weight = np.float32(each * (1 - _RECENT_DECAY))
        for place in range(_RECENT):
            target = targets_at[0] if np.isnan(recent[place]) else recent[place]
            vote(meta, LEAF_RECENT, target, weight, amounts)
            weight *= np.float32(_RECENT_DECAY)
        if not np.isnan(recent[0]):
            freshness = np.float32(_FRESHNESS) / np.float32(_FRESHNESS + n_stored - 1 - recent[_RECENT])
            vote(meta, LEAF_LATEST, recent[0], each * freshness, amounts)
    if forest.columns[-1] == FOREST:
        for line in range(n_lines):
            meta[line, RECENT_FOREST] = meta[line, FOREST]


@kernel()
def forest_support(forest: Forest, target: Scalar, amounts: bool) -> Scalar:
    """The mean amount, or else the share of class `target`, among the trees that ignore order."""
    total = np.float32(0)
    for tree in range(len(forest.roots)):
        if forest.columns[tree] == FOREST:
            total += support(forest.nodes, forest.visited[tree], target, amounts)
    return total * forest.shares[0]


@kernel()
def forest_median(forest: Forest) -> np.float32:
    """The median amount of the trees that ignore order, which an odd row cannot pull away."""
    n_trees, amounts = 0, forest.amounts
    for tree in range(len(forest.roots)):
        if forest.columns[tree] == FOREST:
            amounts[n_trees] = forest.nodes.leaf_targets[forest.nodes.leaf[forest.visited[tree]], 0]
            n_trees += 1
    lower = upper = np.float32(-np.inf)
    for tree in range(n_trees):
        below = 0
        for other in range(n_trees):
            below += amounts[other] < amounts[tree]
        lower = max(lower, amounts[tree]) if below <= (n_trees - 1) // 2 else lower
        upper = max(upper, amounts[tree]) if below <= n_trees // 2 else upper
    return (lower + upper) / 2


@kernel()
def forest_learns(forest: Forest, target: float, stored_at: int) -> None:
    for tree in range(len(forest.roots)):
        recent = forest.recent[forest.nodes.leaf[forest.visited[tree]]]
        for place in range(_RECENT - 1, 0, -1):
            recent[place] = recent[place - 1]
        recent[0], recent[_RECENT] = target, stored_at
