"""What a job holds: its settings, its results and its saved form. `engine` feeds it."""

from dataclasses import asdict, replace
from typing import Any, Self

from wych.columns.encoder import Columns
from wych.columns.options import ColumnOptions
from wych.columns.targets import Classes
from wych.core.stage import Event
from wych.core.state import Stateful, Tree
from wych.errors import UsageError
from wych.job.backlog import Backlog
from wych.job.loop import Loop
from wych.job.settings import Settings
from wych.metrics.measures import metrics_of
from wych.metrics.result import Result, result_of, summary_of
from wych.metrics.scores import Scores
from wych.metrics.tally import Tally
from wych.models.protocol import Learner

_FIXED = {"task", "model", "parameters", "seed", "watch"}


class JobBase(Stateful):
    """The parts of `Job` that take no rows."""

    def __init__(
        self,
        *,
        columns: ColumnOptions | None = None,
        merge_spellings: bool = False,
        threads: int = 1,
        **settings: Any,
    ) -> None:
        self.columns = Columns(columns or ColumnOptions())
        self.targets = Classes(merge_spellings=merge_spellings)
        self._loop = Loop(Settings(**settings), self.targets)
        self._backlog = Backlog()
        self.configure(threads=threads)

    @property
    def settings(self) -> Settings:
        return self._loop.settings

    @property
    def learner(self) -> Learner:
        return self._loop.stages.learner

    @property
    def n_rows(self) -> int:
        return self._loop.n_rows

    @property
    def clock(self) -> float:
        """The latest time seen, in seconds since 1970."""
        return self._loop.join.clock

    @property
    def classes(self) -> list[Any]:
        """The labels that have been learned, by first appearance."""
        return list(self._loop.stages.classes)

    @property
    def events(self) -> list[Event]:
        """The newest 1,000 events, oldest first."""
        return self.events_since(0)

    @property
    def n_events(self) -> int:
        self._loop.settle()
        return self._loop.stages.n_events

    def events_since(self, n_events: int) -> list[Event]:
        """Return the events that came after the job had `n_events`."""
        n_new = self.n_events - n_events
        return list(self._loop.stages.events)[-n_new:] if n_new > 0 else []

    def configure(self, *, threads: int | None = None, **settings: Any) -> None:
        """Change how labels are timed or decisions made, from the next row on."""
        if threads is not None:
            if threads < 1:
                raise UsageError(f"threads must be 1 or more, not {threads!r}.")
            self.learner.threads = threads
        for name in _FIXED & settings.keys():
            if settings[name] != (fixed := getattr(self.settings, name)):
                raise UsageError(f"this model was started with {name} {fixed!r}, which cannot change.")
        if settings:
            self._loop.configure(replace(self.settings, **settings))
            self._loop.measure_room()

    @property
    def tally(self) -> Tally:
        """The live sums behind the metrics."""
        return self._loop.tally

    def metrics(self, tally: Tally) -> dict[str, Any]:
        """Compute the metrics of another tally of this job's classes, such as a window's."""
        return metrics_of(tally, self.targets, self.settings)

    def reset_scores(self) -> None:
        """Start the metrics and their history afresh. The model stays as it is."""
        self._loop.settle()
        self._loop.scores = Scores(self.n_rows, self._loop.stages.regression)
        self._loop.join.counts = dict.fromkeys(self._loop.join.counts, 0)

    def summary(self) -> dict[str, Any]:
        """Return the metrics and counts as JSON values."""
        return summary_of(self._loop)

    def result(self) -> Result:
        """Gather the metrics, their history, the events and the columns."""
        return result_of(self._loop, self.columns.describe())

    def trim(self) -> None:
        """Free the working memory of a job that will be idle for a while. This changes no result."""
        self._loop.trim()

    def snapshot(self) -> Tree:
        return {
            "settings": asdict(self.settings),
            "columns": self.columns.snapshot(),
            "targets": self.targets.snapshot(),
            **self._loop.snapshot(),
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        job = cls.__new__(cls)
        job.columns, job.targets = Columns.restore(tree["columns"]), Classes.restore(tree["targets"])
        job._loop = Loop(Settings(**tree["settings"]), job.targets, tree)
        job._backlog = Backlog()
        return job
