"""Migrations of the join and the pending rows. This runs last, as it renames what others read."""

import re

import numpy as np

from wych.core.ids import NO_ID, id_number
from wych.core.state import Tree

# Format 3's states of a row.
_WAITING, _DELAYED, _LABELLED, _TIMED_OUT = 1, 2, 4, 6


def from_2(job: Tree) -> None:
    ring, old, n_rows = job.pop("ring"), job["join"], job.pop("n_rows")
    entries, weights = _rows_from_2(ring, old, n_rows, job.pop("released"))
    pending = entries["first"] + np.flatnonzero(np.isin(entries["states"], (_WAITING, _DELAYED)))
    oldest = int(pending.min(initial=n_rows))
    early, scheduled = old["early"]["numbers"].reshape(-1, 2), old["scheduled"]["numbers"].reshape(-1, 4)
    order = np.lexsort((scheduled[:, 1], scheduled[:, 0]))  # by time, then by turn
    order = order[~np.isin(_ids(old["scheduled"])[order], entries["ids"][entries["states"] == _DELAYED])]
    with_id = entries["first"] + np.flatnonzero(entries["ids"] != NO_ID)
    job["join"] = {
        "rows": entries,
        "early": {"first": 0, "ids": _ids(old["early"]), "labels": early[:, 0], "weights": early[:, 1]}
        | {"times": np.zeros(len(early)), "states": np.full(len(early), _WAITING)},
        "marks": {
            "next_waiting": oldest,
            "next_delayed": oldest,
            "last_with_id": int(with_id.max(initial=-1)),
        }
        | {"last_assumed": -1, "waiting": int(np.sum(entries["states"] == _WAITING)), "held": 0}
        | {"limit": 20 * old["limit"]},  # It is measured afresh at the next review.
        "counts": old["counts"] | {"replaced": 0},
        "clock": old["clock"],
        "scheduled": {"ids": _ids(old["scheduled"])[order]}
        | dict(zip(("times", "labels", "weights"), scheduled[order][:, [0, 2, 3]].T, strict=True)),
    }
    columns = ring["slots"] | {f"decisions.{name}": array for name, array in ring["decisions"].items()}
    columns |= {"cache": columns.pop("notes"), "weights": weights}
    nothing: Tree = {"segments": []}
    job["pending"] = {"n_spilled": oldest, "spilled": nothing, "spilled_caches": nothing, "rows": pending}
    kept = np.isin(ring["rows"], pending)
    job["pending"]["columns"] = {name: array[kept] for name, array in columns.items()}
    job |= {"first_assumed": 0, "longest_spacing": 8192}
    job["stages"]["monitors"] = job["stages"].pop("watchers")


def _ids(table: Tree) -> np.ndarray:
    keys = (re.sub(r"^(-\d+)\.0$", r"\1", key) for key in table["ids"])  # "-7.0" was not yet -7.
    return np.fromiter(map(id_number, keys), np.int64, len(table["ids"]))


def _rows_from_2(ring: Tree, join: Tree, n_rows: int, released: int) -> tuple[Tree, np.ndarray]:
    """Give the join's entries, and the weight of each of the ring's rows."""
    stubs, waiting = ring["stubs"], join["waiting"]["numbers"].reshape(-1, 3)
    rows, settled = waiting[:, 0].astype(np.int64), join["settled"]["numbers"].ravel()
    first = max(min(int(rows.min(initial=released)), n_rows - len(rows) - len(settled)), 0)
    ids, labels = np.full(n_rows - first, NO_ID), np.full(n_rows - first, np.nan)
    times, states = np.full(n_rows - first, join["clock"][0]), np.zeros(n_rows - first, np.uint8)
    ids[rows - first], times[rows - first], states[rows - first] = (
        _ids(join["waiting"]),
        waiting[:, 1],
        _WAITING,
    )

    # Format 2 kept no row number for a settled id, so those take the newest places that are free.
    free = np.flatnonzero(states == 0)[::-1][: len(settled)][::-1]
    ids[free], labels[free] = _ids(join["settled"])[-len(free) :], settled[-len(free) :]
    states[free] = np.where(np.isnan(labels[free]), _TIMED_OUT, _LABELLED)

    # A label that was delayed in rows lay beside its row. One delayed in time was scheduled, and scored.
    places, weights = ring["rows"] - first, stubs["weight"].copy()
    in_rows = (ring["rows"] >= released) & (weights > 0)
    labels[places[in_rows]], states[places[in_rows]] = stubs["truth"][in_rows], _DELAYED
    weights[np.searchsorted(ring["rows"], rows)] = waiting[:, 2]
    scheduled = dict(
        zip(_ids(join["scheduled"]).tolist(), join["scheduled"]["numbers"].tolist(), strict=True)
    )
    for place in places[stubs["scored"] & (states[places] == _WAITING)].tolist():
        if entry := scheduled.get(ids.item(place)):
            labels[place], states[place] = entry[2], _DELAYED
    entries = {"ids": ids, "times": times, "labels": labels, "weights": np.ones(len(ids)), "states": states}
    return entries | {"first": first}, weights * stubs["learnable"]
