"""The owner of one `Series`: it sizes the arrays, fits the ruler, and turns alarms into rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from wych.core.state import Tree, as_tree, from_tree
from wych.kernels.jit import Bools, Floats, Ints
from wych.kernels.pinned import Pinned
from wych.monitors.base import copy_into
from wych.monitors.drift import shifts
from wych.monitors.drift.shifts import LEVEL, N_CHANNELS, OFF_SCALE, OLDER, RECENT, STRIDE

NEVER = 1 << 40  # as a start, it keeps a feature out of every test
_HORIZONS = (RECENT, 256, 1024, 4096)  # rows at which the arrays grow and the ruler is reviewed
_CROWDED = 0.18  # a mean SPREAD above which the ruler is too short
_LOST = 0.003  # and one below which it may be too long
_SLACK = 4.0  # nats short of an alarm, within which a feature still counts as having moved
_KEPT_WINDOWS = 32  # of evidence on dispersion, across an alarm


class Pace(NamedTuple):
    """How closely to watch."""

    block: int  # rows; a power of 2
    longest: int  # window, in blocks; a power of 2
    # For a fall and for a rise in each channel: the log of how many rows may pass between false alarms.
    thresholds: Sequence[Sequence[float]]
    least_shift: float  # in a channel's mean
    warm_up: int  # rows before the first alarm
    rises_only: bool = False  # Leave falls out of the dispersion, as a learning curve is no noise.


class Shift(NamedTuple):
    onset: int  # the first row after the likeliest point of change
    channel: int
    rose: bool
    size: float  # of the change in the channel's mean, from 0 to 1
    features: list[int]  # that moved, most first


def _blank(pace: Pace, n_features: int, horizon: int) -> shifts.Series:
    """Make arrays that last until `horizon` rows have been pushed."""
    longest = min(pace.longest, horizon // pace.block)
    windows = np.array(sorted({round(2 ** (step / 2)) for step in range(2 * longest.bit_length() - 1)}))
    levels = np.ceil(np.log2(windows)).astype(np.int64)
    # Each further feature is a further chance to pass by luck, and long windows get fewer chances.
    allowance = np.log(max(n_features, 1) / (windows * pace.block))
    settings = np.array([pace.block, pace.warm_up, pace.rises_only])
    by_level, n_kept = (levels[-1] + 1, N_CHANNELS, n_features), RECENT + min(horizon // STRIDE, OLDER)
    return shifts.Series(
        shifts.Tuning(
            settings,
            np.array([pace.least_shift]),
            windows,
            levels,
            allowance[:, None, None] + pace.thresholds,
        ),
        shifts.Ruler(*np.full((4, n_features), np.nan)),
        shifts.Evidence(*np.zeros((3, *by_level))),
        shifts.Sample(np.full((n_kept, n_features), np.nan), np.full(n_kept, -1)),
        categorical=np.zeros(n_features, bool),
        ignored=np.zeros(n_features, bool),
        dispersion=np.full((2, *by_level), np.inf),
        totals=np.zeros((longest + 2, N_CHANNELS, n_features)),
        first_rows=np.zeros(longest + 2, np.int64),
        start=np.full(n_features, NEVER),
        base=np.zeros((N_CHANNELS, n_features)),
        margins=np.zeros(n_features),
        clock=np.zeros(6, np.int64),
    )


def _fit_ruler(values: Floats, categorical: Bools) -> shifts.Ruler:
    """Fit to each column of `values`. An empty one gets NaN."""
    ordered, columns = np.sort(values, axis=0), np.arange(len(categorical))
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=0) - 1, 0)
    low, centre, high = ordered[np.outer([0.06, 0.5, 0.94], last).round().astype(int), columns]
    for column in np.flatnonzero(categorical):
        categories, counts = np.unique(ordered[: last[column] + 1, column], return_counts=True)
        low[column] = centre[column] = high[column] = categories[counts.argmax()]
    return shifts.Ruler(low, high, centre, np.maximum(high - centre, centre - low))


class SeriesTest:
    """Watch some features for a shift. Call `shifts.push` on `pinned`, and `review` when it says so."""

    def __init__(self, pace: Pace, n_features: int = 0, count: int = 0) -> None:
        self._pace = pace
        self._adopt(_blank(pace, n_features, self._horizon(count)))
        self.series.clock[shifts.DUE] = RECENT

    def _adopt(self, series: shifts.Series) -> None:
        self.series, self.pinned = series, Pinned(series)

    def _horizon(self, count: int) -> int:
        return next((rows for rows in _HORIZONS if rows > count), _HORIZONS[-1])

    @property
    def count(self) -> int:
        return int(self.series.clock[shifts.COUNT])

    def _grow(self, n_features: int) -> None:
        larger = _blank(self._pace, n_features, self._horizon(self.count))
        copy_into(larger[1:], self.series[1:])  # all but the tuning
        self._adopt(larger)

    def widen(self, categorical: Sequence[bool]) -> None:
        """Take on further features. They are watched once a review has seen their values."""
        if len(categorical) > len(self.series.start):
            self._grow(len(categorical))
            self.series.categorical[:] = categorical
            self._review_within(256)

    def _review_within(self, n_rows: int) -> None:
        self.series.clock[shifts.DUE] = min(self.series.clock[shifts.DUE], self.count + n_rows)

    def ignore(self, ignored: Sequence[bool]) -> None:
        self.series.ignored[:] = ignored
        self.series.start[self.series.ignored] = NEVER

    def expect_coins(self) -> None:
        """Fix the ruler for values of 0 or 1, so that LEVEL is the value itself."""
        ruler = self.series.ruler
        ruler.low[:], ruler.high[:], ruler.centre[:], ruler.reach[:] = 0, 1, 0, 1
        self._restart(~self.series.ignored)

    def row_before(self, n_values: int) -> int:
        """Give the row at which the newest `n_values` began, or the oldest that is still known."""
        first_rows, now = self.series.first_rows, self.count // self._pace.block
        back = min(max(n_values // self._pace.block, 1), len(first_rows) - 2, now)
        return int(first_rows[(now - back) % len(first_rows)])

    def samples(self, first: int, split: int) -> tuple[Floats, Floats]:
        """Give the kept rows from row `first` up to `split`, and those from there on."""
        values, rows = self.series.sample
        rows, places = np.unique(rows, return_index=True)
        return values[places[(first <= rows) & (rows < split)]], values[places[rows >= split]]

    @property
    def alarmed(self) -> bool:
        return bool(self.series.clock[shifts.ALARMED])

    def review(self) -> None:
        """If it is due, grow the arrays, and fit the ruler anew where it no longer spans the values."""
        if self.count < self.series.clock[shifts.DUE]:
            return
        if self.count in _HORIZONS[:-1]:
            self._grow(len(self.series.start))
        series, horizon = self.series, self._horizon(self.count)
        series.clock[shifts.DUE] = (self.count // horizon + 1) * horizon
        if not self.alarmed:
            self._refit()

    def _refit(self) -> None:
        series, now = self.series, self.count // self._pace.block
        ruler, age = series.ruler, np.maximum(now - series.start, 1) * self._pace.block
        level, spread, _ = (series.totals[now % len(series.totals)] - series.base) / age
        unfitted, crowded = np.isnan(ruler.centre), (spread > _CROWDED) & (series.start < now)
        doubtful = ~series.categorical & (crowded | (level > 0.9) | ((spread < _LOST) & (ruler.reach > 0)))
        if not len(at := np.flatnonzero((unfitted | doubtful) & ~series.ignored)):
            return
        with np.errstate(over="ignore", invalid="ignore"):
            new = _fit_ruler(series.sample.values[:, at][series.sample.rows >= 0], series.categorical[at])
            off_centre = (new.centre < ruler.low[at]) | (new.centre > ruler.high[at])
            resized = (new.reach > 0) & (crowded[at] | (5 * new.reach < ruler.reach[at]))
        stale = off_centre | resized | (unfitted[at] & ~np.isnan(new.centre))
        for old_part, new_part in zip(ruler, new, strict=True):
            old_part[at[stale]] = new_part[stale]
        self._restart(at[stale])
        if self.count <= _HORIZONS[-1]:  # So early, values off the scale were the ruler's fault.
            for evidence in (series.evidence.observed, series.evidence.expected):
                evidence[:, OFF_SCALE, at[stale]] = 0

    def _restart(self, features: Bools | Ints, blocks_ago: int = 0) -> None:
        now = self.count // self._pace.block - blocks_ago
        self.series.start[features] = now
        self.series.base[:, features] = self.series.totals[now % len(self.series.totals)][:, features]

    def _splits(self, channel: int, feature: int) -> tuple[Ints, Floats, Floats, Floats]:
        """Split the reference at each recent block: give its first row, both means and the precision."""
        series, block = self.series, self._pace.block
        now, start, ring = self.count // block, series.start[feature], len(series.totals)
        firsts = np.arange(max(now - ring + 2, start + 1), now)
        totals, n_before, n_after = series.totals[:, channel, feature], firsts - start, now - firsts
        before = (totals[firsts % ring] - series.base[channel, feature]) / (n_before * block)
        after = (totals[now % ring] - totals[firsts % ring]) / (n_after * block)
        return series.first_rows[firsts % ring], before, after, n_before * n_after / (now - start)

    def levels(self, row: int) -> tuple[float, float] | None:
        """Give the first feature's mean LEVEL before `row` and from it on, if both are known."""
        rows, before, after, _ = self._splits(LEVEL, 0)
        at = min(int(np.searchsorted(rows, row)), len(rows) - 1)
        return (before.item(at), after.item(at)) if len(rows) and rows[-1] >= row else None

    def shift(self) -> Shift | None:
        """Describe the likeliest shift so far: the alarm's, or else one that nearly raised an alarm."""
        clock = self.series.clock
        if shifts.test(self.pinned, _SLACK) <= -_SLACK and not self.alarmed:
            return None
        channel, feature = int(clock[shifts.BEST_CHANNEL]), int(clock[shifts.BEST_FEATURE])
        rows, before, after, precision = self._splits(channel, feature)
        if not len(rows):
            return None
        scores = (after - before) ** 2 * precision
        near = max(len(rows) - 2 * int(clock[shifts.BEST_WINDOW]), 0)
        at = near + int(scores[near:].argmax())
        margins = self.series.margins
        ranked = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > -_SLACK)].tolist()
        rise = float(after[at] - before[at])
        return Shift(int(rows[at]), channel, rise > 0, abs(rise), ranked or [feature])

    def catch_up(self) -> None:
        """End the alarm, and make its window the reference."""
        self._restart(self.series.start != NEVER, self.series.clock[shifts.BEST_WINDOW])
        self.series.clock[shifts.ALARMED] = 0

    def restart(self) -> None:
        """End the alarm, and compare what comes only with what came after this point."""
        self._restart(self.series.start != NEVER)
        self.series.clock[shifts.ALARMED] = 0
        self._review_within(RECENT)
        share = _KEPT_WINDOWS / np.maximum(self.series.evidence.n_windows, _KEPT_WINDOWS)
        for evidence in self.series.evidence:
            evidence *= share

    def snapshot(self) -> Tree:
        tree = as_tree(self.series)
        del tree["tuning"]
        return tree

    @classmethod
    def restore(cls, pace: Pace, n_features: int, tree: Tree) -> Self:
        monitor = cls(pace, n_features, int(tree["clock"][shifts.COUNT]))
        from_tree(monitor.series, {**tree, "tuning": as_tree(monitor.series.tuning)})
        return monitor
