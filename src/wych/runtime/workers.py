"""The executor of `--by`, which shares the keys out among workers."""

import multiprocessing
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from wych.core.stage import Event
from wych.core.state import Tree
from wych.errors import DataError, WychError
from wych.job.answers import Answers
from wych.job.batch import Batch
from wych.job.engine import Outcome
from wych.job.grouping import Round, pick_records
from wych.job.keyed import KeyedJobs
from wych.kernels.jit import Ints
from wych.metrics.result import Result
from wych.metrics.totals import Totals
from wych.report import framed
from wych.runtime.executor import Executor
from wych.runtime.worker import Done, Worker, call, enter_process

MAX_KEYS = 50_000


@dataclass
class _Round(Round):
    first_row: int = 0
    shares: list[tuple[Ints, Future]] = field(default_factory=list)  # each worker's rows, once it has them
    outcome: Outcome | None = None
    refusal: DataError | None = None


class Workers(Executor):
    """Each key belongs to one worker, which takes its records in order. A lone worker is this process."""

    def __init__(
        self,
        tree: Tree,
        n_workers: int,
        changes: dict[str, Any] | None,
        probabilities: bool,
        one_pass: bool = False,
    ) -> None:
        """Share out a `KeyedJobs` snapshot. With `changes` to its settings, the scores start afresh.

        `one_pass` promises that nothing is saved, and that only the input's end cuts `lookahead` short.
        """
        self._probabilities, self._one_pass = probabilities, one_pass
        self._owners = {key: turn % n_workers for turn, key in enumerate(tree["jobs"])}
        self._loads = [0] * n_workers
        self._local = Worker()
        spawn = multiprocessing.get_context("spawn")
        self._pools = [
            ProcessPoolExecutor(1, spawn, enter_process, (n == 0,)) for n in range(n_workers) if n_workers > 1
        ]
        self._round, self._n_batches_out = _Round(), 0
        self._unstarted: tuple[Tree, dict[str, Any] | None] | None = tree, changes
        if tree["jobs"]:  # Otherwise they can wait until the input has been found fit.
            self._start()

    @property
    def lookahead(self) -> int:  # type: ignore[override]
        """Cover the round that is being filled, and the one on which other processes work meanwhile."""
        return len(self._round.batches) + (self._n_batches_out if self._pools else 0)

    def _start(self) -> None:
        if not self._unstarted:
            return
        (tree, changes), self._unstarted = self._unstarted, None
        # Rows keep their numbers only while the same input is resumed.
        by_key = {"jobs": tree["jobs"], "landmarks": tree.get("landmarks", {}) if changes is None else {}}
        started = []
        for worker in range(len(self._loads)):
            share = {
                name: {key: value for key, value in values.items() if self._owners[key] == worker}
                for name, values in by_key.items()
            }
            started.append(self._ask(worker, "start", tree | share, changes, len(self._loads)))
        for future in started:
            _wait(future)

    def _ask(self, worker: int, method: str, *arguments: Any) -> Future:
        if self._pools:
            return self._pools[worker].submit(call, method, *arguments)
        future: Future = Future()
        try:
            future.set_result(getattr(self._local, method)(*arguments))
        except DataError as error:
            future.set_exception(error)
        return future

    def _ask_all(self, method: str) -> list[Any]:
        self._start()
        futures = [self._ask(worker, method) for worker in range(len(self._loads))]
        return [_wait(future) for future in futures]

    def max_batch_rows(self, first_row: int) -> float:
        return np.inf

    def submit(self, batch: Batch, first_row: int) -> Callable[[], Outcome]:
        try:
            self._assign(batch)
        except DataError as error:
            self._round.refusal = error  # It would take a minute to make the jobs of a run that has failed.
            raise batch.locate(error) from None
        if not self._round.fits(batch):
            self._send()
        if not self._round.batches:
            self._round.first_row = first_row
        wait = partial(self._outcome_of, self._round, len(self._round.batches))
        self._round.add(batch)
        if self._round.is_full(len(self._owners)):
            self._send()
        return wait

    def _assign(self, batch: Batch) -> None:
        """Give each new key to the worker that has had the fewest records."""
        counts = Counter(_keys_of(batch))
        if len(self._owners) + sum(key not in self._owners for key in counts) > MAX_KEYS:
            cause = f"--by found more than {MAX_KEYS:,} keys, which is the limit"
            cure = "Leave --by out, so that one model keeps a history for each key, or split the file."
            raise DataError(cause, cure=cure)
        for key, count in counts.most_common():
            self._loads[self._owners.setdefault(key, self._loads.index(min(self._loads)))] += count

    def _send(self, final: bool = False) -> None:
        """Hand each worker its share of the round, and begin the next."""
        began = time.perf_counter()
        self._start()
        self.compiling += time.perf_counter() - began if self._pools else 0
        sent, self._round, self._n_batches_out = self._round, _Round(), len(self._round.batches)
        pieces: list[list[Batch]] = [[] for _ in self._loads]
        is_row, start = np.zeros(sum(map(len, sent.batches)), np.bool_), 0
        for batch in sent.batches:
            keys = np.fromiter(map(sys.intern, _keys_of(batch)), object, len(batch))  # Each is sent once.
            owners = np.fromiter(map(self._owners.__getitem__, keys), np.int64, len(batch))
            batch = replace(batch, keys=keys, lines=start + np.arange(len(batch)), source=None)
            is_row[batch.lines[batch.rows]], start = True, start + len(batch)
            for worker in np.unique(owners).tolist():
                own = np.flatnonzero(owners == worker)
                pieces[worker].append(batch if len(own) == len(batch) else pick_records(batch, own))
        input_rows = sent.first_row - 1 + np.cumsum(is_row)
        for worker, batches in enumerate(pieces):
            if batches:
                places = np.concatenate([batch.lines for batch in batches])
                future = self._ask(worker, "process", batches, input_rows[places], self._probabilities, final)
                sent.shares.append((places[is_row[places]], future))

    def _outcome_of(self, sent: _Round, number: int) -> Outcome:
        """Wait for the round of a batch. Its last batch has all the events."""
        if sent.refusal:
            raise sent.refusal
        if sent is self._round:
            self._send(final=self._one_pass)
        if sent.outcome is None:
            sent.outcome = self._gather(sent)
        is_last = number == len(sent.batches) - 1
        return Outcome(sent.outcome.answers[sent.rows[number]], sent.outcome.events if is_last else [])

    def _gather(self, sent: _Round) -> Outcome:
        try:
            done: list[Done] = [_wait(future) for _, future in sent.shares]
        except DataError as error:
            raise sent.locate(error) from None
        self.compiling += max(one.seconds_compiling for one in done) if self._pools else 0
        answers = Answers.gathered([one.answers for one in done], [places for places, _ in sent.shares])
        events = [event for one in done for event in one.events]
        return Outcome(answers, sorted(events, key=lambda event: (event["row"], event["key"])))

    def metrics(self, n_rows: int, final: bool) -> list[dict[str, Any]]:
        return self.summary()["keys"] if final else []

    def describe(self) -> Tree:
        shares = self._ask_all("snapshot")
        jobs = {key: shares[worker]["jobs"][key] for key, worker in self._owners.items()}
        landmarks = dict(sorted(item for share in shares for item in share["landmarks"].items()))
        return {"kind": KeyedJobs.__name__, "state": shares[0] | {"jobs": jobs, "landmarks": landmarks}}

    @cached_property
    def _totals(self) -> Totals:
        """Asked for only once the input is over."""
        totals, *others = self._ask_all("totals")
        for other in others:
            totals.absorb(other)
        return totals

    def summary(self) -> dict[str, Any]:
        return self._totals.summary()

    def result(self, n_rows: int, headlines: Sequence[Event]) -> Result:
        return self._totals.result(summary=self.summary(), events=list(headlines), display=framed)

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _keys_of(batch: Batch) -> list[str]:
    assert batch.keys is not None
    return batch.keys.tolist()


def _wait(future: Future) -> Any:
    try:
        return future.result()
    except BrokenProcessPool:
        raise WychError("a worker process died, perhaps for lack of memory.") from None
