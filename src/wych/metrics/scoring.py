"""The kernels that add rows to a tally and a history."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.buffer import LOWER, UPPER
from wych.decisions.rows import Decisions
from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, kernel
from wych.kernels.pinned import Pinned
from wych.metrics import tally as t
from wych.metrics.history import SAMPLES_A_WINDOW, History
from wych.metrics.tally import LEAST_PROBABILITY, Tally, rank_bin

# Recent labels by id, of rows that were asked for and of others; the rows that those span, and the newest
# one; and how far a baseline's probabilities have leaned to the model's second class rather than its first.
ASKED_LABELS, UNASKED_LABELS, ROWS_PASSED, NEWEST_ROW, LEAN = range(N_HABITS := 5)
_NEARLY_ALL = 0.6
_LEAST_HASH = 1e7  # A word is held as a hash of 48 bits.
_KEEP = 0.9995  # of the counts of labels, at each one


class Books(NamedTuple):
    tally: Tally
    history: History
    habits: Floats  # (N_HABITS,)
    losses: Floats  # (N_PREDICTORS, 2) room for one row's


class Labelling(NamedTuple):
    """What the kernels know of the classes and the policy. The arrays are empty for amounts."""

    codes: Ints  # (n_delivered,) the model's class numbers as the targets'
    numbers: Ints  # (n_classes,) the way back, with -1 for a class that was never delivered
    named: bool  # whether the user named the positive class
    positive: int  # its number among the targets, or -1 if it has not come
    threshold: float
    ask: float  # 0 if no labels are asked for, or if every row gets one anyway
    first_counted: int  # the first row whose arrival was counted


@kernel()
def count_arrivals(buffer: Any, decided: Pinned, books: Pinned, slots: Ints) -> None:
    pending, decisions, sums = buffer.state.pending, decided.state, books.state.tally.sums
    for slot in slots:
        sums[t.ARRIVED] += 1
        sums[t.NOVEL] += pending.novel[slot]
        sums[t.ALERTS] += decisions.alert[slot]
        sums[t.ASKED] += decisions.ask[slot]
        if decisions.n_classes[slot] and not np.isnan(decisions.choice[slot]):
            sums[t.ANSWERED] += 1
            sums[t.CONFIDENCE] += pending.answers[slot, int(decisions.choice[slot])]


@kernel()
def _weigh(decisions: Decisions, row: int, slot: int, habits: Floats, ask: float) -> float:
    """Weight a row by the inverse of its chance of a label, so that the metrics speak for all rows.

    A row that was asked for stands for those like it that were not, as far as those get no labels.
    """
    if decisions.labelled[slot] or not 0 < ask < 1:
        return 1.0
    passed = min(max(row - habits[NEWEST_ROW], 0), 10 / ask)  # A long gap is a pause, or the start.
    habits[NEWEST_ROW] = max(habits[NEWEST_ROW], row)
    for kind, count in enumerate((1.0 * decisions.ask[slot], 1.0 - decisions.ask[slot], passed)):
        habits[kind] = _KEEP * habits[kind] + count
    if not decisions.ask[slot]:
        return 1.0
    # The share of other rows that get labels. A burst of asks lowers the first estimate, and labels
    # that come out of order the second.
    asked, unasked = habits[ASKED_LABELS], habits[UNASKED_LABELS]
    labelled = max(
        unasked * ask / (asked * (1 - ask)), (unasked + 1) / max(habits[ROWS_PASSED] - asked + 1, 1)
    )
    return 1.0 if labelled > _NEARLY_ALL else 1 + (1 / decisions.chance[slot] - 1) * (1 - labelled)


@kernel()
def _key_last(decisions: Decisions, slot: int) -> float:
    return decisions.usual[slot] if np.isnan(decisions.key_last[slot]) else decisions.key_last[slot]


@kernel()
def _add_amount(
    books: Books, answers: Floats, decisions: Decisions, slot: int, truth: float, weight: float
) -> bool:
    """Add a row, and fill `books.losses`. Return whether its interval held the truth."""
    tally, sums = books.tally, books.tally.sums
    rules = decisions.last[slot], decisions.usual[slot], _key_last(decisions, slot), decisions.median[slot]
    for predictor, said in enumerate((*rules, decisions.choice[slot], decisions.baseline[slot])):
        books.losses[predictor, t.ERROR] = abs(truth - said)
        books.losses[predictor, t.SHARP] = (truth - said) * (truth - said)
    if np.isnan(tally.centre[0]):
        tally.centre[0] = truth
    sums[t.TRUTH] += weight * (truth - tally.centre[0])
    sums[t.TRUTH_SQUARE] += weight * (truth - tally.centre[0]) * (truth - tally.centre[0])
    if np.isfinite(answers[UPPER] - answers[LOWER]):
        sums[t.BOUNDED] += weight
        sums[t.WIDTH] += weight * (answers[UPPER] - answers[LOWER])
    return answers[LOWER] <= truth <= answers[UPPER] and np.isfinite(answers[UPPER] - answers[LOWER])


@kernel()
def _add_ranks(ranks: Floats, probabilities: Floats, labelling: Labelling, code: int, weight: float) -> None:
    for at in range(len(ranks)):
        ranked, own, rest = 1 if len(ranks) == 1 else at, 0.0, 0.0
        for number in range(len(probabilities)):
            if labelling.codes[number] == ranked:
                own = probabilities[number]
            else:
                rest += probabilities[number]
        # The first class mirrors the second, in a tie too.
        level = rank_bin(own, rest) if ranked else t.RANK_BINS - 1 - rank_bin(rest, own)
        ranks[at, int(code == ranked), level] += weight


@kernel()
def _add_class(
    books: Books,
    answers: Floats,
    decisions: Decisions,
    slot: int,
    code: int,
    labelling: Labelling,
    weight: float,
) -> bool:
    """Add a row of the targets' class `code`, and fill `books.losses`. Return whether the class was new."""
    tally, losses, codes, number = books.tally, books.losses, labelling.codes, labelling.numbers[code]
    choice, known = int(decisions.choice[slot]), 0 <= number < decisions.n_classes[slot]
    for rule, said in enumerate((decisions.last[slot], decisions.usual[slot], _key_last(decisions, slot))):
        losses[rule, t.ERROR] = said != number
        if said == number:
            tally.calls[rule, t.HITS, code] += weight
        elif known:
            tally.calls[rule, t.FALSE_CALLS, codes[int(said)]] += weight
            tally.calls[rule, t.MISSES, code] += weight
    losses[t.MODEL, t.ERROR] = choice != number
    losses[t.MODEL, t.SHARP] = -np.log(max(answers[number] if known else 0.0, LEAST_PROBABILITY))
    tally.confusion[code, codes[choice]] += weight
    level = min(int(answers[choice] * t.CALIBRATION_BINS), t.CALIBRATION_BINS - 1)
    tally.calibration[level, 0] += weight
    tally.calibration[level, 1] += weight * answers[choice]
    tally.calibration[level, 2] += weight * (choice == number)
    _add_ranks(tally.ranks, answers[: decisions.n_classes[slot]], labelling, code, weight)
    return not known


