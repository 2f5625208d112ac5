"""Sort the values of each column into a few bins, so that one test serves numbers, categories and text."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.layout import Layout, token_spans
from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, Scalar, kernel
from wych.kernels.tokens import MAX_TOKEN, TOKEN_BITS

N_BINS = 32
MISSING = N_BINS - 1  # the last bin

# How a feature is binned. A number is UNFITTED until it has had values.
RETIRED, UNFITTED, NUMBER, CATEGORY, TOKENS = range(5)

_CROWDED = 0.25  # the share of the values that new edges must take out of the fullest bin
_LEVELS = np.linspace(0, 1, N_BINS - 3)


class Bins(NamedTuple):
    """A line for each watched feature."""

    features: Ints  # its place in a row
    n_floats: Ints  # that it takes there: several for tokens
    kinds: Ints
    edges: Floats  # (n_watched, N_BINS) ascending, and padded with infinity


def make_bins(layout: Layout) -> Bins:
    """Watch every feature but the parts of times. A later layout keeps the lines of an earlier one."""
    spans, lines = dict(token_spans(layout)), []
    for at, feature in enumerate(layout):
        if feature.kind in ("number", "category"):
            lines.append(
                (at, 1, RETIRED if feature.retired else CATEGORY if feature.categorical else UNFITTED)
            )
        elif feature.part in (".text0", ".tags0"):
            lines.append((at, spans.get(at, at) - at, RETIRED if feature.retired else TOKENS))
    features, n_floats, kinds = np.array(lines, np.int64).reshape(-1, 3).T.copy()
    return Bins(features, n_floats, kinds, np.full((len(lines), N_BINS), np.inf))


def fit_edges(values: Floats) -> Floats:
    """Give edges (n_columns, N_BINS) at the quantiles of each column. Rows beyond all values get own bins."""
    ordered = np.sort(values, axis=0).T
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)
    edges = np.full((len(ordered), N_BINS), np.inf)
    edges[:, 1:-2] = np.take_along_axis(ordered, np.outer(last, _LEVELS).round().astype(np.int64), axis=1)
    with np.errstate(over="ignore", under="ignore"):
        edges[:, 0] = np.nextafter(edges[:, 1], -np.inf)
    edges[:, 1:][edges[:, 1:] == edges[:, :-1]] = np.inf
    return np.sort(np.where(np.isnan(edges), np.inf, edges), axis=1)


@kernel()
def _some_token(values: Floats, first: int, n_floats: int, row: int) -> int:
    n_used = 1
    while n_used < n_floats and values[first + n_used] > 0:
        n_used += 1
    draw = mix(row, first)
    pair = int(values[first + (draw >> 1) % n_used])
    return pair >> TOKEN_BITS if draw & 1 and pair > MAX_TOKEN else pair & MAX_TOKEN


@kernel()
def _search(edges: Floats, value: float) -> Scalar:
    """Count the edges below a value, by bisection with no branch that depends on it."""
    below = np.uint64(0)  # Unsigned places need no check for wrapping round.
    if edges[3] < np.inf:
        for step in (np.uint64(16), np.uint64(8), np.uint64(4)):
            below += step * np.uint64(edges[below + step - np.uint64(1)] < value)
    for step in (np.uint64(2), np.uint64(1)):
        below += step * np.uint64(edges[below + step - np.uint64(1)] < value)
    return np.int64(below)


@kernel()
def bin_of(bins: Any, line: int, values: Floats, row: int) -> int:
    """Give the bin of a raw row in one watched feature. A text stands in by one of its words, at random."""
    value, kind = values[np.uint64(bins.features[line])], bins.kinds[line]
    if kind == NUMBER and value == value:
        return _search(bins.edges[line], value)
    if value != value or kind <= UNFITTED:
        return MISSING
    if kind == CATEGORY:
        return int(value) % MISSING
    return _some_token(values, bins.features[line], bins.n_floats[line], row) % MISSING


@kernel()
def _count_rows(bins: Bins, values: Floats, first_row: int, counts: Floats) -> None:
    for row in range(len(values)):
        for line in range(len(counts)):
            counts[line, bin_of(bins, line, values[row], first_row + row)] += 1


def count_rows(bins: Bins, values: Floats, first_row: int = 0) -> Floats:
    """Give the histograms (n_watched, N_BINS) of raw rows (n_rows, n_features)."""
    counts = np.zeros(bins.edges.shape)
    _count_rows(bins, np.ascontiguousarray(values), first_row, counts)
    return counts


@kernel()
def _count_inside(bins: Bins, values: Floats, counts: Floats) -> None:
    """Count the numbers that lie inside each bin, and not on its edge. Only they could be split off."""
    for row in range(len(values)):
        for line in range(len(counts)):
            if bins.kinds[line] == NUMBER:
                at = bin_of(bins, line, values[row], row)
                counts[line, at] += values[row, bins.features[line]] != bins.edges[line, at]


def refit(bins: Bins, values: Floats) -> Ints:
    """Fit anew, to raw rows, the numbers that crowd into one bin needlessly. Give their lines."""
    inside = np.zeros(bins.edges.shape)
    _count_inside(bins, values, inside)
    may_crowd = inside[:, :MISSING].max(axis=1) > _CROWDED * (len(values) - inside[:, MISSING])
    if not len(lines := (may_crowd | (bins.kinds == UNFITTED)).nonzero()[0]):
        return lines
    old = Bins(*(part[lines] for part in bins))
    new = old._replace(kinds=np.full(len(lines), NUMBER), edges=fit_edges(values[:, old.features]))
    before, after = (count_rows(each, values)[:, :MISSING] for each in (old, new))
    is_crowded = before.max(axis=1) - after.max(axis=1) > _CROWDED * after.sum(axis=1)
    chosen = np.where(old.kinds == UNFITTED, after.any(axis=1), is_crowded)
    bins.edges[lines[chosen]], bins.kinds[lines[chosen]] = new.edges[chosen], NUMBER
    return lines[chosen]
