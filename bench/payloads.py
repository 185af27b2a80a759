"""Writing, reading and compacting payloads."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import data
import lance
import lance_context
import numpy as np
import pyarrow as pa
from harness import Result, cache_size, clear, compare, race, warm, write_and_sync

import ramet

BLOB_SCHEMA = pa.schema([("id", pa.int64()), lance.blob_field("data")])


def table_of(values: pa.Array, first: int = 0) -> pa.Table:
    return pa.table({"id": np.arange(first, first + len(values)), "data": values})


def load_ramet(uri: Path | str, rows: pa.Table, **options: Any) -> None:
    with ramet.open(uri, **options) as store:
        store.create_table("t", rows, key="id", blobs=["data"])


def load_lance(uri: Path | str, rows: pa.Table, **options: Any) -> lance.LanceDataset:
    """As a blob column, which is Lance's best for reading single payloads."""
    blobs = pa.table([rows["id"], lance.blob_array(rows["data"].to_pylist())], schema=BLOB_SCHEMA)
    return lance.write_dataset(blobs, uri, data_storage_version="2.2", **options)


def read_lance(dataset: lance.LanceDataset, positions: list[int]) -> list[bytes | None]:
    return [
        value for _, value in dataset.read_blobs("data", indices=positions, preserve_order=True)
    ]


def hundred_kilobytes(folder: Path) -> Iterator[Result]:
    rows = table_of(data.payloads(5000))
    pieces = rows["data"].to_pylist()
    plain = "a plain write and sync"
    writers = {
        "Ramet": lambda _: load_ramet(folder / "Ramet", rows),
        plain: lambda _: write_and_sync(folder / plain / "file", pieces),
        "Lance (no sync)": lambda _: lance.write_dataset(rows, folder / "Lance (no sync)"),
    }
    times = race(writers, 5, before=lambda name: clear(folder / name))
    yield from compare("Ingest of 5,000 payloads of 100 KB, durable", times, {plain: 1 / 1.25})

    table = ramet.open(folder / "Ramet")["t"]
    inline = lance.dataset(folder / "Lance (no sync)")
    blobs = load_lance(folder / "blobs", rows)
    keys = np.random.default_rng(5).integers(0, len(rows), 10_000).tolist()
    size = data.PAYLOAD_BYTES
    with open(folder / plain / "file", "rb") as file:
        readers = {
            "Ramet": lambda n: table.get_blob(keys[n], "data"),
            "`pread`": lambda n: os.pread(file.fileno(), size, keys[n] * size),
            "Lance, binary column": lambda n: inline.take([keys[n]], ["data"])[0][0].as_py(),
            "Lance, blob column": lambda n: read_lance(blobs, [keys[n]])[0],
        }
        folders = dict(zip(readers, ["Ramet", plain, "Lance (no sync)", "blobs"], strict=True))
        times = race(
            readers, 9, calls=500, before=lambda name: warm(folder / folders[name]), same=bytes
        )
    targets = {"`pread`": 1 / 3, "Lance, binary column": 5, "Lance, blob column": 5}
    yield from compare("Random 100 KB payload", times, targets)


def one_large(folder: Path, megabytes: int) -> Iterator[Result]:
    rounds = 7
    payload = bytearray(np.random.default_rng(megabytes).bytes(megabytes * 10**6))
    values = [turn.to_bytes(8, "little") + payload[8:] for turn in range(rounds + 1)]
    store = ramet.open(folder / "ramet")
    table = store.create_table(
        "t", BLOB_SCHEMA.set(1, pa.field("data", pa.binary())), key="id", blobs=["data"]
    )
    context = lance_context.Context.create(str(folder / "context"))
    peer = "lance-context (no sync)"
    writers = {
        "Ramet": lambda n: table.insert({"id": n, "data": values[n]}),
        "a plain file": lambda n: write_and_sync(folder / f"file{n}", [values[n]]),
        peer: lambda n: context.add(
            "user", values[n], "application/octet-stream", external_id=str(n)
        ),
    }
    times = race(writers, rounds, before=lambda _: os.sync())
    yield from compare(
        f"Write one payload of {megabytes} MB, durable", times, {"a plain file": 1 / 1.3}
    )
    ids = [record["id"] for record in context.list(include_binary=False)]
    readers = {
        "Ramet": lambda n: table.get_blob(n, "data"),
        "a plain file": lambda n: (folder / f"file{n}").read_bytes(),
        "lance-context": lambda n: context.get_blob(ids[n]),
    }
    times = race(readers, rounds, before=lambda _: warm(folder), same=bytes)
    yield from compare(f"Read one payload of {megabytes} MB", times, {"a plain file": 1 / 1.3})
    store.close()


def large(folder: Path) -> Iterator[Result]:
    for megabytes in (5, 40, 120):
        clear(folder)
        yield from one_large(folder, megabytes)


def compaction(folder: Path) -> Iterator[Result]:
    parts = [table_of(data.payloads(500, seed), seed * 500) for seed in range(20)]
    handles: dict[str, Any] = {}

    def prepare(name: str) -> None:
        clear(folder / name)
        if name == "Ramet":
            handles[name] = ramet.open(folder / name, auto_maintain=False)
            table = handles[name].create_table("t", parts[0].schema, key="id", blobs=["data"])
            table.commit_staged([table.stage(part) for part in parts])
        for part in parts if name != "Ramet" else []:
            write = (
                load_lance
                if "blob" in name
                else lambda uri, rows, **o: lance.write_dataset(rows, uri, **o)
            )
            handles[name] = write(
                folder / name, part, mode="create" if part is parts[0] else "append"
            )
        os.sync()

    def compact_lance(name: str) -> int:
        removed: int = handles[name].optimize.compact_files().fragments_removed
        return removed

    contestants = {
        "Ramet": lambda _: handles["Ramet"].compact()["segments_removed"],
        "Lance (no sync)": lambda _: compact_lance("Lance (no sync)"),
        "Lance, blob column (no sync)": lambda _: compact_lance("Lance, blob column (no sync)"),
    }
    times = race(contestants, 2, before=prepare, same=int)
    yield from compare(
        "Compaction of 1 GB of payloads in 20 segments", times, {"Lance (no sync)": 20}
    )


def shuffled_images(folder: Path) -> Iterator[Result]:
    import lance.torch.data
    import torch

    import ramet.torch

    files = sorted(data.MEDIA.rglob("*.png"))
    rows = table_of(pa.array((file.read_bytes() for file in files), pa.large_binary()))
    load_ramet(folder / "ramet", rows)
    lance.write_dataset(rows, folder / "lance")
    datasets = {
        "Ramet": ramet.torch.Dataset(ramet.open(folder / "ramet")["t"], ["id", "data"]),
        "Lance": lance.torch.data.SafeLanceDataset(str(folder / "lance")),
    }

    def epoch(dataset: Any, seed: int) -> list[bytes]:
        order = torch.Generator().manual_seed(seed)
        loader = torch.utils.data.DataLoader(
            dataset, 32, shuffle=True, generator=order, collate_fn=list
        )
        return [row["data"] for batch in loader for row in batch]

    with cache_size(0):
        times = race(
            {name: lambda n, d=d: epoch(d, n) for name, d in datasets.items()}, 9, same=list
        )
    yield from compare(
        f"Shuffled epoch of {len(files):,} real images, uncached", times, {"Lance": 2}
    )


BENCHMARKS = [hundred_kilobytes, large, compaction, shuffled_images]
