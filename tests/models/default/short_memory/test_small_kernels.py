"""The short-memory expert's smaller kernels, and the steps that make up its loop."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tests.drive import drive
from tests.models.default.parts import buffer_of
from wych.kernels.jit import kernel
from wych.kernels.simd import store
from wych.kernels.trees import Targets
from wych.models.default.learner import DefaultClassifier, DefaultRegressor
from wych.models.default.short_memory import (
    candidates,
    context,
    preprocessing,
    priors,
    stacker,
    state,
    target_scaler,
)
from wych.models.default.short_memory import meta_features as v
from wych.models.default.short_memory.learners import linear, metric
from wych.models.default.short_memory.learners.metric import block_distances
from wych.models.default.short_memory.learning import catch_up, store_and_learn
from wych.models.default.short_memory.predicting import locate, predict
from wych.models.default.short_memory.processing import process
from wych.models.default.short_memory.stacking import add_answer, learn_stacker, stack

seeds = st.integers(0, 2**32)


@kernel()
def distances_in_block(points, block, point, out):
    store(out, 0, block_distances(points, block, point))


@given(seeds, st.sampled_from([3, 32]))
def test_points_are_a_linear_map_of_the_rows_and_their_distances_match_scipy(seed, n_dims):
    rng = np.random.default_rng(seed)
    Z, out = np.float32(rng.normal(size=(64, 41))), np.zeros(16, "f4")
    fitted = metric.fit_metric(Z, rng.random(41), rng.normal(size=(2, 41)), n_dims, rng)
    points, coordinates = metric.blank_points(64, fitted), []
    for place, z in enumerate(Z):
        metric.embed(fitted, z)
        metric.put_point(points, place, fitted.point)
        coordinates.append(fitted.point.view("i2").tolist())
    np.testing.assert_allclose(
        coordinates, (Z @ fitted.matrix + fitted.offset)[:, : 2 * len(fitted.point)], atol=1.01
    )
    distances_in_block(points, 1, fitted.point, out)
    np.testing.assert_allclose(out, cdist(coordinates[-1:], coordinates[16:32], "sqeuclidean")[0], rtol=1e-6)


def test_linear_steps_go_with_the_gradient_and_shrink_as_they_add_up():
    z, errors = np.float32(np.arange(16) - 7.5), np.float32([0.5, -0.5, 0])
    model, steps = linear.Linear(*np.zeros((2, 3, 16), "f4")), []
    for _ in range(100):
        before = model.weights.copy()
        linear.linear_learns(model, z, 3, errors, 0.1, 1.0)
        steps.append(model.weights - before)
    np.testing.assert_array_equal(np.sign(steps[0]), np.sign(np.outer(errors, z)))
    assert steps[24][0, 0] / steps[99][0, 0] == pytest.approx(2, rel=0.1)


def test_a_vote_goes_to_its_class_or_into_a_weighted_mean():
    classes, amounts = np.zeros((2, 3, v.N_META), "f4")
    for target, weight in ((2.0, 1.0), (0.0, 0.5), (2.0, 2.0)):
        v.vote(classes, v.NEAR, target, weight, False)
        v.vote(amounts, v.NEAR, target, weight, True)
    assert classes[:, v.NEAR].tolist() == [0.5, 0, 3] and classes.sum() == 3.5
    assert amounts[[v.SUM, v.MASS], v.NEAR].tolist() == [6, 3.5]


def test_an_amount_is_one_candidate_described_by_its_differences_from_the_forests():
    cache, meta = np.full(state.CACHE_WIDTH, 9, "f4"), np.full((2, v.N_META), 1000, "f4")
    meta[v.SUM] *= 2
    meta[v.SUM, v.NEAR], meta[:, v.ELM], prediction = 5000, (1.5, 1), candidates.prediction_in.py_func(cache)
    assert sum(map(len, prediction)) == candidates.PREDICTION_WIDTH
    assert candidates.propose_amount(priors.make_priors(True), meta, prediction) == 2
    assert candidates.count(prediction) == 1
    assert prediction.features[[v.NEAR, v.ELM, v.ALL]] == pytest.approx([3, -0.5, 0], abs=0.01)


def test_each_range_of_ages_has_its_own_lines_beside_the_shared_ones():
    ages = np.arange(2 * stacker.RANGE_ENDS[-1], step=7)
    assert [*map(stacker.age_range, ages)] == np.searchsorted(stacker.RANGE_ENDS, ages, "right").tolist()
    young, old = ({stacker.line_of(member, ages) for member in range(priors.N_MEMBERS)} for ages in (0, 1))
    assert young & old == set(range(stacker.STEADY)) and len(young) == len(old) == priors.N_MEMBERS


def test_steps_are_judged_against_the_usual_ones():
    seen = context.blank_context(2)
    for jump in [1e4, 0] * 1000:
        context.gauge_step(seen, jump, 0.05, True)
    assert not context.order_is_lost(seen)
    assert (
        context.closeness(seen, 0.0)
        == 1
        > context.closeness(seen, 1e4)
        > 0.5
        > 0.1
        > context.closeness(seen, 1e6)
    )
    for jump, flip in ((1e7, 0.05), (1e4, 0.6)):
        shuffled = copy.deepcopy(seen)
        for _ in range(50):
            context.gauge_step(shuffled, jump, flip, False)
        assert context.order_is_lost(shuffled)


def test_labels_are_scaled_within_their_range_and_weights_by_their_mean():
    scaler, scaled = np.zeros(8), Targets(*np.zeros((2, 3), "f4"))
    scaler[: target_scaler.MEAN_WEIGHT + 1] = 10, 2, -3, 4, 5
    target_scaler.scale_labels(scaler, np.array([12, 1e300, -1e300]), np.array([10, 1e30, 1e-300]), scaled)
    assert scaled.values.tolist() == [1, 4, -3] and target_scaler.scaled_target(scaler, 1e300, 10.0) == 40
    assert 0 < scaled.weights[2] < scaled.weights[0] == target_scaler.scaled_weight(scaler, 10.0) == 2
    assert 2 < scaled.weights[1] < 1e4


@pytest.fixture(params=[DefaultClassifier, DefaultRegressor])
def twins(request):
    """The pinned states of two equal experts, of which the second was restored, and some further rows."""
    X, model = np.random.default_rng(0).normal(size=(160, 3)), request.param()
    drive(model, X[:150], X[:150, 0] > 0 if model.task == "classification" else X[:150, 0])
    return model._short.pinned, copy.deepcopy(model)._short.pinned, X[150:]


def test_the_steps_one_by_one_are_the_loop(twins):
    looped, stepped, X = twins
    y, seen = 1.0 * (X[:1, 0] > 0), stepped.state.seen
    buffer = buffer_of(X[:1], y, cache_width=state.CACHE_WIDTH)
    buffer.records.row[:] = 150
    assert process(looped, buffer.pinned, 0, 2) in (0, 2)
    cache, answer = np.zeros(state.CACHE_WIDTH, "f4"), np.zeros(4)
    predict(stepped, X[0], seen.levels, seen.point, 0, cache)
    context.move_on(seen, X[0], stepped.state.learners.metric.point, cache[candidates.PREDICTION_WIDTH :])
    stack(stepped, False, cache, answer)
    add_answer(stepped, seen, cache)
    store_and_learn(stepped, 150, X[0], cache, y[0], 1.0)
    learn_stacker(stepped, cache, y[0], 1.0)
    np.testing.assert_allclose(answer, buffer.pending.answers[0], rtol=1e-5)
    np.testing.assert_allclose(stepped.state.stacker.weights, looped.state.stacker.weights, atol=1e-6)
    assert stepped.state.replay.values[stepped.state.counters[state.N_STORED] - 1].tolist() == X[0].tolist()


def test_locating_a_row_encodes_it_and_catching_up_teaches_the_live_learners(twins):
    pinned, twin, X = twins
    model, z = pinned.state, np.zeros_like(pinned.state.work.z)
    locate(pinned, X[0], np.zeros(context.N_TRENDS, "f4"), model.seen.levels[:0])
    preprocessing.encode(model.learners.encoder, X[0], z)
    np.testing.assert_array_equal(model.work.z, z)
    np.testing.assert_array_equal(z[:3], preprocessing.encode_all(model.learners.encoder, X)[0, :3])
    np.testing.assert_array_equal(model.learners.live_linear.weights, twin.state.learners.live_linear.weights)
    model.learners.live_linear.weights[:] = 0
    catch_up(pinned, 0)
    assert (
        np.abs(model.learners.live_linear.weights[0, :3]).argmax()
        == 0
        != model.learners.live_linear.weights[0, 0]
    )
