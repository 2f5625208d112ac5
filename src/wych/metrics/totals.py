"""The metrics of many keys' jobs, as one summary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from wych.columns.targets import Classes
from wych.decisions.policy import Policy
from wych.errors import DataError
from wych.metrics.measures import Figures, summary_of
from wych.metrics.result import Result, result_of
from wych.metrics.tally import Tally, empty_tally, merged, with_room

_SHARED = ("task", "model", "measure", "classes")  # of a key's summary, which the whole one has instead
_MOST_NOTES = 5


class Totals:
    """Adds up jobs that follow one `policy`. `merge_spellings` is that of their targets."""

    def __init__(self, policy: Policy, merge_spellings: bool) -> None:
        self._policy = policy
        self._what_ran: Figures = {"task": policy.task, "model": "default"}
        self._classes: Classes | None = Classes(merge_spellings)  # None once the keys have too many in all
        self._tally = empty_tally()
        self._labels: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._keys: dict[str, Figures] = {}

    def add(self, key: str, summary: Figures, tally: Tally, notes: Iterable[str] = ()) -> None:
        """Add one job: its summary, the tally behind that, and its notes on the data."""
        labels = [entry["label"] for entry in summary.get("classes", ())]
        self._add_tally(labels, with_room(tally, len(labels)))
        self._labels.update(summary.get("labels", {}))
        self._notes.update(notes)
        self._what_ran["model"] = summary["model"]
        self._keys[key] = {name: summary[name] for name in summary if name not in (*_SHARED, "labels")}

    def absorb(self, other: "Totals") -> None:
        self._add_tally(other._classes.labels if other._classes else None, other._tally)
        self._labels.update(other._labels)
        self._notes.update(other._notes)
        self._keys |= other._keys
        self._what_ran |= other._what_ran

    def _add_tally(self, labels: Sequence[Any] | None, tally: Tally) -> None:
        codes = None
        if labels is not None and self._classes:
            with suppress(DataError):
                codes = self._classes.encode(labels).tolist()
        self._classes = None if codes is None else self._classes
        self._tally = merged(self._tally, tally, codes or [])

    def _class_labels(self) -> list[Any]:
        return self._classes.labels if self._classes else []

    def summary(self) -> Figures:
        """Give the metrics over all rows, with each key's own under `keys`."""
        keys = [{"key": key, **self._keys[key]} for key in sorted(self._keys)]
        summary = self._what_ran | summary_of(self._tally, self._class_labels(), self._policy)
        if self._labels:
            summary["labels"] = {fate: n for fate, n in self._labels.items() if fate != "waiting_limit"}
        common = self._notes.most_common(_MOST_NOTES)
        notes = [f"For {count:,} of {len(keys):,} keys: {note}" for note, count in common]
        return summary | {"notes": notes, "keys": keys}

    def result(self, **fields: Any) -> Result:
        """Make a result, given its `summary`, its `events` and any other `fields`."""
        return result_of(self._tally, self._class_labels(), self._policy, **fields)
