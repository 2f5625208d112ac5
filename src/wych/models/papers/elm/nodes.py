"""The hidden layer: how its sigmoid nodes are drawn, and their outputs for a block of rows."""

import numpy as np

from wych.kernels.jit import Floats, Singles
from wych.models.papers.elm.device import Array, Device

KINDS = ("data", "uniform")
MAX_NODES = 32_768
STEEPNESS = 4.0  # How far a node's input rises from one of its two rows to the other.
CANDIDATES = 8  # Pairs looked at for each node.


def draw_nodes(
    kind: str, n_nodes: int, inputs: Singles, targets: Floats, rng: np.random.Generator
) -> Singles:
    """Draw (1 + n_inputs, n_nodes) weights, with the biases first.

    "uniform" is the papers' draw, scaled so that wide rows do not saturate. "data" puts each node
    between two rows, favouring near rows with different targets, which have a row each in `targets`.
    """
    nodes = rng.uniform(-1, 1, (1 + inputs.shape[1], n_nodes))
    nodes[1:] *= np.sqrt(3 / max(np.square(inputs, dtype=float).sum(axis=1).mean(), 1))
    if kind == "data":
        first, second = rng.integers(len(inputs), size=(2, CANDIDATES * n_nodes))
        lengths = np.linalg.norm(inputs[second] - inputs[first], axis=1)
        change = np.linalg.norm(targets[second] - targets[first], axis=1)
        slopes = change / (lengths + 0.1) * (lengths > 1e-3)
        pairs = np.argsort(-slopes / rng.exponential(size=len(slopes)))[:n_nodes]  # A weighted sample.
        pairs = pairs[slopes[pairs] > 0]  # With too few such pairs, the other nodes stay uniform.
        low, high = inputs[first[pairs]], inputs[second[pairs]]
        weights = (high - low) * (STEEPNESS / lengths[pairs, None] ** 2)
        nodes[:, : len(pairs)] = np.c_[-(weights * (low + high) / 2).sum(axis=1), weights].T
    return nodes.astype(np.float32)


def connect(nodes: Singles, inputs: Singles, rng: np.random.Generator) -> Singles:
    """Give uniform weights to the inputs that are new, or that have been 0 in all these rows."""
    nodes = np.pad(nodes, ((0, 1 + inputs.shape[1] - len(nodes)), (0, 0)))
    loose = 1 + np.flatnonzero(~nodes[1:].any(axis=1))
    nodes[loose] = rng.uniform(-1, 1, (len(loose), nodes.shape[1])) * np.sqrt(3 / max(inputs.shape[1], 1))
    return nodes


def centred_outputs(device: Device, inputs: Singles, nodes: Array, dtype: str) -> Array:
    """Twice the nodes' sigmoids, less 1. This form cannot overflow, and rounds least."""
    halves = np.empty((len(inputs), len(nodes)), np.float32)
    halves[:, 0], halves[:, 1:] = 0.5, inputs / 2
    return device.xp.tanh(device.put(halves, dtype) @ device.put(nodes, dtype))


def outputs(device: Device, inputs: Singles, nodes: Array, dtype: str) -> Array:
    """The nodes' sigmoids, computed in `dtype` and given in float64."""
    hidden = device.put(centred_outputs(device, inputs, nodes, dtype))
    hidden += 1
    hidden *= 0.5
    return hidden
