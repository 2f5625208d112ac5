from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import wych
from tests.job.spy import labels_in, numbered
from wych.persist.saving import from_bytes, to_bytes

DAY = 86_400


def spied(**settings):
    return wych.Job(model="spy", watch=False, **settings)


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


def test_silence_becomes_the_default_label():
    job = spied(label_timeout="30d", default_label="ok")
    job.observe(numbered(0, 3), ids=["p", "q", "r"], times=[0, DAY, 20 * DAY])
    assert job.label(["q"], ["fraud"], times=[30.5 * DAY]) == {"joined": 1, "defaulted": 1}
    assert job.label(["p"], ["fraud"]) == {"corrected": 1}
    job.advance(51 * DAY)
    assert [label[:2] for label in labels_in(job)] == [(0, "ok"), (1, "fraud"), (2, "ok")]


def test_memory_is_flat_when_labels_never_come():
    job, sizes = wych.Job(model="majority", watch=False, waiting_mb=0.5), []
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
        job = spied(delay=delay, label_timeout="45s", default_label=0, waiting_mb=0.012, label_fraction=0.8)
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
        return job.learner.log, job.summary()

    log, summary = play([])
    assert (log, summary) == play(cuts)
    rows = [entry[1] for entry in log if entry[0] == "label"]
    assert len(set(rows)) == len(rows) > 0
