"""The batch ELMs."""

from collections.abc import Set
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal, Self

from wych.core.guard import locked
from wych.errors import DataError
from wych.estimators.inputs import check_fit_weights
from wych.estimators.papers.table import TableClassifier, TableEstimator, TableRegressor, examples_of
from wych.kernels.jit import Floats
from wych.models.papers.elm.batch import ELM, KernelELM


class _Summed(TableEstimator):
    @property
    def alpha_(self) -> float:
        """The ridge that was used."""
        return self._fitted_model().ridge

    def _apply_params(self, changed: Set[str]) -> None:
        if "device" in changed:
            self._model.settings["device"] = self.get_params()["device"]


@dataclass(kw_only=True, repr=False, eq=False)
class _ELM(_Summed):
    _model_class = ELM

    n_hidden: int = 500
    alpha: float | Literal["auto"] = "auto"
    nodes: Literal["data", "uniform"] = "data"
    precision: Literal["auto", "float64"] = "auto"
    device: str = "cpu"
    random_state: Any = 0

    @property
    def precision_(self) -> str:
        """The type in which the fit's products were made: "float32" or "float64"."""
        return self._fitted_model().precision

    def prepare(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Fix the columns, scaling and nodes from a sample: the first step of a fit in parts.

        A classifier's `classes` lists those that the sample may lack.
        """
        return self._begin(X, y, None, classes, ELM.prepare)

    @locked
    def sums(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Floats, Floats]:
        """Give one part's Gram matrix and moments in float64, to be added to the other parts'."""
        table = self._rows_to_answer(X)
        labels, targets = self._check_targets(y, len(table), self._labels)
        if unknown := set(labels) - set(self._labels):
            raise DataError(f"the class {unknown.pop()!r} is new", cure="List it in prepare(classes=...).")
        weights = check_fit_weights(sample_weight, len(table))
        return self._model.sums(examples_of(self._columns, table, targets, weights, labels))

    @locked
    def solve(self, gram: Floats, moment: Floats) -> Self:
        """Finish a fit in parts, from the totals of their sums."""
        model = copy(self._fitted_model())  # so that a refusal or an interrupt changes nothing
        model.solve(gram, moment)
        self._model = model
        return self


class ELMClassifier(TableClassifier, _ELM):
    """Extreme learning machine: a ridge regression on a fixed layer of sigmoid nodes.

    After Huang, Zhu and Siew (2006). A fit takes time in `n_rows * n_hidden**2`, and memory in
    `n_hidden**2` whatever the number of rows.

    Parameters
    ----------
    n_hidden : int, default=500
        Nodes in the hidden layer.
    alpha : float or "auto", default="auto"
        The ridge. "auto" picks the one with the least leave-one-out error, in closed form.
    nodes : {"data", "uniform"}, default="data"
        "data" puts each node between two rows with different targets. "uniform" is the papers' draw.
    precision : {"auto", "float64"}, default="auto"
        "auto" multiplies a large table in float32, if a check shows that the solution holds.
    device : str, default="cpu"
        "cuda" or "cuda:1" runs on a GPU, through the `gpu` extra.
    random_state : int, RandomState or None, default=0

    Examples
    --------
    >>> rows = [{"temp": 20, "site": "a"}, {"temp": 85, "site": "b"}, {"temp": 22}, {"temp": 90}]
    >>> model = ELMClassifier().fit(rows, ["ok", "hot", "ok", "hot"])
    >>> model.predict([{"temp": 88}]).tolist()
    ['hot']
    """


class ELMRegressor(TableRegressor, _ELM):
    """Extreme learning machine for amounts. It takes the parameters of `ELMClassifier`.

    Examples
    --------
    >>> model = ELMRegressor().fit([[x] for x in range(50)], [2 * x for x in range(50)])
    >>> round(model.predict([[10.5]]).item())
    21
    """


@dataclass(kw_only=True, repr=False, eq=False)
class _KernelELM(_Summed):
    _model_class = KernelELM

    alpha: float | Literal["auto"] = "auto"
    gamma: float | None = None
    max_centres: int = 4000
    device: str = "cpu"
    random_state: Any = 0


class KernelELMClassifier(TableClassifier, _KernelELM):
    """Kernel ELM: ridge regression with a Gaussian kernel in place of the hidden layer.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The ridge, which the papers write 1 / C. "auto" picks it by leave-one-out error.
    gamma : float or None, default=None
        The kernel is `exp(-gamma * distance**2)`. None is one over the scaled rows' total variance.
    max_centres : int, default=4000
        Up to this many rows, the fit is exact. A longer table is fitted whole on its kernels with
        this many of its rows, so that memory stays within `max_centres**2`.
    device : str, default="cpu"
        "cuda" or "cuda:1" runs on a GPU, through the `gpu` extra.
    random_state : int, RandomState or None, default=0

    Examples
    --------
    >>> model = KernelELMClassifier(alpha=0.1).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> model.predict([[0.1, 0.9], [0.9, 0.9]]).tolist()
    [1, 0]
    """


class KernelELMRegressor(TableRegressor, _KernelELM):
    """Kernel ELM for amounts. It takes the parameters of `KernelELMClassifier`.

    Examples
    --------
    >>> model = KernelELMRegressor().fit([[x] for x in range(50)], [2 * x for x in range(50)])
    >>> round(model.predict([[10.5]]).item())
    21
    """
