"""The files behind the paths that a user gives."""

import codecs
import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from wych.errors import UsageError

_HIDDEN = (".", "_", "~$")


def list_files(paths: Sequence[Path | str]) -> list[Path]:
    """Open folders in natural order, leaving out hidden files and markers such as Spark's _SUCCESS.

    Blank files are left out too, unless there are no others.
    """
    if not (files := _walk(map(Path, paths))):
        raise UsageError("there is no file to read. Name a file, a folder of them, or - for standard input.")
    return [path for path in files if is_pipe(path) or not _is_blank(path)] or files


def _is_blank(path: Path) -> bool:
    return path.stat().st_size < 16 and not path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()


def _walk(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        if path.is_dir():
            inside = [child for child in path.iterdir() if not child.name.startswith(_HIDDEN)]
            files += _walk(sorted(inside, key=_natural))
        elif path.exists() or str(path) == "-":
            files.append(path)
        else:
            raise UsageError(f"{path} does not exist.")
    return files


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
    crc = 0
    while piece := stream.read(1 << 20):
        crc = zlib.crc32(piece, crc)
    return crc
