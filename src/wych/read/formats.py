"""Open one file with the reader that fits it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from wych.errors import DataError
from wych.read.arff import ArffReader
from wych.read.binary import TypedReader
from wych.read.delimited import DelimitedReader
from wych.read.dialect import binary_format, settle_table, text_format
from wych.read.header import MAX_TITLE_LINES
from wych.read.jsonl import JsonReader
from wych.read.libsvm import LibsvmReader
from wych.read.lines import LineBuffer
from wych.read.options import ReadOptions
from wych.read.reader import PREFIX_ROWS, Dialect, Reader
from wych.read.workbook import sheet_as_text

_SELF_DESCRIBING: dict[str, Callable[[LineBuffer, Dialect], Reader]] = {
    "jsonl": JsonReader,
    "libsvm": LibsvmReader,
    "arff": ArffReader,
}
_PREFIX_LINES = PREFIX_ROWS + MAX_TITLE_LINES


def open_reader(
    buffer: LineBuffer,
    path: Path,
    options: ReadOptions,
    dialect: Dialect,
    target: str | None,
    verbatim: list[str],
) -> Reader:
    """Open a file, and settle from its start whatever `dialect` lacks.

    `target` helps to tell a header from data. Columns in `verbatim` are not read as numbers.
    """
    kind = dialect.get("format") or options.format or binary_format(buffer.stream.peek(8))
    notes: list[str] = []
    if kind in ("parquet", "arrow"):
        dialect["format"] = kind
        file = pa.BufferReader(buffer.stream.read()) if buffer.is_pipe else pa.OSFile(bytes(path))
        return TypedReader(buffer.name, file, dialect)
    if kind == "xlsx":
        text, notes = sheet_as_text(buffer.name, buffer.stream.read(), options.sheet)
        buffer = LineBuffer(buffer.name, text, "utf-8")
    start = buffer.look(_PREFIX_LINES)
    if not start.data.strip():
        if notes:
            raise DataError("the first sheet is empty", cure=f"Note: {notes[0]}.")
        raise DataError("its only line has no line end yet" if buffer.tail.strip() else "the file is empty")
    dialect["format"] = kind = kind or text_format(start.lines())
    if reader_type := _SELF_DESCRIBING.get(kind):
        return reader_type(buffer, dialect)
    if "names" not in dialect:
        if kind != "csv":
            options = replace(options, delimiter=options.delimiter or "\t")
        n_skipped = options.skip_lines or 0
        start = buffer.look(_PREFIX_LINES + n_skipped, at_least=2 + n_skipped)
        table, assumed = settle_table(start.lines(), options, target, verbatim)
        dialect |= table
        notes += assumed
    reader = DelimitedReader(buffer, dialect)
    reader.notes += notes
    return reader
