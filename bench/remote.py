"""Reads from S3: a server on loopback, behind a proxy that adds 20 ms to each request."""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import data
import lance
import numpy as np
import payloads
import s3_server
from harness import Result, cache_size, compare, race

import ramet


def serve_proxy(port: int, latency: float, pipe: Connection) -> None:
    with s3_server.Proxy(s3_server.Endpoint(port), latency=latency) as proxy:
        pipe.send(proxy.storage_options)
        while True:
            time.sleep(1)
            proxy.take_requests()


@contextmanager
def slow_proxy(port: int, latency: float = 0.02) -> Iterator[dict[str, str]]:
    """In a process of its own, so that it competes with nobody for the interpreter."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=serve_proxy, args=(port, latency, theirs)
    )
    process.start()
    try:
        yield ours.recv()
    finally:
        process.kill()
        process.join()


def reads(_folder: Path) -> Iterator[Result]:
    rows = data.mixed_rows(500_000)
    blobs = payloads.table_of(data.payloads(2000))
    with s3_server.start_server() as server, slow_proxy(server.port) as slow, cache_size(0):
        root = f"s3://{server.make_bucket()}"
        direct = server.storage_options
        with ramet.open(f"{root}/rows", storage_options=direct) as store:
            store.create_table("t", rows, key="id")
        payloads.load_ramet(f"{root}/blobs", blobs, storage_options=direct)
        lance.write_dataset(rows, f"{root}/lance-rows", storage_options=direct)
        lance.write_dataset(blobs, f"{root}/lance-binary", storage_options=direct)
        payloads.load_lance(f"{root}/lance-blobs", blobs, storage_options=direct)

        # A Lance dataset is fixed to a version, so Ramet's tables are too.
        table, images = (
            ramet.open(f"{root}/{name}", storage_options=slow)["t"].snapshot()
            for name in ("rows", "blobs")
        )
        dataset, binary, packed = (
            lance.dataset(f"{root}/lance-{name}", storage_options=slow)
            for name in ("rows", "binary", "blobs")
        )
        for work, columns in (("full scan", None), ("scan of two columns", ["id", "score"])):
            contestants = {
                "Ramet": lambda _, columns=columns: table.scan(columns).to_arrow(),
                "Lance": lambda _, columns=columns: dataset.to_table(columns),
            }
            times = race(contestants, 7, same=lambda result: result.columns)
            yield from compare(f"S3: {work} of 500,000 rows", times, {"Lance": 1})

        rng = np.random.default_rng(9)
        keys = [rng.choice(len(blobs), 256, replace=False).tolist() for _ in range(8)]
        contestants = {
            "Ramet": lambda n: images.get_blobs(keys[n], "data"),
            "Lance, binary column": lambda n: binary.take(keys[n], ["data"])[0].to_pylist(),
            "Lance, blob column": lambda n: payloads.read_lance(packed, keys[n]),
        }
        targets = dict.fromkeys(contestants, 1.0)
        yield from compare(
            "S3: 256 random payloads of 100 KB", race(contestants, 7, same=list), targets
        )


BENCHMARKS = [reads]
