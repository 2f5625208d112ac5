"""Streams in which classes appear one at a time, and how a novelty detector is scored on them."""

import numpy as np
import pyarrow.parquet as pq

from benchmarks.timed_command import stream

DELAY = 1000  # rows by which each label is late
WAIT = 400  # rows within which an event may still flag a row
WARM_UP = 2000  # rows that are not scored

# ERR in percent of a plain MineClass (chunks of 500, 12 members, 50 clusters, q = 20), with seed 0.
REFERENCE_ERR = {
    "pendigits": 25.99,
    "satellite": 31.18,
    "letter": 32.33,
    "shuttle": 19.85,
    "covertype": 46.48,
    "kdd99_tenth": 35.17,
}


def stagger(y, seed=0):
    """Give the rows to keep, shuffled, so that half of the classes enter one after another."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(y))
    classes = random.permutation(np.unique(y))
    shuffled, latecomers = y[order], classes[(len(classes) + 1) // 2 :]
    first_entry = np.flatnonzero(~np.isin(shuffled, latecomers))[WARM_UP]
    entries = np.linspace(first_entry, len(y), len(latecomers), endpoint=False)
    too_early = np.zeros(len(y), bool)
    for label, entry in zip(latecomers, entries, strict=True):
        too_early |= (shuffled == label) & (np.arange(len(y)) < entry)
    return order[~too_early]


def build(name, seed=0):
    """Give a stream as an Arrow table whose last column is `target`."""
    table = pq.read_table(stream(name))
    if name == "kdd99_tenth":  # Its attacks come in turn as it is.
        return table
    if name == "covertype":  # The part in which the seven classes are equally common.
        table = table.slice(0, 15_120)
    if name == "shuttle":  # Only three classes are large enough to form a group.
        labels, counts = np.unique(table["target"].to_numpy(), return_counts=True)
        table = table.filter(np.isin(table["target"].to_numpy(), labels[np.argsort(-counts)[:3]]))[:20_000]
    return table.take(stagger(table["target"].to_numpy(), seed))


def truly_novel(y, delay=DELAY):
    """Mark the rows that are predicted before the first label of their class arrives."""
    _, first_rows, codes = np.unique(y, return_index=True, return_inverse=True)
    return np.arange(len(y)) <= first_rows[codes] + delay


def flags(novel, events):
    """Mark the rows that were flagged at once, or soon enough by an event."""
    flagged = np.array(novel, bool)
    for event in events:
        if event["kind"] == "novel_class":
            members = np.array(event["rows"], int)
            flagged[members[members >= event["row"] - WAIT]] = True
    return flagged


def score(y, predicted, novel, events):
    """Give Mnew (novel rows missed), Fnew (known rows flagged) and ERR (all mistakes), in percent."""
    new, wrong = truly_novel(y)[WARM_UP:], (np.asarray(y) != np.asarray(predicted))[WARM_UP:]
    flagged = flags(novel, events)[WARM_UP:]
    return {
        "Mnew": 100 * float(np.mean(~flagged[new])),
        "Fnew": 100 * float(np.mean(flagged[~new])),
        "ERR": 100 * float(np.mean(np.where(new, ~flagged, flagged | wrong))),
    }
