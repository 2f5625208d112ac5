import copy

import numpy as np
import pyarrow as pa
import pytest

import wych
from tests.job.spy import spied
from wych.job import sources
from wych.job.answers import answer_schema
from wych.job.batch import make_batch

RNG = np.random.default_rng(0)
ROWS = {"amount": RNG.normal(size=4000), "noise": RNG.normal(size=4000)}
FRAUD = np.where(ROWS["amount"] > 1.7, "fraud", "ok")


def shops(n_rows):
    return [{"shop": f"shop {row % 7}"} for row in range(n_rows)]


@pytest.mark.parametrize("ask", [None, 0.5])
def test_each_row_is_explained_before_the_model_learns_more(ask):
    job = spied(explain=3, ask=ask, columns=wych.ColumnOptions(categorical=("shop",)))
    answers = job.replay(shops(700), ["a", "b"] * 350)
    assert answers.reasons[0] == []
    assert answers.reasons[300:].tolist() == [
        [f"after {('row', row)}", f"for {answers.predictions[row]}", f"shop {row % 7}"]
        for row in range(300, 700)
    ]
    assert (
        answers.to_arrow().select(range(len(schema := answer_schema(job.settings, pa.string())))).schema
        == schema
    )


def test_only_alerts_are_explained_and_explaining_changes_no_answer():
    plain = wych.Job(alerts="3%", positive="fraud").replay(ROWS, FRAUD)
    answers = wych.Job(alerts="3%", positive="fraud", explain=2).replay(ROWS, FRAUD)
    np.testing.assert_array_equal(answers.probabilities, plain.probabilities)
    assert [reasons is not None for reasons in answers.reasons] == plain.alert.tolist()
    firsts = [reasons[0] for reasons in answers.reasons[1500:] if reasons]
    assert np.mean(["amount" in reason for reason in firsts]) > 0.9 and len(firsts) > 40


def test_one_call_can_ask_for_reasons_and_that_changes_nothing():
    job = wych.Job()
    assert job.explain_one({"amount": 3.0}) == (None, [])
    job.learn(ROWS, FRAUD)
    twin, row = copy.deepcopy(job), {"amount": 3.0, "noise": 0.0}
    prediction, reasons = job.explain_one(row, 2)
    assert (prediction, reasons[0].columns) == ("fraud", ("amount",))
    assert job.predict([row], explain=2).reasons.tolist() == [[reason.text for reason in reasons]]
    np.testing.assert_array_equal(*(each.replay(ROWS, FRAUD).probabilities for each in (job, twin)))
    answers = job.process(
        make_batch([row] * 3, ids=[1, 1, 2], weights=[1, 1, 0]), live=True, explain=1
    ).answers
    assert all("amount" in reason for (reason,) in answers.reasons)
    with pytest.raises(wych.UsageError, match="explain must be"):
        job.predict([row], explain=-1)


def test_a_call_can_do_without_the_reasons_that_the_job_is_set_to_give():
    batch = make_batch(shops(3), ["a"] * 3, weights=[0, 1, 1])
    assert spied(explain=2).process(batch, explain=0).answers.reasons is None
    assert list(map(len, spied(explain=2).process(batch).answers.reasons)) == [0, 0, 2]


def test_a_long_stream_keeps_its_reasons(monkeypatch):
    monkeypatch.setattr(sources, "_HELD_ROWS", 10)
    table = pa.Table.from_pylist(shops(90)).append_column("y", [["a", "b"] * 45])
    streamed = spied(explain=2).replay(table.to_reader(20), "y")
    assert streamed.reasons.tolist() == spied(explain=2).replay(table, "y").reasons.tolist()


def test_a_column_that_is_named_as_a_key_is_no_identifier():
    job = wych.Job(parameters={"keys": ["card", "card+when.weekday"]})
    job.learn([{"card": f"C{row}", "a": row % 2} for row in range(600)], np.arange(600) % 2)
    assert {column["name"]: column["role"] for column in job.columns.describe()}["card"] == "category"
    assert job.columns.options.categorical == ("card",)


def test_reasons_for_alerts_ignore_batches_even_where_a_named_group_revises_the_answer():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 6))
    y = np.where(X[:, 0] + 0.3 * rng.normal(size=5000) > 1.5, "fraud", "ok").astype(object)
    new = 3000 + np.flatnonzero(rng.random(2000) < 0.08)
    X[new], y[new], y[new[0]] = 0.2 * X[new] + [0, 7, 7, -7, 0, 0], None, "novel"

    def replayed(n_batches):
        job = wych.Job(alerts="10%", explain=3, delay=400)
        parts = [job.replay(X[rows], y[rows]) for rows in np.split(np.arange(5000), n_batches)]
        assert "class_named" in {event["kind"] for event in job.events}
        return pa.concat_tables(part.to_arrow().select(["alert", "reasons"]) for part in parts).to_pydict()

    whole = replayed(1)
    assert whole == replayed(100) and whole["alert"] == [each is not None for each in whole["reasons"]]
