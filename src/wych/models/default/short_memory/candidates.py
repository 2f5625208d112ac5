"""From the meta-features to the few classes that the stacker weighs, and from its scores to probabilities.

So the stacker's cost, and the size of a cache, do not grow with the classes.
"""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.simd import LANES, load, log, splat, store, total
from wych.models.default.short_memory.meta_features import FOREST, MASS, N_META, PRIOR, RUN_END, SUM
from wych.models.default.short_memory.priors import N_MEMBERS, Priors

N_CANDIDATES = 5
BLEND = N_MEMBERS * N_CANDIDATES  # where the blend starts in `said`
PREDICTION_WIDTH = N_CANDIDATES * (N_META + N_MEMBERS + 2)

_LEAST_SHARE = 0.003
_REST = 0.5


class Prediction(NamedTuple):
    """The start of a cache, where the stacker keeps what it saw and said."""

    features: Singles  # (N_CANDIDATES * N_META,)
    candidates: Singles  # (N_CANDIDATES,) class numbers, then -1; an amount is one candidate
    said: Singles  # ((N_MEMBERS + 1) * N_CANDIDATES,) by each member, then by their blend


@kernel()
def prediction_in(cache: Singles) -> Prediction:
    end = N_CANDIDATES * N_META
    return Prediction(
        cache[:end], cache[end : end + N_CANDIDATES], cache[end + N_CANDIDATES : PREDICTION_WIDTH]
    )


@kernel()
def count(prediction: Prediction) -> int:
    found = 0
    while found < N_CANDIDATES and prediction.candidates[found] >= 0:
        found += 1
    return found


@kernel()
def _end_at(prediction: Prediction, found: int) -> None:
    """Clear the unused places, as a saved cache must not show what its slot held before."""
    for place in range(found, N_CANDIDATES):
        prediction.candidates[place] = -1
        for first in range(0, N_META, LANES):
            store(prediction.features, place * N_META + first, splat(0.0))


@kernel()
def propose_classes(
    priors: Priors, meta: Singles, n_classes: int, ordered: bool, prediction: Prediction, shares: Singles
) -> None:
    """Choose the classes with the largest `shares` of the votes."""
    proposers, candidates, mass = load(priors.proposers, (0 if ordered else 1, 0)), prediction.candidates, 0.0
    for line in range(n_classes):
        shares[line] = total(load(meta, (line, 0)) * proposers) + 1e-5
        mass += shares[line]
    found, scale = 0, np.float32(1 / mass)
    for line in range(n_classes):
        shares[line] *= scale
        place = found
        while place and shares[np.uint32(candidates[place - 1])] < shares[line]:
            if place < N_CANDIDATES:
                candidates[place] = candidates[place - 1]
            place -= 1
        if place < N_CANDIDATES:
            candidates[place] = line
            found = min(found + 1, N_CANDIDATES)
    while found > 2 and shares[np.uint32(candidates[found - 1])] < _LEAST_SHARE:
        found -= 1
    for place in range(found):
        own = meta[np.uint32(candidates[place])]
        store(prediction.features, place * N_META, log(load(own, 0) + load(priors.floors, 0)))
        store(prediction.features, place * N_META + LANES, load(own, LANES))
    _end_at(prediction, found)


@kernel()
def propose_amount(priors: Priors, meta: Singles, prediction: Prediction) -> float:
    """Describe each meta-feature by its difference from the forest's amount, which is returned."""
    base = meta[SUM, FOREST] / meta[MASS, FOREST]
    for first in range(0, N_META, LANES):
        mass = load(meta, (MASS, first))
        gap = load(meta, (SUM, first)) - mass * base
        store(prediction.features, first, gap if first else gap / (mass + load(priors.floors, 0)))
    # Two meta-features that amounts have no use for let the stacker follow a change of gain or of level.
    prediction.features[PRIOR], prediction.features[RUN_END] = base, 1
    prediction.candidates[0] = 0
    _end_at(prediction, 1)
    return base


@kernel()
def write_probabilities(prediction: Prediction, shares: Singles, n_classes: int, out: Floats) -> None:
    """Classes that were not weighed keep part of their share of the votes."""
    found, rest, blended = count(prediction), 0.0, 0.0
    for place in range(found):
        shares[np.uint32(prediction.candidates[place])] = 0
        blended += prediction.said[BLEND + place] + 1e-7
    for line in range(n_classes):
        out[line] = _REST * shares[line]
        rest += out[line]
    for place in range(found):
        out[np.uint32(prediction.candidates[place])] = (
            (prediction.said[BLEND + place] + 1e-7) / blended * (1 - rest)
        )
