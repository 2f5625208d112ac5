"""A block of cells, held so that no step pays for each column."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import NUMBERS, Cell, check_width, plain, tidy
from wych.columns.notation import Notation
from wych.columns.quantities import EXACT

_NOTHING: NDArray[Any] = np.empty(0, np.intp)


@dataclass(slots=True)
class Table:
    """Numbers lie in one matrix. Every other cell is a code into one list of distinct words."""

    names: tuple[str, ...]
    numbers: NDArray[np.float64]  # (n_rows, n_columns) in any order, NaN where a cell is not a number
    coded: NDArray[np.intp]  # the columns that may hold words
    codes: NDArray[np.int32]  # (n_rows, len(coded)), 0 where a cell is not a word
    words: list[Cell]  # starts with None
    declared: Mapping[str, str] = field(
        default_factory=dict
    )  # what the source knows: "category", "time" or "padded"
    untyped: bool = False  # the words come from a text file, where "12" is a number
    notations: Mapping[str, Notation] = field(default_factory=dict)  # as far as the source has settled them

    @classmethod
    def of_numbers(cls, names: tuple[str, ...], numbers: NDArray[np.float64]) -> "Table":
        return cls(names, numbers, _NOTHING, np.empty((len(numbers), 0), np.int32), [None])

    @classmethod
    def of_cells(cls, names: tuple[str, ...], cells: Sequence[Any], n_rows: int) -> "Table":
        """Hold any scalars, given row after row."""
        rest = list(cells)
        odd = []
        if not NUMBERS.issuperset(map(type, rest)):
            odd = [at for at, cell in enumerate(rest) if type(cell) not in NUMBERS]
        for at in odd:
            rest[at] = None
        try:
            numbers = np.array(rest, np.float64)
        except OverflowError:
            return cls.of_cells(names, list(map(plain, cells)), n_rows)
        index: dict[Cell, int] = {None: 0}
        codes = np.zeros(len(rest), np.int32)
        for at in odd + np.flatnonzero(np.abs(numbers) >= EXACT).tolist():
            if type(cell := plain(cells[at])) is float:
                numbers[at] = cell
            else:
                numbers[at], codes[at] = np.nan, index.setdefault(cell, len(index))
        grid = codes.reshape(n_rows, len(names))
        coded = np.flatnonzero(grid.any(axis=0))
        return cls(names, numbers.reshape(grid.shape), coded, grid[:, coded], list(index))

    @classmethod
    def join(cls, names: Iterable[str], parts: Sequence["Table"], n_rows: int) -> "Table":
        """Put tables side by side, with their columns in the order of `names`."""
        names = tuple(names)
        check_width(len(names))
        if len(parts) == 1 and parts[0].names == names:
            return parts[0]
        places = {name: at for at, name in enumerate(names)}
        joined = cls.of_numbers(names, np.empty((n_rows, len(names)), order="F"))
        coded, codes, declared, notations = (
            [joined.coded],
            [joined.codes],
            dict[str, str](),
            dict[str, Notation](),
        )
        for part in parts:
            at = np.array([places[name] for name in part.names], np.intp)
            joined.numbers[:, at] = part.numbers
            coded.append(at[part.coded])
            codes.append(np.where(part.codes, part.codes + (len(joined.words) - 1), 0))
            joined.words += part.words[1:]
            declared |= part.declared
            notations |= part.notations
        return replace(
            joined,
            coded=np.concatenate(coded),
            codes=np.hstack(codes),
            declared=declared,
            notations=notations,
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Table":
        numbers, codes = self.numbers[rows], self.codes[rows]
        return Table(
            self.names, numbers, self.coded, codes, self.words, self.declared, self.untyped, self.notations
        )

    def without(self, names: Collection[str | None]) -> "Table":
        if not any(name in self.names for name in names):
            return self
        kept = np.array([name not in names for name in self.names])
        at = np.flatnonzero(kept)
        in_a_row = len(at) and at[-1] - at[0] + 1 == len(at)  # Then no number is copied.
        return replace(
            self,
            names=tuple(compress(self.names, kept.tolist())),
            numbers=self.numbers[:, at[0] : at[-1] + 1] if in_a_row else self.numbers[:, at],
            coded=(np.cumsum(kept) - 1)[self.coded[kept[self.coded]]],
            codes=self.codes[:, kept[self.coded]],
        )

    def renamed(self, names: Sequence[str]) -> "Table":
        """The same columns, named by position."""
        renaming = dict(zip(self.names, names, strict=True))
        declared = {renaming[name]: role for name, role in self.declared.items() if name in renaming}
        notations = {renaming[name]: one for name, one in self.notations.items() if name in renaming}
        return replace(self, names=tuple(names), declared=declared, notations=notations)

    def columns(self, places: Sequence[int]) -> list[list[Cell]]:
        """The cells of some columns, by position. NaN stands for an empty cell."""
        if not places:
            return []
        columns, coded = (
            self.numbers.T[places].tolist(),
            dict(zip(self.coded.tolist(), self.codes.T, strict=True)),
        )
        for at, cells in zip(places, columns, strict=True):
            if at in coded:
                cells[:] = [
                    self.words[code] if code else cell
                    for cell, code in zip(cells, coded[at].tolist(), strict=True)
                ]
        return columns

    def column(self, at: int) -> list[Cell]:
        return self.columns([at])[0]

    def cells_at(self, at: int, rows: NDArray[np.intp]) -> list[Cell]:
        """Some cells of one column. NaN stands for an empty cell."""
        numbers = self.numbers[rows, at].tolist()
        if (codes := self._codes_of(at)) is None:
            return numbers
        return [
            self.words[code] if code else cell
            for cell, code in zip(numbers, codes[rows].tolist(), strict=True)
        ]

    def words_in(self, at: int) -> tuple[Any, list[Cell], NDArray[Any]]:
        """A coded column's rows that hold words, its distinct words, and each such row's place in those."""
        codes: Any = self._codes_of(at)
        rows = slice(None) if codes.all() else np.flatnonzero(codes)
        codes = codes[rows].astype(np.intp)
        if len(self.words) > 16 * len(codes):  # The cost must follow the rows of a slice.
            used, inverse = np.unique(codes, return_inverse=True)
        else:
            places = np.zeros(len(self.words), np.intp)
            places[codes] = 1
            used = np.flatnonzero(places)
            places[used] = np.arange(len(used))
            inverse = places[codes]
        return rows, list(map(self.words.__getitem__, used.tolist())), inverse

    def _codes_of(self, at: int) -> NDArray[np.int32] | None:
        places = np.flatnonzero(self.coded == at)
        return self.codes[:, places[-1]] if len(places) else None

    def cells(self, name: str) -> list[Cell]:
        """The cells of one column, with None where empty or absent, and whole numbers as ints."""
        if name not in self.names:
            return [None] * len(self)
        return list(map(tidy, self.column(self.names.index(name))))

    def has_values(self) -> NDArray[np.bool_]:
        """Tell the rows that hold anything at all."""
        return np.logical_or(~np.isnan(self.numbers).all(axis=1), self.codes.any(axis=1))
