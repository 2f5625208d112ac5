"""One worker of `--by`, which holds the jobs of some keys."""

import multiprocessing
import os
import pickle
import signal
import threading
import zlib
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from wych.core.blas import one_blas_thread
from wych.core.stage import Event
from wych.core.state import Tree
from wych.events.editing import renumbered
from wych.job.answers import Answers
from wych.job.batch import Batch
from wych.job.engine import Job
from wych.job.grouping import concat, group, pick_records
from wych.job.keyed import KeyedJobs
from wych.kernels.jit import Ints
from wych.metrics.totals import Totals
from wych.runtime import key_rows
from wych.runtime.compiling import announcing_compiles, seconds_compiling
from wych.runtime.notes import job_notes

_CROWD = 4  # Where under one in so many jobs can be awake, that saves too little time to be worth the memory.


class Done(NamedTuple):
    answers: Answers
    events: list[Event]  # numbered as in the input
    seconds_compiling: float


class Worker:
    def start(self, tree: Tree, changes: dict[str, Any] | None, n_workers: int) -> None:
        """Take a share of a `KeyedJobs` snapshot. With `changes` to its settings, the scores start afresh."""
        self._keyed = keyed = KeyedJobs.restore(tree)
        keyed.jobs.most_awake //= n_workers
        self._landmarks: dict[str, Ints] = tree["landmarks"]
        self._packed_totals: dict[str, bytes] = {}  # so that the summary need not unpack those jobs
        if changes is not None:
            keyed.keywords |= changes
            keyed.blank.configure(**changes)
            for key in keyed.jobs:
                job = keyed.jobs.read(key)
                job.configure(**changes)
                job.reset_scores()
                keyed.jobs.write(key, job)
                self._note_totals(key, job)

    def process(self, batches: list[Batch], input_rows: Ints, probabilities: bool, final: bool) -> Done:
        """Give each key's job all its records at once.

        `input_rows` has, for each record, the number in the input of that row or of the row before it.
        After `final` batches, only `totals` may be asked for, so their jobs are not packed.
        """
        batch, jobs, compiled = concat(batches), self._keyed.jobs, seconds_compiling()
        batches.clear()
        assert batch.keys is not None
        parts, places, events, groups = [], [], [], group(batch.keys.tolist())
        if len(groups) > _CROWD * jobs.most_awake:
            jobs.most_awake = 0
        for key, positions in groups.items():
            job = jobs.read(key) if key in jobs else Job(**self._keyed.keywords)
            own, first = pick_records(batch, positions), job.n_rows
            outcome = job.process(own, probabilities)
            if not final:
                jobs.write(key, job)
            self._note_totals(key, job)
            rows = own.rows
            counted = positions[rows if own.weights is None else rows[own.weights[rows] > 0]]
            events += self._renumbered(key, outcome.events, first, input_rows[counted])
            parts.append(outcome.answers)
            places.append(positions[rows])
        return Done(Answers.gathered(parts, places), events, seconds_compiling() - compiled)

    def _renumbered(self, key: str, events: list[Event], first: int, input_rows: Ints) -> list[Event]:
        earlier = self._landmarks.get(key, key_rows.NO_ROWS)
        self._landmarks[key] = key_rows.extended(earlier, first, input_rows)
        renumbered_events = []
        for event in events:  # Each sees the landmarks as they were at its own row, whatever the batches.
            landmarks = key_rows.extended(earlier, first, input_rows[: max(event["row"] + 1 - first, 0)])
            moved = renumbered(event, partial(key_rows.input_row, landmarks))
            renumbered_events.append(moved | {"key": key, "key_row": event["row"]})
        return renumbered_events

    def _note_totals(self, key: str, job: Job) -> None:
        if not self._keyed.jobs.is_awake(key):
            totals = self._no_totals()
            _add(totals, key, job)
            self._packed_totals[key] = zlib.compress(pickle.dumps(totals), 1)

    def _no_totals(self) -> Totals:
        return Totals(self._keyed.blank.policy, self._keyed.blank.targets.merge_spellings)

    def totals(self) -> Totals:
        totals = self._no_totals()
        for key in dict.fromkeys([*self._keyed.jobs, *self._packed_totals]):
            if key in self._packed_totals:
                totals.absorb(pickle.loads(zlib.decompress(self._packed_totals[key])))
            else:
                _add(totals, key, self._keyed.jobs.read(key))
        return totals

    def snapshot(self) -> Tree:
        return self._keyed.snapshot() | {"landmarks": self._landmarks}


_OWN, _FOR_LIFE = Worker(), ExitStack()


def call(method: str, *arguments: Any) -> Any:
    """Call a method of this process's own worker."""
    return getattr(_OWN, method)(*arguments)


def enter_process(announces_compiles: bool) -> None:
    """Set a worker's process up to leave signals to its parent, and never to outlive it."""

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    if announces_compiles:
        _FOR_LIFE.enter_context(announcing_compiles())
    _FOR_LIFE.enter_context(one_blas_thread())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def _add(totals: Totals, key: str, job: Job) -> None:
    totals.add(key, job.summary() | {"events": job.n_events}, job.tally, job_notes(job))
