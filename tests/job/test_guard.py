"""A job stays whole under threads, interrupts and errors."""

import copy
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wych
from tests.job.spy import Spy, labels_in, numbered, spied
from wych.core import guard
from wych.persist.saving import from_bytes, to_bytes

X = np.random.default_rng(0).normal(size=(3000, 3))
Y = (X[:, 0] + X[:, 1] > 0).astype(int)


def interrupted(work, at_call):
    """Send SIGINT at one of the Python calls that `work` makes, and count those."""
    n_calls = 0

    def trace(*_):
        nonlocal n_calls
        n_calls += 1
        if n_calls == at_call:
            signal.raise_signal(signal.SIGINT)

    before, tracer = signal.signal(signal.SIGINT, signal.default_int_handler), sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return n_calls, True
    finally:
        sys.settrace(tracer)
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    return n_calls, False


def test_after_ctrl_c_a_job_has_taken_a_prefix_and_goes_on_as_if_nothing_happened():
    (start := wych.Job(delay=7)).replay(X[:300], Y[:300])
    whole = copy.deepcopy(start)
    copy.deepcopy(start).replay(X[300:], Y[300:])  # Every kernel is loaded before calls are counted.
    n_calls, _ = interrupted(lambda: whole.replay(X[300:], Y[300:]), None)
    stops = set()
    for at_call in np.linspace(1, 0.9 * n_calls, 12).astype(int):
        job = copy.deepcopy(start)
        assert interrupted(lambda job=job: job.replay(X[300:], Y[300:]), at_call)[1]
        stops.add(done := job.n_rows)
        job = from_bytes(to_bytes(job))
        job.replay(X[done:], Y[done:])
        assert job.summary() == whole.summary()
    assert len(stops) > 3


def test_a_second_signal_is_not_held_back_for_long(monkeypatch):
    class Slow:
        _lock, steps = wych.Job()._lock, 0

        @guard.guarded
        def work(self):
            for self.steps in (1, 2, 3):
                signal.raise_signal(signal.SIGINT)

    for patience, steps in ((1e9, 3), (-1, 1)):
        monkeypatch.setattr(guard, "_PATIENCE", patience)
        assert interrupted((slow := Slow()).work, None)[1]
        assert slow.steps == steps


@pytest.mark.parametrize("method", ["process", "reshape"])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_job_outlives_an_error_in_its_model(method, one_by_one, monkeypatch):
    job, usual = spied(), getattr(Spy, method)
    job.learn(numbered(0, 40), ["a"] * 40)

    def fail_once(*arguments):
        monkeypatch.setattr(Spy, method, usual)
        raise MemoryError

    monkeypatch.setattr(Spy, method, fail_once)
    with pytest.raises(MemoryError):
        if one_by_one:
            job.learn_one({"x0": 0.5}, "a" if method == "process" else "b")
        else:
            job.replay(numbered(0, 9), ["b"] * 9)
    job, first = from_bytes(to_bytes(job)), job.n_rows
    job.learn_one({"x0": 0.5}, "a")
    job.replay(numbered(0, 2), ["b", "c"])
    assert labels_in(job)[-3:] == [(first + at, label, first + at) for at, label in enumerate("abc")]


def test_threads_take_turns():
    job, rows = wych.Job(), [dict(zip(("x0", "x1", "x2"), row, strict=True)) for row in X.tolist()]
    job.learn(X[:500], Y[:500])
    expected = job.predict(X).probabilities

    def teach(start):
        for at in range(start, 2500, 2):
            job.predict_one(rows[at])
            job.learn_one(rows[at], int(Y[at]))

    def watch(_):
        for _ in range(5):
            assert pickle.loads(pickle.dumps(job)).n_rows <= from_bytes(to_bytes(job)).n_rows
            job.summary(), job.events, job.predict(X[:99])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            for answers in pool.map(job.predict, [X] * 8):
                np.testing.assert_array_equal(answers.probabilities, expected)
            list(pool.map(lambda task, start: task(start), [teach, teach, watch], [500, 501, 0]))
    finally:
        sys.setswitchinterval(interval)
    assert job.n_rows == 2500
    assert np.mean(job.predict(X[2500:]).predictions == Y[2500:]) > 0.9
