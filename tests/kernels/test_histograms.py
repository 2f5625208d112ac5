"""Histogram trees, against a search through every split."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wych.kernels.histograms import (
    DEPTH,
    N_BINS,
    N_LEAVES,
    bin_columns,
    blank_tree,
    find_edges,
    fit_leaves,
    grow,
    make_workspace,
)

seeds = st.integers(0, 2**32)
RIDGE = 5.0


def grown_tree(bins, slopes, curvatures, tried=None, n_wanted=10**6, seed=0):
    tried = np.arange(len(bins)) if tried is None else np.array(tried)
    tree = blank_tree(len(bins), 1)
    work, slopes, curvatures = (
        make_workspace(len(slopes), len(tried)),
        np.float32(slopes),
        np.float32(curvatures),
    )
    grow(bins, tried, slopes, curvatures, n_wanted, RIDGE, seed, work, tree)
    return tree.splits, tree.cuts, tree.gains


def nodes_at(depth, bins, splits, cuts):
    nodes = np.ones(bins.shape[1], int)
    for _ in range(depth):
        nodes = 2 * nodes + (bins[splits[nodes], np.arange(len(nodes))] > cuts[nodes])
    return nodes


def all_gains(bins, slopes, curvatures):
    """The Newton gain of each column and cut."""
    goes_left = bins[:, None] <= np.arange(N_BINS)[:, None]
    sides = [(side @ slopes) ** 2 / (side @ curvatures + RIDGE) for side in (goes_left, ~goes_left)]
    return sum(sides) - slopes.sum() ** 2 / (curvatures.sum() + RIDGE)


@given(seeds)
def test_a_bin_is_the_first_whose_edge_is_not_below_the_value(seed):
    rng = np.random.default_rng(seed)
    Z = np.float32(np.c_[rng.lognormal(size=(300, 2)), rng.integers(3, size=300), np.zeros(300)])
    columns, bins = np.array([3, 0, 2]), np.zeros((3, 310), "u1")
    edges = find_edges(Z[:200, columns])
    bin_columns(Z, columns, edges, bins, 10, 310)
    expected = [np.searchsorted(line, Z[:, column]) for line, column in zip(edges, columns, strict=True)]
    np.testing.assert_array_equal(bins, np.c_[np.zeros((3, 10)), expected])
    assert len(set(bins[2, 10:])) == 3


def test_bins_resolve_both_the_crowd_and_the_tail():
    cells = np.random.default_rng(0).lognormal(0, 2, 2000).astype("f4")
    (edges,) = find_edges(cells[:, None])
    assert np.bincount(np.searchsorted(edges, cells)).max() < 0.05 * len(cells)
    assert np.diff(edges[:-1]).max() < 0.05 * np.ptp(cells)


@settings(max_examples=8)
@given(seeds, st.sampled_from([3, 20]), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([1500, 10**6]))
def test_the_upper_splits_gain_nearly_as_much_as_the_best_ones(seed, n_columns, size, n_wanted):
    rng = np.random.default_rng(seed)
    bins, curvatures = rng.integers(N_BINS, size=(n_columns, 4000), dtype="u1"), rng.uniform(0.2, 2, 4000)
    (a, b, c), limits = bins[rng.permutation(n_columns)[:3]], rng.integers(20, 44, size=3)
    steps = 8.0 * (a > limits[0]) + np.where(a > limits[0], -2.0 * (b > limits[1]), 2.0 * (c > limits[2]))
    slopes = size * curvatures * (steps - steps.mean() + 0.3 * rng.normal(size=4000))
    splits, cuts, gains = grown_tree(bins, slopes, curvatures, n_wanted=n_wanted, seed=seed)
    total = 0
    for node in (1, 2, 3):
        rows = nodes_at(node // 2, bins, splits, cuts) == node
        possible = all_gains(bins[:, rows], slopes[rows], curvatures[rows])
        assert possible[splits[node], cuts[node]] > 0.85 * possible.max()
        total += possible.max()
    assert gains.sum() == pytest.approx(total, rel=0.15)


def test_a_tree_uses_only_the_columns_tried_and_does_not_split_on_nothing():
    bins = np.random.default_rng(0).integers(N_BINS, size=(5, 2000), dtype="u1")
    splits, cuts, gains = grown_tree(bins, (bins[0] - 32.0) + (bins[3] - 32.0), np.ones(2000), tried=[2, 3])
    assert splits[1] == 3 and set(splits[cuts < N_BINS - 1]) <= {2, 3}
    assert not gains[[0, 1, 4]].any()
    assert (grown_tree(bins, np.zeros(2000), np.ones(2000))[1] == N_BINS - 1).all()


def test_a_few_rows_with_large_gradients_are_found_by_a_small_sample():
    bins = np.random.default_rng(0).integers(N_BINS - 1, size=(4, 50_000), dtype="u1")
    bins[2, :25] = N_BINS - 1
    slopes = np.where(np.arange(50_000) < 25, 1, -25 / 50_000)
    splits, cuts, _ = grown_tree(bins, slopes, np.full(50_000, 0.1), n_wanted=300)
    assert (splits[1], cuts[1]) == (2, N_BINS - 2)


@settings(max_examples=10)
@given(seeds, st.sampled_from([1, 100, 5000]), st.sampled_from([0.2, np.inf]))
def test_each_leaf_takes_a_bounded_newton_step_on_its_rows(seed, n_rows, longest):
    rng = np.random.default_rng(seed)
    bins = rng.integers(N_BINS, size=(4, n_rows), dtype="u1")
    splits, cuts = rng.integers(4, size=N_LEAVES, dtype="u4"), rng.integers(N_BINS, size=N_LEAVES, dtype="u1")
    slopes, curvatures = np.float32(rng.normal(size=(3, n_rows))), rng.random((3, n_rows), "f4")
    tree, scores = blank_tree(4, 3)._replace(splits=splits, cuts=cuts), np.ones((3, n_rows), "f4")
    fit_leaves(bins, slopes, curvatures, RIDGE, 0.5, longest, make_workspace(n_rows, 4), tree, scores)
    holds = nodes_at(DEPTH, bins, splits, cuts) - N_LEAVES == np.arange(N_LEAVES)[:, None]
    expected = 0.5 * np.clip(holds @ slopes.T / (holds @ curvatures.T + RIDGE), -longest, longest)
    np.testing.assert_allclose(tree.leaves, expected, atol=1e-5)
    np.testing.assert_allclose(scores, 1 + expected.T @ holds, atol=1e-5)
