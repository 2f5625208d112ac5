import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.optimize import approx_fprime

from wych.kernels.losses import negative_gradient, softmax
from wych.kernels.simd import padded

seeds = st.integers(0, 2**32)
class_counts = st.sampled_from([1, 2, 3, 15, 16, 17, 40])


@given(seeds, class_counts, st.sampled_from([1, 10, 1e6]))
def test_the_softmax_matches_scipy_in_place_and_ends_in_zeros(seed, n_classes, size):
    scores = np.float32(size * np.random.default_rng(seed).normal(size=padded(n_classes)))
    expected = special.softmax(np.float64(scores[:n_classes]))
    softmax(scores, n_classes, scores)
    np.testing.assert_allclose(scores[:n_classes], expected, atol=2e-5)
    assert not scores[n_classes:].any()


@given(seeds, class_counts)
def test_the_gradient_is_that_of_the_weighted_log_loss(seed, n_classes):
    rng = np.random.default_rng(seed)
    scores, label = np.float32(rng.normal(size=padded(n_classes))), rng.integers(n_classes)
    expected = approx_fprime(np.float64(scores), lambda s: 2.5 * special.log_softmax(s[:n_classes])[label])
    negative_gradient(scores, n_classes, float(label), 2.5, scores)
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_the_gradient_for_an_amount_is_its_weighted_error():
    scores = np.full(16, 3, "f4")
    negative_gradient(scores, 0, 1.0, 2.5, scores)
    assert scores == pytest.approx([-5] + [0] * 15)
