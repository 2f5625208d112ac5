from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wych
from tests.job.spy import labels_in, numbered, spied
from wych.job.answers import Answers, answer_schema
from wych.job.batch import make_batch
from wych.persist.saving import from_bytes, to_bytes


@given(
    n_rows=st.integers(1, 700),
    delay=st.sampled_from([0, 1, 7, 300]),
    fraction=st.sampled_from([1, 0.3]),
    cuts=st.lists(st.integers(0, 700), max_size=5),
    seed=st.integers(0, 9),
)
def test_the_records_are_the_plain_loop_in_any_chunks_and_across_restarts(
    n_rows, delay, fraction, cuts, seed
):
    rng = np.random.default_rng(seed)
    y = [None if rng.random() < 0.1 else f"c{rng.integers(row // 20 + 2)}" for row in range(n_rows)]
    weights = rng.uniform(1, 2, n_rows)
    learned, expected = np.random.default_rng(seed).random(n_rows) < fraction, []
    for row in range(n_rows):
        expected.append(("row", row))
        if (due := row - delay) >= 0 and learned[due] and y[due]:
            expected += [("class", y[due])] * (("class", y[due]) not in expected)
            expected.append(("label", due, y[due], weights[due]))
    job = spied(delay=delay, label_fraction=fraction, seed=seed)
    for start, stop in pairwise([0, *sorted(min(cut, n_rows) for cut in cuts), n_rows]):
        job.replay(numbered(start, stop), y[start:stop], weights[start:stop])
        job = from_bytes(to_bytes(job)) if stop % 2 else job
        job.trim()
    assert job.learner.log == expected
    assert job.summary()["scored"] + job.summary()["unanswered"] == n_rows - y.count(None)


def test_single_rows_and_batches_can_be_mixed():
    job, y = spied(), [row % 3 if row < 900 else 7 for row in range(1500)]
    for row in range(1500):
        if row % 100 == 0:
            job.learn(numbered(row, row + 5), y[row : row + 5])
        elif row % 100 >= 5:
            job.learn_one({"x0": np.sin(row)}, y[row])
    assert labels_in(job) == [(row, label, row) for row, label in enumerate(y)]


def test_a_withheld_class_reaches_the_metrics_and_nothing_else():
    withheld = int(np.argmax(np.random.default_rng(0).random(100)[10:] >= 0.5)) + 10
    y = ["secret" if row == withheld else "plain" for row in range(100)]
    job = wych.Job(model="majority", label_fraction=0.5)
    answers = job.replay(numbered(0, 100), y)
    assert job.classes == list(answers.classes) == ["plain"]
    assert job.summary()["classes"][1] == {"label": "secret", "rows": 1, "recall": 0.0, "precision": None}


def test_a_row_of_weight_zero_is_answered_and_leaves_no_trace():
    job, twin = wych.Job(model="no-change"), wych.Job(model="no-change")
    answers = job.replay(numbered(0, 5), list("abcde"), [1, 0, 0, 1, 0])
    twin.replay(numbered(0, 5)[[0, 3]], list("ad"))
    assert answers.predictions == [None, "a", "a", "a", "d"]
    np.testing.assert_equal(job.learner.snapshot()["votes"], twin.learner.snapshot()["votes"])
    assert (job.n_rows, job.classes) == (2, ["a", "d"])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"weights": [1, -1]}, "row 1: a weight must be"),
        ({"weights": [1, np.nan]}, "row 1: a weight must be"),
        ({"weights": [1]}, "1 weights for 2 rows"),
        ({"ids": ["p", None]}, "row 1: the id is missing"),
        ({"ids": 7}, "ids come as a list"),
        ({"times": [1, None]}, "row 1: the time is missing"),
        ({"y": ["new", ["two", "labels"]]}, "row 1: a label must be one value"),
        ({"y": ["new", 1]}, "row 1: the label 1 is a number, but the stream's are like 'a'"),
        ({"rows": [{f"x{n}": 1 for n in range(30_000)}, {}]}, "columns"),
    ],
)
def test_a_refused_batch_changes_nothing(extra, message):
    job = wych.Job(model="majority")
    job.replay(numbered(0, 9), list("ababababa"))
    before = job.snapshot()
    with pytest.raises(wych.DataError, match=message):
        job.replay(**{"rows": [{"late": 1.0}, {"late": 2.0}], "y": ["new", "a"]} | extra)
    np.testing.assert_equal(job.snapshot(), before)


