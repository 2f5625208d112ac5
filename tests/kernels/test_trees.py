"""Randomised trees, against a walk in Python."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wych.kernels.trees import (
    COLUMN_BITS,
    Growth,
    Targets,
    descend,
    empty_trees,
    grow_tree,
    grow_trees,
    join_trees,
    make_workspace,
    renumber_columns,
    support,
)

seeds = st.integers(0, 2**32)


def walk(nodes, node, z):
    while link := int(nodes.splits[node, 1]):
        distance, column = divmod(link, 1 << COLUMN_BITS)
        node += distance + (z[column] > nodes.splits[node].view("f4")[0])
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


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_the_first_split_finds_the_one_column_that_tells(n_classes):
    rng = np.random.default_rng(0)
    Z, ones, trees = rng.random((2000, 48), "f4"), np.ones(2000, "f4"), empty_trees(10, 2000, 48)
    targets = np.floor(Z[:, 37] * (n_classes or 50))
    grow_trees(
        Z,
        Targets(targets, ones),
        ones,
        Growth(1, 3, 9, 500, not n_classes),
        make_workspace(2000, n_classes),
        trees,
    )
    assert (trees.nodes.splits[trees.roots, 1] % (1 << COLUMN_BITS) == 37).all()


def test_renumbered_trees_read_the_whole_row_and_a_pure_leaf_supports_its_class():
    rng = np.random.default_rng(0)
    whole, columns, ones = rng.random((200, 300), "f4"), rng.permutation(300)[:16], np.ones(200, "f4")
    trees, targets, visited = (
        empty_trees(1, 200, 16),
        np.float32(rng.integers(3, size=200)),
        np.zeros(2, "u4"),
    )
    Z = np.ascontiguousarray(whole[:, columns])
    grow_trees(Z, Targets(targets, ones), ones, Growth(0, 1, 2, 2, False), make_workspace(200, 3), trees)
    nodes, roots = join_trees([trees])
    renumber_columns(nodes, columns)
    for z, target in zip(whole, targets, strict=True):
        descend(nodes, roots, z, visited)
        assert [support(nodes, visited[0], label, False) for label in range(3)] == [*np.eye(3)[int(target)]]
