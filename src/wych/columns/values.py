"""The floats that a cell gives under each role."""

import unicodedata
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import BLANKS, HUGE, Cell, is_gap, largest, parse_number, parse_time, plain
from wych.columns.roles import Role
from wych.columns.text import TAG_FLOATS, TEXT_FLOATS
from wych.core.layout import CALENDAR, TAGS, TIME, WORDS, Feature
from wych.kernels.hashing import hash_text

_MEMO_SIZE = 20_000
_DAY = 86_400.0
_YEAR = 365.2425  # days
_SUFFIXES = {
    "number": [""],
    "category": [""],
    "time": [*CALENDAR, TIME],
    "text": [f"{WORDS}{at}" for at in range(TEXT_FLOATS)],
    "tags": [f"{TAGS}{at}" for at in range(TAG_FLOATS)],
}


class Reader(dict[Any, float]):
    """Maps any cell to one float under one role, NaN if missing, and remembers recent answers.

    The float is a number, a category's hash or a time's seconds. Other roles give 0 for a value.
    """

    def __init__(self, role: Role, missing: tuple[str, ...]) -> None:
        self.role = role
        self.blanks = BLANKS.union(marker.strip() for marker in missing)
        self.blank_numbers = frozenset(map(parse_number, missing)) - {None}

    def __missing__(self, cell: Any) -> float:
        value = self._read(plain(cell))
        if len(self) > _MEMO_SIZE:
            self.clear()
        if type(cell) is not str or len(cell) < 200:
            self[cell] = value
        return value

    def clean(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        """Blank, in place, the numbers that stand for no value."""
        if largest(numbers) >= HUGE:  # One quick pass clears most blocks.
            numbers[np.abs(numbers) >= HUGE] = nan
        for marker in self.blank_numbers:
            numbers[numbers == marker] = nan
        return numbers

    def _read(self, cell: Cell) -> float:
        if cell is None:
            return nan
        text = cell.strip(" \t\r\n\0\xa0") if isinstance(cell, str) else None
        number: Any = cell if text is None else parse_number(text)
        is_blank_number = number is not None and (number in self.blank_numbers or not abs(number) < HUGE)
        if is_blank_number or text in self.blanks:
            return nan
        if self.role == "category":
            name = repr(int(number) if number % 1 == 0 else number) if text is None else text
            return float(hash_text(unicodedata.normalize("NFKC", name)))
        if self.role in ("number", "time") and number is not None:
            return float(number)
        if self.role == "time":
            return parse_time(text or "")
        return nan if self.role == "number" or (self.role == "empty" and text and is_gap(text)) else 0.0


reader = lru_cache(maxsize=32)(Reader)
"""One `Reader` serves all columns of a role, in every job."""


def features_of(column: str, role: Role) -> list[Feature]:
    return [Feature(column + suffix, column, role == "category") for suffix in _SUFFIXES.get(role, [])]


def calendar(seconds: Any, n_cycles: int) -> tuple[Any, ...]:
    """The hour, the weekday from Monday as 0, and the share of the year gone, of a float or an array.

    Only the first `n_cycles` are given, and the others are -1.
    """
    days, rest = divmod(seconds // 1, _DAY)
    return (rest / 3600, (days + 3) % 7, days % _YEAR / _YEAR)[:n_cycles] + (0 * days - 1,) * (3 - n_cycles)
