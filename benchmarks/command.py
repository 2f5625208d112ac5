"""The command's start-up, memory and cost of checkpoints."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timed_command import measure, print_table, stream


def figures(folder):
    run = "run", stream("covertype"), "--target", "target", "--json"
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    yield "first run ever", f"{measure(*run, '--limit', 1000, **cache).wall:.1f} s", "≤ 45 s"
    yield "`wych --help`", f"{min(measure('--help').wall for _ in range(5)):.2f} s", "≤ 0.3 s"
    warm = min(measure(*run, "--limit", 1000, **cache).wall for _ in range(3))
    yield "`wych run` on 1,000 rows", f"{warm:.2f} s", "≤ 1.5 s"

    small, large = (measure(*run, "--limit", rows, **cache).megabytes for rows in (25_000, 250_000))
    yield "peak memory, 250,000 rows of covertype", f"{large:.0f} MB", "≤ 500 MB"
    yield "the same ÷ that at 25,000 rows", f"{large / small:.2f}", "≤ 1.1"

    rows = np.random.default_rng(0).random((8, 5_000_000), np.float32)
    table = pa.table({"id": np.arange(rows.shape[1]), **{f"x{n}": column for n, column in enumerate(rows)}})
    labels = rows[0] > rows[1]
    pq.write_table(
        table.append_column("y", pa.array(labels)).slice(0, 2_000_000), long := folder / "long.parquet"
    )
    run = "run", long, "--target", "y", "--json", "--predictions", folder / "predictions.csv"
    plain = measure(*run, **cache).summary["seconds"]
    saving = measure(*run, "--checkpoint", folder / "checkpoints", **cache).summary["seconds"]
    yield "cost of checkpoints, 2 million rows", f"{saving / plain - 1:.1%}", "≤ 5%"
    run = *run, "--model", "majority"
    overhead = 1e6 / measure(*run).summary["rows_per_second"]
    yield "a row without the model: reading, monitors, metrics and CSV output", f"{overhead:.2f} µs", ""

    pq.write_table(table.append_column("y", pa.array(labels, mask=np.arange(len(labels)) >= 5000)), long)
    run = "run", long, "--target", "y", "--id", "id", "--preset", "fast", "--limit"
    small, large = (measure(*run, rows, **cache).megabytes for rows in (1_500_000, 5_000_000))
    yield (
        "peak memory, 1.5 and 5 million rows whose labels never come",
        f"{small:.0f} and {large:.0f} MB",
        "flat",
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print_table(figures(Path(folder)))
