"""Choose the keys whose history is kept: columns of codes, and pairs of them that identify something."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wych.core.layout import Layout
from wych.errors import UsageError
from wych.kernels.hashing import hash_text
from wych.kernels.jit import Floats, Indices, Ints, Singles, kernel
from wych.kernels.ridge import solve_ridge
from wych.kernels.scales import are_whole
from wych.models.default.cache import MAX_KEYS
from wych.models.default.history import (
    DENSE_RATE,
    LEAP,
    MAX_PARTS,
    N_AMOUNTS,
    SPARSE_RATE,
    TICKS_PER_SECOND,
    TIME_FEATURE,
    History,
    Keys,
    key_tag,
)

Parts = tuple[int, ...]
"""The features that make up a key."""

CALENDAR_STEPS = {".hour": 1.0, ".weekday": 1.0, ".season": 12.0}
WINDOWS = {
    "minute": 60,
    "hour": 3600,
    "day": 86_400,
    "week": 604_800,
    "30 days": 2_592_000,
    "year": 31_557_600,
}

TELLS, MANY = "its earlier labels predict its later ones", "it holds many codes"
SEASON, NAMED = "the stream covers a year", "it was named as a key"

_MOST_CANDIDATES = 16
_MOST_PARTNERS = 5
_FEWEST_VALUES, _MANY_VALUES = 4, 30
_COMMON_ROWS = 200  # of a value, with which the experts learn its effect unaided
_LEAST_GAIN = 0.001  # of the targets' variance
_LEAST_EVIDENCE = 20.0  # that gain, times the rows
_TELLING_LABELS = 400  # of the rarer class, with which a key that gains nothing is given up
_LEAP_SECONDS = 3 * 86_400
_NUMBER_BINS = 48
_PRESENT_FAVOUR = 4.0  # A key that is given up loses its history.
_PART_COST = 0.6


@dataclass
class KeySample:
    """Rows in the order of the stream."""

    layout: Layout
    features: Ints  # (n_columns,) the feature in each column of `values`
    values: Floats  # (n_rows, n_columns)
    targets: Floats | None  # (n_rows,) 0 or 1, or scaled amounts
    lag: int = 0  # the rows that come between one and its label
    in_table: bool = False  # if so, the rows are shuffled
    _tags: dict[Parts, Indices] = field(default_factory=dict, init=False)
    _counts: dict[Parts, tuple[int, float]] = field(default_factory=dict, init=False)

    def column(self, feature: int) -> Floats:
        return self.values[:, self.features.tolist().index(feature)]

    def of_kind(self, kind: str) -> list[int]:
        return [
            at
            for at in self.features.tolist()
            if self.layout[at].kind == kind and not self.layout[at].retired
        ]

    def tags(self, parts: Parts) -> Indices:
        if parts not in self._tags:
            columns = np.array([*map(self.features.tolist().index, parts), *[-1] * (MAX_PARTS - len(parts))])
            self._tags[parts] = np.empty(len(self.values), np.uint32)
            _fill_tags(columns, _steps(self.layout, parts), self.values, self._tags[parts])
        return self._tags[parts]

    def count_values(self, parts: Parts) -> tuple[int, float]:
        if parts not in self._counts:
            self._counts[parts] = _count_values(self.tags(parts))
        return self._counts[parts]


def parse_keys(keys: Sequence[str] | None) -> list[list[str]] | None:
    """Split names such as "store+department" into their columns.

    >>> parse_keys(["card", "store + department"])
    [['card'], ['store', 'department']]
    """
    if keys is None:
        return None
    if isinstance(keys, str) or not all(isinstance(key, str) for key in keys):
        raise UsageError(f"keys must be a list such as ['card', 'store+department'], not {keys!r}.")
    parsed = [[column.strip() for column in key.split("+")] for key in keys]
    if len(parsed) >= MAX_KEYS or not all(all(key) and len(key) <= MAX_PARTS for key in parsed):
        raise UsageError(f"name at most {MAX_KEYS - 1} keys, each of 1 to {MAX_PARTS} columns, not {keys!r}.")
    return parsed


def named_keys(layout: Layout, keys: list[list[str]]) -> list[Parts]:
    """The features of those of the user's keys whose columns have come."""
    live = [(feature, at) for at, feature in enumerate(layout) if feature.is_scalar]
    places = {feature.name.rstrip("'"): at for feature, at in live}
    places |= {feature.column: at for feature, at in live if feature.categorical}
    return [tuple(map(places.__getitem__, key)) for key in keys if places.keys() >= set(key)]


