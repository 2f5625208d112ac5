"""The default model: the short-memory expert alone at first, and the whole ensemble once there is more."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from wych.core.blas import one_blas_thread
from wych.core.buffer import MEDIAN, OLDEST, PREDICTION, StreamArrays, StreamBuffer
from wych.core.layout import Layout, restore_layout, snapshot_layout, token_spans
from wych.core.stage import Event, Task
from wych.core.state import Tree
from wych.errors import UsageError
from wych.kernels.chain import Chain, Step
from wych.kernels.jit import Floats, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.models.default.cache import N_CANDIDATES, OUTPUTS
from wych.models.default.ensemble import SHORT_MEMORY, Ensemble, declared_outputs
from wych.models.default.feature_store import FeatureStore
from wych.models.default.inputs import BATCH_ROWS
from wych.models.default.keys import parse_keys
from wych.models.default.occlusion import Occluder
from wych.models.default.presets import find_preset
from wych.models.default.queries import Queries
from wych.models.default.short_memory.model import ShortMemory
from wych.models.protocol import Key, Learner, Reason, Spell, Support

_REHEARSAL_ROWS, _REHEARSAL_SHARE = 20_000, 0.88
_FIRST_TICK = 8  # records
# The ensemble starts at so many labels or so many rows without one, or at once where there is text.
_ENSEMBLE_LABELS, _ENSEMBLE_UNLABELLED = 192, 128


@kernel()
def _keep_sign(pinned: Pinned[tuple[Floats]], buffer: Pinned[StreamArrays], start: int, stop: int) -> None:
    """Amounts that have never been negative get no negative answer."""
    (floor,), (records, pending) = pinned.state, buffer.state
    for record in range(start, stop):
        if records.target[record] < 0:
            floor[0] = -np.inf
        elif np.isnan(records.target[record]):
            for column in (PREDICTION, MEDIAN):
                if pending.answers[records.slot[record], column] < floor[0]:
                    pending.answers[records.slot[record], column] = floor[0]


class DefaultClassifier(Learner):
    """The default model, for classes.

    Parameters
    ----------
    preset : {"default", "fast"}
    keys : list of str, optional
        The columns, or pairs such as "store+department", whose history is kept. By default it chooses.
    """

    def __init__(self, *, seed: int = 0, preset: str = "default", keys: Sequence[str] | None = None) -> None:
        self._seed, self._preset_name, self._preset = seed, preset, find_preset(preset)
        self._named_keys, self._amounts = parse_keys(keys), self.task == "regression"
        n_outputs = 1 + sum(map(len, declared_outputs().values()))
        self.cache_width = OUTPUTS + n_outputs * N_CANDIDATES
        self._short = ShortMemory(self._amounts, seed, self._preset.short_memory, self.aim == "mean")
        self._ensemble: Ensemble | None = None
        self._layout: Layout = ()
        self._classes: Sequence[Any] = ()
        self._queries = Queries(self._short, self.cache_width, self._amounts)
        self._last_occluder: tuple[Any, Any] = None, None
        self._floor, self._chain = Pinned((np.zeros(1),)), Chain()
        self._n_records, self._next_tick, self._in_table = 0, _FIRST_TICK, False
        self._rehearsal = 0  # the labels of a table at which the experts are fitted in full for a trial

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        self._layout, self._classes = layout, classes
        self._short.reshape(layout, len(classes))
        self._queries.reshape(len(layout), len(classes))
        if self._ensemble:
            with one_blas_thread():
                self._ensemble.reshape(layout, len(classes))

    def process(self, buffer: StreamBuffer, start: int, stop: int) -> Sequence[Event]:
        while start < stop:
            start = self._advance(buffer, start, stop, None)
        return ()

    def process_until(
        self, buffer: StreamBuffer, start: int, stop: int, test: Step
    ) -> tuple[int, Sequence[Event]]:
        return self._advance(buffer, start, stop, test), ()

    def _advance(self, buffer: StreamBuffer, start: int, stop: int, test: Step | None) -> int:
        """Process records up to the next tick, refit or halt, and return the record after them."""
        short, ensemble, stop = (
            self._short,
            self._ensemble,
            min(stop, start + self._next_tick - self._n_records),
        )
        short.threads, steps = self.threads, list[Step]()
        if not short.n_labels:
            stop = short.await_label(buffer, start, stop)
        elif not ensemble or ensemble.short_is_awake:
            steps += short.steps(buffer)
        if ensemble:
            steps += ensemble.steps(buffer)
        if self._amounts:
            steps.append((_keep_sign, self._floor, buffer.pinned))
        if test:
            arrivals = np.isnan(buffer.records.target[start:stop]).nonzero()[0]
            halt = self._chain.run([*steps, test], start, stop, arrivals + (start + 1))
        else:
            halt = self._chain.run(steps, start, stop)
        if halt:
            short.refit_if_due()
            stop = halt
        if ensemble:
            ensemble.store.note_unlabelled(buffer, start, stop)
        self._n_records += stop - start
        if self._n_records == self._next_tick:
            self._tick()
        return stop

    def _tick(self) -> None:
        """Batch work falls due at fixed counts of records, so that results do not depend on their batches."""
        n_labels = self._short.n_labels
        is_long = n_labels >= _ENSEMBLE_LABELS or self._n_records - 2 * n_labels >= _ENSEMBLE_UNLABELLED
        if not self._ensemble and (is_long or token_spans(self._layout)):
            ensemble, rows = self._new_ensemble(), self._short.rows
            ensemble.store.add_rows(rows.values, rows.targets, rows.weights)
            self._ensemble = self._queries.ensemble = ensemble
        if self._ensemble:
            with one_blas_thread():
                if 0 < self._rehearsal <= self._short.n_labels:
                    self._rehearsal = 0
                    self._ensemble.rehearse_table()
                self._ensemble.tick()
        self._next_tick += min(self._next_tick, BATCH_ROWS)

    def _new_ensemble(self) -> Ensemble:
        store = FeatureStore(self._amounts, self._seed, self._preset, self._named_keys)
        store.reshape(self._layout, len(self._classes))
        store.in_table = self._in_table
        return Ensemble(self._short, store, self._preset, self.aim == "median")

    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        answers = self._queries.answer(values, age)
        return np.maximum(answers, self._floor.state[0]) if self._amounts else answers

    def begin_table(self, n_rows: int) -> None:
        self._in_table = True
        self._rehearsal = int(_REHEARSAL_SHARE * n_rows) if n_rows >= _REHEARSAL_ROWS else 0
        self._short.begin_table()

    def end_table(self) -> None:
        self._in_table = False
        self._short.end_table()
        if self._ensemble:
            with one_blas_thread():
                self._ensemble.end_table()

    def keys(self) -> list[Key]:
        reasons = self._ensemble.store.key_reasons if self._ensemble else {}
        names = (
            tuple(
                self._layout[at].name if self._layout[at].is_calendar else self._layout[at].column
                for at in parts
            )
            for parts in reasons
        )
        return list(map(Key, names, reasons.values()))

    def expert_weights(self) -> dict[str, float]:
        shares = self._ensemble.weights() if self._ensemble else {SHORT_MEMORY: 1.0}
        short_share = shares.pop(SHORT_MEMORY, 0.0)
        return {name: short_share * share for name, share in self._short.learner_weights().items()} | shares

    def _occluder(self) -> Occluder:
        if (basis := (self._layout, self._classes, *Occluder.basis(self._queries))) != self._last_occluder[0]:
            self._last_occluder = basis, Occluder(self._queries, self._layout, self._classes)
        return self._last_occluder[1]

    def importances(self) -> Floats | None:
        if self._ensemble and self._ensemble.serves(OLDEST):
            return self._occluder().reliance()[0]
        return self._short.importances()

    def history_importances(self) -> dict[str, float]:
        return self._occluder().reliance()[1] if self._ensemble and self._ensemble.serves(OLDEST) else {}

    def support(self, values: Floats) -> Support | None:
        if not self._short.n_labels:
            return None
        choice = 0 if self._amounts else int(self.answer(values[None]).argmax())
        return Support(self._occluder().support(values, choice), *self._short.nearest(values, choice))

    def reasons(
        self,
        values: Floats,
        choice: int,
        n_reasons: int,
        spell: Spell,
        answer: Floats | None = None,
        cache: Singles | None = None,
    ) -> list[Reason]:
        if not self._short.n_labels:
            return []
        return self._occluder().reasons(values, choice, n_reasons, spell, answer, cache)

    def _parameters(self) -> dict[str, Any]:
        keys = None if self._named_keys is None else ["+".join(key) for key in self._named_keys]
        return {"seed": self._seed, "preset": self._preset_name, "keys": keys}

    def snapshot(self) -> Tree:
        return {
            "parameters": self._parameters(),
            "layout": snapshot_layout(self._layout),
            "classes": list(self._classes),
            "floor": self._floor.state[0],
            "counts": [self._n_records, self._next_tick],
            "in_table": self._in_table,
            "short_memory": self._short.snapshot(),
            "ensemble": self._ensemble and self._ensemble.snapshot(),
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        model = cls(**tree["parameters"])
        model.reshape(restore_layout(tree["layout"]), tuple(tree["classes"]))
        model._floor.state[0][:], model._in_table = tree["floor"], tree["in_table"]
        model._n_records, model._next_tick = tree["counts"]
        model._short.load(tree["short_memory"])
        if tree["ensemble"]:
            model._ensemble = model._queries.ensemble = model._new_ensemble()
            with one_blas_thread():
                model._ensemble.load(tree["ensemble"])
        return model


class DefaultRegressor(DefaultClassifier):
    """The default model, for amounts. It takes one more parameter, `aim`: "mean" or "median"."""

    task: Task = "regression"

    def __init__(self, *, aim: str = "mean", **parameters: Any) -> None:
        if aim not in ("mean", "median"):
            raise UsageError(f"the aim must be 'mean' or 'median', not {aim!r}.")
        self.aim = aim
        super().__init__(**parameters)

    def _parameters(self) -> dict[str, Any]:
        return super()._parameters() | {"aim": self.aim}
