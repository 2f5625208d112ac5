"""New topics in text: a row is suspect if its neighbours by TF-IDF are waiting rows, and not labelled ones.

Each row keeps its most telling words in an inverted index over the newest rows.
"""

from typing import Any, NamedTuple

import numpy as np

from wych.core.layout import Layout, token_spans
from wych.kernels.jit import Floats, Indices, Ints, Singles, kernel
from wych.kernels.tokens import unpack_tokens

N_ROWS = 8192  # the newest, which the index holds
N_WORDS = 32  # of each row
_BUCKETS = 1 << 17  # of words
_NEIGHBOURS = 10
_COMMONEST = 0.3  # the share of rows above which a word tells nothing
_RARE = 10  # rows, below which a word is more likely a name than a topic's
_COPY = 0.8  # the cosine above which a neighbour is the same story again
_YOUNG = 1500  # rows since a class's first label
_FALSE_FLAGS = 0.008  # of known rows; groups flag about as many again
_LOWEST_BAR = -1.5
WAITING = -1
NEARLY = -2.0  # the log odds from which a row may belong to a group

_N_SEEN, _N_LABELS, BAR = range(3)


class Topics(NamedTuple):
    spans: Ints  # (n_columns, 2) of tokens in a raw row
    frequency: Singles  # (buckets,) rows that had each word
    newest: Ints  # (buckets,) its newest entry, which is row * N_WORDS + place, or -1
    words: Indices  # (N_ROWS, N_WORDS) the bucket of each entry
    weights: Singles  # (N_ROWS, N_WORDS) of length 1 in each row, and 0 where unused
    previous: Ints  # (N_ROWS, N_WORDS) the entry of the same word before this one
    rows: Ints  # (N_ROWS,) -1 where empty
    codes: Ints  # (N_ROWS,) the class, or WAITING
    scores: Singles  # (N_ROWS,) NaN where none was given
    gauges: Floats


class Workspace(NamedTuple):
    tokens: Indices
    counts: Singles  # (buckets,) all 0 between rows
    cosines: Singles  # (N_ROWS,) all 0 between rows
    entries: Ints  # (N_WORDS,) the next of each word
    touched: Indices  # (N_ROWS,)
    nearest: Singles  # (2, neighbours) cosines of labelled and of waiting rows, descending
    classes: Ints  # (2, neighbours)


def blank_topics(layout: Layout) -> Topics:
    """Without text it has no arrays to speak of, and must not be used."""
    spans = np.array(token_spans(layout), np.int64).reshape(-1, 2)
    n_buckets, n_rows = (_BUCKETS, N_ROWS) if len(spans) else (0, 0)
    return Topics(
        spans,
        np.zeros(n_buckets, np.float32),
        np.full(n_buckets, -1),
        np.zeros((n_rows, N_WORDS), np.uint32),
        np.zeros((n_rows, N_WORDS), np.float32),
        np.zeros((n_rows, N_WORDS), np.int64),
        np.full(n_rows, -1),
        np.full(n_rows, WAITING),
        np.zeros(n_rows, np.float32),
        np.zeros(3),
    )


def topics_workspace(topics: Topics) -> Workspace:
    return Workspace(
        np.zeros(2 * int(np.ptp(topics.spans, axis=1).sum()), np.uint32),
        np.zeros_like(topics.frequency),
        np.zeros_like(topics.scores),
        np.zeros(N_WORDS, np.int64),
        np.zeros(len(topics.rows), np.uint32),
        np.zeros((2, _NEIGHBOURS), np.float32),
        np.zeros((2, _NEIGHBOURS), np.int64),
    )


@kernel()
def _mean(cosines: Singles) -> float:
    total = 0.0
    for cosine in cosines:
        total += cosine
    return total / len(cosines)


@kernel()
def _insert(sizes: Any, items: Any, size: float, item: int) -> None:
    """Put an item into a list that is sorted by descending size, if it is large enough."""
    at = len(sizes) - 1
    if size > sizes[at]:
        while at and size > sizes[at - 1]:
            sizes[at], items[at] = sizes[at - 1], items[at - 1]
            at -= 1
        sizes[at], items[at] = size, item


