import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from tests.drive import drive
from wych.models.papers.neighbours.balls import Balls, cluster, distances, locate
from wych.models.papers.neighbours.indices import ball_indices, row_indices, whitener
from wych.models.papers.neighbours.knn import ChunkKNN
from wych.models.papers.neighbours.novelty import CNCBM, MineClass

FINDERS = [MineClass, CNCBM]


def blobs(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    return np.c_[rng.normal(size=(n_rows, 3)) + 4 * y[:, None], np.ones(n_rows)], y


def plant(X, y, rows, label=2, centre=(-9, 12, 0)):
    X[rows, :3], y[rows] = centre + 0.2 * np.random.default_rng(label).normal(size=(len(rows), 3)), label


def of_kind(events, kind):
    return [event for event in events if event["kind"] == kind]


@given(st.integers(20, 70), st.sampled_from([1, 3, 5]))
def test_one_member_is_scikit_learn_on_the_last_chunk(size, k):
    rng = np.random.default_rng(size)
    X, y = rng.normal(size=(3 * size + 40, 3)) * [1, 1, 0], rng.integers(2, size=3 * size)
    _, _, classes = drive(model := ChunkKNN(chunk_size=size, n_members=1, n_neighbors=k), X[:-40], y)
    inputs = model.encoder.encode(X)
    expected = KNeighborsClassifier(k).fit(inputs[2 * size : -40], y[2 * size :]).predict(inputs[-40:])
    np.testing.assert_array_equal(classes[model.answer(X[-40:]).argmax(axis=1)], expected)


def test_ties_go_to_the_nearest_row_and_the_newest_member():
    drive(model := ChunkKNN(n_neighbors=2), np.c_[[0.0, 10]], np.array([0, 1]))
    assert model.answer(np.c_[[4.0, 6]]).argmax(axis=1).tolist() == [0, 1]
    drive(model := ChunkKNN(chunk_size=1, warm_up=1), np.zeros((2, 1)), np.array([0, 1]))
    assert model.answer(np.zeros((1, 1))).argmax() == 1


def test_the_worst_member_goes_and_a_static_model_stays():
    X, y = blobs(400)
    y[100:200] = 1 - y[100:200]
    drive(model := ChunkKNN(chunk_size=100, n_members=3, warm_up=1), X, y)
    kept = np.concatenate([member["inputs"] for member in model.members])
    np.testing.assert_array_equal(kept, model.encoder.encode(X[np.r_[:100, 200:400]]))
    drive(model := ChunkKNN(chunk_size=100, static=True), X, y)
    assert [len(member["labels"]) for member in model.members] == [200]


def test_balls_sum_up_each_class_and_hold_their_rows():
    X, y = blobs(300)
    rows = np.r_[X, np.tile(X[:1] + 0.1, (100, 1))].astype(np.float32)
    balls, ball_of = cluster(rows, labels := np.r_[y, [2] * 100], 0.1, np.random.default_rng(0))
    gaps = np.linalg.norm(rows - balls.centres[ball_of], axis=1)
    np.testing.assert_array_equal(balls.labels[ball_of], labels)
    assert np.bincount(balls.labels).tolist() == [*np.round(0.1 * np.bincount(y)), 1]
    for ball, (centre, radius, mean, size, _) in enumerate(zip(*balls, strict=True)):
        np.testing.assert_allclose(centre, rows[own := ball_of == ball].mean(axis=0), atol=1e-5)
        np.testing.assert_allclose([radius, mean, size], [gaps[own].max(), gaps[own].mean(), own.sum()], 1e-5)
    assert not locate(rows, balls.centres, balls.radii, union=True)[1].any()


@pytest.mark.parametrize("union", [False, True])
def test_locate_equals_numpy(union):
    rng = np.random.default_rng(0)
    rows, centres, radii = *rng.normal(size=(2, 50, 3)).astype(np.float32), rng.random(50)
    gaps = cdist(rows, centres)
    shares = (1 - radii / gaps).clip(0)
    expected = gaps.min(axis=1), shares.min(axis=1) if union else shares[np.arange(50), gaps.argmin(axis=1)]
    np.testing.assert_allclose(locate(rows, centres, radii, union), expected, atol=1e-3)


def test_the_index_by_hand_and_from_balls():
    outliers, known = np.c_[[10.0, 11, 12]], np.c_[[0.0, 1, 2]]
    assert row_indices(outliers, known, np.zeros(3), 2)[0] == pytest.approx(14 / 17)
    assert not row_indices(known * 0, known * 0, np.zeros(3), 2).any()
    balls = [
        Balls(rows, None, np.full(3, 0.5), np.array([2, 2, 2]), np.zeros(3)) for rows in (outliers, known)
    ]
    assert ball_indices(*balls, 3)[0] == pytest.approx(1 - (0.5 * 2 + 1) / (8 * 2 + 9))


def test_whitened_distance_is_mahalanobis_and_full_shrinkage_is_euclidean():
    X, y = blobs(200)
    X = X[:, :3] @ np.random.default_rng(1).normal(size=(3, 3))
    pooled = sum(np.cov(X[y == label].T, bias=True) * np.mean(y == label) for label in (0, 1))
    whitened = X @ whitener(X, y, 0)
    expected = cdist(X[:9], X[9:], "mahalanobis", VI=np.linalg.inv(pooled))
    np.testing.assert_allclose(distances(whitened[:9], whitened[9:]), expected)
    round_ = X @ whitener(X, y, 1)
    np.testing.assert_allclose(
        row_indices(round_[:30], round_[30:], y[30:], 5), row_indices(X[:30], X[30:], y[30:], 5)
    )


@given(st.integers(0, 99))
def test_the_index_is_invariant_under_affine_maps(seed):
    rng, (X, y), indices = np.random.default_rng(seed), blobs(100), []
    for rows in (X[:, :3], X[:, :3] @ rng.normal(size=(3, 3)) + rng.normal(size=3)):
        rows = rows @ whitener(rows[20:], y[20:], 0)
        indices.append(row_indices(rows[:20], rows[20:], y[20:], 5))
    np.testing.assert_allclose(*indices, atol=1e-5)


def test_constant_columns_leave_the_metric_finite():
    X, y = blobs(50)
    assert np.isfinite(whitener(X, y, 0.1)).all()
    np.testing.assert_array_equal(whitener(X * 0, y, 0.1), np.eye(4))


@pytest.mark.parametrize("finder", FINDERS)
@pytest.mark.parametrize(("size", "n_events"), [(10, 0), (40, 1)])
def test_a_tight_blob_is_novel_if_large_and_only_until_learned(finder, size, n_events):
    X, y = blobs(5000)
    for start in (2000, 4500):
        plant(X, y, np.arange(start, start + size))
    _, events, _ = drive(finder(n_members=6), X, y, delay=500)  # enough to remember the first blob
    found = of_kind(events, "novel_class")
    assert len(found) == n_events
    assert all(set(range(2000, 2040)) <= set(event["rows"]) for event in found)


@pytest.mark.parametrize("finder", FINDERS)
def test_a_group_is_announced_once_then_flagged_at_once_then_named(finder):
    X, y = blobs(4000)
    plant(X, y, rows := np.arange(2000, 4000, 3))
    pending, events, classes = drive(finder(), X, y, delay=500)
    (found,), (named,) = of_kind(events, "novel_class"), of_kind(events, "class_named")
    assert set(found["columns"][:2]) == {"x0", "x1"}
    assert (named["group"], named["label"], named["new"]) == (found["group"], 2, True)
    waiting, later = rows[(rows > found["row"]) & (rows < 2500)], rows[rows > named["row"]]
    assert np.mean(pending.novel[waiting] & (pending.group[waiting] == found["group"])) > 0.9
    assert pending.novel[y != 2].mean() < 0.01
    assert not pending.novel[later].any()
    assert np.mean(classes[pending.answers[later].argmax(axis=1)] == 2) > 0.9


@pytest.mark.parametrize("finder", FINDERS)
def test_rows_that_have_their_labels_are_never_novel(finder):
    X, y = blobs(3000)
    plant(X, y, np.arange(2000, 2400))
    assert not drive(finder(), X, y)[1]
