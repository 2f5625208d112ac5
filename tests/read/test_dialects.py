import pytest

from tests.read.reading import days, position_after, read
from wych.columns.options import ColumnOptions
from wych.columns.targets import to_seconds
from wych.errors import DataError, UsageError
from wych.read.source import Source

CLEAN = "a,b,y\n1234.5,-2,hi\n0.25,3,lo\n7,1000,hi\n8.5,4,lo\n"
ROWS = [{"a": 1234.5, "b": -2}, {"a": 0.25, "b": 3}, {"a": 7, "b": 1000}, {"a": 8.5, "b": 4}]
LABELS = ["hi", "lo", "hi", "lo"]
BODY = CLEAN.partition("\n")[2]
SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "padded and quoted": CLEAN.replace(",hi", ', "hi"'),
    "single quotes": "".join("'" + line.replace(",", "','") + "'\n" for line in CLEAN.split()),
    "single quotes around names": "'a','b','y'\n" + BODY,
    "single quotes, padded": CLEAN.replace(",hi", ", 'hi'").replace(",lo", ", 'lo'"),
    "single quotes around commas": "a,b,y\n'1234,5',-2,hi\n'0,25',3,lo\n'7',1000,hi\n'8,5',4,lo\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": "a;b;y\n1.234,5;-2;hi\n0,25;3;lo\n7;1.000;hi\n8,5;4;lo\n",
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1000", '"1,000"'),
    "accounts": "a;b;y\n1\xa0234,50 €;(2);hi\n0,25 €;3;lo\n7 €;1'000;hi\n8,5 €;4;lo\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "blank rows": "\n" + CLEAN.replace("lo\n", "lo\n\n  \n,,\n"),
    "title": "Pumps, by site\n\n" + CLEAN,
    "padded details": "Report,,\nExported,2027-01-02,\n,,\n" + CLEAN,
    "comments": "# made by a script\n# a,b,y\n" + BODY,
    "many comments": '# said "so, and, so\n\n#key=1\n' * 2000 + CLEAN,
    "comments as wide as the rows": "# by me, on Monday, at noon\n" * 60 + CLEAN,
    "padded comments": "// made by a script,,\n" * 60 + CLEAN,
    "many comments with the header": "% remark\n" * 60 + "# a,b,y\n# kg,m,-\n" + BODY,
    "comments between joined files": "#run=1\n" + CLEAN.replace("7,", "#run=2\na,b,y\n7,") + "# end\n",
    "Markdown fences": f"```csv\n{CLEAN}```\n",
    "comments below the header": "a,b,y\n" + "# checked by hand\n" * 8 + BODY,
    "blank lines above": "\n" * 3000 + CLEAN,
    "groups": "inputs,,output\n" + CLEAN,
    "units": "a,b,y\nkg,m,\n" + BODY,
    "no units": "a,b,y\n-,-,\n" + BODY,
    "ruled off": "a,b,y\n---,---,---\n" + BODY,
    "totals": CLEAN + "Total,1005,\n",
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "trailing delimiter in rows": "a,b,y\n" + BODY.replace("\n", ",\n"),
    "joined files": CLEAN.replace("7,", "a,b,y\n7,"),
    "R's write.table": '"a" "b" "y"\n'
    + "".join(f'"{at}" {row}\n' for at, row in enumerate(BODY.split())).replace(",", " "),
    "R's write.csv": '"","a","b","y"\n' + "".join(f'"{at}",{row}\n' for at, row in enumerate(BODY.split())),
    "capital target": CLEAN.replace("y", "Y "),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(form, save):
    assert read(save(SAVED[form]))[:2] == (ROWS, LABELS)


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ("1,'it''s'\n2,'a, b'\n3,'two\nlines'\n4,o'clock\n", ["it's", "a, b", "two\nlines", "o'clock"]),
        ("1,'tis\n2,'twas\n3,'so'\n", ["'tis", "'twas", "'so'"]),
        ("1,\"['a', 'b', 'c']\"\n" * 2, ["['a', 'b', 'c']"] * 2),
    ],
)
def test_single_quotes_are_told_from_apostrophes(rows, labels, save):
    assert read(save("a,y\n" + rows)).labels == labels


