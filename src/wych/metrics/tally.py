"""Sums from which every metric follows. They add up across windows and across jobs."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.state import grown
from wych.kernels.jit import Floats, kernel

# Whose answers are scored. BESIDE is the model on only those rows that have a BASELINE column's answer.
LAST, USUAL, KEY_LAST, MEDIAN, MODEL, BASELINE, BESIDE = range(N_PREDICTORS := 7)
N_CLASS_RULES = 3

# A predictor's losses. The ERROR is a wrong class or an absolute error, and the SHARP loss is the log loss
# or the squared error.
ERROR, SHARP = range(2)

# Of a simple rule, for each class: the rows that it named rightly, named wrongly, and missed.
HITS, FALSE_CALLS, MISSES = range(3)

# `Tally.sums`. The first are over scored rows, by their weight, which is 1 unless labels are asked for.
# The history has these four as well: all rows; those within their interval; those with a baseline's
# answer; and those of a class that was not yet known.
WEIGHT, COVERED, COMPARED, NEW_CLASS = range(N_WINDOW_SUMS := 4)
BOUNDED, WIDTH, TRUTH, TRUTH_SQUARE = range(4, 8)  # with an interval; its width; the amount; its square
KEYED, FRACTIONS = range(8, 10)  # with a known key; with a baseline's probability
POSITIVES, ALERTS_SCORED, CAUGHT, VALUE, VALUE_CAUGHT = range(10, 15)
WEIGHT_SQUARE, SCORED, UNANSWERED = range(15, 18)  # The last two are plain counts.
# These count rows as they arrive, and SETTLED ones again as they are scored.
ARRIVED, NOVEL, ALERTS, ASKED, ANSWERED, CONFIDENCE, SETTLED, SETTLED_CONFIDENCE = range(18, 26)
# Scored rows whose baseline was neither a known class nor a probability, and those with a number over 1.
UNREADABLE, OVER_ONE = range(26, N_SUMS := 28)

CALIBRATION_BINS = 10
RANK_BINS = 1024
LEAST_PROBABILITY = 1e-15
_MOST_RANKED = 7  # classes
_RANK_SCALE = 4  # Half of the bins lie within these log odds.


class Tally(NamedTuple):
    """Classes are numbered as in the job's targets, which include the withheld ones."""

    sums: Floats  # (N_SUMS,)
    centre: Floats  # (1,) the first amount, from which TRUTH is measured so that no offset cancels
    losses: Floats  # (N_PREDICTORS, 2)
    confusion: Floats  # (room, room) truth by prediction
    calls: Floats  # (N_CLASS_RULES, 3, room) over rows whose class was known
    calibration: Floats  # (CALIBRATION_BINS, 3) rows, their confidence, the right ones
    # (n_ranked, 2, RANK_BINS) for each class, the other rows and its own, by the probability that it was
    # given. Of two classes only the second is kept, as the first mirrors it. Of many, none is.
    ranks: Floats
    compared_ranks: Floats  # (2 or 0, 2, RANK_BINS) the positive class, by BASELINE and BESIDE


def empty_tally(room: int = 0, compared: bool = False) -> Tally:
    n_ranked = 1 if room == 2 else room if room <= _MOST_RANKED else 0
    return Tally(
        sums=np.zeros(N_SUMS),
        centre=np.full(1, np.nan),
        losses=np.zeros((N_PREDICTORS, 2)),
        confusion=np.zeros((room, room)),
        calls=np.zeros((N_CLASS_RULES, 3, room)),
        calibration=np.zeros((CALIBRATION_BINS, 3)),
        ranks=np.zeros((n_ranked, 2, RANK_BINS)),
        compared_ranks=np.zeros((2 * compared, 2, RANK_BINS)),
    )


@kernel()
def rank_bin(probability: float, rest: float) -> int:
    """Bin by log odds, finely near even odds and still apart near certainty."""
    odds = np.log(max(probability, rest, LEAST_PROBABILITY) / max(min(probability, rest), LEAST_PROBABILITY))
    steps = int(RANK_BINS / 2 * odds / (odds + _RANK_SCALE))
    return RANK_BINS // 2 + steps if probability >= rest else RANK_BINS // 2 - 1 - steps


