"""Weigh any number of outputs, by what each was worth when its row arrived.

The stacker is linear, with weights that all classes share, and learns by Kalman steps. Its answer is
blended with the first expert's own by their past losses, so it is never much worse than that one.
Further lines of weights each leave one expert out, which measures what that expert earns.
"""

from typing import NamedTuple

import numpy as np

from wych.core.buffer import MEDIAN, PREDICTION, StreamArrays
from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.models.default.cache import AWAKE, CANDIDATES, N_CANDIDATES, N_MEMBERS, OUTPUTS, SAID
from wych.models.default.targets import CENTRE, HIGHEST, LOWEST, UNIT, scaled_weight

MAIN, FOR_MEDIAN, WITHOUT = range(3)  # lines of weights; expert e is left out of line WITHOUT + e
ALONE = 1  # the blend's member besides MAIN
BIAS = 0  # the first output: the logarithm of a class's share so far, or 1 for amounts

# Places in `Stacker.status`.
(
    AWAKE_NOW,
    FROM_ROW,
    N_SEEN,
    RECENT_LOSS,
    USUAL_LOSS,
    SQUARED_ERROR,
    ABSOLUTE_ERROR,
    AIMS_AT_MEDIAN,
    INDEPENDENCE,
) = range(N_STATUS := 9)
# Columns of `Stacker.earnings`, which are sums.
COUNT, LOSS, GAIN, SQUARED_GAIN = range(4)

_DRIFT = 3e-6  # the share of its prior variance that a weight regains at each step
_REACH = 12.0  # of a class's score below the best
_LEAST_DOUBT = 0.05  # below which only a sample of the right answers is learned from
_SURE_LABELS = 65_536  # over which that rises to 1, as the weights settle
_OUTLIER_CURVE = 0.3  # It limits the step from a sure and wrong answer.
_BLEND_RATE = 0.05
_BLEND_FADE = 0.0001
_RUN_RATE, _RUN_DISCOUNT = 0.02, 2.0
_BLEND_REACH = 6.0
_MEDIAN_CORE = 0.1


class Stacker(NamedTuple):
    weights: Floats  # (WITHOUT + n_experts, n_outputs)
    covariances: Floats  # (WITHOUT + n_experts, n_outputs, n_outputs)
    regret: Floats  # (2,) how far the first expert's own loss is above the main line's: in all, and of late
    earnings: Floats  # (n_experts, 4)
    class_counts: Floats  # (at least n_classes,)
    status: Floats
    owners: Ints  # (n_outputs,) the bit of each output's expert, and 0 for the bias
    variances: Floats  # (n_outputs,) prior
    target_scale: Floats
    outputs: Singles  # (n_outputs, BATCH_ROWS, at least n_classes) what the experts have just said
    work: Floats  # (N_MEMBERS + 2, at least n_classes and n_outputs)


@kernel()
def kalman_step(
    weights: Floats, covariance: Floats, u: Floats, gains: Floats, pull: float, curvature: float
) -> None:
    """Take a Newton step on a loss with gradient `-pull * u` and Hessian `curvature * u u'`."""
    spread = 0.0
    for row in range(len(weights)):
        gain = 0.0
        for column in range(len(weights) if covariance[row, row] else 0):  # Most outputs are asleep.
            gain += covariance[row, column] * u[column]
        gains[row], spread = gain, spread + gain * u[row]
    damping = 1 / (1 + curvature * max(spread, 0.0))
    for row in range(len(weights)):
        gain = gains[row]
        weights[row] += gain * (pull * damping)
        for column in range(len(weights) if gain else 0):
            covariance[row, column] -= gain * gains[column] * (curvature * damping)


@kernel()
def _step(stacker: Stacker, line: int, pull: float, curvature: float, weight: float) -> None:
    covariance, share = stacker.covariances[line], stacker.status[INDEPENDENCE] * weight
    pull, curvature = pull * share, curvature * share
    kalman_step(stacker.weights[line], covariance, stacker.work[-1], stacker.work[-2], pull, curvature)
    for output in range(len(covariance)):  # An output that a line does not see has no variance.
        if 0 < covariance[output, output] < stacker.variances[output]:
            covariance[output, output] += stacker.variances[output] * _DRIFT * weight


