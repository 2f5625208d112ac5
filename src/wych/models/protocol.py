"""What the job asks of a model or a watcher."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from wych.columns.layout import Layout
from wych.kernels.jit import Floats
from wych.kernels.ledger import Ledger
from wych.kernels.state import Stateful

Task = Literal["classification", "regression"]

Event = dict[str, Any]
"""JSON values, with at least `kind`, `row` (the newest row at the time) and `message`."""

OLDEST = 1 << 30
"""The age at which an answer owes nothing to the order of the rows."""


class Stage(Stateful):
    """A fold over the tape. The same records give the same bits, however they are split."""

    @abstractmethod
    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        """Take on a new layout or class, just before the first record that needs it.

        A stage starts with no features and no classes. `classes` holds the labels that have been
        delivered, by first appearance, and is empty for regression.
        """

    @abstractmethod
    def fold(self, ledger: Ledger, start: int, stop: int) -> Sequence[Event]:
        """Work through records `start` to `stop` of the tape, in order."""


class Support(NamedTuple):
    """Why a model answered a row as it did."""

    features: Floats  # (n_features,) how much each supports the answer
    rows: Floats  # (n_rows, n_features) the nearest stored rows, raw
    targets: Floats  # (n_rows,) their class numbers or amounts


class Learner(Stage):
    """A model. Its `fold` writes a row's answer and notes as it arrives, and learns from labels.

    The constructor takes keywords only: `seed`, and the model's own parameters as JSON values.
    """

    task: Task = "classification"
    note_width: int = 0
    finds_novelty: bool = False
    """Whether `fold` fills the novelty slots and raises their events, in place of the watcher."""

    threads: int = 1
    """Set by the job. It never changes a result, and is not saved."""

    @abstractmethod
    def answer(self, values: Floats, age: int = OLDEST) -> Floats:
        """Answer rows independently, changing nothing that is learned or saved.

        Takes C-ordered (n_rows, n_features), and gives (n_rows, n_classes) probabilities or
        (n_rows, 1) amounts. `age` counts the rows since the newest labelled one.
        """

    def fold_ahead(
        self, ledger: Ledger, start: int, stop: int, follow: Callable[[int], None]
    ) -> Sequence[Event]:
        """Fold with more than one thread.

        Meanwhile another thread may call `follow` with a record before which the model is done.
        """
        return self.fold(ledger, start, stop)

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

    def support(self, values: Floats) -> Support | None:
        """Explain the answer to one row, changing nothing."""
        return None
