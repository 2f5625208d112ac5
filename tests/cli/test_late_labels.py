import json
import signal
from datetime import datetime, timedelta
from subprocess import PIPE

import numpy as np

from tests.cli.command import column, plain_records, process, read, refusal, summary, write, wych

QUICK = "--target y --model no-change --id id"


def at(hours):
    return f"{datetime(2027, 1, 1) + timedelta(hours=hours):%Y-%m-%d %H:%M}"


def rows_and_labels(n_rows=1500):
    records = [
        {"id": f"{row:05}", "when": at(row)} | record for row, record in enumerate(plain_records(n_rows))
    ]
    write("all.csv", records)
    write("rows.csv", [{name: cell for name, cell in record.items() if name != "y"} for record in records])
    return records


def test_a_labels_file_equals_the_same_labels_in_the_rows():
    labels = [{"id": record["id"], "y": record["y"]} for record in rows_and_labels()]
    extra = [labels[0], {"id": "00001", "y": "changed"}, {"id": "1", "y": "hi"}]
    write("labels.csv", [*labels[::-1], *extra])
    wych(f"run all.csv {QUICK} --delay 7 --predictions own.csv")
    counts = summary(f"run rows.csv {QUICK} --labels labels.csv --delay 7 --predictions joined.csv")["labels"]
    assert counts.items() >= {"joined": 1500, "duplicate": 1, "corrected": 1, "unknown": 1}.items()
    assert read("joined.csv") == read("own.csv")
    assert column("own.csv", "id")[:2] == ["00000", "00001"]


def test_labels_come_at_their_own_times_in_whatever_order_the_file_has():
    records = rows_and_labels()
    labels = [
        {"id": record["id"], "when": at(row + 24), "y": record["y"]} for row, record in enumerate(records)
    ]
    write("labels.csv", np.random.default_rng(0).permutation(labels).tolist())
    by_rows = summary(f"run all.csv {QUICK} --delay 24 --predictions rows.jsonl")
    by_time = summary(f"run all.csv {QUICK} --time when --delay 1d --predictions time.jsonl")
    by_file = summary(f"run all.csv {QUICK} --time when --labels labels.csv --predictions file.jsonl")
    assert read("rows.jsonl") == read("time.jsonl") == read("file.jsonl")
    assert by_rows["accuracy"] == by_time["accuracy"] == by_file["accuracy"]
    assert by_file["labels"]["joined"] == 1500


def test_no_complaint_means_the_default_label():
    records = rows_and_labels(200)
    write(
        "complaints.csv", [{"id": records[row]["id"], "when": at(row + 5), "y": "fraud"} for row in (10, 50)]
    )
    line = f"run rows.csv {QUICK} --time when --labels complaints.csv --label-timeout 2d --default-label ok"
    assert summary(line)["labels"].items() >= {"joined": 2, "defaulted": 149, "waiting_rows": 49}.items()


def test_a_default_label_takes_the_type_of_the_others():
    records = rows_and_labels(200)
    write("complaints.jsonl", [{"id": records[0]["id"], "when": at(5), "y": 1}])
    timeout = "--label-timeout 2d --default-label 0"
    wych(f"run rows.csv {QUICK} --time when --labels complaints.jsonl {timeout} --predictions p.jsonl")
    assert set(column("p.jsonl")) == {None, 0, 1}


def test_rows_far_out_of_time_order_are_refused():
    records = rows_and_labels(200)
    records[100]["when"] = at(90_000)
    write("all.csv", records)
    assert "all.csv, row 103: its time is" in refusal(f"run all.csv {QUICK} --time when --delay 1d")


def test_labels_appended_for_earlier_rows_are_learned_on_resuming():
    labels = [{"id": record["id"], "y": record["y"]} for record in rows_and_labels(200)]
    line = f"run rows.csv {QUICK} --labels labels.csv --checkpoint ck"
    for known in (50, 120, 120):
        write("labels.csv", labels[:known])
        assert summary(line)["labels"].items() >= {"joined": known, "waiting_rows": 200 - known}.items()
    write("labels.csv", labels[1:])
    assert "changed since the checkpoint" in refusal(line)


def test_a_pipe_answers_each_row_as_it_comes_and_takes_labels_by_id():
    line = f"run - {QUICK} --predictions - --checkpoint ck --json"
    with process(line, stdin=PIPE, stdout=PIPE, stderr=PIPE) as pipe:

        def ask(*records):
            print(*map(json.dumps, records), sep="\n", file=pipe.stdin, flush=True)
            return json.loads(pipe.stdout.readline())

        assert ask({"id": 1, "a": 0.5}).items() >= {"row": 0, "id": 1, "prediction": None}.items()
        assert (
            ask({"id": 1, "y": "hi"}, {"id": 2, "a": 0.7}).items() >= {"row": 1, "prediction": "hi"}.items()
        )
        pipe.send_signal(signal.SIGTERM)
        assert pipe.wait() == 128 + signal.SIGTERM
        assert json.loads(pipe.stderr.read().splitlines()[-1])["rows"] == 2
    with process(line, stdin=PIPE, stdout=PIPE, stderr=PIPE) as pipe:
        answer = json.loads(pipe.communicate('{"id": 2, "y": "lo"}\n{"id": 3, "a": 0.1}\n')[0])
    assert answer.items() >= {"row": 2, "id": 3, "prediction": "lo"}.items()


def test_a_closed_output_pipe_ends_the_run_quietly():
    rows_and_labels(5000)
    with process(f"run all.csv {QUICK} --predictions -", stdout=PIPE, stderr=PIPE) as pipe:
        pipe.stdout.readline()
        pipe.stdout.close()
        assert pipe.wait() == 0
        assert not [line for line in pipe.stderr if "compiling" not in line]
