"""Tell a file's format from how it starts."""

import re
from collections.abc import Sequence

from wych.errors import DataError

_BINARY = {
    rb"PAR1\x15": "parquet",
    rb"ARROW1|\xff{4}": "arrow",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "xlsx",
}
_COMPRESSED = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"BZh[1-9]": "bz2",
    rb"\xfd7zX": "xz",
    rb"\x04\x22\x4d\x18": "lz4",
}
_TO_EXPORT = {
    rb"SQLite format 3\0": "an SQLite database",
    rb".{8}DUCK.\0": "a DuckDB database",
    rb"\0\x01\0\0Standard (Jet|ACE) DB": "an Access database",
    rb"ORC.{0,15}[\0-\x08]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"FEA1\0": "a Feather file of version 1",
    rb"PARE\W": "an encrypted Parquet file",
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"\x93NUMPY": "a NumPy file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"RD[XA]\d\n|X\n\0\0": "an R data file",
    rb"\$FL[23]@\(#\)": "an SPSS file",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0": "a Stata file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb"%PDF-\d": "a PDF document",
    rb"(\xef\xbb\xbf)?\s*(?i:<!doctype html|<html[\s>])": "an HTML page",
    rb"(\xef\xbb\xbf)?\s*<\?xml\s": "an XML document",
    rb"\x89PNG|\xff\xd8\xff": "an image",
}
_TO_UNPACK = {
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
    rb".{257}ustar *\0": "a tar archive",
    rb"\xff\x06\0\0sNaPpY": "a Snappy stream",
    "|".join(map(bytes.decode, _COMPRESSED)).encode(): "compressed twice",
}
_LIBSVM_START = re.compile(r"[-+.,\w]+(\s+qid:\S+)?\s+(0|[1-9]\d*):[-+.\w]+(\s+\d+:|\s*#|$)")


def binary_format(start: bytes) -> str | None:
    return _match(_BINARY, start)


def compression(start: bytes) -> str | None:
    return _match(_COMPRESSED, start)


def refuse_other_formats(start: bytes, source: str) -> None:
    """Name a format that wych does not read. `start` follows any decompression."""
    if name := _match(_TO_EXPORT, start):
        cause = f"this is {name}, which wych does not read"
        raise DataError(cause, source=source, cure="Export its rows as CSV or Parquet.")
    if name := _match(_TO_UNPACK, start):
        raise DataError(f"this is {name}", source=source, cure="Unpack it first.")
    if name := binary_format(start):
        cure = "Unpack it if it is compressed, and leave out --format."
        raise DataError(f"this is {name}, and no text", source=source, cure=cure)
    if start.startswith(b"version https://git-lfs."):
        raise DataError("this is only a Git LFS pointer to the data", source=source, cure="Run git lfs pull.")


def unreadable(source: str, kind: str, error: Exception, cure: str) -> DataError:
    """Report that a library refused a file of this kind, with the start of its own message."""
    reason = str(error).partition("\n")[0][:200]
    return DataError(f"it cannot be read as {kind} ({reason})", source=source, cure=cure)


def text_format(lines: Sequence[str]) -> str:
    """Tell by content, so that a pipe reads like the file.

    >>> [text_format([line]) for line in ('{"a": 1}', "@relation r", "+1 3:0.5", "a,b")]
    ['jsonl', 'arff', 'libsvm', 'csv']
    """
    content = [
        line.strip() for line in lines if line.strip() and not line.lstrip().startswith(("%", "#", "//", "`"))
    ]
    if not content:
        return "arff" if lines[0].startswith("%") else "csv"
    if re.match(r'\{\s*("|\}|$)|\[\s*(\{|\[|$)', content[0]):
        return "jsonl"
    if re.match(r"@(relation|attribute)\s", content[0], re.I):
        return "arff"
    # A LIBSVM row of zeros is a bare label.
    first = next((line for line in content if not re.fullmatch(r"[-+.\d]+", line)), "")
    return "libsvm" if _LIBSVM_START.match(first) else "csv"


def _match(patterns: dict[bytes, str], start: bytes) -> str | None:
    return next((name for pattern, name in patterns.items() if re.match(pattern, start, re.S)), None)
