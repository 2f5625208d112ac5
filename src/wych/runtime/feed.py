"""From a source's batches to the job's records and the columns that are copied to the predictions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wych.columns.targets import as_list
from wych.errors import DataError
from wych.job import checks
from wych.job.answers import Answers
from wych.job.keyed import Records
from wych.kernels.jit import Bools, Ints
from wych.read.reader import BadRow
from wych.read.source import SourceBatch
from wych.runtime.options import Request


class Piece(NamedTuple):
    """Records, and where in their batch they stand."""

    batch: SourceBatch
    positions: Ints
    records: Records

    def take(self, where: slice | Ints) -> "Piece":
        return Piece(self.batch, self.positions[where], self.records.take(where))

    @property
    def lines(self) -> Ints:
        return self.batch.lines[self.positions]

    @property
    def rows(self) -> Ints:
        """The positions in the batch of the records that are rows, and not only labels."""
        return self.positions[self.records.rows_among(np.arange(len(self.positions)))]

    def split(self, n_rows: float) -> tuple["Piece", "Piece"]:
        """Cut just after that many rows."""
        rows, at = self.rows, len(self.positions)
        if n_rows <= len(rows):
            at = int(np.searchsorted(self.positions, rows[int(n_rows) - 1])) + 1
        return self.take(slice(at)), self.take(slice(at, None))

    def locate(self, error: DataError) -> DataError:
        """Turn an error's position among these records into its file and line."""
        if error.source is None:
            error.source, error.row = (
                self.batch.source,
                None if error.row is None else int(self.lines[error.row]),
            )
        return error


def objects(cells: Sequence[Any]) -> Any:
    return np.fromiter(cells, object, len(cells))


def is_given(cells: Any) -> Bools:
    return np.array([cell is not None and cell == cell for cell in cells.tolist()], np.bool_)


def read_keys(column: pa.Array) -> Any:
    return objects(list(map(checks.as_key, column.to_pylist())))


def to_piece(batch: SourceBatch, request: Request) -> tuple[Piece, list[BadRow]]:
    """Split off the columns that are no features. Return the records with a fault in those apart."""
    options, y = request.labels, batch.target
    table = batch.table.without([options.id, options.weight, request.by])  # The time's hour may well matter.
    y = y if y is None or isinstance(y, np.ndarray) else objects(as_list(y))
    ids = label_only = weights = times = None
    faults: dict[int, BadRow] = {}

    def checked(name: str, read: Callable[..., Any], cells: list[Any]) -> Any:
        """Read a column, and if that fails, find every cell at fault."""
        try:
            return read(cells, len(cells), label_only)
        except DataError:
            for at, cell in enumerate(cells):
                try:
                    read([cell], 1, None if label_only is None else label_only[[at]])
                except DataError as error:
                    faults.setdefault(
                        at, BadRow(batch.source, int(batch.lines[at]), error.cause, "", error.cure, name)
                    )
                    cells[at] = 0
            return read(cells, len(cells), label_only)

    if options.id:
        cells = batch.written[options.id].to_pylist()
        ids = objects(checked(options.id, lambda cells, n_rows, _: checks.as_keys(cells, n_rows), cells))
        if y is not None and not (has_values := table.without([options.time]).has_values()).all():
            label_only = ~has_values & is_given(y)
    if options.weight:
        weights = checked(options.weight, checks.as_weights, batch.table.cells(options.weight))
    if options.time:
        times = checked(options.time, checks.as_times, batch.times(options.time))
    keys = read_keys(batch.written[request.by]) if request.by else None
    piece = Piece(batch, np.arange(len(table)), Records(table, y, weights, ids, times, label_only, keys))
    return piece.take(np.delete(piece.positions, list(faults))) if faults else piece, sorted(faults.values())


def prediction_rows(
    answers: Answers, first_row: int, batch: SourceBatch, rows: Ints, copied: Sequence[str]
) -> pa.Table:
    """Number the answers, and put the `copied` input columns before them."""
    answered = answers.to_arrow()
    columns = {"row": pa.array(np.arange(first_row, first_row + len(rows)))}
    for name in copied:
        cells = batch.written[name].take(rows)
        while name in columns or name in answered.column_names:
            name = f"input_{name}"
        columns[name] = cells
    return pa.table(columns | dict(zip(answered.column_names, answered.columns, strict=True)))
