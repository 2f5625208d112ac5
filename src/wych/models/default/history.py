"""The history of each key, such as a card or a shop: its pace, its usual amounts and its delivered labels.

Every value of every key has one 64-byte entry in one hash table. A row's history features are read
as it arrives and kept in its prediction cache, so they hold only labels that were delivered before.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.core.buffer import StreamArrays
from wych.core.state import Tree, as_tree, from_tree
from wych.kernels.hashing import mix_float
from wych.kernels.jit import Floats, Indices, Ints, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import (
    LANES,
    convert,
    greater,
    lesser,
    load,
    log,
    prefetch,
    prefetch_line,
    splat,
    store,
    zeros,
)
from wych.models.default.cache import HISTORY, MAX_KEYS, TICKS
from wych.models.default.targets import scaled_target

MAX_ENTRIES = 10 << 20
MAX_PARTS = 3  # of a key: up to two columns and a part of the calendar
N_AMOUNTS = 2
N_SHARES = 8  # the classes whose shares are followed, where there are more than two
RESOLUTION = 1024  # History features are multiples of its inverse, so that they fit 16 bits.
CLASS_STEP = 32  # The last class is given as its number, from 1, over this.

SPARSE_RATE, DENSE_RATE = 0.4, 0.1  # of the fast average, for a key with many values and with few

_PROBES = 12
_AHEAD = 3  # records
_CACHED_ENTRIES = 1 << 14
_LONGEST_STEP = 3.2e7  # seconds
_SLOWER = 0.2  # The slow average's rate, against the fast one's.
_PRIOR_LABELS = 2.0  # how many labels a key's group counts for
_USUAL_RATE = 0.03
_RECENT_RATE = 0.25

# The fields of an entry, and the features that follow from each. Times are whole ticks, which wrap round.
(TAG, N_ROWS, SEEN_AT, PACE, FIRST_AMOUNT, SECOND_AMOUNT, N_LABELS, LAST) = range(8)
(MEAN, SLOW, FAST, WINDOW_MEAN, WINDOW_MASS, LABELLED_AT, RUN_FROM, RECENT_AMOUNT) = range(8, 16)
SHARES = MEAN  # With more than two classes, their shares take the place of the second line.

# Places in `History.clock`.
NOW, LAST_TIME, TICKS_PER_SECOND, TIME_FEATURE, NEWEST_LABEL, N_USED = range(6)
NEWEST_ROW, NEWEST_LABELLED, LAG = range(6, 9)  # in rows
LEAP, ODD_TIME = range(9, 11)  # the seconds that make a leap, and the time of a row that has just made one


class Keys(NamedTuple):
    """A line for each key. The first stands for the whole stream, and has no features."""

    features: Ints  # (MAX_KEYS, MAX_PARTS) then -1
    steps: Floats  # (MAX_KEYS, MAX_PARTS) if not 0, the feature is multiplied by it and rounded down
    salts: Ints  # (MAX_KEYS,) 0 for a line that is not in use
    groups: Ints  # (MAX_KEYS,) the earlier line on which a new value falls back
    windows: Floats  # (MAX_KEYS,) in ticks
    rates: Floats  # (MAX_KEYS,) of the fast average
    first_rows: Ints  # (MAX_KEYS,) Earlier rows have no history under this key.
    amounts: Ints  # (N_AMOUNTS,) the features that are compared with a key's usual, or -1
    amount_scales: Floats  # (N_AMOUNTS, 2) an amount counts as arcsinh(value * first) * second
    by_class: NDArray[np.bool_]  # (1,) whether the shares of classes are followed


class History(NamedTuple):
    keys: Keys
    entries: Singles  # (n_entries, 16)
    words: Indices  # the same memory, for the tag and the times
    clock: Floats
    target_scale: Floats
    means: Floats  # (MAX_KEYS, N_SHARES) working space: what each key expects of the row
    work: Singles  # (3, 16) working space: an empty entry, ratios whose logarithms are wanted, and terms


def blank_keys() -> Keys:
    return Keys(
        features=np.full((MAX_KEYS, MAX_PARTS), -1),
        steps=np.zeros((MAX_KEYS, MAX_PARTS)),
        salts=np.zeros(MAX_KEYS, np.int64),
        groups=np.zeros(MAX_KEYS, np.int64),
        windows=np.ones(MAX_KEYS),
        rates=np.ones(MAX_KEYS),
        first_rows=np.zeros(MAX_KEYS, np.int64),
        amounts=np.full(N_AMOUNTS, -1),
        amount_scales=np.ones((N_AMOUNTS, 2)),
        by_class=np.zeros(1, np.bool_),
    )


def blank_history(target_scale: Floats, n_entries: int = _PROBES) -> History:
    entries, clock = zeros((n_entries, LANES)), np.array([0, np.nan, 1, -1, 0, 0, -1, -1, 0, 0, np.nan])
    means, work = np.zeros((MAX_KEYS, N_SHARES)), zeros((3, LANES))
    return History(blank_keys(), entries, entries.view(np.uint32), clock, target_scale, means, work)


def snapshot_history(history: History) -> Tree:
    places = np.flatnonzero(history.words[:, TAG]).astype(np.uint32)
    table = {"size": len(history.words), "places": places, "entries": history.words[places]}
    return {"keys": as_tree(history.keys), "clock": history.clock, **table}


def restore_history(target_scale: Floats, tree: Tree) -> History:
    history = blank_history(target_scale, min(max(tree["size"], _PROBES), MAX_ENTRIES))
    from_tree(history.keys, tree["keys"])
    history.clock[:], history.words[tree["places"]] = tree["clock"], tree["entries"]
    return history


def fields_of(aspect: tuple[int, ...], by_class: bool) -> list[int]:
    """The features of one aspect. The shares of classes, which take others' places, are the labels'."""
    if not by_class:
        return list(aspect)
    return [field for field in aspect if field < SHARES] + list(range(SHARES, LANES)) * (MEAN in aspect)


def with_room(history: History, n_new: int) -> History:
    """Grow the table, if need be and up to its bound, so that `n_new` more entries leave it half empty."""
    n_entries = len(history.entries)
    while n_entries < min(2 * (history.clock[N_USED] + n_new), MAX_ENTRIES):
        # The last step is large, since both tables are in memory at once.
        n_entries = 4 * n_entries if 16 * n_entries < MAX_ENTRIES else MAX_ENTRIES
    if n_entries == len(history.entries):
        return history
    entries = zeros((n_entries, LANES))
    larger = history._replace(entries=entries, words=entries.view(np.uint32))
    larger.clock[N_USED] = 0
    _move_entries(history.words, Pinned(larger))
    return larger


@kernel()
def _move_entries(words: Indices, pinned: Pinned[History]) -> None:
    for old in range(len(words)):
        if words[old, TAG]:
            new = _find(pinned.state, words[old, TAG], True)
            for field in range(LANES):
                pinned.state.words[new, field] = words[old, field]


@kernel()
def key_tag(features: Ints, steps: Floats, salt: int, values: Floats) -> int:
    """Hash a row's value of one key to 32 bits, or give 0 if a part of it is missing."""
    bits = salt
    for part in range(MAX_PARTS):
        if features[part] >= 0:
            value = values[features[part]]
            if np.isnan(value):
                return 0
            bits = mix_float(np.floor(value * steps[part]) if steps[part] else value, bits)
    return max(bits & 0xFFFFFFFF, 1)


