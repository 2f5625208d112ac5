"""All of the default model's state, as its kernels see it.

The experts and the mixer write to separate arrays, so each side may run on a thread of its own.
"""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Bools, Floats, Ints, Singles
from wych.kernels.simd import padded, zeros
from wych.models.default.build import Experts
from wych.models.default.candidates import VERDICT_WIDTH
from wych.models.default.context import N_TRENDS, Context
from wych.models.default.experts.categories import Categories
from wych.models.default.experts.growth import Indices
from wych.models.default.experts.history import History, make_rates
from wych.models.default.experts.metric import MAX_DIMS, Pairs
from wych.models.default.experts.sheet import N_VIEWS
from wych.models.default.mixer import WORK_WIDTH, Mixer
from wych.models.default.priors import Priors
from wych.models.default.store import Store

# A note holds the mixer's verdict, the row's trends, and then these.
AGES, LOG_UNIT, BASE, JUMP = range(VERDICT_WIDTH + N_TRENDS, VERDICT_WIDTH + N_TRENDS + 4)
NOTE_WIDTH = JUMP + 1

# Places on the clock. These are saved,
N_LABELS, N_STORED, NEWEST_LABELLED, CREDIT = range(SAVED_COUNTS := 4)
# and these are not. The last four describe the desk: the stream's row on it, the age at which it was
# only asked about, the number of its keys, and whether it belongs to a run of such asking.
N_CLASSES, LOCATED, ASKED_AGE, N_KEYS, ASKING = range(SAVED_COUNTS, CLOCK_SIZE := SAVED_COUNTS + 5)
FULL_CREDIT = 100  # what an ordinary label spends towards the next rebuild

LIVE, BOOSTED, FROZEN, SPARE = range(4)  # lines of scores

_TRAY_LINES = 128


class Tray(NamedTuple):
    """Rows on their way to the mixer."""

    sheets: Singles  # (n_rows, n_lines, N_VIEWS)
    points: Pairs  # (n_rows, n_pairs)
    unsearched: Bools  # (n_rows,) the neighbours and the ELM have yet to speak


class Desk(NamedTuple):
    """The experts' working space, which still describes the last row."""

    row: Floats
    note: Singles
    z: Singles  # the row's columns, then its trends
    scores: Singles
    keys: Indices  # of its rare categories
    labelled_point: Pairs  # the last labelled row
    tray: Tray


class Pad(NamedTuple):
    """The mixer's working space."""

    sheet: Singles
    shares: Singles
    work: Singles
    rates: Singles


class Asked(NamedTuple):
    """Rows that were only asked about. Nothing is learned from them, and they are not saved."""

    context: Context
    # The last of them joins the context once another is asked about.
    row: Floats
    note: Singles
    point: Pairs


class Mixture(NamedTuple):
    clock: Ints
    store: Store
    history: History
    categories: Categories
    mixer: Mixer
    priors: Priors
    seen: Context
    asked: Asked
    experts: Experts
    desk: Desk
    pad: Pad


def blank_tray(experts: Experts, n_lines: int, n_rows: int) -> Tray:
    n_rows = max(n_rows, 1)
    points = np.zeros((n_rows, len(experts.metric.point)), np.int32)
    return Tray(zeros((n_rows, n_lines, N_VIEWS)), points, np.zeros(n_rows, np.bool_))


def blank_desk(experts: Experts, n_features: int, n_lines: int, n_rows: int) -> Desk:
    n_outputs, width = experts.live_linear.weights.shape
    return Desk(
        row=np.zeros(n_features),
        note=zeros(NOTE_WIDTH),
        z=zeros(width),
        scores=zeros((4, padded(n_outputs))),
        keys=zeros(len(experts.encoder.open_ended), np.uint32),
        labelled_point=zeros(MAX_DIMS // 2, np.int32),
        tray=blank_tray(experts, n_lines, min(_TRAY_LINES, n_rows // 8) // n_lines),
    )


def blank_pad(n_lines: int) -> Pad:
    return Pad(zeros((n_lines, N_VIEWS)), zeros(padded(n_lines)), zeros(WORK_WIDTH), make_rates())
