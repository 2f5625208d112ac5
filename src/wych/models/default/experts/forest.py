"""Deep randomised trees on all the stored rows. They learn fine detail where labels are not noisy."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Indices, Singles, kernel
from wych.kernels.simd import LANES, zeros
from wych.kernels.trees import (
    LEAF_TARGETS,
    TREE_SEEDS,
    Growth,
    Nodes,
    Targets,
    descend,
    empty_trees,
    grow_trees,
    join_trees,
    make_workspace,
    renumber_columns,
)
from wych.models.default.expert import Expert, Output, Row, Shape
from wych.models.default.training import TrainingSet

_ROWS, _TRIAL_ROWS = 1 << 18, 1 << 15
_MOST_COLUMNS = 64
_TREES = 16
_MIN_SPLIT = 3
_FLOOR = 0.01


class State(NamedTuple):
    """The fields of `Nodes`, and then these."""

    splits: Indices
    leaf: Indices
    leaf_targets: Singles
    roots: Indices  # (n_trees,)
    visited: Indices  # (2 * n_trees,) working space


@kernel()
def _predict(state: State, row: Row, out: Singles) -> None:
    n_trees, nodes = len(state.roots), Nodes(state.splits, state.leaf, state.leaf_targets)
    descend(nodes, state.roots, row.z, state.visited)
    for score in range(max(row.n_classes, 1)):
        out[0, score] = _FLOOR if row.n_classes else 0
    for tree in range(n_trees):
        said = state.leaf_targets[state.leaf[state.visited[tree]]]
        if row.n_classes:
            for place in range(0, 2 * LEAF_TARGETS, 2):
                out[0, int(said[place])] += said[place + 1] / n_trees
        else:
            out[0, 0] += said[0] / n_trees
    for score in range(row.n_classes):
        out[0, score] = np.log(out[0, score])


class Forest(Expert):
    name = "deep forest"
    outputs = (Output("deep forest"),)
    price = 0.02
    first_labels, usual_first_labels = 16_000, math.inf
    scratch = ("visited",)
    reads_tokens = False
    predict = staticmethod(_predict)

    @classmethod
    def suits(cls, shape: Shape) -> bool:
        return shape.width <= 512

    def blank(self, shape: Shape) -> State:
        none = zeros(0, np.uint32)
        return State(zeros((0, 2), np.uint32), none, zeros((0, 2 * LEAF_TARGETS)), none, none)

    def refit(self, data: TrainingSet) -> Iterator[int]:
        (rows, targets, weights), columns = (
            data.sample(_TRIAL_ROWS if self.asleep and not data.is_table else _ROWS),
            data.useful(_MOST_COLUMNS),
        )
        if not len(columns):
            return
        Z, parts, seed = data.matrix(rows, columns), [], int(data.random(self.name).integers(1 << 40))
        yield 5 * Z.size
        work, n_blocks, chances = (
            make_workspace(len(Z), data.n_classes),
            Z.shape[1] // LANES,
            np.ones(len(Z), np.float32),
        )
        for tree in range(_TREES):
            parts.append(empty_trees(1, *Z.shape))
            growth = Growth(
                seed + TREE_SEEDS * tree, n_blocks, max(n_blocks, 2), _MIN_SPLIT, not data.n_classes
            )
            grow_trees(Z, Targets(targets, weights), chances, growth, work, parts[-1])
            yield 300 * len(Z)
        nodes, roots = join_trees(parts)
        renumber_columns(nodes, columns)
        self.adopt(State(*nodes, roots, zeros(2 * _TREES, np.uint32)))
