"""Fit the base learners on the stored rows. The same rows and recipe give the same learners."""

import math
from typing import NamedTuple

import numpy as np

from wych.core.blas import one_blas_thread
from wych.core.layout import Layout
from wych.core.threads import SharedTask, finish
from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.simd import LANES, aligned, padded, zeros
from wych.kernels.trees import TREE_SEEDS, Growth, Targets, Trees, empty_trees, grow_trees, make_workspace
from wych.models.default.short_memory.context import Trends, choose_trends, show_trends
from wych.models.default.short_memory.learners.elm import Elm, blank_elm, fit_elm
from wych.models.default.short_memory.learners.forest import Forest, make_forest
from wych.models.default.short_memory.learners.linear import Linear, blank_table, fit_linear
from wych.models.default.short_memory.learners.metric import (
    Metric,
    Pairs,
    blank_points,
    embed_rows,
    fit_metric,
)
from wych.models.default.short_memory.learners.neighbours import Neighbours, make_neighbours
from wych.models.default.short_memory.preprocessing import (
    RobustEncoder,
    column_features,
    encode,
    encode_all,
    fit_encoder,
    n_columns,
)
from wych.models.default.short_memory.presets import Preset
from wych.models.default.short_memory.replay_buffer import ReplayBuffer, take
from wych.models.default.short_memory.sampling import chances, draw, latest_break, recency, variety
from wych.models.default.short_memory.target_scaler import NOISE, USUAL_LOSS, fit_scaler, scale_labels

_THREADS_FROM = 200  # rows
# Of the rows before the latest break, the share that each learner may still use.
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
_EPOCHS = 4.0
_FEW_CLASSES = 12
_TREND_STEP = 6  # rows
_EASY_CENTRE = 0.2
_LIVE_ENERGY = 0.1
_BOOSTER_LINES = 1 << 13


class Recipe(NamedTuple):
    """All that a refit depends on, besides the rows. It is saved in place of the learners."""

    preset: Preset
    seed: int
    n_rows: int
    n_old: int  # of them, those at the start that were sampled from the past
    capacity: int  # rows that the buffer may reach before the next refit
    n_classes: int  # 0 for amounts
    n_features: int
    followed: list[int]  # the features whose trends are measured
    ordered: bool  # False for a shuffled table


class BaseLearners(NamedTuple):
    scaler: Floats
    targets: Targets
    encoder: RobustEncoder
    trends: Trends
    forest: Forest
    metric: Metric
    neighbours: Neighbours
    elm: Elm
    linear: Singles
    trend_linear: Singles
    live_linear: Linear
    booster: Singles  # weights on the forest's nodes, which correct the live linear learner
    priors: Singles  # (n_classes at the refit,) logarithms of their shares
    gains: Floats  # (n_features,) how much the forest owes to each


