import numpy as np
import pytest

import wych
from tests.monitors.stubs import of_kind, watch
from wych.core.layout import Feature
from wych.monitors.schema import SchemaMonitor


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(6000, 5))


def changes(X, **options):
    _, events = watch(SchemaMonitor(), X, np.zeros(len(X), int), **options)
    return [(event["change"], event["columns"], round(event["onset"], -2)) for event in events]


def test_a_column_appears_vanishes_returns_or_turns_constant(X):
    X[:1000, 0] = X[2000:3000, 1] = np.nan
    X[4000:, 2] = 7
    assert changes(X) == [
        ("appeared", ["x0"], 1000),
        ("vanished", ["x1"], 2000),
        ("appeared", ["x1"], 3000),
        ("constant", ["x2"], 4000),
    ]


def test_a_constant_column_that_varies_again_is_told(X):
    X[2000:3000, 2] = 7
    assert changes(X) == [("constant", ["x2"], 2000), ("resumed", ["x2"], 3000)]


def test_a_column_that_changes_its_role_has_not_lost_its_values():
    random = np.random.default_rng(0)
    cards = np.r_[random.permutation(400), random.integers(400, size=2600)]
    job = wych.Job()
    job.observe(
        [{"a": random.normal(), "tx": f"T{row}", "card": f"N{card}X"} for row, card in enumerate(cards)]
    )
    assert of_kind(job.events, "schema") == []


def test_columns_that_go_together_share_one_event(X):
    X[2000:] = np.nan
    (event,) = watch(SchemaMonitor(), X, np.zeros(len(X), int))[1]
    assert event["message"] == "`x0`, `x1`, `x2` and 2 more stopped having values at about row 2,016."
    assert event["row"] < 2200


def test_sparse_rare_and_ever_constant_columns_are_no_news():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 200))
    X[:, :50][random.random((20_000, 50)) > 0.01] = np.nan
    X[:, 50:100][random.random((20_000, 50)) > 0.5] = np.nan
    X[:, 100:150] = random.random((20_000, 50)) < 0.01
    X[:, 150], X[:, 151] = 3, np.nan
    assert changes(X) == []


def test_a_nightly_gap_soon_stops_being_news():
    X = np.random.default_rng(0).normal(size=(30_000, 1))
    X[np.arange(len(X)) % 1000 >= 600] = 0
    assert [change for change, _, _ in changes(X)] == ["constant", "resumed"] * 2


def test_a_column_lives_while_any_of_its_features_does(X):
    X[3000:, 0] = X[:3000, 1] = np.nan
    layout = (Feature("a", "a", retired=True), Feature("a2", "a"), *(Feature(name, name) for name in "xyz"))
    assert changes(X, layout=layout) == []
