"""What the monitors cost, in CPU time and as a share of the job's speed. The arguments choose streams."""

import sys
from time import process_time

import numpy as np

import wych
from benchmarks.events import load
from benchmarks.long_protocol import AMOUNTS, DELAYS
from benchmarks.protocol import N_ROWS, STREAMS

N_LONG_ROWS = 200_000


def microseconds(name, table, delay, watch):
    task = "regression" if name in AMOUNTS else "classification"
    job, start = wych.Job(task=task, delay=delay, watch=watch), process_time()
    job.replay(table.drop_columns("target"), table["target"])
    return 1e6 * (process_time() - start) / len(table)


if __name__ == "__main__":
    print("| stream | columns | delay | µs a row without | µs a row added | speed lost | target |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name in sys.argv[1:] or [*STREAMS, *DELAYS]:
        table = load(name)[: N_LONG_ROWS if name in DELAYS else N_ROWS]
        for delay in [DELAYS[name]] if name in DELAYS else [0, 1000]:
            runs = [[microseconds(name, table, delay, watch) for watch in (False, True)] for _ in range(3)]
            bare, watched = np.min(runs, axis=0)
            costs = f"{bare:.1f} | {watched - bare:.1f} | {1 - bare / watched:.0%}"
            print(f"| {name} | {table.num_columns - 1} | {delay} | {costs} | ≤ 20% |", flush=True)
