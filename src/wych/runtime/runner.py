"""One run of `wych run`: feed the job from the source, and write what it says."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from wych.core.blas import one_blas_thread
from wych.core.stage import Event
from wych.core.state import Tree
from wych.errors import DataError
from wych.job.stages import KEPT_EVENTS
from wych.metrics.result import Result
from wych.persist.checkpoints import Checkpoints
from wych.persist.saving import encode, write_atomically
from wych.read.source import SourceBatch
from wych.runtime import startup
from wych.runtime.compiling import Stopwatch
from wych.runtime.executor import Outcome
from wych.runtime.feed import Piece, prediction_rows, to_piece
from wych.runtime.notes import summary_notes
from wych.runtime.options import Request
from wych.runtime.output import Outputs
from wych.runtime.paths import check_outside
from wych.runtime.signals import Signals

_BULKY = ("rows", "summaries", "examples")  # of an event, which every checkpoint would otherwise hold twice


class Run:
    """Enter it as a context, which takes the checkpoint folder and opens the files. Then `execute`."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.signals = Signals()
        self.finished = False
        self._checkpoints: Checkpoints | None = None
        self._in_flight: deque[tuple[Piece, int, Callable[[], Outcome]]] = deque()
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
            self._collect()
            self._checkpoint()
        self.finished = self.signals.received is None or endless
        if self.finished:
            self._write(self.executor.finish(self.rows, exhausted=self.rows < limit))
            self.n_bad_rows += self._outputs.set_aside(self._labels.bad if self._labels else ())
            if self.request.outputs.save:
                write_atomically(self.request.outputs.save.resolve(), encode(self._describe()))
            self._outputs.finish()
        seconds = max(self._seconds_opening + stopwatch.seconds - self.executor.compiling, 1e-9)
        return self._summary() | {"seconds": seconds, "rows_per_second": (self.rows - first_row) / seconds}

    def result(self, summary: dict[str, Any]) -> Result:
        """Put the summary that `execute` gave beside the history and the events."""
        return replace(self.executor.result(self.rows, self.recent_events), summary=summary)

    def _take(self, batch: SourceBatch, limit: float) -> None:
        rest, faults = to_piece(batch, self.request)
        fatal = faults[0] if faults and not self.request.outputs.bad_rows else None
        if fatal:
            rest = rest.take(np.flatnonzero(rest.lines < fatal.line))
        reached = 0
        while len(rest.positions) and self.rows < limit:
            piece, rest = rest.split(min(limit - self.rows, self.executor.max_batch_rows(self.rows)))
            self._submit(piece)
            reached = int(piece.positions[-1]) + 1
        if self.rows < limit:
            if fatal:
                raise fatal.error()
            reached = len(batch)
        end = batch.lines[reached] if reached < len(batch) else math.inf
        self.n_bad_rows += self._outputs.set_aside(
            [row for row in sorted(batch.bad + faults) if row.line < end]
        )
        self._unsaved = partial(batch.position, reached)

    def _submit(self, piece: Piece) -> None:
        records = piece.records._replace(in_time_order=self.source.progress is not None)
        if self._labels:
            records = self._labels.attach(records)
        try:
            self._in_flight.append((piece, self.rows, self.executor.submit(records, self.rows)))
        except DataError as error:
            raise piece.locate(error) from None
        self.rows += len(piece.rows)
        self._collect(0 if self.source.live else self.executor.lookahead)

    def _collect(self, n_left: int = 0) -> None:
        """Write the outcomes of all pieces but the newest `n_left`."""
        while len(self._in_flight) > n_left:
            piece, first_row, wait = self._in_flight.popleft()
            try:
                outcome = wait()
            except DataError as error:
                self._in_flight.clear()
                raise piece.locate(error) from None
            if outcome.answers is not None and self._outputs.predictions:
                rows = prediction_rows(
                    outcome.answers, first_row, piece.batch, piece.rows, self.request.copied
                )
                self._outputs.predictions.write(rows)
            self._write(outcome)

    def _write(self, outcome: Outcome) -> None:
        self.n_events += len(outcome.events)
        self.recent_events += [
            {name: event[name] for name in event if name not in _BULKY} for event in outcome.events
        ]
        self._outputs.write("events", outcome.events)
        self._outputs.write("metrics", [_flat(metrics) for metrics in outcome.metrics])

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
        notes = [*self.source.notes, *self._outputs.notes, *summary.pop("notes")]
        if self._labels:
            summary["labels"] = summary.get("labels", {}) | self._labels.counts()
            notes += self._labels.notes
            if self.source.target in self.source.names:
                notes.append(
                    f"Took the labels from --labels alone, not from the rows' {self.source.target!r}."
                )
        return summary | {"notes": notes + summary_notes(summary, self.request.model.positive)}


def _flat(metrics: dict[str, Any]) -> dict[str, Any]:
    flat = {
        name: value for name, value in metrics.items() if name not in ("baselines", "classes", "positive")
    }
    for baseline, figures in metrics["baselines"].items():
        flat |= {f"{baseline}_{name}": value for name, value in figures.items()}
    for entry in metrics.get("classes", ()):
        flat |= {f"{name}_{entry['label']}": entry[name] for name in ("recall", "precision")}
    return flat
