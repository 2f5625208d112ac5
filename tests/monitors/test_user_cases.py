"""Faults that users of other drift detectors have reported, through the default model."""

import numpy as np
import pyarrow as pa

import wych
from tests.monitors.stubs import blobs, of_kind


def comparison(n_rows, seed, flipped):
    a, b = np.random.default_rng(seed).random((2, n_rows))
    return pa.table({"a": a, "b": b}), np.where((a > b) ^ flipped, "hi", "lo")


def test_one_change_raises_one_alarm():
    X, y = comparison(2000, 0, np.arange(2000) >= 1000)
    result = wych.evaluate(wych.Classifier(), X, y)
    (drift,) = of_kind(result.events, "drift")
    assert 1000 <= drift["row"] <= 1200
    assert np.mean(np.array(result.answers.predictions)[-500:] == y[-500:]) > 0.9


def test_noisy_but_stable_streams_seldom_raise_any():
    streams = (
        comparison(5000, seed, np.random.default_rng(100 + seed).random(5000) < 0.1) for seed in range(20)
    )
    assert sum(bool(wych.evaluate(wych.Classifier(), X, y).events) for X, y in streams) <= 2


def test_identical_rows_and_a_series_of_zeros_raise_none():
    result = wych.evaluate(wych.Classifier(), np.ones((1000, 2)), ["same"] * 1000)
    assert result.events == []
    assert np.isfinite(result.answers.novelty).all()
    assert wych.DriftDetector().update_many(np.zeros(100_000)) == []


def test_columns_and_a_class_that_come_late():
    X, y = blobs(6000, [4000])
    rows = [
        dict(zip("abcdef", values[: 5 if row < 2000 else 6], strict=False)) for row, values in enumerate(X)
    ]
    result = wych.evaluate(wych.Classifier(), rows, y, delay=500)
    assert [event["columns"] for event in of_kind(result.events, "schema")] == [["f"]]
    (named,) = of_kind(result.events, "class_named")
    assert (named["label"], named["new"]) == (3, True)
    after = np.flatnonzero(y == 3)
    assert np.mean(np.array(result.answers.predictions)[after[after > named["row"]][:20]] == 3) > 0.9
