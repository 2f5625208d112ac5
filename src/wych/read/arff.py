"""ARFF, dense and sparse: a header of types, then rows that are rewritten as plain delimited text."""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wych.columns.cells import check_width
from wych.columns.frames import distinct_names
from wych.errors import DataError
from wych.read.delimited import DelimitedReader
from wych.read.limits import MAX_BATCH_BYTES, MAX_BATCH_CELLS, MAX_IDLE_LINES, too_many_idle_lines
from wych.read.lines import Chunk, LineBuffer
from wych.read.reader import PREFIX_ROWS, BadRow, Block, Dialect

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)\s*(.*)", re.I)
_VALUE = re.compile(rf"\s*+({_QUOTED}|[^,%'\"{{}}][^,%]*+|)\s*+(,|%.*|$)")
_WORD = re.compile(rf"{_QUOTED}|[^\s,%]++|%.*")
_BARE = r"""[^\s,}'"]++"""
# A value may hold spaces, but ends before what looks like the next pair.
_PAIR = re.compile(rf"(\d{{1,9}})\s++({_QUOTED}|{_BARE}(?:\s++(?!\d++\s++[^,}}]){_BARE})*+)")
_SPARSE_ROW = re.compile(rf"\{{(?:\s*+{_PAIR.pattern}\s*+,?)*+\s*+\}}")
_WEIGHT = re.compile(r"(?:,\s*+|\t)\{[^{}]*\}$")
_ESCAPES = {"n": " ", "r": " ", "t": " "}
_JAVA_FIELD = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|%")
_DATE_FIELDS = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A", "%": "%%"}
_DATE_LETTERS = dict(zip("yMdDEHhmsSazZX", "YmdjaHIMSfpzzz", strict=True))


class Attribute(NamedTuple):
    name: str
    kind: str  # numeric, string, date, or the brace that opens nominal values
    rest: str  # of its declaration

    @property
    def omitted(self) -> str:
        """What a sparse row means by leaving it out."""
        if self.kind == "{":
            declared = self.rest.rpartition("}")[0]
            first = _VALUE.match(declared) if "," in declared else None
            return _requote(first[1].strip() if first else [*_words(declared), "?"][0])
        return "0" if self.kind == "numeric" else "?"

    @property
    def date_format(self) -> str:
        """Java's pattern as strptime's.

        >>> Attribute("when", "date", "\\"d MMM yyyy 'at' HH:mm:ss.SSSZ\\"").date_format
        '%d %b %Y at %H:%M:%S.%f%z'
        """

        def translate(field: re.Match[str]) -> str:
            if field[1] is not None:
                return field[1].replace("%", "%%").replace("''", "'") or "'"
            return _DATE_FIELDS.get(field[0]) or "%" + _DATE_LETTERS.get(field[2], "%")

        quoted = re.match(_QUOTED, self.rest)
        return _JAVA_FIELD.sub(translate, _unquote(quoted[0]) if quoted else self.rest.split("%")[0].strip())


