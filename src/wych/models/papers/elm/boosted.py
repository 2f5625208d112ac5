"""DELM and CWEOS-ELM, the two ensembles that boost their OS-ELMs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wych.core.stage import Event
from wych.events.describe import reset_event
from wych.kernels.jit import Bools, Floats, Ints, Singles
from wych.models.papers.blocks import Block
from wych.models.papers.elm.online import Committee
from wych.models.papers.settings import choice, number, whole

STATES = ("stable", "warning", "drift")
STABLE, WARNING, DRIFT = range(3)
MAX_STATES = 10_000


def boost_step(shares: Floats, wrong: Bools, n_classes: int) -> tuple[float, Floats | None]:
    """A member's say α and the rows' next shares, by SAMME. One no better than chance gives None."""
    error = min(max(float(shares @ wrong), 1e-6), 1 - 1e-6)
    if error >= 1 - 1 / n_classes:
        return 0.0, None
    odds = (1 - error) / error * (n_classes - 1)
    shares = np.where(wrong, shares * odds, shares)
    return math.log(odds), shares / shares.sum()


class Boosted(Committee):
    """Members whose say in the vote comes from boosting. One block settles the scaling."""

    saved = (*Committee.saved, "says")

    def __init__(self, *, n_members: int = 10, block_size: int = 200, **others: Any) -> None:
        super().__init__(**others)
        self._enlist(n_members)
        self.warm_up = self.settings["block_size"] = whole("block_size", block_size)
        self.says = np.zeros(self.n_members)

    def _wrong(self, member: int, hidden: Floats, targets: Floats) -> Bools:
        return (hidden @ self.readouts[member].T).argmax(axis=1) != targets.argmax(axis=1)

    def _learn_first(self, hidden: list[Floats], targets: Floats, weights: Floats) -> None:
        """One boosting pass."""
        total, self.says = weights.sum(), np.zeros(self.n_members)
        shares = even = weights / total
        for member in range(self.n_members):
            self._learn_member(member, hidden[member], targets, total * shares)
            wrong = self._wrong(member, hidden[member], targets)
            self.says[member], reweighted = boost_step(shares, wrong, targets.shape[1])
            shares = even if reweighted is None else reweighted
        self.votes = _normalised(self.says if self.says.any() else np.ones(self.n_members))


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum()


def combine(by_accuracy: Floats, by_norm: Floats) -> Floats:
    """CWEOS-ELM's game-theoretic blend of two weightings, each of which sums to 1."""
    both = np.array([by_accuracy, by_norm])
    products = both @ both.T
    return _normalised(np.abs(np.linalg.lstsq(products, products.diagonal())[0])) @ both


class CWEOSELM(Boosted):
    """After Yu, Sun and Wang (2019). See `wych.CWEOSELMClassifier`."""

    saved = (*Boosted.saved, "losses")

    def __init__(self, **others: Any) -> None:
        super().__init__(**others)
        self.losses = np.zeros(self.n_members)

    def _update(self, inputs: Singles, block: Block) -> Sequence[Event]:
        hidden, targets = self._prepare(inputs, block)
        errors = [self._wrong(member, hidden[member], targets).mean() for member in range(self.n_members)]
        self.losses = 0.9 * self.losses + errors
        signed = 2 * self.readouts - self.readouts.sum(axis=1, keepdims=True)  # β for targets of -1 and 1
        self.votes = combine(
            _normalised((self.says + 1e-6) * np.exp(-5 * self.losses)),
            _normalised(1 / (np.linalg.norm(signed, axis=(1, 2)) + 1e-12)),
        )
        self._learn_all(hidden, targets, block.weights)
        return ()


class Tally(NamedTuple):
    errors: int
    rows: int

    @property
    def rate(self) -> float:
        return self.errors / self.rows

    @property
    def variance(self) -> float:
        """Of one row's error, smoothed so that a flawless block does not make it 0."""
        rate = (self.errors + 1) / (self.rows + 2)
        return rate * (1 - rate)

    @property
    def deviation(self) -> float:
        return math.sqrt(self.variance / self.rows)


