"""What was decided about each row, which is kept until its label comes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.kernels.jit import Bools, Floats, Singles

Shorts = NDArray[np.int16]


class Decisions(NamedTuple):
    """One entry for each slot of the stream buffer. An answer is a class number, an amount or NaN."""

    # What came with the row
    tested: Bools  # It is predicted for the user, and not merely learned.
    labelled: Bools  # Its label came with it, whether or not that was asked for.
    time: Floats  # in seconds, or NaN
    value: Singles  # what catching it is worth
    baseline: Floats  # another model's answer, as `baseline_value` gives it
    # What the job answered
    choice: Floats
    n_classes: Shorts  # how many were known
    positive: Shorts  # the class number that alerts look for; -1 for any but the majority class
    risk: Singles  # the probability of that
    alert: Bools
    ask: Bools
    chance: Singles  # with which it was asked for
    # What the simple rules answered
    last: Floats
    usual: Floats  # the majority class, or the mean
    median: Floats
    key_last: Floats  # NaN without a key whose value has had a label


def empty_decisions(n_slots: int) -> Decisions:
    dtypes = {Bools: np.bool_, Floats: np.float64, Singles: np.float32, Shorts: np.int16}
    blanks = {"time": np.nan, "value": np.nan, "baseline": np.nan, "key_last": np.nan}
    blanks |= {"positive": -1, "chance": 1}
    kinds = Decisions.__annotations__.items()
    return Decisions._make(np.full(n_slots, blanks.get(name, 0), dtypes[kind]) for name, kind in kinds)
