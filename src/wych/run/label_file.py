"""The labels of `--labels FILE`, which is read whole, as it may be in any order."""

import math
import zlib
from typing import Any

import numpy as np

from wych.columns.targets import as_list
from wych.errors import DataError, UsageError
from wych.job import checks
from wych.job.engine import Job
from wych.job.keyed import Records
from wych.kernels.state import Tree
from wych.read.source import open_source
from wych.run.feed import objects
from wych.run.options import Request


class LabelFile:
    """Labels with times are delivered at those. Without, each becomes its row's own label."""

    def __init__(self, request: Request, task: Any, position: Tree | None) -> None:
        options = request.labels
        assert options.labels and options.id
        self.source = source = open_source(
            [str(options.labels)],
            request.reading,
            type(request.columns)(missing=request.columns.missing),
            target=request.target,
            task=task,
            written=(options.id,),
        )
        self.timed = options.time in source.names
        if self.timed and (request.by or options.delay.strip() != "0"):
            cause = (
                f"the labels in {options.labels} come at their own times, which rules out --delay and --by"
            )
            raise UsageError(f"{cause}. Drop those, or take {options.time!r} out of that file.")
        self._read(options.id, options.time if self.timed else None)
        # Of the first `_known` labels, those up to the time `_fed_until` have gone to the job.
        self._known = position["known"] if position else 0
        self._fed_until = float(position["fed_until"][0]) if position else -math.inf
        self._joined = position["joined"] if position else 0
        if position and _fingerprint(self.ids[: self._known], self.labels[: self._known]) != position["crc"]:
            raise DataError(
                "its earlier labels have changed since the checkpoint",
                cure="Only append to it, or use a new checkpoint folder.",
                source=str(options.labels),
            )
        self._crc = _fingerprint(self.ids, self.labels)
        if self.timed:
            unfed = np.flatnonzero((np.arange(len(self.ids)) >= self._known) | (self.times > self._fed_until))
            self._queue = unfed[np.argsort(self.times[unfed], kind="stable")]
            self._due = self.times[self._queue]
        else:
            self._first = dict(zip(self.ids[::-1].tolist(), self.labels[::-1].tolist(), strict=True))

    def _read(self, id_name: str, time_name: str | None) -> None:
        ids, labels, times = [], [], []
        for batch in self.source.batches():
            cells = objects(as_list(batch.target))
            given = np.flatnonzero([cell is not None and cell == cell for cell in cells.tolist()])
            column = id_name
            try:
                ids += checks.as_keys(batch.written[id_name].take(given))
                if column := time_name:  # type: ignore[assignment]
                    times += checks.as_times(batch.table[given].cells(time_name), len(given)).tolist()  # type: ignore[union-attr]
            except DataError as error:
                error.source, error.row, error.column = (
                    batch.source,
                    int(batch.lines[given[error.row]]),
                    column,
                )
                raise
            labels += cells[given].tolist()
        self.ids, self.labels, self.times = objects(ids), objects(labels), np.array(times)

    def attach(self, records: Records) -> Records:
        """Give rows their labels, unless they have one."""
        own = [None] * len(records.table) if records.y is None else records.y.tolist()
        found = list(map(self._first.get, records.ids.tolist()))
        self._joined += len(found) - found.count(None)
        y = [label if mine is None or mine != mine else mine for mine, label in zip(own, found, strict=True)]
        return records._replace(y=objects(y))

    def schedule(self, job: Job, until: float) -> None:
        """Hand the job the labels up to a time."""
        count = int(np.searchsorted(self._due, until, side="right"))
        taken, self._queue, self._due = self._queue[:count], self._queue[count:], self._due[count:]
        try:
            job.schedule(self.ids[taken], self.labels[taken], self.times[taken])
        except DataError as error:
            error.source, error.row = str(self.source.files[0]), None
            raise
        self._known, self._fed_until = len(self.ids), max(self._fed_until, until)

    def counts(self) -> dict[str, int]:
        """Count what only a file without times can tell, as the job never sees it."""
        if self.timed:
            return {}
        corrected = sum(self._first[key] != label for key, label in zip(self.ids, self.labels, strict=True))
        return {
            "joined": self._joined,
            "unknown": max(len(self._first) - self._joined, 0),
            "duplicate": len(self.ids) - len(self._first) - corrected,
            "corrected": corrected,
        }

    def position(self) -> Tree:
        known = self._known if self.timed else len(self.ids)
        crc = self._crc if known == len(self.ids) else _fingerprint(self.ids[:known], self.labels[:known])
        return {"known": known, "fed_until": np.array([self._fed_until]), "joined": self._joined, "crc": crc}


def _fingerprint(ids: Any, labels: Any) -> int:
    return zlib.crc32(ascii((ids.tolist(), labels.tolist())).encode())
