"""Stop on SIGINT or SIGTERM, at a point where the job is whole."""

import signal
import threading
from collections.abc import Iterator
from typing import Any, Self, TypeVar

Item = TypeVar("Item")


class _Interrupted(BaseException):
    pass


class Signals:
    """Inside this context, the first signal ends `guard`. A second one acts as it usually does."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._waiting = False
        self._usual: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._usual = {
                kind: signal.signal(kind, self._handle) for kind in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for kind, handler in self._usual.items():
            signal.signal(kind, handler)

    def _handle(self, number: int, _frame: Any) -> None:
        self.received = number
        self.__exit__()
        if self._waiting:
            raise _Interrupted

    def guard(self, items: Iterator[Item], blocks: bool) -> Iterator[Item]:
        """Yield until a signal comes. If getting an item `blocks`, the signal cuts that wait short."""
        while True:
            try:
                self._waiting = blocks
                item = None if self.received else next(items, None)
                self._waiting = False
            except _Interrupted:
                return
            finally:
                self._waiting = False
            if item is None:
                return
            yield item
