"""Cells: any Python value as a number, a word or nothing, and nested records as flat ones."""

import json
import re
from collections.abc import Collection, Mapping, Set
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.columns.quantities import EXACT, HUGE, parse_number
from wych.errors import DataError

Cell = float | int | str | None
"""An int is a whole number that a float would round."""

MAX_COLUMNS = 20_000
MAX_DEPTH = 32
_LONGEST_PREFIX = 256
_MAX_TAGS = 1024  # The rest of a longer list is not looked at.
_LONGEST_LIST = 4096  # characters that are searched for quoted tags
_TAG_STARTS = ('["', "['", "[]", "[null")
NUMBERS = frozenset({float, int, bool, type(None)})
SCALARS = NUMBERS | {str}
VECTOR_FIELDS = frozenset({"type", "size", "indices", "values"})

BLANKS = frozenset(
    {"", "?", "NaN", "nan", "NAN", "NULL", "null", "N/A", "n/a", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
"""Missing in any column."""

MISSING_WORDS = frozenset(
    {"na", "n.a.", "n/a", "none", "null", "nil", "missing", "-", "--", "–", "—", "."}
    | {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
)
"""In any case, missing among numbers or times, but words like any other among words."""

_QUOTED = re.compile(r"""(['"])(.*?)\1(?:, ?| |\n ?|]$)""")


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
        if type(cell) not in SCALARS and hasattr(cell, "toArray"):  # PySpark's own vectors
            cell = {"values": cell.toArray()}
        if type(cell) in SCALARS or not isinstance(cell, Mapping | list | tuple | np.ndarray | Set):
            flat[name] = cell
        elif isinstance(cell, Set):
            flat[name] = tuple(sorted(map(str, cell))[:_MAX_TAGS]) or None
        elif not isinstance(cell, Mapping) and _are_tags(cell):
            flat[name] = tuple(cell[:_MAX_TAGS])
        else:
            check_width(len(flat) + len(cell))
            flat.update(flatten(_by_key(cell), f"{name}.", depth + 1))
    return flat


def _by_key(cell: Any) -> Mapping[Any, Any]:
    """A nested value's parts. Maps and Spark's vectors come in disguise from Parquet, pandas and Polars."""
    if isinstance(cell, Mapping):
        return {"values": dense_vector(**cell)} if cell.keys() == VECTOR_FIELDS else cell
    if all(type(item) is tuple and len(item) == 2 and type(item[0]) is str for item in cell):
        return dict(cell)
    if all(type(item) is dict and item.keys() == {"key", "value"} for item in cell):
        return {str(item["key"]): item["value"] for item in cell}
    return dict(enumerate(cell))


def dense_vector(type: Any, size: Any, indices: Any, values: Any) -> Any:
    """The values of a Spark ML vector. Where its `type` is 0, it lists only those that are not 0."""
    if type != 0 or indices is None:
        return values
    try:
        check_width(int(size))
        dense = np.zeros(int(size))
        dense[np.array([*map(int, indices)], np.uintp)] = values
    except (TypeError, IndexError, OverflowError, ValueError) as error:
        if isinstance(error, DataError):
            raise
        raise DataError("a sparse vector's size, indices and values do not fit", cure="Rebuild it.") from None
    return dense.tolist()


def _are_tags(items: Collection[Any]) -> bool:
    """Whether a list holds words, and not numbers or fractions in quotes."""
    if not all(item is None or isinstance(item, str) for item in items):
        return False
    words = list(filter(None, items))
    if any(parse_number(word) is None and not means_missing(word) for word in words):
        return True
    return any(word.isdigit() for word in words) and not any("." in word for word in words)


def parse_tags(text: str) -> list[str] | None:
    """Read a list of words as JSON, Python or NumPy writes it. None for any other text.

    >>> parse_tags('["a", "b c"]'), parse_tags("['a' 'b']"), parse_tags("[]"), parse_tags("[1, 2]")
    (['a', 'b c'], ['a', 'b'], [], None)
    """
    if not text.startswith(_TAG_STARTS):
        return None
    try:
        return [str(tag) for tag in json.loads(text)[:_MAX_TAGS] if tag is not None]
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


def means_missing(text: str) -> bool:
    """Whether a word stands for no value, where it lies among numbers or times."""
    return len(text) < 12 and (text in BLANKS or text.lower() in MISSING_WORDS)


def tidy(cell: Cell) -> Cell:
    """None for NaN, and an int for a whole number."""
    if type(cell) is not float:
        return cell
    return int(cell) if cell.is_integer() else cell if cell == cell else None
