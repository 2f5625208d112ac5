from pathlib import Path

import numpy as np
import pytest

import wych as library
from tests.cli.command import column, plain_records, read, refusal, summary, write, wych
from wych.job import shelf
from wych.runtime import workers


@pytest.fixture
def records(_in_an_empty_folder):
    keys = np.random.default_rng(0).choice(["north", "south", "7", ""], 4000, p=[0.6, 0.3, 0.09, 0.01])
    records = [record | {"site": str(key)} for record, key in zip(plain_records(4000), keys, strict=True)]
    for record in records[2500:]:
        record["y"] = {"hi": "lo", "lo": "hi"}[record["y"]]
    write("s.csv", records)
    return records


@pytest.mark.parametrize("threads", [1, 2])
def test_each_key_equals_a_separate_run_in_input_order(records, threads):
    line = "--target y --delay 3 --label-fraction 0.9 --predictions p.jsonl --events e.jsonl"
    whole = summary(f"run s.csv {line} --by site --threads {threads} --metrics m.csv")
    predictions, events = read("p.jsonl"), read("e.jsonl")
    assert [(row["row"], row["site"] or "") for row in predictions] == list(
        enumerate(r["site"] for r in records)
    )
    assert column("m.csv", "key") == [entry["key"] for entry in whole["keys"]] == ["", "7", "north", "south"]
    assert whole["accuracy"] == pytest.approx(
        sum(k["accuracy"] * k["scored"] for k in whole["keys"]) / whole["scored"]
    )
    assert events
    for entry in whole["keys"]:
        rows = [row for row, record in enumerate(records) if record["site"] == entry["key"]]
        write("one.csv", [{name: records[row][name] for name in "aby"} for row in rows])
        assert summary(f"run one.csv {line}")["accuracy"] == entry["accuracy"]
        assert column("p.jsonl", "confidence") == [predictions[row]["confidence"] for row in rows]
        assert [rows[row] for row in column("e.jsonl", "row")] == [
            e["row"] for e in events if e["key"] == entry["key"]
        ]


def test_saved_keys_predict_and_go_on_learning(records):
    wych("run s.csv --target y --model no-change --by site --threads 1 --save m.wych --report r.html")
    assert "s.csv" in Path("r.html").read_text()
    write("new.csv", [{"a": 0.5, "b": 0.5, "site": site, "y": "hi"} for site in ("south", "west")])
    last = next(record["y"] for record in reversed(records) if record["site"] == "south")
    wych("predict new.csv --load m.wych --predictions p.jsonl")
    assert column("p.jsonl") == [last, None]
    assert summary("run new.csv --target y --by site --threads 1 --load m.wych --save m.wych")["scored"] == 1
    assert sorted(library.load("m.wych").jobs) == ["", "7", "north", "south", "west"]
    assert "saved with --by" in refusal("run new.csv --target y --load m.wych")


def test_keys_that_are_packed_between_batches_give_the_same_result(records, monkeypatch):
    line = "run s.csv --target y --by site --threads 1 --delay 3 --predictions"
    awake = summary(f"{line} awake.csv")
    monkeypatch.setattr(shelf, "MOST_AWAKE", 1)
    assert summary(f"{line} packed.csv") == awake
    assert read("packed.csv") == read("awake.csv")


def test_too_many_keys_are_refused(records, monkeypatch):
    monkeypatch.setattr(workers, "MAX_KEYS", 100)
    assert "more than 100 keys" in refusal("run s.csv --target y --by a --threads 1 --model majority")
