"""The model, the watchers and the decisions, folded over one log of records."""

from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from wych.core.buffer import AMOUNT_ANSWERS
from wych.core.layout import Feature, Layout
from wych.core.stage import Event
from wych.core.state import Tree, class_room, grown
from wych.job.decisions import Rule, decide
from wych.job.ring import Ring, Widths
from wych.job.settings import Settings
from wych.models.build import build_learner, learner_class
from wych.monitors import make_monitors, restore_monitors, snapshot_monitors

KEPT_EVENTS = 1000


class Stages:
    """The model folds each record at once. The rest may lag, until `drain` is called."""

    def __init__(self, settings: Settings, tree: Tree | None = None) -> None:
        self.regression = settings.task == "regression"
        self.layout: Layout = ()
        self.classes: list[Any] = []
        self.rule = Rule(np.zeros(0), np.array([np.nan, np.nan, 0.0]), -1, 0.5, False)
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self.n_events = 0
        self.folded = 0  # the model's place on the records
        self._followed = 0  # everyone else's
        if tree is None:
            self.learner = build_learner(settings.model, settings.task, settings.seed, settings.parameters)
            finds_novelty = self.learner.finds_novelty
            self.watchers = (
                make_monitors(settings.task, settings.seed, finds_novelty) if settings.watch else []
            )
        else:
            self.learner = learner_class(settings.model, settings.task).restore(tree["learner"])
            self._restore(tree)
        self.ring = Ring(self.widths())
        self._model_events: list[Event] = []
        self._watchers_events: list[list[Event]] = [[] for _ in self.watchers]

    def widths(self) -> Widths:
        # Answers widen in steps, so that hundreds of classes copy the stream buffer only a few times.
        n_answers = AMOUNT_ANSWERS if self.regression else class_room(len(self.classes))
        return Widths(len(self.layout), n_answers, self.learner.cache_width)

    def reshape(self, layout: Layout, new_classes: Sequence[Any] = ()) -> None:
        self.drain()
        self.layout = layout
        self.classes += new_classes
        self.rule = self.rule._replace(seen=grown(self.rule.seen, (len(self.classes),)))
        for stage in (self.learner, *self.watchers):
            stage.reshape(layout, tuple(self.classes))
        self.ring.widen(self.widths())

    def rewind(self, n_records: int) -> None:
        """Get ready for a new log of records."""
        self.drain()
        self.folded = self._followed = 0
        self.ring.lengthen_records(n_records)

    def process(self, stop: int) -> None:
        if stop <= self.folded:
            return
        self._model_events += self.learner.process(self.ring.buffer, self.folded, stop)
        self.folded = stop

    def _follow(self, stop: int) -> None:
        """Bring the watchers and the decisions up to a record that the model has reached."""
        start, buffer = self._followed, self.ring.buffer
        for watcher, events in zip(self.watchers, self._watchers_events, strict=True):
            events += watcher.process(buffer, start, stop)
        # Last, since a watcher may move a row's probabilities to a class that its group was just given.
        decide(buffer.pinned, self.ring.pinned_stubs, start, stop, self.rule, self.regression)
        self._followed = stop

    def drain(self) -> None:
        if self._followed < self.folded:
            self._follow(self.folded)
        if any(lists := [self._model_events, *self._watchers_events]):
            new = sorted(chain.from_iterable(lists), key=lambda event: event["row"])
            self.events += new
            self.n_events += len(new)
            for events in lists:
                events.clear()

    def snapshot(self) -> Tree:
        self.drain()
        return {
            "layout": [list(feature) for feature in self.layout],
            "seen": self.rule.seen,
            "past": self.rule.past,
            "events": list(self.events),
            "n_events": self.n_events,
            "classes": list(self.classes),
            "learner": self.learner.snapshot(),
            "watchers": snapshot_monitors(self.watchers),
        }

    def _restore(self, tree: Tree) -> None:
        self.layout = tuple(Feature(*feature) for feature in tree["layout"])
        self.classes, self.n_events = list(tree["classes"]), tree["n_events"]
        self.events += tree["events"]
        self.watchers = restore_monitors(tree["watchers"])
        seen = np.array(tree["seen"], np.float64).reshape(len(self.classes))
        self.rule = self.rule._replace(seen=seen, past=np.array(tree["past"], np.float64).reshape(3))
