"""From a source's batches to the job's records and the columns that are copied to the predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wych.columns.targets import as_list
from wych.errors import DataError, UsageError
from wych.job import checks
from wych.job.keyed import Records
from wych.kernels.jit import Ints
from wych.read.source import Batch
from wych.run.options import Request


class Piece(NamedTuple):
    """Records, and where in their batch they stand."""

    batch: Batch
    positions: Ints
    records: Records
    keys: Any  # with --by, each record's key

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, where: slice) -> "Piece":
        keys = None if self.keys is None else self.keys[where]
        return Piece(self.batch, self.positions[where], self.records.take(where), keys)

    @property
    def rows(self) -> Ints:
        """The positions in the batch of the records that are rows."""
        label_only = self.records.label_only
        return self.positions if label_only is None else self.positions[~label_only]

    def split(self, n_rows: int) -> tuple["Piece", "Piece"]:
        """Cut just after that many rows."""
        rows = self.rows
        at = len(self) if n_rows > len(rows) else int(np.searchsorted(self.positions, rows[n_rows - 1])) + 1
        return self.take(slice(at)), self.take(slice(at, None))

    def locate(self, error: DataError) -> DataError:
        """Turn an error's position among these records into its file and line."""
        error.source = self.batch.source
        error.row = None if error.row is None else int(self.batch.lines[self.positions[error.row]])
        return error


def objects(cells: Sequence[Any]) -> Any:
    return np.fromiter(cells, object, len(cells))


def read_keys(column: pa.Array) -> Any:
    return objects(
        [cell.strip() if type(cell) is str else checks.as_key(cell) for cell in column.to_pylist()]
    )


def to_piece(batch: Batch, request: Request, has_target: bool) -> tuple[Piece, list[DataError]]:
    """Split off the columns that are no features. Also return the faults in them, whose records are left out."""
    options, n_records = request.labels, len(batch.table)
    # The time stays: its hour and weekday may well matter.
    table = batch.table.without([options.id, options.weight, request.by])
    y = batch.target if has_target else None
    if y is not None and not isinstance(y, np.ndarray):
        y = objects(as_list(y))
    ids = label_only = weights = times = None
    faults: dict[int, DataError] = {}

    def checked(name: str, read: Any, cells: list[Any], stand_in: Any) -> Any:
        """Read a column, and if that fails, find every cell at fault."""
        try:
            return read(cells, n_records, label_only)
        except DataError:
            for position, cell in enumerate(cells):
                try:
                    read([cell], 1, None if label_only is None else label_only[[position]])
                except DataError as error:
                    error.source, error.row, error.column = batch.source, int(batch.lines[position]), name
                    faults.setdefault(position, error)
                    cells[position] = stand_in
            return read(cells, n_records, label_only)

    if options.id:
        cells = batch.written[options.id].to_pylist()
        ids = objects(checked(options.id, lambda cells, n, _: checks.as_keys(cells, n), cells, "?"))
        if y is not None and not (has_values := table.without([options.time]).has_values()).all():
            label_only = ~has_values & np.array(
                [label is not None and label == label for label in y.tolist()]
            )
    if options.weight:
        weights = checked(options.weight, checks.as_weights, batch.table.cells(options.weight), 0)
    if options.time:
        times = checked(options.time, checks.as_times, batch.table.cells(options.time), 0)
    keys = read_keys(batch.written[request.by]) if request.by else None
    records, positions = Records(table, y, weights, ids, times, label_only), np.arange(n_records)
    if faults:
        positions = np.delete(positions, list(faults))
        records, keys = records.take(positions), None if keys is None else keys[positions]
    return Piece(batch, positions, records, keys), [faults[position] for position in sorted(faults)]


def with_inputs(answers: pa.Table, first_row: int, written: dict[str, pa.Array], rows: Ints) -> pa.Table:
    """Make the rows of a predictions file."""
    columns = {"row": pa.array(np.arange(first_row, first_row + len(rows)))}
    taken = {"row", *answers.column_names}
    for name, cells in written.items():
        while name in taken:
            name = f"input_{name}"
        taken.add(name)
        columns[name] = cells.take(rows)
    return pa.table(columns | dict(zip(answers.column_names, answers.columns, strict=True)))


def copied_names(keep: Sequence[str], *others: str | None) -> list[str]:
    """List the columns that the predictions carry."""
    names = [name.strip() for listed in keep for name in listed.split(",")]
    if not all(names):
        raise UsageError("--keep has an empty name. Separate names by single commas.")
    return list(dict.fromkeys(name for name in (*others, *names) if name))
