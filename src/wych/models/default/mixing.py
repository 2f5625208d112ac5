"""The mixer's side of a row: turn the experts' sheet into an answer, and learn from the label."""

import numpy as np

from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import LANES, load, store
from wych.models.default.candidates import (
    BLEND,
    N_CANDIDATES,
    count,
    propose_amount,
    propose_classes,
    verdict_in,
    write_probabilities,
)
from wych.models.default.context import Context, closeness, gauge_step, order_is_lost
from wych.models.default.experts.history import (
    ECHO_RATES,
    LABEL_RATES,
    MISS_RATES,
    absorb,
    fade,
    sequence_learns,
    sequence_votes,
)
from wych.models.default.experts.sheet import ECHO_LAST, ECHO_RUN, LAST_IF_CLOSE, N_VIEWS
from wych.models.default.frame import CENTRE, HIGHEST, LOWEST, UNIT, scaled_target, scaled_weight
from wych.models.default.mixer import UNORDERED, learn_amount, learn_class, weigh
from wych.models.default.priors import BLIND
from wych.models.default.state import AGES, BASE, JUMP, LOG_UNIT, Mixture

_ECHO_CARRY = 0.95
_NEGLECTED = 0.5
_REACH = 30.0  # times the experts' range of amounts, for the history, which must follow a leap


@kernel()
def _add_history(
    pinned: Pinned[Mixture], context: Context, n_classes: int, views: Singles, jump: float
) -> None:
    """Put the experts' `views` on the pad, beside those of the recent labels and answers."""
    history, sheet = pinned.state.history, pinned.state.pad.sheet
    near_previous, near_labelled = closeness(context, jump), closeness(context, views[0, LAST_IF_CLOSE])
    for line in range(n_classes or 2):
        for first in range(0, N_VIEWS, LANES):
            place = (line, first)
            store(sheet, place, load(views, place) + load(history.labels, place) + load(context.echo, place))
        sheet[line, ECHO_LAST] = context.echo[line, ECHO_LAST] * near_previous
        sheet[line, ECHO_RUN] = context.echo[line, ECHO_RUN] * near_previous
        sheet[line, LAST_IF_CLOSE] = history.labels[line, LAST_IF_CLOSE] * near_labelled
    if n_classes:
        sequence_votes(history, n_classes, sheet)


@kernel()
def mix(
    pinned: Pinned[Mixture], context: Context, n_classes: int, views: Singles, note: Singles, answer: Floats
) -> None:
    """Write a row's answer, and finish the note that the experts began."""
    model, verdict, ages = pinned.state, verdict_in(note), int(note[AGES])
    pad, frame = model.pad, model.experts.frame
    _add_history(pinned, context, n_classes, views, note[JUMP])
    # At an age that labels have not taught, order is trusted only while the rows seem to have one.
    ordered = ages < UNORDERED and (model.mixer.neglect[ages] < _NEGLECTED or not order_is_lost(context))
    if n_classes:
        propose_classes(model.priors, pad.sheet, n_classes, ordered, verdict, pad.shares)
        note[LOG_UNIT] = note[BASE] = 0
    else:
        note[LOG_UNIT], note[BASE] = np.log(frame[UNIT]), propose_amount(model.priors, pad.sheet, verdict)
    weigh(model.mixer, model.priors, verdict, ages, ordered, n_classes == 0, pad.work)
    if n_classes:
        write_probabilities(verdict, pad.shares, n_classes, answer)
    else:
        amount = frame[CENTRE] + frame[UNIT] * (np.float64(note[BASE]) + verdict.said[BLEND])
        answer[0] = min(max(amount, -1e308), 1e308)


@kernel()
def echo(pinned: Pinned[Mixture], context: Context, n_classes: int, note: Singles) -> None:
    """Let a row's answer join a context."""
    verdict, rates = verdict_in(note), pinned.state.pad.rates[ECHO_RATES]
    rates[ECHO_RUN] = 1 - _ECHO_CARRY * closeness(context, note[JUMP])
    flip = 1 - context.echo[int(verdict.candidates[0]), ECHO_LAST] if n_classes else 0.0
    fade(context.echo, n_classes or 2, rates)
    for place in range(count(verdict)):
        if n_classes:
            absorb(context.echo, rates, verdict.candidates[place], verdict.said[place], False)
        else:
            absorb(context.echo, rates, note[BASE] + verdict.said[place], np.float32(1), True)
    gauge_step(context, note[JUMP], flip, pinned.state.mixer.neglect[int(note[AGES])] < _NEGLECTED)


@kernel()
def teach_mixer(
    pinned: Pinned[Mixture], n_classes: int, note: Singles, answered: float, target: float, weight: float
) -> None:
    """Let the mixer and the history learn a label."""
    model, verdict, ages = pinned.state, verdict_in(note), int(note[AGES])
    labels, rates, work, frame = model.history.labels, model.pad.rates, model.pad.work, model.experts.frame
    amounts, n_lines, weight = n_classes == 0, n_classes or 2, scaled_weight(frame, weight)
    scaled = scaled_target(frame, target, _REACH)
    fade(labels, n_lines, rates[LABEL_RATES])
    absorb(labels, rates[LABEL_RATES], scaled, np.float32(1), amounts)
    if n_classes:
        sequence_learns(model.history, n_classes, int(target))
    if ages < 0 or not np.isfinite(note[LOG_UNIT]):  # There was no answer to learn from.
        return

    # A miss is the label, less what BLIND said.
    fade(labels, n_lines, rates[MISS_RATES])
    absorb(labels, rates[MISS_RATES], scaled, np.float32(1), amounts)
    said = verdict.said[BLIND * N_CANDIDATES :]
    if n_classes:
        for candidate in range(count(verdict)):
            absorb(labels, rates[MISS_RATES], verdict.candidates[candidate], -said[candidate], amounts)
        learn_class(model.mixer, model.priors, verdict, ages, target, weight, work)
        return
    unit = np.exp(np.float64(note[LOG_UNIT]))
    gap = min(max((target - answered) / unit + verdict.said[BLEND], -1e5), 1e5)
    reach = _REACH * (frame[HIGHEST] - frame[LOWEST])
    miss = min(max((gap - said[0]) * min(unit / frame[UNIT], 1e9), -reach), reach)
    absorb(labels, rates[MISS_RATES], np.float32(scaled - miss), np.float32(-1), amounts)
    learn_amount(model.mixer, model.priors, verdict, ages, gap, unit, weight, work)
