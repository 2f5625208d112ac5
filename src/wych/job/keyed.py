"""One job for each key, such as a device or a customer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np

from wych.columns.frames import as_table
from wych.columns.options import ColumnOptions
from wych.columns.table import Table
from wych.columns.targets import as_list
from wych.errors import DataError
from wych.job.answers import Answers
from wych.job.checks import as_key, check_length, check_order
from wych.job.engine import Job
from wych.job.saving import from_bytes, to_bytes
from wych.kernels.jit import Bools, Floats, Ints
from wych.kernels.state import Stateful, Tree
from wych.models.protocol import Event

_BUSY_KEYS = 16  # So few may keep their working memory between batches.


class Records(NamedTuple):
    """The arguments of `Job.replay`, and each record's key, as columns that are indexed together."""

    table: Table
    y: Any = None
    weights: Floats | None = None
    ids: Any = None
    times: Floats | None = None
    label_only: Bools | None = None
    keys: Any = None
    in_time_order: bool = False  # whether to insist on that

    def take(self, where: slice | Ints) -> "Records":
        columns: Sequence[Any] = self[:-1]
        return Records._make([*(None if column is None else column[where] for column in columns), self[-1]])

    def rows_among(self, positions: Ints) -> Ints:
        return positions if self.label_only is None else positions[~self.label_only[positions]]

    def play(self, job: Job, probabilities: bool) -> Answers:
        if self.in_time_order and self.times is not None:
            check_order(self.times, job.clock)
        return job.replay(*self[:5], label_only=self.label_only, probabilities=probabilities)


@contextmanager
def positioned(positions: Ints) -> Iterator[None]:
    """Turn an error's row among some records into its row among all."""
    try:
        yield
    except DataError as error:
        error.row = None if error.row is None else int(positions[error.row])
        raise


def group(keys: Iterable[Any]) -> dict[Any, Ints]:
    """Find the positions of each key."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return {key: np.array(found) for key, found in positions.items()}


class KeyedJobs(Stateful):
    """What `wych run --by` saves: a `Job` for each key, all made with the same keywords.

    Keys are compared as text, so 7, 7.0 and " 7" are one. Rows without a key share the key "".

    Attributes
    ----------
    jobs : dict of str to Job
    """

    def __init__(self, **keywords: Any) -> None:
        self.keywords = keywords
        self.jobs: dict[str, Job] = {}
        self.blank = Job(**keywords)  # It answers for unknown keys.

    def replay(self, records: Records, probabilities: bool) -> tuple[Answers, list[Event]]:
        """Play each key's records. An event's `row` becomes a position among all the records."""
        parts, places, events = [], [], []
        for key, positions in group(records.keys.tolist()).items():
            if key not in self.jobs:
                self.jobs[key] = Job(**self.keywords)
            job, rows = self.jobs[key], records.rows_among(positions)
            first, n_events = job.n_rows, job.n_events
            with positioned(positions):
                parts.append(records.take(positions).play(job, probabilities))
            places.append(rows)
            if len(self.jobs) > _BUSY_KEYS:
                job.trim()
            counted = rows if records.weights is None else rows[records.weights[rows] > 0]
            for event in job.events_since(n_events):
                position = counted[event["row"] - first] if event["row"] >= first else positions[0]
                events.append(event | {"row": int(position), "key": key, "key_row": event["row"]})
        return Answers.gathered(parts, places), events

    def predict(self, rows: Any, keys: Any, probabilities: bool = True) -> Answers:
        """Answer each row with its key's job, changing nothing. An unknown key gets no prediction."""
        table = as_table(rows)
        check_length("keys", keys, len(table))
        groups = group(map(as_key, as_list(keys))) or {"": np.arange(0)}
        jobs = (self.jobs.get(key, self.blank) for key in groups)
        parts = [
            job.predict(table[at], probabilities=probabilities)
            for job, at in zip(jobs, groups.values(), strict=True)
        ]
        return Answers.gathered(parts, list(groups.values()))

    def snapshot(self) -> Tree:
        keywords = self.keywords | {"columns": asdict(self.blank.columns.options)}
        # Each job as a file of its own, since a million small arrays would be slow to index.
        return {
            "keywords": keywords,
            "jobs": {k: np.frombuffer(to_bytes(j), np.uint8) for k, j in self.jobs.items()},
        }

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        options = ColumnOptions(**{name: tuple(cells) for name, cells in tree["keywords"]["columns"].items()})
        keyed = cls(**tree["keywords"] | {"columns": options})
        keyed.jobs = {key: from_bytes(data.tobytes()) for key, data in tree["jobs"].items()}
        return keyed
