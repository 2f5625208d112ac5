"""Grow randomised trees, trying sixteen columns at once.

A threshold lies between two rows with different labels, so it needs no sorting and no bins.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.kernels.simd import LANES, bits, greater, if_less, least, load, ramp, splat, store, zeros
from wych.models.default.experts.sheet import Targets

Indices = NDArray[np.uint32]

LEAF_TARGETS = 3
N_CODES = 4
MAX_DEPTH = 24.0
_JUDGES = 64.0  # rows on which a split is judged
_MOST_JUDGES = 512
_ODDEST_SHARE = 0.35  # of the splits tried for amounts, which start from the one farthest out


class Nodes(NamedTuple):
    """Trees side by side. A row above a threshold takes the node after `child`; a leaf is its own child."""

    column: Indices
    threshold: Singles
    child: Indices
    leaf: Indices  # a leaf's line in `verdicts`
    verdicts: Singles  # (n_leaves, 2 * LEAF_TARGETS) its commonest targets, each before its share


class Growth(NamedTuple):
    """One tree's orders."""

    seed: int
    n_blocks: int  # of 16 columns, which it may use
    tries: int  # blocks tried at each node
    min_split: int
    amounts: bool


class Bench(NamedTuple):
    """Working space."""

    rows: Indices  # the tree's sample, which each split reorders
    pending: Ints  # (depth, 4) node, first row, last row, depth
    judges: Indices
    codes: Singles  # (n_classes, N_CODES) a random image of the one-hot classes
    judged: Singles  # (n_judges, N_CODES)
    thresholds: Singles
    tally: Singles  # (n_classes,)


