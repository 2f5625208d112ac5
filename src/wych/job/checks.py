"""Check what comes with a batch of rows, before anything changes."""

import math
from collections.abc import Sized
from typing import Any

import numpy as np
import pyarrow as pa

from wych.columns.cells import plain, tidy
from wych.columns.targets import as_list, to_amounts, to_seconds
from wych.core.ids import id_number
from wych.errors import DataError
from wych.kernels.jit import Bools, Floats, Ints
from wych.read.spellings import are_packed_dates

MAX_WEIGHT = 1e30
_DISORDER = 86_400  # seconds


def check_list(what: str, cells: Any) -> None:
    if isinstance(cells, str | bytes) or not isinstance(cells, Sized):
        raise DataError(f"{what} come as a list", cure="Put a single one in brackets.")


def check_length(what: str, cells: Any, n_rows: int) -> None:
    check_list(what, cells)
    if len(cells) != n_rows:
        raise DataError(f"there are {len(cells)} {what} for {n_rows} rows", cure="Give one for each row.")


def check_order(times: Floats, clock: float) -> None:
    """Refuse rows that are far from time order. One time in the far future would end every wait."""
    latest = np.fmax(np.fmax.accumulate(times), clock)
    for row in np.flatnonzero(times < latest - _DISORDER)[:1].tolist():
        cause = f"its time is {(latest[row] - times[row]) / 86_400:,.1f} days before an earlier row's"
        raise DataError(cause, cure="Sort the rows by time, or mend the time that is wrong.", row=row)


def refuse_weight(weight: Any, row: int | None = None) -> DataError:
    found = "none" if weight != weight else repr(weight)
    cause = f"a weight must be a number from 0 to {MAX_WEIGHT:g}, found {found}"
    return DataError(cause, cure="Use 0 to skip a row.", row=row)


def as_weights(cells: Any, n_rows: int, optional: Bools | None = None) -> Floats:
    """Read weights. Where `optional`, a missing one is 1."""
    if cells is None:
        return np.ones(n_rows)
    check_length("weights", cells, n_rows)
    weights = to_amounts(cells)
    if optional is not None:
        weights[optional & np.isnan(weights)] = 1
    for row in np.flatnonzero(~((weights >= 0) & (weights <= MAX_WEIGHT)))[:1].tolist():
        raise refuse_weight(float(weights[row]), row)
    return weights


def check_first_time(cells: Any) -> None:
    """Refuse a stream that starts at 20270131. Later, a count of seconds may well pass through that."""
    if isinstance(cells, np.ndarray) and cells.dtype == float:  # as `as_times` has given them
        return
    if are_packed_dates(first := list(map(plain, as_list(cells)[:1]))):
        cause = f"the time {tidy(first[0])} looks like a date, and would be counted as seconds"
        raise DataError(
            cause, cure="Write dates as 2027-01-31, and count seconds from 0 or from 1970.", row=0
        )


def as_times(cells: Any, n_rows: int, optional: Bools | None = None) -> Floats:
    """Read times as seconds. Where `optional`, a missing one is NaN."""
    check_length("times", cells, n_rows)
    times = to_seconds(cells)
    if (missing := np.isnan(times) if optional is None else np.isnan(times) & ~optional).any():
        raise DataError("the time is missing", cure="Give every row a time.", row=int(missing.argmax()))
    return times


def as_ids(cells: Any) -> Ints:
    """Give each id as 64 bits: a whole number that fits stands for itself, and any other id is hashed.

    So ids that have been converted can be given again.
    """
    if isinstance(cells, range):
        return np.arange(cells.start, cells.stop, cells.step)
    if isinstance(cells, pa.Array | pa.ChunkedArray) and pa.types.is_integer(cells.type):
        cells = cells if cells.null_count else np.asarray(cells)
    if type(cells) is np.ndarray and cells.ndim == 1 and cells.dtype.kind == "i":
        return cells.astype(np.int64)
    check_list("ids", cells)
    keys = list(map(as_key, as_list(cells)))
    if not all(keys):
        raise DataError("the id is missing", cure="Give every row an id.", row=keys.index(""))
    return np.fromiter(map(id_number, keys), np.int64, len(keys))


def as_key(cell: Any) -> str:
    """Name a row or a stream, so that 7, 7.0, "7" and "7.0" are one. A missing cell gives ""."""
    if isinstance(cell, str | int):
        key = str(cell).strip()
        is_whole = key[-2:] == ".0" and key[:-2].removeprefix("-").isdigit()  # as pandas writes beside gaps
        return key[:-2] if is_whole else key
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else float(cell))
    return "" if cell is None or str(cell) == "<NA>" else str(cell).strip()
