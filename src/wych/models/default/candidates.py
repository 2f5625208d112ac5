"""From the sheet to the few candidates that the mixer weighs, and from its verdict to probabilities.

So the mixer's cost, and the size of a note, do not grow with the classes.
"""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.simd import LANES, load, log, splat, store, total
from wych.models.default.experts.sheet import FOREST, MASS, N_VIEWS, PRIOR, RUN_END, SUM
from wych.models.default.priors import N_MEMBERS, Priors

N_CANDIDATES = 5
BLEND = N_MEMBERS * N_CANDIDATES  # where the blend starts in `said`
VERDICT_WIDTH = N_CANDIDATES * (N_VIEWS + N_MEMBERS + 2)

_LEAST_SHARE = 0.003
_REST = 0.5


class Verdict(NamedTuple):
    """The start of a note, where the mixer keeps what it saw and said."""

    features: Singles  # (N_CANDIDATES * N_VIEWS,)
    candidates: Singles  # (N_CANDIDATES,) class numbers, then -1; an amount is one candidate
    said: Singles  # ((N_MEMBERS + 1) * N_CANDIDATES,) by each member, then by their blend


@kernel()
def verdict_in(note: Singles) -> Verdict:
    end = N_CANDIDATES * N_VIEWS
    return Verdict(note[:end], note[end : end + N_CANDIDATES], note[end + N_CANDIDATES : VERDICT_WIDTH])


@kernel()
def count(verdict: Verdict) -> int:
    found = 0
    while found < N_CANDIDATES and verdict.candidates[found] >= 0:
        found += 1
    return found


@kernel()
def _end_at(verdict: Verdict, found: int) -> None:
    """Clear the unused places, as a saved note must not show what its slot held before."""
    for place in range(found, N_CANDIDATES):
        verdict.candidates[place] = -1
        for first in range(0, N_VIEWS, LANES):
            store(verdict.features, place * N_VIEWS + first, splat(0.0))


@kernel()
def propose_classes(
    priors: Priors, sheet: Singles, n_classes: int, ordered: bool, verdict: Verdict, shares: Singles
) -> None:
    """Choose the classes with the largest `shares` of the votes."""
    proposers, candidates, mass = load(priors.proposers, (0 if ordered else 1, 0)), verdict.candidates, 0.0
    for line in range(n_classes):
        shares[line] = total(load(sheet, (line, 0)) * proposers) + 1e-5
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
        own = sheet[np.uint32(candidates[place])]
        store(verdict.features, place * N_VIEWS, log(load(own, 0) + load(priors.floors, 0)))
        store(verdict.features, place * N_VIEWS + LANES, load(own, LANES))
    _end_at(verdict, found)


@kernel()
def propose_amount(priors: Priors, sheet: Singles, verdict: Verdict) -> float:
    """Describe each view by its difference from the forest's amount, which is returned."""
    base = sheet[SUM, FOREST] / sheet[MASS, FOREST]
    for first in range(0, N_VIEWS, LANES):
        mass = load(sheet, (MASS, first))
        gap = load(sheet, (SUM, first)) - mass * base
        store(verdict.features, first, gap if first else gap / (mass + load(priors.floors, 0)))
    # Two views that amounts have no use for let the mixer follow a change of gain or of level.
    verdict.features[PRIOR], verdict.features[RUN_END] = base, 1
    verdict.candidates[0] = 0
    _end_at(verdict, 1)
    return base


@kernel()
def write_probabilities(verdict: Verdict, shares: Singles, n_classes: int, out: Floats) -> None:
    """Classes that were not weighed keep part of their share of the votes."""
    found, rest, blended = count(verdict), 0.0, 0.0
    for place in range(found):
        shares[np.uint32(verdict.candidates[place])] = 0
        blended += verdict.said[BLEND + place] + 1e-7
    for line in range(n_classes):
        out[line] = _REST * shares[line]
        rest += out[line]
    for place in range(found):
        out[np.uint32(verdict.candidates[place])] = (
            (verdict.said[BLEND + place] + 1e-7) / blended * (1 - rest)
        )
