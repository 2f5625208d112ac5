"""The sheet on which the experts write their views of one row.

It has a line for each class and a column for each view. For an amount it has two lines: the
weighted sum of the amounts that a view suggests, and the sum of those weights.
"""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Scalar, Singles, kernel
from wych.kernels.simd import LANES

SUM, MASS = 0, 1

# Votes are masses, of which the mixer takes logarithms (or weighted means, for amounts).
(FOREST, FAR, FAR_BROAD, LINEAR, RECENT_FOREST, ECHO_FAST, ECHO_SLOW, ECHO_RUN) = range(8)
(ALL, MIDDLE, NEAR, LEAF_RECENT, LEAF_LATEST, LABELS_FAST, LABELS_SLOW, SUCCESSOR) = range(8, 16)
# Scores enter the mixer as they are.
(ELM, FAR_GAP, CATEGORIES, FOREST_SHARE, PRIOR, TREND_LINEAR, ECHO_LAST, ALL_GAP) = range(16, 24)
(MIDDLE_GAP, BOOSTER, LIVE_LINEAR, LAST, LAST_IF_CLOSE, MISS_LAST, MISS_MEAN, RUN_END) = range(24, 32)
N_VIEWS = 2 * LANES

EXPERTS = {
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
    "recent answers": (ECHO_FAST, ECHO_SLOW, ECHO_RUN, ECHO_LAST),
}

# Views that owe nothing to the order of the rows, and those that need the order but no new label.
SETTLED = (FOREST, FAR, FAR_BROAD, LINEAR, ELM, FAR_GAP, CATEGORIES, FOREST_SHARE, PRIOR)
ORDERED = (RECENT_FOREST, ECHO_FAST, ECHO_SLOW, ECHO_RUN, TREND_LINEAR, ECHO_LAST)


class Targets(NamedTuple):
    """The stored rows' labels, as the experts learn them."""

    values: Singles  # (n_rows,) class numbers, or scaled amounts
    weights: Singles  # (n_rows,) the user's, with a mean near 1


def by_view(values: dict[int, float], default: float = 0.0) -> Singles:
    """One number for each view."""
    return np.array([values.get(view, default) for view in range(N_VIEWS)], np.float32)


@kernel()
def vote(sheet: Singles, view: int, target: Scalar, weight: Scalar, amounts: bool) -> None:
    if amounts:
        sheet[SUM, view] += weight * target
        sheet[MASS, view] += weight
    else:
        sheet[np.uint32(target), view] += weight
