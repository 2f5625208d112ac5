import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wych.kernels.jit import kernel
from wych.kernels.scales import (
    column_scales,
    rare_scales,
    robust_scales,
    squash,
    squash_lanes,
    unsquash,
    unsquash_lanes,
)
from wych.kernels.simd import load, store


def lower_median(values):
    return np.quantile(values, 0.5, method="lower") if len(values) else np.nan


@given(arrays(float, st.integers(1, 30), elements=st.sampled_from([np.nan, -7.5, -1, 0, 0.25, 3, 1e9])))
def test_scales_are_medians_of_the_deviations_that_are_not_0(line):
    centre = lower_median(line[line == line])
    deviations = np.abs(line - centre)
    expected = [[centre], [1.48 * lower_median(deviations[deviations > 0])]]
    np.testing.assert_allclose(robust_scales(line[None]), expected)


def test_rounding_is_no_deviation():
    assert np.isnan(robust_scales(np.array([[0.3, 0.1 + 0.2, 0.3]]))[1]).all()


def test_a_rare_value_gives_a_flat_or_empty_column_its_scale():
    values = np.tile([2.0, 2.0, np.nan, np.nan], (1000, 1))
    values[[5, 70, 600], 1], values[[10, 20], 2] = [3, 6, 100], [1, 4]
    centres, scales = rare_scales(values, np.arange(4), values[0])
    assert centres == pytest.approx([2, 2, 4, np.nan], nan_ok=True)
    assert scales / 1.48 == pytest.approx([np.nan, 4, 3, np.nan], nan_ok=True)


def test_only_columns_that_vary_get_a_scale_even_if_the_sample_misses_it():
    values = np.c_[np.arange(1000.0), np.ones(1000), np.zeros(1000)]
    values[3, 2] = 5
    columns, centres, inverse_scales = column_scales(values, np.arange(3), values[::10])
    assert (columns.tolist(), centres.tolist()) == ([0, 2], [490, 0])
    assert 1 / inverse_scales == pytest.approx([1.48 * 250, 1.48 * 5])


@kernel()
def there_and_back(values, out):
    store(out, (0, 0), squash_lanes(load(values, 0)))
    store(out, (1, 0), unsquash_lanes(load(out, (0, 0))))


@given(arrays("f4", 16, elements=st.floats(-1e10, 1e10, width=32)))
def test_lanes_are_squashed_as_arrays_are_and_can_be_unsquashed(values):
    there_and_back(values, out := np.zeros((2, 16), "f4"))
    np.testing.assert_allclose(out, [squash(values), values], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(unsquash(squash(np.float64(values))), values)
