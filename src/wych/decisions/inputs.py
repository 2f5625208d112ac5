"""What decisions and scores take from a row, besides its features."""

from typing import Any

import numpy as np

from wych.columns.cells import plain
from wych.columns.parsers import parser_for
from wych.columns.quantities import parse_number
from wych.columns.table import Table
from wych.decisions.policy import Policy
from wych.decisions.rows import Decisions
from wych.errors import DataError, UsageError
from wych.kernels.hashing import hash_text
from wych.kernels.jit import Floats, Ints


def baseline_value(cell: Any) -> float:
    """Hold a label or a number as one float. Spellings of one label get the same.

    >>> baseline_value("0.25"), baseline_value(True), baseline_value("Yes ") == baseline_value("yes")
    (0.25, 1.0, True)
    """
    cell = plain(cell)
    if isinstance(cell, str):
        if (number := parse_number(cell)) is not None:
            return float(number)
        text = " ".join(cell.split())
        return float(hash_text(text.casefold() if len(text) > 1 else text)) if text else np.nan
    return np.nan if cell is None else float(cell)


def _read_column(table: Table, name: str, convert: Any) -> Floats:
    if name not in table.names:
        return np.full(len(table), np.nan)
    at = table.names.index(name)
    return np.array(list(map(convert, table.column(at))) if at in table.coded else table.numbers[:, at])


def _read_amounts(table: Table, name: str) -> Floats:
    as_number, is_present = parser_for("number", ()), parser_for("empty", ())
    amounts = as_number.clean(_read_column(table, name, as_number.__getitem__))
    for row in np.flatnonzero(np.isnan(amounts)).tolist() if name in table.names else ():
        if is_present[cell := table[row : row + 1].cells(name)[0]] == 0:
            cure = "Leave the cell empty if it has no value."
            raise DataError(f"expected a number, found {str(cell)[:60]!r}", cure=cure, row=row, column=name)
    return amounts


def read_inputs(policy: Policy, table: Table, times: Floats | None, truth: Floats) -> Floats:
    """Gather what decisions and scores need of some rows, besides their features.

    Parameters
    ----------
    table
        The rows, with the columns that `policy` names. An absent column is missing in each row.
    times : (n_rows,) seconds, or None
    truth : (n_rows,) the labels that came with the rows, with NaN for none

    Returns
    -------
    (n_rows, 4) floats, for `write_inputs`.
    """
    if times is None and policy.needs_times:
        raise UsageError(
            f"alerts of {policy.alerts} need the rows' times. Add --time COLUMN or, in Python, pass times."
        )
    inputs = np.full((len(table), 4), np.nan)
    inputs[:, 0] = truth == truth
    if times is not None:
        inputs[:, 1] = times
    if policy.alert_value is not None:
        inputs[:, 2] = np.clip(_read_amounts(table, policy.alert_value), -1e38, 1e38)
    if policy.baseline is not None and policy.regression:
        inputs[:, 3] = _read_amounts(table, policy.baseline)
    elif policy.baseline is not None:
        is_present = parser_for("empty", ())
        inputs[:, 3] = _read_column(
            table, policy.baseline, lambda cell: baseline_value(cell) if is_present[cell] == 0 else np.nan
        )
    return inputs


def write_inputs(decisions: Decisions, where: slice | Ints, inputs: Floats | None) -> None:
    """Clear the slots `where` for new rows. Those without `inputs` are only learned."""
    decisions.tested[where] = inputs is not None
    columns = (0, np.nan, np.nan, np.nan) if inputs is None else inputs.T
    fields: tuple[Any, ...] = decisions.labelled, decisions.time, decisions.value, decisions.baseline
    for field, column in zip(fields, columns, strict=True):
        field[where] = column
