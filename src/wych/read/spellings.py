"""How a text file writes its numbers and dates, settled from its first rows."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wych.columns.cells import BLANKS, Cell, means_missing, tidy
from wych.columns.frames import of_strings
from wych.columns.notation import DEFAULT_NOTATION, Notation
from wych.columns.parsers import parser_for
from wych.columns.quantities import are_padded_codes, parse_number, parse_quantity, readings, usual_unit
from wych.columns.table import Table
from wych.columns.times import fitting_orders, unpack_date
from wych.errors import DataError

Mark = str
"""A column's decimal mark: "." or ",", or "" where nothing has shown which, or `PADDED`."""
PADDED = "padded"  # Its digits are codes with leading zeros.
Values = dict[Mark, float]

PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}+|-?[0-9]++\.[0-9]++(?:[eE][-+]?[0-9]++)?")


def settle_numbers(
    columns: Mapping[str, Sequence[str]], decimal: Mark | None, likes_points: bool
) -> tuple[dict[str, Mark], list[str]]:
    """Find the columns that mostly hold numbers, each one's decimal mark, and their units.

    Where the file `likes_points`, 1.234 beside 987 is near one, unless other cells say otherwise.
    """
    numeric, units, empty, padded = {}, set(), [], []
    for name, cells in columns.items():
        distinct = set(cells) - BLANKS
        present = {
            cell: readings(cell) for cell in sorted(_telling_cells(distinct)) if not means_missing(cell)
        }
        if not present:
            empty.append(name)
        elif are_padded_codes(distinct) and usual_unit(present) == "":
            padded.append(name)
        elif (unit := usual_unit(present)) is not None and not any(map(_is_code, present)):
            numeric[name] = {
                cell: values for cell, (values, own) in present.items() if values and own == unit
            }
            units.add(unit)

    # A cell that fits one mark alone shows it, first for its column and then for the file.
    shown = {
        name: {min(values) for values in cells.values() if len(values) == 1}
        for name, cells in numeric.items()
    }
    usual = decimal or _only(set().union(*shown.values()))
    marks = dict.fromkeys(empty, usual) if usual == "," or not likes_points else {}
    for name, found in numeric.items():
        marks[name] = decimal or _only(shown[name]) or usual or _unshown_mark(name, found, likes_points)
    return marks | dict.fromkeys(padded, PADDED), sorted(units - {""})


def _unshown_mark(column: str, cells: Mapping[str, Values], likes_points: bool) -> Mark:
    doubts = [cell for cell, values in cells.items() if len(set(values.values())) == 2]
    if doubts and ("," in doubts[0] or not (likes_points or len(doubts) == len(cells))):
        cause = f"{doubts[0]!r} could have decimals or thousands"
        raise DataError(cause, column=column, cure="Add --decimal , or --decimal . to settle it.")
    return "." if doubts else ""


def _telling_cells(distinct: set[str]) -> set[str]:
    """The distinct cells or, of numbers as programs write them, one that shows the point."""
    if all(map(PLAIN_NUMBER.fullmatch, distinct)):
        return next(({cell} for cell in distinct if len(readings(cell)[0]) == 1), distinct)
    return distinct


def _only(marks: set[Mark]) -> Mark:
    return min(marks) if len(marks) == 1 else ""


def _is_code(cell: str) -> bool:
    return len(cell) > 15 and cell.removeprefix("-").isdigit()  # A float would round it.


def read_numbers(cells: pa.Table, mark: Mark, units: Collection[str]) -> Table:
    """Read text columns as numbers. Cells that are none stay words."""
    names = tuple(cells.column_names)
    if mark == PADDED:
        return replace(of_strings(names, cells.columns), declared=dict.fromkeys(names, PADDED))
    text = pa.concat_arrays([chunk for column in cells.columns for chunk in column.chunks])
    point = "," if mark == "," else r"\."
    is_plain = pc.match_substring_regex(text, rf"^-?\d+({point}\d+)?([eE][-+]?\d+)?$")
    plain = pc.if_else(is_plain, text, None)
    plain = pc.replace_substring(plain, ",", ".") if mark == "," else plain
    numbers = plain.cast(pa.float64()).to_numpy(zero_copy_only=False).reshape(len(names), -1).T
    rest = of_strings(("",), [pa.chunked_array([pc.if_else(is_plain, None, text)])])
    notation = Notation(mark, tuple(units))
    values = np.array(
        [None, *(parse_quantity(str(word).strip(), notation) for word in rest.words[1:])], np.float64
    )
    codes = rest.codes.reshape(len(names), -1).T
    numbers = np.where(codes, values[codes], numbers)
    codes = np.where(np.isnan(numbers), codes, 0)
    coded = np.flatnonzero(codes.any(axis=0))
    return Table(names, numbers, coded, codes[:, coded], rest.words)


