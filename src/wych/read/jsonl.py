"""JSON Lines: one object a line, whose keys may come and go."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from wych.columns.cells import check_width
from wych.errors import DataError
from wych.read.comments import may_be_comment
from wych.read.json import Record, decode_lines, has_lost_types, load_record, to_array
from wych.read.lines import Chunk, LineBuffer
from wych.read.reader import BadRow, Block, Dialect, LineReader

_FIRST_LINES = 32
_MANY_KEYS = 100  # that are new in one block
_AHEAD_BYTES = 32 << 20


class JsonReader(LineReader):
    has_more_names = True

    def __init__(self, buffer: LineBuffer, dialect: Dialect) -> None:
        super().__init__(buffer, dialect)
        start = buffer.look(_FIRST_LINES)
        if re.match(rb"\s*(\[|\{ *\n)", start.data):
            cure = "Write one object a line, as jq -c '.[]' does."
            raise DataError("this is one JSON document, not JSON Lines", cure=cure)
        records = list(_sound_records(start))
        self.names = tuple({name: None for record in records for name in record})
        self._schema: pa.Schema | None = None
        self._counted_to = 0  # the line up to which keys have been counted ahead
        dialect.setdefault("untyped", has_lost_types(records))

    def parse(self, chunk: Chunk, written: Collection[str]) -> Block:
        texts = [
            text if text[:1] == b"{" or not may_be_comment(text.decode()) else b""
            for text in map(bytes.strip, chunk.data.split(b"\n"))
        ]
        lines = chunk.line + np.flatnonzero(np.fromiter(map(len, texts), np.intp))
        rows = decode_lines(list(filter(None, texts)), written, self._schema)
        self._schema = rows.schema
        if rows.table.names != self.names:
            n_known, self.names = len(self.names), tuple(dict.fromkeys(self.names + rows.table.names))
            if len(self.names) > n_known + _MANY_KEYS and chunk.line >= self._counted_to:
                self._count_keys_ahead()
        faulty = [error.row or 0 for error in rows.errors]
        bad = [
            BadRow(self.name, line, error.cause, texts[line - chunk.line].decode())
            for line, error in zip(lines[faulty].tolist(), rows.errors, strict=True)
        ]
        return Block(
            self.name,
            replace(rows.table, untyped=self.dialect["untyped"]),
            {name: to_array(cells) for name, cells in rows.written.items()},
            np.delete(lines[: rows.n_read], faulty),
            int(lines[rows.n_read]) if rows.n_read < len(lines) else chunk.line + chunk.n_lines,
            bad,
        )

    def _count_keys_ahead(self) -> None:
        """Where keys keep coming and will soon pass the limit, say so before any slow work on them."""
        ahead, names = self.buffer.look(200_000, at_least=0, n_bytes=_AHEAD_BYTES), set(self.names)
        self._counted_to = ahead.line + ahead.n_lines // 2
        for record in _sound_records(ahead):
            names.update(record)
            try:
                check_width(len(names))
            except DataError as error:
                error.cure = 'If the keys are data, make them values, as in {"item": "a17", "count": 2}.'
                raise


def _sound_records(chunk: Chunk) -> Iterator[Record]:
    for line in chunk.data.splitlines():
        with suppress(DataError):
            yield load_record(line)
