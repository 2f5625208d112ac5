"""What one set of experts hands to the next."""

import numpy as np

from wych.columns.layout import Layout
from wych.kernels.jit import Floats
from wych.kernels.lanes import LANES
from wych.models.default.build import CENTRE, UNIT, Experts
from wych.models.default.encoder import squash, unsquash
from wych.models.default.experts.sheet import FOREST, LINEAR, MASS, SUM
from wych.models.default.mixer import Mixer
from wych.models.default.priors import SETTLED
from wych.models.default.sampling import latest_break
from wych.models.default.state import N_CLASSES, N_STORED, Mixture

_FOLLOW_FROM = 24  # stored rows
_FEWEST_VALUES = 5
_WORSE_THAN_CHANCE = 0.5
_FEWEST_SINCE = 256  # rows since a break


def follow_more(model: Mixture, layout: Layout, followed: list[int]) -> list[int]:
    """Free lanes of trends go, for good, to the numbers that matter most among those with several values."""
    n_stored, numbers = model.clock[N_STORED], model.experts.encoder.numbers
    if n_stored < _FOLLOW_FROM or len(followed) == LANES:
        return followed
    newest = np.sort(model.store.values[:n_stored][-128:, numbers], axis=0)
    numbers = numbers[(newest[1:] > newest[:-1]).sum(axis=0) + 1 >= _FEWEST_VALUES]
    ranked = numbers[np.argsort(-model.experts.gains[numbers], kind="stable")].tolist()
    measured = [
        feature for feature in ranked if layout[feature].name == layout[feature].column
    ]  # Not clocks.
    return list(dict.fromkeys(followed + measured))[:LANES]


def misleading_rows(model: Mixture) -> int:
    """How many stored rows precede a leap in the amounts, or a change that may have turned the labels."""
    n_stored = int(model.clock[N_STORED])
    start = latest_break(model.store.surprises[:n_stored])
    if not 0 < start <= n_stored - _FEWEST_SINCE:
        return 0
    if model.clock[N_CLASSES]:
        return start if model.store.surprises[start:n_stored].mean() > _WORSE_THAN_CHANCE else 0
    parts = np.split(model.store.targets[:n_stored], [start])
    before, after = (np.quantile(part, [0.1, 0.9], method="nearest") / 4 for part in parts)
    gap = max(after[0] - before[1], before[0] - after[1])
    return start if gap > max(np.ptp(before), np.ptp(after)) else 0


def has_turned_round(mixer: Mixer) -> bool:
    """Whether the mixer has learned to say the opposite of the experts."""
    return bool((mixer.weights[SETTLED, [FOREST, LINEAR]] < 0).all())


@np.errstate(all="ignore")
def convert_levels(model: Mixture, before: Experts) -> None:
    """Restate the trends' levels and the categories' weights in the new scales, or start them afresh."""
    after = model.experts
    both = (before.trends.columns >= 0) & (after.trends.columns >= 0)
    old, new = before.trends.columns[both], after.trends.columns[both]
    stretch = after.encoder.inverse_scales[new] / before.encoder.inverse_scales[old]
    shift = (before.encoder.centres[old] - after.encoder.centres[new]) * after.encoder.inverse_scales[new]
    for context in (model.seen, model.asked.context):
        levels = squash(unsquash(context.levels[:, both].astype(np.float64)) * stretch + shift)
        context.levels[:] = 0
        context.levels[:, both] = np.where(np.abs(levels) < 40, levels, 0)
    if not model.clock[N_CLASSES]:
        model.categories.weights[:] = np.clip(
            model.categories.weights * _rescaling(after, before)[0], -1e3, 1e3
        )


def convert_amounts(model: Mixture, before: Experts) -> None:
    """Do the same for the recent labels and answers."""
    ratio, offset = _rescaling(model.experts, before)
    for sheet in (model.history.labels, model.seen.echo, model.asked.context.echo):
        sheet[SUM] = np.clip(sheet[SUM] * ratio + sheet[MASS] * offset, -1e5, 1e5)


@np.errstate(all="ignore")
def _rescaling(after: Experts, before: Experts) -> Floats:
    ratios = np.array([before.frame[UNIT], before.frame[CENTRE] - after.frame[CENTRE]]) / after.frame[UNIT]
    return ratios if (np.abs(ratios) < 1e4).all() else np.zeros(2)
