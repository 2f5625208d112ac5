"""What all of the papers' estimators must do."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

import wych
from wych.models.build import learner_class, parameters_of

SMALL = {"n_hidden": 40, "n_members": 3}
NAMES = [name for name, home in wych._HOMES.items() if home.startswith("wych.estimators.papers")]
STREAMING = [name for name in NAMES if hasattr(getattr(wych, name), "partial_fit")]


def small(name):
    estimator = getattr(wych, name)()
    return estimator.set_params(**{key: SMALL[key] for key in SMALL.keys() & estimator.get_params().keys()})


def raw_table(estimator, n_rows=1500):
    """Far-off units, gaps, a wild cell, a constant, and a category that matters."""
    rng = np.random.default_rng(0)
    a, b, shop = *rng.random((2, n_rows)), rng.choice(["north", "south"], n_rows)
    amounts = a - b + 0.5 * (shop == "north")
    X = pd.DataFrame({"a": 1e9 + 1e6 * a, "b": 1e-6 * b, "shop": shop, "constant": 0.1})
    X.loc[5::50, "b"], X.loc[0, "a"] = np.nan, 1e308
    return X, np.where(amounts > 0.25, "high", "low") if is_classifier(estimator) else 1e6 + 1e3 * amounts


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(STREAMING)))
def test_in_a_table_a_weight_is_a_repeated_row(name):
    X, y = raw_table(model := small(name), 100)
    repeats = np.repeat(np.arange(100), weights := np.arange(100) % 3)
    weighted, repeated = clone(model).fit(X, y, weights), model.fit(X.iloc[repeats], y[repeats])
    scores = "decision_function" if is_classifier(model) else "predict"
    np.testing.assert_allclose(getattr(weighted, scores)(X), getattr(repeated, scores)(X))


@pytest.mark.parametrize("name", NAMES)
def test_learns_raw_columns_and_survives_saving(name, tmp_path):
    X, y = raw_table(model := small(name))
    model.fit(X[:1200], y[:1200])
    assert model.score(X[1200:], y[1200:]) > 0.9
    wych.save(model, tmp_path / "model.wych")
    for twin in (wych.load(tmp_path / "model.wych"), copy.deepcopy(model)):
        np.testing.assert_array_equal(twin.predict(X[X.columns[::-1]]), model.predict(X))


@pytest.mark.parametrize("name", STREAMING)
def test_defaults_are_those_of_the_command(name):
    estimator = getattr(wych, name)()
    command = parameters_of(learner_class(estimator._model_name, estimator._task))
    assert estimator.get_params() == command | {"random_state": 0}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("wrong", [-1, "many", float("nan"), [3]])
def test_bad_parameters_are_named(name, wrong):
    for key in small(name).get_params().keys() - {"random_state", "device"}:
        with pytest.raises(wych.UsageError, match=key):
            small(name).set_params(**{key: wrong}).fit([[0.0], [1.0]], [0, 1])


@pytest.mark.parametrize("name", NAMES)
def test_a_table_with_nothing_to_go_by_gives_one_answer(name):
    X = np.c_[np.full(30, np.nan), np.ones(30)]
    for columns in (X, X[:, :1]):
        predicted = small(name).fit(columns, np.arange(30) % 3 // 2).predict(columns)
        assert np.ptp(predicted) < 1e-12
        assert 0 <= predicted[0] <= 1


def test_listed_classes_may_be_numpy_s(tmp_path):
    X, y = np.arange(30.0)[:, None], np.arange(30) // 10
    model = wych.ELMClassifier(n_hidden=10).prepare(X[:20], y[:20], classes=np.unique(y))
    wych.save(model.solve(*model.sums(X, y)), tmp_path / "model.wych")
    assert model.predict(X).dtype == y.dtype
    assert wych.load(tmp_path / "model.wych").classes_.tolist() == [0, 1, 2]


def test_a_weight_that_is_no_number_is_refused_with_its_row():
    with pytest.raises(wych.DataError, match="row 1: expected a number, found 'heavy'"):
        wych.ELMRegressor().fit([[1], [2]], [1, 2], sample_weight=[1, "heavy"])
