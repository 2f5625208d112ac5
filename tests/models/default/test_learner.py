"""The default model as a whole."""

import copy

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import wych
from tests.drive import drive, numeric_layout
from wych.models.default.learner import DefaultClassifier, DefaultRegressor

KINDS = [DefaultClassifier, DefaultRegressor]


def stream(kind, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    X[:, 0] = np.sin(np.arange(n_rows) / 50) + 0.1 * X[:, 0]
    amounts = X[:, 0] + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, amounts if kind is DefaultRegressor else np.digitize(amounts, [-1, 0, 1, 4])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("delay", [0, 70])
def test_chunks_and_threads_change_no_bit(kind, delay):
    X, y = stream(kind, 3000)
    threaded = kind()
    threaded.threads = 2
    whole, pieces = drive(kind(), X, y, delay=delay)[0], drive(threaded, X, y, delay=delay, chunk=7)[0]
    np.testing.assert_array_equal(whole.answers, pieces.answers)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("delay", "threads"), [(0, 2), (700, 2), (40, 4)])
def test_threads_change_no_answer_event_or_state(kind, delay, threads):
    X, y = stream(kind, 20_000)
    X[9000:, 3] += 5
    y[14_000:] = y[14_000:] + 50 if kind is DefaultRegressor else 4 - y[14_000:]
    alone, shared = (wych.Job(task=kind.task, delay=delay, threads=n) for n in (1, threads))
    np.testing.assert_equal(vars(alone.replay(X, y)), vars(shared.replay(X, y)))
    assert alone.events == shared.events != []
    np.testing.assert_equal(alone.snapshot(), shared.snapshot())


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_restored_model_goes_on_exactly_after_its_store_was_thinned(task):
    X, y = stream(DefaultRegressor if task == "regression" else DefaultClassifier, 16_000)
    job = wych.Job(task=task, delay=30)
    job.replay(X[:14_000], y[:14_000])
    twin = copy.deepcopy(job)
    ours, theirs = (each.replay(X[14_000:], y[14_000:]) for each in (job, twin))
    np.testing.assert_array_equal(ours.predictions, theirs.predictions)
    np.testing.assert_array_equal(job.learner.answer(X[:50]), twin.learner.answer(X[:50]))


@pytest.mark.parametrize("kind", KINDS)
@given(cells=arrays(float, (150, 3), elements=st.floats(allow_infinity=False)), delay=st.sampled_from([0, 9]))
def test_any_floats_leave_the_answers_and_the_state_finite(kind, cells, delay):
    y = np.nan_to_num(cells[:, 2]) if kind is DefaultRegressor else np.arange(150) % 3
    model = kind()
    assert np.isfinite(drive(model, cells[:, :2].copy(), y, delay=delay)[0].answers[delay + 1 :, 0]).all()
    tree = model.snapshot()["short_memory"]
    learned = [*tree["stacker"].values(), *tree["recent_labels"].values(), tree["context"]["answer_means"]]
    assert all(np.isfinite(array).all() for array in (*learned, tree["rows"]["trends"]))


@pytest.mark.parametrize(("scale", "offset"), [(1e-150, 0), (1e150, 0), (1, 1e9)])
def test_the_units_of_an_amount_do_not_matter(scale, offset):
    X, y = stream(DefaultRegressor, 2000)
    plain, moved = (drive(DefaultRegressor(), X, t)[0].answers[500:, 0] for t in (y, y * scale + offset))
    errors = [np.abs(answers - y[500:]).mean() for answers in (plain, (moved - offset) / scale)]
    assert errors[1] == pytest.approx(errors[0], rel=0.03)


def test_amounts_are_followed_through_a_wild_target_and_a_leap():
    X, y = stream(DefaultRegressor, 6000)
    usual = np.abs(drive(DefaultRegressor(), X, y)[0].answers[:, 0] - y)[1000:].mean()
    y[1500], y[3000:] = 1e200, y[3000:] + 100
    errors = np.abs(drive(DefaultRegressor(), X, y)[0].answers[:, 0] - y)
    assert errors[1700:3000].mean() < 1.2 * usual
    assert errors[3100:3500].mean() < 3
    assert errors[5000:].mean() < 2 * usual


