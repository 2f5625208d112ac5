"""The experts and the stacker over them: which are awake, and when each is refitted."""

import copy
import math
from dataclasses import asdict

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout
from wych.core.state import Tree, grown
from wych.kernels.chain import Step
from wych.kernels.jit import Floats
from wych.kernels.pinned import Pinned
from wych.kernels.simd import padded
from wych.models.default import history as h
from wych.models.default import stacker as s
from wych.models.default import stacker_state
from wych.models.default.cache import AWAKE, N_MEMBERS
from wych.models.default.expert import Expert, Output, Outputs, Shape
from wych.models.default.experts import EXPERTS
from wych.models.default.feature_store import FeatureStore
from wych.models.default.inputs import BATCH_ROWS, encode_records
from wych.models.default.presets import Preset
from wych.models.default.recall import NEW_ROWS, recall
from wych.models.default.refits import RefitQueue
from wych.models.default.reservoir import scattered
from wych.models.default.schedule import LATE_LABELS, Schedule
from wych.models.default.short_memory.model import ShortMemory

SHORT_MEMORY = "short memory"

_SHORT_PRICE = 0.05
_FREE = -1e9  # a price
_CLEAR_LEAD = 0.15  # of the loss
_SHORT_ROWS = 8192  # that the short-memory expert is given as it wakes
_REFIT_BUDGET = 8e6  # nanoseconds at each tick
_SUPPORT_LABELS = 8000  # from which the short-memory expert may lean on the others
_MATURE = 1.5  # delays, after which the experts have learned from rows with a history
_SERIAL_ROWS = 8192  # on which the labels' independence is measured
_SERIAL = 0.5  # the independence below which they come in runs
_LONG_RUNS = 0.35  # and below which the runs matter even to late labels
# While fresh labels come in runs, the long-memory experts wait for so many independent ones, and cost more.
_SERIAL_LABELS, _SERIAL_PRICE = 10_000, 5


def declared_outputs() -> dict[str, tuple[Output, ...]]:
    """Each expert's outputs, in the stacker's order."""
    return {SHORT_MEMORY: (Output(SHORT_MEMORY),)} | {kind.name: kind.outputs for kind in EXPERTS}


