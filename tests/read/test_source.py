import io
import os
from itertools import islice

import numpy as np
import polars as pl
import pytest

from tests.read.reading import WRITERS, cells, days, position_after, read, sample
from wych.columns.options import ColumnOptions
from wych.columns.targets import to_amounts
from wych.errors import DataError, UsageError
from wych.read.source import Source


@pytest.mark.parametrize("suffix", WRITERS)
def test_reading_resumes_at_any_row_of_any_file(suffix, tmp_path):
    frame, paths = sample(1300), [tmp_path / f"{name}.{suffix}" for name in "ab"]
    WRITERS[suffix](frame[:1100], paths[0])
    WRITERS[suffix](frame[1100:], paths[1])
    for n_rows in (1, 1050, 1100, 1234, 1300):
        assert (
            cells("count", *paths, resume=position_after(n_rows, *paths)) == frame["count"][n_rows:].to_list()
        )
    for n_rows in (1050, 1234):
        WRITERS[suffix](frame[:1100], paths[0])
        position = position_after(n_rows, *paths)
        WRITERS[suffix](frame[1:1101], paths[0])
        with pytest.raises(DataError, match="changed since the checkpoint"):
            Source(paths, resume=position)


@pytest.mark.parametrize("unfinished", ["3,l", '3,"l\n', "3,l\xc3"])
def test_a_growing_file_is_never_read_past_its_last_whole_row(unfinished, save):
    start = b"a,y\r\n1,hi\r\n2,lo\r\n" + unfinished.encode("latin-1")
    found = read(path := save(start), growing=True)
    assert found.labels == ["hi", "lo"]
    assert "line 4 is unfinished" in found.source.notes[0]
    position = position_after(2, path, growing=True)
    save(start + {"l": b"o", "\n": b'o"', "\xc3": b"\xa9"}[unfinished[-1]] + b"\r\n4,hi\r\n")
    assert cells("a", path, resume=position, growing=True) == [3, 4]


def test_a_resumed_file_keeps_what_was_settled(save):
    position = position_after(1, save("d;a;y\n13/02/2027;1,5;1\n"))
    found = read(path := save("d;a;y\n13/02/2027;1,5;1\n01/02/2027;1,234;NA\n"), resume=position)
    assert (days(path, resume=position), found.rows[0]["a"], found.labels) == (["2027-02-01"], 1.234, [None])


def test_a_resumed_libsvm_file_keeps_its_width(save):
    path = save("1 1:1\n" * 1100 + "0 3:1\n1 1:1\n")
    assert cells("x3", path, resume=position_after(1101, path, target=None)) == [0]


def test_the_rows_before_a_bad_one_come_first_and_it_can_be_mended(save):
    batches = Source([path := save("a,y\n1,hi\n2,lo\n3\n4,hi\n")], target="y").batches()
    position = next(batches).position()
    with pytest.raises(DataError, match="row 4"):
        next(batches)
    save("a,y\n1,hi\n2,lo\n3,lo\n4,hi\n")
    assert cells("a", path, resume=position) == [3, 4]


def test_a_folder_is_read_in_natural_order_and_columns_match_by_name(save, tmp_path):
    for name, text in {
        "day10": "y;a\nhi;3\n",
        "day2": "a,y\n2,lo\n",
        "day1": '{"a": 1, "y": "hi"}',
        "_SUCCESS": "",
    }.items():
        save(text, name)
    assert read(tmp_path)[:2] == ([{"a": 1}, {"a": 2}, {"a": 3}], ["hi", "lo", "hi"])
    save("a,z\n4,hi\n", "day11")
    with pytest.raises(UsageError, match="day11 has no column 'y'"):
        read(tmp_path)


def test_an_empty_part_among_files_is_passed_over(save, tmp_path):
    for name, text in {"0": "", "1": "a,y\n", "2": "a,y\n1,0.5\n", "3": "", "4": "a,y\n2,1.5\n"}.items():
        save(text, name)
    found = read(tmp_path)
    assert (found.labels, found.source.task) == ([0.5, 1.5], "regression")


@pytest.fixture
def pipe(monkeypatch):
    monkeypatch.setattr("wych.read.lines._PATIENCE", 0.05)
    reading, writing = os.pipe()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.FileIO(reading)))
    with io.FileIO(writing, "w") as end:
        yield end


@pytest.mark.parametrize(
    "lines",
    [
        [b"id,a,y\n007,1.5,hi\n", b"008,2.5,\n", b"008,,lo\n"],
        [
            b'{"id": "007", "a": 1.5, "y": "hi"}\n',
            b'{"id": "008", "a": 2.5}\n',
            b'{"id": "008", "y": "lo"}\n',
        ],
    ],
)
def test_live_input_gives_each_row_as_it_comes(lines, pipe):
    pipe.write(lines[0])
    source = Source(["-"], target="y", written=["id"])
    batches, seen = source.batches(), []
    for line in [*lines[1:], b""]:
        batch = next(batches)
        seen.append(
            (
                batch.written["id"][0].as_py(),
                batch.table.without(["id"]).has_values()[0],
                batch.target[0].as_py(),
            )
        )
        pipe.write(line)
    assert source.live
    assert seen == [("007", True, "hi"), ("008", True, None), ("008", False, "lo")]


