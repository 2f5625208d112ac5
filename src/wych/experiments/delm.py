"""DELM against CWEOS-ELM and E-OS-ELM, tested then trained in blocks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from wych import streams
from wych.experiments.chunks import Played, play
from wych.experiments.data import DataSet, find_sets, generated, require_rows
from wych.experiments.measures import blocked_tukey, class_measures
from wych.experiments.results import Findings, Progress, Records, markdown, panels_for
from wych.experiments.sweep import taken_by, variants

FEWEST_ROWS, SWEPT_ROWS = 400, 10_000
BLOCK = {"static": 1000, "drift": 200}  # the best for the paper's own rule, in each experiment
OPEN: dict[str, tuple[Any, ...]] = {
    "block_size": (100, 200, 500, 1000),
    "variance": (0.95, 0.99),
    "alpha": (0.01, 0.1, 1.0),
    "n_members": (5, 20),
}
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
SWEPT = ("DELM", "DELM, robust", "E-OS-ELM")
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "DELM": ("delm", {"mode": "literal"}),
    "CWEOS-ELM": ("cweoselm", {}),
    "E-OS-ELM": ("eoselm", {}),
    "DELM, robust": ("delm", {}),
    "default model": ("default", {}),
}


def _play(data: DataSet, method: str, seed: int, settings: dict[str, Any]) -> tuple[Played, int]:
    """Run a method with those of the settings that it has. Also return the size of its blocks."""
    model, parameters = METHODS[method]
    block = min(settings["block_size"], len(data) // 2)
    settings = settings | {"block_size": block, "n_hidden": N_HIDDEN.get(data.name, 100), "nodes": "uniform"}
    return play(data, block, model, taken_by(model, settings) | parameters, seed), block


def _measure(data: DataSet, seed: int, experiment: str, records: Records) -> None:
    for method, (model, _) in METHODS.items():
        played, block = _play(data, method, seed, {"block_size": BLOCK[experiment]})
        said, truth = played.said[block:], played.truth[block:]
        run = {"set": data.name, "method": method, "seed": seed}
        drifts = sum(event["kind"] == "reset" for event in played.events) / (len(said) // block)
        extras = {"seconds": played.seconds, "drifts": drifts if model == "delm" else np.nan}
        records.append({"experiment": experiment} | run | class_measures(truth, said) | extras)
        if experiment == "drift":
            for at in range(0, len(said), block):
                accuracy = np.mean((said == truth)[at : at + block])
                records.append({"experiment": "blocks"} | run | {"row": block + at, "accuracy": accuracy})


def _sweep(data: DataSet, experiment: str, records: Records) -> None:
    """Score every variant on the same rows: those after the largest first block."""
    first = min(max(OPEN["block_size"]), len(data) // 2)
    for setting, changes in variants(OPEN):
        for method in SWEPT:
            played, _ = _play(data, method, 0, {"block_size": BLOCK[experiment]} | changes)
            run = {"experiment": f"sweep, {experiment}", "set": data.name, "method": method, "seed": 0}
            accuracy = np.mean((played.said == played.truth)[first:])
            records.append(run | {"setting": setting, "accuracy": accuracy})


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
        places, width = np.arange(len(means)), 1 / (means.shape[1] + 1)
        for at, method in enumerate(records.distinct("method")):
            panel.bar(places + (at + 1) * width - 0.5, means[:, at], width, label=method)
        panel.set_xticks(places, records.distinct("set"))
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
    require_rows((data[:limit] for data in sets), FEWEST_ROWS)
    for seed in range(n_seeds):
        progress(f"seed {seed + 1} of {n_seeds}")
        runs = [("static", data.shuffled(seed)[:limit]) for data in sets]
        for name in GENERATORS:
            stream = getattr(streams, name)(n_rows, drifts=(n_rows // 3, 2 * n_rows // 3), seed=seed)
            runs.append(("drift", generated(name, stream)))
        for experiment, data in runs:
            _measure(data, seed, experiment, records)
            if seed == 0:
                _sweep(data[:SWEPT_ROWS], experiment, records)
    static = records.where(experiment="static")
    tables = {
        f"Shuffled sets: {name}": static.table(name) for name in (*MEASURES, "one-against-rest accuracy")
    }
    tables["Shuffled sets: share of blocks called a drift"] = static.table("drifts")
    if len(sets) > 1:
        tables["Tukey's HSD, blocked by set (and one-way)"] = _tukey(static)
    tables["Streams with two abrupt drifts: accuracy"] = records.where(experiment="drift").table("accuracy")
    for experiment, title in {"static": "shuffled sets", "drift": "streams with drift"}.items():
        swept = records.where(experiment=f"sweep, {experiment}")
        tables[f"Open settings: mean accuracy on {title}"] = swept.table("accuracy", "setting")
    figures = {
        "measures": _bars(static),
        "drift": records.where(experiment="blocks").lines("accuracy", "row"),
    }
    return Findings(records, tables, figures)
