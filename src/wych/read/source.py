"""Files and pipes as one stream of batches, from which reading can be resumed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.columns.cells import Cell, parents
from wych.columns.options import ColumnOptions
from wych.columns.table import Table
from wych.core.threads import SharedTask
from wych.errors import DataError
from wych.events.wording import some_names
from wych.read.files import file_checksum, is_pipe, list_files
from wych.read.formats import open_reader
from wych.read.lines import LineBuffer
from wych.read.names import find_target, is_misspelt, remarks, split_lists, unknown
from wych.read.options import ReadOptions
from wych.read.reader import BadRow, Block, Dialect, LineReader
from wych.read.spellings import (
    are_packed_dates,
    find_short_dates,
    read_times,
    settle_date_order,
    with_notations,
)
from wych.read.target import Target

Position = dict[str, Any]
"""JSON values: a place in the input, checksums of what lies before it, and all that was settled."""

_MAX_NOTES = 20


@dataclass
class SourceBatch:
    """Rows of one file, as they were read.

    Attributes
    ----------
    whole, table
        All columns, and all but the target.
    target
        For regression a float array (n_rows,), for classes an Arrow array of labels, or else None.
    written
        The columns that were asked for as the user wrote them.
    source, lines, end
        The file's name, the line (n_rows,) at which each row starts, and the line after the batch.
    bad
        The malformed rows among those lines, if they are to be skipped.
    """

    whole: Table
    table: Table
    target: Any
    written: dict[str, pa.Array]
    source: str
    lines: NDArray[np.int64]
    bad: list[BadRow]
    end: int
    position_at: Callable[[int], Position]
    packed_times: bool = False  # whether the time column is written like 20270131

    def __len__(self) -> int:
        return len(self.lines)

    def times(self, name: str) -> list[Cell] | NDArray[np.float64]:
        """The time column in seconds. It is a list if some cells are no times, and those stay words."""
        return read_times(self.table, name, self.packed_times)

    def position(self, n_rows: int | None = None) -> Position:
        """Where to resume after the first `n_rows` rows, or after all."""
        return self.position_at(
            self.end if n_rows is None or n_rows >= len(self) else int(self.lines[n_rows])
        )


def _carried_over(dialect: Dialect) -> Dialect:
    """What one file settles for those that follow it."""
    return {key: dialect.get(key) for key in ("date_order", "packed_times")}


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
    time
        The column of the rows' times, where 20270131 may be a date.
    not_features
        Columns that no model will see, such as weights, and that so cannot give the target away.
    resume
        A batch's position. Input that has changed before it is refused.
    growing
        Whether rows may yet be appended, so that an unfinished last line must wait.
    skip_bad
        Whether malformed rows come in `SourceBatch.bad`. If not, the first raises after the rows before it.
    threads
        With more than one, another reads the next block of a file while this one is used. With None,
        that goes for text alone, whose parsing costs the most.
    long_batches
        Whether batches are bounded only in cells, and not at 32,000 rows too.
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
        time: str | None = None,
        not_features: Iterable[str] = (),
        resume: Position | None = None,
        growing: bool = False,
        skip_bad: bool = False,
        threads: int | None = 1,
        long_batches: bool = False,
    ) -> None:
        self._inputs = list_files(paths)
        self.files = [file.path for file in self._inputs]
        self.column_options = column_options or ColumnOptions()
        named = self.column_options.categorical + self.column_options.ignore
        self._verbatim = [part.strip() for text in named for part in (text, *text.split(","))]
        self.notes: list[str] = []
        self._time = time
        self._target = Target(**resume["target"]) if resume and resume["target"] else None
        self.target = self._target.name if self._target else target
        self._options, self._written = options or ReadOptions(), list(written)
        self._needs_target, self._growing, self._skip_bad = needs_target, growing, skip_bad
        self._threads, self._long_batches = threads, long_batches
        self._checksum, self._not_features = cache(file_checksum), tuple(not_features)
        self._index = len(resume["finished"]) if resume else 0
        self._unseen: set[str] = set()
        with self._naming_the_file():
            if resume:
                self._resume(resume)
            else:
                self._open({})
            self.target = self.target if self._target else find_target(self._reader, target, needs_target)
            self._blocks = self._read()
            prefix = next(self._blocks, None)
            while not (resume or prefix) and self._open_next():
                prefix = next(self._blocks, None)
            self._blocks = chain([prefix] if prefix else [], self._blocks)
            self.names = self._reader.all_names
            self.column_options = split_lists(self.column_options, self.names)
            if not resume:
                self._settle(prefix or Block.empty(self._reader.name), task)
        self.task = self._target.task if self._target else task

    @property
    def dialect(self) -> Dialect:
        return self._reader.dialect

    @property
    def live(self) -> bool:
        """Whether the input is a pipe that has made the reader wait."""
        return self._buffer.live

    @property
    def progress(self) -> float | None:
        """The share of the input that has been read, if its size is known."""
        if is_pipe(self.files[self._index]):
            return None
        return min((self._index + self._reader.share_read()) / len(self.files), 1.0)

    def batches(self) -> Iterator[SourceBatch]:
        with self._naming_the_file():
            while True:
                threads = self._threads or 1 + isinstance(self._reader, LineReader)
                ahead = threads > 1 and not self._buffer.is_pipe
                for block in _one_ahead(self._blocks, threads) if ahead else self._blocks:
                    yield from self._serve(block)
                self._take_notes()
                self._unseen -= set(self._reader.all_names)
                if not self._open_next():
                    break
        if self.target and self.target in self._unseen and not self.live:
            raise unknown(self._reader, self.target)
        self.notes += [f"No row had a column {name!r}" for name in sorted(self._unseen)]

    def _open(self, dialect: Dialect) -> None:
        file, is_last = self._inputs[self._index], self._index + 1 == len(self.files)
        encoding = dialect.setdefault("encoding", self._options.encoding)
        self._buffer = LineBuffer.open(file.path, encoding, self._growing and is_last)
        self._reader = open_reader(file, self._buffer, self._options, dialect, self.target, self._verbatim)
        self._reader.partition = file.partition
        self._reader.long_blocks = self._long_batches

    def _open_next(self) -> bool:
        if self._index + 1 == len(self.files):
            return False
        self._index += 1
        self._open(_carried_over(self.dialect))
        self._check_names([self.target] if self.target and self._needs_target else [])
        self._blocks = self._read()
        return True

    def _read(self) -> Iterator[Block]:
        wanted = {*self._written, *filter(None, [self.target])}
        with self._buffer:
            for block in self._reader.blocks(wanted):
                block = block.with_constants(self._reader.partition, wanted)
                block.written |= dict.fromkeys(wanted - block.written.keys(), pa.nulls(len(block.lines)))
                self._settle_dates(block.table)
                yield replace(block, table=with_notations(block.table, self.dialect))

    def _settle_dates(self, table: Table) -> None:
        """Add to the dialect how dates are written, from the first rows that show it."""
        if "short_dates" not in self.dialect and len(table):
            undeclared = table.without([*self._verbatim, *table.declared, self.target])
            order = self.dialect.get("date_order") or self._options.date_order
            self.dialect["date_order"] = order or settle_date_order(undeclared)
            self.dialect["short_dates"] = find_short_dates(undeclared)
        if self._time and self.dialect.get("packed_times") is None:
            self.dialect["packed_times"] = are_packed_dates(table.cells(self._time))

    def _resume(self, position: Position) -> None:
        same = self._index < len(self.files)
        same = same and list(map(self._checksum, self.files[: self._index])) == position["finished"]
        if same and is_pipe(self.files[self._index]):  # A pipe starts anew, with rows not yet seen.
            self._open(_carried_over(position["dialect"]))
            return
        if same:
            self._open(dict(position["dialect"]))
        if not (same and self._reader.skip_to(position["line"]) == position["checksum"]):
            raise DataError(
                "the input has changed since the checkpoint, other than by rows added at its end",
                source=some_names([str(path) for path in self.files[: self._index + 1]]),
                cure="Restore it, or start afresh with another checkpoint folder.",
            )

    def _settle(self, prefix: Block, task: str | None) -> None:
        options = self.column_options
        if prefix.bad and not (self._skip_bad or len(prefix.lines)):
            raise prefix.bad[0].error()
        if not (len(prefix.lines) or prefix.bad or self._growing) and self._reader.share_read() == 1:
            raise DataError("the file has no rows", cure=remarks(self._reader))
        wanted = [self.target] if self.target and self._needs_target else []
        objects = {above for name in self.names for above in parents(name)}
        wanted += [
            name for name in options.ignore + options.categorical + options.numeric if name not in objects
        ]
        self._check_names(wanted := wanted + self._written)
        self._unseen = set(wanted) - set(self.names)
        self._take_notes()
        if self.target is not None:
            task = task or ("classification" if self.target in options.categorical else None)
            task = task or ("regression" if self.target in options.numeric else None)
            self._target = Target.settle(self.target, task, options.missing, prefix, self.live)
            is_all = len(self.files) == 1 and not self._growing and self._reader.share_read() == 1
            if task is None and is_all:
                self._target.check_repeats(prefix)
            ignored = (*options.ignore, *self._not_features)
            for name in self._target.leaks(prefix, ignored)[:5] if len(prefix.lines) else []:
                self.notes.append(
                    f"{name!r} alone gives the target away; if it is not known in time, --ignore it"
                )

    def _check_names(self, wanted: Iterable[str]) -> None:
        """Refuse absent columns, unless later rows may bring them."""
        reader = self._reader
        may_come = reader.has_more_names and (self._growing or len(self.files) > 1 or reader.share_read() < 1)
        for name in wanted:
            if name not in reader.all_names and (
                not may_come or (name == self.target and is_misspelt(name, reader.names))
            ):
                raise unknown(reader, name)

    def _take_notes(self) -> None:
        notes = [f"{self._reader.name}: {note}" for note in self._reader.notes]
        room = max(_MAX_NOTES - len(self.notes), 0)
        self.notes += [note for note in notes if note not in self.notes][:room]

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            error.source = error.source or self._buffer.name
            raise

    def _serve(self, block: Block) -> Iterator[SourceBatch]:
        cells, bad = self._target.take(block) if self._target else (None, [])
        bad = sorted(block.bad + bad + block.oversized(), key=lambda row: row.line)
        stops = bool(bad) and not self._skip_bad
        if bad:
            good = block.lines < bad[0].line if stops else ~np.isin(block.lines, [row.line for row in bad])
            block = replace(block[good], end=bad[0].line if stops else block.end)
            cells = self._target.take(block)[0] if self._target else None
        whole, table = block.table, block.table.without([self.target])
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
            aside, packed = [] if stops else bad, bool(reader.dialect.get("packed_times"))
            yield SourceBatch(
                whole, table, cells, written, block.source, block.lines, aside, block.end, position_at, packed
            )
        if stops:
            raise bad[0].error()


def _one_ahead(blocks: Iterator[Block], threads: int) -> Iterator[Block]:
    block = next(blocks, None)
    while block:
        coming = SharedTask(threads, next, blocks, None)
        try:
            yield block
        except GeneratorExit:
            with suppress(DataError):  # in rows that are not wanted
                coming.withdraw()  # The file must not close under the other thread.
            raise
        block = coming.outcome()
