"""An extreme learning machine whose nodes are bumps around stored rows."""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Ints, Singles, kernel
from wych.kernels.ridge import solve_ridge
from wych.kernels.simd import LANES, aligned, exp, root, store, zeros
from wych.kernels.trees import Targets
from wych.models.default.short_memory.learners.metric import SPREAD, Pairs, block_distances, take_points

_WIDTH = 1.5
_ROUNDING = 0.05
_CHUNK = 1024


class Elm(NamedTuple):
    centres: Pairs  # in blocks of 16
    weights: Singles  # (n_outputs, n_nodes + LANES), the bias in the first spare column
    hidden: Singles  # the last row's activations, then a 1


@kernel()
def activate(centres: Pairs, point: Pairs, hidden: Singles) -> None:
    """A Laplace bump with a rounded tip, so that a node does not merely memorise its own row."""
    for block in range(len(centres)):
        squared = block_distances(centres, block, point) * (1 / (SPREAD * _WIDTH) ** 2)
        store(hidden, block * LANES, exp(0.0 - root(squared + _ROUNDING**2)))


@kernel()
def _activate_rows(centres: Pairs, points: Pairs, H: Singles) -> None:
    for row in range(len(points)):
        activate(centres, points[row], H[row])


def blank_elm(points: Pairs, centre_rows: Ints, n_classes: int) -> Elm:
    """Place a node at each of `centre_rows`, which are a multiple of 16. With none, it has no outputs."""
    n_nodes = len(centre_rows)
    centres = take_points(points, centre_rows).reshape(-1, LANES, points.shape[1]).mT
    hidden = zeros(n_nodes + LANES)
    hidden[n_nodes] = 1
    return Elm(aligned(centres, np.int32), zeros((n_nodes and max(n_classes, 1), n_nodes + LANES)), hidden)


def fit_elm(elm: Elm, points: Pairs, targets: Targets, n_classes: int, rows: Ints, ridge: float) -> None:
    """Fill in the weights, by ridge regression on `rows`."""
    centres, weights, n_nodes = elm.centres, elm.weights, len(elm.hidden) - LANES
    gram, moment = np.zeros((n_nodes + 1, n_nodes + 1)), np.zeros((n_nodes + 1, max(n_classes, 1)))
    H = np.empty((min(len(rows), _CHUNK), n_nodes + 1), np.float32)
    shift = zeros(n_nodes)
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[start : start + _CHUNK]
        block, values = H[: len(chunk)], targets.values[chunk, None]
        _activate_rows(centres, take_points(points, chunk), block)
        if start == 0:  # Centred columns keep a float32 product exact enough.
            shift = block[:, :-1].mean(axis=0)
        block[:, :-1] -= shift
        block[:, -1] = 1
        wanted = (values == np.arange(n_classes)).astype(np.float32) if n_classes else values
        roots = np.sqrt(targets.weights[chunk, None])
        if (roots != 1).any():
            block, wanted = block * roots, wanted * roots
        gram += block.T @ block
        moment += block.T @ wanted
    solved = solve_ridge(gram, moment, ridge + 1e-6 * float(np.trace(gram[:-1, :-1])) / LANES)
    weights[:, :n_nodes], weights[:, n_nodes] = solved[:-1].T, solved[-1] - shift @ solved[:-1]
