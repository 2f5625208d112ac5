"""How novel a row is, from its distance to the labelled rows and its ties to rows that still wait.

A row's radius is its distance to the nearest labelled rows. Two rows are tied as far as they lie
within each other's radius, so that no labelled row comes between them. A row of a known class has
about one tie, and a row of a new class has many, to rows that have many themselves.
"""

from typing import Any

import numpy as np

from wych.core.buffer import NO_GROUP
from wych.kernels.distances import squared_distances
from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, Singles, kernel
from wych.kernels.simd import LANES, bits, if_less, least, lesser, load, ramp, splat
from wych.monitors.novelty import forest, topics
from wych.monitors.novelty import state as s
from wych.monitors.novelty.space import locate

FIRST_FIT = 32  # labels, before which every row has a novelty of 0
FEW_WAITING = 24  # Below this no group can form, and the search is short.
SUSPECT = 0.25  # the odds from which a waiting row may be put in a group

_SHORT_SEARCH = 64  # rows of a class
_LARGEST = 1e30  # squared distance
_FLOOR = 0.008  # Squared distances below this tell nothing.
_SPAN = 1024  # rows for which a row counts as waiting, on average
_SUSPECT_SPAN = 4096  # rows for which a suspect keeps its place in the ring
_ALERT_SPAN = 1500
_SETTLING = 2000  # rows over which a new class's sample is still sparse
YOUNG = 24  # labels, below which a named group still speaks for its class
_WARM_UP = 32
_FALSE_FLAGS = 0.015  # the share of known rows that may be flagged
_TELLING = 0.05  # the novelty above which a labelled row is surely kept, as its class may be moving
_HIGHEST_BAR = 4.0  # while new classes are about
FOREST_SPAN = 8192  # rows after a sign of a new class
MANY_WAITING = 200  # from which the forest and the index of words are kept
_SETTLED, _SETTLED_FOR_TWO = 20_000, 4096  # rows without a new class, after which none is expected
_RESTLESS = 2.5  # a bar so high that known classes must keep taking new forms, which also crowd the leaves
_PLAIN = 1.0  # the rank below which a row of a settled stream is not looked at closely
_MEASURE_EVERY = 32  # rows of such a stream, to keep the ranks' scale

# A row's rank is its log radius on a scale with the usual median at 0 and the 90% quantile at 1.
_ORDINARY, _FAR_RANK, _HIGHEST_RANK = -0.5, 2.5, 4.0
_FARTHER = np.log(2)  # in the squared radius


@kernel()
def _log_odds(rank: float, degree: float, support: float, alert: bool) -> float:
    """A logistic regression's weights, rounded, from streams whose classes appear one at a time."""
    return 1.4 * rank + 1.5 * np.log1p(degree) + 0.55 * np.log1p(10 * support) - 4.1 + 0.7 * alert


@kernel()
def is_settled(counters: Ints) -> bool:
    """Tell whether a new class would be a surprise, as it is soon among two and at length among more."""
    return counters[s.ROW] - counters[s.NEW_CLASS_AT] > (
        _SETTLED if counters[s.N_CLASSES] > 2 else _SETTLED_FOR_TWO
    )


@kernel()
def least_radius(pinned: Any) -> float:
    """Give the log radius that a group's typical member must pass.

    Where a new class would be a surprise, that is beyond all the clusters that were none.
    """
    state = pinned.state
    if state.counters[s.N_CLASSES] > 2 and not is_settled(state.counters):
        return -np.inf
    median, upper = state.usual[0, s.MEDIAN], state.usual[0, s.UPPER]
    return max(state.gauges[s.FARTHEST_KNOWN] + _FARTHER, median + _FAR_RANK * (upper - median))


@kernel()
def _odds(waiting: s.Waiting, place: int) -> float:
    grown = np.float32(1) + waiting.degree[place]
    return waiting.prior[place] * grown * grown


