"""What the monitors cost, as a share of the job's speed."""

from time import process_time

import numpy as np
import pyarrow.parquet as pq

import wych
from benchmarks.protocol import STREAMS
from benchmarks.timed_command import stream


def seconds(table, delay, watch):
    job, start = wych.Job(task="classification", delay=delay, watch=watch), process_time()
    job.replay(table.drop_columns("target"), table["target"])
    return process_time() - start


if __name__ == "__main__":
    print("| stream | speed lost, delay 0 | delay 1,000 | target |\n|---|---|---|---|")
    for name in STREAMS:
        table = pq.read_table(stream(name))[:50_000]
        cells = []
        for delay in (0, 1000):
            bare, watched = np.min(
                [[seconds(table, delay, watch) for watch in (False, True)] for _ in range(3)], axis=0
            )
            cells.append(f"{1 - bare / watched:.0%}")
        print(f"| {name} |", " | ".join(cells), "| ≤ 25% |", flush=True)
