"""Errors that users can act on. Each says where, why and what to do."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class WychError(Exception):
    """Base of the errors that the fronts show without a traceback."""


class UsageError(WychError, ValueError):
    """An option, parameter or call that cannot work."""


class DataError(WychError, ValueError):
    """Input that cannot be used. The parts stay apart so that every front reports the same facts.

    >>> print(DataError("found 'off'", cure="Add --missing off.", source="a.csv", row=4, column="temp"))
    a.csv, row 4, column 'temp': found 'off'. Add --missing off.
    """

    def __init__(
        self,
        cause: str,
        *,
        cure: str = "",
        source: str | None = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause, self.cure, self.source, self.row, self.column = cause, cure, source, row, column

    def __str__(self) -> str:
        places = [
            self.source,
            None if self.row is None else f"row {self.row}",
            None if self.column is None else f"column {self.column!r}",
        ]
        where = ", ".join(place for place in places if place)
        return f"{where + ': ' if where else ''}{self.cause}. {self.cure}".rstrip()


def require_overlap(names: Iterable[str], known: Iterable[str]) -> None:
    """Refuse to answer rows about which a model could know nothing."""
    names, known = list(names), list(known)
    if names and known and set(known).isdisjoint(names):
        near = get_close_matches(names[0], known, n=1, cutoff=0)
        raise DataError(
            f"X has none of the model's columns: it has {names[0]!r}, and the model has {near[0]!r}",
            cure="Name the columns as they were named in training.",
        )


def require_columns(names: Iterable[str], known: Sequence[str]) -> None:
    """Refuse a misspelt column."""
    for name in names:
        if name not in known:
            near = ", ".join(map(repr, get_close_matches(str(name), known, cutoff=0)))
            raise UsageError(f"there is no column {name!r}. The nearest names are {near}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise WychError(
            f"this needs the '{extra}' extra, as {error.name} is not installed. "
            f'In the wych source folder, run: pip install ".[{extra}]"'
        ) from None
