"""Time `wych serve` at its defaults, from the same machine. The argument `memory` measures that."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.live import records, request, run_speed, send, serving, summary
from benchmarks.timed_command import print_table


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


def memory():
    """Five million rows with ids and no labels. The stream buffer and the window of ids fill early on."""
    rows = records("elec2")
    tails = [json.dumps(row | {"target": None})[1:].encode() for row in rows[5000:10_000]]

    def batch(first):
        return request(
            "/predict", b"[%b]" % b",".join(b'{"id":%d,%b' % pair for pair in enumerate(tails, first))
        )

    with TemporaryDirectory() as folder, serving(folder) as server:
        send(server.port, [request("/learn", rows[:5000])])
        for million in range(5):
            for first in range(million * 10**6, (million + 1) * 10**6, len(tails)):
                assert send(server.port, [batch(first)])
            peak = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
            yield (
                f"peak memory after {million + 1} million rows without labels",
                f"{peak / 1e6:,.0f} MB",
                "flat",
            )


if __name__ == "__main__":
    print_table(memory() if sys.argv[1:] == ["memory"] else speeds())
