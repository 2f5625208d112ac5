"""The way of one row through the model. Every front's rows take it."""

from typing import NamedTuple

import numpy as np


from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.kernels.lanes import LANES, load, store
from wych.kernels.ledger import Sheets, Slots
from wych.kernels.pinned import Pinned
from wych.models.default.build import CENTRE, HEAVIEST, HIGHEST, LOWEST, MEAN_WEIGHT, UNIT, Experts
from wych.models.default.context import (
    N_TRENDS,
    Context,
    closeness,
    measure_trends,
    move_on,
    order_is_lost,
    show_trends,
)
from wych.models.default.encoder import encode, rare_categories
from wych.models.default.experts import sheet as v
from wych.models.default.experts.elm import activate
from wych.models.default.experts.forest import descend, forest_learns, forest_median, forest_votes
from wych.models.default.experts.growth import Indices
from wych.models.default.experts.history import (
    ECHO_RATES,
    LABEL_RATES,
    MISS_RATES,
    History,
    absorb,
    fade,
    sequence_learns,
    sequence_votes,
)
from wych.models.default.experts.linear import (
    linear_learns,
    linear_scores,
    shortfalls,
    softmax,
    table_learns,
    table_scores,
)
from wych.models.default.experts.metric import Pairs, distance, embed, put_point
from wych.models.default.experts.neighbours import neighbour_votes
from wych.models.default.experts.sheet import MASS, N_VIEWS, SUM
from wych.models.default.mixer import (
    BLIND,
    N_CANDIDATES,
    N_MEMBERS,
    N_RANGES,
    UNORDERED,
    VERDICT_WIDTH,
    Mixer,
    Priors,
    age_range,
    learn_amount,
    learn_class,
    propose,
    propose_amount,
    verdict_in,
    weigh,
    write_probabilities,
)
from wych.models.default.store import Store
from wych.models.protocol import OLDEST

# A note holds the mixer's verdict, the row's trends, and then these.
_AGES, _LOG_UNIT, _BASE, _JUMP = range(VERDICT_WIDTH + N_TRENDS, VERDICT_WIDTH + N_TRENDS + 4)
NOTE_WIDTH = _JUMP + 1

# Places on the clock. The first four are saved.
N_LABELS, N_STORED, NEWEST_LABELLED, CREDIT, N_CLASSES, LOCATED, ANSWERED_AGE, N_KEYS, ASKING = range(9)
SAVED_COUNTS = 4
FULL_CREDIT = 100  # what an ordinary label spends towards the next rebuild

# Lines of scores.
_LIVE, _BOOSTED, _FROZEN, _OTHER = range(4)

_LIVE_RATE = 0.15
_BOOSTER_RATE = 0.02
_BOOSTER_OFFSET = 1.0
_CATEGORY_RATE = 0.3
_EASY_COST = 0.4
_SURPRISE_COST = 4.0
_MOST_COST = 2.0
_ECHO_CARRY = 0.95
_LOGIT_REACH = 8.0


class Desk(NamedTuple):
    """Working space, which still describes the last row."""

    row: Floats  # the last row that was answered
    note: Singles
    answer: Floats
    z: Singles
    sheet: Singles
    scores: Singles  # (4, padded classes)
    keys: Indices
    work: Singles
    rates: Singles
    labelled_point: Pairs


class Mixture(NamedTuple):
    clock: Ints
    store: Store
    history: History
    categories: Singles  # weights of the categories that have no column of their own
    mixer: Mixer
    priors: Priors
    seen: Context  # of the stream
    asked: Context  # of rows that were only asked about; never learned from or saved
    pending: Desk  # the last of those rows, which joins the context once another is asked about
    experts: Experts
    desk: Desk


@kernel()
def _locate(
    pinned: Pinned[Mixture], row: Floats, deviations: Singles, context: Context, measure: bool
) -> None:
    """Do the work that answering a row and learning from it share."""
    experts, desk, n_outputs = pinned.state.experts, pinned.state.desk, max(pinned.state.clock[N_CLASSES], 1)
    encode(experts.encoder, row, desk.z)
    if measure:
        measure_trends(experts.trends, context, desk.z, deviations)
    show_trends(experts.trends, deviations, desk.z[experts.linear.shape[1] :])
    descend(experts.forest, desk.z)
    embed(experts.metric, desk.z)
    linear_scores(experts.live_linear.weights, desk.z, n_outputs, desk.scores[_LIVE])
    table_scores(experts.booster, experts.forest.visited, n_outputs, desk.scores[_BOOSTED])
    for output in range(n_outputs):
        desk.scores[_BOOSTED, output] += desk.scores[_LIVE, output] * _BOOSTER_OFFSET
        desk.scores[_FROZEN, output] = 0
    linear_scores(experts.linear, desk.z, len(experts.linear), desk.scores[_FROZEN])
    pinned.state.clock[N_KEYS] = rare_categories(experts.encoder, row, desk.keys)


