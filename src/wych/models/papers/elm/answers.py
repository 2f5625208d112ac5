"""Kernels that answer row by row. BLAS would give a row other bits in other company."""

import numpy as np

from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.simd import LANES, exp, load, store


@kernel(reorder=True)
def add_scores(
    inputs: Singles, nodes: Singles, readouts: Floats, votes: Floats, hard: bool, hidden: Singles, out: Floats
) -> None:
    """Add up the members' scores, or if `hard` their choices, weighted by `votes`.

    `hidden` is scratch for all the nodes, in whole lanes.
    """
    n_members, n_outputs, n_hidden = readouts.shape
    for row in range(len(inputs)):
        for node in range(nodes.shape[1]):
            hidden[node] = nodes[0, node]
        for at in range(inputs.shape[1]):
            value = inputs[row, at]
            if value != 0:
                for node in range(nodes.shape[1]):
                    hidden[node] += value * nodes[at + 1, node]
        for node in range(0, len(hidden), LANES):
            store(hidden, node, 1.0 / (1.0 + exp(0.0 - load(hidden, node))))
        for member in range(n_members):
            own = hidden[member * n_hidden :]
            best, best_score = 0, -np.inf
            for output in range(n_outputs):
                score = 0.0
                for node in range(n_hidden):
                    score += own[node] * readouts[member, output, node]
                if not hard:
                    out[row, output] += votes[member] * score
                elif score > best_score:
                    best, best_score = output, score
            if hard:
                out[row, best] += votes[member]


@kernel()
def to_shares(scores: Floats, n_classes: int) -> None:
    """Turn scores fitted to 0 and 1 into probabilities in the same order, in place."""
    for row in range(len(scores)):
        total = 0.0
        for at in range(n_classes):
            score = scores[row, at]
            reach = abs(score) + np.sqrt(score * score + 1e-3)
            scores[row, at] = reach if score > 0 else 1e-3 / reach  # A smooth max(2 * score, 0).
            total += scores[row, at]
        for at in range(n_classes):
            scores[row, at] /= total
