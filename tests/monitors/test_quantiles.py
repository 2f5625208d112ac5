import numpy as np
import pytest
from scipy.stats import lognorm

from tests.monitors.stubs import watch
from wych.core.buffer import AMOUNT_ANSWERS, LOWER, PREDICTION, UPPER
from wych.monitors import fill_quantiles, make_monitors, snapshot_monitors


def quantile_monitor(levels, saved=()):
    return make_monitors("regression", watch=False, quantiles=levels, saved=saved)[0]


def quantiles(y, medians, levels=(0.5,), monitor=None, **options):
    """Give `lower`, `upper`, and a line for each level."""
    monitor = monitor or quantile_monitor(levels)
    answers = watch(monitor, np.zeros((len(y), 1)), y, medians, n_quantiles=len(levels), **options)[0].answers
    return answers[:, LOWER], answers[:, UPPER], answers[:, AMOUNT_ANSWERS:].T


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=20_000)


@pytest.mark.parametrize("delay", [0, 1000])
@pytest.mark.parametrize("scales", [[1, 1, 1, 1], [1, 10, 0.5, 3]])
def test_each_level_is_on_target_and_none_cross(noise, scales, delay):
    y, levels = (np.exp(noise) - 0.8) * np.repeat(scales, 5000), [0.9, 0.02, 0.5, 0.1, 0.51]
    lower, upper, others = quantiles(y, np.zeros_like(y), levels, delay=delay)
    lines, levels = np.vstack([lower, upper, others])[:, delay + 1 :], [0.05, 0.95, *levels]
    assert np.mean(y[delay + 1 :] < lines, axis=1) == pytest.approx(levels, abs=0.02)
    assert np.all(np.diff(lines[np.argsort(levels)], axis=0) >= 0)


def test_the_bounds_are_the_skewed_quantiles_for_predictions_of_that_size(noise):
    medians = np.random.default_rng(1).choice([1.0, 100.0], len(noise))
    lower, upper, (middle,) = quantiles(medians * np.exp(noise), medians)
    for size in (1, 100):
        typical = [np.nanmedian(line[medians == size]) / size for line in (lower, middle, upper)]
        assert typical == pytest.approx(lognorm.ppf([0.05, 0.5, 0.95], 1), rel=0.15)
    assert np.nanmin(lower) >= 0


def test_quantiles_rest_at_a_value_where_most_amounts_tie(noise):
    y = np.where(noise > 1, np.exp(3 * noise), 0)
    lower, upper, (middle, high) = quantiles(y, np.full_like(y, 0.01), [0.5, 0.9])
    assert np.all(lower[2000:] == 0)
    assert np.all(middle[2000:] == 0)
    assert [np.mean(y > high), np.mean(y > upper)] == pytest.approx([0.1, 0.05], abs=0.01)


def test_units_and_offset_do_not_matter(noise):
    lower = quantiles(noise, np.zeros_like(noise))[0]
    other = quantiles(noise * 1e3 - 50, np.full_like(noise, -50))[0]
    assert (other[1000:] + 50) / 1e3 == pytest.approx(lower[1000:], abs=0.05)


def test_huge_and_constant_targets_leave_no_trace(noise):
    noise[:1000], noise[[0, 1500]] = 0, 1.7e308
    lower, upper, _ = quantiles(noise, np.zeros_like(noise))
    assert np.isnan(lower[0])
    assert np.isfinite([lower[1:], upper[1:]]).all()
    assert np.all((upper[3000:] > 0.7) & (upper[3000:] < 3))


def test_a_saved_monitor_takes_other_levels_and_fills_rows_without_learning(noise):
    monitor = quantile_monitor([0.9, 0.5])
    quantiles(noise, np.zeros_like(noise), [0.9, 0.5], monitor)
    later = quantile_monitor([0.16], snapshot_monitors([monitor]))
    answers = np.full((2, AMOUNT_ANSWERS + 1), np.nan)
    answers[:, PREDICTION] = 0
    fill_quantiles([later], answers)
    assert answers[0, [LOWER, UPPER, AMOUNT_ANSWERS]] == pytest.approx([-1.64, 1.64, -1], abs=0.35)
    np.testing.assert_equal(answers[0], answers[1])