@kernel()
def _since(now: int, then: int) -> Any:
    ticks = np.int32(now - np.int64(then))
    return np.float32(ticks if ticks > 0 else 0)


@kernel()
def _home(history: History, tag: int) -> Any:
    return np.int64(tag) * (len(history.words) - _PROBES + 1) >> 32


@kernel()
def _find(history: History, tag: int, add: bool) -> int:
    """The place of a tag's entry, or -1. A full table makes room by forgetting the rarest nearby."""
    words, now = history.words, int(history.clock[NOW])
    home = _home(history, tag)
    for place in range(home, home + _PROBES):
        if words[place, TAG] == tag:
            return place
        if words[place, TAG] == 0:
            if not add:
                return -1
            history.clock[N_USED] += 1
            break
    else:
        if not add:
            return -1
        least = np.inf
        for other in range(home, home + _PROBES):
            rate = history.entries[other, N_ROWS] / (_since(now, words[other, SEEN_AT]) + min(now, 2e9) / 4)
            if rate < least:
                place, least = other, rate
    store(history.entries, (place, 0), splat(0.0))
    words[place, TAG], words[place, SEEN_AT] = tag, now & 0xFFFFFFFF
    return place


@kernel()
def _fading(ticks: Any, window: Any) -> Any:
    """Nearly exp(-ticks / window), at a fraction of the cost."""
    share = np.float32(ticks / window if ticks < 20 * window else 20.0)
    return np.float32(1) / (1 + share * (1 + share * (np.float32(0.5) + share * np.float32(0.25))))


