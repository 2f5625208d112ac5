"""The one decorator for compiled kernels, and the cache behind it."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba import extending
from numpy.typing import NDArray
from platformdirs import user_cache_path

from wych.kernels.numba_internals import cache_in, compile_without_allocation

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


_IMPORT = re.compile(r"^from wych([\w.]*) import (\w+(?:, \w+)*)?", re.MULTILINE)


@cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's hash, and the modules of wych that it imports."""
    text, modules = path.read_text("utf-8"), []
    for package, names in _IMPORT.findall(text):
        home = _PACKAGE.joinpath(*package.split("."))
        modules += [home.with_suffix(".py"), *(home / f"{name}.py" for name in names.split(", "))]
    return hashlib.sha256(f"{path.relative_to(_PACKAGE).as_posix()} {text}".encode()).digest(), [
        module for module in modules if module.is_file()
    ]


@cache
def _cache_folder(path: Path) -> Path:
    """Name a folder by all that a module imports. Numba's own key would miss a change in a callee."""
    sources = [path]
    for source in sources:
        sources += [module for module in dict.fromkeys(_source(source)[1]) if module not in sources]
    digest = hashlib.sha256(b"".join(_source(source)[0] for source in sources)).hexdigest()[:16]
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("wych"))
    return root / f"{path.stem}-{digest}{'-checked' * bool(numba.config.BOUNDSCHECK)}"  # type: ignore[attr-defined]


def kernel(
    *, reorder: bool = False, inline: bool = True, home: str | None = None
) -> Callable[[Function], Function]:
    """Compile a function that works in place on arrays that its caller owns.

    A kernel cannot allocate or return an array. That spares it all reference counting, which
    would otherwise cost more than the arithmetic of a short row. It checks no bounds,
    unless NUMBA_BOUNDSCHECK is 1.

    Parameters
    ----------
    reorder : bool
        Let sums be reordered, so that they vectorise. NaN stays NaN.
    inline : bool
        Compile the body into its callers, where a call would pass each array as seven words. Turn it
        off for a large kernel that takes few arrays and has several callers, to compile sooner.
    home : str, optional
        For a closure over other kernels, the file that holds those. The cache is keyed on it.
    """

    def compile_lazily(function: Function) -> Function:
        for kind in function.__annotations__.values():
            if isinstance(kind, type) and issubclass(kind, tuple):  # Numba would search 0.5 ms for each.
                extending.typeof_impl.register(kind, extending.typeof_impl.dispatch(tuple))
        dispatcher = compile_without_allocation(
            function,
            nogil=True,
            fastmath=_REORDER if reorder else False,
            error_model="numpy",
            forceinline=inline,
        )
        if (path := Path(home or function.__code__.co_filename)).is_relative_to(_PACKAGE):
            cache_in(dispatcher, _cache_folder(path))
        return dispatcher

    return compile_lazily
