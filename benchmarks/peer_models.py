"""The peers, run from their published packages.

Each takes a `Stream`, a delay and a mask of the labels that it may learn. It returns its prediction
for every row, and the CPU seconds that predicting and learning took.
"""

import os
import subprocess
import sys
import time
import zipfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

CAPYMOA = "capymoa==0.15.1"
LIGHTGBM = {"n_estimators": 50, "reg_lambda": 1, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}


class Stream(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray  # amounts, or class numbers by first appearance

    @property
    def amounts(self):
        return self.y.dtype.kind == "f"

    @property
    def text(self):
        return [name for name, column in self.X.items() if not pd.api.types.is_numeric_dtype(column)]

    def coded(self):
        """The columns as floats, with categories numbered by first appearance."""
        return self.X.assign(**{name: pd.factorize(self.X[name])[0] for name in self.text}).to_numpy(float)

    def dicts(self):
        return [
            {name: cell for name, cell in row.items() if pd.notna(cell)} for row in self.X.to_dict("records")
        ]


def moa_jar():
    """The jar that MOA_JAR names, or else the one inside CapyMOA's wheel."""
    jar = Path(os.environ.get("MOA_JAR") or user_cache_path("wych", ensure_exists=True) / "moa.jar")
    if not jar.exists():
        with TemporaryDirectory() as folder:
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, CAPYMOA]
            subprocess.run(download, check=True)
            wheel = zipfile.ZipFile(next(Path(folder).iterdir()))
            jar.write_bytes(wheel.read(next(name for name in wheel.namelist() if name.endswith("moa.jar"))))
    return jar


def moa(learner, stream, delay, learned):
    table = pd.DataFrame(np.c_[stream.coded(), stream.y])
    nominal = [*(name in stream.text for name in stream.X), True]
    header = ["@relation stream"]
    for place in table:
        if nominal[place]:
            table[place] = table[place].astype(int)
        kind = "{" + ",".join(map(str, table[place].unique())) + "}" if nominal[place] else "numeric"
        header.append(f"@attribute c{place} {kind}")
    with TemporaryDirectory() as folder:
        rows, mask = Path(folder, "rows.arff"), Path(folder, "mask")
        rows.write_text("\n".join([*header, "@data", table.to_csv(header=False, index=False, na_rep="?")]))
        mask.write_bytes(learned.tobytes())
        java = ["java", "-XX:+UseSerialGC", "-cp", moa_jar(), Path(__file__).with_name("TestThenTrain.java")]
        lines = subprocess.check_output([*java, rows, mask, str(delay), learner], text=True).splitlines()
    return np.array(lines[-2].split(), int), float(lines[-1])


def one_by_one(predict, learn, rows, y, delay, learned):
    predictions, labels, start = [], y.tolist(), time.process_time()
    for place, row in enumerate(rows):
        predictions.append(predict(row) or 0)
        if (due := place - delay) >= 0 and learned[due]:
            learn(rows[due], labels[due])
    return np.array(predictions), time.process_time() - start


def river_arf(stream, delay, learned):
    from river import forest, preprocessing, stats

    if stream.amounts:  # Its leaves are linear models, which need scaled numbers.
        stream = stream._replace(X=pd.get_dummies(stream.X, dtype=float))
        model = preprocessing.StandardScaler() | forest.ARFRegressor(seed=1)
    else:
        model = forest.ARFClassifier(seed=1, nominal_attributes=stream.text)
    rows, gaps = stream.dicts(), stream.X.columns[stream.X.isna().any()]
    if len(gaps):
        rows = [dict.fromkeys(gaps) | row for row in rows]
        fills = [(name, stats.Mode() if name in stream.text else stats.Mean()) for name in gaps]
        model = preprocessing.StatImputer(*fills) | model
    return one_by_one(model.predict_one, model.learn_one, rows, stream.y, delay, learned)


def vowpal_wabbit(stream, delay, learned):
    from vowpalwabbit import Workspace

    numbers = {name: f"c{place}" for place, name in enumerate(stream.X)}

    def feature(name, cell):
        return (
            f"{numbers[name]}={cell.encode().hex()}" if isinstance(cell, str) else f"{numbers[name]}:{cell:g}"
        )

    lines = [
        " ".join(["|", *(feature(*item) for item in row.items() if item[1] != 0)]) for row in stream.dicts()
    ]
    model = Workspace(oaa=int(stream.y.max()) + 1, quiet=True)
    predict, learn = (lambda line: model.predict(line) - 1), (lambda line, y: model.learn(f"{y + 1} {line}"))
    return one_by_one(predict, learn, lines, stream.y, delay, learned)


def fit_lightgbm(X, y, **settings):
    """A function that predicts."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    if len(set(y)) < 2:
        return lambda rows: np.full(len(rows), y[0] if len(y) else 0)
    return (LGBMRegressor if y.dtype.kind == "f" else LGBMClassifier)(**LIGHTGBM | settings).fit(X, y).predict


def refitted_lightgbm(stream, delay, learned):
    """Refit on the last 10,000 labels, whenever the rows have grown by half or by 1,000."""
    X, predictions, n_labelled, start = stream.coded(), np.zeros(len(stream.y)), 1, time.process_time()
    while n_labelled + delay < len(X):
        step = min(n_labelled // 2 + 1, 1000)
        known, served = (
            np.flatnonzero(learned[:n_labelled])[-10_000:],
            slice(n_labelled + delay, n_labelled + delay + step),
        )
        predictions[served] = fit_lightgbm(X[known], stream.y[known])(X[served])
        n_labelled += step
    return predictions, time.process_time() - start


def no_change(stream, delay, learned):
    return pd.Series(stream.y).where(learned).ffill().shift(delay + 1).to_numpy(), np.nan


PEERS = {
    "ARF-100": partial(moa, "meta.AdaptiveRandomForest -s 100 -j 1"),
    "SRP-100": partial(moa, "meta.StreamingRandomPatches -s 100"),
    "SAM-kNN": partial(moa, "lazy.SAMkNN"),
    "River ARF": river_arf,
    "LightGBM": refitted_lightgbm,
    "Vowpal Wabbit": vowpal_wabbit,
    "no change": no_change,
}
