"""Arrow tables as bytes. In lines of CSV or JSON, a row gives the same bytes in any batch."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wych.job.answers import PROBABILITY

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"\s*[+-]+([\d.,]+([eE][+-]?\d+)?%?)?\s*")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # Some spreadsheets also split at semicolons and tabs.
_TEXT = pa.large_string()


def csv_cell(value: Any) -> str:
    """Write a cell that no spreadsheet runs.

    >>> print(*map(csv_cell, ["-1", "+", "=1+1", "a,b"]))
    -1 + '=1+1 "a,b"
    """
    text = json_text(value) if isinstance(value, list | dict) else str(value)
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def json_text(value: Any) -> str:
    return json.dumps(_finite(value), ensure_ascii=False, separators=(",", ":"), default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, _TEXT)


def _spell(column: pa.ChunkedArray, spell_one: Callable[[Any], str]) -> pa.Array:
    """Give each cell's text, or null. Python sees only the distinct words."""
    cells, kind = column.combine_chunks(), column.type
    if pa.types.is_floating(kind):
        cells = pc.if_else(pc.is_finite(cells), cells, None)
    if (
        pa.types.is_floating(kind)
        or pa.types.is_integer(kind)
        or pa.types.is_boolean(kind)
        or kind == pa.null()
    ):
        return cells.cast(_TEXT)
    if pa.types.is_nested(kind):
        return pa.array([None if cell is None else spell_one(cell) for cell in cells.to_pylist()], _TEXT)
    words = (cells.cast(_TEXT) if pa.types.is_temporal(kind) else cells).dictionary_encode()
    return pa.array(map(spell_one, words.dictionary.to_pylist()), _TEXT).take(words.indices)


def _concatenate(pieces: Sequence[Any]) -> bytes:
    """Join the pieces of each row, and all the rows."""
    lines = pc.binary_join_element_wise(*pieces, _text(""), null_handling="replace")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()].to_pybytes()


def arrow_stream(table: pa.Table) -> bytes:
    """Write a table as a whole IPC stream, which `pa.ipc.open_stream` reads back."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def csv_header(names: Iterable[str]) -> bytes:
    return (",".join(map(csv_cell, names)) + "\n").encode()


def csv_lines(table: pa.Table) -> bytes:
    if "reasons" in table.column_names and table["reasons"].type == pa.list_(pa.string()):
        at = table.column_names.index("reasons")
        table = table.set_column(at, "reasons", pc.binary_join(table["reasons"], "; "))
    comma = _text(",")
    pieces = [piece for column in table.columns for piece in (_spell(column, csv_cell), comma)]
    return _concatenate([*pieces[:-1], _text("\n")])


def json_lines(table: pa.Table) -> bytes:
    pieces = []
    for position, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        key, cells = _text(f"{',' if position else '{'}{json_text(name)}:"), _spell(column, json_text)
        if (
            name.startswith(PROBABILITY) and column.type == pa.float64()
        ):  # A class is absent until it is known.
            pieces.append(
                pc.binary_join_element_wise(
                    key, pc.if_else(pc.equal(column.combine_chunks(), 0), None, cells), _text("")
                )
            )
        else:
            pieces += [key, cells.fill_null(_text("null")) if cells.null_count else cells]
    return _concatenate([*pieces, _text("}\n")])
