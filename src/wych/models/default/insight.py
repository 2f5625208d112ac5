"""What the default model relies on, overall and for one row."""

from collections.abc import Callable

import numpy as np

from wych.kernels.jit import Floats
from wych.kernels.simd import LANES
from wych.models.default.experts.metric import take_points
from wych.models.default.experts.sheet import EXPERTS
from wych.models.default.mixer import stacker
from wych.models.default.priors import STEADY
from wych.models.default.state import N_CLASSES, N_STORED, Mixture
from wych.models.protocol import Support

_MOST_FEATURES = 64
_STAND_INS = 24
_NEIGHBOURS = 5


def expert_weights(model: Mixture) -> dict[str, float]:
    """Each expert's share of the steady stacker's weight, at the age that labels now teach."""
    which = stacker(STEADY, int(model.mixer.neglect.argmin()))
    weights, variances = model.mixer.weights[which].tolist(), model.priors.variances[which].tolist()
    # The prior's spread is the scale on which a view's weight is large or small.
    usual = max(variances[:LANES])
    sums = {
        name: sum(weights[view] / max(variances[view] / usual, 1) ** 0.5 for view in views)
        for name, views in EXPERTS.items()
    }
    if not model.clock[N_CLASSES]:  # Amounts are mixed as steps away from the forest's.
        sums["forest"] += 1 - sum(sums.values())
    sizes = {name: abs(size) + 1e-9 for name, size in sums.items()}
    return {name: size / sum(sizes.values()) for name, size in sizes.items()}


def support(model: Mixture, row: Floats, answer: Callable[[Floats], Floats]) -> Support:
    """A feature supports the answer by as much as it weakens when stored rows lend their values."""
    store, n_stored, by_class = model.store, model.clock[N_STORED], model.clock[N_CLASSES] > 0
    own = answer(row[None])[0]
    point = model.experts.metric.point.view(np.int16).astype(np.float64)
    chosen = int(own.argmax())

    features = np.argsort(-model.experts.gains, kind="stable")[:_MOST_FEATURES]
    lenders = store.values[np.linspace(0, n_stored - 1, _STAND_INS).astype(np.int64)]
    varied = np.tile(row, (len(features), _STAND_INS, 1))
    varied[np.arange(len(features)), :, features] = lenders[:, features].T
    changes = own[chosen] - answer(varied.reshape(len(features) * _STAND_INS, len(row)))[:, chosen]
    means = changes.reshape(len(features), _STAND_INS).mean(axis=1)
    strengths = np.zeros(len(row))
    strengths[features] = means if by_class else np.abs(means)

    rows = np.flatnonzero(store.targets[:n_stored] == chosen) if by_class else np.arange(n_stored)
    gaps = take_points(model.experts.neighbours.points, rows).view(np.int16) - point
    nearest = rows[np.argsort((gaps**2).sum(axis=1), kind="stable")[:_NEIGHBOURS]]
    return Support(strengths, store.values[nearest], store.targets[nearest])
