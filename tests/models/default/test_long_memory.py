"""What keys and long-memory experts do for the model's answers."""

import copy

import numpy as np
import pytest

import wych
from tests.drive import drive, numeric_layout
from tests.models.default.parts import buffer_of, cards, category, ensemble_of
from wych.core.buffer import MEDIAN, PREDICTION
from wych.core.layout import Feature
from wych.kernels.chain import Chain
from wych.kernels.jit import kernel
from wych.models.default import history as h
from wych.models.default.ensemble import SHORT_MEMORY
from wych.models.default.learner import DefaultClassifier, DefaultRegressor
from wych.models.default.presets import PRESETS
from wych.models.default.short_memory.model import ShortMemory
from wych.persist.saving import to_bytes


def keys_of(job):
    return [key.columns for key in job.learner.keys()]  # noqa: SIM118


def amounts_job(X, y, **parameters):
    job = wych.Job(task="regression", watch=False, parameters=parameters)
    return job, np.array(job.replay(X, y).amount)


def test_keys_are_found_or_named_and_an_empty_list_keeps_none():
    X, effects = cards(6000)
    X = X.append_column("till", [np.arange(6000) % 3])
    y = effects + 0.3 * np.random.default_rng(2).normal(size=6000)
    found, said = amounts_job(X, y)
    assert keys_of(found) == [("card",)] and np.std((said - y)[4000:]) < 0.4
    assert keys_of(amounts_job(X[:1500], y[:1500], keys=["till", "card+till"])[0]) == [
        ("till",),
        ("card", "till"),
    ]
    assert keys_of(amounts_job(X[:1500], y[:1500], keys=[])[0]) == []


def test_whole_numbers_that_are_codes_become_a_key():
    rng = np.random.default_rng(0)
    codes, model = rng.integers(1000, size=12_000), DefaultClassifier()
    y = rng.integers(2, size=1000)[codes]
    pending, _, classes = drive(model, np.c_[rng.integers(1000, size=12_000), codes] * 1.0, y)
    assert [key.columns for key in model.keys()] == [("x1",)]  # noqa: SIM118
    assert np.mean((classes[pending.answers.argmax(axis=1)] == y)[-2000:]) > 0.95


def test_a_pair_is_found_and_a_new_pair_falls_back_on_its_store():
    rng = np.random.default_rng(0)
    stores, items = rng.integers(40, size=(2, 12_000))
    levels, own = 3 * rng.normal(size=40), rng.normal(size=(40, 40))
    X = {"store": np.char.add("S", stores.astype(str)), "item": np.char.add("I", items.astype(str))}
    job, said = amounts_job(X, y := levels[stores] + own[stores, items])
    assert {"store", "item"} in map(set, keys_of(job)) and np.std((said - y)[-2000:]) < 0.85 * own.std()
    new = job.predict([{"store": f"S{store}", "item": "new"} for store in range(40)]).amount
    assert np.std(new - levels) < 0.25 * levels.std()


def test_predict_reads_a_keys_history_and_never_adds_to_it():
    rng = np.random.default_rng(0)
    codes = np.arange(5000) // 8 + rng.integers(20, size=5000)  # Cards come and go.
    X, y = (
        {"card": np.char.add("C", codes.astype(str)), "noise": rng.random(5000)},
        rng.integers(2, size=700)[codes],
    )
    model = wych.Classifier(keys=["card"]).partial_fit(X, y)
    asked = [{"card": card, "noise": 0.5} for card in ("bad", "good")]
    model.partial_fit(asked * 3, [1, 0] * 3)
    twin, shares = copy.deepcopy(model), model.predict_proba(asked * 300)[:, 1]
    assert shares[0] > 0.8 > 0.2 > shares[1] and (shares.reshape(-1, 2) == shares[:2]).all()
    model.predict_one({"card": "unseen"})
    model.explain_one(asked[0])
    assert model.feature_importances_.argmax() == 0
    np.testing.assert_equal(*(ensemble_of(each).snapshot() for each in (model, twin)))


def test_a_trend_is_followed_beyond_the_range_seen():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    job = amounts_job(X, 10 * X[:, 0] + 0.1 * rng.normal(size=3000))[0]
    assert job.predict([[2.5, 0.5]]).amount[0] > 18
    assert sum(job.learner.expert_weights().values()) == pytest.approx(1)


def claims(n_rows):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 3))
    return X, (rng.random(n_rows) < 0.05 + 0.4 * X[:, 0]) * rng.lognormal(6, 0.7, n_rows)


