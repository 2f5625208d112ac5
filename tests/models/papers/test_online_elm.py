import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import Ridge

import wych
from tests.drive import drive, numeric_layout
from wych.models.papers.elm import nodes as layer
from wych.models.papers.elm.answers import add_scores, to_shares
from wych.models.papers.elm.boosted import CWEOSELM, DELM, STATES, Tally, boost_step, combine
from wych.models.papers.elm.device import Device
from wych.models.papers.elm.nodes import outputs
from wych.models.papers.elm.online import EOSELM, OSELM, WARM_UP


def noisy_classes(n_rows, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, (X[:, :3] + noise * rng.normal(size=(n_rows, 3))).argmax(axis=1)


def hidden_of(model, X):
    return outputs(Device(), model.encoder.encode(X), model.nodes, "float32")


def ridge(hidden, y, classes, weights=None, alpha=0.01):
    return Ridge(alpha, fit_intercept=False).fit(hidden, y[:, None] == classes, weights).coef_


@given(st.integers(1, 3), st.integers(1, 40), st.integers(1, 4), st.booleans())
def test_the_row_kernel_equals_numpy(n_members, n_hidden, n_outputs, hard):
    rng = np.random.default_rng(n_hidden)
    inputs = (rng.normal(size=(9, 5)) * rng.choice([0, 1, 40], (9, 5))).astype(np.float32)
    nodes = rng.normal(size=(6, n_members * n_hidden)).astype(np.float32)
    readouts, votes = rng.normal(size=(n_members, n_outputs, n_hidden)), rng.random(n_members)
    hidden = expit(nodes[0] + inputs.astype(float) @ nodes[1:]).reshape(9, n_members, n_hidden)
    scores = np.einsum("rmh,moh->rmo", hidden, readouts)
    if hard:
        inputs, scores = inputs[(clear := hidden.max(axis=2).min(axis=1) > 1e-9)], scores[clear]
        scores = scores == scores.max(axis=2, keepdims=True)
    add_scores(
        inputs, nodes, readouts, votes, hard, np.zeros(128, np.float32), out := np.zeros(scores.shape[::2])
    )
    np.testing.assert_allclose(out, votes @ scores, atol=1e-4)


def test_shares_keep_the_order_and_leave_probabilities_nearly_alone():
    to_shares(scores := np.array([[0.7, 0.3, 0], [-3, -1e9, -2.9]]), 3)
    np.testing.assert_allclose(scores[0], [0.7, 0.3, 0], atol=0.02)
    assert scores[1].argsort().tolist() == [1, 0, 2]
    np.testing.assert_allclose(scores.sum(axis=1), 1)


@pytest.mark.parametrize("block_size", [None, 7, 37, 5000])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("float32", 1e-5)])
def test_any_blocks_equal_batch_ridge_even_for_a_late_class(block_size, dtype, tolerance, monkeypatch):
    """In float32, as the model runs, a hidden value's last bit depends on the size of its block."""
    monkeypatch.setattr(layer, "outputs", lambda *arguments: outputs(*arguments[:3], dtype))
    X, y = noisy_classes(1400)
    y[:1100] = y[:1100].clip(max=1)
    _, _, classes = drive(model := OSELM(n_hidden=30, block_size=block_size), X, y)
    model = model.settled()
    hidden = outputs(Device(), model.encoder.encode(X), model.nodes, dtype)
    expected = hidden @ ridge(hidden, y, classes).T
    np.testing.assert_allclose(hidden @ model.readouts[0].T, expected, atol=tolerance)


def test_the_order_of_blocks_does_not_matter():
    X, y = noisy_classes(1600)
    order = np.r_[:1000, 1400:1600, 1000:1400]
    drive(first := OSELM(block_size=200), X, y)
    drive(second := OSELM(block_size=200), X[order], y[order])
    np.testing.assert_allclose(first.readouts, second.readouts, atol=1e-8)


def test_forgetting_is_weighted_ridge_whose_penalty_stays():
    X, y = noisy_classes(1600)
    _, _, classes = drive(model := OSELM(n_hidden=30, half_life=200, block_size=200), X, y)
    weights = np.repeat([1 / 8, 1 / 4, 1 / 2, 1], [WARM_UP, 200, 200, 200])
    np.testing.assert_allclose(model.readouts[0], ridge(hidden_of(model, X), y, classes, weights), atol=1e-5)


def test_equals_the_papers_recursion_on_targets_of_minus_and_plus_one():
    X, y = noisy_classes(1300)
    _, _, classes = drive(model := OSELM(n_hidden=20, block_size=100), X, y)
    hidden, targets = hidden_of(model, X), np.where(y[:, None] == classes, 1, -1)
    P, beta = np.eye(20) / 0.01, np.zeros((20, 3))
    for H, T in zip(np.split(hidden, 13), np.split(targets, 13), strict=True):
        P -= P @ H.T @ np.linalg.solve(np.eye(100) + H @ P @ H.T, H @ P)
        beta += P @ H.T @ (T - H @ beta)
    np.testing.assert_allclose(2 * model.readouts[0] - model.readouts[0].sum(axis=0), beta.T, atol=1e-5)