def test_live_whole_numbers_need_a_task(pipe):
    pipe.write(b'{"a": 1, "y": 17}\n')
    with pytest.raises(DataError, match="--task"):
        Source(["-"], target="y")


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("id,y\n007,hi\n12345678901234567891,lo\n", ["007", "12345678901234567891"]),
        ('{"id": 9007199254740993, "y": "hi"}\n' * 1200, [9007199254740993] * 1200),
    ],
    ids=["csv", "jsonl"],
)
def test_columns_come_as_written(text, written, save):
    batches = Source([save(text)], target="y", written=["id"]).batches()
    assert [cell for batch in batches for cell in batch.written["id"].to_pylist()] == written


def test_times_weights_and_amounts_follow_the_dialect(save):
    (batch,) = Source([save("t;w;y\n02.01.1970;0,5;1.000,5\n")], target="y", written=["t", "w"]).batches()
    assert [batch.times("t"), to_amounts(batch.table.cells("w")), batch.target] == [
        86400,
        0.5,
        1000.5,
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"target": "lable"}, "no column 'lable'. Did you mean 'label'"),
        ({"target": None}, "--target. The columns are 'amount', 'label'"),
        ({"target": "2"}, "out of range"),
        ({"target": "label", "written": ["id"]}, "no column 'id'"),
        ({"target": "label", "columns": ColumnOptions(ignore=("amount,amout",))}, "no column 'amout'"),
    ],
)
@pytest.mark.parametrize("text", ["amount,label\n1,hi\n", '{"amount": 1, "label": "hi"}\n'])
def test_unknown_names(keywords, message, text, save):
    with pytest.raises(UsageError, match=message):
        read(save(text), **keywords)


def test_a_misspelt_target_in_long_json_lines_is_refused_at_once(save):
    with pytest.raises(UsageError, match="Did you mean 'label'"):
        Source([save('{"a": 1, "label": "hi"}\n' * 3000)], target="lable")


def test_labels_may_begin_late(save):
    assert read(save('{"a": 1}\n' * 1500 + '{"a": 1, "y": "hi"}\n')).labels[-2:] == [None, "hi"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_ignoring_an_object_or_a_list_ignores_all_in_it(suffix, tmp_path):
    frame = pl.DataFrame({"user": [{"age": 3}], "tags": [[1, 2]], "x": [1], "x.1": [2], "y": ["hi"]})
    WRITERS[suffix](frame, path := tmp_path / "input")
    assert read(path, columns=ColumnOptions(ignore=("user,tags,x",))).rows == [{"x.1": 2}]


@pytest.mark.parametrize("codes", [["0389", "389", "0040", "040"], ["007.1", "008.45", "038.9", "401.9"]])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_codes_with_leading_zeros_stay_as_written(codes, suffix, tmp_path):
    WRITERS[suffix](pl.DataFrame({"code": codes * 5, "y": codes * 5}), path := tmp_path / f"input.{suffix}")
    assert read(path).labels == cells("code", path) == codes * 5


def test_missing_cells_in_the_target(save):
    assert read(save("a,y\n1,NA\n2,0\n3,?\n4,1\n")).labels == [None, "0", None, "1"]
    assert read(save("a,y\n1,NA\n2,EU\n3,x\n"), columns=ColumnOptions(missing=("x",))).labels == [
        "NA",
        "EU",
        None,
    ]


def test_a_word_among_amounts(save):
    path = save("a,y\n" + "1,0.5\n" * 9 + "2,offline\n3,1.5\n")
    with pytest.raises(DataError, match=r"row 11, column 'y'.*--missing offline"):
        read(path)
    assert read(path, skip_bad=True).bad[0].text == "2,offline"
    assert np.isnan(read(path, columns=ColumnOptions(missing=("offline",))).labels[9])


@pytest.mark.parametrize("later", [[2.5], range(300)])
def test_rows_that_contradict_the_guessed_task(later, save):
    path = save("a,y\n" + "1,0\n2,1\n" * 600 + "".join(f"1,{amount}\n" for amount in later))
    with pytest.raises(DataError, match=r"taken for classes.*--task regression"):
        read(path)
    assert read(path, task="regression").labels[-1] == later[-1]


def test_a_column_that_gives_the_target_away_is_named(save):
    random = np.random.default_rng(0)
    y, a = random.integers(3, size=400), random.random(400)
    rows = zip(a, y + a, ["pqr"[label] for label in y], y + 2 * a, y, strict=True)
    path = save("noise,sum,code,hint,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    assert [note.split("'")[1] for note in Source([path], target="y").notes] == ["code", "sum"]
    assert not Source([path], target="hint", column_options=ColumnOptions(ignore=("sum",))).notes


def test_a_clock_does_not_give_a_slow_target_away(save):
    text = "t,y\n" + "".join(f"{row / 7},{'ab'[row // 300 % 2]}\n" for row in range(900))
    assert not Source([save(text)], target="y").notes


def test_progress_rises_to_one(save):
    source = Source([save("a,y\n" + "1.25,hi\n" * 100_000)], target="y")
    shares = [source.progress for _ in islice(source.batches(), 99)]
    assert shares == sorted(shares) and shares[0] < 0.1 and shares[-1] == 1
