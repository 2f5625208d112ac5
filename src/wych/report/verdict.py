"""Is the model any good? The answer in words, against the simple rules and any baseline column."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from wych.events.wording import listing, quote
from wych.metrics.tally import LEAST_PROBABILITY
from wych.report.mistakes import by_misses
from wych.report.scorecard import MEASURES, Duel, Scorecard, Standing
from wych.report.words import count, number, share

_NAMED_KEYS = 3


class Verdict(NamedTuple):
    standing: Standing
    headline: str
    sentences: list[str]


def verdict_on(card: Scorecard, history: Mapping[str, Any] | None = None) -> Verdict:
    """Judge a summary. With the `history` of its result, also say if the stream ended otherwise."""
    summary = card.summary
    if not summary["rows"]:
        return Verdict("unknown", "No rows have come yet.", [])
    if not card.scored:
        why = "A row counts once its label is known, if the model had learned from an earlier label."
        return Verdict("unknown", "No prediction could be checked yet.", [why, *expectation(summary)])
    if len(seen := [entry["label"] for entry in summary.get("classes", ())]) == 1:
        why = f"Every label so far is {quote(seen[0])}, so any rule is always right."
        return Verdict("unknown", "There is only one class, and nothing to tell apart.", [why])
    rules, baseline = card.against_rules, card.against_baseline
    # A rare class is judged by its ranking, and then by its probabilities.
    calibration = Scorecard(summary, "log_loss").against_rules if rules.measure.is_gain else None
    notes = summary.get("notes", ())
    sentences = [
        _facts(card, rules, calibration),
        *beside_baseline(card),
        *(f"Take care: {note}." for note in notes if "gives the target away" in note),
        *worst_keys(card.keys_worst_first),
        *_lately(card, history or {}),
        *([] if rules.measure.is_gain else _missed(summary)),
        *estimation(summary),
        *expectation(summary),
    ]
    return Verdict(*_headline(rules, calibration, baseline), sentences)


def _headline(rules: Duel, calibration: Duel | None, baseline: Duel | None) -> tuple[Standing, str]:
    if rules.standing != "better":
        return rules.standing, {
            "level": "Not clearly. A simple rule does about as well.",
            "worse": "No. A simple rule does better.",
            "unknown": "It is too early to say.",
        }[rules.standing]
    if baseline and baseline.standing != "unknown":
        column = quote(baseline.rival.title)
        return {
            "better": ("better", f"Yes. It beats {column}, and the simple rules."),
            "level": ("level", f"It beats the simple rules. It does about as well as {column}."),
            "worse": ("worse", f"Not good enough. It beats the simple rules, but {column} does better."),
        }[baseline.standing]  # type: ignore[return-value]
    if calibration and calibration.standing == "worse":
        return "level", "Partly. It ranks the rows well, but a simple rule gives better probabilities."
    own, rival = rules.own, rules.rival.figure
    if rules.measure.is_gain:
        gain = f"{number(own / rival, 2)} times" if own >= 2 * rival > 0 else "above"
        return "better", f"Yes. Its average precision is {gain} that of the best simple rule."
    saved = f"{math.floor(100 * (1 - own / rival) + 1e-9)}%"
    if rules.measure.key == "accuracy":
        return "better", f"Yes. It makes {saved} fewer mistakes than the best simple rule."
    subject = "log loss is" if rules.measure.key == "log_loss" else "errors are"
    return "better", f"Yes. Its {subject} {saved} smaller than the best simple rule's."


def positives(summary: Mapping[str, Any]) -> str:
    """Name the rows that the ranking looks for."""
    if "negative" in summary:
        return f"any class but {quote(summary['negative'])}"
    return quote(summary["positive"]) if "positive" in summary else "the rarer classes"


def _facts(card: Scorecard, rules: Duel, calibration: Duel | None) -> str:
    measure, own, rival, _ = rules
    rows = count(card.scored, "row")
    if measure.key == "accuracy":
        return (
            f"It was right on {share(1 - own)} of {rows}. "
            f"The best simple rule, {rival.method}, was right on {share(1 - rival.figure)}."
        )
    facts = (
        f"Its {measure.name} was {measure.show(own)}, over {rows}. "
        f"That of the best simple rule, {rival.method}, was {measure.show(rival.figure)}."
    )
    if calibration is None:
        return facts
    return (
        f"It is judged by how well it ranks the {share(card.summary['positive_share'])} of rows that are "
        f"{positives(card.summary)}. {facts} Its log loss was {number(calibration.own)}, "
        f"against {number(calibration.rival.figure)} for the best rule."
    )


def beside_baseline(card: Scorecard) -> list[str]:
    if not (card.scored and (duel := card.against_baseline)):
        return []
    measure, own, rival, standing = duel
    column, part = quote(rival.title), card.summary["baseline"]["share"]
    unreadable = card.summary["baseline"].get("unreadable")
    strays = (
        f"In {share(unreadable)} of rows, {column} is neither a known class nor a probability"
        if unreadable
        else ""
    )
    if not part and strays:
        return [f"{strays}, so it was not compared. Give it the target's labels, or values from 0 to 1."]
    if not part:
        return [f"The baseline {column} had no value in any scored row."]
    outcome = {
        "better": f"It beats {column}",
        "level": f"It does about as well as {column}",
        "worse": f"It loses to {column}",
        "unknown": f"It is too early to compare it with {column}",
    }[standing]
    rows = "the same rows" if part > 1 - 1e-9 else f"the {share(part)} of rows where that has a value"
    flags = ", with as many rows flagged," if measure.key == "recall" else ""
    figures = f"{measure.show(own)}, against {measure.show(rival.figure)}"
    sentence = f"{outcome}: on {rows}{flags} its {measure.name} is {figures}."
    return [sentence, f"{strays}, and counts as empty."] if strays else [sentence]


def worst_keys(cards: Sequence[Scorecard]) -> list[str]:
    """Name the keys with the highest errors, and those that lose most to a simple rule."""
    cards = [card for card in cards if not card.is_small]
    if len(cards) < 2:
        return []
    measure, usual = cards[0].measure, median(card.figure for card in cards)
    named = [
        f"{quote(card.summary['key'])} ({measure.show(card.figure)})"
        for card in cards[:_NAMED_KEYS]
        if card.figure > usual
    ]
    sentences = []
    if named:
        typical = f"{measure.show(usual)} for a typical key"
        sentences.append(f"The {measure.name} is highest for {listing(named)}, against {typical}.")
    duels = [(card.against_rules, card.summary["key"]) for card in cards]
    if lost := sorted((duel.rival.figure / duel.own, key) for duel, key in duels if duel.standing == "worse"):
        losers = listing([quote(key) for _, key in lost[:_NAMED_KEYS]], len(lost))
        sentences.append(f"A simple rule does better for {losers}.")
    return sentences


def standings(cards: Sequence[Scorecard]) -> Counter[Standing]:
    return Counter(card.against_rules.standing for card in cards)


def expectation(summary: Mapping[str, Any]) -> list[str]:
    """Say what accuracy to expect of the rows that have no label yet."""
    if "expected_accuracy" not in summary:
        return []
    return [
        f"For {count(summary['unlabelled_rows'], 'row')} without a label, its probabilities lead one to "
        f"expect an accuracy of {share(summary['expected_accuracy'])}. That cannot see a changed concept, "
        "where the same rows now have other labels."
    ]


def estimation(summary: Mapping[str, Any]) -> list[str]:
    if "effective_rows" not in summary:
        return []
    return [
        "The figures are estimates for all rows: each label is weighted by the inverse of the chance that it "
        f"was asked for. They are about as precise as from {count(summary['effective_rows'], 'random row')}."
    ]


def _lately(card: Scorecard, history: Mapping[str, Any]) -> list[str]:
    """Speak up if the end of the stream tells another story than the whole."""
    measure = MEASURES["log_loss"] if card.measure.is_gain else card.measure
    if not history or not len(recent := np.flatnonzero(history["scored"])):
        return []
    recent = recent[-max(len(recent) // 5, 1) :]
    weights, power = history["scored"][recent], 0.5 if measure.key == "rmse" else 1
    own, *rivals = (
        float(np.average(series[recent], weights=weights) ** power)
        for series in (history[measure.series], *rule_series(card, history, measure.series).values())
    )
    part = weights.sum() / history["scored"].sum()
    standing = card.compare(measure, own, min(rivals), part)
    if standing in (card.against_rules.standing, "level", "unknown"):
        return []
    return [
        f"Lately it has done {standing} than the simple rules: its {measure.name} on the last "
        f"{count(weights.sum(), 'row')} is {measure.show(own)}, against {measure.show(min(rivals))}."
    ]


def rule_series(card: Scorecard, history: Mapping[str, Any], series: str) -> dict[str, Any]:
    """Give each simple rule's part of a history by its title, the best rule first."""
    if series == "log_loss":  # Of the majority rule, this follows from how often it was wrong, and on what.
        rule = next(rule for rule in card.rules if rule.title == "Majority")
        figures, new_cost = card.summary["baselines"][rule.key], -math.log(LEAST_PROBABILITY)
        new, wrong = history["new_class"], history["majority_error"]
        all_new = np.nansum(new * history["scored"]) / history["scored"].sum()
        right = max(figures["accuracy"], 1e-9)
        missed = figures["log_loss"] + right * math.log(right) - all_new * new_cost
        miss_cost = max(missed, 0) / max(1 - right - all_new, 1e-9)
        return {rule.title: new * new_cost + (wrong - new) * miss_cost - (1 - wrong) * math.log(right)}
    prefixes = {"last_value": "no_change", "mean": "majority"}
    rules = sorted(card.rules, key=lambda rule: card.measure.badness(rule.figure))
    keys = {rule.title: rule.key.removesuffix("_rule") for rule in rules}
    return {title: history[f"{prefixes.get(key, key)}_{series}"] for title, key in keys.items()}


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
