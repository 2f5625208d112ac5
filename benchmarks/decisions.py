"""What asking for labels gains on the short streams, how alerts keep to a budget, and what reasons cost.

The arguments choose the parts: ask, alerts, reasons.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import wych
from benchmarks.long_protocol import DELAYS
from benchmarks.protocol import STREAMS, load, show
from benchmarks.timed_command import measure, stream

SHARE = 0.05


def error_of(data, **options):
    return 100 * (1 - wych.evaluate(wych.Classifier(), data.X, data.y, **options).accuracy)


def estimate_of(data):
    """The true and the reported error, where only the rows that were asked for get labels."""
    job, wrong = wych.Job(ask=SHARE), []
    for ids in np.array_split(np.arange(len(data.y)), len(data.y) // 50):
        answers = job.observe(data.X.iloc[ids], ids=ids)
        wrong += [
            said != y for said, y in zip(answers.predictions, data.y[ids], strict=True) if said is not None
        ]
        job.label(ids[answers.ask], data.y[ids[answers.ask]])
    return 100 * np.mean(wrong), 100 * (1 - job.summary()["accuracy"])


def ask():
    rows = {}
    for name in STREAMS:
        data = load(name)
        at_random, asked = error_of(data, label_fraction=SHARE), error_of(data, ask=SHARE)
        rows[name] = at_random, asked, asked / at_random, *estimate_of(data)
    columns = ["at random", "asked", "ratio", "labels by id: true", "labels by id: reported"]
    show("Error in percent, with 5% of the labels", pd.DataFrame(rows, columns).T, means=["ratio"])


def alerts():
    X = pd.read_parquet(stream("fraud_handbook"))
    y, times = X.pop("target"), X[X.select_dtypes("datetime").columns[0]]
    result = wych.evaluate(wych.Classifier(), X, y, 67_000, times=times, alerts="100/day")
    week = ((times - times.min().floor("D")).dt.days // 7).to_numpy()
    weekly = np.bincount(week, result.answers.alert)[3:-1]  # The last week is not whole.
    print(f"\nAlerts a week after the third, for a budget of 700: {weekly.min():.0f} to {weekly.max():.0f}")
    print(f"Their precision: {y[result.answers.alert & (week >= 3)].mean():.3f}")
    print("Over all weeks: precision {precision:.3f}, recall {recall:.3f}".format(**result.alerts))


def reasons():
    """The command's speed with 1% of the rows as alerts, without and with three reasons for each."""
    rows = {}
    for name in ("fraud_handbook", "flights", "hotel_bookings", "gmsc"):
        run = "run", stream(name), "--target", "target", "--delay", DELAYS[name], "--alerts", "1%"
        with TemporaryDirectory() as folder:
            run += "--threads", 1, "--json", "--predictions", Path(folder, "predictions.parquet")
            speeds = [
                [measure(*run, *more).summary["rows_per_second"] for more in ((), ("--explain", 3))]
                for _ in range(3)
            ]
        plain, explained = np.max(speeds, axis=0)
        rows[name] = plain, explained, 100 * (1 - explained / plain)
    show("Rows per second", pd.DataFrame(rows, ["alerts", "with reasons", "speed lost, in %"]).T)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["ask", "alerts", "reasons"]:
        {"ask": ask, "alerts": alerts, "reasons": reasons}[part]()
