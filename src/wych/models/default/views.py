"""The experts' side of a row: gather every view of it on a sheet."""

import numpy as np

from wych.core.buffer import OLDEST
from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.simd import LANES, copy, splat, store
from wych.models.default.candidates import VERDICT_WIDTH
from wych.models.default.context import measure_trends, show_trends
from wych.models.default.encoder import encode, rare_categories
from wych.models.default.experts import sheet as v
from wych.models.default.experts.elm import activate
from wych.models.default.experts.forest import descend, forest_median, forest_votes
from wych.models.default.experts.linear import linear_scores, softmax, table_scores
from wych.models.default.experts.metric import Pairs, distance, embed
from wych.models.default.experts.neighbours import neighbour_votes
from wych.models.default.experts.sheet import MASS, N_VIEWS, SUM
from wych.models.default.mixer import UNORDERED, age_range
from wych.models.default.state import (
    AGES,
    BOOSTED,
    FROZEN,
    JUMP,
    LIVE,
    N_CLASSES,
    N_KEYS,
    N_STORED,
    SPARE,
    Mixture,
    Tray,
)

_LOGIT_REACH = 8.0
_CLEAR_FROM = 256  # stored rows
_CLEAR_SHARE = 0.99


@kernel(inline=False)
def locate(pinned: Pinned[Mixture], row: Floats, deviations: Singles, levels: Singles) -> None:
    """Do the work that answering a row and learning from it share.

    Its `deviations` from recent rows are measured against `levels`, or taken as given if that is empty.
    """
    experts, desk, clock = pinned.state.experts, pinned.state.desk, pinned.state.clock
    n_outputs = max(clock[N_CLASSES], 1)
    encode(experts.encoder, row, desk.z)
    if len(levels):
        measure_trends(
            experts.trends, levels, desk.z, experts.encoder.absent[: experts.encoder.absent[-1]], deviations
        )
    show_trends(experts.trends, deviations, desk.z[experts.linear.shape[1] :])
    descend(experts.forest, desk.z)
    embed(experts.metric, desk.z)
    linear_scores(experts.live_linear.weights, desk.z, n_outputs, desk.scores[LIVE])
    table_scores(experts.booster, experts.forest.visited, n_outputs, desk.scores[BOOSTED])
    for output in range(n_outputs):
        desk.scores[BOOSTED, output] += desk.scores[LIVE, output]
        desk.scores[FROZEN, output] = 0
    linear_scores(experts.linear, desk.z, len(experts.linear), desk.scores[FROZEN])
    clock[N_KEYS] = rare_categories(experts.encoder, row, desk.keys)


@kernel()
def _write_scores(sheet: Singles, view: int, scores: Singles, n_outputs: int, amounts: bool) -> None:
    top = scores[0]
    if amounts:
        sheet[SUM, view], sheet[MASS, view] = top, 1
        return
    for output in range(n_outputs):
        top = max(top, scores[output])
    for output in range(n_outputs):
        sheet[output, view] = max(scores[output] - top, np.float32(-_LOGIT_REACH))


@kernel()
def _agree_if_clear(views: Singles) -> bool:
    """Where all trees agree with the last label, whose `views` these are, so would the costly experts."""
    if not min(views[v.FOREST], views[v.RECENT_FOREST]) > _CLEAR_SHARE:
        return False
    for view in (v.FAR, v.FAR_BROAD, v.ALL, v.ELM, v.FAR_GAP, v.ALL_GAP, v.MIDDLE_GAP):
        views[view] = 1
    views[v.MIDDLE] = views[v.NEAR] = 0.3
    return True


@kernel()
def _speak_for_newcomers(sheet: Singles, n_built: int, n_classes: int) -> None:
    """The built experts know nothing of classes that came since, so the neighbours stand in."""
    share = np.float32(0)
    for line in range(n_built, n_classes):
        share += sheet[line, v.ALL]
    share = min(share, np.float32(1))
    for line in range(n_classes):
        views, new = sheet[line], line >= n_built
        for view in (v.FOREST, v.FOREST_SHARE, v.RECENT_FOREST, v.LINEAR, v.FAR, v.FAR_BROAD):
            views[view] = views[v.ALL] if new else views[view] * (1 - share)
        views[v.FAR_GAP] += (views[v.ALL_GAP] - views[v.FAR_GAP]) * share
        views[v.ELM] = views[v.ALL] - 1 if new else views[v.ELM] * (1 - share) - share
        views[v.TREND_LINEAR] = 3 * (views[v.ALL] - 1) if new else views[v.TREND_LINEAR] * (1 - share)
        views[v.PRIOR] = -3 if new else views[v.PRIOR]


