"""Hold BLAS to one thread while a streaming model learns."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController

# The limit is the whole process's, so the first to need it sets it, and the last lifts it.
_lock, _users, _limit = Lock(), set[object](), ExitStack()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices more threads are slower, and they round differently."""
    user = object()
    try:
        with _lock:
            if not _users:
                _limit.enter_context(_controller().limit(limits=1))
            _users.add(user)
        yield
    finally:
        with _lock:
            _users.discard(user)
            if not _users:
                _limit.close()
