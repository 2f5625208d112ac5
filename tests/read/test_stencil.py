import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.read.reading import read
from wych.columns.cells import flatten
from wych.columns.frames import of_records
from wych.read.feed import Chunk
from wych.read.stencil import read_by_stencil

LINE = '{"n": [' + "0, " * 30 + '1], "a": %s, "in": {"b": %s}, "y": "hi"}\n'
FIRST = LINE % (1, 2)
VALUES = st.one_of(
    st.from_regex(r"-?(0|[1-9][0-9]{0,19})(\.[0-9]{1,17})?", fullmatch=True),
    st.one_of(st.none(), st.booleans(), st.floats(), st.text(',}"\\é1')).map(json.dumps),
)
SCRAPS = st.text('01-.e,:"\\[]{} ', max_size=6)


def by_stencil(text):
    found = read_by_stencil(Chunk(text.encode(), 1, text.count("\n"), 0), ["y"])
    return found and (contents(found[0]), found[1]["y"])


def by_python(text):
    records = [flatten(json.loads(line)) for line in text.splitlines()]
    return contents(of_records(records)), [record["y"] for record in records]


def contents(table):
    return repr({name: table.column(at) for at, name in enumerate(table.names)})


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=4))
@example([("-0", "-0.0"), ("0.1", "9007199254740993")])
def test_any_values_are_read_as_python_reads_them(rows):
    text = "".join(LINE % row for row in rows)
    assert by_stencil(text) == by_python(text)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.one_of(SCRAPS, VALUES), st.one_of(SCRAPS, VALUES))
@example("01", "1")
@example("1.", "1")
@example("[1", "2],3")
@example("1", "2,3")
def test_a_line_is_read_rightly_or_left_alone(a, b):
    text = FIRST + LINE % (a, b)
    assert (found := by_stencil(text)) is None or found == by_python(text)


def test_lines_of_another_shape_are_left_alone():
    for other in ["\n", "[1]\n", FIRST[:-9] + "\n", FIRST.replace('"a"', '"c"'), FIRST[:-1] + FIRST]:
        assert by_stencil(FIRST + other) is None
    assert by_stencil(FIRST.replace('"n"', '"y": {}, "n"')) is None


def test_a_key_may_change_between_blocks(save):
    found = read(save(FIRST * 1000 + FIRST.replace('"a"', '"c"') * 40))
    assert [(row.get("a"), row.get("c")) for row in found.rows[999:1001]] == [(1, None), (None, 1)]
