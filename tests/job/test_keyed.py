"""Jobs by key: their cache, their rounds, and their use from several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import wych
from wych.job import grouping
from wych.job.batch import make_batch


@pytest.fixture
def keyed():
    """Each key has learned its own rule, and only one job may be awake."""
    keyed, x = wych.KeyedJobs(), np.random.default_rng(0).random((200, 1))
    keyed.jobs.most_awake = 1
    for key in "abc":
        job = wych.Job()
        job.learn(x, np.where(x[:, 0] > 0.5, f"{key} high", f"{key} low"))
        keyed.jobs.write(key, job)
    return keyed


def test_threads_get_each_keys_answers_and_wake_no_more_jobs(keyed):
    rows, keys = np.array([[0.1], [0.9]] * 4), list("aabbccdd")
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: keyed.predict(rows, keys).predictions, range(12)))
    assert answers == [["a low", "a high", "b low", "b high", "c low", "c high", None, None]] * 12
    assert [keyed.jobs.is_awake(key) for key in "abc"] == [True, False, False]


def test_reasons_come_from_each_keys_job(keyed):
    reasons = keyed.predict([[0.9], [0.9]], ["b", "d"], explain=1).reasons.tolist()
    assert reasons[0] == [keyed.jobs["b"].explain_one({"x0": 0.9}, 1).reasons[0].text]
    assert not reasons[1]


def test_what_a_looked_up_job_learns_lasts(keyed):
    job = keyed.jobs["c"]
    keyed.predict([[0.1]], ["c"])
    job.learn_one({"x0": 0.5}, "c low")
    assert keyed.jobs["c"].n_rows == 201


@pytest.mark.parametrize("rows_a_key", [1, 20, 1000])
def test_batches_are_answered_in_rounds_as_they_are_alone(keyed, rows_a_key, monkeypatch):
    monkeypatch.setattr(grouping, "_ROWS_A_KEY", rows_a_key)
    random = np.random.default_rng(0)
    parts = [
        (random.random((n_rows, width)), random.choice(list("abcd"), n_rows))
        for n_rows, width in [(30, 1), (5, 1), (40, 1), (9, 2), (11, 1)]
    ]
    answers = keyed.predict_batches(make_batch(rows, keys=keys) for rows, keys in parts)
    assert [one.predictions for one in answers] == [keyed.predict(*part).predictions for part in parts]


def test_joined_batches_keep_every_cell_and_label():
    first = make_batch(pa.table({"a": ["p", None, "q"], "b": [1.0, 2, 3]}), np.array([1, 0, 1]))
    second = make_batch([{"a": 7, "b": "r"}, {"a": 8, "b": "p"}], np.array([0.5, np.nan]))
    whole = grouping.concat([first, second])
    assert [whole.table.cells(name) for name in "ab"] == [["p", None, "q", 7, 8], [1, 2, 3, "r", "p"]]
    assert repr(whole.labels.tolist()) == "[1, 0, 1, 0.5, nan]"
    picked = grouping.pick_records(whole, np.array([3])).table
    assert (picked.cells("a"), picked.cells("b"), picked.words) == ([7], ["r"], [None, "r"])