@kernel()
def _amount(keys: Keys, which: int, values: Floats) -> Any:
    if keys.amounts[which] < 0:
        return np.float32(np.nan)
    value = values[keys.amounts[which]]
    scaled = min(abs(value) * keys.amount_scales[which, 0], 1e12)
    size = np.log(scaled + np.sqrt(scaled * scaled + 1)) * keys.amount_scales[which, 1]
    return np.float32(size if value >= 0 else -size if value < 0 else np.nan)


@kernel()
def _compare(history: History, field: int, mean: float, overall: float, amounts: bool) -> None:
    """Make a feature of a mean target: an amount as it is, and a share by its odds against the stream's."""
    if amounts:
        history.work[2, field] = mean
    else:
        history.work[1, field] = (mean + 1e-4) * (1.0001 - overall) / ((1.0001 - mean) * (overall + 1e-4))


@kernel()
def _describe_labels(history: History, key: int, entry: Singles, words: Indices, amounts: bool) -> None:
    keys, means, ratios, terms = history.keys, history.means, history.work[1], history.work[2]
    n_labels, group = np.float64(entry[N_LABELS]), keys.groups[key]
    trust, ratios[N_LABELS] = n_labels / (n_labels + _PRIOR_LABELS), 1 + min(n_labels, 200)
    if keys.by_class[0]:
        terms[LAST] = (entry[LAST] + 1) / CLASS_STEP if n_labels else 0
        for line in range(N_SHARES):
            expected = means[group, line] if key else 0.0
            means[key, line] = expected + trust * (entry[SHARES + line] - expected)
            ratios[SHARES + line] = (means[key, line] + 0.01) / (expected + 0.01 if key else 0.1)
        return
    expected = means[group, 0] if key else np.float64(entry[MEAN])
    mean = means[key, 0] = expected + trust * (entry[MEAN] - expected)
    overall = means[0, 0]
    now = int(history.clock[NEWEST_LABEL])  # So the features keep their range when labels stop.
    mass = entry[WINDOW_MASS] * _fading(_since(now, words[LABELLED_AT]), keys.windows[key])
    _compare(history, MEAN, mean, overall, amounts)
    _compare(history, SLOW, mean + trust * (entry[SLOW] - mean), overall, amounts)
    _compare(history, FAST, mean + trust * (entry[FAST] - mean), overall, amounts)
    _compare(history, WINDOW_MEAN, mean + mass / (mass + 1) * (entry[WINDOW_MEAN] - mean), overall, amounts)
    ratios[WINDOW_MASS] = 1 + mass
    if n_labels:
        terms[LAST] = entry[LAST] if amounts else 2 * (entry[LAST] - overall)
        ratios[LABELLED_AT] = 0.003 + _since(now, words[LABELLED_AT]) / keys.windows[key]
        ratios[RUN_FROM] = 0.003 + min(_since(now, words[RUN_FROM]) / keys.windows[key], 10)


