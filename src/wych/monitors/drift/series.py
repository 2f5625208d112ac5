"""The owner of a `shifts.Series`: it sizes the arrays, fits the ruler, and turns alarms into rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from wych.core.state import Tree, as_tree, from_tree
from wych.kernels.jit import Floats, Ints
from wych.kernels.pinned import Pinned
from wych.monitors.base import copy_into
from wych.monitors.drift import shifts
from wych.monitors.drift.shifts import BLOCK, LEVEL, N_CHANNELS, OFF_SCALE, OLDER, RECENT, STRIDE

_NEVER = 1 << 40  # as the start of the reference, it stops every test
_HORIZONS = (RECENT, 256, 1024, 4096)  # values at which the arrays grow and the ruler is reviewed
_CROWDED = 0.18  # a mean SPREAD above which the ruler is too short
_LOST = 0.003  # and one below which it may be too long
_SLACK = 4.0  # nats short of an alarm, within which the series still counts as having moved
_KEPT_WINDOWS = 32  # of evidence on dispersion, across an alarm


class Pace(NamedTuple):
    """How closely to watch."""

    # For a fall and for a rise in each channel: the log of how many values may pass between false alarms.
    thresholds: Sequence[Sequence[float]]
    warm_up: int  # values before the first alarm
    rises_only: bool = False  # Leave falls out of the dispersion, as a model that learns is not erratic.


class Shift(NamedTuple):
    onset: int  # the first row after the likeliest point of change
    channel: int
    rose: bool
    size: float  # of the change in the channel's mean, from 0 to 1


def _horizon(count: int) -> int:
    return next((n_values for n_values in _HORIZONS if n_values > count), _HORIZONS[-1])


def _blank(pace: Pace, count: int) -> shifts.Series:
    """Make arrays that last from `count` values to the next horizon."""
    longest = min(shifts.LONGEST, _horizon(count) // BLOCK)
    windows = np.array(sorted({round(2 ** (step / 2)) for step in range(2 * longest.bit_length() - 1)}))
    levels = np.ceil(np.log2(windows)).astype(np.int64)
    thresholds = pace.thresholds - np.log(windows * BLOCK)[:, None, None]  # Long windows get fewer chances.
    by_level = levels[-1] + 1, N_CHANNELS
    return shifts.Series(
        shifts.Tuning(np.array([pace.warm_up, pace.rises_only]), windows, levels, thresholds),
        shifts.Evidence(*np.zeros((3, *by_level))),
        ruler=np.full(4, np.nan),
        sample=np.full(RECENT + min(_horizon(count) // STRIDE, OLDER), np.nan),
        dispersion=np.full((2, *by_level), np.inf),
        totals=np.zeros((longest + 2, N_CHANNELS)),
        first_rows=np.zeros(longest + 2, np.int64),
        base=np.zeros(N_CHANNELS),
        counters=np.zeros(6, np.int64),
    )


class SeriesTest:
    """Watch a series for a shift. Call `shifts.push` on `pinned`, and `review` when it says so."""

    def __init__(self, pace: Pace, count: int = 0) -> None:
        self._pace, self.pinned = pace, Pinned(_blank(pace, count))
        self._counters[[shifts.DUE, shifts.START]] = RECENT, _NEVER

    @property
    def _counters(self) -> Ints:
        return self.pinned.state.counters

    @property
    def count(self) -> int:
        return self._counters.item(shifts.COUNT)

    @property
    def alarmed(self) -> bool:
        return bool(self._counters[shifts.ALARMED])

    def expect_coins(self) -> None:
        """Fix the ruler for values of 0 or 1, so that LEVEL is the value itself."""
        self.pinned.state.ruler[:] = 0, 1, 0, 1
        self._start_reference()

    def review(self) -> None:
        """If it is due, grow the arrays, and fit the ruler anew where it no longer spans the values."""
        if self.count < self._counters[shifts.DUE]:
            return
        if self.count in _HORIZONS[:-1]:
            larger = _blank(self._pace, self.count)
            copy_into(larger[1:], self.pinned.state[1:])  # all but the tuning
            self.pinned = Pinned(larger)
        self._counters[shifts.DUE] = (self.count // _horizon(self.count) + 1) * _horizon(self.count)
        if not self.alarmed:
            with np.errstate(over="ignore", invalid="ignore"):
                self._refit()

    def _refit(self) -> None:
        series, now, start = self.pinned.state, self.count // BLOCK, self._counters[shifts.START]
        level, spread, _ = (series.totals[now % len(series.totals)] - series.base) / (
            max(now - start, 1) * BLOCK
        )
        old_low, old_high, _, old_reach = series.ruler
        unfitted, crowded = start == _NEVER, spread > _CROWDED and start < now
        if not (unfitted or crowded or level > 0.9 or (spread < _LOST and old_reach > 0)):
            return
        ordered = np.sort(series.sample[~np.isnan(series.sample)])
        low, centre, high = (ordered[round(level * (len(ordered) - 1))] for level in (0.06, 0.5, 0.94))
        reach = max(high - centre, centre - low)
        if not old_low <= centre <= old_high or (reach > 0 and (crowded or 5 * reach < old_reach)):
            series.ruler[:] = low, high, centre, reach
            self._start_reference()
            if self.count <= _HORIZONS[-1]:  # So early, values off the scale were the ruler's fault.
                series.evidence.observed[:, OFF_SCALE] = series.evidence.expected[:, OFF_SCALE] = 0

    def _start_reference(self, blocks_ago: int = 0) -> None:
        series, start = self.pinned.state, self.count // BLOCK - blocks_ago
        series.counters[shifts.START], series.base[:] = start, series.totals[start % len(series.totals)]

    def _splits(self, channel: int) -> tuple[Ints, Floats, Floats, Floats]:
        """Split the reference at each recent block: give its first row, both means and the precision."""
        series = self.pinned.state
        now, start, ring = self.count // BLOCK, series.counters[shifts.START], len(series.totals)
        firsts = np.arange(min(max(now - ring + 2, start + 1), now), now)
        totals, n_before, n_after = series.totals[:, channel], firsts - start, now - firsts
        before = (totals[firsts % ring] - series.base[channel]) / (n_before * BLOCK)
        after = (totals[now % ring] - totals[firsts % ring]) / (n_after * BLOCK)
        return series.first_rows[firsts % ring], before, after, n_before * n_after / (now - start)

    def levels(self, row: int) -> tuple[float, float, int] | None:
        """Give the mean LEVEL before `row` and from it on, and the count of the later values, if known."""
        rows, before, after, _ = self._splits(LEVEL)
        if not len(rows) or not rows[0] <= row <= rows[-1]:
            return None
        at = int(np.searchsorted(rows, row))
        return before.item(at), after.item(at), (len(rows) - at) * BLOCK

    def shift(self) -> Shift | None:
        """Describe the likeliest shift so far: the alarm's, or else one that nearly raised an alarm."""
        if shifts.test(self.pinned, _SLACK) <= -_SLACK and not self.alarmed:
            return None
        channel = self._counters.item(shifts.BEST_CHANNEL)
        rows, before, after, precision = self._splits(channel)
        if not len(rows):
            return None
        scores = (after - before) ** 2 * precision
        since_alarm = self.count // BLOCK - self._counters.item(shifts.ALARMED) if self.alarmed else 0
        near = max(len(rows) - max(2 * self._counters.item(shifts.BEST_WINDOW), since_alarm), 0)
        at = near + int(scores[near:].argmax())
        rise = float(after[at] - before[at])
        return Shift(int(rows[at]), channel, rise > 0, abs(rise))

    def wait(self) -> None:
        """End the alarm. It comes again if the evidence lasts."""
        self._counters[shifts.ALARMED] = 0

    def catch_up(self) -> None:
        """End the alarm, and make its window the reference."""
        self._start_reference(self._counters.item(shifts.BEST_WINDOW))
        self.wait()

    def restart(self) -> None:
        """End the alarm, and compare what comes only with what came after this point."""
        self._start_reference()
        self.wait()
        self._counters[shifts.DUE] = min(self._counters[shifts.DUE], self.count + RECENT)
        evidence = self.pinned.state.evidence
        share = _KEPT_WINDOWS / np.maximum(evidence.n_windows, _KEPT_WINDOWS)
        for sums in evidence:
            sums *= share

    def snapshot(self) -> Tree:
        return {name: part for name, part in as_tree(self.pinned.state).items() if name != "tuning"}

    @classmethod
    def restore(cls, pace: Pace, tree: Tree) -> Self:
        test = cls(pace, int(tree["counters"][shifts.COUNT]))
        from_tree(test.pinned.state, tree | {"tuning": as_tree(test.pinned.state.tuning)})
        return test
