"""What the latest labels, and the model's own latest answers, say about the next row."""

from functools import cache
from typing import NamedTuple

import numpy as np

from wych.core.state import grown
from wych.kernels.jit import Ints, Scalar, Singles, kernel
from wych.kernels.simd import LANES, aligned, if_less, load, store, zeros
from wych.models.default.experts import sheet as views
from wych.models.default.experts.sheet import LAST, MASS, N_VIEWS, RUN_END, SUCCESSOR, SUM, by_view

LABEL_RATES, MISS_RATES, ECHO_RATES = range(3)
_LAST_CLASS, _RUN = range(2)
_CONTEXTS = 64
_LONGEST_RUN = 64
_SUCCESSOR_RATE = 0.02
_RUN_MEMORY = 0.99
_RUN_PRIOR = 4.0
_FAST_RATE = 0.3
_SLOW_RATE = 0.03
_MISS_RATE = 0.1
_ECHO_FAST_RATE = 0.3
_ECHO_SLOW_RATE = 0.03


class History(NamedTuple):
    labels: Singles  # (n_lines, N_VIEWS) moving averages of the labels and of the misses, as on the sheet
    successors: Singles  # (_CONTEXTS, n_lines) which classes have followed each class
    runs: Singles  # (_LONGEST_RUN + 1, 2) how often a run of each length was reached, and ended; 0 for any
    latest: Ints  # the last class, and the length of its run


def blank_history(n_lines: int) -> History:
    return History(
        labels=zeros((n_lines, N_VIEWS)),
        successors=zeros((_CONTEXTS, n_lines)),
        runs=zeros((_LONGEST_RUN + 1, 2)),
        latest=zeros(2, np.int64),
    )


def with_lines(history: History, n_lines: int) -> History:
    labels, successors = (
        grown(history.labels, (n_lines, N_VIEWS)),
        grown(history.successors, (_CONTEXTS, n_lines)),
    )
    return history._replace(labels=labels, successors=successors)


@cache
def _rates() -> Singles:
    """Each view's step towards the newest label, miss or answer."""
    labels = {views.LABELS_FAST: _FAST_RATE, views.LABELS_SLOW: _SLOW_RATE, LAST: 1, views.LAST_IF_CLOSE: 1}
    misses = {views.MISS_LAST: 1, views.MISS_MEAN: _MISS_RATE}
    echoes = {views.ECHO_FAST: _ECHO_FAST_RATE, views.ECHO_SLOW: _ECHO_SLOW_RATE, views.ECHO_LAST: 1}
    return np.stack([by_view(labels), by_view(misses), by_view(echoes)])


def make_rates() -> Singles:
    return aligned(_rates())


@kernel()
def fade(averages: Singles, n_lines: int, rates: Singles) -> None:
    for line in range(n_lines):
        for first in range(0, N_VIEWS, LANES):
            faded = load(averages, (line, first)) * (1.0 - load(rates, first))
            # Denormal floats are very slow.
            store(averages, (line, first), if_less(faded * 1e9 * faded, 1e-12, 0.0, faded))


@kernel()
def absorb(averages: Singles, rates: Singles, target: Scalar, share: Scalar, amounts: bool) -> None:
    """Add a share of a class or an amount to moving averages that have just faded."""
    for first in range(0, N_VIEWS, LANES):
        step = load(rates, first) * share
        line = MASS if amounts else int(target)
        store(averages, (line, first), load(averages, (line, first)) + step)
        if amounts:
            store(averages, (SUM, first), load(averages, (SUM, first)) + step * target)


@kernel()
def sequence_votes(history: History, n_classes: int, sheet: Singles) -> None:
    """Say which class tends to come next, and whether runs tend to end at this length."""
    last, runs = history.latest[_LAST_CLASS], history.runs
    for line in range(n_classes):
        sheet[line, SUCCESSOR] = history.successors[last % _CONTEXTS, line]
    usual = (runs[0, 1] + 0.5) / (runs[0, 0] + 1)
    run = history.latest[_RUN]
    here = (runs[run, 1] + _RUN_PRIOR * usual) / (runs[run, 0] + _RUN_PRIOR)
    sheet[last, RUN_END] = np.log((1.001 - here) / (here + 0.001) * (usual + 0.001) / (1.001 - usual))


@kernel()
def sequence_learns(history: History, n_classes: int, label: int) -> None:
    last, run = history.latest[_LAST_CLASS], history.latest[_RUN]
    following = history.successors[last % _CONTEXTS]
    for line in range(n_classes):
        following[line] = max(following[line] * (1 - _SUCCESSOR_RATE), 1e-12)
    following[label] += _SUCCESSOR_RATE
    for length, kept in ((0, 0.999), (run, _RUN_MEMORY)):
        history.runs[length, 0] = history.runs[length, 0] * kept + 1
        history.runs[length, 1] = max(history.runs[length, 1] * kept + (label != last), 1e-12)
    history.latest[_LAST_CLASS] = label
    history.latest[_RUN] = min(run + 1, _LONGEST_RUN) if label == last else 1
