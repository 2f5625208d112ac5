"""Watch the columns of some rows: keep a sample, fill the windows' histograms, and tell of alarms."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from wych.core.layout import Layout
from wych.core.state import Tree, as_tree, from_tree
from wych.kernels.jit import Bools, Floats, Ints, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.monitors.base import copy_into
from wych.monitors.drift import differences as d
from wych.monitors.drift import windows as w
from wych.monitors.drift.bins import CATEGORY, MISSING, NUMBER, RETIRED, Bins, bin_of, make_bins, refit
from wych.monitors.drift.evidence import shift_score
from wych.monitors.drift.incident import Alarm
from wych.monitors.drift.sample import N_RINGS, Rows, Sample, blank_sample, keep, sampled_rows
from wych.monitors.drift.trends import find_trends

BLOCK = 32  # rows

_FIRST_FIT = 128  # rows
_LONGEST_REVIEW = 8192  # rows between two
_SAMPLE_SIZE, _SAMPLE_CELLS = 256, 1 << 16  # rows in each ring, and the most cells
_LARGEST = 1e30  # so that sums stay finite in single precision
_BEYOND_DOUBT = 8  # thresholds, for a column that may be in the first turn of a cycle
_FIRST_TURN = 4096  # rows
_NEARLY = 0.8  # of a threshold
_STARK = 2.0  # thresholds
_RESTLESS = 5.5  # a record, in standard errors, that independent rows do not reach
_PARDONS = 3  # changes of a column that do not become its habit
_MEMORY = 1 << 20  # rows, of those changes

_COUNT, _REVIEW_AT = range(2)
_LAST, _SUM, _LOWEST, _HIGHEST = range(4)


class _State(NamedTuple):
    bins: Bins
    windows: w.Windows
    sample: Sample
    running: Floats  # (n_watched, 4) the newest value, and the block's sum and extremes
    trending: Ints  # (n_watched,) the direction of a trend that has been told, or 0
    counters: Ints


@kernel()
def _close_block(pinned: Any) -> None:
    state = pinned.state
    for line, block in enumerate(state.windows.block):
        running, n_present = state.running[line], BLOCK - block[MISSING]
        block[d.N_PRESENT] = n_present
        if state.bins.kinds[line] == NUMBER and n_present:
            block[d.N_BLOCKS], block[d.MEANS] = 1, running[_SUM] / n_present
            block[d.RANGES] = running[_HIGHEST] - running[_LOWEST]
            below = np.float32(0)
            for at in range(MISSING):
                block[at] = below = below + block[at]
        running[_SUM], running[_LOWEST], running[_HIGHEST] = 0, _LARGEST, -_LARGEST


@kernel(inline=False)
def push_row(pinned: Any, values: Floats, row: int) -> bool:
    """Take a raw row. Return whether the owner must act: there is an alarm, or a review is due."""
    state = pinned.state
    bins, block, running, counters = state.bins, state.windows.block, state.running, state.counters
    keep(state.sample, values, row, counters[_COUNT])
    for line in range(len(block)):
        value = values[np.uint64(bins.features[line])]
        block[line, np.uint64(bin_of(bins, line, values, row))] += np.float32(1)
        if value != value:
            continue
        if bins.kinds[line] != NUMBER:
            block[line, d.N_REPEATS] += np.float32(value == running[line, _LAST])
            running[line, _LAST] = value
        else:
            value = min(max(value, -_LARGEST), _LARGEST)
            running[line, _SUM] += value
            running[line, _LOWEST] = min(running[line, _LOWEST], value)
            running[line, _HIGHEST] = max(running[line, _HIGHEST], value)
    counters[_COUNT] += 1
    if counters[_COUNT] % BLOCK:
        return False
    _close_block(pinned)
    return (
        w.end_block(pinned, bins.kinds, counters[_COUNT] // BLOCK) or counters[_COUNT] >= counters[_REVIEW_AT]
    )


def _levels_for(n_blocks: int) -> int:
    """Give the levels that last until the next review, which comes before the blocks have doubled."""
    return 1 if n_blocks == 0 else 6 if n_blocks < 32 else w.MAX_LEVELS


@kernel()
def _mark_restless(records: Singles, marks: Bools) -> None:
    for line in range(len(marks)):
        n_high = 0
        for level in range(len(records)):
            is_high = False
            for aspect in range(d.LEAP):
                is_high |= records[level, line, aspect] > _RESTLESS
            n_high += is_high * (1 + (level == 0))  # The shortest windows are evidence enough.
        marks[line] = n_high > 1


def _blank(bins: Bins, n_levels: int, sample_shape: tuple[int, ...]) -> _State:
    n_watched = len(bins.kinds)
    return _State(
        bins,
        w.blank_windows(n_levels, n_watched),
        blank_sample(*sample_shape),
        running=np.full((n_watched, 4), [np.nan, 0, _LARGEST, -_LARGEST]),
        trending=np.zeros(n_watched, np.int64),
        counters=np.array([0, _FIRST_FIT]),
    )


class ColumnTest:
    """Call `push_row` on `pinned` for each row, and `review` when it says so."""

    def __init__(self, layout: Layout, width: int) -> None:
        """Watch the features of `layout`, which are the first of a row's `width` floats."""
        self.pinned = Pinned(_blank(make_bins(layout), 1, (1, _FIRST_FIT, width)))
        self.state.windows.learn_from[:] = 1
        self._rows: Rows | None = None

    @property
    def state(self) -> _State:
        return self.pinned.state

    @property
    def count(self) -> int:
        return self.state.counters.item(_COUNT)

    def resize(self, bins: Bins | None = None, width: int = 0, sample_size: int = 0) -> None:
        """Take on further features, or a larger sample. What is not given stays."""
        old, (n_rings, old_size, old_width) = self.state, self.state.sample.values.shape
        bins, n_old = bins or old.bins, len(old.running)
        shape = N_RINGS if sample_size else n_rings, max(sample_size, old_size), max(width, old_width)
        state = _blank(bins, _levels_for(self.count // BLOCK), shape)
        retired = bins.kinds == RETIRED
        copy_into(state, old)
        bins.kinds[retired], state.windows.alarms.excess[retired] = RETIRED, 0
        state.windows.learn_from[n_old:] = self.count // BLOCK + 1
        if len(retired) > n_old:
            soon = (self.count // _FIRST_FIT + 1 + (self.count > 0)) * _FIRST_FIT
            state.counters[_REVIEW_AT] = min(state.counters[_REVIEW_AT], soon)
        self.pinned, self._rows = Pinned(state), None

    def watch(self, layout: Layout) -> None:
        self.resize(make_bins(layout), len(layout))

    def rows(self) -> Rows:
        """Give the sampled rows. They stay as they are until `resume` is called."""
        self._rows = self._rows or sampled_rows(self.state.sample)
        return self._rows

    def resume(self) -> None:
        """Get ready for `push_row`, after `rows` were read."""
        self._rows = None

    @property
    def _windows(self) -> w.Windows:
        return self.pinned.state.windows

    def _by_excess(self, chosen: Bools) -> list[int]:
        return sorted(chosen.nonzero()[0].tolist(), key=lambda line: -self._windows.alarms.excess[line])

    def alarms(self) -> list[Alarm]:
        """List the alarms that are not on probation, clearest first."""
        excess, level, start, due, *_ = self._windows.alarms
        return [
            Alarm(at, excess.item(at), start.item(at) * BLOCK, w.WINDOW * BLOCK << level.item(at))
            for at in self._by_excess(excess > 1)
            if due[at] == 0
        ]

    def suspects(self) -> list[int]:
        """List the lines on probation, and the near misses, clearest first."""
        excess, due = self._windows.alarms.excess, self._windows.alarms.due
        lines = self._by_excess(((excess > _NEARLY) & (excess <= 1)) | (due > 0))
        self.forget_near_misses()
        return lines

    def forget_near_misses(self) -> None:
        excess = self._windows.alarms.excess
        excess[excess <= 1] = 0

    def restless(self) -> Bools:
        """Mark the lines that are known to vary more than independent rows do."""
        marks = np.empty(len(self._windows.block), np.bool_)
        _mark_restless(self._windows.habit.records, marks)
        return marks

    def be_patient(self) -> None:
        """Put the alarms of restless lines on probation from now on, and those of all lines if many are."""
        restless = self.restless()
        self._windows.is_patient[:] = restless | (np.count_nonzero(restless) > max(2, len(restless) / 3))

    @property
    def is_patient(self) -> bool:
        """Whether all alarms begin on probation."""
        return len(self._windows.is_patient) > 0 and bool(self._windows.is_patient.all())

    def _is_pardoned(self) -> Bools:
        return self._windows.habit.n_changes <= _PARDONS

    def _wipe(self, lines: Bools) -> None:
        self._windows.learn_from[lines] = self.count // BLOCK + 1
        self._windows.habit.waiting[:, lines] = -1

    def settle(self, told: list[int]) -> None:
        """End the alarms. The lines that were `told` compare later rows only with each other.

        What the others saw becomes habit. So does a change that was told, if its column often changes,
        or is restless and the change was not stark.
        """
        if told:
            windows, is_told = self._windows, np.bincount(told, minlength=len(self._windows.block)) > 0
            windows.habit.n_changes[is_told] += 1
            windows.alarm_from[is_told] = self.count // BLOCK + 1
            self._wipe(is_told & self._is_pardoned() & (~self.restless() | (windows.alarms.excess >= _STARK)))
        for line in {*told, *(alarm.line for alarm in self.alarms())}:
            w.dismiss(self.pinned, line, w.MAX_LEVELS)

    def turn_page(self) -> None:
        """Keep a change that was told out of the steady lines' longer windows, which would tell it again."""
        self._wipe(~self.restless() & ~self._windows.is_patient & self._is_pardoned())

    def is_categorical(self, line: int) -> bool:
        return bool(self.state.bins.kinds[line] >= CATEGORY)

    def is_premature(self, alarm: Alarm, rows: Rows) -> bool:
        """Tell whether an alarm may only be the first turn of a cycle, as its column was moving before."""
        if self.count >= _FIRST_TURN or alarm.excess > _BEYOND_DOUBT:
            return False
        is_earlier = (self.state.windows.learn_from[alarm.line] * BLOCK <= rows.counts) & (
            rows.counts < alarm.start
        )
        earlier = rows.values[is_earlier, self.state.bins.features[alarm.line]]
        pairs = combinations(np.array_split(earlier, 3), 2)
        was_moving = any(
            shift_score(*pair, categorical=self.is_categorical(alarm.line)) > 4 for pair in pairs
        )
        return was_moving or self.restless()[alarm.line]

    @property
    def may_cycle(self) -> bool:
        """Whether any column is restless, and may not have gone through its first turn."""
        return self.count < _FIRST_TURN and bool(self.restless().any())

    @property
    def is_due(self) -> bool:
        return self.count >= self.state.counters.item(_REVIEW_AT)

    def review(self, n_newest: int = 0) -> Ints:
        """Grow the arrays, and fit the bins that no longer suit the values. Give the lines that were fitted.

        The sample will hold the `n_newest` rows in full, if they are narrow enough.
        """
        n_rings, old_size, width = self.state.sample.values.shape
        size = 1 << min(max(n_newest, _SAMPLE_SIZE), max(_SAMPLE_CELLS // max(width, 1), 1)).bit_length() - 1
        if (
            len(self.state.windows.cells) < _levels_for(self.count // BLOCK)
            or size > old_size
            or n_rings == 1
        ):
            self.resize(sample_size=size)
        state, gap = self.state, min(1 << self.count.bit_length() - 1, _LONGEST_REVIEW)
        state.counters[_REVIEW_AT] = (self.count // gap + 1) * gap
        state.windows.habit.n_changes[:] *= 1 - gap / _MEMORY
        lines = refit(state.bins, self.rows().values)
        state.windows.learn_from[lines] = self.count // BLOCK
        return lines

    def new_trends(self) -> list[Alarm]:
        """Find the trends that have not been told. One that keeps turning is a cycle."""
        state = self.state
        directions, spans = np.zeros((2, len(state.trending)), np.int64)
        find_trends(state.windows.cells, self.count // BLOCK, state.trending, directions, spans)
        lines = np.flatnonzero((directions != 0) & (directions != state.trending) & self._is_pardoned())
        state.trending[:] = directions
        return [
            Alarm(at, 1.0, self.count - spans.item(at) * BLOCK, spans.item(at) * BLOCK)
            for at in lines.tolist()
        ]

    def snapshot(self) -> Tree:
        return as_tree(self.state)

    def restore(self, bins: Bins, tree: Tree) -> None:
        """Take back what `snapshot` gave. `bins` says where the features lie in a row."""
        state = _blank(bins, len(tree["windows"]["cells"]), tree["sample"]["values"].shape)
        places = {"features": bins.features.copy(), "n_floats": bins.n_floats.copy()}
        self.pinned = Pinned(from_tree(state, tree | {"bins": tree["bins"] | places}))
