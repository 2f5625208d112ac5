"""DELM against CWEOS-ELM and E-OS-ELM, tested then trained in blocks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from wych import streams
from wych.experiments.chunks import play
from wych.experiments.data import DataSet, find_sets, generated, require_rows
from wych.experiments.measures import blocked_tukey, class_measures
from wych.experiments.results import Findings, Progress, Records, markdown, panels_for

BLOCK = 200
N_HIDDEN = {
    "abalone": 25,
    "segment": 50,
    "credit_default": 50,
    "waveform": 500,
    "phishing": 100,
    "satellite": 100,
}
GENERATORS = ("sea", "agrawal", "hyperplane", "rbf")
MEASURES = ("accuracy", "sensitivity", "specificity", "F1", "MCC", "seconds")
RIVALS = ("DELM", "CWEOS-ELM", "E-OS-ELM")
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "DELM": ("delm", {"variance": 0.95, "mode": "literal"}),
    "CWEOS-ELM": ("cweoselm", {}),
    "E-OS-ELM": ("eoselm", {}),
    "DELM, robust": ("delm", {"variance": 0.95}),
    "default model": ("default", {}),
}


def _measure(data: DataSet, seed: int, experiment: str, records: Records) -> None:
    layer = {"n_hidden": N_HIDDEN.get(data.name, 100), "nodes": "uniform", "block_size": BLOCK}
    for method, (model, parameters) in METHODS.items():
        played = play(data, BLOCK, model, {} if model == "default" else layer | parameters, seed)
        said, truth = played.said[BLOCK:], played.truth[BLOCK:]
        run = {"set": data.name, "method": method, "seed": seed}
        drifts = sum(event["kind"] == "reset" for event in played.events) / (len(said) // BLOCK)
        extras = {"seconds": played.seconds, "drifts": drifts if model == "delm" else np.nan}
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
        rows.append(
            [measure, *(f"{gaps[at]:+.3f}, p = {blocked[0, at]:.3f} ({one_way[0, at]:.2f})" for at in (1, 2))]
        )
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
    tables = {
        f"Shuffled sets: {name}": static.table(name) for name in (*MEASURES, "one-against-rest accuracy")
    }
    tables["Shuffled sets: share of blocks called a drift"] = static.table("drifts")
    if len(sets) > 1:
        tables["Tukey's HSD, blocked by set (and one-way)"] = _tukey(static)
    tables["Streams with two abrupt drifts: accuracy"] = records.where(experiment="drift").table("accuracy")
    figures = {
        "measures": _bars(static),
        "drift": records.where(experiment="blocks").lines("accuracy", "row"),
    }
    return Findings(records, tables, figures)