@kernel()
def _softmax(scores: Floats, n_scores: int) -> None:
    top, total = scores[0], 0.0
    for at in range(1, n_scores):
        top = max(top, scores[at])
    for at in range(n_scores):
        scores[at] = np.exp(np.float32(scores[at] - top)) if scores[at] < top else 1.0
        total += scores[at]
    for at in range(n_scores):
        scores[at] /= total


@kernel()
def share_alone(regret: Floats, status: Floats) -> float:
    """The share of the blend that the first expert has on its own."""
    return 1 / (1 + np.exp(regret[0])) if int(status[AWAKE_NOW]) & 1 else 0.0


@kernel()
def _answer_classes(stacker: Stacker, at: int, n_classes: int, answer: Floats, cache: Singles) -> None:
    outputs, said, awake = stacker.outputs[:, at], stacker.work, int(stacker.status[AWAKE_NOW])
    for line in range(n_classes):
        outputs[BIAS, line] = np.log(np.float32(stacker.class_counts[line] + 1))
        said[MAIN, line] = 0
        said[ALONE, line] = answer[line] if awake & 1 else 0
        outputs[1, line] = np.log(np.float32(said[ALONE, line] + 1e-9)) if awake & 1 else 0
    for output in range(len(outputs)):
        if output != BIAS and not awake & stacker.owners[output]:
            continue
        top = np.float32(-np.inf)
        for line in range(n_classes):
            top = max(top, outputs[output, line])
        for line in range(n_classes):
            score = outputs[output, line] - top
            outputs[output, line] = score = score if score > -_REACH else -_REACH
            said[MAIN, line] += stacker.weights[MAIN, output] * score
    _softmax(said[MAIN], n_classes)
    alone, merits = share_alone(stacker.regret, stacker.status), said[-1]
    for line in range(n_classes):
        answer[line] = said[MAIN, line] + alone * (said[ALONE, line] - said[MAIN, line])
        merits[line] = said[MAIN, line] + said[ALONE, line]
    for output in range(1, len(outputs) if n_classes > N_CANDIDATES else 0):
        for line in range(n_classes if awake & stacker.owners[output] else 0):
            merits[line] += 0.1 / (1 - outputs[output, line]) ** 2  # A class that any expert favours counts.
    for place in range(N_CANDIDATES):
        best = place if place < n_classes else -1
        if n_classes > N_CANDIDATES:
            for line in range(n_classes):
                best = line if merits[line] > merits[best] else best
            merits[best] = -1
        cache[CANDIDATES + place] = best
        for member in range(N_MEMBERS):
            cache[SAID + member * N_CANDIDATES + place] = said[member, best] if best >= 0 else 0
        for output in range(len(outputs)):
            is_said = best >= 0 and (output == BIAS or awake & stacker.owners[output])
            cache[OUTPUTS + output * N_CANDIDATES + place] = outputs[output, best] if is_said else 0


@kernel()
def _score(stacker: Stacker, line: int, cache: Singles, place: int) -> float:
    score = 0.0
    for output in range(stacker.weights.shape[1]):
        score += stacker.weights[line, output] * cache[OUTPUTS + output * N_CANDIDATES + place]
    return score


@kernel()
def _answer_amount(stacker: Stacker, at: int, answer: Floats, cache: Singles) -> None:
    outputs, scale, status = stacker.outputs[:, at], stacker.target_scale, stacker.status
    awake, own_median = int(status[AWAKE_NOW]), answer[MEDIAN]
    outputs[BIAS, 0], outputs[1, 0] = 1, min(max((own_median - scale[CENTRE]) / scale[UNIT], -1e6), 1e6)
    for place in range(CANDIDATES, len(cache)):
        cache[place] = 0
    for output in range(len(outputs)):
        if (output == BIAS or awake & stacker.owners[output]) and abs(outputs[output, 0]) <= 1e6:
            cache[OUTPUTS + output * N_CANDIDATES] = outputs[output, 0]
    alone = min(max((answer[PREDICTION] - scale[CENTRE]) / scale[UNIT], -1e6), 1e6) if awake & 1 else 0.0
    cache[SAID], cache[SAID + ALONE * N_CANDIDATES] = _score(stacker, MAIN, cache, 0), alone
    share, median = share_alone(stacker.regret, stacker.status), _score(stacker, FOR_MEDIAN, cache, 0)
    blend = cache[SAID] + share * (alone - cache[SAID])
    median = blend if status[AIMS_AT_MEDIAN] else median + share * (outputs[1, 0] - median if share else 0)
    for column, scaled in ((PREDICTION, blend), (MEDIAN, median)):
        answer[column] = min(max(scale[CENTRE] + scale[UNIT] * scaled, -1e308), 1e308)


