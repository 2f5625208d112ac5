"""Sixteen numbers at a time, held in registers.

Numba vectorises long loops only, and a row's loops are short. These are LLVM's portable vectors,
so one source serves AVX-512, AVX2 and NEON. Lanes exist inside kernels alone. They take
`+ - * /` (floats) and `+ & | >>` (integers), with a scalar on either side.
"""

import math
import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numpy.typing import DTypeLike, NDArray

from wych.kernels.jit import kernel
from wych.kernels.numba_internals import cgutils

LANES = 16
Lanes = Any

_CACHE_LINE = 64  # bytes
_INT = ir.IntType(32)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)


class _LanesType(types.Type):
    def __init__(self, dtype: Any, element: ir.Type) -> None:
        self.dtype, self.vector = dtype, ir.VectorType(element, LANES)
        super().__init__(f"Lanes[{dtype}]")


_FLOATS = _LanesType(types.float32, ir.FloatType())
_INTS = _LanesType(types.int32, _INT)


@extending.register_model(_LanesType)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.vector)


def padded(size: int) -> int:
    """Round up to whole lanes."""
    return -(-max(size, 1) // LANES) * LANES


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """An array that starts on a cache line. NumPy's do not, and then every load of lanes touches two."""
    n_bytes = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -addressof(c_char.from_buffer(memory.data)) % _CACHE_LINE)


