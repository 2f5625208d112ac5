"""The ELMs that keep learning."""

from dataclasses import dataclass
from typing import Any, Literal, cast

from wych.estimators.stream import StreamClassifier, StreamEstimator, StreamRegressor
from wych.models.papers.elm.boosted import DELM, STATES


@dataclass(kw_only=True, repr=False, eq=False)
class _Online(StreamEstimator):
    n_hidden: int = 100
    alpha: float = 0.01
    nodes: Literal["data", "uniform"] = "data"
    random_state: Any = 0


@dataclass(kw_only=True, repr=False, eq=False)
class _Sequential(_Online):
    half_life: float | None = None
    block_size: int | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class _OSELM(_Sequential):
    _model_name = "oselm"
    device: str = "cpu"


@dataclass(kw_only=True, repr=False, eq=False)
class _Boosted(_Online):
    n_members: int = 10
    block_size: int = 200


class OSELMClassifier(StreamClassifier, _OSELM):
    """Online sequential ELM: the batch ELM's solution, kept up to date from running sums.

    After Liang et al. (2006). It takes chunks of any size from the first row on. The first 1,000
    labels settle its scaling and nodes.

    Parameters
    ----------
    n_hidden : int, default=100
        Nodes in the hidden layer. Time per row and memory grow with its square.
    alpha : float, default=0.01
        The ridge.
    nodes : {"data", "uniform"}, default="data"
        "data" puts each node between two rows with different targets. "uniform" is the papers' draw.
    half_life : float or None, default=None
        Labels after which a row keeps half of its weight. None never forgets.
    block_size : int or None, default=None
        Labels between the solves that `predict_one` and `wych.evaluate` see. None is a sixteenth of
        those remembered, up to about 500. `predict` always reflects every label.
    device : str, default="cpu"
        "cuda" or "cuda:1" learns on a GPU, through the `gpu` extra.
    random_state : int, RandomState or None, default=0

    Examples
    --------
    >>> model = OSELMClassifier()
    >>> model.learn_one({"temp": 20.0}, "ok")
    >>> model.learn_one({"temp": 85.0}, "hot")
    >>> model.predict_one({"temp": 79.0})
    'hot'
    """


class OSELMRegressor(StreamRegressor, _OSELM):
    """Online sequential ELM for amounts. It takes the parameters of `OSELMClassifier`.

    Examples
    --------
    >>> model = OSELMRegressor().fit([[x] for x in range(50)], [2 * x for x in range(50)])
    >>> round(model.predict([[10.5]]).item())
    21
    """


@dataclass(kw_only=True, repr=False, eq=False)
class EOSELMClassifier(StreamClassifier, _Sequential):
    """The mean of several OS-ELMs, after Lan, Soh and Huang (2009).

    It takes the parameters of `OSELMClassifier` but for `device`, and one more.

    Parameters
    ----------
    n_members : int, default=10
        OS-ELMs, each with a hidden layer of its own.

    Examples
    --------
    >>> EOSELMClassifier().fit([[1], [2], [8], [9]], list("aabb")).predict([[8.5]]).tolist()
    ['b']
    """

    _model_name = "eoselm"
    n_members: int = 10


class CWEOSELMClassifier(StreamClassifier, _Boosted):
    """OS-ELMs weighted by their accuracy and the size of their weights, after Yu, Sun and Wang (2019).

    Parameters
    ----------
    n_members : int, default=10
        OS-ELMs, which are boosted on the first block.
    n_hidden, alpha, nodes, random_state
        As in `OSELMClassifier`.
    block_size : int, default=200
        Labels learned together. After the first block, a label counts once its block is full.

    Examples
    --------
    >>> CWEOSELMClassifier().fit([[1], [2], [8], [9]], list("aabb")).predict([[8.5]]).tolist()
    ['b']
    """

    _model_name = "cweoselm"


@dataclass(kw_only=True, repr=False, eq=False)
class DELMClassifier(StreamClassifier, _Boosted):
    """PCA, AdaBoost over OS-ELMs, and a rule that starts afresh on drift.

    After Hamidzadeh and Moradi (2022). Each block's error makes its state "stable", "warning" or
    "drift". A drift also adds an event of kind "reset" to `events_`.

    Parameters
    ----------
    n_members, n_hidden, nodes, random_state
        As in `CWEOSELMClassifier`.
    block_size, alpha : optional
        As there. By default they are 100 and 0.01 in the robust mode, and 1,000 and 0.1 in the literal.
    variance : float, default=0.999
        The share of variance that PCA keeps. 1 turns PCA off.
    mode : {"robust", "literal"}, default="robust"
        "literal" compares a block with the best so far, and learns nothing while stable. "robust"
        compares it with all blocks since the last drift, and always learns.
    threshold : float or None, default=None
        An error rate that is a drift in itself. None is that of guessing.

    Examples
    --------
    >>> X = [[row % 100] for row in range(400)]
    >>> y = [(x < 50) == (row < 300) for row, (x,) in enumerate(X)]  # The labels swap at row 300.
    >>> DELMClassifier().partial_fit(X, y).states_
    ['stable', 'stable', 'drift']
    """

    _model_name = "delm"
    block_size: int | None = None  # type: ignore[assignment]
    alpha: float | None = None  # type: ignore[assignment]
    variance: float = 0.999
    mode: Literal["robust", "literal"] = "robust"
    threshold: float | None = None

    @property
    def states_(self) -> list[str]:
        """The state of each block after the first, oldest first. The latest 10,000 are kept."""
        return [STATES[state] for state in cast(DELM, self._fitted_job().learner).states]
