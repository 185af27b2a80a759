"""Writers among many tables, and writers beside each other on S3."""

import multiprocessing
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import s3_server
from harness import Result, size_of, tenfold
from remote import slow_proxy

import ramet

Settings = dict[str, str]


def timed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure_tables(path: Path, count: int) -> dict[str, float]:
    """Means, so that the checkpoints and flushes that come now and then are paid for."""
    rows = pa.table({"id": [0], "x": [0]})
    with ramet.open(path, sync=False) as store:
        making = timed(lambda: [store.create_table(f"t{i}", rows, key="id") for i in range(count)])
        store.flush()
    costs = {"create": making / count, "open": min(timed(partial(ramet.open, path)) for _ in "123")}
    before, start = size_of(path), time.process_time()
    with ramet.open(path, sync=False) as store:
        table = store["t7"]
        for x in range(20_000):
            table.upsert({"id": 0, "x": x})
    costs["upsert"] = (time.process_time() - start) / 20_000
    costs["bytes"] = (size_of(path) - before) / 20_000
    with ramet.open(path, sync=False) as store:
        forks, merges = [], []
        for i in range(21):
            start = time.perf_counter()
            fork = store.fork(f"b{i}")
            fork["t7"].upsert({"id": 1, "x": i})
            forks.append(time.perf_counter() - start)
            merges.append(timed(partial(store.merge, f"b{i}")))
    return costs | {"fork": statistics.median(forks), "merge": statistics.median(merges)}


def many_tables(folder: Path) -> Iterator[Result]:
    costs = cache(lambda count: measure_tables(folder / str(count), count))
    for name, work, at_most, unit in (
        ("upsert", "CPU time of one upsert among {} tables", 3, "s"),
        ("bytes", "Bytes stored for one upsert among {} tables", 3, "B"),
        ("create", "Making one of {} tables", 3, "s"),
        ("fork", "A fork and its first write, among {} tables", 3, "s"),
        ("merge", "A merge of one row among {} tables", 15, "s"),
        ("open", "Opening a store of {} tables", 15, "s"),
    ):
        yield tenfold(work, lambda count, name=name: costs(count)[name], 1000, at_most, unit)


@contextmanager
def steady_writer(uri: str, settings: Settings) -> Iterator[None]:
    """Writes an unrelated row every 50 ms, for at most 15 seconds."""
    stop = threading.Event()
    table = ramet.open(uri, storage_options=settings)["t"]

    def write() -> None:
        for x in range(300):
            table.upsert({"id": -1, "x": -x - 1})
            if stop.wait(0.05):
                return

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def filtered_update(_folder: Path) -> Iterator[Result]:
    def cost(count: int, beside: bool) -> float:
        uri = f"s3://{server.make_bucket()}/store"
        rows = pa.table({name: np.arange(count) for name in ("id", "x", "y")})
        with ramet.open(uri, storage_options=server.storage_options) as store:
            store.create_table("t", rows, key="id")
        with ramet.open(uri, storage_options=slow) as store, ExitStack() as others:
            if beside:
                others.enter_context(steady_writer(uri, slow))
            return timed(lambda: store["t"].update({"y": 0}, where="x >= 0"))

    with s3_server.start_server() as server, slow_proxy(server.port) as slow:
        for count in (40_000, 400_000):
            alone, beside = (statistics.median(cost(count, b) for _ in "123") for b in (0, 1))
            work = f"S3: update by filter of {count:,} rows, beside a steady writer"
            yield Result(work, beside, "alone", alone, 1 / 3)


def keep_inserting(uri: str, settings: Settings, index: int, start: Barrier, results: Any) -> None:
    with ramet.open(uri, storage_options=settings) as store:
        table, calls = store["t"], list[float]()
        start.wait()
        end = time.monotonic() + 10
        while time.monotonic() < end:
            calls.append(timed(partial(table.insert, {"id": index << 32 | len(calls)})))
    results.put(calls)


def fair_turns(_folder: Path) -> Iterator[Result]:
    context = multiprocessing.get_context("fork")
    with (
        s3_server.start_server() as server,
        slow_proxy(server.port, 0.005) as near,
        slow_proxy(server.port, 0.025) as far,
    ):
        for count in (2, 16):
            uri = f"s3://{server.make_bucket()}/store"
            with ramet.open(uri, storage_options=server.storage_options) as store:
                store.create_table("t", pa.schema([("id", pa.int64())]), key="id")
            start, results = context.Barrier(count), context.Queue()
            for index in range(count):
                arguments = (uri, far if index % 2 else near, index, start, results)
                context.Process(target=keep_inserting, args=arguments, daemon=True).start()
            calls = [results.get(timeout=120) for _ in range(count)]
            commits = [len(each) for each in calls]
            assert len(ramet.open(uri, storage_options=server.storage_options)["t"]) == sum(commits)
            work = f"S3: {count} writers, 5 and 25 ms from the server"
            yield Result(f"{work}, longest call", max(map(max, calls)), "3 s", 3, 1)
            share = sum(commits) / count
            against = "the fewest that one made"
            yield Result(f"{work}, mean commits", share, against, min(commits), 1 / 4, "count")


BENCHMARKS = [many_tables, filtered_update, fair_turns]
