"""JSON Lines that differ only in their values. Arrow, which looks up every key, takes eight times as long."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import SCALARS, check_width, flatten
from wych.columns.table import Table
from wych.kernels.jit import Bools, Floats, Ints, kernel
from wych.read.feed import Chunk

Bytes = NDArray[np.uint8]

_CELLS_PER_OTHER = 8  # Where more than one in this many is no short number, Arrow is quicker.
_SHORT = 15  # characters. Up to here, the digits over a power of ten are rounded correctly.
_KEY_OR_VALUE = re.compile(rb'"(?:[^"\\]|\\.)*+"\s*+:|("(?:[^"\\]|\\.)*+"|[-+.\w]++)')
_NEWLINE, _QUOTE, _MINUS, _POINT, _ZERO, _BACKSLASH = b'\n"-.0\\'


class Stencil(NamedTuple):
    """A line without its values."""

    text: Bytes
    bounds: Ints  # of the parts of the text: one before each value, and one after the last
    as_written: Bools  # for each value


def read_by_stencil(chunk: Chunk, written: Collection[str]) -> tuple[Table, dict[str, list[Any]]] | None:
    """Give a table and the `written` cells, if all lines are like the first and hold mostly short numbers."""
    try:
        names, stencil = _cut_stencil(chunk.data[: chunk.data.index(b"\n") + 1], written)
        if not 0 < chunk.n_lines * len(names) < len(chunk.data):  # The first line may be far the widest.
            return None
        numbers = np.empty((chunk.n_lines, len(names)))
        others = np.empty((numbers.size // _CELLS_PER_OTHER, 4), np.int64)
        if (n_others := _scan(np.frombuffer(chunk.data, np.uint8), stencil, numbers, others)) < 0:
            return None
        rows, columns, starts, ends = others[:n_others].T
        texts = [chunk.data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        cells = json.loads(f"[{b','.join(texts).decode()}]")
    except (ValueError, RecursionError):
        return None
    if len(cells) != n_others or not SCALARS.issuperset(map(type, cells)):
        return None
    as_written = {
        names[column]: [cells[at] for at in np.flatnonzero(columns == column).tolist()]
        for column in np.flatnonzero(stencil.as_written).tolist()
    }
    return _with_cells(names, numbers, rows, columns, cells), as_written


def _cut_stencil(line: bytes, written: Collection[str]) -> tuple[tuple[str, ...], Stencil]:
    edges = [edge for token in _KEY_OR_VALUE.finditer(line) if token[1] for edge in token.span()]
    parts = [line[start:end] for start, end in zip([0, *edges[1::2]], [*edges[::2], None], strict=True)]
    numbered = json.loads((parts[0] + b"".join(b"%d %s" % pair for pair in enumerate(parts[1:]))).decode())
    if type(numbered) is not dict or list((places := flatten(numbered)).values()) != list(
        range(len(parts) - 1)
    ):
        raise ValueError("the line is no object, or repeats a key")
    check_width(len(places))
    text, bounds = np.frombuffer(b"".join(parts), np.uint8), np.cumsum([0, *map(len, parts)])
    return tuple(places), Stencil(text, bounds, np.array([name in written for name in places], np.bool_))


def _with_cells(
    names: tuple[str, ...], numbers: Floats, rows: Ints, columns: Ints, cells: list[Any]
) -> Table:
    held = Table.of_cells(("",), cells, len(cells))
    numbers[rows, columns], is_word = held.numbers[:, 0], held.codes.any(axis=1)
    coded, places = np.unique(columns[is_word], return_inverse=True)
    codes = np.zeros((len(numbers), len(coded)), np.int32)
    codes[rows[is_word], places] = held.codes[is_word].ravel()
    return Table(names, numbers, coded, codes, held.words)


# No kernel below steps over a line's end but by matching the stencil's, so none can leave the data.
# An unsigned index spares the test for a negative one.
@kernel(inline=False)
def _scan(data: Bytes, stencil: Stencil, numbers: Floats, others: Ints) -> int:
    """Fill in the short numbers, and list the row, column and span of the others. Count those, or give -1."""
    text, bounds, as_written = stencil
    at = n_others = 0
    for row in range(len(numbers)):
        for column in range(len(as_written) + 1):
            for place in range(bounds[column], bounds[column + 1]):
                if data[np.uint64(at)] != text[np.uint64(place)]:
                    return -1
                at += 1
            if column == len(as_written):
                break
            start, stop = at, text[bounds[column + 1]]
            at, number = _short_number(data, start)
            numbers[row, column] = number
            if np.isnan(number) or data[at] != stop or as_written[column]:
                if n_others == len(others):
                    return -1
                at, other = _value_end(data, start, stop), others[n_others]
                other[0], other[1], other[2], other[3] = row, column, start, at
                n_others += 1
    return n_others


@kernel()
def _short_number(data: Bytes, at: int) -> tuple[int, float]:
    """Give where digits and a fraction end, and their value. NaN if they are no short number of JSON's."""
    negative = data[at] == _MINUS
    first = at + negative
    point, digits, _ = _more_digits(data, first, 0)
    end, scale, is_valid = point, 1.0, point == first + 1 or (point > first and data[first] != _ZERO)
    if data[point] == _POINT:
        end, digits, scale = _more_digits(data, point + 1, digits)
        is_valid &= scale > 1
    is_valid &= end - first <= _SHORT and (digits > 0 or not negative)  # -0 has no sign, and -0.0 has.
    return end, (-digits if negative else digits) / scale if is_valid else np.nan


@kernel()
def _more_digits(data: Bytes, at: int, digits: int) -> tuple[int, int, float]:
    scale = 1.0
    while _ZERO <= data[np.uint64(at)] <= _ZERO + 9:
        digits = 10 * digits + data[np.uint64(at)] - _ZERO
        at, scale = at + 1, 10 * scale
    return at, digits, scale


@kernel()
def _value_end(data: Bytes, at: int, stop: int) -> int:
    quoted = False
    while data[at] != _NEWLINE and (quoted or data[at] != stop):
        quoted ^= data[at] == _QUOTE
        at += 2 if data[at] == _BACKSLASH and data[at + 1] != _NEWLINE else 1
    return at
