"""What every estimator shares: its columns, its seed and its saved form."""

from abc import ABC, abstractmethod
from collections.abc import Set
from numbers import Integral
from threading import RLock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from wych.columns.table import Table
from wych.core.guard import guarded, locked
from wych.core.state import Tree
from wych.errors import require_overlap
from wych.estimators.inputs import Header, check_rows


class Estimator(BaseEstimator, ABC):
    """A scikit-learn estimator on raw rows: named or not, with text and gaps.

    Calls from several threads take turns. A subclass's `fit` works on a new model, without the lock, and
    calls `_adopt` once nothing can fail.
    """

    _header: Header | None = None
    _lock: RLock

    def __new__(cls, *arguments: Any, **params: Any) -> Self:
        estimator = super().__new__(cls)  # In scikit-learn, `__init__` only stores the parameters.
        estimator._lock = RLock()
        return estimator

    @locked
    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_lock"}

    @guarded
    def _adopt(self, header: Header, **fitted: Any) -> None:
        """Set `_header` and the other attributes of a fitted model, in one step."""
        self.__dict__.update(fitted, _header=header)

    @guarded
    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those that are not documented to act at once do so at the next `fit`."""
        before = self.get_params(deep=False)
        try:
            super().set_params(**params)
            if self._header is not None:
                self._apply_params(params.keys())
        except Exception:
            self.__dict__.update(before)
            raise
        return self

    def _apply_params(self, changed: Set[str]) -> None:
        """Hand the fitted model those parameters that act at once."""

    @abstractmethod
    def _snapshot_fitted(self) -> Tree:
        """Describe what `fit` learned."""

    @abstractmethod
    def _restore_fitted(self, tree: Tree) -> None:
        """Take on what `_snapshot_fitted` described."""

    @property
    @locked
    def n_features_in_(self) -> int:
        return len(self._names())

    @property
    @locked
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self._fitted_header().named:
            raise AttributeError("feature_names_in_ needs a model that was fitted on named columns")
        return np.array(self._names(), object)

    @locked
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
