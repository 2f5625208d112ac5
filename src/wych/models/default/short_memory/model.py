"""The short-memory expert: it keeps the state, and refits the base learners when they are due."""

from typing import Any

import numpy as np

from wych.core.buffer import AMOUNT_ANSWERS, OLDEST, StreamBuffer
from wych.core.layout import Layout
from wych.core.state import Tree, as_tree, class_room, from_tree, grown
from wych.errors import DataError
from wych.kernels.chain import Step
from wych.kernels.jit import Floats
from wych.kernels.pinned import Pinned
from wych.kernels.simd import padded, zeros
from wych.models.default.short_memory import explain, learning, processing, queries, schedule, state
from wych.models.default.short_memory.carry_over import (
    convert_amounts,
    convert_levels,
    follow_more,
    misleading_rows,
)
from wych.models.default.short_memory.context import blank_context, with_room
from wych.models.default.short_memory.learners.categories import blank_categories, with_outputs
from wych.models.default.short_memory.learners.linear import Linear
from wych.models.default.short_memory.learners.recent_labels import blank_recent_labels, with_lines
from wych.models.default.short_memory.presets import FOR_TABLE, Preset
from wych.models.default.short_memory.priors import make_priors
from wych.models.default.short_memory.refit import BaseLearners, Recipe, refit
from wych.models.default.short_memory.replay_buffer import ReplayBuffer, empty_buffer, resized, take, thin
from wych.models.default.short_memory.stacker import blank_stacker
from wych.models.default.short_memory.state import (
    BUDGET,
    N_CLASSES,
    N_LABELS,
    N_STORED,
    NEWEST_LABELLED,
    Asked,
    State,
)

_BREAK_RISE = 0.2
_SCARCE = 0.125  # of the rows have had a label
_PATIENCE = 4  # times the usual wait for a refit, while it is supported
_TABLE_REVIEW = 512  # labels between looks at whether the learners from `fit` still suit


