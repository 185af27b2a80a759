"""Pushes and lazy clones of 10 GB of payloads, with MinIO on loopback.

RAMET_BENCH_GB sets another size. It takes three times that on the disk.
"""

import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import data
import numpy as np
import pyarrow as pa
import s3_server
from harness import Result, size_of, warm

import ramet

BATCH_ROWS = 2000
ROWS = int(float(os.environ.get("RAMET_BENCH_GB", "10")) * 1e9) // data.PAYLOAD_BYTES
SCHEMA = pa.schema([("id", pa.int64()), ("label", pa.string()), ("data", pa.large_binary())])
SMALL_PUSHES = 40


def batches() -> Iterator[pa.RecordBatch]:
    noise = data.payloads(BATCH_ROWS)
    for first in range(0, ROWS, BATCH_ROWS):
        words = np.frombuffer(noise.buffers()[2], np.uint64) ^ np.uint64(first)
        buffers = [*noise.buffers()[:2], pa.py_buffer(words)]
        values = pa.Array.from_buffers(noise.type, BATCH_ROWS, buffers)
        ids = np.arange(first, first + BATCH_ROWS)
        yield pa.record_batch([ids, ["x"] * BATCH_ROWS, values], schema=SCHEMA)


def rclone(server: s3_server.Server, *arguments: object) -> None:
    settings = {"TYPE": "s3", "PROVIDER": "Minio", "ENDPOINT": server.url}
    settings |= {"ACCESS_KEY_ID": s3_server.ACCESS_KEY, "SECRET_ACCESS_KEY": s3_server.SECRET_KEY}
    settings["REGION"] = s3_server.REGION
    variables = {f"RCLONE_CONFIG_SERVER_{name}": value for name, value in settings.items()}
    command = [shutil.which("rclone") or "rclone", "--quiet", "--config", "", *map(str, arguments)]
    subprocess.run(command, env=server.environment | variables, check=True)


def stored_bytes(server: s3_server.Server, bucket: str) -> int:
    reply = server.request("GET", f"/{bucket}?list-type=2")
    return sum(int(size.text or 0) for size in ElementTree.XML(reply.body).iterfind(".//{*}Size"))


def first_pushes(home: Path) -> Iterator[Result]:
    """Each copy has a server of its own, which takes its files with it."""
    warm(home)
    with s3_server.start_server() as server:
        bucket = server.make_bucket()
        os.sync()
        start = time.perf_counter()
        fast = ["--s3-disable-checksum", "--transfers", 8, "--s3-chunk-size", "16M"]
        rclone(server, "copy", *fast, home, f"server:{bucket}")
        theirs = time.perf_counter() - start
    with (
        s3_server.start_server() as server,
        ramet.open(home, storage_options=server.storage_options) as store,
    ):
        store.add_remote("first", f"s3://{server.make_bucket()}")
        os.sync()
        start = time.perf_counter()
        store.push("first")
        ours = time.perf_counter() - start
        store.remove_remote("first")
    yield Result("First push to MinIO", ours, "rclone copy", theirs, 1 / 1.3)


def killed_push(home: Path, server: s3_server.Server, bucket: str) -> Iterator[Result]:
    total = size_of(home)
    script = f"import ramet; ramet.open({str(home)!r}).push()"
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | server.environment) as p:
        while stored_bytes(server, bucket) < total / 2 and p.poll() is None:
            time.sleep(0.2)
        p.kill()
    if p.returncode >= 0:
        raise AssertionError("the push ended before it was killed")
    time.sleep(2)  # The server finishes the requests that it has.
    rest = total - stored_bytes(server, bucket)
    with ramet.open(home, storage_options=server.storage_options) as store:
        sent = store.push()["bytes"]
    yield Result("Push after one that was killed half way", sent, "the rest", rest, 0.999, "B")


def small_pushes(store: ramet.Store, proxy: s3_server.Proxy) -> Iterator[Result]:
    """The worst of a series, which takes in the pushes that write checkpoints."""
    table = store["t"]
    for commit in (10, 10_000):
        for n in range(store.version, commit - 1):
            table.update({"label": f"first {n}"}, keys=[n * 7 % ROWS])
        store.flush()
        store.push()
        costs = []
        for n in range(SMALL_PUSHES):
            table.update({"label": f"then {commit + n}"}, keys=[n * 11])
            proxy.take_requests()
            store.push()
            requests = proxy.take_requests()
            sent = sum(int(request.headers.get("content-length", 0)) for request in requests)
            costs.append((sent, len(requests)))
        store.pull()
        pulled = len(proxy.take_requests())
        work = f"Push of one row from commit {commit:,} on, at most"
        yield Result(work, max(sent for sent, _ in costs), "the limit", 100_000, 1, "B")
        yield Result(f"{work}, requests", max(n for _, n in costs), "the limit", 25, 1, "count")
        yield Result("Pull of nothing new, requests", pulled, "the limit", 10, 1, "count")


def lazy_clone(home: Path, hub: ramet.Store, proxy: s3_server.Proxy) -> Iterator[Result]:
    def fetched() -> int:
        return sum(request.reply_bytes for request in proxy.take_requests())

    place = home.with_name("lazy")
    proxy.take_requests()
    hub.clone(place, lazy=True).close()
    yield Result("Lazy clone, fetched", fetched(), "the store", size_of(home), 100, "B")
    keys = random.Random(1).sample(range(ROWS), 100)
    wanted = ramet.open(home)["t"].get_blobs(keys, "data")
    costs = []
    for _ in range(2):
        with ramet.open(place, storage_options=proxy.storage_options) as lazy:
            if lazy["t"].get_blobs(keys, "data") != wanted:
                raise AssertionError("the lazy clone has other payloads")
        costs.append((len(proxy.requests), fetched()))
    if costs[1] != (0, 0):
        raise AssertionError("reading them again made requests")
    size = 100 * data.PAYLOAD_BYTES
    yield Result("100 payloads of a lazy clone, fetched", costs[0][1], "their size", size, 0.9, "B")


def transfers(folder: Path) -> Iterator[Result]:
    home = folder / "home"
    with ramet.open(home) as store:
        rows = pa.RecordBatchReader.from_batches(SCHEMA, batches())
        store.create_table("t", rows, key="id", blobs=["data"])
    yield from first_pushes(home)
    with s3_server.start_server() as server, s3_server.Proxy(server) as proxy:
        bucket = server.make_bucket()
        with ramet.open(home, storage_options=server.storage_options) as store:
            store.add_remote("origin", f"s3://{bucket}")
        yield from killed_push(home, server, bucket)
        with ramet.open(f"s3://{bucket}", storage_options=proxy.storage_options) as hub:
            yield from lazy_clone(home, hub, proxy)
        with ramet.open(home, storage_options=proxy.storage_options, sync=False) as store:
            yield from small_pushes(store, proxy)


BENCHMARKS = [transfers]
