"""Settle a file's format and, for delimited text, its dialect."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from wych.columns.cells import check_width
from wych.errors import DataError, UsageError
from wych.read.header import MAX_TITLE_LINES, Cells, Survey, name_columns
from wych.read.options import ReadOptions
from wych.read.reader import PREFIX_ROWS, Dialect
from wych.read.spellings import settle_numbers

_SAMPLE_CELLS = 50_000
_MAGIC = {
    b"PAR1\x15": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
}
_LIBSVM_START = re.compile(r"[-+.,\w]+(\s+qid:\S+)?\s+(0|[1-9]\d*):[-+.\w]+(\s+\d+:|\s*#|$)")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def binary_format(start: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)


def text_format(lines: Sequence[str]) -> str:
    """Tell by content, so that a pipe reads like the file.

    >>> [text_format([line]) for line in ('{"a": 1}', "@relation r", "+1 3:0.5", "a,b")]
    ['jsonl', 'arff', 'libsvm', 'csv']
    """
    content = [line.strip() for line in lines if line.strip() and not line.startswith(("%", "#", "//", "`"))]
    if not content:
        return "arff" if lines[0].startswith("%") else "csv"
    if re.match(r'\{\s*("|\}|$)|\[\s*(\{|\[|$)', content[0]):
        return "jsonl"
    if re.match(r"@(relation|attribute)\s", content[0], re.I):
        return "arff"
    # A LIBSVM row of zeros is a bare label.
    first = next((line for line in content if not re.fullmatch(r"[-+.\d]+", line)), "")
    return "libsvm" if _LIBSVM_START.match(first) else "csv"


def split_cells(lines: Iterable[str], delimiter: str, **quoting: Any) -> Iterator[tuple[int, Cells]]:
    """Give each row's trimmed cells, after the index of its first line. Quoted cells may span lines."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" ") for line in lines)
    parser = csv.reader(
        (f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True, **quoting
    )
    start = 0
    for cells in parser:
        yield start, list(map(str.strip, cells))
        start = parser.line_num


def settle_table(
    lines: list[str], options: ReadOptions, target: str | None, verbatim: Sequence[str]
) -> tuple[Dialect, list[str]]:
    """Find the delimiter, the header and the columns of numbers. Also gives notes on what it assumed."""
    if (top := options.skip_lines or 0) < 0:
        raise UsageError("--skip-lines cannot be negative.")
    hint = re.fullmatch(r'"?sep=(.)"?', "".join(lines[top : top + 1]))  # Excel's
    top += bool(hint)
    delimiter = options.delimiter or (hint[1] if hint else _choose_delimiter(lines[top:]))
    delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        raise UsageError(f"--delimiter takes one ASCII character, tab or space, not {delimiter!r}.")

    starts, rows = _sample(lines[top:], delimiter, PREFIX_ROWS)
    if not rows:
        raise DataError("the file is empty")
    check_width(_usual_width(rows))
    survey = Survey(rows, _usual_width(rows), target)
    told_top = options.skip_lines is not None
    first = 0 if told_top else survey.count_titles()
    header = None if options.header is False else survey.find_header(1 if told_top else MAX_TITLE_LINES)
    if options.header and header is None:
        header = first
    if header is not None:
        first = header + 1 + (not told_top and survey.holds_units(header + 1))

    names, width, row_names = name_columns(
        None if header is None else rows[header], rows[first:], survey.width
    )
    body = [cells[row_names:] for cells in rows[first:] if len(cells) == width]
    columns = zip(names, zip(*body, strict=True), strict=False)
    candidates = {name: cells for name, cells in columns if name not in verbatim}
    marks, units = settle_numbers(candidates, options.decimal, likes_points=delimiter != ";")
    skipped = [top + starts[at] for at in range(first) if at != header]
    notes = [f"line {at + 1} is no data, and was skipped: {lines[at][:60]!r}" for at in skipped[:5]]
    if header is None and options.header is None:
        notes.append(f"found no header, so the columns are x0 to {names[-1]}; if there is one, add --header")
    return {
        "delimiter": delimiter,
        "header": None if header is None else lines[top + starts[header]],
        "first_line": 1 + (top + starts[first] if first < len(rows) else len(lines)),
        "width": width,
        "row_names": row_names,
        "names": list(names),
        "decimal_marks": marks,
        "units": units,
    }, notes


def _sample(lines: list[str], delimiter: str, n_rows: int) -> tuple[list[int], list[Cells]]:
    """The first rows that are not blank, fewer if they are wide, and the index of each one's line."""
    starts, rows, n_cells = [], [], 0
    for start, cells in islice((row for row in split_cells(lines, delimiter) if any(row[1])), n_rows):
        starts.append(start)
        rows.append(cells)
        n_cells += len(cells)
        if n_cells > _SAMPLE_CELLS * (1 if len(rows) > MAX_TITLE_LINES else 10):
            break
    return starts, rows


def _usual_width(rows: Sequence[Cells]) -> int:
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return widths.most_common(1)[0][0] if 4 * widths.total() > len(rows) else 1


def _choose_delimiter(lines: list[str]) -> str:
    """The one that splits the most rows evenly. `csv.Sniffer` is misled by titles and decimal commas."""
    misfits: dict[str, int] = {}
    for delimiter in "\t;|, ":
        if not (delimiter == " " and misfits) and any(delimiter in line for line in lines):
            _, rows = _sample(lines, delimiter, 2 * MAX_TITLE_LINES)
            if (width := _usual_width(rows)) > 1:
                misfits[delimiter] = sum(len(cells) != width for cells in rows)
    return min(misfits, key=misfits.__getitem__, default=",")
