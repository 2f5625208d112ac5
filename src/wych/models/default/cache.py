"""Where the parts of the default model keep what they need of a row until its label comes.

A cache of zeros means that nothing was kept. A new expert's outputs go at the end.
"""

from wych.kernels.simd import LANES
from wych.models.default.short_memory.state import CACHE_WIDTH

MAX_KEYS = 8
HISTORY_WIDTH = MAX_KEYS * LANES
N_CANDIDATES = 6  # the leading classes, from which the stacker learns
N_MEMBERS = 2  # of the stacker's blend

HISTORY = CACHE_WIDTH  # The short-memory expert's own cache comes first.
TICKS = HISTORY + HISTORY_WIDTH  # the time of arrival, in two halves of 16 bits
AWAKE = TICKS + 2  # a bit for each expert that answered
CANDIDATES = AWAKE + 1
SAID = CANDIDATES + N_CANDIDATES  # (N_MEMBERS, N_CANDIDATES)
OUTPUTS = SAID + N_MEMBERS * N_CANDIDATES  # (n_outputs, N_CANDIDATES)
