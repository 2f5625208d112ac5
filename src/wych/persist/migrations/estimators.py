"""Migrations of what holds a job: an estimator, or the jobs of many keys."""

from wych.core.state import Tree


def from_2(tree: Tree) -> None:
    """Name the aim that the default model then had for amounts. `tree` is a whole file's."""
    state = tree.get("state", {})
    if tree.get("kind") == "Regressor":
        state["params"]["aim"] = "median"
    elif tree.get("kind") == "KeyedJobs":
        keywords = state["keywords"]
        if keywords.get("task") == "regression" and keywords.get("model", "default") == "default":
            keywords["parameters"] = keywords.get("parameters", {}) | {"aim": "median"}
