"""The reservoir, and the samples that are drawn from it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from wych.core.buffer import StreamBuffer, empty_pending, empty_records
from wych.kernels.pinned import Pinned
from wych.models.default import reservoir as r
from wych.models.default.cache import HISTORY, OUTPUTS
from wych.models.default.history import RESOLUTION

seeds = st.integers(0, 2**32)


def filled(targets, weights=1.0, n_columns=1):
    """Each row holds its own number, in its values and its history."""
    reservoir = r.resized(r.blank_reservoir(), len(targets), np.arange(n_columns), 1)
    reservoir.counts[:], reservoir.targets[:], reservoir.weights[:] = len(targets), targets, weights
    reservoir.values[:] = reservoir.history[:] = np.arange(len(targets))[:, None]
    return reservoir


def thinned(targets, weights=1.0, amounts=False, seed=0):
    reservoir = filled(targets, weights)
    r.thin(reservoir, len(targets), r.importance(targets, amounts), np.random.default_rng(seed))
    return reservoir.rows()


def test_a_sample_takes_each_row_as_often_as_its_chance_says():
    rng = np.random.default_rng(0)
    worth, estimates = rng.lognormal(size=40), np.zeros(40)
    for _ in range(4000):
        rows, chances = r.sample(worth, 20, rng)
        assert len(rows) == 20
        estimates[rows] += 1 / chances
    np.testing.assert_allclose(estimates / 4000, 1, atol=0.15)
    np.testing.assert_equal(r.sample(worth, 40, rng), (np.arange(40), np.ones(40)))


@given(seeds, st.sampled_from([100, 12_000]))
def test_thinning_keeps_rows_whole_and_in_order_and_the_newest_untouched(seed, n_rows):
    targets = np.random.default_rng(seed).normal(size=n_rows)
    values, history, kept_targets, weights = thinned(targets, amounts=True, seed=seed)
    rows, n_newest = np.int64(values[:, 0]), int(r.RECENT_SHARE * n_rows)
    assert n_newest < len(rows) < 0.9 * n_rows and (np.diff(rows) > 0).all()
    np.testing.assert_equal((history[:, -1], kept_targets), (rows, targets[rows]))
    np.testing.assert_equal((rows[-n_newest:], weights[-n_newest:]), (np.arange(n_rows)[-n_newest:], 1))


def test_thinning_fades_the_older_rows_alike_whatever_their_class_or_weight():
    rng = np.random.default_rng(0)
    targets, weights = rng.choice(3, 1000, p=[0.85, 0.13, 0.02]), rng.choice([1.0, 5.0], 1000)
    groups = np.where(np.arange(1000) < 1000 * (1 - r.RECENT_SHARE), 2 * targets + (weights > 1), 6)
    sums = np.zeros(7)
    for seed in range(200):
        values, _, _, kept = thinned(targets, weights, seed=seed)
        sums += np.bincount(groups[np.int64(values[:, 0])], kept, 7) / 200
    fades = sums / np.bincount(groups, weights)
    np.testing.assert_allclose(fades[:6], fades[0], rtol=0.03)
    assert 0.5 < fades[0] <= fades[6] == pytest.approx(1)


@pytest.mark.parametrize(("rare", "amounts"), [(1, False), (30, True), (-30, True)])
def test_thinning_keeps_a_rare_class_and_amounts_that_are_far_out(rare, amounts):
    targets = np.where(np.arange(5000) % 200 == 7, rare, 0.0)
    assert np.count_nonzero(thinned(targets, amounts=amounts)[2]) == 25


def test_scattered_draws_favour_new_rows_and_follow_the_seed():
    draws = r.scattered(50, 20_000, 3)
    by_age = np.diff(np.linspace(0, 1, 51) ** (2 / 3))
    assert draws.max() == 49 and chisquare(np.bincount(draws)[::-1], 20_000 * by_age).pvalue > 0.001
    np.testing.assert_array_equal(draws, r.scattered(50, 20_000, 3))
    assert np.mean(draws == r.scattered(50, 20_000, 4)) < 0.03


@pytest.mark.parametrize("features", [[0, 1, 2], [0, 2], [0, 2, 3], [0, 1, 2, 3]])
def test_resizing_drops_retired_columns_and_leaves_new_ones_missing(features):
    reservoir = filled(np.zeros(4), n_columns=3)
    reservoir.values[:] += [10, 20, 30]
    values, history, _, weights = r.resized(reservoir, 4, np.array(features), 2).rows()
    np.testing.assert_array_equal(values, (np.arange(4)[:, None] + [10, 20, 30, np.nan])[:, features])
    np.testing.assert_equal((history[:, 15], history[:, 16:], weights), (np.arange(4), 0, 1))


def test_the_capacity_is_bounded_by_rows_and_by_bytes():
    reservoir = filled(np.zeros(1), n_columns=300)
    row_bytes = sum(array.nbytes for array in reservoir.rows())
    assert r.capacity(reservoir, 10**6, 5000 * row_bytes) == 5000 == r.capacity(reservoir, 5000, 10**12)


def test_a_label_stores_its_row_with_the_history_that_it_had_on_arrival():
    rng, records, pending = np.random.default_rng(0), empty_records(3), empty_pending(2, 3, 1, OUTPUTS)
    pending.values[:], past = rng.normal(size=(2, 3)), rng.integers(-30_000, 30_000, (2, 32))
    pending.cache[:, HISTORY : HISTORY + 32] = past / RESOLUTION
    records.row[:], records.slot[:], records.target[:], records.weight[:] = (
        [9, 9, 4],
        [1, 1, 0],
        [np.nan, 7, 8],
        2,
    )
    reservoir, first_rows = r.resized(r.blank_reservoir(), 2, np.array([0, 2]), 2), np.array([0, 5])
    r.store_labels(Pinned(reservoir), Pinned((first_rows,)), StreamBuffer(records, pending).pinned, 0, 3)
    past[0, 16:] = 0  # The second key was another when row 4 came.
    np.testing.assert_equal(reservoir.rows(), [pending.values[::-1, ::2], past[::-1], [7, 8], [2, 2]])
    r.compact(reservoir.features, pending.values[0], values := np.zeros(2))
    r.pack_history(pending.cache[0], 4, first_rows, history := np.ones(32, np.int16))
    np.testing.assert_equal((values, history), (reservoir.values[1], past[0]))
