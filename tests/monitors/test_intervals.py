import numpy as np
import pytest

from tests.monitors.stubs import watch
from wych.monitors.intervals import IntervalWatcher


def bounds(y, predictions, **options):
    pending, _ = watch(IntervalWatcher(), np.zeros((len(y), 1)), y, predictions, **options)
    return pending.answers[:, 1], pending.answers[:, 2]


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=20_000)


@pytest.mark.parametrize("delay", [0, 1000])
@pytest.mark.parametrize("scales", [[1, 1, 1, 1], [1, 10, 0.5, 3]])
def test_coverage_is_on_target(noise, scales, delay):
    y = noise * np.repeat(scales, 5000)
    lower, upper = bounds(y, np.zeros_like(y), delay=delay)
    assert 0.88 <= np.mean(((lower <= y) & (y <= upper))[delay + 1 :]) <= 0.92


def test_the_width_is_the_normal_quantile_for_predictions_of_that_size(noise):
    predictions = np.random.default_rng(1).choice([1.0, 100.0], len(noise))
    lower, upper = bounds(predictions * (1 + noise / 10), predictions)
    for size in (1, 100):
        assert np.nanmedian((upper - lower)[predictions == size]) == pytest.approx(0.329 * size, rel=0.1)


def test_units_and_offset_do_not_matter(noise):
    lower, _ = bounds(noise, np.zeros_like(noise))
    assert (bounds(noise * 1e3 + 50, np.full_like(noise, 50))[0][1:] - 50) / 1e3 == pytest.approx(lower[1:])


def test_huge_and_constant_targets_leave_no_trace(noise):
    noise[:1000], noise[[0, 1500]] = 0, 1.7e308
    lower, upper = bounds(noise, np.zeros_like(noise))
    assert np.isnan(lower[0])
    assert np.isfinite([lower[1:], upper[1:]]).all()
    assert np.all((upper[3000:] > 1) & (upper[3000:] < 3))
