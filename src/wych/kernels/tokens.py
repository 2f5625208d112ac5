"""Words and tags travel in a row's floats, as 24-bit hashes, two to a float and NaN after the last."""

from collections.abc import Sequence

import numpy as np

from wych.kernels.jit import Floats, Indices, kernel

TOKEN_BITS = 24
MAX_TOKEN = (1 << TOKEN_BITS) - 1
"""Tokens run from 1 to this, since 0 pads a float that holds only one."""


def pack_tokens(tokens: Sequence[int], out: Floats) -> None:
    """Write as many of the first tokens as fit into `out`, of shape (n_floats,)."""
    pairs = np.zeros((min((len(tokens) + 1) // 2, len(out)), 2))
    pairs.flat[: len(tokens)] = tokens[: pairs.size]
    out[: len(pairs)], out[len(pairs) :] = pairs[:, 0] + pairs[:, 1] * (MAX_TOKEN + 1), np.nan


@kernel()
def unpack_tokens(floats: Floats, tokens: Indices) -> int:
    """Write the tokens of `floats` (n_floats,) into `tokens` (2 * n_floats,), and return their number."""
    n_tokens = 0
    for packed in floats:
        if not packed > 0:
            break
        tokens[n_tokens], tokens[n_tokens + 1] = int(packed) & MAX_TOKEN, int(packed) >> TOKEN_BITS
        n_tokens += 1 + (packed > MAX_TOKEN)
    return n_tokens
