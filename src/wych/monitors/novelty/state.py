"""The arrays of the novelty monitor."""

from typing import NamedTuple

import numpy as np

from wych.core.buffer import NO_GROUP
from wych.core.layout import Layout
from wych.kernels.jit import Floats, Ints, Singles
from wych.kernels.simd import LANES, aligned, zeros
from wych.monitors.novelty import forest, topics
from wych.monitors.novelty.space import Space, blank_space

FAR = 1e7  # the first coordinate of an empty place
MOST_GROUPS = 16  # open at once
FOUNDERS = 64
KEY_WORDS, SHARED_WORDS = 12, 3  # of a group of texts, and how many of them a member has
STRETCH = 8 * LANES  # rows that are searched between two chances to stop

# Places in `State.counters`.
(
    ROW,  # the newest
    N_CLASSES,
    N_LABELS,
    N_STORED,
    N_WAITED,  # places of the ring that have been used, over all its turns
    MOST_STORED,  # of one class
    REFIT_AT,  # a count of labels
    GATHER_AT,  # the first row at which to look for a group again
    ALERT_UNTIL,  # the row up to which a new class is likely to be about
    LEAST_GROUP,
    N_GROUPS,
    NEEDS,  # what the latest record needs from Python, as the bits below
    GROUP,  # to resolve
    PLACE,  # of its labelled member in the ring, or -1
    NEW_CLASS_AT,  # the newest row when a class last had its first label
    FOREST_UNTIL,  # the row up to which the forest is worth its cost
    IN_FULL,  # 1 once the forest and the index of words are kept
) = range(N_COUNTERS := 17)
ROOM, REFIT, GATHER, RESOLVE, TOPIC = 1, 2, 4, 8, 16

# Places in `State.gauges`.
(
    N_WAITING,  # the recent rows without a label
    BAR,  # the evidence that a flag needs
    SKIPPED,  # the mean count of rows between one labelled row and the next
    LABELLED_ROW,  # the newest
    FARTHEST_KNOWN,  # the highest log radius of a cluster that was no new class
) = range(N_GAUGES := 5)

# Places in a line of `State.usual`: rows seen, then the median and 90% quantile of the log radius.
SEEN, MEDIAN, UPPER = range(3)


class Known(NamedTuple):
    """A random sample of each class ever seen, leaning to its newer rows."""

    values: Floats  # (classes, capacity, features)
    points: Singles  # (classes, dims, capacity and more)
    size: Ints  # (classes,) rows stored
    n_labels: Ints  # (classes,)
    since: Ints  # (classes,) the newest row when its first label came
    named: Ints  # (classes,) 1 if it began as a group


class Waiting(NamedTuple):
    """A ring of rows that have no label yet, without the most ordinary ones."""

    values: Floats  # (capacity, features)
    points: Singles  # (dims, capacity and more)
    row: Ints  # -1 where empty
    said: Ints  # the class predicted
    group: Ints
    closeness: Singles  # 1 / the squared radius
    prior: Singles  # the odds of being novel, by the radius alone
    degree: Singles  # the sum of its ties, which grows as later rows come


class Groups(NamedTuple):
    """The open groups. Group g has place g % MOST_GROUPS."""

    number: Ints  # NO_GROUP where empty
    reach: Floats  # the squared distance to a member within which a row joins
    size: Ints
    strays: Ints  # members that proved to be of known classes
    words: Ints  # (groups, KEY_WORDS) that a text must share to join, or -1
    founders: Ints  # (groups, FOUNDERS) rows that were answered before they had a group


class Scratch(NamedTuple):
    point: Singles
    lanes: Singles
    gaps: Singles  # (ring capacity,) squared distances from the newest row
    ties: Singles
    forest: forest.Workspace
    topics: topics.Workspace


class State(NamedTuple):
    space: Space
    known: Known
    waiting: Waiting
    groups: Groups
    forest: forest.Forest
    topics: topics.Topics
    scratch: Scratch
    counters: Ints
    gauges: Floats
    usual: Floats  # (2, 3) a line for the full search and one for the short


def blank(layout: Layout, n_classes: int, n_stored: int, n_waiting: int, *, in_full: bool) -> State:
    """The forest and the index of words are only made `in_full`, once many rows have had to wait."""
    space = blank_space(layout, n_classes)
    n_dims, padded_dims = space.metric.shape
    # The spare lanes keep the lines of `points` from all falling in one set of the cache.
    points = zeros((n_classes, n_dims, n_stored + LANES))
    points[:, :1] = FAR
    scalars = [at for at, feature in enumerate(layout) if feature.kind in ("number", "category")]
    trees = forest.blank_forest(scalars[: forest.MOST_FEATURES] if in_full else [])
    index = topics.blank_topics(layout if in_full else ())
    point, lanes, gaps, ties = (zeros(size) for size in (padded_dims, STRETCH, n_waiting, n_waiting))
    return State(
        space,
        Known(
            np.zeros((n_classes, n_stored, len(layout))),
            points,
            *np.zeros((4, n_classes), np.int64),
        ),
        Waiting(
            np.full((n_waiting, len(layout)), np.nan),
            aligned(np.full((n_dims, n_waiting + LANES), FAR)),
            np.full(n_waiting, -1),
            np.zeros(n_waiting, np.int64),
            np.full(n_waiting, NO_GROUP),
            aligned(np.ones(n_waiting)),
            *zeros((2, n_waiting)),
        ),
        Groups(
            np.full(MOST_GROUPS, NO_GROUP),
            np.zeros(MOST_GROUPS),
            np.zeros(MOST_GROUPS, np.int64),
            np.zeros(MOST_GROUPS, np.int64),
            np.full((MOST_GROUPS, KEY_WORDS), -1),
            np.full((MOST_GROUPS, FOUNDERS), -1),
        ),
        trees,
        index,
        Scratch(point, lanes, gaps, ties, forest.forest_workspace(trees), topics.topics_workspace(index)),
        counters=np.zeros(N_COUNTERS, np.int64),
        gauges=np.array([0, 0, 0, 0, -np.inf]),
        usual=np.zeros((2, 3)),
    )
