"""Weigh the experts' views, by what each was worth on rows of a like age.

A row's age counts the rows since the newest labelled one. Five members each give an answer, and
are blended by their recent losses. Four are linear stackers, learned by Kalman steps with weights
shared between classes:

- SETTLED sees only views that owe nothing to the order of the rows;
- BLIND adds the views that need the order, but no new label;
- STEADY and QUICK see all, and keep weights for each range of ages.

The fifth, POOL, is a weighted mean of the votes. The first two learn from every label, so they are
ready when the labels stop.
"""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.lanes import LANES, exp, greater, load, log, splat, store, total
from wych.models.default.experts import sheet as v
from wych.models.default.experts.linear import softmax
from wych.models.default.experts.sheet import MASS, N_VIEWS, SUM, by_view

SETTLED, BLIND, STEADY, QUICK, POOL = range(5)
N_MEMBERS = 5
_RANGE_ENDS = (1, 8, 64, 512)
N_RANGES = len(_RANGE_ENDS) + 1
UNORDERED = N_RANGES  # the range of a row that has no place in the stream
N_CANDIDATES = 5

_FLOOR = 0.02
_WINDOW_FLOOR = 0.05
_LEAF_FLOOR = 0.02
_SHARED_VARIANCE = 0.02
_STEADY_VARIANCE = 0.02
_QUICK_VARIANCE = 0.1
_SHARED_DRIFT = 0.0002
_STEADY_DRIFT = 0.0001
_QUICK_DRIFT = 0.0015
_SCORE_VARIANCE = 4.0
_OUTLIER_CURVE = 0.3
_REVERSION = 0.15
_POOL_RATE = 0.013
_POOL_SHARE = 0.002
_BLEND_FADE = 0.005
_BLEND_SHARPNESS = 0.75
_OLD_SHARPNESS = 0.2
_OLD_VARIANCE = 0.5
_H_SETTLED = 4.0
_H_BLIND = 1.5
_H_QUICK = 0.3
_H_POOL = 2.0
_H_OLD_QUICK = 1.5
_H_OLD_POOL = 0.5
_STALE_BONUS = 4.0
_STALE_AFTER = 500.0
_W_OLD_NEAR = 0.5
_W_OLD_LIVE = 1.0
_W_OLD_KEPT = 0.6
_W_OLD_ECHO = 0.05
_A_FAR = 0.1
_A_ELM = 0.1
_A_LEAF = 0.45
_A_MEDIAN = 0.5
_A_TREND = 0.1
_A_LEVEL_VARIANCE = 0.2
_LEAST_SHARE = 0.003
_REST = 0.5
_AMOUNT_VARIANCE = 0.3
_AMOUNT_SHARPNESS = 0.12
_AMOUNT_CORE = 0.35
_W_FOREST = 0.35
_W_FAR = 0.15
_W_BROAD = 0.05
_W_LINEAR = 0.15
_W_ELM = 1.0
_W_GAP = 0.3
_W_ECHO = 0.05
_W_TREND = 0.7
_W_KEPT = 0.5
_W_ALL = 0.2
_W_ALL_GAP = 0.3
_W_MIDDLE = 0.1
_W_NEAR = 0.1
_W_LEAF = 0.2
_W_LATEST = 0.2
_W_BOOSTER = 0.2
_W_LIVE = 0.1
_W_LAST = 0.35
_W_MISS = 0.3
_W_RUN = 0.15
_W_SUCCESSOR = 0.2


class Priors(NamedTuple):
    """Constants, by stacker or by view."""

    weights: Singles  # (n_stackers, N_VIEWS)
    variances: Singles  # (n_stackers, N_VIEWS), 0 for a view that the stacker may not see
    drifts: Singles  # (n_stackers,)
    handicaps: Singles  # (N_RANGES, LANES) each member's, in the blend
    sharpness: Singles  # (N_RANGES,) how much the members' losses count there
    floors: Singles  # (LANES,) added to each vote
    proposers: Singles  # (2, LANES) the votes that choose the candidates: of all rows, of unordered ones


class Mixer(NamedTuple):
    weights: Singles  # (n_stackers, N_VIEWS): SETTLED, BLIND, then STEADY and QUICK for each range
    covariances: Singles  # (n_stackers, N_VIEWS, N_VIEWS)
    pools: Singles  # (N_RANGES, LANES)
    losses: Singles  # (N_RANGES, LANES) each member's, fading
    neglect: Floats  # (N_RANGES,) from 0 to 1, as labels teach other ranges and not this one
    error_sizes: Floats  # (N_RANGES + 1, 2) mean error in amounts, and its count; the last is SETTLED's


