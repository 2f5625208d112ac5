"""Seeded streams whose drift points are known.

Each generator takes the same arguments:

n_rows : int
    The length of the stream.
drifts : sequence of int, optional
    The rows at which a new concept starts. By default there are three, evenly spaced; ``()``
    gives a stream that never changes.
width : int, default=0
    The rows over which a new concept takes over, from its drift point on. 0 is abrupt.
noise : float
    The share of labels that are replaced by another, unless the generator says otherwise.
seed : int, default=0
    One seed gives one stream.

>>> stream = sea(1000, drifts=[600])
>>> stream.X.column_names, stream.y.shape, stream.drifts
(['x0', 'x1', 'x2'], (1000,), (600,))
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.errors import UsageError

__all__ = [
    "Stream",
    "agrawal",
    "card_transactions",
    "friedman",
    "hyperplane",
    "led",
    "rbf",
    "sea",
    "transactions",
]

Drifts = Sequence[int] | None


@dataclass(frozen=True, eq=False)
class Stream:
    """Generated rows, their targets and the truth about their drift."""

    X: pa.Table
    y: NDArray[Any]
    drifts: tuple[int, ...]
    concept: NDArray[np.int64]
    """The concept that made each row, counted from 0."""
    target: str = "target"

    @property
    def table(self) -> pa.Table:
        """The rows with their targets as a last column, ready to be written to a file."""
        return self.X.append_column(self.target, pa.array(self.y))


def _require_at_least(least: int, **arguments: float) -> None:
    for name, value in arguments.items():
        if not value >= least:
            raise UsageError(f"{name} must be {least} or more, not {value!r}.")


class _Draft:
    """The draws that all generators share."""

    def __init__(self, n_rows: int, drifts: Drifts, width: int, noise: float, seed: int) -> None:
        _require_at_least(1, n_rows=n_rows)
        _require_at_least(0, width=width, seed=seed)
        if not 0 <= noise <= 1:
            raise UsageError(f"noise must be from 0 to 1, not {noise!r}.")
        if drifts is None:
            drifts = sorted({n_rows * quarter // 4 for quarter in (1, 2, 3)} - {0})
        if any(earlier >= later for earlier, later in pairwise([0, *drifts, n_rows])):
            raise UsageError(f"drifts must be rising row numbers from 1 to {n_rows - 1}, found {drifts}")
        self.n_rows, self.drifts, self.noise = n_rows, tuple(map(int, drifts)), noise
        self.random = np.random.default_rng(seed)
        # Each row lags by a uniform share of `width`, so the new concept's share rises linearly.
        lagged = np.arange(n_rows) - self.random.integers(max(width, 1), size=n_rows)
        self.concept = np.searchsorted(self.drifts, lagged, side="right")
        self.n_concepts = len(self.drifts) + 1

    def mislabel(self, labels: NDArray[Any], n_classes: int = 2) -> NDArray[np.int64]:
        wrong = self.random.random(self.n_rows) < self.noise
        return (labels + wrong * self.random.integers(1, n_classes, self.n_rows)) % n_classes

    def finish(self, X: NDArray[Any] | Mapping[str, Any], y: NDArray[Any], target: str = "target") -> Stream:
        columns = X if isinstance(X, Mapping) else {f"x{i}": column for i, column in enumerate(X.T)}
        return Stream(pa.table(columns), y, self.drifts, self.concept, target)


def sea(
    n_rows: int = 10_000, *, drifts: Drifts = None, width: int = 0, noise: float = 0.1, seed: int = 0
) -> Stream:
    """Street and Kim's SEA concepts: is ``x0 + x1`` at most 8, then 9, 7 and 9.5? ``x2`` is idle."""
    draft = _Draft(n_rows, drifts, width, noise, seed)
    X = draft.random.uniform(0, 10, (n_rows, 3))
    threshold = np.array([8, 9, 7, 9.5])[draft.concept % 4]
    return draft.finish(X, draft.mislabel(X[:, 0] + X[:, 1] <= threshold))


def agrawal(
    n_rows: int = 10_000, *, drifts: Drifts = None, width: int = 0, noise: float = 0.0, seed: int = 0
) -> Stream:
    """Loan applicants after Agrawal, Imielinski and Swami. The concepts are their functions 1 to 4."""
    draft = _Draft(n_rows, drifts, width, noise, seed)
    uniform, integers = draft.random.uniform, draft.random.integers
    salary, age = uniform(20e3, 150e3, n_rows), integers(20, 81, n_rows)
    education, zipcode = integers(5, size=n_rows), integers(9, size=n_rows)
    X = {
        "salary": salary,
        "commission": uniform(10e3, 75e3, n_rows) * (salary < 75e3),
        "age": age,
        "education": education,
        "car": np.char.add("make ", integers(1, 21, n_rows).astype(str)),
        "zipcode": np.char.add("area ", zipcode.astype(str)),
        "house_value": (9 - zipcode) * uniform(50e3, 150e3, n_rows),
        "house_years": integers(1, 31, n_rows),
        "loan": uniform(0, 500e3, n_rows),
    }

    def by_age(young: Any, middle: Any, old: Any) -> NDArray[Any]:
        return np.select([age < 40, age < 60], [young, middle], old)

    def earns(lowest: Any) -> NDArray[np.bool_]:
        return (lowest <= salary) & (salary <= lowest + 50e3)

    educated = by_age(education <= 1, (education >= 1) & (education <= 3), education >= 2)
    functions = [
        by_age(True, False, True),
        earns(by_age(50e3, 75e3, 25e3)),
        educated,
        earns(np.where(educated, by_age(25e3, 50e3, 50e3), by_age(50e3, 75e3, 25e3))),
    ]
    return draft.finish(X, draft.mislabel(np.choose(draft.concept % 4, functions)))


