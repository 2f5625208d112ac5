"""Weigh the learners' meta-features, by what each was worth on rows of a like age.

A row's age counts the rows since the newest labelled one. Four linear stackers, with weights shared
between classes, learn by Kalman steps and are blended by their recent losses:

- SETTLED sees only meta-features that owe nothing to the order of the rows;
- BLIND adds the meta-features that need the order, but no new label;
- STEADY and QUICK see all, and keep weights for each range of ages.

The first two learn from every label, so they are ready when the labels stop.
"""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Floats, Scalar, Singles, kernel
from wych.kernels.simd import (
    LANES,
    Lanes,
    aligned,
    convert,
    copy,
    exp,
    if_less,
    load,
    ramp,
    splat,
    store,
    total,
    zeros,
)
from wych.models.default.short_memory.candidates import BLEND, N_CANDIDATES, Prediction, count
from wych.models.default.short_memory.meta_features import N_META
from wych.models.default.short_memory.priors import (
    BLIND,
    N_MEMBERS,
    N_RANGES,
    RANGE_ENDS,
    SETTLED,
    STEADY,
    Priors,
)

UNORDERED = N_RANGES  # the range of a row that has no place in the stream
WORK_WIDTH = LANES + 2 * N_META

_LOSS_FADE = 0.005
_BURST_RATE = 0.1
_USUAL_RATE = 0.002
_BURST_DISCOUNT = 12.0
_NEGLECT_LABELS = 500.0
_NEGLECT_BONUS = 1.8
_OUTLIER_CURVE = (0.3, 0.3, 0.3, 0.5, 1.5)  # by range; it limits the step from a sure and wrong answer
_REVERSION = 0.15
_NO_DOUBT = 0.003
_AMOUNT_LOSS = 0.12
_AMOUNT_CORE = 0.35


class AgeStacker(NamedTuple):
    weights: Singles  # (n_stackers, N_META)
    covariances: Singles  # (n_stackers, N_META, N_META)
    losses: Singles  # (N_RANGES, LANES) each member's, fading
    error_runs: Floats  # (n_stackers, 2) each stacker's error on the last few rows, and as usual
    neglect: Floats  # (N_RANGES,) from 0 to 1, as labels teach other ranges and not this one
    error_sizes: Floats  # (N_RANGES + 1, 2) mean error in amounts, and its count; the last is SETTLED's


def blank_stacker(priors: Priors) -> AgeStacker:
    return AgeStacker(
        weights=aligned(priors.weights),
        covariances=aligned(priors.variances[:, :, None] * np.eye(N_META)),
        losses=zeros((N_RANGES, LANES)),
        error_runs=zeros((len(priors.weights), 2), np.float64),
        neglect=zeros(N_RANGES, np.float64),
        error_sizes=zeros((N_RANGES + 1, 2), np.float64),
    )


@kernel()
def age_range(age: int) -> int:
    ages = 0
    for end in RANGE_ENDS:
        ages += age >= end
    return ages


@kernel()
def line_of(member: int, ages: int) -> int:
    return member if member < STEADY else member + 2 * ages


@kernel()
def _softmax(scores: Lanes, top: Scalar, n_scores: int) -> Lanes:
    powers = if_less(convert(ramp()), n_scores, exp(scores - top), 0.0)
    return powers / total(powers)


@kernel()
def _stack(weights: Singles, features: Singles, found: int, amounts: bool) -> Lanes:
    """What one stacker says of each candidate."""
    low, high, scores, top = load(weights, 0), load(weights, LANES), splat(0.0), np.float32(-np.inf)
    for place in range(found):
        score = total(low * load(features, place * N_META) + high * load(features, place * N_META + LANES))
        scores, top = if_less(convert(ramp()), place, scores, score), max(top, score)
    return scores if amounts else _softmax(scores, top, found)


