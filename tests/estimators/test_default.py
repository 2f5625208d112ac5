"""`Classifier` and `Regressor` on data as users hold it."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import wych
from tests.estimators.public import plain_stream

PAYMENTS = wych.streams.transactions(1500, drifts=())
FORMS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas categories": lambda table: table.to_pandas(strings_to_categorical=True),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "polars": pl.from_arrow,
    "dicts": lambda table: table.to_pylist(),
    "reordered": lambda table: table.select(table.column_names[::-1]),
}


@pytest.fixture(scope="module")
def fitted():
    return wych.Classifier().fit(PAYMENTS.X, PAYMENTS.y)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_kind_of_frame_gives_the_same_model(fitted, form):
    model = wych.Classifier().fit(form(PAYMENTS.X), PAYMENTS.y)
    np.testing.assert_array_equal(model.predict_proba(form(PAYMENTS.X)), fitted.predict_proba(PAYMENTS.X))


def test_names_and_positions_may_be_mixed(fitted):
    frame = PAYMENTS.X.to_pandas()
    np.testing.assert_array_equal(fitted.predict_proba(frame.to_numpy()), fitted.predict_proba(frame))
    unnamed = wych.Classifier().fit(frame.to_numpy(), PAYMENTS.y)
    np.testing.assert_array_equal(unnamed.predict_proba(frame), unnamed.predict_proba(frame.to_numpy()))
    from_one = frame.set_axis([f"x{n}" for n in range(1, 7)], axis=1)
    np.testing.assert_array_equal(unnamed.predict_proba(from_one), unnamed.predict_proba(frame))
    assert not hasattr(unnamed, "feature_names_in_")


def test_a_frame_with_none_of_the_columns_is_refused(fitted):
    with pytest.raises(wych.DataError, match=r"none of the model's columns.*'Amount'.*'amount'"):
        fitted.predict(pd.DataFrame({"Amount": [3.0]}))


@pytest.mark.parametrize(
    "labels",
    [(False, True), (0, 1), (-1, 1), ("0", "1"), (0.0, 1.0), (-1, 2**63 + 1), ("+", "-")],
    ids=str,
)
@pytest.mark.parametrize("learn", [wych.Classifier.fit, wych.Classifier.partial_fit])
def test_labels_keep_their_type(learn, labels, tmp_path):
    rows, sides = plain_stream(300)
    wych.save(learn(wych.Classifier(), rows, [labels[side == "hi"] for side in sides]), tmp_path / "m")
    model, corners = wych.load(tmp_path / "m"), [{"a": 0.1, "b": 0.9}, {"a": 0.9, "b": 0.1}]
    assert repr(tuple(model.predict(corners).tolist())) == repr(labels)
    assert repr(tuple(map(model.predict_one, corners))) == repr(labels)


@pytest.mark.parametrize("column", [pd.Series, pl.Series, tuple, lambda y: pd.Series(y, dtype="category")])
def test_targets_may_be_any_kind_of_column(fitted, column):
    model = wych.Classifier().fit(PAYMENTS.X, column(PAYMENTS.y.tolist()))
    assert (model.predict(PAYMENTS.X) == fitted.predict(PAYMENTS.X)).all()


def test_units_and_offsets_do_not_matter():
    stream = wych.streams.friedman(1500, drifts=())
    X, y = np.array(stream.X), stream.y
    scaled = X * np.logspace(-6, 6, 10) + np.logspace(-3, 9, 10)
    plain = wych.Regressor().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
    model = wych.Regressor().fit(scaled[:1000], 1e6 * y[:1000] - 1e9)
    assert model.score(scaled[1000:], 1e6 * y[1000:] - 1e9) == pytest.approx(plain, abs=0.01)
    assert plain > 0.8


def test_fit_refuses_a_missing_target_that_partial_fit_skips():
    rows, labels = plain_stream(100)
    labels[40] = None
    with pytest.raises(wych.DataError, match="row 40: the target is missing"):
        wych.Classifier().fit(rows, labels)
    assert wych.Classifier().partial_fit(rows, labels).classes_.tolist() == ["hi", "lo"]


@pytest.mark.parametrize("kind", [wych.Classifier, wych.Regressor])
def test_rows_without_targets_leave_a_model_unfitted(kind):
    with pytest.raises(NotFittedError):
        kind().partial_fit([[1.0]], [None]).predict([[1.0]])


def test_declared_classes_have_a_column_from_the_start():
    model = wych.Classifier().partial_fit([[1.0]], [2], classes=np.arange(4))
    assert model.predict_proba([[1.0]]).tolist() == [[0, 0, 1, 0]]
    assert model.fit([[1.0]], [2]).classes_.tolist() == [2]


@pytest.mark.parametrize(("X", "shop", "leak"), [(pd.DataFrame, "shop", "leak"), (np.array, 0, 1)])
def test_columns_can_be_ignored_or_read_as_categories(X, shop, leak):
    frame = pd.DataFrame({"shop": np.arange(300) % 7, "leak": np.arange(300) % 2})
    result = wych.evaluate(wych.Classifier(categorical=[shop], ignore=[leak]), X(frame), frame["leak"])
    assert [column["role"] for column in result.columns] == ["category", "ignored"]
    assert result.target == "leak"


def test_importances_and_explanations_point_at_the_columns_that_decide():
    model = wych.Classifier().fit(PAYMENTS.X[:1200], PAYMENTS.y[:1200])
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert set(model.feature_names_in_[model.feature_importances_.argsort()[-2:]]) == {"amount", "channel"}
    explanation = model.explain_one({**PAYMENTS.X.to_pylist()[0], "amount": 90.0, "channel": "online"})
    assert explanation.prediction == "fraud"
    assert set(list(explanation.support)[:2]) == {"amount", "channel"}
    assert "amount" in " ".join(explanation.reasons) and len(explanation.reasons) <= 3
    row, label = explanation.neighbours[0]
    assert (row["channel"], label) == ("online", "fraud")
    assert all(row in PAYMENTS.X.to_pylist() for row, _ in explanation.neighbours)


@pytest.mark.parametrize("params", [{"preset": "quick"}, {"class_weight": "even"}, {"threads": 0}], ids=str)
def test_bad_parameters_are_refused_by_name(params):
    with pytest.raises(wych.UsageError, match=next(iter(params))):
        wych.Classifier(**params).fit(*plain_stream(10))


def test_a_misspelt_class_weight_is_refused_but_a_fold_may_lack_a_class():
    X, y = plain_stream(50)
    with pytest.raises(wych.UsageError, match="names 'Hi', which y lacks"):
        wych.Classifier(class_weight={"Hi": 5}).fit(X, y)
    assert wych.Classifier(class_weight={"hi": 5, "lo": 1, "rare": 9}).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("learn", [wych.Classifier.fit, wych.evaluate])
def test_a_misspelt_column_is_refused_and_not_left_in(learn):
    with pytest.raises(wych.UsageError, match=r"no column 'chanel'.*'channel'"):
        learn(wych.Classifier(ignore=["chanel"]), PAYMENTS.X, PAYMENTS.y)


def test_an_empty_batch_is_no_event(fitted):
    model = wych.Classifier().partial_fit([], []).partial_fit([[1.0]], ["ok"]).partial_fit([], [])
    assert model.n_features_in_ == 1
    assert fitted.predict_proba([]).shape == fitted.predict_proba(PAYMENTS.X[:0]).shape == (0, 3)


@pytest.mark.parametrize("names", ["amount", ["amount"], np.array(["amount"]), pd.Index(["amount"])])
def test_column_names_may_come_in_any_container(names, tmp_path):
    wych.save(wych.Classifier(ignore=names).fit(PAYMENTS.X[:200], PAYMENTS.y[:200]), tmp_path / "m")
    assert wych.load(tmp_path / "m").feature_importances_[0] == 0


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [(iter([[1]]), [0], "X is a list_iterator"), ([[1]], "status", "no column named 'status'")],
)
def test_what_is_not_a_table_or_a_column_is_named(X, y, message):
    with pytest.raises(wych.DataError, match=message):
        wych.evaluate(wych.Classifier(), X, y)


def test_dates_are_labels_too():
    days = [date(2027, 1, 1 + (side == "hi")) for side in plain_stream(300)[1]]
    model = wych.Classifier().fit(plain_stream(300)[0], days)
    assert model.predict([{"a": 0.9, "b": 0.1}]).tolist() == [date(2027, 1, 2)]


def test_quantiles_hold_their_levels_and_change_at_once():
    stream = wych.streams.friedman(4000, drifts=())
    model = wych.Regressor(quantiles=(0.1, 0.9)).partial_fit(stream.X[:3000], stream.y[:3000])
    for levels in [(0.1, 0.9), (0.25, 0.5, 0.75)]:
        quantiles = model.set_params(quantiles=levels).predict_quantiles(stream.X[3000:])
        assert (stream.y[3000:, None] <= quantiles).mean(axis=0) == pytest.approx(levels, abs=0.07)
    with pytest.raises(wych.UsageError, match="name the levels"):
        model.set_params(quantiles=()).predict_quantiles(stream.X)


def test_a_misspelt_key_is_refused():
    stream = wych.streams.transactions(50)
    with pytest.raises(wych.UsageError, match="no column 'chanel'"):
        wych.Classifier(keys=["merchant+chanel"]).fit(stream.X, stream.y)


@pytest.mark.parametrize(("aim", "expected"), [("mean", 25), ("median", 0)])
def test_the_aim_chooses_between_the_mean_and_the_median(aim, expected):
    random = np.random.default_rng(0)
    X, y = random.random((4000, 2)), 100.0 * (random.random(4000) < 0.25)
    assert wych.Regressor(aim=aim).partial_fit(X, y).predict(X).mean() == pytest.approx(expected, abs=7)
