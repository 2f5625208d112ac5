"""What asking for labels gains on the short streams, and how alerts keep to a budget on fraud_handbook.

The arguments choose the parts: ask, alerts.
"""

import sys

import numpy as np
import pandas as pd

import wych
from benchmarks.protocol import STREAMS, load, show
from benchmarks.timed_command import stream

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


if __name__ == "__main__":
    for part in sys.argv[1:] or ["ask", "alerts"]:
        {"ask": ask, "alerts": alerts}[part]()
