"""The simple rules and a baseline column, against plain NumPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import wych
from tests.report.results import rare_stream
from wych.errors import DataError
from wych.models.baselines import Majority, Mean
from wych.models.protocol import Key


def summary_of(X, y, **settings):
    job = wych.Job(**{"model": "oselm", "watch": False} | settings)
    return job.replay(X, y), job.summary()


def test_a_rule_gets_the_best_probabilities_that_its_answers_allow():
    y = np.cumsum(np.random.default_rng(0).random(3000) < 0.1) % 2
    y[:2] = 0, 1
    _, summary = summary_of(np.zeros((3000, 1)), y, model="majority")
    last, truth = y[1:-1], y[2:]  # The second row is of a class that was not yet known.
    given = np.array([truth[last == 0].mean(), truth[last == 1].mean()])[last]
    expected = {
        "log_loss": (metrics.log_loss(truth, given, normalize=False) - np.log(1e-15)) / 2999,
        "roc_auc": metrics.roc_auc_score(truth, last),
        "average_precision": metrics.average_precision_score(truth, last),
    }
    assert {name: summary["baselines"]["no_change"][name] for name in expected} == pytest.approx(expected)


def test_the_median_rule_follows_the_median():
    y = np.random.default_rng(0).lognormal(size=5000)
    _, summary = summary_of(np.zeros((5000, 1)), y, task="regression", model="majority")
    assert summary["baselines"]["median"]["mae"] == pytest.approx(np.abs(y - np.median(y)).mean(), rel=0.01)
    _, summary = summary_of(np.zeros((200, 1)), y[:200], task="regression", model="majority")
    medians = [np.sort(y[:n])[n // 2] for n in range(1, 200)]
    assert summary["baselines"]["median"]["mae"] == pytest.approx(np.abs(y[1:200] - medians).mean())


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_keys_last_label_is_a_rule(task, monkeypatch):
    for learner in (Mean, Majority):
        monkeypatch.setattr(learner, "keys", lambda _: [Key(("noise",), ""), Key(("shop", "item"), "")])
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.integers(20, size=30_000) for name in ("noise", "shop", "item")})
    y = (X.shop * 7 + X.item * 3 + (random.random(len(X)) < 0.1)) % 5
    _, summary = summary_of(X, y, task=task, model="majority")
    misses = (y - y.groupby([X.shop, X.item]).shift()).abs().dropna()
    figures = summary["baselines"]["key_last"]
    error, expected = (
        (figures["mae"], misses) if task == "regression" else (1 - figures["accuracy"], misses > 0)
    )
    assert 0 < error - expected.mean() < 0.04  # It has no answer until the keys are known and have labels.
    assert "key_last" not in summary_of(X[:999], y[:999], task=task, model="no-change")[1]["baselines"]


@pytest.mark.parametrize("of_ok", [False, True])
def test_a_baselines_probabilities_are_scored_on_the_rows_that_have_them(of_ok):
    X, y, chance = rare_stream(6000)
    known = (np.arange(6000) % 3 > 0) & (np.arange(6000) > np.argmax(y == "fraud"))
    answers, summary = summary_of(
        X | {"old": np.where(known, abs(of_ok - chance), np.nan)}, y, baseline="old"
    )
    fraud, ours = y[known] == "fraud", answers.probabilities[known, answers.classes.index("fraud")]
    for figures, given in ((summary["baselines"]["old"], chance[known]), (summary["baseline"]["wych"], ours)):
        assert figures["roc_auc"] == pytest.approx(metrics.roc_auc_score(fraud, given), abs=0.002)
        assert figures["accuracy"] == pytest.approx(((given >= 0.5) == fraud).mean(), abs=0.001)
        assert figures["log_loss"] == pytest.approx(metrics.log_loss(fraud, given), rel=0.05)
    assert np.array_equal(answers.probabilities, summary_of(X, y)[0].probabilities)  # It is no feature.


def test_a_baselines_labels_are_compared_at_as_many_flags():
    X, y, chance = rare_stream(6000)
    flagged = chance > 0.1
    answers, summary = summary_of(X | {"mean": np.where(flagged, "Fraud ", "ok")}, y, baseline="mean")
    fraud, ours = y == "fraud", answers.probabilities[:, answers.classes.index("fraud")]
    assert summary["baselines"]["mean"]["accuracy"] == pytest.approx((flagged == fraud)[1:].mean())
    assert summary["baselines"]["mean"]["recall"] == pytest.approx(flagged[fraud].mean())
    caught = fraud[np.argsort(-ours)[: flagged.sum()]].sum()
    assert summary["baseline"]["wych"]["recall"] == pytest.approx(caught / fraud.sum(), abs=0.01)


def test_a_baseline_of_amounts_may_share_a_rules_name_and_must_be_numbers():
    y = np.random.default_rng(0).normal(size=300)
    _, summary = summary_of({"x": y, "mean": y + 2}, y, task="regression", baseline="mean")
    assert summary["baselines"]["mean"] == pytest.approx({"mae": 2, "rmse": 2})
    assert summary["baselines"]["mean_rule"]["mae"] < 1
    with pytest.raises(DataError, match="row 1, column 'old': expected a number, found 'soon'"):
        summary_of([{"old": ""}, {"old": "soon"}], [1, 2], task="regression", baseline="old")


@pytest.mark.parametrize("positive", [None, "c"])
def test_rare_classes_are_ranked_among_several(positive):
    X, y, _ = rare_stream(6000)
    y = np.where((np.arange(6000) > 3000) & (X["b"] > 2), "c", y)
    answers, summary = summary_of(X, y, positive=positive)
    given = answers.probabilities[1:, answers.classes.index(positive or "ok")]
    wanted, score = (y[1:] == "c", given) if positive else (y[1:] != "ok", -given)
    assert summary["measure"] == "average_precision"
    assert summary["roc_auc"] == pytest.approx(metrics.roc_auc_score(wanted, score), abs=0.002)
    job = wych.Job(model="oselm", watch=False, positive=positive)
    for rows in (slice(2000), slice(2000, None)):  # The third class now comes after rows were ranked.
        job.replay(pd.DataFrame(X)[rows], y[rows])
    assert job.summary() == summary
