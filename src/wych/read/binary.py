"""Parquet and Arrow files, whose columns have types."""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from wych.columns.cells import check_width
from wych.columns.frames import distinct_names, flat_arrow, of_arrow
from wych.errors import DataError
from wych.read.files import stream_checksum
from wych.read.reader import PREFIX_ROWS, Block, Dialect, Reader


class TypedReader(Reader):
    def __init__(self, name: str, file: pa.NativeFile, dialect: Dialect) -> None:
        self.name, self.dialect, self.notes = name, dialect, []
        self._file, self._line, self._resume_line = file, 1, 1
        self._n_rows: int | None = None  # Only Parquet says.
        try:
            schema, self._batches = (
                self._open_parquet() if dialect["format"] == "parquet" else self._open_arrow()
            )
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        self._stored = distinct_names(schema.names)
        # pandas stores an index that has no name as a column.
        self._shown = [name for name in self._stored if not name.startswith("__index_level_")]
        self.names = tuple(self._tidy(schema.empty_table()).column_names)

    def blocks(self, written: Collection[str]) -> Iterator[Block]:
        try:
            for cells in _in_blocks(self._batches, self.rows_per_block(len(self.names))):
                start, self._line = max(self._line, self._resume_line), self._line + len(cells)
                if start < self._line:
                    cells = self._tidy(cells.slice(len(cells) - (self._line - start)))
                    as_written = {
                        name: cells[name].combine_chunks() for name in written if name in self.names
                    }
                    yield Block(
                        self.name, of_arrow(cells), as_written, np.arange(start, self._line), self._line
                    )
        except (pa.ArrowException, OSError) as error:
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
        return stream_checksum(self._file.get_stream(0, self._file.size()))

    def _open_parquet(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        file = parquet.ParquetFile(self._file, buffer_size=1 << 12, pre_buffer=False)
        check_width(file.metadata.num_columns)
        self._n_rows = file.metadata.num_rows
        return file.schema_arrow, file.iter_batches(
            self.rows_per_block(file.metadata.num_columns), use_threads=False
        )

    def _open_arrow(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        if self._file.get_stream(0, 6).read() != b"ARROW1":
            stream = pa.ipc.open_stream(self._file.get_stream(0, self._file.size()))
            return stream.schema, iter(stream)
        file = pa.ipc.open_file(self._file)
        return file.schema, map(file.get_batch, range(file.num_record_batches))

    def _tidy(self, cells: pa.Table) -> pa.Table:
        return flat_arrow(cells.rename_columns(self._stored).select(self._shown))

    def _damaged(self, error: Exception) -> DataError:
        cause = f"it cannot be read as {self.dialect['format']} ({str(error).splitlines()[0][:200]})"
        return DataError(cause, source=self.name, cure="Check that it is whole, or name its --format.")


def _in_blocks(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Join small batches and cut large ones. The first block is the prefix."""
    waiting: list[pa.RecordBatch] = []
    n_waiting, fewest, most = 0, PREFIX_ROWS, PREFIX_ROWS
    for batch in batches:
        while len(batch):
            whole = len(batch) <= most - n_waiting  # A slice costs time for each column.
            waiting.append(batch if whole else batch[: most - n_waiting])
            n_waiting += len(waiting[-1])
            batch = () if whole else batch[len(waiting[-1]) :]
            if n_waiting >= fewest:
                yield pa.Table.from_batches(waiting)
                waiting, n_waiting, fewest, most = [], 0, size // 2, size
    if waiting:
        yield pa.Table.from_batches(waiting)