@pytest.mark.parametrize(
    "settings",
    [
        {"delay": -1},
        {"delay": 1.5},
        {"delay": "3 fortnights"},
        {"label_fraction": 1.1},
        {"label_fraction": np.nan},
        {"label_timeout": 30},
        {"default_label": "ok"},
        {"default_label": "", "label_timeout": "1d"},
        {"threshold": 0.2, "balance": True},
        {"task": "regression", "positive": 1},
        {"quantiles": [0.5]},
        {"task": "regression", "quantiles": [0.5, 0.5]},
        {"task": "regression", "quantiles": [1]},
        {"task": "regression", "quantiles": 0.5},
        {"task": "regression", "classes": [1]},
        {"classes": "ab"},
        {"classes": []},
        {"classes": ["a"], "default_label": "b", "label_timeout": "1d"},
        {"seed": -1},
        {"threads": 0},
        {"model": "oracle"},
        {"parameters": {"depth": 3}},
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(wych.UsageError):
        wych.Job(**{"model": "majority"} | settings)


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"threshold": 0.3}, ["a"] * 900 + ["b"], "--positive"),
        ({"classes": ["a", "b"]}, ["a", "b"] * 450 + ["c"], "'c' is not one of the classes"),
        ({}, [0, 1] * 450 + ["fraud"], "'fraud' is text"),
        ({"alerts": "5/day"}, ["a"] * 901, "need the rows' times"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_row(settings, labels, message):
    job = wych.Job(model="majority", **settings)
    before = job.snapshot()
    with pytest.raises(wych.WychError, match=message):
        job.replay(numbered(0, 901), labels)
    np.testing.assert_equal(job.snapshot(), before)


def test_a_stray_label_is_refused_one_row_at_a_time_too():
    job = wych.Job(model="majority", classes=["0", "1", "2"])
    for label in (0, 1.0, True):
        job.learn_one({"a": 1}, label)
    before = to_bytes(job)
    for label in ("fraud", "2", 3):
        with pytest.raises(wych.DataError, match=f"the label {label!r}"):
            job.learn_one({"b": 1}, label)
    with pytest.raises(wych.UsageError, match="must include 1"):
        job.configure(classes=[0, 2], threads=2)
    assert (to_bytes(job), job.learner.threads) == (before, 1)


def test_numbers_that_a_file_wrote_as_text_are_still_numbers_to_a_service():
    job = wych.Job(model="majority", merge_spellings=True)
    job.replay(numbered(0, 2), ["0", "1"])
    job.process(make_batch(numbered(0, 3), [1, 2, "3"]), live=True)
    with pytest.raises(wych.DataError, match="'fraud' is a word"):
        job.process(make_batch(numbered(0, 1), ["fraud"]), live=True)
    job.replay(numbered(0, 1), ["4+"])
    assert job.classes == ["0", "1", 2, "3", "4+"]


@pytest.mark.parametrize("delay", [0, 30, 700])
def test_a_replay_learns_only_the_labels_that_were_asked_for(delay):
    y, job, twin = np.arange(2000) // 150 % 7, spied(ask=0.1, delay=delay), spied(ask=0.1, delay=delay)
    asked = np.flatnonzero(job.replay(numbered(0, 2000), y).ask)
    assert labels_in(job) == [(row, y[row], row + delay) for row in asked if row + delay < 2000]
    assert 40 < len(asked) < 300
    assert job.summary()["scored"] + job.summary()["unanswered"] == 2000
    for start in range(0, 2000, 77):
        twin.replay(numbered(0, 2000)[start : start + 77], y[start : start + 77])
    assert twin.learner.log == job.learner.log
    live = spied(ask=0.1)
    live.process(make_batch(numbered(0, 99), y[:99]), live=True)
    assert len(labels_in(live)) == 99


def test_the_baseline_is_no_feature():
    job = wych.Job(model="majority", baseline="theirs")
    job.replay([{"a": 1.0, "theirs": "x"}] * 9, ["x"] * 9)
    job.learn([{"a": 1.0, "theirs": "x"}] * 9, ["x"] * 9)
    job.learn_one({"a": 1.0, "theirs": "x"}, "x")
    assert job.columns.names == ["a"]
    assert job.summary()["baselines"]["theirs"]["accuracy"] == 1


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alerts": "5%", "ask": 0.5},
        {"task": "regression"},
        {"task": "regression", "quantiles": [0.9, 0.25]},
    ],
)
def test_answers_have_the_declared_columns(settings):
    job = wych.Job(model="majority", **settings)
    schema, y = answer_schema(job.settings, pa.int64()), np.arange(300) % 2
    played = job.replay(numbered(0, 300), y, np.arange(300) % 50, probabilities=False)
    assert played.to_arrow().schema == schema
    assert (
        job.predict(numbered(0, 3), probabilities=False).completed(job.settings).to_arrow().schema == schema
    )


