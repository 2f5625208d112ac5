"""The default model: it keeps the state, and rebuilds the experts when they are due."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, Self

import numpy as np

from wych.columns.layout import Feature, Layout
from wych.kernels.jit import Floats
from wych.kernels.lanes import LANES, padded
from wych.kernels.ledger import Ledger
from wych.kernels.pinned import Pinned
from wych.kernels.state import Tree, as_tree, from_tree, grown
from wych.models.default import step
from wych.models.default.build import CENTRE, UNIT, Experts, Recipe, build
from wych.models.default.context import Context, blank_context
from wych.models.default.encoder import squash, unsquash
from wych.models.default.experts.history import blank_history, make_rates, with_lines
from wych.models.default.experts.linear import Linear, blank_table
from wych.models.default.experts.metric import MAX_DIMS
from wych.models.default.experts.sheet import MASS, N_VIEWS, SUM
from wych.models.default.mixer import blank_mixer, make_priors
from wych.models.default.presets import FOR_TABLE, TABLE_ROWS, Preset, find_preset
from wych.models.default.step import ASKING, CREDIT, FULL_CREDIT, N_CLASSES, N_LABELS, N_STORED, Desk, Mixture
from wych.models.default.store import empty_store, resized, room_for, take, thin
from wych.models.protocol import OLDEST, Event, Learner, Task

_CATEGORY_LINES = 1 << 15
_LEAST_WAIT = 3.0
_FOLLOW_FROM = 24  # labels
_LONGEST_WAIT = 2.5  # times the usual wait for a rebuild, while nothing surprises


class _Mixture(Learner):
    note_width = step.NOTE_WIDTH

    def __init__(self, *, seed: int = 0, preset: str = "default") -> None:
        find_preset(preset)
        self._seed, self._preset = seed, preset
        self._amounts = self.task == "regression"
        self._layout: Layout = ()
        self._recipe: Recipe | None = None
        self._table_rows = 0
        self._clock = np.zeros(ASKING + 1, np.int64)
        self._clock[step.NEWEST_LABELLED] = -1
        self._store = empty_store()
        n_lines = 2 * self._amounts
        self._history = blank_history(n_lines)
        self._seen, self._asked = blank_context(n_lines), blank_context(n_lines)
        self._categories = np.zeros((0, 0), np.float32)
        self._priors = make_priors(self._amounts)
        self._mixer = blank_mixer(self._priors)
        self._experts: Experts | None = None
        self._pinned: Pinned[Mixture] | None = None

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        retired = sum(feature.retired for feature in layout) > sum(
            feature.retired for feature in self._layout
        )
        self._layout, self._clock[N_CLASSES] = layout, len(classes)
        n_lines = 2 if self._amounts else len(classes)
        self._store = resized(self._store, int(self._clock[N_STORED]), len(self._store.targets), len(layout))
        self._history = with_lines(self._history, n_lines)
        self._seen, self._asked = (
            context._replace(
                echo=grown(context.echo, (n_lines, N_VIEWS)), row=grown(context.row, (len(layout),), np.nan)
            )
            for context in (self._seen, self._asked)
        )
        if self._experts and retired:
            self._rebuild()
        elif self._experts:
            self._pin(self._experts)

    def fold(self, ledger: Ledger, start: int, stop: int) -> Sequence[Event]:
        if self._pinned is None:
            start = self._wait_for_label(ledger, start, stop)
        while start < stop:
            start = step.fold(self._pinned, ledger.pinned, start, stop)  # type: ignore[arg-type]
            if start < 0:
                start = -start
                self._rebuild()
        return ()

    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        out = np.empty((len(values), 1 if self._amounts else len(self._history.labels)))
        if self._pinned is None:
            out[:] = np.nan if self._amounts else 0
        else:
            step.answer(self._pinned, values, age, out)
        return out

    def begin_table(self, n_rows: int) -> None:
        self._table_rows = n_rows

    def end_table(self) -> None:
        if self._experts:
            self._rebuild(FOR_TABLE if self._preset != "fast" else None)
        self._table_rows = 0

    def _wait_for_label(self, ledger: Ledger, start: int, stop: int) -> int:
        """There are no experts before the first label. Returns the record after it, or `stop`."""
        tape, slots = ledger.tape, ledger.slots
        first = start + int(np.argmax(np.r_[~np.isnan(tape.target[start:stop]), True]))
        step.leave_unanswered(slots, tape.slot[start:first], self._amounts)
        if first == stop:
            return stop
        self._store = store = resized(self._store, 0, 1, len(self._layout))
        store.trends[0] = store.surprises[0] = store.numbers[0] = 0
        store.values[0] = slots.values[tape.slot[first]]
        store.targets[0], store.weights[0] = tape.target[first], tape.weight[first]
        self._clock[[N_LABELS, N_STORED, step.NEWEST_LABELLED]] = 1, 1, tape.row[first]
        self._rebuild()
        return first + 1

    def _rebuild(self, special: Preset | None = None) -> None:
        """Thin the store, and build new experts on it."""
        preset, n_labels, n_features = (
            find_preset(self._preset),
            int(self._clock[N_LABELS]),
            len(self._layout),
        )
        room = room_for(preset.recent_rows + preset.old_rows, n_features)
        n_recent, n_old = int(preset.recent_rows * room), int(preset.old_rows * room)
        wait = min(preset.period * max(room, 0.25), n_labels * preset.growth + _LEAST_WAIT)
        if self._table_rows:  # Few rebuilds teach the mixer enough, and the last one does the real work.
            n_recent, n_old, wait = (
                int(TABLE_ROWS * room_for(TABLE_ROWS // 8, n_features)),
                0,
                n_labels * 0.6 + 1,
            )
            wait = min(wait, n_recent / 2)
        rng = np.random.default_rng([self._seed, n_labels, 1])
        rows = take(self._store, slice(self._clock[N_STORED]))
        n_rows = thin(rows, n_recent, n_old, not self._amounts, rng)
        spare = 1 if special else int(wait * _LONGEST_WAIT) + 1
        if n_rows + spare > len(self._store.targets):
            self._store = resized(
                self._store, n_rows, (n_rows + spare) * (3 if n_rows > 256 else 1), n_features
            )
        self._clock[[N_STORED, CREDIT]] = n_rows, wait * FULL_CREDIT
        before = self._experts
        self._recipe = Recipe(
            preset=special or preset,
            seed=self._seed,
            n_rows=n_rows,
            capacity=n_rows + spare,
            n_old=max(n_rows - n_recent, 0),
            n_classes=0
            if self._amounts
            else int(max(rows.targets[:n_rows].max() + 1, len(before.priors) if before else 0)),
            n_features=n_features,
            followed=self._followed(),
            ordered=not self._table_rows,
        )
        experts = self._derive(self._recipe)
        if before:
            self._convert_units(before, experts)

    def _derive(self, recipe: Recipe) -> Experts:
        with (
            ThreadPoolExecutor(self.threads)
            if self.threads > 1 and recipe.n_rows > 500
            else nullcontext() as pool
        ):
            experts = build(self._store, self._layout, recipe, pool)
        pinned = self._pin(experts)
        step.relearn(pinned, max(recipe.n_rows - max(recipe.preset.warm_rows, 1), 0), recipe.n_rows)
        return experts

    def _followed(self) -> list[int]:
        """Free lanes go, for good, to the numbers that matter most among those with many values."""
        followed = list(self._recipe.followed) if self._recipe else []
        if (
            self._experts
            and len(followed) < LANES
            and self._clock[N_LABELS] >= _FOLLOW_FROM
            and not self._table_rows
        ):
            numbers = self._experts.encoder.numbers
            newest = np.sort(self._store.values[: self._clock[N_STORED]][-128:, numbers], axis=0)
            numbers = numbers[(newest[1:] > newest[:-1]).sum(axis=0) >= 4]
            ranked = numbers[np.argsort(-self._experts.gains[numbers], kind="stable")].tolist()
            followed += [feature for feature in ranked if feature not in followed]
        return followed[:LANES]

    def _convert_units(self, before: Experts, after: Experts) -> None:
        """Restate what outlives a rebuild in the new experts' scales."""
        old, new = before.trends.columns, after.trends.columns
        both = (old >= 0) & (new >= 0)
        with np.errstate(all="ignore"):
            stretch = after.encoder.inverse_scales[new[both]] / before.encoder.inverse_scales[old[both]]
            shift = (
                before.encoder.centres[old[both]] - after.encoder.centres[new[both]]
            ) * after.encoder.inverse_scales[new[both]]
            for context in (self._seen, self._asked):
                levels = squash(unsquash(context.levels[:, both].astype(np.float64)) * stretch + shift)
                context.levels[:] = 0
                context.levels[:, both] = np.where(np.abs(levels) < 40, levels, 0)
            if self._amounts:
                ratios = (
                    np.array([before.frame[UNIT], before.frame[CENTRE] - after.frame[CENTRE]])
                    / after.frame[UNIT]
                )
                ratio, offset = ratios if (np.abs(ratios) < 1e4).all() else (0, 0)
                for sheet in (self._history.labels, self._seen.echo, self._asked.echo):
                    sheet[SUM] = np.clip(sheet[SUM] * ratio + sheet[MASS] * offset, -1e5, 1e5)
                self._categories[:] = np.clip(self._categories * ratio, -1e3, 1e3)

    def _pin(self, experts: Experts) -> Pinned[Mixture]:
        """Size the live experts and the desks for the classes and features there are now."""
        n_lines = len(self._history.labels)
        n_outputs, width = 1 if self._amounts else n_lines, experts.trend_linear.shape[1]
        if len(experts.encoder.open_ended) and not len(self._categories):
            self._categories = blank_table(_CATEGORY_LINES, n_outputs)
        self._categories = grown(self._categories, (len(self._categories), n_outputs))
        self._experts = experts._replace(
            live_linear=Linear(*(grown(array, (n_outputs, width)) for array in experts.live_linear)),
            booster=grown(experts.booster, (len(experts.booster), n_outputs)),
        )
        desk, pending = (
            Desk(
                row=np.zeros(len(self._layout)),
                note=np.zeros(step.NOTE_WIDTH, np.float32),
                answer=np.zeros(n_outputs),
                z=np.zeros(width, np.float32),
                sheet=np.zeros((n_lines, N_VIEWS), np.float32),
                scores=np.zeros((4, padded(n_outputs)), np.float32),
                keys=np.zeros(len(experts.encoder.open_ended), np.uint32),
                work=np.zeros(LANES + 2 * N_VIEWS, np.float32),
                rates=make_rates(),
                labelled_point=np.zeros(MAX_DIMS // 2, np.int32),
            )
            for _ in range(2)
        )
        if self._pinned:
            old = self._pinned.state
            desk.labelled_point[:] = old.desk.labelled_point
            pending = old.pending._replace(row=grown(old.pending.row, desk.row.shape, np.nan))
        self._clock[[step.LOCATED, step.ANSWERED_AGE]] = -1
        contexts = (self._seen, self._asked, pending)
        durable = (self._clock, self._store, self._history, self._categories, self._mixer, self._priors)
        self._pinned = Pinned(Mixture(*durable, *contexts, self._experts, desk))
        return self._pinned

    def snapshot(self) -> Tree:
        return {
            "seed": self._seed,
            "preset": self._preset,
            "layout": [list(feature) for feature in self._layout],
            "n_classes": int(self._clock[N_CLASSES]),
            "counts": self._clock[: step.SAVED_COUNTS],
            "rows": as_tree(take(self._store, slice(self._clock[N_STORED]))),
            "table_rows": self._table_rows,
            "recipe": self._recipe and {**self._recipe._asdict(), "preset": self._recipe.preset._asdict()},
            "history": as_tree(self._history),
            "context": as_tree(self._seen),
            "categories": self._categories,
            "mixer": as_tree(self._mixer),
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        model = cls(seed=tree["seed"], preset=tree["preset"])
        model.reshape(tuple(Feature(*feature) for feature in tree["layout"]), range(tree["n_classes"]))
        model._clock[: step.SAVED_COUNTS], model._table_rows = tree["counts"], tree["table_rows"]
        n_features = len(model._layout)
        n_rows, recipe = int(model._clock[N_STORED]), tree["recipe"]
        model._store = resized(model._store, 0, recipe["capacity"] if recipe else 0, n_features)
        from_tree(take(model._store, slice(n_rows)), tree["rows"])
        from_tree(model._history, tree["history"])
        from_tree(model._seen, tree["context"])
        from_tree(model._mixer, tree["mixer"])
        model._categories = np.array(tree["categories"], np.float32)
        if recipe:
            model._recipe = Recipe(**{**recipe, "preset": Preset(**recipe["preset"])})
            model._derive(model._recipe)
        return model


class MixtureClassifier(_Mixture):
    """The default model, for classes."""


class MixtureRegressor(_Mixture):
    """The default model, for amounts."""

    task: Task = "regression"
