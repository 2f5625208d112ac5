"""The test behind every drift alarm: has the mean of the newest values left that of the ones before?

Each feature gives three channels of values from 0 to 1. After each block of rows, windows of many
lengths are compared with all that came before them, by a quasi-binomial likelihood ratio. It is exact
for errors of 0 or 1, and its dispersion, measured on the channel's own past at each length, allows for
autocorrelation and cycles.
"""

from typing import Any, NamedTuple

import numpy as np

from wych.kernels.hashing import mix
from wych.kernels.jit import Bools, Floats, Ints, kernel

LEVEL, SPREAD, OFF_SCALE = range(3)  # The last counts values that are missing or far out.
N_CHANNELS = 3

RECENT = 64  # rows that the sample keeps in full
OLDER = 256  # rows that it keeps at one in STRIDE
STRIDE = 16

# Places in `Series.clock`.
COUNT, DUE, ALARMED, BEST_CHANNEL, BEST_FEATURE, BEST_WINDOW = range(6)

_FAR = 2.5  # reaches from the centre, at which SPREAD is 1
_DOUBT = 20  # degrees of freedom, at which a measured dispersion is doubled for safety
_MEMORY = 1 - 1 / 1024  # per window, of the evidence on dispersion


class Tuning(NamedTuple):
    block: Ints  # (1,) rows
    windows: Ints  # (n_windows,) in blocks, ascending
    levels: Ints  # (n_windows,) for each window, the log2 of its length, rounded up
    thresholds: Floats  # (channels, 2) for a fall and for a rise, in nats, in a window of one row
    least_shift: Floats  # (1,) of a channel's mean
    rises_only: Bools  # (1,) whether falls are left out of the dispersion, as a learning curve's must be
    warm_up: Ints  # (1,) rows before the first test


class Ruler(NamedTuple):
    """How each feature's values map to channels."""

    categorical: Bools
    low: Floats  # where LEVEL is 0
    high: Floats  # where it is 1
    centre: Floats  # where SPREAD is 0: the median, or the commonest category
    reach: Floats  # from there to the farther of `low` and `high`


class Dispersion(NamedTuple):
    """How much windows of 1, 2, 4, ... blocks have varied. Each is (levels, channels, features)."""

    observed: Floats  # the sum of their squared deviations
    expected: Floats  # what independent values of 0 or 1 would have given
    n_windows: Floats
    # (2, ...) the estimate in use, and the next. It lags so that a change cannot excuse itself.
    factor: Floats
    freedom: Floats  # (2, ...) its degrees of freedom; 0 where there is none yet


class Sample(NamedTuple):
    """Raw rows: a ring of the RECENT ones, then a ring of OLDER ones."""

    values: Floats
    rows: Ints  # -1 where empty


class Series(NamedTuple):
    tuning: Tuning
    ruler: Ruler
    dispersion: Dispersion
    sample: Sample
    total: Floats  # (channels, features) summed over all rows
    totals: Floats  # (ring, channels, features) the same at the end of each recent block
    first_rows: Ints  # (ring,) of each recent block
    ignored: Bools  # (features,)
    start: Ints  # (features,) the block at which the reference begins
    base: Floats  # (channels, features) the total there
    margins: Floats  # (features,) nats past the threshold in the latest test
    clock: Ints


@kernel(inline=True)
def _divergence(share: float, pooled: float) -> float:
    """Kullback and Leibler's, between two coins."""
    heads = share * np.log(share / pooled) if share > 0 else 0.0
    return heads + ((1 - share) * np.log((1 - share) / (1 - pooled)) if share < 1 else 0.0)


@kernel()
def test(pinned: Any, slack: float) -> float:
    """Fill in the margins above `-slack`, note in the clock whose is largest, and return it.

    With no slack, this is the routine test, which tries long windows less often.
    """
    series = pinned.state
    tuning, base, clock = series.tuning, series.base, series.clock
    block, best = tuning.block[0], -slack
    now = clock[COUNT] // block
    total = series.totals[now % len(series.totals)]
    for feature in range(len(series.margins)):
        series.margins[feature] = -slack
    for index in range(len(tuning.windows)):
        window, level = tuning.windows[index], tuning.levels[index]
        if 2 * window > now:
            break
        if slack == 0 and now % max(window >> 4, 1):
            continue
        then, inside = series.totals[(now - window) % len(series.totals)], window * block
        factors, freedoms = series.dispersion.factor[0, level], series.dispersion.freedom[0, level]
        allowance = np.log(inside)  # Long windows get fewer chances to pass by luck.
        for channel in range(N_CHANNELS):
            lowest = min(tuning.thresholds[channel, 0], tuning.thresholds[channel, 1]) - allowance - slack
            for feature in range(total.shape[1]):
                before = (now - window - series.start[feature]) * block
                new = total[channel, feature] - then[channel, feature]
                old = then[channel, feature] - base[channel, feature]
                # Pearson's statistic bounds the likelihood ratio, and needs no logarithm.
                gap, both, factor = new * before - old * inside, new + old, factors[channel, feature]
                variance = both * (inside + before - both) * inside * before * factor
                if gap * gap * (inside + before) <= lowest * variance or before < inside:
                    continue
                freedom, pooled = freedoms[channel, feature], both / (inside + before)
                if freedom == 0 or abs(gap) < tuning.least_shift[0] * inside * before:
                    continue
                ratio = inside * _divergence(new / inside, pooled) + before * _divergence(
                    old / before, pooled
                )
                ratio /= factor * (1 + _DOUBT / freedom)
                margin = ratio + allowance - tuning.thresholds[channel, int(gap > 0)]
                series.margins[feature] = max(series.margins[feature], margin)
                if margin > best:
                    best = margin
                    clock[BEST_CHANNEL], clock[BEST_FEATURE], clock[BEST_WINDOW] = channel, feature, window
    return best


