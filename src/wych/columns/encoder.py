"""The one typing step, which learns each column's role as rows go by."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from wych.columns.cells import Cell, check_width, flatten, parents, parse_tags, plain
from wych.columns.frames import of_records
from wych.columns.options import ColumnOptions
from wych.columns.plan import Floats, Plan
from wych.columns.roles import Column, told_roles
from wych.columns.table import Table, tidy
from wych.columns.text import tags_of, words_of
from wych.columns.values import features_of, reader
from wych.columns.vocabulary import Vocabulary
from wych.core.layout import Feature, Layout, token_spans
from wych.core.state import Stateful, Tree
from wych.errors import DataError
from wych.kernels.tokens import MAX_TOKEN

_FIRST_REVIEW = 4
_LONGEST_WAIT = 1024
_LAST_ROWS = 8  # before each review, which keep an eye on columns that seem settled
_PROMPT_BIRTHS = 64  # rows that bring new columns
_BLOCK_CELLS = 1 << 20
_N_NAMES = {"category": 256, "text": 2048, "tags": 2048}
_UNCOUNTED = 256  # Small blocks wait to be counted together.


class Columns(Stateful):
    """Turn cells into floats that are finite or NaN, without looking ahead.

    A column's features exist from its first value. Roles are reviewed after 4, 8, 16 rows and so
    on, then every 1,024, so the floats never depend on how the rows are split or passed.

    Examples
    --------
    >>> columns = Columns()
    >>> columns.observe_one({"load": 0.5, "when": "2027-01-04 06:30"})[0].item()
    0.5
    >>> [feature.name for feature in columns.layout]
    ['load', 'when.hour', 'when.weekday', 'when.season', 'when.seconds']
    """

    def __init__(self, options: ColumnOptions | None = None) -> None:
        self.options = options or ColumnOptions()
        self._presence = reader("identifier", self.options.missing)
        self.layout: Layout = ()
        self.n_rows = 0
        self._columns: dict[str, Column] = {}
        self._vocabularies: dict[str, Vocabulary] = {}
        self._positional: list[str] = []  # lists of words that a model of format 1 or 2 knows by position
        self._last_review, self._next_review = 0, _FIRST_REVIEW
        self._n_births = self._next_birth = 0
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
        """Type a table and learn from it. Gives C-ordered blocks, each with its layout."""
        table = self._spread(table)
        if table.names not in self._plans:
            self._meet(table.names)
        blocks: list[tuple[Floats, Layout]] = []
        start, stride, room, n_filled = 0, _LONGEST_WAIT, np.empty((0, 0)), 0
        while start < len(table):
            if self.n_rows == self._next_review:
                self._review()
            plan = self._plan(table.names)
            piece = table[start : start + min(stride, self._next_review - self.n_rows)]
            raw = plan.read(piece)
            stride = min(2 * stride, 2 * _LONGEST_WAIT)
            first = self._first_birth(plan, raw) if plan.unborn else len(raw)
            if first == 0:
                row = piece[:1]
                places = [at for at in plan.unborn if raw[0, at] == raw[0, at]]
                born = {plan.names[at]: cell for at, (cell,) in zip(places, row.columns(places), strict=True)}
                self._begin(born, row.untyped, row.declared)
                stride = 16  # More may follow soon, and each costs a new reading of the piece.
                continue
            if first < len(raw):
                piece, raw = piece[:first], raw[:first]
            self._watch(plan, piece, raw)
            if blocks and blocks[-1][1] is self.layout and n_filled + len(raw) <= len(room):
                blocks.pop()
            else:
                n_rows = min(len(table) - start, 4 * stride, _BLOCK_CELLS // max(len(self.layout), 1))
                room, n_filled = np.empty((max(n_rows, len(raw)), len(self.layout))), 0
            values = plan.expand(raw, piece, room[n_filled : n_filled + len(raw)])
            self._note_names(plan, piece, raw, values)
            n_filled += len(raw)
            start += len(raw)
            blocks.append((room[:n_filled], self.layout))
        return blocks

    def peek(self, table: Table) -> Floats:
        """Type rows under the present layout, each on its own, and change nothing."""
        table = self._spread(table)
        plan = self._plan(table.names)
        return plan.expand(plan.read(table), table, np.empty((len(table), len(self.layout))))

    def peek_one(self, x: Mapping[Any, Any]) -> Floats:
        """`peek` for one dict. Do not write into the result."""
        plan = self._dict_plan or self._plan_for_dicts()
        raw = plan.read_usual(x)
        if raw is None:
            raw = plan.read_any(x := self._flat(x))
        return plan.expand_one(raw, x)

    def observe_one(self, x: Mapping[Any, Any]) -> Floats:
        """`observe` for one dict. The row follows `layout` as it is afterwards."""
        plan = self._dict_plan
        raw = plan.read_usual(x) if plan and self.n_rows != self._next_review else None
        if plan is None or raw is None or plan.may_hold_news(x, raw):
            plan, raw, x = self._observe_unusual(x, raw)
        if plan is not self._watched or len(self._uncounted) == _UNCOUNTED:
            self._turn_to(plan)
        self._uncounted.append(raw)
        for name, vocabulary in self._vocabularies.items():
            if vocabulary.wants(self.n_rows):
                vocabulary.note(self._names_in(name, x.get(name)))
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
        if column not in self._vocabularies:
            return None
        return self._names_in(column, cell).get(int(code)) or self._vocabularies[column].names.get(int(code))

    def _names_in(self, name: str, cell: Any) -> dict[int, str]:
        role, cell = self._columns[name].role, plain(cell)
        if (code := reader(role, self.options.missing)[cell]) != code:
            return {}
        text = str(tidy(cell))
        return (
            {int(code): text.strip()}
            if role == "category"
            else (words_of if role == "text" else tags_of)(text)
        )

    def _note_names(self, plan: Plan, table: Table, raw: Floats, values: Floats) -> None:
        spans = {self.layout[start].column: (start, stop) for start, stop in token_spans(self.layout)}
        for at, name in enumerate(plan.names):
            if name in self._vocabularies:
                codes = raw[:, at, None]
                if name in spans:
                    codes = np.hstack(np.divmod(values[:, slice(*spans[name])], MAX_TOKEN + 1))
                    codes[codes == 0] = np.nan
                cells = table.column(at)
                self._vocabularies[name].note_block(
                    self.n_rows - len(raw),
                    codes,
                    lambda row: self._names_in(name, cells[row]),  # noqa: B023
                )

    def _flat(self, x: Any) -> dict[str, Any]:
        if not hasattr(x, "items"):
            raise DataError(
                f"a row must be a dict of columns, got {type(x).__name__}", cure="Name its values."
            )
        flat = flatten(x if type(x) is dict else dict(x.items()))
        for name in self._positional:
            flat |= _by_position(name, flat.pop(name, None))
        return flat

    def _spread(self, table: Table) -> Table:
        for name in set(self._positional).intersection(table.names):
            parts = (
                table.without([name]),
                of_records([_by_position(name, cell) for cell in table.cells(name)]),
            )
            joined = Table.join(dict.fromkeys(parts[0].names + parts[1].names), parts, len(table))
            table = replace(joined, untyped=table.untyped)
        return table

    def describe(self) -> list[dict[str, Any]]:
        """Each column's name, role and reason, missing and stray cells, and some categories by hash."""
        self._count()
        described = []
        for column in self._columns.values():
            names = self._vocabularies[column.name].names if column.role == "category" else {}
            hashes = {str(code): name for code, name in names.items()}
            described.append(column.describe(self.n_rows) | {"categories": hashes})
        return described

    def snapshot(self) -> Tree:
        self._count()
        return {
            "options": {name: list(names) for name, names in asdict(self.options).items()},
            "layout": [list(feature) for feature in self.layout],
            "rows": [self.n_rows, self._last_review, self._next_review],
            "births": [self._n_births, self._next_birth],
            "columns": [column.snapshot() for column in self._columns.values()],
            "vocabularies": [
                [name, [*map(list, kept.names.items())]] for name, kept in self._vocabularies.items()
            ],
            "positional": self._positional,
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        self = cls(ColumnOptions(**{name: tuple(names) for name, names in tree["options"].items()}))
        self.layout = tuple(Feature(*feature) for feature in tree["layout"])
        self.n_rows, self._last_review, self._next_review = tree["rows"]
        self._n_births, self._next_birth = tree["births"]
        for saved in tree["columns"]:
            self._columns[saved["name"]] = Column(**saved | {"sample": list(saved["sample"])})
        self._positional = list(tree.get("positional", ()))
        for name, names in tree.get("vocabularies", ()):
            self._vocabularies[name] = Vocabulary(_N_NAMES[self._columns[name].role], names)
        return self

    def _observe_unusual(
        self, x: Mapping[Any, Any], raw: Floats | None
    ) -> tuple[Plan, Floats, Mapping[str, Any]]:
        """Deal with reviews, new columns and stray cells."""
        if raw is None:
            x = {name: plain(cell) for name, cell in self._flat(x).items()}
            self._meet(x)
            if self.n_rows == self._next_review:
                self._review()
        plan = self._dict_plan or self._plan_for_dicts()
        raw = plan.read_any(x) if raw is None else raw
        if plan.unborn and self._first_birth(plan, raw[None]) == 0:
            born = [plan.names[at] for at in plan.unborn if raw[at] == raw[at]]
            self._begin({name: plain(x[name]) for name in born}, False, {})
            plan = self._plan_for_dicts()
            raw = plan.read_any(x)
        for at in np.flatnonzero(np.isnan(raw)).tolist():
            if (cell := x.get(plan.names[at])) is not None:
                self._check_stray(plan.columns[at], self.n_rows, plain(cell))
        return plan, raw, x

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
        self._dict_plan = self._plan(tuple(dict.fromkeys([*order, *self._columns])))
        return self._dict_plan

    def _meet(self, names: Iterable[str]) -> None:
        if new := [name for name in names if name not in self._columns]:
            check_width(len(self._columns) + len(new))
            self._columns |= {name: Column(name) for name in new}
            self._dict_plan = None

    def _first_birth(self, plan: Plan, raw: Floats) -> int:
        """The first row at which a column can begin, or the number of rows."""
        wait = max(self._next_birth - self.n_rows, 0)
        rows = np.flatnonzero(~np.isnan(raw[wait:, plan.unborn]).all(axis=1))
        return wait + int(rows[0]) if len(rows) else len(raw)

    def _begin(self, cells: Mapping[str, Cell], untyped: bool, declared: Mapping[str, Any]) -> None:
        self._count()
        told = told_roles(self.options)
        begun = {name for name in told if name in self._columns and self._columns[name].role != "empty"}
        for name, cell in cells.items():
            # An option that names an object or a list covers all that is nested in it.
            outer = [above for above in parents(name) if above not in begun and above not in cells]
            typed = (declared[name], "its type says so") if name in declared else None
            role = next((told[named] for named in (name, *outer) if named in told), typed)
            self._columns[name].begin(self.n_rows, cell, untyped, role)
        self._lay_out(cells)
        # Each new layout costs the model time in its width, so where they never stop they are spaced out.
        self._n_births += 1
        self._next_birth = self.n_rows + (len(self.layout) // 8 if self._n_births >= _PROMPT_BIRTHS else 0)

    def _review(self) -> None:
        self._count()
        changed = []
        for column in self._columns.values():
            role = column.role
            column.review(self.n_rows - self._last_review)
            if column.role != role:
                changed.append(column.name)
        self._last_review, self._next_review = self.n_rows, self.n_rows + min(self.n_rows, _LONGEST_WAIT)
        self._watched = None
        if changed:
            self._lay_out(changed)

    def _lay_out(self, changed: Iterable[str]) -> None:
        """Retire the features of columns whose role changed, and append their new ones."""
        names = set(changed)
        layout = [old._replace(retired=True) if old.column in names else old for old in self.layout]
        taken = {feature.name for feature in layout}
        for name in sorted(names):
            self._vocabularies.pop(name, None)
            if size := _N_NAMES.get(self._columns[name].role):
                self._vocabularies[name] = Vocabulary(size)
            for feature in features_of(name, self._columns[name].role):
                while feature.name in taken:
                    feature = feature._replace(name=feature.name + "'")
                taken.add(feature.name)
                layout.append(feature)
        if tuple(layout) != self.layout:
            self.layout = tuple(layout)
        self._plans, self._dict_plan, self._watched = {}, None, None

    def _watch(self, plan: Plan, table: Table, raw: Floats) -> None:
        """Sample and count a block that ends at or before the next review."""
        if plan is not self._watched:
            self._turn_to(plan)
        late = max(self._next_review - _LAST_ROWS - self.n_rows, 0)
        self._sample(plan, table, self._sampled)
        if late < len(raw):
            some = [at for at in self._sampled_late if plan.columns[at].sampling == "some"]
            self._sample(plan, table[late:], some)
        if len(table.coded) and (unread := np.isnan(raw[:, table.coded])).any():
            for row, place in np.argwhere(unread & (table.codes > 0)).tolist():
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
        """Count a cell that was read as missing, unless it is a usual way to write that."""
        if reader("identifier" if column.role == "empty" else "empty", self.options.missing)[cell] == 0:
            column.note_stray(row, cell)

    def _turn_to(self, plan: Plan) -> None:
        self._count()
        if plan is not self._watched:
            self._watched = plan
            self._sampled_late = [at for at, column in enumerate(plan.columns) if column.sampling != "none"]
            self._sampled = [at for at in self._sampled_late if plan.columns[at].sampling == "all"]

    def _count(self) -> None:
        blocks, self._uncounted = self._uncounted, []
        if not (blocks and self._watched and self._watched.columns):
            return
        raw = (blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=None)).reshape(
            -1, len(self._watched.columns)
        )
        gaps = np.isnan(raw)
        counts = (len(raw) - gaps.sum(axis=0)).tolist() if gaps.any() else repeat(len(raw))
        columns = self._watched.columns
        for column, count in zip(columns, counts, strict=False):
            column.present += count
        for at, _ in self._watched.times:
            columns[at].note_times(raw[:, at])
        if steady := [at for at, column in enumerate(columns) if not column.varies]:
            cells = raw.T[steady]
            lows, highs = np.fmin.reduce(cells, axis=1).tolist(), np.fmax.reduce(cells, axis=1).tolist()
            for at, low, high in zip(steady, lows, highs, strict=True):
                columns[at].note_range(low, high)


def _by_position(name: str, cell: Any) -> dict[str, Any]:
    tags = parse_tags(cell) if isinstance(cell, str) else cell if isinstance(cell, tuple) else None
    if tags is None:
        return {} if cell is None else {name: cell}
    return {f"{name}.{at}": tag for at, tag in enumerate(tags)}
