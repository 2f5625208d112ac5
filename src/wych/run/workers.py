"""The worker processes of `--by`, each with the jobs of some keys."""

import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wych.columns.targets import Classes
from wych.errors import DataError, WychError
from wych.job.answers import Answers
from wych.job.keyed import KeyedJobs, Records, group
from wych.job.metrics import classification_metrics, regression_metrics
from wych.job.tally import Tally, empty_tally, merged
from wych.kernels.state import Tree
from wych.models.protocol import Event
from wych.run.compiling import seconds_compiling
from wych.run.notes import job_notes

MAX_KEYS = 50_000

Outcome = Callable[[], tuple[Answers, list[Event]]]
"""Waits for the answers to some records, and their events."""


class Totals:
    """The metrics of many jobs as one."""

    def __init__(self, merge_spellings: bool) -> None:
        self.classes, self.tally = Classes(merge_spellings), empty_tally()
        self.labels: Counter[str] = Counter()
        self.per_key: dict[str, dict[str, Any]] = {}
        self.notes: Counter[str] = Counter()
        self.too_many_classes = False

    def add(self, labels: list[Any], tally: Tally) -> None:
        try:
            codes = [] if self.too_many_classes else self.classes.encode(labels).tolist()
        except DataError:
            self.too_many_classes, codes = True, []
        self.tally = merged(self.tally, tally, codes)


def _total(keyed: KeyedJobs) -> Totals:
    totals = Totals(keyed.blank.targets.merge_spellings)
    for key, job in keyed.jobs.items():
        totals.add(job.targets.labels, job.tally)
        summary = job.summary() | {"events": job.n_events}
        totals.labels.update(summary.pop("labels", {}))
        totals.per_key[key] = {
            name: summary[name] for name in summary if name not in ("task", "model", "classes")
        }
        totals.notes.update(job_notes(job))
    return totals


class _Share:
    """One worker's keys."""

    keyed: KeyedJobs

    def start(self, tree: Tree, changes: dict[str, Any] | None) -> None:
        self.keyed = KeyedJobs.restore(tree)
        threadpool_limits(1)
        if changes is not None:
            self.keyed.keywords |= changes
            for job in (self.keyed.blank, *self.keyed.jobs.values()):
                job.configure(**changes)
                job.reset_scores()

    def replay(self, keys: Any, records: Records, probabilities: bool) -> tuple[Answers, list[Event], float]:
        before = seconds_compiling()
        return *self.keyed.replay(keys.tolist(), records, probabilities), seconds_compiling() - before

    def snapshot(self) -> Tree:
        return self.keyed.snapshot()

    def total(self) -> Totals:
        return _total(self.keyed)


_SHARE = _Share()


def _call(method: str, *arguments: Any) -> Any:
    return getattr(_SHARE, method)(*arguments)


def _enter_worker() -> None:
    """Leave signals to the parent, and never outlive it."""

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


class Workers:
    """Each key belongs to one worker, which takes its records in order."""

    def __init__(self, tree: Tree, n_workers: int, changes: dict[str, Any] | None) -> None:
        """Share out a `KeyedJobs` snapshot. With `changes` to the settings, the scores start afresh."""
        self.blank = KeyedJobs.restore(tree | {"jobs": {}}).blank
        self.blank.configure(**changes or {})
        self.owners = {key: turn % n_workers for turn, key in enumerate(tree["jobs"])}
        self.compiling = 0.0  # seconds that the workers lost to Numba
        self._loads = [0] * n_workers
        self._local = _Share()
        spawn = multiprocessing.get_context("spawn")
        self._pools = [
            ProcessPoolExecutor(1, spawn, _enter_worker) for _ in range(n_workers * (n_workers > 1))
        ]
        shares = [
            {key: data for key, data in tree["jobs"].items() if self.owners[key] == w}
            for w in range(n_workers)
        ]
        _wait(
            [self._ask(worker, "start", tree | {"jobs": jobs}, changes) for worker, jobs in enumerate(shares)]
        )

    def _ask(self, worker: int, method: str, *arguments: Any) -> Future:
        if self._pools:
            return self._pools[worker].submit(_call, method, *arguments)
        future: Future = Future()
        future.set_result(getattr(self._local, method)(*arguments))
        return future

    def _ask_all(self, method: str) -> list[Any]:
        return _wait([self._ask(worker, method) for worker in range(len(self._loads))])

    def submit(self, keys: Any, records: Records, probabilities: bool) -> Outcome:
        owners = np.empty(len(keys), np.int64)
        for key, positions in sorted(group(keys.tolist()).items(), key=lambda item: -len(item[1])):
            if key not in self.owners:
                if len(self.owners) == MAX_KEYS:
                    cause = f"--by found more than {MAX_KEYS:,} keys, which is the limit"
                    raise DataError(cause, cure="Split the file, or choose a column with fewer values.")
                self.owners[key] = self._loads.index(min(self._loads))
            owners[positions] = self.owners[key]
            self._loads[self.owners[key]] += len(positions)
        shares = {int(worker): np.flatnonzero(owners == worker) for worker in np.unique(owners)}
        futures = [
            self._ask(w, "replay", keys[at], records.take(at), probabilities) for w, at in shares.items()
        ]

        def gather() -> tuple[Answers, list[Event]]:
            parts, events, compiling = [], [], 0.0
            for future, positions in zip(futures, shares.values(), strict=True):
                try:
                    [(answers, raised, lost)] = _wait([future])
                except DataError as error:
                    error.row = None if error.row is None else int(positions[error.row])
                    raise
                parts.append(answers)
                events += [event | {"row": int(positions[event["row"]])} for event in raised]
                compiling = max(compiling, lost)
            self.compiling += compiling if self._pools else 0
            rows = [records.rows_among(positions) for positions in shares.values()]
            return Answers.gathered(parts, rows), sorted(events, key=lambda event: event["row"])

        return gather

    def describe(self) -> Tree:
        shares = self._ask_all("snapshot")
        jobs = {key: shares[worker]["jobs"][key] for key, worker in self.owners.items()}
        return {"kind": KeyedJobs.__name__, "state": shares[0] | {"jobs": jobs}}

    def summary(self) -> dict[str, Any]:
        settings, totals = self.blank.settings, Totals(self.blank.targets.merge_spellings)
        for share in self._ask_all("total"):
            totals.too_many_classes |= share.too_many_classes
            totals.add(share.classes.labels, share.tally)
            totals.labels.update(share.labels)
            totals.notes.update(share.notes)
            totals.per_key |= share.per_key
        keys = [{"key": key, **totals.per_key[key]} for key in sorted(totals.per_key)]
        summary: dict[str, Any] = {"task": settings.task, "model": settings.model}
        if settings.task == "regression":
            summary |= regression_metrics(totals.tally)
        else:
            code = -1 if settings.positive is None else totals.classes.find(settings.positive)
            labels = [] if totals.too_many_classes else totals.classes.labels
            summary |= classification_metrics(totals.tally, labels, code if code >= 0 else None)
            summary["novel_rows"] = sum(entry["novel_rows"] for entry in keys)
        if totals.labels:
            del totals.labels["waiting_limit"]
            summary["labels"] = dict(totals.labels)
        notes = [
            f"For {count:,} of {len(keys):,} keys: {note}" for note, count in totals.notes.most_common(5)
        ]
        return summary | {"notes": notes, "keys": keys}

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _wait(futures: list[Future]) -> list[Any]:
    try:
        return [future.result() for future in futures]
    except BrokenProcessPool:
        raise WychError("a worker process died, perhaps for lack of memory.") from None
