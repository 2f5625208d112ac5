"""`wych.spark` on two executor processes with a core each, beside one process on one core.

    python -m benchmarks.spark [ROWS]

Wall-clock time, from a Parquet file to a sink that discards, after a run of a tenth the size
that starts the workers. The default is 2,000,000 rows of 8 columns.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import wych
from benchmarks.interfaces import command, seconds
from tests.connect.spark_session import start
from wych.persist.saving import from_bytes, to_bytes

N_ROWS = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
N_CORES, N_KEYS, N_SMALL_KEYS = 2, 64, 500
BY_KEY = {"key": "key", "target": "target", "order_by": "row"}


def write(path, n_rows, n_keys):
    table, rows = wych.streams.rbf(n_rows, n_features=8, n_classes=2).table, np.arange(n_rows)
    table = table.append_column("row", pa.array(rows)).append_column("key", pa.array(rows % n_keys))
    pq.write_table(table, path, row_group_size=-(-n_rows // 8))
    return str(path)


def main(spark, folder):
    spark.conf.set("spark.sql.shuffle.partitions", 4 * N_CORES)

    def drain(frame):
        frame.write.format("noop").mode("overwrite").save()

    def batch(path):
        drain(wych.spark.run_by_key(spark.read.parquet(path), task="classification", **BY_KEY))

    def stream(path):
        frame = wych.spark.run_by_key(spark.readStream.schema(schema).parquet(f"{path}*"), **BY_KEY)
        writer = frame.writeStream.format("noop").option(
            "checkpointLocation", path.replace(".parquet", ".state")
        )
        writer.trigger(availableNow=True).start().awaitTermination()

    warm_up, large = (
        write(folder / "warm-up.parquet", N_ROWS // 10, 8),
        write(folder / "large.parquet", N_ROWS, N_KEYS),
    )
    keyed = write(folder / "keyed.parquet", 100 * N_SMALL_KEYS, N_SMALL_KEYS)
    run = ["--target", "target", "--by", "key", "--threads", 1]
    command("run", warm_up, *run)
    schema, first = spark.read.parquet(warm_up).schema, pq.read_table(large)[:20_000]
    model = wych.Classifier(ignore=["key"]).partial_fit(first.drop("target"), first["target"])
    model.predict(first)
    wych.save(model, folder / "model.wych")
    batch(warm_up)
    stream(warm_up)
    drain(wych.spark.predict(model, spark.read.parquet(warm_up)))

    alone = command("run", large, *run)
    scoring = command(
        "predict", large, "--load", folder / "model.wych", "--predictions", folder / "out.parquet"
    )
    print("| work | one process, rows/s | Spark, rows/s a core | core µs a row | ratio | target |")
    print("|---|---|---|---|---|---|")
    for name, single, took, target in [
        (f"`run_by_key`, {N_KEYS} keys", alone, seconds(batch, large), "≥ 0.6"),
        ("the same as a stream", alone, seconds(stream, large), "≥ 0.6"),
        ("`predict`", scoring, seconds(drain, wych.spark.predict(model, spark.read.parquet(large))), ""),
    ]:
        cost = took * N_CORES
        cells = (
            f"{N_ROWS / single:,.0f} | {N_ROWS / cost:,.0f} | {1e6 * cost / N_ROWS:.1f} | {single / cost:.2f}"
        )
        print(f"| {name} | {cells} | {target} |")

    print("\n| cost of a key | core ms | state, kB |\n|---|---|---|")
    print(f"| its first 100 rows | {1000 * N_CORES * seconds(batch, keyed) / N_SMALL_KEYS:.1f} | |")
    for n_rows in (100, 20_000):
        job = wych.Job()
        job.replay(first.drop(["target", "key"])[:n_rows], first["target"][:n_rows])
        state = to_bytes(job)
        took = min(seconds(lambda state: to_bytes(from_bytes(state)), state) for _ in range(5))
        print(f"| load and save, after {n_rows:,} rows | {1000 * took:.1f} | {len(state) / 1000:,.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, start() as session:
        main(session, Path(name))
