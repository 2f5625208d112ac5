"""Adapts the former interface of `workers` to `executor`."""

from typing import Any, NamedTuple

from wych.errors import DataError
from wych.job import engine
from wych.job.keyed import Records


class Outcome(NamedTuple):
    answers: Any
    events: Any
    metrics: Any = ()


class Crew:
    compiling = 0.0


class Adapted:
    def __init__(self, workers: Any) -> None:
        self.workers = workers

    def __getattr__(self, name: str) -> Any:
        return getattr(self.workers, {"max_batch_rows": "appetite"}.get(name, name))

    def submit(self, b: Any, first_row: int) -> Any:
        records = Records(b.table, b.labels, b.weights, b.ids, b.times, b.label_only, b.keys, b.in_time_order)
        try:
            wait = self.workers.submit(records, first_row)
        except DataError as error:
            raise b.locate(error) from None

        def located() -> engine.Outcome:
            try:
                return engine.Outcome(*wait()[:2])
            except DataError as error:
                raise b.locate(error) from None

        return located

    def finish(self, n_rows: int, exhausted: bool) -> list[Any]:
        return []

    def metrics(self, n_rows: int, final: bool) -> Any:
        return self.workers.summary()["keys"] if final else []
