"""What the models know about the floats in a row."""

from typing import NamedTuple

CALENDAR = (".hour", ".weekday", ".season")


class Feature(NamedTuple):
    """One float of each row. A column gives none (an identifier), one or several (a time)."""

    name: str  # unique, such as "amount" or "when.hour"; random draws hash it
    column: str  # the user's column, for messages
    categorical: bool = False  # the float is a category's hash, a whole number below 2**48
    retired: bool = False  # its column changed role: NaN from now on, and best forgotten

    @property
    def part(self) -> str:
        """What it takes from its column, such as ".hour" or ".words7". Empty for the value itself."""
        return self.name.removeprefix(self.column).rstrip("'")  # Marks set it apart from a retired namesake.

    @property
    def is_calendar(self) -> bool:
        """Whether it comes from a time, which moves on without anything having changed."""
        return self.part in CALENDAR


Layout = tuple[Feature, ...]
"""A layout only grows at its end, and a feature changes only by being retired."""