@kernel()
def _charge(stacker: Stacker, excess: float, weight: float) -> None:
    """Note how much more the first expert lost on a row than the main line did, as they answered then."""
    if int(stacker.status[AWAKE_NOW]) & 1:
        # A run of wins is nearer to one event than to many. A run of losses counts in full, for safety.
        stacker.regret[1] += (excess + 1e-9 - stacker.regret[1]) * _RUN_RATE
        excess /= 1 + _RUN_DISCOUNT * max(stacker.regret[1], 0) * (excess > 0)
        regret = stacker.regret[0] * (1 - _BLEND_FADE) + _BLEND_RATE * weight * excess
        stacker.regret[0] = min(max(regret, -_BLEND_REACH), _BLEND_REACH)


@kernel()
def _account(stacker: Stacker, line: int, loss: float, own_loss: float, weight: float) -> None:
    """Note the loss of a line that leaves an expert out, beside the main line's `own_loss`."""
    earnings, gain = stacker.earnings[line - WITHOUT], (loss - own_loss) * weight
    earnings[LOSS] += own_loss * weight
    earnings[GAIN] += gain
    earnings[SQUARED_GAIN] += gain * gain


@kernel()
def _takes_part(stacker: Stacker, line: int) -> bool:
    awake = int(stacker.status[AWAKE_NOW])
    return line < WITHOUT or (awake >> (line - WITHOUT) & 1 == 1 and awake != 1 << (line - WITHOUT))


@kernel()
def _learn_class(
    stacker: Stacker, cache: Singles, n_classes: int, label: float, weight: float, draw: float
) -> float:
    """Learn from a label, and return the main line's loss."""
    said, u, true, n_found = stacker.work[0], stacker.work[-1], -1, 0
    while n_found < N_CANDIDATES and cache[CANDIDATES + n_found] >= 0:
        true, n_found = n_found if cache[CANDIDATES + n_found] == label else true, n_found + 1
    for member in range(N_MEMBERS):
        rest = np.float32(1)
        for place in range(n_found):
            rest -= cache[SAID + member * N_CANDIDATES + place]
        # A class that was not weighed had its share of the rest.
        chance = (
            cache[SAID + member * N_CANDIDATES + true] if true >= 0 else rest / max(n_classes - n_found, 1)
        )
        said[member] = -np.log(max(chance, 0) + 1e-3)
    _charge(stacker, said[ALONE] - said[MAIN], weight)
    if true < 0 or n_found < 2:
        return said[MAIN]
    # A sure and right answer teaches little, so only some are learned from, and count for the others.
    loss, least = said[MAIN], cache[SAID + true]
    bar = min(max(_LEAST_DOUBT, stacker.status[N_SEEN] / _SURE_LABELS), 1.0)
    chance = min(max((1 - least) / bar, 0.02), 1.0)
    own_loss, weight = 0.0, weight / chance
    for line in range(len(stacker.weights) if draw < chance else 0):
        if line == FOR_MEDIAN or not _takes_part(stacker, line):
            continue
        for place in range(n_found):
            said[place] = _score(stacker, line, cache, place)
        _softmax(said, n_found)
        doubt = 1 - said[true] + 1e-12
        for output in range(stacker.weights.shape[1]):  # The true class, against the mean of its rivals.
            scores, rivals = cache[OUTPUTS + output * N_CANDIDATES :], 0.0
            for place in range(n_found if stacker.covariances[line, output, output] else 0):
                rivals += (scores[true] - scores[place]) * said[place]
            u[output] = rivals / doubt
        if line == MAIN:
            own_loss = doubt * doubt
        elif line >= WITHOUT:
            _account(stacker, line, doubt * doubt, own_loss, weight)
        _step(stacker, line, doubt, doubt * max(1 - doubt, _OUTLIER_CURVE * doubt), weight)
    return loss


