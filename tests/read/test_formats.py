import gzip
import io
import json
import lzma
import pickle
import sqlite3
import zipfile
from contextlib import closing
from datetime import datetime
from math import isfinite

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from sklearn.datasets import load_svmlight_file

from tests.columns.floats import typed
from tests.read.reading import WRITERS, cells, days, read, sample
from wych.columns.targets import to_seconds
from wych.errors import DataError, WychError
from wych.read.source import Source

ARFF = "@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute y {hi,lo}\n@data\n"


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_floats_of_the_frame(suffix, tmp_path, monkeypatch):
    frame = sample(1500).with_columns(pl.col("a").round(11))  # A workbook keeps 16 digits.
    WRITERS[suffix](frame, path := tmp_path / f"input.{suffix}")
    expected = typed(frame.drop("y"))[0], frame["y"].to_list()
    assert read(path)[:2] == read(path, threads=2)[:2] == expected
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert read("-")[:2] == expected


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "arff"])
@pytest.mark.parametrize(
    "compress", [gzip.compress, lzma.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
)
def test_compressed_text(suffix, compress, tmp_path, save):
    WRITERS[suffix](sample(50), path := tmp_path / "plain")
    content = path.read_bytes()
    assert read(save(compress(content[:99]) + compress(content[99:])))[:2] == read(path)[:2]
    with pytest.raises(DataError, match="cannot be read"):
        read(save(compress(content)[:-20]))


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "xlsx"])
def test_a_file_cut_short_is_refused(suffix, tmp_path, save):
    WRITERS[suffix](sample(50), path := tmp_path / f"whole.{suffix}")
    with pytest.raises(DataError, match="input: it cannot be read as"):
        read(save(path.read_bytes()[:500]))


@pytest.mark.parametrize(
    ("name", "target", "n_rows", "n_columns", "n_classes", "n_missing"),
    [
        ("credit.g.arff", None, 1000, 21, 2, 0),
        ("colic.arff", None, 368, 23, 2, 1927),
        ("labor.arff", None, 57, 17, 2, 326),
        ("hypothyroid.arff", None, 3772, 30, 4, 6064),
        ("spdc2693.arff", None, 17610, 2, None, 0),
        ("medical-train.arff", "-45", 333, 1494, 2, 0),
        ("moa_agrawal.arff", None, 1000, 10, 2, 0),
        ("AirQualityUCI.csv", "CO(GT)", 1357, 15, None, 2),
        ("adult-train.csv", "-1", 2000, 15, 2, 285),
        ("horse-colic.data", "23", 300, 28, 2, 1605),
        ("kddcup.data_10_percent", "-1", 2500, 42, 2, 0),
        ("datatest.txt", "Occupancy", 2665, 7, 2, 0),
        ("heart_scale", None, 270, 14, 2, 0),
        ("phishing.csv.gz", "is_phishing", 1250, 10, 2, 0),
        ("docs_issues_eval.jsonl", "cats.DOCUMENTATION", 200, 3, 2, 0),
    ],
)
def test_public_files(outside, name, target, n_rows, n_columns, n_classes, n_missing):
    found = read(outside / "raw" / name, target=target)
    assert (len(found.rows), len(found.columns) + 1) == (n_rows, n_columns)
    assert (len(set(found.labels)) if found.source.task == "classification" else None) == n_classes
    assert sum(column["missing"] for column in found.columns.values()) == n_missing


def write_sqlite(frame, path):
    with closing(sqlite3.connect(path)) as database:
        frame.to_pandas().to_sql("rows", database)


