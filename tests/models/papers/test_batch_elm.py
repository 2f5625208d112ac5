import importlib.util
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel

import wych
from tests.conftest import need
from wych.models.papers.elm.device import Device, TorchDevice
from wych.models.papers.elm.leave_one_out import RIDGES, dual_ridge, primal_ridge


def circles(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, np.digitize(np.hypot(X[:, 0], X[:, 1]) + 0.2 * rng.normal(size=n_rows), [0.9, 1.5])


def signs(y):
    return np.where(y[:, None] == np.unique(y), 1.0, -1.0)


def inputs_of(estimator, X):
    return estimator._model.encoder.encode(X).astype(float)


def hidden_of(estimator, X):
    return expit(estimator._model.nodes[0] + inputs_of(estimator, X) @ estimator._model.nodes[1:])


@pytest.mark.parametrize("nodes", ["data", "uniform"])
@pytest.mark.parametrize("n_rows", [30, 300])
def test_elm_equals_ridge_its_dual_and_the_kernel_of_its_hidden_layer(nodes, n_rows):
    X, y = circles(n_rows)
    weights = np.random.default_rng(1).random(n_rows) + 0.1
    model = wych.ELMClassifier(n_hidden=50, alpha=0.01, nodes=nodes).fit(X, y, weights)
    hidden, scores = hidden_of(model, X), model.decision_function(X)
    primal = Ridge(0.01, fit_intercept=False).fit(hidden, signs(y), weights)
    np.testing.assert_allclose(scores, primal.predict(hidden), atol=1e-8)
    dual = KernelRidge(0.01, kernel="precomputed").fit(hidden @ hidden.T, signs(y), weights)
    np.testing.assert_allclose(scores, dual.predict(hidden @ hidden.T), atol=1e-8)


def test_no_ridge_is_least_squares():
    X, y = circles(300)
    model = wych.ELMClassifier(n_hidden=20, alpha=0).fit(X, y)
    hidden = hidden_of(model, X)
    np.testing.assert_allclose(
        model.decision_function(X), hidden @ np.linalg.lstsq(hidden, signs(y))[0], atol=1e-7
    )


def test_kernel_elm_equals_kernel_ridge():
    X, y = circles(200)
    weights = np.random.default_rng(1).random(200) + 0.1
    model = wych.KernelELMClassifier(alpha=0.1, gamma=0.3).fit(X, y, weights)
    expected = KernelRidge(0.1, kernel="rbf", gamma=0.3).fit(inputs := inputs_of(model, X), signs(y), weights)
    np.testing.assert_allclose(model.decision_function(X), expected.predict(inputs), atol=1e-8)


def test_a_long_table_is_ridge_on_its_kernels_with_the_centres():
    X, y = circles(500)
    model = wych.KernelELMClassifier(alpha=0.1, gamma=0.3, max_centres=40).fit(X, y)
    kernels = rbf_kernel(inputs_of(model, X), model._model.centres.astype(float), 0.3)
    expected = Ridge(0.1, fit_intercept=False).fit(kernels, signs(y)).predict(kernels)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-8)


@pytest.mark.parametrize("noise", [0.01, 0.3, 3])
def test_the_chosen_ridge_has_the_least_leave_one_out_error(noise):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 30))
    targets = rows @ rng.normal(size=(30, 2)) + noise * rng.normal(size=(60, 2))
    best = RidgeCV(RIDGES, fit_intercept=False).fit(rows, targets).alpha_
    assert primal_ridge(np, rows.T @ rows, rows.T @ targets, rows, targets) == best
    assert dual_ridge(np, rows @ rows.T, targets) == best


def test_a_fit_in_parts_equals_the_whole():
    X, y = circles(6000)
    whole = wych.ELMClassifier(n_hidden=40).fit(X, y)
    parted = clone(whole).prepare(X, y)
    with pytest.raises(wych.UsageError, match="not solved"):
        parted.predict(X)
    parts = [parted.sums(X[rows], y[rows]) for rows in (y == 0, y != 0)]
    parted.solve(*map(sum, zip(*parts, strict=True)))
    np.testing.assert_allclose(parted.decision_function(X), whole.decision_function(X), atol=1e-6)
    with pytest.raises(wych.DataError, match="class 7 is new"):
        parted.sums(X[:1], [7])