@kernel()
def _describe(
    history: History, values: Floats, now: int, amounts: bool, observe: bool, features: Singles
) -> None:
    """Write a row's history features and, if it is to be observed, add it to its keys' pace and amounts."""
    keys, ratios, terms = history.keys, history.work[1], history.work[2]
    sizes = _amount(keys, 0, values), _amount(keys, 1, values)
    for key in range(MAX_KEYS):
        if not keys.salts[key]:
            store(features, key * LANES, splat(0.0))
            continue
        tag = key_tag(keys.features[key], keys.steps[key], keys.salts[key], values)
        place = _find(history, tag, observe) if tag else -1
        entry, words = history.entries[place] if place >= 0 else history.work[0], history.words[place]
        store(ratios, 0, splat(1.0))
        store(terms, 0, splat(0.0))
        _describe_labels(history, key, entry, words, amounts)
        idle, n_rows = _since(now, words[SEEN_AT]), entry[N_ROWS]
        pace = entry[PACE] * _fading(idle, keys.windows[key] / 8)
        ratios[N_ROWS], ratios[PACE] = 1 + min(n_rows, 200), 1 + pace
        ratios[SEEN_AT] = 1e-4 + idle / keys.windows[key] if n_rows else 10
        for which in range(N_AMOUNTS):
            if not np.isnan(sizes[which]):
                usual = entry[FIRST_AMOUNT + which]  # Exactly 0 until the first amount.
                terms[FIRST_AMOUNT + which] = excess = sizes[which] - usual if usual else np.float32(0)
                if observe and place >= 0:
                    moved = usual + excess * max(1 / (n_rows + 1), _USUAL_RATE)
                    entry[FIRST_AMOUNT + which] = (moved if usual else sizes[which]) + 1e-20
        if not keys.by_class[0]:
            terms[RECENT_AMOUNT] = 2 * entry[RECENT_AMOUNT]
        if observe and place >= 0:
            entry[N_ROWS], entry[PACE], words[SEEN_AT] = n_rows + 1, pace + 1, now & 0xFFFFFFFF
            if not keys.by_class[0]:
                entry[RECENT_AMOUNT] += (terms[FIRST_AMOUNT] - entry[RECENT_AMOUNT]) * _RECENT_RATE + 1e-20
        described = lesser(greater(log(load(ratios, 0)) * 0.5 + load(terms, 0), -31.9), 31.9)
        store(features, key * LANES, convert(convert(described * RESOLUTION)) / RESOLUTION)


@kernel()
def _learn(history: History, values: Floats, then: int, target: float, amounts: bool) -> None:
    """Add a label to the history of its row's keys. The row came at tick `then`."""
    keys, clock = history.keys, history.clock
    clock[NEWEST_LABEL] = max(clock[NEWEST_LABEL], clock[NOW] - _since(int(clock[NOW]), then))
    label = scaled_target(history.target_scale, target) if amounts else np.float32(target)
    label = label if amounts or keys.by_class[0] else min(label, np.float32(1))
    for key in range(MAX_KEYS):
        tag = keys.salts[key] and key_tag(keys.features[key], keys.steps[key], keys.salts[key], values)
        if not tag:
            continue
        place = _find(history, tag, True)
        entry, words = history.entries[place], history.words[place]
        is_first = entry[N_LABELS] == 0
        entry[N_LABELS] = min(entry[N_LABELS] + 1, 1e6)
        rate = 1 / entry[N_LABELS]
        if keys.by_class[0]:
            for line in range(N_SHARES):
                step = ((label == line) + 1e-20 - entry[SHARES + line]) * max(rate, keys.rates[key] / 40)
                entry[SHARES + line] += step
        else:
            kept = _fading(_since(then, words[LABELLED_AT]), keys.windows[key])
            entry[WINDOW_MASS] = entry[WINDOW_MASS] * kept + 1
            for field, step in (
                (MEAN, rate),
                (SLOW, max(rate, keys.rates[key] * _SLOWER)),
                (FAST, max(rate, keys.rates[key])),
                (WINDOW_MEAN, 1 / entry[WINDOW_MASS]),
            ):
                entry[field] += (label + 1e-20 - entry[field]) * min(step, 1.0)
            if is_first or label != entry[LAST]:
                words[RUN_FROM] = then
            if is_first or _since(then, words[LABELLED_AT]):
                words[LABELLED_AT] = then
        entry[LAST] = label