@kernel()
def _choose_words(topics: Topics, work: Workspace, values: Floats, place: int) -> None:
    n_tokens, words, weights = 0, topics.words[place], topics.weights[place]
    for first, stop in topics.spans:
        n_tokens += unpack_tokens(values[first:stop], work.tokens[n_tokens:])
    for token in work.tokens[:n_tokens]:
        work.counts[token % _BUCKETS] += 1
    for at in range(N_WORDS):
        weights[at] = 0
    topics.gauges[_N_SEEN] += 1
    n_seen, length = topics.gauges[_N_SEEN], 1e-9
    for token in work.tokens[:n_tokens]:
        word = token % _BUCKETS
        if work.counts[word]:
            topics.frequency[word] += 1
            frequency = topics.frequency[word]
            if frequency <= _COMMONEST * n_seen + 20:
                rarity = np.log((n_seen + 200) / (frequency + 10)) * frequency / (frequency + _RARE)
                _insert(weights, words, (1 + np.log(work.counts[word])) * rarity, word)
            work.counts[word] = 0
    for weight in weights:
        length += weight * weight
    for at in range(N_WORDS):
        weights[at] /= np.sqrt(length)
    if n_seen == 4 * N_ROWS:  # Old counts fade, so that rare words do not fill the buckets.
        topics.gauges[_N_SEEN] /= 2
        for word in range(_BUCKETS):
            topics.frequency[word] /= 2


@kernel()
def _index(topics: Topics, work: Workspace, row: int) -> int:
    """Sum the cosines to the rows that share a word, and enter the row. Give the count of those rows."""
    place, oldest, n_touched = row % N_ROWS, max(row - N_ROWS + 1, 0) * N_WORDS, 0
    weights, previous, entries = topics.weights[place], topics.previous[place], work.entries
    for at, word in enumerate(topics.words[place]):
        entries[at] = previous[at] = topics.newest[word] if weights[at] else -1
        topics.newest[word] = row * N_WORDS + at if weights[at] else topics.newest[word]
    goes_on = True
    while goes_on:  # The words take turns, so that the memory fetches several entries at once.
        goes_on = False
        for at in range(N_WORDS):
            if entries[at] >= oldest:
                other, its_place = (
                    np.uint64(entries[at] // N_WORDS % N_ROWS),
                    np.uint64(entries[at] % N_WORDS),
                )
                work.touched[n_touched] = other
                n_touched += work.cosines[other] == 0
                work.cosines[other] += weights[at] * topics.weights[other, its_place]
                entries[at], goes_on = topics.previous[other, its_place], True
    return n_touched


@kernel(inline=False)
def take_row(pinned: Any, values: Floats, row: int) -> float:
    """Index a raw row. Give the log odds that it is of a new topic, or NaN while too few labels are known."""
    topics, work, place = pinned.state.topics, pinned.state.scratch.topics, row % N_ROWS
    _choose_words(topics, work, values, place)
    topics.rows[place], topics.codes[place], topics.scores[place] = row, WAITING, np.nan
    labelled, waiting, young = work.nearest[0], work.nearest[1], 0.0
    for at in range(_NEIGHBOURS):
        labelled[at] = waiting[at] = 0
        work.classes[0, at] = WAITING
    for other in work.touched[: _index(topics, work, row)]:
        cosine, code, work.cosines[other] = work.cosines[other], topics.codes[other], 0
        if cosine > min(labelled[-1], waiting[-1]) and (code != WAITING or cosine < _COPY):
            _insert(work.nearest[int(code == WAITING)], work.classes[int(code == WAITING)], cosine, code)
    if topics.gauges[_N_LABELS] < 256:
        return np.nan
    agreement = 0
    for at, code in enumerate(work.classes[0]):
        if code != WAITING:
            n_alike = 0
            for other in work.classes[0]:
                n_alike += other == code
            agreement = max(agreement, n_alike)
            young += labelled[at] * (row - pinned.state.known.since[code] < _YOUNG)
    # A logistic regression's weights, rounded. The three nearest rows tend to be of the same story.
    nearness = np.log((_mean(waiting[3:]) + 0.02) / (_mean(labelled[3:]) + 0.02))
    score = 2.6 * nearness - 5.9 * agreement / _NEIGHBOURS - 6.3 * young + 1.45
    topics.scores[place] = score if topics.weights[place, 3] > 0 else np.nan
    return topics.scores[place] - topics.gauges[BAR]


@kernel(inline=False)
def take_label(pinned: Any, row: int, code: int, was_known: bool) -> None:
    """Note a row's class. If that was known, move the bar towards the score that few such rows pass."""
    topics, place = pinned.state.topics, row % N_ROWS
    if topics.rows[place] == row:
        topics.codes[place] = code
        topics.gauges[_N_LABELS] += 1
        if was_known and not np.isnan(topics.scores[place]):
            step = 0.1 * ((topics.scores[place] > topics.gauges[BAR]) - _FALSE_FLAGS)
            topics.gauges[BAR] = max(topics.gauges[BAR] + step, _LOWEST_BAR)