def settle_date_order(table: Table) -> str | None:
    """Tell day-first from month-first dates, or refuse if the prefix has dates that could be either."""
    orders, doubt = set(), None
    for name, words, fitting in _columns_of_dates(table):
        if len(fitting) > 1:
            doubt = name, next(word for word in words if fitting_orders([word]))
        elif fitting != ["d.m.y"]:
            orders.update(fitting)
    if doubt and not orders:
        raise DataError(
            f"dates such as {doubt[1]!r} could have the day or the month first",
            column=doubt[0],
            cure="Add --date-order dmy or --date-order mdy to settle it.",
        )
    return min(orders, default=None)


def find_short_dates(table: Table) -> list[str]:
    """The columns of dates such as 13.01.27."""
    return [name for name, _, fitting in _columns_of_dates(table) if fitting == ["d.m.y"]]


def _columns_of_dates(table: Table) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each column of dates such as 31/01/2027: its name, its distinct words and the orders that fit."""
    for at in table.coded.tolist():
        words = sorted({word.strip() for word in table.words_in(at)[1] if isinstance(word, str)})
        words = [word for word in words if not means_missing(word)]
        if fitting := fitting_orders(words):
            yield table.names[at], words, fitting


def with_notations(table: Table, dialect: Mapping[str, Any]) -> Table:
    """Pass on what a file's dialect says of its numbers and dates, for the cells that are still words.

    A model keeps it too, and so reads a later dict's "1.234" or "01/02/2027" as this file would.
    """
    marks, units = dialect.get("decimal_marks", {}), tuple(dialect.get("units", ()))
    by_mark = {mark: Notation(mark, units) for mark in ("", ".", ",")}
    notations = {name: by_mark[mark] for name, mark in marks.items() if mark in by_mark}
    for at in table.coded.tolist():
        name = table.names[at]
        if order := "d.m.y" if name in dialect.get("short_dates", ()) else dialect.get("date_order"):
            notations[name] = notations.get(name, DEFAULT_NOTATION)._replace(date_order=order)
    return replace(table, notations=notations | dict(table.notations))


def are_packed_dates(times: Iterable[Cell]) -> bool | None:
    """Whether times are written like 20270131, as one count of seconds in 27 may be. None if undecided.

    >>> are_packed_dates([20270131, "20270201143000"]), are_packed_dates([20270131, 20270132])
    (True, False)
    """
    numbers = {parse_number(str(cell)) for cell in map(tidy, times)} - {None}
    n_dates = sum(not isnan(unpack_date(number or 0)) for number in numbers)
    return n_dates > 0.9 * len(numbers) if numbers else None


def read_times(table: Table, name: str, packed: bool = False) -> Any:
    """A column's times as an array of seconds, with NaN where missing. If `packed`, 20270131 is a date.

    If some cells are no times, it is a list in which those stay words, for the caller's checks to name.
    """
    if name not in table.names:
        return np.full(len(table), np.nan)
    notation, at = table.notations.get(name, DEFAULT_NOTATION), table.names.index(name)
    parser = parser_for("time", (), notation._replace(date_order="ymd") if packed else notation)
    seconds = parser.column_moments(table, at)[:, 0]
    unread = np.flatnonzero(np.isnan(seconds))
    cells = {
        row: cell
        for row, cell in zip(unread.tolist(), map(tidy, table.cells_at(at, unread)), strict=True)
        if cell is not None
    }
    if not cells:
        return seconds
    words = {row: cell if isinstance(cell, str) else f"{cell} among dates" for row, cell in cells.items()}
    return [words.get(row, second) for row, second in enumerate(seconds.tolist())]
