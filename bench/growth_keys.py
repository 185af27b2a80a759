"""Keys in no order: loads, lookups, tickets and diffs, as the table grows."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import s3_costs
from harness import Result, Times, cache_size, clear, race, size_of, tenfold, warm

import ramet

SCHEMA = pa.schema([("id", pa.string()), ("x", pa.int64())])
LOAD_ROWS = 5_000_000
BATCH = 250_000
LOOKUPS = 3_000
ROUNDS = 7
BUDGET = 256 << 20
DIGITS = np.frombuffer("".join(f"{n:04x}" for n in range(1 << 16)).encode(), np.uint32)


def keys_of(numbers: np.ndarray) -> pa.Array:
    """16 hexadecimal digits for each number, which look random and never repeat."""
    mixed = numbers.astype(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    offsets = np.arange(len(numbers) + 1, dtype=np.int32) * 16
    text = DIGITS[mixed.view(np.uint16)]
    return pa.StringArray.from_buffers(len(numbers), pa.py_buffer(offsets), pa.py_buffer(text))


def rows_of(numbers: np.ndarray, added: int = 0) -> pa.Table:
    return pa.table([keys_of(numbers), numbers + added], schema=SCHEMA)


def peak_memory() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10


def load(path: str, rows: int) -> tuple[float, int]:
    """The seconds for each row, less those of making it, and the growth of peak memory."""
    making = 0.0

    def batches() -> Iterator[pa.Table]:
        nonlocal making
        for first in range(0, rows, BATCH):
            start = time.perf_counter()
            batch = rows_of(np.arange(first, min(first + BATCH, rows)))
            making += time.perf_counter() - start
            yield batch

    before, start = peak_memory(), time.perf_counter()
    with ramet.open(path, memory_bytes=BUDGET) as store:
        store.create_table("t", SCHEMA, key="id").insert(batches())
    return (time.perf_counter() - start - making) / rows, peak_memory() - before


def lookups(paths: dict[int, Path]) -> tuple[Times, dict[int, int]]:
    """By size: the seconds for a key with the cache off, and the bytes of a new handle's first."""
    first, contestants = {}, {}
    with cache_size(0), ExitStack() as stores:
        for rows, path in paths.items():
            warm(path)
            numbers = np.random.default_rng(1).integers(rows, size=LOOKUPS * (ROUNDS + 1))
            keys = keys_of(numbers).to_pylist()
            table = stores.enter_context(ramet.open(path))["t"]
            before = ramet.io_stats()["read_bytes"]
            assert table.get(keys[0])["x"] == numbers[0]
            first[rows] = ramet.io_stats()["read_bytes"] - before
            contestants[str(rows)] = lambda n, table=table, keys=keys: table.get(keys[n])["x"]
        return race(contestants, ROUNDS, calls=LOOKUPS), first


def random_keys(folder: Path) -> Iterator[Result]:
    paths = {rows: folder / f"keys-{rows}" for rows in (LOAD_ROWS, 10 * LOAD_ROWS)}
    seconds, memory = {}, {}
    for rows, path in paths.items():
        clear(path)
        # In a process of its own, for its peak memory.
        printed = subprocess.check_output([sys.executable, __file__, path, str(rows)])
        seconds[rows], memory[rows] = map(float, printed.split())
    times, first = lookups(paths)
    for path in paths.values():
        clear(path)
    yield tenfold("load {} random keys, for each row", seconds.get, LOAD_ROWS, 1.5)
    work = f"load {10 * LOAD_ROWS:,} random keys, peak memory"
    yield Result(work, memory[10 * LOAD_ROWS], "budget + 256 MiB", 2 * BUDGET, 1, "B")
    yield tenfold("uncached lookup in {} random keys", lambda n: times[str(n)], LOAD_ROWS, 2)
    yield tenfold("first lookup in {} random keys", first.get, LOAD_ROWS, 2, "B")


def tickets(folder: Path) -> Iterator[Result]:
    def commit(count: int) -> float:
        clear(folder / "tickets")
        with ramet.open(folder / "tickets", auto_maintain=False) as store:
            table = store.create_table("t", SCHEMA, key="id")
            parts = np.split(np.arange(count * 2_000), count)
            staged = [table.stage(rows_of(part)) for part in parts]
            store.tag("empty")
            work = {"Ramet": lambda _: table.commit_staged(staged)}
            return race(work, 5, before=lambda _: store.restore("empty"))["Ramet"]

    yield tenfold("commit {} tickets whose keys overlap", commit, 60, 15)


def diffs(folder: Path) -> Iterator[Result]:
    for rows in (100_000, 1_000_000):
        path = folder / "diff"
        clear(path)
        with ramet.open(path, auto_maintain=False) as store:
            table = store.create_table("t", SCHEMA, key="id")
            before = table.insert(rows_of(np.arange(rows))).version
            table.upsert(rows_of(np.random.default_rng(1).permutation(rows), 1))
            with cache_size(4 << 20):
                read = ramet.io_stats()["read_bytes"]
                assert len(table.diff(before)) == rows
                read = ramet.io_stats()["read_bytes"] - read
        work = f"diff {rows:,} shuffled random keys with a 4 MiB cache, bytes read"
        yield Result(work, read, "the store's size", size_of(path), 1 / 3, "B")


def s3_loads(folder: Path) -> Iterator[Result]:
    def requests(batches: list[pa.Table], key: str, **options: int) -> int:
        uri = f"s3://{server.make_bucket()}/store"
        options |= {"auto_maintain": False}
        with ramet.open(uri, storage_options=server.storage_options, **options) as store:
            table = store.create_table("t", batches[0].schema, key=key)
            before = ramet.io_stats()["requests"]
            table.insert(iter(batches))
            return ramet.io_stats()["requests"] - before

    def in_small_segments(rows: int) -> int:
        return requests([rows_of(np.arange(rows))], "id", memory_bytes=8 << 20)

    with s3_costs.s3_server.start_server() as server:
        # Only the larger has enough segments for a spanning index, which doubles its work on keys.
        yield tenfold(
            "load {} random keys on S3, requests", in_small_segments, 800_000, 20, "count"
        )
        mixed = list(s3_costs.batches())
        work = f"load {s3_costs.ROWS:,} random keys on S3, requests"
        yield Result(
            work, requests(mixed, "digest"), "ascending", requests(mixed, "id"), 1 / 3, "count"
        )


BENCHMARKS = [random_keys, tickets, diffs, s3_loads]

if __name__ == "__main__":
    print(*load(sys.argv[1], int(sys.argv[2])))
