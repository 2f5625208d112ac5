"""When the ensemble's work falls due."""

import numpy as np
import pytest

import wych
from tests.models.default.parts import ensemble_of
from wych.models.default.schedule import Schedule


@pytest.mark.parametrize(
    ("rise", "labels_awake", "telling"), [(1.9, 3000, 1.9), (9, 3000, 2.5), (1.9, 50_000, 1.5)]
)
def test_a_rise_in_which_the_short_memory_was_no_help_does_not_wake_it_again(rise, labels_awake, telling):
    schedule = Schedule()
    schedule.note_rise(20)  # before it slept
    schedule.note_drift(10_000)
    schedule.note_rise(rise)
    schedule.note_idle_short(10_000 + labels_awake)
    assert schedule.telling_rise == telling


def test_a_small_reservoir_is_thinned_between_reviews():
    X, job = (
        np.random.default_rng(0).normal(size=(60_000, 100)),
        wych.Job(watch=False, parameters={"preset": "fast"}),
    )
    reviews, sizes = set(), []
    for rows in np.split(X, 60):
        job.learn(rows, rows[:, 0] > 0)
        reviews.add(ensemble_of(job)._schedule.reviewed)
        sizes.append(ensemble_of(job).store.training_set().n_rows)
    assert (np.diff(sizes[30:]) < 0).sum() >= 5 and sum(labels > 30_000 for labels in reviews) <= 2


@pytest.mark.parametrize(("share", "n_trees"), [(1, 20), (0.05, 80)])
def test_scarce_labels_get_more_trees(share, n_trees):
    X, job = np.random.default_rng(0).normal(size=(3000, 3)), wych.Job(watch=False, label_fraction=share)
    job.replay(X, X[:, 0] > 0)
    assert len(job.learner._short.pinned.state.learners.forest.roots) == n_trees