def _steps(layout: Layout, parts: Parts) -> Floats:
    steps = [CALENDAR_STEPS.get(layout[at].part, 0.0) for at in parts]
    return np.array(steps + [0.0] * (MAX_PARTS - len(parts)))


@kernel()
def _fill_tags(columns: Ints, steps: Floats, values: Floats, tags: Indices) -> None:
    for row in range(len(values)):
        tags[row] = key_tag(columns, steps, 1, values[row])


@kernel()
def _fill_means(tags: Indices, targets: Floats, lag: int, table: Singles, means: Singles) -> None:
    """Give each row its value's long-run and recent mean target, from the rows more than `lag` before."""
    wrap = len(table) - 1
    for row in range(len(tags)):
        if row > lag:
            entry, target = table[tags[row - lag - 1] & wrap], targets[row - lag - 1]
            entry[0], entry[1] = entry[0] + 1, entry[1] + target
            entry[2] += (target - entry[2]) * 0.15
        entry = table[tags[row] & wrap]
        means[0, row], means[1, row] = entry[1] / (entry[0] + 2), entry[2]


def _past_means(tags: Indices, targets: Floats, lag: int) -> Singles:
    table, means = (
        np.zeros((2 << (len(tags) - 1).bit_length(), 3), np.float32),
        np.empty((2, len(tags)), np.float32),
    )
    _fill_means(tags, targets, lag, table, means)
    return means


def _count_values(tags: Any) -> tuple[int, float]:
    """The number of distinct values, and the chance that two rows share one."""
    counts = np.unique(tags[tags > 0], return_counts=True)[1]
    return len(counts), float(counts @ (counts - 1.0) + 0.5) / max(len(tags) * (len(tags) - 1), 1)


def _candidates(sample: KeySample) -> dict[Parts, int]:
    """Columns that may be codes, with their numbers of values, most first."""
    coded = {sample.layout[at].column for at in sample.of_kind("category")}
    numbers = [at for at in sample.of_kind("number") if sample.layout[at].column not in coded]
    head = np.sort(sample.values[-512:, np.searchsorted(sample.features, numbers)], axis=0)
    are_codes = are_whole(head) & ((head[1:] > head[:-1]).sum(axis=0) >= _FEWEST_VALUES - 1)
    whole = [at for at, is_code in zip(numbers, are_codes, strict=True) if is_code][: 2 * _MOST_CANDIDATES]
    sizes = {(at,): sample.count_values((at,))[0] for at in sample.of_kind("category")[:64] + whole}
    ranked = sorted(sizes, key=lambda parts: (not sample.layout[parts[0]].categorical, -sizes[parts]))
    return {parts: sizes[parts] for parts in ranked[:_MOST_CANDIDATES] if sizes[parts] > 1}