class Verdict(NamedTuple):
    """Views of a note, in which the mixer keeps what it saw and said."""

    candidates: Singles  # (N_CANDIDATES,) class numbers, then -1
    features: Singles  # (N_CANDIDATES * N_VIEWS,)
    said: Singles  # ((N_MEMBERS + 1) * N_CANDIDATES,) by each member, then by the blend


VERDICT_WIDTH = N_CANDIDATES * (N_VIEWS + N_MEMBERS + 2)


@kernel(inline=True)
def verdict_in(note: Singles) -> Verdict:
    end = N_CANDIDATES * N_VIEWS
    return Verdict(note[end : end + N_CANDIDATES], note[:end], note[end + N_CANDIDATES : VERDICT_WIDTH])


def make_priors(amounts: bool) -> Priors:
    if amounts:
        settled = by_view({v.FAR: _A_FAR, v.ELM: _A_ELM, v.CATEGORIES: 1, v.FOREST_SHARE: _A_MEDIAN})
        blind = settled + by_view({v.TREND_FOREST: _A_TREND})
        fresh = old = blind + by_view({v.LEAF_RECENT: _A_LEAF})
        scale = by_view(dict.fromkeys((v.PRIOR, v.RUN_END), _A_LEVEL_VARIANCE), 1) * _AMOUNT_VARIANCE
    else:
        votes = {v.FOREST: _W_FOREST, v.FAR: _W_FAR, v.FAR_BROAD: _W_BROAD, v.LINEAR: _W_LINEAR}
        settled = by_view({**votes, v.ELM: _W_ELM, v.FAR_GAP: _W_GAP, v.CATEGORIES: 1})
        moved = _W_FOREST * _W_TREND
        blind = settled + by_view({v.FOREST: -moved, v.TREND_FOREST: moved, v.ECHO_RUN: _W_ECHO})
        near = {v.ALL: _W_ALL, v.ALL_GAP: _W_ALL_GAP, v.MIDDLE: _W_MIDDLE, v.NEAR: _W_NEAR}
        live = {
            v.LEAF_RECENT: _W_LEAF,
            v.LEAF_LATEST: _W_LATEST,
            v.BOOSTER: _W_BOOSTER,
            v.LIVE_LINEAR: _W_LIVE,
        }
        fresh = blind * _W_KEPT + by_view(near | live)
        old = blind * _W_OLD_KEPT + by_view(near) * _W_OLD_NEAR + by_view(live) * _W_OLD_LIVE
        old[v.ECHO_RUN] = _W_OLD_ECHO
        scale = by_view(dict.fromkeys(_BOUNDED, _SCORE_VARIANCE), 1)
    labels = {v.LAST_IF_CLOSE: _W_LAST, v.MISS_LAST: _W_MISS, v.RUN_END: _W_RUN, v.SUCCESSOR: _W_SUCCESSOR}
    newest = fresh + by_view(labels) * (not amounts)
    weights = [settled, blind, *np.repeat([newest, newest, fresh, (fresh + old) / 2, old], 2, axis=0)]
    shared = [by_view(dict.fromkeys(seen, _SHARED_VARIANCE)) for seen in (v.SETTLED, v.SETTLED + v.ORDERED)]
    # Errors at a great age come in runs, so each says less about the weights.
    oldness = np.linspace(0, 1, N_RANGES)
    own = np.outer(_OLD_VARIANCE**oldness, [_STEADY_VARIANCE, _QUICK_VARIANCE]).ravel()
    variances = [*shared, *(by_view({}, variance) for variance in own)]
    handicaps = np.zeros((N_RANGES, LANES), np.float32)
    handicaps[:, :N_MEMBERS] = [_H_SETTLED, _H_BLIND, 0, _H_QUICK, _H_POOL]
    handicaps[:, QUICK] += _H_OLD_QUICK * oldness
    handicaps[:, POOL] += _H_OLD_POOL * oldness
    windows = {v.MIDDLE: _WINDOW_FLOOR, v.NEAR: _WINDOW_FLOOR, v.LEAF_LATEST: _LEAF_FLOOR}
    unordered = {v.FOREST: 1, v.FAR: 0.5, v.FAR_BROAD: 0.5, v.LINEAR: 0.2}
    ordered = unordered | {
        v.ALL: 1,
        v.NEAR: 0.5,
        v.LEAF_RECENT: 0.5,
        v.LABELS_FAST: 0.3,
        v.SUCCESSOR: 0.5,
        v.ECHO_RUN: 0.3,
    }
    return Priors(
        weights=np.array(weights, np.float32),
        variances=(np.array(variances) * scale).astype(np.float32),
        drifts=np.float32([_SHARED_DRIFT] * 2 + [_STEADY_DRIFT, _QUICK_DRIFT] * N_RANGES),
        handicaps=handicaps,
        sharpness=np.float32(_BLEND_SHARPNESS * _OLD_SHARPNESS**oldness),
        floors=by_view(windows, _FLOOR)[:LANES].copy(),
        proposers=np.array([by_view(ordered)[:LANES], by_view(unordered)[:LANES]]),
    )


