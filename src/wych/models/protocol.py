"""What the job asks of a model."""

from abc import abstractmethod
from typing import NamedTuple

from wych.core.buffer import OLDEST
from wych.core.stage import Stage, Task
from wych.kernels.jit import Floats


class Support(NamedTuple):
    """Why a model answered a row as it did."""

    features: Floats  # (n_features,) how much each supports the answer
    rows: Floats  # (n_rows, n_features) the nearest stored rows, raw
    targets: Floats  # (n_rows,) their class numbers or amounts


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
        (n_rows, 1) amounts. `age` counts the rows since the newest labelled one.
        """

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

    def support(self, values: Floats) -> Support | None:
        """Explain the answer to one row, changing nothing."""
        return None
