import errno
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import httpx2
import pytest

import wych
from tests.cli.command import plain_records, refusal
from tests.cli.command import wych as command
from tests.serve.service import inside, learn, outside_process, post, state
from wych.errors import DataError
from wych.persist import checkpoints
from wych.persist.checkpoints import list_checkpoints

RECORDS = plain_records()
SIMPLE = {"model": {"model": "majority"}}


def test_kill_9_loses_nothing_acknowledged_and_a_retry_learns_nothing_twice():
    batches, done, job = [RECORDS[start : start + 10] for start in range(0, 2000, 10)], 0, wych.Job()
    job.replay([{"a": r["a"], "b": r["b"]} for r in RECORDS], [r["y"] for r in RECORDS])

    def send(client):
        nonlocal done
        with suppress(httpx2.TransportError):
            for batch in batches[done:]:
                learn(client, batch, f"batch {done}")
                done += 1

    for kill_at in (40, 120, 200):
        with outside_process("--target y --checkpoint-every 0") as client, ThreadPoolExecutor() as pool:
            assert client.get("/summary").json()["rows"] in (10 * done, 10 * done + 10)
            sending = pool.submit(send, client)
            while done < kill_at and not sending.done():
                time.sleep(0.002)
            client.process.kill()
            sending.result()
    with inside() as client:
        assert client.batcher.job.summary() == job.summary()


def test_parallel_clients_and_saves():
    with outside_process("--target y --checkpoint-every 0") as client, ThreadPoolExecutor(4) as pool:
        senders = [
            pool.submit(lambda rows: [learn(client, row) for row in rows], RECORDS[n::4]) for n in range(4)
        ]
        loaded = set()
        while not all(sender.done() for sender in senders):
            post(client, "/predict", {"a": 0.5, "b": 0.2})
            if (newest := list_checkpoints(Path("state"))[-1]) not in loaded:
                assert wych.load(newest.path).n_rows == newest.rows
                loaded.add(newest)
            time.sleep(0.02)
        assert [sender.result() for sender in senders] == [[{"learned": 1}] * 500] * 4
        assert "another process" in refusal("serve --checkpoint state --port 0")
        assert "cannot listen" in refusal(f"serve --checkpoint other --port {client.base_url.port}")
        client.process.terminate()
        assert client.process.wait() == 0
    job = wych.load(list_checkpoints(Path("state"))[-1].path)
    assert len(loaded) > 1 and job.n_rows == 2000 and job.summary()["accuracy"] > 0.95


@pytest.mark.parametrize("completes", [False, True])
def test_requests_are_served_while_a_checkpoint_is_written(monkeypatch, completes):
    write, writing, served = checkpoints.write_atomically, threading.Event(), threading.Event()

    def slowly(path, data):
        writing.set()
        if not (served.wait(20) and completes):
            raise OSError(errno.EIO, "Input/output error")
        write(path, data)

    with inside(kill=True, **SIMPLE) as client:
        learn(client, RECORDS[:3])
        monkeypatch.setattr(checkpoints, "write_atomically", slowly)
        client.batcher.checkpoints._next = 0
        assert writing.wait(20)
        learn(client, RECORDS[3:5])
        before = state(client.batcher.job)
        served.set()
    monkeypatch.setattr(checkpoints, "write_atomically", write)
    assert list_checkpoints(Path("state"))[-1].rows == (3 if completes else 0)
    with inside() as client:
        assert client.batcher.job.n_rows == 5 and state(client.batcher.job) == before


@pytest.mark.parametrize("tear", [lambda line: line[:-1], lambda line: line[:5], lambda line: b"\0" * 99])
def test_a_torn_tail_is_dropped(tear):
    with inside(kill=True, **SIMPLE) as client:
        learn(client, RECORDS[:3])
    journal = Path("state/000001.journal")
    journal.write_bytes(journal.read_bytes() + tear(journal.read_bytes()))
    for rows in (3, 4):
        with inside(kill=True) as client:
            assert client.batcher.job.n_rows == rows
            learn(client, RECORDS[0])


