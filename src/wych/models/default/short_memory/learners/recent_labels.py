"""What the latest labels, and the model's own latest answers, say about the next row."""

from functools import cache
from typing import NamedTuple

import numpy as np

from wych.core.state import grown
from wych.kernels.jit import Ints, Scalar, Singles, kernel
from wych.kernels.simd import LANES, aligned, if_less, load, store, zeros
from wych.models.default.short_memory import meta_features as v
from wych.models.default.short_memory.meta_features import (
    LAST,
    MASS,
    N_META,
    RUN_END,
    SUCCESSOR,
    SUM,
    by_column,
)

LABEL_RATES, MISS_RATES, ANSWER_RATES = range(3)
_LAST_CLASS, _RUN = range(2)
_CONTEXTS = 64
_LONGEST_RUN = 64
_SUCCESSOR_RATE = 0.02
_RUN_MEMORY = 0.99
_RUN_PRIOR = 4.0
_FAST_RATE = 0.3
_SLOW_RATE = 0.03
_MISS_RATE = 0.1
_ANSWER_FAST_RATE = 0.3
_ANSWER_SLOW_RATE = 0.03


class RecentLabels(NamedTuple):
    labels: Singles  # (n_lines, N_META) moving averages of the labels and of the misses
    successors: Singles  # (_CONTEXTS, n_lines) which classes have followed each class
    runs: Singles  # (_LONGEST_RUN + 1, 2) how often a run of each length was reached, and ended; 0 for any
    latest: Ints  # the last class, and the length of its run


def blank_recent_labels(n_lines: int) -> RecentLabels:
    return RecentLabels(
        labels=zeros((n_lines, N_META)),
        successors=zeros((_CONTEXTS, n_lines)),
        runs=zeros((_LONGEST_RUN + 1, 2)),
        latest=zeros(2, np.int64),
    )


def with_lines(recent: RecentLabels, n_lines: int) -> RecentLabels:
    labels, successors = (
        grown(recent.labels, (n_lines, N_META)),
        grown(recent.successors, (_CONTEXTS, n_lines)),
    )
    return recent._replace(labels=labels, successors=successors)


@cache
def _rates() -> Singles:
    """Each meta-feature's step towards the newest label, miss or answer."""
    labels = {v.LABELS_FAST: _FAST_RATE, v.LABELS_SLOW: _SLOW_RATE, LAST: 1, v.LAST_IF_CLOSE: 1}
    misses = {v.MISS_LAST: 1, v.MISS_MEAN: _MISS_RATE}
    answers = {v.ANSWERS_FAST: _ANSWER_FAST_RATE, v.ANSWERS_SLOW: _ANSWER_SLOW_RATE, v.LAST_ANSWER: 1}
    return np.stack([by_column(labels), by_column(misses), by_column(answers)])


def make_rates() -> Singles:
    return aligned(_rates())


@kernel()
def fade(averages: Singles, n_lines: int, rates: Singles) -> None:
    for line in range(n_lines):
        for first in range(0, N_META, LANES):
            faded = load(averages, (line, first)) * (1.0 - load(rates, first))
            # Denormal floats are very slow.
            store(averages, (line, first), if_less(faded * 1e9 * faded, 1e-12, 0.0, faded))


@kernel()
def absorb(averages: Singles, rates: Singles, target: Scalar, share: Scalar, amounts: bool) -> None:
    """Add a share of a class or an amount to moving averages that have just faded."""
    for first in range(0, N_META, LANES):
        step = load(rates, first) * share
        line = MASS if amounts else int(target)
        store(averages, (line, first), load(averages, (line, first)) + step)
        if amounts:
            store(averages, (SUM, first), load(averages, (SUM, first)) + step * target)


@kernel()
def sequence_votes(recent: RecentLabels, n_classes: int, meta: Singles) -> None:
    """Say which class tends to come next, and whether runs tend to end at this length."""
    last, runs = recent.latest[_LAST_CLASS], recent.runs
    for line in range(n_classes):
        meta[line, SUCCESSOR] = recent.successors[last % _CONTEXTS, line]
    usual = (runs[0, 1] + 0.5) / (runs[0, 0] + 1)
    run = recent.latest[_RUN]
    here = (runs[run, 1] + _RUN_PRIOR * usual) / (runs[run, 0] + _RUN_PRIOR)
    meta[last, RUN_END] = np.log((1.001 - here) / (here + 0.001) * (usual + 0.001) / (1.001 - usual))


@kernel()
def sequence_learns(recent: RecentLabels, n_classes: int, label: int) -> None:
    last, run = recent.latest[_LAST_CLASS], recent.latest[_RUN]
    following = recent.successors[last % _CONTEXTS]
    for line in range(n_classes):
        following[line] = max(following[line] * (1 - _SUCCESSOR_RATE), 1e-12)
    following[label] += _SUCCESSOR_RATE
    for length, kept in ((0, 0.999), (run, _RUN_MEMORY)):
        recent.runs[length, 0] = recent.runs[length, 0] * kept + 1
        recent.runs[length, 1] = max(recent.runs[length, 1] * kept + (label != last), 1e-12)
    recent.latest[_LAST_CLASS] = label
    recent.latest[_RUN] = min(run + 1, _LONGEST_RUN) if label == last else 1
