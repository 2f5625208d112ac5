"""The default model: it keeps the state, and rebuilds the experts when they are due."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from wych.core.buffer import OLDEST, StreamBuffer
from wych.core.layout import Feature, Layout
from wych.core.stage import Event, Task
from wych.core.state import Tree, as_tree, class_room, from_tree, grown
from wych.core.threads import Trail
from wych.errors import DataError
from wych.kernels.jit import Floats
from wych.kernels.pinned import Pinned
from wych.kernels.simd import padded, zeros
from wych.models.default import asking, folding, insight, schedule, state, teaching
from wych.models.default.build import Experts, Recipe, build
from wych.models.default.context import blank_context, with_room
from wych.models.default.experts.categories import blank_categories, with_outputs
from wych.models.default.experts.history import blank_history, with_lines
from wych.models.default.experts.linear import Linear
from wych.models.default.handover import (
    convert_amounts,
    convert_levels,
    follow_more,
    misleading_rows,
)
from wych.models.default.mixer import blank_mixer
from wych.models.default.presets import FOR_TABLE, Preset, find_preset
from wych.models.default.priors import make_priors
from wych.models.default.state import CREDIT, N_CLASSES, N_LABELS, N_STORED, NEWEST_LABELLED, Asked, Mixture
from wych.models.default.store import empty_store, resized, take, thin
from wych.models.protocol import Learner, Support

_TABLE_REVIEW = 512  # labels between looks at whether the experts from `fit` still suit


class _Mixture(Learner):
    cache_width = state.NOTE_WIDTH

    def __init__(
        self, *, seed: int = 0, preset: str = "default", keys: Any = None, aim: str = "mean"
    ) -> None:
        self._seed, self._preset_name, self._preset = seed, preset, find_preset(preset)
        self._amounts = self.task == "regression"
        self._priors = make_priors(self._amounts, self._preset.least_doubt)
        self._layout: Layout = ()
        self._recipe: Recipe | None = None
        self._in_table = False
        self._clock = zeros(state.CLOCK_SIZE, np.int64)
        self._store = empty_store()
        self._history, self._seen, self._pad = blank_history(2), blank_context(2), state.blank_pad(2)
        self._asked = Asked(blank_context(2), np.zeros(0), zeros(state.NOTE_WIDTH), self._seen.point.copy())
        self._categories = blank_categories(False, 0)
        self._mixer = blank_mixer(self._priors)
        self._pinned: Pinned[Mixture] | None = None
        self._trail = Trail()  # for all that touches the mixer's side

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        self._clock[N_CLASSES] = len(classes)
        self._clock[state.LOCATED] = self._clock[state.ASKED_AGE] = -1
        if len(classes) <= len(self._pad.sheet) and layout == self._layout:
            return
        retired = any(new.retired != old.retired for new, old in zip(layout, self._layout, strict=False))
        n_lines = min(class_room(len(classes)), padded(len(classes)))
        self._layout, self._pad = layout, state.blank_pad(n_lines)
        self._store = resized(self._store, int(self._clock[N_STORED]), len(self._store.targets), len(layout))
        self._history = with_lines(self._history, n_lines)
        self._seen = with_room(self._seen, n_lines, len(layout))
        self._asked = self._asked._replace(
            context=with_room(self._asked.context, n_lines, len(layout)),
            row=grown(self._asked.row, (len(layout),), np.nan),
        )
        if self._pinned:
            self._pin(self._pinned.state.experts)
            if retired:
                self._rebuild(self._preset)

    def process(self, buffer: StreamBuffer, start: int, stop: int) -> Sequence[Event]:
        if not self._pinned:
            start = self._await_label(buffer, start, stop)
        while self._pinned and start < stop:
            start = folding.fold(self._pinned, buffer.pinned, start, stop)
            if start < 0:
                start = -start
                self._renew()
        return ()

    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        out = np.empty((len(values), 1 if self._amounts else self._clock.item(N_CLASSES)))
        if self._pinned:
            asking.answer(self._pinned, values, age, out)
        else:
            out[:] = np.nan if self._amounts else 0
        return out

    def begin_table(self, n_rows: int) -> None:
        self._in_table = True

    def end_table(self) -> None:
        if self._pinned:
            self._rebuild(FOR_TABLE if self._preset.grows_for_table else self._preset)
            self._clock[CREDIT] = min(self._clock[CREDIT], _TABLE_REVIEW * state.FULL_CREDIT)
        self._in_table = False

    def importances(self) -> Floats | None:
        if not self._pinned:
            return None
        gains = grown(self._pinned.state.experts.gains, (len(self._layout),)) + 1e-30
        return gains / gains.sum()

    def expert_weights(self) -> dict[str, float]:
        return insight.expert_weights(self._pinned.state) if self._pinned else {}

    def support(self, values: Floats) -> Support | None:
        return insight.support(self._pinned.state, values, self.answer) if self._pinned else None

    def _await_label(self, buffer: StreamBuffer, start: int, stop: int) -> int:
        """There are no experts before the first label. Returns the record after it, or `stop`."""
        records, pending = buffer.records, buffer.pending
        first = start + int(np.argmax(np.append(~np.isnan(records.target[start:stop]), True)))
        folding.leave_unanswered(pending, records.slot[start:first], self._amounts)
        if first == stop:
            return stop
        self._store = store = resized(self._store, 0, 1, len(self._layout))
        store.values[0] = pending.values[records.slot[first]]
        store.targets[0], store.weights[0] = records.target[first], records.weight[first]
        store.trends[0] = store.surprises[0] = store.numbers[0] = 0
        self._clock[[N_LABELS, N_STORED, NEWEST_LABELLED]] = 1, 1, records.row[first]
        self._rebuild(self._preset)
        return first + 1

    def _renew(self) -> None:
        if self._table_holds():
            self._clock[CREDIT] = _TABLE_REVIEW * state.FULL_CREDIT
        else:
            self._rebuild(self._preset)

    def _table_holds(self) -> bool:
        """Whether the experts that `fit` built, which are larger than a stream's, still suit the rows."""
        recipe, n_stored, surprises = self._recipe, self._clock[N_STORED], self._store.surprises
        if self._in_table or not recipe or recipe.ordered or n_stored == recipe.capacity:
            return False
        then, now = (surprises[:end][-_TABLE_REVIEW:].mean() for end in (recipe.n_rows, n_stored))
        same = (recipe.n_features, recipe.n_classes) == (len(self._layout), self._clock[N_CLASSES])
        return bool(same and now < 1.3 * then + 0.01)

    def _rebuild(self, preset: Preset) -> None:
        """Thin the store, and build new experts on it."""
        before, last, n_features = self._pinned and self._pinned.state, self._recipe, len(self._layout)
        followed, n_labels = last.followed if last else [], self._clock.item(N_LABELS)
        if self._in_table:
            plan = schedule.for_table(n_labels, n_features)
        else:
            plan = schedule.for_stream(self._preset, n_labels, n_features)
        if before and not self._in_table:
            followed = follow_more(before, self._layout, followed)
            plan = self._without_misleading(before, plan)
        newest_class = int(self._store.targets[: self._clock[N_STORED]].max()) if not self._amounts else -1
        n_classes, n_rows = max(newest_class + 1, last.n_classes if last else 0), self._thin(plan)
        sizes = n_rows, max(n_rows - plan.n_recent, 0), plan.capacity(n_rows), n_classes, n_features
        after = self._derive(Recipe(preset, self._seed, *sizes, followed, ordered=not self._in_table))
        if before:
            convert_levels(after, before.experts)
        if before and self._amounts:
            self._trail.add(convert_amounts, after, before.experts)

    def _without_misleading(self, model: Mixture, plan: schedule.Schedule) -> schedule.Schedule:
        if not (n_misleading := misleading_rows(model)):
            return plan
        self._mixer = blank_mixer(self._priors)  # It has learned to work around them.
        return plan._replace(n_recent=min(plan.n_recent, self._clock.item(N_STORED) - n_misleading), n_old=0)

    def _thin(self, plan: schedule.Schedule) -> int:
        """Keep the rows that are planned, make room for those to come, and return how many were kept."""
        rows, seed = take(self._store, slice(self._clock[N_STORED])), [self._seed, self._clock[N_LABELS], 1]
        n_rows = thin(rows, plan.n_recent, plan.n_old, not self._amounts, seed)
        if plan.capacity(n_rows) > len(self._store.targets):
            self._store = resized(self._store, n_rows, plan.room(n_rows), len(self._layout))
        self._clock[N_STORED], self._clock[CREDIT] = n_rows, plan.credit(n_rows) * state.FULL_CREDIT
        return n_rows

    def _derive(self, recipe: Recipe) -> Mixture:
        """Make all the state that is not saved."""
        self._recipe = recipe
        pinned = self._pin(build(self._store, self._layout, recipe, self.threads, self._trail))
        teaching.catch_up(pinned, max(recipe.n_rows - recipe.preset.warm_rows, 0))
        return pinned.state

    def _pin(self, experts: Experts) -> Pinned[Mixture]:
        """Size the live experts and the desk for the classes and features that there are now."""
        n_lines = len(self._pad.sheet)
        n_outputs, width = 1 if self._amounts else n_lines, experts.trend_linear.shape[1]
        self._categories = with_outputs(self._categories, len(experts.encoder.open_ended) > 0, n_outputs)
        experts = experts._replace(
            live_linear=Linear(*(grown(array, (n_outputs, width)) for array in experts.live_linear)),
            booster=grown(experts.booster, (len(experts.booster), n_outputs)),
        )
        desk = state.blank_desk(experts, len(self._layout), n_lines, self._clock.item(N_STORED))
        if self._pinned:
            desk.labelled_point[:] = self._pinned.state.desk.labelled_point
        self._clock[state.LOCATED] = self._clock[state.ASKED_AGE] = -1
        learned = (self._clock, self._store, self._history, self._categories, self._mixer)
        self._pinned = Pinned(
            Mixture(*learned, self._priors, self._seen, self._asked, experts, desk, self._pad)
        )
        return self._pinned

    def _learned(self) -> dict[str, Any]:
        """What outlives a rebuild, besides the rows: views without the room for further classes."""
        n_classes, history, seen = self._clock.item(N_CLASSES), self._history, self._seen
        lines, outputs = slice(2 if self._amounts else n_classes), slice(max(n_classes, 1))
        return {
            "history": history._replace(
                labels=history.labels[lines], successors=history.successors[:, lines]
            ),
            "context": seen._replace(echo=seen.echo[lines], point=np.zeros_like(seen.point)),
            "categories": self._categories._replace(weights=self._categories.weights[:, outputs]),
            "mixer": self._mixer,
        }

    def snapshot(self) -> Tree:
        """The experts are left out. They follow from the rows and the recipe."""
        return {
            "seed": self._seed,
            "preset": self._preset_name,
            "layout": [list(feature) for feature in self._layout],
            "n_classes": int(self._clock[N_CLASSES]),
            "counts": self._clock[: state.SAVED_COUNTS],
            "rows": as_tree(take(self._store, slice(self._clock[N_STORED]))),
            "in_table": self._in_table,
            "recipe": self._recipe and {**self._recipe._asdict(), "preset": self._recipe.preset._asdict()},
            **{name: as_tree(part) for name, part in self._learned().items()},
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        model = cls(seed=tree["seed"], preset=tree["preset"])
        model.reshape(tuple(Feature(*feature) for feature in tree["layout"]), range(tree["n_classes"]))
        model._clock[: state.SAVED_COUNTS], model._in_table = tree["counts"], tree["in_table"]
        if tree["recipe"]:
            n_outputs = 1 if model._amounts else len(model._pad.sheet)
            model._categories = blank_categories(len(tree["categories"]["energy"]) > 0, n_outputs)
        for name, part in model._learned().items():
            from_tree(part, tree[name])
        if tree["recipe"]:
            recipe = Recipe(**{**tree["recipe"], "preset": Preset(**tree["recipe"]["preset"])})
            model._store = resized(model._store, 0, recipe.capacity, len(model._layout))
            rows = from_tree(take(model._store, slice(model._clock[N_STORED])), tree["rows"])
            known = model._amounts or 0 <= rows.targets.min() <= rows.targets.max() < tree["n_classes"]
            if not (known and recipe.n_rows <= len(rows.targets) < recipe.capacity):
                raise DataError("the saved rows do not fit the saved model", cure="Use a backup.")
            model._derive(recipe)
        return model


class MixtureClassifier(_Mixture):
    """The default model, for classes."""


class MixtureRegressor(_Mixture):
    """The default model, for amounts."""

    task: Task = "regression"