def test_a_weight_of_2_sums_as_a_repeated_row():
    X, y = circles(50)
    model = wych.ELMClassifier(n_hidden=10).prepare(X, y)
    repeated = model.sums(np.r_[X, X[:1]], np.r_[y, y[:1]])
    for weighted, expected in zip(model.sums(X, y, np.r_[2, np.ones(49)]), repeated, strict=True):
        np.testing.assert_allclose(weighted, expected)


def test_a_sorted_column_is_no_row_number():
    years = np.arange(1900, 2000)
    assert wych.ELMRegressor().fit(years[:, None], years).predict([[1950.5]]) == pytest.approx(
        1950.5, abs=0.1
    )


def test_float32_is_used_where_it_holds():
    X, y = circles(40_000)
    quick = wych.ELMClassifier(n_hidden=60).fit(X, y)
    exact = clone(quick).set_params(precision="float64").fit(X, y)
    assert (quick.precision_, exact.precision_) == ("float32", "float64")
    assert np.mean(quick.predict(X) != exact.predict(X)) < 0.001


@pytest.mark.parametrize("alpha", ["auto", 0.01])
def test_float32_is_refused_on_kdd(alpha, outside):
    table = pq.read_table(outside / "data" / "kdd99_tenth.parquet")
    model = wych.ELMClassifier(n_hidden=256, alpha=alpha).fit(table.drop("target"), table["target"])
    assert model.precision_ == "float64"
    assert model.score(table.drop("target"), table["target"].to_numpy()) > 0.997


def test_memory_does_not_grow_with_the_hidden_values_of_all_rows(monkeypatch):
    monkeypatch.setattr(Device, "chunk_cells", 1 << 18)
    peaks = []
    for n_rows in (40_000, 160_000):
        X, y = circles(n_rows)
        tracemalloc.start()
        wych.ELMRegressor(n_hidden=128).fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 120_000 < 64  # Bytes a row. Its hidden values would take 512.


@pytest.fixture
def small_chunks(monkeypatch):
    need(importlib.util.find_spec("torch"), "PyTorch is not installed")
    monkeypatch.setattr(TorchDevice, "chunk_cells", 1 << 16)
    monkeypatch.setattr(TorchDevice, "panel", 16)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "n_rows"),
    [
        (wych.ELMClassifier(n_hidden=50), 3000),
        (wych.ELMClassifier(n_hidden=50), 40_000),
        (wych.ELMRegressor(n_hidden=20, alpha=0), 300),
        (wych.KernelELMClassifier(), 300),
        (wych.KernelELMRegressor(max_centres=50), 3000),
        (wych.OSELMClassifier(n_hidden=50, half_life=500), 3000),
        (wych.OSELMRegressor(n_hidden=50), 3000),
    ],
    ids=repr,
)
def test_pytorch_tensors_give_what_numpy_gives(model, n_rows, tmp_path):
    X, y = circles(n_rows)
    weights = np.random.default_rng(1).random(n_rows) + 0.5
    learn = "partial_fit" if hasattr(model, "partial_fit") else "fit"
    on_numpy, on_torch = clone(model), clone(model).set_params(device="torch:cpu")
    for estimator in (on_numpy, on_torch):
        getattr(estimator, learn)(X, y, sample_weight=weights)
    wych.save(on_torch, tmp_path / "model")
    assert np.mean(abs(wych.load(tmp_path / "model").predict(X) - on_numpy.predict(X))) < 0.001


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("kind", [wych.ELMClassifier, wych.KernelELMClassifier, wych.OSELMClassifier])
@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_an_absent_device_is_named(kind, device):
    with pytest.raises(wych.UsageError, match=f"'{device}' is not available.*device='cpu'"):
        kind(device=device).fit(*circles(20))
