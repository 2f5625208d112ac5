"""One run of `wych run`: feed the job from the source, and write what it says."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from wych.core.blas import one_blas_thread
from wych.core.stage import Event
from wych.core.state import Tree
from wych.errors import DataError
from wych.job.batch import Batch, Fields, make_batch
from wych.job.engine import Outcome
from wych.job.stages import KEPT_EVENTS
from wych.metrics.measures import flattened
from wych.metrics.result import Result
from wych.persist.checkpoints import Checkpoints
from wych.persist.saving import encode, write_atomically
from wych.read.reader import BadRow
from wych.read.source import SourceBatch
from wych.runtime import startup
from wych.runtime.compiling import Stopwatch
from wych.runtime.notes import summary_notes
from wych.runtime.options import Request
from wych.runtime.output import Outputs, prediction_rows
from wych.runtime.paths import check_outside
from wych.runtime.signals import Signals

_BULKY = ("rows", "summaries", "examples")  # of an event, which every checkpoint would otherwise hold twice


class _Submitted(NamedTuple):
    """A batch whose outcome has not been written yet."""

    wait: Callable[[], Outcome]
    first_row: int
    copied: dict[str, pa.Array]  # the input columns that its predictions carry


class Run:
    """Enter it as a context, which takes the checkpoint folder and opens the files. Then `execute`."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.signals = Signals()
        self.finished = False
        self._checkpoints: Checkpoints | None = None
        self._in_flight: deque[_Submitted] = deque()
        self._unsaved: Callable[[], Tree] | None = None  # gives the input's position, once that has moved

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._open(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _open(self, stack: ExitStack) -> None:
        request, options, checkpoint = self.request, self.request.outputs, None
        check_outside(request.files, options)
        if options.checkpoint:
            self._checkpoints = stack.enter_context(Checkpoints(options.checkpoint, options.checkpoint_every))
            checkpoint = self._checkpoints.latest()
        position = startup.position_in(checkpoint, request)
        self.rows: int = position.get("rows", 0)
        self.n_bad_rows: int = position.get("bad_rows", 0)
        self.n_events: int = position.get("events", 0)
        self.recent_events: deque[Event] = deque(position.get("recent_events", ()), KEPT_EVENTS)
        saved = checkpoint or (startup.read_model(request.model.load) if request.model.load else None)
        self._fields = (startup.saved_fields(saved) if saved else {}) | request.labels.fields()
        stopwatch = Stopwatch()
        self.source, self._labels = startup.open_inputs(request, saved, position)
        self._seconds_opening = stopwatch.seconds
        inputs = [*self.source.files, *(self._labels.source.files if self._labels else ())]
        inputs += filter(None, [request.model.reference])
        self._outputs = Outputs(options, inputs, request.model.load, position.get("outputs"))
        self.executor = startup.make_executor(
            request, self.source, self._labels, saved, checkpoint is not None, stack
        )
        stack.enter_context(one_blas_thread())
        stack.enter_context(self._outputs)

    def execute(self, on_progress: Callable[[], None] = lambda: None) -> dict[str, Any]:
        """Run to the end of the input, to the limit or until a signal, and return the summary."""
        stopwatch, first_row = Stopwatch(), self.rows
        limit = math.inf if self.request.limit is None else self.request.limit
        endless = self.source.progress is None  # A pipe, for which a signal is the usual end.
        with self.signals:
            batches = self.signals.guard(self.source.batches(), blocks=endless)
            between_batches = True
            try:
                while self.rows < limit and (batch := next(batches, None)) is not None:
                    between_batches = False
                    self._take(batch, limit)
                    between_batches = True
                    if self._checkpoints and self._checkpoints.due:
                        self._checkpoint()
                    on_progress()
            except DataError:
                self._collect()
                if endless and between_batches:  # What a pipe has given cannot be read again.
                    self._checkpoint()
                raise
            if self.signals.received is None or endless:  # Else only a checkpoint is worth the wait.
                self._collect()
            self._checkpoint()
        self.finished = self.signals.received is None or endless
        if self.finished:
            self._write(self.executor.finish(self.rows, exhausted=self.rows < limit), self.rows, final=True)
            self.n_bad_rows += self._outputs.set_aside(self._labels.bad if self._labels else ())
            if self.request.outputs.save:
                write_atomically(self.request.outputs.save.resolve(), encode(self._describe()))
            self._outputs.finish()
        seconds = max(self._seconds_opening + stopwatch.seconds - self.executor.compiling, 1e-9)
        return self._summary() | {"seconds": seconds, "rows_per_second": (self.rows - first_row) / seconds}

    def result(self, summary: dict[str, Any]) -> Result:
        """Put the summary that `execute` gave beside the history and the events."""
        return replace(self.executor.result(self.rows, self.recent_events), summary=summary)

    def _take(self, read: SourceBatch, limit: float) -> None:
        """Submit the records of a source's batch, up to the limit or to a fault that ends the run."""
        faults: list[DataError] = []
        rest = self._checked(read, faults)
        fatal = faults[0] if faults and not self.request.outputs.bad_rows else None
        if fatal:
            rest = rest[rest.lines < (fatal.row or 0)]
        last_line = -1
        while len(rest) and self.rows < limit:
            batch, rest = rest.split(min(limit - self.rows, self.executor.max_batch_rows(self.rows)))
            self._submit(batch, read)
            last_line = int(batch.lines[-1])
        if fatal and self.rows < limit:
            raise fatal
        reached = len(read) if self.rows < limit else int(np.searchsorted(read.lines, last_line, "right"))
        end = read.lines[reached] if reached < len(read) else math.inf
        bad = [BadRow(read.source, e.row or 0, e.cause, "", e.cure, e.column) for e in faults]
        self.n_bad_rows += self._outputs.set_aside([row for row in sorted(read.bad + bad) if row.line < end])
        self._unsaved = partial(read.position, reached)

    def _checked(self, read: SourceBatch, faults: list[DataError]) -> Batch:
        """Split off what is no feature, here or in a loaded model. The time stays, as its hour may matter."""
        fields, by = Fields(**self.request.labels.fields()), self.request.by
        return make_batch(
            read.table.without([self._fields.get("id"), self._fields.get("weight"), by]),
            read.target,
            weights=read.table.cells(fields.weight) if fields.weight else None,
            ids=read.written[fields.id] if fields.id else None,
            times=read.times(fields.time) if fields.time else None,
            keys=read.written[by] if by else None,
            fields=fields,
            lines=read.lines,
            source=read.source,
            in_time_order=self.source.progress is not None,
            faults=faults,
        )

    def _submit(self, batch: Batch, read: SourceBatch) -> None:
        if self._labels:
            batch = self._labels.attach(batch)
        rows = np.searchsorted(read.lines, batch.lines[batch.rows])
        names = self.request.copied if self._outputs.predictions else ()
        copied = {name: read.written[name].take(rows) for name in names}
        self._in_flight.append(_Submitted(self.executor.submit(batch, self.rows), self.rows, copied))
        self.rows += len(rows)
        self._collect(0 if self.source.live else self.executor.lookahead)

    def _collect(self, n_left: int = 0) -> None:
        """Write the outcomes of all batches but the newest `n_left`."""
        while len(self._in_flight) > n_left:
            wait, first_row, copied = self._in_flight.popleft()
            try:
                outcome = wait()
            except DataError:
                self._in_flight.clear()
                raise
            if self._outputs.predictions:
                self._outputs.predictions.write(prediction_rows(outcome.answers, first_row, copied))
            self._write(outcome.events, first_row + len(outcome.answers), final=False)

    def _write(self, events: list[Event], n_rows: int, final: bool) -> None:
        self.n_events += len(events)
        self.recent_events += [
            {name: event[name] for name in event if name not in _BULKY} for event in events
        ]
        self._outputs.write("events", events)
        if self.request.outputs.metrics:
            self._outputs.write("metrics", list(map(flattened, self.executor.metrics(n_rows, final))))

    def _describe(self) -> Tree:
        names = self._fields | {"by": self.request.by, "target": (self._labels or self).source.target}
        return self.executor.describe() | names

    def _checkpoint(self) -> None:
        if not (self._checkpoints and self._unsaved):
            return
        self._collect()
        started = time.monotonic()
        position = {
            "options": startup.signature(self.request),
            "input": self._unsaved(),
            "labels": self._labels and self._labels.position(),
            "outputs": self._outputs.position(),
            "rows": self.rows,
            "bad_rows": self.n_bad_rows,
            "events": self.n_events,
            "recent_events": list(self.recent_events),
        }
        self._checkpoints.save(self._describe(), position, self.rows, started)
        self._unsaved = None

    def _summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"rows": 0, "target": (self._labels or self).source.target}
        summary |= self.executor.summary() | {
            "rows": self.rows,
            "events": self.n_events,
            "bad_rows": self.n_bad_rows,
        }
        if summary["target"] is None:
            summary["task"] = None
        notes = [*self.source.notes, *self._outputs.notes, *summary.pop("notes")]
        if self._labels:
            summary["labels"] = summary.get("labels", {}) | self._labels.counts()
            notes += self._labels.notes
            if self.source.target in self.source.names:
                notes.append(
                    f"Took the labels from --labels alone, not from the rows' {self.source.target!r}."
                )
        return summary | {"notes": notes + summary_notes(summary, self.request.model.positive)}