@kernel()
def _is_positive(decisions: Decisions, slot: int, code: int, labelling: Labelling) -> bool:
    if labelling.named:
        return code == labelling.positive
    if decisions.positive[slot] >= 0:
        return labelling.numbers[code] == decisions.positive[slot]
    return labelling.numbers[code] != decisions.usual[slot]


@kernel()
def _add_alert(sums: Floats, decisions: Decisions, slot: int, positive: bool, weight: float) -> None:
    alert, value = decisions.alert[slot], decisions.value[slot] if decisions.value[slot] > 0 else 0.0
    sums[t.ALERTS_SCORED] += weight * alert
    if positive:
        sums[t.POSITIVES] += weight
        sums[t.VALUE] += weight * value
        sums[t.CAUGHT] += weight * alert
        sums[t.VALUE_CAUGHT] += weight * alert * value


@kernel()
def _add_baseline(
    books: Books,
    decisions: Decisions,
    slot: int,
    code: int,
    labelling: Labelling,
    spellings: Floats,
    weight: float,
) -> bool:
    """Score a baseline column's label, or its probability of the positive class. Tell if it was either."""
    said, usual, n_known = decisions.baseline[slot], int(decisions.usual[slot]), decisions.n_classes[slot]
    number, positive = labelling.numbers[code], _is_positive(decisions, slot, code, labelling)
    named = code if spellings[code] == said else -1
    for known in labelling.codes[:n_known]:
        if spellings[known] == said:
            named = known
    is_label = named >= 0 or not 0 <= said <= 1
    if is_label and named < 0 and n_known > 1:  # Until then it is likely to be the second class.
        books.tally.sums[t.UNREADABLE] += weight
        books.tally.sums[t.OVER_ONE] += weight * (1 < said < _LEAST_HASH)
        return False
    if is_label:
        risk = 1.0 if named >= 0 and _is_positive(decisions, slot, named, labelling) else 0.0
        right = named == code
    else:
        risk = said
        if n_known == 2 and not labelling.named and decisions.positive[slot] < 0:
            # Nothing names the class of which it is the probability, so take the one that has fitted.
            risk = said if (books.habits[LEAN] >= 0) == (usual == 0) else 1 - said
            books.habits[LEAN] += weight * (said - 0.5) * (1 if number == 1 else -1)
        right = (
            positive if risk >= labelling.threshold else not positive and (n_known <= 2 or number == usual)
        )
        books.tally.sums[t.FRACTIONS] += weight * (0 < said < 1)
    books.losses[t.BASELINE, t.ERROR] = not right
    books.losses[t.BASELINE, t.SHARP] = -np.log(max(risk if positive else 1 - risk, LEAST_PROBABILITY))
    for side, given in enumerate((np.float64(risk), np.float64(decisions.risk[slot]))):
        books.tally.compared_ranks[side, int(positive), rank_bin(given, 1 - given)] += weight
    return True


