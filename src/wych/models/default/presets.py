"""How much work the model does for each row."""

from typing import NamedTuple

from wych.errors import UsageError


class Preset(NamedTuple):
    period: int = 4096  # labels between rebuilds on an ordinary stream, once it is long
    growth: float = 0.5  # until then, the share by which the labels grow between rebuilds
    recent_rows: int = 8192  # stored in full
    old_rows: int = 1024  # sampled from all that came before
    trees: int = 24  # a multiple of 4
    tree_rows: int = 3072
    neighbour_rows: int = 4096  # the newest rows that are searched, besides the old ones
    point_dims: int = 32
    elm_nodes: int = 128  # a multiple of 16
    elm_rows: int = 2048
    linear_steps: int = 6000
    warm_rows: int = 768  # the newest rows, which the live experts learn again after a rebuild


PRESETS = {
    "fast": Preset(8192, 3.0, 2048, 128, 4, 1024, 256, 16, 0, 0, 1500, 256),
    "default": Preset(),
    "accurate": Preset(1024, 0.15, 24576, 4096, 96, 6144, 16384, 32, 512, 6144, 18000, 2048),
}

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


def find_preset(name: str) -> Preset:
    if not isinstance(name, str) or name not in PRESETS:
        raise UsageError(f"there is no preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name]
