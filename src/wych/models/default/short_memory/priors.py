"""What the stacker believes before any label: its members, their weights and how far those may move."""

from functools import cache
from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Indices, Singles
from wych.kernels.simd import LANES, aligned
from wych.models.default.short_memory import meta_features as v
from wych.models.default.short_memory.meta_features import by_column

SETTLED, BLIND, STEADY, QUICK = range(4)
N_MEMBERS = 4
RANGE_ENDS = (1, 8, 64, 512)  # of ages
N_RANGES = len(RANGE_ENDS) + 1

_VOTE_FLOOR = 0.02
_WINDOW_FLOOR = 0.05
_SHARED_VARIANCE = 0.02
_STEADY_VARIANCE = 0.02
_QUICK_VARIANCE = 0.1
_BY_RANGE = (1, 0.85, 0.7, 0.4, 0.08)
_BOUNDED_VARIANCE = 4.0
_AMOUNT_VARIANCE = 0.3
_SHARED_DOUBT = 4.0
_SHARPNESS = 0.75
_OLD_SHARPNESS = 0.2
_DRIFTS = (2e-4, 2e-4, 1e-4, 1.5e-3)  # by member

# Scores that stay within about ±1 need larger weights than logarithms do.
_BOUNDED = (v.ELM, v.FOREST_SHARE, v.LAST_ANSWER, v.LAST, v.LAST_IF_CLOSE, v.MISS_LAST, v.MISS_MEAN)

# The mean of the weights that were learned on the short streams of the benchmarks: by SETTLED, by BLIND,
# and for rows whose age is 0, below 64 and above 512.
_CLASS_WEIGHTS = {
    v.FOREST: (0.3, 0.15, 0.13, 0.03, 0.08),
    v.FAR: (0.09, 0.07, 0.01, -0.1, 0.03),
    v.FAR_BROAD: (0.15, 0.01, -0.02, 0.05, 0.01),
    v.LINEAR: (0.38, 0.01, -0.08, 0.05, -0.02),
    v.RECENT_FOREST: (0, 0.35, 0.12, 0.13, 0.2),
    v.ANSWERS_FAST: (0, 0.24, -0.01, 0.06, 0.16),
    v.ANSWERS_SLOW: (0, 0.01, -0.15, -0.04, 0.06),
    v.ANSWERS_RUN: (0, 0.1, 0, 0.07, 0.11),
    v.ALL: (0, 0, 0.11, 0.05, 0.04),
    v.MIDDLE: (0, 0, -0.08, 0.08, 0.06),
    v.NEAR: (0, 0, 0.08, 0.07, 0.01),
    v.LEAF_RECENT: (0, 0, 0.26, 0.27, 0.27),
    v.LEAF_LATEST: (0, 0, 0.18, 0.11, 0.02),
    v.LABELS_FAST: (0, 0, 0.06, -0.05, -0.05),
    v.LABELS_SLOW: (0, 0, -0.22, -0.07, -0.01),
    v.SUCCESSOR: (0, 0, 0.26, 0.12, -0.02),
    v.ELM: (0.91, 0.47, 0.17, 0.37, 0.38),
    v.FAR_GAP: (0.17, 0.19, 0.03, 0.1, 0.17),
    v.FOREST_SHARE: (0.21, -0.03, -0.15, -0.15, -0.04),
    v.PRIOR: (-0.1, -0.32, -0.03, -0.16, -0.15),
    v.TREND_LINEAR: (0, 0.24, 0.12, -0.05, 0.1),
    v.LAST_ANSWER: (0, 0.16, 0.45, -0.02, 0.12),
    v.ALL_GAP: (0, 0, 0.28, 0.28, 0.14),
    v.MIDDLE_GAP: (0, 0, 0.06, 0.03, 0),
    v.BOOSTER: (0, 0, 0.24, 0.17, 0.17),
    v.LIVE_LINEAR: (0, 0, 0.02, 0.07, 0.01),
    v.LAST: (0, 0, -0.03, 0, -0.02),
    v.LAST_IF_CLOSE: (0, 0, -0.15, 0.2, -0.04),
    v.MISS_LAST: (0, 0, 0.39, 0.11, 0.06),
    v.MISS_MEAN: (0, 0, -0.02, 0.01, 0.1),
    v.RUN_END: (0, 0, 0.15, 0.09, 0),
}


