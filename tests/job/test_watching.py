"""A job as a monitor: beside another model, and against a fixed table."""

import numpy as np
import pytest

import wych
from wych.persist.saving import from_bytes, to_bytes

RNG = np.random.default_rng(0)
A, B, CHANCE = RNG.normal(size=6000), RNG.normal(size=6000), RNG.random(6000)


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
