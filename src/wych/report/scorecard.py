"""A summary's scores by the measure that suits its task, beside those of the simple rules and a baseline."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from wych.report.words import number, share

FEWEST_ROWS = 100  # on which a verdict may rest
FEWEST_POSITIVES = 20
_FEWEST_OF_KEY = 20  # scored rows, for a key to count among the worst

Standing = Literal["better", "level", "worse", "unknown"]

_RULES = {
    "no_change": ("No change", "repeating the newest known label"),
    "majority": ("Majority", "always naming the most common class"),
    "last_value": ("Last value", "repeating the newest known value"),
    "mean": ("Mean", "always giving the average so far"),
    "median": ("Median", "always giving the middle value so far"),
    "key_last": ("Key's last", "repeating the newest known label of the row's key"),
}


class Measure(NamedTuple):
    key: str  # in a summary
    title: str
    name: str  # within a sentence
    series: str  # what a history has of it, or in its place
    is_gain: bool = False  # whether more is better
    margin: float = 0.03  # A smaller share of the rival's figure is a tie.

    def of(self, figures: Mapping[str, Any]) -> float:
        """Read the figure, or NaN. Accuracy is read as the share of wrong rows."""
        figure = figures.get(self.key)
        return math.nan if figure is None else 1 - figure if self.key == "accuracy" else figure

    def show(self, figure: float) -> str:
        if math.isnan(figure):
            return "–"
        return share(figure) if self.key in ("accuracy", "recall") else number(figure)

    def badness(self, figure: float) -> float:
        """A key that sorts the best first, and an undefined figure last."""
        return math.inf if math.isnan(figure) else -figure if self.is_gain else figure


MEASURES = {
    measure.key: measure
    for measure in (
        Measure("accuracy", "Rows predicted wrongly", "error", "error"),
        Measure("average_precision", "Average precision", "average precision", "log_loss", is_gain=True),
        Measure("recall", "Positives found with as many flags", "recall", "error", is_gain=True),
        Measure("log_loss", "Log loss", "log loss", "log_loss"),
        Measure("mae", "Mean absolute error", "mean absolute error", "error"),
        Measure("rmse", "Root mean squared error", "root mean squared error", "squared_error", margin=0.015),
    )
}


class Rival(NamedTuple):
    key: str  # among the summary's baselines
    title: str
    method: str
    figure: float


class Duel(NamedTuple):
    """The model against one rival, on the same rows."""

    measure: Measure
    own: float
    rival: Rival
    standing: Standing


class Scorecard:
    """Judges a summary by `measure`, or by the one that the summary names."""

    def __init__(self, summary: Mapping[str, Any], measure: str | None = None) -> None:
        self.summary, self.scored = summary, summary.get("scored", 0)
        self.measure = MEASURES[measure or summary.get("measure", "accuracy")]
        self.model = "wych" if (model := summary.get("model", "default")) == "default" else model
        self.in_amounts = "mae" in summary
        self.figure = self.measure.of(summary)
        column = summary.get("baseline", {}).get("column")
        self.rules = [
            Rival(key, *_RULES[key.removesuffix("_rule")], self.measure.of(figures))
            for key, figures in summary.get("baselines", {}).items()
            if key != column
        ]

    @property
    def against_rules(self) -> Duel:
        best = min(self.rules, key=lambda rule: self.measure.badness(rule.figure))
        return Duel(self.measure, self.figure, best, self.compare(self.measure, self.figure, best.figure))

    @property
    def against_baseline(self) -> Duel | None:
        """Compare with the baseline column, by the nearest measure that its values allow."""
        if not (baseline := self.summary.get("baseline")):
            return None
        column, figures = baseline["column"], self.summary["baselines"][baseline["column"]]
        choices = self.measure.key, *("recall",) * self.measure.is_gain, "accuracy"
        measure = MEASURES[next((key for key in choices if key in figures), self.measure.key)]
        own, rival = measure.of(baseline["wych"]), Rival(column, column, "the baseline", measure.of(figures))
        return Duel(measure, own, rival, self.compare(measure, own, rival.figure, baseline["share"] or 0))

    def compare(self, measure: Measure, own: float, rival: float, part: float = 1.0) -> Standing:
        """Say how one figure stands to another, where both are over this `part` of the scored rows."""
        n_rows = part * self.summary.get("effective_rows", self.scored)
        n_positives = n_rows * (self.summary.get("positive_share") or 0)
        if (
            n_rows < FEWEST_ROWS
            or math.isnan(own + rival)
            or (measure.is_gain and n_positives < FEWEST_POSITIVES)
        ):
            return "unknown"
        chance = 0.0
        if measure.key == "accuracy":  # two standard errors of McNemar's test, had they never erred together
            chance = 2 * math.sqrt(max(own + rival, 0) / n_rows)
        elif measure.is_gain:  # two of a share of the positives
            chance = 2 * math.sqrt(max(own * (1 - own), rival * (1 - rival), 0) / n_positives)
        scale = min(rival, 1 - rival) if measure.is_gain else rival
        if abs(own - rival) <= max(chance, measure.margin * scale):
            return "level"
        return "better" if (own > rival) == measure.is_gain else "worse"

    @cached_property
    def keys_worst_first(self) -> list["Scorecard"]:
        """Score each key of a run with `--by`. Those with too few rows to tell come last."""
        # A small key may have no positive row, and so no ranking.
        measure = "log_loss" if self.measure.is_gain else self.measure.key
        cards = [Scorecard(entry, measure) for entry in self.summary.get("keys", ())]
        return sorted(cards, key=lambda card: (card.is_small, -card.figure if card.scored else 0))

    @property
    def is_small(self) -> bool:
        return self.scored < _FEWEST_OF_KEY
