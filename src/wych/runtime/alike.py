"""Read a long JSON list of objects that look alike, several times as fast as with a dict for each."""

import struct
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from itertools import chain, starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from wych.columns.cells import EXACT, flatten, largest
from wych.columns.frames import of_strings
from wych.columns.table import Table
from wych.kernels.jit import Floats
from wych.runtime.wire import MAX_CELLS, count

_FEW_BYTES = 32_000  # Fewer are not worth a sample.
_FEW_FIELDS = 200  # With more, msgspec is slow to find those that come out of order.

Shape = tuple[tuple[str, Any], ...]
"""Each key, with the shape of its object, or else whether it holds words."""


def parse_alike(
    data: bytes, written: Collection[str], apart: Collection[str | None], sample: Any = None
) -> tuple[Table, dict[str, list[Any]]] | None:
    """Read objects that look like `sample`, or like the first ones.

    Gives a table of all fields but those `apart`, and the `written` ones as they were sent. For any
    surprise it gives None, and `wire.parse` has the last word.
    """
    if len(data) < _FEW_BYTES:
        return None
    with suppress(ValueError, TypeError, LookupError, AttributeError, OverflowError):
        if sample is None:
            sample = from_json(data[: max(len(data) // 100, _FEW_BYTES // 4)], allow_partial=True)[:-1]
        orders = {tuple(flatten(one)) for one in sample}
        width = len(set().union(*orders))
        if 0 < width * count(data, "{") <= MAX_CELLS and (width <= _FEW_FIELDS or len(orders) == 1):
            reader = _reader(_shape_of(sample), tuple(apart))
            rows = reader.decode(data)
            return reader.table(rows), {name: reader.cells(rows, name) for name in written}
    return None


def _shape_of(objects: list[Any]) -> Shape:
    shape: dict[str, Any] = {}
    for key in dict.fromkeys(chain.from_iterable(objects)):
        cells = [cell for one in objects if (cell := one.get(key)) is not None] or [None]
        shape[key] = _shape_of(cells) if type(cells[0]) is dict else type(cells[0]) is str
    return tuple(shape.items())


class _Reader:
    """Decodes objects of one shape as structs, and refuses all others."""

    def __init__(self, shape: Shape, apart: Collection[str | None]) -> None:
        self._apart = apart
        self._paths: dict[str, str] = {}  # from each dotted name to its attribute
        self._numbers: list[str] = []
        self._words: list[str] = []
        self.decode = msgspec.json.Decoder(list[self._struct(shape)]).decode  # type: ignore[misc]

    def _struct(self, shape: Shape, name_prefix: str = "", path_prefix: str = "") -> Any:
        fields: list[Any] = []
        for at, (key, holds) in enumerate(shape):
            name, path = name_prefix + key, f"{path_prefix}f{at}"
            if type(holds) is tuple:
                inner = self._struct(holds, f"{name}.", f"{path}.")
                fields.append((f"f{at}", inner, msgspec.field(name=key, default_factory=inner)))
            else:
                kind = self._add_column(name, path, holds)
                fields.append((f"f{at}", kind, msgspec.field(name=key, default=None)))
        return msgspec.defstruct("Row", fields, forbid_unknown_fields=True, gc=False)

    def _add_column(self, name: str, path: str, holds_words: bool) -> Any:
        if self._paths.setdefault(name, path) != path:
            raise ValueError("a dotted key has the name of a nested one")
        if name in self._apart:
            return int | float | bool | str | None
        (self._words if holds_words else self._numbers).append(name)
        return str | None if holds_words else int | float | bool | None

    def cells(self, rows: list[Any], name: str) -> list[Any]:
        return list(map(attrgetter(self._paths[name]), rows)) if name in self._paths else [None] * len(rows)

    def table(self, rows: list[Any]) -> Table:
        numbers = self._matrix(rows)
        if largest(numbers) >= EXACT:
            raise ValueError("a float may have rounded a whole number")
        parts = [Table.of_numbers(tuple(self._numbers), numbers)]
        if self._words:
            columns = [pa.chunked_array([self.cells(rows, name)], pa.string()) for name in self._words]
            parts.append(of_strings(tuple(self._words), columns))
        return Table.join((name for name in self._paths if name not in self._apart), parts, len(rows))

    def _matrix(self, rows: list[Any]) -> Floats:
        width = len(self._numbers)
        if width > 1:
            numbers_of = attrgetter(*(self._paths[name] for name in self._numbers))
            with suppress(struct.error):  # This is the quicker way, but takes no None.
                packed = bytearray().join(starmap(struct.Struct(f"{width}d").pack, map(numbers_of, rows)))
                return np.frombuffer(packed).reshape(len(rows), width)
        columns = np.array([self.cells(rows, name) for name in self._numbers], np.float64)
        return columns.reshape(width, len(rows)).T.copy()


_reader = lru_cache(maxsize=8)(_Reader)
