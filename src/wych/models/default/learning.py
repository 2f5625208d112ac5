"""Learn from a label, and fold the tape."""

import numpy as np

from wych.kernels.jit import Singles, kernel
from wych.kernels.ledger import Sheets
from wych.kernels.pinned import Pinned
from wych.models.default.answering import copy, observe
from wych.models.default.build import CENTRE, HEAVIEST, HIGHEST, LOWEST, MEAN_WEIGHT, UNIT
from wych.models.default.candidates import BLEND, N_CANDIDATES, VERDICT_WIDTH, count, verdict_in
from wych.models.default.experts.categories import categories_learn
from wych.models.default.experts.forest import forest_learns
from wych.models.default.experts.history import LABEL_RATES, MISS_RATES, absorb, fade, sequence_learns
from wych.models.default.experts.linear import linear_learns, shortfalls, table_learns, table_scores
from wych.models.default.experts.metric import put_point
from wych.models.default.mixer import learn_amount, learn_class
from wych.models.default.priors import BLIND
from wych.models.default.state import (
    AGES,
    ASKED_AGE,
    BOOSTED,
    CREDIT,
    FROZEN,
    FULL_CREDIT,
    LIVE,
    LOCATED,
    LOG_UNIT,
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
_REACH = 30.0  # times the experts' range of amounts, for the history, which must follow a leap
# Effort follows errors: a surprising label brings the next rebuild nearer.
_EASY_COST = 0.4
_SURPRISE_COST = 4.0
_MOST_COST = 2.0


@kernel()
def _scale_target(pinned: Pinned[Mixture], place: int) -> float:
    """Scale a stored row's label for the experts. Returns it, less tightly clipped."""
    store, frame, targets = pinned.state.store, pinned.state.experts.frame, pinned.state.experts.targets
    scaled = (store.targets[place] - frame[CENTRE]) / frame[UNIT] if frame[UNIT] > 0 else 0.0
    targets.values[place] = min(max(scaled, frame[LOWEST]), frame[HIGHEST])
    targets.weights[place] = min(max(store.weights[place] / frame[MEAN_WEIGHT], 1e-6), HEAVIEST)
    return min(max(scaled, _REACH * frame[LOWEST]), _REACH * frame[HIGHEST])


@kernel()
def _teach_live(pinned: Pinned[Mixture], place: int, is_new: bool) -> None:
    """Let the live experts learn the stored row at `place`, which has just been located."""
    model = pinned.state
    experts, desk, n_classes = model.experts, model.desk, model.clock[N_CLASSES]
    n_outputs, amounts, spare = max(n_classes, 1), n_classes == 0, desk.scores[SPARE]
    target, weight = experts.targets.values[place], min(experts.targets.weights[place], _HEAVIEST_STEP)
    forest_learns(experts.forest, target, place)
    put_point(experts.neighbours.points, place, experts.metric.point)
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
def _teach_mixer(pinned: Pinned[Mixture], note: Singles, answered: float, place: int) -> float:
    """Let the mixer and the history learn a stored row's label. Returns how surprising it was."""
    model = pinned.state
    n_classes, verdict, ages = model.clock[N_CLASSES], verdict_in(note), int(note[AGES])
    scaled, amounts, n_lines = np.float32(_scale_target(pinned, place)), n_classes == 0, n_classes or 2
    target, weight = model.store.targets[place], model.experts.targets.weights[place]
    labels, rates, work = model.history.labels, model.desk.rates, model.desk.work
    fade(labels, n_lines, rates[LABEL_RATES])
    absorb(labels, rates[LABEL_RATES], scaled, np.float32(1), amounts)
    if n_classes:
        sequence_learns(model.history, n_classes, int(target))
    if ages < 0 or not np.isfinite(note[LOG_UNIT]):  # There was no answer to learn from.
        return 0.5

    # A miss is the label, less what BLIND said.
    fade(labels, n_lines, rates[MISS_RATES])
    absorb(labels, rates[MISS_RATES], scaled, np.float32(1), amounts)
    said = verdict.said[BLIND * N_CANDIDATES :]
    if n_classes:
        for candidate in range(count(verdict)):
            absorb(labels, rates[MISS_RATES], verdict.candidates[candidate], -said[candidate], amounts)
        return learn_class(model.mixer, model.priors, verdict, ages, target, weight, work)
    unit, frame = np.exp(np.float64(note[LOG_UNIT])), model.experts.frame
    gap = min(max((target - answered) / unit + verdict.said[BLEND], -1e5), 1e5)
    reach = _REACH * (frame[HIGHEST] - frame[LOWEST])
    miss = min(max((gap - said[0]) * min(unit / frame[UNIT], 1e9), -reach), reach)
    absorb(labels, rates[MISS_RATES], np.float32(scaled - miss), np.float32(-1), amounts)
    return learn_amount(model.mixer, model.priors, verdict, ages, gap, unit, weight, work)


@kernel()
def _learn(pinned: Pinned[Mixture], ledger: Pinned[Sheets], record: int) -> None:
    tape, slots, clock, store = ledger.state.tape, ledger.state.slots, pinned.state.clock, pinned.state.store
    place, slot = clock[N_STORED], tape.slot[record]
    copy(slots.values[slot], store.values[place])
    copy(slots.notes[slot, VERDICT_WIDTH:AGES], store.trends[place])
    store.targets[place], store.weights[place] = tape.target[record], tape.weight[record]
    store.numbers[place] = clock[N_LABELS]
    store.surprises[place] = surprise = _teach_mixer(pinned, slots.notes[slot], slots.answers[slot, 0], place)
    if clock[LOCATED] != tape.row[record]:
        locate(pinned, store.values[place], store.trends[place], pinned.state.seen, False)
    _teach_live(pinned, place, True)
    clock[N_LABELS] += 1
    clock[N_STORED] += 1
    clock[NEWEST_LABELLED] = max(clock[NEWEST_LABELLED], tape.row[record])
    clock[CREDIT] -= int(FULL_CREDIT * min(_EASY_COST + _SURPRISE_COST * surprise, _MOST_COST))
    clock[LOCATED] = clock[ASKED_AGE] = -1


@kernel()
def fold(pinned: Pinned[Mixture], ledger: Pinned[Sheets], start: int, stop: int) -> int:
    """Work through the tape. Returns `stop`, or minus the next record if a rebuild is due before it."""
    clock = pinned.state.clock
    for record in range(start, stop):
        if np.isnan(ledger.state.tape.target[record]):
            observe(pinned, ledger, record)
        else:
            _learn(pinned, ledger, record)
            if clock[CREDIT] <= 0 or clock[N_STORED] == len(pinned.state.experts.targets.values):
                return -(record + 1)
    return stop


@kernel()
def catch_up(pinned: Pinned[Mixture], first: int, n_built: int) -> None:
    """Teach new experts the stored rows from `first` on, and place the previous row under their metric."""
    model = pinned.state
    clock, n_classes = model.clock, model.clock[N_CLASSES]
    clock[N_CLASSES] = min(n_classes, len(model.experts.priors))
    for place in range(first, clock[N_STORED]):
        if place >= n_built:  # After a restore, these are learned just as they were the first time.
            _scale_target(pinned, place)
            if n_classes:
                clock[N_CLASSES] = max(clock[N_CLASSES], int(model.store.targets[place]) + 1)
        locate(pinned, model.store.values[place], model.store.trends[place], model.seen, False)
        _teach_live(pinned, place, False)
    clock[N_CLASSES] = n_classes
    for row, point in ((model.seen.row, model.seen.point), (model.asked.row, model.asked.point)):
        locate(pinned, row, model.desk.note[VERDICT_WIDTH:], model.seen, False)
        copy(model.experts.metric.point, point)
