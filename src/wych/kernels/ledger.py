"""The arrays through which the job, the model and the watchers talk."""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Bools, Floats, Ints, Singles
from wych.kernels.pinned import Pinned

NO_GROUP = -1


class Tape(NamedTuple):
    """Records in the order in which they happened: a row arrives, or its label does."""

    row: Ints  # (n_records,) the row's number in the stream
    slot: Ints  # (n_records,) where the ledger holds that row
    target: Floats  # (n_records,) NaN as the row arrives; else its class number or amount, finite
    weight: Floats  # (n_records,) of a label; positive and finite


class Slots(NamedTuple):
    """What is kept of each row. A slot stays intact until every stage has seen the row's label."""

    values: Floats  # (n_slots, n_features) raw; finite, or NaN where missing
    # (n_slots, width) from the model. Classes: a probability each, all 0 before any label, and 0
    # for classes that came later. Amounts: prediction (NaN before any label), lower, upper.
    answers: Floats
    notes: Singles  # (n_slots, note_width) what the model wants back with the label
    novelty: Singles  # (n_slots,) from 0 to 1
    novel: Bools  # (n_slots,)
    group: Ints  # (n_slots,) the announced group of novel rows, or NO_GROUP


class Sheets(NamedTuple):
    tape: Tape
    slots: Slots


class Ledger:
    """A tape and its slots. Kernels take `pinned`, and read `pinned.state.tape` and `.slots`."""

    def __init__(self, tape: Tape, slots: Slots) -> None:
        self.tape, self.slots = tape, slots
        self.pinned = Pinned(Sheets(tape, slots))


def empty_tape(n_records: int) -> Tape:
    return Tape(
        row=np.zeros(n_records, np.int64),
        slot=np.zeros(n_records, np.int64),
        target=np.full(n_records, np.nan),
        weight=np.ones(n_records),
    )


def empty_slots(n_slots: int, n_features: int, answer_width: int, note_width: int) -> Slots:
    return Slots(
        values=np.full((n_slots, n_features), np.nan),
        answers=np.zeros((n_slots, answer_width)),
        notes=np.zeros((n_slots, note_width), np.float32),
        novelty=np.zeros(n_slots, np.float32),
        novel=np.zeros(n_slots, np.bool_),
        group=np.full(n_slots, NO_GROUP, np.int64),
    )
