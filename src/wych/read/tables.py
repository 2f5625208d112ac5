"""Folders that hold one table: Hive partitions, Delta Lake, and formats that are refused."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlparse
from urllib.request import url2pathname

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.errors import DataError, import_extra
from wych.read.signatures import unreadable

_DELTA = "Delta Lake"
_MARKERS = {
    "_delta_log": _DELTA,
    "metadata/[v0-9]*.metadata.json*": "Apache Iceberg",
    ".hoodie": "Apache Hudi",
    "schema/schema-0": "Apache Paimon",
    "_versions/*.manifest": "Lance",
    "_orc_acid_version": "Hive ACID",
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_PARTITION = re.compile(r"([^=]+)=(.*)", re.S)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_CALENDAR = re.compile(r"(.*_)?(year|month|week|day|date|dt|ds|hour)", re.I)


class InputFile(NamedTuple):
    """A file, and what the table around it says of its rows."""

    path: Path
    partition: Mapping[str, pa.Scalar] = {}  # columns that have one value in all its rows
    deleted: NDArray[np.intp] | None = None  # rows, from 0
    renaming: Mapping[str, str] | None = None  # from stored names. Other columns have been dropped.


def table_format(folder: Path) -> str | None:
    """Name the format of a table whose log says which files are live, if this is its top folder."""
    return next((name for marker, name in _MARKERS.items() if any(folder.glob(marker))), None)


def live_files(folder: Path) -> list[InputFile]:
    """The files of a table's newest version: by its partitions of time, then in the order of writing."""
    if (name := table_format(folder)) != _DELTA:
        cure = "Export its current rows to Parquet files in another folder."
        cause = f"this is a table in the {name} format, whose files may hold removed rows"
        raise DataError(cause, source=str(folder), cure=cure)
    deltalake = import_extra("deltalake", "delta")
    try:
        table = deltalake.DeltaTable(folder.resolve())
        actions, schema = pa.table(table.get_add_actions()), pa.schema(table.schema().to_arrow())
        deleted = _deleted_rows(table) if "deletion_vector" in actions.column_names else {}
    except (deltalake.exceptions.DeltaError, OSError, ValueError) as error:
        cure = "Check that it is whole, or export its rows to Parquet files in another folder."
        raise unreadable(str(folder), "a Delta table", error, cure) from None
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    renaming = dict(_stored_names(schema)) if is_mapped else None
    files = []
    for at, uri in enumerate(actions["path"].to_pylist() if len(actions) else []):
        if not (path := folder / _local_path(uri)).is_file():
            raise DataError(f"its file {uri} is not here", source=str(folder), cure="Copy the whole table.")
        partition = dict(actions["partition"][at]) if "partition" in actions.column_names else {}
        order = _times_among(partition), actions["modification_time"][at].as_py(), uri
        files.append((order, InputFile(path, partition, deleted.get(path.resolve()), renaming)))
    return [file for _, file in sorted(files, key=lambda entry: entry[0])]


def with_hive_partitions(files: Sequence[InputFile]) -> list[InputFile]:
    """Take folders such as `region=eu` for columns. One holds numbers if all its values are numbers.

    >>> files = [InputFile(Path(path)) for path in ("shop=007/year=2026/a", "shop=12/year=2027/a")]
    >>> {name: value.as_py() for name, value in with_hive_partitions(files)[0].partition.items()}
    {'shop': '007', 'year': 2026}
    """
    found = [
        {
            unquote(match[1]): None if match[2] in (_HIVE_NULL, "") else unquote(match[2])
            for match in filter(None, map(_PARTITION.fullmatch, file.path.parent.parts))
        }
        for file in files
    ]
    columns = {name: _typed(name, [texts.get(name) for texts in found]) for name in set().union(*found)}
    return [
        file._replace(partition=file.partition or {name: columns[name][at] for name in texts})
        for at, (file, texts) in enumerate(zip(files, found, strict=True))
    ]


def _typed(name: str, texts: list[str | None]) -> pa.Array:
    given = set(filter(None, texts))
    if _CALENDAR.fullmatch(name):  # The zero of month=01 only keeps the folders in order.
        given = {re.sub(r"^0(?=[0-9]$)", "", text) for text in given}
    column = pa.array(texts, pa.string())
    if not all(map(_NUMBER.fullmatch, given)):
        return column
    return column.cast(pa.float64() if any("." in text for text in given) else pa.int64())


def _times_among(partition: Mapping[str, pa.Scalar]) -> list[tuple[bool, Any]]:
    values = [
        value.as_py()
        for name, value in partition.items()
        if pa.types.is_temporal(value.type) or _CALENDAR.fullmatch(name)
    ]
    return [(value is None, value) for value in values]


def _local_path(uri: str) -> str:
    return url2pathname(urlparse(uri).path if uri.startswith("file:") else uri)


def _deleted_rows(table: Any) -> dict[Path, NDArray[np.intp]]:
    vectors = pa.table(table.deletion_vectors())
    return {
        Path(_local_path(uri.as_py())).resolve(): np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
        for uri, kept in zip(vectors["filepath"], vectors["selection_vector"], strict=True)
    }


def _stored_names(fields: pa.Schema | pa.StructType) -> Iterator[tuple[str, str]]:
    """Each column's dotted name in the files, and in the table."""
    for field in fields:
        stored = (field.metadata or {}).get(b"delta.columnMapping.physicalName", field.name.encode()).decode()
        yield stored, field.name
        if pa.types.is_struct(field.type):
            yield from ((f"{stored}.{old}", f"{field.name}.{new}") for old, new in _stored_names(field.type))
