"""How a column writes its numbers and dates."""

from typing import NamedTuple


class Notation(NamedTuple):
    """What one cell cannot tell. A file's reader settles it, or else the column's first cells do."""

    decimal: str = "."
    """The decimal mark: "." or ",", or "" where nothing has shown which."""
    units: tuple[str, ...] = ()
    """Units that a number may carry. Where one is a unit of time, all durations are counted in it."""
    date_order: str = ""
    """One of "dmy" or "mdy" for 31/01/2027, "d.m.y" for 31.01.27, "ymd" for 20270131, or "" if unknown."""
    zone: str = ""
    """The time zone, as Arrow names it, that gives the local hour of a time in UTC."""


DEFAULT_NOTATION = Notation()
