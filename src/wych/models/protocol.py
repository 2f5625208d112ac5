"""What the job asks of a model."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wych.core.buffer import OLDEST, StreamBuffer
from wych.core.stage import Event, Stage, Task
from wych.kernels.chain import Step
from wych.kernels.jit import Floats, Singles


class Support(NamedTuple):
    """Why a model answered a row as it did."""

    features: Floats  # (n_features,) how much each supports the answer
    rows: Floats  # (n_rows, n_features) the nearest stored rows, raw
    targets: Floats  # (n_rows,) their class numbers or amounts


class Reason(NamedTuple):
    """One thing that an answer rests on."""

    text: str  # such as "`amount` is 950, against a usual 45 at this `card`"
    columns: tuple[str, ...]
    strength: float  # what it adds to the log odds of the class, or to the amount


Spell = Callable[[str, int], str | None]
"""Names a category or a word, given its column and its hash."""


class Key(NamedTuple):
    """A column, or a pair of them, for whose values a model keeps a history."""

    columns: tuple[str, ...]
    reason: str


class Learner(Stage):
    """A model. Its `process` writes a row's answer and cache as it arrives, and learns from labels.

    The constructor takes keywords only: `seed`, and the model's own parameters as JSON values.
    """

    task: Task = "classification"
    aim: str = "mean"
    """For amounts, what the prediction estimates: the "mean" or the "median"."""

    cache_width: int = 0
    """The floats that it keeps with each pending row. If `reshape` raises it, zeros are added at the end."""

    finds_novelty: bool = False
    """Whether `process` fills the novelty slots and raises their events, in place of the monitor."""

    threads: int = 1
    """Set by the job. It never changes a result, and is not saved."""

    @abstractmethod
    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        """Answer rows independently, changing nothing that is learned or saved.

        Takes C-ordered (n_rows, n_features), and gives (n_rows, n_classes) probabilities or
        amounts, as (n_rows, 1) or with all the columns of `PendingRows.answers`.
        `age` counts the rows since the newest labelled one.
        """

    def process_until(
        self, buffer: StreamBuffer, start: int, stop: int, test: Step
    ) -> tuple[int, Sequence[Event]]:
        """Process at least one record, and give the next with the events.

        A model that gives `reasons` runs `test` up to each arrival, and goes no further once that halts.
        """
        return stop, self.process(buffer, start, stop)

    def begin_table(self, n_rows: int) -> None:
        """Hear that the next `n_rows` labels are one shuffled table, in which nothing drifts."""

    def end_table(self) -> None:
        """Hear that the table is over."""

    def importances(self) -> Floats | None:
        """How much the model now relies on each feature, summing to 1."""
        return None

    def expert_weights(self) -> dict[str, float]:
        """How much an ensemble now relies on each of its parts, summing to 1."""
        return {}

    def keys(self) -> list[Key]:
        """The keys for which it now keeps a history."""
        return []

    def history_importances(self) -> dict[str, float]:
        """The part of `importances` that is owed to each aspect of a key's history, by its name in words."""
        return {}

    def reasons(
        self,
        values: Floats,
        choice: int,
        n_reasons: int,
        spell: Spell,
        answer: Floats | None = None,
        cache: Singles | None = None,
    ) -> list[Reason]:
        """Give the strongest reasons for the class number `choice`, or for an amount, changing nothing.

        `values` is one row. If that has just arrived, pass its `answer` and `cache`. Otherwise the
        reasons are those of what `answer` would give.
        """
        return []

    def support(self, values: Floats) -> Support | None:
        """Explain the answer to one row, changing nothing."""
        return None
