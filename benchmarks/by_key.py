"""`wych run --by`: its gain from a second core, and its cost for many keys (the argument; 10,000)."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timed_command import measure, print_table


def run(folder, n_keys, rows_a_key, threads):
    columns = np.random.default_rng(0).random((8, n_keys * rows_a_key))
    table = {f"x{n}": column for n, column in enumerate(columns)}
    table |= {"key": np.arange(n_keys * rows_a_key) % n_keys, "y": columns[0] > columns[1]}
    pq.write_table(pa.table(table), file := folder / "keys.parquet")
    outputs = "--predictions", folder / "predictions.parquet", "--json"
    return measure("run", file, "--target", "y", "--by", "key", "--threads", threads, *outputs)


def figures(folder, n_keys):
    run(folder, 2, 5000, 1)  # compiles
    one, two = (run(folder, 16, 50_000, threads).summary["rows_per_second"] for threads in (1, 2))
    yield "16 keys of 50,000 rows, one core", f"{one:,.0f} rows/s", ""
    yield "two cores ÷ one", f"{two / one:.2f}", "≥ 1.7"
    many = run(folder, n_keys, 100, 2)
    yield (
        f"{n_keys:,} keys of 100 rows, peak memory of all processes",
        f"{many.megabytes:,.0f} MB",
        "≤ 2,000 MB",
    )
    yield "the same, on two cores", f"{many.summary['rows_per_second']:,.0f} rows/s", "≥ 20,000"
    many = run(folder, n_keys, 100, 1)
    yield "the same, on one core", f"{many.summary['rows_per_second']:,.0f} rows/s", ""


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print_table(figures(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 10_000))
