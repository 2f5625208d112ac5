"""A forest whose leaves hold both what they were grown on and the labels that reached them last."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Floats, Ints, Scalar, Singles, kernel
from wych.kernels.simd import zeros
from wych.models.default.experts.growth import (
    LEAF_TARGETS,
    Bench,
    Growth,
    Indices,
    Nodes,
    grow_tree,
)
from wych.models.default.experts.sheet import FOREST, LEAF_LATEST, LEAF_RECENT, RECENT_FOREST, Targets, vote

TREE_SEEDS = 16  # that each tree uses

_RECENT = 3
_BRANCH_DEPTH = 5.0
_RECENT_DECAY = 0.7
_FRESHNESS = 20.0  # labels after which a leaf's latest label counts half


class Forest(NamedTuple):
    nodes: Nodes
    roots: Indices
    views: Indices  # (n_trees,) FOREST, or RECENT_FOREST for a tree that depends on the order of the rows
    view_shares: Singles  # (n_trees,)
    recent: Singles  # (n_leaves, _RECENT + 1) the latest targets, then the latest's place in the store
    amounts: Singles  # (n_trees,) working space
    visited: Indices  # (2 * n_trees,) the leaf that the last row reached in each tree, then a branch


class Grove(NamedTuple):
    """Some of a forest's trees, numbered from 0."""

    nodes: Nodes
    roots: Indices
    ends: Ints  # the number of nodes, and of leaves
    gains: Floats  # (n_trees, n_columns) what each column's splits have gained


def plan_grove(n_trees: int, n_rows: int, n_columns: int) -> Grove:
    most = n_trees * n_rows  # Pages that are never written cost nothing.
    column, child, leaf = np.empty((3, 2 * most), np.uint32)
    threshold, verdicts = np.empty(2 * most, np.float32), np.empty((most, 2 * LEAF_TARGETS), np.float32)
    nodes = Nodes(column, threshold, child, leaf, verdicts)
    return Grove(nodes, np.empty(n_trees, np.uint32), np.zeros(2, np.int64), np.zeros((n_trees, n_columns)))


@kernel()
def grow_grove(
    Z: Singles, targets: Targets, chances: Singles, growth: Growth, bench: Bench, grove: Grove
) -> None:
    """Grow trees, each on a sample that takes rows by their `chances`. Their seeds count up."""
    for tree in range(len(grove.roots)):
        grove.roots[tree] = grove.ends[0]
        own = Growth(
            growth.seed + TREE_SEEDS * tree, growth.n_blocks, growth.tries, growth.min_split, growth.amounts
        )
        grow_tree(Z, targets, chances, own, bench, grove.nodes, grove.ends, grove.gains[tree])


def join_groves(groves: Sequence[Grove], n_recent: int) -> Forest:
    """The last `n_recent` trees depend on the order of the rows."""
    parts, roots, n_nodes, n_leaves = [], [], 0, 0
    for grove in groves:
        (nodes, leaves), (column, threshold, child, leaf, verdicts) = grove.ends.tolist(), grove.nodes
        parts.append(
            (
                column[:nodes],
                threshold[:nodes],
                child[:nodes] + n_nodes,
                leaf[:nodes] + n_leaves,
                verdicts[:leaves],
            )
        )
        roots += [root + n_nodes for root in grove.roots.tolist()]
        n_nodes, n_leaves = n_nodes + nodes, n_leaves + leaves
    sizes = [len(roots) - n_recent, n_recent]
    return Forest(
        nodes=Nodes(*map(np.concatenate, zip(*parts, strict=True))),
        roots=np.array(roots, np.uint32),
        views=np.array([FOREST, RECENT_FOREST], np.uint32).repeat(sizes),
        view_shares=np.reciprocal(np.array(sizes, np.float32).repeat(sizes)),
        recent=np.full((n_leaves, _RECENT + 1), np.nan, np.float32),
        amounts=zeros(len(roots)),
        visited=zeros(2 * len(roots), np.uint32),
    )


@kernel()
def descend(forest: Forest, z: Singles) -> None:
    """Walk all trees a level at a time, so that their memory reads overlap."""
    nodes, visited, n_trees = forest.nodes, forest.visited, len(forest.roots)
    for tree in range(n_trees):
        visited[tree] = visited[n_trees + tree] = forest.roots[tree]
    moved, depth = np.uint32(1), 0
    while moved:
        moved, depth = np.uint32(0), depth + 1
        for tree in range(n_trees):
            node = visited[tree]
            child = np.uint32(nodes.child[node] + np.uint32(z[nodes.column[node]] > nodes.threshold[node]))
            visited[tree] = child
            moved = np.uint32(moved | (child ^ node))
        if depth <= _BRANCH_DEPTH:
            for tree in range(n_trees):
                visited[n_trees + tree] = visited[tree]


@kernel()
def forest_votes(forest: Forest, n_stored: int, sheet: Singles, n_lines: int, amounts: bool) -> None:
    each = np.float32(1 / len(forest.roots))
    for tree in range(len(forest.roots)):
        leaf = forest.nodes.leaf[forest.visited[tree]]
        verdict, recent = forest.nodes.verdicts[leaf], forest.recent[leaf]
        for place in range(0, 2 * LEAF_TARGETS, 2):
            if verdict[place + 1] == 0:
                break
            vote(
                sheet,
                forest.views[tree],
                verdict[place],
                verdict[place + 1] * forest.view_shares[tree],
                amounts,
            )
        weight = np.float32(each * (1 - _RECENT_DECAY))
        for place in range(_RECENT):
            target = verdict[0] if np.isnan(recent[place]) else recent[place]
            vote(sheet, LEAF_RECENT, target, weight, amounts)
            weight *= np.float32(_RECENT_DECAY)
        if not np.isnan(recent[0]):
            freshness = np.float32(_FRESHNESS) / np.float32(_FRESHNESS + n_stored - 1 - recent[_RECENT])
            vote(sheet, LEAF_LATEST, recent[0], each * freshness, amounts)
    if forest.views[-1] == FOREST:
        for line in range(n_lines):
            sheet[line, RECENT_FOREST] = sheet[line, FOREST]


@kernel()
def forest_support(forest: Forest, target: Scalar, amounts: bool) -> Scalar:
    """The mean amount, or else the share of class `target`, among the trees that ignore order."""
    support = np.float32(0)
    for tree in range(len(forest.roots)):
        if forest.views[tree] == FOREST:
            verdict = forest.nodes.verdicts[forest.nodes.leaf[forest.visited[tree]]]
            for place in range(0, 2 * LEAF_TARGETS, 2):
                support += verdict[place + 1] * (
                    verdict[place] if amounts else np.float32(verdict[place] == target)
                )
    return support * forest.view_shares[0]


@kernel()
def forest_median(forest: Forest) -> np.float32:
    """The median amount of the trees that ignore order, which an odd row cannot pull away."""
    n_trees, amounts = 0, forest.amounts
    for tree in range(len(forest.roots)):
        if forest.views[tree] == FOREST:
            amounts[n_trees] = forest.nodes.verdicts[forest.nodes.leaf[forest.visited[tree]], 0]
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
def forest_learns(forest: Forest, target: float, place_in_store: int) -> None:
    for tree in range(len(forest.roots)):
        recent = forest.recent[forest.nodes.leaf[forest.visited[tree]]]
        for place in range(_RECENT - 1, 0, -1):
            recent[place] = recent[place - 1]
        recent[0], recent[_RECENT] = target, place_in_store
