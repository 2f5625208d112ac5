"""The labels of `--labels FILE`, which is read whole, as it may be in any order."""

import math
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.columns.options import ColumnOptions
from wych.columns.table import Table
from wych.columns.targets import as_list
from wych.columns.times import parse_time
from wych.core.state import Tree
from wych.errors import DataError, UsageError
from wych.events.wording import some_names
from wych.job import checks
from wych.job.batch import Batch, Fields, make_batch
from wych.job.engine import Job
from wych.kernels.jit import Ints
from wych.read.reader import BadRow
from wych.read.source import Source, SourceBatch
from wych.read.spellings import are_packed_dates, read_times
from wych.runtime.options import Request


class LabelFile:
    """Labels with times are delivered at those. Without, each becomes its row's own label.

    Parameters
    ----------
    task
        The task, if it is known already.
    position
        What `position` gave at the checkpoint from which the run resumes.
    """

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
        self._crc = self._fingerprint(len(self._ids)) if request.outputs.checkpoint else 0
        self._written_ids.clear()
        self._queue = np.arange(self._known, len(self._ids))
        if self.timed:
            unfed = np.union1d(self._queue, np.flatnonzero(self._times > self._fed_until))
            self._queue = unfed[np.argsort(self._times[unfed], kind="stable")]
            self._due = self._times[self._queue]
        else:
            self._distinct_ids, firsts = np.unique(self._ids, return_index=True)
            self._first_labels = self._labels[firsts]

    def _find_times(self, batch: SourceBatch, id_name: str, rows_time: str) -> str | None:
        """Find times under another name. Without them, each label would be learned before it was known."""
        table = batch.table[:100].without([id_name])
        names = [name for name in table.names if _holds_times(table, name)]
        if len(names) > 1:
            cure = f"Name the one that says when each label came {rows_time!r}."
            raise DataError(f"{some_names(names)} all hold times", cure=cure, source=batch.source)
        self.notes += [f"Took each label's time from {name!r}." for name in names]
        return names[0] if names else None

    def _read(self, batches: Iterable[SourceBatch], id_name: str, time_name: str | None) -> None:
        self._written_ids: list[pa.Array] = []
        ids, labels, times = [np.zeros(0, np.int64)], [np.zeros(0, object)], [np.zeros(0)]
        packed, fields = None, Fields(id=id_name, time=time_name)
        for read in batches:
            self.bad += read.bad
            cells = _shared(as_list(read.target))
            given = np.flatnonzero([cell is not None and cell == cell for cell in cells.tolist()])
            table = read.table[given]
            if time_name and packed is None:
                packed = are_packed_dates(table.cells(time_name))
            self._written_ids.append(read.written[id_name].take(given))
            batch = make_batch(
                table,
                ids=self._written_ids[-1],
                times=read_times(table, time_name, bool(packed)) if time_name else None,
                fields=fields,
                lines=read.lines[given],
                source=read.source,
            )
            assert batch.ids is not None
            ids.append(batch.ids)
            labels.append(cells[given])
            times += [] if batch.times is None else [batch.times]
        self._ids, self._labels, self._times = map(np.concatenate, (ids, labels, times))

    def _fingerprint(self, n_labels: int) -> int:
        """Checksum the text of the pair (ids, labels), for the first labels, without holding that text."""
        ids = (checks.as_key(cell) for cells in self._written_ids for cell in cells.to_pylist())
        crc = zlib.crc32(b"([")
        for cells, end in (ids, b"], ["), (self._labels, b"])"):
            for at, cell in enumerate(islice(cells, n_labels)):
                crc = zlib.crc32(b", %a" % cell if at else b"%a" % cell, crc)
            crc = zlib.crc32(end, crc)
        return crc

    def _first_labels_of(self, ids: Ints) -> NDArray[Any]:
        """Look up each id's first label in the file, or None."""
        places = np.searchsorted(self._distinct_ids, ids)
        found = places < len(self._distinct_ids)
        found[found] = self._distinct_ids[places[found]] == ids[found]
        labels = np.full(len(ids), None, object)
        labels[found] = self._first_labels[places[found]]
        return labels

    def attach(self, batch: Batch) -> Batch:
        """Replace the rows' own labels."""
        if self.timed:
            return replace(batch, labels=None)
        assert batch.ids is not None
        labels = self._first_labels_of(batch.ids)
        self._attached += len(labels) - labels.tolist().count(None)
        return replace(batch, labels=labels)

    def deliver(self, job: Job, until: float) -> None:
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

    def deliver_rest(self, job: Job) -> None:
        """Give the job the labels that come after the last row."""
        self.deliver(job, math.inf)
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
        corrected = int(np.count_nonzero(self._first_labels_of(self._ids) != self._labels))
        return {
            "joined": self._attached,
            "unknown": max(len(self._distinct_ids) - self._attached, 0),
            "duplicate": len(self._ids) - len(self._distinct_ids) - corrected,
            "corrected": corrected,
        }

    def position(self) -> Tree:
        fed_until = np.array([self._fed_until])  # JSON has no infinity.
        return {"known": len(self._ids), "fed_until": fed_until, "attached": self._attached, "crc": self._crc}


def _holds_times(table: Table, name: str) -> bool:
    cells, order = table.cells(name), table.notations[name].date_order if name in table.notations else ""
    spelled = any(type(cell) is str and not math.isnan(parse_time(cell, order)) for cell in cells)
    return spelled or table.declared.get(name) == "time" or bool(are_packed_dates(cells))


def _shared(labels: list[Any]) -> NDArray[Any]:
    """Hold equal words as one object, so that millions of labels stay small."""
    return np.fromiter((sys.intern(label) if type(label) is str else label for label in labels), object)
