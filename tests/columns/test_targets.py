import pickle
from datetime import date
from decimal import Decimal
from http import HTTPStatus
from math import inf, nan

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from wych.columns.targets import Classes, choose_task, to_amounts, to_seconds
from wych.errors import DataError


@pytest.mark.parametrize("labels", [[True, False], [7, -1], [0.5, 2.0], ["1", "1.0"], [2**70, 2**70 + 1]])
@pytest.mark.parametrize("make", [list, np.array, pd.Series])
def test_labels_keep_their_type_across_a_restart(labels, make):
    classes = Classes()
    assert classes.encode(make(labels * 2)).tolist() == [0, 1, 0, 1]
    again = pickle.loads(pickle.dumps(classes))
    assert [(label, type(label)) for label in again.labels] == [(label, type(label)) for label in labels]


def test_spellings_merge_only_when_asked():
    cells = ["1", "1.0", " 1", "+1", "Yes", "yes ", "a", "A", "12345678901234567890", "12345678901234567891"]
    assert Classes(merge_spellings=True).encode(cells).tolist() == [0, 0, 0, 0, 1, 1, 2, 3, 4, 5]
    assert Classes().encode(cells).tolist() == list(range(10))


def test_gaps_are_no_class_but_none_as_a_word_is():
    cells = [None, nan, inf, pd.NA, "", " ", pd.NaT, "None", "NA", "?"]
    assert Classes().encode(cells).tolist() == [-1] * 7 + [0, 1, 2]
    assert Classes(merge_spellings=True).encode(cells).tolist() == [-1] * 7 + [0, 1, -1]


def test_labels_of_other_types_stay_as_they_are():
    labels, classes = [date(2027, 1, 2), b"a", HTTPStatus.OK, Decimal("0.5")], Classes()
    classes.encode(labels)
    assert list(map(repr, pickle.loads(pickle.dumps(classes)).labels)) == list(map(repr, labels))


def test_finding_a_class_adds_none():
    classes = Classes()
    classes.encode(pa.array([0, 1]))
    assert (classes.find("1"), classes.find("2"), classes.labels) == (1, -1, [0, 1])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (range(2000), "new value in nearly every row"),
        (np.arange(5000) // 3, "more than 1,000"),
        ([1, [2]], "one value"),
    ],
)
def test_a_refused_batch_changes_nothing(cells, message):
    classes = Classes()
    classes.encode(["a"])
    before = classes.snapshot()
    with pytest.raises(DataError, match=message):
        classes.encode(cells)
    assert classes.snapshot() == before


def test_five_hundred_classes_may_come_one_after_another():
    assert Classes().encode(range(500))[-1] == 499


def test_amounts_and_times():
    np.testing.assert_array_equal(to_amounts([1, "2.5", None, "NA", inf]), [1, 2.5, nan, nan, nan])
    np.testing.assert_array_equal(to_seconds(["1970-01-02", 5, None]), [86400, 5, nan])
    with pytest.raises(DataError, match=r"row 1: expected a number, found 'off line'.*--missing 'off line'"):
        to_amounts([1, "off line"])


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (["hi", "lo"], "classification"),
        (["0.0", "1.0", "NA"], "classification"),
        (list(range(40)) * 9, "classification"),
        (list(range(99)) * 9, "regression"),
        (list(range(20)), "regression"),
        ([0.5, 1.5] * 9 + ["offline"], "regression"),
    ],
)
def test_the_choice_of_task(cells, task):
    assert choose_task(cells) == task
