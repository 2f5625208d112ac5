"""Faults that users have met in other stream learners."""

import copy

import numpy as np
import pytest

import wych
from tests.estimators.public import loop, plain_stream
from wych.persist.saving import from_bytes, to_bytes

QUERIES = plain_stream(200, seed=1)[0]


def hits(predictions, labels):
    return np.array(predictions, object) == np.array(labels, object)


@pytest.fixture(scope="module")
def undisturbed():
    """The accuracy over the last 500 rows of the plain stream."""
    rows, labels = plain_stream()
    return hits(loop(wych.Classifier(), rows, labels), labels)[-500:].mean()


def test_an_unseen_column_changes_no_answer_and_is_then_learned():
    model = wych.Classifier().partial_fit(*plain_stream())
    x = {"a": 0.52, "b": 0.5}
    assert model.predict_proba_one({**x, "z": 4}) == model.predict_proba_one(x)
    z = np.random.default_rng(2).random(2000)
    rows = [{**x, "z": value} for x, value in zip(plain_stream(seed=1)[0], z.tolist(), strict=True)]
    labels = np.where(z > 0.5, "hi", "lo").tolist()
    assert hits(loop(model, rows, labels), labels)[-500:].mean() > 0.9
    assert model.feature_names_in_.tolist() == ["a", "b", "z"]


def test_a_column_may_vanish_for_a_while(undisturbed):
    model, (rows, labels) = wych.Classifier(), plain_stream()
    rows[800:900] = [{"a": x["a"]} for x in rows[800:900]]
    rows[1000] = {}
    assert hits(loop(model, rows, labels), labels)[-500:].mean() > undisturbed - 0.03
    assert model.predict_proba_one({"a": 0.4}) == model.predict_proba_one({"a": 0.4, "b": None})
    assert sum(model.predict_proba_one({}).values()) == pytest.approx(1)


def test_a_class_may_come_after_the_first_fit():
    model, (rows, labels) = wych.Classifier().partial_fit(*plain_stream()), plain_stream(1000, seed=1)
    for row in range(0, 1000, 3):
        rows[row], labels[row] = {name: 2.9 + value / 5 for name, value in rows[row].items()}, "new"
    right = hits(loop(model, rows, labels), labels)[-500:]
    assert min(right[np.array(labels[-500:]) == label].mean() for label in ("hi", "lo", "new")) > 0.85


def test_probabilities_follow_the_classes_as_they_come():
    model, X = wych.Classifier(), np.random.default_rng(0).random((30, 2))
    for step, (label, classes) in enumerate([(900, [900]), (-2, [-2, 900]), (5, [-2, 5, 900])]):
        model.partial_fit(X + 3 * step, [label] * 30)
        probabilities = model.predict_proba(X + 3 * step)
        assert model.classes_.tolist() == classes
        assert probabilities.shape == (30, len(classes))
        assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(X + 3 * step)).all()
    assert model.predict([[0.5, 0.5], [3.5, 3.5], [6.5, 6.5]]).tolist() == [900, -2, 5]


def test_batches_of_one_row_learn(undisturbed):
    model, (rows, labels) = wych.Classifier(), plain_stream()
    X = np.array([[x["a"], x["b"]] for x in rows])
    assert model.partial_fit(X[:1], labels[:1]).predict_proba(X[1:3]).tolist() == [[1.0], [1.0]]
    predictions = []
    for row in range(1, len(X)):
        predictions += model.predict(X[row : row + 1]).tolist()
        model.partial_fit(X[row : row + 1], labels[row : row + 1])
    assert hits(predictions[-500:], labels[-500:]).mean() > undisturbed - 0.03


def test_rows_of_weight_zero_leave_no_trace():
    rows, labels = plain_stream()
    labels[1000:] = ["hi" if label == "lo" else "lo" for label in labels[1000:]]
    twin, model = wych.Classifier().partial_fit(rows, labels), wych.Classifier()
    model.partial_fit(rows[:500], labels[:500])
    model.partial_fit([{"a": 1e6, "b": 0.5}] * 50, ["wrong"] * 50, sample_weight=np.zeros(50))
    model.learn_one({"a": 1e6, "b": 0.5}, "lo", sample_weight=0)
    model.partial_fit(rows[500:], labels[500:])
    np.testing.assert_array_equal(model.predict_proba(QUERIES), twin.predict_proba(QUERIES))
    assert model.events_ == twin.events_
    assert "drift" in {event["kind"] for event in twin.events_}


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
@pytest.mark.parametrize("learn", [wych.Classifier.fit, wych.Classifier.partial_fit, wych.evaluate])
def test_invalid_weights_are_refused_by_row(learn, weight):
    with pytest.raises(wych.DataError, match=r"row 2.*weight"):
        learn(wych.Classifier(), *plain_stream(4), sample_weight=[1, 1, weight, 1])


@pytest.mark.parametrize("favour", ["sample_weight", {1: 49}, "balanced"], ids=str)
def test_weights_raise_the_recall_of_a_rare_class(favour):
    random = np.random.default_rng(0)
    y = (random.random(6000) < 0.02).astype(int)
    X = random.normal(y[:, None], 1, (6000, 2))

    def recall(class_weight=None, **options):
        result = wych.evaluate(wych.Classifier(class_weight=class_weight), X, y, **options)
        return hits(result.predictions, y)[y == 1].mean()

    favoured = recall(sample_weight=1 + 48 * y) if favour == "sample_weight" else recall(favour)
    assert favoured > recall() + 0.2


@pytest.mark.parametrize("size", [1, 7, 2000])
def test_amounts_in_chunks_equal_a_loop(size):
    rows, amounts = plain_stream(amounts=True)
    looped, model = wych.Regressor(), wych.Regressor()
    loop(looped, rows, amounts)
    for start in range(0, len(rows), size):
        model.partial_fit(rows[start : start + size], amounts[start : start + size])
    np.testing.assert_array_equal(model.predict(QUERIES), looped.predict(QUERIES))


@pytest.mark.usefixtures("small_reservoir", "early_trees")
def test_a_long_run_of_swaps_stays_small_and_quick_to_recover():
    X, model = np.random.default_rng(0).random((100_000, 2)), wych.Classifier()
    y = (X[:, 0] > X[:, 1]) ^ (np.arange(len(X)) // 2000 % 2 == 1)
    predictions, sizes = [], []
    for part in np.split(np.arange(len(X)), 20):
        predictions += wych.evaluate(model, X[part], y[part]).predictions
        sizes.append(len(to_bytes(model)))
    assert np.median(sizes[10:]) < 1.2 * np.median(sizes[:10]) and max(sizes) < 8e6  # Trees come and go.
    accuracies = hits(predictions, y).reshape(-1, 2000).mean(axis=1)
    assert accuracies[-10:].mean() > accuracies[1] - 0.03
    for carried in (copy.deepcopy(model), from_bytes(to_bytes(model))):
        np.testing.assert_array_equal(carried.predict_proba(X[:99]), model.predict_proba(X[:99]))
