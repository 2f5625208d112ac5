"""Decide about each row as it arrives: its class, an alert, and a request for its label."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from wych.core.buffer import PREDICTION, StreamBuffer
from wych.core.layout import Layout
from wych.core.state import Stateful, Tree, as_tree, from_tree, grown
from wych.decisions.alerts import Alerts, new_alerts, raise_alerts
from wych.decisions.asks import Asks, ask_for_labels, new_asks
from wych.decisions.policy import Policy
from wych.decisions.rows import Decisions
from wych.decisions.rules import (
    COUNT,
    LAST,
    TOTAL,
    USUAL,
    Rules,
    empty_rules,
    key_last,
    learn_label,
    median,
    with_keys,
)
from wych.errors import DataError
from wych.kernels.chain import Step
from wych.kernels.jit import Floats, kernel
from wych.kernels.pinned import Pinned

# Balancing treats no class as rarer than this, as tiny probabilities are too rough to scale up further.
_RAREST = 0.01
_TINY = 1e-30


class Choosing(NamedTuple):
    """The policy, as kernels take it."""

    positive: int  # a class number, or -1
    named: bool  # whether the user named the positive class, which may not have come yet
    threshold: float  # NaN for none
    balance: bool


class State(NamedTuple):
    rules: Rules
    alerts: Alerts
    asks: Asks


def alerted_class(probabilities: Floats, positive: int, usual: float) -> int:
    """Give the class that an alert is for: the `positive` one, or else the likeliest but the `usual`."""
    if positive >= 0:
        return positive
    return np.where(np.arange(len(probabilities)) == usual, -1, probabilities).argmax().item()


class Decider(Stateful):
    """Follows the model and the monitors over the records, and fills each row's `Decisions`."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._layout: Layout = ()
        self._classes: Sequence[Any] = ()
        rules = empty_rules(policy.regression)
        self._pinned = Pinned(State(rules, new_alerts(policy.allowance), new_asks(policy.ask)))
        self._aim()

    def _replace(self, **parts: Any) -> None:
        self._pinned = Pinned(self._pinned.state._replace(**parts))

    def _aim(self) -> None:
        policy = self._policy
        self._choosing = Choosing(
            positive=policy.find_positive(self._classes),
            named=policy.positive is not None,
            threshold=np.nan if policy.threshold is None else float(policy.threshold),
            balance=bool(policy.balance),
        )
        self._timed, self._valued = policy.needs_times, policy.alert_value is not None

    def configure(self, policy: Policy) -> None:
        """Follow another policy from the next row on. A budget that changes starts afresh."""
        old, self._policy = self._policy, policy
        if (old.alerts, old.alert_value) != (policy.alerts, policy.alert_value):
            self._replace(alerts=new_alerts(policy.allowance))
        if old.ask != policy.ask:
            self._replace(asks=new_asks(policy.ask))
        self._aim()

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        """Take on a new layout or class, as `Stage.reshape` does."""
        self._layout, rules = layout, self._pinned.state.rules
        if len(classes) != len(self._classes):
            self._classes = tuple(classes)
            self._replace(rules=rules._replace(seen=grown(rules.seen, (len(classes),))))
            self._aim()

    def follow_keys(self, keys: Sequence[Sequence[str]]) -> None:
        """Keep the last label for each value of these keys. Call it at fixed counts of rows."""
        rules = self._pinned.state.rules
        if (keys or len(rules.keys)) and (changed := with_keys(rules, keys, self._layout)) is not rules:
            self._replace(rules=changed)

    def process(self, buffer: StreamBuffer, decisions: Pinned[Decisions], start: int, stop: int) -> None:
        """Work through records `start` to `stop`, which the model and the monitors have been through."""
        arrays, policy = (buffer.pinned, decisions, self._pinned), self._policy
        _process(*arrays, self._choosing, start, stop)
        if policy.alerts is not None and len(self._classes) > 1:
            raise_alerts(*arrays, self._timed, self._valued, policy.seed, start, stop)
        if policy.ask is not None:
            ask_for_labels(*arrays, float(policy.ask), policy.seed, start, stop)

    def foresee_alerts(self, buffer: StreamBuffer, decisions: Pinned[Decisions]) -> Step:
        """Give a step that follows the model from where this stands, and halts after each coming alert.

        It spends a copy of the budget, and sets `alert` for those rows until `process` comes by.
        """
        (rules, alerts, asks), (positive, named, *_) = self._pinned.state, self._choosing
        counts = empty_rules(False)._replace(seen=rules.seen.copy(), past=rules.past.copy())
        arrays = buffer.pinned, decisions, Pinned(State(counts, copy.deepcopy(alerts), asks))
        return _foresee, *arrays, positive, named, self._timed, self._valued, self._policy.seed

    @property
    def takes_likeliest(self) -> bool:
        """Whether the decision is simply the class with the highest probability."""
        return not self._policy.balance and self._policy.threshold is None

    def choose(self, probabilities: Floats) -> Floats:
        """Turn (n_rows, n_classes) probabilities into class numbers, or NaN. This changes nothing."""
        choices = np.empty(len(probabilities))
        _choose_all(np.ascontiguousarray(probabilities), self._pinned, self._choosing, choices)
        return choices

    def alerted_class(self, probabilities: Floats) -> int:
        """Give the class that an alert on a row would now be for."""
        return alerted_class(probabilities, self._choosing.positive, self._pinned.state.rules.past[USUAL])

    def snapshot(self) -> Tree:
        policy = self._policy
        return as_tree(self._pinned.state) | {
            "budgets": {"alerts": policy.alerts, "alert_value": policy.alert_value, "ask": policy.ask},
            "task": policy.task,
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        """Rebuild the state. Then call `configure`, `reshape` and `check_indices`."""
        decider = cls(Policy(task=tree["task"], **tree["budgets"]))
        sizes = [len(tree["rules"][name]) for name in ("seen", "keys", "tags")]
        decider._replace(rules=empty_rules(decider._policy.regression, *sizes))
        from_tree(decider._pinned.state, tree)
        return decider

    def check_indices(self) -> None:
        """Refuse restored numbers with which a kernel would leave its arrays."""
        rules = self._pinned.state.rules
        fits = bool(((rules.keys >= 0) & (rules.keys < len(self._layout))).all()) and rules.past[COUNT] >= 0
        fits &= len(rules.tags) > 0 or not len(rules.keys)
        if not self._policy.regression:
            numbers = np.r_[rules.past[[LAST, USUAL]], rules.labels]
            fits &= not ((numbers < 0) | (numbers >= max(len(rules.seen), 1))).any()
        if not fits:
            raise DataError("its contents contradict each other")


@kernel()
def _choose(probabilities: Floats, rules: Rules, choosing: Choosing) -> float:
    best, most = np.nan, 0.0
    for number in range(len(rules.seen)):
        merit = probabilities[number]
        if choosing.balance:
            merit /= max(rules.seen[number], _RAREST * rules.past[TOTAL])
        elif number == choosing.positive and not np.isnan(choosing.threshold):
            merit = 2.0 if merit >= choosing.threshold else merit * _TINY  # Only if no other class can be.
        if merit > most:
            best, most = number, merit
    return best


@kernel()
def _choose_all(probabilities: Floats, pinned: Pinned, choosing: Choosing, choices: Floats) -> None:
    for row in range(len(choices)):
        choices[row] = _choose(probabilities[row], pinned.state.rules, choosing)


@kernel()
def _risk(probabilities: Floats, rules: Rules, positive: int, named: bool) -> float:
    """Give the probability of the positive class or, without one, of any but the majority class."""
    if positive >= 0:
        return probabilities[positive]
    risk = 0.0
    for number in range(0 if named else len(rules.seen)):
        if number != rules.past[USUAL]:
            risk += probabilities[number]
    return risk


@kernel()
def _process(buffer: Any, decided: Pinned, pinned: Pinned, choosing: Choosing, start: int, stop: int) -> None:
    records, pending = buffer.state
    decisions, rules = decided.state, pinned.state.rules
    for record in range(start, stop):
        slot, target = records.slot[record], records.target[record]
        if not np.isnan(target):
            learn_label(rules, pending.values[slot], target, records.weight[record])
            continue
        answers = pending.answers[slot]
        choice = answers[PREDICTION] if len(rules.sample) else _choose(answers, rules, choosing)
        decisions.choice[slot], decisions.n_classes[slot] = choice, len(rules.seen)
        risk = _risk(answers, rules, choosing.positive, choosing.named)
        decisions.positive[slot], decisions.risk[slot] = choosing.positive, risk
        decisions.last[slot], decisions.usual[slot] = rules.past[LAST], rules.past[USUAL]
        decisions.median[slot] = median(rules)
        decisions.key_last[slot] = key_last(rules, pending.values[slot])
        decisions.alert[slot], decisions.ask[slot], decisions.chance[slot] = False, False, 1.0


@kernel()
def _foresee(
    buffer: Any,
    decided: Pinned,
    pinned: Pinned,
    positive: int,
    named: bool,
    timed: bool,
    valued: bool,
    seed: int,
    start: int,
    stop: int,
) -> int:
    (records, pending), decisions, rules = buffer.state, decided.state, pinned.state.rules
    for record in range(start, stop):
        slot, target = records.slot[record], records.target[record]
        if not np.isnan(target):
            learn_label(rules, pending.values[slot], target, records.weight[record])
        elif len(rules.seen) > 1:
            decisions.risk[slot] = _risk(pending.answers[slot], rules, positive, named)
            decisions.positive[slot], decisions.usual[slot] = positive, rules.past[USUAL]
            raise_alerts(buffer, decided, pinned, timed, valued, seed, record, record + 1)
            if decisions.alert[slot]:
                return record + 1
    return 0
