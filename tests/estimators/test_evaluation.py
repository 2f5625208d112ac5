"""The protocol is honest, and the same through every front."""

import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import SGDClassifier

import wych
from tests.estimators.public import loop


def predictions(X, y, delay=0, **params):
    return wych.evaluate(wych.Classifier(**params), X, y, delay).predictions


def test_shuffled_labels_give_chance_accuracy():
    stream = wych.streams.hyperplane(6000)
    shuffled = np.random.default_rng(0).permutation(stream.y)
    assert wych.evaluate(wych.Classifier(), stream.X, shuffled).accuracy == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("delay", [0, 50])
@pytest.mark.parametrize("row", [0, 5, 700])
def test_no_answer_depends_on_a_label_or_row_that_has_not_come(row, delay):
    stream = wych.streams.rbf(1000, n_classes=3)
    X, y = np.array(stream.X), stream.y
    other_X, other_y, seen = X.copy(), y.copy(), row + delay + 1
    other_X[seen:], other_y[row:] = 1e3 * X[seen:] + 7, y[row:] + 1
    first, second = (
        wych.evaluate(wych.Classifier(), *data, delay).answers for data in [(X, y), (other_X, other_y)]
    )
    assert first.predictions[:seen] == second.predictions[:seen]
    np.testing.assert_array_equal(first.confidence[:seen], second.confidence[:seen])
    assert not np.array_equal(first.confidence[seen:], second.confidence[seen:])


@pytest.mark.parametrize(
    ("kind", "generate"),
    [(wych.Classifier, wych.streams.transactions), (wych.Regressor, wych.streams.friedman)],
)
def test_the_command_evaluate_and_the_row_methods_agree(kind, generate, tmp_path):
    stream = generate(3000)
    pq.write_table(stream.table, tmp_path / "stream.parquet")
    options = ["stream.parquet", "--target", stream.target, "--seed", "3", "--predictions", "out.parquet"]
    subprocess.run([sys.executable, "-m", "wych", "run", *options], cwd=tmp_path, check=True)
    expected = pq.read_table(tmp_path / "out.parquet")["prediction"].to_pylist()
    assert wych.evaluate(kind(random_state=3), stream.X, stream.y).predictions == expected
    assert loop(kind(random_state=3), stream.X.to_pylist(), stream.y.tolist()) == expected


def test_a_seed_fixes_the_result_at_any_thread_count():
    stream = wych.streams.agrawal(4000, noise=0.1)
    alone = predictions(stream.X, stream.y)
    assert predictions(stream.X, stream.y, threads=2) == alone
    assert predictions(stream.X, stream.y, random_state=1) != alone


def test_a_second_evaluation_goes_on_from_the_first_and_scores_only_its_own_rows():
    stream, model = wych.streams.sea(2000), wych.Classifier()
    wych.evaluate(model, stream.X[:1200], stream.y[:1200], delay=30)
    result = wych.evaluate(model, stream.X[1200:], stream.y[1200:], delay=30)
    assert result.predictions == predictions(stream.X, stream.y, 30)[1200:]
    assert result.rows == 800
    assert result.accuracy == pytest.approx(np.mean(result.predictions == stream.y[1200:]))
    assert result.to_frame()["scored"].sum() == 800


def test_other_libraries_models_are_refused():
    with pytest.raises(wych.UsageError, match=r"such as wych\.Classifier"):
        wych.evaluate(SGDClassifier(), [[1.0]], [0])


@pytest.mark.parametrize(
    "settings",
    [
        {"alerts": "2%", "alert_value": "amount", "positive": "fraud", "explain": 2},
        {"ask": 0.1},
        {"baseline": "old"},
    ],
)
def test_the_settings_of_a_run_act_as_a_jobs_do_and_last_for_one_evaluation(settings):
    stream, model = wych.streams.transactions(2000), wych.Classifier()
    rows = stream.table.append_column("old", [np.roll(stream.y, 1)])
    result, job = wych.evaluate(model, rows, "status", **settings), wych.Job(**settings)
    assert result.answers.to_arrow() == job.replay(rows, "status").to_arrow()
    assert job.summary().items() <= result.summary.items()
    later = wych.evaluate(model, stream.table, "status")
    assert later.answers.alert is later.answers.ask is None and "old" not in later.baselines
