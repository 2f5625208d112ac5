from pathlib import Path

from tests.cli.command import plain_records, write, wych
from tests.report.results import words


def report(options, section):
    wych(f"run rows.csv --report report.html {options}")
    return words(Path("report.html").read_text(encoding="utf-8"), section)


def test_keys_are_judged_one_by_one_and_their_incidents_are_named():
    records = plain_records(6000)
    for n, record in enumerate(records):
        record["shop"] = "small" if n % 200 == 0 else "large"
        record["c"] = record["a"] + 9 * (n > 3000)
    write("rows.csv", records)
    keys = report("--target y --by shop --threads 1", "keys")
    assert "Of 2 keys, it beats the simple rules on 1," in keys and "For 1 it is too early" in keys
    changes = words(Path("report.html").read_text(encoding="utf-8"), "changes")
    assert "c is" in changes and "Drift for large" in changes


def test_missing_shares_are_of_all_the_rows_that_a_loaded_model_has_seen():
    write("rows.csv", [x | {"b": ""} if n % 4 == 1 else x for n, x in enumerate(plain_records(400))])
    assert "b number 25.0%" in report("--target y --save model.wych", "data")
    assert "b number 25.0%" in report("--target y --load model.wych", "data")


def test_the_verdict_warns_of_a_column_that_gives_the_target_away():
    write("rows.csv", [x | {"refund": x["y"] == "hi"} for x in plain_records(400)])
    assert "Take care: 'refund' alone gives the target away" in report("--target y", "verdict")
