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
from wych.kernels.simd import copy

LEVEL, SPREAD, OFF_SCALE = range(3)  # The last counts values that are missing or far out.
N_CHANNELS = 3

RECENT = 64  # rows that the sample keeps in full; a multiple of every block
OLDER = 256  # rows that it keeps at one in STRIDE
STRIDE = 16

# Places in `Series.clock`.
COUNT, DUE, ALARMED, BEST_CHANNEL, BEST_FEATURE, BEST_WINDOW = range(6)
# Places in `Tuning.settings`.
BLOCK, WARM_UP, RISES_ONLY = range(3)

_FAR = 2.5  # reaches from the centre, at which SPREAD is 1
_DOUBT = 20  # degrees of freedom, at which a measured dispersion is doubled for safety
_LEAST_FREEDOM, _FIRST_TURN = 5, 6000  # A series with less has no test for up to so many rows.
_MEMORY = 1 - 1 / 1024  # per window, of the evidence on dispersion


class Tuning(NamedTuple):
    """A `Pace`, as the kernels read it."""

    settings: Ints
    least_shift: Floats  # (1,)
    windows: Ints  # (n_windows,) in blocks, ascending
    levels: Ints  # (n_windows,) the log2 of each, rounded up
    thresholds: Floats  # (n_windows, channels, 2) for a fall and for a rise


class Ruler(NamedTuple):
    """How each feature's values map to channels."""

    low: Floats  # where LEVEL is 0
    high: Floats  # where it is 1
    centre: Floats  # where SPREAD is 0: the median, or the commonest category
    reach: Floats  # from there to the farther of `low` and `high`


class Evidence(NamedTuple):
    """How much windows of 1, 2, 4, ... blocks have varied. Each is (levels, channels, features)."""

    observed: Floats  # the sum of their squared deviations
    expected: Floats  # what independent values of 0 or 1 would have given
    n_windows: Floats


class Sample(NamedTuple):
    """Raw rows: a ring of the RECENT ones, then a ring of OLDER ones."""

    values: Floats
    rows: Ints  # -1 where empty


class Series(NamedTuple):
    tuning: Tuning
    ruler: Ruler
    evidence: Evidence
    sample: Sample
    categorical: Bools  # (features,)
    ignored: Bools  # (features,)
    # (2, levels, channels, features) the estimate in use and the next; infinite where there is none.
    # It lags by a window, so that a change cannot excuse itself.
    dispersion: Floats
    totals: Floats  # (ring, channels, features) the sums over all rows, at the end of each recent block
    first_rows: Ints  # (ring,) of each recent block
    start: Ints  # (features,) the block at which the reference begins
    base: Floats  # (channels, features) the totals there
    margins: Floats  # (features,) nats past the threshold in the latest test
    clock: Ints


@kernel(reorder=True)
def _measure(pinned: Any, now: int) -> None:
    """Add the block that has just ended to the totals."""
    series = pinned.state
    ruler, values, block = series.ruler, series.sample.values, series.tuning.settings[BLOCK]
    head, first = now % len(series.totals), (now - 1) * block % RECENT
    series.first_rows[head - 1] = series.sample.rows[first]
    totals = series.totals[head]
    levels, spreads, off_scale = totals[LEVEL], totals[SPREAD], totals[OFF_SCALE]
    for channel in range(N_CHANNELS):
        copy(series.totals[head - 1, channel], totals[channel])
    for row in range(first, first + block):
        cells = values[row]
        for feature in range(len(cells)):
            value, low, reach = cells[feature], ruler.low[feature], ruler.reach[feature]
            level = (value - low) / (ruler.high[feature] - low)
            spread = ((value - ruler.centre[feature]) / (_FAR * reach)) ** 2
            off_scale[feature] += (value != value) | ((spread > 2.0) & (reach > 0))
            # Of a category: is it another than the commonest? Its hash is its place.
            place, is_category = value * 2.0**-24 - np.floor(value * 2.0**-24), series.categorical[feature]
            level, spread = spread if is_category else level, place if is_category else spread
            # NaN, from a missing value or from 0 / 0 in a constant, counts as 0.
            levels[feature] += min(level, 1.0) if level > 0 else 0.0
            spreads[feature] += min(spread, 1.0) if spread > 0 else 0.0


