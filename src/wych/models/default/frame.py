"""What a build notes of its labels: how to scale amounts and weights, and how surprising they were."""

import numpy as np

from wych.kernels.jit import Floats, Scalar, kernel
from wych.kernels.scales import robust_scales
from wych.models.default.experts.sheet import Targets
from wych.models.default.store import Store

# Places in a frame.
CENTRE, UNIT, LOWEST, HIGHEST, MEAN_WEIGHT, N_BUILT, USUAL_SURPRISE, NOISE = range(8)

_HEAVIEST = 100.0  # times the mean weight
_NEWEST = 2048  # rows


def fit_frame(rows: Store, amounts: bool) -> Floats:
    n_rows, surprises = len(rows.weights), rows.surprises[-_NEWEST:]
    scaling = _scale_amounts(rows.targets) if amounts else (0, 1, 0, np.inf)
    mean_weight = max((rows.weights / n_rows).sum(), 1e-300)
    usual, noise = (part.sum() / len(part) for part in (surprises, np.minimum(surprises, 1 - surprises)))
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
def scaled_target(frame: Floats, target: float, reach: float) -> Scalar:
    """A label as the experts learn it, held within `reach` times their range."""
    scaled = (target - frame[CENTRE]) / frame[UNIT] if frame[UNIT] > 0 else 0.0
    return np.float32(min(max(scaled, reach * frame[LOWEST]), reach * frame[HIGHEST]))


@kernel()
def scaled_weight(frame: Floats, weight: float) -> Scalar:
    return np.float32(min(max(weight / frame[MEAN_WEIGHT], 1e-6), _HEAVIEST))


@kernel()
def scale_labels(frame: Floats, targets: Floats, weights: Floats, scaled: Targets) -> None:
    for row in range(len(targets)):
        scaled.values[row] = scaled_target(frame, targets[row], 1.0)
        scaled.weights[row] = scaled_weight(frame, weights[row])
