"""Build the experts from the stored rows. The same rows and recipe give the same experts."""

import math
from typing import NamedTuple

import numpy as np

from wych.core.blas import one_blas_thread
from wych.core.layout import Layout
from wych.core.threads import Offer, Trail, finish
from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.simd import LANES, aligned, padded, zeros
from wych.models.default.context import Trends, choose_trends, show_trends
from wych.models.default.encoder import Encoder, column_features, encode, encode_all, fit_encoder, n_columns
from wych.models.default.experts.elm import Elm, blank_elm, fit_elm
from wych.models.default.experts.forest import TREE_SEEDS, Forest, Grove, grow_grove, join_groves, plan_grove
from wych.models.default.experts.growth import Growth, make_bench
from wych.models.default.experts.linear import Linear, blank_table, fit_linear
from wych.models.default.experts.metric import Metric, Pairs, blank_points, embed_rows, fit_metric
from wych.models.default.experts.neighbours import Neighbours, make_neighbours
from wych.models.default.experts.sheet import Targets
from wych.models.default.frame import NOISE, USUAL_SURPRISE, fit_frame, scale_labels
from wych.models.default.presets import Preset
from wych.models.default.sampling import chances, draw, latest_break, recency, variety
from wych.models.default.store import Store, take

_THREADS_FROM = 200  # rows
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
    frame: Floats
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


