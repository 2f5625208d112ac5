"""What every estimator that learns row by row must do."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor

import wych
from tests.estimators.public import STREAM_ESTIMATORS, loop, outputs, plain_stream
from wych.persist.saving import to_bytes

QUERIES = plain_stream(50, seed=1)[0]


@pytest.fixture(params=STREAM_ESTIMATORS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def stream(kind):
    return plain_stream(1300, amounts=is_regressor(kind()))


@pytest.fixture
def twin(kind, stream):
    """The outputs after the undisturbed stream."""
    return outputs(kind().partial_fit(*stream), QUERIES)


def test_the_first_answer_is_none_and_the_second_is_the_only_target(kind, stream):
    model, (rows, targets) = kind(), stream
    assert model.predict_one(rows[0]) is None
    assert model.learn_one(rows[0], targets[0]) is None
    assert model.predict_one(rows[0]) == pytest.approx(targets[0])


@pytest.mark.parametrize("size", [1, 7, 500])
def test_chunks_make_no_difference(kind, stream, twin, size):
    model, (rows, targets) = kind(), stream
    for start in range(0, len(rows), size):
        model.partial_fit(rows[start : start + size], targets[start : start + size])
    np.testing.assert_array_equal(outputs(model, QUERIES), twin)


def test_stray_predictions_and_the_order_of_keys_make_no_difference(kind, stream, twin):
    model = kind()
    for row, (x, y) in enumerate(zip(*stream, strict=True)):
        model.learn_one(x if row % 3 else dict(reversed(x.items())), y)
        if row % 100 == 0:
            model.predict([{"a": 1e9, "unknown": "word"}])
            model.predict_one({"b": "word", "unknown": 3})
    np.testing.assert_array_equal(outputs(model, QUERIES), twin)


def test_predict_treats_each_row_on_its_own(kind, stream):
    model = kind().partial_fit(*stream)
    singly = np.concatenate([outputs(model, [x]) for x in reversed(QUERIES)])[::-1]
    np.testing.assert_allclose(singly, outputs(model, QUERIES), atol=1e-6)


def test_input_is_neither_changed_nor_kept(kind, stream):
    X, y = np.array([[x["a"], x["b"]] for x in stream[0]]), np.array(stream[1])
    X_given, y_given, x_given = X.copy(), y.copy(), {"x0": 0.2, "x1": 0.3}
    model, other = kind().partial_fit(X_given, y_given), kind().partial_fit(X, y)
    model.learn_one(x_given, y[0])
    other.learn_one(dict(x_given), y[0])
    assert (X_given == X).all() and (y_given == y).all() and x_given == {"x0": 0.2, "x1": 0.3}
    X_given[:], y_given[:], x_given["x0"] = 7, y[0], 7
    np.testing.assert_equal(model.snapshot(), other.snapshot())


def through_a_file(model, folder):
    wych.save(model, folder / "model.wych")
    return wych.load(folder / "model.wych")


@pytest.mark.parametrize(
    "carry",
    [
        through_a_file,
        lambda model, _: pickle.loads(pickle.dumps(model)),
        lambda model, _: copy.deepcopy(model),
    ],
    ids=["file", "pickle", "deepcopy"],
)
def test_a_copy_goes_on_as_if_it_had_never_stopped(kind, stream, twin, carry, tmp_path):
    model, (rows, targets) = kind(), stream
    for start, stop in [(0, 3), (3, 720), (720, None)]:
        original, model = model, carry(model, tmp_path)
        original.partial_fit(rows[:9], targets[9:18])  # The two must share nothing.
        model.partial_fit(rows[start:stop], targets[start:stop])
    assert type(model) is kind
    np.testing.assert_array_equal(outputs(model, QUERIES), twin)


def test_evaluate_answers_as_the_row_methods_do(kind, stream):
    evaluated = wych.evaluate(kind(), *stream).predictions
    assert evaluated == pytest.approx(loop(kind(), *stream), abs=1e-6)


def test_gaps_a_constant_column_and_a_late_class(kind):
    model = kind()
    rows, targets = plain_stream(3000, amounts=is_regressor(model))
    for row, x in enumerate(rows):
        x["constant"] = 0.1
        if row % 20 == 0:
            x["a"] = [None, np.nan, np.inf, -np.inf][row // 20 % 4]
        elif row > 1000 and row % 3 == 0 and is_classifier(model):
            x["a"], x["b"], targets[row] = x["a"] + 3, x["b"] + 3, "new"
    model.partial_fit(rows[:-500], targets[:-500])
    assert np.isfinite(outputs(model, rows)).all()
    assert model.score(rows[-500:], targets[-500:]) > 0.8


def test_a_refused_row_changes_nothing(kind, stream, twin):
    model, (rows, targets) = kind(), stream
    model.partial_fit(rows[:600], targets[:600])
    strange = {"a": 5.0, "late": 1.0}
    for refused in [
        lambda: model.learn_one(strange, targets[0], -1),
        lambda: model.learn_one(strange, ["two", "targets"]),
        lambda: model.learn_one([5.0, 1.0], 77),
        lambda: model.partial_fit([strange] * 2, [77, 78], sample_weight=[1, np.nan]),
        lambda: model.partial_fit([strange] * 2, [77]),
        lambda: model.fit([strange] * 2, [77, None]),
    ]:
        before = copy.deepcopy(model.snapshot())
        with pytest.raises(wych.DataError):
            refused()
        np.testing.assert_equal(model.snapshot(), before)
    np.testing.assert_array_equal(outputs(model.partial_fit(rows[600:], targets[600:]), QUERIES), twin)


@pytest.mark.usefixtures("small_reservoir")
def test_memory_levels_off(kind):
    model = kind()
    stream = (wych.streams.sea if is_classifier(model) else wych.streams.friedman)(80_000, drifts=())
    parts = (slice(start, start + 5000) for start in range(0, 80_000, 5000))
    sizes = [len(to_bytes(model.partial_fit(stream.X[part], stream.y[part]))) for part in parts]
    assert max(sizes[8:]) < 1.1 * max(sizes[:8])
