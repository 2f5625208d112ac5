"""What holds for all the monitors together."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wych
from tests.drive import drive
from tests.monitors.stubs import Reloading, Scripted, blobs
from wych.core.layout import Feature
from wych.monitors import make_monitors, snapshot_monitors


def play(X, y, wrap=lambda monitor: monitor, **options):
    model = Scripted(np.roll(y, 1), y)
    monitors = make_monitors(model.task)
    pending, events, _ = drive(model, X, y, monitors=list(map(wrap, monitors)), **options)
    return pending, sorted(events, key=lambda event: (event["row"], event["kind"])), monitors


def size(tree):
    if isinstance(tree, dict | list):
        return sum(map(size, tree.values() if isinstance(tree, dict) else tree))
    return getattr(tree, "nbytes", 8)


@pytest.mark.parametrize("amounts", [False, True])
def test_any_chunks_and_restarts_give_the_same_bits(amounts):
    X, y = blobs(5000, [2000])
    X[3000:, 5] = np.nan
    y = y + X[:, 0] if amounts else y
    pending, events, _ = play(X, y, delay=300)
    assert len({event["kind"] for event in events}) >= (2 if amounts else 4)
    for options in ({"chunk": 1}, {"chunk": 97, "wrap": Reloading}):
        other_slots, other_events, _ = play(X, y, delay=300, **options)
        assert other_events == events
        np.testing.assert_equal(tuple(other_slots), tuple(pending))


@given(
    cells=st.lists(st.floats(allow_infinity=False) | st.just(np.nan), min_size=1, max_size=4),
    share=st.sampled_from([0.01, 0.5, 1]),
    first=st.sampled_from([0, 900]),
    delay=st.sampled_from([0, 200]),
    amounts=st.booleans(),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_no_values_give_a_warning_a_bad_score_or_an_event_that_is_not_json(
    cells, share, first, delay, amounts
):
    random = np.random.default_rng(0)
    X, y = blobs(1800)
    spoilt = (random.random(X.shape) < share) & (np.arange(1800) >= first)[:, None]
    X[spoilt] = random.choice(np.clip(cells, -1e300, 1e300), spoilt.sum())
    X[:, 5] = np.floor(np.abs(X[:, 5]) % 2**48)
    layout = tuple(Feature(name, name, categorical=name == "f") for name in "abcdef")
    pending, events, _ = play(X, np.nan_to_num(X[:, 0]) if amounts else y, delay=delay, layout=layout)
    assert np.all((pending.novelty >= 0) & (pending.novelty <= 1))
    assert len(json.dumps(events, allow_nan=False)) < 50_000


def test_state_starts_small_and_levels_off():
    sizes = [
        size(snapshot_monitors(play(*blobs(n_rows), delay=min(n_rows // 10, 1000))[2]))
        for n_rows in (100, 20_000, 60_000)
    ]
    assert sizes[0] < 40_000
    assert sizes[2] < 1.1 * sizes[1] < 1_500_000


@pytest.mark.parametrize(("n_features", "n_classes"), [(3000, 3), (6, 500)])
def test_wide_rows_and_many_classes_keep_memory_and_events_bounded(n_features, n_classes):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(2500, n_features)), random.integers(n_classes, size=2500)
    X[2000:] += 5
    _, events, monitors = play(X, y, delay=300)
    assert size(snapshot_monitors(monitors)) < 100e6
    assert 0 < max(len(json.dumps(event)) for event in events) < 20_000


def test_a_model_that_finds_novelty_gets_no_second_opinion():
    kinds = [tree["kind"] for tree in snapshot_monitors(make_monitors("classification", finds_novelty=True))]
    assert kinds == ["schema", "drift"]


def test_a_monitor_from_a_later_release_is_refused():
    with pytest.raises(wych.DataError, match="Upgrade"):
        make_monitors("regression", saved=[{"kind": "oracle", "state": {}}])
