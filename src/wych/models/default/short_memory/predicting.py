"""Have every base learner answer a row."""

import numpy as np

from wych.core.buffer import OLDEST
from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.losses import softmax
from wych.kernels.pinned import Pinned
from wych.kernels.simd import LANES, splat, store
from wych.kernels.trees import descend
from wych.models.default.short_memory import meta_features as v
from wych.models.default.short_memory.candidates import PREDICTION_WIDTH
from wych.models.default.short_memory.context import measure_trends, show_trends
from wych.models.default.short_memory.learners.elm import activate
from wych.models.default.short_memory.learners.forest import forest_median, forest_votes
from wych.models.default.short_memory.learners.linear import linear_scores, table_scores
from wych.models.default.short_memory.learners.metric import Pairs, distance, embed
from wych.models.default.short_memory.learners.neighbours import neighbour_votes
from wych.models.default.short_memory.meta_features import MASS, N_META, SUM
from wych.models.default.short_memory.preprocessing import encode, rare_categories
from wych.models.default.short_memory.stacker import UNORDERED, age_range
from wych.models.default.short_memory.state import (
    AGES,
    BOOSTED,
    FROZEN,
    JUMP,
    LABELLED_JUMP,
    LIVE,
    N_CLASSES,
    N_KEYS,
    N_STORED,
    SPARE,
    State,
)

_LOGIT_REACH = 8.0
_CLEAR_FROM = 256  # stored rows
_CLEAR_SHARE = 0.88


@kernel(inline=False)
def locate(pinned: Pinned[State], row: Floats, deviations: Singles, levels: Singles) -> None:
    """Do the work that answering a row and learning from it share.

    Its `deviations` from recent rows are measured against `levels`, or taken as given if that is empty.
    """
    learners, work, counters = pinned.state.learners, pinned.state.work, pinned.state.counters
    n_outputs = max(counters[N_CLASSES], 1)
    encode(learners.encoder, row, work.z)
    if len(levels):
        measure_trends(
            learners.trends,
            levels,
            work.z,
            learners.encoder.absent[: learners.encoder.absent[-1]],
            deviations,
        )
    show_trends(learners.trends, deviations, work.z[learners.linear.shape[1] :])
    descend(learners.forest.nodes, learners.forest.roots, work.z, learners.forest.visited)
    embed(learners.metric, work.z)
    linear_scores(learners.live_linear.weights, work.z, n_outputs, work.scores[LIVE])
    table_scores(learners.booster, learners.forest.visited, n_outputs, work.scores[BOOSTED])
    for output in range(n_outputs):
        work.scores[BOOSTED, output] += work.scores[LIVE, output]
        work.scores[FROZEN, output] = 0
    linear_scores(learners.linear, work.z, len(learners.linear), work.scores[FROZEN])
    counters[N_KEYS] = rare_categories(learners.encoder, row, work.keys)


@kernel()
def _write_scores(meta: Singles, column: int, scores: Singles, n_outputs: int, amounts: bool) -> None:
    top = scores[0]
    if amounts:
        meta[SUM, column], meta[MASS, column] = top, 1
        return
    for output in range(n_outputs):
        top = max(top, scores[output])
    for output in range(n_outputs):
        meta[output, column] = max(scores[output] - top, np.float32(-_LOGIT_REACH))


@kernel()
def _agree_if_clear(said: Singles) -> bool:
    """Where all trees agree with the last label, whose `said` these are, so would the costly learners."""
    if not min(said[v.FOREST], said[v.RECENT_FOREST]) > _CLEAR_SHARE:
        return False
    for column in (v.FAR, v.FAR_BROAD, v.ALL, v.ELM, v.FAR_GAP, v.ALL_GAP, v.MIDDLE_GAP):
        said[column] = 1
    said[v.MIDDLE] = said[v.NEAR] = 0.3
    return True