# Scores that stay within about ±1 need larger weights than logarithms do.
_BOUNDED = (v.ELM, v.FOREST_SHARE, v.ECHO_LAST, v.LAST, v.LAST_IF_CLOSE, v.MISS_LAST, v.MISS_MEAN)


def blank_mixer(priors: Priors) -> Mixer:
    return Mixer(
        weights=priors.weights.copy(),
        covariances=priors.variances[:, :, None] * np.eye(N_VIEWS, dtype=np.float32),
        pools=np.full((N_RANGES, LANES), 1 / LANES, np.float32),
        losses=np.zeros((N_RANGES, LANES), np.float32),
        neglect=np.zeros(N_RANGES),
        error_sizes=np.zeros((N_RANGES + 1, 2)),
    )


@kernel(inline=True)
def age_range(age: int) -> int:
    return (
        (age >= _RANGE_ENDS[0]) + (age >= _RANGE_ENDS[1]) + (age >= _RANGE_ENDS[2]) + (age >= _RANGE_ENDS[3])
    )


@kernel(inline=True)
def stacker(member: int, ages: int) -> int:
    return member if member < STEADY else member + 2 * ages


@kernel()
def propose(
    priors: Priors, sheet: Singles, n_classes: int, ages: int, verdict: Verdict, shares: Singles
) -> int:
    """Choose the few classes worth weighing, so that the mixer's cost does not grow with the classes."""
    proposers, candidates, mass = load(priors.proposers, (int(ages == UNORDERED), 0)), verdict.candidates, 0.0
    for line in range(n_classes):
        shares[line] = total(load(sheet, (line, 0)) * proposers) + 1e-5
        mass += shares[line]
    found = 0
    for line in range(n_classes):
        shares[line] /= mass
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
    for place in range(N_CANDIDATES):
        if place < found:
            line = np.uint32(candidates[place])
            store(verdict.features, place * N_VIEWS, log(load(sheet, (line, 0)) + load(priors.floors, 0)))
            store(verdict.features, place * N_VIEWS + LANES, load(sheet, (line, LANES)))
        else:
            candidates[place] = -1
    return found


@kernel()
def propose_amount(priors: Priors, sheet: Singles, verdict: Verdict) -> float:
    """Describe each view by its difference from the forest's amount, which is returned."""
    base = sheet[SUM, v.FOREST] / sheet[MASS, v.FOREST]
    for first in range(0, N_VIEWS, LANES):
        mass = load(sheet, (MASS, first))
        gap = load(sheet, (SUM, first)) - mass * base
        store(verdict.features, first, gap if first else gap / (mass + load(priors.floors, 0)))
    verdict.features[v.PRIOR], verdict.features[v.RUN_END] = base, 1  # For a change of gain or level.
    verdict.candidates[0], verdict.candidates[1] = 0, -1
    return base


@kernel()
def _stack(weights: Singles, features: Singles, found: int, amounts: bool, out: Singles) -> None:
    for place in range(found):
        first = place * N_VIEWS
        out[place] = total(
            load(weights, 0) * load(features, first) + load(weights, LANES) * load(features, first + LANES)
        )
    if not amounts:
        softmax(out, found, out)


@kernel(inline=True)
def _vote_total(features: Singles, found: int) -> object:
    mass = splat(0.0)
    for place in range(found):
        mass += exp(load(features, place * N_VIEWS))
    return mass


