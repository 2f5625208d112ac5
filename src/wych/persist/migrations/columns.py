"""Migrations of the columns' roles."""

from wych.columns.table import tidy
from wych.columns.values import reader
from wych.core.state import Tree


def from_2(owner: Tree) -> None:
    """Convert the columns of a job or of a table's estimator. Their features stay as they are."""
    tree = owner["columns"]
    read = reader("category", tuple(tree["options"]["missing"]))
    tree["vocabularies"] = [
        [
            column["name"],
            [[int(read[cell]), str(tidy(cell))] for cell in column["examples"] if read[cell] >= 0],
        ]
        for column in tree["columns"]
        if column["role"] == "category"
    ]
    firsts = (column["name"] for column in tree["columns"] if column["role"] != "empty")
    tree["positional"] = [name.removesuffix(".0") for name in firsts if name.endswith(".0")]
