"""Kill `wych run --checkpoint` at random moments (the argument; 40 times), and compare what it ends with."""

import json
import random
import subprocess
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from benchmarks.timed_command import COMMAND, measure, print_table, stream


def arguments(folder, suffix):
    outputs = {"predictions": suffix, "metrics": suffix, "events": "jsonl"}
    files = [part for name, end in outputs.items() for part in (f"--{name}", str(folder / f"{name}.{end}"))]
    return ["run", str(stream("covertype")), "--target", "target", "--delay", "1000", "--json", *files]


def results(folder, summary):
    files = {
        file.name: pq.read_table(file).to_pydict() if file.suffix == ".parquet" else file.read_bytes()
        for file in folder.glob("*.*")
    }
    return files, {name: value for name, value in summary.items() if "second" not in name}


def figures(root, n_kills):
    draw, kills, runs, differing, expected = random.Random(0), 0, 0, 0, {}
    starting = min(measure(*arguments(root, "csv"), "--limit", 1000).wall for _ in range(2))
    for suffix in cycle(("parquet", "csv", "jsonl")):
        if suffix not in expected:
            (folder := root / suffix).mkdir()
            expected[suffix] = results(folder, measure(*arguments(folder, suffix)).summary)
        (folder := root / f"run{runs}").mkdir()
        resuming = [
            *COMMAND,
            *arguments(folder, suffix),
            "--checkpoint",
            folder / "saved",
            "--checkpoint-every",
            "0",
        ]
        while True:
            try:  # The timeout sends SIGKILL.
                lifetime = draw.uniform(0.8 * starting, starting + 1) if kills < n_kills else None
                printed = subprocess.run(
                    resuming, stdout=subprocess.PIPE, check=True, timeout=lifetime
                ).stdout
                break
            except subprocess.TimeoutExpired:
                kills += 1
        runs, differing = runs + 1, differing + (results(folder, json.loads(printed)) != expected[suffix])
        if kills >= n_kills:
            break
    yield f"of {runs} runs killed {kills} times in all, those unlike an unbroken run", str(differing), "0"


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print_table(figures(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 40))