def make_bench(n_rows: int, n_classes: int) -> Bench:
    return Bench(
        rows=np.empty(n_rows, np.uint32),
        pending=np.empty((int(MAX_DEPTH) + 2, 4), np.int64),
        judges=np.empty(_MOST_JUDGES, np.uint32),
        codes=np.eye(max(n_classes, 1), N_CODES, dtype=np.float32),
        judged=np.empty((_MOST_JUDGES, N_CODES), np.float32),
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
    Z: Singles, targets: Singles, rows: Indices, growth: Growth, bench: Bench, seed: int
) -> tuple[int, np.float32, np.float32]:
    """The column, threshold and gain of the best split tried. The gain is 0 if there is none."""
    draw = mix(seed, 0)
    one = rows[_below(draw, len(rows))]
    other = _unlike(rows, targets, targets[one], _below(draw >> 31, len(rows)))
    best_column, best_threshold, best_gain = 0, np.float32(0), np.float32(0)
    if other < 0:
        return best_column, best_threshold, best_gain

    judges, judged = bench.judges, bench.judged
    n_judges = min(len(rows), int(_JUDGES) + len(rows) // 32, _MOST_JUDGES)
    stride = (len(rows) << 16) // n_judges
    for i in range(n_judges):
        judges[i] = rows[np.uint32(i * stride >> 16)]
    if n_judges < len(rows):  # A rare class would be left out.
        judges[0], judges[1] = one, other
    oddest = one
    for row in rows if growth.amounts else rows[:0]:  # So would a few amounts that are far from the rest.
        oddest = row if abs(targets[row] - targets[one]) > abs(targets[oddest] - targets[one]) else oddest
    if growth.amounts and n_judges < len(rows):
        judges[2] = oddest
    m0 = m1 = m2 = m3 = np.float32(0)
    for i in range(n_judges):
        target = targets[judges[i]]
        code = bench.codes[0 if growth.amounts else np.uint32(target)]
        judged[i, 0] = target - targets[one] if growth.amounts else code[0]
        judged[i, 1], judged[i, 2], judged[i, 3] = code[1], code[2], code[3]
        m0, m1, m2, m3 = m0 + judged[i, 0], m1 + code[1], m2 + code[2], m3 + code[3]

    block = _below(draw >> 16, growth.n_blocks)
    for attempt in range(1, 3 * growth.tries + 1):
        if attempt > growth.tries and best_gain > 0:
            break
        draw = mix(seed, attempt)
        if attempt > 1:
            one = judges[_below(draw, n_judges)]
            if growth.amounts and (draw >> 40 & 255) < 256 * _ODDEST_SHARE:
                one = oddest
            other = _unlike(judges[:n_judges], targets, targets[one], _below(draw >> 31, n_judges))
        block = block + 1 if block + 1 < growth.n_blocks else 0
        first = block * LANES
        low = load(Z, (one, first))
        cut = low + (load(Z, (other, first)) - low) * (0.2 + 0.6 * (draw & 255) / 255)
        above = s0 = s1 = s2 = s3 = splat(0.0)
        for i in range(n_judges):
            side = if_less(cut, load(Z, (judges[i], first)), 1.0, 0.0)
            above += side
            s0, s1 = s0 + side * judged[i, 0], s1 + side * judged[i, 1]
            s2, s3 = s2 + side * judged[i, 2], s3 + side * judged[i, 3]
        share = above / n_judges
        s0, s1, s2, s3 = s0 - share * m0, s1 - share * m1, s2 - share * m2, s3 - share * m3
        balance = above * (n_judges - above)
        gains = (s0 * s0 + s1 * s1 + s2 * s2 + s3 * s3 + 1e-12) / greater(balance, 1.0)
        gains = if_less(balance, 0.5, 0.0, gains)
        lane = least((-1 - bits(gains)) & -LANES | ramp()) & (LANES - 1)
        store(bench.thresholds, 0, gains)
        if bench.thresholds[lane] > best_gain:
            best_column, best_gain = first + lane, bench.thresholds[lane]
            store(bench.thresholds, 0, cut)
            best_threshold = bench.thresholds[lane]
    return best_column, best_threshold, best_gain


@kernel()
def _sum_up(rows: Indices, targets: Targets, amounts: bool, tally: Singles, verdict: Singles) -> None:
    """Write a leaf's mean amount, or its commonest classes and their shares."""
    mass, moment = 1e-30, 0.0
    for row in rows:
        mass += targets.weights[row]
        moment += targets.weights[row] * targets.values[row]
        if not amounts:
            tally[np.uint32(targets.values[row])] += targets.weights[row]
    for place in range(2 * LEAF_TARGETS):
        verdict[place] = 0
    if amounts:
        verdict[0], verdict[1] = moment / mass, 1
        return
    for row in rows:
        target = targets.values[row]
        share = np.float32(tally[np.uint32(target)] / mass)
        if share > 0:
            tally[np.uint32(target)] = 0
            for place in range(0, 2 * LEAF_TARGETS, 2):
                if share > verdict[place + 1]:
                    verdict[place], target = target, verdict[place]
                    verdict[place + 1], share = share, verdict[place + 1]


@kernel()
def grow_tree(
    Z: Singles,
    targets: Targets,
    chances: Singles,
    growth: Growth,
    bench: Bench,
    nodes: Nodes,
    ends: Ints,
    gains: Floats,
) -> None:
    """Add a tree, grown on a sample that takes each row by its chance.

    Its root is node `ends[0]`. `ends` counts the nodes and the leaves, and is moved on.
    """
    rows, pending, n_rows = bench.rows, bench.pending, 0
    for row in range(len(chances)):
        rows[n_rows] = row
        n_rows += (mix(growth.seed, ~row) & 0xFFFFFF) < chances[row] * 0x1000000 or row == len(chances) - 1
    if len(bench.codes) > N_CODES:
        for line in range(len(bench.codes)):
            for code in range(N_CODES):
                bench.codes[line, code] = (mix(growth.seed + code + 1, line) & 1023) / 1023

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
            column, threshold, gain = _best_split(Z, targets.values, own, growth, bench, seed)
        if gain == 0:
            nodes.column[node], nodes.threshold[node], nodes.child[node] = 0, np.inf, node
            nodes.leaf[node] = ends[1]
            _sum_up(own, targets, growth.amounts, bench.tally, nodes.verdicts[ends[1]])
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
