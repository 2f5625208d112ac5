"""A learner that writes down what the job tells it."""

import numpy as np

import wych
from wych.core.buffer import OLDEST
from wych.models.protocol import Learner, Reason


def numbered(first, stop):
    """Rows of one number."""
    return np.sin(np.arange(first, stop))[:, None]


class Spy(Learner):
    """`log` holds ("row", row), ("label", row, label, weight) and ("class", label), in order."""

    cache_width = 1

    def __init__(self, *, seed=0):
        self.log, self.classes, self.ages, self.tables = [], [], [], []
        self.recalled = []  # for each label: its row, that row's values, and whether it has its cache

    def reshape(self, layout, classes):
        self.log += [("class", label) for label in classes[len(self.classes) :]]
        self.classes = list(classes)

    def process(self, buffer, start, stop):
        pending = buffer.pending
        for row, slot, target, weight in zip(
            *(part[start:stop].tolist() for part in buffer.records), strict=True
        ):
            if np.isnan(target):
                pending.cache[slot, 0] = row + 1
                pending.answers[slot, : len(self.classes)] = self.answer(pending.values[:1])[0]
                self.log.append(("row", row))
            else:
                assert pending.cache[slot, 0] in (0, row + 1), "the slot was lost"
                self.recalled.append((row, pending.values[slot].tolist(), bool(pending.cache[slot, 0])))
                self.log.append(("label", row, self.classes[int(target)], weight))
        return ()

    def answer(self, values, age=OLDEST):
        self.ages.append(age)
        return np.full((len(values), len(self.classes)), 1 / max(len(self.classes), 1))

    def reasons(self, values, choice, n_reasons, spell, answer=None, cache=None):
        said = [f"after {self.log[-1]}", f"for {self.classes[choice]}", f"{spell('shop', values[-1])}"]
        return [Reason(text, (), 1.0) for text in said[:n_reasons]]

    def begin_table(self, n_rows):
        self.tables.append((n_rows, len(self.log)))

    def snapshot(self):
        return {"log": self.log, "classes": self.classes, "recalled": self.recalled}

    @classmethod
    def restore(cls, tree):
        spy = cls()
        spy.log, spy.classes = [tuple(entry) for entry in tree["log"]], list(tree["classes"])
        spy.recalled = [tuple(entry) for entry in tree["recalled"]]
        return spy


def spied(**settings):
    return wych.Job(model="spy", watch=False, **settings)


def labels_in(job):
    """Each delivered label as (its row, the label, the newest row at the time)."""
    newest, labels = None, []
    for kind, *entry in job.learner.log:
        if kind == "row":
            newest = entry[0]
        elif kind == "label":
            labels.append((entry[0], entry[1], newest))
    return labels
