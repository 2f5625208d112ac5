"""Rows on disk, in segments that never change, so that a checkpoint can be written while the job goes on."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.core.state import Stateful, Tree
from wych.kernels.jit import Ints
from wych.persist.blobs import Blob

SEGMENT_ROWS = 1 << 13
"""The most rows from a segment's first to its last."""

_PAGE_BYTES = 1 << 15

Columns = Mapping[str, NDArray[Any]]
"""Arrays by name, each of shape (n_slots,) or (n_slots, width)."""


class _Segment(NamedTuple):
    """Rows as records, in pages that are compressed apart, so that one row is quick to read."""

    first: int
    offsets: NDArray[np.uint16]  # (n_rows,) of its rows from `first`, rising
    fields: list[list[Any]]  # each column's name, type and shape in a row, as they were then
    page_rows: int
    page_edges: Ints  # (n_pages + 1,) in the blob
    blob: Blob

    @classmethod
    def write(cls, rows: Ints, columns: Columns, slots: Ints) -> "_Segment":
        fields = [[name, array.dtype.str, list(array.shape[1:])] for name, array in columns.items()]
        records = np.empty(len(rows), _dtype(fields))
        for name, array in columns.items():
            records[name] = array[slots]
        raw, step = records.view(np.uint8).reshape(len(rows), -1), max(_PAGE_BYTES // records.itemsize, 1)
        # A page is stored by its records' first bytes, then their second, and so on, which compresses better.
        pages = [pa.compress(raw[at : at + step].T.tobytes(), "zstd") for at in range(0, len(rows), step)]
        offsets, edges = (rows - rows[0]).astype(np.uint16), np.cumsum([0, *map(len, pages)])
        offsets.flags.writeable = False
        return cls(int(rows[0]), offsets, fields, step, edges, Blob(b"".join(pages)))

    def read(self, places: Ints) -> NDArray[Any]:
        """Give the records at these places among `offsets`, which are sorted."""
        dtype, (pages, within) = _dtype(self.fields), np.divmod(places, self.page_rows)
        raw = np.empty((len(places), dtype.itemsize), np.uint8)
        for start, stop in pairwise([*np.flatnonzero(np.diff(pages, prepend=-1)).tolist(), len(places)]):
            page = pages.item(start)
            n_rows = min(self.page_rows, len(self.offsets) - page * self.page_rows)
            packed = self.blob.read(*self.page_edges[page : page + 2].tolist())
            data = np.frombuffer(pa.decompress(packed, n_rows * dtype.itemsize, "zstd"), np.uint8)
            raw[start:stop] = data.reshape(-1, n_rows).T[within[start:stop]]
        return raw.reshape(-1).view(dtype)


def _dtype(fields: list[list[Any]]) -> np.dtype[Any]:
    return np.dtype([(name, kind, tuple(shape)) for name, kind, shape in fields])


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
            self._segments.append(_Segment.write(rows, columns, slots))

    def read(self, rows: Ints, columns: Columns, slots: Ints) -> None:
        """Fill the `slots` of those among `rows` that are here. The rows are sorted."""
        edges = np.searchsorted(rows, [segment.first for segment in self._segments]).tolist()
        for segment, (start, stop) in zip(self._segments, pairwise([*edges, len(rows)]), strict=True):
            if start == stop:
                continue
            offsets = rows[start:stop] - segment.first
            places = np.searchsorted(segment.offsets, offsets).clip(max=len(segment.offsets) - 1)
            found = segment.offsets[places] == offsets
            records = segment.read(places[found])
            copy_rows(records, records.dtype.names, columns, slots[start:stop][found])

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