@kernel()
def _write_scores(sheet: Singles, view: int, scores: Singles, n_outputs: int, amounts: bool) -> None:
    top = scores[0]
    if amounts:
        sheet[SUM, view], sheet[MASS, view] = top, 1
        return
    for output in range(n_outputs):
        top = max(top, scores[output])
    for output in range(n_outputs):
        sheet[output, view] = max(scores[output] - top, np.float32(-_LOGIT_REACH))


@kernel()
def _gather_views(pinned: Pinned[Mixture], context: Context, ages: int) -> None:
    model = pinned.state
    experts, desk, n_classes = model.experts, model.desk, model.clock[N_CLASSES]
    sheet, point, other, amounts = desk.sheet, experts.metric.point, desk.scores[_OTHER], n_classes == 0
    n_lines, n_outputs, n_built = n_classes or 2, n_classes or 1, len(experts.priors)

    desk.note[_JUMP] = distance(point, context.point)
    near_previous = closeness(context, desk.note[_JUMP])
    near_labelled = closeness(context, distance(point, desk.labelled_point))
    for line in range(n_lines):
        for first in range(0, N_VIEWS, LANES):
            store(
                sheet,
                (line, first),
                load(model.history.labels, (line, first)) + load(context.echo, (line, first)),
            )
        sheet[line, v.ECHO_LAST] *= near_previous
        sheet[line, v.ECHO_RUN] *= near_previous
        sheet[line, v.LAST_IF_CLOSE] *= near_labelled

    forest_votes(experts.forest, model.clock[N_STORED], sheet, amounts)
    neighbour_votes(
        experts.neighbours,
        point,
        model.clock[N_STORED],
        ages >= N_RANGES - 1,
        experts.targets,
        sheet,
        amounts,
    )
    if len(experts.elm.weights):
        activate(experts.elm.centres, point, experts.elm.hidden)
        linear_scores(experts.elm.weights, experts.elm.hidden, n_built, other)
        _write_scores(sheet, v.ELM, other, n_built, amounts)
    _write_scores(sheet, v.LIVE_LINEAR, desk.scores[_LIVE], n_outputs, amounts)
    _write_scores(sheet, v.BOOSTER, desk.scores[_BOOSTED], n_outputs, amounts)
    has_trends = len(experts.trends.shown) > 0
    if has_trends:
        linear_scores(experts.trend_linear, desk.z, n_built, other)
    _write_scores(sheet, v.TREND_LINEAR, other if has_trends else desk.scores[_FROZEN], n_built, amounts)
    if model.clock[N_KEYS]:
        table_scores(model.categories, desk.keys[: model.clock[N_KEYS]], n_outputs, other)
        for output in range(n_outputs):
            sheet[output, v.CATEGORIES] = other[output]
    if experts.forest.views[-1] == v.FOREST:
        for line in range(n_lines):
            sheet[line, v.TREND_FOREST] = sheet[line, v.FOREST]
    if amounts:
        _write_scores(sheet, v.LINEAR, desk.scores[_FROZEN], 1, True)
        sheet[SUM, v.FOREST_SHARE], sheet[MASS, v.FOREST_SHARE] = forest_median(experts.forest), 1
        return

    sequence_votes(model.history, n_classes, sheet)
    softmax(desk.scores[_FROZEN], n_built, other)
    newcomers = np.float32(0)
    for line in range(n_built, n_classes):
        newcomers += sheet[line, v.ALL]
    for line in range(n_classes):
        views = sheet[line]
        if line < n_built:
            views[v.LINEAR], views[v.PRIOR] = other[line], experts.priors[line]
        if newcomers > 0 or line >= n_built:
            # The built experts know nothing of a newer class, so the neighbours speak for them.
            own, others = (
                (views[v.ALL], np.float32(0)) if line >= n_built else (np.float32(0), max(1 - newcomers, 0))
            )
            for view in (v.FOREST, v.TREND_FOREST, v.LINEAR, v.FAR, v.FAR_BROAD):
                views[view] = views[view] * others + own
            views[v.ELM] = views[v.ELM] * others + own - newcomers * (line < n_built) - (line >= n_built)
            views[v.FAR_GAP] = views[v.FAR_GAP] * (1 - newcomers) + views[v.ALL_GAP] * newcomers
            views[v.TREND_LINEAR] = views[v.TREND_LINEAR] * others if line < n_built else (own - 1) * 3
            views[v.PRIOR] = views[v.PRIOR] if line < n_built else -3
        views[v.FOREST_SHARE] = views[v.FOREST]


