"""Randomised trees, against a walk in Python."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wych.kernels.trees import (
    Growth,
    Targets,
    descend,
    empty_trees,
    grow_tree,
    grow_trees,
    join_trees,
    make_workspace,
)

seeds = st.integers(0, 2**32)


def walk(nodes, node, z):
    while nodes.child[node] != node:
        node = nodes.child[node] + (z[nodes.column[node]] > nodes.threshold[node])
    return node


@settings(max_examples=15)
@given(seeds, st.sampled_from([0, 2, 7]))
def test_a_leaf_holds_the_weighted_mean_or_the_commonest_classes_of_its_rows(seed, n_classes):
    rng = np.random.default_rng(seed)
    Z, weights = rng.random((200, 32), "f4"), rng.random(200, "f4") + 0.1
    targets = np.float32(rng.integers(n_classes, size=200) if n_classes else rng.normal(size=200))
    trees, growth = empty_trees(1, *Z.shape), Growth(seed, 2, 2, 30, not n_classes)
    work, chances = make_workspace(200, n_classes), np.ones(200, "f4")
    grow_tree(Z, Targets(targets, weights), chances, growth, work, trees.nodes, trees.ends, trees.gains[0])
    reached = np.array([walk(trees.nodes, 0, z) for z in Z])
    assert len(set(reached)) == trees.ends[1] == (trees.ends[0] + 1) / 2 > 5
    for node in set(reached):
        said, rows = trees.nodes.leaf_targets[trees.nodes.leaf[node]], reached == node
        if not n_classes:
            assert said[0] == pytest.approx(np.average(targets[rows], weights=weights[rows]), abs=1e-5)
            continue
        shares = np.bincount(np.int64(targets[rows]), weights[rows], 7) / weights[rows].sum()
        np.testing.assert_allclose(said[1::2], np.sort(shares)[::-1][:3], atol=1e-5)
        np.testing.assert_allclose(shares[np.int64(said[::2])] * (said[1::2] > 0), said[1::2], atol=1e-5)


def test_joined_trees_answer_as_they_did_apart():
    rng = np.random.default_rng(0)
    Z, parts = rng.random((150, 16), "f4"), [empty_trees(n_trees, 150, 16) for n_trees in (2, 1, 3)]
    targets, chances = Targets(Z[:, 0] + Z[:, 1], np.ones(150, "f4")), np.full(150, 0.6, "f4")
    for seed, part in enumerate(parts):
        grow_trees(Z, targets, chances, Growth(1000 * seed, 1, 2, 4, True), make_workspace(150, 0), part)
    (nodes, roots), visited = join_trees(parts), np.zeros(12, "u4")
    for z in rng.random((30, 16), "f4"):
        descend(nodes, roots, z, visited)
        apart = [
            part.nodes.leaf_targets[part.nodes.leaf[walk(part.nodes, root, z)], 0]
            for part in parts
            for root in part.roots
        ]
        assert nodes.leaf_targets[nodes.leaf[visited[:6]], 0].tolist() == apart
