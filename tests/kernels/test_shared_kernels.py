import copy
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from wych.core.state import as_tree, from_tree, grown
from wych.errors import DataError
from wych.kernels import simd
from wych.kernels.distances import squared_distances
from wych.kernels.hashing import hash_text, mix
from wych.kernels.jit import kernel
from wych.kernels.pinned import Pinned

seeds = st.integers(0, 2**32)


@kernel()
def float_operations(a, b, out):
    x, y = simd.load(a, 0), simd.load(b, 0)
    simd.store(out, (0, 0), (x + y) * 2 - 1.0 / y)
    simd.store(out, (1, 0), simd.log(y))
    simd.store(out, (2, 0), simd.exp(x))
    simd.store(out, (3, 0), simd.root(y))
    simd.store(out, (4, 0), simd.if_less(x, y, simd.greater(x, 0.5), simd.lesser(y, 2.0)))
    simd.store(out, (5, 0), simd.splat(simd.total(y)))


@kernel()
def integer_operations(a, b, out):
    x, y = simd.load(a, 0), simd.load(b, 0)
    simd.store(out, 0, simd.squared_gaps(x, y))
    return simd.least(((x >> 2) & -16) | simd.ramp())


@given(seeds)
def test_float_lanes_match_numpy(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-25, 25, 16).astype("f4"), np.exp(rng.uniform(-15, 15, 16)).astype("f4")
    out = np.zeros((6, 16), "f4")
    float_operations(x, y, out)
    chosen = np.where(x < y, np.maximum(x, 0.5), np.minimum(y, 2))
    expected = [(x + y) * 2 - 1 / y, np.log(y), np.exp(x), np.sqrt(y), chosen, np.full(16, y.sum())]
    np.testing.assert_allclose(out, expected, rtol=3e-5, atol=1e-5)


@given(seeds)
def test_integer_lanes_match_numpy(seed):
    a, b = np.random.default_rng(seed).integers(-4000, 4000, (2, 16, 2)).astype("i2")
    out, packed = np.zeros(16, "i4"), a.view("i4").ravel()
    smallest = integer_operations(packed, b.view("i4").ravel(), out)
    np.testing.assert_array_equal(out, ((a.astype(int) - b) ** 2).sum(1))
    assert smallest == (((packed >> 2) & -16) | np.arange(16)).min()


@kernel()
def other_widths(shorts, longs, out):
    upper, lower = simd.load_halves(longs, 0)
    simd.prefetch(longs, 1 << 40)
    simd.store(out, (0, 0), upper)
    simd.store(out, (1, 0), lower)
    simd.store(shorts, 16, simd.load(shorts, 0) >> 1)


@given(seeds)
def test_short_and_long_integers_match_numpy(seed):
    rng, out = np.random.default_rng(seed), np.zeros((2, 16), "i4")
    shorts, longs = rng.integers(-(2**15), 2**15, 32, "i2"), rng.integers(-(2**63), 2**63, 16)
    other_widths(shorts, longs, out)
    np.testing.assert_array_equal(out, [longs >> 32, longs.astype("i4")])
    np.testing.assert_array_equal(shorts[16:], shorts[:16] >> 1)


@given(seeds, st.integers(17, 192), st.integers(1, 9))
def test_distances_match_scipy(seed, stop, n_dims):
    columns, query = (
        np.random.default_rng(seed).normal(size=(n_dims, 192)).astype("f4"),
        np.ones(n_dims, "f4"),
    )
    out = np.zeros(192, "f4")
    squared_distances(columns, query, 16, stop, out)
    np.testing.assert_allclose(
        out[: stop - 16], cdist([query], columns.T[16:stop], "sqeuclidean")[0], rtol=1e-5
    )


class Inner(NamedTuple):
    cube: np.ndarray
    flags: np.ndarray


class Outer(NamedTuple):
    counts: np.ndarray
    inner: Inner


def nested():
    return Outer(np.arange(3), Inner(np.zeros((2, 3, 4), "f4"), np.array([False, True])))


@kernel()
def bump(pinned):
    state = pinned.state
    state.inner.cube[1, 2, 3] += state.counts[2] * state.inner.flags[1] + state.inner.cube.shape[2]


def test_a_kernel_writes_through_a_pin_and_a_copy_is_apart():
    pinned = Pinned(nested())
    twin = copy.deepcopy(pinned)
    bump(pinned)
    bump(twin)
    bump(twin)
    assert (pinned.state.inner.cube.sum(), twin.state.inner.cube[1, 2, 3]) == (6, 12)


def test_a_tree_comes_back_whole_or_is_refused():
    state = nested()
    state.inner.cube[:] = 7
    assert from_tree(nested(), as_tree(state)).inner.cube.sum() == 7 * 24
    with pytest.raises(DataError, match="counts"):
        from_tree(nested(), as_tree(state._replace(counts=grown(state.counts, (4,)))))


def test_hashes_are_fixed_and_spread():
    assert hash_text("wych") == 83512395137641
    counts = np.bincount([mix(key, 1) % 16 for key in range(16_000)])
    assert counts.min() > 880
    assert counts.max() < 1120


@kernel()
def gather_twice(values, places, out):
    for first in (0, 16):
        simd.store(out, first, simd.gather(values, places, first))


@given(seeds)
def test_a_gather_is_an_index(seed):
    rng, out = np.random.default_rng(seed), np.zeros(32, "f4")
    values, places = rng.random(50, "f4"), rng.integers(50, size=32)
    gather_twice(values, places, out)
    np.testing.assert_array_equal(out, values[places])


@pytest.mark.parametrize("shape", [1, (3, 5), (2, 7, 16)])
def test_arrays_for_lanes_start_on_a_cache_line(shape):
    values = np.random.default_rng(0).random(shape, "f4")
    made = [simd.aligned(values) for _ in range(8)]
    assert {array.ctypes.data % 64 for array in made} == {0}
    np.testing.assert_array_equal(made[0], values)
    assert not simd.zeros(shape, np.int64).any()
