import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import wych
from tests.drive import numeric_layout
from tests.monitors.stubs import Reloading, blobs, of_kind, watch
from wych.core.layout import Feature
from wych.kernels.hashing import hash_text
from wych.monitors.novelty import groups, scoring, space, topics
from wych.monitors.novelty import state as s
from wych.monitors.novelty.monitor import NoveltyMonitor

ROWS = np.arange(7000)


def run(X, y, answers=None, **options):
    return watch(NoveltyMonitor(), X, y, answers, **{"delay": 1000} | options)


@pytest.mark.parametrize("n_features", [4, 6, 20, 100])
@pytest.mark.parametrize("seed", range(3))
def test_a_new_class_is_announced_once_flagged_at_once_and_named(n_features, seed):
    X, y = blobs(7000, [4000], n_features, seed)
    X[y == 3, 3 : 3 + n_features // 4] += 4
    pending, (announced, named) = run(X, y)
    assert announced["row"] < 4200
    assert np.mean(y[announced["rows"]] == 3) > 0.9
    assert int(announced["columns"][0][1:]) in range(3, 3 + n_features // 4)
    assert announced["examples"][0][announced["columns"][0]] in X[announced["rows"]]
    assert (named["kind"], named["group"], named["label"], named["new"]) == ("class_named", 0, 3, True)
    assert named["row"] < 5050

    later = (y == 3) & (announced["row"] < ROWS) & (ROWS < 5000)
    assert np.mean(pending.novel[later] & (pending.group[later] == announced["group"])) > 0.9
    assert pending.novel[(y < 3) | (named["row"] < ROWS)].mean() < 0.02
    assert np.array_equal(pending.novel, pending.novelty > 0.5)


def test_two_new_classes_at_once_are_two_groups():
    X, y = blobs(7000, [4000, 4000])
    pending, events = run(X, y)
    names = {event["group"]: event["label"] for event in of_kind(events, "class_named")}
    assert len(of_kind(events, "novel_class")) == 2
    assert sorted(names.values()) == [3, 4]
    for group, label in names.items():
        assert np.mean(y[pending.group == group] == label) > 0.95


def test_a_class_that_returns_is_not_novel_even_if_the_model_has_forgotten_it():
    X, y = blobs(60_000)
    keep = (y != 2) | (np.arange(len(y)) < 1000) | (np.arange(len(y)) > 57_000)
    X, y = X[keep], y[keep]
    pending, events = run(X, y, np.where(np.arange(len(y)) < 1000, y, y % 2))
    assert events == []
    assert pending.novel[-3000:][y[-3000:] == 2].mean() < 0.05


@pytest.mark.parametrize("delay", [0, 1000])
def test_lone_outliers_score_high_and_raise_no_event(delay):
    X, y = blobs(7000)
    X[2500::100] = np.random.default_rng(1).normal(size=(45, 6)) * 15
    pending, events = run(X, y, delay=delay)
    assert events == []
    assert pending.novelty[2500::100].min() > np.quantile(pending.novelty, 0.95)


def test_a_known_class_that_jumps_is_resolved_as_itself_and_then_left_alone():
    X, y = blobs(7000)
    X[(y == 0) & (ROWS >= 4000), 5] += 10
    pending, (announced, named) = run(X, y)
    assert (announced["columns"][0], named["label"], named["new"]) == ("x5", 0, False)
    assert pending.novel[named["row"] :].mean() < 0.02


def test_a_known_class_that_creeps_raises_no_event():
    X, y = blobs(20_000)
    X[y == 0, 5] += np.linspace(0, 5, np.sum(y == 0))
    assert run(X, y)[1] == []


def test_one_label_long_after_names_the_group_and_its_class_is_then_predicted():
    X, y = blobs(14_000, [7000])
    rows, first = np.arange(14_000), np.argmax(y == 3)
    pending, (announced, named) = run(X, y, y % 3, delay=4000, learned=(rows < 2000) | (rows == first))
    assert first in announced["rows"]
    assert (named["row"], named["label"]) == (first + 4000, 3)
    predicted_new = pending.answers[named["row"] + 1 :].argmax(axis=1) == 3
    assert np.mean(predicted_new == (y[named["row"] + 1 :] == 3)) > 0.98
    assert pending.answers[5000:].sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("fraction", [1, 0.05])
@pytest.mark.parametrize("delay", [0, 1000])
def test_a_steady_stream_has_few_flags_and_no_event(delay, fraction):
    X, y = blobs(30_000)
    pending, events = run(X, y, learned=np.random.default_rng(1).random(len(y)) < fraction, delay=delay)
    assert events == []
    assert pending.novel.mean() < 0.015


def test_a_run_of_copies_of_a_labelled_row_is_not_novel():
    X, y = blobs(7000)
    X[500:520] = X[5000:6000] = X[500]
    y[500:520] = y[5000:6000] = y[500]
    assert not run(X, y)[0].novel[5000:6000].any()


def test_a_column_that_vanishes_makes_no_class():
    X, y = blobs(7000)
    X[4000:, :2] = np.nan
    pending, events = run(X, y)
    assert events == []
    assert pending.novel.mean() < 0.02


@pytest.mark.parametrize("categorical", [False, True])
def test_a_class_that_differs_only_in_a_column_that_was_constant(categorical):
    X, y = blobs(7000, [4000], n_features=4)
    X[y == 3, 0] += 8
    X[:, 3] = np.where(y == 3, hash_text("new"), hash_text("old")) if categorical else y == 3
    layout = (*numeric_layout(3), Feature("mode", "mode", categorical))
    (announced,) = of_kind(run(X, y, layout=layout)[1], "novel_class")
    assert announced["columns"][0] == "mode"


@pytest.mark.parametrize("n_features", [5, 200])
def test_the_kernels_against_numpy(n_features):
    X, y = blobs(3000, n_features=n_features)
    monitor = NoveltyMonitor()
    watch(monitor, X, y, delay=500)
    state, random = monitor._state, np.random.default_rng(1)
    rows = random.normal(size=(20, n_features)) * 5
    held = np.clip((rows - state.space.centre) * state.space.gain, -state.space.limit, state.space.limit)
    cells = np.pad(held / np.sqrt(1 + abs(held) / 3), [(0, 0), (0, -n_features % 48)])
    n_dims = len(state.space.metric)
    expected = cells.reshape(20, -1, 48).sum(axis=1)[:, :n_dims] @ state.space.metric[:, :n_dims]
    points = space.locate_all(state.space, rows, np.zeros(20, np.int64))
    np.testing.assert_allclose(points, expected, atol=1e-4)

    state.scratch.point[:n_dims] = points[0]
    stored = state.known.points[0, :, : state.known.size[0]].T
    nearest = np.sort(((stored - points[0]) ** 2).sum(axis=1))
    assert (
        nearest[:2].mean() * 0.9999
        <= scoring._search(monitor._pinned, 0, 1024, 0.0)
        <= nearest[[0, 3]].mean()
    )

    waiting, n_rows = state.waiting, len(state.waiting.row)
    gaps = ((waiting.points[:, :n_rows].T.astype(float) - points[0]) ** 2).sum(axis=1)
    worth = min(0.25 * state.counters[s.N_STORED] / state.gauges[s.N_WAITING], 1)
    ties = worth / (1 + np.minimum(gaps**2 * waiting.closeness / 100, 1e4) ** 8)
    odds = waiting.prior * (1 + waiting.degree) ** 2
    degree, support = scoring._tie(monitor._pinned, 1 / 100, n_rows)
    assert (degree, support) == pytest.approx((ties.sum(), ties @ (odds / (1 + odds))), rel=1e-3)


@pytest.mark.parametrize(("direction", "n_fitted"), [(1, 0), (-1, 0), (1, 1000)])
def test_an_odometer_makes_no_row_novel_and_hides_no_class(direction, n_fitted):
    random, rows = np.random.default_rng(1), np.arange(6000)
    y = np.where((rows >= 4000) & (random.random(6000) < 0.1), 2, random.integers(2, size=6000))
    X = random.normal(size=(6000, 4)) + 8 * (y[:, None] == np.arange(4))
    X[:, 3] = direction * random.exponential(size=6000).cumsum()
    model = wych.Classifier().fit(X[:n_fitted], y[:n_fitted]) if n_fitted else wych.Classifier()
    X, y, rows = X[n_fitted:], y[n_fitted:], rows[n_fitted:]
    result = wych.evaluate(model, X, y, delay=1000)
    assert [event["row"] >= 4000 for event in result.events if event["kind"] == "novel_class"] == [True]
    assert result.answers.novel[y < 2].mean() < 0.02
    assert result.answers.novel[(y == 2) & (rows < 5000)].mean() > 0.8


def test_a_class_that_overlaps_a_known_one_in_all_but_two_of_many_columns():
    X, y = blobs(6000, [4000], n_features=40)
    X[y == 3, :4] += [8, 0, 0, -8]
    X[y == 3, 10:12] += 2.5
    pending, _ = run(X, y, y % 3)
    assert pending.novel[(y == 3) & (ROWS[:6000] < 5000)].mean() > 0.25  # Distances alone find few.
    assert pending.novel[y < 3].mean() < 0.02


def test_the_leaves_count_the_waiting_rows_that_reach_them():
    X, y = blobs(3333)
    monitor = NoveltyMonitor()
    watch(monitor, X, y, delay=700)
    trees = monitor._state.forest
    np.testing.assert_equal(np.sort(trees.rows[trees.rows >= 0]), np.arange(3333 - 700, 3333))
    for split, threshold, left, waiting, expected in zip(*trees[6:11], strict=True):
        nodes, rows = np.zeros(700, int), X[-700:, trees.features].astype(np.float32)
        while (inner := left[nodes] > 0).any():
            nodes = np.where(
                inner, left[nodes] + (rows[np.arange(700), split[nodes]] > threshold[nodes]), nodes
            )
        leaves, counts = np.unique(nodes, return_counts=True)
        assert len(leaves) > 10
        np.testing.assert_equal(waiting[leaves], counts)
        assert expected[leaves].sum() >= 0.8 * 700
    assert set(trees.features[trees.usable > 0]) == set(range(6))


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_is_a_connected_component_of_the_loose_rows(seed):
    random = np.random.default_rng(seed)
    points, closeness = random.normal(size=(3, 64)).astype(np.float32), random.random(64, np.float32) * 4
    gaps, fourths = np.zeros((50, 64), np.float32), np.zeros(50, np.float32)
    groups._measure_gaps(points, 50, np.zeros(3, np.float32), gaps, fourths)
    expected = (cdist(points.T, points.T, "sqeuclidean") + np.diag(np.full(64, np.inf)))[:50]
    np.testing.assert_allclose(fourths, np.sort(expected)[:, 3], rtol=1e-5)

    groups._best_linked_part(gaps, closeness, 0.8, np.zeros(51, np.int64), is_reached := np.zeros(64, bool))
    links = (expected < 0.8) & (expected**2 * closeness * closeness[:50, None] < 1)
    parts = connected_components(links[:, :50])[1]
    np.testing.assert_equal(is_reached, links[parts == parts[links[:, :50].sum(axis=1).argmax()]].any(axis=0))


def two_classes(n_rows):
    X, y = blobs(n_rows)
    return X[y < 2], y[y < 2]


def test_two_classes_under_changing_weather_announce_no_class():
    X, y = two_classes(60_000)
    X[:, 2:] = (
        np.repeat(np.random.default_rng(1).normal(size=(200, 4)), 250, axis=0)[: len(X)] + X[:, 2:] / 20
    )
    pending, events = run(X, y, delay=300)
    assert events == []
    assert pending.novel[20_000:].mean() < 0.04


def test_two_classes_still_announce_a_third_that_lies_far_from_both():
    X, y = two_classes(45_000)
    third = (np.arange(len(y)) > 25_000) & (np.arange(len(y)) % 6 == 0)
    X[third, 4], y[third] = X[third, 4] + 10, 2
    announced, named = run(X, y, y % 2)[1]
    assert (announced["row"] < 25_200, named["label"], named["new"]) == (True, 2, True)


def stories(n_rows, entry):
    """Texts on six topics with words of their own, and on a seventh from row `entry`."""
    random, letters = np.random.default_rng(0), "abcdefghijklmnopqrstuvwxy"
    y = np.where(
        (np.arange(n_rows) >= entry) & (random.random(n_rows) < 0.1), 6, random.integers(6, size=n_rows)
    )
    own = [[f"{topic}topic{letter}" for letter in letters] for topic in letters]
    shared = [f"plain{one}{other}" for one in letters for other in letters]
    return [" ".join([*random.choice(own[topic], 8), *random.choice(shared, 12)]) for topic in y], y


def test_a_new_topic_is_flagged_and_its_words_are_named():
    texts, y = stories(4500, 3000)
    job = wych.Job(delay=1000)
    flagged = job.replay(pa.table({"story": texts}), y).novel
    (announced,), (named,) = of_kind(job.events, "novel_class"), of_kind(job.events, "class_named")
    assert "`story` has more of `gtopic" in announced["message"]
    assert (named["label"], named["new"]) == (6, True)
    assert flagged[:4000][y[:4000] == 6].mean() > 0.6
    assert flagged[y < 6].mean() < 0.02


def test_the_index_gives_the_cosines_of_the_rows_in_any_chunks():
    random, layout = np.random.default_rng(0), tuple(Feature(f"t.text{at}", "t") for at in range(8))
    X, y = (random.zipf(1.3, (900, 8, 2)) % 5000 + 1) @ [1.0, 2.0**24], random.integers(3, size=900)
    monitor, other = NoveltyMonitor(), Reloading(NoveltyMonitor())
    pending, _ = watch(monitor, X, y, delay=300, layout=layout)
    np.testing.assert_equal(
        watch(other, X, y, delay=300, layout=layout, chunk=400)[0].novelty, pending.novelty
    )
    index = monitor._state.topics
    words, codes = np.unique(index.words[:900], return_inverse=True)
    vectors = np.zeros((900, len(words)))
    np.add.at(vectors, (np.arange(900)[:, None], codes.reshape(900, -1)), index.weights[:900])
    cosines = (vectors[:899] @ vectors[899])[index.codes[:899] != topics.WAITING][:599]
    assert monitor._state.scratch.topics.nearest[0] == pytest.approx(np.sort(cosines)[::-1][:10], abs=1e-5)
