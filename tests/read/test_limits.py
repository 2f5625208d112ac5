"""Small files that stand for much."""

import gzip
import tracemalloc

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

from tests.read.reading import read
from wych.errors import DataError
from wych.read.limits import MAX_BATCH_CELLS
from wych.read.source import Source

LONG = "w" * 30_000


def sizes(path):
    """The rows and the cells of each batch."""
    return [(len(batch), batch.table.numbers.size) for batch in Source([path], target="y").batches()]


@pytest.mark.parametrize(
    ("head", "row"),
    [(b"a,y\n", b"1,0\n"), (b"", b'{"a": 1, "y": 0}\n'), (b"", b"0 1:1\n")],
    ids=["csv", "jsonl", "libsvm"],
)
def test_blank_lines_are_passed_over_up_to_a_limit(head, row, save):
    def with_gap(n_lines, before):
        return save(gzip.compress(before + b"\n" * n_lines + (b"" if before else head) + row, 1))

    for before in (b"", head + row):
        assert read(with_gap(50_000, before), target="-1").lines[-1] == 50_001 + bool(head) + bool(before)
        with pytest.raises(DataError, match="over 2,000,000 lines on end are blank"):
            read(with_gap(2_100_000, before), target="-1")


@pytest.mark.parametrize("far", ["XFD1048576", "C1048576", "XFD2000"])
def test_a_far_cell_in_a_workbook_is_refused_unless_it_is_empty(far, tmp_path):
    def workbook(note):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row("A1", ["a", "y"])
            sheet.write_row("A2", [1, "hi"])
            sheet.write(far, note, book.add_format({"bold": True}))
        return path

    assert read(workbook(None)).labels == ["hi"]
    with pytest.raises(DataError, match=r"book.xlsx: .* has 5 cells, but reaches column .*Delete the cells"):
        read(workbook("note"))


def test_a_workbook_that_repeats_a_long_cell_is_refused(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet().write_column("A1", ["y", *[LONG] * 10_000])
    with pytest.raises(DataError, match="unpack to 286 MB"):
        read(path)


@pytest.mark.parametrize("shape", ["plain", "struct", "list"])
def test_a_long_cell_that_rows_share_is_never_copied_for_all(shape, tmp_path):
    notes = pa.DictionaryArray.from_arrays(pa.array([0] * 9000, pa.int32()), [LONG])
    nested = {
        "struct": pa.StructArray.from_arrays([notes], ["text"]),
        "list": pa.ListArray.from_arrays(range(9001), notes),
    }
    table = pa.table({"note": nested.get(shape, notes), "y": [0, 1] * 4500})
    parquet.write_table(table, path := tmp_path / "input", store_schema=False)
    tracemalloc.start()
    n_rows, most = 0, pa.default_memory_pool().max_memory()
    for batch in Source([path], target="y").batches():
        n_rows += len(batch)
    peak = tracemalloc.get_traced_memory()[1] + pa.default_memory_pool().max_memory() - most
    tracemalloc.stop()
    assert n_rows == 9000 and peak < 120 << 20  # of 270 MB in all


@pytest.mark.parametrize("kind", [pa.list_(pa.int8()), pa.map_(pa.string(), pa.int8())], ids=["list", "map"])
def test_one_wide_parquet_row_gets_a_short_batch(kind, tmp_path):
    wide = [1] * 2500 if pa.types.is_list(kind) else [(f"key{at}", 1) for at in range(2500)]
    table = pa.table({"wide": pa.array([None] * 5000 + [wide], kind), "y": ["hi"] * 5001})
    parquet.write_table(table, path := tmp_path / "input", row_group_size=3000)
    n_rows, n_cells = zip(*sizes(path), strict=True)
    assert sum(n_rows) == 5001 and n_cells[-1] >= 2500 and n_rows[-1] <= MAX_BATCH_CELLS // 2500


def test_parquet_text_that_unpacks_hugely_is_refused(tmp_path):
    table = pa.table({"y": pa.chunked_array([pa.array([LONG] * 100)] * 100)})
    parquet.write_table(table, path := tmp_path / "input", use_dictionary=False, compression="zstd")
    with pytest.raises(DataError, match="unpack to 286 MB"):
        read(path)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("coded", [False, True])
def test_an_arrow_batch_that_unpacks_hugely_is_refused_before_it_is_unpacked(new, coded, save, monkeypatch):
    monkeypatch.setattr("wych.read.limits.MAX_UNPACKED_BYTES", 1 << 20)
    cells = pa.array([LONG + str(at) for at in range(200)])
    table = pa.table({"note": cells.dictionary_encode() if coded else cells, "y": ["hi", "lo"] * 100})

    def saved(codec, n_rows):
        options = pa.ipc.IpcWriteOptions(compression=codec)
        with new(sink := pa.BufferOutputStream(), table.schema, options=options) as writer:
            writer.write_table(table, n_rows)
        return sink.getvalue().to_pybytes()

    assert sizes(save(saved(None, 200)))[0][0] == 200
    assert coded or sizes(save(saved("zstd", 20)))[0][0] == 200
    # With its compressed data spoilt, only a reader that has not unpacked it can tell its size.
    with pytest.raises(DataError, match="unpack to 5 MB"):
        read(save(saved("zstd", 200).replace(b"\x28\xb5\x2f\xfd", bytes(4))))


@pytest.mark.parametrize("write", [pl.DataFrame.write_ipc, pl.DataFrame.write_ipc_stream])
def test_the_size_of_a_batch_from_polars_is_found_too(write, tmp_path, monkeypatch):
    frame = pl.DataFrame({"a": [0.0] * 300_000, "y": "hi"}).cast({"y": pl.Categorical})
    write(frame, path := tmp_path / "input", compression="zstd")
    assert sum(n_rows for n_rows, _ in sizes(path)) == 300_000
    monkeypatch.setattr("wych.read.limits.MAX_UNPACKED_BYTES", 1 << 19)
    with pytest.raises(DataError, match="bytes unpack to"):
        sizes(path)


@pytest.mark.parametrize("start", [-(1 << 63), 1 << 40, 4])
def test_an_arrow_footer_that_points_at_no_batch_is_damage(start, save):
    table = pa.table({"y": ["hi", "lo"]})
    with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    right = (8 + table.schema.serialize().size).to_bytes(8, "little")
    before, _, after = sink.getvalue().to_pybytes().rpartition(right)
    with pytest.raises(DataError, match="cannot be read as arrow"):
        read(save(before + start.to_bytes(8, "little", signed=True) + after))


def test_one_wide_libsvm_row_gets_a_short_batch(save):
    *_, last = Source([save("1 1:1\n" * 3000 + "0 5000:1\n")]).batches()
    assert last.table.numbers.shape == (1, 5000)


def test_sparse_arff_rows_are_written_out_a_few_at_a_time(save):
    header = "".join(f"@attribute a{at} real\n" for at in range(2500))
    n_rows, _ = zip(
        *sizes(save(f"@relation r\n{header}@attribute y {{hi}}\n@data\n" + "{}\n" * 810)), strict=True
    )
    assert n_rows == (799, 11)
