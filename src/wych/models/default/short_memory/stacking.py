"""Turn the base learners' meta-features into an answer, and learn from the label."""

import numpy as np

from wych.core.buffer import MEDIAN, PREDICTION
from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import LANES, load, store
from wych.models.default.short_memory.candidates import (
    BLEND,
    N_CANDIDATES,
    count,
    prediction_in,
    propose_amount,
    propose_classes,
    write_probabilities,
)
from wych.models.default.short_memory.context import Context, closeness, gauge_step, order_is_lost
from wych.models.default.short_memory.learners.recent_labels import (
    ANSWER_RATES,
    LABEL_RATES,
    MISS_RATES,
    absorb,
    fade,
    sequence_learns,
    sequence_votes,
)
from wych.models.default.short_memory.meta_features import ANSWERS_RUN, LAST_ANSWER, LAST_IF_CLOSE, N_META
from wych.models.default.short_memory.priors import BLIND
from wych.models.default.short_memory.stacker import UNORDERED, learn_amount, learn_class, weigh
from wych.models.default.short_memory.state import (
    AGES,
    AMOUNT,
    ANSWERED,
    BASE,
    JUMP,
    LABELLED_JUMP,
    LOG_UNIT,
    N_CLASSES,
    State,
)
from wych.models.default.short_memory.target_scaler import (
    CENTRE,
    HIGHEST,
    LOWEST,
    UNIT,
    scaled_target,
    scaled_weight,
)

_RUN_CARRY = 0.95
_NEGLECTED = 0.5
_SHIFT_LABELS = 1000.0
_REACH = 30.0  # times the learners' range of amounts, for the recent labels, which must follow a leap


@kernel()
def _add_recent(pinned: Pinned[State], context: Context, n_classes: int, cache: Singles) -> None:
    """Put the base learners' meta-features beside those of the recent labels and answers."""
    recent, learned, meta = pinned.state.recent, pinned.state.work.meta, pinned.state.stacking.meta
    near_previous, near_labelled = closeness(context, cache[JUMP]), closeness(context, cache[LABELLED_JUMP])
    for line in range(n_classes or 2):
        for first in range(0, N_META, LANES):
            place = (line, first)
            store(
                meta,
                place,
                load(learned, place) + load(recent.labels, place) + load(context.answer_means, place),
            )
        meta[line, LAST_ANSWER] = context.answer_means[line, LAST_ANSWER] * near_previous
        meta[line, ANSWERS_RUN] = context.answer_means[line, ANSWERS_RUN] * near_previous
        meta[line, LAST_IF_CLOSE] = recent.labels[line, LAST_IF_CLOSE] * near_labelled
    if n_classes:
        sequence_votes(recent, n_classes, meta)


@kernel(inline=False)
def stack(pinned: Pinned[State], only_asked: bool, cache: Singles, answer: Floats) -> None:
    """Write a row's answer and finish its cache. It follows the stream's rows, or those `only_asked`."""
    model, prediction, ages = pinned.state, prediction_in(cache), int(cache[AGES])
    work, scaler, n_classes = model.stacking, model.learners.scaler, model.counters[N_CLASSES]
    context = model.asked.context if only_asked else model.seen
    _add_recent(pinned, context, n_classes, cache)
    # At an age that labels have not taught, order is trusted only while the rows seem to have one.
    ordered = ages < UNORDERED and (model.stacker.neglect[ages] < _NEGLECTED or not order_is_lost(context))
    if n_classes:
        propose_classes(model.priors, work.meta, n_classes, ordered, prediction, work.shares)
        cache[LOG_UNIT] = cache[BASE] = 0
    else:
        cache[LOG_UNIT], cache[BASE] = (
            np.log(scaler[UNIT]),
            propose_amount(model.priors, work.meta, prediction),
        )
    weigh(model.stacker, model.priors, prediction, ages, ordered, n_classes == 0, work.work)
    if n_classes:
        write_probabilities(prediction, work.shares, n_classes, answer)
    else:
        amount = scaler[CENTRE] + scaler[UNIT] * (np.float64(cache[BASE]) + prediction.said[BLEND])
        answer[MEDIAN] = min(max(amount, -1e308), 1e308)
        answer[PREDICTION] = min(max(amount + model.mean_shift[0], -1e308), 1e308)
    bits = np.float64(0.0 if n_classes else answer[MEDIAN]).view(np.int64)
    for part in range(4):
        cache[AMOUNT + part] = bits >> 16 * part & 0xFFFF
    cache[ANSWERED] = 1