@kernel()
def _consult(pinned: Pinned[Mixture], row: Floats, context: Context, age: int) -> None:
    """Leave the answer to a row, and its note, on the desk."""
    model = pinned.state
    desk, n_classes, frame = model.desk, model.clock[N_CLASSES], model.experts.frame
    ages = UNORDERED if age >= OLDEST else age_range(age)
    # At an age that labels have not taught, order is trusted only while the rows seem to have one.
    trusted = ages == UNORDERED or model.mixer.neglect[ages] < 0.5 or not order_is_lost(context)
    verdict = verdict_in(desk.note)
    _locate(pinned, row, desk.note[VERDICT_WIDTH:], context, True)
    _gather_views(pinned, context, ages)
    desk.note[_AGES] = ages
    if n_classes:
        shares = desk.scores[_OTHER]
        found = propose(model.priors, desk.sheet, n_classes, ages, verdict, shares)
        weigh(model.mixer, model.priors, verdict, found, ages, trusted, False, desk.work)
        write_probabilities(verdict, found, shares, n_classes, desk.answer)
    else:
        base = propose_amount(model.priors, desk.sheet, verdict)
        weigh(model.mixer, model.priors, verdict, 1, ages, trusted, True, desk.work)
        said = verdict.said[N_MEMBERS * N_CANDIDATES]
        desk.answer[0] = min(max(frame[CENTRE] + frame[UNIT] * (np.float64(base) + said), -1e308), 1e308)
        desk.note[_LOG_UNIT], desk.note[_BASE] = np.log(frame[UNIT]), base


@kernel()
def _pass(model: Mixture, context: Context, row: Floats, point: Pairs, note: Singles, taught: bool) -> None:
    """Let an answered row join a context."""
    verdict, n_classes, rates = verdict_in(note), model.clock[N_CLASSES], model.desk.rates[ECHO_RATES]
    rates[v.ECHO_RUN] = 1 - _ECHO_CARRY * closeness(context, note[_JUMP])
    flip = 1 - context.echo[int(verdict.candidates[0]), v.ECHO_LAST] if n_classes else 0.0
    fade(context.echo, n_classes or 2, rates)
    for place in range(N_CANDIDATES):
        if verdict.candidates[place] < 0:
            break
        if n_classes:
            absorb(context.echo, rates, verdict.candidates[place], verdict.said[place], False)
        else:
            absorb(context.echo, rates, note[_BASE] + verdict.said[0], np.float32(1), True)
    move_on(context, row, point, note[VERDICT_WIDTH:], note[_JUMP], flip, taught)


@kernel()
def _copy(source: Singles, copy: Singles) -> None:
    for place in range(len(source)):
        copy[place] = source[place]


@kernel()
def _same(one: Floats, other: Floats) -> bool:
    differences = 0
    for place in range(len(one)):
        differences += (one[place] != other[place]) & (
            (one[place] == one[place]) | (other[place] == other[place])
        )
    return differences == 0


@kernel()
def _teach(pinned: Pinned[Mixture], place: int) -> None:
    """Let the live experts learn the stored row at `place`, which has just been located."""
    experts, desk, n_classes = pinned.state.experts, pinned.state.desk, pinned.state.clock[N_CLASSES]
    n_outputs, amounts, shortfall = max(n_classes, 1), n_classes == 0, desk.scores[_OTHER]
    target, weight = experts.targets.values[place], min(experts.targets.weights[place], np.float32(10))
    forest_learns(experts.forest, target, place)
    put_point(experts.neighbours.points, place, experts.metric.point)
    _copy(experts.metric.point, desk.labelled_point)
    shortfalls(desk.scores[_LIVE], n_outputs, target, weight, amounts, shortfall)
    linear_learns(experts.live_linear, desk.z, n_outputs, shortfall, _LIVE_RATE, 1.0)
    shortfalls(desk.scores[_BOOSTED], n_outputs, target, weight, amounts, shortfall)
    rate = _BOOSTER_RATE * 48 / len(experts.forest.visited)
    table_learns(experts.booster, experts.forest.visited, n_outputs, shortfall, rate)


