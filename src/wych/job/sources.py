"""Rows that come as a stream of Arrow batches, such as a query's result, and columns given by name."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

import numpy as np
import pyarrow as pa

from wych.columns.frames import as_table
from wych.errors import DataError, require_columns
from wych.job.answers import Answers

Outcome = TypeVar("Outcome")

_BLOCK_BYTES = 1 << 22
_HELD_ROWS = 1 << 18  # The answers to more rows than this go to a temporary file.

# How an Arrow dataset's scanner, DuckDB, ADBC and a Polars LazyFrame hand over their streams.
_OPENERS = ("to_reader", "to_arrow_reader", "fetch_record_batch", "collect_batches")


def is_stream(rows: Any) -> bool:
    """Tell a source that is read batch by batch from a table in memory."""
    kind = type(rows)  # A frame or a query would answer to the names of its columns too.
    if isinstance(rows, pa.Table | pa.RecordBatch) or hasattr(kind, "iloc") or hasattr(kind, "to_numpy"):
        return False
    return any(hasattr(kind, name) for name in ("__arrow_c_stream__", "scanner", *_OPENERS))


def read_whole(rows: Any) -> Any:
    """Read a stream into an Arrow table, and leave anything else as it is."""
    return pa.concat_tables(_blocks(rows)) if is_stream(rows) else rows


def split_named(
    rows: Any, y: Any, weights: Any = None, ids: Any = None, times: Any = None
) -> tuple[Any, ...]:
    """Return the arguments, with each name of a column replaced by its cells.

    Such a column leaves the rows, unless it is the time, which is a feature too.
    """
    columns = [
        _column(rows, cells) if isinstance(cells, str) else cells for cells in (y, weights, ids, times)
    ]
    taken = [name for name in (y, weights, ids) if isinstance(name, str)]
    return as_table(rows).without(taken) if taken else rows, *columns


def map_blocks(
    call: Callable[..., Outcome], rows: Any, y: Any, weights: Any = None, ids: Any = None, times: Any = None
) -> Iterator[Outcome]:
    """Yield `call(rows, y, weights, ids, times)` for each block of a stream, or once for a table.

    Each of `y`, `weights`, `ids` and `times` is None, an array, or a name for `split_named`. Beside an
    array, a stream is read whole. A `DataError` gets its row in the whole stream.
    """
    given = y, weights, ids, times
    if not all(cells is None or isinstance(cells, str) for cells in given):
        rows = read_whole(rows)
    n_done = 0
    for block in _blocks(rows) if is_stream(rows) else [rows]:
        try:
            outcome = call(*split_named(block, *given))
        except DataError as error:
            if n_done:
                error.row = None if error.row is None else n_done + error.row
                error.cure = f"{error.cure} The model has taken the first {n_done:,} rows.".lstrip()
            raise
        yield outcome
        n_done += len(block) if is_stream(rows) else 0


def _blocks(source: Any) -> Iterator[pa.Table]:
    """Read a stream in tables of bounded size. One without rows gives an empty table."""
    if hasattr(type(source), "scanner"):
        source = _scanner(source)
    for name in _OPENERS:
        if hasattr(type(source), name):
            source = getattr(source, name)()
    if not isinstance(source, pa.RecordBatchReader):
        try:
            source = pa.RecordBatchReader.from_stream(source)
        except pa.ArrowInvalid as error:
            raise DataError(f"the stream holds no table ({error})", cure="Pass named columns.") from None
    empty = True
    for batch in filter(len, source):
        n_bytes = max(batch.get_total_buffer_size(), 8 * batch.num_columns * len(batch), 1)
        step, empty = max(len(batch) * _BLOCK_BYTES // n_bytes, 1), False
        yield from (pa.table(batch.slice(start, step)) for start in range(0, len(batch), step))
    if empty:
        yield source.schema.empty_table()


def _scanner(dataset: Any) -> Any:
    """Scan an Arrow dataset in step with its reader. By default, Arrow would hold up to 1 GB of it."""
    from pyarrow.dataset import ParquetFragmentScanOptions as Options

    given = getattr(getattr(dataset, "format", None), "default_fragment_scan_options", None)
    options = Options(pre_buffer=False) if isinstance(given, Options) and given == Options() else None
    return dataset.scanner(
        use_threads=False, batch_readahead=0, fragment_readahead=0, fragment_scan_options=options
    )


def _column(rows: Any, name: str) -> Any:
    """Take a column's cells in their own type, which a `Table` would lose."""
    if isinstance(rows, Sequence) and all(isinstance(row, Mapping) for row in rows):
        require_columns([name] if rows else [], list(dict.fromkeys(chain.from_iterable(rows))))
        return [row.get(name) for row in rows]
    if isinstance(rows, pa.Table | pa.RecordBatch):
        names = rows.column_names
    elif isinstance(rows, Mapping) or hasattr(rows, "columns"):
        names = list(getattr(rows, "columns", rows))
    else:
        raise DataError(f"the rows have no column named {name!r}", cure="Pass an array in place of the name.")
    require_columns([name], list(map(str, names)))
    if names.count(name) > 1:
        raise DataError("several columns have this name", column=name, cure="Rename all but one.")
    return rows[name]


def collect(parts: Iterable[Answers]) -> Answers:
    """Put the answers to a stream end to end. Those to a long one are mapped from temporary files."""
    parts, held, n_rows = iter(parts), [], 0
    for part in parts:
        held.append(part)
        if (n_rows := n_rows + len(part)) > _HELD_ROWS and len(held) > 1:
            return _collect_on_disk(chain(held, parts))
    return Answers.joined(held)


def _collect_on_disk(parts: Iterator[Answers]) -> Answers:
    with ExitStack() as stack:
        # Each class has a column of probabilities, so the arrays' shapes are known only at the end.
        spool, blanks = stack.enter_context(TemporaryFile()), list[Answers]()
        for part in parts:
            pickle.dump(part, spool)
            blank = part[np.arange(0)]
            blanks = [Answers.joined([*blanks, blank])]
        size = spool.tell()
        spool.seek(0)
        files: defaultdict[str, IO[bytes]] = defaultdict(lambda: stack.enter_context(TemporaryFile()))
        n_rows, reasons = 0, list[Any]()
        while spool.tell() < size:
            part = Answers.joined([*blanks, pickle.load(spool)])
            n_rows += len(part)
            reasons.append(part.reasons)  # Objects cannot be mapped.
            for name, array in _arrays(part).items():
                files[name].write(array.tobytes())
        mapped = {name: _mapped(files[name], blank, n_rows) for name, blank in _arrays(blanks[0]).items()}
        return replace(blanks[0], reasons=None if part.reasons is None else np.concatenate(reasons), **mapped)


def _arrays(answers: Answers) -> dict[str, Any]:
    fields = vars(replace(answers, reasons=None)).items()
    return {name: array for name, array in fields if isinstance(array, np.ndarray)}


def _mapped(file: IO[bytes], blank: Any, n_rows: int) -> Any:
    shape = (n_rows, *blank.shape[1:])
    file.flush()
    return np.asarray(np.memmap(file, blank.dtype, "c", shape=shape)) if all(shape) else blank.reshape(shape)
