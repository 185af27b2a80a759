"""Branches, tags and commits by the thousand: what each round, cleanup and `du` then costs."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

import s3_server
from harness import Result, clear, size_of, tenfold

import ramet

NOW = timedelta(0)
ROUNDS = 2_500
TIMED_ROUNDS = 250
BRANCHES = 500


def start(path: Path) -> ramet.Store:
    clear(path)
    store = ramet.open(path, sync=False)
    store.create_table("t", [{"id": 0, "x": 0}], key="id")
    return store


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def try_and_merge(store: ramet.Store, number: int, delete: bool = True) -> None:
    with store.fork(f"b{number}") as trial:
        trial["t"].upsert({"id": number % 100, "x": number + 1})
    store.merge(f"b{number}")
    if delete:
        store.delete_branch(f"b{number}")


def rounds(scratch: Path) -> Iterator[Result]:
    """Fork, write, merge and delete. The time is the median of the last rounds."""
    for cleans, how in ((True, "with full cleanups"), (False, "with no cleanup")):
        times, inodes = [], {}
        with start(scratch / "store") as store:
            for number in range(1, 10 * ROUNDS + 1):
                times.append(seconds(lambda number=number: try_and_merge(store, number)))
                if cleans and number % TIMED_ROUNDS == 0:
                    store.cleanup(NOW)
                    inodes[number] = len(list((scratch / "store").rglob("*")))
        medians = {n: statistics.median(times[n - TIMED_ROUNDS : n]) for n in (ROUNDS, 10 * ROUNDS)}
        yield tenfold(f"A round of fork and merge after {{}}, {how}", medians.get, ROUNDS, 1.5)
        if cleans:
            yield tenfold("Inodes after {} rounds", inodes.get, ROUNDS, 10, "count")


def merged_and_kept(store: ramet.Store, count: int) -> None:
    for number in range(count):
        try_and_merge(store, number, delete=False)


def half_deleted(store: ramet.Store, count: int) -> None:
    for number in range(count):
        try_and_merge(store, number, delete=number % 2 == 0)


def chained(store: ramet.Store, count: int) -> None:
    last = store.fork("first")
    for number in range(count):
        with last:
            last["t"].upsert({"id": number % 100, "x": number})
            last = last.fork(f"b{number}")
    last.close()


def tagged(store: ramet.Store, count: int) -> None:
    for number in range(count):
        store["t"].upsert({"id": number, "x": number})
        store.tag(f"v{number}")


def surveys(scratch: Path) -> Iterator[Result]:
    for shape in (merged_and_kept, half_deleted, chained, tagged):
        times: dict[str, dict[int, float]] = {"du": {}, "cleanup": {}}
        for count in (BRANCHES, 10 * BRANCHES):
            with start(scratch / "store") as store:
                shape(store, count)
                times["du"][count] = seconds(store.du)
                times["cleanup"][count] = seconds(lambda: store.cleanup(NOW))
        for call, taken in times.items():
            work = f"`{call}` of {{}}, {shape.__name__.replace('_', ' ')}"
            yield tenfold(work, taken.get, BRANCHES, 15)


def tagged_commits(scratch: Path) -> Iterator[Result]:
    with ramet.open(scratch, sync=False) as store:
        table = store.create_table("t", [{"id": -1, "text": ""}], key="id")
        for key in range(1000):
            table.insert({"id": key, "text": random.Random(key).randbytes(100).hex()})
            store.tag(f"v{key}")
        before = size_of(scratch)
        store.cleanup(NOW)
    yield Result("1,000 tagged commits, cleaned", size_of(scratch), "before", before, 1 / 2, "B")


def remote_cleanups(_scratch: Path) -> Iterator[Result]:
    def requests(commits: int) -> int:
        uri = f"s3://{server.make_bucket()}/store"
        with ramet.open(uri, storage_options=server.storage_options) as store:
            table = store.create_table("t", [{"id": 0, "x": 0}], key="id")
            for number in range(commits):
                table.upsert({"id": 0, "x": number})
            store.compact()
            store.cleanup(NOW)
            table.upsert({"id": 1, "x": 0})
            before = ramet.io_stats()["requests"]
            store.cleanup(NOW)
            return ramet.io_stats()["requests"] - before

    with s3_server.start_server() as server:
        yield tenfold("Requests of a cleanup on S3 after {} commits", requests, 300, 1.1, "count")


BENCHMARKS = [rounds, surveys, tagged_commits, remote_cleanups]
