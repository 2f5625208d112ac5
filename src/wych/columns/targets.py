"""Target cells as class numbers or amounts."""

import reprlib
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from math import nan
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.columns.cells import BLANKS, Cell, plain, tidy
from wych.columns.notation import Notation
from wych.columns.parsers import parser_for
from wych.columns.quantities import (
    HUGE,
    are_padded_codes,
    is_zero_padded,
    parse_duration,
    parse_number,
    readings,
)
from wych.columns.times import counted_seconds
from wych.core.state import Stateful, Tree
from wych.errors import DataError

MAX_CLASSES = 1_000
FEW_NUMBERS = 50  # More distinct whole numbers than this are amounts.
_EVERY_ROW_FROM = 750  # Classes from which a new one in nearly every row is no early accident.
_AMOUNTS = Notation(decimal="")  # With one cell to go by, 1,234 could be either.
_MAX_SPELLINGS = 10 * MAX_CLASSES


class Classes(Stateful):
    """Number the classes by first appearance. Each keeps its first spelling, and its type.

    >>> classes = Classes(merge_spellings=True)
    >>> classes.encode(["Yes", "1", None, "yes ", "1.0", "a", "A"]).tolist()
    [0, 1, -1, 0, 1, 2, 3]
    >>> classes.merged
    {'Yes': ['yes '], '1': ['1.0']}
    """

    def __init__(self, merge_spellings: bool = False) -> None:
        self.merge_spellings = merge_spellings
        self.labels: list[Any] = []
        self._merges_padded = False  # as formats 1 and 2 did, in which 007 was the class 7
        self._n_labelled = 0
        self._by_spelling: dict[Any, int] = {}
        self._by_meaning: dict[Any, int] = {}

    @property
    def merged(self) -> dict[Any, list[Any]]:
        """The other spellings of each class that has some."""
        others: dict[Any, list[Any]] = {}
        for spelling, number in self._by_spelling.items():
            if spelling != self.labels[number]:
                others.setdefault(self.labels[number], []).append(spelling)
        return others

    def encode(self, cells: Any) -> NDArray[np.int64]:
        """Give each cell's class number, or -1 for no label. A refusal changes nothing."""
        cells = as_list(cells)
        try:
            numbers = np.fromiter(map(self._by_spelling.__getitem__, cells), np.int64, len(cells))
        except (KeyError, TypeError):
            return self._encode_new(cells)
        self._n_labelled += len(numbers)
        return numbers

    def encode_one(self, cell: Any) -> int:
        try:
            number = self._by_spelling[cell]
        except (KeyError, TypeError):
            return self._add(cell)
        self._n_labelled += 1
        return number

    def find(self, cell: Any) -> int:
        """The number of a known class, or -1. Text also finds the number that it spells."""
        if cell in self._by_spelling:
            return self._by_spelling[cell]
        meaning = self._meaning(cell)
        return next((at for at, label in enumerate(self.labels) if self._meaning(label) == meaning), -1)

    def mark(self) -> tuple[int, int]:
        """A point to `rewind` to, should the rows of the next labels be refused."""
        return len(self._by_spelling), self._n_labelled

    def rewind(self, mark: tuple[int, int]) -> None:
        self._replay({"spellings": list(self._by_spelling)[: mark[0]], "labelled": mark[1]})

    def snapshot(self) -> Tree:
        return {
            "merge_spellings": self.merge_spellings,
            "merges_padded": self._merges_padded,
            "spellings": list(self._by_spelling),
            "labelled": self._n_labelled,
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        self = cls(tree["merge_spellings"])
        self._merges_padded = tree.get("merges_padded", True)
        self._replay(tree)
        return self

    def _replay(self, tree: Tree) -> None:
        self.labels.clear()
        self._by_spelling, self._by_meaning, self._n_labelled = {}, {}, 10 * MAX_CLASSES
        for spelling in tree["spellings"]:
            self._add(spelling)
        self._n_labelled = tree["labelled"]

    def _encode_new(self, cells: list[Any]) -> NDArray[np.int64]:
        before, numbers = self.snapshot(), []
        try:
            for cell in cells:
                numbers.append(-1 if cell is None else self.encode_one(cell))
        except DataError as error:
            self._replay(before)
            error.row = len(numbers)
            raise
        return np.array(numbers, np.int64)

    def _add(self, cell: Any) -> int:
        if isinstance(cell, list | dict | tuple | set | np.ndarray):
            raise DataError(f"a label must be one value, found {reprlib.repr(cell)}", cure="Pick one target.")
        label = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
        if _is_no_label(label) or (self.merge_spellings and str(label).strip() in BLANKS):
            return -1
        if self.merge_spellings and type(label) not in (bool, int):
            label = plain(label)
        meaning = self._meaning(label) if self.merge_spellings else label
        if meaning not in self._by_meaning:
            self._check_room()
            self._by_meaning[meaning] = len(self.labels)
            self.labels.append(label)
        number = self._by_meaning[meaning]
        if len(self._by_spelling) < _MAX_SPELLINGS or label is self.labels[number]:
            self._by_spelling[label] = number
        self._n_labelled += 1
        return number

    def _meaning(self, label: Any) -> Any:
        is_code = isinstance(label, str) and not self._merges_padded and is_zero_padded(label.strip())
        return label.strip() if is_code else _meaning(label)

    def _check_room(self) -> None:
        cure = "If it holds amounts, use --task regression or a Regressor; if it names rows, pick another."
        if len(self.labels) >= max(_EVERY_ROW_FROM, 0.9 * self._n_labelled):
            raise DataError("the target has a new value in nearly every row", cure=cure)
        if len(self.labels) == MAX_CLASSES:
            raise DataError(
                f"the target has more than {MAX_CLASSES:,} classes, which is the limit", cure=cure
            )


def _is_no_label(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    cell = plain(label)
    if isinstance(cell, str):
        return cell in ("<NA>", "NaT")  # as pandas and NumPy spell theirs
    return cell is None or not abs(cell) < HUGE


def _meaning(label: Any) -> Any:
    """What stays the same between the spellings of one class."""
    if not isinstance(label, str):
        return Decimal(repr(label)) if isinstance(label, float) else label
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    try:
        number = None if parse_number(text) is None else Decimal(text)  # Exact, for long codes.
    except InvalidOperation:
        return parse_number(text)
    if number is not None and number.is_finite():
        return number
    return text.casefold() if len(text) > 1 else text


def as_list(cells: Any) -> list[Any]:
    """The cells of a NumPy, pandas, Polars or Arrow column, or of any iterable."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells.to_pylist()
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
        return list(cells)
    return cells.tolist() if hasattr(cells, "tolist") else list(cells)


def to_amount(cell: Any) -> float:
    """A target or a weight as a float. NaN if it is missing or infinite."""
    if type(cell) is float:
        return cell if abs(cell) < HUGE else nan
    cure = "if the target holds classes, add --task classification or use a Classifier"
    return _convert(cell, "number", "a number", cure)


def to_amounts(cells: Any) -> NDArray[np.float64]:
    """`to_amount` for a column. An error's `row` is the index of the cell."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub":
        amounts = cells.astype(np.float64)
        return np.where(np.abs(amounts) < HUGE, amounts, nan)
    return _convert_all(cells, to_amount)


def to_seconds(cells: Any) -> NDArray[np.float64]:
    """Times as seconds since 1970, with NaN for missing ones. Large numbers count a smaller unit."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
        return counted_seconds(to_amounts(cells))
    return _convert_all(
        cells, lambda cell: _convert(cell, "time", "a time", "else write it as 2027-01-31 14:30")
    )


def _parse_amount(cell: Cell) -> float:
    """Also takes a price, a bound, or a duration such as 01:30:00. A bare 5m could mean too many things."""
    amount = parser_for("number", (), _AMOUNTS)[cell]
    if amount != amount and isinstance(cell, str) and not readings(cell)[0]:
        return nan if (seconds := parse_duration(cell.strip())) is None else seconds
    return amount


def _convert(cell: Any, role: str, expected: str, other_cure: str) -> float:
    cell = plain(cell)
    value = _parse_amount(cell) if role == "number" else parser_for(role, ())[cell]
    if value != value and parser_for("empty", ())[cell] == 0:
        marker = shlex.quote(str(cell)[:80])
        raise DataError(
            f"expected {expected}, found {reprlib.repr(cell)}",
            cure=f"If it means 'no value', add --missing {marker} or, in Python, pass None; {other_cure}.",
        )
    return value


def _convert_all(cells: Any, convert: Callable[[Any], float]) -> NDArray[np.float64]:
    values: list[float] = []
    try:
        values.extend(map(convert, as_list(cells)))
    except DataError as error:
        error.row = len(values)
        raise
    return np.array(values, np.float64)


def choose_task(cells: Any) -> Literal["classification", "regression"]:
    """Words, padded codes and a few whole numbers are classes. Other numbers are amounts.

    >>> choose_task([0, 1, 1]), choose_task([0.5, 1, None]), choose_task(range(100))
    ('classification', 'regression', 'regression')
    """
    present = {
        cell: n
        for cell, n in Counter(map(plain, as_list(cells))).items()
        if parser_for("empty", ())[cell] == 0
    }
    if are_padded_codes([str(tidy(cell)).strip() for cell in present]):
        return "classification"
    # A few prices, bounds or durations, such as <5 and >5, name classes.
    parse = _parse_amount if len(present) > FEW_NUMBERS else parser_for("number", ()).__getitem__
    numbers = [(number, n) for cell, n in present.items() if (number := parse(cell)) == number]
    distinct, n_numbers = {number for number, _ in numbers}, sum(n for _, n in numbers)
    if n_numbers <= 0.8 * sum(present.values()):
        return "classification"
    many = len(distinct) > FEW_NUMBERS or len(distinct) > max(10, 0.6 * n_numbers)
    return "regression" if many or any(number % 1 for number in distinct) else "classification"