def test_quantiles_can_be_added_to_a_job_that_has_pending_rows():
    job, y = wych.Job(task="regression", model="majority", delay=5), np.random.default_rng(0).random(2000)
    job.replay(numbered(0, 1000), y[:1000])
    job.configure(quantiles=[0.2, 0.7])
    job = from_bytes(to_bytes(job))
    answers = job.replay(numbered(0, 1000), y[1000:])
    np.testing.assert_allclose(answers.quantiles[500:].mean(axis=0), [0.2, 0.7], atol=0.07)
    np.testing.assert_allclose(job.predict(numbered(0, 1)).quantiles[0], [0.2, 0.7], atol=0.15)


def test_fit_shuffles_one_announced_table():
    job = spied()
    job.fit(numbered(0, 200), ["a"] * 100 + ["b"] * 99 + [None])
    labels = [label for _, label, _ in labels_in(job)]
    assert job.learner.tables == [(199, 0)]
    assert sorted(labels) == ["a"] * 100 + ["b"] * 99 != labels
    with pytest.raises(wych.UsageError, match="only a new job"):
        job.fit(numbered(0, 2), ["a", "b"])


def test_threshold_and_balance_move_the_decision():
    y = ["no"] * 90 + ["yes"] * 10

    def decision(**settings):
        job = wych.Job(model="majority", **settings)
        job.learn(numbered(0, 100), y)
        said = {job.predict_one({"x0": 0.0}), *job.predict(numbered(0, 1)).predictions}
        assert said == set(job.observe(numbered(0, 1)).predictions)
        return said.pop()

    assert [decision(), decision(threshold=0.1), decision(threshold=0.11)] == ["no", "yes", "no"]
    assert decision(positive="no", threshold=0.95) == "yes"
    job = spied(balance=True)  # The spy finds both classes equally likely.
    job.learn(numbered(0, 100), y)
    assert job.predict_one({"x0": 0.0}) == "yes"
    with pytest.raises(wych.UsageError, match="--positive"):
        wych.Job(model="majority", threshold=0.3).learn(numbered(0, 2), ["cat", "dog"])


def test_answers_with_different_classes_join():
    first = Answers(("a",), np.array([-1, 0]), probabilities=np.array([[0.0], [1.0]]))
    second = Answers(("b", "a"), np.array([0]), probabilities=np.array([[0.75, 0.25]]))
    whole = Answers.gathered([first, second], [np.array([0, 2]), np.array([1])])
    assert whole.predictions == [None, "b", "a"]
    assert whole.probabilities.tolist() == [[0, 0], [0.25, 0.75], [1, 0]]
