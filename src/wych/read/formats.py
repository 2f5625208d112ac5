"""Open one file with the reader that fits it."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from wych.errors import DataError, UsageError
from wych.read.arff import ArffReader
from wych.read.binary import TypedReader
from wych.read.comments import look_past_comments
from wych.read.delimited import DelimitedReader
from wych.read.dialect import settle_table
from wych.read.header import MAX_TITLE_LINES
from wych.read.jsonl import JsonReader
from wych.read.libsvm import LibsvmReader
from wych.read.lines import LineBuffer
from wych.read.options import ReadOptions
from wych.read.reader import PREFIX_ROWS, Dialect, Reader
from wych.read.signatures import binary_format, text_format
from wych.read.tables import InputFile
from wych.read.workbook import sheet_as_text

_SELF_DESCRIBING: dict[str, Callable[[LineBuffer, Dialect], Reader]] = {
    "jsonl": JsonReader,
    "libsvm": LibsvmReader,
    "arff": ArffReader,
}
_PREFIX_LINES = PREFIX_ROWS + MAX_TITLE_LINES


def open_reader(
    file: InputFile,
    buffer: LineBuffer,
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
        content = pa.BufferReader(buffer.stream.read()) if buffer.is_pipe else pa.OSFile(bytes(file.path))
        return TypedReader(buffer.name, content, dialect, file)
    if kind == "xlsx":
        text, notes = sheet_as_text(buffer.name, buffer.stream.read(), options.sheet)
        buffer = LineBuffer(buffer.name, text, "utf-8")
    if "names" in dialect and kind != "arff":
        return DelimitedReader(buffer, dialect, notes)
    if (n_skipped := options.skip_lines or 0) < 0:
        raise UsageError("--skip-lines cannot be negative.")
    start, n_comments = look_past_comments(buffer, _PREFIX_LINES)
    if not start.data.strip():
        if notes:
            raise DataError("the first sheet is empty", cure=f"Note: {notes[0]}.")
        raise DataError("its only line has no line end yet" if buffer.tail.strip() else "the file is empty")
    dialect["format"] = kind = kind or text_format(start.lines())
    if reader_type := _SELF_DESCRIBING.get(kind):
        buffer.advance(start.head(n_comments))
        return reader_type(buffer, dialect)
    if kind != "csv":
        options = replace(options, delimiter=options.delimiter or "\t")
    if options.skip_lines is not None:
        start, n_comments = buffer.look(_PREFIX_LINES + n_skipped, at_least=2 + n_skipped), 0
    elif start.n_lines < n_comments + 2:  # A header shows only beside a row.
        start = buffer.look(_PREFIX_LINES + n_comments, at_least=n_comments + 2)
    table, assumed = settle_table(start.lines(), n_comments, options, target, verbatim)
    dialect |= table
    return DelimitedReader(buffer, dialect, notes + assumed)
