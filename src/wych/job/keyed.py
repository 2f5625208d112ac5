"""One job for each key, such as a device or a customer."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from wych.columns.options import ColumnOptions
from wych.core.state import Stateful, Tree
from wych.errors import DataError
from wych.job.answers import Answers
from wych.job.batch import Batch, make_batch
from wych.job.cache import JobCache
from wych.job.engine import Job
from wych.job.grouping import concat, group, in_rounds, pick_rows
from wych.job.sources import read_whole


class KeyedJobs(Stateful):
    """What `wych run --by` saves: a `Job` for each key, all made with the same keywords.

    Keys are compared as text, so 7, 7.0 and " 7" are one. Rows without a key share the key "".

    Attributes
    ----------
    jobs : mapping of str to Job
    """

    def __init__(self, **keywords: Any) -> None:
        self.keywords = keywords
        self.jobs = JobCache({})
        self.blank = Job(**keywords)  # It answers for unknown keys.

    def predict(self, rows: Any, keys: Any, probabilities: bool = True, explain: int = 0) -> Answers:
        """Answer each row with its key's job, changing nothing. An unknown key gets no prediction."""
        if keys is None:
            raise DataError("the rows have no keys", cure="Give one for each row.")
        return self._predict(make_batch(read_whole(rows), keys=keys), probabilities, explain)

    def predict_batches(
        self, batches: Iterable[Batch], probabilities: bool = True, explain: int = 0
    ) -> Iterator[Answers]:
        """Answer each of many batches that have keys. This reads ahead, to unpack each job less often."""
        for together in in_rounds(batches, len(self.jobs)):
            answers = self._predict(concat(together.batches), probabilities, explain)
            yield from (answers[rows] for rows in together.rows)

    def _predict(self, batch: Batch, probabilities: bool, explain: int) -> Answers:
        assert batch.keys is not None
        parts = []
        groups = group(batch.keys.tolist()) or {"": np.arange(0)}
        for key, positions in groups.items():
            job = self.jobs.read(key) if key in self.jobs else self.blank
            parts.append(
                job.predict(pick_rows(batch.table, positions), probabilities=probabilities, explain=explain)
            )
        return Answers.gathered(parts, list(groups.values()))

    def snapshot(self) -> Tree:
        keywords = self.keywords | {"columns": asdict(self.blank.columns.options)}
        return {"keywords": keywords, "jobs": self.jobs.packed()}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        options = ColumnOptions(**{name: tuple(cells) for name, cells in tree["keywords"]["columns"].items()})
        keyed = cls(**tree["keywords"] | {"columns": options})
        keyed.jobs = JobCache(tree["jobs"])
        return keyed
