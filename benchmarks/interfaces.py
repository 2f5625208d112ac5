"""The speed of the default model through every local interface, one axis at a time.

    python -m benchmarks.interfaces [--full]

One thread and wall-clock time, without start-up. --full uses ten times the rows, which makes the
long stream a million. Spark is in `benchmarks.spark`, and latency in `benchmarks.row_methods`.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

import wych
from benchmarks.row_methods import loop
from benchmarks.timed_command import COMMAND
from wych.report import render

SCALE = 10 if "--full" in sys.argv else 1
N_KEYS = 4


def streams():
    clouds, usual = partial(wych.streams.rbf, n_features=8, n_classes=2), 20_000 * SCALE
    yield f"{usual:,} rows, 8 columns, 2 classes", clouds(usual)
    yield "1,000 rows", clouds(1000)
    yield f"{5 * usual:,} rows", clouds(5 * usual)
    yield "100 columns", clouds(usual, n_features=100)
    yield f"2,000 columns, {usual // 10:,} rows", clouds(usual // 10, n_features=2000)
    yield "100 classes", clouds(usual, n_classes=100)
    yield "amounts, 10 columns", wych.streams.friedman(usual)


def seconds(work, *arguments):
    start = perf_counter()
    work(*arguments)
    return perf_counter() - start


def command(*arguments, text=None):
    """The seconds that the command reports for itself."""
    arguments = [*COMMAND, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(arguments, input=text, stdout=subprocess.PIPE, check=True).stdout)[
        "seconds"
    ]


def in_chunks(method, size, *columns):
    for start in range(0, len(columns[0]), size):
        method(*(column[start : start + size] for column in columns))


def measure(stream, folder):
    """Return the seconds that the stream takes through each interface, and those to save, load and report."""
    amounts = stream.y.dtype.kind == "f"
    new = wych.Regressor if amounts else wych.Classifier
    X, y, table = np.ascontiguousarray(stream.X), stream.y, stream.table
    plain, keyed, text, saved = (
        folder / name for name in ("in.parquet", "keyed.parquet", "in.csv", "model.wych")
    )
    pq.write_table(table, plain)
    pq.write_table(table.append_column("key", [np.arange(len(y)) % N_KEYS]), keyed)
    pyarrow.csv.write_csv(table, text)
    run = ["--target", stream.target, "--task", "regression" if amounts else "classification", "--threads", 1]
    model = new()
    learning = {
        "command": command("run", plain, *run),
        "command with `--predictions`": command("run", plain, *run, "--predictions", folder / "out.parquet"),
        "pipe of CSV": command("run", "-", *run, text=text.read_bytes()),
        f"`--by`, {N_KEYS} keys": command("run", keyed, *run, "--by", "key"),
        "`evaluate`": seconds(wych.evaluate, model, X, y),
        "`evaluate`, data frame": seconds(wych.evaluate, new(), stream.X.to_pandas(), y),
        "`evaluate`, delay 500": seconds(wych.evaluate, new(), X, y, 500),
        "`partial_fit`, 1,000 rows": seconds(in_chunks, new().partial_fit, 1000, X, y),
    }
    small = {
        f"`partial_fit`, {n} row{'s' * (n > 1)}": seconds(in_chunks, new().partial_fit, n, X, y)
        for n in (32, 1)
    }
    small["`predict_one` and `learn_one`"] = seconds(loop, new(), stream.X.to_pylist(), y.tolist())
    storage = {"save": seconds(wych.save, model, saved), "load": seconds(wych.load, saved)}
    storage["report"] = seconds(render, wych.evaluate(new(), X, y))
    learning["`predict`, 1,000 rows"] = seconds(in_chunks, model.predict, 1000, X)
    learning["`wych predict`"] = command(
        "predict", plain, "--load", saved, "--predictions", folder / "out.parquet"
    )
    small |= {f"`predict`, {n} row{'s' * (n > 1)}": seconds(in_chunks, model.predict, n, X) for n in (32, 1)}
    return learning, small, storage


def main():
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for warm_up in (wych.streams.sea(3000), wych.streams.friedman(3000)):
            measure(warm_up, Path(folder))
        results = {name: (len(stream.y), *measure(stream, Path(folder))) for name, stream in streams()}
    print("Rows a second, and in brackets their ratio to the command's.\n")
    print(f"| interface | {' | '.join(results)} | target |\n{'|---' * (len(results) + 2)}|")
    _, batched, small, storage = next(iter(results.values()))
    for name in batched | small:
        cells = []
        for n_rows, *parts, _ in results.values():
            took = parts[0] | parts[1]
            cells.append(f"{n_rows / took[name]:,.0f} ({took['command'] / took[name]:.2f})")
        print(
            f"| {name} | {' | '.join(cells)} | {'≥ 0.5' if name in batched and name != 'command' else ''} |"
        )
    for name in storage:
        cells = [f"{1000 * result[-1][name]:,.0f} ms" for result in results.values()]
        print(f"| {name} | {' | '.join(cells)} | |")


if __name__ == "__main__":
    main()