class Ensemble:
    """Between two calls of `tick`, it may process BATCH_ROWS records."""

    def __init__(self, short: ShortMemory, store: FeatureStore, preset: Preset, aims_at_median: bool) -> None:
        self.short, self.store, self._preset = short, store, preset
        self._outputs = declared_outputs()
        self._numbers = {name: number for number, name in enumerate(self._outputs)}
        self.stacker = stacker_state.blank_stacker(
            self._outputs, store.target_scale, store.amounts, aims_at_median
        )
        stacker_state.wake(self.stacker, 0, self._outputs[SHORT_MEMORY])
        self.experts: dict[str, Expert] = {}
        self._refits = RefitQueue()
        self._schedule = Schedule()
        self._labels_have_stopped = False
        self._fit_shape()

    def reshape(self, layout: Layout, n_classes: int) -> None:
        """The short-memory expert is the soonest to learn something new, unless that is told by text."""
        has_changed = layout != self.store.layout
        if has_changed and any(
            new.retired != old.retired for new, old in zip(layout, self.store.layout, strict=False)
        ):
            self._refits.cancel()
        self.store.reshape(layout, n_classes)
        self._fit_shape()
        if has_changed or not self._shape.n_words:
            self._wake_short()

    def steps(self, buffer: StreamBuffer) -> list[Step]:
        """How it processes records, which the short-memory expert has been through if that is awake."""
        steps = self.store.steps(buffer, AWAKE if self.short_is_awake else 0)
        if self.active and not (self._labels_have_stopped and self._is_serial):
            steps += self.stacking_steps(buffer)
        return steps

    def stacking_steps(self, buffer: StreamBuffer) -> list[Step]:
        """How the awake experts and the stacker process records that have their history."""
        inputs, n_classes = self.store.inputs, self.store.n_classes
        return [
            (encode_records, inputs, buffer.pinned, self._reads_tokens, self._learns),
            *[expert.step(inputs, n_classes, outputs) for expert, outputs in self.active],
            (s.process_stacker, self._pinned, buffer.pinned, n_classes),
        ]

    def serves(self, age: float) -> bool:
        """Whether the stacker should answer a row that comes so many rows after the newest labelled one.

        Where labels come in runs, the long-memory experts lean on the latest, and cannot do without them.
        """
        return bool(self.active) and not (self._is_serial and self._is_overdue(age))

    @property
    def _is_serial(self) -> bool:
        return self.stacker.status.item(s.INDEPENDENCE) < 1

    @property
    def _leans_on_runs(self) -> bool:
        return self._is_serial and self.store.lag < BATCH_ROWS

    @property
    def _needs_short(self) -> bool:
        """Whether the runs outlast the labels' delay, as far as can be told."""
        return self._leans_on_runs or self.stacker.status.item(s.INDEPENDENCE) < _LONG_RUNS

    def _is_overdue(self, age: float) -> bool:
        return age > 2 * self.store.history.clock.item(h.LAG) + BATCH_ROWS

    def tick(self) -> None:
        """Do the work that is due."""
        store, schedule, n_labels = self.store, self._schedule, self.store.n_labels
        clock, history_lag = store.history.clock, store.lag if store.key_reasons else 0
        self._replay(n_labels - schedule.replayed)
        schedule.replayed = n_labels
        if history_lag > max(LATE_LABELS, n_labels / _MATURE):  # Such answers say little of the experts.
            self._ignore_pending()
        if schedule.judging_is_due(n_labels):
            self._judge()
        cannot_only_thin = store.is_full and (schedule.review_is_near(n_labels) or self._refits.is_busy)
        if cannot_only_thin or schedule.review_is_due(n_labels, self._shape.n_words > 0, history_lag):
            self._review()
        elif store.is_full:
            store.thin()
        schedule.note_rise(rise := stacker_state.rise(self.stacker))
        if not self.short_is_awake and rise > schedule.telling_rise:
            schedule.note_drift(n_labels)
            self._wake_short()
        elif self.short_is_awake and schedule.may_recall(n_labels) and self.short.has_broken(NEW_ROWS):
            self._recall()
        self._advance_refits(_REFIT_BUDGET)
        self._labels_have_stopped = self._is_overdue(clock[h.NEWEST_ROW] - clock[h.NEWEST_LABELLED])
        store.await_labels()
        store.make_room()

    def rehearse_table(self) -> None:
        """Fit every expert as at the end of the table, so that its last rows tell what each will be worth."""
        self.short.grow_for_table()
        self._schedule.may_judge = False
        self._try_all_afresh()
        self._advance_refits(math.inf)

    def end_table(self) -> None:
        if self._schedule.reviewed:
            self._review()
            self._advance_refits(math.inf)
        self.store.in_table, self._schedule.may_judge = False, True
        self.store.make_room()

    def _replay(self, n_new: int) -> None:
        for expert, _ in self.active:
            if n_rows := int(n_new * expert.replays * self._preset.replay_share):
                data = self.store.training_set()
                expert.relearn(data, scattered(data.n_rows, n_rows, data.n_labels))

    def _ignore_pending(self) -> None:
        """Let the stacker learn nothing from the rows that have been answered so far."""
        self.stacker.status[s.FROM_ROW] = self.store.history.clock[h.NEWEST_ROW] + 1

    def _review(self) -> None:
        """Bring the inputs up to date, and begin to refit the experts that are awake or due for a trial."""
        n_labels, shares = self.store.n_labels, self.weights()
        refitted_share = sum(shares[one.name] for one, _ in self.active if not one.learn)
        self._schedule.note_review(n_labels, refitted_share, self._preset.review_growth)
        self._refits.cancel()
        if self.store.review(bool(self.stacker.status[s.AIMS_AT_MEDIAN])):
            self._put_all_to_sleep()
            self.experts = {}
            self._ignore_pending()
        self._fit_shape()
        if n_labels >= self._schedule.trials.get(SHORT_MEMORY, 0):
            self._wake_short()
        self._measure_runs()
        if due := list(filter(self._is_due, EXPERTS)):
            self.store.extend_vocabulary()
        data = self.store.training_set()
        for kind in due:
            expert = self.experts[kind.name] = self.experts.get(kind.name) or kind(self._shape)
            if self._refits.start(expert, data):
                self._wake(expert)

    def _is_due(self, kind: type[Expert]) -> bool:
        if any(type(expert) is kind for expert, _ in self.active):
            return True
        needed: float = max(kind.first_labels, self._schedule.trials.get(kind.name, 0))
        if not (self.store.in_table or self.store.has_rare_class or self._detail_pays):
            needed = max(needed, kind.usual_first_labels)
        if kind.price and self._leans_on_runs and not (self._shape.n_words or self.store.has_codes):
            needed = max(needed, _SERIAL_LABELS / self.stacker.status[s.INDEPENDENCE])
        is_allowed = kind.price <= self._preset.highest_price and kind.suits(self._shape)
        return is_allowed and self.store.n_labels >= needed

    @property
    def _detail_pays(self) -> bool:
        """Whether the short memory leads by far, on a stream where a long memory is of some use."""
        return bool(self.active) and stacker_state.saving(self.stacker, 0) > _CLEAR_LEAD

    def _put_all_to_sleep(self) -> None:
        for name in list(self.experts):
            self._put_to_sleep(name)
        self._schedule.trials = {}

    def _try_all_afresh(self) -> None:
        self._put_all_to_sleep()
        self._review()

    def _advance_refits(self, budget: float) -> None:
        for expert in self._refits.advance(budget):
            self._wake(expert)

    def _recall(self) -> None:
        """After a break, refit all experts on the rows of an earlier concept, if that has come back."""
        self._schedule.recalled = self.store.n_labels
        if self._is_serial:  # The newest rows are one run, which any like it would seem to explain.
            return
        if (rows := recall(self.store.training_set())) is not None:
            self.short.start_from(*self.store.stored_rows(rows[-_SHORT_ROWS:]))
            self.store.favour(rows)
            self._try_all_afresh()

    def _judge(self) -> None:
        """Put an expert to sleep if it does not earn its price."""
        self._schedule.judged = self.store.n_labels
        self._measure_runs()
        idlest = (
            stacker_state.idlest(self.stacker, self._prices(), self._needs_short) if self.active else None
        )
        if idlest is not None:
            self._put_to_sleep(list(self._numbers)[idlest])
            if not idlest:
                self._schedule.note_idle_short(self.store.n_labels)

    def _prices(self) -> Floats:
        """The share of the loss that each expert must now save. It is negative for one that stays awake."""
        usual = [_SHORT_PRICE, *(kind.price for kind in EXPERTS)]
        prices = np.array(usual) * (_SERIAL_PRICE if self._leans_on_runs else 1)
        if self._needs_short or self.store.in_table:
            prices[0] = _FREE
        if not (self._needs_short or self._shape.n_words):
            for number, kind in enumerate(EXPERTS, 1):
                # It must be there to take over from a dearer expert, unless that is far the better.
                dearer = [
                    at for at, price in enumerate(usual) if price > kind.price and self._awake >> at & 1
                ]
                savings = [stacker_state.saving(self.stacker, at) for at in dearer]
                if self.store.n_labels < kind.grace or (kind.grace and max(savings, default=1) < _CLEAR_LEAD):
                    prices[number] = _FREE
        return prices

    def _measure_runs(self) -> None:
        """Where labels come in runs, each counts for less, and the short-memory expert stays awake."""
        independence = 1.0 if self.store.in_table else self.store.training_set().independence(_SERIAL_ROWS)
        self.stacker.status[s.INDEPENDENCE] = max(independence, 0.01) if independence < _SERIAL else 1.0
        self.short.is_supported = not self._is_serial and self.store.n_labels > _SUPPORT_LABELS
        if self._needs_short:
            self._wake_short()

    def _wake(self, expert: Expert) -> None:
        if expert.asleep:
            is_first = self._schedule.trials.pop(expert.name, None) is None
            is_late = is_first and self.store.lag > LATE_LABELS
            stacker_state.wake(self.stacker, self._numbers[expert.name], expert.outputs, is_late)
            self._note_awake()
            if is_late and expert.outputs[0].share and not self._is_serial:
                self._put_to_sleep(SHORT_MEMORY)

    def _wake_short(self) -> None:
        if not self.short_is_awake:
            self.short.start_from(*self.store.stored_rows(slice(-_SHORT_ROWS, None)))
            stacker_state.wake(self.stacker, 0, self._outputs[SHORT_MEMORY])
            self._note_awake()

    def _put_to_sleep(self, name: str) -> None:
        if name in self.experts:
            self._refits.cancel(self.experts[name])
        if self._awake >> self._numbers[name] & 1:
            if self._awake == 1 << self._numbers[name]:
                self._wake_short()
            stacker_state.put_to_sleep(self.stacker, self._numbers[name])
            if name in self.experts and self.experts[name].starts_afresh:
                del self.experts[name]
            self._schedule.note_sleep(name, self.store.n_labels, self.store.lag)
            self._note_awake()

    def _note_awake(self) -> None:
        self._awake = int(self.stacker.status[s.AWAKE_NOW])
        self.short_is_awake = bool(self._awake & 1)
        self.active: list[tuple[Expert, Outputs]] = []
        for name, expert in self.experts.items():
            expert.asleep = not self._awake >> self._numbers[name] & 1
            if not expert.asleep:
                outputs = stacker_state.outputs_of(self.stacker, self._numbers[name])
                self.active.append((expert, Pinned((self.stacker.outputs[outputs[0] : outputs[-1] + 1],))))
        self._reads_tokens = any(expert.reads_tokens for expert, _ in self.active)
        self._learns = any(expert.learn for expert, _ in self.active)

    def _fit_shape(self) -> None:
        batch, n_classes = self.store.inputs.state.batch, self.store.n_classes
        self._shape = Shape(n_classes, batch.z.shape[1], batch.tokens.shape[1], batch.words.shape[1])
        n_lanes, n_outputs = padded(n_classes), len(self.stacker.owners)
        self.stacker = self.stacker._replace(
            class_counts=grown(self.stacker.class_counts, (n_lanes,)),
            outputs=grown(self.stacker.outputs, (n_outputs, BATCH_ROWS, n_lanes)),
            work=np.zeros((N_MEMBERS + 2, max(n_lanes, n_outputs))),
        )
        self._pinned = Pinned(self.stacker)
        self._note_awake()
        for name, expert in list(self.experts.items()):
            if not expert.suits(self._shape):
                self._put_to_sleep(name)
                self.experts.pop(name, None)
            elif expert.shape != self._shape:
                expert.reshape(self._shape)

    def weights(self) -> dict[str, float]:
        """Each awake expert's share of the answer."""
        return stacker_state.expert_shares(self.stacker, list(self._outputs))

    def snapshot(self) -> Tree:
        return {
            "store": self.store.snapshot(),
            "stacker": stacker_state.snapshot_stacker(self.stacker, self._outputs),
            "experts": {name: expert.snapshot() for name, expert in self.experts.items()},
            "refits": self._refits.snapshot(),
            "schedule": asdict(self._schedule),
            "labels_have_stopped": self._labels_have_stopped,
            "short_is_supported": self.short.is_supported,
        }

    def load(self, tree: Tree) -> None:
        """Take back what `snapshot` gave. An expert that it lacks is fitted at the next review."""
        self.store.load(tree["store"])
        self._fit_shape()
        stacker_state.load_stacker(self.stacker, self._outputs, tree["stacker"])
        kinds = {kind.name: kind for kind in EXPERTS}
        self.experts = {name: kinds[name](self._shape) for name in tree["experts"]}
        for name, expert in self.experts.items():
            expert.load(tree["experts"][name])
        self._note_awake()
        self._refits.load(tree["refits"], self.experts, self.store.training_set())
        self._schedule = Schedule(**copy.deepcopy(tree["schedule"]))
        self._labels_have_stopped = tree["labels_have_stopped"]
        self.short.is_supported = tree["short_is_supported"]