def test_a_stream_sorted_by_class_still_answers_shuffled_rows():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], 1000)
    X, model = 4 * np.eye(3)[y] + rng.normal(size=(3000, 3)), DefaultClassifier()
    drive(model, X, y)
    asked = rng.integers(3, size=600)
    rows = 4 * np.eye(3)[asked] + rng.normal(size=(600, 3))
    one_by_one = [model.answer(rows[age : age + 1], age + 1).argmax() for age in range(600)]
    assert np.mean(model.answer(rows).argmax(axis=1) == asked) > 0.95
    assert np.mean(one_by_one == asked) > 0.95


def test_a_label_that_depends_on_the_previous_rows_is_learned_from_late_labels():
    walk = np.random.default_rng(0).normal(size=6000).cumsum()
    y = np.diff(walk, prepend=0) > 0
    pending, _, classes = drive(DefaultClassifier(), walk[:, None], y, delay=500)
    assert np.mean(classes[pending.answers.argmax(axis=1)][3000:] == y[3000:]) > 0.9


@pytest.mark.parametrize(("n_shops", "floor"), [(60, 0.999), (600, 0.97)])
def test_many_categories_are_told_apart(n_shops, floor):
    rng = np.random.default_rng(0)
    shops = rng.integers(n_shops, size=8000)
    X, y = [{"shop": f"shop {shop}"} for shop in shops], rng.integers(2, size=n_shops)[shops]
    assert wych.Classifier().fit(X, y).score(X, y) > floor


def test_a_retired_feature_is_forgotten_at_once():
    X, y = stream(DefaultClassifier, 1000)
    model, layout = DefaultClassifier(), numeric_layout(4)
    classes = drive(model, X, y)[2]
    assert model.importances()[1] > 0.1
    model.reshape((layout[0], layout[1]._replace(retired=True), *layout[2:]), classes)
    assert model.importances()[1] < 1e-9


@pytest.mark.parametrize(
    ("delay", "fraction", "best_peer"), [(0, 1, 0.9008), (1000, 1, 0.7565), (0, 0.05, 0.7831)]
)
def test_elec2_has_far_fewer_errors_than_under_the_best_peer(outside, delay, fraction, best_peer):
    table, job = pq.read_table(outside / "data/elec2.parquet"), wych.Job(delay=delay, label_fraction=fraction)
    job.replay(table.drop("target"), table["target"])
    assert 1 - job.summary()["accuracy"] < 0.65 * (1 - best_peer)


@pytest.mark.parametrize("swap", [5000, 9000, 12_000])
def test_predict_is_right_again_within_1000_labels_of_a_swap(swap):
    X = np.random.default_rng(7).random((swap + 8000, 3))
    y = (X[:, 0] > X[:, 1]) ^ (np.arange(len(X)) >= swap)
    model, scores = wych.Classifier().partial_fit(X[:swap], y[:swap]), []
    for start in range(swap, len(X), 500):
        chunk = X[start : start + 500], y[start : start + 500]
        scores.append(model.score(*chunk))
        model.partial_fit(*chunk)
    assert min(scores[2:]) > 0.9


@pytest.mark.parametrize(("large_from", "factor"), [(1, 1e5), (2.7, 100)])
def test_rare_large_amounts_are_not_clipped_away(large_from, factor):
    X = np.random.default_rng(0).normal(size=(6000, 5))
    model = wych.Regressor().fit(X, np.where(X[:, 0] > large_from, factor, 1) * (5 + X[:, 1]))
    assert model.predict([[large_from + 0.5, 0, 0, 0, 0]])[0] > 2 * factor


def test_garbage_among_the_amounts_leaves_the_usual_answer_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    for share in (0.003, 0.01):
        model = wych.Regressor(aim="median").fit(X, np.where(rng.random(4000) < share, 1e9, X[:, 0]))
        fresh = rng.normal(size=(500, 3))
        assert np.median(np.abs(model.predict(fresh) - fresh[:, 0])) < 0.2


def test_a_column_that_comes_after_fit_is_soon_learned():
    rng = np.random.default_rng(0)
    X, later = rng.random((8000, 2)), rng.random((2000, 3))
    model = wych.Classifier().fit({"a": X[:, 0], "b": X[:, 1]}, X[:, 0] > X[:, 1])
    rows, y = [dict(zip("abz", row, strict=True)) for row in later], later[:, 2] > 0.5
    assert model.partial_fit(rows[:1500], y[:1500]).score(rows[1500:], y[1500:]) > 0.9
