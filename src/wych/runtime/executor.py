"""What executes a run's batches: here one job, and in `workers` a job for each key."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from wych.core.stage import Event
from wych.core.state import Tree, as_tree
from wych.events.editing import renumbered
from wych.job.batch import Batch
from wych.job.engine import Job, Outcome
from wych.metrics.result import Result
from wych.metrics.tally import Tally, empty_tally, since
from wych.persist.saving import describe
from wych.runtime.label_file import LabelFile
from wych.runtime.notes import job_notes
from wych.runtime.options import OutputOptions

_ROWS_AT_ONCE = 32_768


class Executor(ABC):
    lookahead = 0
    """How many batches to submit ahead of the one whose outcome is awaited."""

    compiling = 0.0
    """The seconds that other processes lost to Numba."""

    @abstractmethod
    def max_batch_rows(self, first_row: int) -> float:
        """Return the most rows that the batch which starts at this row of the input may have."""

    @abstractmethod
    def submit(self, batch: Batch, first_row: int) -> Callable[[], Outcome]:
        """Start on a batch, and return a function that waits for its outcome.

        The outcome's events number their rows as the input does, where the batch starts at `first_row`.
        """

    def finish(self, n_rows: int, exhausted: bool) -> list[Event]:
        """End the run, after its last checkpoint. `exhausted` says that it read all its input."""
        return []

    @abstractmethod
    def metrics(self, n_rows: int, final: bool) -> list[dict[str, Any]]:
        """Give the rows of `--metrics` that are due once the outcomes of `n_rows` rows are in."""

    @abstractmethod
    def describe(self) -> Tree:
        """Describe the model as `saving.describe` does, with whatever a rollback should also undo."""

    @abstractmethod
    def summary(self) -> dict[str, Any]: ...

    @abstractmethod
    def result(self, n_rows: int, headlines: Sequence[Event]) -> Result:
        """Gather what a report shows, with rows numbered as in the input. `headlines` are brief events."""


class JobExecutor(Executor):
    """One job in this process.

    Parameters
    ----------
    outputs
        What the run writes, and so what is worth computing.
    labels
        The file from which labels are delivered between the rows.
    checkpoint
        What `describe` gave, if the run is resumed.
    """

    def __init__(
        self,
        job: Job,
        outputs: OutputOptions,
        labels: LabelFile | None,
        checkpoint: Tree | None,
    ) -> None:
        self.job, self._labels, self._probabilities = job, labels, outputs.probabilities
        self._window = outputs.window if outputs.metrics else None
        self._explain = None if outputs.predictions else 0  # None follows the job's setting.
        self._mark = Tally(**checkpoint["mark"]) if checkpoint else empty_tally()  # as the window began
        self._has_new_rows = False

    def max_batch_rows(self, first_row: int) -> float:
        # Batches end where the job's blocks and the windows do.
        return min(size - first_row % size for size in (_ROWS_AT_ONCE, self._window or _ROWS_AT_ONCE))

    def submit(self, batch: Batch, first_row: int) -> Callable[[], Outcome]:
        n_events = self.job.n_events
        if self._labels:
            until = -math.inf if batch.times is None else np.fmax.reduce(batch.times, initial=-math.inf)
            self._labels.deliver(self.job, until)
        outcome = self.job.process(batch, self._probabilities, explain=self._explain)
        self._has_new_rows = len(outcome.answers) > 0
        events = self._renumbered(self.job.events_since(n_events), first_row + len(outcome.answers))
        return lambda: outcome._replace(events=events)

    def finish(self, n_rows: int, exhausted: bool) -> list[Event]:
        n_events = self.job.n_events
        if exhausted and self._labels:
            self._labels.deliver_rest(self.job)
        return self._renumbered(self.job.events_since(n_events), n_rows)

    def metrics(self, n_rows: int, final: bool) -> list[dict[str, Any]]:
        assert self._window
        is_full = n_rows % self._window == 0
        is_due = not is_full if final else is_full and self._has_new_rows
        if not is_due:
            return []
        metrics, self._mark = self.job.metrics(since(self.job.tally, self._mark)), deepcopy(self.job.tally)
        first_row = (n_rows - 1) // self._window * self._window
        return [{"row": first_row, "rows": n_rows - first_row} | metrics]

    def _renumbered(self, events: list[Event], n_rows: int) -> list[Event]:
        """The job's count differs from the input's after --load, a rollback, or rows of weight 0."""
        offset = n_rows - self.job.n_rows
        return [renumbered(event, lambda row: row + offset) for event in events] if offset else events

    def describe(self) -> Tree:
        return describe(self.job) | {"mark": as_tree(self._mark)}

    def summary(self) -> dict[str, Any]:
        return self.job.summary() | {"notes": job_notes(self.job)}

    def result(self, n_rows: int, headlines: Sequence[Event]) -> Result:
        result = self.job.result()
        for series in filter(None, (result.history, result.expert_weights)):
            series["row"] += n_rows - self.job.n_rows
        return replace(result, events=self._renumbered(result.events, n_rows))
