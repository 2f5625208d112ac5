"""Settle a file's format and, for delimited text, its dialect."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import inf
from typing import Any

from wych.columns.cells import check_width
from wych.errors import DataError, UsageError
from wych.read.header import MAX_TITLE_LINES, Cells, Survey, name_columns
from wych.read.options import ReadOptions
from wych.read.reader import PREFIX_ROWS, Dialect
from wych.read.spellings import settle_numbers

_SAMPLE_CELLS = 50_000
_TRIAL_ROWS = 2 * MAX_TITLE_LINES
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
    delimiter = _check_delimiter(options.delimiter or (hint[1] if hint else _choose_delimiter(lines[top:])))
    quote = _choose_quote(lines[top:], delimiter)
    starts, rows = _sample(lines[top:], delimiter, PREFIX_ROWS, quote)
    if not rows:
        raise DataError("the file is empty")
    check_width(width := _usual_width(rows))
    header, first = Survey(rows, width, target).locate(options.header, options.skip_lines is not None)
    names, width, row_names = name_columns(None if header is None else rows[header], rows[first:], width)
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
        "quote": quote,
        "header": None if header is None else lines[top + starts[header]],
        "first_line": 1 + (top + starts[first] if first < len(rows) else len(lines)),
        "width": width,
        "row_names": row_names,
        "names": list(names),
        "decimal_marks": marks,
        "units": units,
    }, notes


def _sample(lines: list[str], delimiter: str, n_rows: int, quote: str = '"') -> tuple[list[int], list[Cells]]:
    """The first rows that are not blank, fewer if they are wide, and the index of each one's line."""
    starts, rows, n_cells = [], [], 0
    filled = (row for row in split_cells(lines, delimiter, quotechar=quote) if any(row[1]))
    for start, cells in islice(filled, n_rows):
        starts.append(start)
        rows.append(cells)
        n_cells += len(cells)
        if n_cells > _SAMPLE_CELLS * (1 if len(rows) > MAX_TITLE_LINES else 10):
            break
    return starts, rows


def _usual_width(rows: Sequence[Cells]) -> int:
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return widths.most_common(1)[0][0] if 4 * widths.total() > len(rows) else 1


def _check_delimiter(given: str) -> str:
    delimiter = _DELIMITER_NAMES.get(given, given)
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        raise UsageError(f"--delimiter takes one ASCII character, tab or space, not {delimiter!r}.")
    return delimiter


def _choose_quote(lines: list[str], delimiter: str) -> str:
    """Single quotes count if they enclose a cell of the first line or of most, or make the rows even."""
    lines, edge = [line for line in lines[:_TRIAL_ROWS] if line], re.escape(delimiter)
    single = re.compile(rf"(?<![^{edge}]) *+'(?:[^']|'')*+' *(?![^{edge}])")
    shown = ["'" in line and bool(single.search(line)) for line in lines]
    if not any(shown) or any(re.search(rf'(?<![^{edge}]) *+"', line) for line in lines):
        return '"'
    evens_out = _count_misfits(lines, delimiter, "'") < _count_misfits(lines, delimiter)
    return "'" if shown[0] or 2 * sum(shown) > len(shown) or evens_out else '"'


def _choose_delimiter(lines: list[str]) -> str:
    """The one that splits the most rows evenly. `csv.Sniffer` is misled by titles and decimal commas."""
    for candidates in ("\t;|,", " "):
        misfits = {
            one: _count_misfits(lines, one) for one in candidates if any(one in line for line in lines)
        }
        if min(misfits.values(), default=inf) < inf:
            return min(misfits, key=misfits.__getitem__)
    return ","


def _count_misfits(lines: list[str], delimiter: str, quote: str = '"') -> float:
    """How many of the first rows lack the usual width. Infinite if the delimiter splits too few."""
    _, rows = _sample(lines, delimiter, _TRIAL_ROWS, quote)
    width = _usual_width(rows)
    return sum(len(cells) != width for cells in rows) if width > 1 else inf
