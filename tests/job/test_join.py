from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wych
from tests.job.spy import labels_in, numbered, spied
from wych.job.batch import make_batch
from wych.persist.saving import from_bytes, to_bytes

DAY = 86_400


def test_each_row_has_its_own_delay():
    job = spied(waiting_mb=0.01)
    job.observe(numbered(0, 3), ids=["p", "q", "r"])
    assert job.label(["r", "p", "p", "x"], ["hi", "lo", "lo", "hi"]) == {
        "joined": 2,
        "duplicate": 1,
        "unknown": 1,
    }
    assert labels_in(job) == [(2, "hi", 2), (0, "lo", 2)]
    limit = job.summary()["labels"]["waiting_limit"]
    job.observe(numbered(3, 1 + limit))
    assert job.summary()["labels"]["expired_rows"] == 0
    job.observe(numbered(0, 1))
    assert job.label(["q"], ["hi"]) == {"expired": 1}
    assert len(labels_in(job)) == 2


def test_the_first_label_stands_and_an_early_one_waits_for_its_row():
    job = spied()
    assert job.label([7], ["early"]) == {"unknown": 1}
    job.observe(numbered(0, 3), ids=[6, 7.0, " 8"])
    assert job.label(["7", 8], ["changed", "late"]) == {"joined": 1, "corrected": 1}
    assert labels_in(job) == [(1, "early", 1), (2, "late", 2)]
    assert job.summary()["labels"].items() >= {"early": 1, "unknown": 0, "waiting_rows": 1}.items()


def test_spellings_of_an_id_name_one_row():
    job = spied()
    job.observe(numbered(0, 5), ids=[-7, "007", 2**70, "a", 3.5])
    assert job.knows(["-7.0", -7.0, "007", str(2**70), " a ", "3.5"]) == [True] * 6
    assert job.knows([7, "7", 2**70 + 1, "A", 3]) == [False] * 5


def test_a_live_row_that_is_sent_again_counts_only_for_its_label():
    job = spied()
    job.observe(numbered(0, 1), ids=["p"])
    batch = make_batch(numbered(0, 5), ["a", "b", "b", None, "c"], ids=["p", "q", "q", "r", "p"])
    outcome = job.process(batch, live=True)
    assert outcome.fates == ["joined", "learned", "duplicate", None, "corrected"]
    assert (len(outcome.answers), job.n_rows) == (5, 3)
    assert labels_in(job) == [(0, "a", 0), (1, "b", 1)]


def test_a_repeated_row_is_answered_but_learned_once():
    job = spied()
    answers = job.replay(numbered(0, 4), [None, "a", "b", "a"], ids=["p", "q", "p", "q"])
    assert len(answers) == 4
    assert labels_in(job) == [(1, "a", 1), (0, "b", 2)]
    assert job.knows(["p", "z"]) == [True, False]


def test_a_delay_in_time_ends_after_the_rows_of_that_moment():
    job, start = spied(delay=timedelta(days=2)), datetime(2027, 1, 1)
    times = [start + timedelta(days=days) for days in (0, 1, 2, 2, 3, 9)]
    job.replay(numbered(0, 6), list("abcdef"), times=times)
    assert labels_in(job) == [(0, "a", 3), (1, "b", 4), (2, "c", 4), (3, "d", 4), (4, "e", 4)]
    assert job.summary()["scored"] + job.summary()["unanswered"] == 6


def test_memory_is_flat_when_labels_never_come():
    job, sizes = wych.Job(model="majority", watch=False, waiting_mb=0.05), []
    for _ in range(3):
        job.observe(numbered(0, 10_000))
        sizes.append(len(to_bytes(job)))
    assert sizes[2] < 1.05 * sizes[0]
    assert job.summary()["labels"]["waiting_rows"] == job.summary()["labels"]["waiting_limit"] < 2000