def test_a_long_faded_stream_with_constant_and_twin_columns_equals_a_fresh_fit():
    X, y = noisy_classes(102_000)
    X = np.c_[X, X[:, 0], np.ones(len(X))]
    old = wych.OSELMClassifier(half_life=2000).partial_fit(X[:100_000], y[:100_000])
    fresh = wych.OSELMClassifier().fit(X[94_000:100_000], y[94_000:100_000])
    assert old.score(X[100_000:], y[100_000:]) > fresh.score(X[100_000:], y[100_000:]) - 0.01


def test_one_member_is_oselm_and_the_mean_beats_the_members():
    X, y = noisy_classes(1200)
    np.testing.assert_array_equal(
        drive(EOSELM(n_members=1), X, y)[0].answers, drive(OSELM(), X, y)[0].answers
    )
    _, _, classes = drive(model := EOSELM(n_members=4, n_hidden=10), X, y)
    members = np.einsum("rmh,moh->mro", hidden_of(model, X).reshape(-1, 4, 10), model.readouts)
    model._score(model.encoder.encode(X), mean := np.zeros((len(X), 3)))
    np.testing.assert_allclose(mean, members.mean(axis=0), atol=1e-3)
    assert np.mean((mean - (y[:, None] == classes)) ** 2) < np.mean((members - (y[:, None] == classes)) ** 2)


def test_combined_weights_are_shares_and_keep_what_both_agree_on():
    drive(model := CWEOSELM(n_hidden=20), *noisy_classes(1000))
    assert model.votes.min() >= 0
    assert np.ptp(model.votes) > 0
    assert model.votes.sum() == pytest.approx(1)
    np.testing.assert_allclose(combine(model.votes, model.votes), model.votes)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_boosting_step_gives_the_wrong_rows_their_share(n_classes):
    wrong = np.arange(10) < 2
    say, shares = boost_step(np.full(10, 0.1), wrong, n_classes)
    assert say == pytest.approx(np.log(4 * (n_classes - 1)))
    assert shares[wrong].sum() == pytest.approx(1 - 1 / n_classes)
    assert boost_step(np.full(10, 0.1), np.arange(10) < 9, n_classes) == (0, None)


@pytest.mark.parametrize(("errors", "state"), [(22, "stable"), (26, "warning"), (32, "drift")])
def test_the_literal_rule(errors, state):
    model = DELM(mode="literal")
    model._judge(Tally(20, 200))
    assert STATES[model._judge(Tally(errors, 200))] == state


def test_the_literal_rule_keeps_crying_drift_on_a_steady_error():
    drifts = {}
    for mode in ("literal", "robust"):
        model, errors = DELM(mode=mode), np.random.default_rng(0).binomial(200, 0.15, 3000)
        drifts[mode] = sum(STATES[model._judge(Tally(int(count), 200))] == "drift" for count in errors)
    assert drifts["literal"] > 3000 / 10
    assert drifts["robust"] < 3000 / 200


def test_a_literal_stable_block_changes_nothing():
    X, y = noisy_classes(400)
    drive(first := DELM(mode="literal", n_hidden=20, block_size=200), X[:200], y[:200])
    drive(second := DELM(mode="literal", n_hidden=20, block_size=200), X, y)
    assert second.states.tolist() == [STATES.index("stable")]
    np.testing.assert_array_equal(second.readouts, first.readouts)


def test_one_member_without_pca_or_resets_is_oselm():
    X, y = noisy_classes(3000)
    drive(delm := DELM(n_members=1, variance=1, block_size=WARM_UP), X, y)
    drive(oselm := OSELM(block_size=WARM_UP), X, y)
    np.testing.assert_allclose(delm.readouts, oselm.readouts, atol=1e-8)


def test_pca_drops_the_faint_direction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 0.01 * rng.normal(size=(200, 2))
    drive(model := DELM(n_hidden=10, block_size=200), X, X[:, 0] > 0, layout=numeric_layout(2))
    assert np.linalg.matrix_rank(model.nodes[1:], tol=1e-3) == 1


@pytest.mark.parametrize("mode", ["literal", "robust"])
def test_swapped_labels_are_a_drift_and_the_next_block_recovers(mode):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = (X[:, 0] > 0) ^ (np.arange(1000) >= 600)
    pending, events, classes = drive(model := DELM(mode=mode, n_hidden=20, block_size=200), X, y)
    assert STATES[model.states[2]] == "drift"
    assert ("reset", 799) in [(event["kind"], event["row"]) for event in events]
    assert np.mean(classes[pending.answers[800:].argmax(axis=1)] == y[800:]) > 0.95
