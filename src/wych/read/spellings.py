"""Numbers and dates as people and spreadsheets write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import isnan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wych.columns.cells import BLANKS, Cell, full_year, is_gap, parse_number, parse_time
from wych.columns.frames import of_strings
from wych.columns.table import Table, tidy
from wych.errors import DataError

Mark = str  # "." or ",", or "" where nothing has shown which
Values = dict[Mark, float]

_NUMBER = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−])? ?(?P<currency>[$€£¥₹])? ?(?P<late_sign>[-−])?"
    r"(?P<digits>[.,]?\d+(?:[.,' ’]\d+)*\.?)(?P<power>[eE][-+]?\d+)?(?P<last_sign>-)?"
    r" ?(?P<unit>[%$€£¥₹]|°[CF]?|[^\W\d_]{1,5}(?:/[^\W\d_]{1,3})?)?(?(open)\))"
)
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}+|-?[0-9]++\.[0-9]++(?:[eE][-+]?[0-9]++)?")
_WITH_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:,\d\d)*(?:[,' ’]\d{3})+)(?:\.(\d*))?"),
    # Four groups between points are more likely an address on a network.
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?!(?:\.\d+){3}$)(?:[.' ’]\d{3})+)(?:,(\d*))?"),
}
_DATE = re.compile(r"\s*(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<!\.)\d\d)(?![\d/-])(,? .*|T.*)?")
_SHORT_DATE = re.compile(r"\s*(0[1-9]|[12]\d|3[01])(\.)(0[1-9]|1[0-2])\.(\d\d)(,? .*)?")
_PACKED_DATE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?")


def readings(text: str) -> tuple[Values, str]:
    """What a cell is worth under each decimal mark that fits it, and its unit.

    >>> readings("1,234"), readings("(1 234,5 €)")
    (({'.': 1234.0, ',': 1.234}, ''), ({',': -1234.5}, '€'))
    """
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", text).strip()) if len(text) < 100 else None
    if not match:
        return {}, ""
    negative = match["open"] or match["sign"] in ("-", "−") or match["late_sign"] or match["last_sign"]
    values = {}
    for mark, pattern in _WITH_MARK.items():
        if parts := pattern.fullmatch(match["digits"]):
            whole = "".join(filter(str.isdigit, parts[1]))
            values[mark] = float(f"{'-' if negative else ''}{whole}.{parts[2] or 0}{match['power'] or ''}")
    return values, match["currency"] or match["unit"] or ""


def settle_numbers(
    columns: Mapping[str, Sequence[str]], decimal: Mark | None, likes_points: bool
) -> tuple[dict[str, Mark], list[str]]:
    """Find the columns that mostly hold numbers, each one's decimal mark, and their units.

    Where the file `likes_points`, 1.234 beside 987 is near one, unless other cells say otherwise.
    """
    numeric, units, empty = {}, set(), []
    read = cache(readings)
    for name, cells in columns.items():
        if not (present := {cell: read(cell) for cell in sorted(_telling_cells(cells)) if not is_gap(cell)}):
            empty.append(name)
        elif (unit := _usual_unit(present)) is not None and not any(map(_is_code, present)):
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
    return marks, sorted(units - {""})


def _usual_unit(cells: Mapping[str, tuple[Values, str]]) -> str | None:
    """The unit, or "" for none, with which most of the cells are numbers. None if there is no such."""
    counts = Counter(unit for values, unit in cells.values() if values)
    unit, count = max(counts.items(), key=lambda entry: entry[1], default=("", 0))
    if unit.isalpha() and 10 * (counts.total() - count - counts[""]) > len(cells):
        return None  # Seats such as 1A, 2A and 2B are no amperes.
    return unit if 2 * count > len(cells) else None


def _unshown_mark(column: str, cells: Mapping[str, Values], likes_points: bool) -> Mark:
    doubts = [cell for cell, values in cells.items() if len(set(values.values())) == 2]
    if doubts and ("," in doubts[0] or not (likes_points or len(doubts) == len(cells))):
        cause = f"{doubts[0]!r} could have decimals or thousands"
        raise DataError(cause, column=column, cure="Add --decimal , or --decimal . to settle it.")
    return "." if doubts else ""


def _telling_cells(cells: Sequence[str]) -> set[str]:
    """The distinct cells or, of numbers as programs write them, one that shows the point."""
    distinct = set(cells)
    if all(map(PLAIN_NUMBER.fullmatch, distinct - BLANKS)):
        return next(({cell} for cell in distinct if len(readings(cell)[0]) == 1), distinct)
    return distinct


def _only(marks: set[Mark]) -> Mark:
    return min(marks) if len(marks) == 1 else ""


def _is_code(cell: str) -> bool:
    return len(cell) > 15 and cell.removeprefix("-").isdigit()  # A float would round it.


def read_numbers(cells: pa.Table, mark: Mark, units: Collection[str]) -> Table:
    """Read text columns as numbers. Cells that are none stay words."""
    names = tuple(cells.column_names)
    text = pa.concat_arrays([chunk for column in cells.columns for chunk in column.chunks])
    point = "," if mark == "," else r"\."
    is_plain = pc.match_substring_regex(text, rf"^-?\d+({point}\d+)?([eE][-+]?\d+)?$")
    plain = pc.if_else(is_plain, text, None)
    plain = pc.replace_substring(plain, ",", ".") if mark == "," else plain
    numbers = plain.cast(pa.float64()).to_numpy(zero_copy_only=False).reshape(len(names), -1).T
    rest = of_strings(("",), [pa.chunked_array([pc.if_else(is_plain, None, text)])])
    values = np.array([_read_number(word, mark, units) for word in rest.words], np.float64)
    codes = rest.codes.reshape(len(names), -1).T
    numbers = np.where(codes, values[codes], numbers)
    codes = np.where(np.isnan(numbers), codes, 0)
    coded = np.flatnonzero(codes.any(axis=0))
    return Table(names, numbers, coded, codes[:, coded], rest.words)


def _read_number(word: Cell, mark: Mark, units: Collection[str]) -> float | None:
    values, unit = readings(word) if isinstance(word, str) else ({}, "")
    if unit and unit not in units:
        return None
    if mark in values or len(set(values.values())) != 1:
        return values.get(mark)
    return values.popitem()[1]


def settle_date_order(table: Table) -> str | None:
    """Tell day-first from month-first dates, or refuse if the prefix has dates that could be either."""
    orders, doubt = set(), None
    for name, matches in _columns_of_dates(table, _DATE, share=0.5):
        own = {order for order in ("dmy", "mdy") if all(_as_iso(match, order) for match in matches)}
        if len(own) == 1 or (own and matches[0][2] == "."):  # Nobody puts the month first with dots.
            orders.add(min(own))
        elif own:
            doubt = name, matches[0][0].strip()
    if doubt and not orders:
        raise DataError(
            f"dates such as {doubt[1]!r} could have the day or the month first",
            column=doubt[0],
            cure="Add --date-order dmy or --date-order mdy to settle it.",
        )
    return min(orders, default=None)


def find_short_dates(table: Table) -> list[str]:
    """The columns of dates such as 13.01.27. One such cell could be a time of day, but not all of them."""
    return [name for name, _ in _columns_of_dates(table, _SHORT_DATE, share=0.9)]


def _columns_of_dates(
    table: Table, date: re.Pattern[str], share: float
) -> Iterator[tuple[str, list[re.Match[str]]]]:
    """The columns in which over that share of the distinct words are such dates, with those dates."""
    dates = {word: match for word in table.words if isinstance(word, str) and (match := date.fullmatch(word))}
    for at in table.coded.tolist() if dates else []:
        words = {cell for cell in table.column(at) if isinstance(cell, str) and not is_gap(cell.strip())}
        if len(matches := [dates[word] for word in sorted(words) if word in dates]) > share * len(words):
            yield table.names[at], matches


def with_iso_dates(table: Table, order: str | None, short: Collection[str]) -> Table:
    """Respell dates in the given order, and those in the columns that `find_short_dates` gave."""
    if order:
        table = replace(table, words=_respelt(table.words, _DATE, order))
    if not short:
        return table
    shift = len(table.words) * np.isin(table.names, list(short))[table.coded]
    codes = np.where(table.codes, table.codes + shift, 0).astype(table.codes.dtype)
    return replace(table, codes=codes, words=[*table.words, *_respelt(table.words, _SHORT_DATE, "dmy")])


def are_packed_dates(times: Iterable[Cell]) -> bool | None:
    """Whether times are written like 20270131, as one count of seconds in 27 may be. None if undecided.

    >>> are_packed_dates([20270131, "20270201143000"]), are_packed_dates([20270131, 20270132])
    (True, False)
    """
    numbers = {cell for cell in map(tidy, times) if parse_number(str(cell)) is not None}
    n_dates = sum(not isnan(parse_time(str(unpack_date(cell)))) for cell in numbers)
    return n_dates > 0.9 * len(numbers) if numbers else None


def unpack_date(cell: Cell) -> Cell:
    """Respell a date such as 20270131. Any other number becomes a word, and so no time."""
    if match := _PACKED_DATE.fullmatch(str(cell).strip()):
        return "{}-{}-{} {}:{}:{}".format(*match.groups("00"))
    return cell if cell is None or isinstance(cell, str) else f"{cell} among dates"


def _respelt(words: Iterable[Cell], date: re.Pattern[str], order: str) -> list[Cell]:
    return [
        (isinstance(word, str) and (match := date.fullmatch(word)) and _as_iso(match, order)) or word
        for word in words
    ]


def _as_iso(match: re.Match[str], order: str) -> str | None:
    day, month = (int(match[1]), int(match[3]))[:: 1 if order == "dmy" else -1]
    fits = 1 <= day <= 31 and 1 <= month <= 12
    return f"{full_year(match[4])}-{month:02}-{day:02}{match[5] or ''}" if fits else None
