"""The former name of `executor`."""

from wych.runtime.executor import Executor, Outcome

__all__ = ["Crew", "Outcome"]


class Crew(Executor):
    def max_batch_rows(self, first_row: int) -> float:
        return self.appetite(first_row)  # type: ignore[attr-defined]
