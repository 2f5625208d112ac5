"""Files and commands as people have them, which a careless reading would get wrong in silence."""

import bz2
import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import xlsxwriter

from tests.cli.command import column, plain_records, read, refusal, summary, write, wych
from tests.read.reading import days
from tests.read.reading import read as read_source
from wych.persist.saving import FORMAT
from wych.read.source import Source

START = datetime(2027, 1, 1)


def put(name, text):
    Path(name).write_text(text, "utf-8")
    return Path(name)


def timed(n_rows=200):
    records = enumerate(plain_records(n_rows))
    return [{"id": at, "t": START + timedelta(hours=at)} | record for at, record in records]


def test_stray_quotes_in_tsv_are_text_and_true_ones_still_span_lines():
    texts = ['"Hello', "a", 'a 5" pipe', '"Hm, he said', "b", '"two\nlines"', '"last']
    put("t.tsv", "n\tt\ty\n" + "".join(f"{at}\t{text}\thi\n" for at, text in enumerate(texts)))
    wych("run t.tsv --target y --keep t --predictions p.jsonl")
    assert column("p.jsonl", "t") == [*texts[:5], "two\nlines", '"last']


def test_rows_between_two_stray_quotes_are_never_swallowed():
    texts = ["a", "b", '"Hello', "a", "b", '"Hm', "a", "b"]
    path = put("t.csv", "n,t,y\n" + "".join(f"{at},{text},hi\n" for at, text in enumerate(texts * 9)))
    assert "row 4: a quote is never closed" in refusal("run t.csv --target y")
    found = read_source(path, skip_bad=True)
    assert (len(found.rows), len(found.bad)) == (6 * 9, 2 * 9)


@pytest.mark.parametrize("again", ["\ufeffa,b,y", '"a","b","y"', "a, b, y"])
def test_files_joined_with_cat_lose_their_repeated_headers(again):
    assert read_source(put("t.csv", f"a,b,y\n1,2,hi\n3,4,lo\n{again}\n5,6,hi\n")).labels == ["hi", "lo", "hi"]


def test_a_repeated_header_in_another_order_is_refused():
    put("t.csv", "a,b,y\n1,2,hi\n3,4,lo\nb,a,y\n5,6,hi\n")
    assert "row 4: the header comes again" in refusal("run t.csv --target y")


@pytest.mark.parametrize("form", ["%d.%m.%y", "%d.%m.%y %H:%M", "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%SZ"])
def test_more_spellings_of_dates(form):
    dates = [START + timedelta(days=at) for at in range(40)]
    path = put("t.csv", "d;at;y\n" + "".join(f"{date:{form}};10.{date:%d}.00;hi\n" for date in dates))
    assert days(path) == [f"{date:%Y-%m-%d}" for date in dates]
    assert next(Source([path], target="y").batches()).table.cells("at")[0] == "10.01.00"


def test_decimal_commas_that_first_come_after_the_prefix_are_numbers():
    path = put("t.csv", "a;b;y\n" + "1;;hi\n" * 1100 + "2;0,5;lo\n")
    assert list(Source([path], target="y").batches())[-1].table.cells("b")[-1] == 0.5


def test_json_keys_that_keep_coming_stay_in_small_blocks_or_are_refused_early():
    def batches(n_rows):
        write("w.jsonl", [{"y": "hi"} | {f"k{at}": 1} if at > 999 else {"y": "lo"} for at in range(n_rows)])
        return Source(["w.jsonl"], target="y").batches()

    sizes = [batch.table.numbers.shape for batch in batches(3200)]
    assert sum(n_rows for n_rows, _ in sizes) == 3200
    assert max(n_rows * n_columns for n_rows, n_columns in sizes) < 2**22
    next(too_wide := batches(22_000))
    with pytest.raises(ValueError, match="limit is 20,000"):
        next(too_wide)


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_times_may_count_any_usual_unit_since_1970(per_second):
    write("t.csv", [row | {"t": int(row["t"].timestamp()) * per_second} for row in timed()])
    assert summary("run t.csv --target y --time t --delay '2 days'")["unanswered"] == 49


def test_a_duration_that_could_be_minutes_or_months_is_refused():
    assert "15min" in refusal("run t.csv --target y --time t --delay 3m")


def test_labels_keep_their_times_under_another_name_and_their_ids_as_pandas_writes_them():
    rows = timed()
    labels = [{"id": float(row["id"]), "known": row["t"] + timedelta(1), "y": row.pop("y")} for row in rows]
    write("rows.csv", rows), write("labels.csv", labels)
    figures = summary(line := "run rows.csv --target y --id id --time t --labels labels.csv")
    assert (figures["unanswered"], figures["labels"]["joined"]) == (25, 200)
    write("labels.csv", [label | {"ordered": START} for label in labels])
    assert "'known', 'ordered' all hold times" in refusal(line)


def test_a_growing_labels_file_may_be_empty_or_end_in_half_a_label():
    write("rows.csv", [{"id": at, "a": at % 3} for at in range(9)])
    line = "run rows.csv --target y --id id --labels labels.csv --checkpoint ck"
    for text, joined in ("id,y\n", 0), ("id,y\n0,ok\n1,fra", 1), ("id,y\n0,ok\n1,fraud\n", 2):
        put("labels.csv", text)
        assert summary(line)["labels"]["joined"] == joined


def test_a_loaded_model_keeps_its_target_and_key():
    write("s.csv", [row | {"k": row["id"] % 2} for row in timed(60)])
    wych("run s.csv --target y --by k --threads 1 --save m.wych")
    assert summary("run s.csv --by k --threads 1 --load m.wych")["target"] == "y"
    assert "--target 'y', not 'a'" in refusal("run s.csv --target a --by k --load m.wych")
    assert "--by 'k', not 'id'" in refusal("run s.csv --by id --load m.wych")


