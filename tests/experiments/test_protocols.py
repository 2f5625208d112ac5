import csv

import numpy as np
import pyarrow.csv
import pytest

import wych
from wych.cli import main
from wych.experiments import cncbm, delm, selm
from wych.experiments.chunks import play
from wych.experiments.data import DataSet, generated

NAN = np.nan


def table(rows, y=None, categorical=(False, False)):
    return DataSet(
        "t", np.array(rows), np.array(categorical), np.arange(len(rows)) if y is None else y, False
    )


def test_the_baselines_repair_from_the_training_rows_alone():
    train = table([[1, 7], [3, 7], [NAN, 9], [8, NAN]], categorical=(False, True))
    test = table([[NAN, NAN], [100, 9]], categorical=(False, True))
    assert selm.mean_fill(train, test)[1].values.tolist() == [[4, 7], [100, 9]]
    assert selm.zero_fill(train, test)[1].values.tolist() == [[0, 0], [100, 9]]
    assert [part.values.tolist() for part in selm.deletion(train, test)] == [
        [[1, 7], [3, 7]],
        [[2, 7], [100, 9]],
    ]
    assert selm.filtering(table([[1, NAN], [3, NAN], [NAN, 5]]), test)[1].values.tolist() == [[2], [100]]
    with pytest.raises(wych.DataError, match="fewer than two"):
        selm.deletion(train[1:], test)


def test_groups_of_columns_go_missing_together():
    whole = table(np.ones((2000, 8)), categorical=[False] * 8)
    for grouped in (False, True):
        gaps = np.isnan(selm.blank(whole, 0.3, grouped, seed=0).values)
        assert gaps.mean() == pytest.approx(0.3, abs=0.02)
        assert (gaps[:, ::2] == gaps[:, 1::2]).all() == grouped


def test_new_classes_enter_at_their_blocks():
    data = cncbm.with_new_classes(generated("rbf", wych.streams.rbf(30_000)), (3, 5), seed=0)
    blocks = data.y.reshape(-1, cncbm.CHUNK)[cncbm.WARM_UP :]
    new = cncbm.truly_new(data.y).reshape(-1, cncbm.CHUNK)[cncbm.WARM_UP :]
    assert [len(set(block)) for block in blocks] == [2, 2, 3, 3, 3, 3, 3, 3]
    assert (1 + np.flatnonzero(new.any(axis=1))).tolist() == [3, 5]
    assert len(np.unique(data.values, axis=0)) == len(data)


def test_a_chunk_is_predicted_before_any_of_its_labels():
    rows = np.random.default_rng(0).random((300, 2))
    played = play(table(rows, y=np.arange(300) // 100), 100, "no-change", {}, seed=0)
    assert played.said[100:].tolist() == [0] * 100 + [1] * 100


@pytest.mark.parametrize(
    ("paper", "names", "limit", "heading", "plot"),
    [
        ("delm", [], 400, "Tukey's HSD", "measures"),
        ("delm", ["abalone", "segment"], 400, "| abalone | 0.", "drift"),
        ("cncbm", [], 4000, "New classes: kappa on artificial", "kappa"),
        ("selm", [], 60, "error on friedman", "in-groups"),
        ("selm", ["pima2", "segment"], 60, "Real gaps", "at-random"),
    ],
)
def test_the_command_prints_tables_and_writes_plots(
    paper, names, limit, heading, plot, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(delm, "GENERATORS", delm.GENERATORS[:2])
    monkeypatch.setattr(selm, "RATES", (0.0, 0.9))
    monkeypatch.setattr(cncbm, "N_BLOCKS", 4)
    for experiment in (delm, cncbm):
        monkeypatch.setattr(experiment, "OPEN", dict.fromkeys(["block_size", "n_members"], (50,)))
    for name in names:
        pyarrow.csv.write_csv(wych.streams.led(500).table, tmp_path / f"{name}.csv")
    options = ["--seeds", "1", "--limit", str(limit), "--out", str(out := tmp_path / "out")]
    assert main(["reproduce", paper, *options, *["--data", str(tmp_path)] * bool(names)]) == 0
    printed = capsys.readouterr().out
    assert heading in printed
    assert ("S-ELM, 1 round" if paper == "selm" else "| n_members = ") in printed
    assert (out / f"{paper}-tables.md").read_text(encoding="utf-8") == printed
    assert (out / f"{paper}-{plot}.png").read_bytes().startswith(b"\x89PNG")
    with (out / f"{paper}-runs.csv").open(encoding="utf-8") as file:
        assert "default model" in {run["method"] for run in csv.DictReader(file)}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--data", "."], "Name the files abalone, segment"),
        (["--data", "absent"], "not a folder"),
        (["--limit", "10"], "needs 400"),
        (["--seeds", "0"], "1 or more"),
    ],
)
def test_what_cannot_run_is_refused(options, cause, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["reproduce", "delm", *options]) == 2
    assert cause in capsys.readouterr().err
