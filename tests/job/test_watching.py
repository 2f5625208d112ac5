"""A job as a monitor: beside another model, and against a fixed table."""

import numpy as np
import pytest

import wych
from wych.persist.saving import from_bytes, to_bytes
from wych.report import render

RNG = np.random.default_rng(0)
A, B, CHANCE = RNG.normal(size=6000), RNG.normal(size=6000), RNG.random(6000)
RISK = 1 / (1 + np.exp(4 - A))


def in_parts(job, rows, y, size):
    for start in range(0, len(rows["a"]), size):
        part = slice(start, start + size)
        job.replay({name: cells[part] for name, cells in rows.items()}, y if y is None else y[part])
        job = from_bytes(to_bytes(job))
    return job


def test_a_rise_in_the_baselines_error_is_an_event():
    y = (A > 0).astype(int)
    rows = {"a": A, "theirs": np.where(np.where(np.arange(6000) < 3000, 0.05, 0.5) > CHANCE, 1 - y, y)}
    job = in_parts(wych.Job(model="majority", baseline="theirs", delay=9), rows, y, 6000)
    (event,) = [event for event in job.events if event.get("source") == "baseline"]
    assert 3000 < event["row"] < 3300
    assert in_parts(wych.Job(model="majority", baseline="theirs", delay=9), rows, y, 770).events == job.events


def test_a_baseline_of_a_rare_class_that_dies_is_an_event():
    risk = np.where(np.arange(6000) < 3000, RISK, 0)
    rows, y = {"a": A, "theirs": risk}, (RISK > CHANCE).astype(int)
    job = in_parts(wych.Job(model="majority", baseline="theirs"), rows, y, 6000)
    (event,) = [event for event in job.events if event["columns"] == ["theirs"]]
    assert (event["change"], event["onset"]) == ("constant", pytest.approx(3000, abs=64))
    assert in_parts(wych.Job(model="majority", baseline="theirs"), rows, y, 770).events == job.events


def beside(theirs):
    job = wych.Job(baseline="theirs")
    job.replay({"a": A, "theirs": theirs}, (RISK > CHANCE).astype(int))
    return job


@pytest.mark.parametrize(
    "theirs", [100 * RISK, 5 * RISK, (1000 * RISK).round(), np.where(RISK > 0.1, "decline", "approve")]
)
def test_a_baseline_on_another_scale_or_in_other_words_is_not_compared(theirs):
    job = beside(theirs)
    assert job.summary()["baseline"]["share"] == 0
    assert set(job.summary()["baselines"]["theirs"].values()) == {None}
    assert "so it was not compared" in render(job.result())


@pytest.mark.parametrize("stray", ["timeout", -1])
def test_a_stray_among_a_baselines_values_counts_as_empty(stray):
    with_strays, with_gaps = (
        beside([mark if row % 100 == 99 else risk for row, risk in enumerate(RISK.tolist())]).summary()
        for mark in (stray, None)
    )
    assert with_strays["baselines"] == with_gaps["baselines"]
    assert with_strays["baseline"]["unreadable"] == pytest.approx(0.01, abs=1e-4)


def test_a_report_without_labels_describes_no_model():
    job = wych.Job()
    job.replay({"a": A, "card": (CHANCE * 500).astype(int).astype(str)}, None)
    assert job.result().history_keys and "rely on" not in render(job.result())


def test_a_stream_without_labels_is_compared_with_its_reference():
    rows, job = {"a": A[3000:], "b": B[3000:] + 2}, wych.Job()
    before = to_bytes(job)
    with pytest.raises(wych.DataError, match="too few"):
        job.set_reference({"a": A[:5]})
    assert to_bytes(job) == before
    job.set_reference({"a": A[:3000], "b": B[:3000]})
    job = in_parts(job, rows, None, 1000)
    (event,) = job.events
    assert [column["rows"] for column in job.columns.describe()] == [3000, 3000]
    assert "`b`" in event["message"] and "`a`" not in event["message"]
    assert "labels" not in job.summary() and len(job.snapshot()["pending"]["rows"]) == 0
    assert in_parts(wych.Job(), rows, None, 3000).events == []


def test_a_saved_job_gains_the_monitors_that_it_lacks():
    job = wych.Job(model="majority")
    job.replay({"a": A[:500]}, A[:500] > 0)
    tree = job.snapshot()
    kinds = [monitor["kind"] for monitor in tree["stages"]["monitors"]]
    tree["stages"]["monitors"] = []
    job = wych.Job.restore(tree)
    job.replay({"a": np.r_[A[500:3000], A[3000:] + 5]}, A[500:] > 0)
    assert [monitor["kind"] for monitor in job.snapshot()["stages"]["monitors"]] == kinds
    assert any("`a`" in event["message"] for event in job.events)


def test_the_sample_of_predictions_does_not_keep_step_with_a_panel():
    job, products = wych.Job(task="regression", model="no-change"), np.arange(40_000) % 8
    job.replay({"product": products}, products * 1.0)
    shares = np.bincount(job.result().residuals[:, 0].astype(int)) / len(job.result().residuals)
    assert shares == pytest.approx(np.full(8, 1 / 8), abs=0.04)


def test_a_store_that_closes_is_named_and_not_taken_for_the_whole_stream():
    rng, rows = np.random.default_rng(0), np.arange(9600)
    store, product = rows // 8 % 6, rows % 8
    sold = rng.poisson(np.array([0.2, 1, 3, 8, 20, 50, 0.5, 5])[product] * (1 + 0.3 * store))
    sold[(rows >= 4800) & (store == 5)] = 0
    job = wych.Job(task="regression", delay=48)
    job.replay({"store": np.char.add("S", store.astype(str)), "product": product}, sold)
    messages = [event["message"] for event in job.events]
    assert "where `store` is `S5`, the target is typically 0" in messages[-1]
    assert not any("; the target is typically 0" in message for message in messages)
