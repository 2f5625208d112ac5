"""Each long-memory expert on its own."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from tests.drive import numeric_layout
from tests.models.default.parts import category, encoded, packed, shape_of, store_of, text_layout
from wych.kernels.chain import Chain
from wych.kernels.pinned import Pinned
from wych.kernels.simd import padded, zeros
from wych.models.default.expert import row_of
from wych.models.default.experts import EXPERTS, boosting, network
from wych.models.default.experts.boosting import Boosting
from wych.models.default.experts.forest import Forest
from wych.models.default.experts.network import Network
from wych.models.default.experts.sparse import Sparse
from wych.models.default.experts.trend import Trend
from wych.models.default.inputs import BATCH_ROWS, encode_stored
from wych.models.default.refits import RefitQueue
from wych.models.default.targets import CENTRE, UNIT
from wych.models.default.training import Sample


def fitted(kind, store):
    expert = kind(shape_of(store))
    list(expert.refit(store.training_set()) or ())
    return expert


def answers(expert, store, X):
    """Amounts in their own units, or probabilities."""
    parts, out = [], zeros((1, BATCH_ROWS, padded(store.n_classes)))
    for first in range(0, len(X), BATCH_ROWS):
        encoded(store, rows := X[first : first + BATCH_ROWS])
        Chain().run([expert.step(store.inputs, store.n_classes, Pinned((out,)))], 0, len(rows))
        parts.append(np.float64(out[0, : len(rows), : store.n_classes or 1]))
    scores, scale = np.concatenate(parts), store.target_scale
    return softmax(scores, axis=1) if store.n_classes else scale[CENTRE] + scale[UNIT] * scores[:, 0]


def learned(kind, X, y, asked, n_classes=2, layout=None, weights=1.0):
    store = store_of(X, y, n_classes, layout, weights)
    return answers(fitted(kind, store), store, asked)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("kind", [Network, Boosting, Forest])
def test_an_interaction_is_learned(kind, n_classes):
    X = np.random.default_rng(0).normal(size=(6500, 4))
    product = X[:, 0] * X[:, 1]
    y = np.digitize(product, [[0], [-0.2, 0.2]][n_classes - 2]) if n_classes else np.tanh(product)
    said = learned(kind, X[500:], y[500:], X[:500], n_classes)
    assert (
        np.mean(said.argmax(axis=1) == y[:500]) > 0.85
        if n_classes
        else np.std(said - y[:500]) < 0.4 * y.std()
    )


@pytest.mark.parametrize("kind", [Sparse, Network, Boosting, Forest])
def test_weights_and_rare_classes_leave_the_probabilities_true(kind):
    rng = np.random.default_rng(0)
    shops, asked = rng.integers(2, size=(40_000, 1)) * 1.0, np.c_[[0.0, 1.0]]
    y = rng.random(40_000) < np.where(shops[:, 0], 0.2, 0.02)
    said = learned(kind, shops, y, asked, layout=(category("shop"),), weights=np.where(y, 2.0, 1.0))
    np.testing.assert_allclose(said[:, 1], [0.04 / 1.02, 0.4 / 1.2], rtol=0.25, atol=0.01)


@pytest.mark.parametrize("kind", EXPERTS)
def test_an_expert_goes_on_exactly_from_its_snapshot_and_copes_with_constant_rows(kind):
    X = np.random.default_rng(0).normal(size=(600, 3))
    store = store_of(X, X[:, 0] + X[:, 1], 0)
    expert, twin = fitted(kind, store), kind(shape_of(store))
    twin.load(expert.snapshot())
    for each in (expert, twin):
        each.relearn(store.training_set(), np.arange(300))
    np.testing.assert_array_equal(answers(expert, store, X), answers(twin, store, X))
    assert learned(kind, np.ones((600, 3)), np.full(600, 7.0), X, 0) == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize("kind", [Sparse, Network, Boosting, Forest])
def test_new_classes_leave_the_odds_of_the_old_ones(kind):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    store = store_of(X, X[:, 0] > 0)
    expert = fitted(kind, store)
    before = answers(expert, store, X[:50])
    store.reshape(numeric_layout(2), 9)
    expert.reshape(shape_of(store))
    after = answers(expert, store, X[:50])
    np.testing.assert_allclose(after[:, 0] / after[:, 1], before[:, 0] / before[:, 1], rtol=1e-5)


def test_trees_that_knew_one_class_do_not_speak_for_the_second():
    X = np.random.default_rng(0).normal(size=(500, 2))
    store = store_of(X, np.zeros(500), 1)
    experts = [fitted(kind, store) for kind in (Boosting, Forest)]
    store.reshape(numeric_layout(2), 2)
    assert all(answers(expert, store, X)[:, 1].max() < 0.1 for expert in experts)


def network_scores(state, row):
    """The network of the module's first lines, in NumPy."""
    weights, readout = state.weights[0], state.readout[0, : row.n_classes or 1, : 2 * network.N_NODES + 1]
    inputs = (row.z - state.shifts) * state.gains
    first = (inputs * (np.abs(inputs) > network._FAINT)) @ weights[network.DENSE :] + weights[
        network.FIRST_BIAS
    ]
    first = np.maximum(first + weights[network.TOKENS + row.common].sum(axis=0), 0)
    second = np.maximum(first @ weights[: network.N_NODES] + weights[network.SECOND_BIAS], 0)
    return readout @ np.r_[first, second, 1]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_each_line_of_the_network_steps_down_its_numerical_gradient(n_classes):
    rng = np.random.default_rng(n_classes)
    X = np.c_[rng.normal(size=(300, 2)), rng.integers(3, size=300)]
    store = store_of(
        X, rng.integers(n_classes or 5, size=300), n_classes, (*numeric_layout(2), category("shop"))
    )
    expert = fitted(Network, store)
    expert.state.counters[:] = 0
    encode_stored(store.inputs, np.array([0]), True)
    batch = store.inputs.state.batch
    row, target = row_of.py_func(batch, 0, n_classes), float(batch.targets[0])
    before = expert.state._make(np.float64(array) for array in expert.state)
    expert.relearn(store.training_set(), np.array([0]))

    def merit():
        scores = network_scores(before, row)
        return log_softmax(scores)[int(target)] if n_classes else -0.5 * (scores[0] - target) ** 2

    def slope(line, at):
        line[at] += 1e-7
        moved, line[at] = merit(), line[at] - 1e-7
        return (moved - start) / 1e-7

    start, n_moved = merit(), 0
    used = [
        *range(network.TOKENS),
        *network.TOKENS + row.common,
        *network.DENSE + np.flatnonzero(before.gains),
    ]
    for name, lines in (("weights", used), ("readout", range(n_classes or 1))):
        old, new = getattr(before, name)[0], getattr(expert.state, name)[0]
        assert not np.delete(new - old, lines, axis=0).any()
        for line, step in zip(lines, (new - old)[lines], strict=True):
            gradient = np.array([slope(old[line], at) for at in range(len(step))])
            rate = step @ gradient / (gradient @ gradient + 1e-12)
            np.testing.assert_allclose(step, rate * gradient, atol=2e-7 + 1e-3 * np.abs(step).max())
            assert rate > 0 or np.abs(gradient).max() < 1e-5
            n_moved += step.any()
    assert len(row.common) and n_moved > 15