@kernel()
def _divergence(share: float, pooled: float) -> float:
    """Kullback and Leibler's, between two coins."""
    heads = share * np.log(share / pooled) if share > 0 else 0.0
    return heads + ((1 - share) * np.log((1 - share) / (1 - pooled)) if share < 1 else 0.0)


@kernel()
def _may_pass(new: float, inside: float, old: float, before: float, bar: float) -> bool:
    """Try Pearson's statistic, which bounds the likelihood ratio and needs no logarithm."""
    gap, both, n_rows = new * before - old * inside, new + old, inside + before
    return (gap * gap * n_rows > bar * both * (n_rows - both) * inside * before) & (before >= inside)


@kernel()
def test(pinned: Any, slack: float) -> float:
    """Fill in the margins above `-slack`, note in the clock whose is largest, and return it.

    With no slack, this is the routine test, which tries long windows less often.
    """
    series = pinned.state
    tuning, totals, base, start, clock = series.tuning, series.totals, series.base, series.start, series.clock
    block, best, n_features = tuning.settings[BLOCK], -slack, len(start)
    now = clock[COUNT] // block
    head = now % len(totals)
    for feature in range(n_features):
        series.margins[feature] = -slack
    for index, window in enumerate(tuning.windows):
        level, inside = tuning.levels[index], float(window * block)
        if 2 * window > now or (slack == 0 and now & ((1 << level) - 1) >> 4):
            break
        for channel in range(N_CHANNELS):
            total, then, first = totals[head, channel], totals[head - window, channel], base[channel]
            thresholds, dispersion = tuning.thresholds[index, channel], series.dispersion[0, level, channel]
            lowest, any_may = min(thresholds[0], thresholds[1]) - slack, False
            for at in range(n_features):  # This pass is vectorised, and nearly always the only one.
                before = float((now - window - start[at]) * block)
                any_may |= _may_pass(
                    total[at] - then[at], inside, then[at] - first[at], before, lowest * dispersion[at]
                )
            for at in range(n_features if any_may else 0):
                new, old, before = (
                    total[at] - then[at],
                    then[at] - first[at],
                    float((now - window - start[at]) * block),
                )
                shift, pooled = new / inside - old / before, (new + old) / (inside + before)
                if abs(shift) > tuning.least_shift[0] and _may_pass(
                    new, inside, old, before, lowest * dispersion[at]
                ):
                    ratio = inside * _divergence(new / inside, pooled) + before * _divergence(
                        old / before, pooled
                    )
                    margin = ratio / dispersion[at] - thresholds[int(shift > 0)]
                    series.margins[at] = max(series.margins[at], margin)
                    if margin > best:
                        best = margin
                        clock[BEST_CHANNEL], clock[BEST_FEATURE], clock[BEST_WINDOW] = channel, at, window
    return best


@kernel()
def _estimate(pinned: Any, n_levels: int, channel: int, feature: int) -> float:
    """Renew the dispersion of the shortest `n_levels` lengths of window. Give its degrees of freedom.

    Each doubling multiplies it by 1 + the correlation between neighbouring windows. Long windows
    are few, so that correlation is taken to die away as an autoregression's does, unless they
    clearly say otherwise.
    """
    evidence, dispersion = pinned.state.evidence, pinned.state.dispersion[:, :, channel, feature]
    at = (0, channel, feature)
    low, high = pinned.state.ruler.low[feature], pinned.state.ruler.high[feature]
    # Values of 0 or 1 vary at least as coins do. A few rare ones may seem not to, and one more would alarm.
    is_coin = channel == LEVEL and (low == high or (low == 0 and high == 1))
    factor = shortest = max((evidence.observed[at] + 1) / (evidence.expected[at] + 1), 1.0 * is_coin)
    n_blocks, correlation = evidence.n_windows[at], 0.0
    for level in range(len(evidence.observed)):
        at = (level, channel, feature)
        count, expected = evidence.n_windows[at], evidence.expected[at]
        correlation *= correlation**0.6 if correlation > 0.02 else 0.0
        if level and count >= 1 and expected > 0:
            surprise = evidence.observed[at] / (expected * factor) - 1 - correlation
            noise = 1.5 * np.sqrt((level + 1) / (2 * count) + 1 / expected)
            if abs(surprise) > noise:
                correlation = min(max(correlation + surprise - np.copysign(noise / 2, surprise), 0.0), 1.0)
        factor *= 1 + correlation
        if level < n_levels:
            dispersion[0, level], dispersion[1, level] = dispersion[1, level], factor
    freedom = n_blocks / (2 * factor / shortest - 1)  # The slower the series, the less its past has told.
    for level in range(n_levels):
        dispersion[1, level] *= 1 + _DOUBT / freedom
    return freedom


