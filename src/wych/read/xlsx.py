"""Look inside an xlsx file before it is loaded, as the library holds every cell up to the farthest one."""

import io
import re
import zipfile
import zlib
from pathlib import PurePosixPath
from xml.etree import ElementTree

from wych.errors import DataError
from wych.read.limits import MAX_BATCH_CELLS, MAX_UNPACKED_BYTES, check_unpacked_size

DAMAGE = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, EOFError, RuntimeError)

_AREA_PER_CELL = 20
_STEP = 1 << 22
_FILLED_CELL = re.compile(rb"""[<:]c [^>]*?\br=["']([A-Z]{1,9})([0-9]{1,18})[^>]*+(?<!/)>(?!</)""")
_SHARED_TEXT = re.compile(rb""" t=["']s["'][^>]*+>\s*+<(?:\w+:)?v>([0-9]{1,18})""")
_OTHER_ARCHIVES = {
    "xl/workbook.bin": ("a binary workbook (xlsb)", "Save it as xlsx."),
    "content.xml": ("an OpenDocument file", "Save it as xlsx."),
    "Index/Document.iwa": ("a Numbers file", "Export it as xlsx."),
    "word/document.xml": ("a Word document", "Export its rows as CSV."),
}


class XlsxParts:
    """The parts of the ZIP archive that a workbook is."""

    def __init__(self, content: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._parts = {part.filename.replace("\\", "/").lower(): part for part in self._archive.infolist()}
        if "xl/workbook.xml" not in self._parts:
            others = (other for part, other in _OTHER_ARCHIVES.items() if part.lower() in self._parts)
            what, cure = next(others, ("a ZIP archive", "Unpack it first."))
            raise DataError(f"this is {what}, which wych does not read", cure=cure)
        for part in self._parts.values():
            check_unpacked_size(part.file_size, part.compress_size)
        self._sheets = {sheet["name"]: sheet for sheet in self._elements("xl/workbook.xml", "sheet")}
        if not self._sheets:
            raise DataError("the workbook has no sheet")

    def first_visible(self) -> str:
        """The name of the first sheet of cells that is not hidden, or else of the first."""
        for name, sheet in self._sheets.items():
            if sheet.get("state", "visible") == "visible" and "chartsheets/" not in self._path(name):
                return name
        return next(iter(self._sheets))

    def check_size(self, name: str) -> None:
        """Refuse a sheet that would take far more memory than its filled cells should."""
        xml = self._read(self._path(name))
        n_filled, last_row, last_column = 0, 0, b""
        for start in range(0, len(xml), _STEP):
            if cells := _FILLED_CELL.findall(xml, start, start + _STEP + 1000):
                columns, rows = map(set, zip(*cells, strict=True))
                n_filled, last_row = n_filled + len(cells), max(last_row, *map(int, rows))
                last_column = max(last_column, *columns, key=_column_number)
        if last_row * _column_number(last_column) > max(MAX_BATCH_CELLS, _AREA_PER_CELL * n_filled):
            raise DataError(
                f"the sheet {name!r} has {n_filled:,} cells, but reaches column {last_column.decode()} "
                f"and row {last_row:,}. The limit is an area of {MAX_BATCH_CELLS:,} cells, "
                f"or {_AREA_PER_CELL} times the filled ones",
                cure="Delete the cells that lie far from the table.",
            )
        # Cells with the same text share it in the file, but not once they are loaded.
        sizes = list(map(len, re.split(rb"[<:]si(?:>|/>)", self._read("xl/sharedstrings.xml"))))[1:]
        if max(sizes, default=0) * n_filled > MAX_UNPACKED_BYTES:
            indices = (int(match[1]) for match in _SHARED_TEXT.finditer(xml))
            check_unpacked_size(sum(sizes[at] for at in indices if at < len(sizes)), len(xml) // 20)

    def _path(self, sheet: str) -> str:
        links = self._elements("xl/_rels/workbook.xml.rels", "Relationship")
        target = {link["Id"]: link["Target"] for link in links}[self._sheets[sheet]["id"]]
        return str(PurePosixPath("/xl", target.removeprefix("xl/")))[1:].lower()

    def _elements(self, path: str, tag: str) -> list[dict[str, str]]:
        """The attributes of each, without their namespaces."""
        elements = ElementTree.fromstring(self._read(path)).iterfind(f".//{{*}}{tag}")
        return [{key.rpartition("}")[2]: value for key, value in one.attrib.items()} for one in elements]

    def _read(self, path: str) -> bytes:
        return self._archive.read(self._parts[path]) if path in self._parts else b""


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