@pytest.mark.parametrize(("aim", "low", "high"), [("mean", 0.9, 1.1), ("median", -0.01, 0.4)])
def test_claims_that_are_mostly_0_add_up_under_the_mean_and_not_under_the_median(aim, low, high):
    X, y = claims(12_000)
    said = amounts_job(X, y, aim=aim)[1]
    for rows in (slice(500, 4000), slice(4000, None)):
        assert low < said[rows].sum() / y[rows].sum() < high
    assert said[1:].min() >= 0


def test_the_short_memory_alone_gives_both_the_mean_and_the_median():
    (X, y), short = claims(5000), ShortMemory(True, 0, PRESETS["default"].short_memory, True)
    short.reshape(numeric_layout(3), 0)
    start = short.await_label(buffer := buffer_of(X, y), 0, 10_000)
    while start := Chain().run(short.steps(buffer), start, 10_000):
        short.refit_if_due()
    mean, median = buffer.pending.answers[1000:, [PREDICTION, MEDIAN]].mean(axis=0) / y[1000:].mean()
    assert mean == pytest.approx(1, abs=0.1) and -0.1 < median < 0.4


def test_the_fast_preset_keeps_history_with_fewer_experts():
    X, effects = cards(9000)
    y = effects + np.log(X["amount"].to_numpy())
    (fast, said), (default, _) = (amounts_job(X, y, preset=preset) for preset in ("fast", "default"))
    assert keys_of(fast)[0] == ("card",) and np.std((said - y)[6000:]) < 0.3 * y.std()
    assert len(to_bytes(fast)) < len(to_bytes(default))
    assert not {"boosted trees", "deep forest"} & fast.learner.expert_weights().keys()


def awake_after(job, X, y):
    """The experts that are awake after each 500 rows."""
    awake = []
    for first in range(0, len(y), 500):
        job.learn(X[first : first + 500], y[first : first + 500])
        awake.append(set(ensemble_of(job).weights()))
    return awake