@kernel(inline=False)
def consult(
    pinned: Pinned[Mixture],
    row: Floats,
    levels: Singles,
    previous: Pairs,
    age: int,
    note: Singles,
    tray: Tray,
    at: int,
) -> None:
    """Put a row on the tray, and begin its note. `levels` and `previous` are those of its context."""
    model = pinned.state
    experts, desk, clock, sheet = model.experts, model.desk, model.clock, tray.sheets[at]
    n_classes, n_stored = clock[N_CLASSES], clock[N_STORED]
    point, spare = experts.metric.point, desk.scores[SPARE]
    amounts, n_lines, n_outputs, n_built = n_classes == 0, n_classes or 2, n_classes or 1, len(experts.priors)

    locate(pinned, row, note[VERDICT_WIDTH:], levels)
    for line in range(n_lines):
        for first in range(0, N_VIEWS, LANES):
            store(sheet, (line, first), splat(0.0))
    note[AGES] = ages = UNORDERED if age >= OLDEST else age_range(age)
    note[JUMP] = distance(point, previous)
    sheet[0, v.LAST_IF_CLOSE] = distance(point, desk.labelled_point)  # The mixer makes a view of it.

    forest_votes(experts.forest, n_stored, sheet, n_lines, amounts)
    may_skip = ages < UNORDERED and n_classes == n_built and n_stored >= _CLEAR_FROM
    tray.unsearched[at] = not (may_skip and _agree_if_clear(sheet[int(experts.targets.values[n_stored - 1])]))
    copy(point, tray.points[at])

    _write_scores(sheet, v.LIVE_LINEAR, desk.scores[LIVE], n_outputs, amounts)
    _write_scores(sheet, v.BOOSTER, desk.scores[BOOSTED], n_outputs, amounts)
    has_trends = len(experts.trends.shown) > 0
    if has_trends:
        linear_scores(experts.trend_linear, desk.z, n_built, spare)
    _write_scores(sheet, v.TREND_LINEAR, spare if has_trends else desk.scores[FROZEN], n_built, amounts)
    if clock[N_KEYS]:
        table_scores(model.categories.weights, desk.keys[: clock[N_KEYS]], n_outputs, spare)
        for output in range(n_outputs):
            sheet[output, v.CATEGORIES] = spare[output]
    if amounts:
        _write_scores(sheet, v.LINEAR, desk.scores[FROZEN], 1, amounts)
        sheet[SUM, v.FOREST_SHARE], sheet[MASS, v.FOREST_SHARE] = forest_median(experts.forest), 1
        return

    softmax(desk.scores[FROZEN], n_built, spare)
    for line in range(n_built):
        sheet[line, v.LINEAR], sheet[line, v.PRIOR] = spare[line], experts.priors[line]
        sheet[line, v.FOREST_SHARE] = sheet[line, v.FOREST]


@kernel()
def search(pinned: Pinned[Mixture], n_classes: int, n_stored: int, ages: int, tray: Tray, at: int) -> None:
    """Finish a sheet with the costly experts. They read only rows that were stored before it was begun."""
    experts, spare = pinned.state.experts, pinned.state.pad.shares
    sheet, point = tray.sheets[at], tray.points[at]
    n_built, amounts = len(experts.priors), n_classes == 0
    if tray.unsearched[at]:
        tray.unsearched[at] = False
        neighbour_votes(
            experts.neighbours, point, n_stored, ages >= UNORDERED - 1, experts.targets, sheet, amounts
        )
        if len(experts.elm.weights):
            activate(experts.elm.centres, point, experts.elm.hidden)
            linear_scores(experts.elm.weights, experts.elm.hidden, n_built, spare)
            _write_scores(sheet, v.ELM, spare, n_built, amounts)
        if n_classes > n_built:
            _speak_for_newcomers(sheet, n_built, n_classes)
