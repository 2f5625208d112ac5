"""The quick test for one series: has the mean of the newest values left that of the ones before?

The series gives three channels of values from 0 to 1. After each block, windows of many lengths are
compared with all that came before them, by a quasi-binomial likelihood ratio. It is exact for errors
of 0 or 1, and its dispersion, measured on the channel's own past at each length, allows for
autocorrelation and cycles.
"""

from typing import Any, NamedTuple

import numpy as np

from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, kernel

LEVEL, SPREAD, OFF_SCALE = range(3)  # The last counts values that are far out.
N_CHANNELS = 3

BLOCK = 8  # values
LONGEST = 256  # window, in blocks
RECENT = 64  # values that the sample keeps in full
OLDER = 256  # values that it keeps at one in STRIDE
STRIDE = 16

# Places in `Series.counters`. START is the block at which the reference begins. ALARMED is 0, or
# the earliest block at which the change behind an alarm may have begun.
COUNT, DUE, ALARMED, BEST_CHANNEL, BEST_WINDOW, START = range(6)
# Places in `Tuning.settings`.
WARM_UP, RISES_ONLY = range(2)
# Places in `Series.ruler`: where LEVEL is 0 and 1, the median, and its distance to the farther of those.
LOW, HIGH, CENTRE, REACH = range(4)

_FAR = 2.5  # reaches from the centre, at which SPREAD is 1
_DOUBT = 20  # degrees of freedom, at which a measured dispersion is doubled for safety
_LEAST_FREEDOM, _FIRST_TURN = 5, 6000  # A series with less has no test for up to so many rows.
_MEMORY = 1 - 1 / 1024  # per window, of the evidence on dispersion


class Tuning(NamedTuple):
    """A `Pace`, as the kernels read it."""

    settings: Ints
    windows: Ints  # (n_windows,) in blocks, ascending
    levels: Ints  # (n_windows,) the log2 of each, rounded up
    thresholds: Floats  # (n_windows, channels, 2) for a fall and for a rise


class Evidence(NamedTuple):
    """How much windows of 1, 2, 4, ... blocks have varied. Each is (levels, channels)."""

    observed: Floats  # the sum of their squared deviations
    expected: Floats  # what independent values of 0 or 1 would have given
    n_windows: Floats


class Series(NamedTuple):
    tuning: Tuning
    evidence: Evidence
    ruler: Floats  # (4,) how values map to channels
    sample: Floats  # a ring of the RECENT values, then a ring of OLDER ones; NaN where empty
    # (2, levels, channels) the estimate in use and the next; infinite where there is none.
    # It lags by a window, so that a change cannot excuse itself.
    dispersion: Floats
    totals: Floats  # (ring, channels) the sums over all values, at the end of each recent block
    first_rows: Ints  # (ring,) of each recent block
    base: Floats  # (channels,) the totals where the reference begins
    counters: Ints


@kernel()
def _measure(series: Series, now: int) -> None:
    """Add the block that has just ended to the totals."""
    (low, high, centre, reach), head, first = (
        series.ruler,
        now % len(series.totals),
        (now - 1) * BLOCK % RECENT,
    )
    totals = series.totals[head]
    for channel in range(N_CHANNELS):
        totals[channel] = series.totals[head - 1, channel]
    for value in series.sample[first : first + BLOCK]:
        level, spread = (value - low) / (high - low), ((value - centre) / (_FAR * reach)) ** 2
        # NaN, from 0 / 0 in a constant series, counts as 0.
        totals[LEVEL] += min(level, 1.0) if level > 0 else 0.0
        totals[SPREAD] += min(spread, 1.0) if spread > 0 else 0.0
        totals[OFF_SCALE] += (spread > 2.0) & (reach > 0)


@kernel()
def _divergence(share: float, pooled: float) -> float:
    """Kullback and Leibler's, between two coins."""
    heads = share * np.log(share / pooled) if share > 0 else 0.0
    return heads + ((1 - share) * np.log((1 - share) / (1 - pooled)) if share < 1 else 0.0)