@kernel()
def _member_shares(stacker: AgeStacker, priors: Priors, ages: int, out: Singles) -> None:
    scores, top = splat(0.0), np.float32(-np.inf)
    for member in range(N_MEMBERS):
        score = -stacker.losses[ages, member] * priors.sharpness[ages] - priors.handicaps[ages, member]
        score += np.float32(_NEGLECT_BONUS * stacker.neglect[ages] * (member == BLIND))
        scores, top = if_less(convert(ramp()), member, scores, score), max(top, score)
    store(out, 0, _softmax(scores, top, N_MEMBERS))


@kernel()
def weigh(
    stacker: AgeStacker,
    priors: Priors,
    prediction: Prediction,
    ages: int,
    ordered: bool,
    amounts: bool,
    work: Singles,
) -> None:
    """Fill in what each member and their blend say. Unless `ordered`, the blend is SETTLED alone."""
    found, shares, blend = count(prediction), work[LANES:], splat(0.0)
    if ordered:
        _member_shares(stacker, priors, ages, shares)
    for member in range(1 if ages == UNORDERED else N_MEMBERS):
        said = _stack(stacker.weights[line_of(member, ages)], prediction.features, found, amounts)
        blend += said * (shares[member] if ordered else np.float32(member == SETTLED))
        store(work, 0, said)
        copy(work[:N_CANDIDATES], prediction.said[member * N_CANDIDATES :])
    store(work, 0, blend)
    copy(work[:N_CANDIDATES], prediction.said[BLEND:])


@kernel()
def kalman_step(
    stacker: AgeStacker, priors: Priors, which: int, u: Singles, pull: Scalar, curvature: Scalar
) -> None:
    """Take a Newton step along features `u[:N_META]`, and let the stacker relax towards its prior."""
    covariance, weights, drift = stacker.covariances[which], stacker.weights[which], priors.drifts[which]
    seen = priors.seen[which, : priors.n_seen[which]]
    low = high = other_low = other_high = splat(0.0)
    for column in seen:  # Two sums in turn, since each step of one must wait for the last.
        low, other_low = other_low, low + load(covariance, (column, 0)) * u[column]
        high, other_high = other_high, high + load(covariance, (column, LANES)) * u[column]
    low, high = low + other_low, high + other_high
    spread = total(low * load(u, 0) + high * load(u, LANES))
    # Rounding can cost a covariance its sign. It then starts again from the prior.
    kept, damping = (1.0 - drift, 1 / (1 + curvature * spread)) if 0 <= spread < 1e20 else (0.0, 0.0)
    for first, gain in ((0, low), (LANES, high)):
        back = (load(priors.weights, (which, first)) - load(weights, first)) * (drift * _REVERSION)
        store(weights, first, load(weights, first) + gain * (pull * damping) + back)
    shrink = np.float32(np.sqrt(curvature * damping * kept))
    low, high = low * shrink, high * shrink
    store(u, N_META, low)
    store(u, N_META + LANES, high)
    gains, variances, returned = u[N_META:], priors.variances[which], np.float32(1 - kept)
    for column in seen:
        # Adding and removing a tiny term flushes what would fade into slow, denormal floats.
        line, gain = covariance[column], gains[column]
        store(line, 0, load(line, 0) * kept - low * gain + 1e-30 - 1e-30)
        store(line, LANES, load(line, LANES) * kept - high * gain + 1e-30 - 1e-30)
        line[column] += returned * variances[column]


@kernel()
def _independence(stacker: AgeStacker, which: int, error: float) -> float:
    """How much of a row's error is news. A burst of errors is nearer to one event than to many."""
    runs = stacker.error_runs[which]
    excess = max(runs[0] - runs[1], 0)
    runs[0] += (error + 1e-9 - runs[0]) * _BURST_RATE
    runs[1] += (error + 1e-9 - runs[1]) * _USUAL_RATE
    return 1 / (1 + _BURST_DISCOUNT * excess)


@kernel()
def _charge(stacker: AgeStacker, ages: int, losses: Singles, weight: float) -> None:
    """Add each member's loss on a row to its account."""
    for member in range(N_MEMBERS):
        stacker.losses[ages, member] = (
            stacker.losses[ages, member] * (1 - _LOSS_FADE) + losses[member] * weight + 1e-9
        )
    for other in range(N_RANGES):
        neglect = stacker.neglect[other]
        stacker.neglect[other] = (
            neglect * 0.9 + 1e-9 if other == ages else neglect + (1 - neglect) / _NEGLECT_LABELS
        )


