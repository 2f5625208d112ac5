"""A job that lives in a checkpoint folder: how it starts, is saved, and comes back."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

from wych.columns.options import ColumnOptions
from wych.core.state import Tree
from wych.errors import UsageError
from wych.job.engine import Job
from wych.persist.checkpoints import Checkpoints, list_checkpoints
from wych.persist.journal import Journal
from wych.persist.saving import checking, describe, encode
from wych.read.names import split_lists
from wych.read.options import ReadOptions
from wych.runtime import startup
from wych.runtime.compiling import announcing_compiles
from wych.runtime.options import FIELDS, LabelOptions, LiveOptions, check_apart
from wych.runtime.records import RecordReader
from wych.runtime.reference import set_reference
from wych.runtime.warm_up import warm_up


class DurableJob(ABC):
    """Use as a context manager. It holds the folder's lock, and saves the job when it ends well."""

    command: ClassVar[str]
    job: Job
    reader: RecordReader

    def __init__(self, options: LiveOptions) -> None:
        self.options = options
        self.checkpoints = Checkpoints(options.checkpoint, options.checkpoint_every)
        self.journal = Journal(options.checkpoint)
        self.resumed = False
        self._reference: str | None = None  # the file that the job has been given
        self._saved_journal = self.journal.number

    @abstractmethod
    def _front_state(self) -> tuple[Tree, Tree]:
        """Give the front's state: the part that a rollback undoes, and the part that it leaves."""

    @abstractmethod
    def _restore_front(self, undone: Tree, left: Tree) -> None:
        """Take back what `_front_state` gave."""

    @abstractmethod
    def _replay_entry(self, entry: bytes, rolled_back: bool) -> None:
        """Act on an entry of the journal."""

    def __enter__(self) -> Self:
        with ExitStack() as stack, announcing_compiles():
            stack.enter_context(self.checkpoints)
            stack.callback(self.journal.close)
            if tree := self.checkpoints.latest():
                self._resume(tree)
            else:
                self.journal.begin()
                self._start()
            warm_up(self.job.settings)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._stack:
            if error is None and self.unsaved:
                self.save()

    def load(self, tree: Tree) -> None:
        """Restore a checkpoint, and catch up with the journal."""
        position = startup.own_position(tree, folder := self.options.checkpoint, self.command)
        with checking(str(folder)):
            self.job, self.reader = Job.restore(tree["state"]), RecordReader(**position["form"])
            self._restore_front(tree[self.command], position[self.command])
        self.job.configure(threads=self.options.model.threads)
        self.resumed, self._saved_journal = True, position["journal"]
        self._reference = position.get("reference")
        self.journal.number = self._saved_journal
        for entry in self.journal.entries():
            self._replay_entry(entry, position.get("rolled_back", False))

    def _start(self) -> None:
        model, columns = self.options.model, self.options.columns
        settled = bool(model.task or model.load)
        fields: dict[str, Any] = {
            "sure_of_task": settled,
            "expects_labels": settled or bool(self.options.target),
        }
        if model.load:
            tree = startup.read_model(model.load)
            if tree["kind"] == "KeyedJobs":
                raise UsageError(f"{model.load} was saved with --by, which only `wych run` can go on with.")
            startup.columns_to_read(startup.saved_keywords(tree)[1], columns)
            self.job = startup.loaded_job(tree, model, LabelOptions())
            fields |= startup.saved_fields(tree)
        else:
            task, columns = model.task or "classification", split_lists(columns, ())
            self.job = Job(**startup.new_keywords(model, LabelOptions(), task, columns))
        self.job.configure(threads=model.threads, **self.options.waiting())
        self.reader = RecordReader(**fields | self.options.fields())
        self.resumed, self._reference = False, None
        self._take_columns()
        self.save()

    def _resume(self, tree: Tree) -> None:
        self.load(tree)
        model, newest = self.options.model, list_checkpoints(self.options.checkpoint)[-1]
        before, rolled_back = (
            (self.job.settings, self.reader, self._reference),
            tree["position"].get("rolled_back"),
        )
        shapes_a_job = model.task or model.model or model.load or self.options.columns != ColumnOptions()
        if shapes_a_job and self.is_new:
            self._start()  # It has taken nothing in, so nothing is lost.
        else:
            self._take_options()
            if rolled_back or before != (self.job.settings, self.reader, self._reference):
                self.save()  # A journal is replayed under the options of its checkpoint.
        if rolled_back:  # Its twin has just been saved, and only that one would replay what comes next.
            newest.path.unlink(missing_ok=True)

    def _take_options(self) -> None:
        """Apply the options that were given to a resumed job. The others stay as they were saved."""
        model, columns = self.options.model, self.options.columns
        startup.columns_to_read(self.job.columns.options, columns)
        saved = asdict(self.job.settings)
        given = startup.changed_settings(model, saved) | self.options.waiting()
        try:
            self.job.configure(**{name: value for name, value in given.items() if value != saved[name]})
        except UsageError as error:
            raise UsageError(f"{error} To start afresh, use a new checkpoint folder.") from None
        self.reader = replace(self.reader, **self.options.fields())
        self._take_columns()
        self.reader.sure_of_task |= bool(model.task)
        self.reader.expects_labels |= bool(model.task or self.options.target)

    def _take_columns(self) -> None:
        """Check the options that name columns, and read a new reference."""
        model, reader, settings = self.options.model, self.reader, self.job.settings
        apart = {"target": reader.target, "id": reader.id, "weight": reader.weight}
        check_apart({"alert_value": settings.alert_value, "baseline": settings.baseline}, apart)
        startup.check_keys(model, apart | {"baseline": settings.baseline})
        if model.reference and str(model.reference) != self._reference:
            set_reference(self.job, model.reference, ReadOptions(), apart.values(), self.job.columns.names)
            self._reference = str(model.reference)

    @property
    def is_new(self) -> bool:
        """Whether the job has had neither a row nor a label."""
        return not self.job.n_rows and "labels" not in self.job.summary()

    @property
    def unsaved(self) -> bool:
        return self.journal.size > 0 or self.journal.number != self._saved_journal

    def save(self) -> None:
        self.begin_save()()

    def begin_save(self) -> Callable[[], None]:
        """Copy the job, and return a function that writes the copy. It may run while the job goes on."""
        started = time.monotonic()
        self.journal.turn()
        undone, left = self._front_state()
        rows, earlier_journal, journal = self.job.n_rows, self._saved_journal, self.journal.number
        position = {
            "form": asdict(self.reader),
            "journal": journal,
            "reference": self._reference,
            self.command: left,
        }
        fields = {role: getattr(self.reader, role) for role in ("target", *FIELDS)}
        encoded = encode(describe(self.job) | fields | {self.command: undone, "position": position})

        def write() -> None:
            self.checkpoints.add(encoded, rows, started)
            # The checkpoint before keeps its journal, and so can stand in for this one.
            self.journal.discard(before=earlier_journal)
            self._saved_journal = journal

        return write

    def summary(self) -> dict[str, Any]:
        """Give the job's summary, which names no task while only the columns are watched."""
        return self.job.summary() | ({} if self.reader.expects_labels else {"task": None})

    def events_since(self, n_events: int) -> list[dict[str, Any]]:
        """Number the events from 1."""
        events = self.job.events_since(n_events)
        first = self.job.n_events - len(events) + 1
        return [{"number": number, **event} for number, event in enumerate(events, first)]

    @property
    def greeting(self) -> str:
        folder, reader = self.options.checkpoint, self.reader
        start = f"Resumed {folder} after {self.job.n_rows:,} rows" if self.resumed else "Started"
        if not reader.expects_labels:
            return f"{start}: watching the columns, until a label comes in the field {reader.target!r}."
        return f"{start}: {self.job.settings.task} of the field {reader.target!r}, ids in {reader.id!r}."
