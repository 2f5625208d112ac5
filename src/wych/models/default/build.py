"""Build the experts from the stored rows. The same rows and recipe give the same experts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wych.columns.layout import Layout
from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.lanes import LANES, aligned, padded
from wych.kernels.state import grown
from wych.models.blas import one_blas_thread
from wych.models.default.context import Trends, choose_trends, show_all_trends
from wych.models.default.encoder import Encoder, column_features, encode_all, fit_encoder, robust_scales
from wych.models.default.experts.elm import Elm, fit_elm
from wych.models.default.experts.forest import Forest, Grove, grow_grove, join_groves
from wych.models.default.experts.growth import Growth
from wych.models.default.experts.linear import Linear, blank_table, fit_linear
from wych.models.default.experts.metric import Metric, blank_points, embed_rows, fit_metric
from wych.models.default.experts.neighbours import Neighbours, make_neighbours
from wych.models.default.experts.sheet import Targets
from wych.models.default.presets import Preset
from wych.models.default.sampling import chances, draw, latest_break, recency
from wych.models.default.store import Store, take

CENTRE, UNIT, LOWEST, HIGHEST, MEAN_WEIGHT = range(5)
HEAVIEST = 100.0  # times the mean weight

_SAMPLE = 512
_THREADS_FROM = 500  # rows
# Of the rows before the latest break, the share that each expert may still use.
_KEEP_RECENT = 0.02
_KEEP_LINEAR = 0.4
_KEEP_ELM = 0.2
# Noisy labels call for larger leaves and a stronger ridge.
_MIN_SPLIT = 3.0
_NOISE_SPLIT = 20.0
_RIDGE = 0.01
_NOISE_RIDGE = 2.0
_TRIES = 2.0
_MOST_TRIES = 8.0
_EPOCHS = 8.0
_EASY_CENTRE = 0.2
_LIVE_ENERGY = 0.1
_BOOSTER_LINES = 1 << 13


class Recipe(NamedTuple):
    """All that a build depends on, besides the rows. It is saved in place of the experts."""

    preset: Preset
    seed: int
    n_rows: int
    n_old: int  # of them, those at the start that were sampled from the past
    capacity: int  # rows that the store may reach before the next build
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
    booster: Singles  # weights on the forest's nodes, which correct the live linear expert
    priors: Singles  # (n_classes at the build,) logarithms of their shares
    gains: Floats  # (n_features,) how much the forest owes to each


def _fit_frame(rows: Store, amounts: bool) -> Floats:
    mean_weight = max((rows.weights / len(rows.weights)).sum(), 1e-300)
    if not amounts:
        return np.array([0, 1, 0, np.inf, mean_weight])
    (centre,), (unit,) = robust_scales(rows.targets[None])
    ends, inner = np.quantile(rows.targets, [[0.001, 0.999], [0.04, 0.96]], method="nearest")
    # Amounts may come on two scales, such as small payments and large transfers.
    unit = max(unit, np.ptp(inner / 100)) if np.isfinite(unit) else 0.0
    low, high = np.clip((ends - centre) / (unit or np.inf), -1e3, 1e3)
    return np.array([centre, unit, 2 * low - high - 1, 2 * high - low + 1, mean_weight])


@kernel()
def scaled_target(frame: Floats, target: float, reach: float) -> np.float32:
    """A label as the experts learn it, held within `reach` times their range."""
    scaled = (target - frame[CENTRE]) / frame[UNIT] if frame[UNIT] > 0 else 0.0
    return np.float32(min(max(scaled, reach * frame[LOWEST]), reach * frame[HIGHEST]))


@kernel()
def scaled_weight(frame: Floats, weight: float) -> np.float32:
    return np.float32(min(max(weight / frame[MEAN_WEIGHT], 1e-6), HEAVIEST))


class _Site:
    """The stored rows, made ready for the experts. Each method may run on a thread of its own."""

    def __init__(self, rows: Store, layout: Layout, recipe: Recipe) -> None:
        self.rows, self.recipe, self.preset, n_rows = rows, recipe, recipe.preset, recipe.n_rows
        self.rng = np.random.default_rng([recipe.seed, rows.numbers[-1]])
        with np.errstate(over="ignore", invalid="ignore"):
            self.frame = frame = _fit_frame(rows, recipe.n_classes == 0)
            values = np.nan_to_num((rows.targets - frame[CENTRE]) / (frame[UNIT] or np.inf))
        values = np.clip(values, frame[LOWEST], frame[HIGHEST]).astype(np.float32)
        self.targets = Targets(
            values, np.clip(rows.weights / frame[MEAN_WEIGHT], 1e-6, HEAVIEST).astype(np.float32)
        )
        self.encoder = fit_encoder(rows.values, values, layout[: recipe.n_features], self.rng)
        self.features = column_features(self.encoder)
        self.plain_width = padded(len(self.features) + 1)

        columns = {feature: column for column, feature in enumerate(self.encoder.numbers.tolist())}
        followed = np.array([columns.get(feature, -1) for feature in recipe.followed] + [-1] * LANES)[:LANES]
        self.trends = choose_trends(
            followed, rows.trends[-_SAMPLE:], encode_all(self.encoder, rows.values[-_SAMPLE:])
        )
        self.Z = encode_all(
            self.encoder, rows.values, len(self.trends.shown) and padded(len(self.trends.shown))
        )
        show_all_trends(self.trends, rows.trends, self.Z, self.plain_width)

        self.relevance = recency(n_rows, recipe.n_old) if recipe.ordered else np.ones(n_rows)
        start = latest_break(rows.surprises[recipe.n_old :]) if recipe.ordered else 0
        self.n_outdated = start and start + recipe.n_old
        self.noise = float(np.minimum(rows.surprises, 1 - rows.surprises)[-2048:].mean())
        self.seed = int(self.rng.integers(1 << 40))
        weighted = self.relevance * self.targets.weights
        weighted[: self.n_outdated] *= _KEEP_LINEAR
        self.order = draw(weighted, int(min(_EPOCHS * n_rows, self.preset.linear_steps)) + 1, self.rng)

    def grove(self, trees: range, recent: bool) -> Grove:
        """The recent grove also sees trends, and hardly any rows from before the latest break."""
        n_blocks = (self.Z.shape[1] if recent else self.plain_width) // LANES
        min_split = int(_MIN_SPLIT + _NOISE_SPLIT * self.noise * min(self.recipe.n_rows / 2048, 1))
        tries = int(min(max(_TRIES, n_blocks), _MOST_TRIES))
        growth = Growth(self.seed, n_blocks, tries, min_split, self.recipe.n_classes == 0)
        row_chances = chances(
            self.relevance, self.preset.tree_rows, self.n_outdated, _KEEP_RECENT if recent else 1
        )
        return grow_grove(self.Z, self.targets, self.recipe.n_classes, row_chances, growth, trees)

    def linear(self, width: int) -> Linear:
        return fit_linear(self.Z, self.targets, self.recipe.n_classes, width, self.order)

    def geometry(self, gains: Floats, linear: Linear) -> tuple[Metric, Neighbours, Elm]:
        rng, preset, n_rows, width = self.rng, self.preset, self.recipe.n_rows, len(gains) + 1
        sample = self.Z[draw(self.relevance, min(n_rows, _SAMPLE), rng), :width]
        metric = fit_metric(sample, np.append(gains, 0), linear.weights[:, :width], preset.point_dims, rng)
        points = blank_points(self.recipe.capacity, metric)
        embed_rows(metric, self.Z, points)
        rows = np.flatnonzero(
            rng.random(n_rows) < chances(self.relevance, preset.elm_rows, self.n_outdated, _KEEP_ELM)
        )
        # Nodes go more often where the model has been wrong.
        ranks = np.argsort(rng.exponential(size=len(rows)) / (self.rows.surprises[rows] + _EASY_CENTRE))
        centres = rows[ranks[: min(preset.elm_nodes, len(rows) // LANES * LANES)]]
        ridge = _RIDGE + _NOISE_RIDGE * self.noise**2
        elm = fit_elm(points, self.targets, self.recipe.n_classes, rows, centres, ridge)
        return metric, make_neighbours(points, self.recipe.n_old, preset.neighbour_rows), elm

    def priors(self) -> Singles:
        classes = self.targets.values.astype(np.int64) * (self.recipe.n_classes > 0)
        counts = np.bincount(classes, self.relevance * self.targets.weights, self.recipe.n_classes)
        return np.log(counts / counts.sum() + 1e-3).astype(np.float32)


def _all_of(tasks: list[Callable[[], Any]], threads: int) -> list[Any]:
    if threads == 1:
        return [task() for task in tasks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda task: task(), tasks))


def build(store: Store, layout: Layout, recipe: Recipe, threads: int) -> Experts:
    """Build on the first rows of `store`. The tasks are the same on any number of threads."""
    threads, quarter = threads if recipe.n_rows >= _THREADS_FROM else 1, recipe.preset.trees // 4
    with one_blas_thread():
        site = _Site(take(store, slice(recipe.n_rows)), layout, recipe)
        widths = sorted({site.plain_width, site.Z.shape[1]})
        halves = [partial(site.grove, range(first, first + quarter), False) for first in (0, quarter)]
        one, other, *linears = _all_of([*halves, *(partial(site.linear, width) for width in widths)], threads)
        gains = (one.gains + other.gains)[: len(site.features)]
        tasks = [
            partial(site.grove, range(2 * quarter, 4 * quarter), True),
            partial(site.geometry, gains, linears[0]),
        ]
        recent, (metric, neighbours, elm) = _all_of(tasks, threads)  # type: ignore[arg-type]
    forest = join_groves([one, other, recent], len(widths) > 1 or site.n_outdated > 0)
    booster_lines = min(1 << len(forest.nodes.child).bit_length(), _BOOSTER_LINES)
    gains = gains + recent.gains[: len(gains)]
    return Experts(
        frame=site.frame,
        targets=Targets(*(grown(array, (recipe.capacity,)) for array in site.targets)),
        encoder=site.encoder,
        trends=site.trends,
        forest=forest,
        metric=metric,
        neighbours=neighbours,
        elm=elm,
        linear=linears[0].weights,
        trend_linear=linears[-1].weights,
        live_linear=Linear(aligned(linears[-1].weights), aligned(linears[-1].energy * _LIVE_ENERGY)),
        booster=blank_table(booster_lines, max(recipe.n_classes, 1)),
        priors=site.priors(),
        gains=np.bincount(site.features, gains, recipe.n_features).astype(np.float64),
    )
