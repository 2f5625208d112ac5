"""The key table and the history features, against dicts and lists."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.drive import numeric_layout
from tests.models.default.parts import buffer_of
from wych.kernels.pinned import Pinned
from wych.models.default import history as h
from wych.models.default.cache import AWAKE, HISTORY, HISTORY_WIDTH
from wych.models.default.keys import install
from wych.models.default.targets import blank_scale

seeds = st.integers(0, 2**32)
GRAIN = 1.5 / h.RESOLUTION
DAY = 86_400


def history_of(*keys, size=1 << 14, window=50.0, rate=0.0, by_class=False):
    """With a rate of 0, every average is a plain mean."""
    history = h.blank_history(blank_scale(), size)
    install(history.keys, numeric_layout(3), list(keys), 0)
    history.keys.windows[:], history.keys.rates[:], history.keys.by_class[0] = window, rate, by_class
    return history


def features(history, X, y=None, delay=0, amounts=True, observe=True):
    """Give the rows, each label `delay` rows after its own, and return (n_rows, n_keys, 16) features."""
    buffer = buffer_of(np.reshape(X, (len(X), -1)), y, delay)
    h.process_history(
        Pinned(history), buffer.pinned, int(amounts), int(observe), AWAKE, 0, len(buffer.records.row)
    )
    return buffer.pending.cache[:, HISTORY:][:, :HISTORY_WIDTH].reshape(len(X), -1, 16).astype(float)


def unlogged(feature):
    return np.exp(2 * feature)


def rows_seen(history, codes):
    return np.rint(unlogged(features(history, codes, observe=False)[:, 1, h.N_ROWS]) - 1)


def test_a_tag_follows_the_parts_and_their_order_and_is_0_if_one_is_missing():
    def tag(*values, parts=(0, 1, -1), steps=(0, 0, 0), salt=1):
        return h.key_tag(np.array(parts), np.array(steps, float), salt, np.array(values, float))

    assert tag(1, 2, 3) == tag(1, 2, np.nan)
    assert len({0, tag(1, 2), tag(2, 1), tag(1, 2.5), tag(1, 2, salt=2), tag(1, 2, parts=(0, -1, -1))}) == 6
    assert tag(1, np.nan) == tag(np.nan, 2) == 0
    assert tag(1, 0.26, steps=(0, 12, 0)) == tag(1, 0.33, steps=(0, 12, 0)) != tag(1, 0.34, steps=(0, 12, 0))


@given(seeds, st.sampled_from([0, 1, 25]))
def test_counts_times_and_the_last_label_match_a_dict(seed, delay):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(5, size=(150, 2)) * 1.0, np.where(rng.random(150) < 0.7, rng.normal(size=150), np.nan)
    X[rng.random(X.shape) < 0.1] = np.nan
    found = features(history_of((0,), (0, 1)), X, y, delay)
    for line in (1, 2):
        earlier = defaultdict(list)
        for row, (cells, said) in enumerate(zip(X[:, :line], found[:, line], strict=True)):
            rows = [] if np.isnan(cells).any() else earlier[tuple(cells)]
            labels = [y[at] for at in rows if at + delay < row and not np.isnan(y[at])]
            assert np.rint(unlogged(said[[h.N_ROWS, h.N_LABELS]]) - 1).tolist() == [len(rows), len(labels)]
            assert said[h.LAST] == pytest.approx(labels[-1] if labels else 0, abs=GRAIN)
            assert not rows or round(50 * unlogged(said[h.SEEN_AT])) == row - rows[-1]
            rows.append(row)


@given(seeds, st.sampled_from(["amounts", "two", "many"]), st.sampled_from([0, 7]))
def test_no_feature_depends_on_a_label_that_has_not_been_delivered(seed, kind, delay):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(4, size=(80, 2)), rng.integers(5 if kind == "many" else 2, size=80)
    one, other = (
        features(
            history_of((0,), (0, 1), rate=0.3, by_class=kind == "many"), X, labels, delay, kind == "amounts"
        )
        for labels in (y, np.r_[y[:50], y[50:] == 0])
    )
    np.testing.assert_array_equal(one[: 51 + delay], other[: 51 + delay])
    assert (one[51 + delay] != other[51 + delay]).any()


def test_a_mean_goes_from_its_groups_to_its_own_as_labels_come():
    history = history_of((0, 1), (0,))
    features(history, [[0, 0], [1, 0]] * 400, [4, -2] * 400)
    asked = features(history, [[0, 0], [0, 9], [1, 9], [9, 9], [np.nan, 0]], observe=False)
    np.testing.assert_allclose(asked[:, 0, h.MEAN], 1, atol=GRAIN)
    for field in (h.MEAN, h.SLOW, h.FAST, h.WINDOW_MEAN):
        np.testing.assert_allclose(asked[:, 2, field], [4, 4, -2, 1, 1], atol=0.1)
    means = features(history, [[1, 9]] * 100, [3] * 100)[:, 2, h.MEAN]
    assert (np.diff(means) > -GRAIN).all() and -2 < means[1] < 2 and 2.5 < means[-1] < 3


def test_a_share_is_given_as_its_odds_against_the_streams():
    history = history_of((0,))
    features(history, [0, 1] * 1000, np.tile([1, 0, 0, 0, 1, 1, 1, 0], 250), amounts=False)
    said = features(history, [0, 1, 2], amounts=False, observe=False)[:, 1, h.MEAN]
    assert unlogged(said) == pytest.approx([3, 1 / 3, 1], rel=0.03)


def test_with_many_classes_each_share_is_set_against_the_streams():
    history = history_of((0,), by_class=True)
    features(history, [0, 1] * 1000, np.tile([0, 2, 1, 2, 0, 2, 0, 1], 250), amounts=False)
    said = features(history, [0, 1, 2], amounts=False, observe=False)[:, 1]
    expected = [[2, 1, 0], [0, 1, 2], [1, 1, 1]]
    np.testing.assert_allclose(unlogged(said[:, h.SHARES :][:, :3]), expected, atol=0.1)
    assert (said[:, h.LAST] * h.CLASS_STEP).tolist() == [1, 2, 0]


def test_the_averages_forget_at_their_own_speeds():
    said = features(history_of((0,), rate=0.3, window=20.0), [0] * 311, [0] * 300 + [1] * 11)[-1, 1]
    assert said[h.FAST] == pytest.approx(1 - 0.7**10, abs=0.02)
    assert said[h.MEAN] == pytest.approx(10 / 310, abs=GRAIN)
    assert said[h.MEAN] < said[h.SLOW] < said[h.FAST]
    assert said[h.WINDOW_MEAN] == pytest.approx(1 - np.exp(-10 / 20), abs=0.03)
    assert 20 * unlogged(said[h.RUN_FROM]) == pytest.approx(9, abs=0.2)


@given(seeds, st.sampled_from([0, 2**32 - 5 * DAY]))
def test_a_window_runs_on_time_even_as_the_ticks_wrap_round(seed, first_tick):
    rng, history = np.random.default_rng(seed), history_of((0,), window=7.0 * DAY)
    history.clock[[h.TIME_FEATURE, h.LEAP, h.NOW, h.NEWEST_LABEL]] = 1, DAY, first_tick, first_tick
    codes, times = np.r_[rng.integers(3, size=199), 0], 1.7e9 + rng.integers(1, DAY // 6, size=200).cumsum()
    said = features(history, np.c_[codes, times], np.ones(200))[-1, 1]
    earlier = times[:-1][codes[:-1] == 0]
    mass = np.exp((earlier - times[-2]) / (7 * DAY)).sum()
    assert unlogged(said[h.WINDOW_MASS]) - 1 == pytest.approx(mass, rel=0.02)
    assert 7 * DAY * unlogged(said[h.SEEN_AT]) == pytest.approx(times[-1] - earlier[-1], rel=0.01, abs=100)


@pytest.mark.parametrize("odd_time", [np.nan, -1e300, 1e300, 0, 1.7e9 - 3600])
def test_one_missing_late_or_wild_time_does_not_age_the_keys(odd_time):
    history = history_of((0,))
    history.clock[[h.TIME_FEATURE, h.LEAP]] = 1, DAY
    features(history, np.c_[np.zeros(5), [1.7e9, 1.7e9, odd_time, 1.7e9 + 20, 1.7e9 + 30]])
    assert history.clock[h.NOW] == 30
    features(history, [[0, 1.7e9 + 9 * DAY], [0, 1.7e9 + 9 * DAY + 5]])  # A pause that lasts is real.
    assert history.clock[h.NOW] == 9 * DAY + 5


def test_a_burst_shows_in_the_pace_of_its_key_alone():
    codes = np.r_[np.tile(np.arange(20), 30), [3] * 8, 3, 4]
    paces = unlogged(features(history_of((0,), window=400.0), codes)[-2:, 1, h.PACE]) - 1
    assert paces[0] - paces[1] == pytest.approx(8, abs=2)


def test_an_amount_is_set_against_the_usual_of_its_key():
    history = history_of((0,))
    history.keys.amounts[0] = 1
    said = features(history, [[0, 10], [1, 500]] * 5 + [[0, 500], [1, 500], [2, 500], [1, np.nan], [1, -500]])
    expected = [np.arcsinh(500) - np.arcsinh(10), 0, 0, 0, -2 * np.arcsinh(500)]
    np.testing.assert_allclose(said[10:, 1, h.FIRST_AMOUNT], expected, atol=GRAIN)


def test_rows_without_an_amount_leave_the_usual_alone():
    history = history_of((0,))
    history.keys.amounts[0] = 1
    assert not features(history, [[0, np.nan]] * 9 + [[0, 50]] * 3)[:, 1, h.FIRST_AMOUNT].any()


def test_a_row_that_is_only_asked_about_gets_the_features_of_an_arrival_and_changes_nothing():
    rng, history = np.random.default_rng(0), history_of((0,), rate=0.3)
    history.keys.amounts[0] = 1
    features(history, rng.integers(30, size=(200, 2)), rng.normal(size=200))
    for row in ([3, 5], [99, 5]):
        before = history.words.copy(), history.clock.copy()
        asked = features(history, [row] * 3, observe=False)
        np.testing.assert_equal((history.words, history.clock), before)
        np.testing.assert_array_equal(asked, features(history, [row]).repeat(3, axis=0))


def test_growing_the_table_and_saving_it_lose_nothing():
    history, codes = history_of((0,), size=4096), np.arange(1500)
    features(history, codes, codes % 7)
    before, larger = features(history, codes, observe=False), h.with_room(history, 5000)
    assert len(larger.entries) > 6500 and h.with_room(larger, 100) is larger
    assert larger.clock[h.N_USED] == np.count_nonzero(history.words[:, h.TAG])
    for other in (larger, h.restore_history(blank_scale(), h.snapshot_history(larger))):
        np.testing.assert_array_equal(features(other, codes, observe=False), before)


def test_a_table_that_may_still_grow_forgets_next_to_nothing():
    history, codes = history_of((0,), size=8), np.arange(128 * 256)
    for part in codes.reshape(-1, 256):
        features(history := h.with_room(history, 256), part)
    assert np.mean(rows_seen(history, codes) == 1) > 0.99


def test_a_full_table_forgets_the_rarest_first(monkeypatch):
    monkeypatch.setattr(h, "MAX_ENTRIES", 1000)
    rng, history = np.random.default_rng(0), h.with_room(history_of((0,), size=8), 10**6)
    codes = np.where(rng.random(20_000) < 0.3, rng.integers(100, size=20_000), 1000 + np.arange(20_000))
    features(history, codes)
    assert len(history.entries) == 1000
    assert np.mean(rows_seen(history, np.arange(100)) / np.bincount(codes)[:100]) > 0.97
    old, new = np.array_split(codes[codes >= 1000], [-200])
    assert rows_seen(history, old[:5000]).mean() < 0.01 < 0.9 < rows_seen(history, new).mean()


def test_ten_million_keys_fit_in_a_gigabyte():
    assert h.MAX_ENTRIES >= 10**7
    assert h.MAX_ENTRIES * history_of().entries[0].nbytes < 0.75e9