def test_damage_destroys_nothing():
    with inside(**SIMPLE) as client:
        learn(client, RECORDS[:3])
    with inside(kill=True) as client:
        learn(client, RECORDS[0])
        learn(client, RECORDS[1])
    journal = Path("state/000002.journal")
    journal.write_bytes(damaged := (whole := journal.read_bytes()).replace(b'"a"', b'"A"', 1))
    with pytest.raises(DataError, match="row 1: the journal is damaged"), inside():
        pass
    assert journal.read_bytes() == damaged
    journal.write_bytes(whole)
    newest = list_checkpoints(Path("state"))[-1].path
    newest.write_bytes(newest.read_bytes()[:100])
    assert "move it away" in refusal("serve --checkpoint state --port 0")
    newest.unlink()
    with inside() as client:
        assert client.batcher.job.n_rows == 5


@pytest.mark.parametrize("amid_a_checkpoint", [False, True])
def test_a_missing_newest_journal_is_noticed(amid_a_checkpoint):
    with inside(kill=True, **SIMPLE) as client:
        learn(client, RECORDS[:3])
        if amid_a_checkpoint:
            client.batcher.begin_save()
        learn(client, RECORDS[3:5])
    newest = max(Path("state").glob("*.journal"))
    newest.unlink()
    assert f"{newest}: this part of the journal is gone" in refusal("serve --checkpoint state --port 0")
    newest.touch()
    with inside() as client:
        assert client.batcher.job.n_rows == (3 if amid_a_checkpoint else 0)


def test_an_older_journal_loses_only_the_records_that_are_now_refused(caplog):
    with inside(kill=True, **SIMPLE) as client:
        body = json.dumps([*RECORDS[:3], {"y": "hi"}, *RECORDS[3:5]]).encode()
        client.batcher.journal.append(b"[true,[[null,0]]]\t" + body)
    with inside() as client:
        assert client.batcher.job.n_rows == 5 and "{'y': 'hi'}" in caplog.text


def test_a_full_disk_refuses_writes_until_there_is_room(monkeypatch):
    write = os.write

    def until_full(handle, data):
        if os.fstat(handle).st_size >= 1000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(handle, data[:100])

    with inside(kill=True, **SIMPLE) as client:
        learn(client, RECORDS[:3])
        before = state(client.batcher.job)
        with monkeypatch.context() as patch:
            patch.setattr(os, "write", until_full)
            patch.setattr(
                checkpoints, "write_atomically", Mock(side_effect=OSError(errno.ENOSPC, "No space"))
            )
            assert "No space" in post(client, "/learn", RECORDS, "k", 507)["cause"]
            assert client.get("/health").status_code == 503
            assert post(client, "/predict", {"a": 1})["prediction"]
        assert state(client.batcher.job) == before
        assert learn(client, RECORDS, "k") == {"learned": 2000}
        assert client.get("/health").status_code == 200
    with inside() as client:
        assert client.batcher.job.n_rows == 2003


def test_a_failed_flush_undoes_what_was_learned(monkeypatch):
    def fail():
        raise OSError(errno.EIO, "Input/output error")

    with inside(**SIMPLE) as client:
        learn(client, RECORDS[:3])
        before = state(client.batcher.job)
        with monkeypatch.context() as patch:
            patch.setattr(client.batcher.journal, "sync", fail)
            post(client, "/learn", RECORDS, "k", 503)
        assert state(client.batcher.job) == before
        learn(client, RECORDS, "k")
        assert client.batcher.job.n_rows == 2003


@pytest.mark.parametrize("kill", [False, True])
def test_rollback_forgets_bad_labels_for_good(kill):
    with inside() as client:
        learn(client, RECORDS[:300])
        before = state(client.batcher.job)
    with inside(kill=kill) as client:
        learn(client, [record | {"y": "bad"} for record in RECORDS[300:400]], "k")
    command("rollback state")
    with inside(kill=True) as client:
        assert state(client.batcher.job) == before
        learn(client, RECORDS[300:400], "k")
    with inside() as client:
        assert (client.batcher.job.n_rows, set(client.batcher.job.classes)) == (400, {"hi", "lo"})


def test_new_options_apply_after_the_journal_has_been_replayed():
    with inside(kill=True, **SIMPLE) as client:
        learn(client, RECORDS[:3])
    with inside(kill=True, target="status") as client:
        learn(client, {"a": 1, "status": "hi"})
    with inside(target=None) as client:
        assert (client.batcher.job.n_rows, client.batcher.reader.target) == (4, "status")
