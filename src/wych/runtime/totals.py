"""The metrics of many keys' jobs, as one summary."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from wych.columns.targets import Classes
from wych.core.stage import Event
from wych.errors import DataError
from wych.job.engine import Job
from wych.job.settings import Settings
from wych.metrics.measures import metrics_of
from wych.metrics.result import Result
from wych.metrics.tally import Tally, empty_tally, merged
from wych.runtime.notes import job_notes


class Totals:
    def __init__(self, settings: Settings, merge_spellings: bool) -> None:
        self._settings = settings
        self._classes: Classes | None = Classes(merge_spellings)  # None once the keys have too many in all
        self._tally = empty_tally()
        self._labels: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._keys: dict[str, dict[str, Any]] = {}

    def add(self, key: str, job: Job) -> None:
        self._add_tally(job.targets, job.tally)
        summary: dict[str, Any] = job.summary() | {"events": job.n_events}
        self._labels.update(summary.pop("labels", {}))
        self._notes.update(job_notes(job))
        self._keys[key] = {
            name: summary[name] for name in summary if name not in ("task", "model", "classes")
        }

    def absorb(self, other: "Totals") -> None:
        self._add_tally(other._classes, other._tally)
        self._labels.update(other._labels)
        self._notes.update(other._notes)
        self._keys |= other._keys

    def _add_tally(self, classes: Classes | None, tally: Tally) -> None:
        codes = None
        if classes and self._classes:
            with suppress(DataError):
                codes = self._classes.encode(classes.labels).tolist()
        self._classes = None if codes is None else self._classes
        self._tally = merged(self._tally, tally, codes or [])

    def result(self, events: list[Event]) -> Result:
        n_classes, tally = len(self._classes.labels) if self._classes else 0, self._tally
        confusion = tally.confusion[:n_classes, :n_classes]
        return Result(self.summary(), {}, events, confusion, tally.calibration, np.zeros((0, 2)), {}, {})

    def summary(self) -> dict[str, Any]:
        settings, keys = self._settings, [{"key": key, **self._keys[key]} for key in sorted(self._keys)]
        summary = {"task": settings.task, "model": settings.model}
        summary |= metrics_of(self._tally, self._classes or Classes(), settings)
        extras: dict[str, Any] = {}
        if settings.task == "classification":
            extras["novel_rows"] = sum(entry["novel_rows"] for entry in keys)
        if self._labels:
            extras["labels"] = {
                fate: count for fate, count in self._labels.items() if fate != "waiting_limit"
            }
        notes = [f"For {count:,} of {len(keys):,} keys: {note}" for note, count in self._notes.most_common(5)]
        return summary | extras | {"notes": notes, "keys": keys}
