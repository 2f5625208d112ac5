import subprocess
import sys

import numpy as np
import pytest

import wych
from wych import streams

GENERATORS = [getattr(streams, name) for name in streams.__all__ if name != "Stream"]


@pytest.mark.parametrize("generate", GENERATORS)
def test_a_seed_fixes_the_stream(generate):
    assert generate(500, seed=1).table.equals(generate(500, seed=1).table)
    assert not generate(500, seed=1).table.equals(generate(500, seed=2).table)
    assert generate(1).table.num_rows == 1


@pytest.mark.parametrize("generate", GENERATORS)
def test_concepts_change_at_the_drift_points(generate):
    stream = generate(900, drifts=[100, 700])
    assert stream.drifts == (100, 700)
    assert stream.concept.tolist() == [0] * 100 + [1] * 600 + [2] * 200
    assert not generate(900, drifts=()).concept.any()


def test_a_gradual_drift_rises_linearly_over_its_width():
    concept = streams.sea(30_000, drifts=[5000], width=20_000).concept
    assert concept.reshape(6, -1).mean(axis=1) == pytest.approx([0, 1 / 8, 3 / 8, 5 / 8, 7 / 8, 1], abs=0.02)


def test_sea_follows_its_thresholds_but_for_the_noise():
    stream = streams.sea(20_000)
    total = np.add(stream.X["x0"], stream.X["x1"])
    assert np.mean(stream.y != (total <= np.repeat([8, 9, 7, 9.5], 5000))) == pytest.approx(0.1, abs=0.01)


def test_agrawal_agrees_with_rivers_functions():
    synth = pytest.importorskip("river.datasets.synth")
    stream = streams.agrawal(4000)
    functions = synth.Agrawal()._classification_functions
    rows = zip(stream.X.to_pylist(), stream.concept, strict=True)
    assert [functions[concept](*row.values()) for row, concept in rows] == stream.y.tolist()


def test_led_shows_ten_different_digits():
    stream = streams.led(500, drifts=(), noise=0)
    lit = {(digit, sum(row[:7]), *row[:7]) for digit, row in zip(stream.y, np.array(stream.X), strict=True)}
    assert [entry[1] for entry in sorted(lit)] == [6, 2, 5, 5, 4, 5, 6, 3, 7, 6]


def test_card_testing_comes_late():
    assert np.flatnonzero(streams.transactions(5000).y == "card_testing").min() in range(4000, 4100)


@pytest.fixture(scope="module")
def payments():
    table = streams.card_transactions(30_000, drifts=()).table.to_pandas()
    usual = table.groupby("card").amount.transform("median")
    return table.assign(fraud=table.status == "fraud", is_large=table.amount > 3 * usual)


def test_cards_pay_in_order_of_time_and_fraud_is_rare(payments):
    assert payments.time.is_monotonic_increasing
    assert payments.groupby(payments.time.dt.date).size().tolist() == [1000] * 30
    assert (payments.card.nunique(), payments.terminal.nunique()) == (400, 300)
    assert 0.015 < payments.fraud.mean() < 0.025


def test_a_stolen_card_shows_against_its_own_amounts_only(payments):
    assert payments.fraud[payments.is_large].mean() > 0.9
    assert payments.fraud[payments.amount.nlargest(payments.is_large.sum()).index].mean() < 0.5


def test_a_compromised_terminal_shows_in_its_earlier_labels(payments):
    ordinary = payments[~payments.is_large]
    after_fraud = ordinary.groupby("terminal").fraud.shift(fill_value=False)
    assert ordinary.fraud[after_fraud].mean() > 0.8
    assert ordinary.fraud[~after_fraud].mean() < 0.003


def test_thieves_change_their_channel_at_a_drift():
    table = streams.card_transactions(drifts=[10_000]).table.to_pandas()
    frauds = table[table.status == "fraud"]
    channels = frauds.groupby(frauds.index >= 10_000).channel.agg(lambda cells: cells.mode()[0])
    assert channels.tolist() == ["online", "contactless"]


@pytest.mark.parametrize("options", [{"drifts": [50, 20]}, {"drifts": [100]}, {"noise": 2}, {"width": -1}])
def test_impossible_streams_are_refused(options):
    with pytest.raises(wych.UsageError):
        streams.sea(100, **options)


@pytest.mark.parametrize(
    ("stream", "name", "value"),
    [
        ("rbf", "n_classes", 1),
        ("hyperplane", "n_features", 0),
        ("friedman", "noise", -1),
        ("led", "seed", -1),
    ],
)
def test_a_refusal_names_the_argument(stream, name, value):
    with pytest.raises(wych.UsageError, match=f"^{name} must be"):
        getattr(streams, stream)(100, **{name: value})


def test_streams_load_no_heavy_library():
    code = "import sys, wych; wych.streams.sea(9); print({'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
