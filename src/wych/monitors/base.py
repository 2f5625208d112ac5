"""What the monitors that raise events share: a kernel runs until a record needs Python's attention."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout, restore_layout, snapshot_layout
from wych.core.stage import Event, Stage
from wych.core.state import Tree


def copy_into(target: Any, source: Any) -> None:
    """Copy each array of a nested tuple into its counterpart, as far as both reach."""
    for new, old in zip(target, source, strict=True):
        if isinstance(new, tuple):
            copy_into(new, old)
        elif new.shape == old.shape:
            new[...] = old
        else:
            corner = tuple(map(slice, map(min, new.shape, old.shape)))
            new[corner] = old[corner]


class Monitor(Stage):
    """A stage whose constructor takes no argument."""

    layout: Layout = ()
    classes: Sequence[Any] = ()

    @abstractmethod
    def _fit_shape(self, old_layout: Layout) -> None:
        """Make room for `layout` and `classes`."""

    @abstractmethod
    def _run(self, buffer: StreamBuffer, start: int, stop: int) -> int:
        """Process records, and return the first that needs attention, or `stop`."""

    @abstractmethod
    def _attend(self, buffer: StreamBuffer, record: int) -> list[Event]: ...

    @abstractmethod
    def _save(self) -> Tree: ...

    @abstractmethod
    def _load(self, tree: Tree) -> None:
        """Take back what `_save` gave. `layout` and `classes` are already set."""

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        old_layout, self.layout, self.classes = self.layout, layout, classes
        self._fit_shape(old_layout)

    def process(self, buffer: StreamBuffer, start: int, stop: int) -> Sequence[Event]:
        events = []
        while start < stop and (start := self._run(buffer, start, stop)) < stop:
            events += self._attend(buffer, start)
            start += 1
        return events

    def snapshot(self) -> Tree:
        return {"layout": snapshot_layout(self.layout), "classes": list(self.classes), **self._save()}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        monitor = cls()
        monitor.layout = restore_layout(tree["layout"])
        monitor.classes = tuple(tree["classes"])
        monitor._load(tree)
        return monitor
