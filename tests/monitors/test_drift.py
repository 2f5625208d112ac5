import copy

import numpy as np
import pyarrow as pa
import pytest
from scipy.signal import lfilter

import wych
from tests.drive import numeric_layout
from tests.monitors.stubs import of_kind, watch
from wych.core.layout import Feature
from wych.kernels.hashing import hash_text
from wych.monitors.baseline import BaselineMonitor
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


@pytest.mark.parametrize(("column", "onset"), [(7, 5000), (8, 5000), (8, 5040)])
def test_each_of_many_columns_is_tested_in_its_turn(y, random, column, onset):
    X = random.normal(size=(len(ROWS), 80))
    X[onset:, column] += 2
    (drift,) = of_kind(watch(DriftMonitor(), X, y)[1], "drift")
    assert drift["columns"] == [f"x{column}"]
    assert abs(drift["onset"] - onset) <= 32
    assert drift["row"] < onset + 250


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
    fraud = drift["target"]["shares"][0]
    assert (fraud["before"], fraud["after"]) == pytest.approx((0.02, 0.15), abs=0.04)
    assert "`fraud` went from " in drift["message"]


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


def columns_first(events):
    return [(event["columns"][:1], round(event["onset"], -2)) for event in of_kind(events, "drift")]


def with_category(n_numbers, name="shop"):
    return Feature(name, name, categorical=True), *numeric_layout(n_numbers)


def hashes_of(codes):
    return np.array([hash_text(str(code)) for code in range(codes.max() + 1)], float)[codes]


def test_a_new_category_among_many_is_found_and_named(random):
    states = np.where((ROWS >= 5000) & (random.random(9000) < 0.1), 30, random.integers(30, size=9000))
    job = wych.Job()
    job.observe(pa.table({"state": [f"s{state}" for state in states], "a": random.normal(size=9000)}))
    (drift,) = of_kind(job.events, "drift")
    assert 5000 < drift["row"] < 6500
    assert drift["summaries"][0]["shares"][0]["category"] == "s30"
    assert "`state` is `s30` in " in drift["message"]


def test_new_words_in_a_text_are_found_and_named(random):
    words = np.array([f"word{letter}{other}" for letter in "abcdef" for other in "abcdefgh"])
    texts = [" ".join(random.choice(words, 8)) + " refund broken" * 2 * (row >= 2000) for row in range(3000)]
    job = wych.Job()
    job.observe(pa.table({"note": texts}))
    (drift,) = of_kind(job.events, "drift")
    assert {share["word"] for share in drift["summaries"][0]["words"][:2]} == {"refund", "broken"}


@pytest.mark.parametrize("noise", [0.002, 0.02])
def test_a_steady_ramp_is_one_incident_and_a_counter_none(random, noise):
    rows = np.arange(30_000)
    X = np.c_[rows / 60_000 + random.normal(0, noise, len(rows)), random.exponential(size=len(rows)).cumsum()]
    drifts = of_kind(watch(DriftMonitor(), X, rows % 2, learned=rows < 0)[1], "drift")
    assert [drift["columns"] for drift in drifts] == [["x0"]]


@pytest.mark.parametrize("length", [300, 800])
def test_a_target_that_steps_away_and_back_is_two_changes(X, random, length):
    y = random.normal(size=9000) + 3 * ((ROWS >= 3000) & (3000 + length > ROWS))
    away, back = of_kind(watch(DriftMonitor(), X, y)[1], "drift")
    assert (away["onset"], back["onset"]) == pytest.approx((3000, 3000 + length), abs=10)
    assert back["target"]["quantiles"]["after"][2] == pytest.approx(0, abs=0.4)


def test_a_second_column_that_steps_soon_after_is_a_second_change(X, y):
    X[3000:, 0] += 3
    X[3400:, 2] += 3
    assert columns_first(watch(DriftMonitor(), X, y)[1]) == [(["x0"], 3000), (["x2"], 3400)]


@pytest.mark.parametrize("seed", range(4))
def test_labels_that_flip_in_one_segment_name_its_column(X, seed):
    random = np.random.default_rng(seed)
    shops = random.integers(10, size=9000)
    X[:, 0], y = hashes_of(shops), (random.random(9000) < 0.2).astype(int)
    flipped = y ^ ((shops == 3) & (ROWS >= 5000))
    (drift,) = of_kind(watch(DriftMonitor(), X, flipped, layout=with_category(3), delay=500)[1], "drift")
    assert drift["columns"] == ["shop"]
    assert drift["segment"]["category"] == hash_text("3")