class ArffReader(DelimitedReader):
    escape = "\\"

    def __init__(self, buffer: LineBuffer, dialect: Dialect) -> None:
        attributes = _read_header(buffer)
        named = dict(zip(distinct_names([one.name for one in attributes]), attributes, strict=True))
        self._declared = {name: "category" for name, one in named.items() if one.kind == "{"}
        self._date_formats = {
            name: one.date_format for name, one in named.items() if one.kind == "date" and one.rest
        }
        self._omitted = [one.omitted for one in attributes]
        row_size = sum(map(len, self._omitted)) + len(attributes)  # of the shortest sparse row, written out
        self._most_rows = max(min(MAX_BATCH_CELLS // len(attributes), MAX_BATCH_BYTES // row_size), 1)
        marks = {name: "." for name, one in named.items() if one.kind == "numeric"}
        dialect |= {
            "delimiter": ",",
            "quote": "'",
            "header": None,
            "first_line": buffer.line,
            "row_names": False,
        }
        dialect |= {"width": len(named), "names": list(named), "decimal_marks": marks, "units": []}
        super().__init__(buffer, dialect)
        self.target = self.names[-1]

    def parse(self, chunk: Chunk, written: Collection[str]) -> Block:
        chunk = chunk.head(self._most_rows)
        data, bad = chunk.data, []
        lacks_commas = data.count(b",") < (len(self.names) - 1) * chunk.n_lines
        if any(sign in data for sign in (b"%", b"{", b'"', b"\\")) or lacks_commas or _has_open_quote(data):
            rows = []
            for line, text in enumerate(chunk.lines(), chunk.line):
                try:
                    rows.append(self._as_dense(text.strip()) + "\n")
                except ValueError as error:
                    rows.append("\n")
                    bad.append(BadRow(self.name, line, str(error), text))
            data = "".join(rows).encode()
        block = super().parse(chunk._replace(data=data.replace(b",\n", b"\n")), written)  # MOA ends rows so.
        texts = chunk.lines() if block.bad else []
        bad += [row._replace(text=texts[row.line - chunk.line]) for row in block.bad]
        table = replace(block.table, declared={**block.table.declared, **self._declared}, untyped=False)
        return replace(block, table=table, bad=sorted(row for row in bad if row.line < block.end))

    def _block(self, cells: pa.Table, written: Collection[str], lines: NDArray[np.int64], end: int) -> Block:
        dates = {name: cells[name].combine_chunks() for name in self._date_formats}
        for name, pattern in self._date_formats.items():
            cells = cells.set_column(self.names.index(name), name, _read_dates(dates[name], pattern))
        block = super()._block(cells, [name for name in written if name not in dates], lines, end)
        return replace(
            block, written=block.written | {name: dates[name] for name in written if name in dates}
        )

    def _as_dense(self, text: str) -> str:
        if not text or text[0] == "%":
            return ""
        if text[0] != "{":
            values = _values(text := _WEIGHT.sub("", text))
            if len(values) < len(self.names) and len(words := _words(text)) == len(self.names):
                values = words
            return ",".join(map(_requote, values))
        if not (row := _SPARSE_ROW.match(text)):
            raise ValueError("a sparse row must look like {0 1.5, 3 red}")
        cells, pairs = self._omitted.copy(), _PAIR.findall(row[0])
        is_bare = not _has_quoting(text)
        try:
            for at, value in pairs:
                cells[int(at)] = value if is_bare else _requote(value)
        except IndexError:
            raise ValueError(f"there is no attribute {at}") from None
        return ",".join(cells)


def _read_header(buffer: LineBuffer) -> list[Attribute]:
    attributes: list[Attribute] = []
    while (chunk := buffer.look(PREFIX_ROWS)).n_lines:
        for at, text in enumerate(map(str.strip, chunk.lines())):
            if text[:5].lower() == "@data" and attributes:
                buffer.advance(chunk.head(at + 1))
                return attributes
            if (
                attributes
                and (last := attributes[-1]).kind == "{"
                and "}" not in last.rest
                and text[:1] != "@"
            ):
                attributes[-1] = last._replace(rest=last.rest + text)
            elif text and not text.lower().startswith(("%", "@relation", "@input", "@output")):
                match = _ATTRIBUTE.match(text)
                kind = re.sub("real|integer", "numeric", match[2].lower()) if match else ""
                if not match or kind not in ("numeric", "string", "date", "{"):
                    cause = f"expected a numeric, nominal, string or date attribute, found {text[:60]!r}"
                    raise DataError(cause, source=buffer.name, row=chunk.line + at, cure="Mend the header.")
                attributes.append(Attribute(_unquote(match[1]), kind, match[3]))
                check_width(len(attributes))
        buffer.advance(chunk)
        if buffer.line > MAX_IDLE_LINES:
            raise too_many_idle_lines(1)
    raise DataError("the file ends before its @data line", source=buffer.name, cure="Check that it is whole.")


def _has_open_quote(data: bytes) -> bool:
    text = np.frombuffer(data if b"'" in data else b"", np.uint8)
    quotes, ends = np.flatnonzero(text == ord("'")), np.flatnonzero(text == ord("\n"))
    return bool((np.searchsorted(quotes, ends) % 2).any())


def _values(text: str) -> list[str]:
    values, at = [], 0
    while value := _VALUE.match(text, at):
        values.append(value[1].strip())
        if value[2] != ",":
            return values
        at = value.end()
    raise ValueError(f"a quote or brace is out of place near {text[at : at + 20]!r}")


def _words(text: str) -> list[str]:
    """Split as Weka does, at white space as well as at commas."""
    return [word for word in _WORD.findall(text) if word[0] != "%"]


def _read_dates(cells: pa.Array, pattern: str) -> pa.Array:
    """Give timestamps, or else ISO text, which keeps offsets, fractions and the cells that do not fit."""
    cells = pc.utf8_trim_whitespace(cells)
    if "%z" not in pattern and "%f" not in pattern:
        times = pc.strptime(cells, pattern, "s", error_is_null=True)
        if times.null_count == pc.sum(pc.equal(cells, "?"), min_count=0).as_py():
            return times
    coded = cells.dictionary_encode()
    texts = [_as_iso(text, pattern) for text in coded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(coded.indices)


def _as_iso(text: str, pattern: str) -> str:
    spelt = re.sub("GMT|UTC", "Z", re.sub("(GMT|UTC)(?=[+-])", "", text)) if "%z" in pattern else text
    try:
        return datetime.strptime(spelt, pattern).isoformat()
    except (ValueError, re.error):  # The pattern may name a field twice.
        return text


def _unquote(value: str) -> str:
    if value[:1] not in ("'", '"') or len(value) < 2:
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _requote(value: str) -> str:
    if not _has_quoting(value):
        return value
    return "'" + _unquote(value).replace("\\", "\\\\").replace("'", "''") + "'"


def _has_quoting(text: str) -> bool:
    return "'" in text or '"' in text or "\\" in text
