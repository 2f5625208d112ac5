"""Hand a named tuple of arrays to a kernel for the price of one pointer.

Numba unboxes every array of a tuple at each call, which would dominate a call for one row.
"""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba import extending
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr

State = TypeVar("State", bound=tuple[Any, ...])


class _PinnedType(numba.types.Type):
    def __init__(self, state: Any) -> None:
        self.state = state
        super().__init__(f"Pinned[{state}]")


_TYPES: dict[tuple[Any, ...], _PinnedType] = {}


def _arrays(state: tuple[Any, ...]) -> Iterator[Any]:
    for field in state:
        yield from _arrays(field) if isinstance(field, tuple) else [field]


class Pinned(Generic[State]):
    """A tuple of C-ordered arrays and further tuples, which kernels read as `pinned.state`.

    The arrays are shared. Pin the tuple again after replacing one.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        arrays = list(_arrays(state))
        if not all(array.flags.carray for array in arrays):
            raise ValueError("pinned arrays must be writable and C-ordered")
        # Each array as Numba's ArrayModel lays it out, with no owner since `state` keeps it alive.
        structs = ((0, 0, a.size, a.itemsize, a.ctypes.data, *a.shape, *a.strides) for a in arrays)
        self._words = np.array([word for struct in structs for word in struct], np.intp)
        self._address = self._words.ctypes.data
        key = (type(state), *((array.dtype, array.ndim) for array in arrays))
        if key not in _TYPES:
            _TYPES[key] = _PinnedType(numba.typeof(state))
        self._numba_type_ = _TYPES[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Pinned, (self.state,)  # A copy must point at its own arrays.


extending.register_model(_PinnedType)(extending.models.OpaqueModel)


@extending.unbox(_PinnedType)
def _unbox(_type: Any, pinned: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(pinned, "_address")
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