@kernel()
def _search(pinned: Any, code: int, most: int, enough: float) -> float:
    """Give the mean squared distance to the two nearest rows of a class. Stop once it is below `enough`.

    Each lane keeps its own nearest, so the second is now and then the third.
    """
    state = pinned.state
    points, point, lanes = state.known.points[code], state.scratch.point, state.scratch.lanes
    n_rows, nearest, radius = min(state.known.size[code], most), splat(_LARGEST), np.inf
    for start in range(0, n_rows, s.STRETCH):
        stop = min(start + s.STRETCH, n_rows)
        squared_distances(points, point, start, stop, lanes)
        for first in range(0, stop - start, LANES):
            nearest = lesser(nearest, load(lanes, first))
        # As integers the distances keep their order, and the lane in the lowest bits breaks ties.
        keys = bits(nearest) & -LANES | ramp()
        lowest = least(keys)
        closest = np.int32(lowest).view(np.float32)
        second = np.int32(least(if_less(lowest, keys, keys, bits(splat(_LARGEST))))).view(np.float32)
        radius = float(closest + min(second, 4 * closest)) / 2
        if radius < enough:
            break
    age = state.counters[s.ROW] - state.known.since[code] + 50
    return radius * (age / _SETTLING) ** 0.15 if age < _SETTLING else radius


@kernel()
def _radius(pinned: Any, said: int, short: bool, ordinary: float) -> tuple[float, int]:
    """Give the log of the squared radius, and the class that is clearly nearest, or else `said`.

    The search stops at the rank `ordinary`.
    Only rows far from the predicted class are compared with the others.
    """
    state = pinned.state
    usual, nearest = state.usual[int(short)], said
    width = usual[s.UPPER] - usual[s.MEDIAN]
    enough = 0.0 if short or usual[s.SEEN] < _WARM_UP else np.exp(usual[s.MEDIAN] + ordinary * width)
    most = _SHORT_SEARCH if short else state.counters[s.MOST_STORED]
    radius, own = np.inf, _search(pinned, said, most, enough - _FLOOR)
    log_radius = np.log(min(own, s.FAR) + _FLOOR)
    if log_radius <= usual[s.UPPER] + short * width / 2:
        return log_radius, said
    for code in range(state.counters[s.N_CLASSES]):
        other = _search(pinned, code, min(most, _SHORT_SEARCH), 0.0) if code != said else np.inf
        if other < radius:
            radius, nearest = other, code
    if radius < 4 * own and not short:
        radius = _search(pinned, nearest, most, 0.0)
    return np.log(min(radius, own, s.FAR) + _FLOOR), nearest if 2 * radius < own else said


@kernel()
def _calibrate(usual: Floats, log_radius: float, weight: float) -> None:
    if usual[s.SEEN] == 0:
        usual[s.MEDIAN], usual[s.UPPER] = log_radius, log_radius + 1
    usual[s.SEEN] += 1
    step = weight * max(0.02, 2 / (usual[s.SEEN] + 4))
    usual[s.MEDIAN] += step * ((log_radius > usual[s.MEDIAN]) - 0.5)
    usual[s.UPPER] = max(usual[s.UPPER] + step * ((log_radius > usual[s.UPPER]) - 0.1), usual[s.MEDIAN] + 0.3)


@kernel(reorder=True)
def _tie(pinned: Any, closeness: float, n_rows: int) -> tuple[float, float]:
    """Tie the newest row to the waiting ones. Give the sum of its ties, and of those to novel rows."""
    state = pinned.state
    waiting, gaps, ties = state.waiting, state.scratch.gaps, state.scratch.ties
    squared_distances(waiting.points, state.scratch.point, 0, n_rows, gaps)
    # Where labelled rows are few beside the waiting ones, ties come cheap.
    worth = np.float32(min(0.25 * state.counters[s.N_STORED] / state.gauges[s.N_WAITING], 1.0))
    one, own = np.float32(1), np.float32(closeness)
    degree = support = np.float32(0)
    for place in range(n_rows):
        ratio = min(gaps[place] * own * gaps[place] * waiting.closeness[place], np.float32(1e4))
        ties[place] = tie = worth / (one + ratio**8)
        odds = _odds(waiting, place)
        degree += tie
        support += tie * odds / (one + odds)
    for place in range(n_rows):
        waiting.degree[place] += ties[place]
    return float(degree), float(support)


@kernel()
def vacate(pinned: Any, place: int) -> None:
    waiting = pinned.state.waiting
    waiting.row[place], waiting.group[place] = -1, NO_GROUP
    waiting.points[0, place], waiting.prior[place] = s.FAR, 0


