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

N_WAITING, N_LABELLED = 1024, 3072  # the newest rows of each kind
MOST_FEATURES = 128

_TREES, _NODES = 16, 256
_GROW_EVERY = 64  # rows
_LEAF = 50  # rows, about
_TRIES = 12  # splits for each node
_JUDGES = 160  # rows of a node that a split is judged on
_WAITING = 32  # the class of waiting rows. Labelled classes fold onto those before it.
_YOUNG = 2000  # rows since a class's first label
_HEAVIEST = 30.0  # waiting rows that one label may stand for

N_USABLE, _N_LABELS, _N_WAITING, _N_SCORED, _IS_CURRENT = range(5)


class Forest(NamedTuple):
    features: Ints  # (n_kept,) their places in a raw row
    usable: Ints  # (n_kept,) places in `features`, of which the first N_USABLE may be split on
    values: Singles  # (n_kept, N_WAITING + N_LABELLED) a ring of waiting rows, then one of labelled rows
    rows: Ints  # (N_WAITING,) -1 where empty
    codes: Ints  # (N_LABELLED,)
    leaves: NDArray[np.uint8]  # (N_WAITING, trees)
    split: Ints  # (trees, nodes) the place in `features`
    threshold: Singles
    left: Ints  # the right child is the next node; 0 for a leaf
    waiting: Singles  # the rows in each leaf
    expected: Singles
    gaps: Floats  # (2, n_kept) the share of missing values among the newest rows, and the labelled ones
    counters: Ints


class Workspace(NamedTuple):
    places: Indices  # in `Forest.values`, sorted by node
    classes: Indices  # by place
    weights: Singles  # by place
    spans: Ints  # (nodes, 2) of `places`
    sums: Singles  # (2, classes) on either side of a split
    ages: Singles  # (classes,) labels since each was first seen


def blank_forest(features: list[int]) -> Forest:
    """Without features it has no arrays to speak of, and must not be used."""
    n_waiting, n_labelled, n_trees = (N_WAITING, N_LABELLED, _TREES) if features else (0, 0, 0)
    return Forest(
        np.array(features, np.int64),
        np.zeros(len(features), np.int64),
        np.zeros((len(features), n_waiting + n_labelled), np.float32),
        np.full(n_waiting, -1),
        np.zeros(n_labelled, np.int64),
        np.zeros((n_waiting, n_trees), np.uint8),
        split=np.zeros((n_trees, _NODES), np.int64),
        threshold=np.zeros((n_trees, _NODES), np.float32),
        left=np.zeros((n_trees, _NODES), np.int64),
        waiting=np.zeros((n_trees, _NODES), np.float32),
        expected=np.zeros((n_trees, _NODES), np.float32),
        gaps=np.zeros((2, len(features))),
        counters=np.zeros(5, np.int64),
    )


def forest_workspace(forest: Forest) -> Workspace:
    n_places, n_nodes = forest.values.shape[1], _NODES * bool(forest.features.size)
    return Workspace(
        np.zeros(n_places, np.uint32),
        np.zeros(n_places, np.uint32),
        np.zeros(n_places, np.float32),
        np.zeros((n_nodes, 2), np.int64),
        np.zeros((2, _WAITING + 1), np.float32),
        np.zeros(_WAITING, np.float32),
    )


@kernel()
def _weight(forest: Forest, n_labels: float) -> float:
    """Give the waiting rows that a label stands for, if its class has been about for `n_labels` labels."""
    return min(forest.counters[_N_WAITING] / (n_labels + 20), _HEAVIEST)


@kernel()
def _list_rows(forest: Forest, work: Workspace) -> int:
    n_rows, n_labels = 0, forest.counters[_N_LABELS]
    for place in range(N_WAITING):
        work.places[n_rows], work.classes[place], work.weights[place] = place, _WAITING, 1
        n_rows += forest.rows[place] >= 0
    for code in range(_WAITING):
        work.ages[code] = 0
    for label in range(max(n_labels - N_LABELLED, 0), n_labels):
        code, place = forest.codes[label % N_LABELLED] % _WAITING, N_WAITING + label % N_LABELLED
        work.ages[code] = max(work.ages[code], n_labels - label)
        work.places[n_rows], work.classes[place], work.weights[place] = (
            place,
            code,
            _weight(forest, work.ages[code]),
        )
        n_rows += 1
    return n_rows


