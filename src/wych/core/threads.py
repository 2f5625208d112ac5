"""Hand work to other threads. It runs beside the caller's only inside kernels and libraries."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Generic, TypeVar

Outcome = TypeVar("Outcome")


@cache
def _pool(n_helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_helpers, "wych")


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


class Offer(Generic[Outcome]):
    """A task that is offered to the other threads. If none has begun it when it is needed, the caller does.

    So no number of tasks or callers can deadlock.

    >>> Offer(2, sum, [1, 2]).outcome()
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


def finish(offers: Sequence[Offer[Outcome]]) -> list[Outcome]:
    """Gather outcomes in order. The caller works from the last task on, as the others do from the first."""
    return [offer.outcome() for offer in reversed(offers)][::-1]


class Trail:
    """Tasks that run in order behind the caller, or at once if there is only one thread."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._futures: deque[Future[None]] = deque()

    def __len__(self) -> int:
        """The tasks that have not ended, or whose error has yet to be raised."""
        while self._futures and self._futures[0].done():
            self._futures.popleft().result()
        return len(self._futures)

    def add(self, task: Callable[..., None], *arguments: Any) -> None:
        if self._threads == 1:
            task(*arguments)
            return
        before = self._futures[-1] if self._futures else None
        self._futures.append(_pool(self._threads - 1).submit(_after, before, partial(task, *arguments)))

    def wait(self, n_left: int = 0) -> None:
        while len(self._futures) > n_left:
            self._futures.popleft().result()


def _after(before: Future[None] | None, task: Callable[[], None]) -> None:
    if before:
        before.result()
    task()
