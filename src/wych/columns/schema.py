"""The one typing step, which learns each column's role as rows go by."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import repeat
from typing import Any, Self

import numpy as np

from wych.columns.cells import Cell, check_width, flatten, parents, plain
from wych.columns.column import Column
from wych.columns.features import explain_parts, with_new_ages, with_new_roles
from wych.columns.frames import of_records
from wych.columns.matching import NameMatcher
from wych.columns.notation import DEFAULT_NOTATION
from wych.columns.options import ColumnOptions
from wych.columns.parsers import parser_for
from wych.columns.plan import Plan, names_in, parser_of
from wych.columns.roles import PADDED, Role, Verdict
from wych.columns.table import Table
from wych.core.layout import Layout, restore_layout, snapshot_layout
from wych.core.state import Stateful, Tree
from wych.errors import DataError
from wych.kernels.jit import Floats

_FIRST_REVIEW = 4
_FIRST_AGES = 16
_LONGEST_WAIT = 1024
_LAST_ROWS = 8  # before each review, which keep an eye on columns that seem settled
_PROMPT_BIRTHS = 64  # rows that bring new columns
_CROWD, _CROWD_OF_TEXTS = 64, 8  # More new columns than this in one row may be an accident.
_CROWDED_ROWS = 8  # between two reviews, which show that they are none
_BLOCK_CELLS = 1 << 20
_UNCOUNTED = 256  # Small blocks wait to be counted together.
_TOLD_BY_OPTION: dict[str, tuple[Role, str]] = {
    "categorical": ("category", "it was named as categorical"),
    "numeric": ("number", "it was named as numeric"),
    "ignore": ("ignored", "it was named to be ignored"),
}
_TOLD_BY_SOURCE: dict[str, tuple[Role, str]] = {
    "category": ("category", "its type says so"),
    "time": ("time", "its type says so"),
    "padded": ("category", PADDED),
}


class SchemaInferrer(Stateful):
    """Turn cells into floats that are finite or NaN, without looking ahead.

    A column's features exist from its first value. Roles are reviewed after 4, 8, 16 rows and so
    on, then every 1,024, so the floats never depend on how the rows are split or passed.

    Examples
    --------
    >>> columns = SchemaInferrer()
    >>> columns.observe_one({"load": 0.5, "when": "2027-01-04 06:30"})[0].item()
    0.5
    >>> [feature.name for feature in columns.layout]
    ['load', 'when.hour', 'when.weekday', 'when.season', 'when.seconds']
    """

    def __init__(self, options: ColumnOptions | None = None) -> None:
        self.options = options or ColumnOptions()
        self.layout: Layout = ()
        self.n_rows = self._first_counted = 0
        self._presence = parser_for("identifier", self.options.missing)
        self._columns: dict[str, Column] = {}
        self._matcher = NameMatcher()
        self._last_review, self._next_review = 0, _FIRST_REVIEW
        self._n_births = self._next_birth = self._n_crowded = 0
        self._turned_away: set[str] = set()  # until the end of the call
        self._plans: dict[tuple[str, ...], Plan] = {}
        self._dict_plan: Plan | None = None
        self._watched: Plan | None = None  # the plan that the next three fields refer to
        self._uncounted: list[Floats] = []
        self._sampled: list[int] = []
        self._sampled_late: list[int] = []

    @property
    def names(self) -> list[str]:
        """Every column seen so far."""
        return list(self._columns)

    def observe(self, table: Table) -> list[tuple[Floats, Layout]]:
        """Type a table and learn from it. If it is refused, nothing has changed.

        Gives C-ordered blocks of shape (n_rows, len(layout)), each with its layout.
        """
        if table.names not in self._plans:
            check_width(len(self._columns.keys() | table.names))
            self._meet(self._matcher.match_table(table[:0]).names)
        blocks: list[tuple[Floats, Layout]] = []
        start, stride = 0, max(self.n_rows, 128)
        while start < len(table):
            if self.n_rows == self._next_review:
                self._review()
            most = max(_BLOCK_CELLS // max(len(self.layout), len(table.names), 1), 16)
            piece = self._matcher.match_table(table[start : start + min(stride, most)])
            values, layout = self._observe_while_unchanged(piece)
            start += len(values)
            # One change is often followed by another, and each costs a new reading of the piece.
            stride = min(4 * stride, most) if len(values) == len(piece) else max(2 * len(values), 32)
            if blocks and blocks[-1][1] is layout and len(blocks[-1][0]) < _LONGEST_WAIT:
                values = np.concatenate([blocks.pop()[0], values])
            if len(values):
                blocks.append((values, layout))
        self._forget_turned_away()
        return blocks

    def peek(self, table: Table) -> Floats:
        """Type rows under the present layout, each on its own, and change nothing."""
        table = self._matcher.match_table(table)
        plan = self._plan(table.names)
        return plan.expand(plan.read(table), table)

    def peek_one(self, x: Mapping[Any, Any]) -> Floats:
        """`peek` for one dict. Do not write into the result."""
        plan = self._dict_plan or self._plan_for_dicts()
        raw = plan.read_usual(x)
        if raw is None:
            raw = plan.read_any(x := self._flat(x))
        return plan.expand_one(raw, x)

    def observe_one(self, x: Mapping[Any, Any]) -> Floats:
        """`observe` for one dict. The row follows `layout` as it is afterwards."""
        plan = self._dict_plan or self._plan_for_dicts()
        raw = plan.read_usual(x)
        if raw is None or self.n_rows == self._next_review or plan.may_hold_news(x, raw):
            x = {name: plain(cell) for name, cell in self._flat(x).items()}
            if self.n_rows == self._next_review or not self._is_known(x):
                return self.observe(of_records([x]))[0][0][0]
            raw = plan.read_any(x)
            for at in plan.measured:
                if raw[at] != raw[at] and (cell := x.get(plan.names[at])) is not None:
                    self._check_stray(plan.columns[at], self.n_rows, cell)
        if plan is not self._watched or len(self._uncounted) == _UNCOUNTED:
            self._turn_to(plan)
        self._uncounted.append(raw)
        for at, vocabulary in plan.vocabularies:
            if vocabulary.wants(self.n_rows):
                vocabulary.note(names_in(plan.parsers[at], x.get(plan.names[at])))
        self.n_rows += 1
        for at in self._sampled_late if self.n_rows + _LAST_ROWS > self._next_review else self._sampled:
            self._take(plan.columns[at], [plain(x.get(plan.names[at]))], untyped=False)
        return plan.expand_one(raw, x)

    def spell(self, column: str, code: float, cell: Any = None) -> str | None:
        """The category, word or tag behind a hash in a column's features, or None if it is forgotten.

        A column's first 256 categories, or 2,048 words or tags, are known from their first row.
        Beyond that, those are known that have been common lately. To name any in one row, pass
        that row's `cell`.
        """
        found = self._columns.get(column)
        if not (found and found.vocabulary):
            return None
        in_cell = names_in(parser_of(found, self.options.missing), cell)
        return in_cell.get(int(code)) or found.vocabulary.names.get(int(code))

    def describe(self) -> list[dict[str, Any]]:
        """Each column's name, role and reason, derived features, missing and stray cells, and categories."""
        self._count()
        parts = defaultdict(set)
        for feature in self.layout:
            if not feature.retired:
                parts[feature.column].add(feature.part)
        return [
            column.describe(self._first_counted, self.n_rows - self._first_counted)
            | {"features": explain_parts(column, parts[name])}
            for name, column in self._columns.items()
        ]

    def restart_counts(self) -> None:
        """Let `describe` count rows and cells from here, as if the earlier ones had only taught the roles."""
        self._count()
        self._first_counted = self.n_rows
        for column in self._columns.values():
            column.restart_counts()

    def snapshot(self) -> Tree:
        self._count()
        return {
            "options": {name: list(names) for name, names in asdict(self.options).items()},
            "layout": snapshot_layout(self.layout),
            "rows": [self.n_rows, self._last_review, self._next_review, self._first_counted],
            "births": [self._n_births, self._next_birth, self._n_crowded],
            "columns": [column.snapshot() for column in self._columns.values()],
            "positional": self._matcher.positional,
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        self = cls(ColumnOptions(**{name: tuple(names) for name, names in tree["options"].items()}))
        self.layout = restore_layout(tree["layout"])
        self.n_rows, self._last_review, self._next_review, self._first_counted = tree["rows"]
        self._n_births, self._next_birth, self._n_crowded = tree["births"]
        self._columns = {saved["name"]: Column.restore(saved) for saved in tree["columns"]}
        self._matcher = NameMatcher(tree["positional"])
        for column in sorted(self._columns.values(), key=lambda column: (column.born, column.name)):
            if column.role != "empty":
                self._matcher.add(column.name)
        return self

    def _flat(self, x: Any) -> dict[str, Any]:
        if not hasattr(x, "items"):
            raise DataError(
                f"a row must be a dict of columns, got {type(x).__name__}", cure="Name its values."
            )
        return self._matcher.match_record(flatten(x))

    def _is_known(self, flat: Mapping[str, Cell]) -> bool:
        """Whether a record brings no new name, and no column's first value."""
        columns, has_value = self._columns, parser_for("empty", self.options.missing)
        return all(
            name in columns and (columns[name].role != "empty" or has_value[cell] != 0)
            for name, cell in flat.items()
        )

    def _plan(self, names: tuple[str, ...]) -> Plan:
        plan = self._plans.get(names)
        if plan is None:
            columns = [self._columns.get(name) or Column(name, "ignored") for name in names]
            plan = Plan(columns, self.layout, self.options.missing)
            if all(name in self._columns for name in names):
                self._plans = {names: plan} if len(self._plans) > 3 else self._plans | {names: plan}
        return plan

    def _plan_for_dicts(self) -> Plan:
        # In the layout's order, a row of plain columns needs no second step.
        order = [feature.column for feature in self.layout if not feature.retired]
        matched = {*self._matcher.twins(self._columns), *self._matcher.positional}
        names = (name for name in dict.fromkeys([*order, *self._columns]) if name not in matched)
        self._dict_plan = self._plan(tuple(names))
        return self._dict_plan

    def _drop_plans(self) -> None:
        self._count()
        self._plans, self._dict_plan, self._watched = {}, None, None

    def _meet(self, names: Iterable[str]) -> None:
        if new := [name for name in names if name not in self._columns]:
            self._columns |= {name: Column(name) for name in new}
            self._dict_plan = None

    def _observe_while_unchanged(self, table: Table) -> tuple[Floats, Layout]:
        """Type the first rows, up to a review that changes how cells are read or a column's first value."""
        if table.names not in self._plans:
            self._meet(table.names)
        plan, first_row = self._plan(table.names), self.n_rows
        raw = plan.read(table)
        stop = self._first_birth(plan, raw) if plan.unborn else len(raw)
        if stop == 0:
            places = [at for at in plan.unborn if raw[0, at] == raw[0, at]]
            cells = table[:1].columns(places)
            self._begin({plan.names[at]: cell for at, (cell,) in zip(places, cells, strict=True)}, table)
        done = 0
        while done < stop and not (self.n_rows == self._next_review and self._review()):
            end = min(stop, done + self._next_review - self.n_rows)
            self._watch(plan, table[done:end], raw[done:end])
            done = end
        if not done:
            return np.empty((0, len(plan.layout))), plan.layout
        table, raw = table[:done], raw[:done]
        values = plan.expand(raw, table)
        plan.note_names(first_row, table, raw, values)
        return values, plan.layout

    def _first_birth(self, plan: Plan, raw: Floats) -> int:
        """The first row at which a column can begin, or the number of rows."""
        wait = max(self._next_birth - self.n_rows, 0)
        rows = np.flatnonzero(~np.isnan(raw[wait:, plan.unborn]).all(axis=1))
        return wait + int(rows[0]) if len(rows) else len(raw)

    def _begin(self, cells: Mapping[str, Cell], table: Table) -> None:
        """Give roles to the columns that have their first values in a table's first row."""
        if self._is_accident(cells):
            self._turned_away.update(cells)
            self._next_birth = self.n_rows + 1
            return
        self._drop_plans()
        told = {
            name: role for option, role in _TOLD_BY_OPTION.items() for name in getattr(self.options, option)
        }
        begun = {name for name in told if name in self._columns and self._columns[name].role != "empty"}
        for name in sorted(cells):
            column = self._columns[name]
            column.notation = table.notations.get(name, DEFAULT_NOTATION)
            # An option that names an object or a list covers all that is nested in it.
            outer = [above for above in parents(name) if above not in begun and above not in cells]
            typed = _TOLD_BY_SOURCE.get(table.declared.get(name, ""))
            role = next((told[named] for named in (name, *outer) if named in told), typed)
            column.begin(self.n_rows, cells[name], table.untyped, role and Verdict(*role, column.notation))
            self._matcher.add(name)
        self.layout = with_new_roles(self.layout, self._columns, cells)
        # Each new layout costs the model time in its width, so where they never stop they are spaced out.
        self._n_births += 1
        self._next_birth = self.n_rows + (len(self.layout) // 8 if self._n_births >= _PROMPT_BIRTHS else 0)

    def _is_accident(self, cells: Mapping[str, Cell]) -> bool:
        """Whether a row would widen a settled stream many times over, and too few like it have come."""
        n_texts = sum(isinstance(cell, str) and not cell.isalnum() for cell in cells.values())
        n_begun = len({feature.column for feature in self.layout})
        is_crowd = len(cells) > max(_CROWD, n_begun) or n_texts > max(_CROWD_OF_TEXTS, n_begun)
        if not (is_crowd and n_begun and self.n_rows >= _CROWD):
            return False
        self._n_crowded += 1
        return self._n_crowded < _CROWDED_ROWS

    def _forget_turned_away(self) -> None:
        if self._turned_away:
            self._drop_plans()
            for name in self._turned_away:
                if self._columns[name].role == "empty":
                    del self._columns[name]
            self._turned_away.clear()

    def _review(self) -> bool:
        """Judge the columns again, and say whether that has changed how any is read."""
        self._count()
        changed, is_outdated = [], False
        for column in self._columns.values():
            role, reading = column.role, (column.n_cycles, column.notation)
            column.review(self.n_rows - self._last_review)
            is_outdated |= reading != (column.n_cycles, column.notation)
            if column.role != role:
                changed.append(column.name)
        self._last_review, self._next_review = self.n_rows, self.n_rows + min(self.n_rows, _LONGEST_WAIT)
        self._watched, self._n_crowded = None, 0 if self.n_rows >= _LONGEST_WAIT else self._n_crowded
        layout = self.layout
        if changed:
            self.layout = with_new_roles(self.layout, self._columns, changed)
        if self._are_ages_due():
            self.layout = with_new_ages(self.layout, self._columns)
        if is_outdated := is_outdated or bool(changed) or self.layout is not layout:
            self._drop_plans()
        return is_outdated

    def _are_ages_due(self) -> bool:
        """Ages are chosen while a column of times is young, and then whenever the stream has doubled."""
        births = [column.born for column in self._columns.values() if column.role == "time"]
        if not births or self.n_rows < _FIRST_AGES:
            return False
        return self.n_rows.bit_count() == 1 or self.n_rows - max(births) <= 2 * _LONGEST_WAIT

    def _watch(self, plan: Plan, table: Table, raw: Floats) -> None:
        """Sample and count a block that ends at or before the next review."""
        if plan is not self._watched:
            self._turn_to(plan)
        late = max(self._next_review - _LAST_ROWS - self.n_rows, 0)
        self._sample(plan, table, self._sampled)
        if late < len(raw):
            some = [at for at in self._sampled_late if plan.columns[at].sampling == "some"]
            self._sample(plan, table[late:], some)
        if len(table.coded) and (unread := np.isnan(raw[:, table.coded]) & (table.codes > 0)).any():
            for row, place in np.argwhere(unread & np.isin(table.coded, plan.measured)).tolist():
                cell = table.words[table.codes[row, place]]
                self._check_stray(plan.columns[table.coded[place]], self.n_rows + row, cell)
        self._uncounted.append(raw)
        self.n_rows += len(raw)
        if len(self._uncounted) * len(raw) >= _UNCOUNTED:
            self._count()

    def _sample(self, plan: Plan, table: Table, places: list[int]) -> None:
        for at, cells in zip(places, table.columns(places), strict=True):
            self._take(plan.columns[at], cells, table.untyped)

    def _take(self, column: Column, cells: list[Cell], untyped: bool) -> None:
        presence = self._presence
        column.take([cell for cell in cells if cell == cell and presence[cell] == 0], untyped)

    def _check_stray(self, column: Column, row: int, cell: Cell) -> None:
        """Count a word that was read as missing, unless it is a usual way to write that."""
        presence = self._presence if column.role == "empty" else parser_for("empty", self.options.missing)
        if type(cell) is not float and presence[cell] == 0:
            column.note_stray(row, cell)

    def _turn_to(self, plan: Plan) -> None:
        self._count()
        if plan is not self._watched:
            self._watched = plan
            self._sampled_late = [at for at, column in enumerate(plan.columns) if column.sampling != "none"]
            self._sampled = [at for at in self._sampled_late if plan.columns[at].sampling == "all"]

    def _count(self) -> None:
        """Let the columns take note of the raw rows that have come since the last time."""
        blocks, self._uncounted = self._uncounted, []
        if not (blocks and (plan := self._watched) and plan.columns):
            return
        raw = (blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=None)).reshape(
            -1, plan.raw_width
        )
        missing = np.isnan(raw[:, : len(plan.columns)])
        counts = (len(raw) - missing.sum(axis=0)).tolist() if missing.any() else repeat(len(raw))
        for at, (column, count) in enumerate(zip(plan.columns, counts, strict=False)):
            column.present += count
            if column.counter:
                column.counter.add(raw[:, at])
        for time in plan.times:
            plan.columns[time.at].note_times(raw[:, time.at])
        if steady := [at for at, column in enumerate(plan.columns) if column.may_be_constant]:
            cells = raw.T[steady]
            lows, highs = np.fmin.reduce(cells, axis=1).tolist(), np.fmax.reduce(cells, axis=1).tolist()
            for at, low, high in zip(steady, lows, highs, strict=True):
                plan.columns[at].note_range(low, high)
