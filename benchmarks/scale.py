"""Time per row and peak memory of `wych run` on long, wide and many-valued CSV files.

Each case also runs on a quarter of its rows. `--full` takes the long stream to 5 million rows.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timed_command import measure


def numbers(random, n_rows, n_columns=8):
    X = random.random((n_rows, n_columns)).round(3)
    return pl.from_numpy(X).with_columns(y=pl.Series(np.where(X[:, 0] > X[:, 1], "hi", "lo")))


def many_classes(random, n_rows):
    y = random.integers(500, size=n_rows)
    X = np.random.default_rng(0).random((500, 8))[y] + random.normal(0, 0.02, (n_rows, 8))
    return pl.from_numpy(X.round(3)).with_columns(y="class" + pl.Series(y).cast(pl.String))


def many_values(random, n_rows):
    values = pl.Series(random.integers(10**9, size=n_rows)).cast(pl.String)
    return numbers(random, n_rows, 2).with_columns(customer="c" + values)


def cases(full):
    """Each case's number of rows, rows to write at once, maker and options."""
    return {
        "8 columns": (5_000_000 if full else 1_000_000, 100_000, numbers, []),
        "5,000 columns": (20_000, 1_000, lambda random, n_rows: numbers(random, n_rows, 5000), []),
        "500 classes": (80_000, 10_000, many_classes, []),
        "a million categories": (1_000_000, 100_000, many_values, ["--categorical", "customer"]),
    }


def main():
    print(
        "| case | rows | accuracy | µs a row | at a quarter of the rows | peak MB | at a quarter | target |"
    )
    print("|" + "---|" * 8)
    with tempfile.TemporaryDirectory() as folder:
        path, random = Path(folder, "stream.csv"), np.random.default_rng(1)
        for name, (n_rows, step, make, options) in cases("--full" in sys.argv).items():
            with path.open("wb") as file:
                for start in range(0, n_rows, step):
                    make(random, step).write_csv(file, include_header=start == 0)
            command = ["run", path, "--target", "y", "--json", *options]
            _, short_memory, short = measure(*command, "--limit", n_rows // 4)
            _, memory, whole = measure(*command)
            times = " | ".join(f"{1e6 / summary['rows_per_second']:.1f}" for summary in (whole, short))
            print(f"| {name} | {whole['rows']:,} | {whole['accuracy']:.1%} | {times} ", end="")
            print(f"| {memory:.0f} | {short_memory:.0f} | linear time, bounded memory |", flush=True)


if __name__ == "__main__":
    main()
