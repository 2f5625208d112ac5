import errno
import fcntl
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors

import wych
from tests.job.spy import numbered
from wych.persist import saving
from wych.persist.blobs import Blob
from wych.persist.checkpoints import KEPT, Checkpoints, list_checkpoints


@pytest.fixture
def job():
    job = wych.Job(model="majority")
    job.learn(numbered(0, 3), [True, True, False])
    return job


def test_a_tree_comes_back_whole(tmp_path):
    tree = {
        "turned": np.arange(6.0).reshape(2, 3).T,
        "empty": np.zeros((0, 4), np.int32),
        "$array": {1: "one", "\ud800": [None, True, 2**70, float("inf")]},
        "sha256": "0" * 64,
        "blob": Blob(b"rows on disk"),
        "flags": np.array([True, False]),
    }
    np.testing.assert_equal(saving.decode(bytes(saving.encode(tree))), tree)
    saving.write_atomically(tmp_path / "tree.wych", saving.encode(tree))
    np.testing.assert_equal(saving.read_tree(tmp_path / "tree.wych"), tree)


def test_an_encoded_job_is_written_as_it_was_then():
    job = wych.Job(model="majority", label_timeout="900s", default_label="ok", waiting_mb=0.05)
    job.observe(numbered(0, 2000), times=range(2000))
    encoded, then = saving.encode(saving.describe(job)), saving.to_bytes(job)
    job.label(range(2000), ["fraud"] * 2000)
    job.observe(numbered(0, 5000), times=range(2000, 7000))
    assert bytes(encoded) == then != saving.to_bytes(job)


def test_macos_is_asked_for_a_full_sync(job, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(saving.sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
    wych.save(job, tmp_path / "model.wych")
    assert calls == [51, 51]  # the file and its folder


def test_the_file_is_plain_safetensors_and_labels_keep_their_type(job, tmp_path):
    wych.save(job, tmp_path / "model.wych")
    with safetensors.safe_open(tmp_path / "model.wych", "numpy") as file:
        assert file.metadata()["wych_format"] == "3"
    assert wych.load(tmp_path / "model.wych").predict_one({"x0": 0.0}) is True
    assert [path.name for path in tmp_path.iterdir()] == ["model.wych"]


def test_a_damaged_file_is_refused(job):
    data = saving.to_bytes(job)
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(0, len(data), 37)]
    for damaged in [b"", data[: len(data) // 2], data + b"\0", b"a,b\n1,2\n", *flipped]:
        with pytest.raises(wych.DataError, match=r"damaged|newer"):
            saving.from_bytes(damaged)


def test_a_newer_format_is_refused(job, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(saving, "FORMAT", saving.FORMAT + 1)
        data = saving.to_bytes(job)
    with pytest.raises(wych.DataError, match=r"newer format.*Upgrade wych"):
        saving.from_bytes(data)


def test_contents_that_do_not_fit_are_refused(job):
    tree = saving.describe(job)
    tree["state"]["scores"]["tally"]["sums"] = np.zeros(1)
    overrun = saving.describe(wych.Job.restore(job.snapshot()))
    overrun["state"]["codes"][1] = 99
    for wrong in (tree, overrun, {"kind": "Job", "state": {}}, {"kind": "eval", "state": {}}):
        with pytest.raises(wych.DataError):
            saving.from_bytes(bytes(saving.encode(wrong)))


def test_a_full_disk_destroys_nothing(job, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (path := tmp_path / "model.wych").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(wych.WychError, match="No space left"):
        wych.save(job, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_only_a_plain_file_is_replaced(job, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(wych.UsageError, match="not a plain file"):
        wych.save(job, pipe)
    assert pipe.is_fifo()


def test_checkpoints_reach_far_back(job, tmp_path):
    with Checkpoints(tmp_path) as checkpoints:
        for rows in range(1, 201):
            checkpoints.save({}, {}, rows)
    ages = [200 - checkpoint.rows for checkpoint in list_checkpoints(tmp_path)]
    assert len(ages) == KEPT
    assert ages[-2:] == [1, 0]
    assert any(5 < age < 100 for age in ages)


def test_each_rollback_goes_further_back_and_keeps_the_position(tmp_path):
    with Checkpoints(tmp_path) as checkpoints:
        for step in range(3):
            checkpoints.save({"model": step}, {"offset": step}, step)
        for step in (1, 0):
            checkpoints.rollback()
            assert checkpoints.latest() == {"model": step, "position": {"offset": 2, "rolled_back": True}}
        with pytest.raises(wych.UsageError, match="no earlier checkpoint"):
            checkpoints.rollback()


def test_a_folder_has_one_user_at_a_time(tmp_path: Path):
    with Checkpoints(tmp_path), pytest.raises(wych.WychError, match="another process"), Checkpoints(tmp_path):
        pass
    with Checkpoints(tmp_path) as again:
        assert again.latest() is None
