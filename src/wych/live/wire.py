"""JSON: from bytes to flat records and tables, and from values to bytes."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json
from pydantic_core import from_json, to_json

from wych.columns.cells import EXACT, flatten
from wych.columns.frames import flat_arrow, of_arrow, of_records
from wych.columns.table import Table
from wych.errors import DataError
from wych.read.jsonl import fields_of

MAX_CELLS = 2_000_000
_PIECE_BYTES = 200_000
_SEAM = re.compile(rb"\}(,)\s*\{")
_FEW_BYTES = 32_000  # Fewer are quicker without Arrow.


def parse(data: bytes) -> Any:
    """Read a JSON object, or a list of them, and give nested values dotted names."""
    if len(data) > MAX_CELLS and _count(data, ",") > MAX_CELLS:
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


def _count(data: bytes, character: str) -> int:
    """Several times as quick as `bytes.count`, on long texts."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def dump(value: Any) -> bytes:
    """Write JSON, which has no NaN."""
    return to_json(value, inf_nan_mode="null")


def parse_alike(data: bytes, apart: Collection[str], sample: Any = None) -> tuple[Table, pa.Table] | None:
    """Read a long list of objects that look like `sample`, or like its first ones, with no Python for each.

    Gives the table, and the fields named in `apart` as they were written. For any surprise it gives
    None, and `parse` has the last word.
    """
    if len(data) < _FEW_BYTES:
        return None
    try:
        if sample is None:
            sample = from_json(data[: max(len(data) // 100, _FEW_BYTES // 4)], allow_partial=True)[:-1]
        width = len(set().union(*map(flatten, sample)))
        if not (fields := fields_of(sample, apart)) or width * _count(data, "{") > MAX_CELLS:
            return None
        objects = _read_objects(data, fields)
        cells = flat_arrow(pa.Table.from_struct_array(objects))
        names = [name for name in cells.column_names if name in apart]
        table, written = of_arrow(cells), cells.select(names)
    except (ValueError, TypeError, LookupError, AttributeError, pa.ArrowException):
        return None
    rounded = (np.abs(table.numbers) >= EXACT).any()
    return None if objects.null_count or rounded else (table, written)


def _read_objects(data: bytes, fields: list[pa.Field]) -> pa.StructArray:
    """Arrow reads only objects, of up to 1 MB, so wrap the list in several. A cut in a string fails."""
    view, start = memoryview(data), 0
    pieces: list[Any] = [b'{"rows":']
    while seam := _SEAM.search(data, start + _PIECE_BYTES):
        pieces += view[start : seam.start(1)], b']}\n{"rows":['
        start = seam.end(1)
    text = b"".join([*pieces, view[start:], b"}"])
    lists = arrow_json.read_json(
        pa.BufferReader(text),
        arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        arrow_json.ParseOptions(pa.schema({"rows": pa.list_(pa.struct(fields))}), True, "error"),
    )
    if len(lists) != len(pieces) // 2 + 1:
        raise ValueError("something follows the list")
    return lists["rows"].combine_chunks().flatten()


def to_table(rows: list[dict[str, Any]]) -> Table:
    if len(rows) * len(set().union(*rows)) > MAX_CELLS:
        cause = f"the rows times their distinct fields are over {MAX_CELLS:,}"
        raise DataError(cause, cure="Send smaller batches.")
    return of_records(rows)
