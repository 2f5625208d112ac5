"""The target column of a source: its task, and its cells in each block."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wych.columns.leaks import find_leaks
from wych.columns.parsers import parser_for
from wych.columns.quantities import are_padded_codes
from wych.columns.targets import FEW_NUMBERS, Classes, choose_task, to_amount
from wych.errors import DataError
from wych.read.reader import BadRow, Block

_SETTLE = "Add --task classification or --task regression to settle it."
_TOO_MANY_NUMBERS = 4 * FEW_NUMBERS
_LEAK_ROWS = 700  # Too few for the limits on classes to speak, which is the job's affair.


@dataclass
class Target:
    """Every field is a JSON value."""

    name: str
    task: str
    missing: list[str]
    is_numeric: bool = False  # Then NA is missing, not a class.
    in_doubt: bool = False  # The task was guessed from few numbers, or from none.
    numbers: list[float] = field(default_factory=list)

    @classmethod
    def settle(
        cls, name: str, task: str | None, missing: tuple[str, ...], prefix: Block, live: bool
    ) -> "Target":
        presence, cells = parser_for("empty", missing), prefix.table.cells(name)
        cells = [cell for cell in cells if presence[cell] == 0]
        numbers = set(map(parser_for("number", missing).__getitem__, set(cells)))
        has_words = bool(np.isnan(list(numbers)).any())
        spellings = {str(cell).strip() for cell in cells}
        if prefix.table.declared.get(name) == "category" or are_padded_codes(spellings):
            task = task or "classification"
        target = cls(name, task or choose_task(cells), list(missing), bool(cells) and not has_words)
        target.in_doubt = task is None and target.task == "classification" and not has_words
        if live and target.in_doubt and not numbers <= {-1, 0, 1}:
            cause = "whole numbers may be classes or amounts, and a live input cannot wait to see which"
            raise DataError(cause, column=name, cure=_SETTLE)
        return target

    def take(self, block: Block) -> tuple[Any, list[BadRow]]:
        """Give a block's amounts or labels, and the rows whose target cannot be used."""
        if self.task == "regression":
            return self._amounts(block)
        labels = block.written[self.name]
        if pa.types.is_nested(labels.type):
            raise DataError("a label must be one value, not a list", column=self.name, cure="Pick one.")
        distinct = labels.unique().drop_null().to_pylist()
        presence = parser_for("empty" if self.is_numeric else "identifier", tuple(self.missing))
        if blanks := [label for label in distinct if presence[label] != 0]:
            labels = pc.if_else(pc.is_in(labels, pa.array(blanks, labels.type)), None, labels)
        for label in distinct:
            if self.in_doubt and presence[label] == 0 and (found := self._contradiction(label)):
                line = int(block.lines[labels.to_pylist().index(label)])
                cause = f"the target was taken for classes, but has {found}"
                raise DataError(cause, row=line, column=self.name, cure=_SETTLE)
        return labels, []

    def check_repeats(self, block: Block) -> None:
        """Refuse names of rows as classes, in a whole input that is too short to reach the limit on those."""
        labels = self.take(block)[0].drop_null() if self.task == "classification" else pa.array([])
        if len(labels) > FEW_NUMBERS and len(set(labels.to_pylist())) > 0.9 * len(labels):
            cure = "Pick another target or, if these really are classes, add --task classification."
            raise DataError("the target has a new value in nearly every row", column=self.name, cure=cure)

    def leaks(self, prefix: Block, ignored: Collection[str]) -> list[str]:
        """The columns that alone give the target away."""
        cells = replace(self, in_doubt=False).take(prefix)[0][:_LEAK_ROWS]
        if are_classes := self.task == "classification":
            numbers = Classes(merge_spellings=True).encode(cells)
            cells = np.where(numbers < 0, np.nan, numbers)
        return find_leaks(prefix.table, cells, are_classes, [*ignored, self.name])

    def _contradiction(self, label: Any) -> str:
        number = parser_for("number", ())[label]
        if number != number:
            self.in_doubt = self.is_numeric or parser_for("empty", ())[label] != 0
        elif number % 1:
            return f"the fraction {label}"
        elif number not in self.numbers:
            self.numbers.append(number)
        return f"over {_TOO_MANY_NUMBERS} whole numbers" if len(self.numbers) > _TOO_MANY_NUMBERS else ""

    def _amounts(self, block: Block) -> tuple[Any, list[BadRow]]:
        table, missing = block.table, tuple(self.missing)
        if self.name not in table.names:
            return np.full(len(table), np.nan), []
        at = table.names.index(self.name)
        amounts, bad = parser_for("number", missing).clean(table.numbers[:, at].copy()), []
        for row, cell in enumerate(table.column(at) if at in table.coded else []):
            if type(cell) is not float and parser_for("empty", missing)[cell] == 0:
                try:
                    amounts[row] = to_amount(cell)
                except DataError as error:
                    bad.append(block.bad_row(row, error.cause)._replace(cure=error.cure, column=self.name))
        return amounts, bad