@kernel(inline=True)
def _scale_target(pinned: Pinned[Mixture], place: int) -> float:
    """Scale a stored row's label for the experts. Returns it, less tightly clipped."""
    store, frame, targets = pinned.state.store, pinned.state.experts.frame, pinned.state.experts.targets
    scaled = (store.targets[place] - frame[CENTRE]) / frame[UNIT] if frame[UNIT] > 0 else 0.0
    targets.values[place] = min(max(scaled, frame[LOWEST]), frame[HIGHEST])
    targets.weights[place] = min(max(store.weights[place] / frame[MEAN_WEIGHT], 1e-6), HEAVIEST)
    return min(max(scaled, 30 * frame[LOWEST]), 30 * frame[HIGHEST])


@kernel()
def relearn(pinned: Pinned[Mixture], first: int, n_built: int) -> None:
    """Bring newly built experts up to date: teach them the stored rows from `first` on."""
    model = pinned.state
    clock, n_classes = model.clock, model.clock[N_CLASSES]
    clock[N_CLASSES] = min(n_classes, len(model.experts.priors))
    for place in range(first, clock[N_STORED]):
        if place >= n_built:
            _scale_target(pinned, place)
            if n_classes:
                clock[N_CLASSES] = max(clock[N_CLASSES], int(model.store.targets[place]) + 1)
        _locate(pinned, model.store.values[place], model.store.trends[place], model.seen, False)
        _teach(pinned, place)
    clock[N_CLASSES], clock[LOCATED], clock[ANSWERED_AGE] = n_classes, -1, -1
    for context in (model.seen, model.asked):
        _locate(pinned, context.row, model.desk.note[VERDICT_WIDTH:], context, True)
        _copy(model.experts.metric.point, context.point)


@kernel()
def _learn_from_note(
    pinned: Pinned[Mixture], note: Singles, answer: float, place: int, scaled: float
) -> float:
    """Let the mixer and the history learn a stored row's label. Returns how surprising it was."""
    model = pinned.state
    n_classes, verdict, rates, ages = (
        model.clock[N_CLASSES],
        verdict_in(note),
        model.desk.rates,
        int(note[_AGES]),
    )
    target, weight, labels = (
        model.store.targets[place],
        model.experts.targets.weights[place],
        model.history.labels,
    )
    surprise, said, amounts = 1.0, verdict.said[BLIND * N_CANDIDATES :], n_classes == 0
    fade(labels, n_classes or 2, rates[LABEL_RATES])
    absorb(labels, rates[LABEL_RATES], np.float32(scaled), np.float32(1), amounts)
    if n_classes:
        sequence_learns(model.history, n_classes, int(target))
    if ages < 0 or (amounts and not np.isfinite(note[_LOG_UNIT])):
        return 0.5
    fade(labels, n_classes or 2, rates[MISS_RATES])
    absorb(labels, rates[MISS_RATES], np.float32(scaled), np.float32(1), amounts)
    if n_classes:
        surprise = learn_class(model.mixer, model.priors, verdict, ages, target, weight, model.desk.work)
        for candidate in range(N_CANDIDATES):
            if verdict.candidates[candidate] >= 0:
                absorb(labels, rates[MISS_RATES], verdict.candidates[candidate], -said[candidate], False)
    else:
        unit, frame = np.exp(np.float64(note[_LOG_UNIT])), model.experts.frame
        gap = min(max((target - answer) / unit + verdict.said[N_MEMBERS * N_CANDIDATES], -1e5), 1e5)
        surprise = learn_amount(model.mixer, model.priors, verdict, ages, gap, unit, weight, model.desk.work)
        reach = 30 * (frame[HIGHEST] - frame[LOWEST])
        miss = min(max((gap - said[0]) * (unit / frame[UNIT]), -reach), reach) if frame[UNIT] > 0 else 0.0
        absorb(labels, rates[MISS_RATES], np.float32(scaled - miss), np.float32(-1), True)
    return surprise