def test_the_network_answers_with_its_averaged_weights():
    X = np.random.default_rng(0).normal(size=(600, 20))
    store = store_of(X, np.digitize(X[:, 0], [-1, 1]), 3)
    expert = fitted(Network, store)
    said, state = answers(expert, store, X[:20]), expert.state
    averaged = state._replace(weights=state.weights[1:], readout=state.readout[1:])
    scores = [network_scores(averaged, row_of.py_func(store.inputs.state.batch, at, 3)) for at in range(20)]
    np.testing.assert_allclose(said, softmax(scores, axis=1), atol=1e-5)


def test_the_sparse_expert_learns_a_rare_word_and_the_order_of_words():
    rng = np.random.default_rng(0)
    texts, y = rng.integers(100, 3000, (3000, 8)), rng.integers(2, size=3000)
    texts[:1500, 3:5] = np.where(y[:1500, None], [1, 2], [2, 1])
    texts[1500:, 6] = 10 + 2 * rng.integers(40, size=1500) + y[1500:]
    order = rng.permutation(3000)
    X, train, test = packed(texts, 4), order[400:], order[:400]
    right = learned(Sparse, X[train], y[train], X[test], layout=text_layout(4)).argmax(axis=1) == y[test]
    assert right[test < 1500].mean() > 0.85 < right[test >= 1500].mean()


def test_the_order_of_tags_does_not_matter_and_answering_teaches_nothing():
    rng = np.random.default_rng(0)
    tags = np.array([rng.permutation(30)[:4] + 1 for _ in range(1000)])
    store = store_of(packed(tags, 2), (tags < 5).any(axis=1), layout=text_layout(2, ".tags"))
    expert = fitted(Sparse, store)
    before = {name: array.copy() for name, array in expert.snapshot().items()}
    said = answers(expert, store, packed(tags, 2))
    np.testing.assert_allclose(answers(expert, store, packed(tags[:, ::-1], 2)), said, atol=1e-5)
    np.testing.assert_equal(expert.snapshot(), before)
    assert np.mean(said.argmax(axis=1) == (tags < 5).any(axis=1)) > 0.97


