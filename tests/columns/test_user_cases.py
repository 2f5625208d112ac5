"""Dirty and awkward values that users have met in other stream learners, through the whole job."""

import copy
import json
import os
import pickle
import random
import subprocess
import sys
from math import inf, nan

import numpy as np
import pandas as pd
import pytest

import wych
from tests.columns.floats import described
from tests.estimators.public import plain_stream
from wych.cli import main
from wych.columns.options import ColumnOptions

ROWS, LABELS = plain_stream()
AMOUNTS = plain_stream(amounts=True)[1]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def play(rows, targets, **settings):
    job = wych.Job(**settings)
    return job, job.replay(rows, targets).predictions


def accuracy(predictions, labels=LABELS):
    return np.mean([said == label for said, label in zip(predictions[-500:], labels[-500:], strict=True)])


def error(predictions):
    return np.abs(np.array(predictions[-500:]) - AMOUNTS[-500:]).mean()


@pytest.fixture(scope="module")
def twin():
    return play(ROWS, LABELS)[1]


@pytest.fixture(scope="module")
def twin_error():
    return error(play(ROWS, AMOUNTS, task="regression")[1])


def with_a(cells):
    return [x | {"a": cells[row]} if row in cells else x for row, x in enumerate(ROWS)]


def assert_healthy(job, predictions, twin):
    assert accuracy(predictions) >= accuracy(twin) - 0.03
    for x in ROWS[:20]:
        assert sum(job.predict_proba_one(x).values()) == pytest.approx(1)


def test_blanks_and_dashes_are_counted_as_missing(twin):
    job, predictions = play(
        with_a(dict(zip(range(0, 1000, 50), [None, nan, "", "-"] * 5, strict=True))), LABELS
    )
    assert described(job.columns)["a"].items() >= {"role": "number", "missing": 20}.items()
    assert_healthy(job, predictions, twin)


def test_text_in_a_column_of_numbers():
    job, predictions = play(with_a({500: "0.25", 501: "oops"}), LABELS)
    assert predictions == play(with_a({500: 0.25, 501: None}), LABELS)[1]
    assert described(job.columns)["a"].items() >= {"stray": 1, "first_stray_row": 501}.items()


@pytest.mark.parametrize("cells", [{500: 1e200, 501: inf, 502: -inf}, {0: 1e-310, 1: 0.0}, {0: 1e299}])
def test_enormous_and_tiny_values(cells, twin, tmp_path):
    job, predictions = play(with_a(cells), LABELS)
    wych.save(job, tmp_path / "model")
    assert_healthy(wych.load(tmp_path / "model"), predictions, twin)


def test_an_infinite_amount_is_not_learned(twin_error):
    predictions = play(ROWS, [*AMOUNTS[:500], inf, *AMOUNTS[501:]], task="regression")[1]
    assert predictions == play(ROWS, [*AMOUNTS[:500], None, *AMOUNTS[501:]], task="regression")[1]
    assert error(predictions) <= twin_error + 0.05


def test_a_nudge_to_a_constant_column_changes_little(twin):
    job, predictions = play([x | {"c": 0.1} for x in ROWS], LABELS)
    assert accuracy(predictions) >= accuracy(twin) - 0.03
    other = copy.deepcopy(job)  # Rows that are asked about in turn are context for each other.
    for x in ROWS[:100]:
        assert job.predict_proba_one(x | {"c": 0.1000001}) == pytest.approx(
            other.predict_proba_one(x | {"c": 0.1}), abs=0.01
        )


def test_raw_timestamps_and_row_numbers(twin_error):
    rows = [x | {"ts": 1.7e12 + 1000 * row, "row_id": row} for row, x in enumerate(ROWS)]
    job, predictions = play(rows, AMOUNTS, task="regression")
    assert error(predictions) <= twin_error + 0.05
    assert [column["role"] for column in job.columns.describe()] == ["number", "number", "time", "identifier"]
    predictions = play(rows, AMOUNTS, task="regression", columns=ColumnOptions(ignore=("ts", "row_id")))[1]
    assert error(predictions) == twin_error


def test_the_order_of_columns_does_not_matter(twin, tmp_path, capsys):
    shuffle, job, said = random.Random(1), wych.Job(), []
    for x, label in zip(ROWS, LABELS, strict=True):
        x = dict(shuffle.sample(list(x.items()), 2))
        said.append(job.predict_one(x))
        job.learn_one(x, label)
    frame = pd.DataFrame(ROWS)[["b", "a"]]
    frame.assign(y=LABELS).to_csv(tmp_path / "in.csv", index=False)
    assert main(["run", f"{tmp_path}/in.csv", "--target", "y", "--predictions", f"{tmp_path}/out.csv"]) == 0
    assert said == play(frame, LABELS)[1] == twin
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist()[1:] == twin[1:]


def test_negative_sparse_and_new_category_codes():
    shops = [
        *np.random.default_rng(0).choice([-7, 40, 9000], 1000),
        *np.random.default_rng(1).choice([-7, 40, 9000, 12], 2000),
    ]
    labels = ["hi" if shop in (40, 9000) else "lo" if shop == -7 else "hi" for shop in shops]
    rows = [x | {"shop": shop} for x, shop in zip(plain_stream(3000)[0], shops, strict=True)]
    predictions = play(rows, labels, columns=ColumnOptions(categorical=("shop",)))[1]
    assert (
        np.mean([said == "hi" for said, shop in zip(predictions, shops, strict=True) if shop == 12][200:])
        > 0.9
    )


@pytest.mark.parametrize("names", [(False, True), (0, 1), (-1, 1), ("0", "1")])
def test_labels_keep_their_type(names, twin, tmp_path):
    job, predictions = play(ROWS, [names[label == "hi"] for label in LABELS])
    assert predictions[1:] == [names[label == "hi"] for label in twin[1:]]
    wych.save(job, tmp_path / "model")
    assert type(wych.load(tmp_path / "model").predict_one(ROWS[0])) is type(predictions[-1]) is type(names[0])


def test_a_third_whole_number_is_a_third_class():
    labels = [int(3 * x["a"]) for x in ROWS]
    assert accuracy(play(ROWS, labels)[1], labels) > 0.9


def test_python_s_hash_seed_and_the_global_random_states_play_no_part(tmp_path):
    rows = [
        x | {"shop": f"s{row % 7}", "note": f"pump {row} is very loud"} for row, x in enumerate(ROWS[:400])
    ]
    states = pickle.dumps((random.getstate(), np.random.get_state()))
    job, _ = play(rows, LABELS[:400])
    assert pickle.dumps((random.getstate(), np.random.get_state())) == states
    script = "import json, sys, wych; job = wych.Job(); rows, y = json.load(sys.stdin); job.replay(rows, y)"
    script += "; print(job.predict_proba_one(rows[0]))"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output(
            [sys.executable, "-c", script], input=json.dumps([rows, LABELS[:400]]), env=environment, text=True
        )
        assert printed == f"{job.predict_proba_one(rows[0])}\n"


def test_a_unique_word_in_every_row_costs_nothing_in_the_long_run(twin):
    rows, labels = plain_stream(50_000)
    rows = [x | {"order": f"order-{row}"} for row, x in enumerate(rows)]
    job, _ = play(rows[:25_000], labels[:25_000])
    size = len(pickle.dumps(job))
    predictions = job.replay(rows[25_000:], labels[25_000:]).predictions
    assert len(pickle.dumps(job)) < 1.5 * size
    assert accuracy(predictions, labels) >= accuracy(twin) - 0.03
