"""JSON Lines. A stencil or Arrow reads rows that look alike, and Python the first few and all surprises."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from pyarrow import json as arrow_json

from wych.columns.cells import MAX_DEPTH, check_width, flatten, parse_number
from wych.columns.frames import flat_arrow, of_arrow, of_records
from wych.columns.table import Table
from wych.errors import DataError
from wych.read.feed import Chunk, Feed
from wych.read.reader import BadRow, Block, Dialect, LineReader
from wych.read.stencil import read_by_stencil

_FEW_LINES = 32  # Fewer are quicker without Arrow.
_MAX_CELLS = 1 << 22  # of a block, in which every row has a cell for every key
_ARROW_TYPES = {
    frozenset(kinds): kind
    for kinds, kind in [
        ((), pa.null()),
        ((str,), pa.string()),
        ((bool,), pa.bool_()),
        ((int,), pa.int64()),
        ((float,), pa.float64()),
        ((int, float), pa.float64()),
    ]
}


class JsonReader(LineReader):
    has_more_names = True

    def __init__(self, feed: Feed, dialect: Dialect) -> None:
        super().__init__(feed, dialect)
        self._kinds: dict[str, Any] = {}  # for each key, the types seen, or the same again for an object
        self._schema: list[pa.Field] | None = None
        start = feed.look(_FEW_LINES)
        if re.match(rb"\s*(\[|\{ *\n)", start.data):
            cure = "Write one object a line, as jq -c '.[]' does."
            raise DataError("this is one JSON document, not JSON Lines", cure=cure)
        self._unlearned, records, _, _ = self._load(start)
        self.names = of_records(records).names
        dialect.setdefault("untyped", has_lost_types(records))

    def parse(self, chunk: Chunk, written: Collection[str]) -> Block:
        if chunk.n_lines >= _FEW_LINES:
            lines = np.arange(chunk.line, chunk.line + chunk.n_lines)
            if stencilled := read_by_stencil(chunk, written):
                table, cells = stencilled
                return self._block(chunk, table, {name: _as_array(cells[name]) for name in cells}, lines, [])
            if (alike := self._parse_alike(chunk, written)) is not None:
                as_written = {
                    name: alike[name].combine_chunks() for name in written if name in alike.column_names
                }
                return self._block(chunk, of_arrow(alike), as_written, lines, [])
        return self._parse_any(chunk, written)

    def _block(
        self, chunk: Chunk, table: Table, written: dict[str, pa.Array], lines: ArrayLike, bad: list[BadRow]
    ) -> Block:
        if table.names != self.names:
            self.names = tuple(dict.fromkeys(self.names + table.names))
        table = replace(table, untyped=self.dialect["untyped"])
        return Block(self.name, table, written, np.array(lines, np.int64), chunk.line + chunk.n_lines, bad)

    def _parse_any(self, chunk: Chunk, written: Collection[str]) -> Block:
        objects, records, lines, bad = self._load(chunk)
        if (n_keys := len(set().union(*records))) * len(records) > _MAX_CELLS:
            # Keys keep coming. If they soon pass the limit, say so before any slow work on them.
            ahead = self._load(self.feed.look(_MAX_CELLS, at_least=0))[1]
            check_width(max(len(set(self.names).union(*ahead)), n_keys))
            return self.parse(chunk.head(_MAX_CELLS // 4 // n_keys), written)
        self._unlearned = objects
        as_written = {name: _as_array([record.get(name) for record in records]) for name in written}
        return self._block(chunk, of_records(records), as_written, lines, bad)

    def _parse_alike(self, chunk: Chunk, written: Collection[str]) -> pa.Table | None:
        if self._unlearned:
            _learn_types(self._kinds, self._unlearned, written)
            self._schema, self._unlearned = _fields(self._kinds), []
        if not self._schema:
            return None
        try:
            cells = arrow_json.read_json(
                pa.BufferReader(chunk.data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
                arrow_json.ParseOptions(
                    explicit_schema=pa.schema(self._schema), unexpected_field_behavior="error"
                ),
            )
        except pa.ArrowException:
            return None
        return flat_arrow(cells) if len(cells) == chunk.n_lines else None

    def _load(self, chunk: Chunk) -> tuple[list[Any], list[dict[str, Any]], list[int], list[BadRow]]:
        objects, records, lines, bad = [], [], [], []
        for line, text in enumerate(chunk.lines(), chunk.line):
            if not text or text.isspace():
                continue
            try:
                loaded = json.loads(text)
                if type(loaded) is not dict:
                    raise DataError("the line is not one JSON object")
                records.append(flatten(loaded) if text.count("{") > 1 or "[" in text else loaded)
                objects.append(loaded)
                lines.append(line)
            except (ValueError, RecursionError) as error:
                bad.append(self._bad_row(line, text, error))
        return objects, records, lines, bad

    def _bad_row(self, line: int, text: str, error: Exception) -> BadRow:
        if isinstance(error, RecursionError):
            return BadRow(self.name, line, f"values are nested more than {MAX_DEPTH} deep", text)
        if isinstance(error, json.JSONDecodeError):
            return BadRow(
                self.name, line, f"this is not JSON: {error.msg.lower()}, character {error.colno}", text
            )
        return BadRow(self.name, line, getattr(error, "cause", "a number is too long"), text)


def has_lost_types(records: list[dict[str, Any]]) -> bool:
    """Spot an export that writes no numbers, but fractions in quotes."""
    cells = [cell for record in records for cell in record.values()]
    if any(type(cell) in (int, float) for cell in cells):
        return False
    return any(type(cell) is str and (parse_number(cell) or 0) % 1 > 0 for cell in cells)


def _learn_types(
    kinds: dict[str, Any], objects: list[Any], written: Collection[str], prefix: str = ""
) -> None:
    for key in dict.fromkeys(chain.from_iterable(objects)):
        cells = [one.get(key) for one in objects]
        types, inner = kinds.setdefault(key, (set(), {}))
        types |= set(map(type, cells)) - {type(None)}
        if types == {dict}:
            _learn_types(inner, [cell for cell in cells if cell], written, f"{prefix}{key}.")
        elif types == {int} and prefix + key not in written and all(abs(cell or 0) < 1e12 for cell in cells):
            types.add(float)  # A fraction may come, and should not be a surprise.


def _fields(kinds: dict[str, Any]) -> list[pa.Field] | None:
    """The schema of the types seen, unless a key has lists or a mixture."""
    fields = []
    for key, (types, inner) in kinds.items():
        nested = _fields(inner) if types == {dict} else None
        kind = pa.struct(nested) if nested else _ARROW_TYPES.get(frozenset(types))
        if kind is None or not key.isprintable() or not key:
            return None
        fields.append(pa.field(key, kind))
    return fields


def _as_array(cells: list[Any]) -> pa.Array:
    """Keep the cells' type where they share one that Arrow has, and else write them as text."""
    try:
        return pa.array(cells, _ARROW_TYPES[frozenset(map(type, cells)) - {type(None)}])
    except (KeyError, OverflowError, ValueError):
        texts = [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
        return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
