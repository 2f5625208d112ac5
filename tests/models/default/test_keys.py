"""Which keys are chosen, and what is set for them."""

import numpy as np
import pytest

from tests.drive import numeric_layout
from tests.models.default.parts import category
from wych.core.layout import Feature
from wych.errors import UsageError
from wych.models.default import history as h
from wych.models.default import keys as k
from wych.models.default.targets import blank_scale

N_ROWS = 12_000
RNG = np.random.default_rng(0)
CARDS, STORES, ITEMS = (RNG.integers(size, size=N_ROWS) for size in (400, 20, 25))
NOISE, EFFECTS = RNG.normal(size=N_ROWS), RNG.normal(size=1000)
CODES = tuple(map(category, "abc"))


def sample_of(layout, columns, y=None, lag=0):
    return k.KeySample(
        layout[: len(columns)], np.arange(len(columns)), np.column_stack(columns) * 1.0, y, lag
    )


def chosen(layout, columns, y, present=(), most=7, lag=0):
    return k.choose_keys(sample_of(layout, columns, y, lag), list(present), most)


def test_a_whole_number_is_a_key_only_if_its_values_tell_more_than_its_size():
    sizes, junk = np.roll(CARDS, 1), np.roll(CARDS, 2)
    y = EFFECTS[CARDS] + sizes / 100 + NOISE
    assert chosen(numeric_layout(4), [sizes, CARDS, junk, NOISE], y) == {(1,): k.TELLS}


@pytest.mark.parametrize("seed", range(3))
def test_no_key_tells_of_random_labels(seed):
    y = np.random.default_rng(seed + 1).integers(2, size=N_ROWS) * 1.0
    assert chosen(CODES, [CARDS, STORES, ITEMS], y) == {(0,): k.MANY}
    assert chosen(numeric_layout(3), [CARDS, STORES, ITEMS], y) == {}


def test_a_pair_is_found_where_neither_column_tells_alone():
    table = EFFECTS[:500].reshape(20, 25)
    table = table - table.mean(axis=0) - table.mean(axis=1)[:, None]
    assert next(iter(chosen(CODES, [STORES, ITEMS], table[STORES, ITEMS] + NOISE))) == (0, 1)
    assert (0, 1) not in chosen(CODES, [STORES, ITEMS], EFFECTS[STORES] + EFFECTS[ITEMS + 20] + NOISE)


def test_a_key_is_joined_with_the_weekday_where_each_has_its_own_week():
    days, layout = np.arange(N_ROWS) // 50 % 7, (category("store"), Feature("when.weekday", "when"))
    assert (0, 1) in chosen(layout, [STORES, days], EFFECTS[STORES] + EFFECTS[20 + 7 * STORES + days] + NOISE)


def test_a_key_whose_labels_only_tell_for_a_short_while_is_no_use_under_a_long_delay():
    y = np.random.default_rng(1).normal(size=(N_ROWS // 400, 20))[np.arange(N_ROWS) // 400, STORES] + NOISE
    assert chosen(CODES, [STORES], y) == {(0,): k.TELLS}
    assert chosen(CODES, [STORES], y, lag=1000) == {}


def test_two_names_for_one_thing_give_one_key_and_the_present_one_stays():
    columns, y = [CARDS, 1000 - CARDS], EFFECTS[CARDS] + NOISE
    assert len(chosen(CODES, columns, y)) == 1
    assert [next(iter(chosen(CODES, columns, y, [parts]))) for parts in ((0,), (1,))] == [(0,), (1,)]


def test_the_strongest_keys_come_first_and_a_retired_column_is_none():
    columns = [CARDS, np.roll(CARDS, 1), np.roll(CARDS, 2)]
    y = sum(size * EFFECTS[column] for size, column in zip([0.5, 2, 1], columns, strict=True)) + NOISE
    assert list(chosen(CODES, columns, y, most=2)) == [(1,), (2,)]
    assert list(chosen((CODES[0], CODES[1]._replace(retired=True), CODES[2]), columns, y)) == [(2,), (0,)]


def test_before_any_label_every_column_of_many_codes_is_a_key():
    assert chosen(numeric_layout(3), [STORES, CARDS, NOISE], None) == {(1,): k.MANY}


@pytest.mark.parametrize("keys", ["card", [3], [""], ["a+"], ["a+b+c+d"], list("abcdefghij")])
def test_malformed_keys_are_refused(keys):
    with pytest.raises(UsageError, match="keys"):
        k.parse_keys(keys)


def test_named_keys_wait_for_their_columns():
    layout = (category("store"), Feature("when.weekday", "when"), Feature("item", "item"))
    keys = k.parse_keys(["item", "card", "store+when.weekday", "store+card"])
    assert k.named_keys(layout, keys) == [(2,), (0, 1)]


def test_a_key_that_stays_keeps_its_line_and_one_that_returns_starts_afresh():
    keys = h.blank_keys()
    k.install(keys, CODES, [(0,), (1,)], 0)
    salts = keys.salts.copy()
    assert set(k.install(keys, CODES, [(1, 2), (1,)], 50)) == {1}
    assert (k.parts_of(keys, 1), keys.salts[2], keys.first_rows[:3].tolist()) == (
        (1, 2),
        salts[2],
        [0, 50, 0],
    )
    k.install(keys, CODES, [(0,), (1,)], 90)
    assert k.parts_of(keys, 1) == (0,) and keys.salts[1] != salts[1]


@pytest.mark.parametrize("seconds", [0.004, 1, 600])
def test_a_window_is_a_round_time_that_holds_tens_of_a_keys_rows(seconds):
    layout = (category("card"), Feature("born.seconds", "born"), Feature("when.seconds", "when"))
    sample, history = (
        sample_of(layout, [CARDS, NOISE * 1e8, np.arange(N_ROWS) * seconds]),
        h.blank_history(blank_scale()),
    )
    k.install(history.keys, layout, [(0,)], 0)
    ticks_per_row = k.set_clock(history, sample)
    k.set_window(history, 1, sample, ticks_per_row)
    assert history.clock[h.TIME_FEATURE] == 2 and ticks_per_row >= 1
    window = history.keys.windows[1] / history.clock[h.TICKS_PER_SECOND]
    assert window in k.WINDOWS.values() and 3 < window / seconds / 400 < 300


def test_the_amounts_of_a_key_are_the_columns_with_the_most_values():
    keys = h.blank_keys()
    k.set_amounts(keys, sample_of(numeric_layout(4), [CARDS, STORES % 3, np.exp(NOISE), ITEMS]), [(0,)])
    assert keys.amounts.tolist() == [2, 3]
