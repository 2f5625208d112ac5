"""Choose the time at which each column of dates tells its age."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf
from statistics import median_low

from wych.columns.column import Column
from wych.columns.times import DAY

_FEWEST_TIMES = 12
_CLOCK_LIKE = 0.25  # Of their range, times in order take steps of under 0.1, and times in no order of 0.6.


def choose_ages(columns: Sequence[Column]) -> dict[str, str | float | None]:
    """Give each of a stream's columns of times its `age_at`.

    The row's own time is the column that best follows the order of the rows. It has no age, and the others'
    ages are taken at it. Where no column does so, the latest takes that place, and tells its own age at a
    fixed time. Dates and bare times of day are not compared with each other.
    """
    ages: dict[str, str | float | None] = {}
    for is_date in (True, False):
        group = [one for one in columns if one.recent_times and (abs(_typical(one)) > DAY) == is_date]
        if not group:
            continue
        for column in group:
            column.origin = _typical(column) if column.origin is None else column.origin
        disorders = {column.name: _disorder(column) for column in group}
        clocks = [column for column in group if (disorders[column.name] or inf) < _CLOCK_LIKE]
        in_use = [one for one in clocks or group if any(other.age_at == one.name for other in group)]
        if in_use:
            reference = in_use[0]
        elif clocks:
            reference = min(clocks, key=lambda column: disorders[column.name] or inf)
        else:
            reference = max(group, key=_typical)
        ages |= {column.name: reference.name for column in group}
        is_unordered = is_date and not clocks and disorders[reference.name] is not None
        ages[reference.name] = reference.origin if is_unordered else None
    return ages


def _typical(column: Column) -> float:
    return median_low(column.recent_times)


def _disorder(column: Column) -> float | None:
    """The usual step from row to row, as a share of the times' range. None until enough have come."""
    times = column.recent_times
    if len(times) < _FEWEST_TIMES or column.origin is None:
        return None
    ordered, quarter = sorted(times), len(times) // 4
    reach = max(ordered[-1 - quarter] - ordered[quarter], abs(_typical(column) - column.origin), 1)
    return median_low([abs(after - before) for before, after in pairwise(times)]) / reach
