"""Migrations of the pending rows."""

from wych.core.state import Tree


def from_2(job: Tree) -> None:
    pending = job["ring"]["slots"]
    pending["cache"] = pending.pop("notes")
