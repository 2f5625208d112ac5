import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.stats import chi2_contingency

import wych
from wych.monitors.drift import shifts
from wych.monitors.drift.series import Pace, SeriesTest

STEADY = {
    "normal": lambda random, n: random.normal(size=n),
    "heavy tails": lambda random, n: random.lognormal(0, 2, n),
    "errors": lambda random, n: random.random(n) < 0.1,
    "rare errors": lambda random, n: random.random(n) < 0.002,
    "autocorrelated": lambda random, n: lfilter([1], [1, -0.95], random.normal(size=n)),
    "short cycle": lambda random, n: np.sin(np.arange(n) * 2 * np.pi / 24) + random.normal(0, 0.3, n),
    "long cycle": lambda random, n: np.sin(np.arange(n) * 2 * np.pi / 1440) + random.normal(0, 0.3, n),
}


def changes(series):
    return wych.DriftDetector().update_many(series)


@pytest.mark.parametrize("name", STEADY)
def test_a_steady_series_raises_at_most_one_alarm_in_200_000_rows(name):
    random = np.random.default_rng(1)
    assert sum(len(changes(STEADY[name](random, 200_000))) for _ in range(10)) <= 10


@pytest.mark.parametrize("width", [1, 1000])
@pytest.mark.parametrize(("name", "shift"), [("normal", 1), ("normal", -0.5), ("autocorrelated", 10)])
def test_one_change_is_one_event(name, shift, width):
    random, ramp = np.random.default_rng(2), np.clip((np.arange(12_000) - 5999) / width, 0, 1)
    runs = [changes(STEADY[name](random, 12_000) + shift * ramp) for _ in range(40)]
    assert np.mean([len(run) == 1 and 5700 < run[0]["onset"] < 6200 + width for run in runs]) >= 0.9


def test_a_change_in_spread_alone_is_found():
    (event,) = changes(np.random.default_rng(0).normal(size=6000) * np.repeat([1, 2], 3000))
    assert 3000 < event["row"] < 3200
    assert "spread" in event["message"]


def test_a_rise_in_errors_is_found_sooner_than_by_adwin():
    random, rates = np.random.default_rng(3), np.repeat([0.1, 0.3], [10_000, 1000])
    delays = [changes(random.random(len(rates)) < rates)[-1]["row"] - 10_000 for _ in range(60)]
    assert 0 < np.mean(delays) < 0.75 * 112


def test_the_statistic_is_the_g_test_of_the_window_against_the_rest():
    coins = np.random.default_rng(0).random(64) < np.repeat([0.1, 0.8], [48, 16])
    test = SeriesTest(Pace(thresholds=[[0, 0], [np.inf] * 2, [np.inf] * 2], warm_up=99))
    test.expect_coins()
    for row, coin in enumerate(coins):
        shifts.push(test.pinned, float(coin), row)
    test.pinned.state.dispersion[:] = 1

    def margin(size):
        table = [np.bincount(part, minlength=2) for part in np.split(coins, [-size])]
        return chi2_contingency(table, correction=False, lambda_="log-likelihood")[0] / 2 + np.log(size)

    assert shifts.test(test.pinned, 1.0) == pytest.approx(max(map(margin, (8, 16, 24, 32))))


def test_the_dispersion_is_that_of_an_autoregression():
    detector = wych.DriftDetector()
    detector.update_many(lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=50_000)))
    dispersion = detector._series.pinned.state.dispersion[0, :, shifts.LEVEL]

    def inflation(size):
        lags = np.arange(1, size)
        return 1 + 2 * np.sum((1 - lags / size) * 0.8**lags)

    assert dispersion[4] / dispersion[0] == pytest.approx(inflation(128) / inflation(8), rel=0.2)


def test_units_offset_and_lone_outliers_do_not_matter():
    series = np.random.default_rng(0).normal(size=5000) + (np.arange(5000) >= 3000)
    (plain,) = changes(series)
    assert changes(series * 1e-9 + 5) == [plain]
    series[[0, 700, 1500, 2200]] = 1e308, -1e308, 1e308, 1e-310
    (dirty,) = changes(series)
    assert abs(dirty["onset"] - 3000) < 30


def test_gaps_count_as_rows():
    values = [None, np.nan, np.inf] * 100 + [0] * 1000 + [1] * 50
    assert [event["onset"] for event in changes(values)] == [1300]


@given(st.lists(st.integers(0, 3000), max_size=5))
def test_chunks_single_values_and_copies_agree(cuts):
    series = np.random.default_rng(0).normal(size=3000) + 2 * (np.arange(3000) >= 1500)
    detector = wych.DriftDetector()
    for number, part in enumerate(np.split(series, sorted(cuts))):
        detector = pickle.loads(pickle.dumps(detector)) if number % 2 else copy.deepcopy(detector)
        for value in part[:20]:
            assert detector.update(value) is detector.drift_detected
        detector.update_many(part[20:])
    assert detector.events == changes(series) != []


@pytest.mark.parametrize("value", ["high", [1, 2], {"a": 1}, 10**400], ids=lambda value: type(value).__name__)
def test_what_is_no_number_is_refused_and_changes_nothing(value):
    detector = wych.DriftDetector()
    with pytest.raises(wych.DataError, match="number"):
        detector.update(value)
    with pytest.raises(wych.DataError, match="series"):
        detector.update_many([value])
    assert detector.n_rows == 0


def test_threads_may_share_a_detector():
    detector, random = wych.DriftDetector(), np.random.default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(detector.update_many, random.normal(size=(200, 500))))
    assert detector.n_rows == detector._series.count == 100_000


def test_a_lone_error_of_a_nearly_perfect_model_is_no_drift():
    random, rates = np.random.default_rng(0), np.maximum(3 / (np.arange(12_000) + 3), 0.001)
    alarms = [wych.DriftDetector().update_many(random.random(len(rates)) < rates) for _ in range(200)]
    assert sum(map(len, alarms)) <= 6  # half of the one in 200,000 rows that is allowed
