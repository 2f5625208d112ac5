"""A chain of kernels, against the same calls from Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wych.kernels.chain import Chain
from wych.kernels.jit import kernel
from wych.kernels.pinned import Pinned


@kernel()
def note(pinned, mark, start, stop):
    log, count = pinned.state
    log[count[0], 0], log[count[0], 1], log[count[0], 2] = mark, start, stop
    count[0] += 1


@kernel()
def halt_before(a, b, c, d, e, f, g, h, start, stop):
    end = a + b - c + d - e + f - g + 2 * h
    return end if start < end <= stop else 0


@kernel()
def fail(start, stop):
    raise IndexError("from a step")


@given(st.integers(0, 20), st.integers(0, 40), st.integers(1, 50), st.integers(1, 50))
def test_steps_take_turns_and_a_halt_holds_for_the_later_ones(start, stop, stride, halt):
    log, expected = Pinned((np.zeros((100, 3), np.int64), np.zeros(1, np.int64))), []
    steps = [(note, log, -1), (halt_before, halt, 1, 2, 3, 4, 5, 9, 3), (note, log, -2)]
    for first in range(start, min(stop, halt) if start < halt else stop, stride):
        end = min(first + stride, stop)
        expected += [[-1, first, end], [-2, first, min(end, halt) if start < halt else end]]
    assert Chain().run(steps, start, stop, np.arange(start, stop, stride)) == (
        halt if start < halt <= stop else 0
    )
    assert log.state[0][: log.state[1][0]].tolist() == expected


def test_a_chain_follows_its_steps_as_they_change_and_passes_errors_on():
    logs, chain = [Pinned((np.zeros((9, 3), np.int64), np.zeros(1, np.int64))) for _ in range(2)], Chain()
    for log in (*logs, logs[1]):
        chain.run([(note, log, 0)], 0, 1)
    assert [log.state[1][0] for log in logs] == [1, 2]
    with pytest.raises(IndexError, match="from a step"):
        chain.run([(fail,)], 0, 1)
