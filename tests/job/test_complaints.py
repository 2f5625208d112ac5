"""Streams where silence becomes a default label, and rows that wait on disk."""

import copy
import os
import pickle

import numpy as np
import pytest

import wych
from tests.job.spy import labels_in, numbered, spied
from wych.persist import blobs

DAY = 86_400


def complaints(n_rows, lag):
    """A row a second, of which about a tenth get a complaint `lag` seconds later."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 1))
    fraud = rng.random(n_rows) < 1 / (1 + np.exp(3 - 2 * x[:, 0]))
    return x, fraud, (np.flatnonzero(fraud), ["fraud"] * fraud.sum(), np.flatnonzero(fraud) + lag)


def test_a_complaint_waits_for_the_rows_before_it():
    job = spied(label_timeout="30d", default_label="ok")
    job.observe(numbered(0, 3), ids=["p", "q", "r"], times=[0, DAY, 20 * DAY])
    assert job.label(["q"], ["fraud"], times=[3 * DAY]) == {"joined": 1}
    assert (labels_in(job), job.summary()["labels"]["held_labels"]) == ([], 1)
    job.advance(30.5 * DAY)
    assert [label[:2] for label in labels_in(job)] == [(0, "ok"), (1, "fraud")]
    assert job.standings(["p", "q", "r", "s"]) == ["defaulted", "labelled", "waiting", None]


def test_rows_that_all_have_labels_are_learned_at_once():
    job = spied(label_timeout="30d", default_label="ok")
    job.replay(numbered(0, 4), ["ok", "fraud", None, "fraud"], times=range(4))
    assert labels_in(job) == [(0, "ok", 0), (1, "fraud", 1)]


@pytest.mark.parametrize("waiting_mb", [256, 0.02])
def test_every_row_gets_its_label_in_order_however_many_wait(waiting_mb, tmp_path):
    x, fraud, labels = complaints(5000, lag=700)
    job = spied(label_timeout="2000s", default_label="ok", waiting_mb=waiting_mb)
    job.schedule(*labels)
    job.observe(x[:3000], times=range(3000))
    wych.save(job, tmp_path / "job.wych")
    job = pickle.loads(pickle.dumps(copy.deepcopy(wych.load(tmp_path / "job.wych"))))
    job.observe(x[3000:], times=range(3000, 5000))
    job.advance(9000)
    assert [label[:2] for label in labels_in(job)] == list(enumerate(np.where(fraud, "fraud", "ok")))
    _, values, cached = zip(*job.learner.recalled, strict=True)
    assert list(values) == x.tolist()
    assert job.summary()["labels"]["expired_rows"] == 0
    assert {entry["label"]: entry["rows"] for entry in job.summary()["classes"]}["fraud"] == fraud[
        2001:
    ].sum()
    assert all(cached) or waiting_mb < 1


def test_the_rows_that_keep_their_cache_on_disk_do_not_depend_on_the_labels():
    def cached(with_complaints):
        x, _, labels = complaints(6000, lag=100)
        job = spied(label_timeout="3000s", default_label="ok", waiting_mb=0.005)
        job.schedule(*(column if with_complaints else column[:0] for column in labels))
        job.observe(x, times=range(6000))
        return [has_cache for *_, has_cache in job.learner.recalled][:2900]

    assert cached(True) == cached(False)
    assert 0.1 < np.mean(cached(True)[1500:]) < 0.5


def test_the_model_stays_calibrated_from_its_first_answer():
    x, fraud, labels = complaints(6000, lag=200)
    job = wych.Job(label_timeout="2000s", default_label="ok")
    job.schedule(*labels)
    answers = job.observe(x, times=range(6000))
    assert answers.predictions[:2001] == [None] * 2001
    risk = answers.probabilities[2500:, answers.classes.index("fraud")]
    assert risk.mean() == pytest.approx(fraud.mean(), rel=0.3)


def test_a_late_complaint_replaces_the_default_label():
    x, fraud, (ids, labels, _) = complaints(3000, lag=0)
    job = wych.Job(model="majority", label_timeout="10s", default_label="ok", waiting_mb=4)
    job.observe(x, times=range(3000))
    job.advance(4000)
    assert job.summary()["accuracy"] == 1
    assert job.label(ids, labels) == {"replaced": len(ids)}
    summary = job.summary()
    assert (summary["scored"], summary["unanswered"]) == (2989, 11)
    assert summary["accuracy"] == pytest.approx(1 - fraud[11:].mean())
    assert job.predict_proba_one({"x0": 0.0})["fraud"] == pytest.approx(len(ids) / (3000 + len(ids)))
    assert job.label(ids[:2], ["fraud", "ok"]) == {"duplicate": 1, "corrected": 1}


def test_a_default_label_from_before_a_reset_is_not_taken_back():
    job = wych.Job(model="majority", label_timeout="1s", default_label="ok")
    job.observe(numbered(0, 9), times=range(9))
    job.reset_scores()
    job.label([5], ["fraud"])
    assert [entry["rows"] for entry in job.summary()["classes"]] == [0, 1]


def test_a_delay_may_outgrow_memory():
    job = spied(delay=3000, waiting_mb=0.05)
    job.replay(numbered(0, 2000), [1] * 2000)
    job.replay(np.c_[numbered(2000, 6000), np.ones(4000)], [2] * 4000)
    assert labels_in(job) == [(row, 1 + (row >= 2000), row + 3000) for row in range(3000)]
    expected = np.c_[numbered(0, 3000), np.where(np.arange(3000) < 2000, np.nan, 1)]
    np.testing.assert_array_equal([values for _, values, _ in job.learner.recalled], expected)


def test_labels_in_any_order_find_their_rows_on_disk():
    job, order = spied(waiting_mb=0.2), np.random.default_rng(0).permutation(4000)
    job.observe(numbered(0, 4000), ids=[f"R{row}" for row in range(4000)])
    assert job.snapshot()["pending"]["n_spilled"] > 2000
    assert job.label([f"R{row}" for row in order], order % 3) == {"joined": 4000}
    assert [entry[:2] for entry in job.learner.recalled] == [(row, [np.sin(row)]) for row in order]


def test_rows_that_are_done_with_leave_the_disk():
    job, sizes = wych.Job(model="majority", label_timeout="500s", default_label=0, waiting_mb=0.05), []
    for start in range(0, 12_000, 4000):
        job.observe(numbered(0, 4000), times=range(start, start + 4000))
        sizes.append(
            sum(segment["blob"].nbytes for segment in job.snapshot()["pending"]["spilled"]["segments"])
        )
    assert 0 < sizes[2] < 1.1 * sizes[0]


def test_a_full_disk_loses_no_row(monkeypatch):
    job, database = spied(delay=3000, waiting_mb=0.05), blobs._Database(os.getpid())
    database.connection.execute("PRAGMA max_page_count = 2")
    monkeypatch.setattr(blobs, "_database_of", lambda _: database)
    with pytest.raises(wych.WychError, match=r"disk is full.*TMPDIR"):
        job.replay(numbered(0, 6000), [1] * 6000)
    database.connection.execute("PRAGMA max_page_count = 9999")
    job.replay(numbered(job.n_rows, 6000), [1] * (6000 - job.n_rows))
    assert [entry[:2] for entry in job.learner.recalled] == [(row, [np.sin(row)]) for row in range(3000)]


@pytest.mark.parametrize(("seed", "n_clean"), [(0, 0), (1, 0), (2, 0), (0, 1100)])
def test_a_rare_class_is_not_overrated_while_late_labels_are_still_few(seed, n_clean):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=11_000)
    fraud = rng.random(len(x)) < 1 / (1 + np.exp(5.6 - 1.5 * x))
    fraud[:n_clean] = False
    answers = wych.Job(delay=9000, watch=False).replay({"x": x}, fraud)
    said = answers.probabilities[9000:, answers.classes.index(True)]
    assert said.reshape(-1, 200).mean(axis=1).max() < 0.06  # The true rate is 1%.


def test_a_week_that_comes_round_before_its_labels_do_inflates_no_probability():
    rng, n_rows = np.random.default_rng(0), 28_000
    x, times = (
        rng.normal(size=n_rows),
        np.datetime64("2027-01-01") + np.arange(n_rows) * np.timedelta64(123, "s"),
    )
    chance = 1 / (1 + np.exp(5.6 - 1.5 * x))
    answers = wych.Job(delay=21_000, watch=False).replay({"time": times, "x": x}, rng.random(n_rows) < chance)
    assert answers.probabilities[21_000:, answers.classes.index(True)].mean() < 1.7 * chance.mean()
