"""Each learner's kernels, against plain NumPy or a mathematical oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax as true_softmax
from sklearn.linear_model import LogisticRegression, Ridge

from tests.kernels.test_trees import walk
from wych.kernels.trees import Growth, Targets, descend, empty_trees, grow_trees, make_workspace
from wych.models.default.short_memory import meta_features as v
from wych.models.default.short_memory.learners import (
    categories,
    elm,
    forest,
    linear,
    metric,
    neighbours,
    recent_labels,
)

seeds = st.integers(0, 2**32)


def targets_of(values, weights=None):
    return Targets(np.float32(values), np.ones(len(values), "f4") if weights is None else np.float32(weights))


def blank_meta(n_lines):
    return np.zeros((n_lines, v.N_META), "f4")


def grow(Z, targets, n_classes, min_split=2, n_trees=3):
    growth = Growth(seed=1, n_blocks=1, tries=2, min_split=min_split, amounts=n_classes == 0)
    trees = empty_trees(n_trees, *Z.shape)
    grow_trees(Z, targets, np.ones(len(Z), "f4"), growth, make_workspace(len(Z), n_classes), trees)
    return forest.make_forest([trees], 0), trees.gains.sum(axis=0)


@given(seeds, st.integers(2, 7))
def test_full_trees_fit_their_rows_and_descend_as_a_plain_walk(seed, n_classes):
    rng = np.random.default_rng(seed)
    Z, y = rng.normal(size=(80, 16)).astype("f4"), rng.integers(n_classes, size=80)
    trees, _ = grow(Z, targets_of(y), n_classes)
    for z, label in zip(Z[:20], y, strict=False):
        descend(trees.nodes, trees.roots, z, trees.visited)
        assert list(trees.visited[:3]) == [walk(trees.nodes, root, z) for root in trees.roots]
        meta = blank_meta(n_classes)
        forest.forest_votes(trees, 80, meta, n_classes, False)
        np.testing.assert_allclose(meta[:, v.FOREST], np.eye(n_classes)[label], atol=1e-6)
        shares = [forest.forest_support(trees, np.float32(code), False) for code in range(n_classes)]
        np.testing.assert_allclose(shares, meta[:, v.FOREST], atol=1e-6)


@given(seeds)
def test_leaves_hold_the_weighted_means_of_their_rows(seed):
    rng = np.random.default_rng(seed)
    Z, y, weights = rng.normal(size=(200, 16)).astype("f4"), rng.normal(size=200), rng.uniform(1, 3, 200)
    trees, _ = grow(Z, targets_of(y, weights), 0, min_split=30, n_trees=4)
    leaves = np.array([[walk(trees.nodes, root, z) for root in trees.roots] for z in Z])
    means = [np.average(y[same], weights=weights[same]) for same in (leaves == leaves[0]).T]
    descend(trees.nodes, trees.roots, Z[0], trees.visited)
    meta = blank_meta(2)
    forest.forest_votes(trees, 200, meta, 2, True)
    assert meta[v.SUM, v.FOREST] == pytest.approx(np.mean(means), abs=1e-5)
    assert forest.forest_support(trees, np.float32(0), True) == pytest.approx(np.mean(means), abs=1e-5)
    assert forest.forest_median(trees) == pytest.approx(np.median(means), abs=1e-5)


def test_the_deciding_column_gains_most_and_leaves_follow_new_labels():
    Z = np.random.default_rng(0).normal(size=(500, 16)).astype("f4")
    trees, gains = grow(Z, targets_of(Z[:, 5] > 0), 2)
    assert gains.argmax() == 5
    descend(trees.nodes, trees.roots, Z[0], trees.visited)
    other, meta = int(Z[0, 5] <= 0), blank_meta(2)
    forest.forest_learns(trees, other, 500)
    forest.forest_votes(trees, 501, meta, 2, False)
    assert (meta[other, v.FOREST], meta[other, v.LEAF_LATEST]) == pytest.approx((0, 1))


def embedded(rng, n_rows, n_columns=6):
    Z = rng.normal(size=(n_rows, n_columns)).astype("f4")
    mapping = metric.fit_metric(Z, np.ones(n_columns), rng.normal(size=(2, n_columns)).astype("f4"), 32, rng)
    points = metric.blank_points(n_rows, mapping)
    metric.embed_rows(mapping, Z, points)
    return Z, mapping, points, metric.take_points(points, np.arange(n_rows))


@given(seeds, st.sampled_from([3, 40, 90]))
def test_points_are_the_rounded_linear_map(seed, n_columns):
    Z, mapping, _, pairs = embedded(np.random.default_rng(seed), 100, n_columns)
    coordinates = pairs.view("i2").astype(float)
    exact = np.clip(Z @ mapping.matrix + mapping.offset, -4000, 4000)[:, : coordinates.shape[1]]
    np.testing.assert_allclose(coordinates, exact, atol=1.01)
    assert np.sqrt((exact**2).sum(axis=1).mean()) == pytest.approx(metric.SPREAD, rel=0.01)
    assert metric.distance(pairs[0], pairs[1]) == ((coordinates[0] - coordinates[1]) ** 2).sum()


@given(seeds, st.integers(2, 700))
def test_neighbours_vote_as_the_nearest_row_of_each_strand(seed, n_stored):
    rng = np.random.default_rng(seed)
    _, _, points, pairs = embedded(rng, 701)
    y, meta = rng.integers(3, size=701), blank_meta(3)
    searcher = neighbours.make_neighbours(points, 0, 4096)
    neighbours.neighbour_votes(searcher, pairs[-1], n_stored, True, targets_of(y), meta, False)
    squares = cdist(pairs[-1:].view("i2"), pairs[:n_stored].view("i2"), "sqeuclidean")[0]
    strands = [np.arange(first, n_stored, 16) for first in range(min(n_stored, 16))]
    nearest = np.array([rows[squares[rows].argmin()] for rows in strands])
    masses = (squares[nearest] + neighbours._BLUR) ** -neighbours._SHARP
    np.testing.assert_allclose(meta[:, v.ALL], np.bincount(y[nearest], masses / masses.sum(), 3), atol=0.01)
    assert meta[y[squares.argmin()], v.ALL_GAP] == pytest.approx(meta[:, v.ALL_GAP].max(), abs=0.01)


def test_the_elm_is_ridge_regression_on_its_bumps():
    rng = np.random.default_rng(0)
    Z, _, points, pairs = embedded(rng, 1500)
    y, weights = np.sin(Z[:, 0]) + Z[:, 1], rng.uniform(0.5, 2, 1500)
    fitted = elm.blank_elm(points, np.arange(32), 0)
    elm.fit_elm(fitted, points, targets_of(y, weights), 0, np.arange(1500), ridge=1.0)
    spans = cdist(pairs.view("i2"), pairs[:32].view("i2")) / (metric.SPREAD * elm._WIDTH)
    H = np.exp(-np.hypot(spans, elm._ROUNDING))
    expected, score = Ridge(alpha=1.0).fit(H, y, weights).predict(H), np.zeros(16, "f4")
    for row in range(20):
        elm.activate(fitted.centres, pairs[row], fitted.hidden)
        linear.linear_scores(fitted.weights, fitted.hidden, 1, score)
        assert score[0] == pytest.approx(expected[row], abs=5e-3)


@given(seeds, st.integers(1, 40))
def test_shortfalls_are_the_softmax_gradient(seed, n_classes):
    scores, out = np.random.default_rng(seed).normal(0, 5, 48).astype("f4"), np.zeros(48, "f4")
    linear.shortfalls(scores, n_classes, n_classes - 1.0, 2.0, False, out)
    expected = 2 * (np.eye(n_classes)[-1] - true_softmax(scores[:n_classes]))
    np.testing.assert_allclose(out, np.r_[expected, np.zeros(48 - n_classes)], atol=1e-4)


def test_the_linear_learner_approaches_logistic_regression():
    rng = np.random.default_rng(0)
    Z = np.zeros((3000, 16), "f4")
    Z[:, :3], Z[:, 3] = rng.normal(size=(3000, 3)), 1
    y = (Z[:, :3] * 2 + rng.gumbel(size=(3000, 3))).argmax(axis=1)
    fitted = linear.fit_linear(Z, targets_of(y), 3, 16, rng.integers(3000, size=60_000))
    expected = LogisticRegression(C=100).fit(Z, y).predict_proba(Z)
    assert np.abs(true_softmax(Z @ fitted.weights.T, axis=1) - expected).mean() < 0.01


@given(seeds, st.integers(1, 20))
def test_tables_add_up_their_lines(seed, n_outputs):
    rng = np.random.default_rng(seed)
    keys, step, scores = rng.integers(1000, size=9).astype("u4"), np.zeros(32, "f4"), np.zeros(32, "f4")
    step[:n_outputs] = rng.uniform(0.1, 1, n_outputs)
    table = linear.blank_table(8, n_outputs)
    linear.table_learns(table, keys, n_outputs, step, 0.5)
    expected = np.outer(np.bincount(keys % 8, minlength=len(table)), 0.5 * step[:n_outputs])
    np.testing.assert_allclose(table, expected, rtol=1e-5)
    linear.table_scores(table, keys, n_outputs, scores)
    np.testing.assert_allclose(scores[:n_outputs], expected[keys % 8].sum(axis=0), rtol=1e-5)


def test_a_category_takes_an_adagrad_step():
    table, step = categories.blank_categories(True, 2), np.zeros(16, "f4")
    step[:2] = 0.5, -0.5
    categories.categories_learn(table, np.uint32([7]), 2, step)
    expected = categories._RATE * step[:2] / np.sqrt(0.5 + categories._START_ENERGY)
    np.testing.assert_allclose(table.weights[7], expected, rtol=1e-6)
    assert np.count_nonzero(table.weights) == 2


@given(st.lists(st.integers(0, 2), min_size=1, max_size=40))
def test_label_averages_fade_geometrically(labels):
    past, rates = recent_labels.blank_recent_labels(3), recent_labels.make_rates()[recent_labels.LABEL_RATES]
    for label in labels:
        recent_labels.fade(past.labels, 3, rates)
        recent_labels.absorb(past.labels, rates, np.float32(label), np.float32(1), False)
    for column in (v.LABELS_FAST, v.LABELS_SLOW, v.LAST):
        masses = rates[column] * (1 - rates[column]) ** np.arange(len(labels))[::-1]
        np.testing.assert_allclose(past.labels[:, column], np.bincount(labels, masses, 3), atol=1e-5)


def test_recent_labels_foresee_the_end_of_a_run_and_the_next_class():
    past = recent_labels.blank_recent_labels(3)
    for label in np.tile(np.repeat([0, 1, 2], 5), 30):
        recent_labels.sequence_learns(past, 3, label)
    meta = blank_meta(3)
    recent_labels.sequence_votes(past, 3, meta)
    assert meta[2, v.RUN_END] < -3
    assert meta[0, v.SUCCESSOR] > 100 * meta[1, v.SUCCESSOR]


def test_the_metric_shortens_the_direction_in_which_each_class_varies():
    rng = np.random.default_rng(0)
    classes = np.float32(rng.integers(2, size=500))
    Z = np.float32(
        rng.normal(size=(500, 1)) + np.outer(classes, [0.2, -0.2]) + 0.02 * rng.normal(size=(500, 2))
    )

    def telling_over_idle(*given):
        matrix = metric.fit_metric(Z, np.ones(2), np.zeros((1, 2), "f4"), 8, rng, *given).matrix
        return np.linalg.norm([1, -1] @ matrix) / np.linalg.norm([1, 1] @ matrix)

    assert telling_over_idle() == pytest.approx(1, abs=0.1) and telling_over_idle(classes) > 3
