"""The model, the monitors and the decider, which work through one log of records in that order."""

from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from wych.core.buffer import AMOUNT_ANSWERS
from wych.core.layout import Layout, restore_layout, snapshot_layout
from wych.core.stage import Event
from wych.core.state import Tree, class_room
from wych.decisions.decider import Decider
from wych.decisions.policy import Policy
from wych.events.editing import named
from wych.job.pending.store import PendingStore, Widths
from wych.job.settings import Settings
from wych.kernels.chain import Step
from wych.kernels.jit import Floats
from wych.models.build import build_learner, learner_class
from wych.models.protocol import Spell
from wych.monitors import make_monitors, snapshot_monitors, with_reference
from wych.monitors.baseline import BaselineMonitor

KEPT_EVENTS = 1000


class Stages:
    """The model processes each record at once. The others may lag, until `drain` is called."""

    def __init__(self, settings: Settings, spell: Spell, tree: Tree | None = None) -> None:
        self.regression = settings.task == "regression"
        self._settings, self._spell = settings, spell
        self.layout: Layout = restore_layout(tree["layout"]) if tree else ()
        self.classes: list[Any] = list(tree["classes"]) if tree else []
        self.events: deque[Event] = deque(tree["events"] if tree else (), KEPT_EVENTS)
        self.n_events: int = tree["n_events"] if tree else 0
        self.n_processed = 0  # the model's place in the log
        self._n_followed = 0  # everyone else's
        self._new_events: list[Event] = []
        if tree:
            self.learner = learner_class(settings.model, settings.task).restore(tree["learner"])
        else:
            self.learner = build_learner(settings.model, settings.task, settings.seed, settings.parameters)
        self.policy = settings.policy(self.learner.aim)
        self.decider = Decider.restore(tree["decider"]) if tree else Decider(self.policy)
        self.decider.configure(self.policy)
        self.decider.reshape(self.layout, self.classes)
        self.decider.check_indices()
        self._make_monitors(tree["monitors"] if tree else ())
        self.baseline = BaselineMonitor.restore(tree["baseline"]) if tree and tree.get("baseline") else None
        self._watch_baseline()
        self.store = PendingStore(self._widths(), np.nan if self.regression else 0.0)

    def _make_monitors(self, saved: Sequence[Tree]) -> None:
        settings = self._settings
        self.monitors = make_monitors(
            settings.task,
            finds_novelty=self.learner.finds_novelty,
            watch=settings.watch,
            quantiles=settings.quantiles,
            saved=saved,
        )
        for monitor in self.monitors if self.layout or self.classes else ():  # Some may be new.
            monitor.reshape(self.layout, tuple(self.classes))

    def _watch_baseline(self) -> None:
        """Keep the monitor of the baseline column's error in step with the settings."""
        column = self._settings.baseline if self._settings.watch else None
        if column != (self.baseline and self.baseline.column):
            self.baseline = None if column is None else BaselineMonitor(column, self._settings.task)

    def set_reference(self, values: Floats) -> None:
        """Compare the rows to come with these, of shape (n_rows, n_features)."""
        self.drain()
        self.monitors = with_reference(self.monitors, values, self.layout)
        self.monitors[-1].reshape(self.layout, tuple(self.classes))

    def _widths(self) -> Widths:
        # Answers widen in steps, so that hundreds of classes copy the buffer only a few times.
        n_amounts = AMOUNT_ANSWERS + len(self._settings.quantiles)
        n_answers = n_amounts if self.regression else class_room(len(self.classes))
        return Widths(len(self.layout), n_answers, self.learner.cache_width)

    def configure(self, settings: Settings, policy: Policy) -> None:
        self.drain()
        before, self._settings, self.policy = self._settings, settings, policy
        self.decider.configure(policy)
        self._watch_baseline()
        if settings.quantiles != before.quantiles:
            self._make_monitors(snapshot_monitors(self.monitors))
            self.store.reshape(self._widths())
            self.store.buffer.pending.answers[:, AMOUNT_ANSWERS:] = np.nan

    def reshape(self, layout: Layout, new_classes: Sequence[Any] = ()) -> None:
        self.layout = layout
        self.classes += new_classes
        for stage in (self.learner, *self.monitors):
            stage.reshape(layout, tuple(self.classes))
        self.decider.reshape(layout, self.classes)
        self.store.reshape(self._widths())

    def begin_log(self, n_records: int) -> None:
        """Get ready for a new log of records, which the caller writes to `store.buffer.records`."""
        self.drain()
        self.n_processed = self._n_followed = 0
        self.store.lengthen_records(n_records)

    def process(self, stop: int) -> None:
        """Bring the model up to a record."""
        if stop > self.n_processed:
            self._new_events += self.learner.process(self.store.buffer, self.n_processed, stop)
            self.n_processed = stop

    def process_until(self, stop: int, test: Step) -> None:
        """Bring the model some way towards a record, and no further than a halt of `test`."""
        self.n_processed, events = self.learner.process_until(self.store.buffer, self.n_processed, stop, test)
        self._new_events += events

    def pass_over(self) -> None:
        """Leave the next record out. Call `drain` first."""
        self.n_processed = self._n_followed = self.n_processed + 1

    def drain(self) -> None:
        """Bring the monitors and the decider up to the model."""
        start, stop, store = self._n_followed, self.n_processed, self.store
        if start < stop:
            self._n_followed = stop
            self._new_events += chain(*(each.process(store.buffer, start, stop) for each in self.monitors))
            if self.baseline:
                self._new_events += self.baseline.process(
                    store.buffer, store.decisions.state.baseline, start, stop
                )
            # Last, since a monitor may move a row's probabilities to a class that its group was just given.
            self.decider.process(store.buffer, store.decisions, start, stop)

    def raise_events(self, others: Sequence[Event] = ()) -> None:
        """Drain, and add the stages' new events and `others` to `events`, in the order of their rows."""
        self.drain()
        if self._new_events or others:
            new, self._new_events = [*self._new_events, *others], []
            new.sort(key=lambda event: (event["row"], event["kind"], event.get("source", "")))
            self.events += [named(event, self._spell) for event in new]
            self.n_events += len(new)

    def events_since(self, n_events: int) -> list[Event]:
        n_new = self.n_events - n_events
        return list(self.events)[-n_new:] if n_new > 0 else []

    def recover(self) -> None:
        """After a stage has raised, drop the rest of the log, and derive all that is not saved afresh."""
        self.n_processed = self._n_followed = 0
        threads, self.learner = self.learner.threads, type(self.learner).restore(self.learner.snapshot())
        self.learner.threads = threads
        self._make_monitors(snapshot_monitors(self.monitors))
        self.reshape(self.layout)

    def snapshot(self) -> Tree:
        self.raise_events()
        return {
            "layout": snapshot_layout(self.layout),
            "classes": list(self.classes),
            "events": list(self.events),
            "n_events": self.n_events,
            "learner": self.learner.snapshot(),
            "monitors": snapshot_monitors(self.monitors),
            "baseline": self.baseline and self.baseline.snapshot(),
            "decider": self.decider.snapshot(),
        }