@pytest.fixture(scope="module")
def linear_stream():
    """Where the trend expert leaves the others nothing to earn."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 3))
    return X, X.sum(axis=1) + 0.3 * rng.normal(size=70_000)


def test_an_expert_that_earns_nothing_sleeps_and_is_tried_again(linear_stream):
    awake = awake_after(wych.Job(task="regression", watch=False), *linear_stream)
    for name in (SHORT_MEMORY, "sparse linear"):
        is_awake = np.array([name in names for names in awake], int)
        assert is_awake.mean() < 0.6 and np.diff(is_awake).max() == 1
    has_network = np.array(["network" in names for names in awake])
    assert has_network[1:79].all() and not has_network[-1]  # It is given 40,000 labels.
    assert all("trend" in names for names in awake)


def test_a_drift_wakes_the_short_memory(linear_stream):
    (X, y), job = linear_stream, wych.Job(task="regression", watch=False)
    assert SHORT_MEMORY not in awake_after(job, X[:14_000], y[:14_000])[-1]
    assert np.std(job.predict(X[-500:]).amount - y[-500:]) < 0.35
    assert SHORT_MEMORY in awake_after(job, X[14_000:15_500], -y[14_000:15_500])[0]
    assert np.std(job.replay(X[-500:], -y[-500:]).amount + y[-500:]) < 0.5


def test_a_concept_that_returns_is_known_sooner_than_a_new_one():
    rng = np.random.default_rng(0)
    X = rng.random((31_500, 3))
    first, second, third = (
        np.sin(9 * X[:, a]) * np.sin(9 * X[:, b]) > 0 for a, b in ((0, 1), (1, 2), (0, 2))
    )
    job = wych.Job(watch=False)
    job.learn(X[:30_000], np.r_[first[:12_000], second[12_000:30_000]])
    errors = [
        np.mean((copy.deepcopy(job).replay(X[30_000:], y[30_000:]).predictions != y[30_000:])[700:])
        for y in (first, third)
    ]
    assert errors[0] < min(0.12, 0.6 * errors[1])


@pytest.mark.parametrize("in_runs", [True, False])
def test_no_concept_is_recalled_on_the_evidence_of_one_run(monkeypatch, in_runs):
    rng, asked = np.random.default_rng(0), []
    X = np.sin(np.arange(19_000)[:, None] / [37, 101]) + 0.05 * rng.normal(size=(19_000, 2))
    X = X if in_runs else rng.permutation(X)
    monkeypatch.setattr("wych.models.default.ensemble.ShortMemory.has_broken", lambda *_: True)
    monkeypatch.setattr("wych.models.default.ensemble.recall", asked.append)
    job = wych.Job(watch=False)
    job.learn(X, X[:, 0] > 0)
    assert job.learner.snapshot()["ensemble"]["schedule"]["recalled"] > 0
    assert bool(asked) != in_runs


def non_finite(tree, name=""):
    """The names of the arrays that hold NaN or an infinity."""
    if isinstance(tree, dict):
        return {found for key, branch in tree.items() for found in non_finite(branch, key)}
    return {name} if isinstance(tree, np.ndarray) and not np.isfinite(tree).all() else set()


@pytest.mark.parametrize("kind", [DefaultClassifier, DefaultRegressor])
@pytest.mark.parametrize(("share", "n_rows"), [(0.02, 9000), (0.6, 2500), (1, 1500)])
def test_wild_floats_leave_all_answers_and_all_that_is_learned_finite(kind, share, n_rows):
    rng = np.random.default_rng(0)
    cells = np.c_[rng.integers(100, size=n_rows), np.arange(n_rows) * 60, rng.normal(size=(n_rows, 3))]
    cells[:, 4] += cells[:, 2] + cells[:, 0] % 2
    wild = rng.choice([1.79e308, -1.79e308, 1e150, 4e38, 1e-310, 0, -1e19, np.nan], cells.shape)
    cells = np.where(rng.random(cells.shape) < share, wild, cells)
    y = np.nan_to_num(cells[:, 4]) if kind is DefaultRegressor else cells[:, 4] > 0
    layout = (category("card"), Feature("when.seconds", "when"), *numeric_layout(2))
    pending = drive(model := kind(keys=["card"]), cells[:, :4].copy(), y, layout=layout, delay=5)[0]
    assert np.isfinite(pending.answers[6:, 0]).all()
    by_design = {"values", "row", "floor", "clock", "target_scale", "threshold", "thresholds"}
    assert non_finite(model.snapshot()) <= by_design
    times = [h.TAG, h.SEEN_AT, h.LABELLED_AT, h.RUN_FROM]
    assert np.isfinite(np.delete(ensemble_of(model).store.history.entries, times, axis=1)).all()


@pytest.mark.parametrize("kind", [DefaultClassifier, DefaultRegressor])
@pytest.mark.parametrize("constant", ["rows", "labels", "both"])
def test_constant_rows_or_labels_are_answered(kind, constant):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 2)) if constant == "labels" else np.ones((1500, 2))
    y = rng.integers(2, size=1500) if constant == "rows" else np.ones(1500)
    assert drive(kind(), X, y)[0].answers[1000:, 0].mean() == pytest.approx(y.mean(), abs=0.05)


@kernel()
def halt_at_some_arrivals(buffer, start, stop):
    records = buffer.state.records
    return stop if records.row[stop - 1] % 500 == 7 and np.isnan(records.target[stop - 1]) else 0


def test_process_until_stops_just_after_a_wanted_row_and_changes_no_answer():
    X = np.random.default_rng(0).normal(size=(1200, 2))
    whole, stopped = models = DefaultRegressor(), DefaultRegressor()
    one, other = (buffer_of(X, X[:, 0], delay=3, cache_width=model.cache_width) for model in models)
    for model in models:
        model.reshape(numeric_layout(2), ())
    whole.process(one, 0, 2400)
    ends = [0]
    while ends[-1] < 2400:
        ends.append(stopped.process_until(other, ends[-1], 2400, (halt_at_some_arrivals, other.pinned))[0])
    last = np.array(ends[1:-1]) - 1
    assert {7, 507, 1007} <= {*other.records.row[last[np.isnan(other.records.target[last])]].tolist()}
    assert len(ends) < 50
    np.testing.assert_equal(one.pending, other.pending)


def test_a_window_keeps_its_length_when_a_stream_with_times_follows_a_table():
    (X, effects), job = cards(22_000), wych.Job(watch=False, parameters={"keys": ["card"]})
    X = X.append_column("when", [np.datetime64("2024-01-01", "s") + 400 * np.arange(22_000)])
    job.fit(X[:9000], effects[:9000] > 0)
    job.learn(X[9000:], effects[9000:] > 0)
    history = ensemble_of(job).store.history
    assert history.clock[h.TIME_FEATURE] >= 0
    assert history.keys.windows[1] / history.clock[h.TICKS_PER_SECOND] > 3 * 300 * 400  # three of its rows


def test_a_table_of_one_month_gives_no_key_a_season():
    (X, effects), job = cards(3000), wych.Job(watch=False)
    X = X.append_column("when", [np.datetime64("2024-01-01", "s") + 800 * np.arange(3000)])
    job.fit(X, effects + np.random.default_rng(2).normal(size=3000) > 0)
    assert keys_of(job) == [("card",)]
