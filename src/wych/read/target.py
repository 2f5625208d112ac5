"""The target column of a source: its task, and its cells in each block."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wych.columns.cells import parse_number
from wych.columns.targets import FEW_NUMBERS, choose_task, to_amount
from wych.columns.values import reader
from wych.errors import DataError
from wych.read.reader import BadRow, Block

_SETTLE = "Add --task classification or --task regression to settle it."


@dataclass
class Target:
    """Every field but the last is a JSON value."""

    name: str
    task: str
    guessed: bool
    numeric: bool  # so that NA is no class
    numbers: set[float] = field(default_factory=set)

    @classmethod
    def settle(
        cls, name: str, task: str | None, prefix: Block, missing: tuple[str, ...], live: bool
    ) -> "Target":
        cells = [cell for cell in prefix.table.cells(name) if reader("empty", missing)[cell] == 0]
        numbers = {reader("number", missing)[cell] for cell in cells}
        numeric = bool(cells) and not np.isnan(list(numbers)).any()
        if task or prefix.table.declared.get(name) == "category":
            return cls(name, task or "classification", False, numeric)
        task = choose_task(cells)
        if live and numeric and task == "classification" and not numbers <= {-1, 0, 1}:
            cause = "whole numbers may be classes or amounts, and a live input cannot wait to see which"
            raise DataError(cause, column=name, cure=_SETTLE)
        return cls(name, task, True, numeric)

    def take(self, block: Block, source: str, missing: tuple[str, ...]) -> tuple[Any, list[BadRow]]:
        """Give a block's amounts or labels, and the rows whose target cannot be used."""
        if self.task == "regression":
            return self._amounts(block, source, missing)
        labels = block.written[self.name]
        if pa.types.is_nested(labels.type):
            raise DataError("a label must be one value", source=source, column=self.name, cure="Pick one.")
        labels = labels.dictionary_decode() if pa.types.is_dictionary(labels.type) else labels
        labels = labels.cast(pa.large_string()) if labels.type == pa.string_view() else labels
        distinct = labels.unique().drop_null().to_pylist()
        presence = reader("empty" if self.numeric else "identifier", missing)
        if blanks := [label for label in distinct if presence[label] != 0]:
            labels = pc.if_else(pc.is_in(labels, pa.array(blanks, labels.type)), None, labels)
        if self.guessed and (self.numeric or not self.numbers):
            self._check_guess(block, source, [label for label in distinct if presence[label] == 0])
        return labels, []

    def _check_guess(self, block: Block, source: str, labels: list[Any]) -> None:
        for label in labels if self.numeric else []:
            number = parse_number(label) if isinstance(label, str) else reader("number", ())[label]
            if number is not None:
                self.numbers.add(number)
                if number % 1 or len(self.numbers) > 4 * FEW_NUMBERS:
                    found = f"the fraction {label}" if number % 1 else f"over {4 * FEW_NUMBERS} values"
                    raise DataError(
                        f"the target began like a few classes, but now has {found}",
                        source=source,
                        row=int(block.lines[block.written[self.name].to_pylist().index(label)]),
                        column=self.name,
                        cure=_SETTLE,
                    )

    def _amounts(self, block: Block, source: str, missing: tuple[str, ...]) -> tuple[Any, list[BadRow]]:
        table, read = block.table, reader("number", missing)
        if self.name not in table.names:
            return np.full(len(table), np.nan), []
        at = table.names.index(self.name)
        amounts, bad = read.clean(table.numbers[:, at].copy()), []
        for row, cell in enumerate(table.column(at) if at in table.coded else []):
            if type(cell) is not float and reader("empty", missing)[cell] == 0:
                try:
                    amounts[row] = to_amount(cell)
                except DataError as error:
                    line = int(block.lines[row])
                    bad.append(BadRow(source, line, error.cause, block.text_at(line), error.cure, self.name))
        return amounts, bad
