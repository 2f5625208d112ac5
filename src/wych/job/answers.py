"""What the job said about a batch of rows, and the columns in which that is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, get_origin

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wych.core.buffer import NO_GROUP
from wych.job.settings import Settings
from wych.kernels.jit import Bools, Floats, Ints, Singles

PROBABILITY, QUANTILE = "probability_", "quantile_"
"""With a label or a level, the names of columns."""


class _Column(NamedTuple):
    """Marks a field of `Answers` that is written as a column of the same name."""

    kind: pa.DataType
    blank: Any  # for a row that has no such answer
    wanted: Callable[[Settings], Any]  # whether a job gives it


def _for_amounts(settings: Settings) -> bool:
    return settings.task == "regression"


def _for_classes(settings: Settings) -> bool:
    return settings.task == "classification"


@dataclass
class Answers:
    """One entry a row. The fields that do not apply to the job or the call are None.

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
    alert, ask : ndarray of bool
        Whether the row is within the budget of `alerts`, and whether its label is asked for.
    reasons : ndarray of object
        For each row that was explained a list of sentences, the strongest first, and else None.
    levels : tuple of float
        The job's `quantiles`.
    quantiles : ndarray of shape (n_rows, n_levels)
    """

    classes: tuple[Any, ...] = ()
    choice: Ints | None = None
    confidence: Annotated[Floats | None, _Column(pa.float64(), np.nan, _for_classes)] = None
    probabilities: Floats | None = None
    amount: Floats | None = None
    lower: Annotated[Floats | None, _Column(pa.float64(), np.nan, _for_amounts)] = None
    upper: Annotated[Floats | None, _Column(pa.float64(), np.nan, _for_amounts)] = None
    novelty: Annotated[Singles | None, _Column(pa.float32(), np.float32(0), _for_classes)] = None
    novel: Annotated[Bools | None, _Column(pa.bool_(), False, _for_classes)] = None
    group: Annotated[Ints | None, _Column(pa.int64(), NO_GROUP, _for_classes)] = None
    alert: Annotated[Bools | None, _Column(pa.bool_(), False, lambda settings: settings.alerts)] = None
    ask: Annotated[Bools | None, _Column(pa.bool_(), False, lambda settings: settings.ask)] = None
    reasons: Annotated[
        NDArray[Any] | None, _Column(pa.list_(pa.string()), None, lambda settings: settings.explain)
    ] = None
    levels: tuple[float, ...] = ()
    quantiles: Floats | None = None

    @classmethod
    def decided(cls, classes: Sequence[Any], choices: Floats, probabilities: Floats, keep: bool) -> "Answers":
        """Take class numbers (n_rows,), with NaN for none, and the probabilities to copy from."""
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
        arrays = {name: np.concatenate([vars(part)[name] for part in parts]) for name in parts[0]._arrays()}
        return replace(parts[0], **arrays)  # type: ignore[arg-type]

    @classmethod
    def gathered(cls, parts: Sequence["Answers"], positions: Sequence[Ints]) -> "Answers":
        """Interleave answers in the order of their rows' positions."""
        return cls.joined(parts)[np.argsort(np.concatenate(positions))]

    def completed(self, settings: Settings) -> "Answers":
        """Give the answers of `Job.predict` every column that such a job gives the rows of its stream."""
        absent = (name for name in wanted_columns(settings) if getattr(self, name) is None)
        return replace(self, **{name: np.full(len(self), _COLUMNS[name].blank) for name in absent})  # type: ignore[arg-type]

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

    def __getitem__(self, rows: slice | Ints | Bools) -> "Answers":
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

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
            choices = pa.array(self.choice, mask=self.choice < 0)
            columns["prediction"] = label_array(self.classes).take(choices)
        columns |= {name: vars(self)[name] for name in _COLUMNS if vars(self)[name] is not None}
        if self.group is not None:
            columns["group"] = pa.array(self.group, mask=self.group == NO_GROUP)
        if self.reasons is not None:
            columns["reasons"] = pa.array(self.reasons, _COLUMNS["reasons"].kind)
        if self.quantiles is not None:
            columns |= dict(zip(_quantile_names(self.levels), self.quantiles.T, strict=True))
        if self.probabilities is not None:
            shares = {f"{PROBABILITY}{c}": p for c, p in zip(self.classes, self.probabilities.T, strict=True)}
            columns |= {name: shares[name] for name in sorted(shares)}
        return pa.table({name: _without_nan(column) for name, column in columns.items()})


_COLUMNS: dict[str, _Column] = {
    name: hint.__metadata__[0]
    for name, hint in Answers.__annotations__.items()
    if get_origin(hint) is Annotated
}


def wanted_columns(settings: Settings) -> list[str]:
    """Name the fields of `Answers` that such a job writes as one column each, after the prediction."""
    return [name for name, column in _COLUMNS.items() if column.wanted(settings)]


def answer_schema(settings: Settings, label_type: pa.DataType) -> pa.Schema:
    """Give the columns of `Answers.to_arrow` for such a job, but for the classes' probabilities.

    >>> answer_schema(Settings(task="regression"), pa.null()).names
    ['prediction', 'lower', 'upper']
    """
    kinds = {"prediction": pa.float64() if _for_amounts(settings) else label_type}
    kinds |= {name: _COLUMNS[name].kind for name in wanted_columns(settings)}
    return pa.schema(kinds | dict.fromkeys(_quantile_names(settings.quantiles), pa.float64()))


def _quantile_names(levels: Sequence[float]) -> list[str]:
    return [f"{QUANTILE}{level}" for level in levels]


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
