"""The models that run on a stream, by name. Importing this loads none of them."""

from typing import NamedTuple


class Entry(NamedTuple):
    summary: str
    paper: str
    classification: str | None  # "module:class" of the learner for that task
    regression: str | None = None


CATALOGUE = {
    "default": Entry(
        "A mixture of fast experts, each good at a different pace of change",
        "",
        "wych.models.default.learner:MixtureClassifier",
        "wych.models.default.learner:MixtureRegressor",
    ),
    "no-change": Entry(
        "A baseline: the newest label",
        "",
        "wych.models.baselines:NoChange",
        "wych.models.baselines:LastValue",
    ),
    "majority": Entry(
        "A baseline: the most common class, or the mean",
        "",
        "wych.models.baselines:Majority",
        "wych.models.baselines:Mean",
    ),
}
