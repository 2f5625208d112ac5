"""The cost of typing a row, and what is lost where codes come as integers.

python -m benchmarks.columns speed
python -m benchmarks.columns codes [ROWS [STREAM ...]]
"""

import sys
from time import process_time

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.metrics import average_precision_score

import wych
from benchmarks.timed_command import print_table, stream
from wych.columns.frames import as_table
from wych.columns.schema import SchemaInferrer

# Each stream's delay and task.
STREAMS = {
    "fraud_handbook": (67_000, "classification"),
    "flights": (300, "classification"),
    "movielens": (0, "regression"),
    "grocery_daily": (1142, "regression"),
}
BATCH = 8000


def speed():
    for name in [*STREAMS, "reuters_topics"]:
        table = pq.read_table(stream(name)).drop_columns("target")
        columns, rows = SchemaInferrer(), table[:2000].to_pylist()
        SchemaInferrer().observe(as_table(rows))  # compiles
        start = process_time()
        for first in range(0, len(table), BATCH):
            columns.observe(as_table(table[first : first + BATCH]))
        middle = process_time()
        for row in rows:
            columns.peek_one(row)
        yield f"{name}, a row of a table", f"{(middle - start) / len(table) * 1e6:.2f} µs", ""
        yield f"{name}, one dict", f"{(process_time() - middle) / len(rows) * 1e6:.1f} µs", ""


def loss(X, y, delay, task):
    """The RMSE, or 1 - average precision, after the delay and a further 5% of the rows."""
    answers = wych.Job(task=task, delay=delay, watch=False).replay(X, y)
    first = delay + len(y) // 20
    if task == "regression":
        return np.sqrt(np.mean((answers.amount - y)[first:] ** 2))
    return 1 - average_precision_score(y[first:], answers.probabilities[first:, answers.classes.index(1)])


def codes(n_rows, names):
    for name in names or STREAMS:
        X = pd.read_parquet(stream(name))[:n_rows]
        y = X.pop("target").to_numpy()
        digits = [key for key in X.select_dtypes("str") if X[key].str.fullmatch(r"\d+").all()]
        as_integers = X.astype(dict.fromkeys(digits, int))
        unnamed = as_integers.rename(columns={key: f"c{at}" for at, key in enumerate(digits)})
        strings = loss(X, y, *STREAMS[name])
        for how, other in ("their own", as_integers), ("meaningless", unnamed):
            ratio = loss(other, y, *STREAMS[name]) / strings
            yield f"{name}, integers under {how} names ÷ strings", f"{ratio:.3f}", "≤ 1.03"


if __name__ == "__main__":
    n_rows = int(sys.argv[2]) if sys.argv[2:] else None
    print_table(codes(n_rows, sys.argv[3:]) if sys.argv[1:2] == ["codes"] else speed())