@kernel()
def member_shares(mixer: Mixer, priors: Priors, ages: int, out: Singles) -> None:
    store(out, 0, load(mixer.losses, (ages, 0)) * -priors.sharpness[ages] - load(priors.handicaps, (ages, 0)))
    out[BLIND] += _STALE_BONUS * mixer.neglect[ages]
    softmax(out, N_MEMBERS, out)


@kernel()
def weigh(
    mixer: Mixer,
    priors: Priors,
    verdict: Verdict,
    found: int,
    ages: int,
    trusted: bool,
    amounts: bool,
    work: Singles,
) -> None:
    """Fill in what each member and their blend say of each candidate."""
    said, features = verdict.said, verdict.features
    for member in range(1 if ages == UNORDERED else POOL):
        _stack(mixer.weights[stacker(member, ages)], features, found, amounts, work)
        for place in range(found):
            said[member * N_CANDIDATES + place] = work[place]
    blend = said[N_MEMBERS * N_CANDIDATES :]
    if ages == UNORDERED:
        for place in range(found):
            blend[place] = said[place]
        return
    pool = load(mixer.pools, (ages, 0))
    if amounts:
        said[POOL * N_CANDIDATES] = total(pool * load(features, 0))
    else:
        pool /= _vote_total(features, found)
        for place in range(found):
            said[POOL * N_CANDIDATES + place] = total(pool * exp(load(features, place * N_VIEWS)))
    member_shares(mixer, priors, ages, work)
    if not trusted:
        for member in range(N_MEMBERS):
            work[member] = member == SETTLED
    for place in range(found):
        blend[place] = 0
        for member in range(N_MEMBERS):
            blend[place] += work[member] * said[member * N_CANDIDATES + place]


@kernel()
def write_probabilities(verdict: Verdict, found: int, shares: Singles, n_classes: int, out: Floats) -> None:
    """Classes that were not weighed keep part of the share that proposed them."""
    rest, blended, blend = 0.0, 0.0, verdict.said[N_MEMBERS * N_CANDIDATES :]
    for place in range(found):
        shares[np.uint32(verdict.candidates[place])] = 0
        blended += blend[place] + 1e-7
    for line in range(n_classes):
        out[line] = _REST * shares[line]
        rest += out[line]
    for place in range(found):
        out[np.uint32(verdict.candidates[place])] = (blend[place] + 1e-7) / blended * (1 - rest)


@kernel()
def kalman_step(mixer: Mixer, priors: Priors, which: int, u: Singles, pull: float, curvature: float) -> None:
    """Take a Newton step along features `u`, then let the stacker relax towards its prior."""
    covariance, weights, drift = mixer.covariances[which], mixer.weights[which], priors.drifts[which]
    low = high = splat(0.0)
    for view in range(N_VIEWS):
        low += load(covariance, (view, 0)) * u[view]
        high += load(covariance, (view, LANES)) * u[view]
    spread = total(low * load(u, 0) + high * load(u, LANES))
    # Rounding can cost a covariance its sign. It then starts again from the prior.
    kept, damping = (1 - drift, 1 / (1 + curvature * spread)) if spread >= 0 else (0.0, 0.0)
    for first, gain in ((0, low), (LANES, high)):
        back = (load(priors.weights, (which, first)) - load(weights, first)) * (drift * _REVERSION)
        store(weights, first, load(weights, first) + gain * (pull * damping) + back)
    shrink = np.float32(np.sqrt(curvature * damping * kept))
    low, high = low * shrink, high * shrink
    store(u, N_VIEWS, low)
    store(u, N_VIEWS + LANES, high)
    for view in range(N_VIEWS):
        gain = u[N_VIEWS + view]
        store(covariance, (view, 0), load(covariance, (view, 0)) * kept - low * gain)
        store(covariance, (view, LANES), load(covariance, (view, LANES)) * kept - high * gain)
    for view in range(N_VIEWS):
        covariance[view, view] += (1 - kept) * priors.variances[which, view]


