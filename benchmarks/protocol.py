"""The protocol that wych and its peers are measured by."""

from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

import wych
from benchmarks.peer_models import Stream
from benchmarks.timed_command import stream

STREAMS = [
    "elec2",
    "weather",
    "outdoor",
    "occupancy",
    "phishing",
    "covertype",
    "kdd99_tenth",
    "nomao",
    "spam",
]
AMOUNTS = ["bike_hourly", "beijing_pm25", "metro_traffic", "california"]
N_ROWS = 50_000
# The delay, and the share of the labels that is learned.
SETTINGS = {"now": (0, 1.0), "late": (1000, 1.0), "few": (0, 0.05)}
PEER_FIGURES = Path(__file__).with_name("peer_figures.csv")


def load(name, shuffle=False, first=0):
    table = pd.read_parquet(stream(name))[first : first + N_ROWS]
    if shuffle:
        table = table.sample(frac=1, random_state=0)
    X = table.reset_index(drop=True)
    target = X.pop("target")
    return Stream(X, target.to_numpy(float) if name in AMOUNTS else pd.factorize(target)[0])


def mean_error(data, predictions, first):
    """The percentage of wrong classes, or the mean absolute error of amounts, from row `first` on."""
    gaps = np.abs(np.array(predictions[first:], float) - data.y[first:])
    return float(gaps.mean() if data.amounts else 100 * (gaps != 0).mean())


def error_of(model, data, setting="now"):
    """The error from the first row that follows a delivered label, and the rows per CPU second."""
    delay, share = SETTINGS[setting]
    learned = np.random.default_rng(0).random(len(data.y)) < share
    predictions, seconds = model(data, delay, learned)
    return mean_error(data, predictions, learned.argmax() + delay + 1), len(data.y) / seconds


def ours(data, delay, learned, preset="default"):
    """wych, called as the peers are. Amounts are scored by their absolute error, so it aims at the median."""
    model = wych.Regressor(preset=preset, aim="median") if data.amounts else wych.Classifier(preset=preset)
    result = wych.evaluate(model, data.X, pd.Series(data.y, dtype=object).where(learned, None), delay)
    return result.predictions, result.seconds


def best_peers():
    """The least recorded error on each stream, in each setting."""
    return pd.read_csv(PEER_FIGURES).groupby("stream")[list(SETTINGS)].min()


def show(title, table, means=()):
    """Print a frame as Markdown, with the geometric means of some of its columns."""
    table = (
        pd.concat([table, table[list(means)].apply(geometric_mean).to_frame("geometric mean").T])
        if means
        else table
    )
    cells = table.map(lambda x: "" if np.isnan(x) else f"{x:,.0f}" if x >= 100 else f"{x:.2f}")
    print(f"\n{title}\n\n| | {' | '.join(table)} |\n|---|{'--:|' * table.shape[1]}")
    for name, row in cells.iterrows():
        print(f"| {name} | {' | '.join(row)} |", flush=True)
