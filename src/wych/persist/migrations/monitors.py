"""Migrations of the monitors. Stored events stay as they were told."""

import numpy as np

from wych.core.state import Tree


def _quantiles(old: Tree) -> Tree:
    """Absolute errors in four zones become residuals of both signs in eight."""
    n_errors, predictions = np.repeat(old["n_errors"], 2), old["predictions"]
    residuals = np.repeat(old["errors"], 2, axis=0).clip(max=1e306) * np.resize([1.0, -1.0], len(predictions))
    ordered = residuals.copy()
    for line, n_kept in zip(ordered, n_errors, strict=True):
        line[:n_kept].sort()
    history = {
        "predictions": predictions,
        "residuals": residuals,
        "ordered": ordered,
        "n_residuals": n_errors,
        # The lowest label was not kept, but a negative prediction shows that there were negative ones.
        "extremes": np.array([predictions.min() if predictions.min() < 0 else np.inf, -np.inf]),
        "ties": np.zeros((len(n_errors) + 1, 2)),
        "counters": np.append(old["clock"], 0),
    }
    outputs = {"levels": np.array([0.05, 0.95]), "columns": np.array([1, 2]), "offsets": np.zeros(2)}
    outputs["shortfalls"] = np.zeros(2)
    return {"history": history, "outputs": outputs}


def _schema(old: Tree) -> Tree:
    state = old["state"]
    del state["hush"]
    state["frozen"] = np.zeros(len(state["change"]), np.bool_)
    state["longest_of_any"] = state["habits"]["longest"].max(axis=1, initial=0)
    return old


_CONVERSIONS = {"intervals": ("quantiles", _quantiles), "schema": ("schema", _schema)}


def from_2(job: Tree) -> None:
    for monitor in job["stages"]["watchers"]:
        if monitor["kind"] in _CONVERSIONS:
            monitor["kind"], convert = _CONVERSIONS[monitor["kind"]]
            monitor["state"] = convert(monitor["state"])
