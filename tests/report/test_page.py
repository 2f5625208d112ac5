import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

import wych
from tests.estimators.public import plain_stream
from tests.report.results import CASES, case, rare_stream, result_of, stories, words
from wych.metrics.totals import Totals
from wych.report import render
from wych.report.alerts import thresholds
from wych.report.changes import Changes, stories_of
from wych.report.text import summary_lines
from wych.report.timeline import Timeline

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("name", CASES)
def test_any_result_gives_a_small_page_of_finite_figures(name):
    page = render(case(name))
    assert len(page.encode()) < 2_000_000
    assert not re.findall(r"\b(?:nan|inf|None|Undefined)\b|np\.", page)


@pytest.mark.parametrize(
    ("name", "section", "sentence"),
    [
        ("no rows", "verdict", "No rows have come yet."),
        ("no labels", "verdict", "No prediction could be checked yet."),
        ("ten rows", "verdict", "It is too early to say."),
        ("one class", "verdict", "There is only one class"),
        ("constant amount", "verdict", "Not clearly."),
        ("amounts", "verdict", "Yes. Its errors are"),
        ("amounts", "mistakes", "Can its intervals be trusted?"),
        ("unwatched", "changes", "without the monitors"),
        ("dated", "course", "15 Jan 2027 to 26 Feb 2027"),
        ("demo", "changes", "A new class, card_testing"),
        ("demo", "changes", "online"),  # a category, which events hold as a hash
        ("demo", "reliance", "distance_km"),
        ("demo", "reliance", "several experts"),
        ("crowded", "changes", "drifted 250 times"),
        ("crowded", "mistakes", "leaves out 490 others"),
        ("many classes", "mistakes", "was taken for topic_"),
        ("rare", "verdict", "Yes. Its average precision is"),
        ("rare", "alerts", "Alertsa day"),
        ("alerts", "alerts", "They caught a value of"),
        ("alerts", "course", "15 Jan 2027, 08:00 to 19 Jan 2027, 12:00"),
        ("good baseline", "verdict", "It loses to old: on the same rows"),
        ("poor baseline", "verdict", "Yes. It beats old, and the simple rules."),
        ("poor baseline", "verdict", "on the 75.0% of rows where that has a value"),
        ("poor baseline", "course", "old"),
        ("baseline of labels", "verdict", "old: on the same rows, with as many rows flagged, its recall"),
        ("baseline of labels", "course", "beside the baseline"),
        ("claims", "verdict", "Its root mean squared error was"),
        ("median claims", "verdict", "always giving the middle value so far"),
        ("keyed", "verdict", "the newest known label of the row's key, was right on"),
        ("keyed", "reliance", "What it takes from those histories"),
        ("labels stop", "verdict", "For 1,300 rows without a label"),
        ("no target", "verdict", "Has the data changed? Yes."),
        ("no target", "course", "The severity of each change"),
        ("marked up", "data", "1 had stray ones"),
    ],
)
def test_what_it_says(name, section, sentence):
    assert sentence in words(render(case(name)), section)


@pytest.mark.parametrize("name", ["claims", "median claims"])
def test_a_model_of_noise_is_not_praised(name):
    assert "Yes." not in words(render(case(name)), "verdict")


def test_the_table_of_thresholds_agrees_with_the_predictions():
    X, y, _ = rare_stream(12_000)
    job = wych.Job(model="oselm")
    answers = job.replay(X, y)
    given, fraud = answers.probabilities[1:, answers.classes.index("fraud")], y[1:] == "fraud"
    table = thresholds(job.result())
    assert len(table) >= 5
    for threshold in table:
        flagged = given >= float(threshold.probability)
        expected = flagged.mean(), fraud[flagged].mean(), flagged[fraud].mean()
        assert threshold[1:] == pytest.approx(expected, rel=0.08)


def test_the_terminal_leads_with_the_verdicts_measure_and_the_worst_event():
    result = case("rare")
    summary = result.summary | {"target": "y", "seconds": 1, "rows_per_second": 1, "notes": [], "events": 160}
    lines = list(summary_lines(summary, stories(40, "a", "new")))
    assert lines[3].split()[:4] == ["average", "precision", "for", "`fraud`"]
    assert "Incident 34 began" in lines[lines.index("Events (10 of 160, the worst first):") + 1]


def test_the_worst_keys_are_named_and_come_first():
    totals, random = None, np.random.default_rng(0)
    for shop, (n_rows, noise) in enumerate([(300, 5)] * 12 + [(110, 300), (5, 9000)]):
        visitors, job = random.normal(100, 20, (n_rows, 1)), wych.Job(task="regression", model="majority")
        job.replay(visitors, 2 * visitors[:, 0] + random.normal(0, noise, n_rows))
        (totals := totals or Totals(job.policy, False)).add(f"shop-{shop}", job.summary(), job.tally)
    page = render(totals.result(summary=totals.summary() | {"rows": 3715}, events=[]))
    assert "is highest for shop-12 (" in words(page, "verdict")
    listed = re.findall(r"shop-\d+<", page[page.index('id="keys"') :])
    assert (listed[0], listed[-1]) == ("shop-12<", "shop-13<") and "4 more keys" in page


