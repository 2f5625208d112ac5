"""Tell the time spent on compiling and loading kernels from the time spent on rows."""

import sys
import time
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from numba.core import event


class Stopwatch:
    """Seconds since it was made, apart from those in which Numba compiled or loaded a kernel."""

    def __init__(self) -> None:
        self._started = time.perf_counter() - seconds_compiling()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - seconds_compiling() - self._started


@cache
def _spent() -> event.TimingListener:
    event.register("numba:compiler_lock", listener := event.TimingListener())
    return listener


def seconds_compiling() -> float:
    """Read a clock that runs only while Numba compiles or loads a kernel. It starts at the first call."""
    return _spent().duration if _spent().done else 0.0


class _Notice(event.Listener):
    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            print(
                "wych is compiling kernels for later runs, which takes up to a minute.",
                file=sys.stderr,
                flush=True,
            )
        self.given = True

    def on_end(self, _: event.Event) -> None:
        pass


def announcing_compiles() -> AbstractContextManager[Any]:
    """Say so on standard error when a kernel first turns out not to be cached."""
    return event.install_listener("numba:compile", _Notice())
