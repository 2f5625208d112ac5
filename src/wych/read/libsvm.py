"""LIBSVM: a label, then index:value pairs, where an absent index means 0."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.columns.cells import MAX_COLUMNS, column_name
from wych.columns.frames import of_arrow
from wych.columns.table import Table
from wych.read.lines import Chunk, LineBuffer
from wych.read.reader import PREFIX_ROWS, BadRow, Block, Dialect, LineReader

_NUMBER = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d+)?|nan|inf)(?!\S)"
_ROW = re.compile(
    rf"\s*+([^\s:#]++(?!\S))?\s*+(?:qid:\S+)?((?:\s*+\d{{1,9}}:{_NUMBER})*+)\s*+(?:#.*)?", re.I | re.A
)


class Row(NamedTuple):
    label: str | None
    pairs: NDArray[np.float64]  # indices and values in turn
    indices: list[float]

    def widen(self, low: int, high: int) -> tuple[int, int]:
        return int(min([low, *self.indices])), int(max([high, *self.indices]))


def _parse_row(text: str) -> Row | None:
    """None for a comment or a blank line."""
    if text.strip()[:1] in ("", "#"):
        return None
    if not (match := _ROW.fullmatch(text)):
        raise ValueError("expected a label, then pairs such as 3:0.5")
    pairs = np.fromstring(match[2].replace(":", " "), sep=" ") if match[2] else np.empty(0)
    if max(indices := pairs[::2].tolist(), default=0) > MAX_COLUMNS:
        raise ValueError(f"an index is past the limit of {MAX_COLUMNS:,} columns")
    return Row(match[1], pairs, indices)


def _index_range(chunk: Chunk, low: int, high: int) -> tuple[int, int]:
    for text in chunk.lines():
        with suppress(ValueError):
            if row := _parse_row(text):
                low, high = row.widen(low, high)
    return low, high


class LibsvmReader(LineReader):
    """Columns up to the highest index so far exist, so a row never depends on later ones."""

    target = "target"
    has_more_names = True

    def __init__(self, buffer: LineBuffer, dialect: Dialect) -> None:
        super().__init__(buffer, dialect)
        if "indices" not in dialect:
            dialect["indices"] = list(_index_range(buffer.look(PREFIX_ROWS), 1, 0))
        self._widen(*dialect["indices"])

    def skip(self, chunk: Chunk) -> None:
        self._widen(*_index_range(chunk, self._low, self._high))

    def parse(self, chunk: Chunk, written: Collection[str]) -> Block:
        rows: list[Row] = []
        lines, ranges, bad = [], [], []
        low, high, end = self._low, self._high, chunk.line
        for text in chunk.lines():
            try:
                if row := _parse_row(text):
                    if len(rows) >= self.rows_per_block((wider := row.widen(low, high))[1]):
                        break
                    low, high = wider
                    rows.append(row)
                    lines.append(end)
                    ranges.append((low, high))
            except ValueError as error:
                bad.append(BadRow(self.name, end, str(error), text))
            end += 1
        self._widen(low, high)
        target = pa.array([row.label for row in rows], pa.string())
        features = Table.of_numbers(self.names[1:], self._numbers(rows, ranges))
        table = Table.join(self.names, [of_arrow(pa.table({"target": target})), features], len(rows))
        as_written = {"target": target} | {
            name: pa.array(features.column(features.names.index(name)))
            for name in written
            if name in features.names
        }
        return Block(self.name, replace(table, untyped=True), as_written, np.array(lines, np.int64), end, bad)

    def _numbers(self, rows: list[Row], ranges: list[tuple[int, int]]) -> NDArray[np.float64]:
        """An absent index is 0 within the range known at its row, and missing outside it."""
        bounds, indices = np.array(ranges).reshape(-1, 2), np.arange(self._low, self._high + 1)
        numbers = np.where((bounds[:, :1] <= indices) & (indices <= bounds[:, 1:]), 0.0, np.nan)
        pairs = np.concatenate([np.empty(0), *(row.pairs for row in rows)])
        owners = np.repeat(np.arange(len(rows)), [len(row.pairs) // 2 for row in rows])
        numbers[owners, pairs[::2].astype(np.intp) - self._low] = pairs[1::2]
        return numbers

    def _widen(self, low: int, high: int) -> None:
        self._low, self._high = low, high
        self.names = ("target", *map(column_name, range(low, high + 1)))