@kernel()
def _learn(pinned: Pinned[Mixture], ledger: Pinned[Sheets], record: int) -> None:
    model, tape, slots = pinned.state, ledger.state.tape, ledger.state.slots
    clock, store, desk, slot = model.clock, model.store, model.desk, tape.slot[record]
    place, note, n_classes = clock[N_STORED], slots.notes[slot], clock[N_CLASSES]
    _copy(slots.values[slot], store.values[place])
    _copy(note[VERDICT_WIDTH : VERDICT_WIDTH + N_TRENDS], store.trends[place])
    store.targets[place], store.weights[place] = tape.target[record], tape.weight[record]
    store.numbers[place] = clock[N_LABELS]
    surprise = _learn_from_note(
        pinned, note, slots.answers[slot, 0] if n_classes == 0 else 0.0, place, _scale_target(pinned, place)
    )
    store.surprises[place] = surprise

    if clock[LOCATED] != tape.row[record]:
        _locate(pinned, store.values[place], store.trends[place], model.seen, False)
    _teach(pinned, place)
    if clock[N_KEYS]:
        keys = desk.keys[: clock[N_KEYS]]
        n_outputs, scores, targets = max(n_classes, 1), desk.scores[_OTHER], model.experts.targets
        table_scores(model.categories, keys, n_outputs, scores)
        for output in range(n_outputs):
            scores[output] += desk.scores[_FROZEN, output]
        shortfalls(
            scores,
            n_outputs,
            targets.values[place],
            min(targets.weights[place], np.float32(4)),
            n_classes == 0,
            scores,
        )
        table_learns(model.categories, keys, n_outputs, scores, _CATEGORY_RATE / len(keys) ** 0.5)

    clock[N_LABELS] += 1
    clock[N_STORED] += 1
    clock[NEWEST_LABELLED] = max(clock[NEWEST_LABELLED], tape.row[record])
    clock[CREDIT] -= int(FULL_CREDIT * min(_EASY_COST + _SURPRISE_COST * surprise, _MOST_COST))
    clock[LOCATED] = clock[ANSWERED_AGE] = -1


@kernel()
def _observe(pinned: Pinned[Mixture], ledger: Pinned[Sheets], record: int) -> None:
    model, tape, slots = pinned.state, ledger.state.tape, ledger.state.slots
    clock, desk, slot = model.clock, model.desk, tape.slot[record]
    row, age = slots.values[slot], min(tape.row[record] - clock[NEWEST_LABELLED] - 1, OLDEST - 1)
    if not (clock[ANSWERED_AGE] == age and _same(row, desk.row)):
        _consult(pinned, row, model.seen, age)
    clock[LOCATED], clock[ANSWERED_AGE] = tape.row[record], -1
    _copy(desk.note, slots.notes[slot])
    _copy(desk.answer, slots.answers[slot])
    _pass(
        model,
        model.seen,
        row,
        model.experts.metric.point,
        desk.note,
        model.mixer.neglect[age_range(age)] < 0.5,
    )


@kernel()
def fold(pinned: Pinned[Mixture], ledger: Pinned[Sheets], start: int, stop: int) -> int:
    """Work through the tape until `stop` or until a rebuild is due. Returns the next record."""
    clock = pinned.state.clock
    for record in range(start, stop):
        if np.isnan(ledger.state.tape.target[record]):
            _observe(pinned, ledger, record)
        else:
            _learn(pinned, ledger, record)
            if clock[CREDIT] <= 0 or clock[N_STORED] == len(pinned.state.experts.targets.values):
                return ~record
    return stop


@kernel()
def _ask_in_order(pinned: Pinned[Mixture], row: Floats, age: int) -> None:
    """Answer a row that follows other rows that were only asked about."""
    model = pinned.state
    clock, asked, pending = model.clock, model.asked, model.pending
    if not clock[ASKING]:
        for line in range(len(asked.echo)):
            _copy(model.seen.echo[line], asked.echo[line])
        for pace in range(len(asked.levels)):
            _copy(model.seen.levels[pace], asked.levels[pace])
        _copy(model.seen.gauges, asked.gauges)
        _copy(model.seen.row, asked.row)
        _copy(model.seen.point, asked.point)
    elif not _same(row, pending.row):
        _pass(model, asked, pending.row, pending.labelled_point, pending.note, False)
    _consult(pinned, row, asked, age)
    _copy(row, pending.row)
    _copy(model.desk.note, pending.note)
    _copy(model.experts.metric.point, pending.labelled_point)
    clock[ASKING] = 1


@kernel()
def answer(pinned: Pinned[Mixture], values: Floats, age: int, out: Floats) -> None:
    clock, desk = pinned.state.clock, pinned.state.desk
    for place in range(len(values)):
        clock[LOCATED] = clock[ANSWERED_AGE] = -1
        if 0 < age < OLDEST and len(values) == 1:
            _ask_in_order(pinned, values[place], age)
        else:
            _consult(pinned, values[place], pinned.state.seen, age)
            _copy(values[place], desk.row)
            clock[ANSWERED_AGE] = age  # The same row, if observed next, needs no second answer.
            clock[ASKING] *= age > 0
        _copy(desk.answer, out[place])


def leave_unanswered(slots: Slots, places: Ints, amounts: bool) -> None:
    """Mark rows that came before any label."""
    slots.answers[places] = np.nan if amounts else 0
    slots.notes[places] = 0
    slots.notes[places, _AGES] = -1
