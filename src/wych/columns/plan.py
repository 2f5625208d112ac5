"""How rows with given column names become floats, for as long as no column's reading changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import hypot, nan
from operator import itemgetter
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import plain, tidy
from wych.columns.column import Column
from wych.columns.features import AGE, PARTS
from wych.columns.notation import DEFAULT_NOTATION
from wych.columns.parsers import CellParser, parser_for
from wych.columns.quantities import HUGE
from wych.columns.table import Table
from wych.columns.text import bucket_texts, pack_tags, pack_texts, tags_of, words_of
from wych.columns.times import DAY, calendar, zone_offsets
from wych.core.layout import CALENDAR, TAGS, TIME, WORDS, Layout
from wych.kernels.jit import Floats
from wych.kernels.tokens import MAX_TOKEN

_PACKERS = {f"{WORDS}0": pack_texts, f"{TAGS}0": pack_tags, ".words0": bucket_texts}
_FEW_CELLS = 64  # Python checks fewer sooner than NumPy does.
_UNUSUAL = (KeyError, TypeError, ValueError, OverflowError)


def parser_of(column: Column, missing: tuple[str, ...]) -> CellParser:
    if column.role in ("number", "time"):
        return parser_for(column.role, missing, column.notation)
    return parser_for("category" if column.role == "identifier" else column.role, missing)


def names_in(parser: CellParser, cell: Any) -> dict[int, str]:
    """The category, words or tags in a cell, by hash."""
    if (code := parser[cell := plain(cell)]) != code:
        return {}
    text = cell if isinstance(cell, str) else str(tidy(cell))
    if parser.role == "category":
        return {int(code): text.strip()}
    return words_of(text) if parser.role == "text" else tags_of(text)


class _Time(NamedTuple):
    at: int  # among the columns
    local: int  # the place in a raw row of its local time
    hour: int  # the first of its calendar features
    n_cycles: int
    zone: str
    is_local: bool  # Models saved in formats 1 and 2 know the hour in UTC.


class _Age(NamedTuple):
    feature: int
    at: int
    reference: int  # the place in a raw row of the time at which it is taken
    fixed: float  # added to that


class Plan:
    """Two steps: cells give a raw row, and that gives the layout's features.

    A raw row has one float for each column, then the local time of each column of times. Unless it is
    already the row of features, it ends in 0 and NaN, for features to refer to.

    Parameters
    ----------
    columns
        In the order of the cells. What the plan needs of them is copied, as a review may change it.
    """

    def __init__(self, columns: Sequence[Column], layout: Layout, missing: tuple[str, ...]) -> None:
        self.columns, self.layout, self._missing = columns, layout, missing
        self.names = tuple(column.name for column in columns)
        self.unborn = [at for at, column in enumerate(columns) if column.role == "empty"]
        self.vocabularies = [(at, one.vocabulary) for at, one in enumerate(columns) if one.vocabulary]
        self.parsers = [parser_of(column, missing) for column in columns]
        by_role = defaultdict(list)
        for at, column in enumerate(columns):
            by_role[column.role].append(at)
        self.measured = by_role["number"] + by_role["time"] + self.unborn  # where a word may be a stray
        self._categories, self._identifiers = by_role["category"], by_role["identifier"]
        self._looked_up = [
            (at, self.parsers[at]) for at, one in enumerate(columns) if one.role not in ("number", "time")
        ]
        self._clean = parser_for("number", missing).clean
        self._has_markers = bool(parser_for("number", missing).blank_numbers)
        self._getter = itemgetter(*self.names) if len(columns) > 1 else self._get_few
        self._last: tuple[Any, Floats] = None, np.empty(0)
        self._known = frozenset(self.names)
        self._place_features(by_role["time"])

    def _place_features(self, times: list[int]) -> None:
        zero, absent = len(self.names) + len(times), len(self.names) + len(times) + 1
        places = {name: at for at, name in enumerate(self.names)}
        sources, starts = [absent] * len(self.layout), {}
        self._packed, self._ages = [], list[_Age]()
        for feature_at, feature in enumerate(self.layout):
            if feature.retired or (at := places.get(feature.column)) is None:
                continue
            starts[at, part := feature.part] = feature_at
            if part in ("", TIME):
                sources[feature_at] = at
            elif part in _PACKERS:
                self._packed.append((at, feature_at, _PACKERS[part]))
            elif part == AGE and isinstance(when := self.columns[at].age_at, str):
                self._ages.append(_Age(feature_at, at, places.get(when, absent), 0.0))
            elif part == AGE:
                self._ages.append(_Age(feature_at, at, zero, float(when or 0)))
        self.times = [
            _Time(at, local, starts[at, CALENDAR[0]], one.n_cycles, one.notation.zone, (at, TIME) in starts)
            for local, at in enumerate(times, len(self.names))
            for one in [self.columns[at]]
        ]
        self._is_identity = sources == list(range(len(self.names)))
        self._sources = np.array(sources, np.intp)
        self._tail = [] if self._is_identity else [nan] * len(times) + [0.0, nan]
        self.raw_width = len(self.names) + len(self._tail)
        self._pack: Callable[..., None] = Struct(f"{self.raw_width}d").pack_into

    def read(self, table: Table) -> Floats:
        """Give fresh raw rows, with shape (n_rows, raw_width), each float finite or NaN."""
        raw = np.empty((len(table), self.raw_width))
        raw[:, : len(self.names)], raw[:, len(self.names) :] = table.numbers, self._tail
        self._clean(raw[:, : len(self.names)])
        for at in self._categories:
            if (found := ~np.isnan(numbers := raw[:, at])).any():
                distinct, inverse = np.unique(numbers[found], return_inverse=True)
                numbers[found] = self.parsers[at].parse_all(distinct.tolist())[inverse]
        for time in self.times:
            self._read_times(table, time, raw)
        for at in table.coded.tolist():
            if self.parsers[at].role != "time":
                rows, words, inverse = table.words_in(at)
                raw[rows, at] = self.parsers[at].parse_all(words)[inverse]
        return raw

    def _read_times(self, table: Table, time: _Time, raw: Floats) -> None:
        told, parser = table.notations.get(self.names[time.at], DEFAULT_NOTATION), self.parsers[time.at]
        if told.date_order and parser.notation and parser.notation.date_order != "ymd":
            parser = parser_for("time", self._missing, told)  # Another file may have another order.
        seconds, offsets = parser.column_moments(table, time.at).T
        zone = time.zone if told.zone in ("", "UTC") else told.zone
        if (in_utc := np.isnan(offsets)).any():
            offsets[in_utc] = zone_offsets(seconds[in_utc], zone) if zone else 0
        raw[:, time.at], raw[:, time.local] = seconds, seconds + offsets * time.is_local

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
        return any(raw[time.at] != raw[time.at] for time in self.times) if self.times else False

    def read_any(self, flat: Mapping[str, Any]) -> Floats:
        """Read a flat record, whose cells may be any scalars. Unknown keys are left out."""
        cells = zip(map(flat.get, self.names), self.parsers, strict=True)
        return self._read_cells([parser[cell] if parser.role == "number" else cell for cell, parser in cells])

    def _read_cells(self, given: Any) -> Floats:
        last, raw = self._last
        if not self.times and given == last:  # A row is usually predicted and then learned.
            return raw
        cells = given
        if self._tail or self._looked_up:
            cells = [*given, *self._tail]
            for at, parser in self._looked_up:
                cells[at] = parser[cells[at]]
            for at in self._identifiers:  # `read` spares their numbers the hashing.
                cells[at] = cell if type(cell := plain(given[at])) is float else cells[at]
            for at, local, _, _, zone, is_local in self.times:
                cells[at], offset = self.parsers[at].moment(cells[at])
                if offset != offset:
                    offset = zone_offsets(np.array([cells[at]]), zone).item() if zone else 0
                cells[local] = cells[at] + offset * is_local
        # One call refuses what is no number, and shows infinities and sentinels unless NaN hides them.
        size = hypot(*cells[: len(self.names)])
        if size != size and len(cells) < _FEW_CELLS:
            size = hypot(*[cell for cell in cells if cell == cell])
        self._pack(raw := np.empty(len(cells)), 0, *cells)
        if self._has_markers or not size < HUGE:
            self._clean(raw[: len(self.names)])
        self._last = given, raw
        return raw

    def _get_few(self, x: Mapping[str, Any]) -> list[Any]:
        return [x[name] for name in self.names]

    def expand(self, raw: Floats, table: Table) -> Floats:
        """Give a block's features, with shape (n_rows, len(layout)), in C order."""
        if self._is_identity:
            return raw
        values = raw.take(self._sources, axis=1)
        for time in self.times:
            for at, part in enumerate(calendar(raw[:, time.local].copy(), time.n_cycles), time.hour):
                values[:, at] = part
        for feature, at, reference, fixed in self._ages:
            values[:, feature] = (raw[:, reference] + fixed - raw[:, at]) / DAY
        for at, start, pack in self._packed:
            rows = np.flatnonzero(~np.isnan(raw[:, at]))
            texts = dict[str, int]()
            inverse = [texts.setdefault(str(tidy(cell)), len(texts)) for cell in table.cells_at(at, rows)]
            packed = pack(list(texts))
            values[rows, start : start + packed.shape[1]] = packed[inverse]
        return values

    def expand_one(self, raw: Floats, flat: Mapping[str, Any]) -> Floats:
        """Give the features of one row."""
        if self._is_identity:
            return raw
        values = raw[self._sources]
        for _, local, hour, n_cycles, _, _ in self.times:
            values[hour], values[hour + 1], values[hour + 2] = calendar(raw.item(local), n_cycles)
        for feature, at, reference, fixed in self._ages:
            values[feature] = (raw.item(reference) + fixed - raw.item(at)) / DAY
        for at, start, pack in self._packed:
            if raw[at] == raw[at]:
                packed = pack([str(tidy(plain(flat[self.names[at]])))])[0]
                values[start : start + len(packed)] = packed
        return values

    def note_names(self, first_row: int, table: Table, raw: Floats, values: Floats) -> None:
        """Show a block to the columns' vocabularies."""
        starts = {at: start for at, start, _ in self._packed}

        def codes(at: int) -> Floats:
            if at not in starts:
                return raw[:, at, None]
            width = len(PARTS[self.parsers[at].role])
            tokens = np.hstack(np.divmod(values[:, starts[at] : starts[at] + width], MAX_TOKEN + 1))
            return np.where(tokens > 0, tokens, nan)

        def names(at: int, rows: NDArray[np.intp]) -> Iterator[dict[int, str]]:
            return map(partial(names_in, self.parsers[at]), table.cells_at(at, rows))

        for at, vocabulary in self.vocabularies:
            vocabulary.note_block(first_row, len(raw), partial(codes, at), partial(names, at))
