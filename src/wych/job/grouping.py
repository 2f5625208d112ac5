"""Join batches, and sort their records by key."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.columns.table import Table
from wych.job.batch import Batch
from wych.kernels.jit import Ints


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


def can_concat(first: Batch, second: Batch) -> bool:
    """Tell whether two batches have the same columns, typed in the same way."""

    def shape(batch: Batch) -> tuple[Any, ...]:
        table, arrays = batch.table, _arrays(batch).keys() - {"label_only"}
        return table.names, dict(table.declared), table.untyped, arrays, batch.in_time_order

    return shape(first) == shape(second)


def concat(batches: Sequence[Batch]) -> Batch:
    """Put batches end to end. Each pair must pass `can_concat`."""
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