@kernel()
def _keep(pinned: Any, values: Floats, raw: Floats, points: Singles, place: int) -> None:
    """Copy a row, and the point that was last located, to a place of a store."""
    for feature in range(raw.shape[1]):
        raw[place, feature] = values[feature]
    for dim in range(len(points)):
        points[dim, place] = pinned.state.scratch.point[dim]


@kernel()
def _next_place(pinned: Any) -> int:
    """Free the next place of the ring. Suspects stay longer, so that a rare class can gather too."""
    waiting, counters, place = pinned.state.waiting, pinned.state.counters, 0
    for _ in range(3):
        place = counters[s.N_WAITED] % len(waiting.row)
        counters[s.N_WAITED] += 1
        if _odds(waiting, place) < SUSPECT or counters[s.ROW] - waiting.row[place] > _SUSPECT_SPAN:
            break
    if counters[s.N_WAITED] == len(waiting.row):
        counters[s.NEEDS] |= s.ROOM
    vacate(pinned, place)
    return place


@kernel()
def _join(pinned: Any, n_rows: int, may_found: bool) -> int:
    """Give the group of the newest row, and ask for a new one if enough rows like it have none."""
    state = pinned.state
    waiting, groups, counters = state.waiting, state.groups, state.counters
    group, n_loose, n_far, far = NO_GROUP, 0, 0, np.float32(np.exp(-least_radius(pinned)))
    for other in range(n_rows):  # With no branch, this is vectorised. Of two groups the newer wins.
        theirs, is_tied = waiting.group[other], state.scratch.ties[other] > 1e-5
        is_loose = is_tied & (theirs == NO_GROUP) & (_odds(waiting, other) > SUSPECT)
        n_loose, n_far = n_loose + is_loose, n_far + (is_loose & (waiting.closeness[other] < far))
        is_near = state.scratch.gaps[other] < groups.reach[theirs & s.MOST_GROUPS - 1]
        group = max(group, theirs if is_tied & is_near else NO_GROUP)
    if group != NO_GROUP:
        groups.size[group % s.MOST_GROUPS] += 1
        counters[s.ALERT_UNTIL] = counters[s.ROW] + _ALERT_SPAN
    elif (
        may_found
        and min(n_loose, 2 * n_far) >= counters[s.LEAST_GROUP]
        and counters[s.ROW] >= counters[s.GATHER_AT]
    ):
        counters[s.NEEDS] |= s.GATHER
    return group


@kernel()
def _topic_group(pinned: Any) -> int:
    """Give the open group whose key words the newest row shares, if any."""
    state = pinned.state
    groups, place = state.groups, state.counters[s.ROW] % topics.N_ROWS
    for at in range(s.MOST_GROUPS):
        n_shared = 0
        for rank, word in enumerate(state.topics.words[place]):
            for key_word in groups.words[at]:
                n_shared += (word == key_word) & (state.topics.weights[place, rank] > 0)
        if n_shared >= s.SHARED_WORDS and groups.number[at] != NO_GROUP:
            return groups.number[at]
    return NO_GROUP


@kernel()
def _crowding(pinned: Any, values: Floats, answers: Floats) -> float:
    """Give the log odds that the forest and the model's own doubt add to a row, or 0 if the forest rests."""
    state = pinned.state
    row, young = state.counters[s.ROW], 0.01
    if not len(state.forest.features):
        return 0.0
    crowding = forest.take_row(
        pinned, values, row, row < state.counters[s.FOREST_UNTIL] and state.gauges[s.BAR] < _RESTLESS
    )
    if np.isnan(crowding):
        return 0.0
    for code, probability in enumerate(answers):  # The waiting rows of a young class crowd its leaves too.
        young += probability * np.exp((state.known.since[code] - row) / 300)
    return crowding + 0.55 * np.log(1.01 - answers[np.argmax(answers)]) - 0.9 * np.log(young)


