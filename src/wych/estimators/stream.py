"""Estimators that keep learning. Each wraps one `Job`."""

from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from wych.columns.cells import flatten
from wych.columns.table import Table
from wych.core.guard import locked
from wych.core.stage import Event, Task
from wych.core.state import Tree
from wych.errors import require_columns
from wych.estimators.base import Estimator
from wych.estimators.inputs import (
    Header,
    check_column,
    check_fit_amounts,
    check_fit_labels,
    check_fit_weights,
    check_rows,
    sort_labels,
    with_classes,
)
from wych.job.answers import Answers
from wych.job.engine import Job
from wych.job.sources import map_blocks, read_whole, split_named
from wych.kernels.jit import Floats, Ints

Row = Mapping[Any, Any]


def require_named_columns(job: Job, header: Header) -> None:
    """Check the job's column options against a whole table, where no column is still to come."""
    keys = job.settings.parameters.get("keys") or ()
    parts = [name for key in keys if key not in header.names for name in key.split("+")]
    require_columns([*job.columns.options.ignore, *job.columns.options.categorical, *parts], header.names)


class StreamEstimator(Estimator):
    """Runs the catalogue's model `_model_name`, whose keywords are this estimator's parameters."""

    _model_name: ClassVar[str]
    _task: ClassVar[Task]
    _watches: ClassVar[bool] = False
    """Whether the drift and novelty monitors run beside the model."""

    _job: Job
    _declared: tuple[Any, ...] = ()  # the classes that a classifier was told to expect

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn a table whose order means nothing."""
        X, y, sample_weight, *_ = split_named(read_whole(X), y, sample_weight)
        table, header = check_rows(X, None, type(self).__name__)
        weights = check_fit_weights(sample_weight, len(table))
        y, job = self._check_fit_targets(y, len(table)), self._new_job()
        require_named_columns(job, header)
        job.fit(table, y, self._weigh(y, weights))
        self._adopt(header, _job=job, _declared=())
        return self

    def learn_one(self, x: Row, y: Any, sample_weight: float = 1.0) -> None:
        """Learn one row, given as a dict from column names to values."""
        with self._lock:  # A decorator would cost a tenth of the call.
            if self._header is not None:
                self._job.learn_one(x, y, sample_weight)
            else:
                job = self._new_job()
                job.learn_one(x, y, sample_weight)
                self._adopt(Header(tuple(flatten(x)), named=True), _job=job)

    def predict_one(self, x: Row) -> Any:
        """Predict the stream's next row, or return None before the first label."""
        with self._lock:
            return None if self._header is None else self._job.predict_one(x)

    @property
    def events_(self) -> list[Event]:
        """What has changed in the stream: a dict for each event, with `kind`, `row` and `message`."""
        return self._fitted_job().events

    def _job_settings(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        parameters.pop("random_state", None)
        return {"parameters": parameters}

    def _new_job(self) -> Job:
        settings = self._job_settings()
        return Job(
            task=self._task, model=self._model_name, seed=self._seed(), watch=self._watches, **settings
        )

    def _fitted_job(self) -> Job:
        self._fitted_header()
        return self._job

    def _prepare(self, X: Any, y: Any, weights: Any) -> tuple[Job, Header, Table, Any, Any]:
        """Check a batch of the stream, and find or make the job that is to learn it."""
        table, header = check_rows(X, self._header, type(self).__name__)
        y = check_column(y, len(table))
        if weights is not None:
            weights = check_column(weights, len(table), "sample_weight")
        job = self._new_job() if self._header is None else self._job
        return job, header, table, y, self._weigh(y, weights)

    def _learn(self, X: Any, y: Any, weights: Any) -> Self:
        deque(map_blocks(self._learn_block, X, y, weights), maxlen=0)
        return self

    @locked
    def _learn_block(self, X: Any, y: Any, weights: Any, *_: Any) -> None:
        job, header, table, y, weights = self._prepare(X, y, weights)
        if len(table):
            job.learn(table, y, weights)
            self._adopt(header, _job=job)

    @locked
    def _answer(self, X: Any) -> Answers:
        table = self._rows_to_answer(X)
        answers = self._job.predict(table)
        if len(table) and not (answers.classes if answers.amount is None else np.isfinite(answers.amount[0])):
            raise NotFittedError(f"this {type(self).__name__} has seen rows, but no target yet.")
        return answers

    def _check_fit_targets(self, y: Any, n_rows: int) -> Any:
        return check_fit_amounts(y, n_rows)

    def _weigh(self, y: Any, weights: Any) -> Any:
        return weights

    def _names(self) -> tuple[str, ...]:
        late = (column["name"] for column in self._fitted_job().columns.describe())
        return tuple(dict.fromkeys([*super()._names(), *late]))

    def _snapshot_fitted(self) -> Tree:
        return {"job": self._job.snapshot()}

    def _restore_fitted(self, tree: Tree) -> None:
        self._job = Job.restore(tree["job"])


@lru_cache(maxsize=16, typed=True)
def _sort_once(*labels: Any) -> tuple[NDArray[Any], Ints]:
    return sort_labels(list(dict.fromkeys(labels)))


class StreamClassifier(ClassifierMixin, StreamEstimator):
    """A classifier to which classes, categories and named columns may come at any row."""

    _task = "classification"

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn further rows in order. Rows with no label or a weight of 0 teach nothing.

        `classes` is never needed. Those that it lists join `classes_` at once, with probability 0.
        """
        declared = with_classes((), classes)
        self._learn(X, y, sample_weight)
        with self._lock:
            self._declared = tuple(with_classes(self._declared, declared))
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels so far, sorted."""
        return self._sorted_classes()[0].copy()

    @locked
    def predict_proba(self, X: Any) -> Floats:
        """Give each row, on its own, a probability for each of `classes_`."""
        answers = self._answer(X)
        classes, places = self._sorted_classes()
        probabilities = np.zeros((len(answers), len(classes)))
        probabilities[:, places[: len(answers.classes)]] = answers.probabilities
        return probabilities

    @locked
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row on its own."""
        classes, places = self._sorted_classes()
        if self._job.settings.balance:
            return classes[places[self._answer(X).choice]]
        return classes[self.predict_proba(X).argmax(axis=1)]  # The job would break ties in another order.

    def predict_proba_one(self, x: Row) -> dict[Any, float]:
        """Give the probability of each label so far, for the stream's next row."""
        with self._lock:
            return {} if self._header is None else self._job.predict_proba_one(x)

    @locked
    def _sorted_classes(self) -> tuple[NDArray[Any], Ints]:
        return _sort_once(*self._fitted_job().classes, *self._declared)

    def _check_fit_targets(self, y: Any, n_rows: int) -> Any:
        classes, numbers = check_fit_labels(y, n_rows)
        return classes[numbers]

    def _snapshot_fitted(self) -> Tree:
        return {**super()._snapshot_fitted(), "declared": list(self._declared)}

    def _restore_fitted(self, tree: Tree) -> None:
        super()._restore_fitted(tree)
        self._declared = tuple(tree["declared"])


class StreamRegressor(RegressorMixin, StreamEstimator):
    """A regressor to which categories and named columns may come at any row."""

    _task = "regression"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn further rows in order. Rows with no target or a weight of 0 teach nothing."""
        return self._learn(X, y, sample_weight)

    def predict(self, X: Any) -> Floats:
        """Predict each row on its own."""
        return np.asarray(self._answer(X).amount)
