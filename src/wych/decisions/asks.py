"""Active learning: ask for the labels of novel rows, of the most doubtful ones, and of some at random."""

from typing import Any, NamedTuple

import numpy as np

from wych.decisions.budget import CREDIT, Budget, chance_of_flag, draw, elapse, new_budget
from wych.decisions.policy import Allowance
from wych.kernels.jit import Floats, kernel
from wych.kernels.pinned import Pinned

# This share of the asks falls at random, so that every row has a chance and the metrics can be weighted.
_AT_RANDOM = 1 / 3
_LEAST_SPREAD = 0.15  # so that rows of which the model is sure keep a fair chance
_PACE = 0.001  # at which the mean spread follows the rows
_NOVEL_DOUBT = 10.0  # above that of any margin


class Asks(NamedTuple):
    budget: Budget
    spreads: Floats  # (2,) the faded sum and count of recent rows' spreads


def new_asks(share: float | None) -> Asks:
    return Asks(new_budget(None if share is None else Allowance(share), memory=100, slack=20), np.zeros(2))


@kernel()
def _doubt(answers: Floats, n_classes: int) -> tuple[float, float]:
    """Say how much a row's label may teach, on a log scale, and how widely its error may vary.

    Amounts have no classes, so their rows all tie. A wide interval tells of noise more than of ignorance,
    and asking by it did worse than asking at random.
    """
    first, second = 0.0, 0.0
    for number in range(n_classes):
        first, second = max(first, answers[number]), max(second, min(first, answers[number]))
    margin = max(first - second, 1e-3)
    return np.log(max(second, 1e-30) / margin), max(np.sqrt(max(1 - first, 0.0)), _LEAST_SPREAD)


@kernel()
def ask_for_labels(
    buffer: Any, decided: Pinned, pinned: Pinned, share: float, seed: int, start: int, stop: int
) -> None:
    """Set `ask` and its `chance` for the rows that arrive in records `start` to `stop`."""
    (records, pending), decisions, (budget, spreads) = buffer.state, decided.state, pinned.state.asks
    for record in range(start, stop):
        slot = records.slot[record]
        if not np.isnan(records.target[record]) or not decisions.tested[slot]:
            continue
        elapse(budget, 1.0)
        doubt, spread = _doubt(pending.answers[slot], decisions.n_classes[slot])
        spreads[0] += spread - _PACE * spreads[0]
        spreads[1] += 1 - _PACE * spreads[1]
        # Drawing rows in proportion to the spread of their errors gives the most precise metrics.
        at_random = min(_AT_RANDOM * share * spread * spreads[1] / spreads[0], 1.0)
        by_doubt = chance_of_flag(budget, _NOVEL_DOUBT if pending.novel[slot] else doubt, 1 - _AT_RANDOM)
        chance = 1.0 if share == 1 else at_random + (1 - at_random) * by_doubt
        decisions.chance[slot], decisions.ask[slot] = chance, draw(seed, 1, records.row[record]) < chance
        budget.state[CREDIT] -= decisions.ask[slot]
