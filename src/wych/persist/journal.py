"""What came after a checkpoint: numbered files of lines, each line under its own checksum."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wych.errors import DataError, UsageError
from wych.persist.checkpoints import journal_path
from wych.persist.saving import sync_file, sync_folder

_CONTINUED = b""  # The entry that ends a file once the next exists, so that the loss of that one shows.
_CONTINUED_LINE = b"00000000 \n"


def _checksum(entry: bytes) -> bytes:
    return b"%08x " % zlib.crc32(entry)


class Journal:
    """Each checkpoint names the file that follows it. Read `entries` to the end before appending."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.number = folder, 1
        self.size = self.synced = 0
        self._handle: int | None = None

    def begin(self) -> None:
        """Start the journal of a folder that has no checkpoint yet."""
        if any(path.stat().st_size for path in self.folder.glob("[0-9]*.journal")):
            raise UsageError(f"{self.folder} has a journal but no checkpoint. Use a new folder.")
        self._handle = self._open(self.number)

    def entries(self) -> Iterator[bytes]:
        """Yield the entries of this file and of all later ones. A torn last line was never acknowledged."""
        self.close()
        last = max((int(path.stem) for path in self.folder.glob("[0-9]*.journal")), default=0)
        while True:
            entry = None
            for entry in self._read(is_last=self.number >= last):
                if entry != _CONTINUED:
                    yield entry
            if entry != _CONTINUED and self.number >= last:
                break
            self.number += 1
        self._handle = self._open(self.number)
        self.cut(self.size)

    def _read(self, is_last: bool) -> Iterator[bytes]:
        path, self.size = journal_path(self.folder, self.number), 0
        if not path.exists():
            cure = "Put it back or, to go on without its records, put an empty file in its place."
            raise DataError("this part of the journal is gone", cure=cure, source=str(path))
        with path.open("rb") as file:
            for row, line in enumerate(file, 1):
                entry = line[9:-1]
                if line.startswith(_checksum(entry)) and line.endswith(b"\n"):
                    self.size += len(line)
                    yield entry
                elif (not is_last and not _CONTINUED_LINE.startswith(line)) or file.read(1):
                    cure = "Use another copy, or delete that line to go on without its records."
                    raise DataError("the journal is damaged", cure=cure, source=file.name, row=row)

    def _open(self, number: int) -> int:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
        handle = os.open(journal_path(self.folder, number), flags, 0o666)
        sync_folder(self.folder)
        return handle

    def append(self, entry: bytes) -> None:
        """Add an entry without line breaks. If that fails, the journal is as it was."""
        assert self._handle is not None
        line = rest = memoryview(b"".join((_checksum(entry), entry, b"\n")))
        try:
            while rest:
                rest = rest[os.write(self._handle, rest) :]
        except OSError:
            self.cut(self.size)
            raise
        self.size += len(line)

    def sync(self) -> None:
        """Make all entries survive a power cut."""
        if self._handle is not None and self.synced != self.size:
            sync_file(self._handle)
            self.synced = self.size

    def cut(self, size: int) -> None:
        """Take back the entries since the file had this size."""
        assert self._handle is not None
        os.ftruncate(self._handle, size)
        sync_file(self._handle)
        self.size = self.synced = size

    def turn(self) -> None:
        """Go on in an empty file."""
        if self.size:
            self.sync()
            handle = self._open(self.number + 1)
            with suppress(OSError):  # The next file exists, so entries must go there, even on a full disk.
                self.append(_CONTINUED)
                self.sync()
            self.close()
            self._handle, self.number, self.size, self.synced = handle, self.number + 1, 0, 0

    def discard(self, before: int) -> None:
        for path in self.folder.glob("[0-9]*.journal"):
            if int(path.stem) < before:
                path.unlink()

    def close(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = None