class Priors(NamedTuple):
    """The stackers come in this order: SETTLED, BLIND, then STEADY and QUICK for each range of ages."""

    weights: Singles  # (n_stackers, N_META)
    variances: Singles  # (n_stackers, N_META), 0 for a column that the stacker may not see
    seen: Indices  # (n_stackers, N_META) the meta-features that a stacker may see come first
    n_seen: Indices
    least_doubts: Singles  # (N_MEMBERS,) below which a member learns from only a sample of its right answers
    drifts: Singles  # (n_stackers,) the share of its certainty that a stacker gives up at each step
    handicaps: Singles  # (N_RANGES, LANES) each member's, in the blend
    sharpness: Singles  # (N_RANGES,) how much the members' losses count there
    floors: Singles  # (LANES,) added to each vote
    proposers: Singles  # (2, LANES) the votes that choose the candidates: in a stream, and out of order


def _class_weights() -> list[Singles]:
    """For SETTLED, BLIND and each range."""
    settled, blind, fresh, recent, old = (
        by_column({column: weights[at] for column, weights in _CLASS_WEIGHTS.items()}) for at in range(5)
    )
    return [settled, blind, fresh, recent, recent, (recent + old) / 2, old]


def _amount_weights() -> list[Singles]:
    """The same for amounts, where each meta-feature is a difference from the forest's."""
    settled = by_column({v.FAR: 0.1, v.ELM: 0.15, v.LINEAR: 0.1, v.FOREST_SHARE: 0.5})
    blind = settled + by_column({v.RECENT_FOREST: 0.1})
    return [settled, blind, *[blind + by_column({v.LEAF_RECENT: 0.45})] * N_RANGES]


@cache
def make_priors(amounts: bool, least_doubt: float = 0.0) -> Priors:
    weights = np.repeat(_amount_weights() if amounts else _class_weights(), [1, 1, *[2] * N_RANGES], axis=0)
    weights[:, v.CATEGORIES] = 1  # It learns what the others miss.
    if amounts:
        scales = by_column({v.PRIOR: 0.2, v.RUN_END: 0.2}, 1) * _AMOUNT_VARIANCE
    else:
        scales = by_column(dict.fromkeys(_BOUNDED, _BOUNDED_VARIANCE), 1)
    # Errors at a great age come in runs, so each says less about the weights.
    own = np.outer(_BY_RANGE, [_STEADY_VARIANCE, _QUICK_VARIANCE]).ravel()
    shared = [by_column(dict.fromkeys(seen, _SHARED_VARIANCE)) for seen in (v.SETTLED, v.SETTLED + v.ORDERED)]
    handicaps = np.zeros((N_RANGES, LANES), np.float32)
    handicaps[:, :N_MEMBERS] = np.linspace([4, 1.5, 0, 0.3], [4, 1.2, 0, 1.8], N_RANGES)
    unordered = by_column({v.FOREST: 1, v.FAR: 0.5, v.FAR_BROAD: 0.5, v.LINEAR: 0.2})
    fresh = {
        v.ALL: 1,
        v.NEAR: 0.5,
        v.LEAF_RECENT: 0.5,
        v.LABELS_FAST: 0.3,
        v.SUCCESSOR: 0.5,
        v.ANSWERS_RUN: 0.3,
    }
    variances = np.array([*shared, *(by_column({}, size) for size in own)]) * scales
    priors = Priors(
        weights=weights,
        variances=variances,
        seen=np.argsort(variances == 0, kind="stable").astype(np.uint32),
        n_seen=np.count_nonzero(variances, axis=1).astype(np.uint32),
        least_doubts=np.repeat([_SHARED_DOUBT * least_doubt, least_doubt], 2),
        drifts=np.array(_DRIFTS[:STEADY] + _DRIFTS[STEADY:] * N_RANGES, np.float32),
        handicaps=handicaps,
        sharpness=_SHARPNESS * _OLD_SHARPNESS ** np.linspace(0, 1, N_RANGES, dtype=np.float32),
        floors=by_column({v.MIDDLE: _WINDOW_FLOOR, v.NEAR: _WINDOW_FLOOR}, _VOTE_FLOOR)[:LANES],
        proposers=np.array([unordered + by_column(fresh), unordered])[:, :LANES],
    )
    return Priors._make(aligned(array) if array.dtype.kind == "f" else array for array in priors)
