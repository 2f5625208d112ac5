"""Migrations of the monitors. Stored events stay as they were told."""

import numpy as np

from wych.core.layout import restore_layout
from wych.core.state import Tree
from wych.kernels.jit import Ints
from wych.monitors.drift.monitor import DriftMonitor
from wych.monitors.drift.records import FEATURES, NEVER
from wych.monitors.novelty.monitor import NoveltyMonitor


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


def _series(old: Tree) -> Tree:
    """The test of one series had an axis for several."""
    count, due, alarmed, channel, _, window = old["clock"]
    return {
        "evidence": {name: sums[..., 0] for name, sums in old["evidence"].items()},
        "ruler": np.concatenate([old["ruler"][name] for name in ("low", "high", "centre", "reach")]),
        "sample": old["sample"]["values"][:, 0],
        "first_rows": _first_rows(old),
        "counters": np.array([count, due, alarmed, channel, window, old["start"][0]]),
    } | {name: old[name][..., 0] for name in ("dispersion", "totals", "base")}


def _first_rows(old: Tree) -> Ints:
    """A block's first row is now noted as the block begins, and was as it ended."""
    first_rows, block = old["first_rows"].copy(), old["clock"][0] // 8
    first_rows[block % len(first_rows)] = old["sample"]["rows"][block * 8 % 64]
    return first_rows


def _drift(old: Tree) -> Tree:
    """The tests of the columns start afresh. That of the error goes on, and so does an open incident."""
    monitor, width = DriftMonitor(), len(old["layout"])
    monitor.reshape(restore_layout(old["layout"]), old["classes"])
    monitor.begin()
    new = monitor.snapshot()
    new["error"]["series"] = _series(old["monitors"][2])
    row, labelled_row, wake, _, judge_at = old["desk"]["clock"]
    never = 1 << 40
    timers = [timer if timer < never else NEVER for timer in (wake, judge_at)]
    new["workspace"]["counters"][:5] = row, labelled_row, row, *timers
    if incident := old["incident"]:
        del incident["in_amounts"]
        samples = {"rows_before": np.zeros((0, width)), "labels_before": np.zeros((0, FEATURES + width))}
        new["incident"] = incident | samples | {"is_abrupt": False}
    return new


def _novelty(old: Tree) -> Tree:
    """The stored rows and open groups go on. The forest and the index of words start afresh."""
    state, fresh = old["state"], NoveltyMonitor().snapshot()["state"]
    del state["scratch"]
    state |= {"forest": fresh["forest"], "topics": fresh["topics"]}
    state["groups"]["words"] = fresh["groups"]["words"]
    state["counters"] = np.append(state.pop("clock"), [state["known"]["since"].max(), 0, 0])
    state["gauges"] = np.append(state["gauges"], -np.inf)
    return old


def detector_from_2(detector: Tree) -> None:
    """Convert the state of a `DriftDetector`."""
    detector["series"] = _series(detector.pop("monitor"))


_CONVERSIONS = {
    "intervals": ("quantiles", _quantiles),
    "schema": ("schema", _schema),
    "drift": ("drift", _drift),
    "novelty": ("novelty", _novelty),
}


def from_2(job: Tree) -> None:
    for monitor in job["stages"]["watchers"]:
        if monitor["kind"] in _CONVERSIONS:
            monitor["kind"], convert = _CONVERSIONS[monitor["kind"]]
            monitor["state"] = convert(monitor["state"])