class ShortMemory:
    """It writes its own answers into the pending rows, and keeps CACHE_WIDTH floats with each."""

    def __init__(self, amounts: bool, seed: int, preset: Preset, aims_at_mean: bool) -> None:
        self.threads = 1
        self.is_supported = False  # by other experts, so that it may be refitted less often
        self._amounts, self._seed, self._preset = amounts, seed, preset
        self._priors = make_priors(amounts, preset.least_doubt)
        self._layout: Layout = ()
        self._recipe: Recipe | None = None
        self._in_table = False
        self._counters = zeros(state.N_COUNTERS, np.int64)
        self._replay = empty_buffer()
        self._recent, self._seen = blank_recent_labels(2), blank_context(2)
        self._asked = Asked(blank_context(2), np.zeros(0), zeros(state.CACHE_WIDTH), self._seen.point.copy())
        self._categories = blank_categories(False, 0)
        self._stacker, self._stacking = blank_stacker(self._priors), state.blank_stacker_workspace(2)
        self._mean_shift = np.array([0.0, 0.0, aims_at_mean])
        self.pinned: Pinned[State] | None = None

    @property
    def n_labels(self) -> int:
        return self._counters.item(N_LABELS)

    @property
    def rows(self) -> ReplayBuffer:
        """The labelled rows that it keeps, oldest first."""
        return take(self._replay, slice(self._counters[N_STORED]))

    @property
    def fitted_values(self) -> Floats:
        """Those of the rows on which the base learners were fitted."""
        return self._replay.values[: self._recipe.n_rows if self._recipe else 0]

    def reshape(self, layout: Layout, n_classes: int) -> None:
        self._counters[N_CLASSES] = n_classes
        self._counters[state.LOCATED] = self._counters[state.ASKED_AGE] = -1
        if n_classes <= len(self._stacking.meta) and layout == self._layout:
            return
        retired = any(new.retired != old.retired for new, old in zip(layout, self._layout, strict=False))
        n_lines = min(class_room(n_classes), padded(n_classes))
        self._layout, self._stacking = layout, state.blank_stacker_workspace(n_lines)
        self._replay = resized(
            self._replay, int(self._counters[N_STORED]), len(self._replay.targets), len(layout)
        )
        self._recent = with_lines(self._recent, n_lines)
        self._seen = with_room(self._seen, n_lines, len(layout))
        self._asked = self._asked._replace(
            context=with_room(self._asked.context, n_lines, len(layout)),
            row=grown(self._asked.row, (len(layout),), np.nan),
        )
        if self.pinned:
            self._pin(self.pinned.state.learners)
            if retired:
                self._refit()

    def steps(self, buffer: StreamBuffer) -> list[Step]:
        """How it processes records, once `await_label` has found one. After a halt, call `refit_if_due`."""
        return [(processing.process, self.pinned, buffer.pinned)]

    def refit_if_due(self) -> None:
        if self._counters[state.IS_DUE]:
            self._counters[state.IS_DUE] = False
            if self._table_holds():
                self._counters[BUDGET] = _TABLE_REVIEW * state.LABEL_COST
            else:
                self._refit()

    def answer(self, values: Floats, age: int, out: Floats) -> None:
        """Answer (n_rows, n_features) values, changing nothing. `out` is as `PendingRows.answers`."""
        if self.pinned:
            queries.answer(self.pinned, values, age, out)
        else:
            out[:] = np.nan if self._amounts else 0

    def has_broken(self, n_rows: int) -> bool:
        """Whether the base learners were far more wrong than is usual, all through the newest labels."""
        losses = self._replay.losses[: self._counters[N_STORED]]
        halves = losses[-n_rows:].reshape(2, -1).mean(axis=1) if len(losses) > 4 * n_rows else np.zeros(1)
        return bool(
            halves.min() > _BREAK_RISE and halves.min() > _BREAK_RISE + losses[-16 * n_rows : -n_rows].mean()
        )

    def start_from(self, values: Floats, targets: Floats, weights: Floats) -> None:
        """Take these labelled rows in place of its own, which are out of date."""
        assert self.pinned
        n_rows, n_labels, usual = len(targets), self.n_labels + len(targets), np.median(self.rows.losses)
        self._replay = replay = resized(empty_buffer(), 0, n_rows, len(self._layout))
        replay.values[:], replay.targets[:], replay.weights[:] = values, targets, weights
        replay.trends[:], replay.losses[:], replay.numbers[:] = (
            0,
            usual,
            np.arange(n_labels - n_rows, n_labels),
        )
        self._counters[[N_LABELS, N_STORED]] = n_labels, n_rows
        self._pin(self.pinned.state.learners)
        self._refit()

    def begin_table(self) -> None:
        self._in_table = True

    def grow_for_table(self) -> None:
        """Fit the far larger base learners that a whole table merits."""
        self._refit(FOR_TABLE if self._preset.grows_for_table else None)

    def end_table(self) -> None:
        if self.pinned:
            self.grow_for_table()
            self._counters[BUDGET] = min(self._counters[BUDGET], _TABLE_REVIEW * state.LABEL_COST)
        self._in_table = False

    def importances(self) -> Floats | None:
        if not self.pinned:
            return None
        gains = grown(self.pinned.state.learners.gains, (len(self._layout),)) + 1e-30
        return gains / gains.sum()

    def learner_weights(self) -> dict[str, float]:
        return explain.learner_weights(self.pinned.state) if self.pinned else {}

    def nearest(self, values: Floats, choice: int) -> tuple[Floats, Floats]:
        """The stored rows that are nearest to one row, of the class `choice` if any, and their targets."""
        assert self.pinned
        self.answer(values[None], OLDEST, np.empty((1, max(self._counters[N_CLASSES], AMOUNT_ANSWERS))))
        return explain.nearest(self.pinned.state, choice)

    def await_label(self, buffer: StreamBuffer, start: int, stop: int) -> int:
        """There are no learners before the first label. Returns the record after it, or `stop`."""
        records, pending = buffer.records, buffer.pending
        first = start + int(np.argmax(np.append(~np.isnan(records.target[start:stop]), True)))
        processing.leave_unanswered(pending, records.slot[start:first], self._amounts)
        if first == stop:
            return stop
        self._replay = replay = resized(self._replay, 0, 1, len(self._layout))
        replay.values[0] = pending.values[records.slot[first]]
        replay.targets[0], replay.weights[0] = records.target[first], records.weight[first]
        replay.trends[0] = replay.losses[0] = replay.numbers[0] = 0
        self._counters[[N_LABELS, N_STORED, NEWEST_LABELLED]] = 1, 1, records.row[first]
        self._refit()
        return first + 1

    def _table_holds(self) -> bool:
        """Whether the learners that `fit` built, which are larger than a stream's, still suit the rows."""
        recipe, n_stored, losses = self._recipe, self._counters[N_STORED], self._replay.losses
        if self._in_table or not recipe or recipe.ordered or n_stored == recipe.capacity:
            return False
        then, now = (losses[:end][-_TABLE_REVIEW:].mean() for end in (recipe.n_rows, n_stored))
        same = (recipe.n_features, recipe.n_classes) == (len(self._layout), self._counters[N_CLASSES])
        return bool(same and now < 1.3 * then + 0.01)

    def _refit(self, preset: Preset | None = None) -> None:
        """Thin the buffer, and fit new base learners on it."""
        before, last, n_features = self.pinned and self.pinned.state, self._recipe, len(self._layout)
        followed, n_labels = last.followed if last else [], self._counters.item(N_LABELS)
        are_scarce = n_labels < _SCARCE * self._counters[NEWEST_LABELLED] and not self._in_table
        usual = self._preset.for_scarce_labels() if are_scarce else self._preset
        if self._in_table:
            plan = schedule.for_table(n_labels, n_features)
        else:
            plan = schedule.for_stream(usual, n_labels, n_features)
        if before and not self._in_table:
            followed = follow_more(before, self._layout, followed)
            plan = self._without_misleading(before, plan)
        newest_class = (
            int(self._replay.targets[: self._counters[N_STORED]].max()) if not self._amounts else -1
        )
        n_classes, n_rows = max(newest_class + 1, last.n_classes if last else 0), self._thin(plan)
        sizes = n_rows, max(n_rows - plan.n_recent, 0), plan.capacity(n_rows), n_classes, n_features
        after = self._derive(
            Recipe(preset or usual, self._seed, *sizes, followed, ordered=not self._in_table)
        )
        if before:
            convert_levels(after, before.learners)
        if before and self._amounts:
            convert_amounts(after, before.learners)

    def _without_misleading(self, model: State, plan: schedule.Schedule) -> schedule.Schedule:
        if not (n_misleading := misleading_rows(model)):
            return plan
        self._stacker = blank_stacker(self._priors)  # It has learned to work around them.
        return plan._replace(
            n_recent=min(plan.n_recent, self._counters.item(N_STORED) - n_misleading), n_old=0
        )

    def _thin(self, plan: schedule.Schedule) -> int:
        """Keep the rows that are planned, make room for those to come, and return how many were kept."""
        rows, seed = (
            take(self._replay, slice(self._counters[N_STORED])),
            [self._seed, self._counters[N_LABELS], 1],
        )
        n_rows = thin(rows, plan.n_recent, plan.n_old, not self._amounts, seed)
        if plan.capacity(n_rows) > len(self._replay.targets):
            self._replay = resized(self._replay, n_rows, plan.room(n_rows), len(self._layout))
        self._counters[N_STORED], self._counters[BUDGET] = n_rows, plan.budget(n_rows) * state.LABEL_COST
        self._counters[BUDGET] *= _PATIENCE if self.is_supported else 1
        return n_rows

    def _derive(self, recipe: Recipe) -> State:
        """Make all the state that is not saved."""
        self._recipe = recipe
        pinned = self._pin(refit(self._replay, self._layout, recipe, self.threads))
        learning.catch_up(pinned, max(recipe.n_rows - recipe.preset.warm_rows, 0))
        return pinned.state

    def _pin(self, learners: BaseLearners) -> Pinned[State]:
        """Size the live learners and the workspace for the classes and features that there are now."""
        n_lines = len(self._stacking.meta)
        n_outputs, width = 1 if self._amounts else n_lines, learners.trend_linear.shape[1]
        self._categories = with_outputs(self._categories, len(learners.encoder.open_ended) > 0, n_outputs)
        learners = learners._replace(
            live_linear=Linear(*(grown(array, (n_outputs, width)) for array in learners.live_linear)),
            booster=grown(learners.booster, (len(learners.booster), n_outputs)),
        )
        work = state.blank_workspace(learners, len(self._layout), n_lines)
        if self.pinned:
            work.labelled_point[:] = self.pinned.state.work.labelled_point
        self._counters[state.LOCATED] = self._counters[state.ASKED_AGE] = -1
        learned = (self._counters, self._replay, self._recent, self._categories, self._stacker)
        self.pinned = Pinned(
            State(
                *learned,
                self._priors,
                self._seen,
                self._asked,
                learners,
                work,
                self._stacking,
                self._mean_shift,
            )
        )
        return self.pinned

    def _learned(self) -> dict[str, Any]:
        """What outlives a refit, besides the rows: views without the room for further classes."""
        n_classes, recent, seen = self._counters.item(N_CLASSES), self._recent, self._seen
        lines, outputs = slice(2 if self._amounts else n_classes), slice(max(n_classes, 1))
        return {
            "recent_labels": recent._replace(
                labels=recent.labels[lines], successors=recent.successors[:, lines]
            ),
            "context": seen._replace(answer_means=seen.answer_means[lines], point=np.zeros_like(seen.point)),
            "categories": self._categories._replace(weights=self._categories.weights[:, outputs]),
            "stacker": self._stacker,
        }

    def snapshot(self) -> Tree:
        """The base learners are left out. They follow from the rows and the recipe."""
        return {
            "counts": self._counters[: state.SAVED_COUNTS],
            "rows": as_tree(self.rows),
            "in_table": self._in_table,
            "mean_shift": self._mean_shift[:2],
            "recipe": self._recipe and {**self._recipe._asdict(), "preset": self._recipe.preset._asdict()},
            **{name: as_tree(part) for name, part in self._learned().items()},
        }

    def load(self, tree: Tree) -> None:
        """Take back what `snapshot` gave. The expert is new, and has been given the layout."""
        self._counters[: state.SAVED_COUNTS], self._in_table = tree["counts"], tree["in_table"]
        self._mean_shift[:2] = tree["mean_shift"]
        if tree["recipe"]:
            n_outputs = 1 if self._amounts else len(self._stacking.meta)
            self._categories = blank_categories(len(tree["categories"]["energy"]) > 0, n_outputs)
        for name, part in self._learned().items():
            from_tree(part, tree[name])
        if tree["recipe"]:
            recipe = Recipe(**{**tree["recipe"], "preset": Preset(**tree["recipe"]["preset"])})
            self._replay = resized(self._replay, 0, recipe.capacity, len(self._layout))
            rows = from_tree(self.rows, tree["rows"])
            known = self._amounts or 0 <= rows.targets.min() <= rows.targets.max() < self._counters[N_CLASSES]
            if not (known and recipe.n_rows <= len(rows.targets) < recipe.capacity):
                raise DataError("the saved rows do not fit the saved model", cure="Use a backup.")
            self._derive(recipe)
