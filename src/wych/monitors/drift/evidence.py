"""Read an alarm's story from sampled rows: when it began, how large it is, and which rows it concerns."""

import numpy as np

from wych.events.summaries import Summary, standard_score
from wych.kernels.jit import Bools, Floats, Ints, kernel
from wych.monitors.drift.bins import MISSING, N_BINS
from wych.monitors.drift.sample import Rows

_N_GROUPS = 16
_PRIOR = 20  # rows that a value's earlier labels are padded with
_DAY = 86_400


@kernel()
def _find_edges(ordered: Floats, edges: Floats) -> None:
    """Write the distinct quantiles of sorted values, which end with any NaN. Infinity fills the rest."""
    n_values, n_edges = 0, 0
    for value in ordered:
        n_values += value == value
    for group in range(1, _N_GROUPS if n_values else 0):
        edge = ordered[group * n_values // _N_GROUPS]
        if n_edges == 0 or edge > edges[n_edges - 1]:
            edges[n_edges] = edge
            n_edges += 1
    for at in range(n_edges, _N_GROUPS):
        edges[at] = np.inf


@kernel()
def _group(values: Floats, ordered: Floats, edges: Floats, codes: Ints) -> None:
    """Write each value's group. `ordered` holds the numbers sorted, and is empty for categories."""
    _find_edges(ordered, edges)
    for at, value in enumerate(values):
        code = 0 if len(ordered) or value != value else int(value) % MISSING
        for edge in range(_N_GROUPS if len(ordered) else 0):
            code += edges[edge] < value
        codes[at] = code if value == value else MISSING


def _codes_and_edges(values: Floats, categorical: bool) -> tuple[Ints, Floats]:
    values, codes, edges = np.ascontiguousarray(values), np.empty(len(values), np.int64), np.empty(_N_GROUPS)
    _group(values, values[:0] if categorical else np.sort(values), edges, codes)
    return codes, edges


def group_codes(values: Floats, *, categorical: bool) -> Ints:
    """Sort values into at most N_BINS groups, which for numbers are in order."""
    return _codes_and_edges(values, categorical)[0]


def find_onset(rows: Rows, codes: Ints, start: int, length: int) -> int:
    """Give the likeliest first row of a change in the mix of `codes`.

    It showed in a window of `length` rows, which had `start` others before it.
    """
    kept = rows.counts >= start - 3 * length
    numbers, counts, codes = rows.numbers[kept], rows.counts[kept], codes[kept]
    if len(numbers) < 2:
        return rows.numbers.item(-1)
    scores = np.zeros(len(codes))
    for side, sign in ((counts >= start, 1), (counts < start, -1)):  # A row does not vote for its own side.
        others = np.bincount(codes[side], minlength=2 * N_BINS)[codes] - side
        scores += sign * np.log((others + 0.5) / (side.sum() + 4))
    n_before = np.arange(1, len(scores))
    gains = -np.cumsum(scores - scores.mean())[:-1] / np.sqrt(n_before * n_before[::-1])
    # The slighter a change, the more of the window it must have filled.
    is_possible = (start - length <= counts[1:]) & (counts[1:] <= start + max(length // 2, min(length, 128)))
    return numbers.item(1 + int(np.argmax(np.where(is_possible, gains, -np.inf))))


@kernel()
def _count_shares(codes: Ints, cumulative: bool, shares: Floats) -> None:
    for code in codes:
        shares[code] += 1
    for code in range(1, MISSING if cumulative else 0):
        shares[code] += shares[code - 1]
    for code in range(N_BINS):
        shares[code] /= max(len(codes), 1)


def _shares(samples: list[Floats], categorical: bool) -> Floats:
    codes = group_codes(np.concatenate(samples), categorical=categorical)
    shares, first = np.zeros((len(samples), N_BINS)), 0
    for sample, line in zip(samples, shares, strict=True):
        _count_shares(codes[first : first + len(sample)], not categorical, line)
        first += len(sample)
    return shares


def share_gaps(samples: list[Floats], *, categorical: bool) -> Floats:
    """Give the change from each sample to the next in each group's share, which for numbers is cumulative."""
    shares = _shares(samples, categorical)
    return shares[1:] - shares[:-1]


def shift_score(before: Floats, after: Floats, *, categorical: bool) -> float:
    """Give the clearest change in a share, in standard errors. Chance seldom takes it past 3.5."""
    old, new = _shares([before, after], categorical)
    return float(np.abs(standard_score(old, len(before), new, len(after))).max())


def shift_size(before: Floats, after: Floats, *, categorical: bool) -> float:
    """Give the largest change in a share, less what chance adds to it, from 0 to 1."""
    noise = (1 / max(len(before), 1) + 1 / max(len(after), 1)) ** 0.5
    return max(float(np.abs(share_gaps([before, after], categorical=categorical)).max() - noise), 0.0)


def reliance(values: Floats, answers: Floats, *, categorical: bool) -> float:
    """Give the correlation ratio of a model's answers on a column, or 1 if too few answers are known."""
    known = np.isfinite(answers)
    if np.count_nonzero(known) < 2 * N_BINS:
        return 1.0
    codes = group_codes(values[known], categorical=categorical)
    ranks = group_codes(answers[known], categorical=False)
    sizes, centred = np.bincount(codes), ranks - ranks.sum() / len(ranks)
    explained = (np.bincount(codes, centred) ** 2 / np.maximum(sizes, 1)).sum() / max(centred @ centred, 1e-9)
    return float(max(explained - np.count_nonzero(sizes) / len(codes), 0) ** 0.5)


def follows_calendar(values: Floats, seconds: Floats, *, categorical: bool) -> bool:
    """Tell whether a column only spells out a part of the time, as a month or a weekday does."""
    if not (known := (np.abs(seconds) < 1e12) & ~np.isnan(values)).any():
        return False
    values, days = values[known], (seconds[known] // _DAY).astype(np.int64).astype("datetime64[D]")
    months, years = days.astype("datetime64[M]"), days.astype("datetime64[Y]")
    of_year = (days - years).astype(np.int64)
    for part in (seconds[known] // 3600 % 24, days.astype(np.int64) % 7, months.astype(np.int64) % 12, years):
        _, firsts, codes = np.unique(part, return_index=True, return_inverse=True)
        if np.all(values == values[firsts][codes]) and np.any(values != values[0]):
            return True
    counters = () if categorical else ((days - months).astype(np.int64), of_year, of_year / 7 + 0.5)
    return any(np.mean(np.abs(values - counter - 0.5) <= 1.5) > 0.9 for counter in counters)


def is_mixed(values: Floats, is_after: Bools, *, categorical: bool) -> bool:
    """Tell whether a column has much the same values on both sides. If not, they only stand for periods."""
    return shift_size(values[~is_after], values[is_after], categorical=categorical) < 0.12


@kernel()
def _dependence(codes: Ints, labels: Floats, n_before: int, sums: Floats) -> float:
    """`sums` is (n_codes, 6) zeros."""
    usual = shift = agreement = variance = 0.0
    rows_before, expected, rows_after, total, squares, fourths = 0, 1, 2, 3, 4, 5
    for row in range(n_before):
        sums[codes[row], rows_before] += 1
        sums[codes[row], expected] += labels[row]
        usual += labels[row] / n_before
    for line in sums:
        line[rows_before] += _PRIOR
        line[expected] = (line[expected] + _PRIOR * usual) / line[rows_before]
    for row in range(n_before, len(codes)):
        shift += (labels[row] - sums[codes[row], expected]) / (len(codes) - n_before)
    for row in range(n_before, len(codes)):
        line = sums[codes[row]]
        surprise = labels[row] - line[expected] - shift
        line[rows_after] += 1
        line[total] += surprise
        line[squares] += surprise**2
        line[fourths] += surprise**4
    for line in sums:
        # Rows of one value share the doubt in its expected label, and only their agreement counts.
        n_after = max(line[rows_after], 1)
        doubt = 1 + (n_after - 1) / line[rows_before]
        agreement += (line[total] ** 2 / doubt - line[squares]) / n_after
        variance += 2 * (line[squares] ** 2 - line[fourths]) / n_after**2
    return agreement / np.sqrt(max(variance, 1e-12))


def dependence(values: Floats, labels: Floats, n_before: int, *, categorical: bool) -> float:
    """Give the evidence, in standard errors, that `labels` changed unevenly over a column's values.

    Both are (n_rows,), and the first `n_before` rows came before the change.
    """
    codes = (
        np.unique(values, return_inverse=True)[1] if categorical else group_codes(values, categorical=False)
    )
    return _dependence(codes, labels, n_before, np.zeros((codes.max() + 1, 6)))


def find_segment(
    values: Floats, labels: Floats, n_before: int, *, categorical: bool
) -> tuple[float, Summary, Bools] | None:
    """Find the one category or range whose labels changed unlike the rest. Give its score and rows too.

    The arguments are those of `dependence`.
    """
    if categorical:
        seen, counts = np.unique(values[values == values], return_counts=True)
        seen = seen[np.argsort(-counts)[:N_BINS]]
        conditions, members = [{"category": int(value)} for value in seen], values == seen[:, None]
    else:
        _, edges = _codes_and_edges(values, categorical)
        edges = edges[edges < np.inf]
        conditions = [{side: edge} for side in ("above", "up_to") for edge in edges.tolist()]
        members = np.vstack([values > edges[:, None], values <= edges[:, None]])

    def changes(members: Bools) -> tuple[Floats, Floats]:
        sides = slice(n_before), slice(n_before, None)
        n_old, n_new = (members[:, side].sum(axis=1) for side in sides)
        old, new = (np.einsum("ij,j->i", members[:, side], labels[side]) for side in sides)
        old, new, is_known = old / n_old.clip(1), new / n_new.clip(1), np.minimum(n_old, n_new) >= 5
        return np.where(is_known, new - old, np.nan), np.abs(
            standard_score(old, n_old, new, n_new)
        ) * is_known

    inside, scores = changes(members)
    if scores.max(initial=0) <= 3:
        return None
    at = int(scores.argmax())
    outside = changes(~members[at : at + 1])[0][0]
    return (scores.item(at), conditions[at], members[at]) if outside / inside[at] < 0.3 else None
