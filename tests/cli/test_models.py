import re

import pytest

from wych.cli import main
from wych.models.catalogue import CATALOGUE


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_model_is_listed_with_its_paper_and_runs_with_the_listed_settings(name, tmp_path, capsys):
    assert main(["models"]) == 0
    (entry,) = (text for text in capsys.readouterr().out.split("\n\n") if text.startswith(f"{name} "))
    assert CATALOGUE[name].paper in entry
    (path := tmp_path / "rows.csv").write_text("x,y\n" + "0.5,a\n9.5,b\n" * 20)
    settings = [f"--set={setting}" for setting in re.findall(r"\w+=\S+", entry)]
    assert main(["run", str(path), "--target", "y", "--model", name, *settings]) == 0


def test_an_unknown_setting_lists_the_inherited_ones(tmp_path, capsys):
    (path := tmp_path / "rows.csv").write_text("x,y\n0.5,a\n")
    assert main(["run", str(path), "--target", "y", "--model", "cncbm", "--set", "k=3"]) == 2
    assert re.search("no parameter 'k'.*n_neighbors.*shrinkage", capsys.readouterr().err)
