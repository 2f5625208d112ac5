import json
import sys
from datetime import date

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.read.reading import cells, position_after, read
from wych.errors import DataError, WychError
from wych.read.source import Source

REGIONS = ["eu", "a b/%41", None]


def rows(*numbers, **columns):
    return pa.table({"n": numbers, **columns, "y": ["hi"] * len(numbers)})


def by_number(name, *paths):
    return dict(zip(cells("n", *paths), cells(name, *paths), strict=True))


@pytest.fixture
def delta():
    return pytest.importorskip("deltalake")


def test_hive_partitions_are_columns(tmp_path):
    table = rows(1, 2, 3, region=REGIONS, shop=["007", "7", "7"], year=[2026, 2027, 2027])
    parquet.write_to_dataset(table, tmp_path, ["region", "shop", "year"])
    for name in ("region", "shop", "year"):
        assert by_number(name, tmp_path) == dict(zip([1, 2, 3], table[name].to_pylist(), strict=True))
    (batch,) = Source([tmp_path / "region=eu"], target="-1", written=["region"]).batches()
    assert (batch.written["region"].to_pylist(), batch.target.to_pylist()) == (["eu"], ["hi"])


def test_a_partition_may_be_the_target_of_text_files_and_yields_to_their_own_column(tmp_path):
    for folder in ("y=ham/month=09/n=0", "y=spam/month=10/n=0"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "part").write_text("n,b\n5,1\n")
    assert read(tmp_path).labels == ["ham", "spam"]
    assert (cells("month", tmp_path), cells("n", tmp_path)) == ([9, 10], [5, 5])


@pytest.mark.parametrize("mapping", ["none", "name"])
def test_a_delta_table_gives_its_live_rows(mapping, delta, tmp_path):
    table = rows(1, 2, 3, 4, region=[*REGIONS, "eu"], user=[{"age": age} for age in (10, 20, 30, 40)])
    settings = {"delta.columnMapping.mode": mapping}
    delta.write_deltalake(tmp_path, table, partition_by="region", configuration=settings)
    delta.DeltaTable(tmp_path).delete("n = 4")
    for paths in [tmp_path], sorted(tmp_path.rglob("part-*.parquet")):
        assert sorted(cells("user.age", *paths)) == [10, 20, 30]
        assert by_number("region", *paths) == dict(enumerate(REGIONS, 1))


def test_a_delta_table_is_read_in_the_order_of_its_days_and_resumes_after_an_append(delta, tmp_path):
    days = [date(2027, 1, day) for day in (3, 1, 4, 2)]
    delta.write_deltalake(tmp_path, rows(3, 1, 4, 2, sold=days), partition_by="sold")
    assert cells("n", tmp_path) == [1, 2, 3, 4]
    position = position_after(4, tmp_path)
    delta.write_deltalake(tmp_path, rows(5, sold=days[2:3]), mode="append")
    assert cells("n", tmp_path, resume=position) == [5]


def test_rows_that_a_deletion_vector_marks_are_left_out(delta, tmp_path):
    delta.write_deltalake(tmp_path, rows(*range(30)), configuration={"delta.enableDeletionVectors": "true"})
    (log,) = (tmp_path / "_delta_log").glob("*.json")
    actions = list(map(json.loads, log.read_text().splitlines()))
    bitmap = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"  # a roaring bitmap, in Z85
    vector = {"storageType": "i", "pathOrInlineDv": bitmap, "sizeInBytes": 44, "cardinality": 6}
    next(action["add"] for action in actions if "add" in action)["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    assert set(range(30)) - set(cells("n", tmp_path)) == {3, 4, 7, 11, 18, 29}


def test_a_damaged_delta_table_is_refused(delta, tmp_path):
    delta.write_deltalake(tmp_path, rows(1))
    next(tmp_path.glob("*.parquet")).unlink()
    with pytest.raises(DataError, match="is not here"):
        read(tmp_path)
    next(tmp_path.glob("_delta_log/*.json")).write_text("{")
    with pytest.raises(DataError, match="cannot be read as a Delta table"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("schema/schema-0", "Paimon"),
        ("_delta_log/0.json", "'delta' extra"),
    ],
)
def test_a_table_whose_log_cannot_be_read_is_refused_by_name(marker, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    table = tmp_path / "table"
    for folder in table / "data", (table / marker).parent:
        folder.mkdir(parents=True)
    (table / marker).touch()
    parquet.write_table(rows(1), table / "data" / "0.parquet")
    for path in tmp_path, table, table / "data", table / "data" / "0.parquet":
        with pytest.raises(WychError, match=message):
            read(path)
