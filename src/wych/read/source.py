"""Files and pipes as one stream of batches, from which reading can be resumed."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.columns.options import ColumnOptions
from wych.columns.table import Table
from wych.errors import DataError, UsageError
from wych.read.feed import Feed
from wych.read.files import file_checksum, is_pipe, list_files
from wych.read.formats import open_reader
from wych.read.options import ReadOptions
from wych.read.reader import BadRow, Block, Dialect, LineReader
from wych.read.spellings import settle_date_order, with_iso_dates
from wych.read.target import Target

Position = dict[str, Any]
"""JSON values: a place in the input, checksums of what lies before it, and all that was settled."""

_MAX_NOTES = 20


@dataclass
class Batch:
    whole: Table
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
    read_ahead
        Whether a second thread parses the next block of a text file while this one is used.
    long_batches
        Whether batches are bounded only in cells, and not at 8,192 rows too.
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
        read_ahead: bool = False,
        long_batches: bool = False,
    ) -> None:
        self.files = list_files(paths)
        self.column_options = column_options or ColumnOptions()
        self.notes: list[str] = []
        self._target = Target(**resume["target"]) if resume and resume["target"] else None
        self.target = self._target.name if self._target else target
        self._options, self._written = options or ReadOptions(), list(written)
        self._needs_target, self._growing, self._skip_bad = needs_target, growing, skip_bad
        self._read_ahead, self._long_batches = read_ahead, long_batches
        self._checksum = cache(file_checksum)
        self._index = len(resume["finished"]) if resume else 0
        self._unseen: set[str] = set()
        with self._naming_the_file():
            self._resume(resume) if resume else self._open({})
            self.target = self.target if self._target else self._find_target()
            self._blocks = self._read()
            self._prefix = list(islice(self._blocks, 1))
            self.names = self._reader.names
            self._split_options()
            if not resume:
                self._settle(task)
        self.task = self._target.task if self._target else task

    @property
    def dialect(self) -> Dialect:
        return self._reader.dialect

    @property
    def live(self) -> bool:
        """Whether the input is a pipe that has made the reader wait."""
        return self._feed.live

    @property
    def progress(self) -> float | None:
        """The share of the input that has been read, if its size is known."""
        if is_pipe(self.files[self._index]):
            return None
        return min((self._index + self._reader.share_read()) / len(self.files), 1.0)

    def batches(self) -> Iterator[Batch]:
        with self._naming_the_file():
            blocks, self._prefix = chain(self._prefix, self._blocks), []
            while True:
                is_text_file = isinstance(self._reader, LineReader) and not self._feed.is_pipe
                for block in _one_ahead(blocks) if self._read_ahead and is_text_file else blocks:
                    yield from self._serve(block)
                self._take_notes()
                self._unseen -= set(self._reader.names)
                if self._index + 1 == len(self.files):
                    break
                self._index += 1
                self._open({"date_order": order} if (order := self.dialect.get("date_order")) else {})
                self._check_names([self.target] if self.target and self._needs_target else [])
                blocks = chain(self._read())
        if self.target in self._unseen and self.target and not self.live:
            raise self._unknown(self.target)
        self.notes += [f"no row had a column {name!r}" for name in sorted(self._unseen)]

    def _open(self, dialect: Dialect) -> None:
        path, options = self.files[self._index], self.column_options
        dialect.setdefault("encoding", self._options.encoding)
        self._feed = Feed.open(
            path, dialect["encoding"], self._growing and self._index + 1 == len(self.files)
        )
        named = options.categorical + options.ignore
        verbatim = [part.strip() for name in named for part in (name, *name.split(","))]
        self._reader = open_reader(self._feed, path, self._options, dialect, self.target, verbatim)
        self._reader.long_blocks = self._long_batches

    def _read(self) -> Iterator[Block]:
        wanted = {*self._written, *filter(None, [self.target])}
        with self._feed:
            for block in self._reader.blocks(wanted):
                block.written |= dict.fromkeys(wanted - block.written.keys(), pa.nulls(len(block.lines)))
                if "date_order" not in self.dialect and len(block.lines):
                    options = self.column_options
                    skipped = ",".join([*options.ignore, *options.categorical]).split(",")
                    table = block.table.without([*skipped, *block.table.declared, self.target])
                    self.dialect["date_order"] = self._options.date_order or settle_date_order(table)
                yield block

    def _resume(self, position: Position) -> None:
        same = self._index < len(self.files)
        same = same and list(map(self._checksum, self.files[: self._index])) == position["finished"]
        if same and is_pipe(self.files[self._index]):  # A pipe starts anew, with rows not yet seen.
            self._open({"date_order": position["dialect"].get("date_order")})
            return
        if same:
            self._open(dict(position["dialect"]))
        if not (same and self._reader.skip_to(position["line"]) == position["checksum"]):
            raise DataError(
                "the input has changed since the checkpoint, other than by rows added at its end",
                source=_some([str(path) for path in self.files[: self._index + 1]]),
                cure="Restore it, or start afresh with another checkpoint folder.",
            )

    def _find_target(self) -> str | None:
        wanted, names = self.target, self._reader.names
        if wanted is None and self._reader.target is None and self._needs_target:
            raise UsageError(f"name the column to predict with --target. The columns are {_some(names)}.")
        if wanted is None or wanted in names:
            return wanted or self._reader.target
        if re.fullmatch(r"-?\d{1,9}", wanted):
            if not -len(names) <= int(wanted) < len(names):
                raise UsageError(f"--target {wanted} is out of range: the {len(names)} columns count from 0.")
            return names[int(wanted)]
        alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
        return alike[0] if len(alike) == 1 else wanted

    def _split_options(self) -> None:
        """Cut lists of columns at commas, except in a name that has one."""
        for role in ("ignore", "categorical", "numeric"):
            given = getattr(self.column_options, role)
            parts = [
                [name] if name in self.names else list(map(str.strip, name.split(","))) for name in given
            ]
            self.column_options = replace(self.column_options, **{role: tuple(filter(None, chain(*parts)))})

    def _settle(self, task: str | None) -> None:
        options = self.column_options
        prefix = self._prefix[0] if self._prefix else Block.empty(self._reader.name)
        if prefix.bad and not (self._skip_bad or len(prefix.lines)):
            raise prefix.bad[0].error()
        if not (len(prefix.lines) or prefix.bad or self._growing) and self.progress == 1:
            raise DataError("the file has no rows")
        wanted = [self.target] if self.target and self._needs_target else []
        wanted += [*self._written, *options.ignore, *options.categorical, *options.numeric]
        self._check_names(wanted)
        self._unseen = set(wanted) - set(self.names)
        self._take_notes()
        if self.target is not None:
            self._target = Target.settle(self.target, task, options.missing, prefix, self.live)
            for name in self._target.leaks(prefix, options)[:5] if self._prefix else []:
                self.notes.append(
                    f"{name!r} alone gives the target away; if it is not known in time, --ignore it"
                )

    def _check_names(self, wanted: Iterable[str]) -> None:
        may_come = self._reader.has_more_names and (self._growing or self.progress != 1)
        for name in wanted:
            if name not in self._reader.names and not may_come:
                raise self._unknown(name)

    def _unknown(self, name: str) -> UsageError:
        names = self._reader.names
        near = difflib.get_close_matches(name, names)
        hint = f"Did you mean {_some(near)}?" if near else f"Its columns are {_some(names)}."
        notes = "".join(f" Note: {note}." for note in self._reader.notes[-2:])
        return UsageError(f"{self._reader.name} has no column {name!r}. {hint}{notes}")

    def _take_notes(self) -> None:
        notes = [f"{self._reader.name}: {note}" for note in self._reader.notes]
        self.notes += [note for note in notes if note not in self.notes][
            : max(_MAX_NOTES - len(self.notes), 0)
        ]

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            error.source = error.source or self._feed.name
            raise

    def _serve(self, block: Block) -> Iterator[Batch]:
        cells, bad = self._target.take(block) if self._target else (None, [])
        bad = sorted(block.bad + bad + block.oversized(), key=lambda row: row.line)
        stops = bool(bad) and not self._skip_bad
        if bad:
            good = block.lines < bad[0].line if stops else ~np.isin(block.lines, [row.line for row in bad])
            block = replace(block[good], end=bad[0].line if stops else block.end)
            cells = self._target.take(block)[0] if self._target else None
        order = self.dialect.get("date_order")
        whole = with_iso_dates(block.table, order) if order else block.table
        table = whole.without([self.target])
        finished, reader, target = self.files[: self._index], self._reader, self._target

        def position_at(line: int) -> Position:
            return {
                "finished": list(map(self._checksum, finished)),
                "line": line,
                "checksum": reader.checksum(block, line),
                "dialect": dict(reader.dialect),
                "target": target and asdict(target),
            }

        if len(table) or (bad and not stops):
            written = {name: block.written[name] for name in self._written}
            yield Batch(
                whole,
                table,
                cells,
                written,
                block.source,
                block.lines,
                [] if stops else bad,
                block.end,
                position_at,
            )
        if stops:
            raise bad[0].error()


open_source = Source


def _one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, blocks, None)
        while block := coming.result():
            coming = thread.submit(next, blocks, None)
            yield block


def _some(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:200]) for name in names[:12]) + ", ..." * (len(names) > 12)