@pytest.mark.parametrize("word", ["inf", "INF", "Infinity", "-inf", "Nan"])
def test_infinity_is_a_word_among_words_and_a_gap_among_numbers(word, save):
    found = read(save("a,kind,y\n" + f"1.5,ok,ok\n{word},{word},{word}\n2,up,up\n" * 20))
    assert found.labels == ["ok", word, "up"] * 20
    assert [(column["missing"], column["stray"]) for column in found.columns.values()] == [(20, 0), (0, 0)]
    assert read(save(f"a,y\n1,0\n2,{word}\n3,1\n")).labels == ["0", None, "1"]


def test_what_is_skipped_is_told(save):
    notes = read(save("Pumps\na,b,y\nkg,m,\n" + BODY + "Total,1,\n")).source.notes
    assert [note.split(": ")[1][:6] for note in notes] == ["line 1", "line 3", "line 8"]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        (BODY, ("x0", "x1", "x2"), 4),
        ("Pumps\n" + BODY, ("x0", "x1", "x2"), 4),
        ("?,?,hi\n" + BODY, ("x0", "x1", "x2"), 5),
        ("oops,1,hi\n" + BODY, ("x0", "x1", "x2"), 5),
        ("red,hi\nblue,lo\nred,hi\n", ("x0", "x1"), 3),
        ("colour,y\nred,hi\nblue,lo\n", ("colour", "y"), 2),
        ("colour,y\ngreen,up\nred,hi\nblue,lo\nred,hi\n", ("colour", "y"), 4),
        ("a,a,,y\n1,2,3,hi\n", ("a", "a.1", "x2", "y"), 1),
        ("0,1,2\n5,6,1\n7,8,0\n", ("0", "1", "2"), 2),
        ("a,y\noffline,hi\n1,hi\n2,lo\n3,lo\n", ("a", "y"), 4),
        ("y\nhi\nlo\n", ("y",), 2),
        ("y\nhi\n\f\nlo\n", ("y",), 2),
    ],
)
def test_headers(text, names, n_rows, save):
    found = read(save(text), target="-1")
    assert (found.source.names, len(found.rows)) == (names, n_rows)


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("#,a,y\n" + "#1,5,hi\n#2,6,lo\n" * 800, ("#", "a", "y"), 1600),
        ("#1,5,hi\n" * 60 + "x2,6,lo\nx3,7,hi\n", ("x0", "x1", "x2"), 62),
        ("% up,b,y\n" + BODY, ("% up", "b", "y"), 4),
        ("# of legs,y\nfour,hi\ntwo,lo\n", ("of legs", "y"), 2),
        ("# note\n" * 60 + "#CHROM\tPOS\tID\n1\t5\tp\n2\t6\tq\n", ("#CHROM", "POS", "ID"), 2),
        ("# note\n" * 60 + "# a b y\n1 2 3\n4 5 6\n", ("a", "b", "y"), 2),
        ("# by me, on Monday, at noon\n" + CLEAN, ("a", "b", "y"), 4),
        ("# note\n" * 60 + BODY, ("x0", "x1", "x2"), 4),
        ("# note\n" * 60 + '{"a": 1, "y": "hi"}\n// end\n', ("a", "y"), 1),
    ],
    ids=range(9),
)
def test_rows_and_headers_that_start_like_comments(text, names, n_rows, save):
    found = read(save(text), target="-1")
    assert (found.source.names, len(found.rows)) == (names, n_rows)


