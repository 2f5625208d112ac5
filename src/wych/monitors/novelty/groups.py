"""The start and the end of a group of novel rows. In between, the kernel adds its members."""

import numpy as np

from wych.core.buffer import NO_GROUP
from wych.kernels.distances import squared_distances
from wych.kernels.jit import Bools, Floats, Ints, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import copy, padded
from wych.monitors.novelty import scoring, topics
from wych.monitors.novelty import state as s

LEAST_GROUP = 12
_LARGEST_LEAST_GROUP = 128
_REACH = 2.25  # squared: a link is at most 1.5 times the usual distance to a fourth neighbour
_MOST_STRAYS = 2
_FEWEST_EXPECTED = 10
_LARGE_GROUP = 64
_SAME_TOPIC = 0.12  # the cosine of two texts
_PAUSE = 4  # rows between two searches for a group, for each row that a group needs
_SHYNESS = 24  # further rows after an announcement, for each row that false groups have added to that need


def _odds(waiting: s.Waiting) -> Singles:
    return waiting.prior * (1.0 + waiting.degree) ** 2


@kernel()
def _measure_gaps(points: Singles, n_loose: int, point: Singles, gaps: Singles, fourths: Singles) -> None:
    """Give the squared distances from the first `n_loose` points to all, and to each one's fourth nearest.

    `points` is (n_dims, n_points), `gaps` is (n_loose, n_points), and `point` is scratch.
    """
    for at in range(n_loose):
        copy(points[:, at], point)
        squared_distances(points, point, 0, points.shape[1], gaps[at])
        gaps[at, at] = first = second = third = fourth = np.float32(np.inf)
        for gap in gaps[at]:
            if gap < fourth:
                fourth, third = max(third, gap), min(third, max(second, gap))
                second, first = min(second, max(first, gap)), min(first, gap)
        fourths[at] = fourth


@kernel()
def _best_linked_part(
    gaps: Singles, closeness: Singles, reach: float, queue: Ints, is_reached: Bools
) -> None:
    """Mark the points that are linked to the loose one with the most links, through loose ones alone.

    Two points are linked if they lie within `reach`, and within each other's radius.
    """
    n_loose, most = len(gaps), -1
    for at, line in enumerate(gaps):
        n_links = 0
        for other in range(len(closeness)):
            is_linked = (line[other] < reach) & (line[other] ** 2 * closeness[at] * closeness[other] < 1)
            line[other], n_links = is_linked, n_links + (is_linked & (other < n_loose))
        if n_links > most:
            most, queue[0] = n_links, at
    is_reached[queue[0]], n_done, n_queued = True, 0, 1
    while n_done < n_queued:
        line, n_done = gaps[queue[n_done]], n_done + 1
        for other in range(len(closeness)):
            if (line[other] > 0) & ~is_reached[other]:
                is_reached[other], queue[n_queued] = True, other
                n_queued += other < n_loose


def _is_remarkable(pinned: Pinned[s.State], members: Ints) -> bool:
    """Where a new class would be a surprise, ask of a cluster that it lies beyond all that were none.

    One that takes most of the rows is a shift of the whole stream, which is the drift monitor's to tell.
    """
    state, bar = pinned.state, scoring.least_radius(pinned)
    if bar == -np.inf:
        return True
    counters, rows = state.counters, state.waiting.row[members]
    log_radius, record = np.median(-np.log(state.waiting.closeness[members])), state.gauges[s.FARTHEST_KNOWN]
    if len(rows) / (np.ptp(rows) + 1) * counters[s.N_STORED] < _FEWEST_EXPECTED:
        return False  # Rows so rare could be missing from the stored ones by chance.
    is_shift = np.median(np.diff(np.sort(rows))) <= 1
    state.gauges[s.FARTHEST_KNOWN] = max(record, log_radius) if is_shift or log_radius > bar else record
    return bool(log_radius > bar and not is_shift)


def _found(state: s.State, members: Ints, reach: float, words: Ints | int) -> Ints:
    waiting, groups, counters = state.waiting, state.groups, state.counters
    group, at = counters[s.N_GROUPS], counters[s.N_GROUPS] % s.MOST_GROUPS
    counters[s.N_GROUPS] += 1
    if counters[s.LEAST_GROUP] == LEAST_GROUP:
        counters[s.FOREST_UNTIL] = counters[s.ROW] + scoring.FOREST_SPAN
    waiting.group[waiting.group == groups.number[at]] = NO_GROUP
    waiting.group[members] = groups.number[at] = group
    members = members[np.argsort(waiting.row[members])]
    groups.reach[at], groups.size[at], groups.strays[at], groups.words[at] = reach, len(members), 0, words
    groups.founders[at] = np.resize(waiting.row[members], s.FOUNDERS)
    return members


def _is_indexed(state: s.State) -> Bools:
    rows = state.waiting.row
    return (rows >= 0) & (state.topics.rows[rows % topics.N_ROWS] == rows)


def _word_vectors(index: topics.Topics, entries: Ints) -> tuple[Ints, Floats]:
    """Give the words of some indexed rows, and those rows as vectors over them."""
    words, codes = np.unique(index.words[entries], return_inverse=True)
    vectors = np.zeros((len(entries), len(words)))
    np.add.at(
        vectors, (np.arange(len(entries))[:, None], codes.reshape(len(entries), -1)), index.weights[entries]
    )
    return words.astype(np.int64), vectors


