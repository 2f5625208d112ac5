import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from wych.kernels.ridge import solve_ridge


@given(st.integers(1, 40), st.integers(1, 12), st.floats(1e-3, 1e3), st.integers(0, 99))
def test_equals_scikit_learn_from_the_lower_triangle(n_rows, width, ridge, seed):
    rng = np.random.default_rng(seed)
    rows, targets = rng.normal(size=(n_rows, width)), rng.normal(size=(n_rows, 2))
    weights = solve_ridge(np.tril(rows.T @ rows), rows.T @ targets, ridge)
    expected = Ridge(alpha=ridge, fit_intercept=False).fit(rows, targets).coef_.T
    np.testing.assert_allclose(weights, expected, atol=1e-8)


@pytest.mark.parametrize("ridge", [0.0, 1e-30])
def test_a_singular_system_gives_the_least_squares_fit(ridge):
    rng = np.random.default_rng(0)
    rows, targets = np.tile(rng.normal(size=(50, 3)), 4), rng.normal(size=50)
    weights = solve_ridge(rows.T @ rows, rows.T @ targets, ridge)
    np.testing.assert_allclose(weights, np.linalg.lstsq(rows, targets)[0], atol=1e-8)
