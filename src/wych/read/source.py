"""Files and pipes as one stream of batches, from which reading can be resumed."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.columns.leaks import find_leaks
from wych.columns.options import ColumnOptions
from wych.columns.table import Table
from wych.columns.targets import Classes
from wych.errors import DataError, UsageError
from wych.read.binary import checksum_of
from wych.read.formats import open_reader
from wych.read.options import ReadOptions
from wych.read.reader import MAX_CELL, BadRow, Block, Dialect, Reader
from wych.read.spellings import settle_date_order, with_iso_dates
from wych.read.target import Target

Position = dict[str, Any]
"""JSON values: a place in the input, checksums of all before it, and all that was settled."""


@dataclass
class Batch:
    table: Table  # every column but the target
    target: Any  # amounts as a float array, or labels as an Arrow array
    written: dict[str, pa.Array]  # the columns asked for, as the user wrote them
    source: str
    lines: NDArray[np.int64]
    bad: list[BadRow]
    end: int
    position_at: Callable[[int], Position]

    def __len__(self) -> int:
        return len(self.lines)

    def position(self, n_rows: int | None = None) -> Position:
        """Where to resume after the first `n_rows` rows, or after all."""
        return self.position_at(
            self.end if n_rows is None or n_rows >= len(self) else int(self.lines[n_rows])
        )


class Source:
    """Open the input, and settle its dialect, target and task from its first 1,000 rows.

    Parameters
    ----------
    paths
        Files and folders, read in order, or "-" for standard input.
    target
        A name, or a position from 0. It may be left out where the format names the target.
    needs_target
        Whether input without a target is refused.
    written
        Columns that are also wanted as the user wrote them.
    resume
        A batch's position. Input that has changed before it is refused.
    growing
        Whether rows may yet be appended, so that an unfinished last line must wait.
    skip_bad
        Whether malformed rows come in `Batch.bad`. If not, the first raises after the rows before it.
    """

    def __init__(
        self,
        paths: Sequence[Path | str],
        options: ReadOptions | None = None,
        column_options: ColumnOptions | None = None,
        *,
        target: str | None = None,
        needs_target: bool = True,
        task: str | None = None,
        written: Iterable[str] = (),
        resume: Position | None = None,
        growing: bool = False,
        skip_bad: bool = False,
    ) -> None:
        self.files = _list_files(paths)
        self.notes: list[str] = []
        self._options, self._growing, self._skip_bad = options or ReadOptions(), growing, skip_bad
        self._needs_target, self._written = needs_target, list(written)
        self.column_options = given = column_options or ColumnOptions()
        self._checksum = cache(_checksum)
        self._index = len(resume["finished"]) if resume else 0
        self._reader = self._resume(resume) if resume else self._open(None)
        self.dialect: Dialect = self._reader.dialect
        self.names = self._reader.names
        self.target = resume["target"] and resume["target"][0] if resume else self._find_target(target)
        self._blocks = self._reader.blocks({*self._written, self.target} - {None})  # type: ignore[arg-type]
        prefix = next(self._blocks, None)
        self.names, self.live = self._reader.names, self._reader.live
        self.column_options = replace(
            given,
            **{role: self._split(getattr(given, role)) for role in ("ignore", "categorical", "numeric")},
        )
        self._unseen = {
            *self._written,
            *self.column_options.ignore,
            *self.column_options.categorical,
            *self.column_options.numeric,
        }
        self._target = Target(*resume["target"]) if resume and resume["target"] else None
        self._prefix = prefix
        if not resume:
            self._settle(prefix, task)
        self.task = self._target.task if self._target else task

    @property
    def progress(self) -> float | None:
        """The share of the input that has been read, if its size is known."""
        if not self.files[self._index].is_file():
            return None
        return min((self._index + self._reader.share_read()) / len(self.files), 1.0)

    def batches(self) -> Iterator[Batch]:
        blocks = chain([self._prefix] if self._prefix else [], self._blocks)
        self._prefix = None
        while True:
            for block in blocks:
                yield from self._serve(block)
            self.notes += [note for note in self._reader.notes if note not in self.notes][
                : max(20 - len(self.notes), 0)
            ]
            if self._index + 1 == len(self.files):
                break
            self._index += 1
            settled = self._reader.dialect.get("date_order")
            self._reader = self._open(None)
            self._reader.dialect["date_order"] = settled
            self._check_names([self.target] if self.target and self._needs_target else [], False)
            blocks = self._reader.blocks({*self._written, self.target} - {None})  # type: ignore[arg-type]
        for name in sorted(self._unseen - set(self._reader.names)):
            if name == self.target:
                raise self._unknown(name)
            self.notes.append(f"no row had a column {name!r}")

    def _open(self, saved: Dialect | None) -> Reader:
        as_text = [part for name in self.column_options.categorical for part in (name, *name.split(","))]
        growing = self._growing and self._index + 1 == len(self.files)
        return open_reader(self.files[self._index], self._options, saved, as_text, growing)

    def _resume(self, position: Position) -> Reader:
        def changed(path: Path) -> DataError:
            cure = "Restore the input, or start afresh with another checkpoint folder."
            return DataError("the input has changed since the checkpoint", source=str(path), cure=cure)

        if self._index >= len(self.files):
            raise changed(self.files[-1])
        for path, crc in zip(self.files, position["finished"], strict=False):
            if self._checksum(path) != crc:
                raise changed(path)
        path = self.files[self._index]
        if not path.is_file():  # A pipe starts anew, with rows that have not been seen.
            reader = self._open(None)
            reader.dialect["date_order"] = position["dialect"].get("date_order")
            return reader
        reader = self._open(position["dialect"])
        if reader.skip_to(position["line"]) != position["checksum"]:
            raise changed(path)
        return reader

    def _find_target(self, wanted: str | None) -> str | None:
        names = self.names
        if wanted is None:
            if self._reader.target or not self._needs_target:
                return self._reader.target
            raise UsageError(f"name the column to predict with --target. The columns are {_some(names)}.")
        alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
        if wanted not in names and re.fullmatch(r"-?\d{1,9}", wanted) and not self._reader.live:
            if not -len(names) <= int(wanted) < len(names):
                raise UsageError(f"--target {wanted} is out of range: the {len(names)} columns count from 0.")
            return names[int(wanted)]
        return alike[0] if len(alike) == 1 else wanted

    def _split(self, given: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            part
            for name in given
            for part in ([name] if name in self.names else map(str.strip, name.split(",")))
            if part
        )

    def _settle(self, prefix: Block | None, task: str | None) -> None:
        reader, options = self._reader, self.column_options
        if prefix and prefix.bad and not (self._skip_bad or len(prefix.lines)):
            raise prefix.bad[0].error()
        self._unseen |= {self.target} if self.target and self._needs_target else set()
        self._check_names(sorted(self._unseen), whole=not self.live and self.progress == 1)
        self._unseen -= set(self.names)
        self.notes += reader.notes
        if prefix is None and not self._growing and len(self.files) == 1:
            raise DataError("the file has no rows", source=reader.name)
        prefix = prefix or Block(Table.of_numbers((), np.empty((0, 0))), {}, np.empty(0, np.int64), 1)
        if self.target is not None:
            self._target = Target.settle(self.target, task, prefix, options.missing, self.live)
            if len(prefix.lines):
                self._warn_of_leaks(prefix, self._target)
        self._settle_dates(prefix)

    def _settle_dates(self, block: Block) -> None:
        dialect, options = self._reader.dialect, self.column_options
        if len(block.lines) and not dialect.get("date_order") and not dialect.get("dates_settled"):
            skipped = {*options.ignore, *options.categorical, self.target or "", *block.table.declared}
            dialect["date_order"] = self._options.date_order or settle_date_order(
                block.table, skipped, self._reader.name
            )
            dialect["dates_settled"] = True

    def _warn_of_leaks(self, prefix: Block, target: Target) -> None:
        cells, _ = replace(target, guessed=False).take(
            self._complete(prefix), self._reader.name, self.column_options.missing
        )
        if are_classes := target.task == "classification":
            numbers = Classes(merge_spellings=True).encode(cells[:700])
            cells = np.where(numbers < 0, np.nan, numbers)
        for name in find_leaks(prefix.table.without([target.name]), cells, are_classes, self.column_options)[
            :5
        ]:
            self.notes.append(
                f"column {name!r} alone gives the target away; if it is not known in advance, --ignore it"
            )

    def _check_names(self, wanted: Iterable[str], whole: bool) -> None:
        for name in wanted:
            if name not in self._reader.names and (whole or not self._reader.has_more_names):
                raise self._unknown(name)

    def _unknown(self, name: str) -> UsageError:
        names = self._reader.names
        near = difflib.get_close_matches(name, names)
        hint = f"Did you mean {_some(near)}?" if near else f"Its columns are {_some(names)}."
        return UsageError(
            " ".join(
                [
                    f"{self._reader.name} has no column {name!r}. {hint}",
                    *(f"Note: {note}." for note in self._reader.notes[-1:]),
                ]
            )
        )

    def _complete(self, block: Block) -> Block:
        for name in {*self._written, self.target or ""} - {""} - block.written.keys():
            block.written[name] = pa.nulls(len(block.lines))
        return block

    def _serve(self, block: Block) -> Iterator[Batch]:
        reader, index, target = self._reader, self._index, self._target
        self._settle_dates(self._complete(block))
        cells, bad = target.take(block, reader.name, self.column_options.missing) if target else (None, [])
        bad = sorted(block.bad + bad + _oversized(block, reader.name), key=lambda row: row.line)
        if bad:
            good = (
                ~np.isin(block.lines, [row.line for row in bad])
                if self._skip_bad
                else block.lines < bad[0].line
            )
            block = replace(block[good], end=block.end if self._skip_bad else bad[0].line)
            cells = (
                cells
                if cells is None
                else cells[good]
                if isinstance(cells, np.ndarray)
                else cells.filter(good)
            )
        table = block.table.without([self.target])
        if order := reader.dialect.get("date_order"):
            table = with_iso_dates(table, order)
        checksum = reader.checksum(block)

        def position_at(line: int) -> Position:
            return {
                "finished": [self._checksum(path) for path in self.files[:index]],
                "line": line,
                "checksum": checksum(line),
                "dialect": dict(reader.dialect),
                "target": target and [target.name, target.task, target.guessed, target.numeric],
            }

        if len(table) or (bad and self._skip_bad):
            written = {name: block.written[name] for name in self._written}
            yield Batch(
                table,
                cells,
                written,
                reader.name,
                block.lines,
                bad if self._skip_bad else [],
                block.end,
                position_at,
            )
        if bad and not self._skip_bad:
            raise bad[0].error()


open_source = Source


def _oversized(block: Block, source: str) -> list[BadRow]:
    table = block.table
    codes = [code for code, word in enumerate(table.words) if type(word) is str and len(word) > MAX_CELL]
    cause = f"a cell is longer than {MAX_CELL:,} characters, which is the limit"
    lines = block.lines[np.isin(table.codes, codes).any(axis=1)].tolist() if codes else []
    return [BadRow(source, line, cause, block.text_at(line)) for line in lines]


def _list_files(paths: Sequence[Path | str]) -> list[Path]:
    """Open folders, in natural order, leaving out hidden files and markers such as Spark's _SUCCESS."""
    files = []
    for path in map(Path, paths):
        if path.is_dir():
            inside = [child for child in path.iterdir() if not child.name.startswith((".", "_", "~$"))]
            inside.sort(key=lambda child: re.sub(r"\d+", lambda digits: digits[0].zfill(20), child.name))
            files += _list_files(inside) if inside else []
        elif path.exists() or str(path) == "-":
            files.append(path)
        else:
            raise UsageError(f"{path} does not exist.")
    if not files:
        raise UsageError("there is no file to read. Name a file, a folder of them, or - for standard input.")
    return files


def _checksum(path: Path) -> int:
    if not path.is_file():
        return 0
    with path.open("rb") as file:
        return checksum_of(file)


def _some(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:12]) + ", ..." * (len(names) > 12)
