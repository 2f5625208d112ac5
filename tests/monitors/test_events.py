import numpy as np
import pytest

from wych.core.layout import Feature
from wych.events.describe import novel_class_event
from wych.events.editing import named, renumbered
from wych.events.phrases import column_phrase, target_phrase
from wych.events.summaries import summarise, summarise_values

LAYOUT = Feature("shop", "shop", categorical=True), Feature("size", "size")


@pytest.fixture
def group():
    members, known = np.tile([7.0, 1], (20, 1)), np.tile([8.0, 1], (50, 1))
    return novel_class_event(5030, 0, range(5010, 5030), members, known, LAYOUT)


def test_renumbering_moves_the_rows_in_the_fields_and_the_message_alike(group):
    moved = renumbered(group | {"key": "a"}, lambda row: row - 5020)
    assert (moved["row"], moved["onset"], moved["rows"], moved["key"]) == (10, 0, list(range(10)), "a")
    assert moved["message"].startswith("20 rows since row 0 resemble")
    assert group["row"] == 5030


def test_an_event_of_an_earlier_release_keeps_its_message():
    old = {"kind": "drift", "row": 900, "onset": 800, "message": "As it was told."}
    assert renumbered(old, lambda row: row + 1) == old | {"row": 901, "onset": 801}


def test_categories_get_their_names_and_never_show_as_hashes(group):
    event = named(group, lambda column, code: {("shop", 7): "North\n"}.get((column, code)))
    assert [share["category"] for share in event["summaries"][0]["shares"]] == ["North\n", None]
    assert event["examples"][0]["shop"] == {"category": "North\n"}
    assert "`shop` is `North\\n` in 100% of rows, against 0%" in event["message"]
    assert "`shop` is one value in 100%" in named(group, lambda column, code: None)["message"]


def test_shares_that_differ_are_written_differently():
    before, after = (1.0 * (np.arange(100_000) < n_rare) for n_rare in (100, 400))
    assert (
        target_phrase(summarise_values(before, after, categorical=True))
        == "`1` went from 0.1% to 0.4% of the labels"
    )


def test_no_category_is_blamed_for_what_chance_explains():
    before, after = np.random.default_rng(0).integers(50, size=(2, 300, 2)).astype(float)
    assert column_phrase(summarise(0, before, after, LAYOUT)) == "`shop` has a different mix of values"


def test_skewed_amounts_that_grow_are_higher_and_not_more_spread_out():
    before, after = np.random.default_rng(0).lognormal(3, 1.2, size=(2, 2000, 2))
    assert "`size` is about 1." in column_phrase(summarise(1, before, 1.7 * after, LAYOUT))
