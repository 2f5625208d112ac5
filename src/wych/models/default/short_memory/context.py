"""What the rows just before say about a row, whether or not their labels have come."""

from typing import NamedTuple

import numpy as np

from wych.core.state import grown
from wych.kernels.jit import Floats, Indices, Ints, Singles, kernel
from wych.kernels.simd import LANES, copy, gather, greater, lesser, load, padded, store, zeros
from wych.models.default.short_memory.learners.metric import MAX_DIMS, Pairs
from wych.models.default.short_memory.meta_features import N_META

_PACES = (1.0, 0.15, 0.03)
N_TRENDS = len(_PACES) * LANES
_MOST_LEFT = 0.9
_CLOSE = 2.0
_LOST_FLIPS = 1.3
_LOST_MARGIN = 0.15
_LOST_JUMP = 2.0

USUAL_JUMP, RECENT_JUMP, USUAL_FLIPS, RECENT_FLIPS, N_ROWS = range(5)


class Context(NamedTuple):
    levels: Singles  # (n_paces, LANES) moving averages of the followed columns
    answer_means: (
        Singles  # (n_lines, N_META) moving averages of the settled answers, as in the meta-feature matrix
    )
    gauges: Floats  # of how alike successive rows and answers are
    row: Floats  # the previous row, raw
    point: Pairs  # and under the metric


class Trends(NamedTuple):
    """Which columns are followed, and which of their deviations the learners see."""

    columns: Ints  # (LANES,) the column that each lane follows, or -1
    sources: Ints  # (LANES,) the same, with 0 for -1
    in_use: Singles  # (LANES,) 1 or 0
    shown: Ints  # places among a row's N_TRENDS deviations, then zeros to the end of the last lanes
    scales: Singles  # of those, with the same zeros


def blank_context(n_lines: int) -> Context:
    return Context(
        levels=zeros((len(_PACES), LANES)),
        answer_means=zeros((n_lines, N_META)),
        gauges=zeros(5, np.float64),
        row=np.zeros(0),
        point=zeros(MAX_DIMS // 2, np.int32),
    )


def with_room(context: Context, n_lines: int, n_features: int) -> Context:
    answer_means, row = (
        grown(context.answer_means, (n_lines, N_META)),
        grown(context.row, (n_features,), np.nan),
    )
    return context._replace(answer_means=answer_means, row=row)


def choose_trends(columns: Ints, deviations: Singles, Z: Singles) -> Trends:
    """Show the deviations of columns that move slowly. In shuffled rows there are none."""
    variances = np.tile(np.where(columns >= 0, Z[:, columns].var(axis=0), 0), len(_PACES))
    spreads = (deviations**2).sum(axis=0) / np.maximum((deviations != 0).any(axis=1).sum(), 1)
    # Among independent rows, a deviation's variance is this multiple of the column's.
    by_chance = np.repeat([2 / (2 - pace) for pace in _PACES], LANES)
    shown = np.flatnonzero(
        (spreads > 1e-8) & (spreads < (_MOST_LEFT - 3 / len(Z) ** 0.5) * by_chance * variances)
    )
    width = (len(shown) and padded(len(shown)),)
    scales = grown((spreads[shown] ** -0.5).astype(np.float32), width)
    return Trends(
        columns, np.maximum(columns, 0), (columns >= 0).astype(np.float32), grown(shown, width), scales
    )


@kernel()
def measure_trends(trends: Trends, levels: Singles, z: Singles, absent: Indices, deviations: Singles) -> None:
    now = gather(z, trends.sources, 0) * load(trends.in_use, 0)
    if len(absent):
        store(deviations, 0, now)
        for lane in range(LANES):
            for column in absent:  # A gap is no movement.
                deviations[lane] = levels[0, lane] if column == trends.columns[lane] else deviations[lane]
        now = load(deviations, 0)
    for pace in range(len(_PACES)):
        store(deviations, pace * LANES, now - load(levels, (pace, 0)))


@kernel()
def show_trends(trends: Trends, deviations: Singles, columns: Singles) -> None:
    for first in range(0, len(trends.shown), LANES):
        scaled = gather(deviations, trends.shown, first) * load(trends.scales, first)
        store(columns, first, lesser(greater(scaled, -6.0), 6.0))


@kernel()
def closeness(context: Context, squared_distance: float) -> float:
    """Near 1 for a step that is short, as steps between successive rows go."""
    return 1 / (1 + squared_distance / (_CLOSE * np.exp(context.gauges[USUAL_JUMP])))


@kernel()
def order_is_lost(context: Context) -> bool:
    """Whether the latest rows jump about far more than the stream's used to, as shuffled rows would."""
    gauges = context.gauges
    restless = gauges[RECENT_FLIPS] > _LOST_FLIPS * gauges[USUAL_FLIPS] + _LOST_MARGIN
    return restless or gauges[RECENT_JUMP] > gauges[USUAL_JUMP] + _LOST_JUMP


@kernel()
def move_on(context: Context, row: Floats, point: Pairs, deviations: Singles) -> None:
    """Make `row` the previous row."""
    for pace in range(len(_PACES)):
        level = load(context.levels, (pace, 0)) + load(deviations, pace * LANES) * _PACES[pace]
        store(context.levels, (pace, 0), level + 1e-20)  # Keeps clear of slow, denormal floats.
    copy(row, context.row)
    copy(point, context.point)


@kernel()
def gauge_step(context: Context, jump: float, flip: float, taught: bool) -> None:
    """Note how far a row, and its answer, were from the previous ones."""
    if jump == 0:  # A repeat says nothing of how rows follow each other.
        return
    gauges = context.gauges
    gauges[N_ROWS] += 1
    slow, log_jump = max(1 / gauges[N_ROWS], 0.002), np.log(jump + 100)
    if taught:  # What is usual is what the stacker has learned on.
        gauges[USUAL_JUMP] += slow * (log_jump - gauges[USUAL_JUMP])
        gauges[USUAL_FLIPS] += slow * (flip + 1e-9 - gauges[USUAL_FLIPS])
    gauges[RECENT_JUMP] += max(slow, 0.06) * (log_jump - gauges[RECENT_JUMP])
    gauges[RECENT_FLIPS] += max(slow, 0.06) * (flip + 1e-9 - gauges[RECENT_FLIPS])
