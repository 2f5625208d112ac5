"""Output files, which replace earlier ones only when they are whole, and which a checkpoint can resume."""

import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa

from wych.core.state import Tree
from wych.errors import UsageError, WychError
from wych.job.answers import PROBABILITY, Answers
from wych.persist.saving import sync_file, sync_folder
from wych.read.files import stream_checksum
from wych.read.reader import BadRow
from wych.runtime.formats import arrow_stream, csv_header, csv_lines, json_lines, json_text
from wych.runtime.options import OutputOptions, flag
from wych.runtime.paths import STDOUT, check_paths, is_stream, partial_of

_FORMATS = {".csv": "csv", ".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_ROW_GROUP_BYTES = 1 << 23


class Output:
    """Rows are appended to a draft, which `close` turns into the output or its `.partial` twin.

    The draft of CSV and JSON Lines is that twin itself. Parquet cannot be appended to, nor can CSV
    gain a column, so those are drafted as Arrow pieces: in `spool` if they must outlive a crash.
    """

    def __init__(
        self, path: Path, *, widens: bool = False, any_suffix: bool = False, spool: Path | None = None
    ) -> None:
        self.streaming = is_stream(path)
        self.path = path if self.streaming else path.resolve()
        self.format = _FORMATS.get(path.suffix.lower(), "jsonl" if any_suffix or self.streaming else "")
        if not self.format:
            raise UsageError(f"cannot tell the format of {path}. End its name in .csv, .parquet or .jsonl.")
        self.spooled = self.format == "parquet" or (widens and self.format == "csv")
        if self.streaming and self.spooled:
            raise UsageError(f"{path} is not a plain file, so it can take only JSON Lines here.")
        self._draft = spool if self.spooled else partial_of(self.path)
        self._size = self._crc = 0
        self._file: IO[bytes]

    def find_start(self, position: Tree | None) -> Path | None:
        """Find the file that holds what was written up to a checkpoint. None if there is no file at all."""
        candidates = [self._draft] if self.spooled else [self._draft, self.path]
        existing = [path for path in candidates if path and path.exists() and not self.streaming]
        if position and position["format"] == self.format:
            for path in existing:
                if _checksum(path, position["size"]) == position["crc"]:
                    return path
        if not self.streaming and (self.path.exists() or partial_of(self.path).exists()):
            raise WychError(
                f"{self.path} is not as the checkpoint left it. "
                "Move it and its .partial file away, to write the remaining rows to a new one."
            )
        return None

    def open(self, start: Path | None = None, position: Tree | None = None) -> None:
        with self._reporting():
            if self.streaming:
                self._file = sys.stdout.buffer if self.path == STDOUT else self.path.open("ab")
            elif self._draft is None:
                self._file = tempfile.TemporaryFile(dir=self.path.parent)  # noqa: SIM115
            else:
                if start and position:
                    self._size, self._crc = position["size"], position["crc"]
                    if start != self._draft:
                        shutil.copyfile(start, self._draft)
                self._file = self._draft.open("ab+")
                self._keep_mode(self._draft)
                self._file.truncate(self._size)

    def write(self, table: pa.Table) -> None:
        if self.spooled:
            self._append(arrow_stream(table))
        else:
            self._append(self._lines(table, header=not self._size))

    def write_records(self, records: Sequence[Mapping[str, Any]]) -> None:
        if self.format == "jsonl":
            self._append("".join(f"{json_text(record)}\n" for record in records).encode(errors="replace"))
        elif records:
            names = dict.fromkeys(name for record in records for name in record)
            self.write(pa.table({name: [_flat(record.get(name)) for record in records] for name in names}))

    def _lines(self, table: pa.Table, header: bool) -> bytes:
        start = csv_header(table.column_names) if header and self.format == "csv" else b""
        return start + (csv_lines if self.format == "csv" else json_lines)(table) if len(table) else start

    def _append(self, data: Any) -> None:
        with self._reporting():
            self._file.write(data)
            self._file.flush()
        self._size, self._crc = self._size + len(data), zlib.crc32(data, self._crc)

    def position(self) -> Tree:
        """Make what was written durable, and describe it."""
        if not self.streaming:
            with self._reporting():
                sync_file(self._file.fileno())
        return {"format": self.format, "size": self._size, "crc": self._crc}

    def close(self, whole: bool) -> None:
        if self.path == STDOUT:
            return
        partial = partial_of(self.path)
        with self._reporting():
            try:
                if self.spooled and (whole or self._size):
                    self._convert(partial)
                elif not self.spooled and not self.streaming:
                    sync_file(self._file.fileno())
            finally:
                with suppress(OSError):  # Every write was flushed, so only one that failed is left.
                    self._file.close()
            if self.streaming:
                return
            if whole:
                partial.replace(self.path)
                sync_folder(self.path.parent)
            elif not self.spooled and self._size:
                os.truncate(partial, self._size)  # A full disk may have left half a line.
            elif not self.spooled:
                partial.unlink()

    def _pieces(self) -> Iterator[pa.Table]:
        self._file.seek(0)
        while self._file.tell() < self._size:
            yield pa.ipc.open_stream(self._file).read_all()

    def _convert(self, target: Path) -> None:
        schema = _common_schema(piece.schema for piece in self._pieces())
        with target.open("wb") as file:
            self._keep_mode(target)
            groups = _in_groups(_conformed(piece, schema) for piece in self._pieces())
            if self.format == "csv":
                file.write(csv_header(schema.names))
                file.writelines(self._lines(group, header=False) for group in groups)
            else:
                from pyarrow.parquet import ParquetWriter

                # Fractions and row numbers never repeat, and seeking repeats is most of the cost of writing.
                repeating = [f.name for f in schema if not pa.types.is_floating(f.type) and f.name != "row"]
                with ParquetWriter(file, schema, use_dictionary=repeating) as writer:
                    for group in groups:
                        writer.write_table(group)
            file.flush()
            sync_file(file.fileno())

    def _keep_mode(self, draft: Path) -> None:
        if self.path.exists():
            draft.chmod(self.path.stat().st_mode | 0o600)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise WychError(
                f"cannot write {self.path}: {error.strerror}. Earlier files are untouched."
            ) from None


class Outputs:
    """All the outputs of a run. If the context is left without `finish`, they stay as `.partial` files."""

    def __init__(
        self, options: OutputOptions, inputs: Iterable[Path], load: Path | None, position: Tree | None
    ) -> None:
        widens = {"predictions": options.probabilities, "metrics": True, "events": True, "bad_rows": False}
        paths = {name: getattr(options, name) for name in widens}
        named = {flag(name): path for name, path in paths.items()}
        for option, path in {"--save": options.save, "--report": options.report}.items():
            if path and is_stream(path):
                raise UsageError(f"{option} {path} is not a plain file. Name one.")
        named["--report"] = options.report
        check_paths(named | {"--save": options.save}, inputs)
        check_paths(named, [load] if load else [])  # A model may well be saved over its earlier self.
        self._position = position
        self._open: dict[str, Output] = {}
        self._planned = {
            name: Output(
                path,
                widens=widens[name],
                any_suffix=name in ("events", "bad_rows"),
                spool=options.checkpoint and options.checkpoint / f"{name}.arrows",
            )
            for name, path in paths.items()
            if path
        }
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        earlier = self._position or {}
        resumed = self._planned if self._position is not None else {}
        starts = {name: output.find_start(earlier.get(name)) for name, output in resumed.items()}
        for name, output in self._planned.items():
            output.open(starts.get(name), earlier.get(name))
            self._open[name] = output
            was_empty = name in earlier and not earlier[name]["size"]
            if name in resumed and not (starts[name] or output.streaming or was_empty):
                self.notes.append(f"{output.path} was not there, so it starts where this run resumed.")
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            with suppress(WychError, OSError):  # The error that ended the run matters more.
                self._open.popitem()[1].close(whole=False)

    @property
    def predictions(self) -> Output | None:
        return self._open.get("predictions")

    def write(self, name: str, records: Sequence[Mapping[str, Any]]) -> None:
        if records and name in self._open:
            self._open[name].write_records(records)

    def set_aside(self, rows: Sequence[BadRow]) -> int:
        fields = ("source", "line", "column", "cause", "text")
        self.write("bad_rows", [{name: getattr(row, name) for name in fields} for row in rows])
        return len(rows)

    def position(self) -> Tree:
        return {name: output.position() for name, output in self._open.items()}

    def finish(self) -> None:
        while self._open:
            self._open.popitem()[1].close(whole=True)


def prediction_rows(answers: Answers, first_row: int, copied: Mapping[str, pa.Array]) -> pa.Table:
    """Number the answers, and put the `copied` input columns before them."""
    answered = answers.to_arrow()
    columns = {"row": pa.array(np.arange(first_row, first_row + len(answers)))}
    for name, cells in copied.items():
        while name in columns or name in answered.column_names:
            name = f"input_{name}"
        columns[name] = cells
    return pa.table(columns | dict(zip(answered.column_names, answered.columns, strict=True)))


def write_table(table: pa.Table, path: Path) -> None:
    check_paths({"--write": path}, [])
    output = Output(path)
    output.open()
    output.write(table)
    output.close(whole=True)


def _flat(value: Any) -> Any:
    return json_text(value) if isinstance(value, list | tuple | dict) else value


def _checksum(path: Path, size: int) -> int | None:
    """The checksum of a file's first bytes, or None if it is shorter."""
    with pa.OSFile(bytes(path)) as file:
        return stream_checksum(file.get_stream(0, size)) if file.size() >= size else None


def _common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Give every column a type that holds all its pieces: the widest, or else text."""
    fields: dict[str, pa.Field] = {}
    for schema in dict.fromkeys(schemas):
        for field in schema:
            pair = [pa.schema([fields.get(field.name, field)]), pa.schema([field])]
            try:
                fields[field.name] = pa.unify_schemas(pair, promote_options="permissive")[0]
            except pa.ArrowException:
                fields[field.name] = field.with_type(pa.string())
    last = sorted(name for name in fields if name.startswith(PROBABILITY))
    return pa.schema([*(field for name, field in fields.items() if name not in last), *map(fields.get, last)])


def _conformed(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    present = dict(zip(piece.column_names, piece.columns, strict=True))

    def column(field: pa.Field) -> Any:
        if field.name in present:
            return present[field.name].cast(field.type, safe=False)
        filler = 0.0 if field.name.startswith(PROBABILITY) and field.type == pa.float64() else None
        return pa.repeat(pa.scalar(filler, field.type), len(piece))

    return pa.table([column(field) for field in schema], schema=schema)


def _in_groups(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    group, size = [], 0
    for piece in pieces:
        group.append(piece)
        size += piece.nbytes
        if size >= _ROW_GROUP_BYTES or len(group) == 1000:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)
