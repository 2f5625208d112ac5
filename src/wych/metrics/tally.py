"""Sums from which every metric follows. They add up across windows and across jobs."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.state import grown
from wych.kernels.jit import Floats, Ints, kernel
from wych.kernels.pinned import Pinned

# A loss is a wrong class or an absolute error. The first five are also kept for each window of rows.
SCORED, LOSS, LAST_LOSS, USUAL_LOSS, COVERED, BOUNDED, WIDTH, UNANSWERED, LOG_LOSS = range(9)
SQUARE, LAST_SQUARE, USUAL_SQUARE, TRUTH, TRUTH_SQUARE = range(9, 14)
N_SUMS, N_WINDOW_SUMS = 14, 5

CALIBRATION_BINS = 10
RANK_BINS = 1024
_LEAST_PROBABILITY = 1e-15


class Tally(NamedTuple):
    """Classes are numbered as in the job's targets, which include the withheld ones."""

    sums: Floats  # (N_SUMS,)
    centre: Floats  # (1,) the first amount, from which TRUTH is measured so that no offset cancels
    confusion: Floats  # (room, room) truth by prediction
    calibration: Floats  # (CALIBRATION_BINS, 3) rows, their confidence, the right ones
    ranks: Ints  # (2, RANK_BINS) rows of class 0 and class 1, by the probability given to class 1


def empty_tally(room: int = 0) -> Tally:
    return Tally(
        np.zeros(N_SUMS),
        np.full(1, np.nan),
        np.zeros((room, room)),
        np.zeros((CALIBRATION_BINS, 3)),
        np.zeros((2, RANK_BINS if room else 0), np.int64),
    )


def with_room(tally: Tally, n_classes: int) -> Tally:
    """Make room for classes. The ranks stay, as the newest class may not have been scored yet."""
    if n_classes <= len(tally.confusion):
        return tally
    room = max(2, n_classes + n_classes // 8)
    return tally._replace(
        confusion=grown(tally.confusion, (room, room)), ranks=grown(tally.ranks, (2, RANK_BINS))
    )


def since(tally: Tally, earlier: Tally) -> Tally:
    """Return what was added after a copy was taken."""
    gained: list[Any] = [now - grown(then, now.shape) for now, then in zip(tally, earlier, strict=True)]
    return Tally(*gained)._replace(centre=tally.centre)


def merged(total: Tally, part: Tally, codes: list[int]) -> Tally:
    """Add another job's tally, whose classes have the numbers `codes` in `total`."""
    total, sums = with_room(total, max(codes, default=-1) + 1), part.sums.copy()
    if not np.isnan(part.centre[0]):
        total.centre[np.isnan(total.centre)] = part.centre[0]
        shift = part.centre[0] - total.centre[0]
        sums[TRUTH_SQUARE] += shift * (2 * sums[TRUTH] + shift * sums[SCORED])
        sums[TRUTH] += shift * sums[SCORED]
    total.sums[:] += sums
    total.calibration[:] += part.calibration
    if codes:
        total.confusion[np.ix_(codes, codes)] += part.confusion[: len(codes), : len(codes)]
        total.ranks[:] += part.ranks[::-1, ::-1] if codes[0] == 1 else part.ranks
    return total


@kernel()
def _rank(one: float, zero: float) -> int:
    """Bin by log odds, finely near even odds and still apart near certainty."""
    odds = np.log(max(one, _LEAST_PROBABILITY) / max(zero, _LEAST_PROBABILITY))
    return min(int(RANK_BINS / 2 * (1 + odds / (abs(odds) + 4))), RANK_BINS - 1)


@kernel()
def score(
    buffer: Any, stubs: Pinned, books: Pinned, rows: Ints, truths: Floats, codes: Ints, numbers: Ints
) -> None:
    """Add the answers given to `rows`, once each.

    `codes` maps the model's class numbers to the targets', and `numbers` back, with -1 for a class
    that was never delivered. Both are empty for regression.
    """
    answers, stub = buffer.state.pending.answers, stubs.state
    tally, past = books.state
    sums, origin, width = tally.sums, past.span[0], past.span[1]
    for position in range(len(rows)):
        slot, truth = rows[position] % len(answers), truths[position]
        if np.isnan(truth) or stub.scored[slot]:
            continue
        stub.scored[slot] = True
        choice = stub.choice[slot]
        if np.isnan(choice) or np.isnan(stub.last[slot]):
            sums[UNANSWERED] += 1
            continue
        covered = 0.0
        if len(numbers) == 0:
            loss, last, usual = (
                abs(truth - choice),
                abs(truth - stub.last[slot]),
                abs(truth - stub.usual[slot]),
            )
            if np.isnan(tally.centre[0]):
                tally.centre[0] = truth
            sums[SQUARE] += loss * loss
            sums[LAST_SQUARE] += last * last
            sums[USUAL_SQUARE] += usual * usual
            sums[TRUTH] += truth - tally.centre[0]
            sums[TRUTH_SQUARE] += (truth - tally.centre[0]) * (truth - tally.centre[0])
            if np.isfinite(answers[slot, 2] - answers[slot, 1]):
                covered = 1.0 if answers[slot, 1] <= truth <= answers[slot, 2] else 0.0
                sums[BOUNDED] += 1
                sums[WIDTH] += answers[slot, 2] - answers[slot, 1]
        else:
            code = int(truth)
            number = numbers[code]
            loss = 0.0 if choice == number else 1.0
            last = 0.0 if stub.last[slot] == number else 1.0
            usual = 0.0 if stub.usual[slot] == number else 1.0
            tally.confusion[code, codes[int(choice)]] += 1
            sums[LOG_LOSS] -= np.log(max(answers[slot, number] if number >= 0 else 0.0, _LEAST_PROBABILITY))
            confidence = answers[slot, int(choice)]
            level = min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)
            tally.calibration[level, 0] += 1
            tally.calibration[level, 1] += confidence
            tally.calibration[level, 2] += 1 - loss
            if code < 2:
                zero = answers[slot, numbers[0]] if numbers[0] >= 0 else 0.0
                one = answers[slot, numbers[1]] if len(numbers) > 1 and numbers[1] >= 0 else 0.0
                tally.ranks[code, _rank(one, zero)] += 1
        window = max(rows[position] - origin, 0) // width
        for kind, amount in enumerate((1.0, loss, last, usual, covered)):
            sums[kind] += amount
            past.windows[window, kind] += amount
        if len(past.samples):
            sample = max(rows[position] - origin, 0) * (len(past.samples) // len(past.windows)) // width
            past.samples[sample, 0] = truth
            past.samples[sample, 1] = choice
