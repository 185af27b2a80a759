"""Small durable commits."""

import os
import sqlite3
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import deltalake
import lance
import pyarrow as pa
from harness import Result, compare, race

import ramet

SCHEMA = pa.schema([("id", pa.int64()), ("score", pa.float64()), ("text", pa.string())])


def row(number: int) -> dict[str, Any]:
    return {"id": number, "score": number / 7, "text": f"{hash((number, 1)):x} " * 10}


def one_row(folder: Path) -> Iterator[Result]:
    store = ramet.open(folder / "ramet")
    table = store.create_table("t", SCHEMA, key="id")
    sqlite = sqlite3.connect(folder / "sqlite", isolation_level=None)
    sqlite.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        "CREATE TABLE t (id INTEGER PRIMARY KEY, score REAL, text TEXT)"
    )
    bare = os.open(folder / "bare", os.O_CREAT | os.O_WRONLY)
    os.write(bare, bytes(4 << 20))
    os.fsync(bare)

    def write_and_sync(number: int) -> None:
        os.pwrite(bare, row(number)["text"].encode(), number * 256)
        os.fdatasync(bare)

    durable = {
        "Ramet": lambda n: table.insert(row(n)),
        "SQLite": lambda n: sqlite.execute("INSERT INTO t VALUES (:id, :score, :text)", row(n)),
        "a bare write and sync": write_and_sync,
    }
    times = race(durable, rounds=11, calls=1024)
    assert len(table) == sqlite.execute("SELECT count(*) FROM t").fetchone()[0]
    os.close(bare)
    store.close()

    def batch(number: int) -> pa.Table:
        return pa.Table.from_pylist([row(number)], SCHEMA)

    dataset = lance.write_dataset(SCHEMA.empty_table(), folder / "lance")
    delta = deltalake.DeltaTable.create(folder / "delta", SCHEMA)
    others = {
        "Lance (no sync)": lambda n: dataset.insert(batch(n)),
        "Delta (no sync)": lambda n: deltalake.write_deltalake(delta, batch(n), mode="append"),
    }
    yield from compare(
        "Durable one-row commit", times | race(others, rounds=5, calls=10), {"SQLite": 1}
    )


def threads(folder: Path) -> Iterator[Result]:
    def commit_with(count: int, table: ramet.Table, turn: int) -> None:
        def work(first: int) -> None:
            for number in range(turn * 4096 + first, (turn + 1) * 4096, count):
                table.insert(row(number))

        workers = [threading.Thread(target=work, args=(first,)) for first in range(count)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    with ramet.open(folder / "many") as many, ramet.open(folder / "one") as one:
        tables = [store.create_table("t", SCHEMA, key="id") for store in (many, one)]
        times = race(
            {
                "Ramet": lambda turn: commit_with(8, tables[0], turn),
                "one thread": lambda turn: commit_with(1, tables[1], turn),
            },
            rounds=7,
        )
        assert len(tables[0]) == len(tables[1]) == 8 * 4096
    times = {name: seconds / 4096 for name, seconds in times.items()}
    yield from compare("8 threads committing, per commit", times, {"one thread": 3})


def long_history(folder: Path) -> Iterator[Result]:
    """Both costs rise and fall between checkpoints, so each is sampled across two of them."""
    ages = {"Ramet": 100_000, "commit 1,000": 1000}
    for age in ages.values():
        with ramet.open(folder / str(age), sync=False) as store:
            table = store.create_table("t", SCHEMA, key="id")
            for number in range(age):
                table.insert(row(number))
    os.sync()
    tables = {name: ramet.open(folder / str(age))["t"] for name, age in ages.items()}
    commits: dict[str, list[float]] = {name: [] for name in ages}
    opens: dict[str, list[float]] = {name: [] for name in ages}
    for step in range(0, 512, 16):
        for name, age in ages.items():
            start = time.perf_counter()
            for number in range(age + step, age + step + 16):
                tables[name].insert(row(number))
            committed = time.perf_counter()
            with ramet.open(folder / str(age)) as store:
                assert len(store["t"]) == age + step + 16
            opens[name].append(time.perf_counter() - committed)
            commits[name].append((committed - start) / 16)
    for table in tables.values():
        table.store.close()
    for work, samples in (("Commit at commit 100,000", commits), ("Open at commit 100,000", opens)):
        times = {name: statistics.median(values) for name, values in samples.items()}
        yield from compare(work, times, {"commit 1,000": 1 / 1.5})


BENCHMARKS = [one_row, threads, long_history]
