"""Time `wych serve` at its defaults, from the same machine.

The argument `pauses` measures its longest pause while it learns a million rows. `waiting` measures its memory
and pauses with 5 million waiting rows, across a kill. Either may be followed by another number of rows, and
by options for the service.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np
import pyarrow.parquet as pq

from benchmarks.live import records, request, run_speed, send, serving, summary
from benchmarks.timed_command import print_table, stream


def timed(requests, connections, n_rows):
    with TemporaryDirectory() as folder, serving(folder, "--task", "classification") as server:
        began = time.perf_counter()
        replies = send(server.port, requests, connections)
        seconds = time.perf_counter() - began
        assert len(replies) == len(requests) and summary(server.port)["rows"] == n_rows
    return seconds, np.array([latency for latency, _ in replies.values()])


def single_rows(rows):
    with_rows = [request("/learn", row, key=f"row {n}") for n, row in enumerate(rows)]
    by_id = []
    for n, row in enumerate(rows):
        by_id.append(request("/predict", row | {"id": n, "target": None}))
        if n >= 100:
            by_id.append(request("/learn", {"id": n - 100, "target": rows[n - 100]["target"]}))
    for title, requests in {"/learn with keys": with_rows, "/predict, and /learn by id": by_id}.items():
        seconds, latencies = timed(requests, 16, len(rows))
        title = f"single rows of elec2, 16 connections, {title}"
        yield f"{title}: requests/s", f"{len(requests) / seconds:,.0f}", "≥ 2,000"
        yield f"{title}: p99", f"{np.quantile(latencies, 0.99) * 1e3:.1f} ms", "≤ 25 ms"


def speeds():
    yield from single_rows(records("elec2"))
    for name in ("elec2", "covertype", "kdd99_tenth"):
        rows, usual = records(name), run_speed(name)
        batches = [request("/learn", rows[start : start + 1000]) for start in range(0, len(rows), 1000)]
        speed = len(rows) / timed(batches, 1, len(rows))[0]
        figure = f"{speed / usual:.2f} ({speed:,.0f} against {usual:,.0f} rows/s)"
        yield f"batches of 1,000 of {name}, one connection, as a share of `wych run`", figure, "≥ 0.4"


@contextmanager
def probed(server):
    """Ask for /health every 10 ms meanwhile. Give each reply's seconds, and the event loop's CPU seconds."""
    durations, done = [], Event()

    def clocks():
        ticks = Path(f"/proc/{server.pid}/task/{server.pid}/stat").read_text().split()[13:15]
        return np.array([time.perf_counter(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")])

    def probe():
        with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
            while not done.wait(0.01):
                began = clocks()
                connection.request("GET", "/health")
                connection.getresponse().read()
                durations.append(clocks() - began)

    with ThreadPoolExecutor() as pool:
        probing = pool.submit(probe)
        try:
            yield durations
        finally:
            done.set()
            probing.result()


def longest(durations):
    return "{:,.0f} ms (CPU: {:,.0f} ms)".format(*np.max(durations, axis=0) * 1e3)


def peak_megabytes(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def pauses(n_rows=1_000_000, *options):
    rows = pq.read_table(stream("fraud_handbook"))[: int(n_rows)]
    batches = (
        request("/learn", json.dumps(batch.to_pylist(), default=str).encode())
        for batch in rows.to_batches(500)
    )
    with (
        TemporaryDirectory() as folder,
        serving(folder, *options) as server,
        probed(server) as durations,
    ):
        send(server.port, batches)
        assert summary(server.port)["rows"] == len(rows)
    yield f"longest pause while it learns {len(rows):,} rows", longest(durations), "≤ 250 ms"


def waiting(n_rows=5_000_000, *options):
    """Rows of 10 columns wait 30 days. Then time moves on at the same pace, and each gets its label."""
    n_rows, draw = int(n_rows), np.random.default_rng(0)
    tails = [
        json.dumps(dict(zip("abcdefghij", row, strict=True)))[1:]
        for row in draw.random((1000, 10)).round(4).tolist()
    ]
    step = 29 * 86_400 / n_rows

    def batches(span):
        for first in span:
            records = (f'{{"id":"T{n}","at":{n * step:.2f},{tail}' for n, tail in enumerate(tails, first))
            yield request("/predict", f"[{','.join(records)}]".encode())

    def later():
        for first in range(0, n_rows, 1000):
            at = 30 * 86_400 + (first + 1000) * step
            yield request("/learn", {"id": f"T{min(first + 1000, n_rows - 1)}", "at": at, "target": "fraud"})

    options = "--time", "at", "--label-timeout", "30d", "--default-label", "ok", *options
    half = n_rows // 2000 * 1000
    lives = {
        "the first half": batches(range(0, half, 1000)),
        "the second half, after a kill": batches(range(half, n_rows, 1000)),
        "their labels, after another kill": later(),
    }
    with TemporaryDirectory() as folder:
        for title, requests in lives.items():
            began = time.perf_counter()
            with serving(folder, *options) as server:
                title, start = f"{n_rows:,} waiting rows, {title}", time.perf_counter() - began
                with probed(server) as durations:
                    send(server.port, requests)
                    counts = summary(server.port)["labels"]
                yield f"{title}: start", f"{start:.1f} s", ""
                yield f"{title}: peak memory", f"{peak_megabytes(server):,.0f} MB", "< 1,000 MB"
                yield f"{title}: longest pause", longest(durations), "≤ 250 ms"
    yield "rows left without a label", str(n_rows - counts["joined"] - counts["defaulted"]), "0"


if __name__ == "__main__":
    measure, *arguments = sys.argv[1:] or ["speeds"]
    print_table({"speeds": speeds, "pauses": pauses, "waiting": waiting}[measure](*arguments))