@kernel()
def _learn_amount(stacker: Stacker, cache: Singles, target: float, weight: float) -> float:
    """Learn from a scaled amount, and return the main line's error against its usual, within a bound."""
    status, losses, by_median = stacker.status, stacker.work[0], stacker.status[AIMS_AT_MEDIAN] > 0
    # A wild amount counts as less than it is, but a leap that either member follows counts in full.
    main, span = cache[SAID], stacker.target_scale[HIGHEST] - stacker.target_scale[LOWEST]
    alone = cache[SAID + ALONE * N_CANDIDATES]
    target = min(max(target, min(main, alone) - span / 2), max(main, alone) + span / 2)
    error, rate = abs(target - cache[SAID]), max(1 / status[N_SEEN], 0.0002)
    status[SQUARED_ERROR] += rate * (error * error + 1e-12 - status[SQUARED_ERROR])
    status[ABSOLUTE_ERROR] += rate * (error + 1e-6 - status[ABSOLUTE_ERROR])
    variance, size = status[SQUARED_ERROR], status[ABSOLUTE_ERROR]
    for member in range(N_MEMBERS):
        miss = abs(target - cache[SAID + member * N_CANDIDATES])
        losses[member] = miss / size if by_median else miss * miss / (2 * variance)
    _charge(stacker, losses[ALONE] - losses[MAIN], weight)
    for output in range(stacker.weights.shape[1]):
        stacker.work[-1, output] = cache[OUTPUTS + output * N_CANDIDATES]
    own_loss = 0.0
    for line in range(len(stacker.weights)):
        if not _takes_part(stacker, line) or (by_median and line == FOR_MEDIAN):
            continue
        miss = target - _score(stacker, line, cache, 0)
        loss = abs(miss) if by_median else miss * miss
        if line == MAIN:
            own_loss = loss
        elif line >= WITHOUT:
            _account(stacker, line, loss, own_loss, weight)
        # Squares follow the absolute error when they are weighted by its inverse.
        noise = size * max(abs(miss), _MEDIAN_CORE * size) if by_median or line == FOR_MEDIAN else variance
        _step(stacker, line, miss / noise, 1 / noise, weight)
    return min(error / size, 3.0)


@kernel()
def process_stacker(
    pinned: Pinned[Stacker], buffer: Pinned[StreamArrays], n_classes: int, start: int, stop: int
) -> None:
    """Answer the rows that arrive, from `outputs` and the first expert's answers, and learn the labels."""
    stacker, (records, pending) = pinned.state, buffer.state
    status, scale = stacker.status, stacker.target_scale
    awake = int(status[AWAKE_NOW])
    for record in range(start, stop):
        slot, target = records.slot[record], records.target[record]
        cache = pending.cache[slot]
        if np.isnan(target):
            cache[AWAKE] = awake
            if n_classes:
                _answer_classes(stacker, record - start, n_classes, pending.answers[slot], cache)
            else:
                _answer_amount(stacker, record - start, pending.answers[slot], cache)
            continue
        weight = np.float64(scaled_weight(scale, records.weight[record]))
        if n_classes:
            stacker.class_counts[int(target)] += weight
        if int(cache[AWAKE]) & awake != awake or records.row[record] < status[FROM_ROW]:
            continue
        status[N_SEEN] += 1
        for expert in range(len(stacker.earnings)):
            stacker.earnings[expert, COUNT] += awake >> expert & 1
        if n_classes:
            loss = _learn_class(
                stacker, cache, n_classes, target, weight, status[N_SEEN] * 0.6180339887498949 % 1
            )
        else:
            loss = _learn_amount(stacker, cache, (target - scale[CENTRE]) / scale[UNIT], weight)
        status[RECENT_LOSS] += (loss - status[RECENT_LOSS]) * max(1 / status[N_SEEN], 1 / 256)
        status[USUAL_LOSS] += (loss - status[USUAL_LOSS]) * max(1 / status[N_SEEN], 1 / 16_384)