@kernel()
def _estimate(dispersion: Dispersion, top: int, channel: int, feature: int) -> None:
    """Estimate the dispersion of windows of 2**top blocks, from the shortest up.

    Each doubling multiplies it by 1 + the correlation between neighbouring windows. Long windows
    are few, so that correlation is taken to die away as an autoregression's does, unless they
    clearly say otherwise.
    """
    at = (0, channel, feature)
    factor = shortest = (dispersion.observed[at] + 1) / (dispersion.expected[at] + 1)
    freedom, correlation = dispersion.n_windows[at], 0.0
    for level in range(1, len(dispersion.observed)):
        if level == top + 1:
            dispersion.factor[1, top, channel, feature] = factor
        at = (level, channel, feature)
        count, expected = dispersion.n_windows[at], dispersion.expected[at]
        correlation *= correlation**0.6 if correlation > 0 else 0.0
        if count >= 1 and expected > 0:
            surprise = dispersion.observed[at] / (expected * factor) - 1 - correlation
            noise = 1.5 * np.sqrt((level + 1) / (2 * count) + 1 / expected)
            if abs(surprise) > noise:
                correlation = min(max(correlation + surprise - np.sign(surprise) * noise / 2, 0.0), 1.0)
        factor *= 1 + correlation
    if top == len(dispersion.observed) - 1:
        dispersion.factor[1, top, channel, feature] = factor
    dispersion.freedom[1, top, channel, feature] = freedom / (2 * factor / shortest - 1)


@kernel()
def _calibrate(pinned: Any, now: int) -> None:
    """Add each window that ends here to the evidence on dispersion."""
    series = pinned.state
    dispersion, total, block = series.dispersion, series.total, series.tuning.block[0]
    for level in range(len(dispersion.observed)):
        window = 1 << level
        if now % window:
            break
        then, inside = series.totals[(now - window) % len(series.totals)], window * block
        for channel in range(N_CHANNELS):
            for feature in range(total.shape[1]):
                at = (level, channel, feature)
                before = (now - window - series.start[feature]) * block
                if before >= inside:
                    new = total[channel, feature] - then[channel, feature]
                    old = then[channel, feature] - series.base[channel, feature]
                    pooled = min((new + old) / (inside + before), 1.0)
                    gap = new - old * inside / before
                    square = gap * gap * before / (inside + before)
                    square *= 2 * (gap > 0) if level and series.tuning.rises_only[0] else 1
                    dispersion.observed[at] = _MEMORY * dispersion.observed[at] + square
                    dispersion.expected[at] = _MEMORY * dispersion.expected[at] + inside * pooled * (
                        1 - pooled
                    )
                    dispersion.n_windows[at] = _MEMORY * dispersion.n_windows[at] + 1
                used, coming = (0, level, channel, feature), (1, level, channel, feature)
                dispersion.factor[used] = dispersion.factor[coming]
                dispersion.freedom[used] = dispersion.freedom[coming]
                _estimate(dispersion, level, channel, feature)


@kernel()
def push(pinned: Any, values: Floats, row: int) -> bool:
    """Take one row. Return whether the owner must act: an alarm has begun, or a review is due."""
    series = pinned.state
    ruler, sample, total, clock = series.ruler, series.sample, series.total, series.clock
    count, block, n_features = clock[COUNT], series.tuning.block[0], total.shape[1]
    for feature in range(n_features):
        value = sample.values[count % RECENT, feature] = values[feature]
        level = (value - ruler.low[feature]) / (ruler.high[feature] - ruler.low[feature])
        spread = ((value - ruler.centre[feature]) / (_FAR * ruler.reach[feature])) ** 2
        if ruler.categorical[feature]:  # Is it the commonest? And any bits of its hash give it a place.
            level, spread = spread, value * 2.0**-24 - np.floor(value * 2.0**-24)
        # NaN, from a missing value or from 0 / 0 in a constant, counts as 0.
        total[LEVEL, feature] += min(level, 1.0) if level > 0 else 0.0
        total[SPREAD, feature] += min(spread, 1.0) if spread > 0 else 0.0
        total[OFF_SCALE, feature] += np.isnan(value) | ((spread > 2) & (ruler.reach[feature] > 0))
    sample.rows[count % RECENT] = row
    if count % STRIDE == mix(count // STRIDE, 0) % STRIDE:  # at a random phase, so that no cycle aliases
        kept = RECENT + count // STRIDE % OLDER
        sample.rows[kept] = row
        for feature in range(n_features):
            sample.values[kept, feature] = values[feature]
    if count % block == 0:
        series.first_rows[count // block % len(series.first_rows)] = row
    clock[COUNT] = count = count + 1
    if count % block:
        return False
    now = count // block
    ended = series.totals[now % len(series.totals)]
    for channel in range(N_CHANNELS):
        for feature in range(n_features):
            ended[channel, feature] = total[channel, feature]
    if not clock[ALARMED]:
        if count >= series.tuning.warm_up[0] and test(pinned, 0.0) > 0:
            clock[ALARMED] = 1
            return True
        _calibrate(pinned, now)
    return count >= clock[DUE]
