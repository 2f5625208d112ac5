"""Fold the tape. The experts work through a stretch of it, and the mixer follows them."""

import numpy as np

from wych.kernels.jit import Ints, Singles, kernel
from wych.kernels.lanes import copy, same
from wych.kernels.ledger import Sheets, Slots
from wych.kernels.pinned import Pinned
from wych.models.default.candidates import VERDICT_WIDTH
from wych.models.default.context import move_on
from wych.models.default.mixing import echo, mix, teach_mixer
from wych.models.default.state import (
    AGES,
    ASKED_AGE,
    CREDIT,
    FULL_CREDIT,
    LOCATED,
    N_CLASSES,
    N_STORED,
    NEWEST_LABELLED,
    Mixture,
)
from wych.models.default.teaching import teach_experts
from wych.models.default.views import consult
from wych.models.protocol import OLDEST

# Effort follows errors: a surprising label brings the next rebuild nearer.
_EASY_COST = 0.4
_SURPRISE_COST = 4.0
MOST_COST = 2 * FULL_CREDIT


@kernel(inline=False)
def fold_experts(
    pinned: Pinned[Mixture], ledger: Pinned[Sheets], start: int, stop: int, credit: int, tray: Singles
) -> int:
    """Leave a sheet on `tray` for each row that arrives, and return the first record that was not folded.

    Stops when the tray or the store is full, or at the first label that might use up `credit`.
    """
    model, (tape, slots) = pinned.state, ledger.state
    clock, desk, n_sheets = model.clock, model.desk, 0
    for record in range(start, stop):
        row, slot, target = tape.row[record], tape.slot[record], tape.target[record]
        values, note = slots.values[slot], slots.notes[slot]
        if not np.isnan(target):
            teach_experts(pinned, row, values, note, target, tape.weight[record])
            credit -= MOST_COST
            if credit <= 0 or clock[N_STORED] == len(model.experts.targets.values):
                return record + 1
            continue
        if n_sheets == len(tray):
            return record
        age = min(row - clock[NEWEST_LABELLED] - 1, OLDEST - 1)
        if clock[ASKED_AGE] == age and same(values, desk.row):
            copy(desk.note[VERDICT_WIDTH:], note[VERDICT_WIDTH:])
            for line in range(tray.shape[1]):
                copy(desk.tray[0, line], tray[0, line])
        else:
            consult(pinned, values, model.seen.levels, model.seen.point, age, note, tray[n_sheets])
        move_on(model.seen, values, model.experts.metric.point, note[VERDICT_WIDTH:])
        clock[LOCATED], clock[ASKED_AGE] = row, -1
        n_sheets += 1
    return stop


@kernel(inline=False)
def fold_mixer(
    pinned: Pinned[Mixture], ledger: Pinned[Sheets], start: int, stop: int, place: int, tray: Singles
) -> None:
    """Follow `fold_experts`, which stored its first label at `place`."""
    model, (tape, slots) = pinned.state, ledger.state
    n_classes, n_sheets, spent = model.clock[N_CLASSES], 0, 0
    for record in range(start, stop):
        slot, target = tape.slot[record], tape.target[record]
        note, answer = slots.notes[slot], slots.answers[slot]
        if np.isnan(target):
            mix(pinned, model.seen, n_classes, tray[n_sheets], note, answer)
            echo(pinned, model.seen, n_classes, note)
            n_sheets += 1
        else:
            surprise = teach_mixer(pinned, n_classes, note, answer[0], target, tape.weight[record])
            model.store.surprises[place] = surprise
            spent += min(int(FULL_CREDIT * (_EASY_COST + _SURPRISE_COST * surprise)), MOST_COST)
            place += 1
    model.clock[CREDIT] -= spent


@kernel()
def is_due(pinned: Pinned[Mixture]) -> bool:
    """Whether the experts must be rebuilt before the next record."""
    clock = pinned.state.clock
    return clock[CREDIT] <= 0 or clock[N_STORED] == len(pinned.state.experts.targets.values)


@kernel()
def fold(pinned: Pinned[Mixture], ledger: Pinned[Sheets], start: int, stop: int) -> int:
    """Fold on one thread. Returns `stop`, or minus the next record if a rebuild is due before it."""
    clock, tray = pinned.state.clock, pinned.state.desk.tray
    while start < stop:
        place = clock[N_STORED]
        end = fold_experts(pinned, ledger, start, stop, clock[CREDIT], tray)
        fold_mixer(pinned, ledger, start, end, place, tray)
        if is_due(pinned):
            return -end
        start = end
    return stop


def leave_unanswered(slots: Slots, places: Ints, amounts: bool) -> None:
    """Mark rows that came before any label."""
    slots.answers[places] = np.nan if amounts else 0
    slots.notes[places] = 0
    slots.notes[places, AGES] = -1