@kernel()
def _speak_for_newcomers(meta: Singles, n_built: int, n_classes: int) -> None:
    """The built learners know nothing of classes that came since, so the neighbours stand in."""
    share = np.float32(0)
    for line in range(n_built, n_classes):
        share += meta[line, v.ALL]
    share = min(share, np.float32(1))
    for line in range(n_classes):
        said, new = meta[line], line >= n_built
        for column in (v.FOREST, v.FOREST_SHARE, v.RECENT_FOREST, v.LINEAR, v.FAR, v.FAR_BROAD):
            said[column] = said[v.ALL] if new else said[column] * (1 - share)
        said[v.FAR_GAP] += (said[v.ALL_GAP] - said[v.FAR_GAP]) * share
        said[v.ELM] = said[v.ALL] - 1 if new else said[v.ELM] * (1 - share) - share
        said[v.TREND_LINEAR] = 3 * (said[v.ALL] - 1) if new else said[v.TREND_LINEAR] * (1 - share)
        said[v.PRIOR] = -3 if new else said[v.PRIOR]


@kernel(inline=False)
def predict(
    pinned: Pinned[State],
    row: Floats,
    levels: Singles,
    previous: Pairs,
    age: int,
    cache: Singles,
) -> None:
    """Fill the workspace with a row's meta-features, and begin its cache.

    `levels` and `previous` are those of its context.
    """
    model = pinned.state
    learners, work, counters, meta = model.learners, model.work, model.counters, model.work.meta
    n_classes, n_stored = counters[N_CLASSES], counters[N_STORED]
    point, spare = learners.metric.point, work.scores[SPARE]
    amounts, n_lines, n_outputs, n_built = (
        n_classes == 0,
        n_classes or 2,
        n_classes or 1,
        len(learners.priors),
    )

    locate(pinned, row, cache[PREDICTION_WIDTH:], levels)
    for line in range(n_lines):
        for first in range(0, N_META, LANES):
            store(meta, (line, first), splat(0.0))
    cache[AGES] = ages = UNORDERED if age >= OLDEST else age_range(age)
    cache[JUMP] = distance(point, previous)
    cache[LABELLED_JUMP] = distance(point, work.labelled_point)

    forest_votes(learners.forest, n_stored, meta, n_lines, amounts)
    may_skip = ages < UNORDERED and n_classes == n_built and n_stored >= _CLEAR_FROM
    is_clear = may_skip and _agree_if_clear(meta[int(learners.targets.values[n_stored - 1])])

    _write_scores(meta, v.LIVE_LINEAR, work.scores[LIVE], n_outputs, amounts)
    _write_scores(meta, v.BOOSTER, work.scores[BOOSTED], n_outputs, amounts)
    has_trends = len(learners.trends.shown) > 0
    if has_trends:
        linear_scores(learners.trend_linear, work.z, n_built, spare)
    _write_scores(meta, v.TREND_LINEAR, spare if has_trends else work.scores[FROZEN], n_built, amounts)
    if counters[N_KEYS]:
        table_scores(model.categories.weights, work.keys[: counters[N_KEYS]], n_outputs, spare)
        for output in range(n_outputs):
            meta[output, v.CATEGORIES] = spare[output]
    if amounts:
        _write_scores(meta, v.LINEAR, work.scores[FROZEN], 1, amounts)
        meta[SUM, v.FOREST_SHARE], meta[MASS, v.FOREST_SHARE] = forest_median(learners.forest), 1
    else:
        softmax(work.scores[FROZEN], n_built, spare)
        for line in range(n_built):
            meta[line, v.LINEAR], meta[line, v.PRIOR] = spare[line], learners.priors[line]
            meta[line, v.FOREST_SHARE] = meta[line, v.FOREST]
    if is_clear:
        return

    neighbour_votes(
        learners.neighbours, point, n_stored, ages >= UNORDERED - 1, learners.targets, meta, amounts
    )
    if len(learners.elm.weights):
        activate(learners.elm.centres, point, learners.elm.hidden)
        linear_scores(learners.elm.weights, learners.elm.hidden, n_built, spare)
        _write_scores(meta, v.ELM, spare, n_built, amounts)
    if n_classes > n_built:
        _speak_for_newcomers(meta, n_built, n_classes)
