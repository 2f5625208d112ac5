"""Workbooks, which are read as text."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wych.errors import UsageError
from wych.read.signatures import unreadable
from wych.read.xlsx import DAMAGE, XlsxParts

_NEAR_DAY_ZERO = r"^(18|190)\d+-\d\d-\d\d \d\d:"  # A workbook counts days from 1900 or 1904.
_DAY = 86_400


def sheet_as_text(name: str, content: bytes, sheet: str | None) -> tuple[io.BufferedReader, list[str]]:
    """Write a sheet as tab-separated text, a line for each row. Also gives a note on other sheets."""
    import fastexcel

    try:
        xlsx = XlsxParts(content) if content.startswith(b"PK") else None
        book = fastexcel.read_excel(content)
        if sheet is not None and sheet not in book.sheet_names:
            raise UsageError(f"{name} has no sheet {sheet!r}. Its sheets are {book.sheet_names}.")
        chosen = sheet or (xlsx.first_visible() if xlsx else _first_visible(book))
        if xlsx:
            xlsx.check_size(chosen)
        columns = list(_columns(partial(book.load_sheet_eager, chosen, header_row=None, skip_rows=0)))
    except (fastexcel.FastExcelError, *DAMAGE) as error:
        raise unreadable(name, "a workbook", error, "Save it again as xlsx.") from None
    while columns and columns[0].null_count == len(columns[0]):
        del columns[0]
    lines = pc.binary_join_element_wise(*map(_quoted, columns), "\t").to_pylist() if columns else []
    others = [other for other in book.sheet_names if other != chosen and sheet is None]
    notes = [f"read the sheet {chosen!r}; --sheet picks one of {others}"] if others else []
    return io.BufferedReader(io.BytesIO("".join(line + "\n" for line in lines).encode())), notes


def _first_visible(book: Any) -> str:
    shown = (name for name in book.sheet_names if book.load_sheet(name, n_rows=0).visible == "visible")
    return next(shown, book.sheet_names[0])


def _columns(load: Callable[..., pa.RecordBatch]) -> Iterator[pa.Array]:
    """Loaded as text, numbers lose digits and durations become dates, so those are loaded again."""
    texts, floats = load(dtypes="string"), load(dtypes="float")
    starts = {
        at: pc.index(pc.match_substring_regex(text, _NEAR_DAY_ZERO), True).as_py()
        for at, text in enumerate(texts.columns)
        if text.null_count < len(text)
    }
    if early := [start for start in starts.values() if start >= 0]:
        spans, kinds = load(dtypes="duration"), load(skip_rows=min(early)).schema.types
    for at, (text, number) in enumerate(zip(texts.columns, floats.columns, strict=True)):
        if at not in starts:
            yield text
            continue
        shown = pc.if_else(pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$"), text, None).cast(pa.float64())
        text = pc.if_else(pc.not_equal(shown, number).fill_null(False), number.cast(pa.string()), text)
        yield _undated(text, spans[at], pa.types.is_duration(kinds[at])) if starts[at] >= 0 else text


def _undated(text: pa.Array, spans: pa.Array, is_duration: bool) -> pa.Array:
    """Write durations as seconds, and times of day without a day. Real dates stay."""
    seconds = pc.divide(spans.cast(pa.duration("ms")).cast(pa.int64()), 1000.0)
    low, high = (end.as_py() or 0 for end in pc.min_max(seconds).values())
    if not is_duration and low >= 0 and high <= _DAY:
        return pc.if_else(seconds.is_valid(), pc.utf8_slice_codeunits(text, len("1899-12-31 ")), text)
    return pc.coalesce(seconds.cast(pa.string()), text) if is_duration or high < 365 * _DAY else text


def _quoted(text: pa.Array) -> pa.Array:
    if text.null_count < len(text):
        escaped = pc.replace_substring(pc.replace_substring_regex(text, r"[\t\r\n]", " "), '"', '""')
        text = pc.binary_join_element_wise('"', escaped, '"', "")
    return text.fill_null("")