class _Search:
    """Forward selection, by how much of the targets a key's past means explain beyond what is chosen."""

    def __init__(self, sample: KeySample, targets: Floats, singles: dict[Parts, int]) -> None:
        self.sample, self.targets, self.lag = (
            sample,
            targets - targets.mean(),
            min(sample.lag, len(targets) // 4),
        )
        self.means: dict[Parts, Singles] = {}
        known = [np.ones((1, len(targets)), np.float32), self._past_means(())]
        for parts, n_values in singles.items():
            self.means[parts] = means = self._past_means(parts)
            if n_values * _COMMON_ROWS < len(targets):
                known.append(means[:1])
            elif not sample.layout[parts[0]].categorical:  # A code tells more than the number's size does.
                cells = sample.column(parts[0])
                edges = np.sort(cells)[:: len(cells) // _NUMBER_BINS + 1]
                known.append(
                    _past_means(np.searchsorted(edges, cells).astype(np.uint32), self.targets, self.lag)[:1]
                )
        self.known = np.concatenate(known)

    def _past_means(self, parts: Parts) -> Singles:
        return _past_means(self.sample.tags(parts), self.targets, self.lag)

    def gains(self, options: list[Parts]) -> Floats:
        """The share of the targets' variance that each option would explain."""
        self.means |= {parts: self._past_means(parts) for parts in options if parts not in self.means}
        lines = np.concatenate([self.targets[None], *map(self.means.__getitem__, options)], dtype=np.float32)
        moments, gram = ((self.known @ each.T).astype(np.float64) for each in (lines, self.known))
        slopes = solve_ridge(gram, moments, 1e-5 * gram.diagonal() + 1e-6)
        covariances = lines[1:] @ lines[0] - moments[:, 1:].T @ slopes[:, 0]
        squares = np.einsum("ij,ij->i", lines[1:], lines[1:])
        variances = squares - (moments * slopes)[:, 1:].sum(axis=0)
        gains = (
            np.maximum(covariances, 0) ** 2
            / (np.abs(variances) + 1e-4 * squares + 1e-4)
            / (lines[0] @ lines[0] + 1e-9)
        )
        return gains.reshape(-1, 2).max(axis=1)

    def take(self, parts: Parts) -> None:
        self.known = np.concatenate([self.known, self.means[parts]])


def _by_gain(
    sample: KeySample, targets: Floats, singles: dict[Parts, int], present: list[Parts]
) -> list[Parts]:
    search, options, chosen = _Search(sample, targets, singles), list(singles), list[Parts]()
    strengths = {parts: abs(float(means[0] @ search.targets)) for parts, means in search.means.items()}
    partners = sorted(singles, key=lambda parts: -strengths[parts])[:_MOST_PARTNERS]
    partners += [
        (at,) for at in sample.of_kind("calendar") if sample.layout[at].comes_round(sample.column(at))
    ]
    codes = [parts for parts in partners[:3] if sample.layout[parts[0]].categorical]
    options += [one + other for one in codes for other in codes if one < other]
    options = list(dict.fromkeys(options + present))
    least = max(_LEAST_GAIN, _LEAST_EVIDENCE / len(targets))
    while options and len(chosen) < MAX_KEYS - 1:
        favours = [
            _PRESENT_FAVOUR if parts in present else _PART_COST ** (len(parts) - 1) for parts in options
        ]
        gains = search.gains(options) * favours
        if gains.max() < least:
            break
        best = options[int(gains.argmax())]
        if any(_are_alike(sample, best, other) for other in chosen):
            options.remove(best)
            continue
        chosen.append(best)
        search.take(best)
        options = [
            parts for parts, gain in zip(options, gains, strict=True) if parts != best and gain > least / 4
        ]
        if len(best) < MAX_PARTS and len(chosen) <= 3:
            wider = (tuple(sorted({*best, *partner})) for partner in partners)
            options += [parts for parts in dict.fromkeys(wider) if parts not in search.means]
    return chosen


def _are_alike(sample: KeySample, one: Parts, other: Parts) -> bool:
    """Whether two keys name the same thing, as a product's code and its title do."""
    fewer, more = sorted(sample.count_values(parts)[0] for parts in (one, other))
    most = min(1.02 * fewer, 0.8 * len(sample.values))
    return more < most and _count_values(sample.tags(one) ^ sample.tags(other) >> 1)[0] < most


def choose_keys(sample: KeySample, present: list[Parts], most: int) -> dict[Parts, str]:
    """The keys to keep, the best first, each with the reason. The `present` ones win close calls."""
    singles, targets = _candidates(sample), sample.targets
    chosen = (
        {}
        if targets is None or not singles
        else dict.fromkeys(_by_gain(sample, targets, singles, present), TELLS)
    )
    few_labels = targets is None or len(targets) * targets.var() < _TELLING_LABELS
    for parts, n_values in singles.items():
        is_code = sample.layout[parts[0]].categorical
        may_be_code = is_code or (few_labels and (targets is None or parts in present))
        if n_values < _MANY_VALUES or not may_be_code:
            continue
        if parts in present or not any(_are_alike(sample, parts, other) for other in chosen):
            chosen.setdefault(parts, MANY)
    # No sample of successive rows spans years, so a key's season is kept untested, once the stream does.
    seasons = [
        at
        for at in sample.of_kind("calendar")
        if sample.layout[at].part == ".season" and sample.column(at)[-1] >= 0
    ]
    if sample.in_table:
        seasons = [at for at in seasons if len(np.unique(sample.column(at) * 12 // 1)) >= 12]
    if seasons and chosen and len(best := next(iter(chosen))) < MAX_PARTS:
        kept = next((parts for parts in present if seasons[0] in parts), tuple(sorted({*best, seasons[0]})))
        chosen.setdefault(kept, SEASON)
    return dict(list(chosen.items())[:most])


def parts_of(keys: Keys, line: int) -> Parts:
    return tuple(at for at in keys.features[line].tolist() if at >= 0)


@np.errstate(all="ignore")
def set_clock(history: History, sample: KeySample) -> float:
    """Let the clock run on the first time column that rises, if any. Gives the ticks from row to row."""
    clock = history.clock
    for feature in sample.of_kind("time"):
        times = sample.column(feature)
        steps = np.diff(times[~np.isnan(times)])
        if (
            len(steps) > len(times) / 2
            and (steps < 0).mean() < 0.25
            and (pace := steps.clip(-1e6, 1e6).mean()) > 0
        ):
            if clock[TIME_FEATURE] != feature:
                clock[TIME_FEATURE], clock[TICKS_PER_SECOND] = (
                    feature,
                    max(1.0, 10 ** np.ceil(-np.log10(pace))),
                )
            clock[LEAP] = max(_LEAP_SECONDS, 1000 * pace)
            return pace * clock[TICKS_PER_SECOND]
    clock[TIME_FEATURE] = -1
    return 1.0


@np.errstate(all="ignore")
def set_amounts(keys: Keys, sample: KeySample, chosen: list[Parts]) -> None:
    """Choose the numbers that are compared with a key's usual: those with the most values."""
    head = replace(sample, values=sample.values[-1024:])
    numbers = [
        at
        for at in sample.of_kind("number")[:128]
        if (at,) not in chosen and sample.layout[at].part != ".age"
    ]
    sizes = {at: len(np.unique(cells := head.column(at))) / (1 + 3 * are_whole(cells)) for at in numbers}
    keys.amounts[:] = -1
    for which, feature in enumerate(sorted(numbers, key=lambda at: -sizes[at])[:N_AMOUNTS]):
        cells = head.column(feature)
        if len(present := np.abs(cells[np.abs(cells) > 1e-200])):
            inverse = 10 / np.median(present)
            low, high = np.quantile(np.arcsinh(np.minimum(present, 1e12 / inverse) * inverse), [0.1, 0.9])
            keys.amounts[which], keys.amount_scales[which] = (
                feature,
                (inverse, min(2.5 / (high - low + 1e-9), 1e4)),
            )


def set_window(history: History, line: int, sample: KeySample, ticks_per_row: float) -> None:
    """Give a key a window in which a usual value has some tens of rows, and rates to match."""
    keys, clock = history.keys, history.clock
    rows_apart = 1 / sample.count_values(parts_of(keys, line))[1]
    is_sparse = rows_apart > 2 * _MANY_VALUES
    window = (30 if is_sparse else 200) * rows_apart * ticks_per_row
    if clock[TIME_FEATURE] >= 0:
        lengths = np.array(list(WINDOWS.values())) * clock[TICKS_PER_SECOND]
        window = lengths[max(np.searchsorted(lengths, 2 * window) - 1, 0)]
    keys.windows[line], keys.rates[line] = window, SPARSE_RATE if is_sparse else DENSE_RATE


def install(keys: Keys, layout: Layout, chosen: list[Parts], next_row: int) -> list[int]:
    """Put keys on lines, where those that are there already stay. Gives the lines whose key changed."""
    lines = {parts_of(keys, line): line for line in range(MAX_KEYS) if keys.salts[line]}
    changed = [line for parts, line in lines.items() if parts and parts not in chosen]
    keys.salts[changed], keys.first_rows[changed] = 0, next_row
    for parts in ((), *sorted(chosen, key=len)):  # A pair falls back on a key of an earlier line.
        if parts not in lines:
            changed.append(line := int(np.argmin(keys.salts != 0)))
            keys.features[line] = [*parts, *[-1] * (MAX_PARTS - len(parts))]
            keys.steps[line], keys.first_rows[line] = _steps(layout, parts), next_row
            keys.salts[line] = hash_text(f"{parts} {next_row}") + 1
    for line in range(1, MAX_KEYS):
        within = [
            other
            for other in range(line)
            if keys.salts[other] and {*parts_of(keys, other)} < {*parts_of(keys, line)}
        ]
        keys.groups[line] = max(within, key=lambda other: len(parts_of(keys, other)), default=0)
    return changed