def aligned(array: NDArray[Any], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A C-ordered copy that starts on a cache line."""
    copy = zeros(array.shape, dtype)
    copy[...] = array
    return copy


def _pick(builder: Any, vector: Any, order: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(order))(list(order)))


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: _LanesType) -> Any:
    if given == wanted:
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    return _pick(builder, builder.insert_element(wanted.vector(None), scalar, _INT(0)), [0] * LANES)


def _kind(*operands: Any) -> _LanesType | None:
    return next((operand for operand in operands if isinstance(operand, _LanesType)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _kind(*signature.args) or _FLOATS
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, kind, *(_spread(context, builder, *pair, kind) for pair in pairs))

    return lower


def _define_operator(name: str, on_floats: str, on_ints: str) -> None:
    def emit(builder: Any, kind: _LanesType, left: Any, right: Any) -> Any:
        if kind == _FLOATS:
            return getattr(builder, on_floats)(left, right, flags=("contract",))
        return getattr(builder, on_ints)(left, right)

    for function in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        extending.type_callable(function)(lambda _context: lambda left, right: _kind(left, right))
        for operands in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            extending.lower_builtin(function, *operands)(_lanewise(emit))


for _operator in (
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("rshift", "", "ashr"),
):
    _define_operator(*_operator)


def _less(builder: Any, kind: _LanesType, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if kind == _FLOATS else builder.icmp_signed)("<", left, right)


def _call(builder: Any, name: str, result: ir.Type, *args: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **options)


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """The array that is the first argument, and a pointer to the item that the second names."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    several = isinstance(signature.args[1], types.BaseTuple)
    index = cgutils.unpack_tuple(builder, args[1]) if several else [args[1]]
    kinds = signature.args[1] if several else [signature.args[1]]
    index = [context.cast(builder, i, kind, types.intp) for i, kind in zip(index, kinds, strict=True)]
    return array, cgutils.get_item_pointer(context, builder, signature.args[0], array, index)


def _address(vector: ir.Type, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array, pointer = _locate(context, builder, signature, args)
    if context.enable_boundscheck:  # Lanes may run past the end of a line, but not past that of the array.
        first, start, end, limit = (
            builder.ptrtoint(place, cgutils.intp_t)
            for place in (
                array.data,
                pointer,
                *map(builder.gep, (pointer, array.data), ([_INT(LANES)], [array.nitems])),
            )
        )
        outside = builder.or_(
            builder.icmp_unsigned("<", start, first), builder.icmp_unsigned(">", end, limit)
        )
        with builder.if_then(outside, likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("lanes are out of bounds",))
    return builder.bitcast(pointer, vector.as_pointer())


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    return extending.intrinsic(function)


@intrinsic
def load(_context: Any, array: Any, index: Any) -> Any:
    """The 16 float32, int32 or int16 values that start at `array[index]`."""
    if array.dtype == types.int16:
        return _INTS(array, index), lambda *call: call[1].sext(
            call[1].load(_address(_SHORTS, *call), align=2), _INTS.vector
        )
    kind = {types.float32: _FLOATS, types.int32: _INTS}[array.dtype]
    return kind(array, index), lambda *call: call[1].load(_address(kind.vector, *call), align=4)


@intrinsic
def load_halves(_context: Any, array: Any, index: Any) -> Any:
    """The upper and the lower halves of the 16 int64 values that start at `array[index]`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        both = builder.load(
            _address(ir.VectorType(_INT, 2 * LANES), context, builder, signature, args), align=8
        )
        halves = [_pick(builder, both, range(first, 2 * LANES, 2)) for first in (1, 0)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_INTS, 2)(array, index), lower


@intrinsic
def prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the processor's cache. The index may be out of bounds."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_locate(context, builder, signature, args)[1], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.none(array, index), lower


@intrinsic
def gather(_context: Any, array: Any, places: Any, first: Any) -> Any:
    """The floats `array[places[first : first + 16]]`. Stored one by one, they would be slow to load."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, indices = (
            context.make_array(signature.args[at])(context, builder, args[at]).data for at in (0, 1)
        )
        indices, lanes = builder.gep(indices, [args[2]]), _FLOATS.vector(None)
        for lane in map(_INT, range(LANES)):
            place = builder.load(builder.gep(indices, [lane]))
            lanes = builder.insert_element(lanes, builder.load(builder.gep(floats, [place])), lane)
        return lanes

    return _FLOATS(array, places, types.intp), lower


@intrinsic
def store(_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write 16 values from `array[index]` on. Integers may go into an array of int16."""
    narrows = (array.dtype, lanes) == (types.int16, _INTS)

    def lower(*call: Any) -> None:
        vector = call[1].trunc(call[3][2], _SHORTS) if narrows else call[3][2]
        call[1].store(vector, _address(vector.type, *call), align=2 if narrows else 4)

    return (types.none(array, index, lanes), lower) if narrows or array.dtype == lanes.dtype else None


@intrinsic
def splat(_context: Any, value: Any) -> Any:
    """One float or integer in every lane."""
    kind = _INTS if isinstance(value, types.Integer) else _FLOATS
    return kind(value), lambda context, builder, _, args: _spread(context, builder, args[0], value, kind)


@intrinsic
def if_less(_context: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` where `left < right`, and `otherwise` elsewhere."""
    emit = _lanewise(lambda builder, kind, a, b, c, d: builder.select(_less(builder, kind, a, b), c, d))
    return (_kind(left, right) or _FLOATS)(left, right, then, otherwise), emit


@intrinsic
def lesser(_context: Any, left: Any, right: Any) -> Any:
    emit = _lanewise(lambda builder, kind, a, b: builder.select(_less(builder, kind, a, b), a, b))
    return (_kind(left, right) or _FLOATS)(left, right), emit


@intrinsic
def greater(_context: Any, left: Any, right: Any) -> Any:
    emit = _lanewise(lambda builder, kind, a, b: builder.select(_less(builder, kind, b, a), a, b))
    return (_kind(left, right) or _FLOATS)(left, right), emit


@intrinsic
def total(_context: Any, lanes: Any) -> Any:
    """The sum of float lanes."""

    def emit(builder: Any, _kind: _LanesType, vector: Any) -> Any:
        zero = ir.FloatType()(-0.0)
        return _call(
            builder, "llvm.vector.reduce.fadd.v16f32", zero.type, zero, vector, fastmath=("reassoc",)
        )

    return types.float32(lanes), _lanewise(emit)


@intrinsic
def least(_context: Any, lanes: Any) -> Any:
    """The smallest of integer lanes."""
    emit = _lanewise(
        lambda builder, _, vector: _call(builder, "llvm.vector.reduce.smin.v16i32", _INT, vector)
    )
    return types.int32(lanes), emit


@intrinsic
def root(_context: Any, lanes: Any) -> Any:
    emit = _lanewise(lambda builder, _, vector: _call(builder, "llvm.sqrt.v16f32", vector.type, vector))
    return _FLOATS(lanes), emit


@intrinsic
def convert(_context: Any, lanes: Any) -> Any:
    """Integers to floats, or floats to integers towards zero."""
    other, cast = (_FLOATS, "sitofp") if lanes == _INTS else (_INTS, "fptosi")
    return other(lanes), _lanewise(lambda builder, _, vector: getattr(builder, cast)(vector, other.vector))


@intrinsic
def bits(_context: Any, lanes: Any) -> Any:
    """The same bits, read as the other type."""
    other = _FLOATS if lanes == _INTS else _INTS
    return other(lanes), _lanewise(lambda builder, _, vector: builder.bitcast(vector, other.vector))


@intrinsic
def ramp(_context: Any) -> Any:
    """The integers 0 to 15."""
    return _INTS(), lambda *_: _INTS.vector(list(range(LANES)))


@intrinsic
def squared_gaps(_context: Any, left: Any, right: Any) -> Any:
    """Read each int32 as a point of two int16s, and give the squared distances between points."""

    def emit(builder: Any, _kind: _LanesType, *sides: Any) -> Any:
        halves = (builder.bitcast(side, ir.VectorType(ir.IntType(16), 2 * LANES)) for side in sides)
        gaps = builder.sext(builder.sub(*halves), ir.VectorType(_INT, 2 * LANES))
        squares = builder.mul(gaps, gaps)  # With the sum of pairs, x86 has this as one instruction.
        return builder.add(*(_pick(builder, squares, range(first, 2 * LANES, 2)) for first in (0, 1)))

    return _INTS(left, right), _lanewise(emit)


@kernel()
def log(lanes: Lanes) -> Lanes:
    """The natural logarithm of positive floats, to about 1e-6."""
    exponent = (bits(lanes) - 0x3F3504F3) >> 23  # Leaves a mantissa between 0.707 and 1.414.
    mantissa = bits(bits(lanes) - exponent * (1 << 23))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return convert(exponent) * 0.69314718 + ratio * (2.0 + square * (0.66655 + square * 0.41202))


@kernel()
def exp(lanes: Lanes) -> Lanes:
    """The exponential, to a relative 1e-5, of floats held within ±30."""
    power = lesser(greater(lanes, -30.0), 30.0) * 1.44269504
    whole = convert(power + 127.5)
    rest = (power + 127.0 - convert(whole)) * 0.69314718
    series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (0.166667 + rest * (0.041917 + rest * 0.008333))))
    return series * bits(whole * (1 << 23))


@kernel()
def prefetch_line(array: NDArray[Any], line: int) -> None:
    """`prefetch` a whole line of a matrix."""
    for first in range(0, array.shape[1], _CACHE_LINE // array.itemsize):
        prefetch(array, (line, first))


@kernel()
def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@kernel()
def same(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Whether two rows are equal, with NaN equal to NaN."""
    differences = 0
    for place in range(len(one)):
        left, right = one[place], other[place]
        differences += (left != right) & ((left == left) | (right == right))
    return differences == 0
