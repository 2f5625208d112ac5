"""Test then train in chunks: a chunk's labels come once all of it has been predicted."""

from functools import cache
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from wych.core.stage import Event
from wych.experiments.data import DataSet
from wych.job.engine import Job


class Played(NamedTuple):
    truth: Any  # each row's class number
    said: Any  # the one predicted; 0 in the first chunk
    flagged: Any  # whether the row was called novel before its label came
    events: list[Event]
    seconds: float  # of CPU time


@cache
def _load_kernels(model: str) -> None:
    """So that no timing pays for that."""
    rows = np.random.default_rng(0).random((2500, 2))
    Job(task="classification", model=model, delay=1).replay(rows, rows[:, 0] > 0.5)


def play(data: DataSet, size: int, model: str, parameters: dict[str, Any], seed: int) -> Played:
    _load_kernels(model)
    job = Job(task="classification", model=model, parameters=parameters, seed=seed, watch=model == "default")
    truth, table = np.unique(data.y, return_inverse=True)[1], data.X
    said, flagged, events = np.zeros_like(truth), np.zeros(len(truth), bool), list[Event]()
    began = process_time()
    for start in range(0, len(truth), size):
        rows = np.arange(start, min(start + size, len(truth)))
        answers = job.observe(table[rows], probabilities=False)
        said[rows] = [label or 0 for label in answers.predictions]
        flagged[rows] = False if answers.novel is None else answers.novel
        events += (latest := job.events_since(len(events)))
        for event in latest:
            if event["kind"] == "novel_class":
                flagged[[row for row in event["rows"] if row >= start]] = True
        job.label(rows, truth[rows])
    return Played(truth, said, flagged, events + job.events_since(len(events)), process_time() - began)
