"""JSON: from bytes to flat records and tables, and from values to bytes."""

from typing import Any

import msgspec
import numpy as np
from pydantic_core import from_json

from wych.columns.cells import flatten
from wych.columns.frames import of_records
from wych.columns.table import Table
from wych.errors import DataError

MAX_CELLS = 2_000_000

dump = msgspec.json.Encoder(enc_hook=np.generic.item).encode
"""Write JSON, with null for NaN."""


def parse(data: bytes) -> Any:
    """Read a JSON object, or a list of them, and give nested values dotted names."""
    if len(data) > MAX_CELLS and count(data, ",") > MAX_CELLS:
        raise DataError(f"there are over {MAX_CELLS:,} values", cure="Send smaller batches.")
    try:  # msgspec would refuse NaN, which many programs write.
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


def count(data: bytes, character: str) -> int:
    """Several times as quick as `bytes.count`, on long texts."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def to_table(rows: list[dict[str, Any]]) -> Table:
    if len(rows) * len(set().union(*rows)) > MAX_CELLS:
        cause = f"the rows times their distinct fields are over {MAX_CELLS:,}"
        raise DataError(cause, cure="Send smaller batches.")
    return of_records(rows)
