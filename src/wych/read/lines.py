"""Bytes from a file or a pipe, as whole lines of UTF-8."""

import codecs
import io
import lzma
import queue
import sys
import threading
import time
import zlib
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wych.errors import DataError, UsageError
from wych.read.files import is_pipe
from wych.read.limits import MAX_LINE_BYTES
from wych.read.signatures import compression, refuse_other_formats

_CHUNK = 8 << 20  # bytes, which make a block of 2,000 long numbers worth its cost for each column
_PIECE = 1 << 18
_PATIENCE = 1.0  # seconds for which a pipe may lag and still be read just like a file


class Chunk(NamedTuple):
    data: bytes  # whole lines, each ending in \n
    line: int  # the number of the first, from 1
    n_lines: int
    crc: int  # of all lines before

    def head(self, n_lines: int) -> "Chunk":
        if n_lines >= self.n_lines:
            return self
        end = _line_ends(self.data)[n_lines - 1] if n_lines else 0
        return self._replace(data=self.data[:end], n_lines=n_lines)

    def lines(self) -> list[str]:
        return self.data.decode().split("\n")[:-1]

    def crc_before(self, line: int) -> int:
        return zlib.crc32(self.head(line - self.line).data, self.crc)


def _line_ends(data: bytes, offset: int = 0) -> list[int]:
    return (np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + (offset + 1)).tolist()


def _reader_of(stream: io.BufferedReader) -> Callable[[int], bytes]:
    """A function that gives up to so many of the next bytes, decompressed."""
    if (codec := compression(stream.peek(4))) == "xz":
        return lzma.LZMAFile(stream).read1
    return pa.CompressedInputStream(stream, codec).read if codec else stream.read1


def _is_binary(start: bytes) -> bool:
    """Whether it has control characters that are no halves of characters in UTF-16."""
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start[:16].count(0) == 8
    return not is_wide and any(code in start[:1024] for code in range(9))


