import pytest

from tests.cli.command import read, summary, wych


def test_the_demo_ends_in_alerts_that_a_keys_history_explains():
    _, alerts = wych("demo").split("Some of the later alerts")
    assert 1 < alerts.count(" paid ") <= 6
    assert "this `terminal`" in alerts


def test_key_history_is_what_finds_the_fraud():
    with_keys, without = (summary(f"demo {options}") for options in ("", "--set keys=[]"))
    assert with_keys["average_precision"] > 1.5 * without["average_precision"]


@pytest.mark.parametrize(
    "options",
    ["--rows 10", "--rows 600 --model oselm", "--rows 600 --stream sea", "--rows 600 --threshold 0.3"],
)
def test_other_options_work_beside_the_alerts(options):
    assert "Classification of" in wych(f"demo {options}")


def test_predictions_that_are_asked_for_are_left_as_asked():
    wych("demo --rows 600 --predictions p.csv --keep channel")
    assert {"channel", "alert"} & read("p.csv")[0].keys() == {"channel"}
