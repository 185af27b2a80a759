"""Imports by the command, beside what pyarrow takes to do the least that they must."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import data
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from harness import Result, clear, compare, race, warm
from scale import BUDGET, PEAK_OF_CHILD

import ramet

COMMAND = Path(ramet.__file__).parents[2] / "ramet"
SHARD_BYTES = 500 * 10**6
SHARDS = int(os.environ.get("RAMET_BENCH_SHARDS", "20"))
GROUP_ROWS = 100
"""As `datasets` writes images."""


def write_shards(folder: Path) -> None:
    """Real images, each followed by its row's number so that none is a duplicate."""
    images = cycle([(path.name, path.read_bytes()) for path in sorted(data.MEDIA.rglob("*.png"))])
    features = {"info": {"features": {"image": {"_type": "Image"}}}}
    media = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    schema = pa.schema({"image": media, "id": pa.int64()}, {"huggingface": json.dumps(features)})
    first = 0
    clear(folder)
    for shard in range(SHARDS):
        path = folder / f"train-{shard:05}-of-{SHARDS:05}.parquet"
        with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
            while path.stat().st_size < SHARD_BYTES:
                rows = [
                    {"image": {"bytes": content + b"%d" % n, "path": name}, "id": n}
                    for n, (name, content) in enumerate(islice(images, GROUP_ROWS), first)
                ]
                writer.write_table(pa.Table.from_pylist(rows, schema))
                first += GROUP_ROWS


def shards(folder: Path) -> Iterator[Result]:
    source, out = folder / "in", folder / "out"
    write_shards(source)
    peaks = []

    def load(_: int) -> None:
        arguments = [COMMAND, "import", out / "store", "t", source, "--format", "parquet"]
        peak = subprocess.check_output([sys.executable, "-c", PEAK_OF_CHILD, *arguments])
        peaks.append(int(peak) * 1024)

    def copy(_: int) -> None:
        with open(out / "bytes", "wb", buffering=0) as file:
            for path in sorted(source.iterdir()):
                for batch in pq.ParquetFile(path).iter_batches(1000):
                    file.write(batch["image"].field("bytes").buffers()[2])
            os.fsync(file.fileno())

    def prepare(_: str) -> None:
        clear(out)
        warm(source)

    peer = "pyarrow, a write and a sync"
    work = f"Import of {SHARDS * SHARD_BYTES / 1e9:g} GB of Hugging Face shards"
    yield from compare(work, race({"Ramet": load, peer: copy}, 1, before=prepare), {peer: 1 / 1.5})
    allowed = BUDGET + 256 * 10**6
    yield Result(f"{work}, peak memory", max(peaks), "budget plus 256 MB", allowed, 1, "B")


def csv(folder: Path) -> Iterator[Result]:
    source, out = folder / "in.csv", folder / "out"
    pyarrow.csv.write_csv(data.mixed_rows(10**6).drop_columns(["embedding"]), source)

    def load(_: int) -> None:
        subprocess.run(
            [COMMAND, "import", "-q", out / "store", "t", source, "--key", "id"], check=True
        )

    def convert(_: int) -> None:
        with open(out / "rows.parquet", "wb") as file:
            pq.write_table(pyarrow.csv.read_csv(source), file)
            os.fsync(file.fileno())

    peer = "pyarrow, to Parquet"
    times = race({"Ramet": load, peer: convert}, 3, before=lambda _: clear(out))
    yield from compare("Import of a CSV file of 1 million rows", times, {peer: 1 / 1.5})


BENCHMARKS = [shards, csv]
