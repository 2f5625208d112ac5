"""The report's size and time for a long stream (the argument; 5,000,000 rows), and for a crowded one."""

import pickle
import subprocess
import sys

import wych
from benchmarks.timed_command import print_table
from tests.report.results import case

# A new process pays for importing the report and compiling its templates, as the command does.
RENDER = """
import pickle, sys, time
result = pickle.load(sys.stdin.buffer)
started = time.perf_counter()
from wych.report import render
print(len(render(result).encode()), time.perf_counter() - started)
"""


def long_result(n_rows):
    job = wych.Job(parameters={"preset": "fast"}, delay=200)
    for seed, first in enumerate(range(0, n_rows, 50_000)):
        stream = wych.streams.transactions(min(n_rows - first, 50_000), seed=seed)
        job.replay(stream.X, stream.y, probabilities=False)
    return job.result()


def figures(n_rows):
    long = long_result(n_rows)
    for title, result in {
        f"{n_rows:,} rows, {len(long.events):,} events": long,
        "500 classes, 10,000 columns, 1,000 events, long names": case("crowded"),
    }.items():
        printed = subprocess.check_output([sys.executable, "-c", RENDER], input=pickle.dumps(result))
        size, seconds = map(float, printed.split())
        yield f"{title}: size", f"{size / 1e6:.2f} MB", "< 2 MB"
        yield "the same: time", f"{seconds:.2f} s", "< 3 s"


if __name__ == "__main__":
    print_table(figures(int(sys.argv[1]) if sys.argv[1:] else 5_000_000))
