"""JSON: from bytes to flat records and tables, and from values to bytes."""

import struct
from collections.abc import Iterable
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from wych.columns.cells import EXACT, flatten
from wych.columns.frames import of_records, of_strings
from wych.columns.table import Table
from wych.errors import DataError

MAX_CELLS = 2_000_000
_FEW_ROWS = 64  # Fewer are quicker cell by cell.


def parse(data: bytes) -> Any:
    """Read a JSON object, or a list of them, and give nested values dotted names."""
    if len(data) > MAX_CELLS and data.count(b",") > MAX_CELLS:
        raise DataError(f"there are over {MAX_CELLS:,} values", cure="Send smaller batches.")
    try:
        loaded = from_json(data.removeprefix(b"\xef\xbb\xbf"), cache_strings="keys")
    except ValueError as error:
        raise DataError(f"this is not JSON: {error}", cure="Send an object or a list of objects.") from None
    if type(loaded) is dict:
        return flatten(loaded) if b"[" in data or data.count(b"{") > 1 else loaded
    if type(loaded) is not list:
        raise DataError("this is not a JSON object", cure="Send an object or a list of objects.")
    is_flat = data.find(b"[") == data.rfind(b"[") and data.count(b"{") == len(loaded)
    if is_flat and {dict}.issuperset(map(type, loaded)):
        return loaded
    for row, record in enumerate(loaded):
        try:
            if type(record) is not dict:
                raise DataError("this is not a JSON object", cure='Name the values, as in {"amount": 12}.')
            loaded[row] = flatten(record)
        except DataError as error:
            error.row = row
            raise
    return loaded


def dump(value: Any) -> bytes:
    """Write JSON, which has no NaN."""
    return to_json(value, inf_nan_mode="null")


def to_table(rows: list[dict[str, Any]]) -> Table:
    """Do as `of_records` does, but a column at a time where the rows have the same fields."""
    if len(rows) >= _FEW_ROWS and len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
        with suppress(KeyError):
            names = tuple(rows[0])
            return _of_columns(names, zip(*map(itemgetter(*names), rows), strict=True), len(rows))
    if len(rows) * len(set().union(*rows)) > MAX_CELLS:
        cause = f"the rows times their distinct fields are over {MAX_CELLS:,}"
        raise DataError(cause, cure="Send smaller batches.")
    return of_records(rows)


def _of_columns(names: tuple[str, ...], columns: Iterable[tuple[Any, ...]], n_rows: int) -> Table:
    numbers, parts = np.zeros((len(names), n_rows)), {}
    pack, columns = struct.Struct(f"{n_rows}d").pack_into, list(columns)
    for at, cells in enumerate(columns):
        try:
            pack(numbers[at], 0, *cells)
        except struct.error:
            parts[at] = _of_mixed(names[at], cells)
    for at in np.flatnonzero((np.abs(numbers) >= EXACT).any(axis=1)).tolist():  # A float may have rounded it.
        parts[at] = _of_mixed(names[at], columns[at])
    return Table.join(
        names, [Table.of_numbers(names, np.ascontiguousarray(numbers.T)), *parts.values()], n_rows
    )


def _of_mixed(name: str, cells: tuple[Any, ...]) -> Table:
    try:
        return of_strings((name,), [pa.chunked_array([pa.array(cells, pa.string())])])
    except pa.ArrowException:
        return Table.of_cells((name,), cells, len(cells))
