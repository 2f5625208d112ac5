"""Hold BLAS to one thread while a streaming model learns."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[object]:
    """On small matrices more threads are slower, and they round differently."""
    return _controller().limit(limits=1)
