"""The stacker over the experts, against Gaussian algebra and on experts of known worth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from tests.models.default.parts import buffer_of
from wych.core.buffer import AMOUNT_ANSWERS, MEDIAN, PREDICTION
from wych.kernels.pinned import Pinned
from wych.kernels.simd import padded, zeros
from wych.models.default import stacker as s
from wych.models.default import stacker_state as state
from wych.models.default.cache import N_CANDIDATES, N_MEMBERS, OUTPUTS
from wych.models.default.expert import Output
from wych.models.default.schedule import Schedule
from wych.models.default.targets import blank_scale

seeds = st.integers(0, 2**32)
EXPERTS = {name: (Output(name),) for name in ("first", "second", "third")}


def awake_stacker(experts=EXPERTS, amounts=False, median=False):
    stacker = state.blank_stacker(experts, blank_scale(), amounts, median)
    for number, outputs in enumerate(experts.values()):
        state.wake(stacker, number, outputs)
    return stacker


def stack(said, y, delay=0, stacker=None):
    """`said` is (n_experts, n_rows) amounts or (n_experts, n_rows, n_classes) scores."""
    stacker, n_classes = (
        stacker or awake_stacker(amounts=said.ndim == 2),
        said.shape[2] if said.ndim == 3 else 0,
    )
    n_outputs, n_lanes = len(stacker.owners), padded(n_classes)
    buffer = buffer_of(
        np.zeros((len(y), 0)), y, delay, n_classes or AMOUNT_ANSWERS, OUTPUTS + n_outputs * N_CANDIDATES
    )
    rows = buffer.records.row
    stacker = stacker._replace(
        class_counts=np.zeros(n_lanes),
        outputs=zeros((n_outputs, len(rows), n_lanes)),
        work=np.zeros((N_MEMBERS + 2, n_lanes)),
    )
    stacker.outputs[1:, :, : n_classes or 1] = np.atleast_3d(said)[:, rows]
    buffer.pending.answers[:] = softmax(said[0], axis=1) if n_classes else said[0, :, None]
    s.process_stacker(Pinned(stacker), buffer.pinned, n_classes, 0, len(rows))
    return buffer.pending.answers, stacker


def classes_and_scores(n_rows, n_classes, noises, sharpness=2.0):
    """Labels drawn from a softmax, and for each expert those scores with its own noise."""
    rng = np.random.default_rng(0)
    scores = sharpness * rng.normal(size=(n_rows, n_classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return y, scores + np.reshape(noises, (-1, 1, 1)) * rng.normal(size=(len(noises), *scores.shape))


def log_loss(probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), y])[len(y) // 2 :].mean()


@given(seeds, st.integers(1, 8))
def test_a_kalman_step_is_a_newton_step(seed, size):
    rng = np.random.default_rng(seed)
    root, weights, u = rng.normal(size=(size, 2 * size)), rng.normal(size=size), rng.normal(size=size)
    covariance, pull, curvature = root @ root.T, rng.normal(), rng.exponential()
    hessian = np.linalg.inv(covariance) + curvature * np.outer(u, u)
    expected = weights + np.linalg.solve(hessian, pull * u)
    s.kalman_step(weights, covariance, u, np.zeros(size), pull, curvature)
    np.testing.assert_allclose(weights, expected, atol=1e-8)
    np.testing.assert_allclose(covariance, np.linalg.inv(hessian), atol=1e-8)


@given(seeds)
def test_leaving_an_expert_out_conditions_on_its_weights_being_0(seed):
    rng, stacker = (
        np.random.default_rng(seed),
        awake_stacker(EXPERTS | {"second": (Output("a"), Output("b"))}),
    )
    root, mean = rng.normal(size=(5, 10)), rng.normal(size=5)
    stacker.weights[:], stacker.covariances[:] = mean, root @ root.T
    precision = np.linalg.inv(root @ root.T)
    state.put_to_sleep(stacker, 1)
    for line, kept in (
        (s.MAIN, [0, 1, 4]),
        (s.FOR_MEDIAN, [0, 1, 4]),
        (s.WITHOUT, [0, 4]),
        (s.WITHOUT + 2, [0, 1]),
    ):
        weights, covariance, block = np.zeros(5), np.zeros((5, 5)), np.ix_(kept, kept)
        covariance[block] = np.linalg.inv(precision[block])
        weights[kept] = covariance[block] @ (precision @ mean)[kept]
        np.testing.assert_allclose(stacker.weights[line], weights, atol=1e-8)
        np.testing.assert_allclose(stacker.covariances[line], covariance, atol=1e-8)


@pytest.mark.parametrize("n_classes", [0, 2, 5, 20])
def test_experts_that_wake_change_no_answer_until_labels_have_come(n_classes):
    y, said = classes_and_scores(50, n_classes or 1, [1, 1, 1], sharpness=1)
    answers, _ = stack(said if n_classes else said[..., 0], y, delay=50)
    expected = softmax(said[0], axis=1) if n_classes else said[0]
    np.testing.assert_allclose(answers[:, : n_classes or 1], expected, atol=1e-5)


def test_the_weights_for_amounts_come_to_those_of_least_squares():
    rng = np.random.default_rng(0)
    said = rng.normal(size=(3, 6000))
    y = [0.2, 0.7, -0.3] @ said + 0.3 * rng.normal(size=6000)
    stacker = stack(said, y)[1]
    np.testing.assert_allclose(stacker.weights[s.MAIN, 1:], np.linalg.lstsq(said.T, y)[0], atol=0.02)
    rises = stacker.earnings[:, s.GAIN] / stacker.earnings[:, s.COUNT]
    np.testing.assert_allclose(rises, np.square([0.2, 0.7, 0.3]), rtol=0.15)
    assert s.share_alone(stacker.regret, stacker.status) < 0.02


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_weights_for_classes_come_to_those_that_made_the_labels(n_classes):
    rng = np.random.default_rng(0)
    said, weights = 1.5 * rng.normal(size=(3, 12_000, n_classes)), [0.3, 1.0, 0.0]
    y = (np.tensordot(weights, said, 1) + rng.gumbel(size=said.shape[1:])).argmax(axis=1)
    np.testing.assert_allclose(stack(said, y)[1].weights[s.MAIN, 1:], weights, atol=0.07)


@pytest.mark.parametrize("best", [0, 2])
@pytest.mark.parametrize("n_classes", [2, 12])
@pytest.mark.parametrize(("delay", "sharpness"), [(0, 3), (2000, 3), (2000, 0.3)])
def test_it_is_never_much_worse_than_its_best_expert_on_classes(best, n_classes, delay, sharpness):
    y, said = classes_and_scores(10_000, n_classes, np.roll([0, 1, 4], best), sharpness)
    answers, _ = stack(said, y, delay)
    np.testing.assert_allclose(answers.sum(axis=1), 1)
    assert log_loss(answers, y) < 1.03 * log_loss(softmax(said[best], axis=1), y)


@pytest.mark.parametrize("best", [0, 2])
@pytest.mark.parametrize(("delay", "noise"), [(0, 0.1), (2000, 0.1), (2000, 3)])
def test_it_is_never_much_worse_than_its_best_expert_on_amounts(best, delay, noise):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=10_000)
    said = truth + np.roll([0, 1, 4], best)[:, None] * rng.normal(size=(3, 10_000))
    y = truth + noise * rng.standard_t(4, 10_000)
    errors = (stack(said, y, delay)[0][:, PREDICTION] - y)[5000:]
    assert errors.std() < 1.02 * (truth - y)[5000:].std()


@pytest.mark.parametrize("median", [False, True])
def test_skewed_amounts_get_their_mean_and_their_median(median):
    rng = np.random.default_rng(0)
    sizes = rng.uniform(0.5, 3, 12_000)
    said = sizes + np.c_[[2, 0.01, 0.01]] * rng.normal(size=(3, 12_000))
    answers = stack(
        said, sizes * rng.exponential(size=12_000), stacker=awake_stacker(amounts=True, median=median)
    )[0]
    ratios = answers[6000:, [PREDICTION, MEDIAN]].sum(axis=0) / sizes[6000:].sum()
    np.testing.assert_allclose(ratios, [np.log(2) if median else 1, np.log(2)], rtol=0.06)


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e30])
def test_an_expert_that_goes_wild_leaves_the_answers_and_the_weights_finite(n_classes, wild):
    y, said = classes_and_scores(300, n_classes or 1, [1, 1, 1])
    said[2, ::7, 0] = wild
    answers, stacker = stack(said if n_classes else said[..., 0], y)
    assert all(np.isfinite(array).all() for array in (answers, stacker.weights, stacker.covariances))


def test_a_sleeping_expert_has_no_say():
    y, said = classes_and_scores(500, 3, [2, 1, 0])
    answers = []
    for third in (said[2], np.nan):
        said[2], stacker = third, awake_stacker()
        state.put_to_sleep(stacker, 2)
        answers.append(stack(np.copy(said), y, stacker=stacker)[0])
    np.testing.assert_array_equal(*answers)
    shares = state.expert_shares(stacker, list(EXPERTS))
    assert list(shares) == ["first", "second"] and sum(shares.values()) == pytest.approx(1)


@pytest.mark.parametrize(("noises", "idle"), [([1, 1, 1], None), ([1, 1, 30], 2), ([30, 1, 1], 0)])
def test_only_an_expert_that_adds_nothing_is_found_idle(noises, idle):
    y, said = classes_and_scores(20_000, 2, noises, sharpness=1)
    assert state.idlest(stack(said, y)[1], np.full(3, 0.005), False) == idle


@pytest.mark.parametrize("drifts", [False, True])
def test_a_rise_in_the_loss_is_a_drift(drifts):
    y, said = classes_and_scores(6000, 2, [1, 1, 1], sharpness=4)
    y[-150:] ^= drifts
    assert (state.rise(stack(said, y)[1]) > Schedule().telling_rise) == drifts


def test_saved_weights_go_back_by_name():
    y, said = classes_and_scores(500, 2, [2, 1, 0])
    old = stack(said, y)[1]
    experts = {"first": EXPERTS["first"], "new": (Output("new"),)} | EXPERTS
    new = state.blank_stacker(experts, blank_scale(), False, False)._replace(class_counts=np.zeros(16))
    state.load_stacker(new, experts, state.snapshot_stacker(old, EXPERTS))
    assert state.expert_shares(new, list(experts)) == state.expert_shares(old, list(EXPERTS))
    np.testing.assert_array_equal(new.weights[s.MAIN], np.insert(old.weights[s.MAIN], 2, 0))
    np.testing.assert_array_equal(new.earnings, np.insert(old.earnings, 1, 0, axis=0))