@given(
    seed=st.integers(0, 99),
    cuts=st.lists(st.integers(0, 400), max_size=6),
    delay=st.sampled_from([0, 5, "9s"]),
)
def test_rows_and_labels_by_id_give_one_result_in_any_chunks(seed, cuts, delay):
    rng = np.random.default_rng(seed)
    label_only = rng.random(400) < 0.4
    ids = np.where(
        label_only, np.arange(400) - rng.integers(-5, 60, 400), np.arange(400) - (rng.random(400) < 0.05)
    )
    y = np.where(label_only | (rng.random(400) < 0.2), rng.integers(0, 4, 400), None)
    times, weights = rng.integers(0, 3, 400).cumsum(), rng.choice([0, 1, 2], 400, p=[0.05, 0.8, 0.15])

    def play(edges):
        job = spied(delay=delay, label_timeout="45s", default_label=0, waiting_mb=0.004, label_fraction=0.8)
        for part in (slice(*pair) for pair in pairwise([0, *sorted(edges), 400])):
            job.replay(
                numbered(0, 400)[part],
                y[part],
                weights[part],
                ids[part],
                times[part],
                label_only=label_only[part],
            )
            job = from_bytes(to_bytes(job)) if len(edges) < 10 else job
        return job.learner.log, job.learner.recalled, job.summary()

    log, recalled, summary = play([])
    assert (log, recalled, summary) == play(cuts)
    rows = [entry[1] for entry in log if entry[0] == "label"]
    assert 0 <= len(rows) - len(set(rows)) <= summary["labels"]["replaced"] < len(rows)


def plain_join(records, timeout):
    """Follow the documented rules with a dict. Gives each fate, and each delivered (row, label)."""
    rows, early, fates, delivered, n_rows = {}, {}, [], [], 0

    def offer(key, label):
        if key not in rows:
            if key not in early:
                early[key] = label
                return "unknown"
            return "duplicate" if early[key] == label else "corrected"
        row, _, first = rows[key]
        if first is None:
            rows[key][2] = label
            delivered.append((row, label))
        return {None: "joined", "timed out": "expired", label: "duplicate"}.get(first, "corrected")

    for is_row, key, label, time in records:
        for entry in rows.values():
            if entry[2] is None and entry[1] + timeout < time:
                entry[2] = "timed out"
        is_new = is_row and key not in rows
        if is_new:
            rows[key] = [n_rows, time, None]
            if key in early:
                offer(key, early.pop(key))
        n_rows += is_row
        fate = None if label is None else offer(key, label)
        fates.append("learned" if is_new and fate == "joined" else fate)
    return fates, delivered


@given(seed=st.integers(0, 999))
def test_the_join_follows_its_rules(seed):
    rng = np.random.default_rng(seed)
    is_row, ids = rng.random(300) < 0.5, [f"id{n}" for n in np.arange(300) // 2 + rng.integers(-20, 5, 300)]
    y = np.where(~is_row | (rng.random(300) < 0.3), rng.integers(0, 2, 300), None)
    times, job = rng.integers(0, 3, 300).cumsum(), spied(label_timeout="20s")
    outcome = job.process(make_batch(numbered(0, 300), y, ids=ids, times=times, label_only=~is_row))
    fates, delivered = plain_join(zip(is_row.tolist(), ids, y, times, strict=True), 20)
    assert outcome.fates == fates
    assert [label[:2] for label in labels_in(job)] == delivered


@pytest.mark.parametrize("waiting_mb", [1, 1000])
def test_a_row_that_is_sent_again_keeps_its_alert_its_ask_and_reasons(waiting_mb):
    stream = wych.streams.transactions(6000)
    job = wych.Job(positive="fraud", alerts="3%", ask=0.1, explain=1, waiting_mb=waiting_mb)
    job.replay(stream.X[:2000], stream.y[:2000])

    def send(rows, ids):
        return job.process(make_batch(rows, ids=ids), live=True).answers

    first = send(stream.X[2000:], range(4000))
    alerts = job.summary()["alerts"]
    again = send(stream.X[2000:], range(4000))
    assert first.alert.any() and (again.alert == first.alert).all() and (again.ask == first.ask).all()
    assert [reasons is not None for reasons in again.reasons] == first.alert.tolist()
    assert job.summary()["alerts"] == alerts
    twice = send(stream.X.take(np.arange(1000).repeat(2)), np.arange(5000, 6000).repeat(2))
    assert twice.alert.any() and (twice.alert[::2] == twice.alert[1::2]).all()
