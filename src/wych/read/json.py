"""JSON objects as tables, for files, HTTP and Kafka.

There are two paths. Arrow reads many objects whose keys and types a sample has shown. The json module
reads few objects and all surprises, and says what is wrong with them.
"""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import json as arrow_json

from wych.columns.cells import MAX_DEPTH, flatten, largest
from wych.columns.frames import flat_arrow, of_arrow, of_records
from wych.columns.quantities import EXACT, parse_number
from wych.columns.table import Table
from wych.errors import DataError
from wych.read.limits import MAX_BATCH_CELLS, flat_width

Record = dict[str, Any]

_FEW_LINES = 64  # Fewer are quicker without Arrow.
_FEW_BYTES = 16_000
_SAMPLE = 16  # objects
_SMALLER = "Send smaller batches."
_BETWEEN = re.compile(r"\s*[\[,]\s*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SCALAR_TYPES = {
    frozenset(): pa.null(),
    frozenset({str}): pa.string(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


class JsonRows(NamedTuple):
    """Decoded objects.

    Attributes
    ----------
    table
        A row for each object, and a column for each key. Nested values have dotted names.
    written
        For each key that was asked for, its value in each object, or None. Values keep their JSON
        types, but a whole number among fractions may come as a float.
    errors
        One for each line that holds no object, and so has no row. Its `row` is the line's index.
    schema
        The types seen so far. Passing it with the next lines spares a sample, and keeps rare keys known.
    """

    table: Table
    written: dict[str, list[Any]]
    errors: Sequence[DataError] = ()
    schema: pa.Schema | None = None

    @property
    def n_read(self) -> int:
        return len(self.table) + len(self.errors)


def decode_lines(
    lines: Sequence[bytes], written: Collection[str] = (), schema: pa.Schema | None = None
) -> JsonRows:
    """Decode lines or messages that each hold one object.

    It stops early where rows times keys would pass `MAX_BATCH_CELLS`: go on from `n_read`.

    >>> rows = decode_lines([b'{"id": 7, "user": {"age": 31}}', b"[]"], written=["id"])
    >>> rows.table.names, rows.written, str(rows.errors[0])
    (('id', 'user.age'), {'id': [7]}, 'row 1: this is not one JSON object.')
    """
    # With braces at both ends of each line, as many objects as lines means one object a line.
    if len(lines) >= _FEW_LINES and all(line[:1] == b"{" and line[-1:] == b"}" for line in lines):
        if schema is None:
            with suppress(DataError):
                sample = [_load_object(line)[0] for line in lines[:: len(lines) // _SAMPLE]]
                schema = _schema_of(sample, written)
        if schema and _width(schema) * len(lines) <= MAX_BATCH_CELLS:
            cells = _read_with_arrow(b"\n".join(lines), schema)
            if cells and len(cells) == len(lines) and (rows := _of_arrow(cells, written)):
                return rows._replace(schema=schema)
        else:
            schema = None
    objects, records, errors, keys = [], list[Record](), [], set[str]()
    for at, line in enumerate(lines):
        try:
            loaded, record = _load_object(line)
        except DataError as error:
            error.row = at
            errors.append(error)
            continue
        keys.update(record)
        if records and (len(records) + 1) * len(keys) > MAX_BATCH_CELLS:
            break
        objects.append(loaded)
        records.append(record)
    if len(lines) >= _FEW_LINES:
        schema = _schema_of(objects, written, schema)
    return _of_records(records, written)._replace(errors=errors, schema=schema)


def decode_list(data: bytes, written: Collection[str] = ()) -> JsonRows:
    """Decode a list of objects, or one object. The first fault is raised, with its index as `row`.

    >>> decode_list(b'[{"a": 1}, {"a": 2.5, "b": "x"}]').table.cells("b")
    [None, 'x']
    """
    schema = _schema_of(_first_objects(data), written) if len(data) >= _FEW_BYTES else None
    if schema and _width(schema) * data.count(b"{") <= MAX_BATCH_CELLS:
        listed = _read_with_arrow(b'{"":%b}' % data, pa.schema({"": pa.list_(pa.struct(schema))}))
        objects = listed[0].chunk(0).flatten() if listed and len(listed) == 1 else None
        if objects and not objects.null_count and (rows := _of_arrow(pa.table(objects), written)):
            return rows
    loaded = load_records(data)
    return tabulate([loaded] if isinstance(loaded, dict) else loaded, written)


def load_record(data: bytes) -> Record:
    """Read one object on the plain path, and give its nested values dotted names."""
    return _load_object(data)[1]


def load_records(data: bytes) -> Record | list[Record]:
    """Like `load_record`, but also for a list of objects."""
    if len(data) > MAX_BATCH_CELLS and data.count(b",") > MAX_BATCH_CELLS:
        raise DataError(f"there are over {MAX_BATCH_CELLS:,} values", cure=_SMALLER)
    loaded = _load(data)
    if type(loaded) is dict:
        return flatten(loaded)
    if type(loaded) is not list:
        raise DataError("this is not a JSON object", cure="Send an object or a list of objects.")
    for row, record in enumerate(loaded):
        try:
            if type(record) is not dict:
                raise DataError("this is not a JSON object", cure='Name the values, as in {"amount": 12}.')
            loaded[row] = flatten(record)
        except DataError as error:
            error.row = row
            raise
    return loaded


def tabulate(records: Sequence[Record], written: Collection[str] = ()) -> JsonRows:
    """Put loaded records in a table, unless rows times keys pass `MAX_BATCH_CELLS`."""
    if len(records) * len(set().union(*records)) > MAX_BATCH_CELLS:
        raise DataError(f"the rows times their distinct fields are over {MAX_BATCH_CELLS:,}", cure=_SMALLER)
    return _of_records(records, written)


def has_lost_types(records: Sequence[Record]) -> bool:
    """Spot an export that writes no numbers, but fractions in quotes."""
    cells = [cell for record in records for cell in record.values()]
    if any(type(cell) in (int, float) for cell in cells):
        return False
    return any(type(cell) is str and (parse_number(cell) or 0) % 1 > 0 for cell in cells)


def to_array(cells: list[Any]) -> pa.Array:
    """Keep JSON values' type where they share one that Arrow has, and else write them as text."""
    if _types_among(cells) == {tuple}:
        return pa.array(cells, pa.list_(pa.string()))
    try:
        return pa.array(cells, _SCALAR_TYPES[_types_among(cells)])
    except (KeyError, OverflowError, ValueError):
        texts = [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
        return pa.array(texts, pa.string())


def _load(data: bytes) -> Any:
    try:
        text = data.decode().removeprefix("\ufeff")
        loaded = json.loads(text)
        if "\\u" in text and _SURROGATE.search(text):  # Half of a pair, as in a cut emoji, becomes "?".
            return json.loads(json.dumps(loaded, ensure_ascii=False).encode(errors="replace"))
        return loaded
    except json.JSONDecodeError as error:
        cause = f"this is not JSON: {error.msg.lower().removesuffix(' at')} at character {error.pos + 1}"
    except UnicodeDecodeError:
        cause = "this is not JSON, as it is not UTF-8 text"
    except ValueError:
        cause = "a number is too long"
    except RecursionError:
        cause = f"values are nested more than {MAX_DEPTH} deep"
    raise DataError(cause)


def _load_object(data: bytes) -> tuple[Record, Record]:
    """Give the object as it is nested, and flat."""
    if type(loaded := _load(data)) is not dict:
        raise DataError("this is not one JSON object")
    return loaded, flatten(loaded) if b"[" in data or data.find(b"{", 1) > 0 else loaded


def _of_records(records: Sequence[Record], written: Collection[str]) -> JsonRows:
    return JsonRows(of_records(records), {name: [record.get(name) for record in records] for name in written})


def _first_objects(data: bytes) -> list[Record]:
    """A sample from the start of a list."""
    text, at = data[: max(_FEW_BYTES, len(data) // 20)].decode(errors="replace"), 0
    objects: list[Record] = []
    with suppress(ValueError, RecursionError):  # where the text was cut
        while len(objects) < 4 * _SAMPLE and (gap := _BETWEEN.match(text, at)):
            start, at = gap.end(), json.JSONDecoder().raw_decode(text, gap.end())[1]
            objects.append(_load_object(text[start:at].encode())[0])
    return objects


def _types_among(cells: Sequence[Any]) -> frozenset[type]:
    return frozenset(map(type, cells)) - {type(None)}


def _schema_of(
    objects: Sequence[Record], written: Collection[str], known: pa.Schema | None = None
) -> pa.Schema | None:
    """The types in these objects and in `known`, or None where a key holds a mixture."""
    try:
        schema = pa.schema(_fields_of(objects, "", written))
        return pa.unify_schemas([known, schema], promote_options="permissive") if known else schema
    except (KeyError, pa.ArrowException):
        return None


def _fields_of(objects: Sequence[Record], prefix: str, written: Collection[str]) -> list[pa.Field]:
    columns: dict[str, list[Any]] = {}
    for key, cell in chain.from_iterable(map(dict.items, objects)):
        columns.setdefault(key, []).append(cell)
    return [pa.field(key, _type_of(cells, prefix + key, written)) for key, cells in columns.items()]


def _type_of(cells: list[Any], name: str, written: Collection[str]) -> pa.DataType:
    """Raises KeyError for a mixture."""
    types = _types_among(cells)
    if types == {dict}:
        return pa.struct(_fields_of(list(filter(None, cells)), f"{name}.", written))
    if name in written:
        return _SCALAR_TYPES[types]
    if types == {list}:
        items = _types_among(list(chain.from_iterable(filter(None, cells))))
        return pa.list_(pa.float64() if items == {int} else _SCALAR_TYPES[items])
    if types == {int} and all(abs(cell or 0) < 1e12 for cell in cells):
        return pa.float64()  # A fraction may come, and should not be a surprise.
    return _SCALAR_TYPES[types]


def _width(fields: pa.Schema | pa.StructType) -> int:
    return sum(1 + (_width(field.type) if pa.types.is_struct(field.type) else 0) for field in fields)


def _read_with_arrow(data: bytes, schema: pa.Schema) -> pa.Table | None:
    try:
        cells = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        cells.validate(full=True)  # The parser lets broken UTF-8 through.
    except pa.ArrowException:
        return None
    return cells


def _of_arrow(cells: pa.Table, written: Collection[str]) -> JsonRows | None:
    """None where the plain path would give something else."""
    cells = flat_arrow(cells)
    names, kinds = cells.column_names, cells.schema.types
    nested = [cells.column(at) for at, kind in enumerate(kinds) if kind.num_fields]
    if not names or len(set(names) - {""}) < len(names):
        return None
    if (len(names) + sum(map(flat_width, nested))) * len(cells) > MAX_BATCH_CELLS:
        return None
    try:
        table = of_arrow(cells)
    except DataError:
        return None
    if largest(table.numbers) >= EXACT:  # A float may have rounded a whole number.
        return None
    absent = [None] * len(cells)
    return JsonRows(
        table, {name: cells[name].to_pylist() if name in names else [*absent] for name in written}
    )
