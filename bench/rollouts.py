"""Many workers adding rollouts to one store on S3, through the server and without it."""

import multiprocessing
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lance_context
from harness import Result
from records_server import Command
from s3_server import Proxy, start_server

import ramet

WORKERS = 32
SECONDS = 8
LATENCY = 0.02


def rollout(worker: int, number: int) -> dict[str, Any]:
    return {
        "rollout_id": f"{worker}-{number}",
        "content": f"{hash((worker, number)):x} " * 30,
        "output_tokens": [(number * 7919 + place) % 50_000 for place in range(128)],
        "output_logprobs": [-place / 64 for place in range(128)],
        "reward": number % 3,
    }


def work(
    worker: int, way: str, place: str, settings: dict[str, str], start: Any, counts: Any
) -> None:
    if way == "direct":
        store = ramet.RolloutStore.open(place, storage_options=settings)
    else:
        package = ramet if way == "ramet" else lance_context
        store = package.RolloutStore.connect(place, way)
    start.wait()
    end, added, in_time = time.monotonic() + SECONDS, 0, 0
    while time.monotonic() < end:
        store.add(rollout(worker, added))
        added += 1
        in_time += time.monotonic() < end
    counts.put((added, in_time))
    if way == "direct":
        store.close()


def seconds_a_row(way: str, place: str, uri: str, settings: dict[str, str]) -> float:
    """Each worker is a process, which adds one row at a time to the store at `uri`."""
    ramet.RolloutStore.open(uri, storage_options=settings).close()
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["ramet.records", "lance_context", "records_server"])
    start, counts = processes.Barrier(WORKERS), processes.Queue()
    workers = [
        processes.Process(target=work, args=(n, way, place, settings, start, counts), daemon=True)
        for n in range(WORKERS)
    ]
    for worker in workers:
        worker.start()
    added, in_time = map(sum, zip(*(counts.get(timeout=300) for _ in workers), strict=True))
    for worker in workers:
        worker.join()
    with ramet.open(uri, storage_options=settings) as store:
        assert len(store["rollouts"]) == added
    return SECONDS / in_time


def many_workers(folder: Path) -> Iterator[Result]:
    with start_server() as server, Proxy(server, latency=LATENCY) as proxy:
        root, settings = f"s3://{server.make_bucket()}", proxy.storage_options
        direct = seconds_a_row("direct", f"{root}/direct", f"{root}/direct", settings)
        with Command(f"{root}/served", proxy.environment) as served:
            for way in ("lance-context", "ramet"):
                cost = seconds_a_row(way, served.url, f"{root}/served/rollouts/{way}", settings)
                what = f"S3: {WORKERS} workers adding rollouts with {way}'s client, per row"
                yield Result(what, cost, "writing directly", direct, 10)


BENCHMARKS = [many_workers]
