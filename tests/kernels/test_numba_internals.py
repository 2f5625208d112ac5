"""Each private part of Numba that wych leans on still does what wych needs."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import NumbaError

from wych.kernels import jit, numba_internals
from wych.kernels.jit import kernel
from wych.kernels.pinned import Pinned


class Pair(NamedTuple):
    source: np.ndarray
    target: np.ndarray


def test_a_kernel_cannot_allocate():
    with pytest.raises((NumbaError, RuntimeError)):
        kernel()(lambda size: np.zeros(size).sum())(3)


def test_a_pinned_tuple_shares_its_arrays_with_a_kernel():
    @kernel()
    def double(pinned):
        pinned.state.target[1, 2] = 2 * pinned.state.source[1]

    pair = Pair(np.arange(3), np.zeros((2, 3), np.float32))
    with numba_internals.global_compiler_lock:
        double(Pinned(pair))
    assert pair.target.tolist() == [[0, 0, 0], [0, 0, 2]]


def test_machine_code_is_found_again_even_for_a_closure(tmp_path):
    def compiled():
        inner = kernel()(lambda number: number + 1)
        outer = kernel()(lambda number: 2 * inner(number))
        numba_internals.cache_in(outer, tmp_path)
        assert outer(3) == 8
        return outer.stats

    assert not compiled().cache_hits
    assert compiled().cache_hits


def test_the_cache_is_keyed_on_every_module_that_is_imported(tmp_path, monkeypatch):
    def folder(constant):
        root = tmp_path / str(constant)
        (root / "core").mkdir(parents=True)
        (root / "top.py").write_text("from wych.core import middle\n")
        (root / "core/middle.py").write_text("from wych.core.bottom import (\n    LIMIT,\n)\n")
        (root / "core/bottom.py").write_text(f"LIMIT = {constant % 2}\n")
        monkeypatch.setattr(jit, "_PACKAGE", root)
        return jit._cache_folder(root / "top.py")

    assert folder(0) == folder(2) != folder(1)


def test_lanes_obey_the_bounds_check():
    program = """
import numpy as np, pytest
from wych.kernels.jit import kernel
from wych.kernels.simd import load, total
summed, ones = kernel()(lambda array, first: total(load(array, first))), np.ones(20, np.float32)
assert summed(ones, 4) == 16
for first in (5, -1):
    pytest.raises(IndexError, summed, ones, first)
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    assert subprocess.run([sys.executable, "-c", program], env=environment, check=False).returncode == 0


def test_no_other_module_imports_from_numbas_core():
    sources = Path(jit.__file__).parents[1].rglob("*.py")
    private = ("from numba.core import c", "from numba.core.", "import numba.core")  # `event` is documented.
    users = [path.name for path in sources if any(line in path.read_text("utf-8") for line in private)]
    assert users == ["numba_internals.py"]


def test_a_callee_s_loop_over_adjacent_cells_needs_no_gather():
    @kernel()
    def count_below(values, bound):
        count = 0
        for at in range(len(values)):
            count += values[at] < bound
        return count

    caller = kernel()(lambda values: count_below(values, 0.5))
    assert caller(np.arange(200) / 200) == 100
    assert "llvm.masked.gather" not in caller.inspect_llvm(caller.signatures[0])
