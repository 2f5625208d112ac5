import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wych.kernels.tokens import MAX_TOKEN, pack_tokens, unpack_tokens


@given(st.lists(st.integers(1, MAX_TOKEN), max_size=12))
def test_the_tokens_that_fit_come_back_in_order(tokens):
    floats, found = np.zeros(4), np.zeros(8, np.uint32)
    pack_tokens(tokens, floats)
    assert found[: unpack_tokens(floats, found)].tolist() == tokens[:8]
