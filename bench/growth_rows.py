"""Edits of wide rows, and of many: their memory, their bytes and their time."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from data import hex_strings, vectors
from harness import Result, cache_size, race, tenfold

import ramet

BUDGET = 64 << 20


def written(kind: str = "") -> int:
    return int(ramet.io_stats()[f"{kind}write_bytes"])


def wide_table(store: ramet.Store, count: int) -> ramet.Table:
    """Each row has 100 kB of text."""

    def batch(first: int) -> pa.RecordBatch:
        texts = hex_strings(np.random.default_rng(first), 100, 100_000)
        ids = np.arange(first, first + 100)
        return pa.record_batch({"id": ids, "a": ids * 0, "b": ids * 0, "text": texts})

    return store.create_table("t", map(batch, range(0, count, 100)), key="id")


def peak_memory() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def edit_wide_rows(path: Path, way: str) -> int:
    """The memory that it adds. The rows of an upsert come backwards, so they are copied."""
    with ramet.open(path, memory_bytes=BUDGET, auto_maintain=False) as store:
        table = store.fork(way)["t"]
        ids = np.arange(len(table))[::-1]
        backwards = pa.table({"id": ids, "a": ids * 0 + 1})
        before = peak_memory()
        if way == "update":
            table.update({"a": 1}, where="true")
        else:
            table.upsert(backwards)
        if way == "merge":
            table.store.merge("other")
        return peak_memory() - before


def wide_rows(scratch: Path) -> Iterator[Result]:
    for count in (1000, 10_000):
        with ramet.open(scratch / f"{count}") as store:
            wide_table(store, count)
            store.fork("other")["t"].update({"b": 1}, where="true")

    def memory(way: str, count: int) -> float:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(edit_wide_rows, scratch / f"{count}", way).result()

    for way in ("update", "upsert", "merge"):
        work = f"Memory to set an integer in {{}} rows of 100 kB by {way}"
        result = tenfold(work, partial(memory, way), 1000, 2, "B")
        yield result
        yield Result(result.work, result.ours, "the budget and 192 MB", BUDGET + 192e6, 1, "B")


def small_upsert(scratch: Path) -> Iterator[Result]:
    def logged(count: int) -> float:
        with ramet.open(scratch / f"{count}", auto_maintain=False) as store:
            table, before = wide_table(store, count), written("log_")
            table.upsert(pa.table({"id": np.arange(count)[::-1], "a": np.ones(count, "int64")}))
            return written("log_") - before

    yield tenfold("Log bytes of an upsert of an integer in {} rows of 100 kB", logged, 400, 2, "B")


def derive_beside_fill(scratch: Path) -> Iterator[Result]:
    count, commits = 2_000_000, 50
    values = np.random.default_rng(0).integers(0, 2**62, count)
    sizes = {}
    with ramet.open(scratch / "store") as store:
        store.create_table("t", pa.table({"id": np.arange(count), "x": values}), key="id")
        forks = {}

        def fork(name: str) -> None:
            forks[name] = store.fork(f"b{len(store.branches())}")["t"]

        def negate(batch: pa.RecordBatch) -> pa.Array:
            return pc.negate(batch["x"])

        def derive(_: int) -> None:
            before = written()
            forks["Ramet"].derive("y", negate, ["x"], batch_size=count // commits, commit_seconds=0)
            sizes["derive"] = written() - before

        def fill(_: int) -> None:
            forks["fill_column"].fill_column("y", negate, ["x"])

        times = race({"Ramet": derive, "fill_column": fill}, 5, before=fork)
    work = f"Derive of {count:,} rows in {commits} commits"
    yield Result(work, times["Ramet"], "fill_column", times["fill_column"], 1 / 1.5)
    yield Result(f"{work}, bytes written", sizes["derive"], "the column", values.nbytes, 1 / 3, "B")


def scan_seconds(table: ramet.Table) -> float:
    """The best of three, with the files in the system's cache and nothing in Ramet's."""
    times = []
    with cache_size(0):
        for _ in range(3):
            start = time.perf_counter()
            rows = sum(len(batch) for batch in table.scan())
            times.append(time.perf_counter() - start)
            assert rows == len(table)
    return min(times)


def relabel(scratch: Path) -> Iterator[Result]:
    count, step = 500_000, 50_000

    def batch(first: int) -> pa.RecordBatch:
        matrix = np.random.default_rng(first).random((step, 384), "float32")
        ids = np.arange(first, first + step)
        return pa.record_batch({"id": ids, "label": ["cat"] * step, "vector": vectors(matrix)})

    shares = {
        "all": ("true", np.arange(count)),
        "the first half": (f"id < {count // 2}", np.arange(count // 2)),
        "every other one": ("id % 2 = 0", np.arange(0, count, 2)),
    }
    with ramet.open(scratch / "store") as store:
        table = store.create_table("t", map(batch, range(0, count, step)), key="id")
        size, usual = table.info()["bytes"], scan_seconds(table)
        for share, (where, ids) in shares.items():
            for way in ("update", "upsert"):
                name, before = f"b{len(store.branches())}", written()
                with store.fork(name) as fork:
                    if way == "update":
                        fork["t"].update({"label": "dog"}, where=where)
                    else:
                        fork["t"].upsert(pa.table({"id": ids, "label": ["dog"] * len(ids)}))
                work = f"Relabelling {share} of {count:,} vectors by {way}"
                yield Result(f"{work}, bytes", written() - before, "the table", size, 20, "B")
            seconds = scan_seconds(store.branch(name)["t"])
            work = f"Scan after relabelling {share} of {count:,} vectors"
            yield Result(work, seconds, "the scan before", usual, 1 / 1.2)


BENCHMARKS = [wide_rows, small_upsert, derive_beside_fill, relabel]
