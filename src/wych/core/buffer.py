"""The arrays through which the job, the model and the monitors talk."""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Bools, Floats, Ints, Singles
from wych.kernels.pinned import Pinned

NO_GROUP = -1

OLDEST = 1 << 30
"""The age at which an answer owes nothing to the order of the rows."""

PREDICTION, LOWER, UPPER, MEDIAN = range(AMOUNT_ANSWERS := 4)
"""The first columns of `PendingRows.answers`, for amounts."""


class Records(NamedTuple):
    """Records in the order in which they happened: a row arrives, or its label does."""

    row: Ints  # (n_records,) the row's number in the stream
    slot: Ints  # (n_records,) where the stream buffer holds that row
    target: Floats  # (n_records,) NaN as the row arrives; else its class number or amount, finite
    weight: Floats  # (n_records,) of a label; positive and finite


class PendingRows(NamedTuple):
    """What is kept of each row. A slot stays intact until every stage has seen the row's label."""

    values: Floats  # (n_slots, n_features) raw; finite, or NaN where missing
    # (n_slots, width) from the model. Classes: a probability each, all 0 before any label, and 0
    # for classes that came later. Amounts: see PREDICTION; NaN where not known.
    answers: Floats
    cache: Singles  # (n_slots, cache_width) the prediction cache, which the model wants back with the label
    novelty: Singles  # (n_slots,) from 0 to 1
    novel: Bools  # (n_slots,)
    group: Ints  # (n_slots,) the announced group of novel rows, or NO_GROUP


class StreamArrays(NamedTuple):
    records: Records
    pending: PendingRows


class StreamBuffer:
    """Records, and the rows that they refer to. Kernels read `pinned.state.records` and `.pending`."""

    def __init__(self, records: Records, pending: PendingRows) -> None:
        self.records, self.pending = records, pending
        self.pinned = Pinned(StreamArrays(records, pending))


def empty_records(n_records: int) -> Records:
    return Records(
        row=np.zeros(n_records, np.int64),
        slot=np.zeros(n_records, np.int64),
        target=np.full(n_records, np.nan),
        weight=np.ones(n_records),
    )


def empty_pending(n_slots: int, n_features: int, answer_width: int, cache_width: int) -> PendingRows:
    return PendingRows(
        values=np.full((n_slots, n_features), np.nan),
        answers=np.zeros((n_slots, answer_width)),
        cache=np.zeros((n_slots, cache_width), np.float32),
        novelty=np.zeros(n_slots, np.float32),
        novel=np.zeros(n_slots, np.bool_),
        group=np.full(n_slots, NO_GROUP, np.int64),
    )
