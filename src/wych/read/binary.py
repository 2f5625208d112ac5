"""Parquet and Arrow files, whose columns have types."""

import struct
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from wych.columns.cells import check_width
from wych.columns.frames import distinct_names, flat_arrow, of_arrow
from wych.errors import DataError
from wych.read.files import stream_checksum
from wych.read.ipc import open_ipc
from wych.read.limits import MAX_BATCH_BYTES, MAX_BATCH_CELLS, check_unpacked_size, decoded_size, flat_width
from wych.read.reader import PREFIX_ROWS, Block, Dialect, Reader
from wych.read.signatures import unreadable
from wych.read.tables import InputFile

_FEW_ROWS = 128  # to decode at once, where the metadata cannot tell how long they are
_DAMAGE = (pa.ArrowException, OSError, UnicodeDecodeError, EOFError, OverflowError, struct.error)
_STREAMING = {"buffer_size": 1 << 12, "pre_buffer": False}


class TypedReader(Reader):
    def __init__(self, name: str, content: pa.NativeFile, dialect: Dialect, file: InputFile) -> None:
        self.name, self.dialect, self.notes = name, dialect, []
        self._content, self._file, self._line, self._resume_line = content, file, 1, 1
        self._n_rows: int | None = None  # Only Parquet says.
        try:
            opened = self._open_parquet() if dialect["format"] == "parquet" else open_ipc(content)
            schema, self._batches = opened
            self._stored = distinct_names(schema.names)
            schema = self._named(pa.Table.from_batches([], schema)).schema
        except _DAMAGE as error:
            raise self._damaged(error) from None
        self.names = tuple(schema.names)
        self._categories = {field.name for field in schema if pa.types.is_dictionary(field.type)}

    def blocks(self, written: Collection[str]) -> Iterator[Block]:
        try:
            for stored in _in_blocks(self._batches, self.rows_per_block(len(self.names))):
                start, self._line = max(self._line, self._resume_line), self._line + len(stored)
                if start < self._line:
                    cells = self._named(stored.slice(len(stored) - (self._line - start)))
                    for part in _within_limits(cells, written):
                        yield self._block(part, start, written)
                        start += len(part)
        except _DAMAGE as error:
            raise self._damaged(error) from None

    def skip_to(self, line: int) -> int:
        self._resume_line = line
        return self._crc

    def checksum(self, block: Block, line: int) -> int:
        return self._crc

    def share_read(self) -> float:
        return (self._line - 1) / self._n_rows if self._n_rows else float(self._n_rows == 0)

    @cached_property
    def _crc(self) -> int:
        return stream_checksum(self._content.get_stream(0, self._content.size()))

    def _open_parquet(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        file = parquet.ParquetFile(self._content, **_STREAMING)
        check_width(file.metadata.num_columns)
        self._n_rows = file.metadata.num_rows
        return file.schema_arrow, self._parquet_batches(file)

    def _parquet_batches(self, file: parquet.ParquetFile) -> Iterator[pa.RecordBatch]:
        """Text comes as dictionaries, so that a long cell that many rows share is held once."""
        metadata, most_rows = file.metadata, self.rows_per_block(file.metadata.num_columns)
        unbounded = [at for at, one in enumerate(file.schema) if _is_text(one) or one.max_repetition_level]
        if not unbounded:
            yield from file.iter_batches(most_rows, use_threads=False)
            return
        for at in range(file.num_row_groups):
            if (group := metadata.row_group(at)).num_rows <= 0:
                continue
            packed = self._content.size() * group.num_rows // max(metadata.num_rows, 1)
            check_unpacked_size(group.total_byte_size, packed)
            # Damage in a column's metadata raises here, but would abort the process in `group.column`.
            next(file.reader.iter_batches(1, [at], unbounded, use_threads=False), None)
            texts, n_rows = _plan_decoding(file.schema, group, unbounded)
            coded = parquet.ParquetFile(self._content, metadata=metadata, read_dictionary=texts, **_STREAMING)
            yield from coded.iter_batches(min(n_rows, most_rows), [at], use_threads=False)

    def _named(self, cells: pa.Table) -> pa.Table:
        """Spread structs, and keep the columns that the file's owner sees."""
        if self._stored != tuple(cells.column_names):
            cells = cells.rename_columns(self._stored)
        # pandas stores an index that has no name as a column.
        cells = flat_arrow(cells.drop_columns([n for n in self._stored if n.startswith("__index_level_")]))
        if (renaming := self._file.renaming) is None:
            return cells
        kept = [name for name in cells.column_names if name in renaming]
        return cells.select(kept).rename_columns([renaming[name] for name in kept])

    def _block(self, cells: pa.Table, start: int, written: Collection[str]) -> Block:
        lines = np.arange(start, end := start + len(cells))
        as_written = {name: _decoded(cells[name]) for name in written if name in self.names}
        table = of_arrow(cells)
        declared = {
            name: role
            for name, role in table.declared.items()
            if role != "category" or name in self._categories
        }
        block = Block(self.name, replace(table, declared=declared), as_written, lines, end)
        return block if self._file.deleted is None else block[~np.isin(lines - 1, self._file.deleted)]

    def _damaged(self, error: Exception) -> DataError:
        return unreadable(
            self.name, self.dialect["format"], error, "Check that it is whole, or name its --format."
        )


def _is_text(column: parquet.ColumnSchema) -> bool:
    return column.physical_type == "BYTE_ARRAY" and column.logical_type.type != "DECIMAL"


def _plan_decoding(
    schema: parquet.ParquetSchema, group: parquet.RowGroupMetaData, columns: list[int]
) -> tuple[list[int], int]:
    """Of some columns of text or lists, those to decode as dictionaries, and the most rows at once."""
    chunks = {at: group.column(at) for at in columns}
    check_width(width := sum(chunk.num_values for chunk in chunks.values()) // group.num_rows)
    texts = [at for at in columns if _is_text(schema.column(at))]
    # A dictionary grows over its row group, and is copied for each batch.
    coded = [
        at
        for at in texts
        if chunks[at].total_uncompressed_size <= MAX_BATCH_BYTES and "DELTA_" not in str(chunks[at].encodings)
    ]
    return coded, min(MAX_BATCH_CELLS // max(width, 1), group.num_rows if coded == texts else _FEW_ROWS)


def _in_blocks(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Join small batches and cut large ones. The first block is the prefix."""
    waiting: list[pa.RecordBatch] = []
    n_waiting, n_bytes, fewest, most = 0, 0.0, PREFIX_ROWS, PREFIX_ROWS
    for batch in batches:
        if waiting and batch.schema != waiting[0].schema:  # Row groups differ in which text is coded.
            yield pa.Table.from_batches(waiting)
            waiting, n_waiting, n_bytes = [], 0, 0
        row_size = batch.get_total_buffer_size() / max(len(batch), 1)
        while len(batch):
            whole = len(batch) <= most - n_waiting  # A slice costs time for each column.
            waiting.append(batch if whole else batch[: most - n_waiting])
            n_waiting, n_bytes = n_waiting + len(waiting[-1]), n_bytes + row_size * len(waiting[-1])
            batch = () if whole else batch[len(waiting[-1]) :]
            if n_waiting >= fewest or n_bytes >= MAX_BATCH_BYTES:
                yield pa.Table.from_batches(waiting)
                waiting, n_waiting, n_bytes, fewest, most = [], 0, 0, size // 2, size
    if waiting:
        yield pa.Table.from_batches(waiting)


def _within_limits(cells: pa.Table, written: Collection[str]) -> Iterator[pa.Table]:
    """Halve rows until they are few enough to spread their lists and decode their text."""
    n_columns, n_bytes = cells.num_columns, 0
    for at, field in enumerate(cells.schema):
        if not pa.types.is_primitive(field.type):
            n_columns += flat_width(cells.column(at)) - 1
            # A dictionary is decoded only for a column that is wanted as written.
            if field.name in written or not pa.types.is_dictionary(field.type):
                n_bytes += sum(map(decoded_size, cells.column(at).chunks))
    is_too_wide = n_columns > cells.num_columns and len(cells) * n_columns > MAX_BATCH_CELLS
    if len(cells) > 1 and (is_too_wide or n_bytes > MAX_BATCH_BYTES):
        yield from _within_limits(cells[: len(cells) // 2], written)
        yield from _within_limits(cells[len(cells) // 2 :], written)
    else:
        yield cells


def _decoded(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(kind := column.type):
        values = pa.large_string() if kind.value_type == pa.string_view() else kind.value_type
        column = column.cast(pa.dictionary(kind.index_type, values)).cast(values)
    return (column.cast(pa.large_string()) if kind == pa.string_view() else column).combine_chunks()
