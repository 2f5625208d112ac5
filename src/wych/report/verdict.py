"""Is the model any good? The answer in words, against the simple rules."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from wych.events.describe import quote
from wych.metrics.result import Result
from wych.report.mistakes import by_misses
from wych.report.words import count, number, share

FEWEST_ROWS = 100  # on which a verdict may rest
_MARGIN = 0.03  # A smaller share of the error is a tie.
_RULES = {
    "no_change": ("No change", "repeating the newest known label"),
    "majority": ("Majority", "always naming the most common class"),
    "last_value": ("Last value", "repeating the newest known value"),
    "median": ("Median", "always giving the middle value so far"),
    "key_last": ("Key's last", "repeating the newest known label of the row's key"),
    "mean": ("Mean", "always giving the average so far"),
}

Standing = Literal["better", "level", "worse", "unknown"]


class Rule(NamedTuple):
    title: str
    method: str
    error: float


class Score:
    """A summary's error beside the simple rules'. An error is a share of rows, or a mean amount."""

    def __init__(self, summary: Mapping[str, Any]) -> None:
        self.in_amounts, self.scored = "mae" in summary, summary["scored"]
        self.model = "wych" if (model := summary.get("model", "default")) == "default" else model
        self.error = self._error_in(summary)
        self.rules = [
            Rule(*_RULES[rule], self._error_in(figures)) for rule, figures in summary["baselines"].items()
        ]
        self.best = min(self.rules, key=lambda rule: rule.error)
        self.measure = "Average error" if self.in_amounts else "Rows predicted wrongly"

    def _error_in(self, figures: Mapping[str, Any]) -> float:
        figure = figures["mae" if self.in_amounts else "accuracy"]
        return math.nan if figure is None else figure if self.in_amounts else 1 - figure

    def show(self, error: float) -> str:
        return "–" if math.isnan(error) else number(error) if self.in_amounts else share(error)

    def compare(self, error: float, rival: float, n_rows: int) -> Standing:
        if n_rows < FEWEST_ROWS or math.isnan(error + rival):
            return "unknown"
        # Two standard errors of McNemar's test, had the two never erred on the same row.
        chance = 0 if self.in_amounts else 2 * math.sqrt((error + rival) / n_rows)
        if abs(error - rival) <= max(chance, _MARGIN * rival):
            return "level"
        return "better" if error < rival else "worse"

    @property
    def rank(self) -> float:
        """A key that sorts the best first."""
        return self.error if self.scored else math.inf

    @property
    def standing(self) -> Standing:
        return self.compare(self.error, self.best.error, self.scored)


class Verdict(NamedTuple):
    standing: Standing
    headline: str
    sentences: list[str]


def verdict_on(result: Result, score: Score) -> Verdict:
    summary, show, best = result.summary, score.show, score.best
    if not summary["rows"]:
        return Verdict("unknown", "No rows have come yet.", [])
    if not score.scored:
        why = "A row counts once its label is known, if the model had learned from an earlier label."
        return Verdict("unknown", "No prediction could be checked yet.", [why])
    if len(seen := [entry["label"] for entry in summary.get("classes", ())]) == 1:
        why = f"Every label so far is {quote(seen[0])}, so any rule is always right."
        return Verdict("unknown", "There is only one class, and nothing to tell apart.", [why])
    own, rival = (
        f"off by {show(error)}" if score.in_amounts else f"right on {share(1 - error)}"
        for error in (score.error, best.error)
    )
    facts = (
        f"It was {own} {'on average, over' if score.in_amounts else 'of'} {count(score.scored, 'row')}. "
        f"The best simple rule, {best.method}, was {rival}."
    )
    leaks = [f"Take care: {note}." for note in summary.get("notes", ()) if "gives the target away" in note]
    sentences = [facts, *leaks, *_lately(result, score), *_missed(summary)]
    return Verdict(score.standing, _headline(score), sentences)


def _headline(score: Score) -> str:
    if score.standing == "better":
        saved = f"{math.floor(100 * (1 - score.error / score.best.error) + 1e-9)}%"
        if score.in_amounts:
            return f"Yes. Its errors are {saved} smaller than those of the best simple rule."
        return f"Yes. It makes {saved} fewer mistakes than the best simple rule."
    return {
        "level": "Not clearly. A simple rule does about as well.",
        "worse": "No. A simple rule does better.",
        "unknown": "It is too early to say.",
    }[score.standing]


def _lately(result: Result, score: Score) -> list[str]:
    """Speak up if the end of the stream tells another story than the whole."""
    history = result.history
    if not history or not len(recent := np.flatnonzero(history["scored"])):
        return []
    recent = recent[-max(len(recent) // 5, 1) :]
    n_rows = history["scored"][recent]
    error, *rivals = (
        float(np.average(history[series][recent], weights=n_rows))
        for series in ("error", "no_change_error", "majority_error")
    )
    standing = score.compare(error, min(rivals), n_rows.sum())
    if standing in (score.standing, "level", "unknown"):
        return []
    return [
        f"Lately it has done {standing} than the simple rules: its error on the last {n_rows.sum():,} rows "
        f"is {score.show(error)}, against {score.show(min(rivals))}."
    ]


def _missed(summary: Mapping[str, Any]) -> list[str]:
    """Accuracy can look fine while a rare class, often the one that matters, goes unfound."""
    missed = [entry for entry in summary.get("classes", ()) if entry["rows"] >= 20 and entry["recall"] < 0.5]
    if not missed:
        return []
    worst = by_misses(missed)[0]
    others = f", and under half of {count(len(missed) - 1, 'other class', 'other classes')}"
    return [
        f"Take care: it finds {share(worst['recall'])} of the {worst['rows']:,} rows "
        f"of the class {quote(worst['label'])}{others * (len(missed) > 1)}."
    ]
