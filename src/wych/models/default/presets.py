"""How much work the model does for each row."""

from typing import NamedTuple

from wych.errors import UsageError


class Preset(NamedTuple):
    period: int  # labels between rebuilds on an ordinary stream, once it is long
    growth: float  # until then, the share by which the labels grow between rebuilds
    recent_rows: int  # stored in full
    old_rows: int  # sampled from all that came before
    trees: int
    tree_rows: int
    neighbour_rows: int  # the newest rows that are searched, besides the old ones
    point_dims: int
    elm_nodes: int
    elm_rows: int
    linear_effort: float
    warm_rows: int  # the newest rows, which the live experts learn again after a rebuild


PRESETS = {
    "fast": Preset(8192, 1.0, 2048, 256, 6, 1024, 256, 16, 0, 0, 0.3, 256),
    "default": Preset(3072, 0.4, 8192, 1024, 24, 3072, 4096, 32, 192, 3072, 1.0, 1024),
    "accurate": Preset(1024, 0.15, 24576, 4096, 96, 6144, 16384, 32, 512, 6144, 3.0, 2048),
}

TABLE_ROWS = 200_000
FOR_TABLE = Preset(0, 0, TABLE_ROWS, 0, 128, 60_000, 32768, 32, 1536, 24576, 16.0, 0)


def find_preset(name: str) -> Preset:
    if not isinstance(name, str) or name not in PRESETS:
        raise UsageError(f"there is no preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name]
