"""Rows on disk, in segments that never change, so that a checkpoint can be written while the job goes on."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wych.core.state import Stateful, Tree
from wych.kernels.jit import Ints
from wych.persist.blobs import Blob

SEGMENT_ROWS = 1 << 13
"""The most rows from a segment's first to its last."""

Columns = Mapping[str, NDArray[Any]]
"""Arrays by name, each of shape (n_slots,) or (n_slots, width)."""


class _Segment(NamedTuple):
    first: int
    offsets: NDArray[np.uint16]  # (n_rows,) of its rows from `first`, rising
    fields: list[list[Any]]  # each column's name, type and shape in a row, as they were then
    blob: Blob

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype([(name, kind, tuple(shape)) for name, kind, shape in self.fields])


def copy_rows(saved: Any, names: Any, columns: Columns, slots: Ints) -> None:
    """Copy the named arrays into the slots of the columns, whose widths may have changed since."""
    for name in columns.keys() & names:
        shared = tuple(map(slice, map(min, saved[name].shape[1:], columns[name].shape[1:])))
        where: Any = slots, *shared
        columns[name][where] = saved[name][(slice(None), *shared)]


class SpilledRows(Stateful):
    """Takes rows in rising order, and gives any of them back."""

    def __init__(self) -> None:
        self._segments: list[_Segment] = []

    def add(self, rows: Ints, columns: Columns, slots: Ints) -> None:
        """Write the `slots` (n_rows,) of the columns, as `rows` (n_rows,)."""
        if len(rows):
            fields = [[name, array.dtype.str, list(array.shape[1:])] for name, array in columns.items()]
            segment = _Segment(int(rows[0]), (rows - rows[0]).astype(np.uint16), fields, None)  # type: ignore[arg-type]
            records = np.empty(len(rows), segment.dtype)
            for name, array in columns.items():
                records[name] = array[slots]
            segment.offsets.flags.writeable = False
            self._segments.append(segment._replace(blob=Blob(records.tobytes())))

    def read(self, rows: Ints, columns: Columns, slots: Ints) -> None:
        """Fill the `slots` of those among `rows` that are here. The rows are sorted."""
        edges = np.searchsorted(rows, [segment.first for segment in self._segments]).tolist()
        for segment, (start, stop) in zip(self._segments, pairwise([*edges, len(rows)]), strict=True):
            if start == stop:
                continue
            offsets, dtype = rows[start:stop] - segment.first, segment.dtype
            places = np.searchsorted(segment.offsets, offsets).clip(max=len(segment.offsets) - 1)
            found = segment.offsets[places] == offsets
            places = places[found]
            runs = np.flatnonzero(np.diff(places, prepend=-2) != 1)
            spans = np.column_stack([places[runs], np.diff(runs, append=len(places))]) * dtype.itemsize
            records = np.frombuffer(segment.blob.read(spans.tolist()), dtype)
            copy_rows(records, dtype.names, columns, slots[start:stop][found])

    def keep(self, first: int, stop: int) -> None:
        """Drop the segments that hold no row from `first` to `stop`."""
        self._segments = [
            s for s in self._segments if first <= s.first + int(s.offsets[-1]) and s.first < stop
        ]

    def snapshot(self) -> Tree:
        return {"segments": [segment._asdict() for segment in self._segments]}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        spilled = cls()
        spilled._segments = [_Segment(**segment) for segment in tree["segments"]]
        return spilled
