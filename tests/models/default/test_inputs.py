"""What the long-memory experts see of a row and of its label."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.drive import numeric_layout
from tests.models.default.parts import category, encoded, packed, store_of, text_layout
from wych.core.layout import Feature
from wych.models.default import targets as t
from wych.models.default.cache import HISTORY_WIDTH
from wych.models.default.expert import row_of
from wych.models.default.inputs import MAX_COMMON, blank_vocabulary, encode_stored, extend_vocabulary

seeds = st.integers(0, 2**32)


def z_of(store, X):
    return encoded(store, X).z[: len(X), store.inputs.state.columns.places].copy()


def listed(store, X, field="tokens"):
    batch, size = encoded(store, X), ["tokens", "common", "words"].index(field)
    return [getattr(batch, field)[at, : batch.sizes[at, size]].tolist() for at in range(len(X))]


@given(seeds)
def test_numbers_are_centred_scaled_and_squashed_whatever_their_units(seed):
    X = np.random.default_rng(seed).lognormal(size=(101, 3)) * [1e-200, 1, 1e200] + [0, 1e6, 0]
    deviations, store = X - np.median(X, axis=0), store_of(X)
    scales = 1.48 * np.sort(np.abs(deviations), axis=0)[50]
    np.testing.assert_allclose(z_of(store, X), 2 * np.arcsinh(deviations / scales / 2), atol=1e-4)
    np.testing.assert_allclose(z_of(store, np.array([[np.nan, 1e300, -1e308]])), 0, atol=1e-6)


@given(arrays(float, (30, 3), elements=st.floats(allow_infinity=False)))
def test_no_cell_makes_an_input_non_finite(X):
    store = store_of(X[:20], layout=(*numeric_layout(2), category("shop")))
    assert np.isfinite(encoded(store, X).z).all()


def test_a_scale_stays_while_it_suits_and_follows_a_leap():
    rng = np.random.default_rng(0)
    store, asked = store_of(rng.normal(size=(2000, 3))), np.array([[0.5, 1000.5, 500]])
    before = z_of(store, asked)
    store.reservoir.rows()[0][:] = rng.normal([0.3, 1000, 0], [1.2, 1, 1000], (2000, 3))
    store.review(False)
    assert z_of(store, asked)[0, 0] == before[0, 0]
    np.testing.assert_allclose(z_of(store, asked), 0.5, atol=0.2)


def test_the_calendar_wraps_round():
    hours = np.random.default_rng(0).uniform(0, 24, (300, 1))
    store = store_of(hours, layout=(Feature("when.hour", "when"),))
    asked, (place,) = np.array([[0.01], [23.99], [6], [6.9], [np.nan]]), store.inputs.state.columns.places
    points = encoded(store, asked).z[:5, place : place + 2]
    np.testing.assert_allclose(points[[0, 1, 2, 4]], [[0, 1], [0, 1], [1, 0], [0, 0]], atol=0.01)
    tokens = listed(store, asked)
    assert tokens[2] == tokens[3] and len({token for (token,) in tokens}) == 4


def test_near_numbers_share_a_token_and_codes_and_columns_do_not():
    rng = np.random.default_rng(0)
    store = store_of(
        np.c_[rng.normal(size=(500, 2)), rng.integers(1000, size=500), rng.integers(5, size=500)]
    )
    usual = store.inputs.state.columns.centres

    def tokens(column, value):
        return set(*listed(store, np.where(np.arange(4) == column, value, usual)[None]))

    assert tokens(0, usual[0]) == set()
    assert tokens(0, 1e4) == tokens(0, 1e4 + 1) != tokens(1, 1e4)
    assert len(tokens(0, 1e4) | tokens(0, -1e4) | tokens(0, 1) | tokens(0, np.nan) | tokens(1, np.nan)) == 5
    assert len(tokens(2, 900) & tokens(2, 901)) == len(tokens(2, 900) - tokens(2, 901)) == 1
    assert not tokens(3, 0) & tokens(3, 4)


def test_common_categories_get_a_number_and_an_effect_and_rare_ones_only_a_token():
    shops = np.r_[np.repeat([5.0, 9.0], 300), np.arange(100, 300)][:, None]
    store, asked = store_of(shops, shops[:, 0] == 5, layout=(category("shop"),)), np.c_[[5.0, 9, 100, 777]]
    assert len({token for (token,) in listed(store, asked)}) == 4
    assert sorted(listed(store, asked, "common")) == [[], [], [1], [2]]
    np.testing.assert_array_equal(np.sign(z_of(store, asked).round(5)), np.c_[[1, -1, 0, 0]])


def test_a_common_token_keeps_its_number_and_a_full_vocabulary_takes_no_more():
    def numbers():
        return {token: number for token, number in zip(*vocabulary[:2], strict=True) if number}

    vocabulary = blank_vocabulary()
    extend_vocabulary(vocabulary, np.uint32(np.arange(50) << 20).repeat(100), np.zeros(5000))
    first = numbers()
    extend_vocabulary(vocabulary, np.arange(0, 6000, 2, dtype="u4").repeat(100), np.zeros(300_000))
    assert len(first) == 50 and first.items() < numbers().items()
    assert sorted(numbers().values()) == list(range(1, MAX_COMMON))


@given(st.lists(st.lists(st.integers(1, 6), max_size=6), min_size=2, max_size=8))
def test_words_their_pairs_and_tags_each_have_one_token(texts):
    X, layout = np.tile(packed(texts, 3), 2), text_layout(3) + text_layout(3, ".tags", "labels")
    seen = set()
    for words, tokens in zip(texts, listed(store_of(X, layout=layout), X, "words"), strict=True):
        pairs = list(pairwise(words))
        assert [token % 2 for token in tokens] == [0] * len(words) + [1] * len(pairs) + [0] * len(words)
        seen |= set(zip([*words, *pairs, *(-word for word in words)], tokens, strict=True))
    assert len(seen) == len({thing for thing, _ in seen}) == len({token for _, token in seen})


def test_a_stored_row_is_encoded_as_it_was_on_arrival():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=100), rng.integers(3, size=100), packed(rng.integers(1, 9, (100, 3)), 2)]
    X[rng.random(X.shape) < 0.1] = np.nan
    store = store_of(
        X, layout=(*numeric_layout(1), category("shop"), *text_layout(2)), weights=rng.random(100)
    )

    def rows(batch):
        return [[np.copy(part) for part in row_of.py_func(batch, at, 2)] for at in range(100)]

    arrived = rows(batch := encoded(store, X))
    assert np.isnan(batch.targets[:100]).all() and not batch.z[:, :HISTORY_WIDTH].any()
    encode_stored(store.inputs, np.arange(100)[::-1].copy(), True)
    np.testing.assert_equal(rows(batch)[::-1], arrived)
    np.testing.assert_array_equal(batch.targets[:100], 1 - np.arange(100) % 2)
    assert batch.weights[:100].mean() == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_amounts_are_standardised_and_a_wild_one_is_held_within_reach(unit):
    amounts, scale = np.random.default_rng(0).normal(5, 2, 2000), t.blank_scale()
    assert t.follow_amounts(scale, np.r_[amounts * unit, 1e300], False)
    scaled = [t.scaled_target(scale, amount * unit) for amount in amounts]
    np.testing.assert_allclose(scaled, (amounts - amounts.mean()) / amounts.std(), rtol=0.02, atol=0.02)
    assert 5 < t.scaled_target(scale, 1e308) < 100 and -100 < t.scaled_target(scale, -1e308) < -5


@pytest.mark.parametrize(("factor", "shift", "changes"), [(1.3, 0.5, False), (100, 0, True), (1, 100, True)])
def test_the_scale_of_amounts_changes_only_when_it_is_far_off(factor, shift, changes):
    amounts, scale = np.random.default_rng(0).normal(size=500), t.blank_scale()
    t.follow_amounts(scale, amounts, False)
    before = t.scaled_target(scale, 1.0)
    assert t.follow_amounts(scale, amounts * factor + shift, False) == changes
    assert (t.scaled_target(scale, 1.0) != before) == changes


def test_a_weight_is_relative_to_the_mean_and_bounded():
    scale = t.blank_scale()
    scale[t.MEAN_WEIGHT] = 1e20
    assert 0 < t.scaled_weight(scale, 1e-300) < t.scaled_weight(scale, 2e20) == 2
    assert 2 < t.scaled_weight(scale, 1e300) < 1000


def test_a_training_sample_favours_the_rare_class_and_its_weights_undo_that():
    y = np.random.default_rng(0).random(20_000) < 0.01
    rows, targets, weights = store_of(np.zeros((20_000, 1)), y).training_set().sample(2000)
    np.testing.assert_array_equal(targets, y[rows])
    assert targets.mean() > 0.05
    assert np.average(targets, weights=weights) == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_independence_is_near_1_for_shuffled_labels_and_near_0_for_runs(n_classes):
    runs = np.arange(3000) // 200 % 3
    serial, shuffled = (
        store_of(np.zeros((3000, 1)), y, n_classes).training_set().independence(3000)
        for y in (runs, np.random.default_rng(0).permutation(runs))
    )
    assert serial < 0.02 and shuffled == pytest.approx(1, abs=0.07)