class _TrainingRows:
    """The stored rows, made ready for the learners."""

    def __init__(self, rows: ReplayBuffer, layout: Layout, recipe: Recipe, threads: int) -> None:
        self.rows, self.recipe, self.preset = rows, recipe, recipe.preset
        self.threads = threads = threads if recipe.n_rows >= _THREADS_FROM else 1
        self.rng, n_rows = np.random.default_rng([recipe.seed, rows.numbers[-1]]), recipe.n_rows
        self.scaler = fit_scaler(rows, recipe.n_classes == 0)
        if not self.preset.heeds_breaks:
            self.scaler[USUAL_LOSS] = np.inf
        self.targets = Targets(*np.zeros((2, recipe.capacity), np.float32))
        scale_labels(self.scaler, rows.targets, rows.weights, self.targets)
        labels, known = self.targets.values[:n_rows], layout[: recipe.n_features]
        self.encoder = fit_encoder(rows.values, labels, known, self.rng, self.preset.imputes_ahead)
        self.plain_width = padded(n_columns(self.encoder) + 1)
        self.trends = self._choose_trends()
        self.Z = zeros((n_rows, self.plain_width + len(self.trends.shown)))
        encoding = [SharedTask(threads, self._encode, part) for part in _parts(n_rows, threads)]

        self.relevance = recency(n_rows) if recipe.ordered else np.ones(n_rows)
        self.weighted = self.relevance * self.targets.weights[:n_rows]
        since = latest_break(rows.losses[recipe.n_old :], recipe.n_classes == 0) if recipe.ordered else 0
        self.n_outdated = since and since + recipe.n_old
        self.seed = int(self.rng.integers(1 << 40))
        self.effort = variety(labels) if recipe.ordered and recipe.n_classes else 1.0
        self.half_of_trees = math.ceil(self.preset.trees // 2 * self.effort)
        finish(encoding)

    def _choose_trends(self) -> Trends:
        columns = {feature: column for column, feature in enumerate(self.encoder.numbers.tolist())}
        lanes = [columns.get(feature, -1) for feature in self.recipe.followed]
        followed = np.array(lanes + [-1] * (LANES - len(lanes)))
        # Over a short stretch, a passing spike or a quiet spell could hide that a column moves slowly.
        n_wanted = self.preset.sample_rows if followed.max() >= 0 else 1
        step = min(self.recipe.n_rows // n_wanted + 1, _TREND_STEP)
        sample = take(self.rows, slice(-n_wanted * step, None, step))
        return choose_trends(followed, sample.trends, encode_all(self.encoder, sample.values))

    def _encode(self, part: slice) -> None:
        encoder = self.encoder._replace(absent=zeros(len(self.encoder.absent), np.uint32))  # for this thread
        rows = take(self.rows, part)
        _encode_with_trends(encoder, self.trends, rows.values, rows.trends, self.Z[part], self.plain_width)

    def _chances(self, n_wanted: int, kept: float) -> Singles:
        return chances(self.relevance, int(n_wanted * self.effort), self.n_outdated, kept)

    def start_trees(self, recent: bool) -> list[SharedTask[Trees]]:
        """Start on half of the trees. The recent see trends too, and few rows before the latest break."""
        recipe, n_trees = self.recipe, self.half_of_trees
        n_blocks = (self.Z.shape[1] if recent else self.plain_width) // LANES
        min_split = int(_MIN_SPLIT + _NOISE_SPLIT * self.scaler[NOISE] * min(recipe.n_rows / 2048, 1))
        tries = int(min(max(_TRIES, n_blocks), _MOST_TRIES))
        row_chances = self._chances(self.preset.tree_rows, _KEEP_RECENT if recent else 1)

        def grow(some: slice) -> Trees:
            trees = empty_trees(some.stop - some.start, *self.Z.shape)
            seed = self.seed + TREE_SEEDS * (some.start + recent * n_trees)
            growth = Growth(seed, n_blocks, tries, min_split, recipe.n_classes == 0)
            work = make_workspace(recipe.n_rows, recipe.n_classes)
            grow_trees(self.Z, self.targets, row_chances, growth, work, trees)
            return trees

        return [SharedTask(self.threads, grow, some) for some in _parts(n_trees, self.threads)]

    def start_linears(self) -> list[SharedTask[Linear]]:
        """Start on the linear learner, and on another with trends if any are shown."""
        relevance, n_rows = self.weighted.copy(), self.recipe.n_rows
        relevance[: self.n_outdated] *= _KEEP_LINEAR
        n_steps = self.preset.linear_steps * self.effort
        if self.recipe.ordered:  # A step costs time for each class.
            n_steps *= _FEW_CLASSES / max(self.recipe.n_classes, _FEW_CLASSES)
        order = draw(relevance, int(min(_EPOCHS * n_rows, n_steps)) + 1, self.seed - 1)
        return [
            SharedTask(self.threads, fit_linear, self.Z, self.targets, self.recipe.n_classes, width, order)
            for width in sorted({self.plain_width, self.Z.shape[1]})
        ]

    def gains(self, parts: list[Trees]) -> Floats:
        """What each column, but the constant, has gained in these trees."""
        return np.concatenate([trees.gains for trees in parts]).sum(axis=0)[: n_columns(self.encoder)]

    def geometry(self, gains: Floats, linear: Linear) -> tuple[Metric, Neighbours, Elm]:
        rng, preset, n_rows, width = self.rng, self.preset, self.recipe.n_rows, len(gains) + 1
        rows = draw(self.relevance, min(n_rows, preset.sample_rows), self.seed - 2)
        sample = self.Z[rows, :width]
        metric = fit_metric(
            sample,
            np.append(gains, 0),
            linear.weights[:, :width],
            preset.point_dims,
            rng,
            self.targets.values[rows] if self.recipe.n_classes else None,
        )
        points = blank_points(self.recipe.capacity, metric)
        embed_rows(metric, self.Z, points)
        return metric, make_neighbours(points, self.recipe.n_old, preset.neighbour_rows), self._elm(points)

    def _elm(self, points: Pairs) -> Elm:
        rng, preset, n_rows, n_classes = self.rng, self.preset, self.recipe.n_rows, self.recipe.n_classes
        rows = centres = np.zeros(0, np.int64)
        if min(preset.elm_nodes, n_rows) >= LANES:
            rows = np.flatnonzero(rng.random(n_rows) < self._chances(preset.elm_rows, _KEEP_ELM))
            # Nodes go more often where the model has been wrong.
            ranks = np.argsort(rng.exponential(size=len(rows)) / (self.rows.losses[rows] + _EASY_CENTRE))
            centres = rows[ranks[: min(preset.elm_nodes, len(rows) // LANES * LANES)]]
        elm = blank_elm(points, centres, n_classes)
        if len(centres):
            ridge = _RIDGE + _NOISE_RIDGE * self.scaler[NOISE] ** 2
            fit_elm(elm, points, self.targets, n_classes, rows, ridge)
        return elm

    def priors(self) -> Singles:
        classes = self.targets.values[: self.recipe.n_rows].astype(np.int64) * (self.recipe.n_classes > 0)
        counts = np.bincount(classes, self.weighted, self.recipe.n_classes)
        return np.log(counts / counts.sum() + 1e-3).astype(np.float32)


@kernel()
def _encode_with_trends(
    encoder: RobustEncoder, trends: Trends, values: Floats, deviations: Singles, Z: Singles, first: int
) -> None:
    for row in range(len(Z)):
        encode(encoder, values[row], Z[row])
        show_trends(trends, deviations[row], Z[row, first:])


def _parts(size: int, threads: int) -> list[slice]:
    """Cut a range into a part for each thread."""
    n_parts = min(threads, size)
    return [slice(part * size // n_parts, (part + 1) * size // n_parts) for part in range(n_parts)]


def refit(replay: ReplayBuffer, layout: Layout, recipe: Recipe, threads: int) -> BaseLearners:
    """Fit on the first rows of `replay`. The learners are the same on any number of threads."""
    with one_blas_thread():
        training = _TrainingRows(take(replay, slice(recipe.n_rows)), layout, recipe, threads)
        growing_plain = training.start_trees(recent=False)
        fitting = training.start_linears()
        growing_recent = training.start_trees(recent=True)
        linears, plain = finish(fitting), finish(growing_plain)
        metric, neighbours, elm = training.geometry(training.gains(plain), linears[0])
        parts = plain + finish(growing_recent)
    forest = make_forest(parts, training.half_of_trees if len(linears) > 1 or training.n_outdated else 0)
    booster_lines = min(1 << len(forest.nodes.leaf).bit_length(), _BOOSTER_LINES)
    gains = np.bincount(column_features(training.encoder), training.gains(parts), recipe.n_features)
    return BaseLearners(
        scaler=training.scaler,
        targets=training.targets,
        encoder=training.encoder,
        trends=training.trends,
        forest=forest,
        metric=metric,
        neighbours=neighbours,
        elm=elm,
        linear=linears[0].weights,
        trend_linear=linears[-1].weights,
        live_linear=Linear(aligned(linears[-1].weights), aligned(linears[-1].energy * _LIVE_ENERGY)),
        booster=blank_table(booster_lines, 0),  # Its owner widens it for the classes that there are now.
        priors=training.priors(),
        gains=gains.astype(np.float64),
    )
