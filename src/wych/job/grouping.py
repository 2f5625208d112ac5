"""Gather batches into rounds, and sort their records by key."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.columns.table import Table
from wych.errors import DataError
from wych.job.batch import Batch
from wych.kernels.jit import Ints

_ROWS_A_KEY = 256  # enough to be worth a call of the key's job, and its unpacking
_ROUND_BYTES = 160_000_000
_OBJECT_BYTES = 64  # for a word, or a record's key and label


def group(keys: Iterable[Any]) -> dict[Any, Ints]:
    """Find the positions of each key, with the keys in order of appearance."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return {key: np.array(found) for key, found in positions.items()}


def pick_rows(table: Table, positions: Ints) -> Table:
    """Take some rows with their own words alone, so that a few rows of a long table are cheap to use."""
    table = table[positions]
    if len(table.words) <= table.codes.size + 1:
        return table
    used, places = np.unique(np.append(table.codes, 0), return_inverse=True)
    codes: Any = places[:-1].astype(np.int32).reshape(table.codes.shape)
    return replace(table, codes=codes, words=[table.words[code] for code in used.tolist()])


def pick_records(batch: Batch, positions: Ints) -> Batch:
    """Do as `pick_rows` does, for a batch."""
    return replace(batch[positions], table=pick_rows(batch.table, positions))


@dataclass
class Round:
    """Batches that are taken together, so that each key's job gets many rows at once."""

    batches: list[Batch] = field(default_factory=list)
    rows: list[slice] = field(default_factory=list)  # each batch's place among the rows
    n_rows: int = 0
    n_bytes: int = 0

    def fits(self, batch: Batch) -> bool:
        """Tell whether a batch has the columns of the others, typed in the same way."""
        return not self.batches or _shape(self.batches[0]) == _shape(batch)

    def add(self, batch: Batch) -> None:
        table, start = batch.table, self.n_rows
        self.n_rows += len(batch.rows)
        self.n_bytes += table.numbers.nbytes + table.codes.nbytes
        self.n_bytes += _OBJECT_BYTES * (len(batch) + len(table.words))
        self.batches.append(batch)
        self.rows.append(slice(start, self.n_rows))

    def is_full(self, n_keys: int) -> bool:
        return self.n_rows >= _ROWS_A_KEY * n_keys or self.n_bytes >= _ROUND_BYTES

    def locate(self, error: DataError) -> DataError:
        """Turn an error's position among all the records into its source and line."""
        for batch in self.batches[:-1]:
            if error.row is None or error.row < len(batch):
                return batch.locate(error)
            error.row -= len(batch)
        return self.batches[-1].locate(error)


def in_rounds(batches: Iterable[Batch], n_keys: int) -> Iterator[Round]:
    """Gather batches into rounds that are long enough for so many keys."""
    filling = Round()
    for batch in batches:
        if not filling.fits(batch):
            yield filling
            filling = Round()
        filling.add(batch)
        if filling.is_full(n_keys):
            yield filling
            filling = Round()
    if filling.batches:
        yield filling


def _shape(batch: Batch) -> tuple[Any, ...]:
    table, arrays = batch.table, _arrays(batch).keys() - {"label_only"}
    return table.names, dict(table.declared), table.untyped, arrays, batch.in_time_order


def concat(batches: Sequence[Batch]) -> Batch:
    """Put the batches of one round end to end."""
    if len(batches) == 1:
        return batches[0]
    if any(batch.label_only is not None for batch in batches):
        batches = [
            replace(batch, label_only=np.zeros(len(batch), np.bool_)) if batch.label_only is None else batch
            for batch in batches
        ]
    arrays = {name: _concat_cells([getattr(one, name) for one in batches]) for name in _arrays(batches[0])}
    return replace(batches[0], table=_concat_tables([batch.table for batch in batches]), **arrays)


def _arrays(batch: Batch) -> dict[str, Any]:
    values = {field.name: getattr(batch, field.name) for field in fields(batch)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _concat_cells(arrays: list[NDArray[Any]]) -> Any:
    """Keep each cell's type, where NumPy would make 1 into 1.0."""
    return np.concatenate(arrays, dtype=object if len({array.dtype for array in arrays}) > 1 else None)


def _concat_tables(tables: Sequence[Table]) -> Table:
    coded = np.unique(np.concatenate([table.coded for table in tables]))
    blocks, words = [], tables[0].words[:1]
    for table in tables:
        codes = np.zeros((len(table), len(coded)), np.int32)
        codes[:, np.searchsorted(coded, table.coded)] = np.where(table.codes, table.codes + len(words) - 1, 0)
        blocks.append(codes)
        words += table.words[1:]
    numbers = np.concatenate([table.numbers for table in tables])
    return replace(tables[0], numbers=numbers, coded=coded, codes=np.concatenate(blocks), words=words)
