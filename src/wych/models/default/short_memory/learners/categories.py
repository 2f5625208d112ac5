"""Hashed weights for the categories that are too many to get a column each.

They correct the linear learner, and outlive the refits, as a rare category's rows may not.
"""

from typing import NamedTuple

import numpy as np

from wych.core.state import grown
from wych.kernels.jit import Indices, Singles, kernel
from wych.models.default.short_memory.learners.linear import blank_table, table_learns

_LINES = 1 << 15
_RATE = 1.0
_START_ENERGY = 0.5
_ENERGY_FADE = 0.003


class Categories(NamedTuple):
    weights: Singles  # a table, or none while no column needs it
    energy: Singles  # (n_lines,) AdaGrad's sums of squared gradients


def blank_categories(needed: bool, n_outputs: int) -> Categories:
    if not needed:
        return Categories(np.zeros((0, n_outputs), np.float32), np.zeros(0, np.float32))
    return Categories(blank_table(_LINES, n_outputs), np.zeros(_LINES, np.float32))


def with_outputs(categories: Categories, needed: bool, n_outputs: int) -> Categories:
    if not len(categories.energy):
        return blank_categories(needed, n_outputs)
    return categories._replace(weights=grown(categories.weights, (len(categories.weights), n_outputs)))


@kernel()
def categories_learn(categories: Categories, keys: Indices, n_outputs: int, shortfall: Singles) -> None:
    squares = 0.0
    for output in range(n_outputs):
        squares += shortfall[output] ** 2
    for place in range(len(keys)):
        line = keys[place] % _LINES
        categories.energy[line] = categories.energy[line] * (1 - _ENERGY_FADE) + squares
        rate = _RATE / np.sqrt((categories.energy[line] + _START_ENERGY) * len(keys))
        table_learns(categories.weights, keys[place : place + 1], n_outputs, shortfall, rate)
