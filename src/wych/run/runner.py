"""One run of `wych run`: feed the job from the source, and write what it says."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wych.errors import DataError, UsageError
from wych.job.checkpoints import Checkpoints
from wych.job.engine import Job
from wych.job.keyed import KeyedJobs
from wych.job.saving import checking, describe, encode, write_atomically
from wych.job.tally import Tally, empty_tally, since
from wych.kernels.state import Tree, as_tree
from wych.models.protocol import Event
from wych.read.source import Batch, open_source
from wych.run import starting
from wych.run.compiling import Stopwatch
from wych.run.feed import Piece, copied_names, to_piece, with_inputs
from wych.run.label_file import LabelFile
from wych.run.notes import job_notes, summary_notes
from wych.run.options import Request
from wych.run.outputs import Outputs
from wych.run.signals import Signals
from wych.run.workers import Outcome, Workers, count_cores

_ROWS_AT_ONCE = 8192
_SHOWN_EVENTS = 5


class Run:
    """Enter it as a context, which takes the checkpoint folder and opens the files, and call `execute`."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.rows = self.bad_rows = self.n_events = 0
        self.recent_events: deque[Event] = deque(maxlen=_SHOWN_EVENTS)
        self.signals = Signals()
        self.workers: Workers | None = None
        self._checkpoints: Checkpoints | None = None
        self._labels: LabelFile | None = None
        self._copied = copied_names(request.outputs.keep, request.labels.id, request.by)
        self._in_flight: deque[tuple[Piece, int, Outcome]] = deque()
        self._mark = empty_tally()  # the tally at the start of the present window
        self._reached: Callable[[], Tree] | None = (
            None  # the input's position, if it has moved since it was saved
        )
        self._stack = ExitStack()

    def __enter__(self) -> "Run":
        with ExitStack() as self._stack:
            self._open()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _open(self) -> None:
        request, outputs, load = self.request, self.request.outputs, self.request.model.load
        checkpoint = None
        if outputs.checkpoint:
            self._checkpoints = self._stack.enter_context(
                Checkpoints(outputs.checkpoint, outputs.checkpoint_every)
            )
            checkpoint = self._checkpoints.latest()
        position = checkpoint["position"] if checkpoint else {}
        if checkpoint:
            starting.check_signature(request, position)
            self.rows, self.bad_rows, self.n_events = (
                position["rows"],
                position["bad_rows"],
                position["events"],
            )
            self.recent_events += position["recent_events"]
            self._mark = Tally(**checkpoint["mark"])
        saved = checkpoint or (starting.read_model(load) if load else None)
        self.first_row = self.rows
        stopwatch = Stopwatch()
        self._open_inputs(saved, position)
        self._seconds_opening = stopwatch.seconds
        inputs = [*self.source.files, *(self._labels.source.files if self._labels else ())]
        self.outputs = Outputs(outputs, inputs, load, position.get("outputs"))
        self._start_model(saved, resumed=checkpoint is not None)
        self._stack.enter_context(threadpool_limits(1))
        self._stack.enter_context(self.outputs)

    def _open_inputs(self, saved: Tree | None, position: Tree) -> None:
        request, labels = self.request, self.request.labels
        task, columns = request.model.task, request.columns
        if saved:
            settings, kept = starting.saved_keywords(saved)
            task, columns = task or settings["task"], starting.columns_to_read(kept, columns)
        if labels.labels:
            self._labels = LabelFile(request, task, position.get("labels"))
            task = self._labels.source.task
        self.source = open_source(
            list(request.files),
            request.reading,
            columns,
            target=self._labels.source.target if self._labels else request.target,
            needs_target=not self._labels,
            task=task,
            written=tuple(dict.fromkeys([*self._copied, *filter(None, (labels.time, labels.weight))])),
            resume=position.get("input"),
            growing=self._checkpoints is not None,
            skip_bad=request.outputs.bad_rows is not None,
        )
        self._task = task or self.source.task
        for option, name in {
            "--by": request.by,
            "--id": labels.id,
            "--weight": labels.weight,
            "--time": labels.time,
        }.items():
            if name is not None and name == self.source.target:
                raise UsageError(f"{option} and --target both name {name!r}. Choose another column.")

    def _start_model(self, saved: Tree | None, resumed: bool) -> None:
        model, labels, by = self.request.model, self.request.labels, self.request.by
        if saved and (saved["kind"] == "KeyedJobs") != bool(by):
            raise UsageError(f"{model.load} was saved {'without' if by else 'with'} --by. Do the same here.")
        keywords = starting.new_keywords(model, labels, self._task, self.source.column_options)
        if by:
            tree = saved["state"] if saved else KeyedJobs(**keywords).snapshot()
            changes = starting.changes(model, labels) if saved and not resumed else None
            self.workers = Workers(tree, model.threads or count_cores(), changes)
            self._stack.callback(self.workers.close)
            return
        if saved is None:
            self.job = Job(**keywords)
        elif resumed:
            with checking(str(self.request.outputs.checkpoint)):
                self.job = Job.restore(saved["state"])
            if labels.waiting_mb != self.job.settings.waiting_mb:
                self.job.configure(waiting_mb=labels.waiting_mb)
        else:
            self.job = starting.loaded_job(saved, model, labels)
        self.job.configure(threads=model.threads or 1)

    def execute(self, on_progress: Callable[[], None] = lambda: None) -> dict[str, Any]:
        """Run to the end of the input, the limit or a signal, and return the summary."""
        stopwatch, limit = Stopwatch(), math.inf if self.request.limit is None else self.request.limit
        with self.signals:
            try:
                for batch in (
                    self.signals.guard(self.source.batches(), self.source.live) if self.rows < limit else ()
                ):
                    self._take(batch, limit)
                    if self._checkpoints and self._checkpoints.due:
                        self._checkpoint()
                    on_progress()
                    if self.rows >= limit:
                        break
            except DataError:
                self._collect(0)
                raise
            self._collect(0)
            self._checkpoint()
        # A signal is the usual end of live input, but leaves a file unfinished.
        whole = self.signals.received is None or self.source.live
        if whole and self.rows < limit and self._labels and self._labels.timed:
            self._deliver_last_labels()
        summary = self._summary()
        if whole:
            self._finish(summary)
        seconds = max(
            self._seconds_opening + stopwatch.seconds - (self.workers.compiling if self.workers else 0), 1e-9
        )
        return summary | {"seconds": seconds, "rows_per_second": (self.rows - self.first_row) / seconds}

    def _take(self, batch: Batch, limit: float) -> None:
        rest, faults = to_piece(batch, self.request, has_target=batch.target is not None)
        skips_bad, window = self.request.outputs.bad_rows is not None, self.request.outputs.window
        if faults and not skips_bad:
            rest = rest.take(slice(int(np.searchsorted(batch.lines[rest.positions], faults[0].row))))
        windowed = self.request.outputs.metrics is not None and not self.workers
        while len(rest) and self.rows < limit:
            most = min(limit - self.rows, window - self.rows % window if windowed else math.inf)
            piece, rest = rest.split(int(min(most, len(rest) if self.workers else _ROWS_AT_ONCE)))
            self._submit(piece)
            if windowed and len(piece.rows) and self.rows % window == 0:
                self._write_window(self.rows - window)
        if faults and not skips_bad and self.rows < limit:
            raise faults[0]
        done = int(rest.positions[0]) if len(rest) else None
        bad = [(row.source, row.line, row.cause, row.text) for row in batch.bad]
        bad += [(fault.source, fault.row, f"column {fault.column!r}: {fault.cause}", "") for fault in faults]
        bad = sorted(row for row in bad if done is None or row[1] < batch.lines[done])
        if bad and skips_bad:
            self.outputs.write(
                "bad_rows", [dict(zip(("source", "line", "cause", "text"), row, strict=True)) for row in bad]
            )
            self.bad_rows += len(bad)
        if done is None and faults and not skips_bad:
            done = int(np.searchsorted(batch.lines, faults[0].row))
        self._reached = partial(batch.position, done)

    def _submit(self, piece: Piece) -> None:
        records, probabilities = piece.records, self.request.outputs.probabilities
        if self._labels and self._labels.timed:
            self._labels.schedule(self.job, float(np.fmax.reduce(records.times, initial=-math.inf)))  # type: ignore[arg-type]
        elif self._labels:
            records = self._labels.attach(records)
        try:
            if self.workers:
                outcome = self.workers.submit(piece.keys, records, probabilities)
            else:
                answers, events = records.play(self.job, probabilities)
                events = _shifted(events, self.rows + len(answers) - self.job.n_rows)
                outcome = lambda: (answers, events)  # noqa: E731
        except DataError as error:
            raise piece.locate(error) from None
        self._in_flight.append((piece, self.rows, outcome))
        self.rows += len(piece.rows)
        self._collect(2 if self.workers and not self.source.live else 0)

    def _collect(self, n_left: int) -> None:
        """Write the outcomes of all pieces but the newest `n_left`, which keep the workers busy."""
        while len(self._in_flight) > n_left:
            piece, first_row, outcome = self._in_flight.popleft()
            try:
                answers, events = outcome()
            except DataError as error:
                self._in_flight.clear()
                raise piece.locate(error) from None
            if self.workers:
                numbers = first_row + np.searchsorted(piece.rows, piece.positions)
                events = [event | {"row": int(numbers[event["row"]])} for event in events]
            if "predictions" in self.outputs:
                written = {name: piece.batch.written[name] for name in self._copied}
                self.outputs["predictions"].write(
                    with_inputs(answers.to_arrow(), first_row, written, piece.rows)
                )
            self._write_events(events)

    def _write_events(self, events: list[Event]) -> None:
        self.n_events += len(events)
        self.recent_events += [
            {name: event.get(name) for name in ("kind", "row", "message", "key")} for event in events
        ]
        self.outputs.write("events", events)

    def _write_window(self, first_row: int) -> None:
        metrics = self.job.metrics(since(self.job.tally, self._mark))
        self._mark = deepcopy(self.job.tally)
        self.outputs.write("metrics", [_flat({"row": first_row, "rows": self.rows - first_row} | metrics)])

    def _deliver_last_labels(self) -> None:
        assert self._labels
        n_events = self.job.n_events
        self._labels.schedule(self.job, math.inf)
        if len(self._labels.times):
            self.job.advance(math.nextafter(self._labels.times.max(), math.inf))
        self._write_events(_shifted(self.job.events_since(n_events), self.rows - self.job.n_rows))

    def _describe(self) -> Tree:
        model = self.workers.describe() if self.workers else describe(self.job)
        return model | {"columns": {"id": self.request.labels.id, "by": self.request.by}}

    def _checkpoint(self) -> None:
        if not (self._checkpoints and self._reached):
            return
        self._collect(0)
        started = time.monotonic()
        position = {
            "options": starting.signature(self.request),
            "input": self._reached(),
            "labels": self._labels and self._labels.position(),
            "outputs": self.outputs.position(),
            "rows": self.rows,
            "bad_rows": self.bad_rows,
            "events": self.n_events,
            "recent_events": list(self.recent_events),
        }
        self._checkpoints.save(self._describe() | {"mark": as_tree(self._mark)}, position, self.rows, started)
        self._reached = None

    def _summary(self) -> dict[str, Any]:
        summary = (
            self.workers.summary() if self.workers else self.job.summary() | {"notes": job_notes(self.job)}
        )
        summary = {"rows": 0, "target": (self._labels or self).source.target} | summary | {"rows": self.rows}
        for fate, count in self._labels.counts().items() if self._labels else ():
            summary.setdefault("labels", {})[fate] = summary.get("labels", {}).get(fate, 0) + count
        notes = [*self.source.notes, *self.outputs.notes, *summary.pop("notes")]
        notes += summary_notes(summary, self.request.model.positive)
        return summary | {"events": self.n_events, "bad_rows": self.bad_rows, "notes": notes}

    def _finish(self, summary: Mapping[str, Any]) -> None:
        options = self.request.outputs
        if self.workers:
            self.outputs.write("metrics", [_flat(entry) for entry in summary["keys"]])
        elif options.metrics and self.rows % options.window:
            self._write_window(self.rows - self.rows % options.window)
        if options.save:
            write_atomically(Path(options.save).resolve(), encode(self._describe()))
        self.outputs.finish()


def _shifted(events: list[Event], offset: int) -> list[Event]:
    """Number rows as the input does, where the job has seen more or fewer."""
    for event in (events := deepcopy(events) if offset else events):
        event.update({name: event[name] + offset for name in ("row", "onset") if event.get(name) is not None})
        if isinstance(event.get("rows"), list):
            event["rows"] = [row + offset for row in event["rows"]]
    return events


def _flat(metrics: Mapping[str, Any]) -> dict[str, Any]:
    flat = {
        name: value for name, value in metrics.items() if name not in ("baselines", "classes", "positive")
    }
    for baseline, figures in metrics["baselines"].items():
        flat |= {f"{baseline}_{name}": value for name, value in figures.items()}
    for entry in metrics.get("classes", ()):
        flat |= {f"{name}_{entry['label']}": entry[name] for name in ("recall", "precision")}
    return flat
