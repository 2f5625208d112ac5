import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wych as library
from tests.cli.command import column, plain_records, read, refusal, summary, write, wych
from tests.estimators.public import loop, plain_stream
from wych import load
from wych.runtime import reference

QUICK = "run s.csv --target y --model no-change"


@pytest.fixture(autouse=True)
def _stream(_in_an_empty_folder):
    write("s.csv", plain_records())


@pytest.mark.parametrize("amounts", [False, True])
def test_the_command_evaluate_and_a_loop_agree_at_any_thread_count(amounts):
    write("s.csv", plain_records(amounts=amounts))
    kind, stream = library.Regressor if amounts else library.Classifier, plain_stream(amounts=amounts)
    figures = summary("run s.csv --target y --seed 3 --predictions one.jsonl")
    assert figures == summary("run s.csv --target y --seed 3 --threads 2 --predictions two.jsonl")
    assert figures["task"] == ("regression" if amounts else "classification")
    assert read("one.jsonl") == read("two.jsonl")
    assert column("one.jsonl") == library.evaluate(kind(random_state=3), *stream).predictions
    assert column("one.jsonl") == loop(kind(random_state=3), *stream)
    assert list(read("one.jsonl")[0]) == ["row", "prediction"] + (
        ["lower", "upper"] if amounts else ["confidence", "novelty", "novel", "group"]
    )


def test_the_demo_beats_its_baselines_and_can_be_written():
    figures = summary("demo --rows 6000")
    assert figures["accuracy"] > max(baseline["accuracy"] for baseline in figures["baselines"].values())
    assert "transactions" in Path("wych-report.html").read_text()
    wych("demo --rows 6000 --write demo.csv")
    assert summary("run demo.csv --target status --delay 200")["accuracy"] == figures["accuracy"]


@pytest.mark.parametrize("name", ["p.csv", "p.jsonl", "p.parquet"])
def test_predictions_have_a_row_for_each_input_row(name):
    labels = ["+1", "", "-1", *["+1"] * 1500, "late", "late"]
    write("s.csv", [{"a": np.sin(row), "row": f"00{row}", "y": label} for row, label in enumerate(labels)])
    figures = summary(f"{QUICK} --predictions {name} --probabilities --keep row")
    rows = read(name)
    assert (figures["rows"], figures["scored"], figures["unanswered"]) == (1505, 1503, 1)
    assert [int(row["row"]) for row in rows] == list(range(1505))
    assert [row["prediction"] or None for row in rows[:5]] == [None, "+1", "+1", "-1", "+1"]
    assert rows[7]["input_row"] == "007"
    assert [float(row.get("probability_late", 0)) for row in (rows[5], rows[-1])] == [0, 1]
    assert sorted(path.name for path in Path().iterdir()) == [name, "s.csv"]


@pytest.mark.parametrize("name", ["p.csv", "p.jsonl", "p.parquet"])
def test_columns_of_any_type_can_be_kept_or_be_keys(name):
    cells = {"when": [datetime(2027, 1, 2, 3)] * 4, "list": [[1, 2]] * 4, "price": [Decimal("1.50")] * 4}
    site = pa.array(["x", "=y", None, "x"]).dictionary_encode()
    pq.write_table(pa.table(cells | {"site": site, "y": [True, False] * 2}), "s.parquet")
    kept = "--keep when,list,price --by site --threads 1"
    wych(f"run s.parquet --target y --model majority {kept} --predictions {name}")
    last = {key: str(cell).replace(" ", "") for key, cell in read(name)[-1].items()}
    assert last["when"].startswith("2027-01-0203:00:00")
    assert [last["list"], last["price"], last["site"], last["prediction"].lower()] == [
        "[1,2]",
        "1.50",
        "x",
        "true",
    ]


def test_every_window_is_reported_even_without_positives():
    write("s.csv", [{"a": np.sin(row), "y": int(row >= 1000 and row % 100 == 50)} for row in range(2050)])
    for name in ("m.jsonl", "m.csv", "m.parquet"):
        figures = summary(f"run s.csv --target y --model majority --metrics {name} --window 100")
        assert [int(size) for size in column(name, "rows")] == [100] * 20 + [50]
    windows = read("m.parquet")
    assert [windows[0][name] for name in ("accuracy", "kappa", "roc_auc", "recall_1")] == [
        1,
        None,
        None,
        None,
    ]
    assert [windows[15][name] for name in ("row", "accuracy", "recall_1", "precision_1")] == [
        1500,
        0.99,
        0,
        None,
    ]
    assert figures["positive"] == "1"
    assert "rare class" in wych("run s.csv --target y --model majority")


def test_limit_label_fraction_and_parameters():
    assert summary(f"{QUICK} --limit 1234 --predictions p.csv")["rows"] == len(read("p.csv")) == 1234
    assert summary(f"{QUICK} --limit 0 --predictions p.parquet")["rows"] == len(read("p.parquet")) == 0
    first = int(np.argmax(np.random.default_rng(5).random(2000) < 0.01))
    assert summary(f"{QUICK} --label-fraction 0.01 --seed 5")["unanswered"] == first + 1
    wych("run s.csv --target y --model oselm --set n_hidden=7 --save m.wych")
    assert library.load("m.wych").settings.parameters == {"n_hidden": 7}


