"""Plain models for the monitors to follow, and streams for them to watch."""

import numpy as np

from tests.drive import drive
from wych.monitors import make_monitors, snapshot_monitors


class Scripted:
    """Answers each row as told, with a class number or an amount. A class needs a label first."""

    cache_width = 0

    def __init__(self, answers, y):
        self.task = "regression" if y.dtype.kind == "f" else "classification"
        self.answers, self.classes = np.asarray(answers), []

    def reshape(self, layout, classes):
        self.classes = list(classes)

    def process(self, buffer, start, stop):
        rows = buffer.records.row[start:stop][np.isnan(buffer.records.target[start:stop])]
        if self.task == "regression":
            buffer.pending.answers[rows, 0] = self.answers[rows]
        elif self.classes:
            codes = (self.answers[rows, None] == np.array(self.classes)).argmax(axis=1)
            buffer.pending.answers[rows, codes] = 1
        return []


class Reloading:
    """Replaces a monitor by its restored snapshot before each call."""

    def __init__(self, monitor):
        self.monitor = monitor

    def reshape(self, layout, classes):
        self.monitor.reshape(layout, classes)

    def process(self, buffer, start, stop):
        (self.monitor,) = make_monitors(
            "classification", watch=False, saved=snapshot_monitors([self.monitor])
        )
        return self.monitor.process(buffer, start, stop)


def watch(monitor, X, y, answers=None, **options):
    """Give the slots and events, behind a model that is right unless `answers` says otherwise."""
    model = Scripted(y if answers is None else answers, y)
    return drive(model, X, y, monitors=[monitor], **options)[:2]


def of_kind(events, kind):
    return [event for event in events if event["kind"] == kind]


def blobs(n_rows, entries=(), n_features=6, seed=0, share=0.2):
    """Three round classes, and a further one from each row in `entries`."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=n_rows)
    for label, entry in enumerate(entries, start=3):
        y[(np.arange(n_rows) >= entry) & (random.random(n_rows) < share)] = label
    return random.normal(size=(n_rows, n_features)) + 8 * np.eye(n_features)[y], y
