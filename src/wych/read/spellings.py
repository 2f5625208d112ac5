"""Numbers and dates as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wych.columns.cells import Cell, full_year, is_gap
from wych.columns.frames import of_strings
from wych.columns.table import Table
from wych.errors import DataError

Mark = str  # "." or ",", or "" where nothing has shown which

_NUMBER = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−])? ?(?P<currency>[$€£¥₹])? ?(?P<late_sign>[-−])?"
    r"(?P<digits>[.,]?\d+(?:[.,' ’]\d+)*\.?)(?P<power>[eE][-+]?\d+)?(?P<last_sign>-)?"
    r" ?(?P<unit>[%$€£¥₹]|(?<= )[^\d\s()]{1,6}|°[CF]?)?(?(open)\))"
)
_WITH_MARK = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:[{other}' ’]\d\d\d?)*[{other}' ’]\d{{3}})(?:[{mark}](\d*))?")
    for mark, other in (".,", ",.")
}
_DATE = re.compile(r"\s*(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<!\.)\d\d)(?![\d/-])(,? .*|T.*)?")


def readings(text: str) -> tuple[dict[Mark, float], str]:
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
    columns: dict[str, Sequence[str]], decimal: Mark | None
) -> tuple[dict[str, Mark], list[str]]:
    """Find the columns that mostly hold numbers, each one's decimal mark, and their units."""
    known = {cell: readings(cell) for cell in set().union(*columns.values()) if not is_gap(cell)}
    shown: dict[str, set[Mark]] = {}
    doubts, units, empty = {}, set(), []
    for name, cells in columns.items():
        present = set(cells) & known.keys()
        numbers = [cell for cell in present if known[cell][0]]
        own_units = {known[cell][1] for cell in numbers} - {""}
        if not present:
            empty.append(name)
        elif 2 * len(numbers) > len(present) and len(own_units) < 2 and not any(map(_is_code, numbers)):
            units |= own_units
            shown[name] = {mark for cell in numbers if len(known[cell][0]) == 1 for mark in known[cell][0]}
            doubts[name] = min(
                (cell for cell in numbers if len(set(known[cell][0].values())) == 2), default=""
            )
    everywhere = set().union(*shown.values())
    usual = decimal or (min(everywhere) if len(everywhere) == 1 else "")
    marks = dict.fromkeys(empty, ",") if usual == "," else {}
    for name, own in shown.items():
        marks[name] = decimal or (min(own) if len(own) == 1 else usual) or "." * ("." in doubts[name])
        if not marks[name] and doubts[name]:
            raise DataError(
                f"the comma in {doubts[name]!r} could mark decimals or thousands",
                column=name,
                cure="Add --decimal , or --decimal . to settle it.",
            )
    return marks, sorted(units)


def _is_code(cell: str) -> bool:
    return len(cell) > 15 and cell.isdigit()  # A float would round it.


def read_numbers(
    names: tuple[str, ...], columns: Sequence[pa.ChunkedArray], mark: Mark, units: Collection[str]
) -> Table:
    """Read text columns as numbers. Cells that are none stay words."""
    text = pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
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
    dates = {
        word: match for word in table.words if isinstance(word, str) and (match := _DATE.fullmatch(word))
    }
    orders, doubt = set(), None
    for at in table.coded.tolist() if dates else []:
        cells = {cell for cell in table.column(at) if isinstance(cell, str) and not is_gap(cell.strip())}
        matches = [dates[cell] for cell in sorted(cells) if cell in dates]
        if 2 * len(matches) > len(cells):
            own = {order for order in ("dmy", "mdy") if _fits(matches, order)}
            if len(own) == 1 or (own and matches[0][2] == "."):  # Nobody puts the month first with dots.
                orders.add(min(own))
            elif own:
                doubt = table.names[at], matches[0][0].strip()
    if doubt and not orders:
        raise DataError(
            f"dates such as {doubt[1]!r} could have the day or the month first",
            column=doubt[0],
            cure="Add --date-order dmy or --date-order mdy to settle it.",
        )
    return min(orders, default=None)


def _fits(matches: Iterable[re.Match[str]], order: str) -> bool:
    return all(_as_iso(match, order) for match in matches)


def with_iso_dates(table: Table, order: str) -> Table:
    words = [
        (isinstance(word, str) and (match := _DATE.fullmatch(word)) and _as_iso(match, order)) or word
        for word in table.words
    ]
    return replace(table, words=words)


def _as_iso(match: re.Match[str], order: str) -> str | None:
    day, month = (int(match[1]), int(match[3]))[:: 1 if order == "dmy" else -1]
    fits = 1 <= day <= 31 and 1 <= month <= 12
    return f"{full_year(match[4])}-{month:02}-{day:02}{match[5] or ''}" if fits else None
