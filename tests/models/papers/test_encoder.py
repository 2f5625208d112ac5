import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.drive import numeric_layout
from wych.core.layout import Feature
from wych.models.papers.encoder import LIMIT, MAX_LEVELS, N_SIGNS, Encoder, spread

CATEGORY = (Feature("shop", "shop", categorical=True),)


def fitted(values, layout=None):
    encoder = Encoder()
    encoder.extend(values, layout or numeric_layout(values.shape[1]))
    return encoder


def test_numbers_follow_the_plain_formula():
    values = np.random.default_rng(0).standard_cauchy((201, 3))
    centres = np.median(values, axis=0)
    z = (values - centres) / [spread(*column) for column in zip(values.T, centres, strict=True)]
    tamed = np.where(abs(z) > 3, np.sign(z) * np.minimum(3 + np.log(np.maximum(abs(z) - 2, 1)), LIMIT), z)
    np.testing.assert_allclose(fitted(values).encode(values), tamed, rtol=1e-6)


def test_the_scale_is_near_the_deviation_and_1_for_a_rare_flag():
    assert spread(np.random.default_rng(0).normal(5, 2, 5000), 5) == pytest.approx(2, rel=0.07)
    assert spread(np.r_[np.zeros(999), 1], 0) == 1


@pytest.mark.filterwarnings("error")
@given(arrays(float, (3, 9, 2), elements=st.floats(allow_infinity=False)))
def test_any_cells_give_bounded_inputs_and_finite_state(blocks):
    encoder = Encoder()
    for block in blocks:
        encoder.extend(block, numeric_layout(2))
        assert (abs(encoder.encode(blocks.reshape(-1, 2))) <= LIMIT).all()
        assert all(np.isfinite(array).all() for array in encoder.snapshot().values())


@pytest.mark.parametrize("first", [[1e308], [0.0] * 99 + [1e308], [1e-310, 0.0], [np.nan] * 20])
def test_no_first_cells_fix_the_scale_for_good(first):
    encoder, later = fitted(np.c_[first]), np.random.default_rng(0).normal(size=(200, 1))
    encoder.extend(later, numeric_layout(1))
    assert encoder.encode(later).std() == pytest.approx(1, abs=0.15)


def test_a_late_category_gets_an_input_that_was_0_before():
    encoder, cells = fitted(np.c_[[7.0, 9, 9]], CATEGORY), np.c_[[9, 7, 4, np.nan]]
    assert encoder.encode(cells).tolist() == [[1, 0], [0, 1], [0, 0], [0, 0]]
    encoder.extend(cells, CATEGORY)
    assert encoder.encode(cells).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_endless_categories_stay_apart_in_a_bounded_width():
    encoder = Encoder()
    for block in np.arange(1000.0).reshape(25, -1, 1):
        encoder.extend(block, CATEGORY)
    assert encoder.width == MAX_LEVELS + N_SIGNS
    assert len(np.unique(encoder.encode(np.c_[900.0:1000]), axis=0)) > 70


def test_tokens_mark_buckets_and_a_time_s_seconds_are_left_out():
    names = ["t.text0", "t.text1", "when.seconds"]
    layout = tuple(Feature(name, name.split(".")[0]) for name in names)
    values = np.array([[3 + 130 * 2**24, 7, 1e9], [5, np.nan, 2e9], [np.nan] * 3])
    encoder = Encoder()
    encoder.extend(values, layout)
    inputs = Encoder.restore(encoder.snapshot()).encode(values)
    assert inputs.shape == (3, 128)
    assert [np.flatnonzero(row).tolist() for row in inputs] == [[2, 3, 7], [5], []]