def literal_rule(now: Tally, best: Tally) -> tuple[float, Tally]:
    """How many deviations a block lies above the best so far, and the new best."""
    reach = now.rate + now.deviation
    return (reach - best.rate) / best.deviation, now if reach < best.rate + best.deviation else best


def robust_rule(now: Tally, past: Tally) -> tuple[float, Tally]:
    """How many deviations a block lies above all earlier ones pooled, and the new pool."""
    pooled = Tally(now.errors + past.errors, now.rows + past.rows)
    return (now.rate - past.rate) / math.sqrt(pooled.variance * (1 / now.rows + 1 / past.rows)), pooled


class DELM(Boosted):
    """After Hamidzadeh and Moradi (2022). See `wych.DELMClassifier`."""

    saved = (*Boosted.saved, "reference", "states")

    def __init__(
        self,
        *,
        block_size: int | None = None,
        alpha: float | None = None,
        variance: float = 0.999,
        mode: str = "robust",
        threshold: float | None = None,
        **others: Any,
    ) -> None:
        # A literal model learns from few of its blocks, so it needs longer ones and a firmer ridge.
        usual_block, usual_alpha = (1000, 0.1) if mode == "literal" else (100, 0.01)
        super().__init__(
            block_size=usual_block if block_size is None else block_size,
            alpha=usual_alpha if alpha is None else alpha,
            **others,
        )
        self.settings.update(
            variance=number("variance", variance, high=1, above=True),
            mode=choice("mode", mode, "robust", "literal"),
            threshold=None if threshold is None else number("threshold", threshold, above=True),
        )
        self.reference: list[int] = []  # The rule's tally since the last reset.
        self.states = np.zeros(0, np.uint8)  # Of the latest blocks.

    def _draw(self, inputs: Singles, targets: Floats, rng: np.random.Generator) -> Singles:
        """Draw the nodes on the principal components, and fold the projection into their weights."""
        if self.settings["variance"] == 1 or not np.ptp(inputs, axis=0).any():
            return super()._draw(inputs, targets, rng)
        mean = inputs.mean(axis=0, dtype=float)
        _, lengths, axes = np.linalg.svd(inputs - mean, full_matrices=False)
        axes = axes[: 1 + np.searchsorted(np.cumsum(_normalised(lengths**2)), self.settings["variance"])]
        nodes = super()._draw(((inputs - mean) @ axes.T).astype(np.float32), targets, rng)
        weights = axes.T @ nodes[1:] * inputs.T.any(axis=1, keepdims=True)
        return np.vstack([nodes[0] - mean @ weights, weights]).astype(np.float32)

    def _judge(self, now: Tally) -> int:
        rule = literal_rule if self.settings["mode"] == "literal" else robust_rule
        excess, reference = rule(now, Tally(*self.reference)) if self.reference else (0.0, now)
        threshold = self.settings["threshold"] or 1 - 1 / max(len(self.classes), 2)
        drift = (excess >= 3 or now.rate >= threshold) and not self.table_end
        self.reference = [] if drift else list(reference)
        return DRIFT if drift else WARNING if excess >= 2 else STABLE

    def _update(self, inputs: Singles, block: Block) -> Sequence[Event]:
        new_class = self.readouts.shape[1] < len(self.classes)
        hidden, targets = self._prepare(inputs, block)
        wrong = self._vote(hidden) != block.targets
        state = max(self._judge(Tally(int(wrong.sum()), len(wrong))), WARNING if new_class else STABLE)
        self.states = np.append(self.states[1 - MAX_STATES :], np.uint8(state))
        if state == DRIFT:
            self._restart(block)
            return [reset_event(self.newest_row, wrong.mean())]
        if state == WARNING or self.settings["mode"] == "robust":
            self._learn_first(hidden, targets, block.weights)
        return ()

    def _vote(self, hidden: list[Floats]) -> Ints:
        scores = np.array([own @ readout.T for own, readout in zip(hidden, self.readouts, strict=True)])
        if self.hard_votes:
            scores = np.equal.outer(scores.argmax(axis=2), np.arange(len(self.classes)))
        return np.tensordot(self.votes, scores, 1).argmax(axis=1)

    def _publish(self) -> None:
        super()._publish()
        self.hard_votes = bool(self.says.any())
