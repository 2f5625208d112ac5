"""All of the short-memory expert's state, as its kernels see it."""

from typing import NamedTuple

import numpy as np

from wych.kernels.jit import Floats, Indices, Ints, Singles
from wych.kernels.simd import padded, zeros
from wych.models.default.short_memory.candidates import PREDICTION_WIDTH
from wych.models.default.short_memory.context import N_TRENDS, Context
from wych.models.default.short_memory.learners.categories import Categories
from wych.models.default.short_memory.learners.metric import MAX_DIMS, Pairs
from wych.models.default.short_memory.learners.recent_labels import RecentLabels, make_rates
from wych.models.default.short_memory.meta_features import N_META
from wych.models.default.short_memory.priors import Priors
from wych.models.default.short_memory.refit import BaseLearners
from wych.models.default.short_memory.replay_buffer import ReplayBuffer
from wych.models.default.short_memory.stacker import WORK_WIDTH, AgeStacker

# A row's cache holds what the stacker saw and said, its trends, and then these. AMOUNT takes four places,
# for the 64 bits of the amount that was answered.
AGES, LOG_UNIT, BASE, JUMP, LABELLED_JUMP, ANSWERED, AMOUNT = range(
    _END := PREDICTION_WIDTH + N_TRENDS, _END + 7
)
CACHE_WIDTH = AMOUNT + 4

# Places among the counters. These are saved,
N_LABELS, N_STORED, NEWEST_LABELLED, BUDGET = range(SAVED_COUNTS := 4)
# and these are not. The last four describe the workspace: the stream's row in it, the age at which it was
# only asked about, the number of its keys, and whether it belongs to a run of such asking.
N_CLASSES, IS_DUE, LOCATED, ASKED_AGE, N_KEYS, ASKING = range(SAVED_COUNTS, N_COUNTERS := SAVED_COUNTS + 6)
LABEL_COST = 100  # what an ordinary label spends towards the next refit

LIVE, BOOSTED, FROZEN, SPARE = range(4)  # lines of scores


class Workspace(NamedTuple):
    """The learners' working space, which still describes the last row."""

    row: Floats
    cache: Singles
    z: Singles  # the row's columns, then its trends
    scores: Singles
    keys: Indices  # of its rare categories
    labelled_point: Pairs  # the last labelled row
    meta: Singles  # (n_lines, N_META) what the base learners said of it


class StackerWorkspace(NamedTuple):
    meta: Singles  # (n_lines, N_META) with the recent labels and answers too
    shares: Singles
    work: Singles
    rates: Singles


class Asked(NamedTuple):
    """Rows that were only asked about. Nothing is learned from them, and they are not saved."""

    context: Context
    # The last of them joins the context once another is asked about.
    row: Floats
    cache: Singles
    point: Pairs


class State(NamedTuple):
    counters: Ints
    replay: ReplayBuffer
    recent: RecentLabels
    categories: Categories
    stacker: AgeStacker
    priors: Priors
    seen: Context
    asked: Asked
    learners: BaseLearners
    work: Workspace
    stacking: StackerWorkspace
    mean_shift: Floats  # the mean error of the median, the number of errors, and 1 if the aim is the mean


def blank_workspace(learners: BaseLearners, n_features: int, n_lines: int) -> Workspace:
    n_outputs, width = learners.live_linear.weights.shape
    return Workspace(
        row=np.zeros(n_features),
        cache=zeros(CACHE_WIDTH),
        z=zeros(width),
        scores=zeros((4, padded(n_outputs))),
        keys=zeros(len(learners.encoder.open_ended), np.uint32),
        labelled_point=zeros(MAX_DIMS // 2, np.int32),
        meta=zeros((n_lines, N_META)),
    )


def blank_stacker_workspace(n_lines: int) -> StackerWorkspace:
    return StackerWorkspace(zeros((n_lines, N_META)), zeros(padded(n_lines)), zeros(WORK_WIDTH), make_rates())