def test_among_restless_labels_a_lasting_flip_of_a_small_segment_is_told_and_an_episode_is_not(random):
    rows, shops = np.arange(50_000), random.integers(20, size=50_000)
    X, weather = np.c_[hashes_of(shops), random.normal(size=len(rows))], random.uniform(0.1, 0.4, 100)
    y = (random.random(len(rows)) < weather[rows // 500]).astype(int)
    for end, expected in ((41_000, []), (50_000, [["shop"]])):
        flipped = y ^ ((shops == 3) & (rows >= 40_000) & (rows < end))
        drifts = of_kind(watch(DriftMonitor(), X, flipped, layout=with_category(1))[1], "drift")
        assert [drift["columns"] for drift in drifts if drift["row"] > 10_000] == expected


def test_labels_that_follow_wandering_columns_raise_no_incident(random):
    X = lfilter([1], [1, -0.95], random.normal(size=(400_000, 5)), axis=0)
    assert watch(DriftMonitor(), X, with_errors(1 * (X[:, 0] > X[:, 1]), 0.1, random))[1] == []


def test_late_labels_tell_a_change_that_came_before_the_latest_one(X, y, random):
    X[5000:, 1] += 3
    answers = with_errors(y, np.where(ROWS < 3000, 0.05, 0.4), random)
    assert columns_first(watch(DriftMonitor(), X, y, answers, delay=2500)[1]) == [(["x1"], 5000), ([], 3000)]


def test_days_weeks_and_calendar_columns_are_habit(random):
    days = np.repeat(np.arange(400), 150)
    dates = np.datetime64("2021-11-20") + days
    months, seconds = dates.astype("datetime64[M]").astype(int), dates.astype(int) * 86_400.0
    warmth = 10 * np.sin(days / 58) + random.normal(size=400)[days] + random.normal(0, 0.1, len(days))
    X = np.c_[
        hashes_of(days % 7),
        months % 12 + 1,
        months // 12,
        warmth,
        np.tile(np.linspace(8, 20, 150), 400),
        seconds,
    ]
    options = {"layout": (*with_category(4, "weekday"), Feature("date.seconds", "date")), "learned": days < 0}
    assert watch(DriftMonitor(), X, days % 2, **options)[1] == []
    X[40_000:, 4] *= 2
    assert columns_first(watch(DriftMonitor(), X, days % 2, **options)[1]) == [(["x3"], 40_000)]


def test_in_a_restless_column_a_passing_episode_is_habit_and_a_lasting_one_is_told(random):
    rows = np.arange(60_000)
    X = (lfilter([1], [1, -0.99], random.normal(size=len(rows))) / 7)[:, None]
    for end, expected in ((40_300, []), (60_000, [(["x0"], 40_000)])):
        stepped = X + 8 * ((rows >= 40_000) & (rows < end))[:, None]
        assert columns_first(watch(DriftMonitor(), stepped, rows % 2, learned=rows < 0)[1]) == expected


def test_a_handful_of_mistakes_or_odd_rows_is_no_incident(X, y, random):
    answers = with_errors(y, np.where((ROWS >= 5000) & (ROWS < 5009), 1, 0.005), random)
    X[7000:7012] = 1e9
    assert watch(DriftMonitor(), X, y, answers)[1] == []


@pytest.mark.parametrize("share_of_zeros", [0, 0.9])
def test_heavy_tailed_amounts_and_a_wobbling_model_raise_no_incident(random, share_of_zeros):
    y = random.lognormal(0, 1.5, 200_000) * (random.random(200_000) >= share_of_zeros)
    answers = y.mean() * np.repeat(random.uniform(0.7, 1.3, 40), 5000)
    assert len(of_kind(watch(DriftMonitor(), y[:, None] * 0, y, answers)[1], "drift")) <= 1


def test_severity_follows_the_cost_and_the_reliance(X, random):
    y = (X[:, 0] > 0).astype(int)

    def severity(X, answers):
        return max(event["severity"] for event in watch(DriftMonitor(), X, y, answers)[1])

    used, unused = (X + 2 * (ROWS >= 3000)[:, None] * (np.arange(4) == at) for at in (0, 1))
    costly = with_errors(y, np.where(ROWS < 3000, 0.02, 0.5), random)
    assert 0 < severity(unused, y) < severity(used, y) < severity(X, costly) <= 1


def test_the_last_event_has_the_figure_from_the_rows_since(X, y):
    X[:, 0] = np.exp(X[:, 0] / 2) * np.where(ROWS < 3000, 1, 3)
    _, recovered = watch(DriftMonitor(), X, y)[1]
    before, after = (quantiles[2] for quantiles in recovered["summaries"][0]["quantiles"].values())
    assert after / before == pytest.approx(3, rel=0.1)


def test_the_error_of_a_baseline_is_watched_in_any_batches(random):
    losses = 1.0 * (random.random(9000) < np.where((ROWS >= 3000) & (ROWS < 5000), 0.4, 0.1))
    drift, recovered = events = BaselineMonitor("old", "classification").update(ROWS, ROWS + 50, losses)
    assert (drift["source"], drift["baseline"], recovered["outcome"]) == ("baseline", "old", "back")
    assert "the error of `old` rose from" in drift["message"]
    monitor, pieces = BaselineMonitor("old", "classification"), []
    for rows in np.array_split(ROWS, 7):
        monitor = copy.deepcopy(monitor)
        pieces += monitor.update(rows, rows + 50, losses[rows])
    assert pieces == events