@kernel()
def _arrive(pinned: Any, buffer: Any, slot: int) -> None:
    state, pending = pinned.state, buffer.state.pending
    waiting, counters, values = state.waiting, state.counters, pending.values[slot]
    answers, short = pending.answers[slot, : counters[s.N_CLASSES]], state.gauges[s.N_WAITING] < FEW_WAITING
    said, usual, alert = (
        int(np.argmax(answers)),
        state.usual[int(short)],
        counters[s.ROW] < counters[s.ALERT_UNTIL],
    )
    ordinary = _PLAIN if is_settled(counters) and not alert else _ORDINARY
    is_measured = ordinary == _ORDINARY or short or counters[s.ROW] % _MEASURE_EVERY == 0
    locate(state.space, values, said, state.scratch.point)
    log_radius, nearest = _radius(pinned, said, short, _ORDINARY if is_measured else ordinary)
    crowding = _crowding(pinned, values, answers)
    if nearest != said and state.known.named[nearest] and state.known.n_labels[nearest] < YOUNG:
        for code in range(len(answers)):  # The model has had too few labels to know this class.
            answers[code] = 0.25 * answers[code] + 0.75 * (code == nearest)

    # A copy of a labelled row is not novel. A run of them is no crowd, and must not make others look far.
    is_copy, rank = log_radius < np.log(2 * _FLOOR), -1.0
    if is_copy:
        crowding = min(crowding, 0.0)
    elif usual[s.SEEN] >= _WARM_UP:
        rank = min((log_radius - usual[s.MEDIAN]) / (usual[s.UPPER] - usual[s.MEDIAN]), _HIGHEST_RANK)
    by_words = topics.take_row(pinned, values, counters[s.ROW]) if len(state.topics.spans) else np.nan
    topic = _topic_group(pinned) if by_words > topics.NEARLY else NO_GROUP
    by_words -= topics.NEARLY * (topic != NO_GROUP)
    waits, place, n_rows, degree, support = (
        (rank > ordinary or by_words > topics.NEARLY) and not short,
        0,
        0,
        0.0,
        0.0,
    )
    if waits:
        place = _next_place(pinned)
        n_rows = min(counters[s.N_WAITED], len(waiting.row))
        degree, support = _tie(pinned, np.exp(-log_radius), n_rows) if rank > ordinary else (0.0, 0.0)
    evidence = _log_odds(rank, degree, support, alert and not short) + crowding - state.gauges[s.BAR]
    if not short:  # Sparse labels leave gaps in the known classes, and are slow to correct the bar.
        evidence -= 0.4 * np.log1p(state.gauges[s.SKIPPED])
    is_far, highest = evidence > 0, by_words if by_words > evidence else evidence
    pending.novelty[slot], pending.novel[slot] = 1 / (1 + np.exp(-highest)), highest > 0
    if is_measured and not is_copy:
        _calibrate(usual, log_radius, 0.5 if is_far else 1.0)
    if waits:
        if topic != NO_GROUP:
            state.groups.size[topic % s.MOST_GROUPS] += 1
        elif is_far and rank > ordinary:
            topic = _join(pinned, n_rows, evidence > crowding)
        elif by_words > 0 and counters[s.ROW] >= counters[s.GATHER_AT]:
            counters[s.NEEDS] |= s.TOPIC
        pending.group[slot] = waiting.group[place] = topic
        _keep(pinned, values, waiting.values, waiting.points, place)
        waiting.row[place], waiting.said[place], waiting.degree[place] = counters[s.ROW], said, degree
        waiting.closeness[place] = np.exp(-log_radius)
        waiting.prior[place] = np.exp(1.6 * rank - 5.5)
        if by_words > topics.NEARLY:  # So the least suspect members of a topic are the ones that may stray.
            waiting.prior[place] = max(waiting.prior[place], SUSPECT / (1 + np.exp(4 - by_words)))


@kernel()
def remember(pinned: Any, values: Floats, code: int, key: int, surely: bool) -> None:
    """Store a row of a class: in a free place, or else `surely` or at times in a random one."""
    state = pinned.state
    known, counters, capacity = state.known, state.counters, state.known.values.shape[1]
    place = (
        known.size[code] if known.size[code] < capacity else mix(key, 0) & (capacity << 2 * (not surely)) - 1
    )
    if place < capacity:
        locate(state.space, values, code, state.scratch.point)
        _keep(pinned, values, known.values[code], known.points[code], place)
    if known.size[code] < capacity:
        known.size[code] += 1
        counters[s.N_STORED] += 1
        if known.size[code] == capacity < counters[s.MOST_STORED]:
            counters[s.NEEDS] |= s.ROOM


