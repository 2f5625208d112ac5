"""Migrations of the monitors and their events."""

from wych.core.state import Tree


def from_2(job: Tree) -> None:
    """They are unchanged."""
