"""What each kind of work costs on S3, in requests as a proxy sees them."""

import random

import pyarrow as pa
import pytest
from s3_server import round_trips

import ramet

SCHEMA = pa.schema([("id", pa.int64()), ("x", pa.int64())])


def methods(proxy):
    return [request.method for request in proxy.take_requests()]


def paths(requests, folder):
    return [request.path for request in requests if f"/{folder}/" in request.path]


def payload(key, size=20_000):
    return random.Random(key).randbytes(size)


def photos(store, count):
    rows = [{"id": key, "photo": payload(key)} for key in range(count)]
    store.create_table("t", rows, key="id", blobs=["photo"])
    store.flush()


def forget_decoded_data():
    budget = ramet.cache_stats()["budget"]
    ramet.set_cache_size(0)
    ramet.set_cache_size(budget)


def test_a_small_commit_is_one_put_and_nothing_else(open_s3, proxy):
    table = open_s3(via=proxy).create_table("t", SCHEMA, key="id")
    writes = [
        lambda: table.insert({"id": 1, "x": 1}),
        lambda: table.insert([{"id": key, "x": 0} for key in range(2, 100)]),
        lambda: table.upsert({"id": 1, "x": 2}),
        lambda: table.upsert(pa.table({"id": [4], "x": [4]})),
        lambda: table.update({"x": 3}, keys=[2]),
        lambda: table.delete(keys=range(4, 100)),
    ]
    proxy.take_requests()
    for write in writes:
        write()
        assert methods(proxy) == ["PUT"]
    assert open_s3()["t"].scan().to_arrow().to_pydict() == {"id": [3, 1, 2], "x": [0, 2, 3]}


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.upsert({"id": 1, "x": 5}),
        lambda table: table.upsert(pa.table({"id": [1], "x": [5]})),
        lambda table: table.update({"x": 5}, keys=[1]),
    ],
    ids=["rows", "stream", "update"],
)
def test_it_still_goes_by_the_newest_schema(open_s3, write):
    behind = open_s3().create_table("t", [{"id": 1, "x": 1, "y": 2}], key="id")
    for old, new in [("x", "z"), ("y", "x")]:
        open_s3()["t"].rename_column(old, new)
    write(behind)
    assert open_s3()["t"].get(1) == {"id": 1, "z": 1, "x": 5}


def test_a_small_commit_carries_its_payload(open_s3, proxy):
    schema = pa.schema([("id", pa.int64()), ("photo", pa.binary())])
    table = open_s3(via=proxy).create_table("t", schema, key="id", blobs=["photo"])
    proxy.take_requests()
    table.insert({"id": 1, "photo": payload(1)})
    assert methods(proxy) == ["PUT"]
    assert open_s3()["t"].get_blob(1, "photo") == payload(1)


def commit_until(store, version):
    table = store["t"] if "t" in store else store.create_table("t", SCHEMA, key="id")
    for key in range(store.version, version):
        table.insert({"id": key, "x": key})
    store.close()


def assert_opens_in_six_round_trips(open_s3, proxy, version):
    proxy.latency = 0.25  # Requests that are sent together then overlap, even on a busy machine.
    store = open_s3(via=proxy)
    requests = proxy.take_requests()
    print(f"{len(requests)} requests, {round_trips(requests)} round trips")
    assert round_trips(requests) <= 6, [(request.path, request.query) for request in requests]
    assert len(requests) < 50
    proxy.latency = 0
    assert (store.version, len(store["t"])) == (version, version - 1)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("version", [10, 150, pytest.param(10_000, marks=pytest.mark.long)])
def test_opening_takes_at_most_six_round_trips(open_s3, proxy, version):
    store = open_s3()
    store.tag("start")  # So the store's own log has something to read.
    commit_until(store, version)
    assert_opens_in_six_round_trips(open_s3, proxy, version)


def test_so_does_opening_version_10_000_of_a_store_that_began_on_a_disk(
    open_s3, proxy, s3_server, s3_uri, tmp_path
):
    commit_until(ramet.open(tmp_path, sync=False), 9_950)
    s3_server.sync(tmp_path, s3_uri)
    commit_until(open_s3(), 10_000)
    assert_opens_in_six_round_trips(open_s3, proxy, 10_000)


def test_so_does_opening_a_store_whose_checkpoint_has_parts(open_s3, proxy):
    store = open_s3(auto_maintain=False)
    store.tag("start")
    table = store.create_table("t", [{f"c{n}": n for n in range(2500)}])
    store.flush()
    for _ in range(3):
        table.insert({"c0": 1})
    proxy.latency = 0.25
    open_s3(via=proxy)
    requests = proxy.take_requests()
    assert any(path.endswith(".part") for path in paths(requests, "index"))
    assert round_trips(requests) <= 6, [(request.path, request.query) for request in requests]


def test_a_packed_payload_is_one_get_once_its_descriptor_is_cached(open_s3, proxy):
    photos(open_s3(), 50)
    head = open_s3(via=proxy)["t"]
    fixed = head.snapshot()
    assert fixed.get_blob(0, "photo") == payload(0)
    proxy.take_requests()
    for key in (7, 8, 30):
        assert fixed.get_blob(key, "photo") == payload(key)
        (request,) = proxy.take_requests()
        assert (request.method, request.reply_bytes) == ("GET", len(payload(key)))

        assert head.get_blob(key, "photo") == payload(key)
        freshness, request = proxy.take_requests()
        assert "/log/" in freshness.path
        assert "/_blobs/" in request.path


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_the_requests_of_a_scan_follow_its_chunks_and_not_its_pages(open_s3, proxy, format):
    store = open_s3()
    rng = random.Random(1)
    counts = []
    # One chunk for each column either way, of a few pages or of dozens.
    for name, rows in [("few", 5_000), ("many", 60_000)]:
        columns = {column: [rng.getrandbits(63) for _ in range(rows)] for column in "abcd"}
        store.create_table(name, pa.table(columns), format=format)
        scan = open_s3(via=proxy)[name].scan(["a", "c"])
        forget_decoded_data()
        proxy.take_requests()
        assert scan.to_arrow().equals(pa.table(columns).select(["a", "c"]))
        requests = proxy.take_requests()
        assert sum(request.reply_bytes for request in requests) >= 2 * 8 * rows
        counts.append(len(requests))
    assert max(counts) <= 4, counts  # The footer, the page indexes, and two chunks.


def test_a_second_epoch_through_the_disk_cache_asks_for_no_data(open_s3, proxy, tmp_path):
    photos(open_s3(), 200)

    def epoch(seed):
        forget_decoded_data()
        table = open_s3(via=proxy, disk_cache=tmp_path)["t"].snapshot()
        proxy.take_requests()
        keys = random.Random(seed).sample(range(200), 200)
        for start in range(0, 200, 16 + seed):
            batch = keys[start : start + 16 + seed]
            assert table.get_blobs(batch, "photo") == [payload(key) for key in batch]
        assert table.scan(["id"]).to_arrow()["id"].to_pylist() == list(range(200))
        return proxy.take_requests()

    assert paths(epoch(1), "_blobs")
    assert epoch(2) == []
