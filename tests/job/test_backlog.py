import math

import numpy as np
import pandas as pd
import pytest

import wych
from tests.job.spy import numbered
from wych.core.buffer import OLDEST


def ages(delay, n_rows=60, stop=math.inf, disguise=lambda x: x):
    job, seen = wych.Job(model="spy", watch=False), []
    for row in range(n_rows):
        job.predict_proba_one({"x": math.sin(row), "nested": {"k": 1}})
        job.predict_one({"x": math.sin(row), "nested": {"k": 1}})
        seen.append(job.learner.ages[-1])
        if delay <= row < stop:
            job.learn_one(disguise({"x": math.sin(row - delay), "nested": {"k": 1}}), row % 2)
    return seen


@pytest.mark.parametrize("disguise", [lambda x: x, lambda x: {"x": 2 * x["x"] + 9}])
def test_predict_one_answers_at_the_lag_of_the_labels(disguise):
    assert set(ages(0, disguise=disguise)) == set(ages(3, disguise=disguise)) == {0}
    assert set(ages(20, disguise=disguise)[21:]) == {20}


@pytest.mark.parametrize("make", [pd.Series, lambda x: x | {"gap": pd.NA, "pair": np.array([x["x"], 1])}])
def test_rows_that_do_not_compare_like_dicts(make):
    job = wych.Job(model="spy", watch=False)
    for row in range(30):
        job.predict_one(make({"x": math.sin(row)}))
        if row >= 10:
            job.learn_one(make({"x": math.sin(row - 10)}), "a")
    job.predict_one(make({"x": 0.5}))
    assert job.learner.ages[-1] == 10


def test_the_age_grows_once_labels_stop():
    assert ages(0, stop=30)[30:] == [0] * 5 + list(range(5, 30))


def test_stray_questions_are_forgotten_at_the_next_label():
    job = wych.Job(model="spy", watch=False)
    for row in range(100):
        job.predict_one({"x": row / 7})
    job.predict_one({"x": -1.5})
    job.learn_one({"x": -1.5}, "a")
    job.predict_one({"x": -2.5})
    assert job.learner.ages[-1] == 0


def test_a_fitted_table_has_no_last_label():
    job = wych.Job(model="spy", watch=False)
    job.fit(numbered(0, 10), [0, 1] * 5)
    job.predict_one({"x0": 0.5})
    assert job.learner.ages[-1] == OLDEST
