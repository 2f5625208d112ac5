import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.read.reading import read
from wych.columns.cells import flatten
from wych.columns.frames import of_records
from wych.errors import DataError
from wych.read.json import decode_lines, decode_list

LINE = '{"n": [0.5, 1], "a": %s, "in": {"b": %s}, "pad": "' + "-" * 200 + '", "y": "hi"}'
USUAL = [LINE % (1, '"x"')] * 100
VALUES = st.one_of(
    st.from_regex(r"-?(0|[1-9][0-9]{0,19})(\.[0-9]{1,17})?", fullmatch=True),
    st.one_of(st.none(), st.booleans(), st.floats(), st.text(',}"\\é1')).map(json.dumps),
    st.sampled_from(['"2027-01-31"', "[]", "{}", '["x"]']),
)


def contents(table):
    return {name: cells for name in table.names if (cells := table.cells(name)).count(None) < len(cells)}


def as_lines(texts, **keywords):
    return decode_lines([text.encode() for text in texts], **keywords)


def as_list(texts, **keywords):
    return decode_list(f"[{', '.join(texts)}]".encode(), **keywords)


@pytest.mark.parametrize("decode", [as_lines, as_list])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(a=VALUES, b=VALUES, everywhere=st.booleans())
@example(a="9007199254740993", b='"x"', everywhere=False)
def test_any_values_are_read_as_python_reads_them(decode, a, b, everywhere):
    texts = [LINE % (a, b)] * 101 if everywhere else [*USUAL, LINE % (a, b)]
    rows, records = decode(texts, written=["y", "absent"]), [flatten(json.loads(text)) for text in texts]
    assert contents(rows.table) == contents(of_records(records))
    assert rows.written == {"y": ["hi"] * 101, "absent": [None] * 101}


@pytest.mark.parametrize("decode", [as_lines, as_list])
def test_objects_that_look_alike_take_the_fast_path(decode, monkeypatch):
    monkeypatch.setattr("wych.read.json.of_records", None)
    assert decode(USUAL).table.cells("in.b") == ["x"] * 100


@pytest.mark.parametrize(
    "faulty", [["", '{"a": 1}{"a": 2}'], ['{"in": {"b": "x"}', ', "a": 2}'], ["null", '{"a": 01}']]
)
def test_each_faulty_line_is_named_and_lends_nothing_to_another(faulty):
    rows = as_lines([USUAL[0], *faulty, *USUAL])
    assert ([error.row for error in rows.errors], len(rows.table)) == ([1, 2], 101)


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (b", null]", "row 100: this is not a JSON object"),
        (b']}{"": []', "not JSON"),
        (b', {"y": "\xff"}]', "not UTF-8"),
        (b", {}" * 700_000 + b"]", "rows times their distinct fields"),
    ],
    ids=range(4),
)
def test_a_faulty_list_is_refused(end, message):
    with pytest.raises(DataError, match=message):
        decode_list(f"[{','.join(USUAL)}".encode() + end)


@pytest.mark.parametrize("half", ["d83d", "DC00"])
def test_half_an_emoji_becomes_a_question_mark(half):
    rows = as_lines([*USUAL, f'{{"y": "\\ud83d\\ude00 \\u{half}"}}'], written=["y"])
    assert rows.written["y"][-1] == "😀 ?"


def test_one_wide_row_cuts_its_block(save):
    rows = ['{"a": 1, "y": "hi"}\n'] * 3000
    rows[2900] = json.dumps({"a": 2, "y": "lo", "wide": [0] * 1500}) + "\n"
    assert as_lines([row.strip() for row in rows]).n_read == 2900
    assert read(save("".join(rows))).lines == list(range(1, 3001))


def test_a_key_may_change_between_blocks(save):
    found = read(save('{"a": 1, "y": "hi"}\n' * 1000 + '\n{"c": 1, "y": "hi"}\n' * 70))
    assert (found.rows[999:1001], found.lines[999:1001]) == ([{"a": 1}, {"c": 1}], [1000, 1002])


def test_a_new_key_on_each_row_is_refused_before_any_row_is_given(save):
    with pytest.raises(DataError, match=r"limit is 20,000.*If the keys are data"):
        read(save("".join(f'{{"key{row}": 1, "y": "hi"}}\n' for row in range(25_000))))