@kernel()
def learn_class(
    stacker: AgeStacker,
    priors: Priors,
    prediction: Prediction,
    ages: int,
    label: float,
    weight: float,
    work: Singles,
) -> None:
    """Learn from what was said of a row."""
    found, true, features, u = count(prediction), -1, prediction.features, work[LANES:]
    for place in range(found):
        true = place if prediction.candidates[place] == label else true
    if true < 0:
        return
    for member in range(N_MEMBERS):
        work[member] = 0
        for place in range(found):
            work[member] += (prediction.said[member * N_CANDIDATES + place] - (place == true)) ** 2 / 2
    _charge(stacker, ages, work, weight)
    for member in range(N_MEMBERS):
        which, said, own_weight = line_of(member, ages), prediction.said[member * N_CANDIDATES :], weight
        if member < STEADY or ages >= N_RANGES - 2:  # Fresh labels should move the weights at once.
            own_weight *= _independence(stacker, which, 1 - said[true])
        if ages:  # Other labels have moved the weights since it spoke.
            store(work, 0, _stack(stacker.weights[which], features, found, False))
            said = work[:]
        doubt = np.float32(0)
        for place in range(found):
            doubt += said[place] * (place != true)
        # A sure and right answer teaches little, so only some are learned from, and count for the others.
        chance = min(doubt / priors.least_doubts[member], 1.0)
        if doubt < _NO_DOUBT or (int(doubt * 2.0**26) & 255) >= 256 * chance:
            continue
        for first in range(0, N_META, LANES):  # The true class, against the mean of its rivals.
            rivals = splat(0.0)
            for place in range(found):
                rivals += load(features, place * N_META + first) * (said[place] * (place != true))
            store(u, first, load(features, true * N_META + first) - rivals / doubt)
        curvature, own_weight = doubt * max(1 - doubt, _OUTLIER_CURVE[ages] * doubt), own_weight / chance
        kalman_step(stacker, priors, which, u, doubt * own_weight, curvature * own_weight)


@kernel()
def _error_size(sizes: Floats, error: float, unit: float) -> float:
    """Follow the mean error in the target's own units, such that one wild error cannot ruin it."""
    sizes[1] += 1
    usual = min(sizes[0] / unit, 1e4)
    usual += (min(error, 8 * usual + 0.01 + 100 / sizes[1]) - usual) * max(1 / sizes[1], 0.01)
    sizes[0] = min(usual * unit, 1e308)
    return usual + 1e-5


@kernel()
def learn_amount(
    stacker: AgeStacker,
    priors: Priors,
    prediction: Prediction,
    ages: int,
    gap: float,
    unit: float,
    weight: float,
    work: Singles,
) -> None:
    """Learn from a row whose amount was `gap` units above the forest's."""
    said, features, u = prediction.said, prediction.features, work[LANES:]
    size = _error_size(stacker.error_sizes[ages], abs(gap - said[BLEND]), unit)
    settled_size = _error_size(stacker.error_sizes[N_RANGES], abs(gap - said[0]), unit)
    for member in range(N_MEMBERS):
        work[member] = min(abs(gap - said[member * N_CANDIDATES]) / size, 8) * _AMOUNT_LOSS
    _charge(stacker, ages, work, weight)
    for member in range(N_MEMBERS):
        which, inverse = line_of(member, ages), 1 / (size if member >= STEADY else settled_size)
        store(work, 0, _stack(stacker.weights[which], features, 1, True))
        error = (gap - work[0]) * inverse
        for first in range(0, N_META, LANES):
            store(u, first, load(features, first) * inverse)
        curvature = weight / max(
            abs(error), _AMOUNT_CORE
        )  # Squares, reweighted to follow the absolute error.
        kalman_step(stacker, priors, which, u, error * curvature, curvature)