@kernel()
def _calibrate(pinned: Any, now: int) -> None:
    """Add each window that ends here to the evidence, and at times renew the dispersion."""
    series = pinned.state
    evidence, totals, block = series.evidence, series.totals, series.tuning.settings[BLOCK]
    head, n_features, level = now % len(totals), len(series.start), 0
    while level < len(evidence.observed) and now & (1 << level) - 1 == 0:
        window, inside = 1 << level, float(block << level)
        rise, fall = (2.0, 0.0) if level and series.tuning.settings[RISES_ONLY] else (1.0, 1.0)
        for feature in range(n_features):
            before = float((now - window - series.start[feature]) * block)
            share = inside / (inside + before)
            for channel in range(N_CHANNELS if before >= inside else 0):
                at, total = (level, channel, feature), totals[head, channel, feature]
                due = min((total - series.base[channel, feature]) * share, inside)
                gap = total - totals[head - window, channel, feature] - due
                square = gap * gap * (rise if gap > 0 else fall) / (1 - share)
                evidence.observed[at] = _MEMORY * evidence.observed[at] + square
                evidence.expected[at] = _MEMORY * evidence.expected[at] + due * (1 - due / inside)
                evidence.n_windows[at] = _MEMORY * evidence.n_windows[at] + 1
        level += 1
    if level > 3 or now < 8 << level:  # every 8 blocks, and more often at first
        for feature in range(n_features):
            is_slow = False
            for channel in range(N_CHANNELS):
                is_slow |= _estimate(pinned, level, channel, feature) < _LEAST_FREEDOM and channel == LEVEL
                # What looks like a drift so early may be the first turn of a long cycle.
                for length in range(level if is_slow and now * block < _FIRST_TURN else 0):
                    series.dispersion[0, length, channel, feature] = np.inf


@kernel()
def _end_block(pinned: Any) -> bool:
    clock, settings = pinned.state.clock, pinned.state.tuning.settings
    now = clock[COUNT] // settings[BLOCK]
    _measure(pinned, now)
    if not clock[ALARMED]:
        if clock[COUNT] >= settings[WARM_UP] and test(pinned, 0.0) > 0:
            clock[ALARMED] = 1
            return True
        _calibrate(pinned, now)
    return clock[COUNT] >= clock[DUE]


@kernel()
def push(pinned: Any, values: Floats, row: int) -> bool:
    """Take one row. Return whether the owner must act: an alarm has begun, or a review is due."""
    sample, clock = pinned.state.sample, pinned.state.clock
    count = clock[COUNT]
    place = count % RECENT
    # The older rows are taken at a random phase, so that they cannot keep step with a cycle.
    for _ in range(1 + (count % STRIDE == mix(count // STRIDE, 0) % STRIDE)):
        sample.rows[place] = row
        for feature in range(sample.values.shape[1]):
            sample.values[place, feature] = values[feature]
        place = RECENT + count // STRIDE % OLDER
    clock[COUNT] += 1
    return clock[COUNT] & pinned.state.tuning.settings[BLOCK] - 1 == 0 and _end_block(pinned)
