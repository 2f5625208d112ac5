"""The test for columns: does the newest window differ from the rows before it more than any window has?

Histograms of blocks of rows are summed into cells of 1, 2, 4, ... blocks. At each of these levels
the two newest cells are compared with up to six before them. A difference raises an alarm if chance
cannot explain it, and if it far exceeds the record for that column and level. The records are the
stream's habit: they learn its cycles, its bursts, and rows that arrive in groups.
"""

from typing import Any, NamedTuple

import numpy as np

from wych.kernels.jit import Bools, Floats, Ints, Scalar, Singles, kernel
from wych.monitors.drift.bins import MISSING, N_BINS, NUMBER

RING = 8  # cells of each level
WINDOW = 2  # cells
MAX_LEVELS = 9

# A cell of a column holds a histogram, cumulative for numbers, and then these sums.
N_PRESENT, N_REPEATS, N_BLOCKS, MEANS, RANGES = range(N_BINS, COLUMN_WIDTH := N_BINS + 5)
# A cell of segments holds a histogram, and then the sum of the labels in each bin.
SEGMENT_WIDTH = 2 * N_BINS

# What is compared: the histogram, the missing share, and how often a category repeats. A number that
# wanders beyond its bins is also judged in its own unit: by its step, and by how far it leaves its range.
SHAPE, GAPS, RUNS, LEAP, RANGE = range(N_ASPECTS := 5)

_LAG = 3  # tests for which a difference waits to become a record, so that a change cannot excuse itself
_FEWEST_TESTS = 10
_FEWEST_VALUES = 8  # in a block, for its range to mean something
_RARITY = 15.5  # the log of the tests that pass between false alarms, for independent rows
_LEAST_SHIFT, _LEAST_CONTRAST = 0.08, 0.2  # in Cohen's h
_BEYOND = 1.5  # records
_CHANCE = 4.3  # a record, in standard errors, that independent rows reach
_YOUTH = 256  # blocks, for which a restless column's records say little of what is to come
_MEMORY = 1 << 15  # blocks in which a record fades by a factor of e


class Habit(NamedTuple):
    records: Singles  # (levels, n_watched, aspects)
    waiting: Singles  # (levels, n_watched, aspects, lag) the newest differences; -1 where none
    n_tests: Singles  # (levels, n_watched, aspects) behind each record
    extremes: Singles  # (levels, n_watched, 2) the lowest and the highest mean of the rows before a window


class Alarms(NamedTuple):
    """Each is (n_watched,), and covers the time since the last restart."""

    excess: Floats  # the largest ratio of a difference to its threshold; above 1 is an alarm
    level: Ints  # of the first alarm
    start: Ints  # the first block of its window, or -1


class Windows(NamedTuple):
    habit: Habit
    alarms: Alarms
    cells: Singles  # (levels, RING, n_watched, width)
    block: Singles  # (n_watched, width) being filled
    sums: Singles  # (2, width) scratch: the window, and the rows before it
    learn_from: Ints  # (n_watched,) the first block that is compared at all
    alarm_from: Ints  # (n_watched,) the first that an alarm may rest on
    rises_only: Bools  # (1,)


def blank_windows(n_levels: int, n_watched: int, width: int) -> Windows:
    by_aspect = n_levels, n_watched, N_ASPECTS
    return Windows(
        Habit(
            np.zeros(by_aspect, np.float32),
            np.full((*by_aspect, _LAG), -1, np.float32),
            np.zeros(by_aspect, np.float32),
            np.tile(np.array([np.inf, -np.inf], np.float32), (n_levels, n_watched, 1)),
        ),
        Alarms(np.zeros(n_watched), *np.full((2, n_watched), -1)),
        cells=np.zeros((n_levels, RING, n_watched, width), np.float32),
        block=np.zeros((n_watched, width), np.float32),
        sums=np.zeros((2, width), np.float32),
        learn_from=np.zeros(n_watched, np.int64),
        alarm_from=np.zeros(n_watched, np.int64),
        rises_only=np.zeros(1, np.bool_),
    )


@kernel(reorder=True)
def _rise(count: Scalar, total: Scalar, old_count: Scalar, old_total: Scalar) -> Scalar:
    """Give the rise of a share on a scale where its variance is 1 / total: Cohen's h, for small rises."""
    prior, two = np.float32(0.375), np.float32(2)  # Anscombe's
    up = np.sqrt((count + prior) * (abs(old_total - old_count) + prior))
    down = np.sqrt((old_count + prior) * (abs(total - count) + prior))
    return two * (up - down) / np.sqrt((total + two * prior) * (old_total + two * prior))


