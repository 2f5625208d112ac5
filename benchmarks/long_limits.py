"""The default model on long streams, away from their protocol.

    python -m benchmarks.long_limits [PART [ROWS]]

split    `fit` and `predict` on a random 80/20 split, beside LightGBM and a random forest
memory   the command's peak memory on fraud_handbook, and on five times its rows
keys     the command's peak memory with 10 million distinct keys
latency  `predict_one` with key history

For the service's longest pause, run `python -m benchmarks.serve pauses`.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

import wych
from benchmarks.long import show
from benchmarks.long_peers import Boosting
from benchmarks.long_protocol import DELAYS, cost_of, load, losses
from benchmarks.timed_command import stream


def split(n_rows=None):
    lines = {}
    for name in "covertype_shuffled", "gmsc", "hotel_bookings":
        data = load(name)
        rows = np.random.default_rng(0).permutation(len(data.y))[:n_rows]
        train, test = np.split(rows, [len(rows) * 4 // 5])
        X, y = np.c_[data.codes, data.numbers].astype(np.float32), data.y[train]
        ours = wych.Classifier().fit(data.X.iloc[train], y)
        boosting = Boosting(data.codes.shape[1], data.n_classes)
        boosting.count_trees(X[train], y, most=1000)
        answers = {
            "wych": ours.predict_proba(data.X.iloc[test]),
            "LightGBM": boosting.fit_predict(X[train], y, X[test]),
            "random forest": RandomForestClassifier(random_state=0).fit(X[train], y).predict_proba(X[test]),
        }
        line = {model: losses(data.y[test], each)["loss"] for model, each in answers.items()}
        line["÷ the better"] = line["wych"] / min(line["LightGBM"], line["random forest"])
        lines[name.removesuffix("_shuffled")] = line
    show("Loss on a random fifth of the rows, after a fit on the rest.", lines)


def peak_megabytes(frames, *options):
    """The command's peak memory on a file of these frames, one after another."""
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    with TemporaryDirectory() as folder:
        path, first = Path(folder, "rows.parquet"), next(tables)
        with pq.ParquetWriter(path, first.schema) as file:
            file.write_table(first)
            for table in tables:
                file.write_table(table)
        return cost_of(path, "--target", "target", *options)[1]


def memory(n_rows=None):
    """The longer stream repeats the rows at later times."""
    rows = pd.read_parquet(stream("fraud_handbook"))[:n_rows]
    name, times = next(rows.select_dtypes("datetime").items())
    span = (times.max() - times.min()).ceil("7D")
    for n_rounds in 1, 5:
        rounds = (rows.assign(**{name: times + span * turn}) for turn in range(n_rounds))
        peak = peak_megabytes(rounds, "--delay", DELAYS["fraud_handbook"])
        print(f"Peak memory on {n_rounds * len(rows):,} rows of fraud_handbook: {peak:,.0f} MB", flush=True)


def keys(n_keys=10_000_000):
    """Each card pays once, and every second one pays again within about 100,000 rows."""
    random = np.random.default_rng(0)

    def payments(cards):
        cards = random.permutation(np.r_[cards, cards[::2]])
        amounts = random.lognormal(3, 1, len(cards)).round(2)
        labels = np.where((cards % 50 == 0) | (amounts > 200), "fraud", "ok")
        return pd.DataFrame({"card": "C" + pd.Series(cards).astype(str), "amount": amounts, "target": labels})

    frames = map(payments, np.array_split(np.arange(n_keys), n_keys // 70_000 + 1))
    peak = peak_megabytes(frames, "--categorical", "card", "--keys", "card")
    print(f"Peak memory with {n_keys:,} distinct keys: {peak:,.0f} MB")


def latency(n_rows=200_000):
    """The last tenth of the rows are timed, each between a label and the next."""
    table = pq.read_table(stream("fraud_handbook"))[:n_rows]
    X, y, first = table.drop("target"), table["target"].to_pylist(), n_rows * 9 // 10
    model, nanoseconds = wych.Classifier().partial_fit(X[:first], y[:first]), []
    for x, label in zip(X[first:].to_pylist(), y[first:], strict=True):
        start = time.perf_counter_ns()
        model.predict_one(x)
        nanoseconds.append(time.perf_counter_ns() - start)
        model.learn_one(x, label)
    median, tail = np.percentile(nanoseconds, [50, 99]) / 1000
    print(f"predict_one on fraud_handbook: p50 {median:.1f} µs, p99 {tail:.1f} µs")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (split, memory, keys, latency)}
    with threadpool_limits(1):
        for part in sys.argv[1:2] or parts:
            parts[part](*map(int, sys.argv[2:]))
