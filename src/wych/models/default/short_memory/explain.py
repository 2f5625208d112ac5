"""Which base learners the short-memory expert relies on, and which stored rows are near a row."""

import numpy as np

from wych.kernels.jit import Floats
from wych.kernels.simd import LANES
from wych.models.default.short_memory.learners.metric import take_points
from wych.models.default.short_memory.meta_features import BY_LEARNER
from wych.models.default.short_memory.priors import STEADY
from wych.models.default.short_memory.stacker import line_of
from wych.models.default.short_memory.state import N_CLASSES, N_STORED, State

_NEIGHBOURS = 5


def learner_weights(model: State) -> dict[str, float]:
    """Each learner's share of the steady stacker's weight, at the age that labels now teach."""
    which = line_of(STEADY, int(model.stacker.neglect.argmin()))
    weights, variances = model.stacker.weights[which].tolist(), model.priors.variances[which].tolist()
    # The prior's spread is the scale on which a column's weight is large or small.
    usual = max(variances[:LANES])
    sums = {
        name: sum(weights[column] / max(variances[column] / usual, 1) ** 0.5 for column in columns)
        for name, columns in BY_LEARNER.items()
    }
    if not model.counters[N_CLASSES]:  # Amounts are mixed as steps away from the forest's.
        sums["forest"] += 1 - sum(sums.values())
    sizes = {name: abs(size) + 1e-9 for name, size in sums.items()}
    return {name: size / sum(sizes.values()) for name, size in sizes.items()}


def nearest(model: State, choice: int) -> tuple[Floats, Floats]:
    """The stored rows that are nearest to the row that was last answered, and their targets."""
    replay, n_stored = model.replay, model.counters[N_STORED]
    rows = (
        np.flatnonzero(replay.targets[:n_stored] == choice)
        if model.counters[N_CLASSES]
        else np.arange(n_stored)
    )
    points = take_points(model.learners.neighbours.points, rows).view(np.int16).astype(np.float64)
    gaps = points - model.learners.metric.point.view(np.int16)
    found = rows[np.argsort((gaps**2).sum(axis=1), kind="stable")[:_NEIGHBOURS]]
    return replay.values[found], replay.targets[found]
