"""Gradient-boosted trees on a weighted sample of the whole stream, grown from histograms.

Each tree is grown on the rows with the largest gradients and a sample of the rest. With several
classes, a tree's splits serve one of them, and its leaves all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wych.kernels.histograms import DEPTH, N_LEAVES, add_tree, bin_columns, find_edges, grow, make_workspace
from wych.kernels.jit import Indices, Singles, kernel
from wych.kernels.simd import zeros
from wych.models.default.expert import Expert, Output, Row, Shape
from wych.models.default.training import TrainingSet

_ROWS, _TRIAL_ROWS = 1 << 16, 1 << 15
_TREE_ROWS = 6000
_TREE_COLUMNS = 32
_MOST_CLASSES = 16
_MOST_TREES = 80
_PATIENCE = 10  # trees that may fail to lower the loss on the rows held out
_HELD_OUT = 10  # one row in so many
_RATE = 0.2
_RIDGE = 80.0  # rows' worth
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


def _derivatives(scores: Singles, wanted: Singles, amounts: bool) -> tuple[Singles, Singles]:
    """The negative gradient and the curvature of the loss, each (n_scores, n_rows)."""
    if amounts:
        return wanted - scores, np.ones_like(scores)
    powers = np.exp(scores.clip(-20, 20))
    shares = powers / (powers.sum(axis=0) + (len(scores) == 1))
    return wanted - shares, shares * (1 - shares) + np.float32(1e-6)


class Boosting(Expert):
    name = "boosted trees"
    outputs = (Output("boosted trees", share=0.4),)
    price = 0.004
    first_labels = 8000
    scratch = ("nodes",)
    predict = staticmethod(_predict)

    @classmethod
    def suits(cls, shape: Shape) -> bool:
        return shape.n_classes <= _MOST_CLASSES and shape.width <= 512

    def blank(self, shape: Shape, n_trees: int = 0, n_scores: int = 1) -> State:
        nodes = (n_trees, N_LEAVES)
        return State(
            zeros(nodes, np.uint32),
            zeros(nodes),
            zeros((*nodes, n_scores)),
            zeros(n_scores),
            zeros(n_trees, np.uint32),
        )

    def refit(self, data: TrainingSet) -> Iterator[int]:
        (rows, targets, weights), columns, rng = (
            data.sample(_TRIAL_ROWS if self.asleep else _ROWS),
            data.varied,
            data.random(self.name),
        )
        if not len(columns):
            return
        amounts, edges = not data.n_classes, find_edges(data.preview[:, columns])
        bins = np.empty((len(columns), len(rows)), np.uint8)
        for part, batch in data.batches(rows):
            bin_columns(batch.z, columns, edges, bins, part.start, part.stop)
            yield 256 * (100 + 4 * len(columns))
        wanted = (
            targets[None] if amounts else (targets == np.arange(data.n_classes)[:, None]).astype(np.float32)
        )
        wanted = wanted[1:] if data.n_classes == 2 else wanted
        state, means = self.blank(self.shape, _MOST_TREES, len(wanted)), wanted @ weights / len(rows)
        state.base[:] = means if amounts else np.log((means + 1e-6) / (1 + 1e-6 - means * (len(wanted) == 1)))
        scores, held_out = np.repeat(state.base[:, None], len(rows), axis=1), slice(None, None, _HELD_OUT)
        training_weights, gains, losses = weights.copy(), np.ones(len(columns)), [np.inf]
        training_weights[held_out] = 0
        workspace = make_workspace(len(rows), min(len(columns), _TREE_COLUMNS))
        for tree in range(_MOST_TREES):
            slopes, curvatures = _derivatives(scores, wanted, amounts)
            misses = slopes[:, held_out] if amounts else np.log(1.00001 - np.abs(slopes[:, held_out]))
            losses.append(float(((misses**2 if amounts else -misses) @ weights[held_out]).sum()))
            if tree - np.argmin(losses) >= _PATIENCE:
                break
            slopes, curvatures = slopes * training_weights, curvatures * training_weights
            needs = np.abs(slopes).sum(axis=1, dtype=np.float64) + 1e-9
            served = rng.choice(len(needs), p=needs / needs.sum())
            # Columns that have gained more are tried more often.
            tried = np.sort(np.argsort(rng.exponential(size=len(columns)) / gains**0.5)[:_TREE_COLUMNS])
            ridge = _RIDGE * float(curvatures[served].mean())
            splits, cuts = np.zeros(N_LEAVES, np.uint32), np.zeros(N_LEAVES, np.uint8)
            seed, found = int(rng.integers(1 << 40)), np.zeros(len(columns))
            grow(
                bins,
                tried,
                slopes[served],
                curvatures[served],
                _TREE_ROWS,
                ridge,
                seed,
                workspace,
                splits,
                cuts,
                found,
            )
            gains += (
                (found / (found.mean() + 1e-30) + 0.05 - gains) * 0.1 * np.isin(np.arange(len(gains)), tried)
            )
            add_tree(
                bins,
                splits,
                cuts,
                slopes,
                curvatures,
                ridge,
                _RATE,
                np.inf if amounts else _LONGEST_STEP,
                workspace,
                state.leaves[tree],
                scores,
            )
            state.columns[tree], state.thresholds[tree] = columns[splits], edges[splits, cuts]
            yield 100 * min(len(rows), _TREE_ROWS) + 10 * scores.size
        n_trees = min(int(np.argmin(losses)) + _PATIENCE // 2, tree)
        self.adopt(State._make(array if array is state.base else array[:n_trees] for array in state))
