"""What every estimator shares: its columns, its seed and its saved form."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from wych.columns.table import Table
from wych.core.state import Tree
from wych.errors import require_overlap
from wych.estimators.inputs import Header, check_rows


class Estimator(BaseEstimator, ABC):
    """A scikit-learn estimator on raw rows: named or not, with text and gaps.

    A subclass's `fit` calls `check_rows`, and sets `_header` last, once nothing can fail.
    """

    _header: Header | None = None

    @abstractmethod
    def _snapshot_fitted(self) -> Tree:
        """Describe what `fit` learned."""

    @abstractmethod
    def _restore_fitted(self, tree: Tree) -> None:
        """Take on what `_snapshot_fitted` described."""

    @property
    def n_features_in_(self) -> int:
        return len(self._names())

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self._fitted_header().named:
            raise AttributeError("feature_names_in_ needs a model that was fitted on named columns")
        return np.array(self._names(), object)

    def snapshot(self) -> Tree:
        """Describe the estimator, for `wych.save`."""
        given = self.get_params(deep=False).items()
        params = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in given}
        if isinstance(params.get("random_state"), np.random.RandomState):
            params["random_state"] = None  # It was drawn from in `fit`, and that draw is saved.
        if self._header is None:
            return {"params": params, "header": None}
        return {"params": params, "header": self._header._asdict(), **self._snapshot_fitted()}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        """Rebuild the estimator that `snapshot` described."""
        estimator = cls(**tree["params"])
        if tree["header"] is not None:
            estimator._restore_fitted(tree)
            estimator._header = Header(tuple(tree["header"]["names"]), tree["header"]["named"])
        return estimator

    def _fitted_header(self) -> Header:
        if self._header is None:
            raise NotFittedError(f"this {type(self).__name__} has learned nothing yet. Call fit first.")
        return self._header

    def _names(self) -> tuple[str, ...]:
        return self._fitted_header().names

    def _rows_to_answer(self, X: Any) -> Table:
        table, header = check_rows(X, self._fitted_header(), type(self).__name__)
        if table.names != header.names:
            require_overlap(table.names, self._names())
        return table

    def _seed(self) -> int:
        state = getattr(self, "random_state", 0)
        return int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31))

    def __sklearn_is_fitted__(self) -> bool:
        return self._header is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