def hyperplane(
    n_rows: int = 10_000,
    *,
    drifts: Drifts = None,
    width: int = 0,
    noise: float = 0.05,
    seed: int = 0,
    n_features: int = 10,
) -> Stream:
    """Two classes on either side of a plane through the unit cube's centre. Each concept has its own."""
    _require_at_least(1, n_features=n_features)
    draft = _Draft(n_rows, drifts, width, noise, seed)
    X = draft.random.random((n_rows, n_features))
    normals = draft.random.standard_normal((draft.n_concepts, n_features))
    sides = np.take_along_axis((X - 0.5) @ normals.T, draft.concept[:, None], axis=1)
    return draft.finish(X, draft.mislabel(sides[:, 0] > 0))


def rbf(
    n_rows: int = 10_000,
    *,
    drifts: Drifts = None,
    width: int = 0,
    noise: float = 0.0,
    seed: int = 0,
    n_features: int = 10,
    n_classes: int = 5,
) -> Stream:
    """Random RBF: Gaussian clouds, at least 50 and of uneven size, that jump at each drift."""
    _require_at_least(1, n_features=n_features)
    _require_at_least(2, n_classes=n_classes)
    draft = _Draft(n_rows, drifts, width, noise, seed)
    random, n_clouds = draft.random, max(50, n_classes)
    centres = random.random((draft.n_concepts, n_clouds, n_features))
    spreads, shares = random.uniform(0.05, 0.3, n_clouds), random.random(n_clouds)
    cloud = random.choice(n_clouds, n_rows, p=shares / shares.sum())
    X = random.normal(centres[draft.concept, cloud], spreads[cloud, None])
    return draft.finish(X, draft.mislabel(cloud % n_classes, n_classes))


def led(
    n_rows: int = 10_000, *, drifts: Drifts = None, width: int = 0, noise: float = 0.1, seed: int = 0
) -> Stream:
    """A digit on a seven-segment display, among 17 idle bits. Each drift reorders the columns.

    Here `noise` is the chance that a segment is wrong. At 0.1 the best accuracy is 74%.
    """
    draft = _Draft(n_rows, drifts, width, noise, seed)
    lit = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
    segments = np.array([[segment in digit for segment in "abcdefg"] for digit in lit])
    y = draft.random.integers(10, size=n_rows)
    bits = draft.random.random((n_rows, 24)) < np.r_[np.full(7, noise), np.full(17, 0.5)]
    bits[:, :7] ^= segments[y]
    orders = np.array([np.arange(24), *(draft.random.permutation(24) for _ in draft.drifts)])
    return draft.finish(np.take_along_axis(bits, orders[draft.concept], axis=1).astype(np.int8), y)


def friedman(
    n_rows: int = 10_000, *, drifts: Drifts = None, width: int = 0, noise: float = 1.0, seed: int = 0
) -> Stream:
    """Friedman's first regression problem. Each drift changes which five of ten columns matter.

    Here `noise` is the standard deviation of the Gaussian error in the target.
    """
    _require_at_least(0, noise=noise)
    draft = _Draft(n_rows, drifts, width, 0, seed)
    X = draft.random.random((n_rows, 10))
    used = np.array([np.arange(5), *(draft.random.permutation(10)[:5] for _ in draft.drifts)])
    a, b, c, d, e = np.take_along_axis(X, used[draft.concept], axis=1).T
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return draft.finish(X, draft.random.normal(y, noise))


