"""Migrations of the columns' roles."""

from wych.columns.cells import tidy
from wych.columns.parsers import parser_for
from wych.columns.roles import SAMPLE_SIZE
from wych.core.state import Tree


def from_2(owner: Tree) -> None:
    """Convert the columns of a job or of a table's estimator. Their roles and features stay as they are."""
    tree = owner["columns"]
    tree["rows"], tree["births"] = [*tree["rows"], 0], [*tree["births"], 0]
    begun = (column["name"] for column in tree["columns"] if column["role"] != "empty")
    tree["positional"] = [name.removesuffix(".0") for name in begun if name.endswith(".0")]
    hashes = parser_for("category", tuple(tree["options"]["missing"]))
    for column in tree["columns"]:
        examples, last_time = column.pop("examples"), column.pop("last_time")
        names = [[int(hashes[cell]), str(tidy(cell))] for cell in examples if hashes[cell] >= 0]
        column["vocabulary"] = names if column["role"] == "category" else None
        column["recent_times"] = [] if last_time is None else [last_time]
        column["counter"] = None
        # Today's rules would take some of these for times, durations or keys.
        is_settled = column["role"] in ("category", "identifier") and column["present"] >= SAMPLE_SIZE
        if is_settled or column["fixed"]:
            column |= {"fixed": True, "sampling": "none", "sample": []}
