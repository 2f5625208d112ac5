"""Every estimator is safe from several threads, and whole after an interrupt."""

import copy
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from sklearn.base import is_regressor

import wych
from tests.estimators.public import ESTIMATORS, STREAM_ESTIMATORS, loop, outputs, plain_stream
from wych.persist.saving import from_bytes, to_bytes

QUERIES = plain_stream(200, seed=1)[0]


def for_each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


def together(*tasks):
    """Run tasks in threads that change often, and return their results."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(tasks)) as pool:
            return [future.result() for future in [*map(pool.submit, tasks)]]
    finally:
        sys.setswitchinterval(usual)


def count_calls(work, interrupt_at=None):
    """Count the Python calls that `work` makes, and press Ctrl-C at one of them."""
    count, tracer = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        if (count := count + 1) == interrupt_at:
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(tracer)
        signal.signal(signal.SIGINT, handler)
    return count


@for_each(ESTIMATORS)
def test_answers_beside_fit_are_those_of_the_old_model_or_the_new(kind):
    rows, targets = plain_stream(120, amounts=is_regressor(kind()))
    other = [x | {"c": x["a"] ** 2} for x in rows], [*targets[:100], *[targets[0] * 2] * 20]
    expected = [outputs(kind().fit(*data), QUERIES) for data in [(rows, targets), other]]
    model = kind().fit(rows, targets)

    def ask():
        return [outputs(model, QUERIES) for _ in range(10)]

    _, *answers = together(lambda: [model.fit(*data) for data in [other, (rows, targets), other]], ask, ask)
    for answer in [*answers[0], *answers[1]]:
        assert any(one.shape == answer.shape and np.allclose(one, answer, atol=1e-5) for one in expected)


@for_each(STREAM_ESTIMATORS)
def test_predictions_and_copies_beside_learning_change_nothing(kind):
    rows, targets = plain_stream(1200, amounts=is_regressor(kind()))
    if not is_regressor(kind()):
        targets[100::100] = [f"class {number}" for number in range(11)]
    model, twin = kind().partial_fit(rows[:50], targets[:50]), kind().partial_fit(rows, targets)

    def learn():
        for start in range(50, 1200, 50):
            model.partial_fit(rows[start : start + 50], targets[start : start + 50])

    def copies():
        return [from_bytes(to_bytes(model)), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]

    *_, copied = together(learn, lambda: [outputs(model, QUERIES) for _ in range(10)], copies)
    for one in [model, *copied]:
        done = one._job.n_rows
        if done < len(rows):
            one.partial_fit(rows[done:], targets[done:])
        np.testing.assert_array_equal(outputs(one, QUERIES), outputs(twin, QUERIES))


@for_each(STREAM_ESTIMATORS)
def test_loops_that_start_together_lose_no_row(kind):
    model, (rows, targets) = kind(), plain_stream(600, amounts=is_regressor(kind()))
    together(*(partial(loop, model, rows[start::3], targets[start::3]) for start in range(3)))
    assert model._job.n_rows == 600
    assert model.score(rows, targets) > 0.8


@for_each(STREAM_ESTIMATORS)
def test_an_interrupted_partial_fit_has_learned_its_first_rows(kind):
    rows, targets = plain_stream(700, amounts=is_regressor(kind()))
    trained = kind().partial_fit(rows[:200], targets[:200])
    n_calls = count_calls(partial(copy.deepcopy(trained).partial_fit, rows[200:], targets[200:]))
    expected = outputs(kind().partial_fit(rows, targets), QUERIES)
    for moment in np.linspace(1, n_calls, 8).astype(int):
        model = copy.deepcopy(trained)
        count_calls(partial(model.partial_fit, rows[200:], targets[200:]), moment)
        model = from_bytes(to_bytes(model))
        if (done := model._job.n_rows) < len(rows):
            model.partial_fit(rows[done:], targets[done:])
        np.testing.assert_array_equal(outputs(model, QUERIES), expected)


@for_each(ESTIMATORS)
def test_an_interrupted_fit_leaves_the_old_model(kind):
    rows, targets = plain_stream(100, amounts=is_regressor(kind()))
    model = kind().fit(rows, targets)
    expected, n_calls = outputs(model, QUERIES), count_calls(partial(kind().fit, rows, targets[::-1]))
    for moment in (n_calls // 10, n_calls // 2, n_calls * 3 // 4):
        count_calls(partial(model.fit, rows, targets[::-1]), moment)
        np.testing.assert_array_equal(outputs(model, QUERIES), expected)


@pytest.mark.parametrize("params", [{"threads": 0, "preset": "fast"}, {"threads": 2, "nonsense": 1}])
def test_refused_parameters_change_nothing(params):
    model = wych.Classifier().fit(*plain_stream(50))
    with pytest.raises(ValueError, match=r"threads must|nonsense"):
        model.set_params(**params)
    assert model.get_params() == wych.Classifier().get_params()


@pytest.mark.parametrize("keywords", [{"sample_weight": [-1] * 50}, {"delay": "3d"}])
def test_a_refused_evaluation_changes_nothing(keywords):
    model, stream = wych.Classifier(), plain_stream(50)
    wych.evaluate(model, *stream, delay=3)
    before = copy.deepcopy(model.snapshot())
    with pytest.raises(wych.WychError):
        wych.evaluate(model, *stream, **keywords)
    np.testing.assert_equal(model.snapshot(), before)
