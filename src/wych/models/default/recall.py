"""Find the stored rows of a concept that has come back."""

import numpy as np

from wych.kernels.jit import Indices, Ints, Singles, kernel
from wych.kernels.simd import LANES
from wych.kernels.trees import (
    Growth,
    Nodes,
    Targets,
    descend,
    empty_trees,
    grow_trees,
    make_workspace,
    support,
)
from wych.models.default.cache import HISTORY_WIDTH
from wych.models.default.training import TrainingSet

NEW_ROWS = 128  # the newest, which are taken to be of the concept that now holds

_STRETCHES = 12
_TREES, _TREE_ROWS, _MIN_SPLIT = 4, 1500, 5
_MOST_COLUMNS = 64
_LOSS_SHARE = 0.55  # of the loss under the rows before the change, below which a stretch suits the new rows
_LEAST_GAIN = 0.1
_MOST_OF_A_CLASS = 0.9


@kernel()
def _mean_loss(
    nodes: Nodes, roots: Indices, Z: Singles, targets: Singles, amounts: bool, visited: Indices
) -> float:
    """The trees' mean error on an amount, or their mean share of votes for the wrong classes."""
    total = 0.0
    for row in range(len(Z)):
        descend(nodes, roots, Z[row], visited)
        said = 0.0
        for tree in range(len(roots)):
            said += support(nodes, visited[tree], targets[row], amounts)
        total += abs(said / len(roots) - (targets[row] if amounts else 1))
    return total / len(Z)


def recall(data: TrainingSet) -> Ints | None:
    """Find earlier stretches of the reservoir that explain its newest rows far better than the latest does.

    A few quick trees are grown on each stretch. Gives the rows of those that suit, oldest first, or None.
    """
    columns = data.varied[data.varied >= HISTORY_WIDTH][:_MOST_COLUMNS]
    newest = data.targets[-NEW_ROWS:]
    # One class may only be having a run, which any stretch that is full of it would seem to explain.
    if not len(columns) or (data.n_classes and np.mean(newest == np.median(newest)) > _MOST_OF_A_CLASS):
        return None
    new, targets, amounts = (
        np.arange(data.n_rows - NEW_ROWS, data.n_rows),
        data.targets.astype(np.float32),
        not data.n_classes,
    )
    stretches, new_Z, losses = np.array_split(np.arange(new[0]), _STRETCHES), data.matrix(new, columns), []
    for stretch in stretches:
        rows = stretch[:: len(stretch) // _TREE_ROWS + 1]
        Z, ones = data.matrix(rows, columns), np.ones(len(rows), np.float32)
        trees, n_blocks = empty_trees(_TREES, *Z.shape), Z.shape[1] // LANES
        growth = Growth(data.n_labels, n_blocks, max(n_blocks, 3), _MIN_SPLIT, amounts)
        grow_trees(
            Z, Targets(targets[rows], ones), ones, growth, make_workspace(len(Z), data.n_classes), trees
        )
        losses.append(
            _mean_loss(
                trees.nodes, trees.roots, new_Z, targets[new], amounts, np.zeros(2 * _TREES, np.uint32)
            )
        )
    bound = min(_LOSS_SHARE * losses[-1], losses[-1] - _LEAST_GAIN, 1.3 * min(losses) + 0.02)
    suited = [stretch for stretch, loss in zip(stretches, losses, strict=True) if loss < bound]
    return np.concatenate([*suited, new]) if suited else None
