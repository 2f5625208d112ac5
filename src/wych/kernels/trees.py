"""Grow randomised trees, trying sixteen columns at once.

A threshold lies between two rows with different labels, so it needs no sorting and no bins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Indices, Ints, Singles, kernel
from wych.kernels.simd import LANES, bits, greater, if_less, least, load, ramp, splat, store, zeros

LEAF_TARGETS = 3
TREE_SEEDS = 16  # that each tree uses
_BRANCH_DEPTH = 5
N_CODES = 4
MAX_DEPTH = 24.0
_SAMPLED = 64.0  # rows on which a split is coded
_MOST_SAMPLED = 512
_ODDEST_SHARE = 0.35  # of the splits tried for amounts, which start from the one farthest out


class Targets(NamedTuple):
    """The rows' labels, as the trees learn them."""

    values: Singles  # (n_rows,) class numbers, or scaled amounts
    weights: Singles  # (n_rows,) with a mean near 1


class Nodes(NamedTuple):
    """Trees side by side. A row above a threshold takes the node after `child`; a leaf is its own child."""

    column: Indices
    threshold: Singles
    child: Indices
    leaf: Indices  # a leaf's line in `leaf_targets`
    leaf_targets: Singles  # (n_leaves, 2 * LEAF_TARGETS) its commonest targets, each before its share


class Growth(NamedTuple):
    """How to grow one tree."""

    seed: int
    n_blocks: int  # of 16 columns, which it may use
    tries: int  # blocks tried at each node
    min_split: int
    amounts: bool


class Workspace(NamedTuple):
    """Working space."""

    rows: Indices  # the tree's sample, which each split reorders
    pending: Ints  # (depth, 4) node, first row, last row, depth
    sample: Indices
    codes: Singles  # (n_classes, N_CODES) a random image of the one-hot classes
    coded: Singles  # (n_sampled, N_CODES)
    thresholds: Singles
    tally: Singles  # (n_classes,)


def make_workspace(n_rows: int, n_classes: int) -> Workspace:
    return Workspace(
        rows=np.empty(n_rows, np.uint32),
        pending=np.empty((int(MAX_DEPTH) + 2, 4), np.int64),
        sample=np.empty(_MOST_SAMPLED, np.uint32),
        codes=np.eye(max(n_classes, 1), N_CODES, dtype=np.float32),
        coded=np.empty((_MOST_SAMPLED, N_CODES), np.float32),
        thresholds=zeros(LANES),
        tally=zeros(n_classes),
    )


@kernel()
def _below(draw: int, bound: int) -> int:
    return (draw & 0xFFFFFFFF) * bound >> 32


@kernel()
def _unlike(rows: Indices, targets: Singles, target: float, start: int) -> int:
    """The first row from `start` on, wrapping round, with another target; or -1."""
    for place in range(start, start + len(rows)):
        row = rows[place if place < len(rows) else place - len(rows)]
        if targets[row] != target:
            return row
    return -1


