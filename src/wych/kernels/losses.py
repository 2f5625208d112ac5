"""The softmax, and the gradients of the losses that the online experts share."""

import numpy as np

from wych.kernels.jit import Singles, kernel
from wych.kernels.simd import LANES, convert, exp, if_less, load, ramp, splat, store, total


@kernel()
def softmax(scores: Singles, n_scores: int, shares: Singles) -> None:
    """Fill `shares`, with zeros to the end of the last lanes. The two arrays may be one."""
    if n_scores == 2:  # The usual case, which needs no sum across lanes.
        lanes, lead = convert(ramp()), splat(scores[0] - scores[1])
        store(shares, 0, if_less(lanes, 2.0, 1.0 / (1.0 + exp(lead * (2.0 * lanes - 1.0))), 0.0))
        return
    top = scores[0]
    for place in range(1, n_scores):
        top = max(top, scores[place])
    sums = splat(0.0)
    for first in range(0, n_scores, LANES):
        powers = if_less(convert(ramp()), n_scores - first, exp(load(scores, first) - top), 0.0)
        store(shares, first, powers)
        sums += powers
    scale = np.float32(1) / total(sums)
    for first in range(0, n_scores, LANES):
        store(shares, first, load(shares, first) * scale)


@kernel()
def negative_gradient(scores: Singles, n_classes: int, target: float, weight: float, out: Singles) -> None:
    """That of the log loss by the scores or, with no classes, of half the squared error.

    The two arrays may be one, and their lengths are whole lanes.
    """
    if not n_classes:
        store(out, 0, if_less(convert(ramp()), 1.0, (target - scores[0]) * weight, 0.0))
        return
    softmax(scores, n_classes, out)
    for first in range(0, n_classes, LANES):
        distance = convert(ramp()) + (first - target)
        store(out, first, (if_less(distance * distance, 0.5, 1.0, 0.0) - load(out, first)) * weight)
