"""Answer a row: in its place in the stream, on its own, or after others that were only asked about."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.kernels.ledger import Sheets, Slots
from wych.kernels.pinned import Pinned
from wych.models.default.build import CENTRE, UNIT
from wych.models.default.candidates import (
    BLEND,
    VERDICT_WIDTH,
    count,
    propose_amount,
    propose_classes,
    verdict_in,
    write_probabilities,
)
from wych.models.default.context import USUAL_FLIPS, USUAL_JUMP, Context, closeness, move_on, order_is_lost
from wych.models.default.experts.history import ECHO_RATES, absorb, fade
from wych.models.default.experts.metric import Pairs
from wych.models.default.experts.sheet import ECHO_LAST, ECHO_RUN
from wych.models.default.mixer import UNORDERED, age_range, weigh
from wych.models.default.state import (
    AGES,
    ASKED_AGE,
    ASKING,
    BASE,
    JUMP,
    LOCATED,
    LOG_UNIT,
    N_CLASSES,
    NEWEST_LABELLED,
    SPARE,
    Mixture,
)
from wych.models.default.views import gather, locate
from wych.models.protocol import OLDEST

_ECHO_CARRY = 0.95
_NEGLECTED = 0.5


@kernel(inline=True)
def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@kernel()
def _same(one: Floats, other: Floats) -> bool:
    differences = 0
    for place in range(len(one)):
        left, right = one[place], other[place]
        differences += (left != right) & ((left == left) | (right == right))
    return differences == 0


@kernel()
def _consult(pinned: Pinned[Mixture], row: Floats, context: Context, age: int) -> None:
    """Leave the answer to a row, and its note, on the desk."""
    model = pinned.state
    desk, n_classes, frame = model.desk, model.clock[N_CLASSES], model.experts.frame
    verdict, shares = verdict_in(desk.note), desk.scores[SPARE]
    desk.note[AGES] = ages = UNORDERED if age >= OLDEST else age_range(age)
    # At an age that labels have not taught, order is trusted only while the rows seem to have one.
    ordered = ages < UNORDERED and (model.mixer.neglect[ages] < _NEGLECTED or not order_is_lost(context))
    locate(pinned, row, desk.note[VERDICT_WIDTH:], context, True)
    gather(pinned, context, ages)
    if n_classes:
        propose_classes(model.priors, desk.sheet, n_classes, ordered, verdict, shares)
    else:
        desk.note[LOG_UNIT], desk.note[BASE] = (
            np.log(frame[UNIT]),
            propose_amount(model.priors, desk.sheet, verdict),
        )
    weigh(model.mixer, model.priors, verdict, ages, ordered, n_classes == 0, desk.work)
    if n_classes:
        write_probabilities(verdict, shares, n_classes, desk.answer)
    else:
        amount = frame[CENTRE] + frame[UNIT] * (np.float64(desk.note[BASE]) + verdict.said[BLEND])
        desk.answer[0] = min(max(amount, -1e308), 1e308)


@kernel()
def _join(pinned: Pinned[Mixture], context: Context, row: Floats, point: Pairs, note: Singles) -> None:
    """Let an answered row join a context."""
    model = pinned.state
    verdict, n_classes, rates = verdict_in(note), model.clock[N_CLASSES], model.desk.rates[ECHO_RATES]
    rates[ECHO_RUN] = 1 - _ECHO_CARRY * closeness(context, note[JUMP])
    flip = 1 - context.echo[int(verdict.candidates[0]), ECHO_LAST] if n_classes else 0.0
    fade(context.echo, n_classes or 2, rates)
    for place in range(count(verdict)):
        if n_classes:
            absorb(context.echo, rates, verdict.candidates[place], verdict.said[place], False)
        else:
            absorb(context.echo, rates, note[BASE] + verdict.said[place], np.float32(1), True)
    taught = model.mixer.neglect[int(note[AGES])] < _NEGLECTED
    move_on(context, row, point, note[VERDICT_WIDTH:], note[JUMP], flip, taught)


@kernel()
def observe(pinned: Pinned[Mixture], ledger: Pinned[Sheets], record: int) -> None:
    model, tape, slots = pinned.state, ledger.state.tape, ledger.state.slots
    clock, desk, slot = model.clock, model.desk, tape.slot[record]
    row, age = slots.values[slot], min(tape.row[record] - clock[NEWEST_LABELLED] - 1, OLDEST - 1)
    if not (clock[ASKED_AGE] == age and _same(row, desk.row)):
        _consult(pinned, row, model.seen, age)
    clock[LOCATED], clock[ASKED_AGE] = tape.row[record], -1
    copy(desk.note, slots.notes[slot])
    copy(desk.answer, slots.answers[slot])
    _join(pinned, model.seen, row, model.experts.metric.point, desk.note)


@kernel()
def _follow_asked(pinned: Pinned[Mixture], row: Floats) -> None:
    """Bring the context of the asked rows up to just before `row`. It branches off the stream's."""
    seen, asked, context = pinned.state.seen, pinned.state.asked, pinned.state.asked.context
    if not pinned.state.clock[ASKING]:
        for line in range(len(seen.echo)):
            copy(seen.echo[line], context.echo[line])
        for pace in range(len(seen.levels)):
            copy(seen.levels[pace], context.levels[pace])
        copy(seen.gauges, context.gauges)
        copy(seen.row, context.row)
        copy(seen.point, context.point)
    elif not _same(row, asked.row):
        _join(pinned, context, asked.row, asked.point, asked.note)
    for gauge in (USUAL_JUMP, USUAL_FLIPS):
        context.gauges[gauge] = seen.gauges[gauge]


@kernel()
def answer(pinned: Pinned[Mixture], values: Floats, age: int, out: Floats) -> None:
    model = pinned.state
    clock, desk, asked = model.clock, model.desk, model.asked
    in_a_run = 0 < age < OLDEST and len(values) == 1
    for place in range(len(values)):
        row = values[place]
        if in_a_run:
            _follow_asked(pinned, row)
        _consult(pinned, row, asked.context if in_a_run else model.seen, age)
        copy(desk.answer, out[place])
        copy(row, asked.row if in_a_run else desk.row)
    if in_a_run:
        copy(desk.note, asked.note)
        copy(model.experts.metric.point, asked.point)
    # The same row, if it is observed next, needs no second answer.
    clock[LOCATED], clock[ASKED_AGE] = -1, -1 if in_a_run or not len(values) else age
    clock[ASKING] = in_a_run or (clock[ASKING] and age > 0)


def leave_unanswered(slots: Slots, places: Ints, amounts: bool) -> None:
    """Mark rows that came before any label."""
    slots.answers[places] = np.nan if amounts else 0
    slots.notes[places] = 0
    slots.notes[places, AGES] = -1
