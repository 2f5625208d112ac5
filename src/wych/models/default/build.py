"""Build the experts from the stored rows. The same rows and recipe give the same experts."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from wych.columns.layout import Layout
from wych.kernels.jit import Floats, Ints, Singles
from wych.kernels.lanes import LANES, padded
from wych.kernels.state import grown
from wych.models.default.context import Trends, choose_trends, show_all_trends
from wych.models.default.encoder import Encoder, column_features, encode_all, fit_encoder, robust_scales
from wych.models.default.experts.elm import Elm, fit_elm
from wych.models.default.experts.forest import Forest, grow_grove, join_groves
from wych.models.default.experts.growth import Growth
from wych.models.default.experts.linear import Linear, blank_table, fit_linear, fit_steps
from wych.models.default.experts.metric import Metric, blank_points, embed_rows, fit_metric
from wych.models.default.experts.neighbours import Neighbours, make_neighbours
from wych.models.default.experts.sheet import Targets
from wych.models.default.presets import Preset
from wych.models.default.sampling import chances, draw, latest_break, recency
from wych.models.default.store import Store

CENTRE, UNIT, LOWEST, HIGHEST, MEAN_WEIGHT = range(5)
HEAVIEST = 100.0  # times the mean weight

_SAMPLE = 768
_KEEP_RECENT = 0.02
_KEEP_LINEAR = 0.4
_KEEP_ELM = 0.2
_MIN_SPLIT = 3.0
_NOISE_SPLIT = 20.0
_TRIES = 3.0
_MOST_TRIES = 8.0
_LIVE_ENERGY = 0.1
_BOOSTER_LINES = 1 << 13


class Recipe(NamedTuple):
    """All that a build depends on, besides the rows. It is saved in place of the experts."""

    preset: Preset
    seed: int
    n_rows: int
    capacity: int  # rows that the store may reach before the next build
    n_old: int  # of them, those at the start that were sampled from the past
    n_classes: int  # 0 for amounts
    n_features: int
    followed: list[int]  # the features whose trends are measured
    ordered: bool  # False for a shuffled table


class Experts(NamedTuple):
    frame: Floats  # how amounts and weights are scaled
    targets: Targets
    encoder: Encoder
    trends: Trends
    forest: Forest
    metric: Metric
    neighbours: Neighbours
    elm: Elm
    linear: Singles
    trend_linear: Singles
    live_linear: Linear
    booster: Singles
    priors: Singles  # (n_classes at the build,) logarithms of their shares
    gains: Floats  # (n_features,) how much the forest owes to each


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def _run(tasks: Iterable[Callable[[], Any]], pool: ThreadPoolExecutor | None) -> list[Any]:
    return list((pool.map if pool else map)(lambda task: task(), tasks))


def _fit_frame(rows: Store, amounts: bool) -> Floats:
    mean_weight = (rows.weights / len(rows.weights)).sum()
    if not amounts:
        return np.array([0, 1, 0, np.inf, mean_weight])
    with np.errstate(over="ignore"):
        (centre,), (unit,) = robust_scales(rows.targets[None])
        unit = unit if np.isfinite(unit) else 0.0
        low, high = np.quantile(rows.targets, [0.005, 0.995], method="nearest")
        low, high = np.clip((np.array([low, high]) - centre) / (unit or 1), -1e3, 1e3)
    return np.array([centre, unit, 2 * low - high - 1, 2 * high - low + 1, mean_weight])


def _scaled_targets(rows: Store, frame: Floats) -> Targets:
    with np.errstate(over="ignore"):
        values = np.clip(
            (rows.targets - frame[CENTRE]) / (frame[UNIT] or np.inf), frame[LOWEST], frame[HIGHEST]
        )
    weights = np.clip(rows.weights / frame[MEAN_WEIGHT], 1e-6, HEAVIEST)
    return Targets(values.astype(np.float32), weights.astype(np.float32))


def _tree_orders(rows: Store, recipe: Recipe, width: int, row_chances: Singles, seed: int) -> list[Any]:
    # Noisy labels call for larger leaves, which are also quicker to grow.
    noise = float(np.minimum(rows.surprises, 1 - rows.surprises)[-2048:].mean()) * min(
        recipe.n_rows / 2048, 1
    )
    min_split = int(_MIN_SPLIT + _NOISE_SPLIT * noise)
    tries = int(min(max(_TRIES, width // LANES), _MOST_TRIES))
    growth = Growth(seed, width // LANES, tries, min_split, recipe.n_classes == 0)
    return [(growth._replace(seed=seed + 16 * tree), row_chances) for tree in range(recipe.preset.trees // 2)]


def build(store: Store, layout: Layout, recipe: Recipe, pool: ThreadPoolExecutor | None) -> Experts:
    """Build on the first rows of `store`, with room for all of it."""
    with _blas().limit(limits=1):  # More threads would be slower here, and round differently.
        return _build(store, layout, recipe, pool)


def _build(store: Store, layout: Layout, recipe: Recipe, pool: ThreadPoolExecutor | None) -> Experts:
    preset, n_rows, n_classes = recipe.preset, recipe.n_rows, recipe.n_classes
    rows = Store(*(array[:n_rows] for array in store))
    rng = np.random.default_rng([recipe.seed, rows.numbers[-1]])
    frame = _fit_frame(rows, n_classes == 0)
    targets = _scaled_targets(rows, frame)
    encoder = fit_encoder(rows.values, targets.values, layout[: recipe.n_features], rng)
    features = column_features(encoder)
    plain = padded(len(features) + 1)

    followed = np.full(LANES, -1)
    for lane, feature in enumerate(recipe.followed):
        followed[lane] = np.r_[np.flatnonzero(encoder.numbers == feature), -1][0]
    newest = slice(-_SAMPLE, None)
    trends = choose_trends(followed, rows.trends[newest], encode_all(encoder, rows.values[newest]))
    Z = encode_all(encoder, rows.values, padded(len(trends.shown)) if len(trends.shown) else 0)
    show_all_trends(trends, rows.trends, Z, plain)
    width = Z.shape[1]
    relevance = recency(n_rows, recipe.n_old) if recipe.ordered else np.ones(n_rows)
    start = latest_break(rows.surprises[recipe.n_old :]) if recipe.ordered else 0
    n_outdated = start and start + recipe.n_old
    seeds = rng.integers(1 << 40, size=2).tolist()
    tasks: list[Callable[[], Any]] = []
    for size, seed, kept in zip((width, plain), seeds, (_KEEP_RECENT, 1), strict=True):
        row_chances = chances(relevance, preset.tree_rows, n_outdated, kept)
        tasks.append(
            partial(grow_grove, Z, targets, n_classes, _tree_orders(rows, recipe, size, row_chances, seed))
        )
    linear_relevance = relevance * targets.weights
    linear_relevance[:n_outdated] *= _KEEP_LINEAR
    order = draw(linear_relevance, fit_steps(n_rows, preset.linear_effort), rng)
    tasks += [partial(fit_linear, Z, targets, n_classes, size, order) for size in sorted({plain, width})]
    trend_grove, plain_grove, *linears = _run(tasks, pool)

    gains = plain_grove.gains[: len(features)] + trend_grove.gains[: len(features)]
    sample = Z[draw(relevance, min(n_rows, _SAMPLE), rng), : len(features) + 1]
    slopes = linears[0].weights[:, : len(features) + 1]
    metric = fit_metric(sample, np.r_[gains, 0], slopes, preset.point_dims, rng)
    points = blank_points(recipe.capacity, metric)
    embed_rows(metric, Z, points)

    elm_rows = np.flatnonzero(rng.random(n_rows) < chances(relevance, preset.elm_rows, n_outdated, _KEEP_ELM))
    n_nodes = min(preset.elm_nodes, len(elm_rows) // LANES * LANES)
    hardness = rng.exponential(size=len(elm_rows)) / (rows.surprises[elm_rows] + _EASY_CENTRE)
    elm = fit_elm(points, targets, n_classes, elm_rows, elm_rows[np.argsort(hardness)[:n_nodes]])

    forest = join_groves(plain_grove, trend_grove, width > plain or start > 0)
    counts = (
        np.bincount(targets.values.astype(np.int64), relevance * targets.weights, n_classes)
        if n_classes
        else np.ones(1)
    )
    capacity = (recipe.capacity,)
    return Experts(
        frame=frame,
        targets=Targets(*(grown(array, capacity) for array in targets)),
        encoder=encoder,
        trends=trends,
        forest=forest,
        metric=metric,
        neighbours=make_neighbours(points, recipe.n_old, preset.neighbour_rows),
        elm=elm,
        linear=linears[0].weights,
        trend_linear=linears[-1].weights,
        live_linear=Linear(linears[-1].weights.copy(), linears[-1].energy * np.float32(_LIVE_ENERGY)),
        booster=blank_table(
            min(1 << len(forest.nodes.child).bit_length(), _BOOSTER_LINES), max(n_classes, 1)
        ),
        priors=np.log(counts / counts.sum() + 1e-3).astype(np.float32),
        gains=np.bincount(features, gains, recipe.n_features).astype(np.float64),
    )


_EASY_CENTRE = 0.2
