import json

from wych import Job
from wych.cli import main
from wych.models.protocol import Key


def test_inspect_gives_rows_roles_and_gaps(tmp_path, capsys):
    rows = [f"{row};{row % 7},5;{'' if row % 10 else 'x'};{'ab'[row % 2]}\n" for row in range(100)]
    (path := tmp_path / "in.csv").write_text("n;load;flag;y\n" + "".join(rows))
    assert main(["inspect", str(path), "--target", "-1", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["target"], found["task"]) == (100, "y", "classification")
    assert [(column["name"], column["role"], column["missing"]) for column in found["columns"]] == [
        ("n", "identifier", 0),
        ("load", "number", 0),
        ("flag", "constant", 90),
        ("y", "category", 0),
    ]
    assert main(["inspect", str(path), "--json", "--limit", "40", "--numeric", "n", "--missing", "3"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["columns"][0]["role"], found["columns"][0]["missing"]) == (40, "number", 1)


def test_names_and_cells_stay_text_on_the_terminal(tmp_path, capsys):
    (path := tmp_path / "in.csv").write_text("[red]a\x1b[2J,y\n" + "1.5,p\n2.5,q\n" * 20 + "\x1b[31m,p\n")
    assert main(["inspect", str(path)]) == 0
    shown = capsys.readouterr().out
    assert "[red]a\\x1b[2J" in shown and "1 stray" in shown and "\x1b" not in shown


def test_derived_features_and_keys_come_with_their_reasons(tmp_path, capsys, monkeypatch):
    rows = [
        f"2027-01-{1 + row // 4:02},{1950 + row * 37 % 50}-05-06,{row % 7},{row % 2}\n" for row in range(100)
    ]
    (path := tmp_path / "in.csv").write_text("day,born,shop_id,y\n" + "".join(rows))
    key = Key(("shop_id",), "its values return")
    monkeypatch.setattr(type(Job().learner), "keys", lambda learner: [key])
    assert main(["inspect", str(path), "--target", "y", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["keys"] == [{"columns": ["shop_id"], "reason": "its values return"}]
    assert found["columns"][1]["features"]["born.age"] == "the days from it to 'day'"
    assert main(["inspect", str(path), "--target", "y"]) == 0
    shown = capsys.readouterr().out
    assert "born.age" in shown and "shop_id: its values return" in shown
