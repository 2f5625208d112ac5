"""ARFF, dense and sparse: a header of types, then rows that are rewritten as plain delimited text."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wych.columns.cells import check_width
from wych.columns.frames import distinct_names
from wych.errors import DataError
from wych.read.delimited import DelimitedReader
from wych.read.lines import Chunk, LineBuffer
from wych.read.reader import PREFIX_ROWS, BadRow, Block, Dialect

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)\s*(.*)", re.I)
_VALUE = re.compile(rf"\s*+({_QUOTED}|[^,%'\"{{}}][^,%]*+|)\s*+(,|%.*|$)")
_PAIR = re.compile(rf"(\d{{1,9}})\s++([^,}}'\"]++|{_QUOTED})")
_SPARSE_ROW = re.compile(rf"\{{(?:\s*+{_PAIR.pattern}\s*+(?:,|(?=\}})))*+\s*+\}}")
_WEIGHT = re.compile(r",\s*\{[^{}]*\}$")
_ESCAPES = {"n": " ", "r": " ", "t": " "}
_DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"}
_DATE_PARTS |= {"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "a": "%p"}


class Attribute(NamedTuple):
    name: str
    kind: str  # numeric, string, date, or the brace that opens nominal values
    rest: str  # of its declaration

    @property
    def omitted(self) -> str:
        """What a sparse row means by leaving it out."""
        if self.kind == "{":
            return _requote(_values(self.rest.rpartition("}")[0])[0])
        return "0" if self.kind == "numeric" else "?"

    @property
    def date_format(self) -> str:
        """Java's pattern as strptime's."""
        pattern = re.sub("|".join(_DATE_PARTS), lambda part: _DATE_PARTS[part[0]], _unquote(self.rest))
        return pattern.replace("'", "")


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
        data, bad = chunk.data, []
        if any(sign in data for sign in (b"%", b"{", b'"', b"\\")) or _has_open_quote(data):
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
        table = replace(block.table, declared=self._declared, untyped=False)
        return replace(block, table=table, bad=sorted(row for row in bad if row.line < block.end))

    def _block(self, cells: pa.Table, written: Collection[str], lines: NDArray[np.int64], end: int) -> Block:
        times = cells
        for name, pattern in self._date_formats.items():
            parsed = pc.strptime(pc.utf8_trim_whitespace(cells[name]), pattern, "s", error_is_null=True)
            times = times.set_column(
                self.names.index(name), name, pc.coalesce(parsed.cast(pa.string()), cells[name])
            )
        block = super()._block(times, written, lines, end)
        dates = {name: cells[name].combine_chunks() for name in self._date_formats if name in written}
        return replace(block, written=block.written | dates)

    def _as_dense(self, text: str) -> str:
        if not text or text[0] == "%":
            return ""
        if text[0] != "{":
            return ",".join(map(_requote, _values(_WEIGHT.sub("", text))))
        if not (row := _SPARSE_ROW.match(text)):
            raise ValueError("a sparse row must look like {0 1.5, 3 red}")
        cells, pairs = self._omitted.copy(), _PAIR.findall(row[0])
        is_bare = not _has_quoting(text)
        try:
            for at, value in pairs:
                cells[int(at)] = value if is_bare else _requote(value.rstrip())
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
