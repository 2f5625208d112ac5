import json

from wych.cli import main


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
