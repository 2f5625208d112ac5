"""How much work the short-memory expert does for each row."""

from typing import NamedTuple


class Preset(NamedTuple):
    """Saved with each model, so that its base learners can be fitted again as they were."""

    period: int = 4096  # labels between refits on an ordinary stream, once it is long
    growth: float = 0.5  # until then, the share by which the labels grow between refits
    recent_rows: int = 8192  # stored in full
    old_rows: int = 1024  # sampled from all that came before
    trees: int = 20  # an even number
    tree_rows: int = 3072
    neighbour_rows: int = 6144  # the newest rows that are searched, besides the old ones
    point_dims: int = 32
    elm_nodes: int = 96  # a multiple of 16
    elm_rows: int = 1536
    linear_steps: int = 4500
    least_doubt: float = 0.05  # below which the stacker learns from only a sample of its right answers
    warm_rows: int = 256  # the newest rows, which the live learners learn again after a refit
    sample_rows: int = 512  # on which the metric is fitted, and trends are coded
    heeds_breaks: bool = True  # whether a run of high losses brings a refit at once
    imputes_ahead: bool = True  # whether it learns to impute gaps before it has met any
    grows_for_table: bool = True  # whether `fit` ends with the far larger learners of FOR_TABLE

    def for_scarce_labels(self) -> "Preset":
        """Where few rows get a label, each label merits more work, and the rows pay for it."""
        return self._replace(growth=self.growth / 2.5, trees=4 * self.trees, elm_nodes=2 * self.elm_nodes)


LIGHT = Preset(
    period=8192,
    growth=15.0,
    recent_rows=768,
    old_rows=64,
    trees=2,
    tree_rows=512,
    neighbour_rows=32,
    point_dims=8,
    elm_nodes=0,
    elm_rows=0,
    linear_steps=400,
    least_doubt=0.5,
    warm_rows=64,
    sample_rows=192,
    heeds_breaks=False,
    imputes_ahead=False,
    grows_for_table=False,
)

# For `fit`, once the whole table is in.
FOR_TABLE = Preset(
    recent_rows=200_000,
    old_rows=0,
    trees=128,
    tree_rows=60_000,
    neighbour_rows=32_768,
    elm_nodes=1536,
    elm_rows=24_576,
    linear_steps=100_000,
)
