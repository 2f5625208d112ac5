"""Thousands of jobs in little memory."""

from collections.abc import Iterator, Mapping
from threading import RLock

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.core.guard import locked
from wych.job.engine import Job
from wych.persist.saving import from_bytes, to_bytes

MOST_AWAKE = 1000
_BUSY = 16  # So few jobs may keep their working memory between batches.

Packed = NDArray[np.uint8]
"""A job's saved file: its size in 8 bytes, and the file compressed with Zstandard."""


def _pack(job: Job) -> Packed:
    data = to_bytes(job)
    return np.frombuffer(len(data).to_bytes(8) + pa.compress(data, "zstd", asbytes=True), np.uint8)


def _unpack(packed: Packed) -> Job:
    return from_bytes(pa.decompress(packed[8:], int.from_bytes(packed[:8].tobytes()), "zstd", asbytes=True))


class JobCache(Mapping[str, Job]):
    """Jobs by key. Past `most_awake` of them, the others are kept packed, in a seventh of the memory.

    A job that is awake stays so. Packing the least recent would pack all, when keys come in turn.
    Looking a job up wakes it, so that changes to it last.
    """

    def __init__(self, packed: Mapping[str, Packed]) -> None:
        self.most_awake = MOST_AWAKE
        self._jobs: dict[str, Job | Packed] = dict(packed)
        self._n_awake = 0
        self._lock = RLock()

    @locked
    def __getitem__(self, key: str) -> Job:
        if not isinstance(job := self._jobs[key], Job):
            self._wake(key, job := _unpack(job))
        return job

    def __contains__(self, key: object) -> bool:
        return key in self._jobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._jobs)

    def __len__(self) -> int:
        return len(self._jobs)

    def is_awake(self, key: str) -> bool:
        return isinstance(self._jobs.get(key), Job)

    @locked
    def read(self, key: str) -> Job:
        """Return a job without waking too many. It may thus be a copy, whose changes need `write`."""
        job = self._jobs[key]
        return self[key] if isinstance(job, Job) or self._n_awake < self.most_awake else _unpack(job)

    @locked
    def write(self, key: str, job: Job) -> None:
        """Keep a job that is new, or was changed since `read`."""
        if not self.is_awake(key):
            if self._n_awake >= self.most_awake:
                self._jobs[key] = _pack(job)
                return
            self._wake(key, job)
        if len(self) > _BUSY:
            job.trim()

    @locked
    def packed(self) -> dict[str, Packed]:
        return {key: _pack(job) if isinstance(job, Job) else job for key, job in self._jobs.items()}

    def _wake(self, key: str, job: Job) -> None:
        self._jobs[key] = job
        self._n_awake += 1
