"""Run a list of kernels over records in one call, so that going a record at a time costs no Python.

Which kernels take part is known only at run time, so they are called through their addresses.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from wych.kernels.jit import Ints, kernel
from wych.kernels.numba_internals import address_of, call_address
from wych.kernels.pinned import Pinned
from wych.kernels.simd import intrinsic

Step = tuple[Any, ...]
"""A kernel and its first arguments, each a `Pinned` or an int. Its last two are `start` and `stop`.

It returns nothing, or 0, unless it wants a halt. Then it returns the record before which it has stopped.
"""

_MOST_ARGUMENTS = 10
_ADDRESS, _N_ARGUMENTS, _ARGUMENTS = range(3)
_NO_ENDS = np.zeros(0, np.int64)


class Chain:
    """It keeps the last steps ready, since they seldom change."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._table = _tabulate([])

    def run(self, steps: list[Step], start: int, stop: int, ends: Ints = _NO_ENDS) -> int:
        """Have the steps process some records in turn. Returns the record of a halt, or else 0.

        They all work up to each of `ends`, in rising order, before any goes further. A step that halts
        before such an end must be the first, since only the later ones can then stop there too.
        """
        if steps != self._steps:
            self._table, self._steps = _tabulate(steps), steps
        return _run(self._table, start, stop, ends)


@cache
def _address(function: Any, kinds: tuple[Any, ...]) -> int:
    return address_of(function, tuple(kind or types.int64 for kind in (*kinds, None, None)))


def _tabulate(steps: list[Step]) -> Ints:
    table = np.zeros((len(steps), _ARGUMENTS + _MOST_ARGUMENTS), np.int64)
    for line, (function, *arguments) in zip(table, steps, strict=True):
        kinds = tuple(getattr(each, "_numba_type_", None) for each in arguments)
        words = [each.address if isinstance(each, Pinned) else each for each in arguments]
        line[: _ARGUMENTS + len(words) + 2] = _address(function, kinds), len(words) + 2, *words, 0, 0
    return table


@intrinsic
def _call(_context: Any, line: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first, word = (
            context.make_array(line)(context, builder, args[0]).data,
            context.get_value_type(types.int64),
        )
        words = [builder.load(builder.gep(first, [word(at)])) for at in range(_ARGUMENTS + _MOST_ARGUMENTS)]
        result: Any = word(0)
        for size in range(2, _MOST_ARGUMENTS + 1):
            before = builder.block
            with builder.if_then(builder.icmp_signed("==", words[_N_ARGUMENTS], word(size))):
                returned = call_address(context, builder, words[_ADDRESS], words[_ARGUMENTS:][:size])
                called = builder.block
            result, earlier = builder.phi(word), result
            result.add_incoming(earlier, before)
            result.add_incoming(returned, called)
        return result

    return types.int64(line), lower


@kernel()
def _run(table: Ints, start: int, stop: int, ends: Ints) -> int:
    for turn in range(len(ends) + 1):
        end, halt = ends[turn] if turn < len(ends) else stop, 0
        for step in range(len(table) if start < end else 0):
            line, last = table[step], _ARGUMENTS + table[step, _N_ARGUMENTS] - 1
            line[last - 1], line[last] = start, halt or end
            halt = _call(line) or halt
        if halt:
            return halt
        start = end
    return 0
