import resource
import signal
import time
from pathlib import Path
from subprocess import DEVNULL

import pytest

import wych as library
from tests.cli.command import column, plain_records, process, read, refusal, summary, write, wych
from tests.estimators.public import plain_stream
from wych.persist.checkpoints import Checkpoints, list_checkpoints

QUICK = "run s.csv --target y --model no-change --checkpoint ck"


def swapped_from(row, n_rows):
    other = {"hi": "lo", "lo": "hi"}
    return [r | {"y": other[r["y"]]} if at >= row else r for at, r in enumerate(plain_records(n_rows))]


def outputs(prefix, suffix):
    names = f"{prefix}.{suffix}", f"{prefix}-metrics.{suffix}", f"{prefix}-events.jsonl"
    return names, "--predictions {} --metrics {} --events {} --probabilities --window 300".format(*names)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_resuming_equals_never_stopping(suffix):
    write("s.csv", swapped_from(1000, 2000))
    (whole, once), (parts, again) = outputs("whole", suffix), outputs("parts", suffix)
    expected = summary(f"run s.csv --target y --delay 50 {once}")
    for limit in (0, 3, 1020, 2000, 2000):
        resumed = summary(f"run s.csv --target y --delay 50 {again} --checkpoint ck --limit {limit}")
    assert resumed == expected
    assert [*map(read, parts)] == [*map(read, whole)]
    assert "drift" in column(whole[2], "kind")


@pytest.mark.parametrize(
    ("stop", "by"),
    [(signal.SIGKILL, ""), (signal.SIGINT, "--model oselm"), (signal.SIGKILL, "--by k --model no-change")],
)
def test_a_run_that_is_stopped_at_any_moment_resumes_exactly(stop, by):
    write("s.csv", [record | {"k": row % 300} for row, record in enumerate(swapped_from(5000, 40_000))])
    (whole, once), (parts, again) = outputs("whole", "parquet"), outputs("parts", "parquet")
    line = f"run s.csv --target y --delay 50 {by}"
    expected = summary(f"{line} {once} --threads 1")
    with process(
        f"{line} {again} --checkpoint ck --checkpoint-every 0 --threads 2", stdout=DEVNULL
    ) as running:
        while running.poll() is None and not list_checkpoints(Path("ck")):
            time.sleep(0.02)
        running.send_signal(stop)
    assert 0 < list_checkpoints(Path("ck"))[-1].rows < 40_000
    assert not Path(parts[0]).exists()
    assert summary(f"{line} {again} --checkpoint ck --threads 1") == expected
    assert [*map(read, parts)] == [*map(read, whole)]