@pytest.mark.parametrize("n_rows", [998, 999, 1000, 8999])
@pytest.mark.parametrize("after", ["", ",,\n" * 9000], ids=["at the end", "above empty rows"])
def test_a_row_of_totals_is_skipped_at_any_length(n_rows, after, save):
    assert len(read(save("shop,a,y\n" + "x,1,hi\n" * n_rows + "Total,9,\n" + after)).rows) == n_rows


def test_total_is_a_value_where_a_row_far_above_has_it_too(save):
    path = save("shop,a,y\nTotal,1,lo\n" + "x,1,hi\n" * 1500 + "Total,9,lo\n")
    assert read(path).labels[-1] == read(path, resume=position_after(1200, path)).labels[-1] == "lo"


def test_the_target_shows_a_header_of_numbers(save):
    assert read(save("400.5,402.5,y\n" + BODY)).source.names == ("400.5", "402.5", "y")


def test_options_override_the_guesses(save):
    assert len(read(save(CLEAN), target="-1", options={"header": False}).rows) == 5
    assert len(read(save(BODY), target="-1", options={"header": True}).rows) == 3
    assert read(save("p,q,r\n" + CLEAN), options={"skip_lines": 1}).rows == ROWS
    assert read(save(CLEAN.replace(",", ":")), options={"delimiter": ":"}).rows == ROWS
    assert read(save("1 2:3\n0 4:5\n"), target="0", options={"format": "csv"}).source.names == ("x0", "x1")
    with pytest.raises(UsageError, match="one ASCII character"):
        read(save(CLEAN), options={"delimiter": "::"})


def test_an_ambiguous_comma_is_refused_until_settled(save):
    path = save('a,y\n"1,234",hi\n5,lo\n')
    with pytest.raises(DataError, match=r"column 'a'.*'1,234'.*--decimal"):
        read(path)
    assert read(path, options={"decimal": "."}).rows[0] == {"a": 1234}
    assert read(path, options={"decimal": ","}).rows[0] == {"a": 1.234}
    assert read(path, columns=ColumnOptions(ignore=("a",))).rows[0] == {}


def test_ambiguous_dates_are_refused_until_settled(save):
    path = save("d,y\n01/02/2027 10:00,hi\n")
    with pytest.raises(DataError, match=r"column 'd'.*--date-order"):
        read(path)
    assert days(path, options={"date_order": "dmy"}) == ["2027-02-01"]
    assert days(path, options={"date_order": "mdy"}) == ["2027-01-02"]


@pytest.mark.parametrize("dates", ["1/2/27 13/2/27", "02/01/2027 02/13/2027", "01.02.2027 13.02.2027"])
def test_one_clear_date_settles_the_order(dates, save):
    path = save("d,y\n" + "".join(f"{date},hi\n" for date in dates.split()))
    assert days(path) == ["2027-02-01", "2027-02-13"]


def test_other_encodings_need_the_option(save):
    for encoding in ("cp1252", "utf-16"):
        path = save("a,y\n1,hi\n2,café\n".encode(encoding))
        with pytest.raises(DataError, match="--encoding"):
            read(path)
        assert read(path, options={"encoding": encoding}).labels == ["hi", "café"]


def test_late_surprises_in_a_column_of_numbers(save):
    found = read(save("a,b,y\n" + "1.5,2,hi\n" * 1200 + 'oops,2.5,lo\n"1,000.5",NA,lo\n1e308,+.5,lo\n'))
    assert found.rows[-3:] == [{"b": 2.5}, {"a": 1000.5}, {"b": 0.5}]
    assert found.columns["a"].items() >= {"missing": 2, "stray": 1, "first_stray_row": 1200}.items()