def test_the_experts_weights_add_up_as_experts_come_and_go():
    _, *weights = case("keyed").expert_weights.values()
    np.testing.assert_allclose(sum(weights), 1, rtol=1e-5)


def test_the_questions_come_in_order():
    sections = re.findall('<section id="(.*?)"', render(case("demo")))
    assert sections == ["verdict", "course", "changes", "mistakes", "reliance", "data"]


@pytest.mark.parametrize(
    ("own", "no_change", "majority", "n_rows", "headline"),
    [
        (0.95, 0.80, 0.50, 1000, "Yes. It makes 75% fewer mistakes"),
        (0.95, 0.50, 0.90, 1000, "Yes. It makes 50% fewer mistakes"),
        (0.85, 0.50, 0.90, 1000, "No. A simple rule does better."),
        (0.92, 0.90, 0.50, 500, "Not clearly."),
        (0.92, 0.90, 0.50, 50_000, "Yes. It makes 20% fewer mistakes"),
        (0.901, 0.90, 0.50, 5_000_000, "Not clearly."),
        (1.0, 1.0, 0.5, 1000, "Not clearly."),
        (1.0, 0.5, 0.5, 99, "It is too early to say."),
    ],
)
def test_the_verdict_is_against_the_better_rule(own, no_change, majority, n_rows, headline):
    baselines = {"no_change": {"accuracy": no_change}, "majority": {"accuracy": majority}}
    summary = case("dated").summary | {"accuracy": own, "baselines": baselines, "scored": n_rows}
    assert headline in words(render(replace(case("dated"), summary=summary)), "verdict")


def test_the_verdict_warns_of_a_missed_class_and_a_bad_ending():
    rows, targets = plain_stream(3000)
    rare = ["rare" if n % 5 == 4 else "usual" for n in range(3000)]
    assert "finds 0% of the 600 rows of the class rare" in words(
        render(result_of(rows, rare, model="majority"))
    )
    verdict = words(render(result_of(rows, targets[:2400] + ["hi"] * 600, model="oselm")), "verdict")
    assert "Yes." in verdict and "Lately it has done worse" in verdict


def test_the_rolling_error_is_that_of_the_rows_before_each_point():
    rows, targets = plain_stream(4000)
    result = result_of(rows, targets, model="no-change")
    timeline, wrong = Timeline(result), np.r_[np.nan, np.array(targets[1:]) != targets[:-1]]
    expected = [np.nanmean(wrong[max(end - timeline.span, 0) : end]) for end in timeline.edges[1:]]
    np.testing.assert_allclose(
        timeline.rolling(*map(result.history.get, ("error", "scored")))[20:], expected[20:]
    )


def test_times_place_the_rows_only_if_they_run_forwards():
    timeline = Timeline(case("by the day"))
    assert (np.diff(timeline.at(timeline.edges)) > 0).all() and timeline.date(500)[:13] == "17 Jan 2027, "
    times = case("dated").history["time"]
    for jumbled in (times[::-1], np.random.default_rng(0).permutation(times)):
        result = replace(case("dated"), history=case("dated").history | {"time": jumbled})
        assert Timeline(result).axis.title == "row"


def test_the_worst_changes_come_first_with_their_endings():
    changes = Changes(replace(case("dated"), events=list(stories(40, "a", "new"))))
    told = {kind: [s for s in changes.featured if s.kind == kind] for kind in ("drift", "novel_class")}
    assert [s.events[1]["message"] for s in told["drift"]] == [
        f"Incident {n} is over." for n in range(34, 0, -7)
    ]
    assert [s.events[1]["group"] for s in told["novel_class"]] == [39, 38, 37, 36]


def test_an_ending_belongs_to_the_incident_with_its_onset():
    first, ending, _, _, second, *_ = stories(2, "a", "new")
    assert [story.events for story in stories_of([first, second, ending])] == [[second], [first, ending]]


def test_an_ending_whose_beginning_was_dropped_is_listed():
    page = render(replace(case("dated"), events=list(stories(1, "a", "new"))[1::2]))
    assert "Incident 0 is over." in words(page) and "is the new class new" in words(page)


def test_a_notebook_gets_the_same_page():
    frame = case("dated")._repr_html_()
    assert unescape(re.fullmatch('<iframe sandbox .*? srcdoc="([^"]*)"></iframe>', frame)[1]) == render(
        case("dated")
    )
