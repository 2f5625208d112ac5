"""Settle the dialect of delimited text from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice
from math import inf
from typing import Any

from wych.columns.cells import check_width
from wych.errors import DataError, UsageError
from wych.read.comments import is_comment, may_be_comment
from wych.read.header import MAX_TITLE_LINES, Cells, Survey, name_columns
from wych.read.limits import MAX_LINE_BYTES
from wych.read.options import ReadOptions
from wych.read.reader import PREFIX_ROWS, Dialect
from wych.read.spellings import settle_numbers

_SAMPLE_CELLS = 50_000
_TRIAL_ROWS = 2 * MAX_TITLE_LINES
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def split_cells(lines: Iterable[str], delimiter: str, **quoting: Any) -> Iterator[tuple[int, Cells]]:
    """Give each row's trimmed cells, after the index of its first line. Quoted cells may span lines."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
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
    lines: list[str], n_comments: int, options: ReadOptions, target: str | None, verbatim: Sequence[str]
) -> tuple[Dialect, list[str]]:
    """Find the delimiter, the header and the columns of numbers. Also gives notes on what it assumed.

    The first `n_comments` lines are blank, or start like comments.
    """
    lines, top, n_skipped = _without_comments(lines, n_comments, options, target)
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
    notes = [f"skipped {n_skipped:,} comment line{'s' * (n_skipped > 1)} at the top"] if n_skipped else []
    notes += [f"line {at + 1} is no data, and was skipped: {lines[at][:60]!r}" for at in skipped[:5]]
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
        "comments": n_skipped > 0,
    }, notes


def _without_comments(
    lines: list[str], n_comments: int, options: ReadOptions, target: str | None
) -> tuple[list[str], int, int]:
    """Blank the comments, but for rows or a header that only start like them.

    Gives the lines, the index of the first that may matter, and the number of comments.
    """
    comments = [at for at in range(n_comments) if may_be_comment(lines[at])]
    if not comments or n_comments == len(lines):
        return lines, options.skip_lines or 0, 0
    body = lines[n_comments:]
    delimiter = _check_delimiter(options.delimiter or _choose_delimiter(body))
    rows = _sample(body, delimiter, PREFIX_ROWS)[1]
    survey = Survey(rows, _usual_width(rows), target)

    def cells_of(at: int) -> Cells:
        return next(split_cells([re.sub(r"^# +", "", lines[at])], delimiter))[1]

    top = n_comments
    while comments and not is_comment(lines[comments[-1]]) and survey.is_data(cells_of(comments[-1])):
        top = comments.pop()
    near = {at: cells_of(at) for at in comments[-MAX_TITLE_LINES:]}
    header = None if options.header is False else survey.commented_header(near)
    if header is None:
        return lines, top, len(comments)
    return [*lines[: header + 1], *[""] * (top - header - 1), *lines[top:]], header, len(comments) - 1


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
    lines = list(filterfalse(is_comment, lines)) or lines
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
