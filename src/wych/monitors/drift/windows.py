"""The test for columns: does the newest window differ from the rows before it more than any window has?

Histograms of blocks of rows are summed into cells of 1, 2, 4, ... blocks. At each of these levels
the two newest cells are compared with up to six before them. A difference raises an alarm if chance
cannot explain it, and if it far exceeds the record for that column and level. The records are the
stream's habit: they learn its cycles, its bursts, and rows that arrive in groups.
In a restless stream an alarm is first on probation: a later window must still differ as much.
"""

from typing import Any, NamedTuple

import numpy as np

from wych.kernels.jit import Bools, Floats, Ints, Singles, kernel
from wych.kernels.simd import LANES, copy, load, splat, store
from wych.monitors.drift import differences as d
from wych.monitors.drift.bins import NUMBER
from wych.monitors.drift.differences import CELL_WIDTH, LEAP, N_ASPECTS, RANGE, SHAPE

RING = 8  # cells of each level
WINDOW = 2  # cells
MAX_LEVELS = 9

_LAST_LANES = CELL_WIDTH - LANES
_LAG = 3  # tests for which a difference waits to become a record, so that a change cannot excuse itself
_FEWEST_TESTS = 10
_RARITY = 15.5  # the log of the tests that pass between false alarms, for independent rows
_BEYOND = 1.5  # records
_CHANCE = 4.3  # a record, in standard errors, that independent rows reach
_YOUTH = 256  # blocks, for which a restless column's records say little of what is to come
_PROBATION = 32  # blocks, at the least
_STILL = 0.6  # of an alarm's difference, that must remain after its probation
_BEYOND_DOUBT = 3.0  # thresholds, which end a probation at once
_MANY_LINES, _EARLY = 32, 64  # lines, and blocks
_MEMORY = 1 << 15  # blocks in which a record fades by a factor of e


class Habit(NamedTuple):
    records: Singles  # (levels, n_watched, aspects)
    waiting: Singles  # (levels, n_watched, aspects, lag) the newest differences; -1 where none
    n_tests: Singles  # (levels, n_watched, aspects) behind each record
    n_changes: Floats  # (n_watched,) that were told lately
    extremes: Singles  # (levels, n_watched, 2) the lowest and the highest mean of the rows before a window


class Alarms(NamedTuple):
    """Each has a line for each watched feature, and covers the time since its last alarm ended."""

    excess: Floats  # the largest ratio of a difference to its threshold; above 1 is an alarm
    level: Ints  # of the first alarm
    start: Ints  # the first block of its window, or -1
    due: Ints  # the block at which its probation ends, or 0
    aspect: Ints
    size: Floats  # of its difference
    before: Singles  # (n_watched, CELL_WIDTH) the rows that it differed from


class Windows(NamedTuple):
    habit: Habit
    alarms: Alarms
    cells: Singles  # (levels, RING, n_watched, CELL_WIDTH)
    block: Singles  # (n_watched, CELL_WIDTH) being filled
    sums: Singles  # (2, CELL_WIDTH) scratch: the window, and the rows before it
    sizes: Floats  # (aspects,) scratch
    is_patient: Bools  # (n_watched,) whether its alarms begin on probation
    learn_from: Ints  # (n_watched,) the first block that is compared at all
    alarm_from: Ints  # (n_watched,) the first that an alarm may rest on
    rises_only: Bools  # (1,)


def blank_windows(n_levels: int, n_watched: int) -> Windows:
    by_aspect = n_levels, n_watched, N_ASPECTS
    return Windows(
        Habit(
            np.zeros(by_aspect, np.float32),
            np.full((*by_aspect, _LAG), -1, np.float32),
            np.zeros(by_aspect, np.float32),
            np.zeros(n_watched),
            np.full((n_levels, n_watched, 2), [np.inf, -np.inf], np.float32),
        ),
        Alarms(
            excess=np.zeros(n_watched),
            level=np.zeros(n_watched, np.int64),
            start=np.full(n_watched, -1),
            due=np.zeros(n_watched, np.int64),
            aspect=np.zeros(n_watched, np.int64),
            size=np.zeros(n_watched),
            before=np.zeros((n_watched, CELL_WIDTH), np.float32),
        ),
        cells=np.zeros((n_levels, RING, n_watched, CELL_WIDTH), np.float32),
        block=np.zeros((n_watched, CELL_WIDTH), np.float32),
        sums=np.zeros((2, CELL_WIDTH), np.float32),
        sizes=np.zeros(N_ASPECTS),
        is_patient=np.zeros(n_watched, np.bool_),
        learn_from=np.zeros(n_watched, np.int64),
        alarm_from=np.zeros(n_watched, np.int64),
        rises_only=np.zeros(1, np.bool_),
    )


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


@kernel()
def _is_free(alarms: Alarms, level: int, line: int) -> bool:
    """Tell whether a line has no alarm, or only a longer window's on probation, which gives way."""
    return alarms.start[line] < 0 or (alarms.due[line] > 0 and level < alarms.level[line])


