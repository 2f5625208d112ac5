"""What earlier releases saved opens whole, and goes on learning."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors

import wych
from tests.cli.command import column, summary
from tests.persist import releases
from tests.persist.releases import HERE, JOBS, N_ROWS, N_SAVED, feed, numbers, target_of

REST = releases.stream().slice(N_SAVED)


@pytest.fixture(params=sorted(HERE.glob("format_*.tar.xz")), ids=lambda path: path.name.split(".")[0])
def said(request, tmp_path, monkeypatch):
    """Unpack a format's archive into the current folder, and give the summaries of its jobs."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall()
    return json.loads(Path("summaries.json").read_text())


def assert_same_figures(now, then):
    for name in ("rows", "scored", "unanswered", "accuracy", "log_loss", "mae", "rmse"):
        assert now.get(name) == pytest.approx(then.get(name)), name
    for name in ("joined", "defaulted", "unknown"):
        assert now.get("labels", {}).get(name, 0) == then.get("labels", {}).get(name, 0), name


def copy_of(model):
    wych.save(model, "again.wych")
    return wych.load("again.wych")


@pytest.mark.parametrize(("number", "name"), [(1, "first_release.wych"), (2, "format_2.wych")])
def test_a_job_of_payments(number, name):
    with safetensors.safe_open(HERE / name, "numpy") as file:
        assert file.metadata()["wych_format"] == str(number)
    job, rest = wych.load(HERE / name), wych.streams.transactions(10_000, drifts=()).table.slice(300, 2000)
    assert (job.n_rows, job.classes) == (300, ["ok", "fraud"])
    assert job.label(["299"], ["ok"]) == {"joined": 1}
    job.reset_scores()
    job.replay(rest.drop_columns("status"), rest["status"])
    figures = job.summary()
    assert figures["unanswered"] == 0
    assert figures["accuracy"] > figures["baselines"]["majority"]["accuracy"]


@pytest.mark.parametrize("name", releases.estimators())
def test_an_estimator(said, name):
    model, X, y = copy_of(wych.load(f"{name}.wych")), numbers(REST), target_of(name, REST)
    assert model.score(X, y) > 0.8
    if hasattr(model, "partial_fit"):
        other = -y if name.endswith("Regressor") else np.where(y == "high", "low", "high")
        before = model.predict(X)
        for _ in range(2):
            model.partial_fit(X, other)
        assert (model.predict(X) != before).mean() > 0.3


@pytest.mark.parametrize("name", JOBS)
def test_a_job(said, name):
    job = wych.load(f"job-{name}.wych")
    assert_same_figures(job.summary(), said[name])
    assert all(
        getattr(job.settings, key) == value for key, value in JOBS[name].items() if key != "parameters"
    )
    twin = copy_of(job)
    for each in (job, twin):
        each.reset_scores()
        feed(name, each, REST)
    figures = job.summary()
    assert figures == twin.summary()
    assert abs(figures["scored"] - len(REST)) <= (
        101 if name == "complaints" else 0
    )  # Those are scored late.
    if name not in ("no-change", "majority"):
        assert figures["r2" if "amounts" in name else "accuracy"] > 0.8


def test_waiting_rows_and_early_labels(said):
    job = wych.load("job-text.wych")
    assert job.label(["p", "q", "q"], ["low", "high", "low"]) == {"joined": 1, "duplicate": 1, "corrected": 1}
    job.observe(REST.select(["a", "b", "shop", "note", "when"]).slice(0, 1), ["early"])
    assert job.summary()["labels"].items() >= {"early": 1, "waiting_rows": 1}.items()
    assert job.summary()["scored"] == said["text"]["scored"] + 2


def test_a_job_for_each_key(said):
    keyed = wych.load("by.wych")
    assert sorted(keyed.jobs) == ["north", "south", "west"]
    assert sum(job.n_rows for job in keyed.jobs.values()) == N_SAVED
    figures = summary("run rows.csv --load by.wych --by shop --delay 20")
    assert figures["unanswered"] == 0
    assert figures["accuracy"] > 0.85


def test_a_checkpoint_folder(said):
    assert_same_figures(summary(f"{releases.KEPT_RUN} --limit {N_SAVED}"), said["run"])
    figures = summary(releases.KEPT_RUN)
    assert figures["scored"] == said["run"]["scored"] + len(REST)
    assert figures["accuracy"] > 0.85
    assert list(map(int, column("predictions.csv", "row"))) == list(range(N_ROWS))
    assert column("metrics.jsonl", "rows") == [200] * 9
    assert column("metrics.jsonl", "scored")[1:] == [200] * 8


def test_a_service_folder_with_its_journal(said):
    with releases.service("terminate") as client:
        figures = client.get("/summary").json()
        assert (figures["rows"], figures["scored"]) == (N_SAVED, said["service"]["scored"])
        late = [{"id": f"R{row}", "level": "low"} for row in range(500, 550)]
        assert client.post("/learn", json=late).json()["learned"] == 50
        assert client.post("/predict", json={"id": "new", "a": 2.0, "b": 1.0}).json()["prediction"] == "high"
