"""Hand work to other threads. It runs beside the caller's only inside kernels and libraries."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Generic, TypeVar

Outcome = TypeVar("Outcome")


@cache
def _pool(n_helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_helpers, "wych")


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


class SharedTask(Generic[Outcome]):
    """A task that any other thread may take. If none has begun it when it is needed, the caller does.

    So no number of tasks or callers can deadlock.

    >>> SharedTask(2, sum, [1, 2]).outcome()
    3
    """

    def __init__(self, threads: int, task: Callable[..., Outcome], *arguments: Any) -> None:
        self._run = partial(task, *arguments)
        self._future = _pool(threads - 1).submit(self._run) if threads > 1 else None

    def withdraw(self) -> None:
        """Take the task back, or else wait for its end."""
        if self._future and not self._future.cancel():
            self._future.result()

    def outcome(self) -> Outcome:
        """Wait for the task, or run it. Call this once."""
        return self._future.result() if self._future and not self._future.cancel() else self._run()


def finish(tasks: Sequence[SharedTask[Outcome]]) -> list[Outcome]:
    """Gather outcomes in order. The caller works from the last task on, as the others do from the first."""
    return [task.outcome() for task in reversed(tasks)][::-1]
