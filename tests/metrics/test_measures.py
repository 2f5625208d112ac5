import json

import numpy as np
import pytest
from sklearn import metrics

import wych
from tests.job.spy import numbered
from wych import streams
from wych.metrics.totals import Totals

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def replayed(stream, **settings):
    job = wych.Job(model="oselm", **settings)
    return job, job.replay(stream.X, stream.y)


@pytest.mark.parametrize("stream", [streams.sea(3000), streams.led(3000)], ids=["two", "ten"])
def test_classification_metrics_equal_scikit_learns(stream):
    job, answers = replayed(stream, delay=10, label_fraction=0.5)
    summary, said = job.summary(), answers.choice >= 0
    y, predicted = stream.y[said], np.array(answers.classes)[answers.choice[said]]
    given = answers.probabilities[said, [answers.classes.index(label) for label in y]]
    bins = np.minimum((answers.confidence[said] * 10).astype(int), 9)
    expected = {
        "scored": said.sum(),
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "macro_f1": metrics.f1_score(y, predicted, average="macro"),
        "kappa": metrics.cohen_kappa_score(y, predicted),
        "log_loss": -np.log(np.maximum(given, 1e-15)).mean(),
        "calibration_error": np.abs(np.bincount(bins, answers.confidence[said] - (y == predicted))).sum()
        / len(y),
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
    assert ("roc_auc" in summary) == (len(answers.classes) == 2)
    for model in ("no-change", "majority"):
        baseline = wych.Job(model=model, delay=10, label_fraction=0.5)
        baseline.replay(stream.X, stream.y)
        beside = summary["baselines"][model.replace("-", "_")]["accuracy"]
        assert beside == pytest.approx(baseline.summary()["accuracy"], abs=0.002 * (model == "majority"))


@pytest.mark.parametrize("which", [0, 1])
def test_ranking_metrics_are_within_a_thousandth(which):
    stream = streams.sea(3000)
    positive = np.unique(stream.y)[which]
    job, answers = replayed(stream, positive=positive)
    y, given = stream.y[1:] == positive, answers.probabilities[1:, answers.classes.index(positive)]
    assert job.summary()["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, given), abs=1e-3)
    assert job.summary()["average_precision"] == pytest.approx(
        metrics.average_precision_score(y, given), abs=1e-3
    )


def test_regression_metrics_equal_scikit_learns_at_any_offset():
    stream = streams.friedman(3000)
    job, y = wych.Job(model="oselm", task="regression"), stream.y + 1e9
    answers, summary = job.replay(stream.X, y), job.summary()
    bounded = ~np.isnan(answers.lower)
    expected = {
        "mae": metrics.mean_absolute_error(y[1:], answers.amount[1:]),
        "rmse": metrics.root_mean_squared_error(y[1:], answers.amount[1:]),
        "r2": metrics.r2_score(y[1:], answers.amount[1:]),
        "coverage": ((answers.lower <= y) & (y <= answers.upper))[bounded].mean(),
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
    assert summary["baselines"]["last_value"]["mae"] == pytest.approx(np.abs(np.diff(y)).mean())
    means = np.cumsum(stream.y)[:-1] / np.arange(1, 3000)
    assert summary["baselines"]["mean"]["mae"] == pytest.approx(np.abs(stream.y[1:] - means).mean())


def test_the_cold_answer_is_counted_and_is_no_class():
    job = wych.Job(model="majority", delay=2)
    assert (job.predict_one({"x0": 1.0}), job.predict_proba_one({"x0": 1.0})) == (None, {})
    assert json.loads(json.dumps(job.summary(), allow_nan=False))["accuracy"] is None
    job.replay(numbered(0, 6), [*"aabab", None])
    assert (job.summary()["unanswered"], job.summary()["scored"]) == (3, 2)
    assert [entry["label"] for entry in job.summary()["classes"]] == ["a", "b"]


def test_the_history_is_bounded_and_adds_up():
    y = np.random.default_rng(0).random(40_000).round(1)
    job = wych.Job(model="no-change", task="regression", watch=False)
    for start in range(0, 40_000, 7000):
        job.replay(
            numbered(0, 40_000)[start : start + 7000],
            y[start : start + 7000],
            times=np.arange(40_000.0)[start : start + 7000],
        )
    result = job.result()
    history, width = result.history, 128
    assert history["row"].tolist() == history["time"].tolist() == list(range(0, 40_000, width))
    errors = np.r_[np.nan, np.abs(np.diff(y))]
    assert history["error"] == pytest.approx(
        [np.nanmean(errors[row : row + width]) for row in history["row"]]
    )
    assert 1000 < len(result.residuals) <= 2048
    assert result.mae == result.summary["mae"]
    assert list(result.to_frame()) == list(history)


@pytest.mark.parametrize("step", [3600, -3600])
def test_the_history_is_dated_by_a_time_column_that_goes_forward(step):
    seconds = 1_800_000_000 + step * np.arange(100)
    job = wych.Job(model="majority", watch=False)
    job.replay([{"when": str(moment)} for moment in seconds.astype("datetime64[s]")], [0, 1] * 50)
    np.testing.assert_equal(job.result().history["time"], seconds[::16] if step > 0 else np.nan)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_totals_equal_the_metrics_of_all_keys_rows(task):
    stream = streams.sea(2000) if task == "classification" else streams.friedman(2000)
    other = int(np.argmax(stream.y != stream.y[0]))  # The second key meets its classes in another order.
    totals, truths, said = None, [], []
    for key, start in enumerate((0, other, 1000)):
        job, y = (
            wych.Job(model="oselm", task=task, positive=1 if task == "classification" else None),
            stream.y[start:],
        )
        answers = job.replay(stream.X.slice(start), y if task == "classification" else (y := y + 50 * key))
        (totals := totals or Totals(job.policy, False)).add(str(key), job.summary(), job.tally)
        truths += y[1:].tolist()
        said += (answers.amount if task == "regression" else answers.probabilities[:, job.classes.index(1)])[
            1:
        ].tolist()
    name, metric = ("r2", metrics.r2_score) if task == "regression" else ("roc_auc", metrics.roc_auc_score)
    assert totals.summary()[name] == pytest.approx(metric(truths, said), abs=2e-4)
