"""Descriptors, deleted files and the work of TLS, as more is read and more handles come and go."""

import contextlib
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import s3_server
from harness import Result, cache_size, tenfold

import ramet

CLEAN_UP = """
import datetime, sys, ramet
store = ramet.open(sys.argv[1])
store.drop_table("t")
store.cleanup(older_than=datetime.timedelta(0), grace=datetime.timedelta(0))
"""


def descriptors() -> list[str]:
    targets = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


def make_objects(uri: str | Path, count: int, **options: Any) -> ramet.Store:
    store = ramet.open(uri, sync=False, **options)
    rows = [{"id": key, "v": os.urandom(200)} for key in range(count)]
    store.create_table("t", rows, key="id", blobs={"v": ramet.Blob(inline_bytes=0, packed_bytes=0)})
    store.flush()
    return store


def on_disk(folder: Path) -> Iterator[Result]:
    def after_reading(count: int) -> float:
        with make_objects(folder / f"read-{count}", count) as store:
            store["t"].get_blobs(range(count), "v")
            return len(descriptors())

    def after_cleanup(count: int) -> float:
        path = folder / f"cleaned-{count}"
        with make_objects(path, count) as store:
            store["t"].get_blobs(range(count), "v")
            subprocess.run([sys.executable, "-c", CLEAN_UP, path], check=True)
            time.sleep(2.5)
            return len(descriptors())

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    work = "Descriptors after reading {} objects under `ulimit -n 256`"
    yield tenfold(work, after_reading, 400, 1.1, "count")
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    work = "Descriptors after another process deletes {} objects that were read"
    yield tenfold(work, after_cleanup, 30, 1.1, "count")


def on_s3(folder: Path) -> Iterator[Result]:
    with s3_server.start_server(tls=True) as server, cache_size(0):
        assert server.certificates
        uri, settings = f"s3://{server.make_bucket()}/store", server.storage_options
        with make_objects(uri, 67, storage_options=settings) as store:
            store.create_table("wide", pa.table({f"c{i}": range(i, 200_000 + i) for i in range(8)}))
            store.clone(folder / "clone").close()

        def cpu_seconds(rounds: int, bundle: str = server.certificates.bundle) -> float:
            start = time.process_time()
            for _ in range(rounds):
                with ramet.open(uri, storage_options=settings | {"ca_bundle": bundle}) as store:
                    store["t"].get_blobs(range(67), "v")
            return time.process_time() - start

        def left_open(rounds: int) -> float:
            cpu_seconds(rounds)
            return len(descriptors())

        def requests(location: str | Path) -> float:
            with ramet.open(location, storage_options=settings) as store:
                before = ramet.io_stats()["requests"]
                store["wide"].scan().to_arrow()
                return ramet.io_stats()["requests"] - before

        work = "Descriptors after {} rounds of open, `get_blobs` and close on S3"
        yield tenfold(work, left_open, 1, 1, "count")
        alone = cpu_seconds(5, str(server.certificates.folder / "ca.pem")) / 5
        work = "CPU to open and fetch 67 payloads over TLS, with the system's CA bundle"
        yield Result(work, cpu_seconds(5) / 5, "one certificate", alone, 1 / 1.5)
        work = "Requests to scan a local shallow clone of a store on S3"
        yield Result(work, requests(folder / "clone"), "that store", requests(uri), 0.9, "count")


BENCHMARKS = [on_disk, on_s3]
