"""What a build notes of its labels: how to scale amounts and weights, and how surprising they were."""

import numpy as np

from wych.kernels.jit import Floats, Scalar, kernel
from wych.kernels.scales import robust_scales
from wych.kernels.trees import Targets
from wych.models.default.short_memory.replay_buffer import ReplayBuffer

# Places in a scaler.
CENTRE, UNIT, LOWEST, HIGHEST, MEAN_WEIGHT, N_BUILT, USUAL_LOSS, NOISE = range(8)

_HEAVIEST = 100.0  # times the mean weight
_NEWEST = 2048  # rows


def fit_scaler(rows: ReplayBuffer, amounts: bool) -> Floats:
    n_rows, losses = len(rows.weights), rows.losses[-_NEWEST:]
    scaling = _scale_amounts(rows.targets) if amounts else (0, 1, 0, np.inf)
    mean_weight = max((rows.weights / n_rows).sum(), 1e-300)
    usual, noise = (part.sum() / len(part) for part in (losses, np.minimum(losses, 1 - losses)))
    return np.array([*scaling, mean_weight, n_rows, usual, noise], np.float64)


@np.errstate(over="ignore", invalid="ignore")
def _scale_amounts(amounts: Floats) -> tuple[float, float, float, float]:
    (centre,), (unit,) = robust_scales(amounts[None])
    ends, inner = np.quantile(amounts, [[0.001, 0.999], [0.04, 0.96]], method="nearest")
    # Amounts may come on two scales, such as small payments and large transfers.
    unit = max(unit, np.ptp(inner / 100)) if np.isfinite(unit) else 0.0
    low, high = np.clip((ends - centre) / (unit or np.inf), -1e3, 1e3)
    return centre, unit, 2 * low - high - 1, 2 * high - low + 1


@kernel()
def scaled_target(scaler: Floats, target: float, reach: float) -> Scalar:
    """A label as the learners learn it, held within `reach` times their range."""
    scaled = (target - scaler[CENTRE]) / scaler[UNIT] if scaler[UNIT] > 0 else 0.0
    return np.float32(min(max(scaled, reach * scaler[LOWEST]), reach * scaler[HIGHEST]))


@kernel()
def scaled_weight(scaler: Floats, weight: float) -> Scalar:
    return np.float32(min(max(weight / scaler[MEAN_WEIGHT], 1e-6), _HEAVIEST))


@kernel()
def scale_labels(scaler: Floats, targets: Floats, weights: Floats, scaled: Targets) -> None:
    for row in range(len(targets)):
        scaled.values[row] = scaled_target(scaler, targets[row], 1.0)
        scaled.weights[row] = scaled_weight(scaler, weights[row])
