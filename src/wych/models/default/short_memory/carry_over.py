"""What one set of learners hands to the next."""

import numpy as np

from wych.core.layout import Layout
from wych.kernels.jit import Floats, Ints, Singles
from wych.kernels.scales import squash, unsquash
from wych.kernels.simd import LANES
from wych.models.default.short_memory.meta_features import MASS, SUM
from wych.models.default.short_memory.refit import BaseLearners
from wych.models.default.short_memory.replay_buffer import take
from wych.models.default.short_memory.sampling import latest_break
from wych.models.default.short_memory.state import N_CLASSES, N_STORED, State
from wych.models.default.short_memory.target_scaler import CENTRE, UNIT

_FOLLOW_FROM = 24  # stored rows
_FEWEST_VALUES = 5
_FEWEST_OF_A_CLASS = 3
_KNOWN = 0.5
_TURNED = 0.7
_FEWEST_SINCE = 128  # rows since a break


def follow_more(model: State, layout: Layout, followed: list[int]) -> list[int]:
    """Free lanes of trends go, for good, to the numbers that matter most among those with several values."""
    n_stored, numbers = model.counters[N_STORED], model.learners.encoder.numbers
    if n_stored < _FOLLOW_FROM or len(followed) == LANES:
        return followed
    newest = np.sort(model.replay.values[:n_stored][-128:, numbers], axis=0)
    numbers = numbers[(newest[1:] > newest[:-1]).sum(axis=0) + 1 >= _FEWEST_VALUES]
    ranked = numbers[np.argsort(-model.learners.gains[numbers], kind="stable")].tolist()
    measured = [feature for feature in ranked if not layout[feature].part]
    return list(dict.fromkeys(followed + measured))[:LANES]


def misleading_rows(model: State) -> int:
    """How many stored rows precede a change that turned the labels round, or made the amounts leap."""
    rows = take(model.replay, slice(model.counters[N_STORED]))
    start = latest_break(rows.losses)
    if not 0 < start <= len(rows.targets) - _FEWEST_SINCE:
        return 0
    if model.counters[N_CLASSES]:
        return start * _have_turned(rows.targets.astype(np.int64), rows.losses, start)
    before, after = (
        np.quantile(part, [0.1, 0.9], method="nearest") / 4 for part in np.split(rows.targets, [start])
    )
    gap = max(after[0] - before[1], before[0] - after[1])
    return start if gap > max(np.ptp(before), np.ptp(after)) else 0


def _have_turned(classes: Ints, losses: Singles, start: int) -> bool:
    """Whether most rows from `start` on are of classes that the learners knew, and now get wrong.

    One such class is not enough. It may only have come in a new form.
    """
    n_classes, sides = classes.max() + 1, (slice(start), slice(start, None))
    n_before, n_after = (np.bincount(classes[side], minlength=n_classes) for side in sides)
    before, after = (np.bincount(classes[side], losses[side], n_classes) for side in sides)
    turned = (before < _KNOWN * n_before) & (after > _TURNED * n_after) & (n_after >= _FEWEST_OF_A_CLASS)
    return bool(turned.sum() > 1 and n_after[turned].sum() > _TURNED * n_after.sum())


@np.errstate(all="ignore")
def convert_levels(model: State, before: BaseLearners) -> None:
    """Restate the trends' levels and the categories' weights in the new scales, or start them afresh."""
    after = model.learners
    both = (before.trends.columns >= 0) & (after.trends.columns >= 0)
    old, new = before.trends.columns[both], after.trends.columns[both]
    stretch = after.encoder.inverse_scales[new] / before.encoder.inverse_scales[old]
    shift = (before.encoder.centres[old] - after.encoder.centres[new]) * after.encoder.inverse_scales[new]
    for context in (model.seen, model.asked.context):
        levels = squash(unsquash(context.levels[:, both].astype(np.float64)) * stretch + shift)
        context.levels[:] = 0
        context.levels[:, both] = np.where(np.abs(levels) < 40, levels, 0)
    if not model.counters[N_CLASSES]:
        model.categories.weights[:] = np.clip(
            model.categories.weights * _rescaling(after, before)[0], -1e3, 1e3
        )


def convert_amounts(model: State, before: BaseLearners) -> None:
    """Do the same for the recent labels and answers."""
    ratio, offset = _rescaling(model.learners, before)
    for meta in (model.recent.labels, model.seen.answer_means, model.asked.context.answer_means):
        meta[SUM] = np.clip(meta[SUM] * ratio + meta[MASS] * offset, -1e5, 1e5)


@np.errstate(all="ignore")
def _rescaling(after: BaseLearners, before: BaseLearners) -> Floats:
    ratios = (
        np.array([before.scaler[UNIT], before.scaler[CENTRE] - after.scaler[CENTRE]]) / after.scaler[UNIT]
    )
    return ratios if (np.abs(ratios) < 1e4).all() else np.zeros(2)
