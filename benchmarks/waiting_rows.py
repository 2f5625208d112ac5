"""Let millions of rows wait for a complaint, across a restart, and measure memory and checkpoints.

python benchmarks/waiting_rows.py [--rows 5000000] [--front command|service]

The rows have 10 columns and come within the timeout. The process then restarts, 1% of the rows get a
complaint, and one late row ends every wait. Peak memory is read as Linux reports it.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx2
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

DAY, START = 86_400, 1_700_000_000
WYCH = [sys.executable, "-m", "wych"]
RECIPE = "--target y --id id --time ts --label-timeout 30d --default-label ok --checkpoint state"


def blocks(n_rows: int, size: int) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield rows that span 29 days, and the complaints about them."""
    rng = np.random.default_rng(0)
    for start in range(0, n_rows, size):
        rows = np.arange(start, min(start + size, n_rows))
        x = rng.normal(size=(10, len(rows))).round(3)
        table = pa.table(
            {"id": [f"T{row}" for row in rows.tolist()], "ts": START + rows * (29 * DAY) // n_rows}
            | {f"x{at}": column for at, column in enumerate(x)}
        )
        ids = table["id"].filter(rng.random(len(rows)) < 1 / (1 + np.exp(5.6 - 1.5 * x[0])))
        yield table, pa.table({"id": ids, "ts": [START + 29 * DAY] * len(ids), "y": ["fraud"] * len(ids)})


def last_row() -> dict[str, object]:
    return {"id": "last", "ts": START + 60 * DAY} | {f"x{at}": 0.0 for at in range(10)}


def wait_for(process: subprocess.Popen, what: str) -> None:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    newest = max(Path("state").glob("*-rows-*.wych"))
    peak, seconds, size = usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime, newest.stat().st_size
    print(f"{what}: peak memory {peak / 1e6:.0f} MB, {seconds:.0f} s of CPU, checkpoint {size / 1e6:.0f} MB")


def through_the_command(n_rows: int) -> dict:
    complaints = []
    with pq.ParquetWriter("rows.parquet", next(blocks(1, 1))[0].schema) as writer:
        for rows, labels in blocks(n_rows, 100_000):
            writer.write_table(rows)
            complaints.append(labels)
        writer.write_table(pa.Table.from_pylist([last_row()]))
    pq.write_table(pa.concat_tables(complaints), "complaints.parquet")
    line = [*WYCH, *f"run rows.parquet --labels complaints.parquet {RECIPE} --json".split()]
    for what, more in (("waiting", ["--limit", str(n_rows)]), ("restarted", [])):
        with Path("summary.json").open("w") as out:
            wait_for(subprocess.Popen([*line, *more], stdout=out), what)
    return json.loads(Path("summary.json").read_text())


@contextlib.contextmanager
def service(what: str) -> Iterator[httpx2.Client]:
    argv = [*WYCH, *f"serve --port 0 --task classification {RECIPE}".split()]
    server = subprocess.Popen(argv, stderr=subprocess.PIPE, text=True)
    try:
        address = next(line for line in server.stderr if line.startswith("Listening")).split()[-1]
        with httpx2.Client(base_url=address, trust_env=False, timeout=None) as client:
            yield client
    finally:
        server.terminate()
        wait_for(server, what)


def post(client: httpx2.Client, path: str, records: object) -> float:
    body, started = msgspec.json.encode(records), time.perf_counter()
    client.post(path, content=body, headers={"Content-Type": "application/json"}).raise_for_status()
    return time.perf_counter() - started


def through_the_service(n_rows: int) -> dict:
    complaints, waits = [], []
    with service("waiting") as client:
        for rows, labels in blocks(n_rows, 5000):
            waits.append(post(client, "/predict", rows.to_pylist()))
            complaints.append(labels.to_pylist())
    print(f"5,000 rows a request: median {np.median(waits):.2f} s, slowest {max(waits):.2f} s")
    with service("restarted") as client:
        for labels in filter(None, complaints):
            post(client, "/learn", labels)
        post(client, "/predict", last_row())
        return client.get("/summary").json()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--front", choices=["command", "service"], default="command")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        summary = (through_the_command if options.front == "command" else through_the_service)(options.rows)
    counts = summary["labels"]
    print(f"{counts['joined'] + counts['defaulted']:,} of {options.rows:,} rows got a label: {counts}")


if __name__ == "__main__":
    main()
