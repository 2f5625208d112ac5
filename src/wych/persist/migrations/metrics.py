"""Migrations of the scores."""

from wych.core.state import Tree


def from_2(job: Tree) -> None:
    """They are unchanged."""
