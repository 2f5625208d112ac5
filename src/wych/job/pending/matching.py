"""The kernel that matches labels to rows, and puts both in the order in which the model takes them.

Where silence becomes a default label, real labels come sooner than assumed ones, and learning each
as it came would favour complaints (delayed feedback). There, a label is held until every earlier
row has one too. What has been learned and scored is then always a whole prefix of the stream.
"""

from typing import NamedTuple

import numpy as np

from wych.core.ids import NO_ID
from wych.job.pending.ids import BASE, FIRST, STOP, UNUSED, Entries, append, find
from wych.kernels.jit import Bools, Floats, Ints, kernel
from wych.kernels.pinned import Pinned

# A row's state. The first three are pending.
WAITING = 1  # for a label by id
DELAYED = 2  # it came with its label, which was scored and is not yet due
HELD = 3  # its label is known, and waits for those of earlier rows
LABELLED, ASSUMED, TIMED_OUT = 4, 5, 6

FATES = (None, "learned", "joined", "early", "unknown", "duplicate", "corrected", "expired", "replaced")
"""What can become of a record's label. "learned" is a row's own."""

COUNTS = (*FATES, "defaulted", "repeated_rows", "expired_rows", "unordered_rows")
_NO_LABEL, _LEARNED, _JOINED, _EARLY, _UNKNOWN, _DUPLICATE, _CORRECTED, _EXPIRED, _REPLACED = range(9)
_DEFAULTED, _REPEATED_ROWS, _EXPIRED_ROWS, _UNORDERED_ROWS = range(9, 13)

MARKS = ("next_waiting", "next_delayed", "last_with_id", "last_assumed", "waiting", "held", "limit")
"""No row before the first mark is WAITING or HELD, and none before the second is DELAYED."""

NEXT_WAITING, NEXT_DELAYED, LAST_WITH_ID, LAST_ASSUMED, N_WAITING, N_HELD, LIMIT = range(len(MARKS))

# The kinds of step.
ARRIVAL = 0  # predict the row, and score its label if it has one
OWN_LABEL = 1  # learn the label that the row came with
LATE_LABEL = 2  # score and learn
REPLACEMENT = 3  # take the assumed label's score back, then score and learn

N_TAKEN, N_DELIVERED, N_STEPS, FINISHED = range(4)
"""In `Steps.progress`: the records taken, the scheduled labels delivered, and so on."""


class JoinState(NamedTuple):
    rows: Entries  # numbered as in the stream
    early: Entries  # labels whose rows have not come
    marks: Ints  # (len(MARKS),)
    counts: Ints  # (len(COUNTS),)
    clock: Floats  # (1,) the latest time seen


class Timing(NamedTuple):
    delay_rows: int  # until a row's own label is due
    delay_seconds: float  # or NaN, if the delay is in rows
    timeout: float  # seconds that a row waits
    default: float  # the label that it then gets, or NaN
    holds_own: bool  # whether a row's own label is held as one by id is


class Inputs(NamedTuple):
    """Records as numbers. Each array has shape (n_records,)."""

    is_row: Bools
    ids: Ints  # or NO_ID
    times: Floats  # or NaN
    labels: Floats  # a class's number among the targets, or an amount; NaN for none
    weights: Floats


class Steps(NamedTuple):
    """What the job is to do, in order. Each array but the last has shape (n_steps,)."""

    kinds: Ints
    rows: Ints
    labels: Floats
    weights: Floats  # of the label, to be multiplied by the row's
    former: Floats  # the label that a REPLACEMENT replaces
    progress: Ints  # (4,)


@kernel()
def _emit(steps: Steps, kind: int, rows: Entries, position: int) -> None:
    at = steps.progress[N_STEPS]
    steps.kinds[at], steps.rows[at] = kind, rows.span[BASE] + position
    steps.labels[at], steps.weights[at] = rows.labels[position], rows.weights[position]
    steps.progress[N_STEPS] += 1


