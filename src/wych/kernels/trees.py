"""Grow randomised trees, trying sixteen columns at once.

A threshold lies between two rows with different labels, so it needs no sorting and no bins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Indices, Ints, Scalar, Singles, kernel
from wych.kernels.simd import LANES, Lanes, bits, greater, if_less, least, load, ramp, splat, store, zeros

LEAF_TARGETS = 3
TREE_SEEDS = 16  # that each tree uses
COLUMN_BITS = 12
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
    """Trees side by side. A row that is above a node's threshold takes the second of its two children."""

    # (n_nodes, 2) the threshold's bits, and the distance to the first child, shifted above the column.
    # Packed so, a step reads one cache line. A leaf has an infinite threshold and the distance 0.
    splits: Indices
    leaf: Indices  # (n_nodes,) a leaf's line in `leaf_targets`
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
    spare: Indices
    pending: Ints  # (depth, 4) node, first row, last row, depth
    sample: Indices
    codes: Singles  # (n_classes, N_CODES) a random image of the one-hot classes
    coded: Singles  # (n_sampled, N_CODES)
    best: Singles  # (3, LANES) the gain, threshold and first column of each lane's best split
    tally: Singles  # (n_classes,)


def make_workspace(n_rows: int, n_classes: int) -> Workspace:
    return Workspace(
        rows=np.empty(n_rows, np.uint32),
        spare=np.empty(n_rows, np.uint32),
        pending=np.empty((int(MAX_DEPTH) + 2, 4), np.int64),
        sample=np.empty(_MOST_SAMPLED, np.uint32),
        codes=np.eye(max(n_classes, 1), N_CODES, dtype=np.float32),
        coded=np.empty((_MOST_SAMPLED, N_CODES), np.float32),
        best=zeros((3, LANES)),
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
def _farthest(rows: Indices, targets: Singles, target: float) -> Scalar:
    """The row whose target is farthest from `target`."""
    most = np.uint64(0)
    for row in rows:  # Positive floats sort as their bits do, and a maximum needs no branch.
        most = max(
            most, np.uint64(np.float32(abs(targets[row] - target)).view(np.uint32)) << np.uint64(32) | row
        )
    return np.uint32(most)


@kernel()
def _gains(Z: Singles, first: int, cut: Lanes, sample: Indices, coded: Singles, one_code: bool) -> Lanes:
    """What a split at `cut` gains in each column from `first` on. The codes have a mean of 0."""
    above = s0 = s1 = s2 = s3 = splat(0.0)
    if one_code:
        for i in range(len(sample)):
            cells = load(Z, (sample[i], first))
            above, s0 = if_less(cut, cells, above + 1.0, above), if_less(cut, cells, s0 + coded[i, 0], s0)
    else:
        for i in range(len(sample)):
            side = if_less(cut, load(Z, (sample[i], first)), 1.0, 0.0)
            above += side
            s0, s1 = s0 + side * coded[i, 0], s1 + side * coded[i, 1]
            s2, s3 = s2 + side * coded[i, 2], s3 + side * coded[i, 3]
    balance = above * (len(sample) - above)
    return if_less(balance, 0.5, 0.0, (s0 * s0 + s1 * s1 + s2 * s2 + s3 * s3 + 1e-12) / greater(balance, 1.0))


@kernel()
def _code(sample: Indices, targets: Singles, one_code: bool, work: Workspace) -> None:
    """Fill `work.coded` with the sample's targets or the codes of their classes, less their means."""
    coded, share = work.coded, np.float32(1 / len(sample))
    for code in range(1 if one_code else N_CODES):
        origin, mean = targets[sample[0]], np.float32(0)
        for i in range(len(sample)):
            target = targets[sample[i]]
            coded[i, code] = value = target - origin if one_code else work.codes[np.uint32(target), code]
            mean += value
        for i in range(len(sample)):
            coded[i, code] -= mean * share


@kernel()
def _best_split(
    Z: Singles, targets: Singles, rows: Indices, growth: Growth, work: Workspace, seed: int
) -> tuple[int, np.float32, np.float32]:
    """The column, threshold and gain of the best split tried. The gain is 0 if there is none."""
    draw = mix(seed, 0)
    one = rows[_below(draw, len(rows))]
    other = _unlike(rows, targets, targets[one], _below(draw >> 31, len(rows)))
    if other < 0:
        return 0, np.float32(0), np.float32(0)

    sample = work.sample[: min(len(rows), int(_SAMPLED) + len(rows) // 32, _MOST_SAMPLED)]
    stride, one_code = (len(rows) << 16) // len(sample), len(work.codes) <= 2
    for i in range(len(sample)):
        sample[i] = rows[np.uint32(i * stride >> 16)]
    oddest = _farthest(rows, targets, targets[one]) if growth.amounts else one
    if len(sample) < len(rows):  # A rare class would be left out, and so would an amount far from the rest.
        sample[0], sample[1], sample[2] = one, other, oddest if growth.amounts else sample[2]
    _code(sample, targets, one_code, work)

    block, best = _below(draw >> 16, growth.n_blocks), splat(0.0)
    cuts = firsts = best
    for attempt in range(1, 3 * growth.tries + 1):
        if attempt > growth.tries and least(0 - bits(best)) < 0:
            break
        draw = mix(seed, attempt)
        if attempt > 1:
            one = sample[_below(draw, len(sample))]
            if growth.amounts and (draw >> 40 & 255) < 256 * _ODDEST_SHARE:
                one = oddest
            other = _unlike(sample, targets, targets[one], _below(draw >> 31, len(sample)))
        block = block + 1 if block + 1 < growth.n_blocks else 0
        first = block * LANES
        low = load(Z, (one, first))
        cut = low + (load(Z, (other, first)) - low) * (0.2 + (draw & 255) * (0.6 / 255))
        gains = _gains(Z, first, cut, sample, work.coded, one_code)
        cuts, firsts = if_less(best, gains, cut, cuts), if_less(best, gains, np.float32(first), firsts)
        best = greater(gains, best)
    lane = least((-1 - bits(best)) & -LANES | ramp()) & (LANES - 1)
    for line, lanes in ((0, best), (1, cuts), (2, firsts)):
        store(work.best, (line, 0), lanes)
    return int(work.best[2, lane]) + lane, work.best[1, lane], work.best[0, lane]


@kernel()
def _partition(rows: Indices, values: Singles, threshold: Scalar, spare: Indices) -> Scalar:
    """Put the rows that are not above the threshold first, in their order, and count them."""
    n_below = n_above = np.uint64(0)
    for place in range(len(rows)):  # Without a branch, which would be mispredicted half the time.
        rows[n_below] = spare[n_above] = row = rows[place]
        is_above = np.uint64(values[row] > threshold)
        n_below, n_above = n_below + np.uint64(1) - is_above, n_above + is_above
    for place in range(n_above):
        rows[n_below + place] = spare[place]
    return np.int64(n_below)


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
        nodes.splits[node, 0] = np.float32(threshold if gain else np.inf).view(np.uint32)
        nodes.splits[node, 1] = ends[0] - node << COLUMN_BITS | column if gain else 0
        if gain == 0:
            nodes.leaf[node] = ends[1]
            _sum_up(own, targets, growth.amounts, work.tally, nodes.leaf_targets[ends[1]])
            ends[1] += 1
            continue
        middle = first + _partition(own, Z[:, column], threshold, work.spare)
        gains[column] += gain * max(len(own) - 8, 0.01)  # Small nodes gain by chance.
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
    splits, leaf = np.empty((2 * most, 2), np.uint32), np.empty(2 * most, np.uint32)
    nodes = Nodes(splits, leaf, np.empty((most, 2 * LEAF_TARGETS), np.float32))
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
        (size, leaves), (splits, leaf, leaf_targets) = trees.ends.tolist(), trees.nodes
        filled.append((splits[:size], leaf[:size] + n_leaves, leaf_targets[:leaves]))
        roots += [root + n_nodes for root in trees.roots.tolist()]
        n_nodes, n_leaves = n_nodes + size, n_leaves + leaves
    return Nodes(*map(np.concatenate, zip(*filled, strict=True))), np.array(roots, np.uint32)


def renumber_columns(nodes: Nodes, columns: Ints) -> None:
    """Let trees that were grown on some `columns` of a row read the whole row."""
    links = nodes.splits[:, 1]
    grown_on = links & (1 << COLUMN_BITS) - 1
    links += (columns.astype(np.uint32)[grown_on] - grown_on) * (links > 0)


@kernel()
def support(nodes: Nodes, node: int, target: Scalar, amounts: bool) -> Scalar:
    """The mean amount of the leaf that `descend` reached, or else its share of the class `target`."""
    leaf, total = nodes.leaf_targets[nodes.leaf[node]], np.float32(0)
    for place in range(0, 2 * LEAF_TARGETS, 2):
        total += leaf[place + 1] * (leaf[place] if amounts else np.float32(leaf[place] == target))
    return total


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
            threshold, link = np.uint32(nodes.splits[node, 0]).view(np.float32), nodes.splits[node, 1]
            is_above = np.uint32(z[np.uint32(link & (1 << COLUMN_BITS) - 1)] > threshold)
            visited[tree], moved = node + np.uint32(link >> COLUMN_BITS) + is_above, np.uint32(moved | link)
        if depth <= _BRANCH_DEPTH:
            for tree in range(n_trees):
                visited[n_trees + tree] = visited[tree]