@kernel(inline=False)
def _judge(pinned: Any, level: int, line: int, aspect: int, size: float, least: float) -> bool:
    """Raise an alarm if `size` exceeds `least` and the habit, and queue it to become habit itself."""
    habit, alarms = pinned.state.windows.habit, pinned.state.windows.alarms
    at, is_alarm = (level, line, aspect), False
    if np.isnan(size):
        return False
    if size > 0.8 * least and size > habit.records[at] and habit.n_tests[0, line, aspect] >= _FEWEST_TESTS:
        excess = size / max(least, threshold(habit, level, line, aspect))
        alarms.excess[line], is_alarm = max(alarms.excess[line], excess), excess > 1
        if is_alarm and _is_free(alarms, level, line):
            alarms.aspect[line] = min(aspect, LEAP)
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
    mean, old_mean = new[d.MEANS] / new[d.N_BLOCKS], old[d.MEANS] / old[d.N_BLOCKS]
    lowest, highest = extremes[0], extremes[1] = min(extremes[0], old_mean), max(extremes[1], old_mean)
    width, beyond = d.block_range(new, old), max(mean - highest, lowest - mean)
    least = np.inf if only_learn else 0.75 * width
    is_alarm = _judge(pinned, level, line, LEAP, windows.sizes[LEAP], least)
    least = max(least, (highest - lowest) / 2)
    return is_alarm | _judge(pinned, level, line, RANGE, beyond * (beyond > width / 4), least)


@kernel()
def _test(pinned: Any, level: int, line: int, least: float) -> bool:
    """Judge each aspect that was measured. A score needs `least` standard errors."""
    windows = pinned.state.windows
    sizes = windows.sizes
    is_alarm = _judge(pinned, level, line, d.GAPS, sizes[d.GAPS], least)
    is_alarm |= _judge(pinned, level, line, d.RUNS, sizes[d.RUNS], 1.5 * least)  # A repeat ties two rows.
    if not np.isnan(sizes[LEAP]):
        is_alarm |= _test_mean(pinned, level, line, least == np.inf)
    return is_alarm | _judge(pinned, level, line, SHAPE, sizes[SHAPE], least)


@kernel(inline=False)
def dismiss(pinned: Any, line: int, n_levels: int) -> None:
    """End an alarm. What the lowest `n_levels` saw becomes habit at once, unless it was wiped."""
    habit, alarms = pinned.state.windows.habit, pinned.state.windows.alarms
    for level in range(min(n_levels, len(habit.records))):
        for aspect in range(N_ASPECTS):
            for size in habit.waiting[level, line, aspect]:
                habit.records[level, line, aspect] = max(habit.records[level, line, aspect], size)
    alarms.excess[line], alarms.start[line], alarms.due[line] = 0, -1, 0


@kernel()
def _sum_cells(cells: Singles, line: int, first: int, stop: int, out: Singles) -> None:
    low = middle = high = splat(0.0)  # The last lanes overlap the middle ones.
    for cell in range(first, stop):
        sums = cells[cell % RING, line]
        low, middle, high = low + load(sums, 0), middle + load(sums, LANES), high + load(sums, _LAST_LANES)
    store(out, 0, low)
    store(out, LANES, middle)
    store(out, _LAST_LANES, high)


@kernel()
def _check_level(level: int) -> int:
    """Give the level that ends a probation: a short window is too noisy for that, and a long one too slow."""
    return max(level - 1, 3)


@kernel()
def _end_probation(pinned: Any, line: int, is_number: bool, n_blocks: int) -> bool:
    """Tell whether the newest window still differs from the rows before the alarm. If not, dismiss that."""
    windows = pinned.state.windows
    alarms, level = windows.alarms, min(_check_level(windows.alarms.level[line]), len(windows.cells) - 1)
    _sum_cells(windows.cells[level], line, (n_blocks >> level) - WINDOW, n_blocks >> level, windows.sums[0])
    copy(alarms.before[line], windows.sums[1])
    d.measure(windows.sums[0], windows.sums[1], is_number, windows.rises_only[0], windows.sizes)
    if windows.sizes[alarms.aspect[line]] >= _STILL * alarms.size[line]:
        return True
    # A column that is often missing may have no values in this window, and is given another.
    if np.isnan(windows.sizes[alarms.aspect[line]]) and n_blocks < alarms.due[line] + 4 * _PROBATION:
        return False
    dismiss(pinned, line, alarms.level[line] + 1)  # Longer windows may yet show that it lasts.
    return False


@kernel(inline=False)
def end_block(pinned: Any, kinds: Ints, n_blocks: int) -> bool:
    """File the block that makes `n_blocks`, test each level at which a cell ends, and tell of any alarm."""
    windows, is_alarm = pinned.state.windows, False
    cells, alarms, n_watched = windows.cells, windows.alarms, len(windows.block)
    take_turns = n_watched > _MANY_LINES and n_blocks > _EARLY  # Then a line's windows do not overlap.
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
            if (
                first > n_cells - 2 * WINDOW
                or kinds[line] < NUMBER
                or (take_turns and (n_cells + line) % WINDOW)
            ):
                continue
            _sum_cells(cells[level], line, n_cells - WINDOW, n_cells, windows.sums[0])
            _sum_cells(cells[level], line, first, n_cells - WINDOW, windows.sums[1])
            bar = least if first << level >= windows.alarm_from[line] else np.inf
            d.measure(
                windows.sums[0], windows.sums[1], kinds[line] == NUMBER, windows.rises_only[0], windows.sizes
            )
            if _test(pinned, level, line, bar) and _is_free(alarms, level, line):
                alarms.level[line], alarms.start[line] = level, n_cells - WINDOW << level
                alarms.size[line] = windows.sizes[alarms.aspect[line]]
                alarms.due[line] = (
                    n_blocks + max(WINDOW << _check_level(level), _PROBATION)
                ) * windows.is_patient[line]
                _sum_cells(cells[level], line, first, n_cells - WINDOW, alarms.before[line])
                is_alarm |= not windows.is_patient[line]
    for line in range(n_watched):
        if alarms.due[line] and (
            alarms.excess[line] > _BEYOND_DOUBT
            or (
                n_blocks >= alarms.due[line] and _end_probation(pinned, line, kinds[line] == NUMBER, n_blocks)
            )
        ):
            alarms.due[line], is_alarm = 0, True
    return is_alarm
