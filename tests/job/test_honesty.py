"""The default model, through the job, never gains from what it should not have seen."""

import numpy as np
import pytest

import wych
from tests.estimators.public import plain_stream

ROWS, LABELS = plain_stream()


@pytest.mark.parametrize("delay", [0, 100])
def test_shuffled_labels_give_chance_accuracy(delay):
    job = wych.Job(delay=delay)
    job.replay(ROWS, np.random.default_rng(1).permutation(LABELS))
    assert 0.45 < job.summary()["accuracy"] < 0.55


@pytest.mark.parametrize("delay", [0, 100])
@pytest.mark.parametrize("row", [1, 130, 1025])
def test_no_prediction_depends_on_its_own_label_or_a_later_row(delay, row):
    last = row + delay
    rows = ROWS[: last + 1] + [{"a": 1e6, "b": "word", "c": 1.0}] * 200
    labels = LABELS[:row] + ["other"] * (len(rows) - row)
    plain = wych.Job(delay=delay).replay(ROWS, LABELS).to_arrow()
    changed = wych.Job(delay=delay).replay(rows, labels).to_arrow()
    shared = [name for name in plain.column_names if name in changed.column_names]
    assert (
        changed.select(shared).slice(0, last + 1).to_pylist()
        == plain.select(shared).slice(0, last + 1).to_pylist()
    )
    assert not changed["probability_other"].to_numpy()[: last + 1].any()


def test_the_answer_given_on_arrival_is_scored_once():
    job = wych.Job(delay=100)
    predictions = job.replay(ROWS, LABELS).predictions
    assert predictions[:101] == [None] * 101
    assert job.summary()["scored"] == 2000 - 101
    assert job.summary()["accuracy"] == pytest.approx(np.mean(np.array(predictions)[101:] == LABELS[101:]))
    assert job.summary()["accuracy"] > 0.9


def test_labels_by_id_equal_a_replay():
    job, predictions = wych.Job(), []
    for row in range(400):
        predictions += job.observe(ROWS[row : row + 1]).predictions
        if row >= 30:
            job.label([row - 30], [LABELS[row - 30]])
    assert predictions == wych.Job(delay=30).replay(ROWS[:400], LABELS[:400]).predictions
