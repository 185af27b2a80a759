"""Measures the sizes and request counts from which docs/s3.md works out a billion rows."""

import sys
import tempfile
from pathlib import Path

import data
import numpy as np
import pyarrow.parquet as pq
from harness import files_in

import ramet

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
import s3_server

ROWS = 1 << 23
BATCH = 1 << 19


def batches():
    for part in range(ROWS // BATCH):
        rows = data.mixed_rows(BATCH, part)
        yield rows.set_column(0, "id", [rows["id"].to_numpy() + part * 20 * BATCH])


def measure(server: s3_server.Server, key: str) -> dict[str, int]:
    uri = f"s3://{server.make_bucket()}/store"
    figures = {}

    def count(work, action):
        before = ramet.io_stats()
        result = action()
        after = ramet.io_stats()
        figures[f"{work}, requests"] = after["requests"] - before["requests"]
        figures[f"{work}, bytes read"] = after["read_bytes"] - before["read_bytes"]
        return result

    with ramet.open(uri, storage_options=server.storage_options, auto_maintain=False) as store:
        store.create_table("t", next(batches()).schema, key=key)
        count("load", lambda: store["t"].insert(batches()))
        store.flush()
    keys = next(batches())[key].take(np.arange(2) * 100_000).to_pylist()
    store = count("open", lambda: ramet.open(uri, storage_options=server.storage_options))
    table = store["t"].snapshot()
    count("first lookup", lambda: table.get(keys[0]))
    count("next lookup", lambda: table.get(keys[1]))
    assert count("scan", lambda: sum(map(len, table.scan()))) == ROWS
    with tempfile.TemporaryDirectory() as folder:
        server.sync(uri, Path(folder))
        for file in files_in(Path(folder)):
            name = f"{file.suffix} files"
            figures[name] = figures.get(name, 0) + 1
            figures[f"{name}, bytes"] = figures.get(f"{name}, bytes", 0) + file.stat().st_size
            if file.suffix == ".parquet":
                footer = pq.read_metadata(file).serialized_size
                figures["footers, bytes"] = figures.get("footers, bytes", 0) + footer
    return figures


if __name__ == "__main__":
    with s3_server.start_server() as server:
        for key in ("id", "digest"):
            print(f"{ROWS:,} rows, keyed by {key}")
            for name, value in measure(server, key).items():
                print(f"  {name}: {value:,}")
