from pathlib import Path

import numpy as np
import pytest

import wych as library
from tests.cli.command import column, plain_records, read, refusal, summary, write, wych
from wych.job import cache, grouping
from wych.runtime import key_rows, workers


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
        own = [event for event in events if event["key"] == entry["key"]]
        assert [event["key_row"] for event in own] == column("e.jsonl", "row")
        for event, alone in zip(own, read("e.jsonl"), strict=True):
            assert event["row"] == rows[alone["row"]]
            if alone.get("onset") is not None:
                assert event["onset"] == rows[alone["onset"]]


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
    monkeypatch.setattr(cache, "MOST_AWAKE", 1)
    monkeypatch.setattr(grouping, "_ROWS_A_KEY", 300)
    for saving in ("", "--save m.wych"):
        assert summary(f"{line} packed.csv {saving}") == awake
        assert read("packed.csv") == read("awake.csv")
    assert sum(job.n_rows for job in library.load("m.wych").jobs.values()) == len(records)


def test_rounds_of_any_size_over_many_files_give_the_same_result(records, monkeypatch):
    Path("days").mkdir()
    for day in range(8):  # Each file has words of its own.
        rows = enumerate(records[500 * day : 500 * (day + 1)])
        write(f"days/{day}.csv", [record | {"till": f"till {day + row % 3}"} for row, record in rows])
    line, outcomes = "run days --target y --by site --threads 1 --predictions p.csv --events e.jsonl", []
    for rows_a_key in (1, 300, 10_000):
        monkeypatch.setattr(grouping, "_ROWS_A_KEY", rows_a_key)
        outcomes.append((summary(line), read("p.csv"), read("e.jsonl")))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_a_fault_within_a_round_names_its_own_file_and_line():
    days = [["2027-01-09"] * 3, ["2027-01-09", "2027-01-01", "2027-01-09"], ["2027-01-09"] * 3]
    for number, dates in enumerate(days):
        write(f"{number}.csv", [{"at": at, "a": 1.5, "site": "north", "y": "hi"} for at in dates])
    assert "1.csv, row 3" in refusal("run 0.csv 1.csv 2.csv --target y --by site --time at --threads 1")


def test_too_many_keys_are_refused_before_any_job_is_made(records, monkeypatch):
    monkeypatch.setattr(workers, "MAX_KEYS", 3000)
    monkeypatch.setattr(workers.Worker, "process", None)
    assert "more than 3,000 keys" in refusal("run s.csv --target y --by a --threads 1")


def test_a_keys_rows_are_placed_exactly_while_new_and_closely_later():
    input_rows = np.cumsum(np.random.default_rng(0).integers(1, 20, 200_000))
    landmarks = key_rows.NO_ROWS
    for start in range(0, 200_000, 777):
        landmarks = key_rows.extended(landmarks, 50 + start, input_rows[start : start + 777])
    np.testing.assert_array_equal(landmarks, key_rows.extended(key_rows.NO_ROWS, 50, input_rows))
    assert landmarks.shape[1] < 7000
    assert key_rows.input_row(landmarks, 49) == -1
    assert key_rows.input_row(landmarks, 50 + 196_001) == input_rows[196_001]
    assert key_rows.input_row(landmarks, 50 + 100_001) == pytest.approx(input_rows[100_001], abs=500)
