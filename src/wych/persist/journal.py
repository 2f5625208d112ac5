"""What came after a checkpoint: numbered files of lines, each line under its own checksum."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from wych.errors import DataError
from wych.persist.checkpoints import journal_path
from wych.persist.saving import sync_folder

_LONG_LINE = 1 << 16  # bytes


def _checksum(entry: bytes) -> bytes:
    return b"%08x " % zlib.crc32(entry)


class Journal:
    """Each checkpoint names the file that follows it. Read `entries` to the end before appending."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.number = folder, 1
        self.size = self.synced = 0
        self._handle: int | None = None

    def entries(self) -> Iterator[bytes]:
        """Yield the entries of this file and of all later ones. A torn last line was never acknowledged."""
        self.close()
        numbers = [int(path.stem) for path in self.folder.glob("[0-9]*.journal")]
        first, last = self.number, max(numbers, default=0)
        for number in range(first, last + 1):
            if number not in numbers:
                cure = f"Put it back, or go on without it: --load {self.folder} and a new folder."
                raise DataError(
                    "this part of the journal is gone",
                    cure=cure,
                    source=str(journal_path(self.folder, number)),
                )
            self.number, self.size = number, 0
            with journal_path(self.folder, number).open("rb") as file:
                for row, line in enumerate(file, 1):
                    entry = line[9:-1]
                    if line.startswith(_checksum(entry)) and line.endswith(b"\n"):
                        self.size += len(line)
                        yield entry
                    elif number < last or file.read(1):
                        cure = "Use another copy, or delete that line to go on without its records."
                        raise DataError("the journal is damaged", cure=cure, source=file.name, row=row)
        self._handle = self._open(self.number)
        self.cut(self.size)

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
        if len(line) > _LONG_LINE and hasattr(os, "posix_fadvise"):
            # The disk starts on it while the model works, and older lines give their memory back.
            os.posix_fadvise(self._handle, 0, 0, os.POSIX_FADV_DONTNEED)

    def sync(self) -> None:
        """Make all entries survive a power cut."""
        if self._handle is not None and self.synced != self.size:
            os.fsync(self._handle)
            self.synced = self.size

    def cut(self, size: int) -> None:
        """Take back the entries since the file had this size."""
        assert self._handle is not None
        os.ftruncate(self._handle, size)
        os.fsync(self._handle)
        self.size = self.synced = size

    def turn(self) -> None:
        """Go on in an empty file."""
        if self.size:
            self.sync()
            handle = self._open(self.number + 1)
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