@kernel()
def _offer(state: JoinState, timing: Timing, key: int, label: float, weight: float, steps: Steps) -> int:
    """Take a label by id, and return its fate. The first real label for an id stands."""
    rows, early = state.rows, state.early
    position = find(rows, key)
    if position < 0:
        kept = find(early, key)
        if kept >= 0:
            return _DUPLICATE if early.labels[kept] == label else _CORRECTED
        append(early, key, 0.0, label, weight, WAITING)
        early.span[FIRST] = max(early.span[FIRST], early.span[STOP] - 1 - state.marks[LIMIT] // 20)
        return _UNKNOWN
    standing, former = rows.states[position], rows.labels[position]
    if standing == TIMED_OUT:
        return _EXPIRED
    if standing != WAITING and standing != ASSUMED:
        return _DUPLICATE if former == label else _CORRECTED
    rows.labels[position], rows.weights[position], rows.states[position] = label, weight, LABELLED
    if standing == ASSUMED:
        if former != label:
            steps.former[steps.progress[N_STEPS]] = former
            _emit(steps, REPLACEMENT, rows, position)
        return _REPLACED
    state.marks[N_WAITING] -= 1
    if np.isnan(timing.default):
        _emit(steps, LATE_LABEL, rows, position)
    else:
        rows.states[position] = HELD
        state.marks[N_HELD] += 1
    return _JOINED


@kernel(inline=False)
def _count_offer(
    pinned: Pinned[JoinState], timing: Timing, key: int, label: float, weight: float, out: Pinned[Steps]
) -> int:
    fate = _offer(pinned.state, timing, key, label, weight, out.state)
    pinned.state.counts[fate] += 1
    return fate


@kernel()
def _forget(state: JoinState) -> None:
    """Remember about as many settled rows as are pending, within bounds, unless none has an id."""
    span, marks = state.rows.span, state.marks
    oldest = min(marks[NEXT_WAITING], marks[NEXT_DELAYED])
    if marks[LAST_WITH_ID] >= span[FIRST]:
        oldest -= min(max(span[STOP] - oldest, marks[LIMIT] // 20), marks[LIMIT] // 5)
    span[FIRST] = max(span[FIRST], oldest)


@kernel()
def _arrive(pinned: Pinned[JoinState], timing: Timing, key: int, label: float, out: Pinned[Steps]) -> int:
    """Take a row, and return the fate of the label that came with it."""
    state, steps = pinned.state, out.state
    rows, marks, counts = state.rows, state.marks, state.counts
    repeated, kept = find(rows, key) >= 0, find(state.early, key)
    position = append(rows, NO_ID if repeated else key, state.clock[0], np.nan, 1.0, UNUSED)
    is_own = not (np.isnan(label) or repeated or kept >= 0)
    if is_own and not timing.holds_own:
        rows.labels[position], rows.states[position] = label, DELAYED
    _emit(steps, ARRIVAL, rows, position)
    if is_own and timing.holds_own:
        rows.labels[position], rows.states[position] = label, HELD
        marks[N_HELD] += 1
    if repeated:
        counts[_REPEATED_ROWS] += 1
    elif key != NO_ID:
        marks[LAST_WITH_ID] = rows.span[STOP] - 1
        if not is_own:
            rows.states[position] = WAITING
            marks[N_WAITING] += 1
        if kept >= 0:
            state.early.states[kept] = UNUSED
            counts[_EARLY] += 1
            counts[_UNKNOWN] = max(counts[_UNKNOWN] - 1, 0)
            _count_offer(pinned, timing, key, state.early.labels[kept], float(state.early.weights[kept]), out)
    _forget(state)
    if is_own or np.isnan(label):
        return _LEARNED if is_own else _NO_LABEL
    return _count_offer(pinned, timing, key, label, 1.0, out)


@kernel()
def _delay_is_over(state: JoinState, timing: Timing, row: int) -> bool:
    if np.isnan(timing.delay_seconds):
        return row + timing.delay_rows < state.rows.span[STOP]
    return state.rows.times[row - state.rows.span[BASE]] + timing.delay_seconds < state.clock[0]


@kernel()
def _release_delayed(state: JoinState, timing: Timing, steps: Steps) -> bool:
    """Move on by a row, if the oldest delayed label allows it."""
    rows, row = state.rows, state.marks[NEXT_DELAYED]
    if row == rows.span[STOP]:
        return False
    position = row - rows.span[BASE]
    if rows.states[position] == DELAYED:
        if not _delay_is_over(state, timing, row):
            return False
        rows.states[position] = LABELLED
        _emit(steps, OWN_LABEL, rows, position)
    state.marks[NEXT_DELAYED] += 1
    return True


@kernel()
def _release_waiting(state: JoinState, timing: Timing, next_label_at: float, steps: Steps) -> bool:
    """Move on by a row, if the oldest wait is over before the next scheduled label."""
    rows, marks, row = state.rows, state.marks, state.marks[NEXT_WAITING]
    if row == rows.span[STOP]:
        return False
    position = row - rows.span[BASE]
    if rows.states[position] == HELD:
        if not _delay_is_over(state, timing, row):
            return False
        rows.states[position] = LABELLED
        marks[N_HELD] -= 1
        _emit(steps, LATE_LABEL, rows, position)
    elif rows.states[position] == WAITING:
        timed_out = rows.times[position] + timing.timeout < min(state.clock[0], next_label_at)
        if timed_out and not np.isnan(timing.default):
            rows.labels[position], rows.states[position], marks[LAST_ASSUMED] = timing.default, ASSUMED, row
            state.counts[_DEFAULTED] += 1
            _emit(steps, LATE_LABEL, rows, position)
        elif timed_out or (np.isnan(timing.default) and row + marks[LIMIT] < rows.span[STOP]):
            rows.states[position] = TIMED_OUT
            state.counts[_EXPIRED_ROWS] += 1
        else:
            return False
        marks[N_WAITING] -= 1
    marks[NEXT_WAITING] += 1
    return True


@kernel()
def match(
    pinned: Pinned[JoinState],
    timing: Timing,
    inputs: Inputs,
    scheduled: Inputs,
    out: Pinned[Steps],
    fates: Ints,
) -> None:
    """Take records, and what falls due among them, until they end or an array is full.

    `state.rows` must have room for every row. `scheduled` holds labels in the order of their times.
    `fates` (n_records,) receives indices into FATES. Call again until `progress[FINISHED]`.
    """
    state, steps = pinned.state, out.state
    progress, early = steps.progress, state.early
    while progress[N_STEPS] + 2 <= len(steps.kinds) and early.span[STOP] - early.span[BASE] < len(early.ids):
        at, due = progress[N_TAKEN], progress[N_DELIVERED]
        next_label_at = scheduled.times[due] if due < len(scheduled.times) else np.inf
        if _release_delayed(state, timing, steps) or _release_waiting(state, timing, next_label_at, steps):
            continue
        if next_label_at < state.clock[0]:
            key, label, weight = scheduled.ids[due], scheduled.labels[due], scheduled.weights[due]
            _count_offer(pinned, timing, key, label, weight, out)
            progress[N_DELIVERED] += 1
        elif at == len(fates):
            progress[FINISHED] = True
            return
        elif inputs.times[at] > state.clock[0]:
            state.clock[0] = inputs.times[at]  # What falls due by then goes before the record.
        else:
            key, label = inputs.ids[at], inputs.labels[at]
            if inputs.is_row[at]:
                state.counts[_UNORDERED_ROWS] += inputs.times[at] < state.clock[0]
                fates[at] = _arrive(pinned, timing, key, label, out)
            elif not np.isnan(label):
                fates[at] = _count_offer(pinned, timing, key, label, inputs.weights[at], out)
            progress[N_TAKEN] += 1