class LineBuffer:
    """Look at the next lines, then move past them. Undoes compression, encoding and line ends."""

    def __init__(self, name: str, stream: io.BufferedReader, encoding: str, *, is_pipe: bool = False) -> None:
        self.name, self.stream, self.is_pipe = name, stream, is_pipe
        self.holds_last_line = False  # A writer may be in the middle of it.
        self.ended = self.live = False
        self.tail = b""  # what follows the last whole line
        try:
            self._encoding = codecs.lookup(encoding).name
            "".encode(encoding)
        except LookupError:
            raise UsageError(f"unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
        self._decoder = codecs.getincrementaldecoder("utf-8-sig" if self._encoding == "utf-8" else encoding)()
        self.line, self._crc, self._passed = 1, 0, 0  # the next line, and the checksum and size of all before
        self._waiting = bytearray()
        self._ends: list[int] = []  # of the waiting lines, counted from the start of the input
        self._pieces = self._decompress()
        self._read_size, self._share_fetched = 0, 0.0

    @classmethod
    def open(cls, path: Path, encoding: str, growing: bool) -> "LineBuffer":
        if str(path) == "-":
            raw: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
            return cls("standard input", io.BufferedReader(raw), encoding, is_pipe=True)
        try:
            buffer = cls(str(path), path.open("rb"), encoding, is_pipe=is_pipe(path))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}.") from None
        buffer.holds_last_line = growing and not buffer.is_pipe
        return buffer

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if not self.is_pipe:  # A pipe's listener may be waiting in it.
            self.stream.close()

    def look(self, n_lines: int, *, at_least: int = 1, n_bytes: int = _CHUNK) -> Chunk:
        """Up to `n_lines` lines within `n_bytes`, and fewer than `at_least` only at the end.

        A pipe gives what has arrived. It is given a moment first, until it has once lagged and so is `live`.
        """
        deadline = None
        while not self.ended:
            if len(self._ends) >= at_least:
                # One line more than is asked for shows whether the chunk is the last.
                if len(self._ends) > n_lines or len(self._waiting) > n_bytes:
                    break
                deadline = deadline or time.monotonic() + _PATIENCE * (not self.live)
            try:
                lines = self._whole_lines(self._next_piece(deadline))
            except queue.Empty:
                self.live = True
                break
            self._ends += _line_ends(lines, self._passed + len(self._waiting))
            self._waiting += lines
        n_fitting = max(bisect(self._ends, self._passed + n_bytes), 1)
        n_lines = min(max(min(n_lines, n_fitting), at_least), len(self._ends))
        return Chunk(bytes(memoryview(self._waiting)[: self._size(n_lines)]), self.line, n_lines, self._crc)

    def advance(self, chunk: Chunk) -> None:
        """Move past lines that `look` gave."""
        del self._waiting[: len(chunk.data)], self._ends[: chunk.n_lines]
        self.line, self._passed = self.line + chunk.n_lines, self._passed + len(chunk.data)
        self._crc = zlib.crc32(chunk.data, self._crc)

    def hold(self, line: int) -> None:
        """Leave the last lines, from `line` on, unread like an unfinished one."""
        size = self._size(line - self.line)
        self.tail = bytes(self._waiting[size:]) + self.tail
        del self._waiting[size:], self._ends[line - self.line :]

    def is_last(self, chunk: Chunk) -> bool:
        return self.ended and chunk.n_lines == len(self._ends)

    def share_read(self) -> float:
        if self.ended and not self._waiting:
            return 1.0
        return (self._read_size - len(self._waiting)) / max(self._read_size, 1) * self._share_fetched

    def _size(self, n_lines: int) -> int:
        return self._ends[n_lines - 1] - self._passed if n_lines else 0

    def _decompress(self) -> Iterator[bytes]:
        size = 1 if self.is_pipe else max(self.stream.seek(0, io.SEEK_END), 1)
        if not self.is_pipe:
            self.stream.seek(0)
        read = _reader_of(self.stream)
        try:
            refuse_other_formats(piece := read(_PIECE), self.name)
            while piece:
                if not self.is_pipe:
                    self._read_size += len(piece)
                    self._share_fetched = self.stream.tell() / size
                yield piece
                piece = read(_PIECE)
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise DataError(f"it cannot be read ({error})", source=self.name, cure="Copy it again.") from None

    def _next_piece(self, deadline: float | None) -> bytes:
        if not self.is_pipe:
            return next(self._pieces, b"")
        piece = self._arrived.get(timeout=None if deadline is None else max(deadline - time.monotonic(), 0))
        if isinstance(piece, Exception):
            raise piece
        return piece

    @cached_property
    def _arrived(self) -> queue.Queue[bytes | Exception]:
        """What a thread reads from the pipe, so that a wait for it can time out."""
        arrived: queue.Queue[bytes | Exception] = queue.Queue(64)

        def listen() -> None:
            try:
                for piece in chain(self._pieces, [b""]):
                    arrived.put(piece)
            except Exception as error:
                arrived.put(error)

        threading.Thread(target=listen, daemon=True).start()
        return arrived

    def _whole_lines(self, piece: bytes) -> bytes:
        self.ended, line = not piece, self.line + len(self._ends)
        finished = self.ended and not self.holds_last_line
        try:
            data = self.tail + self._decoder.decode(piece, finished).encode()
        except UnicodeError as error:
            if line == 1 and self._encoding == "utf-8" and _is_binary(piece):
                cause = "this is neither text nor a format that wych reads"
                raise DataError(cause, source=self.name, cure="Export its rows as CSV or Parquet.") from None
            before = piece[: getattr(error, "start", 0)].count(b"\n")
            raise DataError(
                f"this is not {self._encoding} text",
                source=self.name,
                row=line + before,
                cure="Name its encoding, such as --encoding cp1252 or --encoding utf-16.",
            ) from None
        if finished and data and not data.endswith(b"\n"):
            data += b"\n"
        # A final \r waits, as \n may follow it.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        data, self.tail = data[:end], data[end:]
        if not data.isascii():
            data = data.replace(codecs.BOM_UTF8, b"")  # Files that were joined with cat each bring one.
        if len(self.tail) > MAX_LINE_BYTES:
            cause = f"the line is longer than {MAX_LINE_BYTES >> 20} MB, which is the limit"
            raise DataError(cause, source=self.name, row=line, cure="Write one row a line.")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
