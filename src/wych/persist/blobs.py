"""Bytes that never change, kept on disk for as long as something refers to them.

They live in SQLite's private temporary database, which vanishes with the process however that ends.
"""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from wych.errors import WychError


class _Database:
    def __init__(self, pid: int) -> None:
        self.pid, self.lock = pid, threading.Lock()
        self.unused: list[tuple[Any]] = []  # A finalizer may run inside any call, so it only makes a note.
        self.connection = sqlite3.connect("", check_same_thread=False)
        self.connection.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = OFF;"
            "CREATE TABLE blobs (data BLOB)"
        )

    @contextmanager
    def using(self) -> Iterator[sqlite3.Connection]:
        if self.pid != os.getpid():
            raise WychError("a forked process cannot read its parent's waiting rows. Pickle or save the job.")
        try:
            with self.lock, self.connection:
                yield self.connection
        except sqlite3.OperationalError as error:
            cure = "Free some space, or set TMPDIR to a folder on a larger disk."
            raise WychError(f"cannot keep waiting rows on disk: {error}. {cure}") from None


_database_of = cache(_Database)  # A forked child gets its own.


class Blob:
    """A leaf of a `Tree`, which is saved as an array of bytes and never held in memory for long.

    >>> Blob(b"pending").read(1, 4)
    b'end'
    """

    def __init__(self, data: bytes | memoryview) -> None:
        self._database = database = _database_of(os.getpid())
        self.nbytes = memoryview(data).nbytes
        with database.using() as connection:
            unused = [database.unused.pop() for _ in range(len(database.unused))]
            connection.executemany("DELETE FROM blobs WHERE rowid = ?", unused)
            self._key: Any = connection.execute("INSERT INTO blobs VALUES (?)", [data]).lastrowid
        weakref.finalize(self, database.unused.append, (self._key,)).atexit = False

    def read(self, start: int, stop: int) -> bytes:
        with self._database.using() as connection, connection.blobopen("blobs", "data", self._key) as blob:
            blob.seek(start)
            return blob.read(stop - start)

    def __bytes__(self) -> bytes:
        return self.read(0, self.nbytes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and bytes(self) == bytes(other)

    def __hash__(self) -> int:
        return self.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Blob, (bytes(self),)

    def __deepcopy__(self, memo: Any) -> "Blob":
        return self