@kernel(reorder=True)
def _purity(work: Workspace, column: Singles, threshold: Scalar, first: int, stop: int) -> float:
    """Give Gini's gain from a split, up to a constant, or 0 if a side would be too small."""
    step, n_right, purity = max((stop - first) // _JUDGES, 1), 0, 0.0
    for code in range(_WAITING + 1):
        work.sums[0, code] = work.sums[1, code] = 0
    for place in work.places[first:stop:step]:
        side = int(column[place] > threshold)
        work.sums[side, work.classes[place]] += work.weights[place]
        n_right += side * step
    for side in range(2):
        total = squares = np.float32(0)
        for weight in work.sums[side]:
            total, squares = total + weight, squares + weight * weight
        purity += float(squares / total)
    return purity if min(n_right, stop - first - n_right) > _LEAF // 2 else 0.0


@kernel()
def _choose_split(forest: Forest, work: Workspace, first: int, stop: int, seed: int) -> tuple[int, float]:
    """Try cuts between the values of two random rows. Give the best, or -1."""
    best, split, threshold, n_tried = 0.0, -1, 0.0, 0
    for attempt in range(4 * _TRIES if stop - first >= 2 * _LEAF else 0):
        draw = mix(seed, attempt)
        feature = forest.usable[(draw & 0xFFFF) % forest.counters[N_USABLE]]
        column = forest.values[feature]
        one = column[work.places[first + (draw >> 16 & 0xFFFF) % (stop - first)]]
        other = column[work.places[first + (draw >> 32 & 0xFFFF) % (stop - first)]]
        if one < other or one > other:
            cut = np.float32(min(one, other) + abs(other - one) * (draw >> 48) / 2**15)
            purity = _purity(work, column, cut, first, stop)
            if purity > best:
                best, split, threshold = purity, feature, float(cut)
            n_tried += 1
            if n_tried >= _TRIES and split >= 0:
                break
    return split, threshold


@kernel(inline=False)
def _grow(pinned: Any, tree: int, seed: int) -> None:
    forest, work = pinned.state.forest, pinned.state.scratch.forest
    work.spans[0, 0], work.spans[0, 1], n_nodes, node = 0, _list_rows(forest, work), 1, 0
    while node < n_nodes:
        first, stop = work.spans[node]
        split, threshold = _choose_split(forest, work, first, stop, seed * _NODES + node)
        forest.left[tree, node] = forest.waiting[tree, node] = forest.expected[tree, node] = 0
        if split < 0 or n_nodes + 2 > _NODES:
            for place in work.places[first:stop]:
                if place < N_WAITING:
                    forest.waiting[tree, node] += 1
                    forest.leaves[place, tree] = node
                else:
                    forest.expected[tree, node] += work.weights[place]
        else:
            middle, column = first, forest.values[split]
            for at in range(first, stop):
                place = work.places[at]
                work.places[at], work.places[middle] = work.places[middle], place
                middle += not column[place] > threshold
            forest.split[tree, node], forest.threshold[tree, node], forest.left[tree, node] = (
                split,
                threshold,
                n_nodes,
            )
            work.spans[n_nodes, 0], work.spans[n_nodes, 1] = first, middle
            work.spans[n_nodes + 1, 0], work.spans[n_nodes + 1, 1] = middle, stop
            n_nodes += 2
        node += 1


@kernel()
def _leaf(forest: Forest, tree: int, place: int) -> int:
    node = 0
    while forest.left[tree, node]:
        node = forest.left[tree, node] + (
            forest.values[forest.split[tree, node], place] > forest.threshold[tree, node]
        )
    return node


@kernel()
def _store(forest: Forest, values: Floats, place: int) -> bool:
    """Keep a row. Tell whether it has new gaps, which would crowd leaves without a new class."""
    gaps, has_new_gaps = forest.gaps, False
    kind, memory = (0, 256) if place < N_WAITING else (1, min(forest.counters[_N_LABELS], N_LABELLED))
    for at, feature in enumerate(forest.features):
        value = values[feature]
        forest.values[at, place] = min(max(value, -1e37), 1e37)
        gaps[kind, at] += ((value != value) - gaps[kind, at]) / memory
        has_new_gaps |= (value != value) & (gaps[0, at] > 1.2 * gaps[1, at] + 0.05 * (gaps[1, at] > 0))
    return has_new_gaps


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
    is_wanted &= 4 * _LEAF <= counters[_N_WAITING] <= counters[_N_LABELS] + 100 and counters[N_USABLE] > 0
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
    for tree in range(_TREES):
        leaf = forest.leaves[place, tree] = _leaf(forest, tree, place)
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
    place = forest.counters[_N_LABELS] % N_LABELLED
    forest.codes[place] = code
    forest.counters[_N_LABELS] += 1
    _store(forest, values, N_WAITING + place)
    # A young class explains its waiting rows at once, and not only in the trees that are grown later.
    for tree in range(_TREES * forest.counters[_IS_CURRENT] * (class_age < _YOUNG)):
        forest.expected[tree, _leaf(forest, tree, N_WAITING + place)] += _weight(forest, class_age)
