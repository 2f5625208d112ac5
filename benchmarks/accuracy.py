"""The default model's errors away from the main protocol. Nothing here is timed.

python -m benchmarks.accuracy [stop] [tables] [untuned] [amounts] [gaps] [calibration]
"""

import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

import wych
from benchmarks.peer_models import PEERS, Stream, fit_lightgbm
from benchmarks.protocol import AMOUNTS, STREAMS, best_peers, error_of, load, mean_error, ours, show

SHUFFLED = ["letter", "pendigits", "segment", "satellite", "shuttle"]
GENERATORS = ["sea", "agrawal", "hyperplane", "rbf", "led"]


def show_ratios(title, rows):
    """Each row holds wych's error, then its rivals'."""
    table = pd.DataFrame(rows).T
    table["wych ÷ best"] = table["wych"] / table.drop(columns="wych").min(axis=1)
    show(title, table, ["wych ÷ best"])


def stop():
    rows = {}
    for name in STREAMS:
        data = load(name)
        last, X = len(data.y) * 4 // 5, data.coded()
        predictions = {
            "wych": ours(data, 0, np.arange(len(X)) < last)[0],
            "LightGBM": fit_lightgbm(X[:last], data.y[:last])(X),
        }
        rows[name] = {model: mean_error(data, answers, last) for model, answers in predictions.items()}
    show_ratios("Error in % on the last fifth, after the labels stop. Target: ≤ 1.05.", rows)


def tables():
    streamed, split = {}, {}
    for name in [*SHUFFLED, "waveform", "credit_default"]:
        data = load(name, shuffle=True)
        last, X = len(data.y) * 4 // 5, data.coded()
        predictions = {
            "wych": wych.Classifier().fit(data.X[:last], data.y[:last]).predict(data.X),
            "LightGBM": fit_lightgbm(X[:last], data.y[:last], n_estimators=100)(X),
            "random forest": RandomForestClassifier(random_state=0).fit(X[:last], data.y[:last]).predict(X),
        }
        split[name] = {model: mean_error(data, answers, last) for model, answers in predictions.items()}
        if name in SHUFFLED:
            streamed[name] = {
                "wych": error_of(ours, data)[0],
                "LightGBM": error_of(PEERS["LightGBM"], data)[0],
            }
    show_ratios("Error in % on shuffled tables, as streams. Target: ≤ 0.8.", streamed)
    show_ratios("Error in % of `fit` and `predict` on a random 80/20 split. Target: ≤ 1.1.", split)


def untuned():
    names = ["waveform", "credit_default", "gmsc", "abalone", "hypothyroid", "soybean", "chess"]
    streams = {name: load(name) for name in names} | {
        "covertype from row 200,000": load("covertype", first=200_000)
    }
    for name in GENERATORS:
        made = getattr(wych.streams, name)(20_000, seed=101)
        streams[f"{name}, fresh seed"] = Stream(made.X.to_pandas(), pd.factorize(made.y)[0])
    models = {"wych": ours} | {
        peer: PEERS[peer] for peer in ("River ARF", "LightGBM", "Vowpal Wabbit", "no change")
    }
    rows = {
        name: {key: error_of(model, data)[0] for key, model in models.items()}
        for name, data in streams.items()
    }
    show_ratios("Error in % at delay 0, on streams that the defaults were not tuned on.", rows)


def amounts():
    columns = {}
    for setting, title in (("now", "delay 0"), ("late", "delay 1,000")):
        columns[title] = pd.Series({name: error_of(ours, load(name), setting)[0] for name in AMOUNTS})
        columns[f"{title}, ÷ best peer"] = columns[title] / best_peers().loc[AMOUNTS, setting]
    show("Mean absolute error. Targets: ≤ 0.8 and ≤ 0.97.", pd.DataFrame(columns), list(columns)[1::2])


def blanks(data):
    """Masks of the cells to leave empty."""
    draws, X = np.random.default_rng(0).random(data.X.shape), data.coded()
    for share in (0.1, 0.3, 0.5):
        yield f"{share:.0%} at random", draws < share
    yield "half of the high values", (np.median(X, axis=0) < X) & (draws < 0.5)
    best = (
        RandomForestClassifier(20, max_samples=2000, random_state=0)
        .fit(X, data.y)
        .feature_importances_.argmax()
    )
    absent = np.zeros(X.shape, bool)
    absent[len(X) // 3 : 2 * len(X) // 3, best] = True
    yield "best column absent for a third", absent


def gaps():
    filled, peers = {}, {}
    for name in STREAMS:
        whole = load(name)
        for kind, mask in blanks(whole):
            data = whole._replace(X=whole.X.mask(mask))
            means = data.X.drop(columns=data.text).expanding().mean()  # Of the rows so far.
            error = error_of(ours, data)[0]
            filled[kind, name] = error / error_of(ours, data._replace(X=data.X.fillna(means)))[0]
            peers[kind, name] = error / min(
                error_of(PEERS[peer], data)[0] for peer in ("River ARF", "LightGBM")
            )
    ratios = {"÷ the same after mean fill (≤ 1)": filled, "÷ the better peer (≤ 0.9)": peers}
    table = np.exp(np.log(pd.DataFrame(ratios)).groupby(level=0, sort=False).mean())
    show("Error with empty cells, as geometric means over the streams.", table)


def calibration():
    errors = {name: 100 * wych.evaluate(wych.Classifier(), *load(name)).calibration_error for name in STREAMS}
    show("Expected calibration error in %, at delay 0. Target: ≤ 3.", pd.DataFrame({"wych": errors}))


if __name__ == "__main__":
    parts = [stop, tables, untuned, amounts, gaps, calibration]
    with threadpool_limits(1):
        for part in [part for part in parts if part.__name__ in sys.argv] or parts:
            part()
