"""One description of state, for checkpoints, copies, pickles and Spark alike."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from wych.errors import DataError
from wych.kernels.simd import zeros

Tree = dict[str, Any]
"""Nested dicts and lists whose leaves are numeric arrays or JSON values."""

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])
Array = TypeVar("Array", bound=NDArray[Any])


class Stateful(ABC):
    """An object whose whole state is a `Tree`."""

    @abstractmethod
    def snapshot(self) -> Tree:
        """Describe the state. The arrays may be shared, so copy or write them before going on."""

    @classmethod
    @abstractmethod
    def restore(cls, tree: Tree) -> Self:
        """Rebuild an object that goes on exactly as the described one would. Copies the arrays."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)


def as_tree(arrays: Any) -> Tree:
    """Describe a named tuple of arrays and further named tuples."""
    fields = arrays._asdict().items()
    return {name: as_tree(field) if isinstance(field, tuple) else field for name, field in fields}


def from_tree(template: Arrays, tree: Mapping[str, Any]) -> Arrays:
    """Copy a described tuple into a fresh one, refusing arrays that a kernel would overrun."""
    for name, field in template._asdict().items():  # type: ignore[attr-defined]
        stored = tree.get(name)
        if isinstance(field, tuple) and isinstance(stored, Mapping):
            from_tree(field, stored)
        elif isinstance(stored, np.ndarray) and (stored.shape, stored.dtype) == (field.shape, field.dtype):
            field[...] = stored
        else:
            raise DataError(
                f"the saved array {name!r} is absent or has the wrong shape", cure="Use a backup."
            )
    return template


def class_room(n_classes: int) -> int:
    """The next power of two, from 2 up, so that most new classes need no larger arrays."""
    return 1 << max(n_classes - 1, 1).bit_length()


def grown(array: Array, shape: tuple[int, ...], fill: float = 0) -> Array:
    """Return `array` padded to `shape`, or itself if it already has that shape."""
    if array.shape == shape:
        return array
    larger: Any = zeros(shape, array.dtype)
    if fill:
        larger[...] = fill
    larger[tuple(slice(size) for size in array.shape)] = array
    return larger
