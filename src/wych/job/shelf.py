"""Thousands of jobs in little memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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


class Shelf(Mapping[str, Job]):
    """Jobs by key. One that is packed takes a seventh of the memory, and wakes when it is looked up."""

    def __init__(self, packed: Mapping[str, Packed]) -> None:
        self.most_awake = MOST_AWAKE
        self._jobs: dict[str, Job | Packed] = dict(packed)
        self._n_awake = 0

    def __getitem__(self, key: str) -> Job:
        if not isinstance(job := self._jobs[key], Job):
            self.add(key, job := _unpack(job))
        return job

    def __contains__(self, key: object) -> bool:
        return key in self._jobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._jobs)

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, key: str, job: Job) -> None:
        self._jobs[key] = job
        self._n_awake += 1

    @contextmanager
    def lending(self, key: str) -> Iterator[Job]:
        """Use a job, and pack it afterwards if too many are awake.

        The same jobs thus stay awake. Packing the least recent would pack all, when keys come in turn.
        """
        yield (job := self[key])
        if self._n_awake > self.most_awake:
            self._jobs[key] = _pack(job)
            self._n_awake -= 1
        elif len(self) > _BUSY:
            job.trim()

    def packed(self) -> dict[str, Packed]:
        return {key: _pack(job) if isinstance(job, Job) else job for key, job in self._jobs.items()}
