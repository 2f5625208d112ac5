"""Watch the error of another model, whose predictions come in a column of the stream."""

from typing import Self

import numpy as np

from wych.core.stage import Event, Task
from wych.core.state import Stateful, Tree
from wych.events.messages import with_message
from wych.kernels.jit import Floats, Ints
from wych.monitors.drift.monitor import DriftMonitor


class BaselineMonitor(Stateful):
    """Raise `drift` and `recovered` events for rises in that error, by the test for the model's own."""

    def __init__(self, column: str, task: Task) -> None:
        self.column, self._drift = column, DriftMonitor()
        self._drift.reshape((), ("right", "wrong") if task == "classification" else ())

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
        return {"column": self.column, "drift": self._drift.snapshot()}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        monitor = cls(tree["column"], "regression")
        monitor._drift = DriftMonitor.restore(tree["drift"])
        return monitor
