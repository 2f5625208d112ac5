"""A learner that writes down what the job tells it."""

import numpy as np

from wych.core.buffer import OLDEST
from wych.models.protocol import Learner


def numbered(first, stop):
    """Rows of one number."""
    return np.sin(np.arange(first, stop))[:, None]


class Spy(Learner):
    """`log` holds ("row", row), ("label", row, label, weight) and ("class", label), in order."""

    cache_width = 1

    def __init__(self, *, seed=0):
        self.log, self.classes, self.ages, self.tables = [], [], [], []

    def reshape(self, layout, classes):
        self.log += [("class", label) for label in classes[len(self.classes) :]]
        self.classes = list(classes)

    def process(self, buffer, start, stop):
        pending = buffer.pending
        for row, slot, target, weight in zip(
            *(part[start:stop].tolist() for part in buffer.records), strict=True
        ):
            if np.isnan(target):
                pending.cache[slot, 0] = row
                pending.answers[slot, : len(self.classes)] = self.answer(pending.values[:1])[0]
                self.log.append(("row", row))
            else:
                assert pending.cache[slot, 0] == row, "the slot was lost"
                self.log.append(("label", row, self.classes[int(target)], weight))
        return ()

    def answer(self, values, age=OLDEST):
        self.ages.append(age)
        return np.full((len(values), len(self.classes)), 1 / max(len(self.classes), 1))

    def begin_table(self, n_rows):
        self.tables.append((n_rows, len(self.log)))

    def snapshot(self):
        return {"log": [list(entry) for entry in self.log], "classes": self.classes}

    @classmethod
    def restore(cls, tree):
        spy = cls()
        spy.log, spy.classes = [tuple(entry) for entry in tree["log"]], list(tree["classes"])
        return spy


def labels_in(job):
    """Each delivered label as (its row, the label, the newest row at the time)."""
    newest, labels = None, []
    for kind, *entry in job.learner.log:
        if kind == "row":
            newest = entry[0]
        elif kind == "label":
            labels.append((entry[0], entry[1], newest))
    return labels
