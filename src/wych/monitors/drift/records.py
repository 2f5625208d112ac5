"""The kernels that hand each record to the tests for drift."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.buffer import PREDICTION
from wych.kernels.jit import Floats, Ints, kernel
from wych.monitors.drift.bins import N_BINS, bin_of
from wych.monitors.drift.columns import push_row
from wych.monitors.drift.errors import push_loss
from wych.monitors.drift.segments import push_label

NEVER = 1 << 60

# A labelled row is laid out as these, and then its features. SCORE is the label as a number from 0 to 1.
TARGET, SCORE, ANSWER, FEATURES = range(4)

(
    ROW,  # the newest
    LABELLED_ROW,  # the newest that has had a label
    LABEL_CAME,  # the newest row when the last label came
    WAKE,  # the row at which the monitor must attend
    JUDGE_AT,  # the row at which the alarms in hand become an event
    N_CLASSES,
) = range(6)


class Workspace(NamedTuple):
    counters: Ints
    loss: Floats  # (1,)
    labelled: Floats  # (FEATURES + n_features,)
    ranks: Floats  # (N_BINS,) of each bin of amounts, from 0 to 1


def blank_workspace(n_features: int) -> Workspace:
    counters = np.array([0, -1, 0, NEVER, NEVER, 0])
    return Workspace(counters, np.zeros(1), np.zeros(FEATURES + n_features), np.full(N_BINS, 0.5))


@kernel()
def _take_label(targets: Any, workspace: Any, answer: Floats, values: Floats, target: float) -> None:
    counters, loss, labelled, ranks = workspace.state
    labelled[TARGET] = target
    for at in range(len(labelled) - FEATURES):
        labelled[FEATURES + at] = values[at]
    if counters[N_CLASSES]:
        said = np.argmax(answer[: counters[N_CLASSES]])
        loss[0] = 1.0 * (said != target) if answer[said] > 0 else np.nan
        labelled[SCORE], labelled[ANSWER] = int(target) & 1, answer[0] if answer[said] > 0 else np.nan
    else:
        loss[0], labelled[ANSWER] = abs(target - answer[PREDICTION]), answer[PREDICTION]
        labelled[SCORE] = ranks[bin_of(targets.state.bins, 0, labelled, 0)]


@kernel()
def process(
    inputs: Any,
    targets: Any,
    segments: Any,
    series: Any,
    habit: Any,
    workspace: Any,
    buffer: Any,
    start: int,
    stop: int,
) -> int:
    """Give the first record that needs attention, or `stop`. Each test comes as its `pinned`."""
    (counters, loss, labelled, _), (records, pending) = workspace.state, buffer.state
    for record in range(start, stop):
        row, slot, target = records.row[record], records.slot[record], records.target[record]
        if np.isnan(target):
            counters[ROW] = row
            if push_row(inputs, pending.values[slot], row) or row >= counters[WAKE]:
                return record
            continue
        counters[LABELLED_ROW], counters[LABEL_CAME] = max(counters[LABELLED_ROW], row), counters[ROW]
        _take_label(targets, workspace, pending.answers[slot], pending.values[slot], target)
        is_due = push_row(targets, labelled, counters[LABELLED_ROW])
        is_due |= push_label(segments, inputs, pending.values[slot], row, labelled[SCORE])
        if push_loss(series, habit, loss, counters[LABELLED_ROW]) or is_due:
            return record
    return stop


@kernel()
def process_losses(
    series: Any, habit: Any, workspace: Any, rows: Ints, newest: Ints, losses: Floats, start: int
) -> int:
    """Give the first loss that needs attention, or their count."""
    counters = workspace.state.counters
    for at in range(start, len(rows)):
        counters[ROW] = counters[LABEL_CAME] = newest[at]
        counters[LABELLED_ROW] = max(counters[LABELLED_ROW], rows[at])
        if (
            push_loss(series, habit, losses[at : at + 1], counters[LABELLED_ROW])
            or newest[at] >= counters[WAKE]
        ):
            return at
    return len(rows)
