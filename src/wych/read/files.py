"""The files behind the paths that a user gives."""

import codecs
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import BinaryIO

from wych.errors import UsageError
from wych.read.tables import InputFile, live_files, table_format, with_hive_partitions

_HIDDEN = (".", "_", "~$")


def list_files(paths: Sequence[Path | str]) -> list[InputFile]:
    """Open folders in natural order, leaving out hidden files and markers such as Spark's _SUCCESS.

    Blank files are left out too, unless there are no others. Of a table with a log, only the live files
    are listed, even if a path names another.
    """
    format_of, files_of = cache(table_format), cache(_live_files_by_path)
    found: list[InputFile] = []
    for path in map(Path, paths):
        if not (path.exists() or str(path) == "-"):
            raise UsageError(f"{path} does not exist.")
        if _holds_parquet(path) and (table := next(filter(format_of, path.resolve().parents), None)):
            found += files_of(table).get(path.resolve(), [])
        else:
            found += _walk(path)
    if not found:
        raise UsageError("there is no file to read. Name a file, a folder of them, or - for standard input.")
    found = with_hive_partitions(found)
    return [file for file in found if is_pipe(file.path) or not _is_blank(file.path)] or found


def _walk(path: Path) -> list[InputFile]:
    if not path.is_dir():
        return [InputFile(path)]
    if table_format(path):
        return live_files(path)
    inside = [child for child in path.iterdir() if not child.name.startswith(_HIDDEN)]
    return [file for child in sorted(inside, key=_natural) for file in _walk(child)]


def _holds_parquet(path: Path) -> bool:
    return any(path.rglob("*.parquet")) if path.is_dir() else path.suffix == ".parquet"


def _live_files_by_path(table: Path) -> dict[Path, list[InputFile]]:
    """Each live file under its own path, and under that of each folder above it."""
    files = defaultdict(list)
    for file in live_files(table):
        for path in (file.path, *file.path.parents):
            files[path].append(file)
    return files


def _is_blank(path: Path) -> bool:
    return path.stat().st_size < 16 and not path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()


def lies_in(path: Path, folder: Path) -> bool:
    """Whether `list_files` would find this path in the folder, once it exists."""
    path, folder = path.resolve(), folder.resolve()
    return path.is_relative_to(folder) and not any(
        part.startswith(_HIDDEN) for part in path.relative_to(folder).parts
    )


def _natural(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name


def is_pipe(path: Path) -> bool:
    return str(path) == "-" or not path.is_file()


def file_checksum(path: Path) -> int:
    if is_pipe(path):
        return 0
    with path.open("rb") as file:
        return stream_checksum(file)


def stream_checksum(stream: BinaryIO) -> int:
    """The CRC-32 of all that is left in a stream."""
    crc = 0
    while piece := stream.read(1 << 20):
        crc = zlib.crc32(piece, crc)
    return crc
