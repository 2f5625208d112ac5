"""One job for each key, such as a device or a customer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np

from wych.columns.frames import as_table
from wych.columns.options import ColumnOptions
from wych.columns.table import Table
from wych.columns.targets import as_list
from wych.core.stage import Event
from wych.core.state import Stateful, Tree
from wych.errors import DataError
from wych.job.answers import Answers
from wych.job.checks import as_key, check_length, check_order
from wych.job.engine import Job
from wych.job.shelf import Shelf
from wych.kernels.jit import Bools, Floats, Ints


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
    jobs : mapping of str to Job
    """

    def __init__(self, **keywords: Any) -> None:
        self.keywords = keywords
        self.jobs = Shelf({})
        self.blank = Job(**keywords)  # It answers for unknown keys.

    def replay(self, records: Records, probabilities: bool) -> tuple[Answers, list[Event]]:
        """Play each key's records. An event's `row` becomes a position among all the records."""
        parts, places, events = [], [], []
        for key, positions in group(records.keys.tolist()).items():
            if key not in self.jobs:
                self.jobs.add(key, Job(**self.keywords))
            with self.jobs.lending(key) as job, positioned(positions):
                first, n_events = job.n_rows, job.n_events
                parts.append(records.take(positions).play(job, probabilities))
                raised = job.events_since(n_events)
            places.append(rows := records.rows_among(positions))
            counted = rows if records.weights is None else rows[records.weights[rows] > 0]
            for event in raised:
                position = counted[event["row"] - first] if event["row"] >= first else positions[0]
                events.append(event | {"row": int(position), "key": key, "key_row": event["row"]})
        return Answers.gathered(parts, places), events

    def predict(self, rows: Any, keys: Any, probabilities: bool = True) -> Answers:
        """Answer each row with its key's job, changing nothing. An unknown key gets no prediction."""
        table, parts = as_table(rows), []
        check_length("keys", keys, len(table))
        groups = group(map(as_key, as_list(keys))) or {"": np.arange(0)}
        for key, positions in groups.items():
            with self.jobs.lending(key) if key in self.jobs else nullcontext(self.blank) as job:
                parts.append(job.predict(table[positions], probabilities=probabilities))
        return Answers.gathered(parts, list(groups.values()))

    def snapshot(self) -> Tree:
        keywords = self.keywords | {"columns": asdict(self.blank.columns.options)}
        return {"keywords": keywords, "jobs": self.jobs.packed()}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        options = ColumnOptions(**{name: tuple(cells) for name, cells in tree["keywords"]["columns"].items()})
        keyed = cls(**tree["keywords"] | {"columns": options})
        keyed.jobs = Shelf(tree["jobs"])
        return keyed