def test_no_event_lies_before_the_input():
    write("s.csv", rows := plain_records(300)), write("new.csv", [row | {"c": row["a"]} for row in rows])
    wych("run s.csv --target y --save m.wych"), wych("run new.csv --load m.wych --events e.jsonl")
    assert read("e.jsonl")
    assert "row -" not in json.dumps(read("e.jsonl"))


def test_columns_without_names_cannot_slip_when_the_target_is_left_out():
    for name, start in ("s.csv", "{y},"), ("without.csv", ""), ("blank.csv", ","):
        put(name, "".join((start + "{a},{b}\n").format(**row) for row in plain_records(60)))
    wych("run s.csv --target 0 --save m.wych")
    assert "may have moved" in refusal("predict without.csv --load m.wych --predictions p.csv")
    wych("predict blank.csv --load m.wych --predictions p.csv")
    wych("predict s.csv --load m.wych --predictions q.csv")
    assert read("p.csv") == read("q.csv")


def test_a_folder_s_blank_files_are_passed_over_and_outputs_stay_out_of_it():
    Path("days").mkdir()
    write("days/1.csv", plain_records(20)), put("days/2.csv", "\ufeff\r\n")
    for output in ("--predictions days/p.csv", "--checkpoint days/ck"):
        assert "in the input folder" in refusal(f"run days --target y {output}")
    for _ in range(2):
        assert summary("run days --target y --checkpoint days/_ck")["rows"] == 20


def test_the_cure_for_a_contradicted_task_works_on_a_checkpoint():
    put("s.csv", "a,y\n1,2\n2,3\n")
    wych(line := "run s.csv --target y --checkpoint ck")
    put("s.csv", "a,y\n1,2\n2,3\n3,2.5\n")
    assert "--task classification" in refusal(line)
    assert "new checkpoint folder" in refusal(f"{line} --task regression")
    assert summary(f"{line} --task classification")["rows"] == 3


def test_a_role_given_to_the_target_settles_the_task():
    write("s.csv", [{"a": at % 7, "few": at % 3, "codes": at % 60} for at in range(120)])
    assert summary("run s.csv --target few --numeric few")["task"] == "regression"
    assert summary("run s.csv --target codes --categorical codes")["task"] == "classification"


def test_weights_do_not_give_the_target_away_and_notes_keep_a_file_s_name():
    write("s.csv", [row | {"w": 1 + (row["y"] == "hi")} for row in plain_records(300)])
    assert "'w' alone" in wych("run s.csv --target y")
    assert "'w' alone" not in wych("run s.csv --target y --weight w")
    put("bare.csv", "1,hi\n2,lo\n")
    assert "\nbare.csv: found no header" in wych("run bare.csv --target -1")


@pytest.mark.parametrize("line", ["run s.csv --load m.wych --save m.wych", "run s.csv --checkpoint ck"])
def test_a_model_of_a_newer_format_is_never_overwritten(line, monkeypatch):
    write("s.csv", plain_records(20))
    with monkeypatch.context() as later:
        later.setattr("wych.persist.saving.FORMAT", FORMAT + 1)
        wych("run s.csv --target y --save m.wych --checkpoint ck")
    saved = {path: path.read_bytes() for path in Path().rglob("*.wych")}
    assert "Upgrade wych" in refusal(f"{line} --target y")
    assert saved == {path: path.read_bytes() for path in Path().rglob("*.wych")}


def test_codes_that_end_in_letters_are_no_numbers_with_a_unit():
    rows = "".join(f"{seat},{at} kg,hi\n" for at, seat in enumerate(["1A", "2A", "2B", "3A"] * 9))
    table = next(Source([put("t.csv", f"seat,load,y\n{rows}")], target="y").batches()).table
    assert (table.cells("seat")[:3], table.cells("load")[:3]) == (["1A", "2A", "2B"], [0, 1, 2])


def test_bzip2_is_unpacked():
    Path("t.bz2").write_bytes(bz2.compress(b"a,y\n1,hi\n2,lo\n"))
    assert read_source("t.bz2").labels == ["hi", "lo"]


def test_an_empty_first_sheet_points_to_the_others():
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.add_worksheet(), book.add_worksheet("Data").write_row(0, 0, ["a", "y"])
    assert "--sheet picks one of ['Data']" in refusal("run t.xlsx --target y")


def test_a_short_file_s_row_names_are_no_classes_unless_the_user_says_so():
    write("s.csv", [{"a": at % 7, "y": f"u{at}"} for at in range(60)])
    assert "a new value in nearly every row" in refusal("run s.csv --target y")
    assert summary("run s.csv --target y --task classification")["rows"] == 60


@pytest.mark.parametrize("n_rows", [5, 40])
@pytest.mark.parametrize("labels", ["--delay 3d", "--id id --labels t.csv", "--id id --labels came.csv"])
def test_packed_dates_time_the_labels_as_others_do(labels, n_rows):
    predictions = []
    for form in ("%Y-%m-%d", "%Y%m%d"):
        day = [f"{START + timedelta(days=at):{form}}" for at in range(n_rows + 3)]
        put("s.csv", "a,id,t,y\n" + "".join(f"1,{at},{day[at]},c{at % 3}\n" for at in range(n_rows)))
        for name in ("t", "came"):
            put(
                f"{name}.csv",
                f"id,{name},y\n" + "".join(f"{at},{day[at + 3]},c{at % 3}\n" for at in range(n_rows)),
            )
        wych(f"run s.csv --target y --model no-change --time t {labels} --predictions p.csv")
        predictions.append(column("p.csv", "prediction"))
    assert predictions[0] == predictions[1]
    assert not any(predictions[1][:3]) and predictions[1][-1]
