"""Arrays, frames and records as a `Table`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set, Sized
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wych.columns.cells import VECTOR_FIELDS, check_width, column_name, flatten, largest
from wych.columns.notation import Notation
from wych.columns.quantities import EXACT
from wych.columns.table import Table
from wych.errors import DataError

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NUMBERS = {
    pa.type_for_alias(name).id for name in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "float", "double")
}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_STRINGS = {pa.string().id, pa.large_string().id, pa.string_view().id}


def as_table(X: Any) -> Table:
    """Take a NumPy or SciPy array, a pandas, Polars or Arrow frame, rows, dicts, or a dict of columns.

    The table may share memory with `X`, and never changes it.

    >>> as_table([{"a": 1, "b": {"c": "red"}}, {"a": 2.5}]).cells("b.c")
    ['red', None]
    """
    if isinstance(X, Table):
        return X
    if isinstance(X, np.ndarray):
        return _of_array(X)
    if hasattr(X, "iloc") and X.ndim == 2:
        return _of_pandas(X)
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", "??")) == 2:
        return of_arrow(pa.table(X))
    if hasattr(X, "collect"):
        raise DataError(f"a {type(X).__name__} holds no rows yet", cure="Call its collect() first.")
    if isinstance(X, Mapping):
        if not all(isinstance(column, Sized) and not isinstance(column, str) for column in X.values()):
            raise DataError("a dict must map names to columns", cure="Pass rows as a list of dicts.")
        if len({len(column) for column in X.values()}) > 1:
            raise DataError("the columns differ in length", cure="Fill the gaps with None.")
        return as_table([dict(zip(X, row, strict=True)) for row in zip(*X.values(), strict=True)])
    if isinstance(X, Sequence):
        if all(isinstance(row, Mapping) for row in X):
            return of_records([flatten(row) for row in X])
        return _of_array(np.array(X, object))
    return _of_array(X.toarray() if hasattr(X, "toarray") else np.asarray(X))


def of_records(records: Sequence[Mapping[str, Any]]) -> Table:
    """Hold flat dicts, whose keys may differ."""
    shapes = dict.fromkeys(map(tuple, records))
    names = tuple(dict.fromkeys(chain.from_iterable(shapes)))
    check_width(len(names))
    rows = (record.values() if len(shapes) == 1 else map(record.get, names) for record in records)
    cells = list(chain.from_iterable(rows))
    return Table.of_cells(names, cells, len(records))


def of_arrow(table: pa.Table) -> Table:
    """Hold an Arrow table. Structs, maps and lists of numbers give a column for each of their parts."""
    table = flat_arrow(table)
    kinds = table.schema.types
    names = distinct_names(table.column_names)
    groups = defaultdict(list)
    for at, kind in enumerate(kinds):
        groups["numbers" if kind.id in _NUMBERS else "strings" if kind.id in _STRINGS else ""].append(at)
    parts = [_of_column(names[at], table.column(at)) for at in groups[""]]
    if strings := groups["strings"]:
        parts.append(of_strings(tuple(names[at] for at in strings), table.select(strings).columns))
    if (numeric := groups["numbers"]) and len(table):
        block = table.select(numeric).combine_chunks().to_batches()[0]
        numbers = block.to_tensor(null_to_nan=True, row_major=False).to_numpy().astype(np.float64, copy=False)
        parts.append(Table.of_numbers(tuple(names[at] for at in numeric), numbers))
        # Join places later parts over earlier ones, so long integers keep their digits.
        rounded = [numeric[at] for at in _too_long(numbers) if kinds[numeric[at]] == pa.int64()]
        parts += [Table.of_cells((names[at],), table.column(at).to_pylist(), len(table)) for at in rounded]
    spread = {names[at]: part.names for at, part in zip(groups[""], parts, strict=False)}  # Lists widen.
    order = dict.fromkeys(inner for name in names for inner in spread.get(name, (name,)))
    return Table.join(order, parts, len(table))


def of_strings(names: tuple[str, ...], columns: Sequence[pa.ChunkedArray]) -> Table:
    """Code text columns against one dictionary, in one pass."""
    chunks = [chunk for column in columns for chunk in column.chunks]
    if {chunk.type for chunk in chunks} != {pa.string()}:
        chunks = [chunk.cast(pa.large_string()) for chunk in chunks] or [pa.array([], pa.string())]
    coded = pa.concat_arrays(chunks).dictionary_encode()
    codes = (coded.indices.fill_null(-1).to_numpy() + 1).reshape(len(names), -1).T
    words = [None, *coded.dictionary.to_pylist()]
    return Table(names, np.full(codes.shape, np.nan, order="F"), np.arange(len(names)), codes, words)


def flat_arrow(table: pa.Table) -> pa.Table:
    """Give the fields of structs dotted names. Spark ML's vectors stay whole."""
    while any(map(_is_record, table.schema.types)):
        names, columns = [], []
        for name, column in zip(table.column_names, table.columns, strict=True):
            part = pa.table([column], [name])
            part = part.flatten() if _is_record(column.type) else part
            names += part.column_names
            columns += part.columns
        table = pa.table(columns, names) if columns else table.select([])
    return table


