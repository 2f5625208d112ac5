import json
from pathlib import Path

import numpy as np
import pytest

from tests.columns.earlier_rows import ROWS
from wych.columns.frames import as_table
from wych.columns.schema import SchemaInferrer
from wych.columns.targets import Classes
from wych.persist.migrations.columns import from_2


@pytest.mark.parametrize("by_row", [False, True])
def test_columns_of_format_2_go_on_with_the_features_that_they_had(by_row):
    saved = json.loads(Path(__file__).with_name("format_2.json").read_text())
    from_2(saved)
    columns = SchemaInferrer.restore(saved["columns"])
    layout = columns.layout
    if by_row:
        values = np.array([columns.observe_one(x) for x in ROWS[64:]])
    else:
        values = np.vstack([block for block, _ in columns.observe(as_table(ROWS[64:]))])
    assert np.nansum(values, axis=0).tolist() == saved["sums"]
    columns.observe(as_table(ROWS * 11))
    assert columns.layout == layout


def test_classes_of_format_2_keep_their_numbers():
    classes = Classes.restore({"merge_spellings": True, "spellings": ["7", "07", "8"], "labelled": 3})
    assert classes.encode(["007", "8"]).tolist() == [0, 1]
