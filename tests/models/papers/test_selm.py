import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC, LinearSVR

import wych
from wych.columns.frames import as_table
from wych.models.papers.selm import MAX_KERNEL_ROWS, SampleELM, hinge, solve_dual, squared_insensitive

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 4))
AMOUNTS = X @ [1, -2, 0.5, 0] + RNG.normal(size=120)
GAPPY = np.where(RNG.random(X.shape) < 0.3, np.nan, X)
LIBLINEAR = {"fit_intercept": False, "tol": 1e-10, "max_iter": 1_000_000, "random_state": 0}


@pytest.mark.parametrize("as_kernel", [False, True])
@pytest.mark.parametrize(
    ("dual", "oracle"),
    [
        (hinge(np.sign(AMOUNTS), np.full(120, 0.5)), LinearSVC(loss="hinge", C=0.5, **LIBLINEAR)),
        (
            squared_insensitive(AMOUNTS, np.full(120, 0.5), 0.3),
            LinearSVR(loss="squared_epsilon_insensitive", C=0.25, epsilon=0.3, **LIBLINEAR),
        ),
        (squared_insensitive(AMOUNTS, np.full(120, 0.5), 0.0), Ridge(alpha=2, fit_intercept=False)),
    ],
)
def test_the_solver_equals_liblinear_and_ridge(dual, oracle, as_kernel):
    solution = solve_dual(X @ X.T if as_kernel else X, as_kernel, dual, np.zeros(120), tolerance=1e-9)
    np.testing.assert_allclose(solution @ X, oracle.fit(X, dual.targets).coef_.ravel(), atol=1e-6)


def test_a_share_is_the_length_of_the_weights_that_a_row_has():
    model = SampleELM()
    model.coefficients = np.c_[[3.0, 4.0]]
    np.testing.assert_allclose(model.shares(np.array([[1, 0], [1, 1], [0, 0]], bool)), [[0.6], [1], [1e-3]])


def test_the_linear_kernel_equals_the_primal():
    """The polynomial kernel of degree 1 is the linear one with its bias."""
    primal = wych.SampleELMRegressor(rounds=2).fit(GAPPY, AMOUNTS)
    kernel = wych.SampleELMRegressor(rounds=2, kernel="poly", degree=1, gamma=1).fit(GAPPY, AMOUNTS)
    assert primal.rounds_ == kernel.rounds_ == 2
    dual = kernel._model.support.T @ kernel._model.coefficients, kernel._model.coefficients.sum(keepdims=True)
    np.testing.assert_allclose(np.vstack(dual), primal._model.coefficients, atol=0.002)


def test_the_gaussian_share_follows_its_formula():
    model = wych.SampleELMClassifier(kernel="rbf", gamma=0.3).fit(GAPPY, AMOUNTS > 0)._model
    z, c, mask = model.support, model.coefficients[:, 0], np.array([True, False, True, False])
    norms = (z * z).sum(axis=1)
    kept, whole = (c @ np.exp(0.3 * (2 * (z * m) @ z.T - norms - norms[:, None])) @ c for m in (mask, 1))
    assert model.shares(mask[None]).item() == pytest.approx(np.sqrt(kept / whole))


def test_nothing_missing_takes_one_round():
    assert wych.SampleELMClassifier(rounds=5).fit(X, AMOUNTS > 0).rounds_ == 1


def test_one_round_is_zero_fill_and_a_second_rescales_the_rows():
    fitted = [wych.SampleELMClassifier(rounds=n).fit(GAPPY, AMOUNTS > 0) for n in (1, 2)]
    first, second = (estimator._model for estimator in fitted)
    used = ~np.isnan(GAPPY).all(axis=1)
    typed = fitted[0]._columns.peek(as_table(GAPPY[used]))
    rows, masks = first._inputs(typed)
    for model, shares in ((first, 1), (second, first.shares(masks))):
        expected = LinearSVC(loss="hinge", **LIBLINEAR).fit(rows / shares, AMOUNTS[used] > 0).coef_.T
        np.testing.assert_allclose(model.coefficients, expected, atol=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_kernel_learns_a_curve_through_gaps(kernel):
    y = np.digitize(X[:, 0] ** 2, [0.3, 1.3])
    twins = np.where(np.isnan(GAPPY), np.nan, X[:, :1])
    assert wych.SampleELMClassifier(kernel=kernel, rounds=2, C=10).fit(twins, y).score(twins, y) > 0.75


def test_an_empty_row_gets_the_mean():
    model = wych.SampleELMRegressor().fit(GAPPY, AMOUNTS)
    assert model.predict(np.full((1, 4), np.nan)) == pytest.approx(AMOUNTS.mean())


def test_too_many_rows_for_a_kernel_are_refused():
    with pytest.raises(wych.UsageError, match="kernel='linear'"):
        wych.SampleELMRegressor(kernel="rbf").fit(rows := RNG.random((MAX_KERNEL_ROWS + 1, 1)), rows[:, 0])
