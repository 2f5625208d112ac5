"""Read an alarm's story from sampled rows: when it began, how large it is, and which rows it concerns."""

import numpy as np

from wych.core.layout import Feature
from wych.events.summaries import Summary, standard_score
from wych.kernels.jit import Bools, Floats, Ints
from wych.monitors.drift.bins import MISSING, N_BINS
from wych.monitors.drift.sample import Rows

_N_GROUPS = 16
_PRIOR = 20  # rows that a value's earlier labels are padded with
_DAY = 86_400


def _edges(values: Floats) -> Floats:
    ordered = np.sort(values[values == values])
    return (
        np.unique(ordered[np.arange(1, _N_GROUPS) * len(ordered) // _N_GROUPS]) if len(ordered) else ordered
    )


def group_codes(values: Floats, *, categorical: bool) -> Ints:
    """Sort values into at most N_BINS groups, which for numbers are in order."""
    codes = np.nan_to_num(values) % MISSING if categorical else np.searchsorted(_edges(values), values)
    return np.where(np.isnan(values), MISSING, codes).astype(np.int64)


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


def _shares(samples: list[Floats], categorical: bool) -> Floats:
    codes = group_codes(np.concatenate(samples), categorical=categorical)
    parts = np.split(codes, np.cumsum(list(map(len, samples[:-1]))))
    shares = np.array([np.bincount(part, minlength=N_BINS) / max(len(part), 1) for part in parts])
    if not categorical:
        shares[:, :MISSING] = shares[:, :MISSING].cumsum(axis=1).clip(max=1)
    return shares


def share_gaps(samples: list[Floats], *, categorical: bool) -> Floats:
    """Give the change from each sample to the next in each group's share, which for numbers is cumulative."""
    return np.diff(_shares(samples, categorical), axis=0)


def shift_score(before: Floats, after: Floats, *, categorical: bool) -> float:
    """Give the clearest change in a share, in standard errors. Chance seldom takes it past 3.5."""
    old, new = _shares([before, after], categorical)
    return float(np.abs(standard_score(old, len(before), new, len(after))).max())


def shift_size(before: Floats, after: Floats, *, categorical: bool) -> float:
    """Give the largest change in a share, less what chance adds to it, from 0 to 1."""
    noise = np.sqrt(1 / max(len(before), 1) + 1 / max(len(after), 1))
    return max(float(np.abs(share_gaps([before, after], categorical=categorical)).max() - noise), 0.0)


def reliance(values: Floats, answers: Floats, *, categorical: bool) -> float:
    """Give the correlation ratio of a model's answers on a column, or 1 if too few answers are known."""
    known = np.isfinite(answers)
    if known.sum() < 2 * N_BINS:
        return 1.0
    codes, ranks = (
        group_codes(values[known], categorical=categorical),
        group_codes(answers[known], categorical=False),
    )
    sizes, centred = np.bincount(codes), ranks - ranks.mean()
    explained = np.sum(np.bincount(codes, centred) ** 2 / np.maximum(sizes, 1)) / max(centred @ centred, 1e-9)
    return float(np.sqrt(max(explained - np.count_nonzero(sizes) / len(codes), 0)))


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


def dependence(values: Floats, labels: Floats, is_after: Bools, feature: Feature) -> float:
    """Give the evidence, in standard errors, that `labels` changed unevenly over a column's values."""
    exact = np.unique(values, return_inverse=True)[1] if feature.categorical else None
    codes = group_codes(values, categorical=False) if exact is None else exact

    def total(side: Bools, weights: Floats | None = None) -> Floats:
        return np.bincount(codes[side], weights, minlength=codes.max() + 1).astype(np.float64)

    n_before, n_after = total(~is_after) + _PRIOR, np.maximum(total(is_after), 1)
    expected = (total(~is_after, labels[~is_after]) + _PRIOR * labels[~is_after].mean()) / n_before
    surprises = labels[is_after] - expected[codes[is_after]]
    sums, squares, fourths = (total(is_after, (surprises - surprises.mean()) ** power) for power in (1, 2, 4))
    # Rows of one value share the doubt in its expected label, and only their agreement counts.
    doubt = 1 + (n_after - 1) / n_before
    variance = 2 * np.sum((squares**2 - fourths) / n_after**2)
    return float(np.sum((sums**2 / doubt - squares) / n_after) / np.sqrt(max(variance, 1e-12)))


def find_segment(
    values: Floats, labels: Floats, is_after: Bools, feature: Feature
) -> tuple[float, Summary, Bools] | None:
    """Find the one category or range whose labels changed unlike the rest. Give its score and rows too."""
    if feature.categorical:
        seen, counts = np.unique(values[values == values], return_counts=True)
        options = [
            ({"category": int(value)}, values == value) for value in seen[np.argsort(-counts)[:N_BINS]]
        ]
    else:
        options = [({"above": edge}, values > edge) for edge in _edges(values).tolist()]
        options += [({"up_to": edge}, values <= edge) for edge in _edges(values).tolist()]

    def change(members: Bools) -> tuple[float, float]:
        old, new = labels[members & ~is_after], labels[members & is_after]
        if min(len(old), len(new)) < 5:
            return np.nan, 0
        return new.mean() - old.mean(), standard_score(old.mean(), len(old), new.mean(), len(new))

    best = max(options, key=lambda option: abs(change(option[1])[1]), default=None)
    if best is None:
        return None
    (inside, score), (outside, _) = change(best[1]), change(~best[1])
    return (abs(score), *best) if abs(score) > 3 and outside / inside < 0.3 else None