@kernel()
def add_answer(pinned: Pinned[State], context: Context, cache: Singles) -> None:
    """Let a row's answer join a context."""
    n_classes = pinned.state.counters[N_CLASSES]
    prediction, rates = prediction_in(cache), pinned.state.stacking.rates[ANSWER_RATES]
    rates[ANSWERS_RUN] = 1 - _RUN_CARRY * closeness(context, cache[JUMP])
    flip = 1 - context.answer_means[int(prediction.candidates[0]), LAST_ANSWER] if n_classes else 0.0
    fade(context.answer_means, n_classes or 2, rates)
    for place in range(count(prediction)):
        if n_classes:
            absorb(context.answer_means, rates, prediction.candidates[place], prediction.said[place], False)
        else:
            absorb(context.answer_means, rates, cache[BASE] + prediction.said[place], np.float32(1), True)
    gauge_step(context, cache[JUMP], flip, pinned.state.stacker.neglect[int(cache[AGES])] < _NEGLECTED)


@kernel()
def learn_stacker(pinned: Pinned[State], cache: Singles, target: float, weight: float) -> None:
    """Let the stacker and the recent labels learn a label."""
    model, prediction, ages = pinned.state, prediction_in(cache), int(cache[AGES])
    labels, rates, work, scaler = (
        model.recent.labels,
        model.stacking.rates,
        model.stacking.work,
        model.learners.scaler,
    )
    n_classes = model.counters[N_CLASSES]
    amounts, n_lines, weight = n_classes == 0, n_classes or 2, scaled_weight(scaler, weight)
    scaled = scaled_target(scaler, target, _REACH)
    fade(labels, n_lines, rates[LABEL_RATES])
    absorb(labels, rates[LABEL_RATES], scaled, np.float32(1), amounts)
    if n_classes:
        sequence_learns(model.recent, n_classes, int(target))
    if not cache[ANSWERED] or not np.isfinite(cache[LOG_UNIT]):  # There was no answer to learn from.
        return

    # A miss is the label, less what BLIND said.
    fade(labels, n_lines, rates[MISS_RATES])
    absorb(labels, rates[MISS_RATES], scaled, np.float32(1), amounts)
    said = prediction.said[BLIND * N_CANDIDATES :]
    if n_classes:
        for candidate in range(count(prediction)):
            absorb(labels, rates[MISS_RATES], prediction.candidates[candidate], -said[candidate], amounts)
        learn_class(model.stacker, model.priors, prediction, ages, target, weight, work)
        return
    unit, bits = np.exp(np.float64(cache[LOG_UNIT])), 0
    for part in range(4):
        bits |= int(cache[AMOUNT + part]) << 16 * part
    answered = np.int64(bits).view(np.float64)
    gap = min(max((target - answered) / unit + prediction.said[BLEND], -1e5), 1e5)
    reach = _REACH * (scaler[HIGHEST] - scaler[LOWEST])
    miss = min(max((gap - said[0]) * min(unit / scaler[UNIT], 1e9), -reach), reach)
    absorb(labels, rates[MISS_RATES], np.float32(scaled - miss), np.float32(-1), amounts)
    if model.mean_shift[2]:
        span, shift = min((scaler[HIGHEST] - scaler[LOWEST]) * scaler[UNIT], 1e307), model.mean_shift
        shift[1] = min(shift[1] + weight, _SHIFT_LABELS)
        shift[0] += (min(max(target - answered, -span), span) - shift[0]) * min(weight / (shift[1] + 2), 1.0)
    learn_amount(model.stacker, model.priors, prediction, ages, gap, unit, weight, work)
