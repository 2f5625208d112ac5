"""The start and the end of a group of novel rows. In between, the kernel adds its members."""

import numpy as np

from wych.core.buffer import NO_GROUP
from wych.kernels.jit import Bools, Ints, Singles
from wych.kernels.pinned import Pinned
from wych.monitors.novelty import scoring
from wych.monitors.novelty import state as s
from wych.monitors.novelty.space import squared_gaps

LEAST_GROUP = 12
_LARGEST_LEAST_GROUP = 128
_REACH = 2.25  # squared: a link is at most 1.5 times the usual distance to a fourth neighbour
_MOST_STRAYS = 2
_PAUSE = 4  # rows between two searches for a group, for each row that a group needs
_SHYNESS = 24  # further rows after an announcement, for each row that false groups have added to that need


def _odds(waiting: s.Waiting) -> Singles:
    return waiting.prior * (1.0 + waiting.degree) ** 2


def _best_linked_part(links: Bools) -> Ints:
    """Give the nodes that are connected to the one with the most links."""
    members = np.arange(len(links)) == links.sum(axis=1).argmax()
    while (grown := members | links[members].any(axis=0)).sum() > members.sum():
        members = grown
    return np.flatnonzero(members)


def gather(state: s.Watch) -> Ints:
    """Find the densest cluster of suspects. It joins an open group that it touches, or may found one.

    Returns the places of a new group's members, oldest first, or none.
    """
    waiting, groups, clock = state.waiting, state.groups, state.clock
    clock[s.GATHER_AT] = clock[s.ROW] + _PAUSE * clock[s.LEAST_GROUP]
    places = np.flatnonzero((_odds(waiting) > scoring.SUSPECT) | (waiting.group != NO_GROUP))
    loose = waiting.group[places] == NO_GROUP
    if loose.sum() < clock[s.LEAST_GROUP]:
        return places[:0]
    gaps, closeness = squared_gaps(waiting.points[:, places].T)[loose], waiting.closeness[places]
    fourth = np.sort(np.partition(gaps, 3, axis=1)[:, 3])
    reach = max(_REACH * fourth.item(len(fourth) // 2), np.exp(state.usual[0, s.UPPER]))
    links = (gaps < reach) & (gaps**2 * closeness * closeness[loose, None] < 1)
    part = _best_linked_part(links[:, loose])
    members, touched = places[loose][part], waiting.group[places[links[part].any(axis=0) & ~loose]]
    if len(touched):
        waiting.group[members] = group = np.sort(touched)[len(touched) // 2]
        groups.size[group % s.MOST_GROUPS] += len(members)
        groups.reach[group % s.MOST_GROUPS] = max(groups.reach[group % s.MOST_GROUPS], reach)
    if len(touched) or len(members) < clock[s.LEAST_GROUP]:
        return places[:0]

    group, at = clock[s.N_GROUPS], clock[s.N_GROUPS] % s.MOST_GROUPS
    clock[s.N_GROUPS] += 1
    clock[s.GATHER_AT] += _SHYNESS * (clock[s.LEAST_GROUP] - LEAST_GROUP)
    waiting.group[waiting.group == groups.number[at]] = NO_GROUP
    waiting.group[members] = groups.number[at] = group
    members = members[np.argsort(waiting.row[members])]
    groups.reach[at], groups.size[at], groups.strays[at] = reach, len(members), 0
    groups.founders[at] = np.resize(waiting.row[members], s.FOUNDERS)
    return members


def resolve(pinned: Pinned[s.Watch], code: int, *, is_new: bool) -> bool:
    """Give a group's members the class of the one whose label has come, unless that one is a stray."""
    state = pinned.state
    waiting, groups, clock = state.waiting, state.groups, state.clock
    at, place, odds = clock[s.GROUP] % s.MOST_GROUPS, int(clock[s.PLACE]), _odds(waiting)
    members = np.flatnonzero(waiting.group == clock[s.GROUP])
    if (
        not is_new
        and place >= 0
        and groups.strays[at] < _MOST_STRAYS
        and odds[place] < np.median(odds[members])
    ):
        groups.strays[at] += 1
        scoring.vacate(pinned, place)
        return False
    for member in members.tolist():
        if member != place:
            scoring.remember(pinned, waiting.values[member], code, waiting.row.item(member), True)
        scoring.vacate(pinned, member)
    groups.number[at] = NO_GROUP
    state.known.named[code] |= is_new
    # Each group that proves to be of a known class makes the next one harder to found.
    clock[s.LEAST_GROUP] = LEAST_GROUP if is_new else min(clock[s.LEAST_GROUP] * 3 // 2, _LARGEST_LEAST_GROUP)
    return True
