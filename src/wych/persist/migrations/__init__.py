"""Bring a tree that an earlier release saved up to the present format, one format at a time."""

from collections.abc import Callable

from wych.core.state import Tree
from wych.persist.migrations import columns, default_model, estimators, job, metrics, monitors

FORMAT = 3

MIGRATIONS: dict[int, list[Callable[[Tree], None]]] = {
    1: [],  # Format 2 only added fields that have defaults.
    2: [columns.from_2, default_model.from_2, monitors.from_2, metrics.from_2, job.from_2],
}
"""For each format, the steps that change a job's tree, in place, into that of the next format."""


def migrate(tree: Tree, saved_format: int) -> Tree:
    """Convert the job in a file's tree, if it has one. Each job of a `KeyedJobs` is a file of its own."""
    state = tree["state"] if saved_format < FORMAT else {}
    if tree.get("kind") != "Job" and "columns" in state:  # a model for tables, which has no job
        columns.from_2(state)
    if job_tree := state if tree.get("kind") == "Job" else state.get("job"):
        for earlier in range(saved_format, FORMAT):
            for step in MIGRATIONS[earlier]:
                step(job_tree)
    if saved_format <= 2:
        metrics.window_from_2(tree)
        estimators.from_2(tree)
        if tree.get("kind") == "DriftDetector":
            monitors.detector_from_2(state)
    return tree