def test_quoted_line_breaks_across_blocks(save):
    found = read(save("note,y\n" + '"one\n\ntwo, three",hi\n5" disk,lo\n' * 700))
    assert found.labels == ["hi", "lo"] * 700
    assert found.lines[-2:] == [2798, 2801]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("1,hi", "expected 3 cells, found 2"), ("1,2,hi,4", "found 4"), ('1,"2,hi', "never closed")],
)
@pytest.mark.parametrize("n_before", [0, 1, 2000])
def test_a_malformed_row_stops_the_run_or_is_set_aside(row, cause, n_before, save):
    path = save("a,b,y\n" + "5,6,lo\n" * n_before + row + "\n" + BODY)
    with pytest.raises(DataError, match=f"input, row {n_before + 2}: .*{cause}.*--bad-rows"):
        read(path)
    found = read(path, skip_bad=True)
    assert (found.rows[n_before:], [(bad.line, bad.text) for bad in found.bad]) == (
        ROWS,
        [(n_before + 2, row)],
    )


def test_a_value_under_no_name_is_not_dropped(save):
    with pytest.raises(DataError, match="row 1202"):
        read(save("a,y,\n" + "1,hi,\n" * 1200 + "1,hi,NA\n"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "", "empty"),
        (lambda: "a,y\n", "no rows"),
        (lambda: "a,y\n" + "x" * 2_000_000 + ",hi\n", "row 2: a cell is past the limit"),
        (lambda: "a,y\n" + "x" * 17_000_000, "row 2: the line is longer than 16 MB"),
        (lambda: ("1," * 30_000 + "y\n") * 3, "limit is 20,000"),
    ],
)
def test_limits(make, cause, save):
    with pytest.raises(DataError, match=cause):
        read(save(make()))


def test_points_among_semicolons_may_be_thousands(save):
    with pytest.raises(DataError, match="--decimal"):
        read(save("a;y\n1.234;hi\n987;lo\n"))
    assert read(save("a;y\n1.234;hi\n9.870;lo\n")).rows[0] == {"a": 1.234}


@pytest.mark.parametrize(
    ("cells", "role"),
    [("192.168.100.200 10.100.200.250", "category"), ("3A 4B 5C", "category"), ("12kg 13kg", "number")],
)
def test_what_only_looks_like_a_number(cells, role, save):
    assert (
        read(save("c,y\n" + "".join(f"{cell},hi\n" for cell in cells.split()))).columns["c"]["role"] == role
    )


def times(path):
    cells = [cell for batch in Source([path], target="y", time="d").batches() for cell in batch.times("d")]
    return to_seconds(cells).astype("datetime64[s]").astype("datetime64[D]").astype(str).tolist()


@pytest.mark.parametrize("clock", ["", "1430", "143000"])
@pytest.mark.parametrize("row", ["d,y\n%s,hi\n", '{"d": %s, "y": "hi"}\n', '{"d": "%s", "y": "hi"}\n'])
def test_packed_dates_are_dates_to_the_clock(row, clock, save, tmp_path):
    save(row % f"20270131{clock}", "1")
    save(row % f"20270201{clock}", "2")
    assert times(tmp_path) == ["2027-01-31", "2027-02-01"]


def test_the_first_times_settle_whether_all_are_packed_dates(save, tmp_path):
    save("d,y\n20270099,hi\n", "1")
    save("d,y\n20270131,hi\n", "2")
    assert times(tmp_path) == ["1970-08-23"] * 2
    save("d,y\n20270131,hi\n", "1")
    for wrong in ("20270199", "5"):
        save(f"d,y\n{wrong},hi\n", "2")
        with pytest.raises(DataError, match="expected a time"):
            times(tmp_path)


@pytest.mark.parametrize("start", [2**60, -(2**60), 2**70])
@pytest.mark.parametrize(("header", "row"), [("a,y\n", "%d,hi\n"), ("", '{"a": %d, "y": "hi"}\n')])
def test_long_codes_stay_apart_and_long_amounts_stay_numbers(header, row, start, save):
    found = read(save(header + "".join(row % (start + at % 3) for at in range(1100))))
    assert (found.columns["a"]["role"], len(set(map(str, found.rows[-30:])))) == ("category", 3)
    found = read(save(header + "".join(row % (start * (1 + at % 50)) for at in range(1100))))
    assert found.columns["a"]["role"] == "number"
