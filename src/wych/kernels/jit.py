"""The one decorator for compiled kernels, and the cache behind it."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba import extending
from numba.core import caching
from numpy.typing import NDArray
from platformdirs import user_cache_path

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]
Bools = NDArray[np.bool_]
Scalar = Any  # a number in a kernel, of whatever width

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
# These flags vectorise sums. The full set would also assume that NaN never occurs.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


@cache
def _digest(folder: Path) -> str:
    shared = [*(_PACKAGE / "kernels").glob("*.py"), _PACKAGE / "core" / "buffer.py"]
    sources = sorted({*folder.glob("**/*.py" if folder.name != "models" else "*.py"), *shared})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


class _Locator(caching.UserWideCacheLocator):
    """Key the cache on every source that a kernel may call into: its own folder, `kernels/` and the buffer.

    Numba's own key is the kernel's file alone, which misses a change in a callee.
    """

    def __init__(self, py_func: Any, py_file: str) -> None:
        super().__init__(py_func, py_file)
        folder = Path(py_file).parent
        self._stamp = _digest(folder)
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("wych"))
        self._cache_path = str(root / f"{folder.name}-{self._stamp}")

    def get_source_stamp(self) -> str:
        return self._stamp  # Not the file's time, so that installing the same release again compiles nothing.


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl


def kernel(*, reorder: bool = False, inline: bool = True) -> Callable[[Function], Function]:
    """Compile a function that works in place on arrays that its caller owns.

    A kernel cannot allocate or return an array. That spares it all reference counting, which
    would otherwise cost more than the arithmetic of a short row. It checks no bounds.

    Parameters
    ----------
    reorder : bool
        Let sums be reordered, so that they vectorise. NaN stays NaN.
    inline : bool
        Compile the body into its callers, where a call would pass each array as seven words. Turn it
        off for a large kernel that takes few arrays and has several callers, to compile sooner.
    """

    def compile_lazily(function: Function) -> Function:
        for kind in function.__annotations__.values():
            if isinstance(kind, type) and issubclass(kind, tuple):  # Numba would search 0.5 ms for each.
                extending.typeof_impl.register(kind, extending.typeof_impl.dispatch(tuple))
        dispatcher = numba.njit(  # type: ignore[call-overload]
            function,
            nogil=True,
            fastmath=_REORDER if reorder else False,
            error_model="numpy",
            forceinline=inline,
            no_cfunc_wrapper=True,
            _nrt=False,
        )
        with suppress(RuntimeError):  # No writable folder: compile in each process.
            dispatcher._cache = _Cache(function)
        return dispatcher

    return compile_lazily