@kernel()
def _stop_waiting(pinned: Any, row: int, group: int) -> None:
    """Take a labelled row out of the ring, or if it is in an open group, ask for that to be resolved."""
    waiting, groups, counters = pinned.state.waiting, pinned.state.groups, pinned.state.counters
    place = -1
    for other in range(min(counters[s.N_WAITED], len(waiting.row))):
        place += (other + 1) * (waiting.row[other] == row)
    if place >= 0:
        group = waiting.group[place]
    for at in range(min(counters[s.N_GROUPS], s.MOST_GROUPS) if place < 0 else 0):
        for founder in range(s.FOUNDERS if groups.number[at] != NO_GROUP else 0):
            group = groups.number[at] if groups.founders[at, founder] == row else group
    if group != NO_GROUP and groups.number[group % s.MOST_GROUPS] == group:
        counters[s.GROUP], counters[s.PLACE] = group, place
        counters[s.NEEDS] |= s.RESOLVE
    elif place >= 0:
        vacate(pinned, place)


@kernel()
def _label(pinned: Any, buffer: Any, row: int, slot: int, code: int) -> None:
    state, pending = pinned.state, buffer.state.pending
    known, counters, gauges = state.known, state.counters, state.gauges
    if known.n_labels[code] == 0:
        known.since[code] = counters[s.NEW_CLASS_AT] = counters[s.ROW]
        counters[s.ALERT_UNTIL] = counters[s.ROW] + _ALERT_SPAN
        span = FOREST_SPAN if counters[s.N_CLASSES] > 2 else _SETTLED_FOR_TWO
        counters[s.FOREST_UNTIL] = counters[s.ROW] + span
    elif row > known.since[code]:  # The row was not novel, so a flag on it was false.
        step = 0.03 * np.sqrt(1 + gauges[s.SKIPPED])  # A sparse label stands for many rows.
        bar = max(gauges[s.BAR] + step * (pending.novel[slot] - _FALSE_FLAGS), 0.0)
        gauges[s.BAR] = bar if is_settled(counters) else min(bar, _HIGHEST_BAR)
    if len(state.forest.features):
        forest.take_label(pinned, pending.values[slot], row, code, counters[s.ROW] - known.since[code])
    if len(state.topics.spans):
        topics.take_label(pinned, row, code, row > known.since[code])
    skipped = min(max(row - gauges[s.LABELLED_ROW] - 1, 0.0), 64.0)
    gauges[s.SKIPPED] += (skipped - gauges[s.SKIPPED]) / min(counters[s.N_LABELS] + 1, 64)
    gauges[s.LABELLED_ROW] = max(gauges[s.LABELLED_ROW], row)
    known.n_labels[code] += 1
    counters[s.N_LABELS] += 1
    # The forest lowers the novelty of most rows, however far they lie.
    telling = _TELLING / 20 if row < counters[s.FOREST_UNTIL] and len(state.forest.features) else _TELLING
    remember(pinned, pending.values[slot], code, row, pending.novelty[slot] > telling)
    if counters[s.N_LABELS] >= counters[s.REFIT_AT]:
        counters[s.NEEDS] |= s.REFIT
    counted = np.exp((row - counters[s.ROW]) / _SPAN) if row < counters[s.ROW] else 1.0
    gauges[s.N_WAITING] = max(gauges[s.N_WAITING] - counted, 0.0)
    if counters[s.N_WAITED]:
        _stop_waiting(pinned, row, pending.group[slot])


@kernel()
def process(pinned: Any, buffer: Any, start: int, stop: int) -> int:
    state, records = pinned.state, buffer.state.records
    for record in range(start, stop):
        row, slot, target = records.row[record], records.slot[record], records.target[record]
        if np.isnan(target):
            state.counters[s.ROW] = row
            state.gauges[s.N_WAITING] = state.gauges[s.N_WAITING] * np.exp(-1 / _SPAN) + 1
            if state.gauges[s.N_WAITING] >= MANY_WAITING and not state.counters[s.IN_FULL]:
                state.counters[s.NEEDS] |= s.ROOM
            if state.counters[s.N_LABELS] >= FIRST_FIT:
                _arrive(pinned, buffer, slot)
        else:
            _label(pinned, buffer, row, slot, int(target))
        if state.counters[s.NEEDS]:
            return record
    return stop