@kernel()
def _tick(clock: Floats, values: Floats, observe: bool) -> float:
    """The tick at which a row comes. A leap in time counts only once a second row has borne it out."""
    now = clock[NOW] + (clock[TIME_FEATURE] < 0)
    time = values[int(clock[TIME_FEATURE])] if clock[TIME_FEATURE] >= 0 else np.nan
    passed, leap = time - clock[LAST_TIME], clock[LEAP]
    is_borne_out = abs(time - clock[ODD_TIME]) <= leap
    if abs(passed) <= leap or is_borne_out or (not observe and passed > 0):
        now += min(passed, _LONGEST_STEP) * clock[TICKS_PER_SECOND] if passed > 0 else 0
    if observe and not np.isnan(time):
        is_odd = not (abs(passed) <= leap or is_borne_out)
        clock[ODD_TIME] = time if is_odd else np.nan
        if not is_odd and not -leap <= passed < 0:  # Rows may be a little late.
            clock[LAST_TIME] = time
    clock[NOW] = now if observe else clock[NOW]
    return now


@kernel()
def _look_ahead(history: History, buffer: StreamArrays, record: int) -> None:
    """Start to fetch the rows of coming records and then their entries, which are seldom in the cache."""
    (records, pending), keys = buffer, history.keys
    if record + 2 * _AHEAD >= len(records.slot):
        return
    near, far = records.slot[record + _AHEAD], records.slot[record + 2 * _AHEAD]
    prefetch_line(pending.values, far)
    if len(history.words) > _CACHED_ENTRIES and 0 <= near < len(pending.values):  # It may be of an older log.
        for key in range(1, MAX_KEYS):
            if keys.salts[key]:
                tag = key_tag(keys.features[key], keys.steps[key], keys.salts[key], pending.values[near])
                prefetch(history.words, (_home(history, tag), 0))


@kernel()
def process_history(
    pinned: Pinned[History],
    buffer: Pinned[StreamArrays],
    amounts: bool,
    observe: bool,
    unused: int,
    start: int,
    stop: int,
) -> None:
    """Describe the rows that arrive and learn the labels. Unless `observe`, rows change nothing.

    A row's cache is cleared from `unused` on, so that it does not show what its slot held before.
    """
    history, (records, pending) = pinned.state, buffer.state
    clock = history.clock
    for record in range(start, stop):
        _look_ahead(history, buffer.state, record)
        values, cache = pending.values[records.slot[record]], pending.cache[records.slot[record]]
        if not np.isnan(records.target[record]):
            then = (int(cache[TICKS]) - 1) << 16 | int(cache[TICKS + 1]) if cache[TICKS] else int(clock[NOW])
            _learn(history, values, then & 0xFFFFFFFF, records.target[record], amounts)
            clock[NEWEST_LABELLED] = max(clock[NEWEST_LABELLED], records.row[record])
            clock[LAG] += (clock[NEWEST_ROW] - records.row[record] - clock[LAG]) * 0.02 + 1e-9
            continue
        for place in range(np.uint32(unused), np.uint32(len(cache))):
            cache[place] = 0
        now = _tick(clock, values, observe)
        if observe:
            clock[NEWEST_ROW] = records.row[record]
        cache[TICKS], cache[TICKS + 1] = (int(now) >> 16 & 0xFFFF) + 1, int(now) & 0xFFFF
        _describe(history, values, int(now), amounts, observe, cache[HISTORY:])
