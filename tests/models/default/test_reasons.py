"""Reasons name what was planted, and their figures are true."""

import re

import numpy as np
import pyarrow as pa
import pytest

import wych
from tests.models.default.parts import cards, ensemble_of
from wych.core.layout import Feature
from wych.models.default.wording import Wording

DAY = 86_400


def reasons(job, row, n_reasons=3):
    return job.explain_one(row, n_reasons).reasons


def figures(text):
    return [float(number.replace(",", "")) for number in re.findall(r"-?\d[\d,]*\.?\d*", text)]


def test_the_planted_column_comes_first_with_its_value_and_its_usual():
    rng, job = np.random.default_rng(0), wych.Job(task="regression", watch=False)
    X = {"noise": rng.random(3000), "load": rng.normal(50, 5, 3000)}
    job.learn(X, 2 * X["load"] + rng.normal(size=3000))
    for load in (42, 60):
        first = reasons(job, {"noise": 0.9, "load": load})[0]
        value, usual = figures(first.text)
        assert (first.columns, value) == (("load",), load) and usual == pytest.approx(50, abs=3)
        assert first.strength == pytest.approx(2 * (load - usual), abs=2)


def test_the_planted_word_is_named():
    rng, job = np.random.default_rng(0), wych.Job(watch=False)
    words, y = np.char.add("word", rng.integers(300, size=(2000, 7)).astype(str)), rng.random(2000) < 0.3
    words[y, rng.integers(7, size=y.sum())] = "refund"
    job.learn({"note": [" ".join(row) for row in words]}, np.where(y, "complaint", "other"))
    prediction, (first, *_) = job.explain_one({"note": "word1 word2 refund word3 word4 word5 word6"})
    assert (prediction, first.text) == ("complaint", "`note` holds `refund`")


@pytest.fixture(scope="module")
def terminals():
    """Terminals are taken over for a while, and a fraud is also an amount far above the card's usual."""
    rng, n_rows = np.random.default_rng(0), 14_000
    terminal, card = rng.integers(100, size=n_rows), rng.integers(200, size=n_rows)
    is_large, is_taken = (
        rng.random(n_rows) < 0.05,
        rng.random((7, 100))[np.arange(n_rows) // 2000, terminal] < 0.15,
    )
    X = pa.table(
        {
            "when": np.datetime64("2024-01-01", "s") + 400 * np.arange(n_rows),
            "terminal": np.char.add("T", terminal.astype(str)),
            "card": np.char.add("C", card.astype(str)),
            "amount": rng.lognormal(3, 1.5, 200)[card]
            * rng.lognormal(0, 0.1, n_rows)
            * np.where(is_large, 8, 1),
        }
    )
    job, y = (
        wych.Job(watch=False, parameters={"keys": ["terminal", "card"]}),
        np.where(is_large | is_taken, "fraud", "ok"),
    )
    job.learn(X, y)
    return job, X.append_column("y", [y]).append_column("is_taken", [is_taken]).to_pandas()


def test_frauds_at_a_terminal_are_named_and_counted(terminals):
    job, frame = terminals
    for row in frame[frame.is_taken].tail(5).drop(columns=["y", "is_taken"]).to_dict("records"):
        row |= {"when": frame.when.max(), "amount": frame.amount[frame.card == row["card"]].median()}
        first = reasons(job, row)[0]
        found = re.fullmatch(
            r"about (\d+) of (\d+) labels at this `terminal` in the last (.*) were `fraud`, .* latest",
            first.text,
        )
        assert found and first.columns == ("terminal",), first
        days = {"week": 7, "30 days": 30}[found[3]]
        recent = frame.y[
            (frame.terminal == row["terminal"]) & (frame.when > row["when"] - np.timedelta64(days, "D"))
        ]
        assert [int(found[1]), int(found[2])] == pytest.approx(
            [(recent == "fraud").sum(), len(recent)], rel=0.35, abs=3
        )


def test_an_amount_is_named_against_the_usual_of_its_card(terminals):
    job, frame = terminals
    quiet = frame.tail(2000).groupby("terminal").y.agg(lambda y: (y == "ok").mean()).idxmax()
    for card in ("C1", "C2", "C3"):
        usual = frame.amount[frame.card == card].median()
        row = {"when": frame.when.max(), "terminal": quiet, "card": card, "amount": 8 * usual}
        text = reasons(job, row)[0].text
        assert re.fullmatch(r"`amount` is \S+, against a usual \S+ at this `card`", text)
        assert figures(text) == pytest.approx([8 * usual, usual], rel=0.25)


def test_the_time_since_a_key_was_seen_is_true_and_a_new_or_missing_key_is_called_so(terminals):
    job, frame = terminals
    queries, store = job.learner._queries, ensemble_of(job).store
    wording = Wording(store.layout, job.classes, store.history)

    def pace(card):
        values = job.columns.peek_one({"when": frame.when.max() + np.timedelta64(5, "D"), "card": card})
        return wording.history(2, "pace", values, queries.history(values[None])[0, 32:], 0)

    assert pace(frame.card.iloc[-1]) == "this `card` was last seen 5 days earlier"
    assert (pace("never seen"), pace(None)) == ("this `card` is new", "this `card` is missing")


def test_the_history_that_the_model_relies_on_is_named_in_words(terminals):
    learner = terminals[0].learner
    shares = learner.history_importances()
    assert {name.split(" in the last ")[0] for name in list(shares)[:2]} == {
        "labels at this `terminal`",
        "`amount` against the usual at this `card`",
    }
    assert sum(shares.values()) <= 1 == pytest.approx(learner.importances().sum())


def test_the_amount_that_a_keys_history_suggests_is_near_its_mean():
    (X, effects), job = cards(6000, 100), wych.Job(task="regression", watch=False)
    job.learn(X, y := 500 + 100 * effects)
    texts = [reason.text for reason in reasons(job, X.to_pylist()[y.argmax()])]
    (text,) = [text for text in texts if "amounts at this `card`" in text]
    assert figures(text) == pytest.approx([y.max()], rel=0.02)


def test_every_minute_of_the_day_is_written_as_it_is():
    wording = Wording((Feature("when.hour", "when"),), (), None)
    for minute in range(24 * 60):
        text = wording.cell(0, 0, np.array([minute * 60 / 3600]), np.zeros(1), None)
        assert text == f"`when` is at {minute // 60:02}:{minute % 60:02}"


def test_a_time_whose_year_has_not_come_round_is_never_called_missing():
    stream, job = wych.streams.card_transactions(), wych.Job()
    job.replay(stream.X, stream.y)
    said = job.predict(stream.X[-300:], explain=10).reasons
    assert sum(map(len, said)) > 300
    assert not [text for texts in said for text in texts if "missing" in text or "time of year" in text]