def bin_thresholds() -> Floats:
    """Give the least probability in each bin of ranks."""
    place = np.arange(RANK_BINS) / (RANK_BINS / 2) - 1
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / (1 + np.exp(-_RANK_SCALE * place / (1 - np.abs(place))))


def ranks_of(tally: Tally, code: int) -> Floats:
    """Give one class's (2, RANK_BINS) ranks. They are all 0 if the classes are too many."""
    if len(tally.ranks) == 1 and code < 2:
        return tally.ranks[0] if code else tally.ranks[0, ::-1, ::-1]
    return tally.ranks[code] if code < len(tally.ranks) else _ranks_of_unknown(tally)


def _ranks_of_unknown(tally: Tally) -> Floats:
    """A class that has not come was given a probability of 0 in every row."""
    ranks, odds = np.zeros((2, RANK_BINS)), -np.log(LEAST_PROBABILITY)
    ranks[0, RANK_BINS // 2 - 1 - int(RANK_BINS / 2 * odds / (odds + _RANK_SCALE))] = tally.ranks[:1].sum()
    return ranks


def _resized(tally: Tally, room: int, compared: bool) -> Tally:
    shapes = empty_tally(room, compared)
    for at in range(len(shapes.ranks)):
        shapes.ranks[at] = ranks_of(tally, 1 if room == 2 else at)
    return tally._replace(
        confusion=grown(tally.confusion, shapes.confusion.shape),
        calls=grown(tally.calls, shapes.calls.shape),
        ranks=shapes.ranks,
        compared_ranks=grown(tally.compared_ranks, shapes.compared_ranks.shape),
    )


def with_room(tally: Tally, n_classes: int, compared: bool = False) -> Tally:
    """Make room for classes and, if `compared`, for a baseline's ranks. Give `tally` itself if it has it."""
    room, had_compared = len(tally.confusion), len(tally.compared_ranks) > 0
    if n_classes <= room and compared <= had_compared:
        return tally
    room = room if n_classes <= room else max(2, n_classes + n_classes // 8)
    return _resized(tally, room, compared or had_compared)


def since(tally: Tally, earlier: Tally) -> Tally:
    """Return what was added after a copy was taken."""
    earlier = _resized(earlier, len(tally.confusion), len(tally.compared_ranks) > 0)
    gained: list[Any] = [now - then for now, then in zip(tally, earlier, strict=True)]
    # Labels that were taken back may have been scored before the copy.
    counts = {name: np.maximum(gained[Tally._fields.index(name)], 0) for name in Tally._fields[2:]}
    return Tally(sums=gained[0], centre=tally.centre, **counts)


def merged(total: Tally, part: Tally, codes: list[int]) -> Tally:
    """Add another job's tally, whose classes have the numbers `codes` in `total`."""
    total = with_room(total, max(codes, default=-1) + 1, len(part.compared_ranks) > 0)
    sums = part.sums.copy()
    if not np.isnan(part.centre[0]):
        total.centre[np.isnan(total.centre)] = part.centre[0]
        shift = part.centre[0] - total.centre[0]
        sums[TRUTH_SQUARE] += shift * (2 * sums[TRUTH] + shift * sums[WEIGHT])
        sums[TRUTH] += shift * sums[WEIGHT]
    total.sums[:] += sums
    total.losses[:] += part.losses
    total.calibration[:] += part.calibration
    total.compared_ranks[: len(part.compared_ranks)] += part.compared_ranks
    if codes:
        total.confusion[np.ix_(codes, codes)] += part.confusion[: len(codes), : len(codes)]
        total.calls[:, :, codes] += part.calls[:, :, : len(codes)]
        for at in range(len(total.ranks)):
            code = 1 if len(total.ranks) == 1 else at
            total.ranks[at] += ranks_of(part, codes.index(code)) if code in codes else _ranks_of_unknown(part)
    return total
