"""Alerts and asks keep to their budgets, and go to the rows that rank highest."""

import copy

import numpy as np
import pandas as pd
import pytest

import wych
from tests.report.results import rare_stream
from wych.core.buffer import StreamBuffer, empty_pending, empty_records
from wych.decisions.decider import Decider
from wych.decisions.policy import Policy
from wych.decisions.rows import empty_decisions
from wych.errors import UsageError
from wych.kernels.chain import Chain
from wych.kernels.pinned import Pinned

DAY = 86_400


def prepared(risk, times=np.nan, values=np.nan, novel=False, **policy):
    """Set up rows whose probabilities of the class 1 are given."""
    decider, records, decisions = (
        Decider(Policy(**policy)),
        empty_records(len(risk)),
        empty_decisions(len(risk)),
    )
    pending = empty_pending(len(risk), 1, 2, 0)
    records.row[:] = records.slot[:] = np.arange(len(risk))
    pending.answers[:], pending.novel[:] = np.c_[1 - risk, risk], novel
    decisions.tested[:], decisions.time[:], decisions.value[:] = True, times, values
    decider.reshape((), [0, 1])
    return decider, StreamBuffer(records, pending), Pinned(decisions)


def decided(risk, *arguments, **keywords):
    decider, buffer, decisions = prepared(risk, *arguments, **keywords)
    decider.process(buffer, decisions, 0, len(risk))
    return decisions.state


def risks(shape, n_rows):
    noise, course = np.random.default_rng(0).normal(size=n_rows), np.linspace(0, 1, n_rows)
    odds = {
        "steady": 2 * noise - 5,
        "rising": noise - 9 + 8 * course,
        "steps": noise - 3 - 3 * (course * 5 // 1 % 2),
        "tied": np.full(n_rows, -3.0),
        "few values": noise.round() - 4,
    }[shape]
    return 1 / (1 + np.exp(-odds))


@pytest.mark.parametrize("shape", ["steady", "rising", "steps", "tied", "few values"])
@pytest.mark.parametrize("rounding", [1, DAY], ids=["seconds", "dates"])
def test_each_week_keeps_to_a_daily_budget(shape, rounding):
    random = np.random.default_rng(1)
    days = np.repeat(np.arange(84), np.tile([5000, 4000, 4000, 4000, 6000, 1500, 1000], 12))
    times = np.sort(DAY * (days + random.beta(4, 4, len(days)))) // rounding * rounding
    alert = decided(risks(shape, len(days)), times, alerts="100/day").alert
    assert np.abs(np.bincount(days // 7, alert)[1:] / 700 - 1).max() < (0.1 if shape == "steps" else 0.05)


@pytest.mark.parametrize("shape", ["steady", "rising", "steps", "tied", "few values"])
def test_shares_are_kept(shape):
    decisions = decided(risks(shape, 100_000), alerts="1%", ask=0.05)
    assert decisions.alert.mean() == pytest.approx(0.01, rel=0.06)
    assert decisions.ask.mean() == pytest.approx(0.05, rel=0.03)


@pytest.mark.parametrize("valued", [False, True])
def test_alerts_catch_nearly_what_hindsight_would(valued):
    risk = risks("steady", 100_000)
    values = np.random.default_rng(1).lognormal(5, 1.5, len(risk)) if valued else 1
    alert = decided(risk, values=values, alerts="1%", alert_value="amount" if valued else None).alert
    worth = risk * values
    assert worth[alert].sum() > 0.97 * np.sort(worth)[-alert.sum() :].sum()


@pytest.mark.parametrize("value", [None, "amount"])
def test_coming_alerts_are_foreseen(value):
    risk, values = risks("steady", 30_000), np.random.default_rng(1).lognormal(5, 1, 30_000)
    (decider, *arrays), foreseen = prepared(risk, values=values, alerts="1%", alert_value=value), []
    for first in range(0, 30_000, 1000):
        start, steps = first, [decider.foresee_alerts(*arrays)]
        while start := Chain().run(steps, start, first + 1000):
            foreseen.append(start - 1)
        decider.process(*arrays, first, first + 1000)
    alerts = decided(risk, values=values, alerts="1%", alert_value=value).alert
    assert foreseen == np.flatnonzero(alerts).tolist() == np.flatnonzero(arrays[1].state.alert).tolist()


def test_a_missing_value_counts_as_the_mean_one():
    risk, values = risks("steady", 20_000), np.where(np.arange(20_000) % 2, 500, np.nan)
    with_gaps, whole = (decided(risk, values=v, alerts="1%", alert_value="v").alert for v in (values, 500))
    assert (with_gaps != whole).sum() <= 2


def test_asks_go_to_doubtful_and_novel_rows_with_the_chances_that_are_noted():
    risk, novel = risks("steady", 100_000), np.arange(100_000) % 200 == 0
    decisions = decided(risk, novel=novel, ask=0.05)
    assert decisions.ask[novel].mean() > 0.5 and decisions.ask[abs(risk - 0.5) < 0.05].mean() > 0.8
    assert decisions.chance.min() > 0 and (decisions.ask / decisions.chance).mean() == pytest.approx(
        1, abs=0.1
    )


def test_the_summary_counts_what_the_alerts_caught_in_any_batches():
    X, y, _ = rare_stream(6000)
    X, job = pd.DataFrame(X), wych.Job(model="oselm", alerts="2%", alert_value="amount")
    in_parts, alert, fraud = copy.deepcopy(job), job.replay(X, y).alert, y == "fraud"
    assert job.summary()["alerts"] == pytest.approx(
        {
            "rows": alert.sum(),
            "precision": fraud[alert].mean(),
            "recall": alert[fraud].mean(),
            "value_caught": X.amount[alert & fraud].sum(),
            "value_recall": X.amount[alert & fraud].sum() / X.amount[fraud].sum(),
        }
    )
    for start in range(0, 6000, 1111):
        rows, in_parts = slice(start, start + 1111), copy.deepcopy(in_parts)
        assert np.array_equal(in_parts.replay(X[rows], y[rows]).alert, alert[rows])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alerts": "100"}, "such as 100/day"),
        ({"alerts": "0%"}, "such as 1%"),
        ({"alerts": "5/month"}, "minute, hour, day or week"),
        ({"alerts": "1%", "task": "regression"}, "the task is regression"),
        ({"alert_value": "amount"}, "needs a budget"),
        ({"alerts": "5/day"}, "times"),
        ({"ask": 5}, "from 0 to 1"),
        ({"ask": 0}, "above 0"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        wych.Job(**settings).replay([{"x": 1}], [1])
