"""Settle a file's format and, for delimited text, where its table lies."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from wych.columns.cells import check_width, is_gap, parse_time
from wych.columns.frames import distinct_names
from wych.errors import DataError, UsageError
from wych.read.options import ReadOptions
from wych.read.reader import PREFIX_ROWS, Dialect
from wych.read.spellings import readings, settle_numbers

MAX_TITLE_LINES = 50
_SAMPLE_CELLS = 100_000
_MAGIC = {
    b"PAR1\x15": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
}
_LIBSVM_LINE = re.compile(r"[-+.,\w]*(\s+(\d+|qid):[-+.\w]+)+\s*(#.*)?")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

Row = tuple[int, list[str]]  # the index of its first line, and its trimmed cells


def binary_format(start: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)


def text_format(lines: Sequence[str]) -> str:
    """Tell by content, so that a pipe reads like the file.

    >>> [text_format([line]) for line in ('{"a": 1}', "@relation r", "+1 3:0.5", "a,b")]
    ['jsonl', 'arff', 'libsvm', 'csv']
    """
    content = [line.strip() for line in lines if line.strip() and not line.startswith(("%", "#", "//", "`"))]
    if not content:
        return "arff" if len(lines) > PREFIX_ROWS and lines[0].startswith("%") else "csv"
    if re.match(r'\{\s*("|\}|$)|\[\s*(\{|\[|$)', content[0]):
        return "jsonl"
    if re.match(r"@(relation|attribute)\s", content[0], re.I):
        return "arff"
    with_pairs = next((line for line in content[:20] if len(line.split(None, 1)) > 1), "")
    return (
        "libsvm"
        if _LIBSVM_LINE.fullmatch(
            with_pairs[:2000].rpartition(" ")[0] if len(with_pairs) > 2000 else with_pairs
        )
        else "csv"
    )


def split_cells(lines: Iterable[str], delimiter: str, **quoting: Any) -> Iterator[Row]:
    """Parse lines into rows, of which quoted cells may span several."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    parser = csv.reader(
        (line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True, **quoting
    )
    start = 0
    for cells in parser:
        yield start, [cell.strip() for cell in cells]
        start = parser.line_num