@kernel()
def _score(rise: Scalar, total: float, old_total: float) -> float:
    """Give a rise in standard errors, or minus that if it is too small to matter."""
    score = abs(rise) * np.sqrt(total * old_total / max(total + old_total, 1))
    return score if abs(rise) > _LEAST_SHIFT else -score


@kernel(reorder=True)
def _shape(new: Singles, old: Singles, rises_only: bool) -> float:
    highest = lowest = np.float32(0)
    for at in range(N_BINS):
        new[at] = _rise(new[at], new[N_PRESENT], old[at], old[N_PRESENT])
    for at in range(MISSING):
        highest, lowest = max(highest, new[at]), min(lowest, new[at])
    # When values rise, the shares below each edge fall.
    return _score(lowest if rises_only else max(highest, -lowest), new[N_PRESENT], old[N_PRESENT])


@kernel(reorder=True)
def _contrast(new: Singles, old: Singles) -> tuple[float, float]:
    """Compare how the labels changed in each bin with how they did in the other rows.

    Gives the largest gap in standard errors, and the largest that is sure, in tenths of Cohen's h.
    The first favours large bins, which in a restless stream hide a stark change in a small one.
    """
    n_new, n_old, one = new[MISSING], old[MISSING], np.float32(1)
    sum_new, sum_old, score, size = new[-1], old[-1], np.float32(0), np.float32(0)
    for at in range(N_BINS):
        a, b, labels_a, labels_b = new[at], old[at], new[N_BINS + at], old[N_BINS + at]
        others = _rise(sum_new - labels_a, n_new - a, sum_old - labels_b, n_old - b)
        gap = abs(_rise(labels_a, a, labels_b, b) - others)
        error = np.sqrt(one / a + one / b + one / (n_new - a) + one / (n_old - b))
        new[at], old[at] = gap / error * (gap > np.float32(_LEAST_CONTRAST)), gap - np.float32(4.5) * error
    for at in range(MISSING):
        score, size = max(score, new[at]), max(size, old[at])
    return float(score), 10 * float(size)


@kernel()
def threshold(habit: Any, level: int, line: int, aspect: int) -> float:
    """Give the difference that exceeds the habit. A level with few tests borrows from the one below it."""
    record, doubt, was_restless = 0.0, 0.0, 1.0
    for lower in range(level + 1):
        youth = 8 / (8 + habit.n_tests[lower, line, aspect])
        record = max(habit.records[lower, line, aspect], record * (1 + 1.2 * doubt) * np.sqrt(youth))
        # Differences that chance explains do not grow with the window, and hold no surprises in store.
        is_restless = 1.0 if aspect >= LEAP else min(max(record - _CHANCE, 0.0) / 1.5, 1.0)
        doubt, was_restless = is_restless * (0.25 + 0.75 * was_restless), is_restless
    youth = max(youth, _YOUTH / (_YOUTH + habit.n_tests[0, line, aspect]))
    return record * (_BEYOND + 2 * doubt * youth)


@kernel(inline=False)
def _judge(pinned: Any, level: int, line: int, aspect: int, size: float, least: float) -> bool:
    """Raise an alarm if `size` exceeds `least` and the habit, and queue it to become habit itself."""
    habit, alarms = pinned.state.windows.habit, pinned.state.windows.alarms
    at, is_alarm = (level, line, aspect), False
    if size > 0.8 * least and size > habit.records[at] and habit.n_tests[0, line, aspect] >= _FEWEST_TESTS:
        excess = size / max(least, threshold(habit, level, line, aspect))
        alarms.excess[line], is_alarm = max(alarms.excess[line], excess), excess > 1
    waiting = habit.waiting[at]
    if alarms.excess[line] <= 1:
        habit.records[at] = max(habit.records[at] * (1 - (1 << level) / _MEMORY), waiting[0])
        habit.n_tests[at] += waiting[0] >= 0
        for place in range(_LAG - 1):
            waiting[place] = waiting[place + 1]
        waiting[_LAG - 1] = -1
    waiting[_LAG - 1] = max(waiting[_LAG - 1], abs(size))
    return is_alarm


