"""From records to the job, and from the job to answers."""

import reprlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from wych.columns.table import Table
from wych.columns.values import Reader, reader
from wych.errors import DataError, UsageError
from wych.job import checks
from wych.job.answers import Answers
from wych.job.engine import Job
from wych.kernels.jit import Bools, Floats
from wych.read.jsonl import has_lost_types
from wych.runtime.alike import parse_alike
from wych.runtime.wire import to_table

MAX_TEXT = 256  # characters of an id or a label
FATES = ("learned", "early", "duplicate", "expired")
_LEEWAY = 86_400  # seconds by which a time may lie in the future
# Where a label leaves its id, and its own fate, by where that id stood.
_AFTER_LABEL = {
    None: ("early", "early"),
    "waiting": ("labelled", "learned"),
    "early": ("early", "duplicate"),
    "labelled": ("labelled", "duplicate"),
    "expired": ("expired", "expired"),
}


class TaskInDoubt(DataError):
    """The record may be sound, and the command at fault."""


class Records(NamedTuple):
    """Records taken apart into columns of equal length. None stands for an absent field."""

    rows: list[dict[str, Any]] | Table
    ids: list[Any]
    labels: list[Any]
    weights: list[Any]
    times: list[Any]

    @property
    def has_ids(self) -> bool:
        return self.ids.count(None) < len(self.ids)

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        """Put several end to end, which cannot be done once their rows are tables."""
        if len(parts) == 1:
            return parts[0]
        return cls._make(list(chain.from_iterable(column)) for column in zip(*parts, strict=True))


class Outcome(NamedTuple):
    """What became of each record."""

    fates: list[str | None]  # of its label, if it has one
    is_row: Bools
    answers: Answers  # one for each row
    ids: list[Any] | None

    def replies(self) -> list[dict[str, Any]]:
        """Give each row's answer as a record, with the id as it was sent."""
        replies = self.answers.to_arrow().to_pylist() if self.is_row.any() else []
        for reply, name in zip(replies, compress(self.ids or (), self.is_row.tolist()), strict=False):
            reply["id"] = name
        return replies


