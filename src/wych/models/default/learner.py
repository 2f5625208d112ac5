"""The default model: it keeps the state, and rebuilds the experts when they are due."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from wych.columns.layout import Feature, Layout
from wych.errors import DataError
from wych.kernels.jit import Floats
from wych.kernels.lanes import zeros
from wych.kernels.ledger import Ledger
from wych.kernels.pinned import Pinned
from wych.kernels.state import Tree, as_tree, from_tree, grown
from wych.models.default import asking, folding, insight, state, teaching
from wych.models.default.build import Experts, Recipe, build
from wych.models.default.context import blank_context, with_room
from wych.models.default.experts.categories import blank_categories, with_outputs
from wych.models.default.experts.history import blank_history, with_lines
from wych.models.default.experts.linear import Linear
from wych.models.default.handover import convert_units, follow_more, misleading_rows
from wych.models.default.mixer import blank_mixer
from wych.models.default.presets import FOR_TABLE, Preset, find_preset
from wych.models.default.priors import make_priors
from wych.models.default.state import CREDIT, N_CLASSES, N_LABELS, N_STORED, NEWEST_LABELLED, Asked, Mixture
from wych.models.default.store import empty_store, resized, room_for, take, thin
from wych.models.protocol import OLDEST, Event, Learner, Support, Task

_DOUBLING_UNTIL = 48.0  # labels between rebuilds
_LONGEST_WAIT = 2.5  # times the usual wait for a rebuild, while nothing surprises
_SMALL = 2048  # rows
_TABLE_GROWTH = 1.0
_TABLE_REVIEW = 512  # labels between looks at whether the experts from `fit` still suit
_TABLE_ROOM = 8  # times the store's usual bound in bytes


class _Mixture(Learner):
    note_width = state.NOTE_WIDTH

    def __init__(self, *, seed: int = 0, preset: str = "default") -> None:
        self._seed, self._preset_name, self._preset = seed, preset, find_preset(preset)
        self._amounts = self.task == "regression"
        self._layout: Layout = ()
        self._recipe: Recipe | None = None
        self._in_table = False
        self._clock = zeros(state.CLOCK_SIZE, np.int64)
        self._store = empty_store()
        n_lines = 2 * self._amounts
        self._history, self._seen = blank_history(n_lines), blank_context(n_lines)
        note = zeros(state.NOTE_WIDTH)
        self._asked = Asked(blank_context(n_lines), np.zeros(0), note, self._seen.point.copy())
        self._categories = blank_categories(False, 0)
        self._mixer = blank_mixer(make_priors(self._amounts))
        self._pinned: Pinned[Mixture] | None = None

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        retired = any(new.retired != old.retired for new, old in zip(layout, self._layout, strict=False))
        self._layout, self._clock[N_CLASSES] = layout, len(classes)
        n_lines = 2 if self._amounts else len(classes)
        self._store = resized(self._store, int(self._clock[N_STORED]), len(self._store.targets), len(layout))
        self._history, self._seen = (
            with_lines(self._history, n_lines),
            with_room(self._seen, n_lines, len(layout)),
        )
        self._asked = self._asked._replace(
            context=with_room(self._asked.context, n_lines, len(layout)),
            row=grown(self._asked.row, (len(layout),), np.nan),
        )
        if self._pinned:
            self._pin(self._pinned.state.experts)
            if retired:
                self._rebuild(self._preset)

    def fold(self, ledger: Ledger, start: int, stop: int) -> Sequence[Event]:
        if not self._pinned:
            start = self._await_label(ledger, start, stop)
        while self._pinned and start < stop:
            start = folding.fold(self._pinned, ledger.pinned, start, stop)
            if start < 0:
                start = -start
                if self._table_holds():
                    self._clock[CREDIT] = _TABLE_REVIEW * state.FULL_CREDIT
                else:
                    self._rebuild(self._preset)
        return ()

    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        out = np.empty((len(values), 1 if self._amounts else len(self._history.labels)))
        if self._pinned:
            asking.answer(self._pinned, values, age, out)
        else:
            out[:] = np.nan if self._amounts else 0
        return out

    def begin_table(self, n_rows: int) -> None:
        self._in_table = True

    def end_table(self) -> None:
        if self._pinned:
            self._rebuild(self._preset if self._preset_name == "fast" else FOR_TABLE)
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

    def _await_label(self, ledger: Ledger, start: int, stop: int) -> int:
        """There are no experts before the first label. Returns the record after it, or `stop`."""
        tape, slots = ledger.tape, ledger.slots
        first = start + int(np.argmax(np.append(~np.isnan(tape.target[start:stop]), True)))
        folding.leave_unanswered(slots, tape.slot[start:first], self._amounts)
        if first == stop:
            return stop
        self._store = store = resized(self._store, 0, 1, len(self._layout))
        store.values[0] = slots.values[tape.slot[first]]
        store.targets[0], store.weights[0] = tape.target[first], tape.weight[first]
        store.trends[0] = store.surprises[0] = store.numbers[0] = 0
        self._clock[[N_LABELS, N_STORED, NEWEST_LABELLED]] = 1, 1, tape.row[first]
        self._rebuild(self._preset)
        return first + 1

    def _table_holds(self) -> bool:
        """Whether the experts that `fit` built, which are larger than a stream's, still suit the rows."""
        recipe, n_stored, surprises = self._recipe, self._clock[N_STORED], self._store.surprises
        if self._in_table or not recipe or recipe.ordered or n_stored == recipe.capacity:
            return False
        then, now = (surprises[:end][-_TABLE_REVIEW:].mean() for end in (recipe.n_rows, n_stored))
        same = (recipe.n_features, recipe.n_classes) == (len(self._layout), self._clock[N_CLASSES])
        return bool(same and now < 1.3 * then + 0.01)

    def _schedule(self) -> tuple[int, int, float]:
        """How many recent and old rows to keep, and how many ordinary labels to wait for."""
        preset, n_labels, n_features = self._preset, int(self._clock[N_LABELS]), len(self._layout)
        if self._in_table:  # A few rebuilds teach the mixer enough, and the last does the real work.
            n_rows = int(FOR_TABLE.recent_rows * room_for(FOR_TABLE.recent_rows // _TABLE_ROOM, n_features))
            return n_rows, 0, min(n_labels * _TABLE_GROWTH, n_rows / 4)
        room = room_for(preset.recent_rows + preset.old_rows, n_features)
        young = max(n_labels * preset.growth, min(n_labels, _DOUBLING_UNTIL))
        return (
            int(preset.recent_rows * room),
            int(preset.old_rows * room),
            min(young, preset.period * max(room, 0.25)),
        )

    def _rebuild(self, preset: Preset) -> None:
        """Thin the store, and build new experts on it."""
        before, recipe, n_features = self._pinned and self._pinned.state, self._recipe, len(self._layout)
        followed = recipe.followed if recipe else []
        if before and not self._in_table:
            followed = follow_more(before, self._layout, followed)
        n_recent, n_old, wait = self._schedule()
        rows = take(self._store, slice(self._clock[N_STORED]))
        n_classes = (
            0 if self._amounts else max(int(rows.targets.max()) + 1, recipe.n_classes if recipe else 0)
        )
        if before and not self._in_table and (n_misleading := misleading_rows(before)):
            n_recent, n_old = min(n_recent, len(rows.targets) - n_misleading), 0
            self._mixer = blank_mixer(make_priors(self._amounts))  # It has learned to work around them.
        rng = np.random.default_rng([self._seed, self._clock[N_LABELS], 1])
        n_rows = thin(rows, n_recent, n_old, not self._amounts, rng)
        capacity = n_rows + max(int(wait * (_LONGEST_WAIT if n_rows > _DOUBLING_UNTIL else 1)), 1)
        if capacity > len(self._store.targets):  # Fresh memory is slow to fill, so a large store moves once.
            full = n_recent + n_old + int(self._preset.period * _LONGEST_WAIT)
            self._store = resized(self._store, n_rows, max(capacity, full * (n_rows > _SMALL)), n_features)
        self._clock[[N_STORED, CREDIT]] = (
            n_rows,
            max(wait, min(n_rows, _DOUBLING_UNTIL) * 2) * state.FULL_CREDIT,
        )
        n_old, ordered = max(n_rows - n_recent, 0), not self._in_table
        after = self._derive(
            Recipe(preset, self._seed, n_rows, n_old, capacity, n_classes, n_features, followed, ordered)
        )
        if before:
            convert_units(after, before.experts)

    def _derive(self, recipe: Recipe) -> Mixture:
        """Make all the state that is not saved."""
        self._recipe = recipe
        pinned = self._pin(build(self._store, self._layout, recipe, self.threads))
        teaching.catch_up(pinned, max(recipe.n_rows - recipe.preset.warm_rows, 0))
        return pinned.state

    def _pin(self, experts: Experts) -> Pinned[Mixture]:
        """Size the live experts and the desk for the classes and features that there are now."""
        n_lines = len(self._history.labels)
        n_outputs, width = 1 if self._amounts else n_lines, experts.trend_linear.shape[1]
        self._categories = with_outputs(self._categories, len(experts.encoder.open_ended) > 0, n_outputs)
        experts = experts._replace(
            live_linear=Linear(*(grown(array, (n_outputs, width)) for array in experts.live_linear)),
            booster=grown(experts.booster, (len(experts.booster), n_outputs)),
        )
        desk = state.blank_desk(experts, len(self._layout), n_lines, int(self._clock[N_STORED]))
        if self._pinned:
            desk.labelled_point[:] = self._pinned.state.desk.labelled_point
        self._clock[[state.LOCATED, state.ASKED_AGE]] = -1
        learned = (self._clock, self._store, self._history, self._categories, self._mixer)
        self._pinned = Pinned(
            Mixture(
                *learned,
                make_priors(self._amounts),
                self._seen,
                self._asked,
                experts,
                desk,
                state.blank_pad(n_lines),
            )
        )
        return self._pinned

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
            "history": as_tree(self._history),
            "context": as_tree(self._seen._replace(point=np.zeros_like(self._seen.point))),
            "categories": as_tree(self._categories),
            "mixer": as_tree(self._mixer),
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        model = cls(seed=tree["seed"], preset=tree["preset"])
        model.reshape(tuple(Feature(*feature) for feature in tree["layout"]), range(tree["n_classes"]))
        model._clock[: state.SAVED_COUNTS], model._in_table = tree["counts"], tree["in_table"]
        for template, name in (
            (model._history, "history"),
            (model._seen, "context"),
            (model._mixer, "mixer"),
        ):
            from_tree(template, tree[name])
        if tree["recipe"]:
            categories = blank_categories(len(tree["categories"]["energy"]) > 0, max(tree["n_classes"], 1))
            model._categories = from_tree(categories, tree["categories"])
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
