"""Open one file with the reader that fits it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from wych.errors import DataError
from wych.read.arff import ArffReader
from wych.read.binary import TypedReader, sheet_as_text
from wych.read.delimited import DelimitedReader
from wych.read.dialect import MAX_TITLE_LINES, binary_format, settle_table, text_format
from wych.read.feed import Feed
from wych.read.jsonl import JsonReader
from wych.read.libsvm import LibsvmReader
from wych.read.options import ReadOptions
from wych.read.reader import PREFIX_ROWS, Dialect, Reader


def open_reader(
    path: Path, options: ReadOptions, saved: Dialect | None, as_text: Collection[str], growing: bool
) -> Reader:
    """Open a file under a `saved` dialect, or settle one from its start.

    Columns in `as_text` keep their digits as written. A `growing` file's unfinished last line waits.
    """
    feed = Feed.open(path, saved["encoding"] if saved else options.encoding)
    dialect = dict(saved or {"encoding": options.encoding})
    kind = dialect.get("format") or options.format or binary_format(feed.stream.peek(8))
    notes: list[str] = []
    if kind in ("parquet", "arrow"):
        with feed.stream:
            file = pa.BufferReader(feed.stream.read()) if feed.is_pipe else pa.OSFile(bytes(path))
        return TypedReader(feed.name, file, dialect | {"format": kind})
    if kind == "xlsx":
        with feed.stream:
            text, notes = sheet_as_text(feed.name, feed.stream.read(), options.sheet)
        feed = Feed(feed.name, text, "utf-8")
    else:
        feed.holds_last_line = growing and not feed.is_pipe
    start = feed.look(PREFIX_ROWS + MAX_TITLE_LINES, patient=True)
    if not start.data.strip():
        cause = "its only line has no line end yet" if feed.tail.strip() else "the file is empty"
        raise DataError(cause, source=feed.name)
    dialect["format"] = kind = kind or text_format(start.lines())
    if kind == "jsonl":
        return JsonReader(feed, dialect)
    if kind == "libsvm":
        return LibsvmReader(feed, dialect)
    if kind == "arff":
        arff = ArffReader(feed)
        arff.dialect = dialect | arff.dialect
        return arff
    if saved is None:
        if kind != "csv":
            options = replace(options, delimiter=options.delimiter or "\t")
        start = feed.look(PREFIX_ROWS + MAX_TITLE_LINES, at_least=2 + (options.skip_lines or 0), patient=True)
        layout, skipped = settle_table(start.lines(), options, feed.name)
        dialect, notes = dialect | layout, notes + skipped
    reader = DelimitedReader(feed, dialect, as_text)
    reader.notes += notes
    return reader