@kernel()
def test(pinned: Any, slack: float) -> float:
    """Give the nats by which the best window passes its threshold, or `-slack`, and note which it is.

    With no slack, this is the routine test, which tries long windows less often.
    """
    series = pinned.state
    tuning, totals, counters = series.tuning, series.totals, series.counters
    now, best = counters[COUNT] // BLOCK, -slack
    head = now % len(totals)
    for index, window in enumerate(tuning.windows):
        level, inside, before = tuning.levels[index], window * BLOCK, (now - window - counters[START]) * BLOCK
        if before < inside or (slack == 0 and now & ((1 << level) - 1) >> 4):
            break
        for channel in range(N_CHANNELS):
            then, dispersion = totals[head - window, channel], series.dispersion[0, level, channel]
            new, old = totals[head, channel] - then, then - series.base[channel]
            gap, both, n_values = new * before - old * inside, new + old, inside + before
            threshold = tuning.thresholds[index, channel, int(gap > 0)]
            # Pearson's statistic bounds the likelihood ratio, and needs no logarithm.
            if (
                gap * gap * n_values
                > (threshold + best) * dispersion * both * (n_values - both) * inside * before
            ):
                ratio = inside * _divergence(new / inside, both / n_values)
                ratio += before * _divergence(old / before, both / n_values)
                if ratio / dispersion - threshold > best:
                    best = ratio / dispersion - threshold
                    counters[BEST_CHANNEL], counters[BEST_WINDOW] = channel, window
    return best


@kernel()
def _estimate(series: Series, n_levels: int, channel: int) -> float:
    """Renew the dispersion of the shortest `n_levels` lengths of window. Give its degrees of freedom.

    Each doubling multiplies it by 1 + the correlation between neighbouring windows. Long windows
    are few, so that correlation is taken to die away as an autoregression's does, unless they
    clearly say otherwise.
    """
    evidence, dispersion, at = series.evidence, series.dispersion[:, :, channel], (0, channel)
    low, high = series.ruler[LOW], series.ruler[HIGH]
    # Values of 0 or 1 vary at least as coins do. A few rare ones may seem not to, and one more would alarm.
    is_coin = channel == LEVEL and (low == high or (low == 0 and high == 1))
    factor = shortest = max((evidence.observed[at] + 1) / (evidence.expected[at] + 1), 1.0 * is_coin)
    n_blocks, correlation = evidence.n_windows[at], 0.0
    for level in range(len(evidence.observed)):
        at = (level, channel)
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
def _calibrate(series: Series, now: int) -> None:
    """Add each window that ends here to the evidence, and at times renew the dispersion."""
    evidence, totals, head, level = series.evidence, series.totals, now % len(series.totals), 0
    while level < len(evidence.observed) and now & (1 << level) - 1 == 0:
        window, inside = 1 << level, float(BLOCK << level)
        rise, fall = (2.0, 0.0) if level and series.tuning.settings[RISES_ONLY] else (1.0, 1.0)
        before = float((now - window - series.counters[START]) * BLOCK)
        share = inside / (inside + before)
        for channel in range(N_CHANNELS if before >= inside else 0):
            at, total = (level, channel), totals[head, channel]
            due = min((total - series.base[channel]) * share, inside)
            gap = total - totals[head - window, channel] - due
            square = gap * gap * (rise if gap > 0 else fall) / (1 - share)
            evidence.observed[at] = _MEMORY * evidence.observed[at] + square
            evidence.expected[at] = _MEMORY * evidence.expected[at] + due * (1 - due / inside)
            evidence.n_windows[at] = _MEMORY * evidence.n_windows[at] + 1
        level += 1
    if level > 3 or now < 8 << level:  # every 8 blocks, and more often at first
        is_slow = False
        for channel in range(N_CHANNELS):
            is_slow |= _estimate(series, level, channel) < _LEAST_FREEDOM and channel == LEVEL
            # What looks like a drift so early may be the first turn of a long cycle.
            for length in range(level if is_slow and now * BLOCK < _FIRST_TURN else 0):
                series.dispersion[0, length, channel] = np.inf


@kernel()
def _end_block(pinned: Any) -> bool:
    series, counters = pinned.state, pinned.state.counters
    now = counters[COUNT] // BLOCK
    _measure(series, now)
    if not counters[ALARMED]:
        if counters[COUNT] >= series.tuning.settings[WARM_UP] and test(pinned, 0.0) > 0:
            counters[ALARMED] = max(now - 2 * counters[BEST_WINDOW], 1)
            return True
        _calibrate(series, now)
    return counters[COUNT] >= counters[DUE]


@kernel(inline=False)
def push(pinned: Any, value: float, row: int) -> bool:
    """Take a finite value. Return whether the owner must act: an alarm has begun, or a review is due."""
    series, count = pinned.state, pinned.state.counters[COUNT]
    series.sample[count % RECENT] = value
    # The older values are taken at a random phase, so that they cannot keep step with a cycle.
    if count % STRIDE == mix(count // STRIDE, 0) % STRIDE:
        series.sample[RECENT + count // STRIDE % OLDER] = value
    if count % BLOCK == 0:
        series.first_rows[count // BLOCK % len(series.first_rows)] = row
    series.counters[COUNT] += 1
    return (count + 1) % BLOCK == 0 and _end_block(pinned)
