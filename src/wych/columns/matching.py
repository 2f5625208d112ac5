"""Match incoming names with the columns that are known."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from wych.columns.cells import parse_tags, plain, tidy
from wych.columns.frames import of_records
from wych.columns.table import Table

_SPACING = re.compile(r"(?<!\d)[\s_]+|[\s_]+(?!\d)")  # x1_1 is not x11.


def _folded(name: str) -> str:
    return _SPACING.sub("", name).casefold() if len(name) > 1 else name  # Nor is t the same as T.


class NameMatcher:
    """Moves a cell to the known column whose name differs only in case or spacing, if that is empty.

    Parameters
    ----------
    positional
        Lists of words that are spread over a column for each position, for models saved in formats 1 and 2.
    """

    def __init__(self, positional: Iterable[str] = ()) -> None:
        self.positional = list(positional)
        self._known: set[str] = set()
        self._by_folded: dict[str, str] = {}

    def add(self, name: str) -> None:
        """Know a column, once it has had a value."""
        self._known.add(name)
        self._by_folded.setdefault(_folded(name), name)

    def twins(self, names: Iterable[str]) -> dict[str, str]:
        """For each unknown name that is another spelling of a known one, the known one."""
        unknown = (name for name in names if name not in self._known) if self._known else ()
        return {name: twin for name in unknown if (twin := self._by_folded.get(_folded(name)))}

    def match_record(self, flat: dict[str, Any]) -> dict[str, Any]:
        """Change a flat record in place, and return it."""
        for name in self.positional:
            flat |= _by_position(name, flat.pop(name, None))
        for name, twin in self.twins(flat).items():
            if _is_empty(flat[name]):
                del flat[name]
            elif _is_empty(flat.get(twin)):
                flat[twin] = flat.pop(name)
        return flat

    def match_table(self, table: Table) -> Table:
        """What `match_record` does, for each row."""
        if self._known.issuperset(table.names):
            return table
        twins = self.twins(table.names)
        if twins and len({*table.names, *twins.values()}) == len(table.names) + len(twins):
            return self.match_table(table.renamed([twins.get(name, name) for name in table.names]))
        involved = {*twins, *twins.values(), *self.positional}
        names = [name for name in table.names if name in involved]
        if not names:
            return table
        rows = zip(*(table.columns([table.names.index(name) for name in names])), strict=True)
        parts = (
            table.without(names),
            of_records([self.match_record(dict(zip(names, row, strict=True))) for row in rows]),
        )
        joined = Table.join(dict.fromkeys(parts[0].names + parts[1].names), parts, len(table))
        return replace(joined, untyped=table.untyped)


def _is_empty(cell: Any) -> bool:
    return tidy(plain(cell)) is None


def _by_position(name: str, cell: Any) -> dict[str, Any]:
    tags = parse_tags(cell) if isinstance(cell, str) else cell if isinstance(cell, tuple) else None
    if tags is None:
        return {} if _is_empty(cell) else {name: cell}
    return {f"{name}.{at}": tag for at, tag in enumerate(tags)}
