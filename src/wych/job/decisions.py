"""Turn probabilities into decisions, and note what the baselines would have said."""

from typing import Any, NamedTuple

import numpy as np

from wych.kernels.jit import Floats, kernel
from wych.kernels.pinned import Pinned

# Balancing treats no class as rarer than this, as tiny probabilities are too rough to scale up further.
_RAREST = 0.01

LAST, USUAL, TOTAL = range(3)


class Rule(NamedTuple):
    """How to decide, from the labels delivered so far."""

    seen: Floats  # (n_classes,) the weight of each class
    past: Floats  # (3,) the LAST label, the USUAL one (majority or mean), and their TOTAL weight
    positive: int  # the class number that `threshold` applies to, or -1
    threshold: float
    balance: bool


@kernel()
def _choose(probabilities: Floats, row: int, rule: Rule) -> float:
    best, most = np.nan, 0.0
    for number in range(len(rule.seen)):
        merit = probabilities[row, number]
        if rule.balance:
            merit /= max(rule.seen[number], _RAREST * rule.past[TOTAL])
        elif number == rule.positive:
            merit = 2.0 if merit >= rule.threshold else merit * 1e-30  # Only if no other class can be.
        if merit > most:
            best, most = number, merit
    return best


@kernel()
def choose(probabilities: Floats, rule: Rule, choices: Floats) -> None:
    for row in range(len(choices)):
        choices[row] = _choose(probabilities, row, rule)


@kernel()
def decide(buffer: Any, stubs: Pinned, start: int, stop: int, rule: Rule, regression: bool) -> None:
    """Fold the records: fill each arriving row's stub, and count each label."""
    records, pending = buffer.state
    stub, past = stubs.state, rule.past
    for record in range(start, stop):
        slot, target, weight = records.slot[record], records.target[record], records.weight[record]
        if np.isnan(target):
            stub.choice[slot] = (
                pending.answers[slot, 0] if regression else _choose(pending.answers, slot, rule)
            )
            stub.last[slot] = past[LAST]
            stub.usual[slot] = past[USUAL]
            continue
        past[LAST] = target
        if past[TOTAL] == 0:
            past[USUAL] = target
        past[TOTAL] += weight
        if regression:
            share = weight / past[TOTAL]
            past[USUAL] += share * target - share * past[USUAL]
        else:
            rule.seen[int(target)] += weight
            if rule.seen[int(target)] > rule.seen[int(past[USUAL])]:
                past[USUAL] = target