@dataclass
class Form:
    """How this stream's records are read. Every field is a JSON value."""

    target: str = "label"
    id: str = "id"
    time: str | None = None
    weight: str | None = None
    sure_of_task: bool = False
    untyped: bool | None = None  # whether numbers come in quotes, which the first row settles

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.names):
            raise UsageError("--target, --id, --time and --weight must name different fields.")

    @property
    def names(self) -> list[str]:
        return [name for name in (self.target, self.id, self.time, self.weight) if name]

    @staticmethod
    def presence(job: Job) -> Reader:
        """Map a cell to 0 if it holds a label, and else to NaN."""
        role = "empty" if job.settings.task == "regression" else "identifier"
        return reader(role, job.columns.options.missing)

    def take_apart(self, job: Job, rows: list[dict[str, Any]]) -> Records:
        """Move the fields that are no features out of `rows`. The time stays, as its hour may matter."""

        def cells(name: str) -> list[Any]:
            take = dict.get if name == self.time else dict.pop
            return [take(row, name, None) for row in rows]

        return self._records(job, rows, cells)

    def read_alike(self, job: Job, data: bytes, sample: Any = None) -> Records | None:
        """Take the quick way, if this is a long list of records that look alike."""
        apart = self.id, self.target, self.weight
        if self.untyped is None or not (parsed := parse_alike(data, self.names, apart, sample)):
            return None
        table, written = parsed
        return self._records(job, table, written.__getitem__)

    def _records(self, job: Job, rows: Any, cells: Callable[[str], list[Any]]) -> Records:
        presence, absent = self.presence(job), [None] * len(rows)
        labels = [label if presence[label] == 0 else None for label in cells(self.target)]
        weights, times = (cells(name) if name else absent for name in (self.weight, self.time))
        return Records(rows, cells(self.id), labels, weights, times)

    def stamped(self, records: Records, arrivals: list[float]) -> Records:
        """Give records their times of arrival, unless a field holds their time."""
        return records if self.time else records._replace(times=arrivals)

    def play(self, job: Job, records: Records, probabilities: bool | None) -> Outcome:
        """Apply all the records or none. With `probabilities` None, no one will read the answers.

        A row whose id is known is not observed again, and counts only for its label.
        """
        table, labels = self._table(records), records.labels
        self._check_labels(job, labels)
        fates: list[str | None] = [None if label is None else "learned" for label in labels]
        keys, is_row, is_new = None, np.ones(len(table), np.bool_), np.ones(len(table), np.bool_)
        if records.has_ids or job.settings.needs_times:
            keys = self._keys(records.ids)
            is_row = table.without([self.time]).has_values() | [label is None for label in labels]
            is_new = _sort_out(job, keys, is_row, fates)
        repeated, shares = is_row & ~is_new, bool(probabilities)
        weights = _weights(records.weights, repeated) if self.weight else None
        if self.time and job.settings.needs_times and not job.n_rows:
            checks.check_first_time(records.times)
        times = self._times(records.times, is_new) if job.settings.needs_times else None
        answers = job.replay(table, labels, weights, keys, times, probabilities=shares, label_only=~is_new)
        if is_row.any():
            self.untyped = table.untyped
        if probabilities is not None and repeated.any():
            again = job.predict(table[repeated], probabilities=shares).unwatched()
            answers = Answers.gathered([answers, again], [np.flatnonzero(is_new), np.flatnonzero(repeated)])
        return Outcome(fates, is_row, answers, records.ids if keys else None)

    def peek(self, job: Job, records: Records, probabilities: bool) -> list[dict[str, Any]]:
        """Answer rows, and change nothing."""
        answers = job.predict(self._table(records), probabilities=probabilities)
        return answers.unwatched().to_arrow().to_pylist()

    def _table(self, records: Records) -> Table:
        rows, untyped = records.rows, self.untyped
        if isinstance(rows, Table):
            return replace(rows, untyped=bool(untyped))
        if untyped is None:
            untyped = has_lost_types([next((row for row in rows if row.keys() - {self.time}), {})])
        return replace(to_table(rows), untyped=untyped)

    def _check_labels(self, job: Job, labels: list[Any]) -> None:
        for label in dict.fromkeys(labels) if job.settings.task == "classification" else ():
            if type(label) is str and len(label) > MAX_TEXT:
                cause, cure = f"the label is over {MAX_TEXT} characters", "Shorten it."
                raise DataError(cause, cure=cure, row=labels.index(label), column=self.target)
            number = 0 if self.sure_of_task else reader("number", ())[label]
            if number == number and number not in (-1, 0, 1):
                cause = f"the label {reprlib.repr(label)} may be a class or an amount"
                cure = "Start again with --task classification or --task regression."
                raise TaskInDoubt(cause, cure=cure, row=labels.index(label), column=self.target)

    def _keys(self, ids: list[Any]) -> list[str]:
        try:
            keys = checks.as_keys(ids)
        except DataError as error:
            error.column = self.id
            raise
        if len(longest := max(keys, key=len)) > MAX_TEXT:
            cause = f"the id is over {MAX_TEXT} characters"
            raise DataError(cause, cure="Shorten it.", row=keys.index(longest), column=self.id)
        return keys

    def _times(self, cells: list[Any], is_new: Bools) -> Floats:
        if not self.time:
            return np.array(cells, np.float64)
        times = checks.as_times(cells, len(cells), ~is_new)
        for row in np.flatnonzero(times > time.time() + _LEEWAY)[:1].tolist():  # It would end every wait.
            cure = "Write it as 2027-01-31T14:30:00Z, or in seconds since 1970."
            raise DataError("the time is over a day ahead", cure=cure, row=row, column=self.time)
        return times


def _weights(cells: list[Any], repeated: Bools) -> Floats:
    weights = checks.as_weights(cells, len(cells), optional=np.ones(len(cells), np.bool_))
    weights[repeated] = 1  # The waiting row has its weight already.
    return weights


def _sort_out(job: Job, keys: list[str], is_row: Bools, fates: list[str | None]) -> Bools:
    """Tell the new rows, and correct the fates of the labels that do not come with one."""
    standings = dict(zip(keys, job.standings(keys), strict=True))
    if is_row.all() and len(standings) == len(keys) and not any(standings.values()):
        return is_row
    is_new = is_row.tolist()
    for at, key in enumerate(keys):
        is_new[at] = is_new[at] and standings[key] in (None, "early")
        if is_new[at]:
            standings[key] = "labelled" if standings[key] else "waiting"
        if fates[at]:
            standings[key], fates[at] = _AFTER_LABEL[standings[key]]
    return np.array(is_new)
