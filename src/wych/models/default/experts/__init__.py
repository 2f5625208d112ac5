"""The experts whose outputs the stacker weighs, beside the short-memory expert's."""

from wych.models.default.expert import Expert
from wych.models.default.experts.boosting import Boosting
from wych.models.default.experts.forest import Forest
from wych.models.default.experts.network import Network
from wych.models.default.experts.sparse import Sparse
from wych.models.default.experts.trend import Trend

EXPERTS: list[type[Expert]] = [Sparse, Network, Trend, Boosting, Forest]
"""A new one goes at the end, since a pending row keeps their outputs in this order."""
