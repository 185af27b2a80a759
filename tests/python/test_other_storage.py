"""memory:// and obstore. `make test-storage` also runs the general tests through them."""

import io
import multiprocessing
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import obstore.store
import pyarrow as pa
import pytest
from s3_server import SECRET_KEY, Faults, Proxy

import ramet

NOW = {"older_than": timedelta(0), "grace": timedelta(0)}
everywhere = pytest.mark.parametrize("back_end", ["memory", "obstore", "obstore_s3"], indirect=True)


def rows(keys):
    return [{"id": k, "v": random.Random(k).randbytes(9000 if k % 2 else 9)} for k in keys]


def fill(store):
    store.create_table("t", rows(range(10)), key="id", blobs=["v"])
    store.flush()
    return store


def read(store):
    return store["t"].scan(["id", "v"]).to_pylist()


def run(script):
    script = f"import os, ramet, obstore.store, pyarrow as pa\n{script}"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def bucket(s3_back_end, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3")  # obstore would put it before a proxy's endpoint.
    return s3_back_end.root.removeprefix("s3://")


@everywhere
def test_a_store_lives_its_whole_life(open_store, store_uri, tmp_path):
    large = random.Random(0).randbytes(11 << 20)
    with fill(open_store()) as store:
        sleeper = open_store()["t"]
        store["t"].insert({"id": -1, "v": io.BytesIO(large)})
        assert open_store()["t"].get_blob(-1, "v") == large
        with store.fork("trial") as trial:
            trial["t"].delete(keys=[-1, 9])
        store.merge("trial")
        store.delete_branch("trial")
        store.compact()
        assert store.cleanup(**NOW)["bytes_removed"] > len(large)
        time.sleep(0.15)
        sleeper.insert(rows([9]))
        store.clone(f"{store_uri}-shallow").close()
        store.clone(tmp_path / "out", deep=True).clone(f"{store_uri}-back", deep=True).close()
    for suffix in ("", "-shallow", "-back"):
        assert read(open_store(store_uri + suffix)) == rows(range(10))
        open_store(store_uri + suffix).verify()


@everywhere
def test_every_commit_of_racing_writers_is_there_once(open_store):
    open_store().create_table("t", pa.schema([("n", pa.int64())]))

    def write(table, first):
        return [table.insert({"n": n}).version for n in range(first, first + 15)]

    with ThreadPoolExecutor(4) as pool:
        tables = [open_store()["t"] for _ in range(4)]
        versions = [v for made in pool.map(write, tables, range(0, 60, 15)) for v in made]
    assert sorted(versions) == list(range(2, 62))
    assert sorted(open_store()["t"].scan().to_arrow()["n"].to_pylist()) == list(range(60))


def test_memory_takes_no_object_for_each_commit(memory_back_end, io_delta):
    table = ramet.open(memory_back_end.root, auto_maintain=False).create_table("t", {"n": 0})
    with io_delta() as used:
        for n in range(200):
            table.insert({"n": n})
    assert used["writes"] < 10
    assert ramet.open(memory_back_end.root)["t"].count() == 201


def insert_in_child(table, first):
    for n in range(first, first + 8):
        table.insert({"n": n})


def test_processes_race_through_obstore_while_replies_are_lost(s3_server, bucket, open_s3, s3_uri):
    open_s3().create_table("t", pa.schema([("n", pa.int64())]))
    with Proxy(s3_server) as proxy, multiprocessing.get_context("spawn").Pool(2) as pool:
        table = ramet.open(proxy.obstore(bucket, prefix="store"))["t"]
        proxy.faults = Faults(drop=0.08, internal_error=0.08, conflict=0.08)
        pool.starmap(insert_in_child, [(table, 0), (table, 8)], 1)
    assert any(r.method == "PUT" and r.fault in ("drop", "internal_error") for r in proxy.requests)
    assert sorted(open_s3()["t"].scan().to_arrow()["n"].to_pylist()) == list(range(16))


def test_a_service_that_ignores_conditions_is_read_but_not_written(s3_server, bucket, open_s3):
    fill(open_s3())
    with Proxy(s3_server, ignore_conditions=True) as proxy:
        store = ramet.open(proxy.obstore(bucket, prefix="store"))
        assert read(store) == rows(range(10))
        with pytest.raises(ramet.UnsupportedError, match="does not honour"):
            store["t"].delete(keys=[0])
    assert read(open_s3()) == rows(range(10))


def test_failures_are_named_without_secrets(s3_server, bucket):
    with pytest.raises(ramet.StorageError, match="NoSuchBucket"):
        ramet.open(s3_server.obstore("absent"))
    store = ramet.open(s3_server.obstore(bucket))
    assert SECRET_KEY not in repr(store)
    with pytest.raises(ramet.InvalidError, match="open that store in this process first"):
        ramet.open("obstore://0123/store")


def test_the_disk_cache_and_external_objects_work_through_obstore(proxy, bucket, tmp_path):
    source = proxy.obstore(bucket)
    source.put("photos/empty", b"")
    source.put("photos/a b.png", b"pixels")
    root = ramet.obstore_uri(source)
    options = {"disk_cache": tmp_path, "allow_external": f"{root}/photos"}
    table = fill(ramet.open(f"{root}/store", **options))["t"]
    for key, name in enumerate(["empty", "a b.png"], 10):
        table.insert({"id": key, "v": ramet.External(f"{root}/photos/{name}")})
    for _ in range(2):
        proxy.take_requests()
        found = ramet.open(f"{root}/store", **options)["t"].get_blobs([1, 10, 11], "v")
        assert found == [rows([1])[0]["v"], b"", b"pixels"]
    assert proxy.requests
    assert not [r for r in proxy.requests if "/_blobs/" in r.path or "/photos/" in r.path]


@pytest.mark.parametrize(
    ("uri", "config"),
    [("gs://pets/a", {"google_x": "1", "y": "3"}), ("az://pets/a", {"azure_x": "2", "y": "3"})],
)
def test_a_clouds_location_and_options_go_to_obstore(monkeypatch, uri, config):
    calls, bucket = [], obstore.store.MemoryStore()

    def from_url(url, **options):
        calls.append((url, options))
        return bucket

    monkeypatch.setattr(obstore.store, "from_url", from_url)
    options = {"GOOGLE_X": 1, "azure_x": 2, "aws_x": 0, "y": 3, "timeout": "5s"}
    fill(ramet.open(f"{uri}/", storage_options=options)).close()
    assert calls == [(uri, {"config": config, "client_options": {"timeout": "5s"}})]
    assert read(ramet.open(bucket)) == rows(range(10))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(ramet.UnsupportedError, match=r"ramet\[obstore\]"):
        ramet.open("obstore://0123")


def test_a_removed_store_in_memory_fails_its_handles_and_spares_its_neighbours(memory_back_end):
    uri = f"{memory_back_end.root}/a"
    store, _ = fill(ramet.open(uri)), fill(ramet.open(f"{uri}b"))
    ramet.remove_memory_store(uri)
    assert ramet.open(uri).tables() == []
    with pytest.raises(ramet.StorageError, match="deleted, moved or replaced"):
        store["t"].insert(rows([10]))
    assert read(ramet.open(f"{uri}b")) == rows(range(10))


def test_a_store_in_memory_is_removed_and_cloned_again(memory_back_end, tmp_path):
    source = fill(ramet.open(tmp_path))
    ramet.set_cache_size(0)
    for _ in range(2):
        assert read(source.clone(memory_back_end.root, deep=True)) == rows(range(10))
        ramet.remove_memory_store(memory_back_end.root)


def test_a_child_neither_hangs_nor_writes_where_nobody_would_look():
    output = run("""
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
places = ["memory://a", obstore.store.MemoryStore()]
near, far = [ramet.open(place).create_table("t", {"id": 1}, key="id") for place in places]
if os.fork() == 0:
    print(near.count(), ramet.open("memory://b").create_table("t", {"id": 1}).count())
    for call in (lambda: near.insert({"id": 2}), far.count):
        try:
            call()
        except ramet.InvalidError as error:
            print("fork()" in str(error), flush=True)
    os._exit(0)
os.wait()
""")
    assert output.split() == ["1", "1", "True", "True"]


def test_neither_a_reader_with_the_gil_nor_an_exit_waits_for_ever_on_obstore():
    output = run("""
import polars, time, obstore
ramet.set_cache_size(0)
store = ramet.open(obstore.store.MemoryStore())
table = store.create_table("t", pa.table({"a": range(300_000), "b": range(300_000)}))
get = obstore.get
obstore.get = lambda *arguments, **options: (time.sleep(0.01), get(*arguments, **options))[1]
print(polars.DataFrame(table.scan()).height)
pa.RecordBatchReader.from_stream(table.scan()).read_next_batch()
unfinished = iter(table.scan())
next(unfinished)
""")
    assert output.split() == ["300000"]
