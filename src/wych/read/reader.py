"""What the source asks of each format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.columns.frames import of_arrow
from wych.columns.table import Table
from wych.errors import DataError
from wych.read.limits import MAX_CELL_CHARACTERS, MAX_IDLE_LINES, too_many_idle_lines
from wych.read.lines import Chunk, LineBuffer

PREFIX_ROWS = 1_000
Dialect = dict[str, Any]
"""JSON values: all that was settled from the start of a file, so that a resumed run need not guess."""


class BadRow(NamedTuple):
    source: str
    line: int
    cause: str
    text: str
    cure: str = ""
    column: str | None = None

    def error(self) -> DataError:
        cure = self.cure or "Mend the row, or set such rows aside with --bad-rows FILE."
        return DataError(self.cause, cure=cure, source=self.source, row=self.line, column=self.column)


@dataclass
class Block:
    """Rows of one file. Lines count from 1, and in a file without lines they are its rows."""

    source: str
    table: Table
    written: dict[str, pa.Array]  # columns asked for as the user wrote them
    lines: NDArray[np.int64]  # where each row starts
    end: int  # the line after the block
    bad: list[BadRow] = field(default_factory=list)
    chunk: Chunk | None = None

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Block":
        written = {name: cells.filter(pa.array(rows)) for name, cells in self.written.items()}
        return replace(self, table=self.table[rows], written=written, lines=self.lines[rows])

    @classmethod
    def empty(cls, source: str) -> "Block":
        return cls(source, Table.of_numbers((), np.empty((0, 0))), {}, np.empty(0, np.int64), 1)

    def with_constants(self, values: Mapping[str, pa.Scalar], written: Collection[str]) -> "Block":
        """Add columns that have one value in all rows, unless the rows have their own."""
        n_rows, own = len(self.lines), self.table
        added = {name: pa.repeat(value, n_rows) for name, value in values.items() if name not in own.names}
        if not added:
            return self
        table = Table.join([*own.names, *added], [own, of_arrow(pa.table(added))], n_rows)
        as_written = self.written | {name: added[name] for name in written if name in added}
        return replace(self, table=replace(table, untyped=own.untyped), written=as_written)

    @cached_property
    def _texts(self) -> list[str]:
        return self.chunk.lines() if self.chunk else []

    def bad_row(self, row: int, cause: str) -> BadRow:
        line = int(self.lines[row])
        if self.chunk is None:
            return BadRow(self.source, line, cause, "")
        return BadRow(self.source, line, cause, self._texts[line - self.chunk.line])

    def oversized(self) -> list[BadRow]:
        if max(map(length_hint, self.table.words)) <= MAX_CELL_CHARACTERS:  # 0 for what is no text
            return []
        lengths = np.fromiter(map(length_hint, self.table.words), np.intp)
        rows = np.flatnonzero((lengths[self.table.codes] > MAX_CELL_CHARACTERS).any(axis=1)).tolist()
        return [
            self.bad_row(row, f"a cell is past the limit of {MAX_CELL_CHARACTERS:,} characters")
            for row in rows
        ]


class Reader(ABC):
    """One open file."""

    name: str
    names: tuple[str, ...]
    dialect: Dialect
    notes: list[str]
    target: str | None = None  # where the format names it
    has_more_names = False  # whether later rows may bring columns that are not in `names`
    partition: Mapping[str, pa.Scalar] = {}  # the columns that the file's folders stand for
    long_blocks = False

    @property
    def all_names(self) -> tuple[str, ...]:
        return self.names + tuple(name for name in self.partition if name not in self.names)

    def rows_per_block(self, n_columns: int) -> int:
        """Enough to spread the cost of each call and column, and few enough to keep memory flat."""
        n_rows = max(2**19 // max(n_columns, 1), 128)
        # Not 32,768, as columns 2**n bytes apart would fight for the cache.
        return 2 * n_rows if self.long_blocks else min(n_rows, 32_000)

    @abstractmethod
    def blocks(self, written: Collection[str]) -> Iterator[Block]:
        """Read on to the end. The first block is the prefix."""

    @abstractmethod
    def skip_to(self, line: int) -> int:
        """Go to a line, and give the checksum that `checksum` gave for it."""

    @abstractmethod
    def checksum(self, block: Block, line: int) -> int:
        """A checksum of at least all that lies before a line of the block."""

    @abstractmethod
    def share_read(self) -> float: ...


class LineReader(Reader):
    """A text format. Its constructor leaves the buffer at the first row."""

    def __init__(self, buffer: LineBuffer, dialect: Dialect) -> None:
        self.buffer, self.name, self.dialect, self.notes = buffer, buffer.name, dialect, []

    @abstractmethod
    def parse(self, chunk: Chunk, written: Collection[str]) -> Block:
        """Parse whole rows. The block may end early, as before a row that goes on past the chunk."""

    def blocks(self, written: Collection[str]) -> Iterator[Block]:
        n_lines, n_unfinished, idle_from = PREFIX_ROWS, 0, self.buffer.line
        while (chunk := self.buffer.look(n_lines + 2 * n_unfinished, at_least=n_unfinished + 1)).n_lines:
            if chunk.line - idle_from > MAX_IDLE_LINES and not self.buffer.live:
                raise too_many_idle_lines(idle_from)
            if chunk.data.isspace():
                self.buffer.advance(chunk)
                continue
            block = self.parse(chunk, written)
            block.chunk = chunk.head(block.end - chunk.line)
            self.buffer.advance(block.chunk)
            yield block
            n_lines = self.rows_per_block(len(self.names))
            n_unfinished = 0 if block.chunk.n_lines else chunk.n_lines  # One row goes on past the chunk.
            idle_from = 1 + max([idle_from - 1, *block.lines[-1:].tolist(), *(row.line for row in block.bad)])
        if self.buffer.tail.strip():
            self.notes.append(
                f"line {self.buffer.line} is unfinished or has no line end, so it waits for the next run"
            )

    def skip_to(self, line: int) -> int:
        while (chunk := self.buffer.look(max(line - self.buffer.line, 0), at_least=0)).n_lines:
            self.skip(chunk)
            self.buffer.advance(chunk)
        return chunk.crc

    def skip(self, chunk: Chunk) -> None:
        """Hear of lines that an earlier run has read."""

    def checksum(self, block: Block, line: int) -> int:
        assert block.chunk is not None
        return block.chunk.crc_before(line)

    def share_read(self) -> float:
        return self.buffer.share_read()
