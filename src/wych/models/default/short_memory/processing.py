"""Work through the records: predict each row that arrives, and learn each label."""

import numpy as np

from wych.core.buffer import OLDEST, PendingRows, StreamArrays
from wych.kernels.jit import Ints, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import copy, same
from wych.models.default.short_memory.candidates import PREDICTION_WIDTH
from wych.models.default.short_memory.context import move_on
from wych.models.default.short_memory.learning import store_and_learn
from wych.models.default.short_memory.predicting import predict
from wych.models.default.short_memory.stacking import add_answer, learn_stacker, stack
from wych.models.default.short_memory.state import (
    ASKED_AGE,
    BUDGET,
    CACHE_WIDTH,
    IS_DUE,
    LOCATED,
    N_STORED,
    NEWEST_LABELLED,
    State,
)


@kernel()
def process(pinned: Pinned[State], buffer: Pinned[StreamArrays], start: int, stop: int) -> int:
    """A `chain.Step`, which halts when a refit is due."""
    model, (records, pending) = pinned.state, buffer.state
    counters, work = model.counters, model.work
    for record in range(start, stop):
        row, slot, target = records.row[record], records.slot[record], records.target[record]
        values, cache = pending.values[slot], pending.cache[slot, :CACHE_WIDTH]
        if not np.isnan(target):
            store_and_learn(pinned, row, values, cache, target, records.weight[record])
            learn_stacker(pinned, cache, target, records.weight[record])
            if counters[BUDGET] <= 0 or counters[N_STORED] == len(model.learners.targets.values):
                counters[IS_DUE] = True
                return record + 1
            continue
        age = min(row - counters[NEWEST_LABELLED] - 1, OLDEST - 1)
        if counters[ASKED_AGE] == age and same(values, work.row):  # The base learners have just answered it.
            copy(work.cache[PREDICTION_WIDTH:], cache[PREDICTION_WIDTH:])
        else:
            predict(pinned, values, model.seen.levels, model.seen.point, age, cache)
        move_on(model.seen, values, model.learners.metric.point, cache[PREDICTION_WIDTH:])
        stack(pinned, False, cache, pending.answers[slot])
        add_answer(pinned, model.seen, cache)
        counters[LOCATED], counters[ASKED_AGE] = row, -1
    return 0


def leave_unanswered(pending: PendingRows, slots: Ints, amounts: bool) -> None:
    """Mark rows that came before any label."""
    pending.answers[slots] = np.nan if amounts else 0
    pending.cache[slots, :CACHE_WIDTH] = 0
