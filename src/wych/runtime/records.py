"""The JSON records of a live job: from their fields to a checked batch, and from its answers to replies."""

import reprlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from wych.columns.parsers import parser_for
from wych.columns.table import Table
from wych.errors import DataError, UsageError
from wych.job.batch import Batch, Fields, make_batch
from wych.job.engine import Job
from wych.kernels.jit import Bools
from wych.read.json import JsonRows, Record, has_lost_types
from wych.runtime.startup import used_columns

MAX_LABEL = 256  # characters
FATES = ("learned", "early", "duplicate", "expired")
_LEEWAY = 86_400  # seconds by which a time may lie in the future
_ROWS_TO_KNOW_COLUMNS = 20
_REPORTED_AS = {"joined": "learned", "replaced": "learned", "unknown": "early", "corrected": "duplicate"}

Item = TypeVar("Item")

dump = msgspec.json.Encoder(enc_hook=np.generic.item, decimal_format="number").encode
"""Write JSON, with null for NaN."""


class TaskInDoubt(DataError):
    """The record may be sound, and the command at fault."""


class Received(NamedTuple):
    """Records as they came.

    Attributes
    ----------
    rows
        Decoded, with the fields of `RecordReader.names` as written.
    arrivals
        When each came, in seconds since 1970.
    as_dicts
        Gives the records one by one. Only these tell a null from an absent field.
    """

    rows: JsonRows
    arrivals: Sequence[float]
    as_dicts: Callable[[], Sequence[Record]]


