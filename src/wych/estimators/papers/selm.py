"""S-ELM, for tables with missing values."""

from dataclasses import dataclass
from typing import Any, Literal

from wych.estimators.papers.table import TableClassifier, TableEstimator, TableRegressor
from wych.models.papers.selm import SampleELM


@dataclass(kw_only=True, repr=False, eq=False)
class _SampleELM(TableEstimator):
    _model_class = SampleELM

    C: float = 1.0
    kernel: Literal["linear", "rbf", "poly"] = "linear"
    gamma: float | None = None
    degree: int = 2
    rounds: int | Literal["auto"] = "auto"
    random_state: Any = 0

    @property
    def rounds_(self) -> int:
        """The rounds that were run."""
        return self._fitted_model().rounds


class SampleELMClassifier(TableClassifier, _SampleELM):
    """Sample-based ELM: a hinge-loss model that judges each row by the features that it has.

    A reconstruction of Gao et al. (2015). Nothing is filled in, and no row is dropped.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin's violation. Lower it for a smoother model.
    kernel : {"linear", "rbf", "poly"}, default="linear"
        A kernel model takes at most 5,000 rows. Each round costs one kernel matrix of its support
        rows for each distinct pattern of gaps.
    gamma : float or None, default=None
        The kernel's scale. None is one over the scaled rows' total variance.
    degree : int, default=2
        Of the polynomial kernel.
    rounds : int or "auto", default="auto"
        The most times that the model is solved and the rows' margins are rescaled. 1 puts each
        column's median in its gaps. "auto" picks from 1 to 5 on a quarter of the rows.
    random_state : int, RandomState or None, default=0

    Examples
    --------
    >>> X = [[1.0, 2.0], [None, 1.0], [2.0, None], [8.0, 9.0], [9.0, None], [None, 8.0]]
    >>> model = SampleELMClassifier().fit(X, ["low"] * 3 + ["high"] * 3)
    >>> model.predict([[None, 9.5], [0.5, None]]).tolist()
    ['high', 'low']
    """


@dataclass(kw_only=True, repr=False, eq=False)
class SampleELMRegressor(TableRegressor, _SampleELM):
    """Sample-based ELM for amounts, with the squared ε-insensitive loss.

    It takes the parameters of `SampleELMClassifier`, and one more.

    Parameters
    ----------
    epsilon : float, default=0.1
        Errors below this many standard deviations of the target cost nothing.

    Examples
    --------
    >>> X = [[x, x if x % 3 else None] for x in range(50)]
    >>> model = SampleELMRegressor(epsilon=0).fit(X, [2 * x for x in range(50)])
    >>> round(model.predict([[20, 20]]).item())
    40
    """

    epsilon: float = 0.1
