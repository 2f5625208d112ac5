"""How rows with given column names become floats, for as long as no role changes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from math import hypot, nan
from operator import itemgetter
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import HUGE, plain
from wych.columns.roles import Column
from wych.columns.table import Table, tidy
from wych.columns.text import bucket_texts, pack_tags, pack_texts
from wych.columns.values import calendar, reader
from wych.core.layout import TAGS, TIME, WORDS, Layout

Floats = NDArray[np.float64]
_UNUSUAL = (KeyError, TypeError, ValueError, OverflowError)
_PACKERS = {f"{WORDS}0": pack_texts, f"{TAGS}0": pack_tags, ".words0": bucket_texts}


class Plan:
    """Two steps: cells give one raw float a column, and raw floats give the layout's features."""

    def __init__(self, columns: Sequence[Column], layout: Layout, missing: tuple[str, ...]) -> None:
        self.columns = columns
        self.names = tuple(column.name for column in columns)
        self.unborn = [at for at, column in enumerate(columns) if column.role == "empty"]
        self._roles = np.array([column.role for column in columns], "U10")
        readers = {role: reader(role, missing) for role in {column.role for column in columns}}
        self._readers = [readers[column.role] for column in columns]
        self._looked_up = [(at, read) for at, read in enumerate(self._readers) if read.role != "number"]
        self._categories = np.flatnonzero(self._roles == "category")
        self._clean = reader("number", missing).clean
        self._has_markers = bool(reader("number", missing).blank_numbers)
        self._getter = itemgetter(*self.names) if len(columns) > 1 else self._get_few
        self._last: tuple[Any, Floats] = None, np.empty(0)
        self._known = frozenset(self.names)
        self._pack: Callable[..., None] = Struct(f"{len(columns)}d").pack_into

        starts: dict[str, int] = {}
        for at, feature in enumerate(layout):
            if not feature.retired:
                starts.setdefault(feature.column, at)
        places = defaultdict(list)
        sources = [-1] * len(layout)
        for at, column in enumerate(columns):
            if column.name in starts:
                places[column.role].append((at, starts[column.name]))
                sources[starts[column.name]] = at
        self.times = places["time"]
        for at, start in self.times:
            if start + 3 < len(layout) and layout[start + 3].name.startswith(self.names[at] + TIME):
                sources[start + 3] = at
        self.packed = [
            (at, start, _PACKERS[layout[start].part]) for at, start in places["text"] + places["tags"]
        ]
        self._is_identity = sources == list(range(len(columns)))
        self._sources = np.array(sources, np.intp)
        self._unfilled = np.flatnonzero(self._sources < 0)

    def read(self, table: Table) -> Floats:
        """Give a fresh (n_rows, n_columns) array of raw floats, each finite or NaN."""
        raw = self._clean(table.numbers.copy())
        if len(self._categories) and (found := ~np.isnan(numbers := raw[:, self._categories])).any():
            distinct, inverse = np.unique(numbers[found], return_inverse=True)
            numbers[found] = _look_up(self._readers[self._categories[0]], distinct.tolist())[inverse]
            raw[:, self._categories] = numbers
        roles = self._roles[table.coded]
        for role in set(roles.tolist()):
            columns, codes = table.coded[roles == role], table.codes.T[roles == role].astype(np.intp)
            used = np.zeros(len(table.words), np.bool_)
            used[codes] = True
            values, present = np.empty(len(used)), np.flatnonzero(used).tolist()
            values[present] = _look_up(self._readers[columns[0]], [table.words[code] for code in present])
            raw.T[columns] = np.where(codes, values[codes], raw.T[columns]) if used[0] else values[codes]
        return raw

    def read_usual(self, x: Mapping[Any, Any]) -> Floats | None:
        """Read a flat dict of known keys, with numbers where numbers belong. None for any other."""
        if type(x) is not dict:
            return None
        try:
            if len(x) == len(self.names):
                return self._read_cells(self._getter(x))
        except _UNUSUAL:
            pass
        try:
            if x.keys() <= self._known:
                return self._read_cells([nan if cell is None else cell for cell in map(x.get, self.names)])
        except _UNUSUAL:
            pass
        return None

    def may_hold_news(self, x: Mapping[str, Any], raw: Floats) -> bool:
        """Whether a usual dict may still hold a column's first value, or a stray among times."""
        for at in self.unborn:
            if x.get(self.names[at]) is not None:
                return True
        return any(raw[at] != raw[at] for at, _ in self.times) if self.times else False

    def read_any(self, flat: Mapping[str, Any]) -> Floats:
        cells = zip(map(flat.get, self.names), self._readers, strict=True)
        raw = [cell if type(cell) is float and read.role == "number" else read[cell] for cell, read in cells]
        return self._clean(np.array(raw))

    def expand(self, raw: Floats, table: Table, values: Floats) -> Floats:
        """Write the features of a block into `values`."""
        if self.names:
            raw.take(self._sources, axis=1, out=values, mode="clip")
        values[:, self._unfilled] = nan
        for at, start in self.times:
            values[:, start : start + 3] = np.transpose(calendar(raw[:, at], self.columns[at].n_cycles))
        for at, start, pack in self.packed:
            cells, rows = table.column(at), np.flatnonzero(~np.isnan(raw[:, at]))
            packed = pack([str(tidy(cells[row])) for row in rows.tolist()])
            values[rows, start : start + packed.shape[1]] = packed
        return values

    def expand_one(self, raw: Floats, flat: Mapping[str, Any]) -> Floats:
        """Give the features of one row."""
        if self._is_identity:
            return raw
        values = raw[self._sources]
        if len(self._unfilled):
            values[self._unfilled] = nan
            for at, start in self.times:
                values[start : start + 3] = calendar(raw.item(at), self.columns[at].n_cycles)
            for at, start, pack in self.packed:
                if raw[at] == raw[at]:
                    packed = pack([str(tidy(plain(flat[self.names[at]])))])[0]
                    values[start : start + len(packed)] = packed
        return values

    def _read_cells(self, given: Any) -> Floats:
        last, raw = self._last
        if given == last:  # A row is usually predicted and then learned.
            return raw
        cells = given
        if self._looked_up:
            cells = list(given)
            for at, read in self._looked_up:
                cells[at] = read[cells[at]]
        # One call refuses what is no number, and shows NaN, infinities and sentinels.
        is_clean = hypot(*cells) < HUGE and not self._has_markers
        raw = np.empty(len(cells))
        self._pack(raw, 0, *cells)
        self._last = given, raw if is_clean else self._clean(raw)
        return raw

    def _get_few(self, x: Mapping[str, Any]) -> list[Any]:
        return [x[name] for name in self.names]


def _look_up(read: Mapping[Any, float], cells: Sequence[Any]) -> Floats:
    return np.fromiter(map(read.__getitem__, cells), np.float64, len(cells))