@kernel()
def _best_split(
    Z: Singles, targets: Singles, rows: Indices, growth: Growth, work: Workspace, seed: int
) -> tuple[int, np.float32, np.float32]:
    """The column, threshold and gain of the best split tried. The gain is 0 if there is none."""
    draw = mix(seed, 0)
    one = rows[_below(draw, len(rows))]
    other = _unlike(rows, targets, targets[one], _below(draw >> 31, len(rows)))
    best_column, best_threshold, best_gain = 0, np.float32(0), np.float32(0)
    if other < 0:
        return best_column, best_threshold, best_gain

    sample, coded = work.sample, work.coded
    n_sampled = min(len(rows), int(_SAMPLED) + len(rows) // 32, _MOST_SAMPLED)
    stride = (len(rows) << 16) // n_sampled
    for i in range(n_sampled):
        sample[i] = rows[np.uint32(i * stride >> 16)]
    if n_sampled < len(rows):  # A rare class would be left out.
        sample[0], sample[1] = one, other
    oddest = one
    for row in rows if growth.amounts else rows[:0]:  # So would a few amounts that are far from the rest.
        oddest = row if abs(targets[row] - targets[one]) > abs(targets[oddest] - targets[one]) else oddest
    if growth.amounts and n_sampled < len(rows):
        sample[2] = oddest
    m0 = m1 = m2 = m3 = np.float32(0)
    for i in range(n_sampled):
        target = targets[sample[i]]
        code = work.codes[0 if growth.amounts else np.uint32(target)]
        coded[i, 0] = target - targets[one] if growth.amounts else code[0]
        coded[i, 1], coded[i, 2], coded[i, 3] = code[1], code[2], code[3]
        m0, m1, m2, m3 = m0 + coded[i, 0], m1 + code[1], m2 + code[2], m3 + code[3]

    block = _below(draw >> 16, growth.n_blocks)
    for attempt in range(1, 3 * growth.tries + 1):
        if attempt > growth.tries and best_gain > 0:
            break
        draw = mix(seed, attempt)
        if attempt > 1:
            one = sample[_below(draw, n_sampled)]
            if growth.amounts and (draw >> 40 & 255) < 256 * _ODDEST_SHARE:
                one = oddest
            other = _unlike(sample[:n_sampled], targets, targets[one], _below(draw >> 31, n_sampled))
        block = block + 1 if block + 1 < growth.n_blocks else 0
        first = block * LANES
        low = load(Z, (one, first))
        cut = low + (load(Z, (other, first)) - low) * (0.2 + 0.6 * (draw & 255) / 255)
        above = s0 = s1 = s2 = s3 = splat(0.0)
        for i in range(n_sampled):
            side = if_less(cut, load(Z, (sample[i], first)), 1.0, 0.0)
            above += side
            s0, s1 = s0 + side * coded[i, 0], s1 + side * coded[i, 1]
            s2, s3 = s2 + side * coded[i, 2], s3 + side * coded[i, 3]
        share = above / n_sampled
        s0, s1, s2, s3 = s0 - share * m0, s1 - share * m1, s2 - share * m2, s3 - share * m3
        balance = above * (n_sampled - above)
        gains = (s0 * s0 + s1 * s1 + s2 * s2 + s3 * s3 + 1e-12) / greater(balance, 1.0)
        gains = if_less(balance, 0.5, 0.0, gains)
        lane = least((-1 - bits(gains)) & -LANES | ramp()) & (LANES - 1)
        store(work.thresholds, 0, gains)
        if work.thresholds[lane] > best_gain:
            best_column, best_gain = first + lane, work.thresholds[lane]
            store(work.thresholds, 0, cut)
            best_threshold = work.thresholds[lane]
    return best_column, best_threshold, best_gain


@kernel()
def _sum_up(rows: Indices, targets: Targets, amounts: bool, tally: Singles, targets_at: Singles) -> None:
    """Write a leaf's mean amount, or its commonest classes and their shares."""
    mass, moment = 1e-30, 0.0
    for row in rows:
        mass += targets.weights[row]
        moment += targets.weights[row] * targets.values[row]
        if not amounts:
            tally[np.uint32(targets.values[row])] += targets.weights[row]
    for place in range(2 * LEAF_TARGETS):
        targets_at[place] = 0
    if amounts:
        targets_at[0], targets_at[1] = moment / mass, 1
        return
    for row in rows:
        target = targets.values[row]
        share = np.float32(tally[np.uint32(target)] / mass)
        if share > 0:
            tally[np.uint32(target)] = 0
            for place in range(0, 2 * LEAF_TARGETS, 2):
                if share > targets_at[place + 1]:
                    targets_at[place], target = target, targets_at[place]
                    targets_at[place + 1], share = share, targets_at[place + 1]


@kernel()
def grow_tree(
    Z: Singles,
    targets: Targets,
    chances: Singles,
    growth: Growth,
    work: Workspace,
    nodes: Nodes,
    ends: Ints,
    gains: Floats,
) -> None:
    """Add a tree, grown on a sample that takes each row by its chance.

    Its root is node `ends[0]`. `ends` counts the nodes and the leaves, and is moved on.
    """
    rows, pending, n_rows = work.rows, work.pending, 0
    for row in range(len(chances)):
        rows[n_rows] = row
        n_rows += (mix(growth.seed, ~row) & 0xFFFFFF) < chances[row] * 0x1000000 or row == len(chances) - 1
    if len(work.codes) > N_CODES:
        for line in range(len(work.codes)):
            for code in range(N_CODES):
                work.codes[line, code] = (mix(growth.seed + code + 1, line) & 1023) / 1023

    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = ends[0], 0, n_rows, 0
    ends[0] += 1
    n_pending = 1
    while n_pending:
        n_pending -= 1
        node, first = pending[n_pending, 0], pending[n_pending, 1]
        last, depth = pending[n_pending, 2], pending[n_pending, 3]
        own = rows[first:last]
        column, threshold, gain = 0, np.float32(0), np.float32(0)
        if len(own) >= growth.min_split and depth < MAX_DEPTH:
            seed = mix(growth.seed, first << 8 | depth)
            column, threshold, gain = _best_split(Z, targets.values, own, growth, work, seed)
        if gain == 0:
            nodes.column[node], nodes.threshold[node], nodes.child[node] = 0, np.inf, node
            nodes.leaf[node] = ends[1]
            _sum_up(own, targets, growth.amounts, work.tally, nodes.leaf_targets[ends[1]])
            ends[1] += 1
            continue
        n_below, values = np.uint64(0), Z[:, column]
        for place in range(len(own)):  # Without a branch, which would be mispredicted half the time.
            row = own[place]
            own[place] = own[n_below]
            own[n_below] = row
            n_below += np.uint64(values[row] <= threshold)
        middle = first + np.int64(n_below)
        gains[column] += gain * max(len(own) - 8, 0.01)  # Small nodes gain by chance.
        nodes.column[node], nodes.threshold[node], nodes.child[node] = column, threshold, ends[0]
        nodes.leaf[node] = 0
        for side in range(2):
            task = pending[n_pending + side]
            task[0], task[3] = ends[0] + side, depth + 1
            task[1], task[2] = (middle, last) if side else (first, middle)
        ends[0] += 2
        n_pending += 2


class Trees(NamedTuple):
    """Some of a forest's trees, numbered from 0."""

    nodes: Nodes
    roots: Indices
    ends: Ints  # the number of nodes, and of leaves
    gains: Floats  # (n_trees, n_columns) what each column's splits have gained


def empty_trees(n_trees: int, n_rows: int, n_columns: int) -> Trees:
    most = n_trees * n_rows  # Pages that are never written cost nothing.
    column, child, leaf = np.empty((3, 2 * most), np.uint32)
    threshold, leaf_targets = np.empty(2 * most, np.float32), np.empty((most, 2 * LEAF_TARGETS), np.float32)
    nodes = Nodes(column, threshold, child, leaf, leaf_targets)
    return Trees(nodes, np.empty(n_trees, np.uint32), np.zeros(2, np.int64), np.zeros((n_trees, n_columns)))


@kernel()
def grow_trees(
    Z: Singles, targets: Targets, chances: Singles, growth: Growth, work: Workspace, trees: Trees
) -> None:
    """Grow trees, each on a sample that takes rows by their `chances`. Their seeds count up."""
    for tree in range(len(trees.roots)):
        trees.roots[tree] = trees.ends[0]
        own = Growth(
            growth.seed + TREE_SEEDS * tree, growth.n_blocks, growth.tries, growth.min_split, growth.amounts
        )
        grow_tree(Z, targets, chances, own, work, trees.nodes, trees.ends, trees.gains[tree])


def join_trees(parts: Sequence[Trees]) -> tuple[Nodes, Indices]:
    """Put trees side by side, without their spare room. Gives their nodes and their roots."""
    filled, roots, n_nodes, n_leaves = [], [], 0, 0
    for trees in parts:
        (size, leaves), (column, threshold, child, leaf, leaf_targets) = trees.ends.tolist(), trees.nodes
        links = child[:size] + n_nodes, leaf[:size] + n_leaves
        filled.append((column[:size], threshold[:size], *links, leaf_targets[:leaves]))
        roots += [root + n_nodes for root in trees.roots.tolist()]
        n_nodes, n_leaves = n_nodes + size, n_leaves + leaves
    return Nodes(*map(np.concatenate, zip(*filled, strict=True))), np.array(roots, np.uint32)


@kernel()
def descend(nodes: Nodes, roots: Indices, z: Singles, visited: Indices) -> None:
    """Walk all trees a level at a time, so that their memory reads overlap.

    `visited`, of shape (2 * n_trees,), gets the leaf that the row reaches in each tree, and then a branch.
    """
    n_trees = len(roots)
    for tree in range(n_trees):
        visited[tree] = visited[n_trees + tree] = roots[tree]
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