def test_the_sparse_expert_adds_up_the_effects_of_rare_categories():
    rng = np.random.default_rng(0)
    X, effects = rng.integers(400, size=(12_000, 2)), rng.normal(size=(2, 400))
    y = effects[0, X[:, 0]] + effects[1, X[:, 1]]
    said = learned(Sparse, X[500:] * 1.0, y[500:], X[:500] * 1.0, 0, (category("shop"), category("item")))
    assert np.std(said - y[:500]) < 0.7 * y.std()


def test_the_trend_expert_is_least_squares_also_beyond_the_range_and_ignores_garbage():
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(0, [1, 1e3, 1e-3], (3000, 3)), rng.uniform(0.2, 2, 3000)
    y = X @ [3, -0.002, 500] + 0.1 * rng.normal(size=3000)
    asked = np.r_[X[:20], [[3, 500, 0], [0, -2000, 0.003]]]
    expected = LinearRegression().fit(X * [1, 1e-3, 1e3], y, weights).predict(asked * [1, 1e-3, 1e3])
    X[7, 0] = 1e9
    said = learned(Trend, X, y, np.r_[asked, [[1e9, 0, 0], [np.nan, 0, 0]]], 0, weights=weights)
    np.testing.assert_allclose(said[:-2], expected, atol=0.03)
    assert said[-2] == pytest.approx(said[-1], abs=0.1)


def test_boosting_is_about_as_good_as_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.random((9000, 6))
    truth = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]
    y = truth + 2 * rng.normal(size=9000)
    with threadpool_limits(1):
        theirs = HistGradientBoostingRegressor(random_state=0).fit(X[1000:], y[1000:]).predict(X[:1000])
    assert np.std(learned(Boosting, X[1000:], y[1000:], X[:1000], 0) - y[:1000]) < 1.05 * np.std(
        theirs - y[:1000]
    )


def test_boosting_stops_early_on_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 5))
    assert np.std(learned(Boosting, X[500:], rng.integers(2, size=5500), X[:500])[:, 1]) < 0.06


@pytest.mark.parametrize("kind", [Boosting, Forest])
def test_a_refit_in_steps_changes_nothing_until_its_last(kind):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    store = store_of(X, X[:, 0] * X[:, 1] > 0)
    expert, queue, states = kind(shape_of(store)), RefitQueue(), []
    assert not queue.start(expert, store.training_set())
    while not queue.advance(1e6):
        states.append(answers(expert, store, X[:9]))
    assert len(states) > 5 and all((one == other).all() for one, other in pairwise(states))
    np.testing.assert_array_equal(answers(expert, store, X), answers(fitted(kind, store), store, X))


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_boostings_derivatives_are_those_of_its_loss_and_spare_the_rows_held_out(n_classes):
    rng, n_scores = np.random.default_rng(0), n_classes if n_classes > 2 else 1
    scores, weights = np.float32(rng.normal(size=(n_scores, 480))), rng.random(480, "f4")
    targets = np.float32(rng.integers(n_classes or 9, size=480))
    out, sums = np.zeros((2, n_scores, 480), "f4"), np.zeros((2, n_scores, 16), "f4")
    loss = boosting._derive(scores, Sample(np.arange(480), targets, weights), n_classes, out, sums)
    misses, curvatures, is_held = targets - scores, np.ones_like(scores), np.arange(480) % 160 < 16
    if n_classes:
        shares = np.exp(scores) / (np.exp(scores).sum(axis=0) + (n_classes == 2))
        misses, curvatures = (
            (targets == np.arange(n_classes)[-n_scores:, None]) - shares,
            shares * (1 - shares),
        )
    expected = np.array([misses, curvatures]) * weights * ~is_held
    np.testing.assert_allclose(out, expected, atol=1e-4)
    np.testing.assert_allclose(sums.sum(axis=2), np.abs(expected).sum(axis=2), rtol=1e-3)
    losses = -np.log1p(-np.abs(misses)) if n_classes else misses**2
    assert loss == pytest.approx((losses * weights)[:, is_held].sum(), rel=1e-3)


def test_the_sparse_expert_learns_more_classes_than_a_line_holds_in_the_same_table():
    X = np.random.default_rng(0).integers(40, size=(3000, 1)).astype(float)
    store = store_of(X, X[:, 0], 40, (category("shop"),))
    expert = fitted(Sparse, store)
    assert (answers(expert, store, X[:200]).argmax(axis=1) == X[:200, 0]).all()
    table = expert.state.weights
    expert.reshape(expert.shape._replace(n_classes=200))
    assert expert.state.weights is table


def test_a_training_matrix_holds_the_chosen_columns_of_the_encoded_rows():
    X = np.random.default_rng(0).normal(size=(300, 5))
    data, rows = store_of(X).training_set(), np.arange(300)[::-2].copy()
    Z = data.matrix(rows, columns := data.varied[[4, 0, 2]])
    encode_stored(data.inputs, rows, True)
    np.testing.assert_array_equal(Z, np.pad(data.inputs.state.batch.z[:150, columns], ((0, 0), (0, 13))))
