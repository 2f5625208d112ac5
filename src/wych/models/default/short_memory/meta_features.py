"""The meta-features that the base learners give of one row, for the age-aware stacker to weigh.

They form a matrix with a line for each class. For an amount it has two lines: the weighted sum of
the amounts that a learner suggests, and the sum of those weights.
"""

import numpy as np

from wych.kernels.jit import Scalar, Singles, kernel
from wych.kernels.simd import LANES

SUM, MASS = 0, 1

# Votes are masses, of which the stacker takes logarithms (or weighted means, for amounts).
(FOREST, FAR, FAR_BROAD, LINEAR, RECENT_FOREST, ANSWERS_FAST, ANSWERS_SLOW, ANSWERS_RUN) = range(8)
(ALL, MIDDLE, NEAR, LEAF_RECENT, LEAF_LATEST, LABELS_FAST, LABELS_SLOW, SUCCESSOR) = range(8, 16)
# Scores enter the stacker as they are.
(ELM, FAR_GAP, CATEGORIES, FOREST_SHARE, PRIOR, TREND_LINEAR, LAST_ANSWER, ALL_GAP) = range(16, 24)
(MIDDLE_GAP, BOOSTER, LIVE_LINEAR, LAST, LAST_IF_CLOSE, MISS_LAST, MISS_MEAN, RUN_END) = range(24, 32)
N_META = 2 * LANES

BY_LEARNER = {
    "forest": (FOREST, RECENT_FOREST, FOREST_SHARE, LEAF_RECENT, LEAF_LATEST, BOOSTER),
    "neighbours": (FAR, FAR_BROAD, FAR_GAP, ALL, ALL_GAP, MIDDLE, MIDDLE_GAP, NEAR),
    "ELM": (ELM,),
    "linear": (LINEAR, TREND_LINEAR, LIVE_LINEAR, CATEGORIES, PRIOR),
    "recent labels": (
        LABELS_FAST,
        LABELS_SLOW,
        SUCCESSOR,
        LAST,
        LAST_IF_CLOSE,
        MISS_LAST,
        MISS_MEAN,
        RUN_END,
    ),
    "recent answers": (ANSWERS_FAST, ANSWERS_SLOW, ANSWERS_RUN, LAST_ANSWER),
}

# Views that owe nothing to the order of the rows, and those that need the order but no new label.
SETTLED = (FOREST, FAR, FAR_BROAD, LINEAR, ELM, FAR_GAP, CATEGORIES, FOREST_SHARE, PRIOR)
ORDERED = (RECENT_FOREST, ANSWERS_FAST, ANSWERS_SLOW, ANSWERS_RUN, TREND_LINEAR, LAST_ANSWER)


def by_column(values: dict[int, float], default: float = 0.0) -> Singles:
    """One number for each meta-feature."""
    return np.array([values.get(column, default) for column in range(N_META)], np.float32)


@kernel()
def vote(meta: Singles, column: int, target: Scalar, weight: Scalar, amounts: bool) -> None:
    if amounts:
        meta[SUM, column] += weight * target
        meta[MASS, column] += weight
    else:
        meta[np.uint32(target), column] += weight
