import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.columns.floats import typed
from wych.columns.frames import as_table
from wych.columns.schema import SchemaInferrer
from wych.columns.text import pack_texts, words_of
from wych.kernels.tokens import unpack_tokens


def tokens_in(floats):
    tokens = np.empty(2 * len(floats), np.uint32)
    return tokens[: unpack_tokens(floats, tokens)].tolist()


def words_in(text):
    names = words_of(text)
    return [names[token] for token in tokens_in(pack_texts([text])[0])]


@given(st.lists(st.text("abcXYZ019_éЖ ,.-\n", max_size=900), min_size=1, max_size=4))
def test_tokens_are_the_words_that_a_regular_expression_finds(texts):
    for text, floats in zip(texts, pack_texts(texts), strict=True):
        assert [words_of(text)[token] for token in tokens_in(floats)] == re.findall(r"\w+", text.casefold())[
            :256
        ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("To be, or not to be", ["to", "be", "or", "not", "to", "be"]),
        ("买iPhone吗", ["买", "iphone", "吗"]),
        ("すごいカメラ", list("すごいカメラ")),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("می\u200cخواهم", ["می\u200cخواهم"]),
        ("Ko\u0308ln 👍 $5 \ud800", ["köln", "👍", "$", "5"]),
        ("a " * 300, ["a"] * 256),
    ],
)
def test_words_in_any_script(text, words):
    assert words_in(text) == words


def test_sentences_without_spaces_are_text():
    characters = np.random.default_rng(0).integers(0x4E00, 0x4F00, (300, 14))
    assert typed({"c": ["".join(map(chr, row)) for row in characters]})[1]["c"]["role"] == "text"


LISTS = [["b", "a"], ["a", "b", "a"], [], None, ["it's", "c, d"]]


@pytest.mark.parametrize(
    "X",
    [
        pa.table({"t": LISTS}),
        pl.DataFrame({"t": LISTS}),
        pd.DataFrame({"t": LISTS}),
        pa.table({"t": LISTS}).to_pandas(),
        {"t": [tags and set(tags) for tags in LISTS]},
        {"t": [tags if tags is None else str(tags) for tags in LISTS]},
    ],
)
def test_lists_of_words_are_tags_in_any_order_and_from_any_source(X):
    rows, columns = typed(X)
    assert columns["t"]["role"] == "tags"
    assert rows == typed([{"t": tags} for tags in LISTS])[0]
    assert rows[0] == rows[1] != rows[4]
    assert [list(row) for row in rows] == [["t.tags0"], ["t.tags0"], [], [], ["t.tags0"]]


def test_lists_of_numbers_keep_their_positions():
    assert typed([{"v": [0.5, "NA", 2]}])[0] == [{"v.0": 0.5, "v.2": 2}]


def test_hashes_are_spelt_again_also_for_late_values_and_in_bounded_memory():
    columns = SchemaInferrer()
    early = [
        {"shop": f"s{n % 1500 // 2}", "note": f"w{n} x{n} is all right", "tags": [f"t{n}"]}
        for n in range(6000)
    ]
    late = {"shop": "late", "note": "Nothing is all right", "tags": ["new"]}
    columns.observe(as_table(early + [late] * 16))
    row = dict(zip((feature.name for feature in columns.layout), columns.peek_one(late), strict=True))
    assert columns.spell("shop", row["shop"]) == "late"
    assert columns.spell("note", row["note.text0"] % 2**24) == "nothing"
    assert columns.spell("tags", row["tags.tags0"]) == "new"
    assert len(columns.describe()[0]["categories"]) <= 512
    (rare,) = words_of("aardvark")
    assert (columns.spell("note", rare), columns.spell("note", rare, "an Aardvark")) == (None, "aardvark")