def transactions(
    n_rows: int = 20_000, *, drifts: Drifts = None, width: int = 0, noise: float = 0.01, seed: int = 0
) -> Stream:
    """Card payments whose `status` is "ok" or "fraud". Fraud changes its method at each drift.

    By default there are two drifts. At the first, amounts also triple. Over the last fifth of the
    rows, a class "card_testing" joins in: bursts of tiny online payments. The data is made up.

    >>> transactions(100).table.column_names
    ['amount', 'distance_km', 'card_age_days', 'payments_last_hour', 'merchant', 'channel', 'status']
    """
    if drifts is None:
        drifts = sorted({n_rows * 3 // 10, n_rows * 6 // 10} - {0})
    draft = _Draft(n_rows, drifts, width, noise, seed)
    random = draft.random
    amount, distance = random.lognormal(3.5, 0.8, n_rows), random.lognormal(2, 1, n_rows)
    card_age, recent = random.integers(1, 2000, n_rows), random.poisson(1, n_rows)
    merchant = random.choice(["grocery", "fuel", "restaurant", "electronics", "travel"], n_rows)
    channel = random.choice(["chip", "contactless", "online"], n_rows)
    methods = [
        (channel == "online") & (amount > 40),
        (distance > 12) & np.isin(merchant, ["fuel", "travel"]),
        (card_age < 700) & (channel == "contactless"),
    ]
    y = np.array(["ok", "fraud", "card_testing"])[draft.mislabel(np.choose(draft.concept % 3, methods))]
    amount[draft.concept > 0] *= 3
    late = np.flatnonzero((np.arange(n_rows) >= 0.8 * n_rows) & (random.random(n_rows) < 0.1))
    amount[late], recent[late] = random.uniform(0.5, 2, len(late)), random.poisson(25, len(late))
    channel[late], y[late] = "online", "card_testing"
    X = {
        "amount": amount.round(2),
        "distance_km": distance.round(1),
        "card_age_days": card_age,
        "payments_last_hour": recent,
        "merchant": merchant,
        "channel": channel,
    }
    return draft.finish(X, y, "status")


_DAILY_PAYMENTS, _N_CARDS, _N_TERMINALS = 1000, 400, 300


def _payment_times(random: np.random.Generator, n_rows: int) -> NDArray[np.datetime64]:
    """Rising times, with equally many on each day, and most in the afternoon."""
    days = np.arange(n_rows // _DAILY_PAYMENTS + 1).repeat(_DAILY_PAYMENTS)
    seconds = 86_400 * days + 3600 * (random.normal(14, 4, len(days)) % 24)
    return np.datetime64("2026-03-02", "s") + np.sort(seconds.astype(np.int64))[:n_rows]


def _compromised(random: np.random.Generator, terminal: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Mark the payments at terminals that fraudsters hold. They take one every 36 hours, for six days."""
    held = np.zeros(len(terminal), np.bool_)
    for first in range(0, len(terminal), 3 * _DAILY_PAYMENTS // 2):
        rows = slice(first, first + 6 * _DAILY_PAYMENTS)
        held[rows] |= terminal[rows] == random.integers(_N_TERMINALS)
    return held


def _stolen(random: np.random.Generator, n_rows: int) -> NDArray[np.int64]:
    """The stolen card that makes each payment, or -1. Two a day each pay up to six times in a few hours."""
    card = np.full(n_rows, -1)
    for first in random.integers(n_rows, size=2 * n_rows // _DAILY_PAYMENTS):
        rows = first + random.integers(_DAILY_PAYMENTS // 8, size=random.integers(3, 7))
        card[rows[rows < n_rows]] = random.integers(_N_CARDS)
    return card


def card_transactions(
    n_rows: int = 20_000, *, drifts: Drifts = None, width: int = 0, noise: float = 0.0, seed: int = 0
) -> Stream:
    """Payments by 400 cards at 300 terminals, 1,000 a day. The `status` of about 2% is "fraud", not "ok".

    One row says little. A stolen card pays several times in a few hours, at about five times its own
    usual amount. The payments at a compromised terminal look like any others, but are frauds for six
    days. At each drift, of which there is one by default, thieves move to another `channel` and
    all amounts rise. The data is made up.

    >>> card_transactions(100).table.column_names
    ['time', 'card', 'terminal', 'channel', 'amount', 'status']
    """
    if drifts is None:
        drifts = sorted({n_rows * 6 // 10} - {0})
    draft = _Draft(n_rows, drifts, width, noise, seed)
    random = draft.random
    stolen_card, terminal = _stolen(random, n_rows), random.integers(_N_TERMINALS, size=n_rows)
    is_stolen = stolen_card >= 0
    card = np.where(is_stolen, stolen_card, random.integers(_N_CARDS, size=n_rows))
    usual_amount = random.lognormal(3.3, 0.9, _N_CARDS)[card] * (1 + 0.5 * draft.concept)
    amount = usual_amount * random.lognormal(0, 0.3, n_rows) * np.where(is_stolen, 5, 1)
    channel = np.where(is_stolen, draft.concept % 3, random.integers(3, size=n_rows))
    is_fraud = is_stolen | _compromised(random, terminal)
    X = {
        "time": _payment_times(random, n_rows),
        "card": np.char.mod("C%03d", card),
        "terminal": np.char.mod("T%03d", terminal),
        "channel": np.array(["online", "contactless", "chip"])[channel],
        "amount": amount.round(2),
    }
    return draft.finish(X, np.array(["ok", "fraud"])[draft.mislabel(is_fraud)], "status")