@dataclass
class RecordReader:
    """Knows which field of a stream's records holds what. Every attribute is a JSON value."""

    target: str = "label"
    id: str = "id"
    time: str | None = None
    weight: str | None = None
    sure_of_task: bool = False
    expects_labels: bool = True  # False while no option and no record has spoken of labels
    untyped: bool | None = None  # whether numbers come in quotes, which the first row settles

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.names):
            raise UsageError("--target, --id, --time and --weight must name different fields.")

    @property
    def names(self) -> list[str]:
        return [name for name in (self.target, self.id, self.time, self.weight) if name]

    def labels(self, job: Job, cells: Sequence[Any]) -> list[Any]:
        """Put None for each cell that means "no label"."""
        role = "empty" if job.settings.task == "regression" else "identifier"
        presence = parser_for(role, job.columns.options.missing)
        return [cell if presence[cell] == 0 else None for cell in cells]

    def require_labels(self, job: Job, cells: Sequence[Any], cure: str = "") -> None:
        if None in (labels := self.labels(job, cells)):
            cure = f"{cure} If it has another name, start with --target NAME.".lstrip()
            raise DataError("the label is missing", cure=cure, row=labels.index(None), column=self.target)

    def process(
        self, job: Job, received: Received, *, learns: bool, probabilities: bool | None, explain: int = 0
    ) -> tuple[list[Record | None], list[str | None]]:
        """Add all the records to the job's stream, or raise a `DataError` and add none.

        A row whose id is known is answered, but it is not observed again and counts only for its label.

        Parameters
        ----------
        learns
            Whether the records' labels count.
        probabilities
            Whether replies hold each class's probability. With None, no replies are made.
        explain
            How many reasons each reply gets. With 0, the job's own setting holds.

        Returns
        -------
        replies
            For each record, its answer with the id as it was sent, or None if it is only a label.
        fates
            For each record, what became of its label (one of `FATES`), or None if it has none.
        """
        written, table = received.rows.written, self._features(received.rows)
        labels = self.labels(job, written[self.target]) if learns else [None] * len(table)
        self._check_labels(job, labels)
        batch = make_batch(table, labels, ids=self._ids(job, written[self.id]), fields=self._fields)
        is_row = np.ones(len(batch), np.bool_) if batch.label_only is None else ~batch.label_only
        if learns:
            is_new = is_row if batch.ids is None else is_row & ~np.array(job.knows(batch.ids), np.bool_)
            self._check_features(job, received, table, is_new & [label is not None for label in labels])
        n_reasons = 0 if probabilities is None else explain or None
        outcome = job.process(
            self._weighed_and_timed(job, batch, received), bool(probabilities), live=True, explain=n_reasons
        )
        answers, fates = outcome.answers, [fate and _REPORTED_AS.get(fate, fate) for fate in outcome.fates]
        self.expects_labels = self.expects_labels or any(fates)
        if is_row.any():
            self.untyped = table.untyped
        replies: list[Record | None] = [None] * len(batch)
        if probabilities is None or not is_row.any():
            return replies, fates
        for at, reply in zip(np.flatnonzero(is_row).tolist(), answers.to_arrow().to_pylist(), strict=True):
            replies[at] = reply
            if batch.ids is not None:
                reply["id"] = written[self.id][at]
        return replies, fates

    def predict(self, job: Job, rows: JsonRows, probabilities: bool, explain: int = 0) -> list[Record]:
        """Answer rows that are no part of the stream, and change nothing."""
        explain = explain or job.settings.explain
        answers = job.predict(self._features(rows), probabilities=probabilities, explain=explain)
        return answers.completed(job.settings).to_arrow().to_pylist()

    @property
    def _fields(self) -> Fields:
        return Fields(self.id, self.weight, self.time)

    def _features(self, rows: JsonRows) -> Table:
        """The time stays among them, as its hour may matter."""
        table, untyped = rows.table.without([self.target, self.id, self.weight]), self.untyped
        if untyped is None:
            others = table.without([self.time])
            first = others[np.flatnonzero(others.has_values())[:1]]
            cells = [cell for column in first.columns(range(len(first.names))) for cell in column]
            # The table holds true and false as 1 and 0, which so say nothing of how numbers are written.
            untyped = has_lost_types([{str(c): c for c in cells if c == c and c not in (0, 1)}])
        return replace(table, untyped=untyped)

    def _ids(self, job: Job, cells: list[Any]) -> list[Any] | None:
        if tuple in (types := list(map(type, cells))):
            cure = "Use one word or number."
            raise DataError("the id is a list", cure=cure, row=types.index(tuple), column=self.id)
        return cells if job.settings.label_timeout or cells.count(None) < len(cells) else None

    def _check_labels(self, job: Job, labels: list[Any]) -> None:
        for label in dict.fromkeys(labels) if job.settings.task == "classification" else ():
            if type(label) is str and len(label) > MAX_LABEL:
                cause, cure = f"the label is over {MAX_LABEL} characters", "Shorten it."
                raise DataError(cause, cure=cure, row=labels.index(label), column=self.target)
            number = 0 if self.sure_of_task else parser_for("number", ())[label]
            if number == number and number not in (-1, 0, 1):
                cause = f"the label {reprlib.repr(label)} may be a class or an amount"
                cure = "Start again with --task classification or --task regression."
                raise TaskInDoubt(cause, cure=cure, row=labels.index(label), column=self.target)

    def _check_features(self, job: Job, received: Received, table: Table, learned: Bools) -> None:
        """Refuse to learn a row that has no known feature. It is likely a label whose id has another name."""
        known = used_columns(job) - {self.time}
        suspects = learned & ~table.without(set(table.names) - known).has_values()
        if not suspects.any():
            return
        # In a young or sparse stream, a row may well consist of new columns.
        usual = [
            column["name"]
            for column in job.columns.describe()
            if column["name"] in known and column["rows"] >= max(2 * column["missing"], _ROWS_TO_KNOW_COLUMNS)
        ]
        if not usual:
            suspects &= ~table.has_values()
        records = received.as_dicts() if suspects.any() else ()
        for row, record in compress(enumerate(records), suspects.tolist()):
            if not record.keys() & (known if usual else table.names):
                example = f", such as {usual[0]!r}" if usual else ""
                cause = f"the record has a label, but none of the model's features{example}"
                cure = (
                    f"To label an earlier row, send only its id, in the field {self.id!r}, and the label. "
                    "If that field has another name, start with --id NAME."
                )
                raise DataError(cause, cure=cure, row=row)

    def _weighed_and_timed(self, job: Job, batch: Batch, received: Received) -> Batch:
        """Add the weights and the times, where the job uses them."""
        written, weights, times = received.rows.written, None, None
        if self.weight:
            presence = parser_for("empty", ())
            weights = [cell if presence[cell] == 0 else 1 for cell in written[self.weight]]
        if job.settings.needs_times:
            times = written[self.time] if self.time else np.array(received.arrivals, np.float64)
        batch = make_batch(
            batch.table,
            batch.labels,
            weights=weights,
            ids=batch.ids,
            times=times,
            label_only=False if batch.label_only is None else batch.label_only,
            fields=self._fields,
            starts_stream=not job.n_rows,
        )
        if self.time and batch.times is not None and (ahead := batch.times > time.time() + _LEEWAY).any():
            cure = "Write it as 2027-01-31T14:30:00Z, or in seconds since 1970."  # It would end every wait.
            raise DataError(
                "the time is over a day ahead", cure=cure, row=int(ahead.argmax()), column=self.time
            )
        return batch


def apply_apart(
    items: Sequence[Item], apply: Callable[[Sequence[Item]], None], refuse: Callable[[Item, DataError], None]
) -> None:
    """Apply items in order. Where they are refused, halve them until each fault stands alone."""
    try:
        apply(items)
    except DataError as error:
        if len(items) == 1:
            refuse(items[0], error)
        else:
            apply_apart(items[: len(items) // 2], apply, refuse)
            apply_apart(items[len(items) // 2 :], apply, refuse)
