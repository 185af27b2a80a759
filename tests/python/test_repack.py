"""Repacking, and erasing a payload for good."""

import json

import pyarrow as pa
import pytest
from test_cleanup import NOW, create, files, read, rows

import ramet


@pytest.fixture
def store(open_store):
    store = open_store(auto_maintain=False)
    create(store)
    return store


def load(store, keys):
    """Puts the rows' payloads in one pack."""
    for first in range(0, len(keys), 8):
        store["t"].insert(wanted(keys[first : first + 8]))
    store.flush()


def wanted(keys):
    return rows(keys, 0)


def test_only_mostly_dead_packs_are_rewritten(open_store, store, io_delta):
    for first in (0, 100):
        load(store, range(first, first + 100))
    store["t"].delete(where="id < 80 OR id >= 190")
    before = store.du()["live_bytes"]
    version = store.version
    with io_delta() as io:
        report = store.repack()
    assert report["packs_rewritten"] == 1
    assert report["bytes_moved"] == io["blob_write_bytes"] == 20 * 60_000
    assert store.version == version
    assert len(store["t"].diff(version)) == 0
    assert read(open_store().at(version - 1)) == wanted(range(200))
    assert store.repack()["packs_rewritten"] == 0

    store.cleanup(NOW)
    assert read(open_store()) == wanted(range(80, 190))
    assert before - store.du()["live_bytes"] > 0.99 * report["bytes_released"] > 0
    store.verify()


def test_tiny_packs_are_joined_once(open_store, store):
    for first in range(0, 15, 3):
        load(store, range(first, first + 3))
    assert store.repack()["packs_rewritten"] == 5
    assert store.repack()["packs_rewritten"] == 0
    store.cleanup(NOW)
    assert read(open_store()) == wanted(range(15))


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_shared_null_and_inline_payloads_come_through(open_store, file_format):
    store = open_store(auto_maintain=False)
    schema = pa.schema([("id", pa.int64()), ("a", pa.string()), ("b", pa.string())])
    table = store.create_table("t", schema, key="id", blobs=["a", "b"], format=file_format)
    text = "needle " * 5000
    kept = [
        {"id": 0, "a": text, "b": text},
        {"id": 1, "a": None, "b": text},
        {"id": 2, "a": "short", "b": ""},
    ]
    table.insert([*kept, {"id": 3, "a": "hay " * 50_000, "b": None}])
    store.flush()
    table.delete(keys=[3])
    assert store.repack()["bytes_moved"] == len(text)
    store.cleanup(NOW)
    fresh = open_store()
    assert fresh["t"].scan(columns=schema.names).to_pylist() == kept
    fresh.verify()


def test_a_fork_keeps_the_packs_that_its_parent_has_left(open_store, store):
    load(store, range(100))
    fork = store.fork("fork")
    store["t"].delete(where="id >= 10")
    store.repack()
    store.cleanup(NOW)
    assert read(open_store(branch="fork")) == wanted(range(100))
    fork["t"].update({"x": 5}, keys=[1])
    store.merge("fork")
    assert read(open_store()) == [row | {"x": 5 * (row["id"] == 1)} for row in wanted(range(10))]


def test_a_clone_leaves_the_packs_of_its_source_alone(store, store_uri):
    load(store, range(100))
    with store.clone(f"{store_uri}-clone") as clone:
        clone["t"].delete(where="id >= 10")
        assert clone.repack(full=True)["packs_rewritten"] == 0
        clone.compact()
        clone.cleanup(NOW, grace=NOW)
        assert read(clone) == wanted(range(10))
    assert read(store) == wanted(range(100))


def test_a_deep_clone_frees_the_packs_that_it_copied(open_store, store, store_uri):
    load(store, range(100))
    with store.clone(f"{store_uri}-clone", deep=True) as clone:
        clone.cleanup(NOW, grace=NOW)
        clone["t"].delete(where="id >= 10")
        assert clone.repack()["packs_rewritten"] == 1
        assert clone.cleanup(NOW)["bytes_removed"] > 100 * 60_000
    assert read(open_store(f"{store_uri}-clone")) == wanted(range(10))


def test_an_update_that_a_repack_and_a_cleanup_overtake_never_dangles(open_store, store):
    load(store, range(100))
    store["t"].delete(where="id >= 10")
    transaction = open_store().transaction()
    transaction["t"].update({"x": 5}, keys=[1])
    store.repack()
    store.cleanup(NOW)
    with pytest.raises(ramet.ConflictError, match="a cleanup ran"):
        transaction.commit()
    assert read(open_store()) == wanted(range(10))
    open_store()["t"].update({"x": 5}, keys=[1])
    assert open_store()["t"].get_blob(1, "v") == rows([1], 0)[0]["v"]


@pytest.mark.parametrize("size", [100, 60_000, 5_000_000], ids=["inline", "packed", "dedicated"])
@pytest.mark.parametrize("flushed", [False, True])
def test_a_payload_can_be_erased_for_good(tmp_path, size, flushed):
    (secret,) = rows([-1], 0, size)

    def holders():
        return [path for path in files(tmp_path) if secret["v"][20:60] in path.read_bytes()]

    with ramet.open(tmp_path) as store:
        create(store).insert([secret, *wanted(range(40))])
        if flushed:
            store.flush()
        assert holders()
        store["t"].delete(keys=[-1])
        store.compact()
        store.repack(full=True)
        store.cleanup(NOW)
        assert not holders()
    with ramet.open(tmp_path) as fresh:
        assert read(fresh) == wanted(range(40))


def test_the_command_repacks_fully_on_request(tmp_path, run_command):
    with ramet.open(tmp_path) as store:
        create(store)
        load(store, range(50))
        store["t"].delete(keys=[0])
    for flags, packs in (([], 0), (["--full"], 1)):
        report = json.loads(run_command("repack", tmp_path, "--json", *flags))
        assert report["packs_rewritten"] == packs
