"""Raise alerts for the rows that are most likely to be positive, within a budget."""

from typing import Any, NamedTuple

import numpy as np

from wych.decisions.budget import CREDIT, Budget, chance_of_flag, draw, elapse, new_budget
from wych.decisions.policy import Allowance
from wych.kernels.jit import Floats, Scalar, kernel
from wych.kernels.pinned import Pinned


class Alerts(NamedTuple):
    budget: Budget
    clock: Floats  # (1,) the latest time that a row had, or NaN
    values: Floats  # (2,) the sum and count of the rows' values, whose mean stands in for a missing one


def new_alerts(allowance: Allowance | None) -> Alerts:
    each_period = allowance.flags if allowance and allowance.period else 0
    budget = new_budget(allowance, memory=max(3 * each_period, 150), slack=max(each_period / 2, 20))
    return Alerts(budget, np.full(1, np.nan), np.zeros(2))


@kernel()
def raise_alerts(
    buffer: Any, decided: Pinned, pinned: Pinned, timed: bool, valued: bool, seed: int, start: int, stop: int
) -> None:
    """Set `alert` for the rows that arrive in records `start` to `stop`, given their `risk`.

    The budget is counted in seconds if `timed`. If `valued`, rows rank by their risk times their value.
    """
    records, decisions, (budget, clock, values) = buffer.state.records, decided.state, pinned.state.alerts
    for record in range(start, stop):
        slot = records.slot[record]
        if not np.isnan(records.target[record]) or not decisions.tested[slot]:
            continue
        time, risk = decisions.time[slot], np.float64(decisions.risk[slot])
        elapse(budget, 1.0 if not timed else time - clock[0] if time > clock[0] else 0.0)
        clock[0] = np.fmax(clock[0], time)
        value: Scalar = np.float64(decisions.value[slot])
        if np.isnan(value):
            value = values[0] / values[1] if values[1] else 1.0
        else:
            values[0], values[1] = values[0] + max(value, 0.0), values[1] + 1
        score = risk * value if valued else risk / max(1 - risk, 1e-15)
        if score > 0 and draw(seed, 0, records.row[record]) < chance_of_flag(budget, np.log(score), 1.0):
            decisions.alert[slot] = True
            budget.state[CREDIT] -= 1
