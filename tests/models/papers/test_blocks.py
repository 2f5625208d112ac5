"""What every streaming model of the papers must do on a log of records."""

import pickle

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import wych
from wych.models.catalogue import CATALOGUE
from wych.persist.saving import from_bytes, to_bytes

MODELS = [name for name, entry in CATALOGUE.items() if ".papers." in entry.classification]


def make_job(model, **settings):
    small = {"n_hidden": 30} if "elm" in model else {}
    return wych.Job(task="classification", model=model, parameters=small, watch=False, **settings)


@pytest.fixture(scope="module")
def stream():
    """A class, a category and a column that all come after the warm-up."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000) + 2 * ((np.arange(3000) > 1700) & (rng.random(3000) < 0.4))
    y = y.clip(max=2)
    points = rng.normal(size=(3000, 2)) + np.array([[0, 0], [5, 0], [20, 20]])[y]
    rows = [
        {"a": a, "b": b, "shop": "old" if at < 1500 else "new"} for at, (a, b) in enumerate(points.tolist())
    ]
    for row in rows[1900:]:
        row["late"] = rng.random()
    return rows, y


def play(job, stream, edges, revive=lambda job: job):
    rows, y = stream
    parts = []
    for start, stop in zip([0, *edges], [*edges, len(y)], strict=True):
        answers = job.replay(rows[start:stop], y[start:stop])
        parts.append(np.c_[answers.choice, np.nan_to_num(answers.confidence), answers.novelty, answers.group])
        job.predict(rows[:3])  # A stray question must change nothing.
        job = revive(job)
    return np.vstack(parts), job


@pytest.mark.parametrize("model", MODELS)
def test_splits_and_restarts_change_no_bit(model, stream):
    whole, job = play(make_job(model, delay=300), stream, [])
    edges = [1, 2, 302, 303, 777, 1300, 1301, 1799, 1801, 1950, 2222]
    for revive in (lambda job: from_bytes(to_bytes(job)), lambda job: pickle.loads(pickle.dumps(job))):
        split, twin = play(make_job(model, delay=300), stream, edges, revive)
        np.testing.assert_array_equal(split, whole)
        assert twin.events == job.events


def test_threads_change_no_bit():
    X, answers = np.random.default_rng(0).normal(size=(1700, 54)), []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            model = wych.OSELMClassifier(block_size=512).partial_fit(X, X[:, :3].argmax(axis=1))
            answers.append(model.predict_proba(X))
    np.testing.assert_array_equal(*answers)


@pytest.mark.parametrize("model", MODELS)
def test_answers_sensibly_before_the_first_block_is_full(model, stream):
    rows, y = stream
    answers = make_job(model).replay(rows[:150], y[:150])
    assert (answers.choice[1:] >= 0).all()
    assert np.mean(np.array(answers.predictions[50:]) == y[50:150]) > 0.8


@pytest.mark.parametrize("model", ["oselm", "delm", "knn"])
def test_learns_a_column_that_comes_late(model):
    rng = np.random.default_rng(0)
    rows = [
        {"a": a} | ({"z": z} if at > 1200 else {}) for at, (a, z) in enumerate(rng.random((5000, 2)).tolist())
    ]
    y = np.array([row.get("z", row["a"]) > 0.5 for row in rows])
    assert np.mean(np.array(make_job(model).replay(rows, y).predictions[-500:]) == y[-500:]) > 0.85


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("n_rows", [1, 399, 1001, 1777])
def test_a_table_is_learned_to_its_last_row(model, n_rows, stream):
    job = make_job(model)
    job.fit(stream[0][:n_rows], stream[1][:n_rows])
    assert job.learner.n_labels == n_rows
