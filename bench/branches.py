"""Forks, diffs and merges, at two sizes of table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import Result, compare, race

import ramet

SIZES = {"Ramet": 10_000_000, "1 million rows": 1_000_000}


def make_store(path: Path, count: int) -> ramet.Store:
    rng = np.random.default_rng(count)
    rows = pa.table(
        {"id": np.cumsum(rng.integers(1, 4, count)), "x": rng.random(count), "y": rng.random(count)}
    )
    store = ramet.open(path)
    store.create_table("t", rows, key="id")
    return store


def branching(folder: Path) -> Iterator[Result]:
    stores = {name: make_store(folder / name, count) for name, count in SIZES.items()}
    for name, store in stores.items():
        table = store["t"]
        contestants = {
            "Ramet": lambda n, store=store: store.fork(f"idle-{n}"),
            "a small commit": lambda n, table=table: table.insert({"id": -n - 1, "x": 0.0}),
        }
        work = f"Fork of {SIZES[name] // 10**6} million rows"
        yield from compare(work, race(contestants, 9, calls=20), {"a small commit": 1 / 3})

    rng = np.random.default_rng(6)
    forks: dict[str, ramet.Store] = {}

    def change_both_sides(name: str) -> None:
        store = stores[name]
        forks[name] = store.fork(f"busy-{store.version}")
        keys = store["t"].take(rng.choice(SIZES[name], 110, replace=False), ["id"])["id"]
        forks[name]["t"].update({"x": rng.random()}, keys=keys[:100])
        store["t"].update({"y": rng.random()}, keys=keys[90:])

    def diff(name: str) -> int:
        return len(forks[name]["t"].diff(forks[name].version - 1))

    def merge(name: str) -> int:
        return stores[name].merge(forks[name].branch_name).rows

    for work, action in (("Diff", diff), ("Merge", merge)):
        contestants = {name: lambda _, name=name, action=action: action(name) for name in stores}
        times = race(contestants, 15, before=change_both_sides, same=int)
        yield from compare(
            f"{work} of 100 changed rows in 10 million", times, {"1 million rows": 1 / 2}
        )

    table = stores["1 million rows"]["t"]
    before = ramet.io_stats()["data_write_bytes"]
    table.fill_column("z", lambda batch: rng.random(len(batch)), ["x"])
    written = ramet.io_stats()["data_write_bytes"] - before
    yield Result(
        "Fill of a column, bytes written",
        written,
        "that column's values",
        8 * len(table),
        1 / 1.05,
        "B",
    )
    for store in stores.values():
        store.close()


BENCHMARKS = [branching]
