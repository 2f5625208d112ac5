"""The scale on which the experts learn amounts and weights."""

import numpy as np

from wych.kernels.jit import Floats, Scalar, kernel
from wych.kernels.scales import robust_scales

CENTRE, UNIT, LOWEST, HIGHEST, MEAN_WEIGHT = range(5)

_REACH = 4.0  # times the range of nearly all amounts, past which one counts as less than it is
_MOST_CHANGE = 4.0
_HEAVIEST = 30.0  # times the mean weight


def blank_scale() -> Floats:
    return np.array([0, 1, -np.inf, np.inf, 1.0])


@np.errstate(all="ignore")
def follow_amounts(scale: Floats, amounts: Floats, aims_at_median: bool) -> bool:
    """Fit `scale` to the newest amounts, and say whether its centre and unit were far enough off to change.

    They are the mean and the deviation of all amounts but the few that are farthest out.
    """
    (median,), (spread,) = robust_scales(amounts[None])
    spread = spread if np.isfinite(spread) else abs(median) or 1.0
    scaled = np.sort(np.clip((amounts - median) / spread, -1e9, 1e9))
    low, high = (
        scaled[(n_far := len(scaled) // (40 if aims_at_median else 500) + (len(scaled) > 100))],
        scaled[-1 - n_far],
    )
    inner = scaled.clip(low, high)
    mean, deviation = inner.mean(), inner.std() or 1.0
    centre, unit = median + mean * spread, deviation * spread
    stretch, shift = unit / scale[UNIT], (centre - scale[CENTRE]) / scale[UNIT]
    is_far = np.isinf(scale[LOWEST]) or not (
        1 / _MOST_CHANGE < stretch < _MOST_CHANGE and abs(shift) < _MOST_CHANGE
    )
    if is_far:
        scale[CENTRE], scale[UNIT], stretch, shift = centre, unit, 1.0, 0.0
    reach = _REACH * max(high - low, deviation)
    scale[[LOWEST, HIGHEST]] = (np.array([low - reach, high + reach]) - mean) / deviation * stretch + shift
    return bool(is_far)


@kernel()
def scaled_target(scale: Floats, target: float) -> Scalar:
    return np.float32(min(max((target - scale[CENTRE]) / scale[UNIT], scale[LOWEST]), scale[HIGHEST]))


@kernel()
def scaled_weight(scale: Floats, weight: float) -> Scalar:
    return np.float32(min(max(weight / scale[MEAN_WEIGHT], 1e-6), _HEAVIEST))