def write_zip(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("rows.csv", frame.write_csv())


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_sqlite, "SQLite"),
        (write_zip, "ZIP archive"),
        (pl.DataFrame.write_avro, "Avro"),
        (lambda frame, path: frame.to_pandas().to_orc(path), "ORC"),
        (lambda frame, path: frame.to_pandas().to_stata(path), "Stata"),
        (lambda frame, path: frame.to_pandas().to_xml(path, parser="etree"), "XML"),
        (lambda frame, path: frame.to_pandas().to_csv(path, compression="tar"), "tar archive"),
        (lambda frame, path: path.write_bytes(gzip.compress(pickle.dumps([]))), "pickle"),
        (lambda frame, path: path.write_bytes(bytes(range(256))), "neither text nor"),
    ],
)
def test_other_formats_are_refused_by_name(write, name, tmp_path):
    write(pl.DataFrame({"a": [1.5, 2.5], "y": [0, 1]}), path := tmp_path / "input")
    with pytest.raises(DataError, match=f"input: this is .*{name}"):
        read(path)


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_in_any_encoding_and_row_groups_of_any_size(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr("wych.read.binary.MAX_BATCH_BYTES", 5000)
    table = pa.table({"y": (labels := [f"{row % 7}" * (row // 100 + 1) + "x" for row in range(900)])})
    layout = {"use_dictionary": False, "column_encoding": encoding, "row_group_size": 450}
    parquet.write_table(table, path := tmp_path / "input", **layout)
    assert read(path).labels == labels


def test_a_parquet_file_with_any_byte_of_its_footer_changed_is_read_or_refused(save):
    parquet.write_table(pa.table({"n": [["p"]], "y": ["hi"]}), whole := io.BytesIO(), store_schema=False)
    content = whole.getvalue()
    start, n_refused = len(content) - int.from_bytes(content[-8:-4], "little") - 8, 0
    for at in range(start, len(content) - 8):
        changed = content[at] ^ (128 if chr(content[at]).isalpha() else 2)  # A letter becomes bad UTF-8.
        try:
            read(save(content[:at] + bytes([changed]) + content[at + 1 :]))
        except WychError:
            n_refused += 1
    assert n_refused


def test_a_header_may_start_like_a_signature(save):
    assert read(save("ORCID,y\n1,hi\n")).labels == ["hi"]


@pytest.mark.parametrize(
    "rows",
    [
        "1\t2\thi\n?\t3\tlo\n",
        "1  2 'hi' % note\n?,\t3\tlo\t{2}\n",
        "{0 1\t1 2\t2 hi}\n{0 ? 1 3 2 lo}\n",
        "{0 1, 1 2}\n?, 3, lo\n",
    ],
)
def test_arff_values_may_stand_between_tabs_or_spaces(rows, save):
    found = read(save(ARFF.replace("hi,lo", "hi lo") + rows))
    assert found[:2] == ([{"a": 1, "b": 2}, {"b": 3}], ["hi", "lo"])


@pytest.mark.parametrize(
    ("pattern", "cell", "meant"),
    [
        ("dd/MM/yyyy HH:mm Z", "04/01/2027 10:30 +0200", "08:30"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2027-01-04T10:30:00.250-01:00", "11:30:00.25"),
        ("yyyyMMdd'T'HHmmss'Z'", "20270104T103000Z", "10:30"),
        ("EEE, d MMM yy 'at' h:mm a z", "Mon, 4 Jan 27 at 1:30 PM GMT+01:00", "12:30"),
    ],
)
def test_arff_date_patterns(pattern, cell, meant, save):
    path = save(f"@relation r\n@attribute d date \"{pattern}\"\n@attribute y {{hi}}\n@data\n'{cell}',hi\n")
    assert to_seconds(cells("d", path)) == datetime.fromisoformat(f"2027-01-04T{meant}Z").timestamp()


def test_a_stray_quote_among_nominal_values_does_no_harm(save):
    assert read(save(ARFF.replace("lo}", "'lo}") + "{0 1}\n")).labels == ["hi"]


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        old, new = book.add_worksheet("old"), book.add_worksheet("new")
        for sheet in old, new:
            sheet.write_column("A1", ["y", sheet.name])
        new.activate()
        old.hide()
    assert (read(path).labels, read(path, options={"sheet": "old"}).labels) == (["new"], ["old"])


def test_parquet_text_is_a_category_only_where_its_type_says_so(tmp_path):
    words = pl.Series(["p", None, "q"])
    frame = pl.DataFrame(
        {"plain": words, "coded": words.cast(pl.Categorical), "y": words.cast(pl.Categorical)}
    )
    for write in frame.write_parquet, frame.write_ipc:
        write(path := tmp_path / write.__name__)
        (batch,) = Source([path], target="y").batches()
        assert batch.table.cells("plain") == batch.target.to_pylist() == words.to_list()
        assert batch.whole.declared == {"coded": "category", "y": "category"}


def test_arff_as_moa_writes_it(save):
    found = read(save(ARFF + "\n1,2,hi,\n% note\n?,3,lo\n"), target=None)
    assert found[:3] == ([{"a": 1, "b": 2}, {"b": 3}], ["hi", "lo"], [7, 9])


def test_sparse_arff_rows(save):
    header = (
        "@relation r\n"
        + "".join(f"@attribute {name} numeric\n" for name in "abc")
        + "@attribute y {n,p}\n@data\n"
    )
    found = read(save(header + "{1 5}\n{0 ?, 2 7, 3 'p'}\n{}\n"))
    assert found.rows == [{"a": 0, "b": 5, "c": 0}, {"b": 0, "c": 7}, {"a": 0, "b": 0, "c": 0}]
    assert found.labels == ["n", "p", "n"]


def test_arff_keeps_its_types(save):
    header = '@RELATION r\n@ATTRIBUTE "the code"{1,\n 2}\n'
    header += '@attribute d DATE "dd.MM.yy"\n@attribute y {0.5,1.5}\n@DATA\n'
    found = read(path := save(header + "1,04.01.27,0.5 % note\n2, '05.01.27', 1.5\n"))
    assert days(path) == ["2027-01-04", "2027-01-05"]
    assert (found.columns["the code"]["role"], found.source.task) == ("category", "classification")


@pytest.mark.parametrize("row", ["1,hi", "1,2,hi,4", "{7 1}", "{0 1", "1,'2,hi", '1,"2,hi'])
def test_a_malformed_arff_row_is_set_aside_alone(row, save):
    found = read(save(f"{ARFF}1,2,hi\n{row}\n3,4,'lo'\n"), skip_bad=True)
    assert (found.lines, [(bad.line, bad.text) for bad in found.bad]) == ([6, 8], [(7, row)])


@given(
    st.lists(
        st.tuples(st.floats(-1e9, 1e9), st.text("ab ,'\"\\%{}é", min_size=1).map(str.strip).filter(bool)),
        min_size=1,
    ),
    st.booleans(),
)
def test_arff_quoting_round_trips(tmp_path_factory, rows, sparse):
    lines = ["@relation r", "@attribute a real", "@attribute y string", "@data"]
    for number, word in rows:
        quoted = "'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'"
        lines.append(f"{{0 {number!r}, 1 {quoted}}}" if sparse else f"{number!r}, {quoted}")
    (path := tmp_path_factory.mktemp("arff") / "input").write_text("\n".join(lines), "utf-8")
    found = read(path, task="classification")
    assert [(row["a"], label) for row, label in zip(found.rows, found.labels, strict=True)] == rows


PIECES = [
    *",;\t \"'\\%{}[]:#?\n\n\r\0",
    "1",
    "2.5",
    "1e999",
    "hi",
    "y",
    "é",
    "\ufeff",
    "@data",
    '"y":',
    "null",
    "1:",
    "01/02/2027",
]


@settings(max_examples=400)
@given(
    st.sampled_from(["", ARFF, "a,b,y\n", "a;y\n1;hi\n", '{"a":1,"y":"hi"}\n', "1 1:1\n"]),
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join),
    st.booleans(),
    st.booleans(),
)
def test_any_text_is_read_or_refused(tmp_path_factory, start, rest, skip_bad, growing):
    (path := tmp_path_factory.getbasetemp() / "any").write_bytes((start + rest).encode())
    try:
        found = read(path, target="-1", skip_bad=skip_bad, growing=growing)
    except WychError as error:
        assert str(error)
    else:
        assert all(isfinite(value) for row in found.rows for value in row.values())


def test_libsvm_agrees_with_scikit_learn(save):
    path = save("+1 1:0.5 3:-2 \n-1 # no values at 12:30\n\n-1 qid:3 2:1e-3\n")
    found, (X, _) = read(path, target=None), load_svmlight_file(path)
    assert [list(row.values()) for row in found.rows] == X.toarray().tolist()
    assert found.labels == ["+1", "-1", "-1"]


def test_a_late_libsvm_index_is_a_column_from_then_on(save):
    found = read(save("1 1:1\n0 1:2\n" * 600 + "1 2:7\n0 1:3\n1 x\n1 99999:1\n"), target=None, skip_bad=True)
    assert found.rows[-3:] == [{"x1": 2}, {"x1": 0, "x2": 7}, {"x1": 3, "x2": 0}]
    assert [bad.line for bad in found.bad] == [1203, 1204]


def test_json_lines_whose_shape_changes_give_the_floats_of_their_dicts(save):
    records = [{"a": row % 5, "user": {"town": "2"}, "late": None, "y": row % 2} for row in range(18_000)]
    records[1500] |= {"a": 0.5, "late": "x", "new": True}
    records[17_500] |= {"a": "oops", "user": 3, "list": [1, {"b": 2}]}
    found = read(save("".join(json.dumps(record) + "\n" for record in records)))
    assert found.labels == [record.pop("y") for record in records]
    assert found.rows == typed(records)[0]


def test_json_lines_with_only_quoted_numbers_are_read_like_csv(save):
    assert read(save('{"a": "0.5", "n": "3", "y": "hi"}\n')).rows == [{"a": 0.5, "n": 3}]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": 1,}', "not JSON"),
        ("[1, 2]", "not one JSON object"),
        ("null", "not one JSON object"),
        ('{"a": 1}{"a": 2}', "not JSON"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested more than 32"),
        ('{"a":' + "[" * 100_000, "nested more than 32"),
    ],
    ids=range(6),
)
def test_a_malformed_json_line(line, cause, save):
    good = '{"a": 1, "y": "hi"}\n' * 1100
    with pytest.raises(DataError, match=f"row 1101: .*{cause}"):
        read(save(good + line + "\n" + good))


def test_a_json_document_is_refused_as_such(save):
    with pytest.raises(DataError, match="one JSON document, not JSON Lines"):
        read(save(json.dumps([{"a": 1, "y": "hi"}], indent=1)))


def test_the_index_of_a_pandas_frame_is_no_column(tmp_path):
    pd.DataFrame({"a": [1.5, 2.5], "y": ["hi", "lo"]}, index=[9, 4]).to_parquet(tmp_path / "input")
    assert read(tmp_path / "input").rows == [{"a": 1.5}, {"a": 2.5}]


def test_a_sheet_with_a_title_a_margin_and_tiny_numbers(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "Read me")
        sheet = book.add_worksheet("Data")
        for at, row in {
            1: ["Pumps"],
            3: ["a", "y"],
            4: [1.23456789012e-12, "hi"],
            6: [1.0000000001, "lo"],
            7: [1.125, "lo"],
        }.items():
            sheet.write_row(at, 1, row)
    found = read(path, options={"sheet": "Data"})
    assert (found.rows, found.lines) == (
        [{"a": 1.23456789012e-12}, {"a": 1.0000000001}, {"a": 1.125}],
        [5, 7, 8],
    )
    with pytest.raises(WychError, match=r"--sheet picks one of \['Data'\]"):
        read(path)


@pytest.mark.parametrize("epoch", [{}, {"date_1904": True}])
@pytest.mark.parametrize("shown_as", [14, "dd/mm/yyyy hh:mm", "[$-409]mmmm d, yyyy;@"])
def test_a_workbook_s_serial_numbers_with_a_date_format_are_times(shown_as, epoch, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", epoch) as book:
        sheet, first = book.add_worksheet(), 46_388 - 1462 * bool(epoch)
        sheet.write_row(0, 0, ["d", "y"])
        sheet.write_column(1, 0, [first, first + 1.25], book.add_format({"num_format": shown_as}))
        sheet.write_column(1, 1, ["hi", "lo"])
    assert cells("d", path) == ["2027-01-01 00:00:00", "2027-01-02 06:00:00"]


@pytest.mark.parametrize("epoch", [{}, {"date_1904": True}])
@pytest.mark.parametrize(
    ("shown_as", "days", "expected"),
    [
        ("[h]:mm:ss", [0.0625, 0.5], [5400, 43_200]),
        ("[h]:mm", [-0.5, 2000], [-43_200, 172_800_000]),
        ("h:mm", [0.0625, 1.5], [5400, 129_600]),
        ("h:mm", [0.0625, 0.5], ["01:30:00", "12:00:00"]),
    ],
)
def test_a_workbook_s_durations_and_times_of_day_get_no_date(shown_as, days, expected, epoch, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", epoch) as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["took", "y"])
        sheet.write_column(3, 1, days, book.add_format({"num_format": shown_as}))
        sheet.write_column(3, 2, ["hi", "lo"])
    assert cells("took", path) == expected
