"""Answer rows that are only asked about: each on its own, or one after another as a stream would come."""

from wych.core.buffer import OLDEST
from wych.kernels.jit import Floats, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import copy, same
from wych.models.default.candidates import VERDICT_WIDTH
from wych.models.default.context import USUAL_FLIPS, USUAL_JUMP, move_on
from wych.models.default.mixing import echo, mix
from wych.models.default.state import AGES, ASKED_AGE, ASKING, LOCATED, N_CLASSES, N_STORED, Mixture
from wych.models.default.views import consult, search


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
    elif not same(row, asked.row):
        move_on(context, asked.row, asked.point, asked.note[VERDICT_WIDTH:])
        echo(pinned, context, pinned.state.clock[N_CLASSES], asked.note)
    for gauge in (USUAL_JUMP, USUAL_FLIPS):
        context.gauges[gauge] = seen.gauges[gauge]


@kernel()
def answer(pinned: Pinned[Mixture], values: Floats, age: int, out: Floats) -> None:
    model = pinned.state
    clock, desk, asked = model.clock, model.desk, model.asked
    in_a_run = 0 < age < OLDEST and len(values) == 1
    context, note = (asked.context, asked.note) if in_a_run else (model.seen, desk.note)
    if in_a_run:
        _follow_asked(pinned, values[0])
    for place in range(len(values)):
        consult(pinned, values[place], context.levels, context.point, age, note, desk.tray, 0)
        search(pinned, clock[N_CLASSES], clock[N_STORED], int(note[AGES]), desk.tray, 0)
        mix(pinned, context, clock[N_CLASSES], desk.tray.sheets[0], note, out[place])
    if len(values):
        copy(values[-1], asked.row if in_a_run else desk.row)
    if in_a_run:
        copy(model.experts.metric.point, asked.point)
    # The same row, if it is observed next, need not be put to the experts again.
    clock[LOCATED], clock[ASKED_AGE] = -1, -1 if in_a_run or not len(values) else age
    clock[ASKING] = in_a_run or (clock[ASKING] and age > 0)