def settle_table(lines: list[str], options: ReadOptions, source: str) -> tuple[Dialect, list[str]]:
    """Find the delimiter, the header and the columns of numbers. Also gives notes on what it skips."""
    top = options.skip_lines or 0
    told = re.fullmatch(r'"?sep=(.)"?', lines[top]) if len(lines) > top else None  # Excel's hint
    top += bool(told)
    delimiter = options.delimiter or (told and told[1]) or _choose_delimiter(lines[top:])
    delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        raise UsageError(f"--delimiter takes one ASCII character, tab or space, not {delimiter!r}.")
    check_width(
        max(
            (line.count(delimiter) for line in lines[top : top + 2] if delimiter != " " and '"' not in line),
            default=0,
        )
    )
    rows = [(top + at, cells) for at, cells in split_cells(lines[top:], delimiter) if any(cells)]
    if not rows:
        raise DataError("the file is empty", source=source)
    width = _usual_width(rows)
    check_width(width)
    rows = rows[: min(PREFIX_ROWS, max(_SAMPLE_CELLS // width, MAX_TITLE_LINES + 10))]
    header, first = _find_header(rows, width, options)
    skipped = [at for at, _ in rows[:first] if header is None or at != rows[header][0]]
    notes = [f"skipped line {at + 1} of {source}, which is no data: {lines[at][:60]!r}" for at in skipped[:3]]
    names = [] if header is None else [" ".join(cell.split()) for cell in rows[header][1]]
    names, width, has_row_names = _name_columns(names, [cells for _, cells in rows[first:]], width)
    body = [cells[has_row_names:] for _, cells in rows[first:] if len(cells) == width]
    columns = dict(zip(names, zip(*body, strict=True), strict=False))
    marks, units = settle_numbers(columns, options.decimal, source)
    if header is None:
        notes.append(
            f"{source} has no header, so its columns are x0 to x{len(names) - 1}; --header overrides that"
        )
    dialect = {
        "delimiter": delimiter,
        "header": None if header is None else lines[rows[header][0]],
        "first_line": 1 + (rows[first][0] if first < len(rows) else len(lines)),
        "width": width,
        "row_names": has_row_names,
        "names": list(names),
        "decimal_marks": marks,
        "units": units,
    }
    return dialect, notes


def _usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells, judged by the later rows since titles come first."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return widths.most_common(1)[0][0] if 4 * widths.total() > len(rows) else 1


def _choose_delimiter(lines: list[str]) -> str:
    """The one that splits the most rows evenly. `csv.Sniffer` fails on titles and decimal commas."""
    misfits = {}
    for delimiter in "\t;|, ":
        rows = [row for row in islice(split_cells(lines, delimiter), 2 * MAX_TITLE_LINES) if any(row[1])]
        width = _usual_width(rows)
        if width > 1 and not (delimiter == " " and misfits):
            misfits[delimiter] = sum(len(cells) != width for _, cells in rows)
    return min(misfits, key=misfits.__getitem__, default=",")


def _is_value(cell: str) -> bool:
    return bool(readings(cell)[0]) or parse_time(cell) == parse_time(cell)


def _find_header(rows: Sequence[Row], width: int, options: ReadOptions) -> tuple[int | None, int]:
    """The indices of the header, if any, and of the first row of data."""
    if options.header is False:
        return None, 0
    full = [cells for _, cells in rows if len(cells) == width]
    columns = list(zip(*full, strict=True))
    numeric = set()
    for at, column in enumerate(columns):
        present = [cell for cell in column[1:][-9:] or column if not is_gap(cell)]
        if present and 2 * sum(map(_is_value, present)) >= len(present):
            numeric.add(at)

    def recurs(cells: list[str]) -> int:
        return sum(columns[at].count(cell) > 1 for at, cell in enumerate(cells) if cell and at not in numeric)

    def is_data(cells: list[str]) -> bool:
        if len(cells) != width:
            return False
        if not numeric:
            return 2 * recurs(cells) > width
        values = [cells[at] for at in sorted(numeric) if _is_value(cells[at])]
        if len(values) > 2 - (len(values) < width) and all(map(str.isdecimal, values)) and not recurs(cells):
            # Names such as 0, 1, 2 or a run of years.
            return int(values[0]) not in (0, *range(1900, 2100)) or [
                int(value) - int(values[0]) for value in values
            ] != list(range(len(values)))
        return (
            bool(values)
            or all(is_gap(cells[at]) for at in numeric if cells[at] or recurs(cells))
            and bool(recurs(cells))
        )

    leading = []
    for _, cells in rows[: 1 if options.skip_lines is not None else MAX_TITLE_LINES]:
        # A padded line of export details may hold a date or a number too.
        if is_data(cells) and not (
            2 * sum(map(bool, cells)) <= width + 1 and _header_follows(rows, len(leading), width, is_data)
        ):
            break
        leading.append(
            len(set(cells) - {""})
            if len(cells) >= width - 1
            or numeric
            and len(cells) > 1
            and not any(map(_is_value, cells))
            and 2 * len(cells) > width
            else 0
        )
    if max(leading, default=0) < min(2, width - 1 or 1):
        titles = next(
            (
                at
                for at, (_, cells) in enumerate(rows)
                if sum(map(bool, cells)) > 1 or width == 1 or is_data(cells)
            ),
            0,
        )
        return (titles, titles + 1) if options.header else (None, titles)
    header = leading.index(max(leading))
    if numeric and header + 1 < len(leading) and header + 2 < len(rows):
        below = rows[header + 1][1]
        if (
            len(below) == width
            and not recurs(below)
            and not any(
                cell and not is_gap(cell) and at not in numeric and at == width - 1 and len(cell) > 12
                for at, cell in enumerate(below)
            )
            and not all(is_gap(below[at]) for at in numeric)
        ):
            return header, header + 2  # A row of units.
    return header, header + 1


def _header_follows(rows: Sequence[Row], at: int, width: int, is_data: Any) -> bool:
    return any(
        len(cells) == width and all(cells) and not is_data(cells) for _, cells in rows[at + 1 : at + 8]
    )


def _name_columns(names: list[str], body: list[list[str]], width: int) -> tuple[tuple[str, ...], int, bool]:
    """Give the names, the number of cells in a row, and whether the first cell is a row's name."""
    full = [cells for cells in body if len(cells) == width]
    filled = max((at + 1 for at in range(width) if any(cells[at] for cells in full)), default=0)
    firsts = [cells[0] for cells in full]
    unique = len(set(firsts)) == len(firsts) > 1 and parse_time(firsts[0]) != parse_time(firsts[0])
    if names and unique and len(names) == width - 1 and filled == width:  # as R's write.table
        return distinct_names(names), width, True
    if names and unique and len(names) == width and not names[0]:  # as R's write.csv, and pandas
        return distinct_names(names[1:]), width, True
    if names and len(names) != width and (len(names) > width or filled > len(names)):
        width = len(names)  # The header rules, so the rows will be refused.
    names = names or [""] * width
    while len(names) > max(filled, 1) and not names[-1]:
        names.pop()
    return distinct_names(names), width, False
