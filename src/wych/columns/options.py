"""What a user may say about columns."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """Overrides of the inferred roles.

    Parameters
    ----------
    ignore
        Columns to leave out, separated by commas.
    categorical
        Columns to read as categories, such as numeric codes.
    numeric
        Columns to read as numbers, whatever they look like.
    missing
        A further value that means "no value", such as -200. May be repeated.
    """

    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
