"""The one form in which files, HTTP, Kafka and Python hand records to a job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.columns.frames import as_table
from wych.columns.table import Table
from wych.columns.targets import as_list
from wych.errors import DataError
from wych.job import checks
from wych.kernels.jit import Bools, Floats, Ints

_COLUMNS = ("table", "lines", "labels", "weights", "ids", "times", "label_only", "keys")


class Fields(NamedTuple):
    """What the user's data calls the columns that are no features. Errors name them."""

    id: str | None = None
    weight: str | None = None
    time: str | None = None


_UNNAMED = Fields()


@dataclass(frozen=True, slots=True)
class Batch:
    """Checked records, as `make_batch` builds them. Each is a row, or only the label of another row.

    Every array has shape (n_records,), and is None if no record has that field.

    Attributes
    ----------
    table : Table
        The features.
    lines : ndarray of int
        Where each record stood in `source`, or else its position as the batch was made.
    labels : ndarray of numbers or objects
        As they were given. None or NaN is no label.
    weights : ndarray of float
    ids : ndarray of int
        See `checks.as_ids`.
    times : ndarray of float
        Seconds since 1970. NaN only where `label_only`.
    label_only : ndarray of bool
    keys : ndarray of str
        Which of several jobs each record is for.
    source : str or None
    in_time_order : bool
        Whether a job refuses a record that is over a day older than an earlier one.
    """

    table: Table
    lines: Ints
    labels: NDArray[Any] | None = None
    weights: Floats | None = None
    ids: Ints | None = None
    times: Floats | None = None
    label_only: Bools | None = None
    keys: NDArray[Any] | None = None
    source: str | None = None
    in_time_order: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, where: slice | Ints | Bools) -> "Batch":
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return replace(self, **{name: cells[where] for name, cells in columns.items() if cells is not None})

    @property
    def rows(self) -> Ints:
        """The positions of the records that are rows, and so get an answer."""
        return np.arange(len(self)) if self.label_only is None else np.flatnonzero(~self.label_only)

    def split(self, n_rows: float) -> tuple["Batch", "Batch"]:
        """Cut just after that many rows, from 1 up, or at the end if there are fewer."""
        rows = self.rows
        at = int(rows[int(n_rows) - 1]) + 1 if n_rows <= len(rows) else len(self)
        return self[:at], self[at:]

    def locate(self, error: DataError) -> DataError:
        """Turn an error's position in this batch into its source and line."""
        if error.source is None:
            error.source, error.row = self.source, None if error.row is None else int(self.lines[error.row])
        return error


def make_batch(
    rows: Any,
    labels: Any = None,
    *,
    weights: Any = None,
    ids: Any = None,
    times: Any = None,
    keys: Any = None,
    label_only: Bools | bool | None = None,
    fields: Fields = _UNNAMED,
    lines: Ints | None = None,
    source: str | None = None,
    in_time_order: bool = False,
    starts_stream: bool = False,
    faults: list[DataError] | None = None,
) -> Batch:
    """Check records, given as columns of equal length.

    Parameters
    ----------
    rows : table
        The features, as `as_table` takes them. The column `fields.time` may be among them.
    labels, weights, ids, times, keys : sequence, optional
        A record that is only a label may lack its weight and its time.
    label_only : bool or ndarray of bool, optional
        By default, a record is only a label if it has an id and a label, and no feature but its time.
    fields, lines, source
        What errors say of a record's place.
    in_time_order : bool
        See `Batch`.
    starts_stream : bool
        Refuse a first time such as 20270131, which would be counted as seconds.
    faults : list, optional
        If given, it receives an error for each record with a bad id, weight or time, in order, and
        those records are left out. Otherwise the first such error is raised.

    Examples
    --------
    >>> batch = make_batch([{"amount": 9.5}, {}], [None, "fraud"], ids=[7, "7.0"])
    >>> batch.ids.tolist(), batch.label_only.tolist()
    ([7, 7], [False, True])
    """
    table = as_table(rows)
    given = {"labels": labels, "weights": weights, "ids": ids, "times": times, "keys": keys}
    for what, cells in given.items():
        if cells is not None:
            checks.check_length(what, cells, len(table))
    labels = None if labels is None else _as_array(labels)
    if label_only is None and ids is not None and labels is not None:
        label_only = _are_labels_only(table.without([fields.time]), labels)
    optional = None if label_only is None else np.full(len(table), label_only, np.bool_)
    optional = optional if optional is not None and optional.any() else None
    places = Batch(table, np.arange(len(table)) if lines is None else lines, source=source)
    reader = _Reader(places, optional, collects=faults is not None)
    batch = Batch(
        table,
        places.lines,
        labels=labels,
        ids=reader.read(lambda cells, *_: checks.as_ids(cells), ids, fields.id),
        weights=reader.read(checks.as_weights, weights, fields.weight),
        times=reader.read(_as_first_times if starts_stream else checks.as_times, times, fields.time),
        label_only=optional,
        keys=None if keys is None else _as_array(list(map(checks.as_key, as_list(keys)))),
        source=source,
        in_time_order=in_time_order,
    )
    if faults is None or not reader.faults:
        return batch
    faults += (reader.faults[at] for at in sorted(reader.faults))
    return batch[np.delete(np.arange(len(batch)), list(reader.faults))]


def label_batch(ids: Any, labels: Any, weights: Any = None, times: Any = None, **keywords: Any) -> Batch:
    """Check labels that come without their rows. The keywords are those of `make_batch`."""
    checks.check_list("ids", ids)
    no_features = Table.of_numbers((), np.empty((len(ids), 0)))
    return make_batch(no_features, labels, weights=weights, ids=ids, times=times, label_only=True, **keywords)


class _Reader:
    """Reads the columns of one batch, and notes or raises their faults."""

    def __init__(self, batch: Batch, optional: Bools | None, collects: bool) -> None:
        self._batch, self._optional, self._collects = batch, optional, collects
        self.faults: dict[int, DataError] = {}

    def read(self, convert: Callable[..., Any], cells: Any, name: str | None) -> Any:
        if cells is None:
            return None
        try:
            return convert(cells, len(cells), self._optional)
        except DataError as error:
            if not self._collects:
                raise self._placed(error, error.row, name) from None
        cells = list(as_list(cells))
        for at, cell in enumerate(cells):
            try:
                convert([cell], 1, None if self._optional is None else self._optional[[at]])
            except DataError as error:
                self.faults.setdefault(at, self._placed(error, at, name))
                cells[at] = 0
        return convert(cells, len(cells), self._optional)

    def _placed(self, error: DataError, at: int | None, name: str | None) -> DataError:
        error.row, error.column = at, name
        return self._batch.locate(error)


def _as_first_times(cells: Any, n_records: int, optional: Bools | None) -> Floats:
    checks.check_first_time(cells)
    return checks.as_times(cells, n_records, optional)


def _as_array(cells: Any) -> NDArray[Any]:
    if type(cells) is np.ndarray and cells.ndim == 1:
        return cells
    return np.fromiter(as_list(cells), object, len(cells))


def _are_labels_only(features: Table, labels: NDArray[Any]) -> Bools:
    empty = ~features.has_values()
    empty[empty] = [bool(checks.as_key(label)) for label in labels[empty].tolist()]
    return empty