@kernel()
def _add_losses(books: Books, window: int, covered: bool, compared: bool, new: bool, weight: float) -> None:
    """Add `books.losses` to the tally, and to a window of the history."""
    tally, history, losses = books.tally, books.history, books.losses
    for kind, counts in enumerate((True, covered, compared, new)):
        tally.sums[kind] += weight * counts
        history.weights[window, kind] += weight * counts
    for predictor in range(t.N_PREDICTORS if compared else t.BASELINE):
        for kind in (t.ERROR, t.SHARP):
            loss = weight * losses[t.MODEL if predictor == t.BESIDE else predictor, kind]
            tally.losses[predictor, kind] += loss
            history.losses[window, predictor, kind] += loss


@kernel()
def score(
    buffer: Any,
    decided: Pinned,
    pinned: Pinned,
    labelling: Labelling,
    spellings: Floats | None,
    labels: tuple[Ints, Ints, Floats],
    sign: int,
    baseline_errors: Floats,
) -> None:
    """Add the answers given to some rows, or with a `sign` of -1 take them back.

    `labels` holds their numbers, their slots and their truths. It fills their `baseline_errors`.
    `spellings` has each class as a baseline column would give it. None compiles that part away.
    """
    answers, decisions, books = buffer.state.pending.answers, decided.state, pinned.state
    sums, history, (rows, slots, truths) = books.tally.sums, books.history, labels
    for at in range(len(rows)):
        slot, truth = slots[at], truths[at]
        if np.isnan(truth):
            continue
        weight = _weigh(decisions, rows[at], slot, books.habits, labelling.ask) if sign > 0 else -1.0
        if np.isnan(decisions.choice[slot]) or np.isnan(decisions.last[slot]):
            sums[t.UNANSWERED] += sign
            continue
        sums[t.SCORED] += sign
        sums[t.WEIGHT_SQUARE] += sign * weight * weight
        sums[t.KEYED] += weight * (not np.isnan(decisions.key_last[slot]))
        place, covered, new = max(rows[at] - history.span[0], 0), False, False
        compared = not np.isnan(decisions.baseline[slot])
        if len(history.samples):
            covered = _add_amount(books, answers[slot], decisions, slot, truth, weight)
            sample, offset = divmod(place, history.span[1] // SAMPLES_A_WINDOW)
            # Each row has the same chance to stay, so that the sample cannot keep step with a cycle.
            if np.isnan(history.samples[sample, 0]) or mix(place, 0) % (offset + 1) == 0:
                history.samples[sample, 0], history.samples[sample, 1] = truth, decisions.choice[slot]
        else:
            code, compared = int(truth), compared and spellings is not None
            new = _add_class(books, answers[slot], decisions, slot, code, labelling, weight)
            _add_alert(sums, decisions, slot, _is_positive(decisions, slot, code, labelling), weight)
            if spellings is not None and compared:
                compared = _add_baseline(books, decisions, slot, code, labelling, spellings, weight)
            if decisions.tested[slot] and rows[at] >= labelling.first_counted:
                sums[t.SETTLED] += sign
                sums[t.SETTLED_CONFIDENCE] += sign * answers[slot, int(decisions.choice[slot])]
        _add_losses(books, place // history.span[1], covered, compared, new, weight)
        if compared and len(baseline_errors):
            baseline_errors[at] = books.losses[t.BASELINE, t.ERROR]