@kernel()
def _test_mean(pinned: Any, level: int, line: int, only_learn: bool) -> bool:
    windows = pinned.state.windows
    new, old, extremes = windows.sums[0], windows.sums[1], windows.habit.extremes[level, line]
    mean, old_mean = new[MEANS] / new[N_BLOCKS], old[MEANS] / old[N_BLOCKS]
    lowest, highest = extremes[0], extremes[1] = min(extremes[0], old_mean), max(extremes[1], old_mean)
    # A few outliers widen a block's range more than they move its mean. Less is lost in rounding.
    width = max(new[RANGES] / new[N_BLOCKS], old[RANGES] / old[N_BLOCKS], 1e-4 * abs(old_mean), 1e-30)
    least = np.inf if only_learn else 0.75 * width
    leap, beyond = abs(mean - old_mean), max(mean - highest, lowest - mean)
    is_alarm = _judge(pinned, level, line, LEAP, leap * (leap > width / 4), least)
    least = max(least, (highest - lowest) / 2)
    return is_alarm | _judge(pinned, level, line, RANGE, beyond * (beyond > width / 4), least)


@kernel()
def _test_column(pinned: Any, level: int, line: int, is_number: bool, least: float) -> bool:
    windows = pinned.state.windows
    new, old = windows.sums[0], windows.sums[1]
    n_new, n_old = new[N_PRESENT], old[N_PRESENT]
    all_new, all_old = n_new + new[MISSING], n_old + old[MISSING]
    gaps = _score(_rise(new[MISSING], all_new, old[MISSING], all_old), all_new, all_old)
    is_alarm = _judge(pinned, level, line, GAPS, gaps, least)
    if min(n_new, n_old) == 0:
        return is_alarm
    if not is_number:
        runs = _score(_rise(new[N_REPEATS], n_new, old[N_REPEATS], n_old), n_new, n_old)
        is_alarm |= _judge(pinned, level, line, RUNS, runs, 1.5 * least)  # A repeat ties two rows together.
    elif not windows.rises_only[0] and min(n_new / new[N_BLOCKS], n_old / old[N_BLOCKS]) >= _FEWEST_VALUES:
        is_alarm |= _test_mean(pinned, level, line, least == np.inf)
    return is_alarm | _judge(pinned, level, line, SHAPE, _shape(new, old, windows.rises_only[0]), least)


@kernel(reorder=True)
def _sum_cells(cells: Singles, line: int, first: int, stop: int, out: Singles) -> None:
    for at in range(len(out)):
        out[at] = 0
    for cell in range(first, stop):
        for at in range(len(out)):
            out[at] += cells[cell % RING, line, at]


@kernel(inline=False)
def end_block(pinned: Any, kinds: Ints, n_blocks: int) -> bool:
    """File the block that makes `n_blocks`, test each level at which a cell ends, and tell of any alarm."""
    windows, is_alarm = pinned.state.windows, False
    cells, n_watched = windows.cells, len(windows.block)
    for level in range(len(cells)):
        if n_blocks & (1 << level) - 1:
            break
        n_cells, least = n_blocks >> level, np.sqrt(2 * (_RARITY + np.log(n_watched / (1 << level))))
        for line in range(n_watched):
            newest = cells[level, (n_cells - 1) % RING, line]
            if level:
                _sum_cells(cells[level - 1], line, 2 * n_cells - 2, 2 * n_cells, newest)
            for at in range(0 if level else len(newest)):
                newest[at], windows.block[line, at] = windows.block[line, at], 0
            first = max(n_cells - RING, -(-windows.learn_from[line] >> level))
            if first > n_cells - 2 * WINDOW or kinds[line] < NUMBER:
                continue
            _sum_cells(cells[level], line, n_cells - WINDOW, n_cells, windows.sums[0])
            _sum_cells(cells[level], line, first, n_cells - WINDOW, windows.sums[1])
            bar = least if first << level >= windows.alarm_from[line] else np.inf
            if len(newest) == SEGMENT_WIDTH:
                score, size = _contrast(windows.sums[0], windows.sums[1])
                is_notable = score > bar and score > 0.75 * threshold(windows.habit, level, line, SHAPE)
                passed = _judge(pinned, level, line, SHAPE, score, bar)
                passed |= _judge(pinned, level, line, GAPS, size, 0.7 * bar if is_notable else np.inf)
            else:
                passed = _test_column(pinned, level, line, kinds[line] == NUMBER, bar)
            if passed and windows.alarms.start[line] < 0:
                windows.alarms.level[line], windows.alarms.start[line] = level, n_cells - WINDOW << level
                is_alarm = True
    return is_alarm
