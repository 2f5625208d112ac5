"""Every private part of Numba that wych uses. A new minor release of Numba may move any of them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import caching, cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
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


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout  # The passes over the whole module will do the rest.


class _TwinLibrary(_Library):
    """Its code is only ever linked into other kernels, so no machine code is made for it."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        """Leave loops to the caller, which could vectorise an unrolled one only with slow gathers."""
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_unrolling = options.loop_interleaving = options.loop_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Compiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        kind = _TwinLibrary if self.state.flags.no_cpython_wrapper else _Library
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _Twin(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(
            tuple(map(numba.types.unliteral, args)), kws
        )  # Not one for each constant.


class _Dispatcher(CPUDispatcher):
    """Other kernels call a twin that Python cannot, since the code to unbox arguments is slow to compile."""

    @cached_property
    def _twin(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Twin(self.py_func, targetoptions=options, pipeline_class=_Compiler)

    @property
    def _numba_type_(self) -> Any:
        return self._twin._numba_type_


def compile_without_allocation(function: Callable[..., Any], **options: Any) -> Any:
    """As `numba.njit`, but without the runtime that allocates arrays and counts references to them."""
    dispatcher = numba.njit(function, no_cfunc_wrapper=True, _nrt=False, pipeline_class=_Compiler, **options)  # type: ignore[call-overload]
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


class _Locator(caching.UserWideCacheLocator):
    def __init__(self, py_func: Any, py_file: str) -> None:
        super().__init__(py_func, py_file)
        self._cache_path = str(py_func.cache_folder)

    def get_source_stamp(self) -> int:
        return 0  # Not the file's time, so that installing the same release again compiles nothing.


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012

    def reduce(self, compiled: Any) -> Any:
        """Leave out the bitcode, which takes most of the time to load. Other kernels link to the twin's."""
        names = compiled.fndesc.llvm_func_name, compiled.fndesc.llvm_cpython_wrapper_name
        stubs = "".join(f'define void @"{name}"() {{ ret void }}\n' for name in names)
        compiled.library._shared_module = llvm.parse_assembly(stubs)
        return super().reduce(compiled)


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
