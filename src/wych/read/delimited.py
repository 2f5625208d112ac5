"""CSV and its kin. Arrow parses clean stretches, and the csv module says what is wrong with others."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from wych.columns.cells import BLANKS
from wych.columns.frames import of_arrow
from wych.columns.table import Table
from wych.errors import DataError
from wych.read.comments import is_comment, may_be_comment
from wych.read.dialect import split_cells
from wych.read.limits import MAX_CELL_CHARACTERS, MAX_IDLE_LINES, MAX_LINE_BYTES
from wych.read.lines import Chunk, LineBuffer
from wych.read.reader import BadRow, Block, Dialect, LineReader
from wych.read.spellings import read_numbers

_END = "\x1e"  # Parsed after the last line, it shows whether a quote is still open.
_UNCLOSED = "a quote is never closed"
_TOTAL = re.compile(rb"""\n["' ]*+(?i:(?:grand )?totals?|sum):?["' ]*+(?=[,;|\t\n])""")
_NO_CELLS = b"\n\t ,;|\"'"
_OPEN_IN_TSV = re.compile(r'(?:^|\t) *"(?:[^"\t]|"")*+(?:\t|$)')
_PADDING = re.compile(r"""(?<=["']) +(?=[,;|\t]|$)""")


class DelimitedReader(LineReader):
    escape: str | None = None

    def __init__(self, buffer: LineBuffer, dialect: Dialect, notes: Sequence[str] = ()) -> None:
        super().__init__(buffer, dialect)
        self.notes += notes
        self._totals: set[bytes] = set()  # words such as Total with which rows of data have begun
        self.names = tuple(dialect["names"])
        self._delimiter, self._quote = dialect["delimiter"], dialect.get("quote", '"')
        self._split = partial(
            split_cells, delimiter=self._delimiter, quotechar=self._quote, escapechar=self.escape
        )
        self._marks = dialect["decimal_marks"]
        self._usual_mark = "," if 2 * [*self._marks.values()].count(",") > len(self._marks) else "."
        # A row's fields may hold its name before the columns, and empty cells after them.
        self._named = slice(first := int(dialect["row_names"]), first + len(self.names))
        self._fields = [f"\0{at}" for at in range(dialect["width"])]
        self._fields[self._named] = self.names
        self._conversions: dict[frozenset[str], list[arrow_csv.ConvertOptions]] = {}
        marks = re.escape((self._quote + self._delimiter).encode())
        blank = rb"[ \t\v\f\x1c-\x1f%s]*" % marks  # what `str.strip` takes for white space
        if len(self._fields) > 1 and self._delimiter != " ":
            blank += rb"|# [^\n%s]*" % marks  # The usual comment need not take the slow path.
        header = b"|" + re.escape(dialect["header"].encode()) if dialect["header"] else b""
        self._no_row = re.compile(rb"\n(?:%s%s)(?=\n)" % (blank, header))
        self.skip_to(dialect["first_line"])
        self._totals.clear()

    def skip(self, chunk: Chunk) -> None:
        self._note_totals(chunk.data)

    def _note_totals(self, lines: bytes) -> None:
        if self._fields[0] not in self._marks:  # Among numbers, the word is no value.
            self._totals.update(_totals_in(lines))

    def parse(self, chunk: Chunk, written: Collection[str]) -> Block:
        chunk = self._without_totals(chunk)
        data, lines = chunk.data, np.arange(chunk.line, chunk.line + chunk.n_lines)
        if self._no_row.search(b"\n" + data):
            split = data.split(b"\n")[:-1]
            kept = [at for at, line in enumerate(split) if not self._no_row.match(b"\n" + line + b"\n")]
            data, lines = b"".join(split[at] + b"\n" for at in kept), lines[kept]
        table = self._parse_clean(data, len(lines), written)
        if table is None or self._may_hold_header(table):
            return self._parse_with_care(chunk, written)
        return self._block(table, written, lines, chunk.line + chunk.n_lines)

    def _may_hold_header(self, table: pa.Table) -> bool:
        """Whether a row may be the header again, as where files were joined, in other quotes or order."""
        if self.dialect["header"] is None or len(self.names) < 2 or pa.float64() in table.schema.types:
            return False
        return pc.any(pc.is_in(table.column(0), pa.array(self.names))).as_py()

    def _without_totals(self, chunk: Chunk) -> Chunk:
        """Blank the file's last row if it begins with the word Total, unless other rows do too."""
        if self.dialect["header"] is None:
            return chunk
        above, newline, last = chunk.data.rstrip(_NO_CELLS).rpartition(b"\n")
        self._note_totals(above + newline)
        if not (total := _totals_in(last + b"\n") - self._totals):
            return chunk
        rest = self.buffer.look(MAX_IDLE_LINES, at_least=0, n_bytes=len(chunk.data) + MAX_LINE_BYTES)
        if not self.buffer.is_last(rest) or rest.data[len(chunk.data) :].strip(_NO_CELLS):
            self._totals |= total
            return chunk
        n_above = (above + newline).count(b"\n")
        self.notes.append(f"line {chunk.line + n_above} is a row of totals, and was skipped")
        return chunk._replace(data=above + newline + b"\n" * (chunk.n_lines - n_above))

    def _parse_clean(self, data: bytes, n_rows: int, written: Collection[str]) -> pa.Table | None:
        """Parse lines that each hold one whole row, if they all do."""
        if not n_rows:
            return pa.table(dict.fromkeys(self.names, pa.array([], pa.string())))
        delimiter, quote = re.escape(self._delimiter.encode()), self._quote.encode()
        if quote in data:
            padded = b" " + quote in data and re.search(b"(?:%s|\n) +%s" % (delimiter, quote), data)
            if padded or data.count(quote, data.rfind(b"\n", 0, -1) + 1) % 2:
                return None
        elif self._delimiter == " ":
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        reading = arrow_csv.ReadOptions(
            column_names=self._fields, use_threads=False, block_size=len(data) + 1
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self._delimiter, quote_char=self._quote, escape_char=self.escape or False
        )
        for conversion in self._conversions_for(frozenset(written)):
            with suppress(pa.ArrowInvalid):
                table = arrow_csv.read_csv(pa.BufferReader(data), reading, parsing, conversion)
                unnamed = map(table.column, range(self._named.stop, len(self._fields)))
                if len(table) != n_rows or any(pc.max(pc.binary_length(cells)).as_py() for cells in unnamed):
                    return None
                return table if len(self._fields) == len(self.names) else table.select(self.names)
        return None

    def _conversions_for(self, written: frozenset[str]) -> list[arrow_csv.ConvertOptions]:
        """What Arrow is to try: numbers where they are expected, and then only text."""
        if written not in self._conversions:
            texts = dict.fromkeys(self._fields, pa.string())
            usual = {name for name, mark in self._marks.items() if (mark or ".") == self._usual_mark}
            self._conversions[written] = [
                arrow_csv.ConvertOptions(
                    column_types=types,
                    null_values=[*BLANKS, "NA", "None", "-"],  # Text columns keep these.
                    decimal_point=self._usual_mark,
                    check_utf8=False,
                )
                for types in (texts | dict.fromkeys(usual - written, pa.float64()), texts)
            ]
        return self._conversions[written]

    def _parse_with_care(self, chunk: Chunk, written: Collection[str]) -> Block:
        texts = quoted = chunk.lines()
        if (self._delimiter, self._quote) == ("\t", '"'):
            quoted = self._with_literal_quotes(texts, self.buffer.is_last(chunk))
        *rows, (open_at, open_cells) = self._split([*quoted, _END])
        ends = [at for at, _ in rows[1:]] + [open_at]
        good, lines, bad = [], [], []
        for (at, cells), end in zip(rows, ends, strict=False):
            if not any(cells) or texts[at] == self.dialect["header"]:
                continue
            if end > at + 1 and not self._is_well_quoted(quoted[at:end]):
                bad.append(BadRow(self.name, chunk.line + at, _UNCLOSED, texts[at]))
                open_at, open_cells = at + 1, []  # The lines that it swallowed are read again.
                break
            if self._is_header(cells[self._named], chunk.line + at):
                continue
            if len(cells) >= self._named.stop and not any(cells[self._named.stop :]):
                good.append(cells[self._named])
                lines.append(chunk.line + at)
            elif not self._is_comment(texts[at]):
                cause = f"expected {self._named.stop} cells, found {len(cells)}"
                bad.append(BadRow(self.name, chunk.line + at, cause, "\n".join(texts[at:end])))
        if open_cells and open_at < len(texts) and not self._may_yet_close(chunk, open_at, open_cells[-1]):
            bad.append(BadRow(self.name, chunk.line + open_at, _UNCLOSED, texts[open_at]))
            open_at += 1
        columns = zip(*good, strict=True) if good else [()] * len(self.names)
        table = pa.table([pa.array(column, pa.string()) for column in columns], self.names)
        return replace(self._block(table, written, np.array(lines, np.int64), chunk.line + open_at), bad=bad)

    def _is_comment(self, text: str) -> bool:
        """Whether a line that is no whole row is a comment, as in a footer or between joined files."""
        return may_be_comment(text) if self.dialect.get("comments") else is_comment(text)

    def _may_yet_close(self, chunk: Chunk, at: int, cell: str) -> bool:
        """Whether an open quote may close in the next chunk, or in the next run, for which it is held."""
        if len(cell) > MAX_CELL_CHARACTERS or not self.buffer.is_last(chunk):
            return len(cell) <= MAX_CELL_CHARACTERS
        if self.buffer.holds_last_line:
            self.buffer.hold(chunk.line + at)
        return self.buffer.holds_last_line

    def _with_literal_quotes(self, texts: list[str], is_last: bool) -> list[str]:
        """Most TSV is written without quoting. A quote left open above another whole row is only text."""
        whole = [text.count("\t") + 1 == len(self._fields) > 1 for text in texts] + [is_last]
        return [
            "\t".join('"' + cell.replace('"', '""') + '"' for cell in text.split("\t"))
            if whole[at] and whole[at + 1] and _OPEN_IN_TSV.search(text)
            else text
            for at, text in enumerate(texts)
        ]

    def _is_well_quoted(self, lines: list[str]) -> bool:
        """Whether a row of several lines is meant so, and not all that lies between two stray quotes."""
        try:
            return bool(list(self._split((_PADDING.sub("", line) for line in lines), strict=True)))
        except csv.Error:
            return False

    def _is_header(self, cells: list[str], line: int) -> bool:
        if self.dialect["header"] is None or len(cells) < 2 or cells[0] not in self.names:
            return False
        if tuple(cells) != self.names and sorted(cells) == sorted(self.names):
            cause = "the header comes again, with its columns in another order"
            raise DataError(cause, row=line, cure="Pass the parts as separate files, which match by name.")
        return tuple(cells) == self.names

    def _block(self, cells: pa.Table, written: Collection[str], lines: NDArray[np.int64], end: int) -> Block:
        """Finish typing: what Arrow left as text may hold numbers in other spellings."""
        by_mark, number = defaultdict(list), pa.float64().id
        for name, kind in zip(self.names, cells.schema.types, strict=True):
            by_mark[self._marks.get(name) if kind.id != number else None].append(name)
        parts = [
            of_arrow(cells.select(names))
            if mark is None or not len(cells)
            else read_numbers(cells.select(names), mark, self.dialect["units"])
            for mark, names in by_mark.items()
        ]
        table = replace(Table.join(self.names, parts, len(cells)), untyped=True)
        trimmed = {
            name: pc.utf8_trim_whitespace(cells[name].combine_chunks())
            for name in written
            if name in self.names
        }
        as_written = {name: pc.if_else(pc.equal(text, ""), None, text) for name, text in trimmed.items()}
        return Block(self.name, table, as_written, lines, end)


def _totals_in(lines: bytes) -> set[bytes]:
    return {total.strip(_NO_CELLS) for total in _TOTAL.findall(b"\n" + lines)}
