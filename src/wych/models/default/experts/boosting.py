"""Gradient-boosted trees on a weighted sample of the whole stream, grown from histograms.

Each tree is grown on the rows with the largest gradients and a sample of the rest. With several
classes, a tree's splits serve one of them, and its leaves all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wych.kernels.histograms import (
    DEPTH,
    N_LEAVES,
    Bins,
    Tree,
    bin_columns,
    blank_tree,
    find_edges,
    fit_leaves,
    grow,
    make_workspace,
)
from wych.kernels.jit import Indices, Singles, kernel
from wych.kernels.simd import LANES, aligned, exp, greater, if_less, load, log, splat, store, total, zeros
from wych.models.default.expert import Expert, Output, Row, Shape
from wych.models.default.training import Sample, TrainingSet

_ROWS, _TRIAL_ROWS = 1 << 16, 1 << 15
_TREE_ROWS = 6000
_TREE_COLUMNS = 32
_MOST_CLASSES = 16
_USUAL_TREES = 80
_MOST_TREES = 240
_ROWS_A_TREE = 128  # On a stream, the work keeps in step with the labels.
_LEAST_GAIN = 0.008
_PATIENCE = 10  # trees that may fail to lower the loss on the rows held out
_TABLE_EFFORT = 3  # times the trees and their rows, at that share of the rate
_HELD_OUT = 10  # one run of 16 rows in so many
_RATE = 0.2
_RIDGE = 40.0  # rows' worth
_LONGEST_STEP = 2.0


class State(NamedTuple):
    columns: Indices  # (n_trees, N_LEAVES) of `Row.z`; node n has the children 2n and 2n + 1, from 1
    thresholds: Singles  # (n_trees, N_LEAVES) above which a row takes the second child
    leaves: Singles  # (n_trees, N_LEAVES, n_scores) With two classes, only the second is scored.
    base: Singles  # (n_scores,)
    nodes: Indices  # (n_trees,) working space


@kernel()
def _predict(state: State, row: Row, out: Singles) -> None:
    nodes, n_trees, n_scores = state.nodes, len(state.nodes), state.leaves.shape[2]
    for tree in range(n_trees):
        nodes[tree] = 1
    for _ in range(DEPTH):  # A level at a time, so that the trees' memory reads overlap.
        for tree in range(n_trees):
            node = nodes[tree]
            nodes[tree] = 2 * node + (row.z[state.columns[tree, node]] > state.thresholds[tree, node])
    first = 1 if n_scores == 1 and row.n_classes else 0
    for score in range(max(row.n_classes, 1)):
        out[0, score] = 0 if score < first else -30
    for score in range(min(n_scores, max(row.n_classes, 1) - first)):
        value = state.base[score]
        for tree in range(n_trees):
            value += state.leaves[tree, nodes[tree] - N_LEAVES, score]
        out[0, first + score] = value


@kernel()
def _derive(scores: Singles, sample: Sample, n_classes: int, out: Singles, sums: Singles) -> float:
    """Find the derivatives of the loss, and return the loss on the rows that are held out.

    Parameters
    ----------
    scores : (n_scores, n_rows)
        With up to two classes there is one score, that of the second.
    out : (2, n_scores, n_rows)
        Gets the weighted negative gradient and the curvature, which are 0 for rows that are held out.
    sums : (2, n_scores, LANES)
        Their sizes are added to it.
    """
    losses, is_single = splat(0.0), len(scores) == 1
    for first in range(0, scores.shape[1], LANES):
        targets, weights, powers = (
            load(sample.targets, first),
            load(sample.weights, first),
            splat(1.0 * is_single),
        )
        is_held = first % (_HELD_OUT * LANES) == 0
        counted = weights * (0.0 if is_held else 1.0)
        for score in range(len(scores) if n_classes else 0):
            store(out, (0, score, first), exp(load(scores, (score, first))))
            powers += load(out, (0, score, first))
        for score in range(len(scores)):
            misses, curvatures = targets - load(scores, (score, first)), splat(1.0)
            if n_classes:
                shares, gaps = load(out, (0, score, first)) / powers, targets - (score + is_single)
                misses, curvatures = (
                    if_less(gaps * gaps, 0.5, 1.0, 0.0) - shares,
                    shares * (1 - shares) + 1e-6,
                )
            sizes = greater(misses, 0.0 - misses)
            if is_held:
                losses += weights * (0.0 - log(1.00001 - sizes) if n_classes else sizes * sizes)
            for line, values, summed in ((0, misses, sizes), (1, curvatures, curvatures)):
                store(out, (line, score, first), values * counted)
                store(sums, (line, score, 0), load(sums, (line, score, 0)) + summed * counted)
    return total(losses)


class _Booster:
    """Adds one tree after another, on rows that have been binned. Their number is whole lanes."""

    def __init__(
        self, bins: Bins, sample: Sample, n_classes: int, effort: int, rng: np.random.Generator
    ) -> None:
        self._bins, self._sample, self._n_classes, self._effort, self._rng = (
            bins,
            sample,
            n_classes,
            effort,
            rng,
        )
        n_rows, n_scores = len(sample.rows), n_classes if n_classes > 2 else 1
        if n_classes:
            shares = np.bincount(sample.targets.astype(np.int64), sample.weights, max(n_classes, 2)) / n_rows
            shares = shares[-n_scores:]
            self.base = np.log((shares + 1e-6) / (1 + 1e-6 - shares * (n_scores == 1))).astype(np.float32)
        else:
            self.base = sample.targets[None] @ sample.weights / n_rows
        self._scores = aligned(np.broadcast_to(self.base[:, None], (n_scores, n_rows)))
        self._derivatives = zeros((2, n_scores, n_rows))
        self._gains, self._work = np.ones(len(bins)), make_workspace(n_rows, min(len(bins), _TREE_COLUMNS))
        self.losses: list[float] = []  # on the rows held out, before each tree
        self.trees: list[Tree] = []

    def add_tree(self) -> None:
        rng, (slopes, curvatures) = self._rng, self._derivatives
        sums = np.full((2, len(slopes), LANES), 1e-9, np.float32)
        self.losses.append(_derive(self._scores, self._sample, self._n_classes, self._derivatives, sums))
        needs, masses = sums.sum(axis=2)
        served = (needs / rng.exponential(size=len(needs))).argmax()
        # Columns that have gained more are tried more often.
        tried = np.sort(np.argsort(rng.exponential(size=len(self._gains)) / self._gains**0.5)[:_TREE_COLUMNS])
        tree, ridge = blank_tree(len(self._bins), len(needs)), _RIDGE * masses.item(served) / slopes.shape[1]
        n_rows, seed = _TREE_ROWS * self._effort, int(rng.integers(1 << 40))
        grow(self._bins, tried, slopes[served], curvatures[served], n_rows, ridge, seed, self._work, tree)
        self._gains[tried] += 0.1 * (tree.gains / (tree.gains.mean() + 1e-30) + 0.05 - self._gains)[tried]
        rate, longest = _RATE / self._effort, _LONGEST_STEP if self._n_classes else np.inf
        fit_leaves(self._bins, slopes, curvatures, ridge, rate, longest, self._work, tree, self._scores)
        self.trees.append(tree)


class Boosting(Expert):
    name = "boosted trees"
    outputs = (Output("boosted trees", share=0.4),)
    price = 0.015
    first_labels, usual_first_labels = 8000, 60_000
    scratch = ("nodes",)
    reads_tokens = False
    predict = staticmethod(_predict)

    @classmethod
    def suits(cls, shape: Shape) -> bool:
        return shape.n_classes <= _MOST_CLASSES and shape.width <= 512

    def blank(self, shape: Shape) -> State:
        nodes = (0, N_LEAVES)
        return State(zeros(nodes, np.uint32), zeros(nodes), zeros((*nodes, 1)), zeros(1), zeros(0, np.uint32))

    def refit(self, data: TrainingSet) -> Iterator[int]:
        sample, columns = (
            data.sample(_TRIAL_ROWS if self.asleep and not data.is_table else _ROWS),
            data.varied,
        )
        sample = Sample._make(array[len(array) % LANES :] for array in sample)
        if not (len(columns) and len(sample.rows)):
            return
        edges, bins = (
            find_edges(data.preview[:, columns]),
            np.empty((len(columns), len(sample.rows)), np.uint8),
        )
        for part, batch in data.batches(sample.rows, with_tokens=False):
            bin_columns(batch.z, columns, edges, bins, part.start, part.stop)
            yield len(batch.z) * (100 + 4 * len(columns))
        effort = _TABLE_EFFORT if data.is_table else 1
        booster = _Booster(bins, sample, data.n_classes, effort, data.random(self.name))
        most_trees = (
            _MOST_TREES * effort if data.is_table else min(len(sample.rows) // _ROWS_A_TREE + 20, _MOST_TREES)
        )
        for n_trees in range(1, most_trees + 1):
            booster.add_tree()
            yield 100 * min(len(sample.rows), _TREE_ROWS) + 10 * len(sample.rows) * len(booster.base)
            before = booster.losses[: -_PATIENCE * effort]
            least = _LEAST_GAIN * max(n_trees / (_USUAL_TREES * effort) - 0.5, 0)
            if before and min(booster.losses) >= min(before) * (1 - least):
                break
        trees = booster.trees[: np.argmin(booster.losses) + _PATIENCE // 2]
        splits, cuts, leaves, _ = map(np.array, zip(*trees, strict=True))
        nodes = np.zeros(len(trees), np.uint32)
        self.adopt(State(columns.astype(np.uint32)[splits], edges[splits, cuts], leaves, booster.base, nodes))