def test_appended_rows_are_taken_up_but_never_an_unfinished_line():
    write("full.csv", plain_records(1500))
    wych("run full.csv --target y --model no-change --predictions whole.csv")
    text = Path("full.csv").read_bytes()
    for size in (len(text) // 3, len(text) - 4, len(text)):
        Path("s.csv").write_bytes(text[:size])
        assert summary(f"{QUICK} --predictions p.csv")["rows"] == text[:size].count(b"\n") - 1
    assert Path("p.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_what_cannot_resume_is_refused_and_destroys_nothing():
    def refused(extra=""):
        before = {path: path.read_bytes() for path in Path().rglob("*.*")}
        message = refusal(f"{QUICK} --predictions p.csv {extra}")
        assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
        return message

    write("s.csv", plain_records())
    wych(f"{QUICK} --predictions p.csv --limit 1500")
    assert "made with --delay '0', not '5'" in refused("--delay 5")
    for option in ("--decimal ,", "--delimiter ;", "--no-header", "--skip-lines 0", "--date-order dmy"):
        assert f"made without {option.split()[0]}." in refused(option)
    with Checkpoints(Path("ck")):
        assert "another process" in refused()
    checkpoint = list_checkpoints(Path("ck"))[-1].path
    for path, message in {
        "s.csv": "input has changed",
        "p.csv": "not as the checkpoint",
        checkpoint: "damaged",
    }.items():
        data = Path(path).read_bytes()
        for damaged in (data[: len(data) // 2], data[:900] + data[900:].replace(b"1", b"2", 1)):
            Path(path).write_bytes(damaged)
            assert message in refused()
        Path(path).write_bytes(data)
    Path("p.csv").unlink()
    assert "starts where this run resumed" in wych(f"{QUICK} --predictions p.csv")
    assert column("p.csv", "row")[0] == "1500"


def test_a_full_disk_stops_the_run_clearly():
    write("s.csv", plain_records())
    assert "No space left" in refusal(f"{QUICK} --predictions /dev/full")
    assert not list_checkpoints(Path("ck"))


def test_a_write_that_fails_half_way_leaves_whole_rows_and_can_be_resumed():
    write("s.csv", plain_records(5000))
    wych("run s.csv --target y --model no-change --predictions whole.csv")
    line, usual = (
        f"{QUICK} --predictions p.csv --checkpoint-every 0",
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("whole.csv").stat().st_size - 1000, usual[1]))
    try:
        assert "cannot write" in refusal(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert read("p.csv.partial") == read("whole.csv")[:1000]
    wych(line)
    assert read("p.csv") == read("whole.csv")


def test_rollback_undoes_bad_labels_without_replaying_them():
    line = "run s.csv --target y --model majority --checkpoint ck --predictions p.csv --metrics m.csv"
    records = [{"a": row % 7 / 7, "y": "bad" if 100 <= row < 1100 else "good"} for row in range(1110)]
    for n_rows in (100, 1100):
        write("s.csv", records[:n_rows])
        wych(line)
    assert "1,100 rows" in wych("rollback ck --list")
    assert "after 100 rows" in wych("rollback ck")
    write("s.csv", records)
    wych(f"{line} --save m.wych")
    assert column("p.csv")[1099:] == ["bad"] + ["good"] * 10
    assert library.load("m.wych").classes == ["good"]


def test_a_saved_model_goes_on_learning_or_only_predicts():
    records = plain_records(1200)
    for name, part in {"s.csv": records, "old.csv": records[:700], "new.csv": records[700:]}.items():
        write(name, part)
    wych("run s.csv --target y --predictions whole.csv")
    wych("run old.csv --target y --save m.wych")
    wych("predict new.csv --load m.wych --predictions scored.jsonl")
    assert column("scored.jsonl") == library.load("m.wych").predict(plain_stream(1200)[0][700:]).predictions
    assert "cannot change" in refusal("run new.csv --target y --load m.wych --model knn")
    assert (
        summary("run new.csv --target y --load m.wych --save m.wych --predictions rest.csv")["scored"] == 500
    )
    assert column("rest.csv", "confidence") == column("whole.csv", "confidence")[700:]
    Path("torn.csv").write_text("a,b\n0.1,0.9\n0.2,0.3,surplus\n0.9,0.1\n")
    assert "--bad-rows" in refusal("predict torn.csv --load m.wych --predictions p.csv")
    wych("predict torn.csv --load m.wych --predictions p.csv --bad-rows bad.csv")
    assert (column("p.csv"), column("bad.csv", "line")) == (["lo", "hi"], ["3"])
    write("other.csv", [{"p": 1, "q": 2}])
    assert "none of the model's columns" in refusal("predict other.csv --load m.wych --predictions -")


def test_events_after_loading_count_the_new_input_s_rows():
    records = swapped_from(3000, 4000)
    write("old.csv", records[:2000])
    write("new.csv", records[2000:])
    wych("run old.csv --target y --save m.wych")
    wych("run new.csv --target y --load m.wych --events e.jsonl")
    drift = next(event for event in read("e.jsonl") if event["kind"] == "drift")
    assert 950 < drift["onset"] < drift["row"] < 1200
    assert f"row {drift['onset']:,}" in drift["message"]


def test_an_estimator_s_classes_meet_their_spellings_in_a_text_file():
    rows, y = plain_stream(300)
    library.save(library.Classifier().partial_fit(rows, [int(label == "hi") for label in y]), "m.wych")
    write("s.csv", [x | {"y": int(label == "hi")} for x, label in zip(rows, y, strict=True)])
    figures = summary("run s.csv --target y --load m.wych")
    assert len(figures["classes"]) == 2
    assert figures["accuracy"] > 0.9


@pytest.mark.parametrize("name", ["OSELMClassifier", "ELMClassifier", "ELMRegressor"])
def test_the_command_scores_with_a_saved_estimator(name):
    rows, y = plain_stream(300, amounts="Regressor" in name)
    model = getattr(library, name)().fit(rows, y)
    library.save(model, "m.wych")
    write("s.csv", [{"extra": 1, "b": x["b"], "a": x["a"]} for x in rows])
    wych("predict s.csv --load m.wych --predictions p.parquet --probabilities")
    assert column("p.parquet") == pytest.approx(model.predict(rows).tolist())
