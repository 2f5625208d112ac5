"""The default model, for classes and for amounts."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from wych.columns.cells import column_name
from wych.columns.options import ColumnOptions
from wych.columns.targets import as_list
from wych.core.guard import locked
from wych.errors import UsageError
from wych.estimators.explanation import Explanation, explain
from wych.estimators.stream import Row, StreamClassifier, StreamEstimator, StreamRegressor
from wych.kernels.jit import Floats

Preset = Literal["default", "fast"]
Names = Sequence[str | int]


@dataclass(kw_only=True, repr=False, eq=False)
class _DefaultModel(StreamEstimator):
    _model_name = "default"
    _watches = True

    preset: Preset = "default"
    keys: Names | None = None
    categorical: Names = ()
    ignore: Names = ()
    threads: int = 1
    random_state: Any = 0

    @locked
    def explain_one(self, x: Row, n_reasons: int = 3) -> Explanation:
        """Give the reasons for the prediction of a row, and the columns and stored rows that support it."""
        return explain(self._fitted_job(), x, n_reasons)

    @property
    @locked
    def feature_importances_(self) -> Floats:
        """How much the model now relies on each column, in the order of `feature_names_in_`."""
        shares = self._fitted_job().result().importances
        return np.array([shares.get(name, 0) for name in self._names()], np.float64)

    def _apply_params(self, changed: Set[str]) -> None:
        if changed & {"threads", "class_weight", "quantiles"}:
            self._job.configure(**self._live_settings())

    def _live_settings(self) -> dict[str, Any]:
        return {"threads": self.threads}

    def _job_settings(self) -> dict[str, Any]:
        columns = ColumnOptions(
            categorical=_column_names(self.categorical), ignore=_column_names(self.ignore)
        )
        return {"parameters": self._model_parameters(), "columns": columns, **self._live_settings()}

    def _model_parameters(self) -> dict[str, Any]:
        return {"preset": self.preset} | ({} if self.keys is None else {"keys": [*_column_names(self.keys)]})

    def _restore_fitted(self, tree: Any) -> None:
        super()._restore_fitted(tree)
        self._job.configure(threads=self.threads)


def _column_names(columns: Names | None) -> tuple[str, ...]:
    return () if columns is None else tuple(map(column_name, np.atleast_1d(np.asarray(columns, object))))


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(_DefaultModel, StreamClassifier):
    """Predict classes on a stream that changes, or on a table, with no tuning.

    It takes raw NumPy, pandas, Polars or Arrow data and dicts. Text columns are categories, and
    NaN, None and infinities are missing values. Classes, categories and named columns may come at
    any row. Time per row and memory are bounded.

    Parameters
    ----------
    preset : {"default", "fast"}, default="default"
        Trades speed against error.
    keys : sequence of str, optional
        The columns for whose values the model keeps a history, such as `["card", "store+item"]`,
        where "+" joins columns into one key. By default it chooses them, and `[]` keeps none.
    class_weight : "balanced" or dict, optional
        "balanced" decides as if all classes were equally common, and leaves the probabilities
        calibrated. A dict multiplies the weight of each class's rows.
    categorical, ignore : sequence of str or int, default=()
        Columns to read as categories although they hold numbers, and columns to leave out. The
        columns of an array are named by position.
    threads : int, default=1
        Never changes a result.
    random_state : int, RandomState or None, default=0
        The same as `wych run --seed`.

    Attributes
    ----------
    classes_ : ndarray
    events_ : list of dict
    feature_importances_ : ndarray of shape (n_features_in_,)
    feature_names_in_ : ndarray
    n_features_in_ : int

    Examples
    --------
    >>> model = Classifier()
    >>> model.predict_one({"temp": 20.0, "pump": "north"}) is None
    True
    >>> for step in range(100):
    ...     model.learn_one({"temp": 20.0 + step % 7, "pump": "north"}, "normal")
    ...     model.learn_one({"temp": 85.0 + step % 5, "pump": None}, "overheat")
    >>> model.predict([{"temp": 21.0, "pump": "north"}, {"temp": 88.0}]).tolist()
    ['normal', 'overheat']
    """

    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None

    def learn_one(self, x: Row, y: Any, sample_weight: float = 1.0) -> None:
        """Learn one row, given as a dict from column names to values."""
        if self.class_weight and isinstance(self.class_weight, Mapping):
            sample_weight *= self.class_weight.get(y, 1.0)
        StreamEstimator.learn_one(self, x, y, sample_weight)

    def _check_fit_targets(self, y: Any, n_rows: int) -> Any:
        labels = super()._check_fit_targets(y, n_rows)
        if isinstance(self.class_weight, Mapping):
            named, found = set(self.class_weight), set(labels.tolist())
            if named - found and found - named:  # A fold may lack a class, but then all others are named.
                raise UsageError(
                    f"class_weight names {min(named - found, key=repr)!r}, which y lacks, "
                    f"and not {min(found - named, key=repr)!r}. Write the labels as y does."
                )
        return labels

    def _weigh(self, y: Any, weights: Any) -> Any:
        if not isinstance(self.class_weight, Mapping):
            return weights
        by_class = np.array([self.class_weight.get(label, 1.0) for label in as_list(y)], np.float64)
        return by_class if weights is None else by_class * np.asarray(weights, np.float64)

    def _live_settings(self) -> dict[str, Any]:
        if not isinstance(self.class_weight, Mapping) and self.class_weight not in (None, "balanced"):
            raise UsageError(f"class_weight must be None, 'balanced' or a dict, not {self.class_weight!r}.")
        return {**super()._live_settings(), "balance": self.class_weight == "balanced"}


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(_DefaultModel, StreamRegressor):
    """Predict amounts on a stream that changes, or on a table, with no tuning.

    It takes the same data as `Classifier`, and has its parameters and attributes but for those
    about classes. The target's units and offset do not matter.

    Parameters
    ----------
    aim : {"mean", "median"}, default="mean"
        What `predict` estimates. Means add up, and have the least squared error. Medians have the
        least absolute error.
    quantiles : sequence of float, default=()
        The levels that `predict_quantiles` and `wych.evaluate` give, such as `(0.1, 0.5, 0.9)`.

    Examples
    --------
    >>> import wych
    >>> stream = wych.streams.friedman(3000)
    >>> wych.evaluate(Regressor(), stream.X, stream.y).r2 > 0.5
    True
    """

    aim: Literal["mean", "median"] = "mean"
    quantiles: Sequence[float] = ()

    def predict_quantiles(self, X: Any) -> Floats:
        """Predict each row on its own at each level of `quantiles`, as an array (n_rows, n_levels)."""
        if (quantiles := self._answer(X).quantiles) is None:
            raise UsageError("name the levels first, as in set_params(quantiles=(0.1, 0.5, 0.9)).")
        return quantiles

    def _model_parameters(self) -> dict[str, Any]:
        return {**super()._model_parameters(), "aim": self.aim}

    def _live_settings(self) -> dict[str, Any]:
        return {**super()._live_settings(), "quantiles": self.quantiles}
