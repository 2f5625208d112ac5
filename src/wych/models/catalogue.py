"""The models that run on a stream, by name. Importing this loads none of them."""

from typing import NamedTuple


class Entry(NamedTuple):
    summary: str
    paper: str
    classification: str | None  # "module:class" of the learner for that task
    regression: str | None = None


CATALOGUE = {
    "default": Entry(
        "A stack of experts with short and long memories, and each key's history",
        "",
        "wych.models.default.learner:DefaultClassifier",
        "wych.models.default.learner:DefaultRegressor",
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
    "oselm": Entry(
        "Online sequential extreme learning machine",
        "Liang et al. 2006",
        "wych.models.papers.elm.online:OSELM",
        "wych.models.papers.elm.online:OSELMRegression",
    ),
    "eoselm": Entry(
        "The mean of several OS-ELMs", "Lan, Soh and Huang 2009", "wych.models.papers.elm.online:EOSELM"
    ),
    "cweoselm": Entry(
        "OS-ELMs weighted by accuracy and size",
        "Yu, Sun and Wang 2019",
        "wych.models.papers.elm.boosted:CWEOSELM",
    ),
    "delm": Entry(
        "PCA and boosted OS-ELMs that start afresh on drift",
        "Hamidzadeh and Moradi 2022",
        "wych.models.papers.elm.boosted:DELM",
    ),
    "knn": Entry(
        "An ensemble of nearest neighbours in recent chunks",
        "Li et al. 2020 (a baseline)",
        "wych.models.papers.neighbours.knn:ChunkKNN",
    ),
    "mineclass": Entry(
        "Chunk neighbours that find new classes among their outliers",
        "Masud et al. 2009",
        "wych.models.papers.neighbours.novelty:MineClass",
    ),
    "cncbm": Entry(
        "MineClass with a Mahalanobis index", "Li et al. 2020", "wych.models.papers.neighbours.novelty:CNCBM"
    ),
}
