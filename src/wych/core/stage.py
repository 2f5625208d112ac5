"""What the job asks of each step that a row passes through: the model, then each monitor."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout
from wych.core.state import Stateful
from wych.kernels.jit import Floats

Task = Literal["classification", "regression"]

Event = dict[str, Any]
"""JSON values, with at least `kind` and `row` (the newest row at the time)."""


class Stage(Stateful):
    """A function of the records so far. The same records give the same bits, however they are split."""

    @abstractmethod
    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        """Take on a new layout or class, just before the first record that needs it.

        A stage starts with no features and no classes. `classes` holds the labels that have been
        delivered, by first appearance, and is empty for regression.
        """

    @abstractmethod
    def process(self, buffer: StreamBuffer, start: int, stop: int) -> Sequence[Event]:
        """Work through records `start` to `stop` of the buffer, in order."""

    def may_revise(self, targets: Floats) -> bool:
        """Whether it might change the model's probabilities in the next records, given their targets."""
        return False
