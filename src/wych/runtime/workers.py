"""The worker processes of `--by`, each with the jobs of some keys."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wych.core.stage import Event
from wych.core.state import Tree
from wych.errors import DataError, WychError
from wych.job.answers import Answers
from wych.job.keyed import KeyedJobs, Records, group, positioned
from wych.metrics.result import Result
from wych.runtime.compiling import announcing_compiles, seconds_compiling
from wych.runtime.crew import Crew, Outcome
from wych.runtime.totals import Totals

MAX_KEYS = 50_000


class _Share:
    """One worker's keys."""

    def start(self, tree: Tree, changes: dict[str, Any] | None, n_workers: int) -> None:
        self.keyed = KeyedJobs.restore(tree)
        self.keyed.jobs.most_awake //= n_workers
        if changes is not None:
            self.keyed.keywords |= changes
            self.keyed.blank.configure(**changes)
            for key in self.keyed.jobs:
                with self.keyed.jobs.lending(key) as job:
                    job.configure(**changes)
                    job.reset_scores()
        if multiprocessing.parent_process():
            threadpool_limits(1)

    def replay(self, records: Records, probabilities: bool) -> tuple[Answers, list[Event], float]:
        before = seconds_compiling()
        return *self.keyed.replay(records, probabilities), seconds_compiling() - before

    def snapshot(self) -> Tree:
        return self.keyed.snapshot()

    def total(self) -> Totals:
        totals = Totals(self.keyed.blank.settings, self.keyed.blank.targets.merge_spellings)
        for key in self.keyed.jobs:
            with self.keyed.jobs.lending(key) as job:
                totals.add(key, job)
        return totals


_SHARE, _FOR_LIFE = _Share(), ExitStack()


def _call(method: str, *arguments: Any) -> Any:
    return getattr(_SHARE, method)(*arguments)


def _enter_worker(speaks: bool) -> None:
    """Leave signals to the parent, and never outlive it."""

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    if speaks:
        _FOR_LIFE.enter_context(announcing_compiles())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


class Workers(Crew):
    """Each key belongs to one worker, which takes its records in order. A lone worker is this process."""

    lookahead = 2

    def __init__(
        self, tree: Tree, n_workers: int, changes: dict[str, Any] | None, probabilities: bool
    ) -> None:
        """Share out a `KeyedJobs` snapshot. With `changes` to its settings, the scores start afresh."""
        self._probabilities = probabilities
        self._owners = {key: turn % n_workers for turn, key in enumerate(tree["jobs"])}
        self._loads = [0] * n_workers
        self._local = _Share()
        spawn = multiprocessing.get_context("spawn")
        self._pools = [
            ProcessPoolExecutor(1, spawn, _enter_worker, (n == 0,)) for n in range(n_workers) if n_workers > 1
        ]
        shares = [dict(list(tree["jobs"].items())[worker::n_workers]) for worker in range(n_workers)]
        started = [
            self._ask(worker, "start", tree | {"jobs": jobs}, changes, n_workers)
            for worker, jobs in enumerate(shares)
        ]
        for future in started:
            _wait(future)

    def _ask(self, worker: int, method: str, *arguments: Any) -> Future:
        if self._pools:
            return self._pools[worker].submit(_call, method, *arguments)
        future: Future = Future()
        try:
            future.set_result(getattr(self._local, method)(*arguments))
        except DataError as error:
            future.set_exception(error)
        return future

    def _ask_all(self, method: str) -> list[Any]:
        futures = [self._ask(worker, method) for worker in range(len(self._loads))]
        return [_wait(future) for future in futures]

    def appetite(self, first_row: int) -> float:
        return np.inf

    def _assign(self, keys: list[str]) -> dict[int, Any]:
        """Find each worker's records. A new key goes to the worker that has had the fewest."""
        owners = np.empty(len(keys), np.int64)
        for key, positions in sorted(group(keys).items(), key=lambda item: -len(item[1])):
            if key not in self._owners:
                if len(self._owners) >= MAX_KEYS:
                    cause = f"--by found more than {MAX_KEYS:,} keys, which is the limit"
                    raise DataError(cause, cure="Split the file, or choose a column with fewer values.")
                self._owners[key] = self._loads.index(min(self._loads))
            owners[positions] = self._owners[key]
            self._loads[self._owners[key]] += len(positions)
        return {worker: np.flatnonzero(owners == worker) for worker in np.unique(owners).tolist()}

    def submit(self, records: Records, first_row: int) -> Callable[[], Outcome]:
        shares = self._assign(records.keys.tolist())
        futures = [self._ask(w, "replay", records.take(at), self._probabilities) for w, at in shares.items()]

        def gather() -> Outcome:
            parts, events, compiling = [], [], 0.0
            for future, positions in zip(futures, shares.values(), strict=True):
                with positioned(positions):
                    answers, raised, lost = _wait(future)
                parts.append(answers)
                events += [(positions[event["row"]], event) for event in raised]
                compiling = max(compiling, lost)
            self.compiling += compiling if self._pools else 0
            rows = records.rows_among(np.arange(len(records.keys)))
            events.sort(key=lambda pair: pair[0])
            return Outcome(
                Answers.gathered(parts, [records.rows_among(positions) for positions in shares.values()]),
                [
                    event | {"row": first_row + int(np.searchsorted(rows, at, "right")) - 1}
                    for at, event in events
                ],
            )

        return gather

    def finish(self, n_rows: int, exhausted: bool) -> Outcome:
        return Outcome(None, (), self.summary()["keys"])

    def describe(self) -> Tree:
        shares = self._ask_all("snapshot")
        jobs = {key: shares[worker]["jobs"][key] for key, worker in self._owners.items()}
        return {"kind": KeyedJobs.__name__, "state": shares[0] | {"jobs": jobs}}

    @cached_property
    def _totals(self) -> Totals:
        """Asked for only once the input is over."""
        totals, *others = self._ask_all("total")
        for other in others:
            totals.absorb(other)
        return totals

    def summary(self) -> dict[str, Any]:
        return self._totals.summary()

    def result(self, n_rows: int, headlines: Sequence[Event]) -> Result:
        return self._totals.result(list(headlines))

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _wait(future: Future) -> Any:
    try:
        return future.result()
    except BrokenProcessPool:
        raise WychError("a worker process died, perhaps for lack of memory.") from None
