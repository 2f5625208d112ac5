"""Metrics where labels are pending, asked for, replaced or recent."""

import numpy as np
import pytest

import wych
from wych.metrics.recent import RecentWindow


def noisy(n_rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 2))
    return X, (X[:, 0] + random.normal(0, 0.3, n_rows) > 0).astype(int)


def test_expected_accuracy_is_the_mean_confidence_in_rows_without_labels():
    (X, y), job = noisy(1500), wych.Job(model="oselm")
    job.replay(X[:1000], y[:1000])
    assert "expected_accuracy" not in job.summary()
    confidence = job.observe(X[1000:]).confidence
    job.label(range(1000, 1200), y[1000:1200])
    assert job.summary()["unlabelled_rows"] == 300
    assert job.summary()["expected_accuracy"] == pytest.approx(confidence[200:].mean())


@pytest.mark.parametrize("only_asked", [True, False])
def test_labels_of_asked_rows_speak_for_all_rows(only_asked):
    (X, y), job = noisy(60_000), wych.Job(model="oselm", ask=0.05, watch=False)
    right, asked = np.zeros(len(y), bool), np.zeros(len(y), bool)
    for rows in np.arange(len(y)).reshape(-1, 500):
        answers = job.observe(X[rows])
        right[rows], asked[rows] = answers.predictions == y[rows], answers.ask
        labelled = rows[answers.ask] if only_asked else rows
        job.label(labelled, y[labelled])
    summary = job.summary()
    assert right[asked].mean() < right.mean() - 0.15
    assert summary["accuracy"] == pytest.approx(right[500:].mean(), abs=0.025 if only_asked else 0.001)
    assert ("effective_rows" in summary) == only_asked


def test_a_real_label_replaces_an_assumed_one_exactly():
    (X, y), times = noisy(600), np.arange(600.0)
    jobs = [wych.Job(model="oselm", label_timeout="50s", default_label=0, alerts="10%") for _ in range(2)]
    for job, early in zip(jobs, (True, False), strict=True):
        job.learn(X[:300], y[:300])
        job.observe(X[300:340], ids=range(40), times=times[:40])
        complaints = np.flatnonzero(y[300:340])
        for step in ("label", "advance") if early else ("advance", "label"):
            job.label(complaints, [1] * len(complaints)) if step == "label" else job.advance(500)
    assert jobs[1].summary()["labels"]["replaced"] > 5
    for timely, late in zip(jobs[0].tally, jobs[1].tally, strict=True):
        np.testing.assert_allclose(timely, late, atol=1e-9)


def test_a_recent_window_forgets_what_lifetime_totals_keep():
    (X, y), job = noisy(8000), wych.Job(model="no-change", watch=False)
    y[:6000], window = np.arange(6000) // 100 % 2, RecentWindow(job.tally)
    for rows in np.arange(len(y)).reshape(-1, 100):
        job.replay(X[rows], y[rows])
        window.advance(job.tally)
    recent = job.metrics(window.tally(job.tally))
    truth, said = y[-recent["scored"] :], y[-recent["scored"] - 1 : -1]
    assert 1000 <= recent["scored"] <= 1500 and job.summary()["accuracy"] > 0.8
    assert (recent["precision"], recent["recall"]) == (truth[said == 1].mean(), said[truth == 1].mean())
    assert window.expected_accuracy(job.tally) == 1