class _Site:
    """The stored rows, made ready for the experts."""

    def __init__(self, rows: Store, layout: Layout, recipe: Recipe, threads: int, trail: Trail) -> None:
        self.rows, self.recipe, self.preset, self.trail = rows, recipe, recipe.preset, trail
        self.threads = threads = threads if recipe.n_rows >= _THREADS_FROM else 1
        self.rng, n_rows = np.random.default_rng([recipe.seed, rows.numbers[-1]]), recipe.n_rows
        self.frame = fit_frame(rows, recipe.n_classes == 0)
        if not self.preset.heeds_breaks:
            self.frame[USUAL_SURPRISE] = np.inf
        self.targets = Targets(*np.zeros((2, recipe.capacity), np.float32))
        scale_labels(self.frame, rows.targets, rows.weights, self.targets)
        labels, known = self.targets.values[:n_rows], layout[: recipe.n_features]
        self.encoder = fit_encoder(rows.values, labels, known, self.rng, self.preset.fills_ahead)
        self.plain_width = padded(n_columns(self.encoder) + 1)
        self.trends = self._choose_trends()
        self.Z = zeros((n_rows, self.plain_width + len(self.trends.shown)))
        encoding = [Offer(threads, self._encode, part) for part in _parts(n_rows, threads)]

        self.relevance = recency(n_rows) if recipe.ordered else np.ones(n_rows)
        self.weighted = self.relevance * self.targets.weights[:n_rows]
        since = latest_break(rows.surprises[recipe.n_old :], recipe.n_classes == 0) if recipe.ordered else 0
        self.n_outdated = since and since + recipe.n_old
        self.seed = int(self.rng.integers(1 << 40))
        self.effort = variety(labels) if recipe.ordered and recipe.n_classes else 1.0
        self.half_of_trees = math.ceil(self.preset.trees // 2 * self.effort)
        finish(encoding)

    def _choose_trends(self) -> Trends:
        columns = {feature: column for column, feature in enumerate(self.encoder.numbers.tolist())}
        lanes = [columns.get(feature, -1) for feature in self.recipe.followed]
        followed = np.array(lanes + [-1] * (LANES - len(lanes)))
        sample = take(self.rows, slice(-self.preset.sample_rows if followed.max() >= 0 else -1, None))
        return choose_trends(followed, sample.trends, encode_all(self.encoder, sample.values))

    def _encode(self, part: slice) -> None:
        encoder = self.encoder._replace(absent=zeros(len(self.encoder.absent), np.uint32))  # for this thread
        rows = take(self.rows, part)
        _encode_with_trends(encoder, self.trends, rows.values, rows.trends, self.Z[part], self.plain_width)

    def _chances(self, n_wanted: int, kept: float) -> Singles:
        return chances(self.relevance, int(n_wanted * self.effort), self.n_outdated, kept)

    def start_groves(self, recent: bool) -> list[Offer[Grove]]:
        """Start on half of the trees. The recent see trends too, and few rows before the latest break."""
        recipe, n_trees = self.recipe, self.half_of_trees
        n_blocks = (self.Z.shape[1] if recent else self.plain_width) // LANES
        min_split = int(_MIN_SPLIT + _NOISE_SPLIT * self.frame[NOISE] * min(recipe.n_rows / 2048, 1))
        tries = int(min(max(_TRIES, n_blocks), _MOST_TRIES))
        row_chances = self._chances(self.preset.tree_rows, _KEEP_RECENT if recent else 1)

        def grow(trees: slice) -> Grove:
            grove = plan_grove(trees.stop - trees.start, *self.Z.shape)
            seed = self.seed + TREE_SEEDS * (trees.start + recent * n_trees)
            growth = Growth(seed, n_blocks, tries, min_split, recipe.n_classes == 0)
            bench = make_bench(recipe.n_rows, recipe.n_classes)
            grow_grove(self.Z, self.targets, row_chances, growth, bench, grove)
            return grove

        return [Offer(self.threads, grow, trees) for trees in _parts(n_trees, self.threads)]

    def start_linears(self) -> list[Offer[Linear]]:
        """Start on the linear expert, and on another with trends if any are shown."""
        relevance, n_rows = self.weighted.copy(), self.recipe.n_rows
        relevance[: self.n_outdated] *= _KEEP_LINEAR
        order = draw(
            relevance, int(min(_EPOCHS * n_rows, self.preset.linear_steps * self.effort)) + 1, self.seed - 1
        )
        return [
            Offer(self.threads, fit_linear, self.Z, self.targets, self.recipe.n_classes, width, order)
            for width in sorted({self.plain_width, self.Z.shape[1]})
        ]

    def gains(self, groves: list[Grove]) -> Floats:
        """What each column, but the constant, has gained in these groves."""
        return np.concatenate([grove.gains for grove in groves]).sum(axis=0)[: n_columns(self.encoder)]

    def geometry(self, gains: Floats, linear: Linear) -> tuple[Metric, Neighbours, Elm]:
        rng, preset, n_rows, width = self.rng, self.preset, self.recipe.n_rows, len(gains) + 1
        sample = self.Z[draw(self.relevance, min(n_rows, preset.sample_rows), self.seed - 2), :width]
        metric = fit_metric(sample, np.append(gains, 0), linear.weights[:, :width], preset.point_dims, rng)
        points = blank_points(self.recipe.capacity, metric)
        embed_rows(metric, self.Z, points)
        return metric, make_neighbours(points, self.recipe.n_old, preset.neighbour_rows), self._elm(points)

    def _elm(self, points: Pairs) -> Elm:
        """Only the mixer's side reads it, so it is fitted on the trail."""
        rng, preset, n_rows, n_classes = self.rng, self.preset, self.recipe.n_rows, self.recipe.n_classes
        rows = centres = np.zeros(0, np.int64)
        if min(preset.elm_nodes, n_rows) >= LANES:
            rows = np.flatnonzero(rng.random(n_rows) < self._chances(preset.elm_rows, _KEEP_ELM))
            # Nodes go more often where the model has been wrong.
            ranks = np.argsort(rng.exponential(size=len(rows)) / (self.rows.surprises[rows] + _EASY_CENTRE))
            centres = rows[ranks[: min(preset.elm_nodes, len(rows) // LANES * LANES)]]
        elm = blank_elm(points, centres, n_classes)
        if len(centres):
            ridge = _RIDGE + _NOISE_RIDGE * self.frame[NOISE] ** 2
            self.trail.add(fit_elm, elm, points, self.targets, n_classes, rows, ridge)
        return elm

    def priors(self) -> Singles:
        classes = self.targets.values[: self.recipe.n_rows].astype(np.int64) * (self.recipe.n_classes > 0)
        counts = np.bincount(classes, self.weighted, self.recipe.n_classes)
        return np.log(counts / counts.sum() + 1e-3).astype(np.float32)


@kernel()
def _encode_with_trends(
    encoder: Encoder, trends: Trends, values: Floats, deviations: Singles, Z: Singles, first: int
) -> None:
    for row in range(len(Z)):
        encode(encoder, values[row], Z[row])
        show_trends(trends, deviations[row], Z[row, first:])


def _parts(size: int, threads: int) -> list[slice]:
    """Cut a range into a part for each thread."""
    n_parts = min(threads, size)
    return [slice(part * size // n_parts, (part + 1) * size // n_parts) for part in range(n_parts)]


def build(store: Store, layout: Layout, recipe: Recipe, threads: int, trail: Trail) -> Experts:
    """Build on the first rows of `store`. The experts are the same on any number of threads."""
    with one_blas_thread():
        site = _Site(take(store, slice(recipe.n_rows)), layout, recipe, threads, trail)
        growing_plain = site.start_groves(recent=False)
        fitting = site.start_linears()
        growing_recent = site.start_groves(recent=True)
        linears, plain = finish(fitting), finish(growing_plain)
        metric, neighbours, elm = site.geometry(site.gains(plain), linears[0])
        groves = plain + finish(growing_recent)
    forest = join_groves(groves, site.half_of_trees if len(linears) > 1 or site.n_outdated else 0)
    booster_lines = min(1 << len(forest.nodes.child).bit_length(), _BOOSTER_LINES)
    gains = np.bincount(column_features(site.encoder), site.gains(groves), recipe.n_features)
    return Experts(
        frame=site.frame,
        targets=site.targets,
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
        gains=gains.astype(np.float64),
    )
