"""Fuzz the parsers of files and of JSON with atheris.

    python -m benchmarks.fuzz_readers text -max_total_time=60

The targets are `text`, `json` and `workbook`. Other arguments go to libFuzzer. Any input must be read
or refused with a `WychError`, and the two JSON paths must agree. An input that fails is saved in the
current folder; pass its name to run it again.
"""

import io
import sys
import tempfile
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import atheris
import xlsxwriter

with atheris.instrument_imports(include=["wych.read", "wych.columns"]):
    from wych.errors import DataError, WychError
    from wych.read.json import decode_lines, decode_list, load_record, load_records, tabulate
    from wych.read.source import Source

SHEET = "xl/worksheets/sheet1.xml"
ARFF = (
    "% note\n@relation r\n@attribute 'a b' real\n@attribute d date \"yyyy-MM-dd'T'HH:mmZ\"\n"
    "@attribute e date dd.MM.yy\n@attribute s string\n@attribute y {hi,'l o'}\n@data\n"
)
OBJECTS = [
    '{"id":7,"a":-1.5e3,"s":"caf\\u00e9 \\ud83d\\ude00","in":{"b":null,"c":true},"y":"hi"}',
    '{"id":"x","n":[1,2.5],"tags":["p","q"],"big":9007199254740993,"t":"2027-01-31","y":1}',
]
TEXTS = [
    'a,b,y\n1.5,"x, ""y""\nz",hi\n-2e3,NA,lo\nTotal,3,\n',
    "sep=;\nPump log\n\nwhen;load;y\n;kg;\n13/01/2027 08:00;1.204,5 €;ok\n14.01.27;(3);worn\n",
    "# note\n#key=1\n# a b y\n007 <0.5 1\n12 1h30 0\n",
    "\"a\"\t'b'\ty\nr1\t5\" disk\t2027-01-31T24:00+01:00\t0.5\nr2\t'x'\t31 Jan 27 2:30 pm\t1.5\n",
    ARFF + "1,2027-01-31T10:00+0100,31.01.27,'it\\'s',hi,{2}\n?\t?\t?\tx\t'l o' % note\n",
    ARFF + "{0 1.5, 3 'x', 4 hi}\n{}\n",
    "+1 qid:3 1:0.5 7:-2e1 # note\n-1\n",
    "\n".join(OBJECTS),
]
TOKENS = [
    *"\n\r\t,;|\"'\\{}[]:#%?",
    *[
        "null",
        "true",
        "NaN",
        "-Infinity",
        "1e999",
        "-0",
        "9" * 20,
        "\\ud800",
        "\ufeff",
        '"y":',
        '"":',
        "[]",
        "{}",
    ],
    *[
        "@attribute z ",
        "date ",
        "@data",
        "Total",
        "sep=",
        "99999:1",
        "01/02/2027",
        "9999-12-31",
        "24:00",
        "1,234",
    ],
]


def read_file(path, content, flags):
    path.write_bytes(content)
    with suppress(WychError):
        options = {
            "skip_bad": bool(flags & 1),
            "growing": bool(flags & 2),
            "time": "x0" if flags & 4 else None,
        }
        source = Source([path], target="-1" if flags & 8 else "y", **options)
        batches = list(source.batches())
        lines = [line for batch in batches for line in batch.lines.tolist()]
        assert lines == sorted(set(lines)), "a row came twice, or out of order"
        if lines and flags & 16:
            first = next(filter(len, batches))
            resumed = Source([path], resume=first.position(1), **options)
            assert [line for batch in resumed.batches() for line in batch.lines.tolist()] == lines[1:]


def fuzz_text(data, path):
    read_file(path, data[1:], flags=sum(data[:1]))


def fuzz_workbook(data, path):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, part in (workbook_parts() | {SHEET: data}).items():
            archive.writestr(name, part)
    read_file(path, content.getvalue(), flags=9)


def fuzz_json(data, _):
    """The first line is repeated until Arrow takes over, and the others follow as surprises."""
    first, *others = data.split(b"\n")
    lines = [first] * 64 + others
    rows, records = decode_lines(lines, ["y"]), []
    for line in lines[: rows.n_read]:
        with suppress(DataError):
            records.append(load_record(line))
    assert contents(rows) == contents(tabulate(records, ["y"]))
    body = b"[%b]" % b",".join(lines) + b" " * 16_000
    assert outcome(decode_list, body) == outcome(
        lambda body, names: tabulate(load_records(body), names), body
    )


def outcome(decode, body):
    with suppress(DataError):
        return contents(decode(body, ["y"]))
    return None


def contents(rows):
    columns = {name: rows.table.cells(name) for name in rows.table.names}
    labels = [label if label == label else "NaN" for label in rows.written["y"]]
    return {name: cells for name, cells in columns.items() if cells.count(None) < len(cells)}, labels


@cache
def workbook_parts():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["a", "took", "y"], [1.5, None, "hi"], [True, None, "=1/0"]]):
            sheet.write_row(at, 0, row)
        sheet.write_column("B2", [0.5, 46000], book.add_format({"num_format": "h:mm"}))
    archive = zipfile.ZipFile(content)
    return {name: archive.read(name) for name in archive.namelist()}


def main():
    program, target, *arguments = sys.argv
    fuzz, seeds = {
        "text": (fuzz_text, [flags + text.encode() for text in TEXTS for flags in (b"\x19", b"\x16")]),
        "json": (fuzz_json, [f"{first}\n{second}".encode() for first in OBJECTS for second in OBJECTS]),
        "workbook": (fuzz_workbook, [workbook_parts()[SHEET]]),
    }[target]
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        for at, seed in enumerate(seeds):
            (corpus / str(at)).write_bytes(seed)
        words = ("".join(f"\\x{byte:02x}" for byte in token.encode()) for token in TOKENS)
        (tokens := Path(folder, "tokens")).write_text("".join(f'"{word}"\n' for word in words))
        arguments.append(f"-dict={tokens}")
        if all(argument.startswith("-") for argument in arguments):
            arguments.append(str(corpus))
        atheris.Setup([program, "-timeout=10", *arguments], lambda data: fuzz(data, Path(folder, "input")))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
