import json
from pathlib import Path

import pytest

from tests.cli.command import plain_records, refusal, summary, write, wych
from tests.report.results import words


@pytest.fixture(autouse=True)
def _rows(_in_an_empty_folder):
    write("rows.csv", plain_records(1500))


def test_each_model_scores_as_it_does_in_a_run_and_the_best_comes_first():
    shared = "rows.csv --target y --delay 50 --limit 1200 --seed 3 --ignore b"
    compared = json.loads(wych(f"compare {shared} --models no-change,fast --models oselm:n_hidden=5 --json"))
    alone = {
        "no-change": "--model no-change",
        "fast": "--preset fast",
        "oselm:n_hidden=5": "--model oselm --set n_hidden=5",
    }
    for name, options in alone.items():
        assert summary(f"run {shared} {options}").items() <= compared[name].items()
    accuracies = [figures["accuracy"] for figures in compared.values()]
    assert accuracies == sorted(accuracies, reverse=True)
    page = Path("wych-comparison.html").read_text(encoding="utf-8")
    assert f"{next(iter(compared))} has the lowest error" in words(page)
    assert page.count("<svg") == page.count("<table") == 1 and page.count('<path class="line c') == 3


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [
        (False, {"default", "fast", "oselm", "delm", "knn", "(no", "(majority)"}),
        (True, {"default", "fast", "oselm", "(last", "(mean)", "(median)"}),
    ],
)
def test_the_usual_models_suit_the_task(amounts, expected):
    write("rows.csv", plain_records(1500, amounts=amounts))
    lines = wych("compare rows.csv --target y").splitlines()
    assert {line.split()[0] for line in lines if line.startswith("  ")} == {"model", *expected}


@pytest.mark.parametrize("options", ["--limit 0", "--limit 5", "--label-fraction 0"])
def test_a_stream_too_short_to_judge(options):
    wych(f"compare rows.csv --target y {options}")
    assert "too early to say" in Path("wych-comparison.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("rows.csv --models default,osleml", "no model called 'osleml'"),
        ("rows.csv --models oselm:size=3", "no parameter 'size'"),
        ("rows.csv --models oselm:200", "as in oselm:n_hidden=200"),
        (f"rows.csv --models {','.join(f'oselm:n_hidden={n}' for n in range(1, 10))}", "up to 8"),
        ("rows.csv --report rows.csv", "would overwrite"),
        ("-", "cannot be a pipe"),
    ],
)
def test_a_slip_is_refused_before_any_model_runs(options, message):
    assert message in refusal(f"compare {options} --target y")
    assert "Running" not in wych(f"compare {options} --target y", status=2)
