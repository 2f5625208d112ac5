"""Start the service, in this process or in one of its own."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
from starlette.testclient import TestClient

from tests.cli.command import process
from wych.persist.saving import to_bytes
from wych.runtime.options import LiveOptions, ModelOptions, RecordOptions
from wych.serve.app import make_app
from wych.serve.batcher import RequestBatcher


class Killed(Exception):
    """Leaves `inside` without saving, as a kill would."""


def batcher_of(model=None, target="y", **records):
    records, model = RecordOptions(**records), ModelOptions(**model or {})
    saving = {"checkpoint": Path("state"), "checkpoint_every": 1000, "target": target}
    return RequestBatcher(LiveOptions(**saving, probabilities=True, records=records, model=model))


@contextmanager
def inside(token=None, kill=False, **options):
    """Give a client, with the service's `batcher` as an attribute."""
    with suppress(Killed), batcher_of(**options) as batcher:
        with TestClient(make_app(batcher, token), base_url="http://127.0.0.1:8000") as client:
            client.batcher = batcher
            yield client
        if kill:
            raise Killed


@contextmanager
def outside_process(line):
    """Give a client, with the service's `process` as an attribute."""
    with process(f"serve --checkpoint state --port 0 {line}", stderr=subprocess.PIPE) as server:
        try:
            said = []
            while not (said and said[-1].startswith("Listening")):
                said.append(server.stderr.readline())
                assert said[-1], said
            with httpx2.Client(base_url=said[-1].split()[-1], trust_env=False, timeout=60) as client:
                client.process = server
                yield client
        finally:
            server.kill()


def post(client, path, body, key=None, status=200):
    response = client.post(path, json=body, headers={"Idempotency-Key": key} if key else {})
    assert response.status_code == status, response.text
    return response.json()["error"] if status != 200 else response.json()


def learn(client, body, key=None):
    return {fate: n for fate, n in post(client, "/learn", body, key).items() if n}


def state(job):
    """All of a job's saved file after its header, whose order varies."""
    data = to_bytes(job)
    return data[8 + int.from_bytes(data[:8], "little") :]
