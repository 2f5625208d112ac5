"""What one cell means: nothing, a number, a time or a word."""

import json
import re
from collections.abc import Collection, Mapping, Set
from datetime import date, datetime, time, timedelta
from math import nan
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.errors import DataError

Cell = float | int | str | None
"""An int is a whole number that a float would round."""

MAX_COLUMNS = 20_000
MAX_DEPTH = 32
_LONGEST_PREFIX = 256
_LONGEST_LIST = 4096  # characters that are searched for quoted tags
TAG_STARTS = ('["', "['", "[]", "[null")
NUMBERS = frozenset({float, int, bool, type(None)})
SCALARS = NUMBERS | {str}
EXACT = 2**53
HUGE = 1e300  # From here up a number is a sentinel or an overflow, not a measurement.

BLANKS = frozenset(
    {"", "?", "NaN", "nan", "NAN", "NULL", "null", "N/A", "n/a", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
"""Missing in any column."""

GAPS = frozenset(
    {"na", "n.a.", "n/a", "none", "null", "nil", "missing", "-", "--", "–", "—", "."}
    | {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
)
"""In any case, missing among numbers or times, but words like any other among words."""

_TRUTHS = {"true": 1.0, "false": 0.0}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_CLOCK = (
    r"(?P<hour>\d\d?)(?::|\.(?=\d\d\.))(?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.?[-/ ]?(?P<month>[a-z]{3,9})\.?[-/ ]?(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_TIMES = [re.compile(rf"(?:[a-z]{{3,9}}, )?{day}(?:(?:[t:]|,? +){_CLOCK})?", re.I) for day in _DAYS]
_CTIME = rf"[a-z]{{3}} (?P<month>[a-z]{{3}}) +(?P<day>\d\d?) {_CLOCK} (?P<year>\d{{4}})"
_TIMES += [re.compile(_CLOCK, re.I), re.compile(_CTIME, re.I)]
_QUOTED = re.compile(r"""(['"])(.*?)\1(?:, ?| |\n ?|]$)""")
_EPOCH = datetime(1970, 1, 1)


def plain(cell: Any) -> Cell:
    """Reduce any scalar to a `Cell`. Dates and times become ISO text, and tags a JSON list."""
    if cell is None or type(cell) in (float, str):
        return cell
    if type(cell) is tuple:
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, np.datetime64):
        return str(cell.astype("datetime64[us]"))
    if isinstance(cell, int | np.integer | np.bool_):
        whole = int(cell)
        return float(whole) if abs(whole) <= EXACT else whole if abs(whole) < HUGE else None
    if isinstance(cell, complex | np.complexfloating):
        raise DataError("Complex data not supported", cure="Pass the real and imaginary parts as columns.")
    if isinstance(cell, Number):
        return float(cell)  # type: ignore[arg-type]
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def column_name(key: Any) -> str:
    """Name a column by its key. Positions are x0, x1 and so on, in arrays, frames and files alike."""
    return f"x{key}" if isinstance(key, int | np.integer) else str(key)


def flatten(record: Mapping[Any, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Give nested objects and lists dotted names. A set, or a list of words, stays whole as a tuple of tags.

    >>> flatten({"user": {"age": 31, "scores": [4, 5]}, "likes": ["tea", "jazz"]})
    {'user.age': 31, 'user.scores.0': 4, 'user.scores.1': 5, 'likes': ('tea', 'jazz')}
    """
    if depth > MAX_DEPTH:
        raise DataError(f"values are nested more than {MAX_DEPTH} deep", cure="Flatten the record.")
    if len(prefix) > _LONGEST_PREFIX:  # Each value within would repeat it.
        raise DataError(f"a nested value's name is over {_LONGEST_PREFIX} characters", cure="Shorten it.")
    record = record if type(record) is dict else dict(record.items())  # A pandas row has no values().
    if SCALARS.issuperset(map(type, record.values())) and not prefix and {str}.issuperset(map(type, record)):
        return dict(record)
    flat = {}
    for key, cell in record.items():
        name = f"{prefix}{key}" if prefix else key if type(key) is str else column_name(key)
        if type(cell) in SCALARS or not isinstance(cell, Mapping | list | tuple | np.ndarray | Set):
            flat[name] = cell
        elif isinstance(cell, Set):
            flat[name] = tuple(sorted(map(str, cell))) or None
        elif not isinstance(cell, Mapping) and _are_tags(cell):
            flat[name] = tuple(cell)
        else:
            check_width(len(flat) + len(cell))
            inner = cell if isinstance(cell, Mapping) else dict(enumerate(cell))
            flat.update(flatten(inner, f"{name}.", depth + 1))
    return flat


def _are_tags(items: Collection[Any]) -> bool:
    """Whether a list holds words, and not numbers or fractions in quotes."""
    if not all(item is None or isinstance(item, str) for item in items):
        return False
    words = list(filter(None, items))
    if any(parse_number(word) is None and not is_gap(word) for word in words):
        return True
    return any(word.isdigit() for word in words) and not any("." in word for word in words)


def parse_tags(text: str) -> list[str] | None:
    """Read a list of words as JSON, Python or NumPy writes it. None for any other text.

    >>> parse_tags('["a", "b c"]'), parse_tags("['a' 'b']"), parse_tags("[]"), parse_tags("[1, 2]")
    (['a', 'b c'], ['a', 'b'], [], None)
    """
    if not text.startswith(TAG_STARTS):
        return None
    try:
        return [str(tag) for tag in json.loads(text) if tag is not None]
    except (ValueError, RecursionError):
        return [tag for _, tag in _QUOTED.findall(text[:_LONGEST_LIST])] or None


def parents(name: str) -> list[str]:
    """The objects that a dotted name may lie in, from the nearest outwards."""
    return [name[:at] for at in range(len(name) - 1, 0, -1) if name[at] == "."] if "." in name else []


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise DataError(
            f"there are {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}",
            cure="Select or hash the columns first.",
        )


def largest(numbers: NDArray[Any]) -> float:
    """The greatest magnitude, NaN aside. A sum of squares would wake BLAS's threads, which then spin."""
    low, high = np.fmin.reduce(numbers, None, initial=0), np.fmax.reduce(numbers, None, initial=0)
    return max(float(high), -float(low))


def is_gap(text: str) -> bool:
    return text in BLANKS or text.lower() in GAPS


def parse_number(text: str) -> float | None:
    """Read a number as programs write it, and a long whole one exactly. True and false are 1 and 0.

    >>> parse_number("1e3"), parse_number("9007199254740993"), parse_number("True"), parse_number("inf")
    (1000.0, 9007199254740993, 1.0, None)
    """
    text = text.strip()
    if text[-1:].isalpha() or "_" in text:
        return _TRUTHS.get(text.lower())
    try:
        number = float(text)
        return int(text) if EXACT <= abs(number) < HUGE and text[1:].isdigit() else number
    except ValueError:
        return None


def parse_time(text: str) -> float:
    """Read a date or a time of day as seconds since 1970, in UTC if it names no zone. NaN if neither.

    >>> parse_time("1970-01-02T01:00:00+01:00"), parse_time("2 Jan 1970"), parse_time("1:30 pm")
    (86400.0, 86400.0, 48600.0)
    """
    try:
        if (text[4:5] == text[7:8] == "-" and text[13:14] in ("", ":")) or (text[8:9] == "T" and text[14:]):
            moment = datetime.fromisoformat(text)
            return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
    except ValueError:
        pass
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _TIMES)), None)
    try:
        return _seconds(match.groupdict("")) if match else nan
    except ValueError:
        return nan


def full_year(year: str) -> int:
    """Two digits mean 1969 to 2068, as in POSIX."""
    return int(year) if len(year) > 2 else 1969 + (int(year) - 69) % 100


def _seconds(parts: dict[str, str]) -> float:
    hour, minute = int(parts["hour"] or 0), int(parts["minute"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    moment = _EPOCH.replace(hour=hour, minute=minute)
    if "year" in parts:
        month = _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
        moment = moment.replace(full_year(parts["year"]), month, int(parts["day"]))
    zone = int(parts["zone"] or 0) * 60 + int(parts["zone"][:1] + (parts["zone_minutes"] or "0"))
    return (moment - _EPOCH).total_seconds() + float(parts["second"].replace(",", ".") or 0) - 60 * zone
