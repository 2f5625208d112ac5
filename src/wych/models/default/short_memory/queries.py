"""Answer rows that are only asked about: each on its own, or one after another as a stream would come."""

from wych.core.buffer import OLDEST
from wych.kernels.jit import Floats, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import copy, same
from wych.models.default.short_memory.candidates import PREDICTION_WIDTH
from wych.models.default.short_memory.context import USUAL_FLIPS, USUAL_JUMP, move_on
from wych.models.default.short_memory.predicting import predict
from wych.models.default.short_memory.stacking import add_answer, stack
from wych.models.default.short_memory.state import (
    ASKED_AGE,
    ASKING,
    LOCATED,
    State,
)


@kernel()
def _follow_asked(pinned: Pinned[State], row: Floats) -> None:
    """Bring the context of the asked rows up to just before `row`. It branches off the stream's."""
    seen, asked, context = pinned.state.seen, pinned.state.asked, pinned.state.asked.context
    if not pinned.state.counters[ASKING]:
        for line in range(len(seen.answer_means)):
            copy(seen.answer_means[line], context.answer_means[line])
        for pace in range(len(seen.levels)):
            copy(seen.levels[pace], context.levels[pace])
        copy(seen.gauges, context.gauges)
        copy(seen.row, context.row)
        copy(seen.point, context.point)
    elif not same(row, asked.row):
        move_on(context, asked.row, asked.point, asked.cache[PREDICTION_WIDTH:])
        add_answer(pinned, context, asked.cache)
    for gauge in (USUAL_JUMP, USUAL_FLIPS):
        context.gauges[gauge] = seen.gauges[gauge]


@kernel()
def answer(pinned: Pinned[State], values: Floats, age: int, out: Floats) -> None:
    model = pinned.state
    counters, work, asked = model.counters, model.work, model.asked
    in_a_run = 0 < age < OLDEST and len(values) == 1
    context, cache = (asked.context, asked.cache) if in_a_run else (model.seen, work.cache)
    if in_a_run:
        _follow_asked(pinned, values[0])
    for place in range(len(values)):
        predict(pinned, values[place], context.levels, context.point, age, cache)
        stack(pinned, in_a_run, cache, out[place])
    if len(values):
        copy(values[-1], asked.row if in_a_run else work.row)
    if in_a_run:
        copy(model.learners.metric.point, asked.point)
    # The same row, if it is observed next, need not be put to the learners again.
    counters[LOCATED], counters[ASKED_AGE] = -1, -1 if in_a_run or not len(values) else age
    counters[ASKING] = in_a_run or (counters[ASKING] and age > 0)
