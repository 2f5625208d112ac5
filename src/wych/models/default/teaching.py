"""The experts' side of a label: store the row, and teach those experts that learn between rebuilds."""

import numpy as np

from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import copy
from wych.models.default.candidates import VERDICT_WIDTH
from wych.models.default.experts.categories import categories_learn
from wych.models.default.experts.forest import forest_learns, forest_support
from wych.models.default.experts.linear import linear_learns, shortfalls, softmax, table_learns, table_scores
from wych.models.default.experts.metric import put_point
from wych.models.default.frame import N_BUILT, USUAL_SURPRISE, scaled_target, scaled_weight
from wych.models.default.state import (
    AGES,
    ASKED_AGE,
    BOOSTED,
    CREDIT,
    FROZEN,
    FULL_CREDIT,
    LIVE,
    LOCATED,
    N_CLASSES,
    N_KEYS,
    N_LABELS,
    N_STORED,
    NEWEST_LABELLED,
    SPARE,
    Mixture,
)
from wych.models.default.views import locate

_LIVE_RATE = 0.15
_BOOSTER_RATE = 1.0  # shared among the nodes that a row visits
_HEAVIEST_STEP = 8.0
_AMOUNT_SURPRISE = 0.5
_LINEAR_SHARE = 0.3

# Effort follows errors: a surprising label brings the next rebuild nearer.
_EASY_COST = 0.35
_SURPRISE_COST = 4.5
_MOST_COST = 2.0
_LOOK_EVERY = 32
_BREAK_LABELS = 160
_BREAK_RISE = 0.15
_AMOUNT_BREAK_RISE = 0.35


@kernel()
def _surprise(pinned: Pinned[Mixture], target: float) -> float:
    """How wrong the experts that ignore order are about the row that has been located, from 0 to 1."""
    experts, scores = pinned.state.experts, pinned.state.desk.scores
    amounts = pinned.state.clock[N_CLASSES] == 0
    forest = forest_support(experts.forest, target, amounts)
    if amounts:
        return min(_AMOUNT_SURPRISE * abs(target - forest), 1)
    if target >= len(experts.priors):
        return 1.0
    softmax(scores[FROZEN], len(experts.priors), scores[SPARE])
    right = min(max(forest + _LINEAR_SHARE * (scores[SPARE, int(target)] - forest), 0), 1)
    # Averages of votes are too unsure, so their odds are raised to the power 1.5.
    wrong = (1 - right) * np.sqrt(1 - right)
    return wrong / (wrong + right * np.sqrt(right))


@kernel()
def _has_broken(pinned: Pinned[Mixture], place: int) -> bool:
    """Whether two stretches of labels in a row have surprised these experts far more than is usual."""
    frame, surprises, stretch = pinned.state.experts.frame, pinned.state.store.surprises, _BREAK_LABELS
    if place - 2 * stretch < frame[N_BUILT]:
        return False
    earlier = later = 0.0
    for back in range(1, stretch + 1):
        earlier, later = earlier + surprises[place - stretch - back], later + surprises[place - back]
    rise = _BREAK_RISE if pinned.state.clock[N_CLASSES] else _AMOUNT_BREAK_RISE
    return min(earlier, later) / stretch > frame[USUAL_SURPRISE] + rise


@kernel(inline=False)
def _teach(pinned: Pinned[Mixture], place: int, is_located: bool, is_new: bool) -> None:
    """Let the live experts learn the stored row at `place`."""
    model = pinned.state
    experts, store, desk, n_classes = model.experts, model.store, model.desk, model.clock[N_CLASSES]
    n_outputs, amounts, spare = max(n_classes, 1), n_classes == 0, desk.scores[SPARE]
    if not is_located:
        locate(pinned, store.values[place], store.trends[place], model.seen.levels[:0])
    # The build placed the earlier rows, and the trail may be reading them.
    if place >= experts.frame[N_BUILT]:
        experts.targets.values[place] = scaled_target(experts.frame, store.targets[place], 1.0)
        experts.targets.weights[place] = scaled_weight(experts.frame, store.weights[place])
        put_point(experts.neighbours.points, place, experts.metric.point)
    target, weight = experts.targets.values[place], min(experts.targets.weights[place], _HEAVIEST_STEP)
    forest_learns(experts.forest, target, place)
    copy(experts.metric.point, desk.labelled_point)
    shortfalls(desk.scores[LIVE], n_outputs, target, weight, amounts, spare)
    linear_learns(experts.live_linear, desk.z, n_outputs, spare, _LIVE_RATE, 1.0)
    shortfalls(desk.scores[BOOSTED], n_outputs, target, weight, amounts, spare)
    visited = experts.forest.visited
    table_learns(experts.booster, visited, n_outputs, spare, _BOOSTER_RATE / len(visited))
    if is_new and model.clock[N_KEYS]:  # The categories' table outlives a rebuild.
        keys = desk.keys[: model.clock[N_KEYS]]
        table_scores(model.categories.weights, keys, n_outputs, spare)
        for output in range(n_outputs):
            spare[output] += desk.scores[FROZEN, output]
        shortfalls(spare, n_outputs, target, weight, amounts, spare)
        categories_learn(model.categories, keys, n_outputs, spare)


@kernel()
def teach_experts(
    pinned: Pinned[Mixture], row: int, values: Floats, note: Singles, target: float, weight: float
) -> None:
    clock, store = pinned.state.clock, pinned.state.store
    place = clock[N_STORED]
    copy(values, store.values[place])
    copy(note[VERDICT_WIDTH:AGES], store.trends[place])
    store.targets[place], store.weights[place], store.numbers[place] = target, weight, clock[N_LABELS]
    _teach(pinned, place, clock[LOCATED] == row, True)
    store.surprises[place] = surprise = _surprise(pinned, pinned.state.experts.targets.values[place])
    clock[CREDIT] -= int(FULL_CREDIT * min(_EASY_COST + _SURPRISE_COST * surprise, _MOST_COST))
    if clock[N_LABELS] % _LOOK_EVERY == 0 and _has_broken(pinned, place):
        clock[CREDIT] = 0
    clock[N_LABELS] += 1
    clock[N_STORED] += 1
    clock[NEWEST_LABELLED] = max(clock[NEWEST_LABELLED], row)
    clock[LOCATED] = clock[ASKED_AGE] = -1


@kernel()
def catch_up(pinned: Pinned[Mixture], first: int) -> None:
    """Teach new experts the stored rows from `first` on, and place the previous row under their metric."""
    model = pinned.state
    clock, n_classes = model.clock, model.clock[N_CLASSES]
    clock[N_CLASSES] = min(n_classes, len(model.experts.priors))
    for place in range(first, clock[N_STORED]):
        if n_classes:  # After a restore, a class that came since the build joins where it first did.
            clock[N_CLASSES] = max(clock[N_CLASSES], int(model.store.targets[place]) + 1)
        _teach(pinned, place, False, False)
    clock[N_CLASSES] = n_classes
    for row, point in ((model.seen.row, model.seen.point), (model.asked.row, model.asked.point)):
        locate(pinned, row, model.desk.note[VERDICT_WIDTH:], model.seen.levels[:0])
        copy(model.experts.metric.point, point)
