"""C&NCBM against MineClass and KNN, with each chunk labelled once all of it has been predicted."""

from pathlib import Path
from typing import Any

import numpy as np

from wych import streams
from wych.experiments.chunks import Played, play
from wych.experiments.data import DataSet, find_sets, generated, require_rows
from wych.experiments.measures import kappa, novelty_measures
from wych.experiments.results import Findings, Progress, Records
from wych.experiments.sweep import taken_by, variants
from wych.kernels.jit import Bools, Ints

CHUNK, WARM_UP, N_BLOCKS = 1000, 3, 8
SWEPT_ROWS = 30_000
NOVEL = -1
ENTRIES = {"covertype": (3, 5), "artificial": (4, 6)}  # The blocks, from 1, that bring a new class.
# Small balls find more new rows, and flag more rows that have drifted. Each experiment has its best.
N_CLUSTERS = {"in order": 50, "new classes": 400}
OPEN: dict[str, tuple[Any, ...]] = {
    "n_clusters": (50, 200, 400),
    "n_members": (1, 6),
    "n_neighbors": (5, 15),
    "neighborhood": (5, 50),
    "min_group": (50,),
    "shrinkage": (0.5,),
    "boundary": ("union",),
}

_KNN = {"chunk_size": CHUNK, "warm_up": WARM_UP, "n_neighbors": 1}
_FINDER = _KNN | {"interval": CHUNK, "max_wait": CHUNK, "follow_groups": False}
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "C&NCBM": ("cncbm", _FINDER),
    "C&NCBM, Euclidean": ("cncbm", _FINDER | {"shrinkage": 1}),
    "MineClass": ("mineclass", _FINDER),
    "KNN": ("knn", _KNN | {"static": True}),
    "KNN ensemble": ("knn", _KNN),
    "default model": ("default", {}),
}


def truly_new(y: Ints) -> Bools:
    """Mark the rows whose class is in no earlier chunk."""
    _, firsts, codes = np.unique(y, return_index=True, return_inverse=True)
    return np.arange(len(y)) // CHUNK == firsts[codes] // CHUNK


def with_new_classes(data: DataSet, entries: tuple[int, ...], seed: int) -> DataSet | None:
    """Draw blocks of two or three classes. The two commonest start, and others enter at random."""
    rng = np.random.default_rng(seed)
    _, y, counts = np.unique(data.y, return_inverse=True, return_counts=True)
    ranked, unused, chosen = np.argsort(-counts), np.ones(len(y), bool), []
    present, waiting = list(ranked[:2]), list(rng.permutation(ranked[2:]))
    for block in range(1 - WARM_UP, N_BLOCKS + 1):
        if block in entries and waiting:
            present = [*present[:2], waiting.pop()]
        pool = np.flatnonzero(unused & np.isin(y, present))
        if len(pool) < CHUNK:
            return None
        odds = 1 / np.bincount(y[pool])[y[pool]]  # Even shares, for as long as a class has rows.
        chosen.append(rng.permutation(rng.choice(pool, CHUNK, replace=False, p=odds / odds.sum())))
        unused[chosen[-1]] = False
    return data[np.concatenate(chosen)]


def _play(data: DataSet, method: str, seed: int, settings: dict[str, Any]) -> tuple[Played, Bools]:
    """Run a method. Return the rows after the warm-up, and which of them are of a new class."""
    model, parameters = METHODS[method]
    played, scored = (
        play(data, CHUNK, model, parameters | taken_by(model, settings), seed),
        slice(WARM_UP * CHUNK, None),
    )
    rows = {name: getattr(played, name)[scored] for name in ("truth", "said", "flagged")}
    return played._replace(**rows), truly_new(played.truth)[scored]


def _sweep(in_order: DataSet, reordered: DataSet, records: Records) -> None:
    for setting, changes in variants(OPEN):
        for title, data in {"in order": in_order, "new classes": reordered}.items():
            (truth, said, flagged, *_), new = _play(
                data, "C&NCBM", 0, {"n_clusters": N_CLUSTERS[title]} | changes
            )
            run = {"experiment": "sweep", "set": data.name, "method": f"{data.name}, {title}", "seed": 0}
            records.append(run | {"setting": setting} | novelty_measures(new, flagged, said != truth))


def _measure(data: DataSet, seed: int, experiment: str, records: Records) -> None:
    for method in METHODS:
        (truth, said, flagged, _, seconds), new = _play(
            data, method, seed, {"n_clusters": N_CLUSTERS[experiment]}
        )
        run = {"set": data.name, "method": method, "seed": seed}
        measures = novelty_measures(new, flagged, said != truth)
        extras = {"accuracy": 1 - measures["ERR"] / 100, "seconds": seconds}
        records.append({"experiment": experiment} | run | measures | extras)
        if experiment == "new classes":
            blocks = (
                np.split(a, N_BLOCKS) for a in (np.where(new, NOVEL, truth), np.where(flagged, NOVEL, said))
            )
            for block, pair in enumerate(zip(*blocks, strict=True), 1):
                records.append({"experiment": "blocks"} | run | {"block": block, "kappa": kappa(*pair)})


def reproduce(folder: Path | None, n_seeds: int, limit: int | None, progress: Progress) -> Findings:
    sets = find_sets(folder, ("kdd99_10pct", "covertype"), "classification") if folder else []
    records = Records()
    for seed in range(n_seeds):
        progress(f"seed {seed + 1} of {n_seeds}")
        n_rows = min(max(limit or 100_000, 40_000), 100_000)  # Enough to draw the blocks with new classes.
        drift = streams.rbf(n_rows, drifts=(n_rows // 4,), width=n_rows // 2, n_features=27, seed=seed)
        drifting = generated("artificial", drift)
        require_rows((data[:limit] for data in [*sets, drifting]), (WARM_UP + 1) * CHUNK)
        for data in [*sets, drifting]:
            _measure(data[:limit], seed, "in order", records)
            if data.name in ENTRIES and (reordered := with_new_classes(data, ENTRIES[data.name], seed)):
                _measure(reordered, seed, "new classes", records)
                if seed == 0:
                    _sweep(data[:limit][:SWEPT_ROWS], reordered, records)
    ordered, novel, blocks = (
        records.where(experiment=name) for name in ("in order", "new classes", "blocks")
    )
    tables = {f"Streams in order: {name}": ordered.table(name) for name in ("accuracy", "seconds")}
    tables["Streams in order: Fnew"] = ordered.table("Fnew", digits=1)
    tables |= {f"New classes: {name}": novel.table(name, digits=1) for name in ("Mnew", "Fnew", "ERR")}
    for name in blocks.distinct("set"):
        tables[f"New classes: kappa on {name}"] = blocks.where(set=name).table("kappa", "block", 2)
    if swept := records.where(experiment="sweep"):
        tables |= {
            f"Open settings of C&NCBM: {name}": swept.table(name, "setting", 1) for name in ("ERR", "Mnew")
        }
    return Findings(records, tables, {"kappa": blocks.lines("kappa", "block")})
