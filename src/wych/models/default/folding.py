"""Fold the records. The experts work through a stretch of it, and the mixer follows them."""

import numpy as np

from wych.core.buffer import OLDEST, PendingRows, StreamArrays
from wych.kernels.jit import Ints, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import copy, same
from wych.models.default.candidates import VERDICT_WIDTH
from wych.models.default.context import move_on
from wych.models.default.mixing import echo, mix, teach_mixer
from wych.models.default.state import (
    AGES,
    ASKED_AGE,
    CREDIT,
    LOCATED,
    N_CLASSES,
    N_STORED,
    NEWEST_LABELLED,
    Mixture,
    Tray,
)
from wych.models.default.teaching import teach_experts
from wych.models.default.views import consult, search


@kernel(inline=False)
def fold_experts(
    pinned: Pinned[Mixture], buffer: Pinned[StreamArrays], start: int, stop: int, tray: Tray
) -> int:
    """Put the rows that arrive on `tray`, until it is full, and learn the labels among them.

    Returns the next record, negated if a rebuild is due before it.
    """
    model, (records, pending) = pinned.state, buffer.state
    clock, desk, n_sheets = model.clock, model.desk, 0
    for record in range(start, stop):
        row, slot, target = records.row[record], records.slot[record], records.target[record]
        values, note = pending.values[slot], pending.cache[slot]
        if not np.isnan(target):
            teach_experts(pinned, row, values, note, target, records.weight[record])
            if clock[CREDIT] <= 0 or clock[N_STORED] == len(model.experts.targets.values):
                return -(record + 1)
            continue
        if n_sheets == len(tray.sheets):
            return record
        age = min(row - clock[NEWEST_LABELLED] - 1, OLDEST - 1)
        if clock[ASKED_AGE] == age and same(values, desk.row):
            copy(desk.note[VERDICT_WIDTH:], note[VERDICT_WIDTH:])
            for line in range(tray.sheets.shape[1]):
                copy(desk.tray.sheets[0, line], tray.sheets[0, line])
            tray.unsearched[0] = False
        else:
            consult(pinned, values, model.seen.levels, model.seen.point, age, note, tray, n_sheets)
        move_on(model.seen, values, model.experts.metric.point, note[VERDICT_WIDTH:])
        clock[LOCATED], clock[ASKED_AGE] = row, -1
        n_sheets += 1
    return stop


@kernel(inline=False)
def fold_mixer(
    pinned: Pinned[Mixture],
    buffer: Pinned[StreamArrays],
    start: int,
    stop: int,
    n_classes: int,
    place: int,
    tray: Tray,
) -> None:
    """Follow `fold_experts`, which stored its first label at `place`."""
    model, (records, pending) = pinned.state, buffer.state
    n_sheets = 0
    for record in range(start, stop):
        slot, target = records.slot[record], records.target[record]
        note, answer = pending.cache[slot], pending.answers[slot]
        if np.isnan(target):
            search(pinned, n_classes, place, int(note[AGES]), tray, n_sheets)
            mix(pinned, model.seen, n_classes, tray.sheets[n_sheets], note, answer)
            echo(pinned, model.seen, n_classes, note)
            n_sheets += 1
        else:
            teach_mixer(pinned, n_classes, note, answer[0], target, records.weight[record])
            place += 1


@kernel()
def fold(pinned: Pinned[Mixture], buffer: Pinned[StreamArrays], start: int, stop: int) -> int:
    """Fold on one thread. Returns `stop`, or minus the next record if a rebuild is due before it."""
    clock, tray = pinned.state.clock, pinned.state.desk.tray
    while 0 <= start < stop:
        place, first = clock[N_STORED], start
        start = fold_experts(pinned, buffer, first, stop, tray)
        fold_mixer(pinned, buffer, first, abs(start), clock[N_CLASSES], place, tray)
    return start


def leave_unanswered(pending: PendingRows, places: Ints, amounts: bool) -> None:
    """Mark rows that came before any label."""
    pending.answers[places] = np.nan if amounts else 0
    pending.cache[places] = 0
    pending.cache[places, AGES] = -1
