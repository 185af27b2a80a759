"""Commits on S3 while replies are lost, late, cut short or errors."""

import collections
import dataclasses
import multiprocessing
import os
import random

import pyarrow as pa
import pytest
from s3_server import Faults, Proxy

import ramet

SCHEMA = pa.schema([("writer", pa.int32()), ("n", pa.int32()), ("v", pa.binary())])
WRITERS = 8
KINDS = [field.name for field in dataclasses.fields(Faults)]
PART_BYTES = 5 << 20


def value_of(writer, n):
    """Some commits carry a payload for a pack, and each writer's first takes a multipart upload."""
    size = PART_BYTES + 1 if n == 0 else 20_000 if n % 10 == 0 else 10
    return random.Random(f"{writer}/{n}").randbytes(size)


def write(uri, settings, writer, commits):
    """Gives the version and id of each commit. No key would hide one that was made twice."""
    with ramet.open(uri, storage_options=settings | {"part_size": PART_BYTES}) as store:
        table = store["t"]
        rows = ({"writer": writer, "n": n, "v": value_of(writer, n)} for n in range(commits))
        return [(commit.version, commit.id) for commit in map(table.insert, rows)]


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("commits", [15, pytest.param(200, marks=pytest.mark.long)])
def test_every_commit_of_eight_processes_is_there_exactly_once(open_s3, s3_server, s3_uri, commits):
    seed = int(os.environ.get("RAMET_TEST_SEED", "1"))
    print(f"RAMET_TEST_SEED={seed}")
    open_s3().create_table("t", SCHEMA, blobs=["v"])
    faults = Faults(**dict.fromkeys(KINDS, 0.02) | {"error_in_200": 0.4, "conflict": 0.15})
    with (
        Proxy(s3_server, faults, seed=seed) as proxy,
        multiprocessing.get_context("spawn").Pool(WRITERS) as pool,
    ):
        jobs = [(s3_uri, proxy.storage_options, writer, commits) for writer in range(WRITERS)]
        acknowledged = sorted(c for result in pool.starmap(write, jobs, 1) for c in result)
    met = collections.Counter(request.fault for request in proxy.requests)
    print(met)
    assert set(met) == {*KINDS, None}

    store = open_s3()
    assert sorted((entry["version"], entry["id"]) for entry in store.log())[1:] == acknowledged
    rows = store["t"].scan(SCHEMA.names).to_pylist()
    assert sorted((row["writer"], row["n"]) for row in rows) == [
        (writer, n) for writer in range(WRITERS) for n in range(commits)
    ]
    assert all(row["v"] == value_of(row["writer"], row["n"]) for row in rows)
    store.verify()


def spoil_log_writes(proxy, fault, times):
    """From the next write to a log on, requests for it take effect, but meet `fault`."""
    admit, left = proxy.admit, [fault] * times

    def spoil(request):
        delay = admit(request)
        begun = request.method == "PUT" or len(left) < times
        if left and begun and request.path.endswith(".log"):
            request.fault = left.pop()
        return delay

    proxy.admit = spoil
    return left


@pytest.mark.parametrize("rows", [1, 5000])
@pytest.mark.parametrize("fault", ["drop", "internal_error"])
@pytest.mark.parametrize("retries", [True, False])
def test_a_stored_commit_whose_reply_is_lost_counts_once_and_keeps_its_files(
    open_s3, proxy, fault, rows, retries
):
    settings = {} if retries else {"max_retries": 0}
    table = open_s3(via=proxy, settings=settings).create_table("t", SCHEMA, blobs=["v"])
    data = [{"writer": 0, "n": n, "v": value_of(0, n + 10)[: 20_000 >> n]} for n in range(rows)]
    left = spoil_log_writes(proxy, fault, 2 if retries else 100)
    if retries:
        commit_id = table.insert(data).id
        assert left == []
    else:
        with pytest.raises(ramet.InDoubtError) as caught:
            table.insert(data)
        commit_id = caught.value.id
        left.clear()
    table.insert(data[0])

    store = open_s3()
    assert (store.version, store.log()[1]["id"]) == (3, commit_id)
    assert store["t"].scan(SCHEMA.names).to_pylist() == [*data, data[0]]
    store.verify()


def test_a_server_that_ignores_conditions_is_read_but_not_written(open_s3, s3_server):
    open_s3().create_table("t", {"id": 1})
    with Proxy(s3_server, ignore_conditions=True) as proxy:
        table = open_s3(via=proxy)["t"]
        with pytest.raises(ramet.Error, match=r"If-None-Match|conditional"):
            table.insert({"id": 2})
        assert table.scan().to_pylist() == [{"id": 1}]
