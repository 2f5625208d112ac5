"""LIBSVM: a label, then index:value pairs, where an absent index means 0."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from wych.columns.cells import MAX_COLUMNS, column_name
from wych.columns.frames import of_arrow
from wych.columns.table import Table
from wych.read.feed import Chunk, Feed
from wych.read.reader import PREFIX_ROWS, BadRow, Block, Dialect, LineReader

_NUMBER = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d+)?|nan|inf)(?!\S)"
_ROW = re.compile(
    rf"\s*+([^\s:#]++(?!\S))?\s*+(?:qid:\S+)?((?:\s*+\d{{1,9}}:{_NUMBER})*+)\s*+(?:#.*)?", re.I | re.A
)
_INDEX = re.compile(r"(?<!\S)(\d{1,9}):", re.A)


class LibsvmReader(LineReader):
    """Columns up to the highest index so far exist, so a row never depends on later ones."""

    target = "target"
    has_more_names = True

    def __init__(self, feed: Feed, dialect: Dialect) -> None:
        super().__init__(feed, dialect)
        if "indices" not in dialect:
            indices = self._indices(feed.look(PREFIX_ROWS))
            dialect["indices"] = [min(indices | {1}), max(indices | {0})]
        self._widen(*dialect["indices"])

    def skip(self, chunk: Chunk) -> None:
        indices = self._indices(chunk) | {self._low, self._high}
        self._widen(min(indices), max(indices))

    def parse(self, chunk: Chunk, written: Collection[str]) -> Block:
        labels, pairs, bad = [], [], []
        lines: list[int] = []
        low, high, spans = self._low, self._high, []
        end = chunk.line
        for text in chunk.lines():
            if len(lines) >= self.rows_per_block(high):
                break
            if text.strip()[:1] not in ("", "#"):
                row = _ROW.fullmatch(text)
                own = np.fromstring(row[2].replace(":", " "), sep=" ") if row and row[2] else np.empty(0)
                indices = own[::2].tolist() or [low]
                if row is None:
                    bad.append(BadRow(self.name, end, "expected a label, then pairs such as 3:0.5", text))
                elif max(indices) > MAX_COLUMNS:
                    bad.append(
                        BadRow(self.name, end, f"an index is past the limit of {MAX_COLUMNS:,} columns", text)
                    )
                else:
                    low, high = min(low, int(min(indices))), max(high, int(max(indices)))
                    labels.append(row[1])
                    pairs.append(own)
                    lines.append(end)
                    spans.append((low, high))
            end += 1
        self._widen(low, high)
        bounds, indices = np.array(spans).reshape(-1, 2), np.arange(low, high + 1)
        numbers = np.where((bounds[:, :1] <= indices) & (indices <= bounds[:, 1:]), 0.0, np.nan)
        flat = np.concatenate([np.empty(0), *pairs])
        rows = np.repeat(np.arange(len(pairs)), [len(own) // 2 for own in pairs])
        numbers[rows, flat[::2].astype(np.intp) - low] = flat[1::2]
        target = pa.array(labels, pa.string())
        parts = [of_arrow(pa.table({"target": target})), Table.of_numbers(self.names[1:], numbers)]
        table = replace(Table.join(self.names, parts, len(lines)), untyped=True)
        as_written = {
            name: pa.array(table.column(self.names.index(name))) for name in written if name in self.names[1:]
        }
        return Block(self.name, table, as_written | {"target": target}, np.array(lines, np.int64), end, bad)

    def _indices(self, chunk: Chunk) -> set[int]:
        return {index for index in map(int, set(_INDEX.findall(chunk.data.decode()))) if index <= MAX_COLUMNS}

    def _widen(self, low: int, high: int) -> None:
        self._low, self._high = low, high
        self.names = ("target", *map(column_name, range(low, high + 1)))
