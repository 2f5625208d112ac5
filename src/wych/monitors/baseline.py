"""Watch another model, whose predictions come in a column of the stream."""

from typing import Self

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Feature
from wych.core.stage import Event, Task
from wych.core.state import Stateful, Tree
from wych.events.messages import with_message
from wych.kernels.jit import Floats, Ints
from wych.monitors.drift.monitor import DriftMonitor
from wych.monitors.schema import SchemaMonitor


class BaselineMonitor(Stateful):
    """Raise `drift` and `recovered` events for rises in its error, by the test for the model's own.

    A model that has died hardly errs more where a class is rare, so it also tells if the column stands still.
    """

    def __init__(self, column: str, task: Task) -> None:
        self.column, self._drift = column, DriftMonitor()
        self._drift.reshape((), ("right", "wrong") if task == "classification" else ())
        self._schema = SchemaMonitor()
        self._schema.reshape((Feature(column, column),), ())

    def process(self, buffer: StreamBuffer, values: Floats, start: int, stop: int) -> list[Event]:
        """Work through some records. `values` has the column's value for each slot."""
        column = StreamBuffer(buffer.records, buffer.pending._replace(values=values[:, None]))
        events = self._schema.process(column, start, stop)
        # Rows that are only learned have no value, so gaps are no news.
        return [event for event in events if event["change"] in ("constant", "resumed")]

    def update(self, rows: Ints, newest_rows: Ints, losses: Floats) -> list[Event]:
        """Take labels in the order of their delivery, each array of shape (n_labels,).

        Parameters
        ----------
        rows : the number of each label's row.
        newest_rows : the newest row when the label came.
        losses : 0 or 1 for classes, the absolute error for amounts, and NaN where the baseline said nothing.
        """
        arrays = np.array(rows, np.int64), np.array(newest_rows, np.int64), np.array(losses, np.float64)
        source = {"source": "baseline", "baseline": self.column}
        return [with_message(event | source) for event in self._drift.process_losses(*arrays)]

    def snapshot(self) -> Tree:
        return {"column": self.column, "drift": self._drift.snapshot(), "schema": self._schema.snapshot()}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        monitor = cls(tree["column"], "regression")
        monitor._drift = DriftMonitor.restore(tree["drift"])
        monitor._schema = SchemaMonitor.restore(tree["schema"])
        return monitor