def test_weights_steer_learning_and_are_no_feature():
    write(
        "s.csv", [{"a": np.sin(row), "w": 200 if row == 3 else 1, "y": "ab"[row == 3]} for row in range(100)]
    )
    wych("run s.csv --target y --model majority --weight w --predictions p.csv --save m.wych")
    assert column("p.csv")[4:] == ["b"] * 96
    assert [feature.name for feature in library.load("m.wych").columns.layout] == ["a"]


def test_the_summary_tells_what_was_done_to_the_data():
    records = [
        record | {"n": row, "one": 1, "twin": record["y"]} for row, record in enumerate(plain_records())
    ]
    records[1500] |= {"a": "oops", "y": records[1500]["y"].upper()}
    write("s.csv", records)
    text = wych(QUICK)
    for told in (
        "'n' (an identifier)",
        "'one' (constant)",
        "'oops', in row 1,500",
        "--exact-labels",
        "'twin' alone",
    ):
        assert told in text
    assert len(summary(f"{QUICK} --exact-labels")["classes"]) == 3
    assert "No row has the --positive class 'high'" in wych(f"{QUICK} --positive high")


def test_users_text_stays_text():
    texts = ["=1+1", "@SUM(A1)", "-2+3", " =cmd", 'say "hi", twice\nover', "\x1b[2Jgone", "-1", "+", "-1.5e3"]
    write(
        "s.jsonl", [{"=name": text, "a": 1.5, "y": text} for text in texts] + [{"a": 2.5, "y": "usual"}] * 500
    )
    text = wych("run s.jsonl --target y --model no-change --keep =name --predictions p.csv")
    expected = [f"'{text}" for text in texts[:4]] + texts[4:]
    assert column("p.csv", "'=name")[:9] == column("p.csv")[1:10] == expected
    assert "\x1b" not in text
    assert "gone" in text


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_a_failed_run_keeps_the_earlier_output_and_leaves_a_partial_one(name):
    records = [record | {"w": "heavy" if row == 1500 else 1} for row, record in enumerate(plain_records())]
    write("s.csv", records)
    Path(name).write_text("earlier")
    assert "s.csv, row 1502, column 'w'" in refusal(f"{QUICK} --weight w --predictions {name}")
    assert Path(name).read_text() == "earlier"
    assert len(read(f"{name}.partial")) == 1500
    with Path("s.csv").open("a") as file:
        file.write("1,2,hi,1,surplus\n")
    assert summary(f"{QUICK} --weight w --predictions {name} --bad-rows bad.csv")["bad_rows"] == 2
    assert (len(read(name)), column("bad.csv", "line")) == (1999, ["1502", "2002"])
    assert not Path(f"{name}.partial").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run nothing.csv --target y", "does not exist"),
        ("run empty.csv --target y", "empty.csv"),
        ("run s.csv --target yy", "Did you mean 'y'"),
        ("run --target y", "name a file"),
        ("run s.csv --target y --keys a+card", "no column 'card'"),
        ("run s.csv --target y --keys a --id a", "--keys and --id"),
        ("run s.csv --target y --baseline theirs", "no column 'theirs'"),
        ("run s.csv --target y --baseline y", "--baseline and --target both name 'y'"),
        ("run s.csv --target y --alerts 1% --alert-value a --weight a", "--alert-value and --weight"),
        ("run s.csv --target a --quantiles low", "--quantiles takes levels"),
        (f"{QUICK} --predictions s.csv", "also an input"),
        (f"{QUICK} --predictions link.csv", "also an input"),
        (f"{QUICK} --save ./s.csv", "also an input"),
        (f"{QUICK} --report s.csv", "also an input"),
        (f"{QUICK} --save -", "not a plain file"),
        (f"{QUICK} --predictions o.csv --metrics o.csv", "also the output of --predictions"),
        (f"{QUICK} --predictions nowhere/p.csv", "does not exist"),
        (f"{QUICK} --predictions p.txt", "End its name in .csv"),
        (f"{QUICK} --probabilities", "Add --predictions"),
        (f"{QUICK} --delay 3d", "Add --time"),
        (f"{QUICK} --delay -1", "the delay must be"),
        (f"{QUICK} --labels s.csv", "Add --id"),
        (f"{QUICK} --weight y", "both name 'y'"),
        (f"{QUICK} --set depth=3", "no parameter 'depth'"),
        (f"{QUICK} --set depth", "key=value"),
        (f"{QUICK} --load s.csv", "not saved by wych"),
        (f"{QUICK} --seed many", "--seed"),
        ("run s.csv --target a --model knn", "does not do regression"),
    ],
)
def test_a_mistake_gets_one_clear_line_and_destroys_nothing(line, message):
    Path("empty.csv").touch()
    Path("link.csv").symlink_to("s.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in refusal(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_options_for_decisions_reach_the_job_and_are_saved():
    write("s.csv", [r | {"y": int(r["a"] > 0.9), "theirs": r["a"]} for r in plain_records(1000)])
    options = "--alerts 5% --alert-value b --ask 0.5 --baseline theirs --classes 0,1"
    wych(f"run s.csv --target y {options} --save m.wych")
    figures = summary("run s.csv --load m.wych --predictions p.parquet")
    assert (
        figures["alerts"]["rows"] == sum(column("p.parquet", "alert")) > 0 < sum(column("p.parquet", "ask"))
    )
    assert figures["baselines"]["theirs"]["roc_auc"] > 0.99 and "theirs" not in str(figures["notes"])
    wych("run s.csv --target y --quantiles 0.1,0.9 --predictions q.parquet")
    assert read("q.parquet")[-1]["quantile_0.1"] <= read("q.parquet")[-1]["quantile_0.9"]


def test_keys_and_reasons():
    records = [r | {"card": f"{n % 50:03}"} for n, r in enumerate(plain_records(600))]
    write("s.csv", records)
    line = "run s.csv --target y --keys card --explain 2 --predictions p.csv --checkpoint ck"
    for limit in (300, 600):
        wych(f"{line} --limit {limit} --save m.wych")
    job = load("m.wych")
    assert [key.columns for key in job.learner.keys()] == [("card",)]  # noqa: SIM118
    assert {len(name) for name in job.columns.describe()[-1]["categories"].values()} == {3}
    given = column("p.csv", "reasons")[-100:]
    assert max(len(reasons.split("; ")) for reasons in given) == 2
    assert "`a`" in given[-1] or "`b`" in given[-1]
    wych("predict s.csv --load m.wych --explain 1 --predictions q.jsonl")
    assert {len(reasons) for reasons in column("q.jsonl", "reasons")} <= {0, 1} > {0}


def test_the_aim_implies_amounts():
    write("s.csv", [{"a": r["a"], "y": 9 * (r["b"] > 0.7)} for r in plain_records(1500)])
    for aim, expected in ("mean", 2.7), ("median", 0):
        wych(f"run s.csv --target y --aim {aim} --predictions p.parquet")
        assert sum(column("p.parquet")[500:]) / 1000 == pytest.approx(expected, abs=0.7)


def test_a_reference_shows_a_difference_that_was_there_from_the_start(monkeypatch):
    monkeypatch.setattr(reference, "_MOST_CELLS", 30_000)
    write("train.csv", plain_records(30_000, seed=1))
    write("s.csv", [{"a": r["a"] + 1, "b": r["b"]} for r in plain_records(1500)])
    for limit in (1000, 1500):
        wych(f"run s.csv --reference train.csv --events e.jsonl --checkpoint ck --limit {limit}")
    assert [(event["source"], event["columns"]) for event in read("e.jsonl")] == [("reference", ["a"])]
    write("other.csv", [{"c": 1}] * 50)
    assert "none of the stream's columns" in refusal("run s.csv --reference other.csv")


def test_without_a_target_the_columns_are_watched():
    write("s.csv", [r | {"a": r["a"] + 5 * (n >= 1500)} for n, r in enumerate(plain_records(3000))])
    for limit in (1000, 3000):
        figures = summary(f"run s.csv --events e.jsonl --report r.html --checkpoint ck --limit {limit}")
    assert (figures["rows"], figures["target"], figures["task"]) == (3000, None, None)
    assert read("e.jsonl")[0]["columns"] == ["a"]
    assert "name the column to predict with --target" in refusal("run s.csv --delay 5")


@pytest.mark.parametrize(
    ("line", "unneeded"), [("--help", "numpy"), ("run --help", "numpy"), (QUICK, "sklearn")]
)
def test_start_up_loads_only_what_it_needs(line, unneeded):
    check = (
        f"import sys, wych.cli; sys.exit(wych.cli.main() or any({ {unneeded, 'pandas'} } & {{*sys.modules}}))"
    )
    subprocess.run([sys.executable, "-c", check, *line.split()], check=True, capture_output=True)


def test_a_cold_start_says_so_and_is_not_timed(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    code = """
import wych.kernels.hashing as hashing
from wych.runtime.compiling import Stopwatch, announcing_compiles, seconds_compiling
with announcing_compiles():
    stopwatch = Stopwatch()
    hashing.mix(1, 2)
assert stopwatch.seconds < seconds_compiling()
"""
    said = [
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stderr for _ in range(2)
    ]
    assert [text.count(b"compiling") for text in said] == [1, 0]


def test_a_loaded_models_id_is_no_new_feature():
    write("ids.csv", [record | {"tx": f"t{row}"} for row, record in enumerate(plain_records())])
    wych("run ids.csv --target y --id tx --save m.wych")
    wych("run ids.csv --load m.wych --save n.wych")
    assert load("n.wych").columns.layout == load("m.wych").columns.layout


def test_predict_gives_an_amount_its_interval():
    write("s.csv", plain_records(amounts=True))
    wych("run s.csv --target y --save m.wych")
    wych("predict s.csv --load m.wych --predictions p.jsonl")
    held = [
        row["lower"] <= record["y"] <= row["upper"]
        for row, record in zip(read("p.jsonl"), plain_records(amounts=True), strict=True)
    ]
    assert np.mean(held) > 0.8
