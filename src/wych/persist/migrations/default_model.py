"""Migrations of the default model."""

from wych.core.state import Tree


def from_2(job: Tree) -> None:
    """It is unchanged."""
