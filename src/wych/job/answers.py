"""What the job said about a batch of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from wych.core.buffer import NO_GROUP
from wych.kernels.jit import Bools, Floats, Ints, Singles

PROBABILITY = "probability_"
"""With a label, the name of a column of probabilities."""


@dataclass
class Answers:
    """One entry a row. The fields that do not apply to the task or the call are None.

    Attributes
    ----------
    classes : tuple
        The labels learned so far, by first appearance.
    choice : ndarray of int
        The decision as an index into `classes`, or -1 before any label is known.
    confidence : ndarray
        The probability of the decision, or NaN.
    probabilities : ndarray of shape (n_rows, n_classes)
        A class that was not yet known has 0.
    amount, lower, upper : ndarray
        For regression, the prediction and its 90% interval, or NaN.
    novelty, novel, group : ndarray
        How unlike the known classes the row is (0 to 1), whether it is flagged, and the id of its
        announced group, or -1.
    """

    classes: tuple[Any, ...] = ()
    choice: Ints | None = None
    confidence: Floats | None = None
    probabilities: Floats | None = None
    amount: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    novelty: Singles | None = None
    novel: Bools | None = None
    group: Ints | None = None

    @classmethod
    def decided(cls, classes: Sequence[Any], choices: Floats, probabilities: Floats, keep: bool) -> "Answers":
        """Take class numbers, with NaN for none, and the probabilities to copy from."""
        choice = np.fmax(choices, -1).astype(np.int64)
        confidence = probabilities[np.arange(len(choice)), choice] if classes else choices
        return cls(
            tuple(classes),
            choice,
            np.where(choice < 0, np.nan, confidence),
            probabilities[:, : len(classes)].copy() if keep else None,
        )

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        """Put answers end to end. Their classes may differ."""
        if len(parts) == 1:
            return parts[0]
        classes = tuple(dict.fromkeys(label for part in parts for label in part.classes))
        parts = [part if part.classes == classes else part._among(classes) for part in parts]
        return cls(
            classes,
            **{name: np.concatenate([vars(part)[name] for part in parts]) for name in parts[0]._arrays()},
        )

    @classmethod
    def gathered(cls, parts: Sequence["Answers"], positions: Sequence[Ints]) -> "Answers":
        """Interleave answers in the order of their rows' positions."""
        whole, order = cls.joined(parts), np.argsort(np.concatenate(positions))
        return cls(whole.classes, **{name: array[order] for name, array in whole._arrays().items()})

    def unwatched(self) -> "Answers":
        """Fill in the watchers' fields, for rows that they never saw."""
        if self.choice is None:
            return replace(self, lower=np.full(len(self), np.nan), upper=np.full(len(self), np.nan))
        nothing = np.zeros(len(self), np.float32)
        return replace(self, novelty=nothing, novel=nothing > 0, group=np.full(len(self), NO_GROUP))

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}

    def _among(self, classes: tuple[Any, ...]) -> "Answers":
        numbers = np.array([*map(classes.index, self.classes), -1])
        probabilities = None
        if self.probabilities is not None:
            probabilities = np.zeros((len(self), len(classes)))
            probabilities[:, numbers[:-1]] = self.probabilities
        return replace(self, classes=classes, choice=numbers[self.choice], probabilities=probabilities)

    def __len__(self) -> int:
        return len(self.amount if self.choice is None else self.choice)  # type: ignore[arg-type]

    @property
    def predictions(self) -> list[Any]:
        """Labels in their own type, or amounts. None before any label is known."""
        if self.choice is None:
            return [None if amount != amount else amount for amount in self.amount.tolist()]  # type: ignore[union-attr]
        return list(map((*self.classes, None).__getitem__, self.choice.tolist()))

    def to_arrow(self) -> pa.Table:
        """Return the columns of a predictions file."""
        columns: dict[str, Any] = {}
        if self.choice is None:
            columns["prediction"] = self.amount
        else:
            columns["prediction"] = label_array(self.classes).take(
                pa.array(self.choice, mask=self.choice < 0)
            )
        for name in ("confidence", "lower", "upper", "novelty", "novel"):
            if getattr(self, name) is not None:
                columns[name] = getattr(self, name)
        if self.group is not None:
            columns["group"] = pa.array(self.group, mask=self.group == NO_GROUP)
        if self.probabilities is not None:
            shares = {f"{PROBABILITY}{c}": p for c, p in zip(self.classes, self.probabilities.T, strict=True)}
            columns |= {name: shares[name] for name in sorted(shares)}
        return pa.table({name: _without_nan(column) for name, column in columns.items()})


def _without_nan(column: Any) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return column
    return pa.array(column, mask=~np.isfinite(column) if column.dtype.kind == "f" else None)


def label_array(labels: Sequence[Any]) -> pa.Array:
    """Keep the labels' type if they share one. Else they become text."""
    if len({type(label) for label in labels}) <= 1 or {type(label) for label in labels} == {int, float}:
        try:
            return pa.array(labels)
        except (OverflowError, pa.ArrowException):
            pass
    return pa.array([str(label) for label in labels])
