import numpy as np
import pytest
from scipy.signal import lfilter

import wych
from tests.monitors.stubs import of_kind, watch
from wych.core.layout import Feature
from wych.kernels.hashing import hash_text
from wych.monitors.drift.monitor import DriftMonitor

ROWS = np.arange(9000)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def X(random):
    return random.normal(size=(len(ROWS), 4))


@pytest.fixture
def y(random):
    return random.integers(2, size=len(ROWS))


def with_errors(y, rates, random):
    return y ^ (random.random(len(y)) < rates)


def test_a_moved_column_is_seen_with_no_label_and_named_as_the_user_knows_it(X, y):
    X[:, 2] = np.exp(X[:, 2] / 5) * np.where(ROWS < 3000, 10, 30)
    layout = tuple(Feature(name, name) for name in ["a", "b", "amount\x1b[31m", "c"])
    _, (drift, recovered) = watch(DriftMonitor(), X, y, layout=layout, learned=ROWS < 0)
    assert (drift["kind"], recovered["kind"]) == ("drift", "recovered")
    assert abs(drift["onset"] - 3000) <= 32
    assert drift["row"] < 3200
    assert drift["columns"] == ["amount\x1b[31m"]
    assert "`amount\\x1b[31m` is " in drift["message"]
    assert "times higher" in drift["message"]
    quantiles = drift["summaries"][0]["quantiles"]
    assert (quantiles["before"][2], quantiles["after"][2]) == pytest.approx((10, 30), rel=0.1)


def test_columns_are_listed_by_how_much_they_moved(X, y):
    X[3000:] += [0, 1, 0, 2.5]
    (drift,) = of_kind(watch(DriftMonitor(), X, y)[1], "drift")
    assert drift["columns"] == ["x3", "x1"]


def test_a_change_in_the_mix_of_categories_is_summarised(X, y, random):
    hashes = np.array([hash_text(name) for name in "abcd"], float)
    X[:, 0] = hashes[np.where(ROWS < 3000, random.integers(3, size=9000), random.integers(1, 4, 9000))]
    layout = (Feature("shop", "shop", categorical=True), *(Feature(name, name) for name in "xyz"))
    (drift,) = of_kind(watch(DriftMonitor(), X, y, layout=layout)[1], "drift")
    shares = {share["category"]: share for share in drift["summaries"][0]["shares"]}
    assert drift["columns"] == ["shop"]
    assert shares[hashes[3]]["before"] < 0.05 < 0.2 < shares[hashes[3]]["after"]


@pytest.mark.parametrize("delay", [0, 1000])
def test_inputs_and_error_make_one_incident_that_tells_its_cost(X, y, random, delay):
    X[3000:, 1] += 2
    answers = with_errors(y, np.where((ROWS >= 3000) & (ROWS < 4500), 0.3, 0.05), random)
    _, (drift, recovered) = watch(DriftMonitor(), X, y, answers, delay=delay)
    assert drift["columns"] == ["x1"]
    assert ("error rose from" in drift["message"]) == (delay == 0)
    assert recovered["row"] > 4500 + delay
    assert (recovered["error_before"], recovered["error_after"]) == pytest.approx((0.05, 0.05), abs=0.04)
    assert recovered["error_worst"] == pytest.approx(0.3, abs=0.1)
    assert "is back at" in recovered["message"]


def test_an_error_that_stays_high_is_not_called_back(X, y, random):
    answers = with_errors(y, np.where(ROWS < 3000, 0.05, 0.3), random)
    _, (_, recovered) = watch(DriftMonitor(), X, y, answers)
    assert "is now" in recovered["message"]
    assert recovered["error_after"] > 0.2


def test_a_learning_curve_is_no_drift_and_hides_none(X, y, random):
    rates = 0.05 + 0.4 * np.exp(-ROWS / 700) + 0.15 * (ROWS >= 6000)
    (drift,) = of_kind(watch(DriftMonitor(), X, y, with_errors(y, rates, random))[1], "drift")
    assert 6000 < drift["row"] < 6400


def test_a_change_in_the_share_of_a_class_is_told(X, random):
    y = np.where(random.random(9000) < np.where(ROWS < 3000, 0.02, 0.15), "fraud", "ok")
    (drift,) = of_kind(watch(DriftMonitor(), X, y)[1], "drift")
    assert "`fraud` went from 2.1% to 1" in drift["message"]


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_a_rise_in_the_error_of_amounts_is_told_in_their_unit(X, random, unit):
    y = random.normal(size=9000) * unit
    answers = y + random.normal(size=9000) * np.where(ROWS < 3000, 0.1, 0.5) * unit
    (drift,) = of_kind(watch(DriftMonitor(), X, y, answers)[1], "drift")
    assert (drift["error_before"] / unit, drift["error_after"] / unit) == pytest.approx((0.07, 0.34), rel=0.4)


def test_changes_far_apart_are_separate_incidents(X, y):
    X[:, 0] += 2 * (ROWS // 2000 % 2)
    _, events = watch(DriftMonitor(), X, y)
    assert [round(event["onset"], -2) for event in of_kind(events, "drift")] == [2000, 4000, 6000, 8000]


def test_passing_time_and_a_retired_feature_are_no_drift(X, y):
    X[:, 0], X[5000:, 1] = ROWS // 1500, np.nan
    layout = (
        Feature("at.weekday", "at"),
        Feature("old", "old", retired=True),
        Feature("a", "a"),
        Feature("b", "b"),
    )
    assert watch(DriftMonitor(), X, y, layout=layout)[1] == []


@pytest.mark.parametrize("fraction", [1, 0.05])
def test_steady_autocorrelated_and_cyclic_columns_raise_hardly_any_incident(random, fraction):
    X = random.normal(size=(600_000, 4))
    X[:, 0] = lfilter([1], [1, -0.95], X[:, 0])
    X[:, 1] += 3 * np.sin(np.arange(len(X)) * 2 * np.pi / 288)
    y = random.integers(2, size=len(X))
    learned = random.random(len(y)) < fraction
    _, events = watch(DriftMonitor(), X, y, with_errors(y, 0.1, random), learned=learned)
    assert len(of_kind(events, "drift")) <= 3


def test_wobbles_in_a_negligible_error_are_no_drift():
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(15_000, 4))
        assert not of_kind(wych.evaluate(wych.Regressor(), X, 10.0 * (X[:, 0] > 1)).events, "drift")
