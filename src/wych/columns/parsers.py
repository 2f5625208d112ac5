"""The float that a cell gives under each role."""

import unicodedata
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np

from wych.columns.cells import BLANKS, NUMBERS, Cell, largest, means_missing, plain
from wych.columns.notation import DEFAULT_NOTATION, Notation
from wych.columns.quantities import HUGE, parse_number, parse_quantity
from wych.columns.table import Table
from wych.columns.times import (
    NO_MOMENT,
    Moment,
    counted_seconds,
    moment_of,
    parse_iso,
    parse_moment,
    unpack_date,
)
from wych.kernels.hashing import hash_text
from wych.kernels.jit import Floats

_MEMO_SIZE = 1 << 16
_LONGEST_REMEMBERED = 200
_REMEMBERED = NUMBERS | {np.int32, np.int64, np.float64}
_PADDING = " \t\r\n\0\xa0"
_FEW_TIMES = 32  # Fewer are read sooner without Arrow.


class CellParser(dict[Any, float]):
    """Maps any cell to one float under one role, NaN if missing, and remembers recent answers.

    The float is a number, a category's hash or a time's seconds. Other roles give 0 for a value, and
    differ only in that "empty" takes words such as NA for missing. Threads may share a parser: an
    answer depends on the cell alone, and each use of the memo is one step of a dict.

    Parameters
    ----------
    role
        The column's.
    missing
        The user's further markers of a missing value.
    notation
        Without one, only numbers as programs write them are numbers.
    """

    def __init__(self, role: str, missing: tuple[str, ...], notation: Notation | None = None) -> None:
        self.role, self.notation = role, notation
        self.blanks = BLANKS.union(marker.strip() for marker in missing)
        self.blank_numbers = frozenset(map(parse_number, missing)) - {None}
        self._date_order = notation.date_order if notation else ""

    def __missing__(self, cell: Any) -> float:
        is_text = type(cell) is str
        value = self._parse(cell if is_text else plain(cell))
        if len(self) > _MEMO_SIZE:
            self.clear()
        # Objects of other types may be equal and yet read differently, as times in two zones do.
        if len(cell) < _LONGEST_REMEMBERED if is_text else type(cell) in _REMEMBERED:
            self[cell] = value
        return value

    def parse_all(self, cells: Sequence[Any]) -> Floats:
        return np.fromiter(map(self.__getitem__, cells), np.float64, len(cells))

    def clean(self, numbers: Floats) -> Floats:
        """Blank, in place, the numbers that stand for no value."""
        if largest(numbers) >= HUGE:  # One quick pass clears most blocks.
            numbers[np.abs(numbers) >= HUGE] = nan
        for marker in self.blank_numbers:
            numbers[numbers == marker] = nan
        return numbers

    def moment(self, cell: Any) -> Moment:
        """A cell of a column of times. A number counts from 1970, unless the column packs its dates."""
        if type(cell) is datetime and len(self.blanks) == len(BLANKS):
            return moment_of(cell)
        if type(cell := plain(cell)) is str:
            if (text := cell.strip(_PADDING)) in self.blanks:
                return NO_MOMENT
            if (moment := parse_moment(text, self._date_order)) is not NO_MOMENT:
                return moment
            cell = parse_number(text)
        if cell is None or not self._is_value(number := float(cell)):
            return NO_MOMENT
        return (unpack_date(number), 0.0) if self._date_order == "ymd" else (counted_seconds(number), nan)

    def column_moments(self, table: Table, at: int) -> Floats:
        """`moment` for a table's column, with shape (n_rows, 2)."""
        moments = np.full((len(table), 2), nan, order="F")
        numbers, name = self.clean(table.numbers[:, at].copy()), table.names[at]
        if table.declared.get(name) == "time":  # Its numbers are seconds, however large.
            moments[:, 0], moments[:, 1] = (
                numbers,
                nan if table.notations.get(name, DEFAULT_NOTATION).zone else 0,
            )
        elif self._date_order == "ymd":
            distinct, inverse = np.unique(numbers, return_inverse=True)
            moments[:] = self._moments(distinct.tolist())[inverse]
        else:
            moments[:, 0] = counted_seconds(numbers)
        if at in table.coded:
            rows, words, inverse = table.words_in(at)
            moments[rows] = self._moments(words)[inverse]
        return moments

    def _moments(self, cells: Sequence[Any]) -> Floats:
        if len(cells) >= _FEW_TIMES and str(cells[-1])[4:5] == "-":
            moments = parse_iso([None if cell in self.blanks else cell for cell in cells])
            if moments is not None:
                return moments
        return np.array(list(map(self.moment, cells))).reshape(-1, 2)

    def _is_value(self, number: float) -> bool:
        return abs(number) < HUGE and number not in self.blank_numbers

    def _parse(self, cell: Cell) -> float:
        if self.role == "time":
            return self.moment(cell)[0]
        if cell is None:
            return nan
        if not isinstance(cell, str):
            if not self._is_value(cell):
                return nan
            if self.role == "category":
                return float(hash_text(repr(int(cell) if cell % 1 == 0 else cell)))
            return float(cell) if self.role == "number" else 0.0
        if (text := cell.strip(_PADDING)) in self.blanks:
            return nan
        if self.role == "number":
            number = parse_number(text)
            if number is None and self.notation:
                number = parse_quantity(text, self.notation)
            return float(number) if number is not None and self._is_value(number) else nan
        if self.blank_numbers and parse_number(text) in self.blank_numbers:
            return nan
        if self.role == "category":
            return float(hash_text(unicodedata.normalize("NFKC", text)))
        if self.role == "empty" and (means_missing(text) or not abs(parse_number(text) or 0) < HUGE):
            return nan
        return 0.0


parser_for = lru_cache(maxsize=32)(CellParser)
"""One parser serves all columns of a role and notation, in every job."""
