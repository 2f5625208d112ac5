"""What one set of experts hands to the next."""

import numpy as np

from wych.columns.layout import Layout
from wych.kernels.lanes import LANES
from wych.models.default.build import CENTRE, UNIT, Experts
from wych.models.default.encoder import squash, unsquash
from wych.models.default.experts.sheet import FOREST, LINEAR, MASS, SUM
from wych.models.default.priors import SETTLED
from wych.models.default.sampling import latest_break
from wych.models.default.state import N_CLASSES, N_STORED, Mixture

_FOLLOW_FROM = 24  # stored rows
_FEWEST_VALUES = 5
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
    """How many stored rows precede a change that turned the labels round, or made the amounts leap."""
    n_stored = int(model.clock[N_STORED])
    start = latest_break(model.store.surprises[:n_stored])
    if not 0 < start <= n_stored - _FEWEST_SINCE:
        return 0
    if model.clock[N_CLASSES]:
        return start if (model.mixer.weights[SETTLED, [FOREST, LINEAR]] < 0).all() else 0
    parts = np.split(model.store.targets[:n_stored], [start])
    before, after = (np.quantile(part, [0.1, 0.9], method="nearest") / 4 for part in parts)
    gap = max(after[0] - before[1], before[0] - after[1])
    return start if gap > max(np.ptp(before), np.ptp(after)) else 0


@np.errstate(all="ignore")
def convert_units(model: Mixture, before: Experts) -> None:
    """Restate what outlives a rebuild in the new experts' scales. What will not convert starts afresh."""
    after, contexts = model.experts, (model.seen, model.asked.context)
    both = (before.trends.columns >= 0) & (after.trends.columns >= 0)
    old, new = before.trends.columns[both], after.trends.columns[both]
    stretch = after.encoder.inverse_scales[new] / before.encoder.inverse_scales[old]
    shift = (before.encoder.centres[old] - after.encoder.centres[new]) * after.encoder.inverse_scales[new]
    for context in contexts:
        levels = squash(unsquash(context.levels[:, both].astype(np.float64)) * stretch + shift)
        context.levels[:] = 0
        context.levels[:, both] = np.where(np.abs(levels) < 40, levels, 0)
    if not model.clock[N_CLASSES]:
        ratios = (
            np.array([before.frame[UNIT], before.frame[CENTRE] - after.frame[CENTRE]]) / after.frame[UNIT]
        )
        ratio, offset = ratios if (np.abs(ratios) < 1e4).all() else (0, 0)
        for sheet in (model.history.labels, *(context.echo for context in contexts)):
            sheet[SUM] = np.clip(sheet[SUM] * ratio + sheet[MASS] * offset, -1e5, 1e5)
        model.categories.weights[:] = np.clip(model.categories.weights * ratio, -1e3, 1e3)
