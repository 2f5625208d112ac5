"""How much work the default model does for each row."""

from typing import NamedTuple

from wych.errors import UsageError
from wych.models.default.short_memory import presets as short_memory


class Preset(NamedTuple):
    short_memory: short_memory.Preset
    highest_price: float  # An expert that must save more of the loss than this is left out.
    review_growth: float  # of the labels between reviews, once a stream is long
    replay_share: float  # of the stored rows that an expert would learn again
    stored_rows: int  # in the reservoir
    stored_bytes: int
    n_keys: int  # that are chosen, at most


PRESETS = {
    "fast": Preset(short_memory.LIGHT, 0.01, 4.0, 0.0, 1 << 15, 8 << 20, 3),
    "default": Preset(short_memory.Preset(), 1.0, 2.0, 1.0, 1 << 18, 64 << 20, 7),
}


def find_preset(name: str) -> Preset:
    if not isinstance(name, str) or name not in PRESETS:
        raise UsageError(f"there is no preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name]
