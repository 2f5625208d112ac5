"""What the models know about the floats in a row."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

PERIODS = {".hour": 24.0, ".weekday": 7.0, ".season": 1.0}
CALENDAR = tuple(PERIODS)
TIME, WORDS, TAGS = ".seconds", ".text", ".tags"

Kind = Literal["number", "category", "calendar", "time", "words", "tags"]
"""How to read a feature's float.

number
    A measurement.
category
    A category's hash, a whole number below 2**48.
calendar
    The hour (0 to 24), the weekday (0 to 7) or the share of the year gone. Each wraps round.
time
    Seconds since 1970. It places the row in time, and is no measurement.
words, tags
    Two tokens of a text or of an unordered list, as `kernels.tokens` packs them. A column's
    features are adjacent, and are read together.
"""


class Feature(NamedTuple):
    """One float of each row. A column gives none (an identifier), one or several (a time)."""

    name: str  # unique, such as "amount" or "when.hour"; random draws hash it
    column: str  # the user's column, for messages
    categorical: bool = False
    retired: bool = False  # its column changed role: NaN from now on, and best forgotten

    @property
    def part(self) -> str:
        """What it takes from its column, such as ".hour" or ".text7". Empty for the value itself."""
        return self.name.removeprefix(self.column).rstrip("'")  # Marks set it apart from a retired namesake.

    @property
    def kind(self) -> Kind:
        return _kind_of(self)

    @property
    def is_calendar(self) -> bool:
        """Whether it comes from a time, which moves on without anything having changed."""
        return _kind_of(self) == "calendar"

    def comes_round(self, cells: NDArray[np.float64]) -> bool:
        """Whether this part of the calendar starts again at least twice in some successive rows."""
        return bool(np.count_nonzero(np.diff(cells) < -PERIODS[self.part] / 2) >= 2)

    @property
    def is_scalar(self) -> bool:
        """Whether it is in use, and means something on its own: a number, a category or a calendar part."""
        return not self.retired and _kind_of(self) in ("number", "category", "calendar")


_KINDS: dict[str, Kind] = {TIME: "time", WORDS: "words", TAGS: "tags"} | dict.fromkeys(CALENDAR, "calendar")  # type: ignore[assignment]


@lru_cache(maxsize=1 << 15)
def _kind_of(feature: Feature) -> Kind:
    return "category" if feature.categorical else _KINDS.get(feature.part.rstrip("0123456789"), "number")


Layout = tuple[Feature, ...]
"""A layout only grows at its end, and a feature changes only by being retired."""


def snapshot_layout(layout: Layout) -> list[list[Any]]:
    return list(map(list, layout))


def restore_layout(saved: Iterable[Iterable[Any]]) -> Layout:
    return tuple(Feature(*feature) for feature in saved)


def token_spans(layout: Layout) -> list[tuple[int, int]]:
    """The first feature and the end of each column of words or tags that is in use."""
    spans: dict[str, tuple[int, int]] = {}
    for at, feature in enumerate(layout):
        if not feature.retired and feature.kind in ("words", "tags"):
            spans[feature.column] = spans.get(feature.column, (at,))[0], at + 1
    return list(spans.values())
