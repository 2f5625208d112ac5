"""Tell the time spent on compiling and loading kernels from the time spent on rows."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


class Stopwatch:
    """Seconds since it was made, apart from those in which Numba compiled or loaded a kernel."""

    def __init__(self) -> None:
        self._started = time.perf_counter() - _SPENT.total

    @property
    def seconds(self) -> float:
        return time.perf_counter() - _SPENT.total - self._started

    def skip(self, seconds: float) -> None:
        self._started += seconds


class _Spent(event.Listener):
    def __init__(self) -> None:
        self.total, self._depth, self._since = 0.0, 0, 0.0

    def on_start(self, _: event.Event) -> None:
        self._since = self._since if self._depth else time.perf_counter()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        self.total += 0 if self._depth else time.perf_counter() - self._since


_SPENT = _Spent()
event.register("numba:compiler_lock", _SPENT)


def seconds_compiling() -> float:
    return _SPENT.total


class _Once(event.Listener):
    def __init__(self, tell: Callable[[], None]) -> None:
        self._pending = [tell]

    def on_start(self, _: event.Event) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def on_first_compile(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` when a kernel first turns out not to be cached."""
    with event.install_listener("numba:compile", _Once(tell)):
        yield
