"""`predict_one` and `learn_one` on dicts: latency, speed beside River, and error when labels lag.

    python -m benchmarks.row_methods [latency] [speed] [lag] [--full]

One thread, on the first 20,000 rows of each stream, or 50,000 with --full. Speeds are in CPU time.
"""

import sys
import time
from statistics import geometric_mean

import numpy as np
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

import wych
from benchmarks.protocol import STREAMS
from benchmarks.timed_command import stream

N_ROWS = 50_000 if "--full" in sys.argv else 20_000
DELAY = 1000


def load(name, n_rows=N_ROWS):
    table = pq.read_table(stream(name))[:n_rows]
    return table.drop("target"), table["target"].to_pylist()


def loop(model, rows, labels, delay=0):
    """Predict each row, and learn the label of the one `delay` before it, if it has a label."""
    predictions = []
    for row, x in enumerate(rows):
        predictions.append(model.predict_one(x))
        if delay <= row < len(labels) + delay:
            model.learn_one(rows[row - delay], labels[row - delay])
    return predictions


def rows_per_second(model, rows, labels):
    start = time.process_time()
    loop(model, rows, labels)
    return len(rows) / (time.process_time() - start)


def latency():
    X, labels = load("elec2", 50_000)
    model, nanoseconds = wych.Classifier(), []
    for x, label in zip(X.to_pylist(), labels, strict=True):
        start = time.perf_counter_ns()
        model.predict_one(x)
        nanoseconds.append(time.perf_counter_ns() - start)
        model.learn_one(x, label)
    median, tail = np.percentile(nanoseconds, [50, 99]) / 1000
    print("| `predict_one` on elec2 | µs | target |\n|---|---|---|")
    print(f"| p50 | {median:.1f} | ≤ 40 |\n| p99 | {tail:.1f} | ≤ 200 |")


def speed():
    from river.forest import ARFClassifier

    print("| stream | wych, rows/s | River's ARF, rows/s | ratio |\n|---|---|---|---|")
    ratios = []
    for name in STREAMS:
        X, labels = load(name)
        rows, text = X.to_pylist(), [field.name for field in X.schema if "string" in str(field.type)]
        ours = rows_per_second(wych.Classifier(), rows, labels)
        peer = rows_per_second(ARFClassifier(seed=0, nominal_attributes=text), rows, labels)
        ratios.append(ours / peer)
        print(f"| {name} | {ours:,.0f} | {peer:,.0f} | {ratios[-1]:.1f} |", flush=True)
    print(f"| geometric mean | | | {geometric_mean(ratios):.1f} (target ≥ 6) |")


def lag():
    print("The loop's error ÷ the command's.\n")
    print(f"| stream | labels {DELAY:,} late | labels stop at 80% |\n|---|---|---|")
    ratios = []
    for name in STREAMS:
        X, labels = load(name)
        rows, truth, stop = X.to_pylist(), np.array(labels, object), len(labels) * 4 // 5
        pair = []
        for known, delay, first in [(labels, DELAY, DELAY + 1), (labels[:stop], 0, stop)]:
            result = wych.evaluate(wych.Classifier(), X, known + [None] * (len(X) - len(known)), delay)
            looped, evaluated = (
                np.sum(np.array(predictions, object)[first:] != truth[first:]) + 1  # Never 0.
                for predictions in (loop(wych.Classifier(), rows, known, delay), result.predictions)
            )
            pair.append(looped / evaluated)
        ratios.append(pair)
        print(f"| {name} | {pair[0]:.2f} | {pair[1]:.2f} |", flush=True)
    late, stopped = map(geometric_mean, zip(*ratios, strict=True))
    print(f"| geometric mean | {late:.2f} (target ≤ 1.1) | {stopped:.2f} (target ≤ 1.1) |")


if __name__ == "__main__":
    warm_up = wych.streams.transactions(5000)
    loop(wych.Classifier(), warm_up.X.to_pylist(), warm_up.y.tolist())
    parts = [latency, speed, lag]
    with threadpool_limits(1):
        for part in [part for part in parts if part.__name__ in sys.argv] or parts:
            part()
            print()
