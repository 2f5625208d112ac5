"""DELM against CWEOS-ELM and E-OS-ELM, tested then trained in blocks."""

from dataclasses import replace
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import stats

import wych
from wych import streams
from wych.experiments.data import DataSet, find_sets, generated, require_rows
from wych.experiments.measures import blocked_tukey, class_measures
from wych.experiments.results import Findings, Progress, Records, markdown, panels_for

BLOCK = 200
N_HIDDEN = {"abalone": 25, "segment": 50, "credit_default": 50, "waveform": 500, "phishing": 100, "satellite": 100}
GENERATORS = ("sea", "agrawal", "hyperplane", "rbf")
MEASURES = ("accuracy", "sensitivity", "specificity", "F1", "MCC", "seconds")
RIVALS = ("DELM", "CWEOS-ELM", "E-OS-ELM")


def methods(n_hidden: int, seed: int) -> dict[str, Any]:
    shared = {"n_hidden": n_hidden, "nodes": "uniform", "block_size": BLOCK, "random_state": seed}
    return {
        "DELM": wych.DELMClassifier(mode="literal", variance=0.95, **shared),
        "CWEOS-ELM": wych.CWEOSELMClassifier(**shared),
        "E-OS-ELM": wych.EOSELMClassifier(**shared),
        "DELM, robust": wych.DELMClassifier(variance=0.95, **shared),
        "default model": wych.Classifier(random_state=seed),
    }


def predict_then_learn(model: Any, data: DataSet) -> NDArray[Any]:
    """Give the predictions for all blocks but the first."""
    said = []
    for start in range(0, len(data), BLOCK):
        block = data[start : start + BLOCK]
        if start:
            said.append(model.predict(block.X))
        model.partial_fit(block.X, block.y)
    return np.concatenate(said).astype(data.y.dtype)


def _measure(data: DataSet, seed: int, experiment: str, records: Records) -> None:
    for method, model in methods(N_HIDDEN.get(data.name, 100), seed).items():
        start = process_time()
        said, truth = predict_then_learn(model, data), data.y[BLOCK:]
        run = {"set": data.name, "method": method, "seed": seed}
        drifts = np.mean(np.array(model.states_ or [""]) == "drift") if hasattr(model, "states_") else np.nan
        extras = {"seconds": process_time() - start, "drifts": drifts}
        records.append({"experiment": experiment} | run | class_measures(truth, said) | extras)
        if experiment == "drift":
            for at in range(0, len(said), BLOCK):
                accuracy = np.mean((said == truth)[at : at + BLOCK])
                records.append({"experiment": "blocks"} | run | {"row": BLOCK + at, "accuracy": accuracy})


def _tukey(records: Records) -> str:
    rivals, rows = Records(record for record in records if record["method"] in RIVALS), []
    for measure in MEASURES:
        means = rivals.means(measure, "method", "set")
        blocked, one_way = blocked_tukey(means), stats.tukey_hsd(*means).pvalue
        gaps = means[0].mean() - means.mean(axis=1)
        rows.append([measure, *(f"{gaps[at]:+.3f}, p = {blocked[0, at]:.3f} ({one_way[0, at]:.2f})" for at in (1, 2))])
    return markdown(["measure", *(f"DELM less {rival}" for rival in RIVALS[1:])], rows)


def _bars(records: Records) -> Figure:
    figure, panels = panels_for(MEASURES)
    for measure, panel in zip(MEASURES, panels, strict=True):
        means = records.means(measure, "set", "method")
        panel.grouped_bar(means, tick_labels=records.distinct("set"), labels=records.distinct("method"))
    panels[-1].legend(fontsize="small")
    return figure


def _group_rings(data: DataSet) -> DataSet:
    """Abalone has three classes in the paper. The usual ones are 1 to 8 rings, 9 or 10, and more."""
    counts_rings = data.name == "abalone" and len(np.unique(data.y)) > 3
    return replace(data, y=np.digitize(data.y.astype(float), [9, 11])) if counts_rings else data


def reproduce(folder: Path | None, n_seeds: int, limit: int | None, progress: Progress) -> Findings:
    n_rows, records = min(limit or 10_000, 10_000), Records()
    if folder:
        sets = [_group_rings(data) for data in find_sets(folder, N_HIDDEN, "classification")]
    else:
        sets = [generated(name, getattr(streams, name)(n_rows, drifts=())) for name in GENERATORS]
    require_rows((data[:limit] for data in sets), 2 * BLOCK)
    for seed in range(n_seeds):
        progress(f"seed {seed + 1} of {n_seeds}")
        for data in sets:
            _measure(data.shuffled(seed)[:limit], seed, "static", records)
        for name in GENERATORS:
            stream = getattr(streams, name)(n_rows, drifts=(n_rows // 3, 2 * n_rows // 3), seed=seed)
            _measure(generated(name, stream), seed, "drift", records)
    static = records.where(experiment="static")
    tables = {f"Shuffled sets: {name}": static.table(name) for name in (*MEASURES, "one-against-rest accuracy")}
    tables["Shuffled sets: share of blocks called a drift"] = static.table("drifts")
    if len(sets) > 1:
        tables["Tukey's HSD, blocked by set (and one-way)"] = _tukey(static)
    tables["Streams with two abrupt drifts: accuracy"] = records.where(experiment="drift").table("accuracy")
    figures = {"measures": _bars(static), "drift": records.where(experiment="blocks").lines("accuracy", "row")}
    return Findings(records, tables, figures)