@kernel()
def _reward_pool(mixer: Mixer, ages: int, rewards: object) -> None:
    for other in range(N_RANGES):
        neglect = mixer.neglect[other]
        mixer.neglect[other] = (
            neglect * 0.9 + 1e-9 if other == ages else neglect + (1 - neglect) / _STALE_AFTER
        )
    pool = load(mixer.pools, (ages, 0)) * exp(rewards * _POOL_RATE)
    store(mixer.pools, (ages, 0), pool * ((1 - _POOL_SHARE) / total(pool)) + _POOL_SHARE / LANES)


@kernel()
def learn_class(
    mixer: Mixer, priors: Priors, verdict: Verdict, ages: int, label: float, weight: float, work: Singles
) -> float:
    """Learn from what was said of a row. Returns how far SETTLED was from the label."""
    found, true, features, u = 0, -1, verdict.features, work[LANES:]
    while found < N_CANDIDATES and verdict.candidates[found] >= 0:
        true = found if verdict.candidates[found] == label else true
        found += 1
    if true < 0 or found < 2:
        return 1.0 if true < 0 else 0.0
    for member in range(N_MEMBERS):
        loss = 0.0
        for place in range(found):
            loss += (verdict.said[member * N_CANDIDATES + place] - (place == true)) ** 2 / 2
        mixer.losses[ages, member] = mixer.losses[ages, member] * (1 - _BLEND_FADE) + loss * weight + 1e-9
    for member in range(POOL):
        which = stacker(member, ages)
        _stack(mixer.weights[which], features, found, False, work)
        work[true] = 0
        doubt = total(load(work, 0))
        if doubt > 2e-3:  # The true class against the mean of its rivals.
            for first in range(0, N_VIEWS, LANES):
                rivals = splat(0.0)
                for place in range(found):
                    rivals += load(features, place * N_VIEWS + first) * work[place]
                store(u, first, load(features, true * N_VIEWS + first) - rivals / doubt)
            curvature = doubt * max(1 - doubt, _OUTLIER_CURVE * doubt)
            kalman_step(mixer, priors, which, u, doubt * weight, curvature * weight)
    shares = exp(load(features, true * N_VIEWS)) / _vote_total(features, found)
    _reward_pool(
        mixer, ages, shares * (min(weight, 4) / (total(shares * load(mixer.pools, (ages, 0))) + 0.05))
    )
    return 1 - verdict.said[true]


@kernel(inline=True)
def _error_size(sizes: Floats, error: float) -> float:
    """Follow the mean of errors in the target's own units, which one wild error cannot ruin."""
    sizes[1] += 1
    error = min(error, 8 * sizes[0]) if sizes[0] > 0 else error
    sizes[0] += (error - sizes[0]) * max(1 / sizes[1], 0.01)
    return sizes[0]


@kernel()
def learn_amount(
    mixer: Mixer,
    priors: Priors,
    verdict: Verdict,
    ages: int,
    gap: float,
    unit: float,
    weight: float,
    work: Singles,
) -> float:
    """Learn from a row whose amount was `gap` units above the forest's. Returns SETTLED's surprise."""
    said, features, u = verdict.said, verdict.features, work[LANES:]
    size = (
        _error_size(mixer.error_sizes[ages], abs(gap - said[N_MEMBERS * N_CANDIDATES]) * unit) / unit + 1e-6
    )
    settled_size = _error_size(mixer.error_sizes[N_RANGES], abs(gap - said[0]) * unit) / unit + 1e-6
    for member in range(N_MEMBERS):
        loss = min(abs(gap - said[member * N_CANDIDATES]) / size, 8) * _AMOUNT_SHARPNESS
        mixer.losses[ages, member] = mixer.losses[ages, member] * (1 - _BLEND_FADE) + loss * weight + 1e-9
    for member in range(POOL):
        which, inverse = stacker(member, ages), 1 / (size if member >= STEADY else settled_size)
        _stack(mixer.weights[which], features, 1, True, work)
        error = (gap - work[0]) * inverse
        for first in range(0, N_VIEWS, LANES):
            store(u, first, load(features, first) * inverse)
        curvature = weight / max(
            abs(error), _AMOUNT_CORE
        )  # Reweighted squares that follow the absolute error.
        kalman_step(mixer, priors, which, u, error * curvature, curvature)
    rewards = load(features, 0) * (np.sign(gap - said[POOL * N_CANDIDATES]) * 0.3 / size)
    _reward_pool(mixer, ages, 0.0 - greater(0.0 - greater(rewards, -8.0), -8.0))
    return min(0.15 * abs(gap - said[0]) / settled_size, 1)
