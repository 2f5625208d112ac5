"""The labels of `--labels FILE`, which is read whole, as it may be in any order."""

import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np

from wych.columns.cells import parse_time
from wych.columns.options import ColumnOptions
from wych.columns.targets import as_list
from wych.core.state import Tree
from wych.errors import DataError, UsageError
from wych.job import checks
from wych.job.engine import Job
from wych.job.keyed import Records
from wych.read.names import some
from wych.read.reader import BadRow
from wych.read.source import Source, SourceBatch
from wych.read.spellings import are_packed_dates, unpack_date
from wych.runtime.feed import is_given, objects
from wych.runtime.options import Request


class LabelFile:
    """Labels with times are delivered at those. Without, each becomes its row's own label."""

    def __init__(self, request: Request, task: str | None, position: Tree | None) -> None:
        options, columns = request.labels, ColumnOptions(missing=request.columns.missing)
        assert options.labels and options.id
        self.source = Source(
            [options.labels],
            request.reading,
            columns,
            target=request.target,
            task=task,
            written=[options.id],
            growing=request.outputs.checkpoint is not None,
            skip_bad=request.outputs.bad_rows is not None,
        )
        batches, delayed = self.source.batches(), bool(request.by) or options.delay.strip() != "0"
        first = list(islice(batches, 1))
        self.notes: list[str] = []
        time_name = options.time if options.time in self.source.names else None
        if options.time and not (time_name or delayed) and first:
            time_name = self._find_times(first[0], options.id, options.time)
        self.timed = time_name is not None
        if self.timed and delayed:
            raise UsageError(
                f"the labels in {options.labels} come at their own times, which rules out --delay and --by. "
                f"Drop those, or take {options.time!r} out of that file."
            )
        self.bad: list[BadRow] = []
        self._read(chain(first, batches), options.id, time_name)
        self.notes += self.source.notes
        # An earlier run knew the first `_known` labels, and gave its job those up to `_fed_until`.
        self._known: int = position["known"] if position else 0
        self._fed_until = float(position["fed_until"][0]) if position else -math.inf
        self._attached: int = position["attached"] if position else 0
        if position and self._fingerprint(self._known) != position["crc"]:
            cause, cure = (
                "it has changed since the checkpoint",
                "Only append to it, or use a new checkpoint folder.",
            )
            raise DataError(cause, cure=cure, source=str(options.labels))
        self._crc = self._fingerprint(len(self._ids))
        self._queue = np.arange(self._known, len(self._ids))
        if self.timed:
            unfed = np.union1d(self._queue, np.flatnonzero(self._times > self._fed_until))
            self._queue = unfed[np.argsort(self._times[unfed], kind="stable")]
            self._due = self._times[self._queue]
        else:
            self._first = dict(zip(self._ids[::-1].tolist(), self._labels[::-1].tolist(), strict=True))

    def _find_times(self, batch: SourceBatch, id_name: str, rows_time: str) -> str | None:
        """Find times under another name. Without them, each label would be learned before it was known."""
        table = batch.table[:100].without([id_name])
        names = [
            name
            for name in table.names
            if table.declared.get(name) == "time"
            or are_packed_dates(table.cells(name))
            or any(type(cell) is str and not math.isnan(parse_time(cell)) for cell in table.cells(name))
        ]
        if len(names) > 1:
            cure = f"Name the one that says when each label came {rows_time!r}."
            raise DataError(f"{some(names)} all hold times", cure=cure, source=batch.source)
        self.notes += [f"Took each label's time from {name!r}." for name in names]
        return names[0] if names else None

    def _read(self, batches: Iterable[SourceBatch], id_name: str, time_name: str | None) -> None:
        ids: list[str] = []
        labels: list[Any] = []
        times, packed = [np.zeros(0)], None
        for batch in batches:
            self.bad += batch.bad
            cells = objects(as_list(batch.target))
            given = np.flatnonzero(is_given(cells))
            labels += cells[given].tolist()
            try:
                ids += checks.as_keys(batch.written[id_name].take(given))
                if time_name:
                    moments = batch.table[given].cells(time_name)
                    packed = are_packed_dates(moments) if packed is None else packed
                    times.append(
                        checks.as_times(list(map(unpack_date, moments)) if packed else moments, len(given))
                    )
            except DataError as error:
                error.source, error.row = batch.source, int(batch.lines[given[error.row]])
                raise
        self._ids, self._labels, self._times = objects(ids), objects(labels), np.concatenate(times)

    def _fingerprint(self, n_labels: int) -> int:
        return zlib.crc32(ascii((self._ids[:n_labels].tolist(), self._labels[:n_labels].tolist())).encode())

    def attach(self, records: Records) -> Records:
        """Replace the rows' own labels."""
        if self.timed:
            return records._replace(y=None)
        found = list(map(self._first.get, records.ids.tolist()))
        self._attached += len(found) - found.count(None)
        return records._replace(y=objects(found))

    def feed(self, job: Job, until: float) -> None:
        """Give the job the labels up to a time or, without times, those of rows that it had already."""
        count = int(np.searchsorted(self._due, until, side="right")) if self.timed else len(self._queue)
        taken, self._queue = self._queue[:count], self._queue[count:]
        with self._blaming():
            if self.timed:
                job.schedule(self._ids[taken], self._labels[taken], self._times[taken])
                self._due, self._fed_until = self._due[count:], max(self._fed_until, until)
            elif job.n_rows and count:
                late = taken[job.knows(self._ids[taken])]
                self._attached += job.label(self._ids[late], self._labels[late]).get("joined", 0)

    def feed_rest(self, job: Job) -> None:
        self.feed(job, math.inf)
        if len(self._times):
            job.advance(math.nextafter(self._times.max(), math.inf))

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            error.source, error.row = str(self.source.files[0]), None
            raise

    def counts(self) -> dict[str, int]:
        """Count what became of labels without times, most of which the job takes as the rows' own."""
        if self.timed:
            return {}
        corrected = sum(self._first[key] != label for key, label in zip(self._ids, self._labels, strict=True))
        return {
            "joined": self._attached,
            "unknown": max(len(self._first) - self._attached, 0),
            "duplicate": len(self._ids) - len(self._first) - corrected,
            "corrected": corrected,
        }

    def position(self) -> Tree:
        fed_until = np.array([self._fed_until])  # JSON has no infinity.
        return {"known": len(self._ids), "fed_until": fed_until, "attached": self._attached, "crc": self._crc}
