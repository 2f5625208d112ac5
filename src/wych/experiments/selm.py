"""S-ELM against deleting, filtering and filling, on gaps that are made and on real ones."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import wych
from wych import streams
from wych.errors import DataError
from wych.experiments.data import DataSet, find_sets, generated, require_rows
from wych.experiments.results import Findings, Progress, Records
from wych.kernels.jit import Floats

COMPLETE = ("segment", "waveform", "phishing", "california")
GAPPY = ("horse_colic", "hypothyroid", "soybean", "pima2", "mammographic")
RATES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
COSTS = (0.03, 0.3, 3.0)
PATTERNS = {"at random": False, "in groups": True}  # whether whole groups of columns go
N_ROWS, N_GROUPS = 1000, 4  # Of a complete set: the rows drawn, and the groups of columns that go together.

Split = tuple[DataSet, DataSet]


def blank(data: DataSet, rate: float, grouped: bool, seed: int) -> DataSet:
    """Remove cells one by one, or by whole groups of neighbouring columns."""
    n_columns = data.values.shape[1]
    groups = np.arange(n_columns) * N_GROUPS // n_columns if grouped else np.arange(n_columns)
    gone = np.random.default_rng([seed, 1]).random((len(data), groups.max() + 1))[:, groups] < rate
    return replace(data, values=np.where(gone, np.nan, data.values))


def _filled(split: Split, fills: Floats | float) -> Split:
    train, test = (
        replace(part, values=np.where(np.isnan(part.values), fills, part.values)) for part in split
    )
    return train, test


def zero_fill(train: DataSet, test: DataSet) -> Split:
    """Before scaling, after which it would be a fill with the centre. In a category, 0 is a new value."""
    return _filled((train, test), 0.0)


def mean_fill(train: DataSet, test: DataSet) -> Split:
    """With the training rows' means, or their commonest categories."""
    fills = np.zeros(len(train.categorical))
    for at, column in enumerate(train.values.T):
        cells, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(cells):
            fills[at] = cells[counts.argmax()] if train.categorical[at] else np.average(cells, weights=counts)
    return _filled((train, test), fills)


def deletion(train: DataSet, test: DataSet) -> Split:
    """Drop the incomplete training rows. Test rows cannot be dropped, and get means."""
    complete = train[~np.isnan(train.values).any(axis=1)]
    if len(np.unique(complete.y)) < 2:
        raise DataError("deleting the incomplete rows leaves fewer than two targets", cure="Fill the gaps.")
    return mean_fill(complete, test)


def filtering(train: DataSet, test: DataSet) -> Split:
    """Drop the columns that more than half of the training rows lack, and fill the others."""
    kept = np.isnan(train.values).mean(axis=0) <= 0.5
    if not kept.any():
        raise DataError("every column is missing in most rows", cure="Fill the gaps.")
    return mean_fill(
        *(replace(p, values=p.values[:, kept], categorical=p.categorical[kept]) for p in (train, test))
    )


# Each method's repair of the rows, and its rounds. Without gaps, S-ELM is its own base model.
METHODS: dict[str, tuple[Callable[[DataSet, DataSet], Split] | None, int | str]] = {
    "S-ELM": (None, "auto"),
    "S-ELM, 1 round": (None, 1),  # The first round is a fill with the medians.
    "S-ELM, 2 rounds": (None, 2),
    "S-ELM, 5 rounds": (None, 5),
    "deletion": (deletion, 1),
    "filtering": (filtering, 1),
    "zero fill": (zero_fill, 1),
    "mean fill": (mean_fill, 1),
}


def _error(model: Any, train: DataSet, test: DataSet) -> float:
    """The share of wrong classes, or the RMSE over the deviation of the targets."""
    said = model.fit(train.X, train.y).predict(test.X)
    if train.regression:
        return float(np.sqrt(np.mean((said - test.y) ** 2)) / (train.y.std() or 1))
    return float(np.mean(said != test.y))


def _split(data: DataSet) -> Split:
    return data[: int(0.7 * len(data))], data[int(0.7 * len(data)) :]


def _measure(data: DataSet, seed: int, run: dict[str, Any], records: Records) -> None:
    kind = wych.SampleELMRegressor if data.regression else wych.SampleELMClassifier
    default = wych.Regressor if data.regression else wych.Classifier
    run = {"set": data.name, "seed": seed} | run
    for method, (repair, rounds) in METHODS.items():
        try:
            train, test = repair(*_split(data)) if repair else _split(data)
        except DataError:
            records.append(run | {"method": method, "error": np.nan})
            continue
        tuning = 1 if rounds == "auto" else rounds
        cost = min(COSTS, key=lambda C: _error(kind(C=C, rounds=tuning, random_state=seed), *_split(train)))
        error = _error(kind(C=cost, rounds=rounds, random_state=seed), train, test)
        records.append(run | {"method": method, "error": error})
    error = _error(default(random_state=seed), *_split(data))
    records.append(run | {"method": "default model", "error": error})


def reproduce(folder: Path | None, n_seeds: int, limit: int | None, progress: Progress) -> Findings:
    if folder:
        sets = find_sets(folder, COMPLETE + GAPPY)
    else:
        sets = [
            generated(name, getattr(streams, name)(N_ROWS, drifts=())) for name in ("hyperplane", "friedman")
        ]
    require_rows((data[:limit] for data in sets), 50)
    records = Records()
    for seed in range(n_seeds):
        progress(f"seed {seed + 1} of {n_seeds}")
        for data in (data.shuffled(seed)[:limit] for data in sets):
            if data.name in GAPPY:
                _measure(data, seed, {"gaps": "real"}, records)
                continue
            for (pattern, grouped), rate in product(PATTERNS.items(), RATES):
                gappy = blank(data[:N_ROWS], rate, grouped, seed)
                _measure(gappy, seed, {"gaps": pattern, "rate": rate}, records)
    return _findings(records)


def _findings(records: Records) -> Findings:
    tables, figures = {}, {}
    for pattern in PATTERNS:
        if runs := records.where(gaps=pattern):
            removed = f"Cells removed {pattern}"
            tables[f"{removed}: mean error over the sets"] = runs.table("error", "rate")
            for name in runs.distinct("set"):
                tables[f"{removed}: error on {name}"] = runs.where(set=name).table("error", "rate")
            figures[pattern.replace(" ", "-")] = runs.lines("error", "rate")
    if real := records.where(gaps="real"):
        tables["Real gaps: error"] = real.table("error")
    return Findings(records, tables, figures)
