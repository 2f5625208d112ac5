"""The preprocessing, the context, the replay buffer and the age-aware stacker, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax

from tests.drive import numeric_layout
from wych.core.layout import Feature
from wych.models.default.short_memory import (
    candidates,
    context,
    preprocessing,
    priors,
    replay_buffer,
    sampling,
    stacker,
)
from wych.models.default.short_memory import meta_features as v

seeds = st.integers(0, 2**32)


def fitted(values, layout=None, targets=None):
    targets = np.zeros(len(values)) if targets is None else targets
    layout = layout or numeric_layout(values.shape[1])
    return preprocessing.fit_encoder(values, targets, layout, np.random.default_rng(0))


@given(seeds)
def test_numbers_are_centred_scaled_and_squashed(seed):
    values = np.random.default_rng(seed).lognormal(size=(101, 5)) * [1e-200, 1, 1e200, 3, 4] + [
        0,
        1e6,
        0,
        0,
        0,
    ]
    deviations = values - np.median(values, axis=0)
    scales = np.sort(np.abs(deviations), axis=0)[50] * 1.48
    Z = preprocessing.encode_all(fitted(values), values)
    np.testing.assert_allclose(Z[:, :5], 2 * np.arcsinh(deviations / scales / 2), atol=1e-4)
    assert (Z[:, 5] == 1).all()
    assert not Z[:, 6:].any()


@given(arrays(float, (30, 4), elements=st.floats(allow_infinity=False)))
def test_no_cell_makes_a_column_non_finite(values):
    assert np.isfinite(preprocessing.encode_all(fitted(values[:20]), values)).all()


def test_a_gap_is_filled_from_a_correlated_column_and_flagged_if_it_tells():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(700, 1)) + 0.1 * rng.normal(size=(700, 2))
    whole = values.copy()
    values[::5, 0] = np.nan
    assert len(fitted(values, targets=rng.integers(2, size=700)).gaps) == 0
    scaler = fitted(values, targets=1.0 * np.isnan(values[:, 0]))
    Z, truth = preprocessing.encode_all(scaler, values), preprocessing.encode_all(scaler, whole)
    assert np.abs(Z - truth)[::5, 0].mean() < 0.3 * np.abs(truth[::5, 0]).mean()
    np.testing.assert_array_equal(Z[:, 2] > 0, np.isnan(values[:, 0]))


def test_common_categories_get_flags_and_rare_ones_keys():
    values = np.r_[np.repeat([5.0, 9.0], 300), np.arange(100, 300)][:, None]
    scaler, keys = fitted(values, (Feature("shop", "shop", True),)), np.zeros(1, "u4")
    np.testing.assert_array_equal(preprocessing.encode_all(scaler, values)[:, :2] > 0, values == [5, 9])
    assert [
        preprocessing.rare_categories(scaler, np.array([cell]), keys) for cell in (5.0, 150.0, np.nan)
    ] == [
        0,
        1,
        0,
    ]


def test_a_very_wide_stream_keeps_the_columns_that_matter():
    values = np.random.default_rng(0).normal(size=(400, 3000))
    scaler = preprocessing.fit_encoder(
        values, 1.0 * (values[:, 2900] > 0), numeric_layout(3000), np.random.default_rng(0)
    )
    assert 2900 in scaler.numbers
    assert len(scaler.numbers) <= 1024


def deviations_of(Z):
    trends = context.choose_trends(np.arange(16), np.zeros((1, context.N_TRENDS), "f4"), Z)
    past, deviations = context.blank_context(2), np.zeros((len(Z), context.N_TRENDS), "f4")
    for z, out in zip(Z, deviations, strict=True):
        context.measure_trends(trends, past.levels, z, np.zeros(0, "u4"), out)
        context.move_on(past, np.zeros(0), past.point, out)
    return deviations


def test_trends_are_shown_for_columns_that_wander_and_not_for_noise():
    Z = np.random.default_rng(0).normal(size=(500, 16)).astype("f4")
    Z[:, 3] = Z[:, 3].cumsum()
    deviations = deviations_of(Z)
    np.testing.assert_allclose(deviations[1:, :16], np.diff(Z, axis=0), atol=1e-4)
    trends, shown = context.choose_trends(np.arange(16), deviations, Z), np.zeros(16, "f4")
    assert set(trends.shown[trends.scales > 0] % 16) == {3}
    context.show_trends(trends, deviations[-1], shown)
    np.testing.assert_allclose(shown, np.clip(deviations[-1, trends.shown] * trends.scales, -6, 6))


def test_thinning_keeps_recent_rows_in_order_and_a_rare_class():
    rows = replay_buffer.resized(replay_buffer.empty_buffer(), 0, 5000, 1)
    rows.values[:, 0] = rows.numbers[:] = np.arange(5000)
    rows.losses[:], rows.targets[:] = 0, np.arange(5000) < 5
    assert replay_buffer.thin(rows, 1000, 400, True, 0) == 1400
    np.testing.assert_array_equal(rows.numbers[400:1400], np.arange(4000, 5000))
    np.testing.assert_array_equal(rows.values[:1400, 0], np.unique(rows.numbers[:1400]))
    assert rows.targets[:400].sum() >= 4


@given(seeds)
def test_a_break_is_found_where_errors_rise_and_nowhere_else(seed):
    draws = np.random.default_rng(seed).random(4000)
    assert sampling.latest_break(np.float32(draws < 0.1)) == 0
    assert abs(sampling.latest_break(np.float32(draws < np.repeat([0.1, 0.5], [3000, 1000]))) - 3000) <= 128


def test_rows_are_drawn_by_their_relevance():
    relevance = sampling.recency(5000)
    assert sampling.chances(relevance, 1000, 0, 1).sum() == pytest.approx(1000, rel=0.02)
    assert sampling.chances(relevance, 1000, 4900, 0.02)[:4900].max() == pytest.approx(0.02)
    counts = np.bincount(sampling.draw(relevance, 50_000, 7))
    order = sampling.draw(np.ones(2000), 2000, 7)
    assert sorted(order) == list(range(2000))
    assert abs(np.corrcoef(order, np.arange(2000))[0, 1]) < 0.08
    np.testing.assert_array_equal(
        sampling.chances(relevance, 4500, 1000, 0.5), np.repeat([0.5, 1], [1000, 4000])
    )
    np.testing.assert_allclose(counts, relevance * 50_000 / relevance.sum(), atol=1.01)


@given(seeds, st.integers(0, 11))
def test_a_kalman_step_is_a_newton_step(seed, which):
    rng, prior = np.random.default_rng(seed), priors.make_priors(False)
    state, work = stacker.blank_stacker(prior), np.zeros(2 * v.N_META, "f4")
    seen, drift = prior.variances[which] > 0, float(prior.drifts[which])
    start = np.diag(prior.variances[which][seen]).astype(float)
    covariance, weights = start, prior.weights[which][seen].astype(float)
    for u, pull, curvature in zip(
        rng.normal(size=(5, v.N_META)), rng.normal(size=5), rng.random(5), strict=True
    ):
        work[: v.N_META] = u
        stacker.kalman_step(state, prior, which, work, pull, curvature)
        covariance = np.linalg.inv(np.linalg.inv(covariance) + curvature * np.outer(u[seen], u[seen]))
        reversion = (prior.weights[which][seen] - weights) * drift * stacker._REVERSION
        weights = weights + covariance @ u[seen] * pull + reversion
        covariance = (1 - drift) * covariance + drift * start
    np.testing.assert_allclose(state.weights[which][seen], weights, atol=2e-5)
    np.testing.assert_allclose(state.covariances[which][np.ix_(seen, seen)], covariance, atol=1e-5)
    np.testing.assert_array_equal(state.weights[which][~seen], prior.weights[which][~seen])


def blank_prediction():
    cache = np.zeros(candidates.PREDICTION_WIDTH, "f4")
    return candidates.Prediction(*np.split(cache, np.cumsum([v.N_META, 1]) * candidates.N_CANDIDATES))


@given(seeds, st.integers(1, 30))
def test_the_leading_classes_get_a_softmax_of_their_meta_features(seed, n_classes):
    prior, prediction = priors.make_priors(False), blank_prediction()
    meta, shares = np.random.default_rng(seed).random((n_classes, v.N_META), "f4"), np.zeros(32, "f4")
    candidates.propose_classes(prior, meta, n_classes, False, prediction, shares)
    leaders = np.argsort(-meta[:, :16] @ prior.proposers[1])[: candidates.N_CANDIDATES]
    np.testing.assert_array_equal(prediction.candidates[: len(leaders)], leaders)
    work, out = np.zeros(stacker.WORK_WIDTH, "f4"), np.zeros(n_classes)
    stacker.weigh(stacker.blank_stacker(prior), prior, prediction, stacker.UNORDERED, False, False, work)
    candidates.write_probabilities(prediction, shares, n_classes, out)
    features = np.c_[np.log(meta[:, :16] + prior.floors), meta[:, 16:]][leaders]
    np.testing.assert_allclose(
        out[leaders] / out[leaders].sum(), softmax(features @ prior.weights[0]), atol=1e-4
    )
    assert out.sum() == pytest.approx(1)


@pytest.mark.parametrize("amounts", [False, True])
def test_the_stacker_finds_the_one_meta_feature_that_knows(amounts):
    rng, prior, prediction = np.random.default_rng(0), priors.make_priors(amounts), blank_prediction()
    state, work, errors = stacker.blank_stacker(prior), np.zeros(stacker.WORK_WIDTH, "f4"), []
    prediction.candidates[:] = [0, -1 if amounts else 1, -1, -1, -1]
    for _ in range(1500):
        prediction.features[:] = rng.normal(size=len(prediction.features))
        first, second = prediction.features[[v.NEAR, v.N_META + v.NEAR]].tolist()
        stacker.weigh(state, prior, prediction, 0, True, amounts, work)
        if amounts:
            errors.append(abs(prediction.said[candidates.BLEND] - first))
            stacker.learn_amount(state, prior, prediction, 0, first, 1.0, 1.0, work)
        else:
            errors.append((prediction.said[candidates.BLEND] > 0.5) != (first > second))
            stacker.learn_class(state, prior, prediction, 0, float(first < second), 1.0, work)
    assert np.mean(errors[-500:]) < 0.07


def test_long_runs_merit_less_effort_and_a_rare_class_does_not():
    rare = np.float32(np.random.default_rng(0).random(5000) < 0.005)
    assert sampling.variety(rare) == 1
    assert sampling.variety(np.float32(np.arange(5000) // 500 % 2)) < 0.5
