"""Hand a named tuple of arrays to a kernel for the price of one pointer.

Numba unboxes every array of a tuple at each call, which would dominate a call for one row.
"""

from ctypes import addressof, c_char
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba import extending

from wych.kernels.numba_internals import AttributeTemplate, cgutils, global_compiler_lock, infer_getattr

State = TypeVar("State", bound=tuple[Any, ...])


class _PinnedType(numba.types.Type):
    def __init__(self, state: Any) -> None:
        self.state = state
        super().__init__(f"Pinned[{state}]")


_TYPES: dict[tuple[Any, ...], _PinnedType] = {}


def _describe(state: tuple[Any, ...], words: list[int], kinds: list[Any]) -> None:
    """Lay each array out as Numba's ArrayModel does, with no owner since `state` keeps it alive."""
    for field in state:
        if isinstance(field, tuple):
            _describe(field, words, kinds)
            continue
        # The buffer protocol is the quick way to an address, and refuses what is not C-ordered or writable.
        address = addressof(c_char.from_buffer(field)) if field.size else 0
        words += (0, 0, field.size, field.itemsize, address, *field.shape, *field.strides)
        kinds += (field.dtype.num, field.ndim)


class Pinned(Generic[State]):
    """A tuple of C-ordered arrays and further tuples, which kernels read as `pinned.state`.

    The arrays are shared. Pin the tuple again after replacing one.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        words: list[int] = []
        kinds: list[Any] = [type(state)]
        _describe(state, words, kinds)
        self._words = np.array(words, np.intp)
        self.address, key = self._words.ctypes.data, tuple(kinds)
        if key not in _TYPES:
            with global_compiler_lock:  # Numba's registry of types is not safe between threads.
                _TYPES[key] = _PinnedType(numba.typeof(state))
        self._numba_type_ = _TYPES[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Pinned, (self.state,)  # A copy must point at its own arrays.


extending.register_model(_PinnedType)(extending.models.OpaqueModel)


@extending.unbox(_PinnedType)
def _unbox(_type: Any, pinned: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(pinned, "address")
    pointer = call.pyapi.long_as_voidptr(address)
    call.pyapi.decref(address)
    return extending.NativeValue(pointer, is_error=cgutils.is_null(call.builder, pointer))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _PinnedType

    def resolve_state(self, pinned: _PinnedType) -> Any:
        return pinned.state


@extending.lower_getattr(_PinnedType, "state")
def _load_state(context: Any, builder: Any, pinned: _PinnedType, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, context.get_value_type(pinned.state).as_pointer()))
