"""Stages that follow the model: they add quantiles and novelty to its answers, and tell what changed."""

from collections.abc import Sequence

from wych.core.layout import Layout
from wych.core.stage import Stage, Task
from wych.core.state import Tree
from wych.errors import DataError
from wych.kernels.jit import Floats
from wych.monitors.drift.monitor import DriftMonitor
from wych.monitors.novelty.monitor import NoveltyMonitor
from wych.monitors.quantiles import QuantileMonitor
from wych.monitors.reference import ReferenceMonitor
from wych.monitors.schema import SchemaMonitor

_KINDS: dict[str, type[Stage]] = {  # in the order of work: those that write into a row's answer go first
    "quantiles": QuantileMonitor,
    "novelty": NoveltyMonitor,
    "schema": SchemaMonitor,
    "drift": DriftMonitor,
    "reference": ReferenceMonitor,
}


def make_monitors(
    task: Task,
    *,
    finds_novelty: bool = False,
    watch: bool = True,
    quantiles: Sequence[float] = (),
    saved: Sequence[Tree] = (),
) -> list[Stage]:
    """Make the stages that follow a model, in order. Call `reshape` on each before it processes a record.

    Parameters
    ----------
    finds_novelty : bool
        Whether the model scores novelty itself.
    watch : bool
        If false, make only what `quantiles` need.
    quantiles : sequence of float
        Levels between 0 and 1, for the columns of `PendingRows.answers` that follow the model's own.
    saved : sequence of trees
        From `snapshot_monitors`. These monitors go on, and any other starts afresh.
    """
    wanted = {
        "quantiles": task == "regression" and (watch or len(quantiles) > 0),
        "novelty": task == "classification" and watch and not finds_novelty,
        "schema": watch,
        "drift": watch,
    }
    if unknown := [tree["kind"] for tree in saved if tree["kind"] not in _KINDS]:
        raise DataError(f"the saved monitor {unknown[0]!r} is unknown", cure="Upgrade wych.")
    monitors = {tree["kind"]: _KINDS[tree["kind"]].restore(tree["state"]) for tree in saved}
    monitors |= {name: _KINDS[name]() for name in wanted.keys() - monitors if wanted[name]}
    if isinstance(monitor := monitors.get("quantiles"), QuantileMonitor):
        monitor.choose_levels(quantiles)
    return [monitors[name] for name in _KINDS if name in monitors]


def with_reference(monitors: Sequence[Stage], values: Floats, layout: Layout) -> list[Stage]:
    """Add a monitor that compares the stream with a table of raw rows, in place of any earlier one.

    `values` is (n_rows, n_features). Call `reshape` on the new monitor before it processes a record.
    """
    reference = ReferenceMonitor()
    reference.learn_table(values, layout)
    return [*(monitor for monitor in monitors if not isinstance(monitor, ReferenceMonitor)), reference]


def fill_quantiles(monitors: Sequence[Stage], answers: Floats) -> None:
    """Write the bounds and quantiles into rows laid out as `PendingRows.answers`, and learn nothing."""
    for monitor in monitors:
        if isinstance(monitor, QuantileMonitor):
            monitor.fill(answers)


def snapshot_monitors(monitors: Sequence[Stage]) -> list[Tree]:
    names = {kind: name for name, kind in _KINDS.items()}
    return [{"kind": names[type(monitor)], "state": monitor.snapshot()} for monitor in monitors]
