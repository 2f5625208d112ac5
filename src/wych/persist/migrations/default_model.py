"""Migrations of the default model."""

import numpy as np

from wych.core.state import Tree

_AGES = 238  # in a pending row's cache; it was -1 for a row that came before any label


def from_2(job: Tree) -> None:
    """Format 2's model is the short-memory expert. The others start from its rows as it goes on."""
    settings, stages = job["settings"], job["stages"]
    if settings["model"] != "default":
        return
    old, amounts = stages["learner"], settings["task"] == "regression"
    parameters = {"seed": old["seed"], "preset": old["preset"], "keys": None}
    if amounts:
        parameters["aim"] = settings["parameters"]["aim"] = "median"
    if old["recipe"] and "fills_ahead" in (preset := old["recipe"]["preset"]):
        preset["imputes_ahead"] = preset.pop("fills_ahead")
    old["rows"]["losses"], old["context"]["answer_means"] = (
        old["rows"].pop("surprises"),
        old["context"].pop("echo"),
    )
    short_memory = {
        name: old[name] for name in ("counts", "rows", "in_table", "recipe", "context", "categories")
    }
    short_memory |= {"recent_labels": old["history"], "stacker": old["mixer"], "mean_shift": np.zeros(2)}
    stages["learner"] = {
        "parameters": parameters,
        "layout": old["layout"],
        "classes": stages["classes"],
        "floor": np.array([-np.inf if (old["rows"]["targets"] < 0).any() else 0.0]),
        "counts": [0, 8],
        "in_table": old["in_table"],
        "short_memory": short_memory,
        "ensemble": None,
    }
    _extend_caches(job["ring"]["slots"], amounts)


def _extend_caches(pending: Tree, amounts: bool) -> None:
    """A cache now says whether its row was answered, and holds the 64 bits of that amount."""
    caches = pending["notes"]
    answers = np.ascontiguousarray(pending["answers"][:, 0] if amounts else np.zeros(len(caches)), "<f8")
    added = [np.zeros(len(caches)), caches[:, _AGES] >= 0, answers.view("<u2").reshape(-1, 4)]
    pending["notes"] = np.column_stack([caches, *added]).astype(np.float32)
