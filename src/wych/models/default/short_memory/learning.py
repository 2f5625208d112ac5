"""Store a labelled row, and teach those base learners that learn between refits."""

import numpy as np

from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.losses import softmax
from wych.kernels.pinned import Pinned
from wych.kernels.simd import copy
from wych.models.default.short_memory.candidates import PREDICTION_WIDTH
from wych.models.default.short_memory.learners.categories import categories_learn
from wych.models.default.short_memory.learners.forest import forest_learns, forest_support
from wych.models.default.short_memory.learners.linear import (
    linear_learns,
    shortfalls,
    table_learns,
    table_scores,
)
from wych.models.default.short_memory.learners.metric import put_point
from wych.models.default.short_memory.predicting import locate
from wych.models.default.short_memory.state import (
    AGES,
    ASKED_AGE,
    BOOSTED,
    BUDGET,
    FROZEN,
    LABEL_COST,
    LIVE,
    LOCATED,
    N_CLASSES,
    N_KEYS,
    N_LABELS,
    N_STORED,
    NEWEST_LABELLED,
    SPARE,
    State,
)
from wych.models.default.short_memory.target_scaler import N_BUILT, USUAL_LOSS, scaled_target, scaled_weight

_LIVE_RATE = 0.15
_BOOSTER_RATE = 1.0  # shared among the nodes that a row visits
_HEAVIEST_STEP = 8.0
_AMOUNT_LOSS = 0.5
_LINEAR_SHARE = 0.3

# Effort follows errors: a surprising label brings the next refit nearer.
_EASY_COST = 0.35
_LOSS_COST = 4.5
_MOST_COST = 2.0
_LOOK_EVERY = 32
_BREAK_LABELS = 160
_BREAK_RISE = 0.15
_AMOUNT_BREAK_RISE = 0.35


@kernel()
def _loss(pinned: Pinned[State], target: float) -> float:
    """How wrong the learners that ignore order are about the row that has been located, from 0 to 1."""
    learners, scores = pinned.state.learners, pinned.state.work.scores
    amounts = pinned.state.counters[N_CLASSES] == 0
    forest = forest_support(learners.forest, target, amounts)
    if amounts:
        return min(_AMOUNT_LOSS * abs(target - forest), 1)
    if target >= len(learners.priors):
        return 1.0
    softmax(scores[FROZEN], len(learners.priors), scores[SPARE])
    right = min(max(forest + _LINEAR_SHARE * (scores[SPARE, int(target)] - forest), 0), 1)
    # Averages of votes are too unsure, so their odds are raised to the power 1.5.
    wrong = (1 - right) * np.sqrt(1 - right)
    return wrong / (wrong + right * np.sqrt(right))


@kernel()
def _has_broken(pinned: Pinned[State], place: int) -> bool:
    """Whether two stretches of labels in a row have surprised these learners far more than is usual."""
    scaler, losses, stretch = pinned.state.learners.scaler, pinned.state.replay.losses, _BREAK_LABELS
    if place - 2 * stretch < scaler[N_BUILT]:
        return False
    earlier = later = 0.0
    for back in range(1, stretch + 1):
        earlier, later = earlier + losses[place - stretch - back], later + losses[place - back]
    rise = _BREAK_RISE if pinned.state.counters[N_CLASSES] else _AMOUNT_BREAK_RISE
    return min(earlier, later) / stretch > scaler[USUAL_LOSS] + rise


@kernel(inline=False)
def _learn(pinned: Pinned[State], place: int, is_located: bool, is_new: bool) -> None:
    """Let the live learners learn the stored row at `place`."""
    model = pinned.state
    learners, replay, work, n_classes = model.learners, model.replay, model.work, model.counters[N_CLASSES]
    n_outputs, amounts, spare = max(n_classes, 1), n_classes == 0, work.scores[SPARE]
    if not is_located:
        locate(pinned, replay.values[place], replay.trends[place], model.seen.levels[:0])
    if place >= learners.scaler[N_BUILT]:  # The refit placed the earlier rows.
        learners.targets.values[place] = scaled_target(learners.scaler, replay.targets[place], 1.0)
        learners.targets.weights[place] = scaled_weight(learners.scaler, replay.weights[place])
        put_point(learners.neighbours.points, place, learners.metric.point)
    target, weight = learners.targets.values[place], min(learners.targets.weights[place], _HEAVIEST_STEP)
    forest_learns(learners.forest, target, place)
    copy(learners.metric.point, work.labelled_point)
    shortfalls(work.scores[LIVE], n_outputs, target, weight, amounts, spare)
    linear_learns(learners.live_linear, work.z, n_outputs, spare, _LIVE_RATE, 1.0)
    shortfalls(work.scores[BOOSTED], n_outputs, target, weight, amounts, spare)
    visited = learners.forest.visited
    table_learns(learners.booster, visited, n_outputs, spare, _BOOSTER_RATE / len(visited))
    if is_new and model.counters[N_KEYS]:  # The categories' table outlives a refit.
        keys = work.keys[: model.counters[N_KEYS]]
        table_scores(model.categories.weights, keys, n_outputs, spare)
        for output in range(n_outputs):
            spare[output] += work.scores[FROZEN, output]
        shortfalls(spare, n_outputs, target, weight, amounts, spare)
        categories_learn(model.categories, keys, n_outputs, spare)


@kernel()
def store_and_learn(
    pinned: Pinned[State], row: int, values: Floats, cache: Singles, target: float, weight: float
) -> None:
    counters, replay = pinned.state.counters, pinned.state.replay
    place = counters[N_STORED]
    copy(values, replay.values[place])
    copy(cache[PREDICTION_WIDTH:AGES], replay.trends[place])
    replay.targets[place], replay.weights[place], replay.numbers[place] = target, weight, counters[N_LABELS]
    _learn(pinned, place, counters[LOCATED] == row, True)
    replay.losses[place] = loss = _loss(pinned, pinned.state.learners.targets.values[place])
    counters[BUDGET] -= int(LABEL_COST * min(_EASY_COST + _LOSS_COST * loss, _MOST_COST))
    if counters[N_LABELS] % _LOOK_EVERY == 0 and _has_broken(pinned, place):
        counters[BUDGET] = 0
    counters[N_LABELS] += 1
    counters[N_STORED] += 1
    counters[NEWEST_LABELLED] = max(counters[NEWEST_LABELLED], row)
    counters[LOCATED] = counters[ASKED_AGE] = -1


@kernel()
def catch_up(pinned: Pinned[State], first: int) -> None:
    """Teach new learners the stored rows from `first` on, and place the previous row under their metric."""
    model = pinned.state
    counters, n_classes = model.counters, model.counters[N_CLASSES]
    counters[N_CLASSES] = min(n_classes, len(model.learners.priors))
    for place in range(first, counters[N_STORED]):
        if n_classes:  # After a restore, a class that came since the build joins where it first did.
            counters[N_CLASSES] = max(counters[N_CLASSES], int(model.replay.targets[place]) + 1)
        _learn(pinned, place, False, False)
    counters[N_CLASSES] = n_classes
    for row, point in ((model.seen.row, model.seen.point), (model.asked.row, model.asked.point)):
        locate(pinned, row, model.work.cache[PREDICTION_WIDTH:], model.seen.levels[:0])
        copy(model.learners.metric.point, point)
