"""Flag the rows that rank highest, as each arrives, at a given rate.

A row is flagged if it ranks within the allowance among recent rows, which a fading histogram holds.
Unspent flags widen the allowance and overspent ones narrow it, so the count holds when the scores drift.
Time passes in ticks, which are rows or seconds.
"""

from typing import NamedTuple

import numpy as np

from wych.decisions.policy import Allowance
from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, kernel

_BINS = 1024
_SCALE = 6  # Half of the bins lie within this distance of a log score of 0.
_LONGEST_GAP = 3.0  # in memories. After a longer one, the old scores still give a threshold.
_MOST_CREDIT = 4.0  # in slacks, so that a long pause does not end in a flood

RATE, MEMORY, SLACK, UNIT, ELAPSED, CREDIT = range(6)


class Budget(NamedTuple):
    """`state` holds, in order:

    RATE      the flags for each tick
    MEMORY    the ticks over which a score fades by a factor of e
    SLACK     the unspent flags that widen the allowance by a factor of e
    UNIT      what a row now adds to `mass`; it grows, which fades the older rows at no cost
    ELAPSED   the ticks that `mass` spans, faded likewise
    CREDIT    the flags that are unspent
    """

    mass: Floats  # (_BINS,) recent rows by their score; empty if the budget is off
    state: Floats  # (6,)


def new_budget(allowance: Allowance | None, memory: float, slack: float) -> Budget:
    """Start a budget. `memory` and `slack` are counted in flags."""
    if allowance is None:
        return Budget(np.zeros(0), np.zeros(6))
    rate = allowance.flags / (allowance.period or 1)
    return Budget(np.zeros(_BINS), np.array([rate, memory / rate, slack, 1.0, 0.0, 0.0]))


@kernel()
def draw(seed: int, purpose: int, row: int) -> float:
    """Give a number from 0 to 1, which depends on nothing but its arguments."""
    return (mix(mix(seed, purpose), row) >> 10) / 2.0**53


@kernel()
def elapse(budget: Budget, ticks: float) -> None:
    mass, state = budget
    # Far from the budget, the recent scores are no longer like the present ones, and are forgotten sooner.
    memory = state[MEMORY] / (1 + (state[CREDIT] / state[SLACK]) ** 4)
    kept = np.exp(-min(ticks / memory, _LONGEST_GAP))
    state[ELAPSED] = kept * state[ELAPSED] + (1 - kept) * memory
    state[CREDIT] = min(state[CREDIT] + state[RATE] * ticks, _MOST_CREDIT * state[SLACK])
    state[UNIT] /= kept
    if state[UNIT] > 1e100:
        for level in range(len(mass)):
            mass[level] /= state[UNIT]
        state[UNIT] = 1.0


@kernel()
def chance_of_flag(budget: Budget, log_score: float, share: float) -> float:
    """Count a row, and give the chance that it should be flagged, out of `share` of the allowance.

    The chance is 0 or 1, except among rows that tie at the threshold.
    """
    mass, state = budget
    level = min(int(len(mass) / 2 * (1 + log_score / (abs(log_score) + _SCALE))), len(mass) - 1)
    mass[level] += state[UNIT]
    allowed = share * state[RATE] * state[ELAPSED] * np.exp(state[CREDIT] / state[SLACK]) * state[UNIT]
    for higher in mass[level + 1 :]:
        allowed -= higher
        if allowed <= 0:  # Most rows are outranked within a few bins.
            return 0.0
    return min(allowed / mass[level], 1.0)
