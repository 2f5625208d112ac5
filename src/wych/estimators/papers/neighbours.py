"""The chunk ensembles of nearest neighbours."""

from dataclasses import dataclass
from typing import Any, Literal

from wych.estimators.stream import StreamClassifier


@dataclass(kw_only=True, repr=False, eq=False)
class _Chunks(StreamClassifier):
    chunk_size: int = 500
    n_members: int = 3
    n_neighbors: int = 5
    warm_up: int = 2
    random_state: Any = 0


@dataclass(kw_only=True, repr=False, eq=False)
class _Finder(_Chunks):
    n_clusters: int = 100
    neighborhood: int = 20
    min_group: int = 20
    interval: int = 100
    max_wait: int = 400
    boundary: Literal["nearest", "union"] = "nearest"
    follow_groups: bool = True


@dataclass(kw_only=True, repr=False, eq=False)
class ChunkKNNClassifier(_Chunks):
    """An ensemble whose members each store one chunk of labelled rows, and vote by its nearest.

    A new chunk replaces the member that predicts it worst. After the warm-up, a label counts once
    its chunk is full.

    Parameters
    ----------
    chunk_size : int, default=500
    n_members : int, default=3
    n_neighbors : int, default=5
    warm_up : int, default=2
        Chunks that settle the scaling.
    static : bool, default=False
        Keep the warm-up rows as one member, and learn nothing later.
    random_state : int, RandomState or None, default=0

    Examples
    --------
    >>> model = ChunkKNNClassifier(n_neighbors=1).fit([[1], [2], [8], [9]], list("aabb"))
    >>> model.predict([[7]]).tolist()
    ['b']
    """

    _model_name = "knn"
    static: bool = False


class MineClassClassifier(_Finder):
    """`ChunkKNNClassifier`, which also finds new classes among rows whose labels are still to come.

    After Masud et al. (2009, 2011). Its findings are `novel_class` events, and the `novel` and
    `group` columns of a run with late labels.

    Parameters
    ----------
    chunk_size, n_members, n_neighbors, warm_up, random_state
        As in `ChunkKNNClassifier`.
    n_clusters : int, default=100
        Balls that sum up a chunk. A row outside the balls of every member is an outlier.
    neighborhood : int, default=20
        Neighbours over which cohesion and separation are measured.
    min_group : int, default=20
        A new class needs more rows than this.
    interval : int, default=100
        Rows between two looks at the waiting outliers.
    max_wait : int, default=400
        Rows after which an outlier stops waiting.
    boundary : {"nearest", "union"}, default="nearest"
        Test a row against a member's nearest ball, as MineClass does, or all, as ECSMiner does.
    follow_groups : bool, default=True
        Let a group that a label has named answer for its class while the members catch up.

    Examples
    --------
    >>> model = MineClassClassifier(n_neighbors=1).fit([[1], [2], [8], [9]], list("aabb"))
    >>> model.predict([[7]]).tolist()
    ['b']
    """

    _model_name = "mineclass"


@dataclass(kw_only=True, repr=False, eq=False)
class CNCBMClassifier(_Finder):
    """`MineClassClassifier`, with cohesion and separation measured row by row in Mahalanobis distance.

    After Li et al. (2020). It takes the parameters of `MineClassClassifier`, and one more.

    Parameters
    ----------
    shrinkage : float, default=0.1
        How far the covariance is drawn towards a sphere. 1 gives Euclidean distance.

    Examples
    --------
    >>> model = CNCBMClassifier(n_neighbors=1).fit([[1], [2], [8], [9]], list("aabb"))
    >>> model.predict([[7]]).tolist()
    ['b']
    """

    _model_name = "cncbm"
    shrinkage: float = 0.1
