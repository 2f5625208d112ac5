"""Estimators that are fitted once, on a whole table."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from wych.columns.schema import SchemaInferrer
from wych.columns.table import Table
from wych.core.guard import locked
from wych.core.state import Tree
from wych.estimators.base import Estimator
from wych.estimators.inputs import (
    check_fit_amounts,
    check_fit_labels,
    check_fit_weights,
    check_rows,
    sort_labels,
    with_classes,
)
from wych.job.sources import read_whole, split_named
from wych.kernels.jit import Floats
from wych.models.papers.elm.answers import to_shares
from wych.models.papers.tables import SAMPLE, Examples, TableModel, pieces

PIECE = 16_384  # Rows typed at once.


class TableEstimator(Estimator):
    """Fits `_model_class`, whose keywords are this estimator's parameters."""

    _model_class: ClassVar[type[TableModel]]
    _columns: SchemaInferrer
    _model: Any
    _labels: list[Any]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn a table, which may have text columns and missing values."""
        return self._begin(X, y, sample_weight, None, self._model_class.fit)

    def _begin(
        self, X: Any, y: Any, weights: Any, classes: Any, step: Callable[[Any, Examples], None]
    ) -> Self:
        parameters = self.get_params(deep=False)
        del parameters["random_state"]
        model = self._model_class(seed=self._seed(), **parameters)  # type: ignore[call-arg]
        X, y, weights, *_ = split_named(read_whole(X), y, weights)
        table, header = check_rows(X, None, type(self).__name__)
        weights = check_fit_weights(weights, len(table))
        labels, targets = self._check_targets(y, len(table), classes)
        # In a table's own order, a sorted column would look like a row number.
        columns, order = SchemaInferrer(), np.random.default_rng(0).permutation(np.flatnonzero(weights))
        for piece in pieces(len(order), PIECE):
            columns.observe(table[order[piece]])
        examples = examples_of(columns, table, targets, weights, labels)
        # In a short table, a row's copies would vouch for it when it is left out.
        step(model, examples.merged() if len(order) <= SAMPLE else examples)
        self._adopt(header, _columns=columns, _model=model, _labels=labels)
        return self

    def _check_targets(self, y: Any, n_rows: int, classes: Any) -> tuple[list[Any], Floats]:
        return [], check_fit_amounts(y, n_rows)

    def _fitted_model(self) -> Any:
        self._fitted_header()
        return self._model

    @locked
    def _scores(self, X: Any) -> Floats:
        table = self._rows_to_answer(X)
        scores = [self._model.scores(self._columns.peek(table[piece])) for piece in pieces(len(table), PIECE)]
        return np.vstack([np.zeros((0, len(self._labels) or 1)), *scores])

    def _snapshot_fitted(self) -> Tree:
        return {"columns": self._columns.snapshot(), "model": self._model.snapshot(), "labels": self._labels}

    def _restore_fitted(self, tree: Tree) -> None:
        self._columns, self._labels = SchemaInferrer.restore(tree["columns"]), list(tree["labels"])
        self._model = self._model_class.restore(tree["model"])


def examples_of(
    columns: SchemaInferrer, table: Table, targets: Floats, weights: Floats, labels: list[Any]
) -> Examples:
    if not weights.all():
        table, targets, weights = table[weights > 0], targets[weights > 0], weights[weights > 0]
    return Examples(lambda rows: columns.peek(table[rows]), columns.layout, targets, weights, len(labels))


class TableClassifier(ClassifierMixin, TableEstimator):
    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted."""
        self._fitted_header()
        return sort_labels(self._labels)[0]

    @locked
    def decision_function(self, X: Any) -> Floats:
        """Score each of `classes_`, near 1 for and -1 against. With two classes, score the second."""
        scores = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self._labels) == 2 else scores

    def predict_proba(self, X: Any) -> Floats:
        """Turn the scores into shares that sum to 1. They keep their order, but are not calibrated."""
        shares = (self._scores(X) + 1) / 2
        to_shares(shares, shares.shape[1])
        return shares

    @locked
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class with the highest score."""
        return self.classes_[self._scores(X).argmax(axis=1)]

    def _check_targets(self, y: Any, n_rows: int, classes: Any) -> tuple[list[Any], Floats]:
        found, places = check_fit_labels(y, n_rows)
        labels = sort_labels(with_classes(found.tolist(), classes))[0].tolist()
        numbers = {label: number for number, label in enumerate(labels)}
        return labels, np.array([numbers[label] for label in found.tolist()], float)[places]


class TableRegressor(RegressorMixin, TableEstimator):
    def predict(self, X: Any) -> Floats:
        """Predict each row's amount."""
        return self._scores(X)[:, 0]
