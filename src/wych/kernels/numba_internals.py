"""Every private part of Numba that wych uses. A new minor release of Numba may move any of them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AttributeTemplate, infer_getattr

__all__ = [
    "AttributeTemplate",
    "address_of",
    "cache_in",
    "call_address",
    "cgutils",
    "compile_without_allocation",
    "global_compiler_lock",
    "infer_getattr",
]


class _Dispatcher(CPUDispatcher):
    """Other kernels call a twin that Python cannot, since the code to unbox arguments is slow to compile."""

    @cached_property
    def _twin(self) -> Any:
        return CPUDispatcher(self.py_func, targetoptions=self.targetoptions | {"no_cpython_wrapper": True})

    @property
    def _numba_type_(self) -> Any:
        return self._twin._numba_type_


def compile_without_allocation(function: Callable[..., Any], **options: Any) -> Any:
    """As `numba.njit`, but without the runtime that allocates arrays and counts references to them."""
    dispatcher = numba.njit(function, no_cfunc_wrapper=True, _nrt=False, **options)  # type: ignore[call-overload]
    dispatcher.__class__ = _Dispatcher
    return dispatcher


def address_of(dispatcher: Any, kinds: tuple[Any, ...]) -> int:
    """Compile or load a kernel for arguments of these types, and give the address of its machine code."""
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]
    with global_compiler_lock:
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def call_address(context: Any, builder: Any, address: Any, words: list[Any]) -> Any:
    """Emit a call of such code, on 64-bit words. It gives the returned integer or 0, and passes errors on."""
    convention, kinds = context.call_conv, [numba.int64] * len(words)
    callee = builder.inttoptr(address, convention.get_function_type(numba.int64, kinds).as_pointer())
    status, returned = convention.call_function(builder, callee, numba.int64, kinds, words)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return returned


def cache_in(dispatcher: Any, folder: Path) -> None:
    """Keep a function's machine code in `folder`, whose name must change whenever the code would."""
    dispatcher.py_func.cache_folder = folder
    with suppress(RuntimeError):  # No writable folder: compile in each process.
        dispatcher._cache = _Cache(dispatcher.py_func)


_UserWide: Any = vars(caching).get("UserWideCacheLocator") or vars(caching)["_UserWideCacheLocator"]  # 0.61


class _Locator(_UserWide):
    def __init__(self, py_func: Any, py_file: str) -> None:
        super().__init__(py_func, py_file)
        self._cache_path = str(py_func.cache_folder)

    def get_source_stamp(self) -> int:
        return 0  # Not the file's time, so that installing the same release again compiles nothing.


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return sig, codegen.magic_tuple()  # Numba adds a closure's kernels, as they differ in each process.

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (AttributeError, ImportError):  # Another release cached it for a class that is now gone.
            self.flush()
            return None
