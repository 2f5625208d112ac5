"""The chunk ensembles of nearest neighbours."""

from typing import Any, Literal

from wych.estimators.stream import StreamClassifier

Boundary = Literal["nearest", "union"]


class ChunkKNNClassifier(StreamClassifier):
    """An ensemble whose members each store one chunk of labelled rows, and vote by its nearest.

    A new chunk replaces the member that predicts it worst. After the warm-up, a label counts once
    its chunk is full.

    Parameters
    ----------
    chunk_size : int, default=500
    n_members : int, default=6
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

    _model = "knn"

    def __init__(
        self,
        *,
        chunk_size: int = 500,
        n_members: int = 6,
        n_neighbors: int = 5,
        warm_up: int = 2,
        static: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.chunk_size = chunk_size
        self.n_members = n_members
        self.n_neighbors = n_neighbors
        self.warm_up = warm_up
        self.static = static
        self.random_state = random_state


class MineClassClassifier(StreamClassifier):
    """`ChunkKNNClassifier`, which also finds new classes among rows whose labels are still to come.

    After Masud et al. (2009, 2011). Its findings are `novel_class` events, and the `novel` and
    `group` columns of a run with late labels.

    Parameters
    ----------
    chunk_size, n_members, n_neighbors, warm_up, random_state
        As in `ChunkKNNClassifier`.
    n_clusters : int, default=50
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

    _model = "mineclass"

    def __init__(
        self,
        *,
        chunk_size: int = 500,
        n_members: int = 6,
        n_neighbors: int = 5,
        warm_up: int = 2,
        n_clusters: int = 50,
        neighborhood: int = 20,
        min_group: int = 20,
        interval: int = 100,
        max_wait: int = 400,
        boundary: Boundary = "nearest",
        follow_groups: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.chunk_size = chunk_size
        self.n_members = n_members
        self.n_neighbors = n_neighbors
        self.warm_up = warm_up
        self.n_clusters = n_clusters
        self.neighborhood = neighborhood
        self.min_group = min_group
        self.interval = interval
        self.max_wait = max_wait
        self.boundary = boundary
        self.follow_groups = follow_groups
        self.random_state = random_state


class CNCBMClassifier(StreamClassifier):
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

    _model = "cncbm"

    def __init__(
        self,
        *,
        chunk_size: int = 500,
        n_members: int = 6,
        n_neighbors: int = 5,
        warm_up: int = 2,
        n_clusters: int = 50,
        neighborhood: int = 20,
        min_group: int = 20,
        interval: int = 100,
        max_wait: int = 400,
        boundary: Boundary = "nearest",
        follow_groups: bool = True,
        shrinkage: float = 0.1,
        random_state: Any = 0,
    ) -> None:
        self.chunk_size = chunk_size
        self.n_members = n_members
        self.n_neighbors = n_neighbors
        self.warm_up = warm_up
        self.n_clusters = n_clusters
        self.neighborhood = neighborhood
        self.min_group = min_group
        self.interval = interval
        self.max_wait = max_wait
        self.boundary = boundary
        self.follow_groups = follow_groups
        self.shrinkage = shrinkage
        self.random_state = random_state
