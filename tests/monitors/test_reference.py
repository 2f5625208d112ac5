import numpy as np
import pytest

import wych
from tests.drive import numeric_layout
from tests.monitors.stubs import Reloading, watch
from wych.monitors import with_reference


def compare(table, X, wrap=lambda monitor: monitor, **options):
    (monitor,) = with_reference([], table, numeric_layout(table.shape[1]))
    return watch(wrap(monitor), X, np.zeros(len(X), int), **options)[1]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n_rows", [100, 20_000])
def test_rows_like_the_reference_raise_nothing(random, n_rows):
    assert compare(random.lognormal(size=(n_rows, 8)), random.lognormal(size=(50_000, 8))) == []


def test_a_column_that_differs_from_the_first_row_is_told_once_and_so_is_its_return(random):
    table, X = random.normal(size=(3000, 3)), random.normal(size=(12_000, 3))
    X[:4000, 1] += 1
    drift, recovered = events = compare(table, X)
    assert (drift["source"], drift["onset"], drift["columns"]) == ("reference", 0, ["x1"])
    assert "differ from the reference: `x1` is typically" in drift["message"]
    assert 4000 < recovered["row"] < 5500
    assert compare(table, X, Reloading, chunk=777) == events


@pytest.mark.parametrize("onset", [3970, 4000, 4060])
def test_a_later_difference_is_told_at_its_full_size(random, onset):
    table, X = random.lognormal(3, 0.3, (3000, 1)), random.lognormal(3, 0.3, (6000, 1))
    X[onset:] *= 3
    (drift,) = compare(table, X)
    medians = {side: values[2] for side, values in drift["summaries"][0]["quantiles"].items()}
    assert medians["after"] == pytest.approx(3 * medians["before"], rel=0.1)
    assert abs(drift["onset"] - onset) < 128


def test_the_references_own_cycles_are_habit_but_its_sorting_hides_nothing(random):
    def draw(n_rows):
        return np.c_[np.arange(n_rows) // 300 % 7, random.normal(size=n_rows)]

    assert compare(draw(21_000), draw(21_000)) == []
    (drift,) = compare(np.sort(random.normal(size=(5000, 1)), axis=0), random.normal(0.5, size=(3000, 1)))
    assert drift["columns"] == ["x0"]


def test_a_reference_of_a_few_rows_is_refused(random):
    with pytest.raises(wych.DataError, match="at least 32"):
        with_reference([], random.normal(size=(5, 1)), numeric_layout(1))
