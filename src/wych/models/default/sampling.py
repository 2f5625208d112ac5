"""Which stored rows an expert is built on."""

import numpy as np

from wych.kernels.jit import Floats, Ints, Singles

_RECENCY = 0.5
_RECENCY_START = 300.0
_OLD_ROWS = 1.0
_BLOCK = 32
_BREAK_Z = 5.0
_BREAK_RISE = 0.3
_BREAK_BEFORE = 32  # blocks


def recency(n_rows: int, n_old: int) -> Floats:
    """How often each row should be drawn. Newer rows count for more, and so does the sample of old ones."""
    relevance = (np.arange(n_rows)[::-1] + _RECENCY_START) ** -_RECENCY
    relevance[:n_old] *= _OLD_ROWS
    return relevance


def latest_break(surprises: Singles) -> int:
    """The row at which the settled experts last began to err clearly more, or 0."""
    spare = len(surprises) % _BLOCK
    means = surprises[spare:].reshape(-1, _BLOCK).mean(axis=1, dtype=np.float64)
    if len(means) < 12:
        return 0
    # Steps between blocks give a variance that a change does not inflate, and that runs of errors do.
    variance = np.mean(np.diff(means) ** 2) / 2 + 1e-5
    sums, at = np.r_[0, np.cumsum(means)], np.arange(8, len(means))
    n_before, n_after = np.minimum(at, _BREAK_BEFORE), np.minimum([[2], [8], [24]], len(means) - at)
    before, after = (sums[at] - sums[at - n_before]) / n_before, (sums[at + n_after] - sums[at]) / n_after
    scores = (after - before) / np.sqrt(variance * (1 / n_before + 1 / n_after))
    scores = np.where(after > before * (1 + _BREAK_RISE), scores, 0).max(axis=0)
    if not (scores > _BREAK_Z).any():
        return 0
    last = np.flatnonzero(scores > _BREAK_Z)[-1]
    first = max(last - _BREAK_BEFORE, 0)
    return spare + _BLOCK * int(at[first + scores[first : last + 1].argmax()])


def chances(relevance: Floats, n_wanted: int, n_outdated: int, kept: float) -> Singles:
    """Chances that draw about `n_wanted` rows by their relevance, and at most `kept` of the outdated."""
    most = np.where(np.arange(len(relevance)) < n_outdated, kept, 1)
    if n_wanted >= most.sum():
        return most.astype(np.float32)
    scaled = relevance * most * (n_wanted / (relevance @ most))
    for _ in range(2):
        scaled *= n_wanted / np.minimum(scaled, most).sum().clip(1e-9)
    return np.minimum(scaled, most).astype(np.float32)


def draw(relevance: Floats, n_draws: int, rng: np.random.Generator) -> Ints:
    """Rows in random order, each as often as its relevance merits."""
    ends = np.cumsum(relevance)
    counts = np.diff(np.floor(ends * (n_draws / ends[-1]) + 0.5 + 0.49 * rng.random()), prepend=0)
    return rng.permutation(np.repeat(np.arange(len(ends)), counts.astype(np.int64)))
