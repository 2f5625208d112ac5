"""Stages that follow the model and tell people what changed: drift, schema, novel classes, intervals."""

from collections.abc import Sequence

from wych.core.stage import Stage, Task
from wych.core.state import Tree
from wych.errors import DataError
from wych.monitors.drift.watcher import DriftWatcher
from wych.monitors.intervals import IntervalWatcher
from wych.monitors.novelty.watcher import NoveltyWatcher
from wych.monitors.schema import SchemaWatcher

_KINDS: dict[str, type[Stage]] = {
    "intervals": IntervalWatcher,
    "novelty": NoveltyWatcher,
    "schema": SchemaWatcher,
    "drift": DriftWatcher,
}


def make_monitors(task: Task, seed: int, finds_novelty: bool) -> list[Stage]:
    """Make the stages to fold, in this order, after a model. Their samples do not depend on `seed`."""
    watchers: list[Stage] = []  # Those that write into a row's answer go first.
    if task == "regression":
        watchers.append(IntervalWatcher())
    elif not finds_novelty:
        watchers.append(NoveltyWatcher())
    return [*watchers, SchemaWatcher(), DriftWatcher()]


def snapshot_monitors(watchers: Sequence[Stage]) -> list[Tree]:
    names = {kind: name for name, kind in _KINDS.items()}
    return [{"kind": names[type(watcher)], "state": watcher.snapshot()} for watcher in watchers]


def restore_monitors(trees: Sequence[Tree]) -> list[Stage]:
    """Rebuild what `snapshot_monitors` described."""
    if unknown := [tree["kind"] for tree in trees if tree["kind"] not in _KINDS]:
        raise DataError(f"the saved watcher {unknown[0]!r} is unknown", cure="Upgrade wych.")
    return [_KINDS[tree["kind"]].restore(tree["state"]) for tree in trees]
