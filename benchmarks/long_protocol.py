"""The long streams, and how wych's command is run and any model is scored on them.

Each stream is replayed whole, with its own delay. The rows of the delay, and a further 5% of the
stream, are not scored. Loss is 1 − average precision for two classes, the error rate for more, and
the root mean squared error for amounts.
"""

import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.timed_command import COMMAND, stream

DELAYS = {
    "fraud_handbook": 67_000,
    "flights": 300,
    "hotel_bookings": 1000,
    "gmsc": 1000,
    "houston_crime": 1000,
    "covertype_shuffled": 1000,
    "reuters_topics": 100,
    "grocery_daily": 1142,
    "motor_claims": 1000,
    "movielens": 0,
}
AMOUNTS = ["grocery_daily", "motor_claims", "movielens"]
TEXT = {"reuters_topics": ["title", "body"]}
TIME_TYPES = ["datetime", "datetimetz"]
WARM_UP = 0.05

# Linux counts a parent's memory in its child's peak, so a small process starts the command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""


@dataclass
class LongStream:
    """Rows in order. Only the peers are told which columns are `text`, `codes` and `numbers`."""

    X: pd.DataFrame
    y: np.ndarray  # amounts, or class numbers with the commonest first
    delay: int
    text: list[str]

    @cached_property
    def n_classes(self):
        """0 for amounts."""
        return 0 if self.y.dtype.kind == "f" else int(self.y.max()) + 1

    @property
    def n_warm_up(self):
        return int(WARM_UP * len(self.y))

    @cached_property
    def codes(self):
        """The categories, numbered by first appearance."""
        columns = self.X.drop(columns=self.text).select_dtypes(exclude=["number", "bool", *TIME_TYPES])
        numbered = {name: column.factorize(use_na_sentinel=False)[0] for name, column in columns.items()}
        return pd.DataFrame(numbered, self.X.index)

    @cached_property
    def numbers(self):
        """The numbers, with each time as its hour, weekday and day of the year."""
        times, columns = self.X.select_dtypes(TIME_TYPES), []
        for name, column in self.X.drop(columns=[*self.text, *self.codes]).items():
            if name in times:
                time = column.dt
                columns += [time.hour + time.minute / 60, time.day_of_week, time.day_of_year]
            else:
                columns.append(column)
        return pd.DataFrame(dict(enumerate(columns)), self.X.index, dtype=np.float32)

    def score(self, answers):
        first = self.delay + self.n_warm_up
        return losses(self.y[first:], answers[first:])


def load(name):
    X = pd.read_parquet(stream(name.removesuffix("_shuffled")))
    if name.endswith("_shuffled"):
        X = X.sample(frac=1, random_state=0, ignore_index=True)
    target = X.pop("target")
    y = target.to_numpy(float) if name in AMOUNTS else target.value_counts().index.get_indexer(target)
    return LongStream(X, y, DELAYS[name], TEXT.get(name, []))


def losses(y, answers):
    """`answers` has an amount for each row, or a probability for each row and class."""
    if answers.ndim == 1:
        return {"loss": np.sqrt(np.mean((answers - y) ** 2)), "log_loss": np.nan}
    if answers.shape[1] == 2:
        loss = 1 - average_precision_score(y, answers[:, 1])
    else:
        loss = np.mean(answers.argmax(axis=1) != y)
    of_truth = np.take_along_axis(answers, y[:, None], axis=1)
    return {"loss": loss, "log_loss": -np.log(np.maximum(of_truth, 1e-6)).mean()}


def cost_of(*arguments):
    """The CPU seconds and the peak megabytes of one `wych run` on one thread."""
    command = [*COMMAND, "run", *map(str, arguments), "--threads", "1", "--json"]
    output = subprocess.check_output([sys.executable, "-c", LAUNCHER, *command])
    seconds, megabytes = map(float, output.split())
    return seconds, megabytes


def median_cost(*arguments):
    return sorted(cost_of(*arguments) for _ in range(3))[1]


def run_command(data, *options):
    """wych's figures. It is told the target, the task and the delay. Its speed leaves out start-up."""
    with TemporaryDirectory() as folder:
        rows, predictions = Path(folder, "rows.parquet"), Path(folder, "predictions.parquet")
        data.X.assign(target=data.y).to_parquet(rows, index=False)
        task = ["classification", "--probabilities"] if data.n_classes else ["regression"]
        run = rows, "--target", "target", "--task", *task, "--delay", data.delay, *options
        run += "--predictions", predictions
        start_up, _ = median_cost(*run, "--limit", 10)
        seconds, megabytes = median_cost(*run)  # The slowest run may have had to compile.
        columns = [f"probability_{label}" for label in range(data.n_classes)] or "prediction"
        answers = np.nan_to_num(pd.read_parquet(predictions)[columns].to_numpy(float))
    speed = len(answers) / (seconds - start_up)
    return data.score(answers) | {"rows_per_second": speed, "megabytes": megabytes}
