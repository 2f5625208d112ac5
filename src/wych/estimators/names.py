"""Refuse column names that do not fit. Spark's workers import this, so it needs no scikit-learn."""

import difflib
from collections.abc import Iterable, Sequence

from wych.errors import DataError, UsageError


def require_overlap(names: Iterable[str], known: Iterable[str]) -> None:
    """Refuse to answer rows about which a model could know nothing."""
    names, known = list(names), list(known)
    if names and known and set(known).isdisjoint(names):
        near = difflib.get_close_matches(names[0], known, n=1, cutoff=0)
        raise DataError(
            f"X has none of the model's columns: it has {names[0]!r}, and the model has {near[0]!r}",
            cure="Name the columns as they were named in training.",
        )


def require_columns(names: Iterable[str], known: Sequence[str]) -> None:
    """Refuse a misspelt column."""
    for name in names:
        if name not in known:
            near = ", ".join(map(repr, difflib.get_close_matches(str(name), known, cutoff=0)))
            raise UsageError(f"there is no column {name!r}. The nearest names are {near}.")