def gather_topic(pinned: Pinned[s.State]) -> Ints:
    """Find the suspect texts that share words with the newest, which is one. Returns as `gather` does."""
    state = pinned.state
    waiting, index, counters = state.waiting, state.topics, state.counters
    entries = waiting.row % topics.N_ROWS
    odds = index.scores[entries] - index.gauges[topics.BAR]
    is_loose, is_newest = waiting.group == NO_GROUP, waiting.row == counters[s.ROW]
    places = np.flatnonzero(_is_indexed(state) & ((odds > topics.NEARLY) | ~is_loose))
    words, vectors = _word_vectors(index, entries[places])
    is_near = np.einsum("ij,j->i", vectors, vectors[is_newest[places].argmax()]) > _SAME_TOPIC
    if len(touched := waiting.group[places[is_near & ~is_loose[places]]]) >= 3:
        waiting.group[is_newest] = group = np.sort(touched)[len(touched) // 2]
        state.groups.size[group % s.MOST_GROUPS] += 1
        return places[:0]
    key_words = np.argsort(-np.sqrt(vectors[is_near]).sum(axis=0), kind="stable")[: s.KEY_WORDS]
    members = places[(np.count_nonzero(vectors[:, key_words], axis=1) >= s.SHARED_WORDS) & is_loose[places]]
    least = counters[s.LEAST_GROUP] * (2 if counters[s.N_CLASSES] > 2 else 6) // 3
    if len(members) < least or np.count_nonzero(odds[members] > 0) < least // 2:
        return places[:0]
    return _found(state, members, 0.0, np.resize(words[key_words], s.KEY_WORDS))


def gather(pinned: Pinned[s.State]) -> Ints:
    """Find the densest cluster of suspects. It joins an open group that it touches, or may found one.

    Returns the places of a new group's members, oldest first, or none.
    """
    state = pinned.state
    waiting, groups, counters = state.waiting, state.groups, state.counters
    counters[s.GATHER_AT] = counters[s.ROW] + _PAUSE * counters[s.LEAST_GROUP]
    is_loose = waiting.group == NO_GROUP
    loose = np.flatnonzero(is_loose & (_odds(waiting) > scoring.SUSPECT))
    if len(loose) < counters[s.LEAST_GROUP]:
        return loose[:0]
    places = np.concatenate([loose, np.flatnonzero(~is_loose)])
    points = np.full((len(waiting.points), padded(len(places))), s.FAR, np.float32)
    points[:, : len(places)] = waiting.points[:, places]
    gaps, fourths = np.empty((len(loose), points.shape[1]), np.float32), np.empty(len(loose), np.float32)
    _measure_gaps(points, len(loose), state.scratch.point, gaps, fourths)
    reach = max(_REACH * np.sort(fourths).item(len(loose) // 2), np.exp(state.usual[0, s.UPPER]))
    is_reached = np.zeros(len(places), np.bool_)
    _best_linked_part(gaps, waiting.closeness[places], reach, np.empty(len(loose) + 1, np.int64), is_reached)
    members, touched = loose[is_reached[: len(loose)]], waiting.group[places[is_reached & ~is_loose[places]]]
    if len(touched):
        waiting.group[members] = group = np.sort(touched)[len(touched) // 2]
        groups.size[group % s.MOST_GROUPS] += len(members)
        groups.reach[group % s.MOST_GROUPS] = max(groups.reach[group % s.MOST_GROUPS], reach)
    if len(touched) or len(members) < counters[s.LEAST_GROUP] or not _is_remarkable(pinned, members):
        return places[:0]
    counters[s.GATHER_AT] += _SHYNESS * (counters[s.LEAST_GROUP] - LEAST_GROUP)
    return _found(state, members, reach, -1)


def _name_topic(pinned: Pinned[s.State], members: Ints, code: int) -> None:
    """Let a group's texts stand for its class until their labels come, and clear the suspects like them."""
    waiting, index = pinned.state.waiting, pinned.state.topics
    places = np.flatnonzero(_is_indexed(pinned.state))
    _, vectors = _word_vectors(index, waiting.row[places] % topics.N_ROWS)
    if (is_member := np.isin(places, members)).any():
        index.codes[waiting.row[places[is_member]] % topics.N_ROWS] = code
        is_alike = vectors @ vectors[is_member].mean(axis=0) > _SAME_TOPIC
        for place in places[is_alike & (waiting.group[places] == NO_GROUP)].tolist():
            scoring.vacate(pinned, place)


def resolve(pinned: Pinned[s.State], code: int, *, is_new: bool) -> bool:
    """Give a group's members the class of the one whose label has come, unless that one is a stray."""
    state = pinned.state
    waiting, groups, counters = state.waiting, state.groups, state.counters
    at, place, odds = counters[s.GROUP] % s.MOST_GROUPS, int(counters[s.PLACE]), _odds(waiting)
    members = np.flatnonzero(waiting.group == counters[s.GROUP])
    if (
        not is_new
        and place >= 0
        and groups.strays[at] < _MOST_STRAYS
        and odds[place] < np.median(odds[members])
    ):
        groups.strays[at] += 1
        scoring.vacate(pinned, place)
        return False
    if groups.words[at, 0] >= 0 and len(state.topics.spans):
        _name_topic(pinned, members, code)
    for member in members.tolist():
        if member != place:
            scoring.remember(pinned, waiting.values[member], code, waiting.row.item(member), True)
        scoring.vacate(pinned, member)
    groups.number[at] = NO_GROUP
    state.known.named[code] |= is_new
    if not is_new and groups.size[at] >= _LARGE_GROUP:  # A known class has moved, and will crowd the leaves.
        counters[s.FOREST_UNTIL] = 0
    state.gauges[s.FARTHEST_KNOWN] = -np.inf if is_new else state.gauges[s.FARTHEST_KNOWN]
    # Each group that proves to be of a known class makes the next one harder to found.
    counters[s.LEAST_GROUP] = (
        LEAST_GROUP if is_new else min(counters[s.LEAST_GROUP] * 3 // 2, _LARGEST_LEAST_GROUP)
    )
    return True
