"""One shared model against one for each key, on the daily sales of grocery departments."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.timed_command import measure, stream

PROTOCOL = "--target target --task regression --time date --delay 1d --threads 1 --json"


def main(folder):
    table = pq.read_table(stream("grocery_daily"))
    pairs = pc.binary_join_element_wise(
        table["store_id"].cast("string"), table["department"].cast("string"), "/"
    )
    pq.write_table(table.append_column("pair", pairs), paired := folder / "paired.parquet")
    print("| models | count | RMSE | rows/s | peak MB |\n|---|--:|--:|--:|--:|")
    for key in (None, "department", "store_id", "pair"):
        file = paired if key == "pair" else stream("grocery_daily")
        _, megabytes, summary = measure("run", file, *PROTOCOL.split(), *(["--by", key] if key else []))
        cells = len(summary.get("keys", [key])), summary["rmse"], summary["rows_per_second"], megabytes
        print(f"| {key or 'shared'} |", "{:,} | {:.2f} | {:,.0f} | {:,.0f} |".format(*cells), flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