def _is_record(kind: pa.DataType) -> bool:
    return type(kind) is pa.StructType and set(kind.names) != VECTOR_FIELDS


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """Number repeated names as pandas does, and name the unnamed by position.

    >>> distinct_names(["a", "", "a", "a.1"])
    ('a', 'x1', 'a.2', 'a.1')
    """
    taken = set(names)
    if len(taken) == len(names) and "" not in taken:
        return tuple(names)
    used: dict[str, None] = {}
    repeats: dict[str, int] = defaultdict(int)
    for at, given in enumerate(names):
        name = stem = given or column_name(at)
        while name in used or (name != given and name in taken):
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        used[name] = None
    return tuple(used)


def _of_column(name: str, column: pa.ChunkedArray) -> Table:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return replace(_of_dictionary(name, column), declared={name: "category"})
    if pa.types.is_nested(kind):
        return _of_nested(name, column)
    if pa.types.is_date(kind):
        column, kind = column.cast(pa.timestamp("ms")), pa.timestamp("ms")
    if pa.types.is_temporal(kind):
        ticks = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).to_numpy()
        seconds = Table.of_numbers((name,), (ticks / _PER_SECOND[kind.unit])[:, None])
        if pa.types.is_duration(kind):
            return replace(seconds, notations={name: Notation(units=("s",))})
        notation = Notation(zone=getattr(kind, "tz", None) or "")
        return replace(seconds, declared={name: "time"}, notations={name: notation})
    if pa.types.is_boolean(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        return Table.of_numbers((name,), column.cast(pa.float64()).to_numpy()[:, None])
    return Table.of_cells((name,), column.to_pylist(), len(column))


def _of_dictionary(name: str, column: pa.ChunkedArray) -> Table:
    """Take the words that are in use without decoding the column, in which a long one may repeat."""
    if column.type.value_type.id not in _STRINGS:
        return of_arrow(pa.table({name: column.cast(column.type.value_type)}))
    words: list[Any] = [None]
    codes = [np.empty(0, np.int32)]
    for chunk in column.chunks:
        used = chunk.indices.dictionary_encode()
        dictionary = chunk.dictionary
        if dictionary.type == pa.string_view():  # Arrow cannot take from these.
            dictionary = dictionary.cast(pa.large_string())
        found = dictionary.take(used.dictionary)
        places = np.arange(len(words), len(words) + len(found)) * found.is_valid().to_numpy(False)
        codes.append(np.append(places, 0).astype(np.int32)[used.indices.fill_null(-1).to_numpy()])
        words += found.to_pylist()
    return Table(
        (name,), np.full((len(column), 1), np.nan), np.arange(1), np.concatenate(codes)[:, None], words
    )


def _of_nested(name: str, column: pa.ChunkedArray) -> Table:
    kind = column.type
    if isinstance(kind, _LISTS) and not isinstance(kind, pa.MapType) and kind.value_type.id in _NUMBERS:
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        items = pc.list_flatten(column).to_numpy()
        if largest(items) < EXACT:
            check_width(width := int(lengths.max(initial=0)))
            numbers = np.full((len(column), width), np.nan)
            numbers[np.arange(width) < lengths[:, None]] = items
            return Table.of_numbers(tuple(f"{name}.{at}" for at in range(width)), numbers)
    cells = column.to_pylist()
    if isinstance(kind, pa.MapType):  # Of a key that comes twice, the last stands.
        cells = [cell and dict(cell) for cell in cells]
    return of_records([flatten({name: cell}) if cell is not None else {} for cell in cells])


def _of_pandas(frame: Any) -> Table:
    names = distinct_names([column_name(key) for key in frame.columns.tolist()])
    kinds = frame.dtypes.tolist()
    numeric = [at for at, kind in enumerate(kinds) if isinstance(kind, np.dtype) and kind.kind in "fiub"]
    numbers = (frame if len(numeric) == len(names) else frame.take(numeric, axis=1)).to_numpy(np.float64)
    parts = [Table.of_numbers(tuple(names[at] for at in numeric), numbers)]
    rounded = {numeric[at] for at in _too_long(numbers)}
    typed = {}
    for at in sorted(set(range(len(names))).difference(numeric) | rounded):
        name, series = names[at], frame.iloc[:, at]
        if str(getattr(series.dtype, "categories", series).dtype).startswith(("interval", "period")):
            series = series.astype(str).where(series.notna())  # Text, as such a cell is in a dict.
        if (array := _as_arrow(series)) is not None:
            typed[name] = array
        else:
            parts.append(of_records([flatten({name: cell}) for cell in series.tolist()]))
    parts += [of_arrow(pa.table(typed))] if typed else []
    found = dict.fromkeys(name for part in parts for name in part.names)
    return Table.join({name: None for name in names if name in found} | found, parts, len(frame))


def _as_arrow(series: Any) -> pa.Array | None:
    """None for mixed or sparse cells, and where Arrow would give times one zone or sets an order."""
    try:
        array = pa.array(series)
    except (pa.ArrowException, TypeError, OverflowError):
        return None
    has_sets = pa.types.is_list(array.type) and any(isinstance(cell, Set) for cell in series)
    return None if has_sets or (series.dtype == object and getattr(array.type, "tz", None)) else array


def _of_array(array: NDArray[Any]) -> Table:
    if array.dtype.names:
        return as_table({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise DataError(
            f"expected rows of equal length, got an array of shape {array.shape}",
            cure="Reshape your data with reshape(-1, 1) for one column, or reshape(1, -1) for one row.",
        )
    names = _positions(array.shape[1])
    if np.ma.isMaskedArray(array):
        return Table.of_cells(names, array.ravel().tolist(), len(array))
    if array.dtype.kind in "fb" or (array.dtype.kind in "iu" and not len(_too_long(array))):
        return Table.of_numbers(names, np.asarray(array, np.float64))
    return Table.of_cells(names, list(array.flat), len(array))


@lru_cache(maxsize=16)
def _positions(n_columns: int) -> tuple[str, ...]:
    check_width(n_columns)
    return tuple(map(column_name, range(n_columns)))


def _too_long(numbers: NDArray[Any]) -> NDArray[np.intp]:
    """The columns in which a float may have rounded a whole number."""
    if largest(numbers) < EXACT:
        return np.empty(0, np.intp)
    return np.flatnonzero(np.fmax.reduce(np.abs(numbers), axis=0, initial=0) >= EXACT)
