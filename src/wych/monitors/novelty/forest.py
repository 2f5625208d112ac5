"""Extra trees that tell the rows without a label from the labelled ones.

Each leaf counts its waiting rows, and how many the labelled rows lead one to expect. A new class
that overlaps a known one still crowds some leaves. The counts follow every record, and one tree is
grown anew at a time, so a row is always scored by trees that have not seen it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Indices, Ints, Scalar, Singles, kernel
from wych.kernels.simd import LANES, Lanes, copy, if_less, lesser, load, padded, splat, store, total, zeros

N_WAITING, N_LABELLED = 1024, 3072  # the newest rows of each kind
MOST_FEATURES = 128

_TREES, _NODES = 16, 256
_GROW_EVERY = 64  # rows
_LEAF = 50  # rows, about
_TRIES = 2  # sets of 16 features, each with one cut, for each node
_JUDGES = 160  # rows of a node that a split is judged on
_WAITING = 32  # the class of waiting rows. Labelled classes fold onto those before it.
_YOUNG = 2000  # rows since a class's first label
_HEAVIEST = 30.0  # waiting rows that one label may stand for

_N_LABELS, _N_WAITING, _N_SCORED, _IS_CURRENT = range(4)


_Nodes = NDArray[np.uint8]


class Forest(NamedTuple):
    features: Ints  # (n_kept,) their places in a raw row. Some come again, to fill whole lanes.
    usable: Singles  # (n_kept,) 1 if it may be split on, or else 0
    values: Singles  # (N_WAITING + N_LABELLED, n_kept) a ring of waiting rows, then one of labelled rows
    rows: Ints  # (N_WAITING,) -1 where empty
    codes: Indices  # (N_WAITING + N_LABELLED,) the classes
    leaves: _Nodes  # (N_WAITING, trees)
    split: _Nodes  # (trees, nodes) the place in `features`
    threshold: Singles
    left: _Nodes  # the right child is the next node; 0 for a leaf
    waiting: Singles  # the rows in each leaf
    expected: Singles
    gaps: Singles  # (2, n_kept) the share of missing values among the newest rows, and the labelled ones
    counters: Ints


class Workspace(NamedTuple):
    places: Indices  # in `Forest.values`, sorted by node
    spare: Indices
    spans: Ints  # (nodes, 2) of `places`
    weights: Singles  # (classes,) the waiting rows that a row stands for
    sizes: Singles  # (classes,) the rows that judge a split
    above: Singles  # (classes, LANES) how many of them lie above each cut
    trial: Singles  # (2, LANES) the cuts, and their gains
    leaves: _Nodes  # (trees,)


def blank_forest(features: list[int]) -> Forest:
    """Without features it has no arrays to speak of, and must not be used."""
    n_waiting, n_labelled, n_trees = (N_WAITING, N_LABELLED, _TREES) if features else (0, 0, 0)
    n_kept = padded(len(features)) if features else 0
    return Forest(
        # Neighbouring columns tend to be alike, so they go to different sets.
        np.resize(np.array(features, np.int64), n_kept).reshape(LANES, n_kept // LANES).T.flatten(),
        zeros(n_kept),
        zeros((n_waiting + n_labelled, n_kept)),
        np.full(n_waiting, -1),
        np.full(n_waiting + n_labelled, _WAITING, np.uint32),
        np.zeros((n_waiting, n_trees), np.uint8),
        split=np.zeros((n_trees, _NODES), np.uint8),
        threshold=np.zeros((n_trees, _NODES), np.float32),
        left=np.zeros((n_trees, _NODES), np.uint8),
        waiting=np.zeros((n_trees, _NODES), np.float32),
        expected=np.zeros((n_trees, _NODES), np.float32),
        gaps=zeros((2, n_kept)),
        counters=np.zeros(4, np.int64),
    )


def forest_workspace(forest: Forest) -> Workspace:
    n_places, n_nodes, n_classes = (
        (len(forest.values), _NODES, _WAITING + 1) if len(forest.values) else (0, 0, 0)
    )
    return Workspace(
        np.zeros(n_places, np.uint32),
        np.zeros(n_places, np.uint32),
        np.zeros((n_nodes, 2), np.int64),
        zeros(n_classes),
        zeros(n_classes),
        zeros((n_classes, LANES)),
        zeros((2, LANES)),
        np.zeros(_TREES, np.uint8),
    )


@kernel()
def _weight(forest: Forest, n_labels: float) -> float:
    """Give the waiting rows that a label stands for, if its class has been about for `n_labels` labels."""
    return min(forest.counters[_N_WAITING] / (n_labels + 20), _HEAVIEST)


@kernel()
def _list_rows(forest: Forest, work: Workspace) -> int:
    """List the places in use, and weigh the classes. Give the count of those places."""
    n_rows, n_labels = 0, forest.counters[_N_LABELS]
    for place in range(N_WAITING):
        work.places[n_rows] = place
        n_rows += forest.rows[place] >= 0
    for code in range(_WAITING + 1):
        work.weights[code] = code == _WAITING
    for label in range(max(n_labels - N_LABELLED, 0), n_labels):
        place = work.places[n_rows] = N_WAITING + label % N_LABELLED
        if work.weights[forest.codes[place]] == 0:
            work.weights[forest.codes[place]] = _weight(forest, n_labels - label)
        n_rows += 1
    return n_rows


@kernel()
def _purities(forest: Forest, work: Workspace, places: Indices, first: int) -> Lanes:
    """Give Gini's gains, up to a constant, from the cuts of the 16 features from `first` on.

    A gain is 0 if a side would be too small.
    """
    step, cuts = max(len(places) // _JUDGES, 1), load(work.trial, (0, 0))
    for code in range(_WAITING + 1):
        work.sizes[code] = 0
        store(work.above, (code, 0), splat(0.0))
    for at in range(0, len(places), step):
        code, is_above = (
            forest.codes[places[at]],
            if_less(cuts, load(forest.values, (places[at], first)), 1.0, 0.0),
        )
        store(work.above, (code, 0), load(work.above, (code, 0)) + is_above)
        work.sizes[code] += 1
    n_above = left = right = left_squares = right_squares = splat(0.0)
    for code, weight in enumerate(work.weights):
        if work.sizes[code]:
            above = load(work.above, (code, 0))
            low, high = (work.sizes[code] - above) * weight, above * weight
            n_above, left, right = n_above + above * step, left + low, right + high
            left_squares, right_squares = left_squares + low * low, right_squares + high * high
    purities = (left_squares / left + right_squares / right) * load(forest.usable, first)
    return if_less(_LEAF // 2, lesser(n_above, len(places) - n_above), purities, 0.0)


@kernel()
def _choose_split(forest: Forest, work: Workspace, places: Indices, seed: int) -> tuple[int, float]:
    """Try cuts between the values of two random rows. Give the best, or -1."""
    best, split, threshold, n_sets = 0.0, -1, 0.0, len(forest.features) // LANES
    cuts, gains = work.trial[0], work.trial[1]
    for turn in range(min(n_sets, _TRIES) if len(places) >= 2 * _LEAF else 0):
        first = (mix(seed, -1) % n_sets + turn) % n_sets * LANES
        for lane in range(LANES):
            draw = mix(seed, first + lane)
            one = forest.values[places[(draw & 0xFFFF) * len(places) >> 16], first + lane]
            other = forest.values[places[(draw >> 16 & 0xFFFF) * len(places) >> 16], first + lane]
            cuts[lane] = min(one, other) + abs(other - one) * (draw >> 48) / 2**15
        store(gains, 0, _purities(forest, work, places, first))
        for lane in range(LANES):
            if gains[lane] > best:
                best, split, threshold = gains[lane], first + lane, cuts[lane]
    return split, threshold


@kernel()
def _partition(forest: Forest, places: Indices, spare: Indices, split: int, threshold: float) -> Scalar:
    """Move the rows that lie above a cut to the end, and give the count of the others."""
    n_low = n_high = np.uint64(0)
    for place in places:
        is_high = forest.values[place, np.uint64(split)] > np.float32(threshold)
        places[n_low] = spare[n_high] = place
        n_low, n_high = n_low + np.uint64(not is_high), n_high + np.uint64(is_high)
    copy(spare[:n_high], places[n_low:])
    return np.int64(n_low)


@kernel(inline=False)
def _grow(pinned: Any, tree: int, seed: int) -> None:
    forest, work = pinned.state.forest, pinned.state.scratch.forest
    work.spans[0, 0], work.spans[0, 1], n_nodes, node = 0, _list_rows(forest, work), 1, 0
    while node < n_nodes:
        first, stop = work.spans[node]
        places = work.places[first:stop]
        split, threshold = _choose_split(forest, work, places, seed * _NODES + node)
        forest.left[tree, node] = forest.waiting[tree, node] = forest.expected[tree, node] = 0
        if split < 0 or n_nodes + 2 > _NODES:
            waiting = expected = np.float32(0)
            for place in places:
                if place < N_WAITING:
                    waiting += np.float32(1)
                    forest.leaves[place, tree] = node
                else:
                    expected += work.weights[forest.codes[place]]
            forest.waiting[tree, node], forest.expected[tree, node] = waiting, expected
        else:
            middle = first + _partition(forest, places, work.spare, split, threshold)
            forest.split[tree, node], forest.threshold[tree, node] = split, threshold
            forest.left[tree, node] = n_nodes
            work.spans[n_nodes, 0], work.spans[n_nodes, 1] = first, middle
            work.spans[n_nodes + 1, 0], work.spans[n_nodes + 1, 1] = middle, stop
            n_nodes += 2
        node += 1


@kernel()
def _find_leaves(forest: Forest, place: int, nodes: _Nodes) -> None:
    """The trees take turns, so that none waits for its own last step."""
    for tree in range(_TREES):
        nodes[tree] = 0
    values, goes_on = forest.values[place], True
    while goes_on:
        goes_on = False
        for tree in range(_TREES):
            at = tree, nodes[tree]
            left, is_high = forest.left[at], values[forest.split[at]] > forest.threshold[at]
            nodes[tree], goes_on = left + np.uint8(is_high) if left else nodes[tree], goes_on | (left > 0)


@kernel()
def _store(forest: Forest, values: Floats, place: int) -> bool:
    """Keep a row. Tell whether it has new gaps, which would crowd leaves without a new class."""
    kind, memory = (0, 256) if place < N_WAITING else (1, min(forest.counters[_N_LABELS], N_LABELLED))
    for at, feature in enumerate(forest.features):
        forest.values[place, at] = min(max(values[feature], -1e37), 1e37)
    new_gaps = splat(0.0)
    for first in range(0, len(forest.features), LANES):
        is_gap = if_less(load(forest.values, (place, first)), np.inf, 0.0, 1.0)
        share = load(forest.gaps, (kind, first))
        # The floor keeps a share that fades from turning subnormal, which is slow.
        store(
            forest.gaps,
            (kind, first),
            if_less(share + is_gap, 1e-30, 0.0, share + (is_gap - share) * (1 / memory)),
        )
        newest, usual = load(forest.gaps, (0, first)), load(forest.gaps, (1, first))
        new_gaps += if_less(1.2 * usual + if_less(0.0, usual, 0.05, 0.0), newest, is_gap, 0.0)
    return total(new_gaps) > 0


@kernel()
def _release(forest: Forest, place: int) -> None:
    forest.rows[place] = -1
    forest.counters[_N_WAITING] -= 1
    for tree in range(_TREES * forest.counters[_IS_CURRENT]):
        forest.waiting[tree, forest.leaves[place, tree]] -= 1


@kernel(inline=False)
def take_row(pinned: Any, values: Floats, row: int, is_wanted: bool) -> float:
    """Keep a raw row. Give the log odds that its leaves add to its being novel, or NaN if none are wanted."""
    forest, place = pinned.state.forest, row % N_WAITING
    counters = forest.counters
    if forest.rows[place] >= 0:
        _release(forest, place)
    is_wanted &= 4 * _LEAF <= counters[_N_WAITING] <= counters[_N_LABELS] + 100
    is_wanted = is_wanted and forest.usable.any()
    for tree in range(_TREES * is_wanted):
        if not counters[_IS_CURRENT] or counters[_N_SCORED] % (_TREES * _GROW_EVERY) == tree * _GROW_EVERY:
            _grow(pinned, tree, row * _TREES + tree)
    has_new_gaps = _store(forest, values, place)
    forest.rows[place], counters[_IS_CURRENT] = row, is_wanted
    counters[_N_WAITING] += 1
    if not is_wanted:
        return np.nan
    counters[_N_SCORED] += 1
    excess = waiting = expected = 0.0
    _find_leaves(forest, place, forest.leaves[place])
    for tree, leaf in enumerate(forest.leaves[place]):
        here, due = forest.waiting[tree, leaf], forest.expected[tree, leaf]
        excess, waiting, expected = excess + max(here - due, 0) / (here + 1), waiting + here, expected + due
        forest.waiting[tree, leaf] += 1
    if has_new_gaps:
        return np.nan
    # A logistic regression's weights, rounded, from streams whose classes appear one at a time.
    return 11 * excess / _TREES + 2.1 * np.log1p(waiting / _TREES) - 0.75 * np.log1p(expected / _TREES) - 8.0


@kernel(inline=False)
def take_label(pinned: Any, values: Floats, row: int, code: int, class_age: int) -> None:
    """Keep a labelled row, whose class had its first label `class_age` rows ago."""
    forest = pinned.state.forest
    if forest.rows[row % N_WAITING] == row:
        _release(forest, row % N_WAITING)
    place = N_WAITING + forest.counters[_N_LABELS] % N_LABELLED
    forest.codes[place] = code % _WAITING
    forest.counters[_N_LABELS] += 1
    _store(forest, values, place)
    # A young class explains its waiting rows at once, and not only in the trees that are grown later.
    if forest.counters[_IS_CURRENT] and class_age < _YOUNG:
        leaves, weight = pinned.state.scratch.forest.leaves, _weight(forest, class_age)
        _find_leaves(forest, place, leaves)
        for tree, leaf in enumerate(leaves):
            forest.expected[tree, leaf] += weight
