"""What holds a regression job from format 2 goes on aiming at the median."""

import pytest

import wych
from wych.persist.migrations import estimators


def test_a_regressor_reports_the_median():
    tree = {"kind": "Regressor", "state": {"params": {"preset": "fast"}, "header": None}}
    estimators.from_2(tree)
    assert wych.Regressor.restore(tree["state"]).aim == "median"


@pytest.mark.parametrize(
    ("keywords", "parameters"),
    [
        ({"task": "regression", "parameters": {"preset": "fast"}}, {"preset": "fast", "aim": "median"}),
        ({"task": "regression", "model": "oselm"}, {}),
        ({"task": "classification"}, {}),
    ],
)
def test_the_new_keys_of_earlier_keyed_jobs_follow_the_old_ones(keywords, parameters):
    tree = {"kind": "KeyedJobs", "state": wych.KeyedJobs(**keywords).snapshot()}
    estimators.from_2(tree)
    assert wych.KeyedJobs.restore(tree["state"]).blank.settings.parameters == parameters
