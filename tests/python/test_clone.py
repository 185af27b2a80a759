"""Shallow and deep clones."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from test_cleanup import purge

import ramet

KINDS = pytest.mark.parametrize("deep", [False, True], ids=["shallow", "deep"])


def row(key):
    """Has an inline, packed or dedicated payload, or a null."""
    size = (10, 5_000, 70_000, None)[key % 4]
    return {"id": key, "name": f"n{key}", "data": size and key.to_bytes(2) * (size // 2)}


def add(store, keys):
    store["t"].upsert([row(key) for key in keys])


def make(store, format="parquet"):
    """Segments with every kind of sidecar, deleted rows, and rows in the log."""
    schema = pa.schema([("id", pa.int64()), ("name", pa.string()), ("data", pa.binary())])
    blobs = {"data": ramet.Blob(inline_bytes=100, packed_bytes=10_000)}
    table = store.create_table("t", schema, key="id", blobs=blobs, format=format)
    table.create_index("name")
    table.create_index("name", kind="text")
    add(store, [5, 1, 7, 2, 0, 3, 6, 4])
    store.flush()
    table.delete(keys=[7])
    add(store, [8, 9, 10])
    return [0, 1, 2, 3, 4, 5, 6, 8, 9, 10]


def overwrite(store):
    """Leave the store with no use for any file that it had."""
    store["t"].delete(where="id >= 0")
    add(store, range(900, 904))
    purge(store)


@pytest.fixture
def check(open_store):
    def check(uri, keys):
        store = open_store(uri, create=False)
        table = store["t"]
        rows = table.scan(columns=["id", "name", "data"]).to_pylist()
        assert sorted(rows, key=lambda found: found["id"]) == [row(key) for key in sorted(keys)]
        assert table.get(keys[0]) == {"id": keys[0], "name": f"n{keys[0]}"}
        assert table.count(where=f"name = 'n{keys[-1]}'") == 1
        assert store.verify()["problems"] == []

    return check


def files(folder):
    return sorted(
        str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()
    )


@KINDS
@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_clone_reads_whole_after_its_source_is_overwritten_and_cleaned(
    open_store, store_uri, check, deep, format
):
    source = open_store()
    keys = make(source, format)
    source.clone(f"{store_uri}-clone", deep=deep).close()
    overwrite(source)
    check(f"{store_uri}-clone", keys)
    check(store_uri, [900, 901, 902, 903])


@KINDS
def test_a_clone_takes_writes_compaction_and_cleanup(open_store, store_uri, check, deep):
    source = open_store()
    keys = make(source)
    with source.clone(f"{store_uri}-clone", deep=deep) as clone:
        with pytest.raises(ramet.ExistsError):
            clone["t"].insert(row(1))
        add(clone, [20, 21, 22])
        clone["t"].delete(keys=[2])
        purge(clone)
        check(clone.uri, [key for key in keys if key != 2] + [20, 21, 22])
        overwrite(clone)
    check(f"{store_uri}-clone", [900, 901, 902, 903])
    check(store_uri, keys)


@KINDS
def test_a_clone_is_what_the_handle_sees(open_store, store_uri, check, deep):
    source = open_store()
    keys = make(source)
    old = source.version
    add(source.fork("side"), [30])
    add(source, [40])
    with source.at(old).clone(f"{store_uri}-old", deep=deep) as clone:
        assert [(entry["version"], entry["operation"], entry["rows"]) for entry in clone.log()] == [
            (1, "clone", len(keys))
        ]
        assert [branch["name"] for branch in clone.branches()] == ["main"]
        assert clone["t"].schema == source["t"].schema
    source.branch("side").clone(f"{store_uri}-side", deep=deep).close()
    source.delete_branch("side")
    overwrite(source)
    check(f"{store_uri}-old", keys)
    check(f"{store_uri}-side", [*keys, 30])


@KINDS
def test_an_empty_store_and_a_table_without_a_key_clone(open_store, store_uri, deep):
    source = open_store()
    with source.clone(f"{store_uri}-empty", deep=deep) as clone:
        assert clone.tables() == []
    table = source.create_table("plain", [{"x": 1}, {"x": 1}])
    table.add_column("y", pa.string(), default="why")
    source.clone(f"{store_uri}-clone", deep=deep).close()
    assert (
        open_store(f"{store_uri}-clone")["plain"].scan().to_pylist() == [{"x": 1, "y": "why"}] * 2
    )


def test_a_shallow_clone_pins_its_version_and_copies_nothing(open_store, store_uri):
    source = open_store(auto_maintain=False)
    make(source)
    before = ramet.io_stats()
    with source.clone(f"{store_uri}-clone") as clone:
        after = ramet.io_stats()
        (pin,) = source.pins()
        assert (pin["name"], pin["version"], pin["note"]) == (
            f"clone-{clone.stats()['id']}",
            source.version,
            clone.uri,
        )
    for counter in ("data_writes", "index_writes", "blob_write_bytes", "data_reads", "blob_reads"):
        assert after[counter] == before[counter], counter


def test_unpinning_lets_cleanup_take_what_a_clone_needs(open_store, store_uri):
    source = open_store()
    make(source)
    source.clone(f"{store_uri}-clone").close()
    source.unpin(source.pins()[0]["name"])
    overwrite(source)
    clone = open_store(f"{store_uri}-clone")
    with pytest.raises(ramet.CorruptError) as caught:
        clone.verify()
    assert all(found["file"].startswith(source.uri) for found in caught.value.report["problems"])


def test_a_read_only_source_gets_a_warning_instead_of_a_pin(open_store, store_uri, check):
    source = open_store()
    keys = make(source)
    with pytest.warns(UserWarning, match=f"must keep version {source.version}"):
        open_store(read_only=True).clone(f"{store_uri}-clone").close()
    assert source.pins() == []
    check(f"{store_uri}-clone", keys)
    with pytest.warns(UserWarning, match="the source has none there"):
        open_store(f"{store_uri}-clone").clone(f"{store_uri}-next").close()


@pytest.mark.parametrize("chain", ["sss", "dss", "sds", "ssd", "ddd", "dsd"])
def test_clones_of_clones_outlive_the_stores_between(open_store, store_uri, check, chain):
    stores = [open_store()]
    keys = make(stores[0])
    for step, kind in enumerate(chain):
        stores[-1].clone(f"{store_uri}-{step}", deep=kind == "d").close()
        stores.append(open_store(f"{store_uri}-{step}"))
        added = list(range(100 + 4 * step, 104 + 4 * step))
        add(stores[-1], added)
        keys += added
        stores[-1].compact() if step == 0 else stores[-1].flush()
    last = stores.pop()
    for store in stores:
        for pin in store.pins():
            if pin["note"] != last.uri:
                store.unpin(pin["name"])
    for store in reversed(stores):
        overwrite(store)
    purge(last)
    check(last.uri, keys)


@pytest.mark.parametrize("through", ["nothing", "shallow", "deep"])
def test_a_deep_clone_needs_no_other_store_and_can_move(tmp_path, through):
    with ramet.open(tmp_path / "old/first") as source:
        keys = make(source)
        if through != "nothing":
            source = source.clone(tmp_path / "old/second", deep=through == "deep")
        add(source, [21, 22])
        source.flush()
        source.clone(tmp_path / "clone", deep=True).close()
        assert source.pins() == []
        base = source.stats()["id"]
        source.close()
    shutil.rmtree(tmp_path / "old")
    moved = (tmp_path / "clone").rename(tmp_path / "moved")
    assert list(moved.glob("data/*.parquet"))
    assert list(moved.glob(f"_blobs/{base}/_blobs/*.blob"))
    with ramet.open(moved) as clone:
        assert clone.verify()["problems"] == []
        keys += [21, 22]
        assert clone["t"].get_blobs(keys, "data") == [row(key)["data"] for key in keys]
        overwrite(clone)
    assert not list(moved.glob(f"_blobs/{base}/**/*.blob"))


def test_deep_clones_go_between_a_disk_and_any_back_end(open_store, store_uri, tmp_path, check):
    source = open_store()
    keys = make(source)
    with source.clone(tmp_path / "local", deep=True) as local:
        local.clone(f"{store_uri}-back", deep=True).close()
    shutil.rmtree(tmp_path / "local")
    overwrite(source)
    check(f"{store_uri}-back", keys)


@KINDS
def test_a_place_that_holds_anything_is_refused(open_store, store_uri, tmp_path, check, deep):
    source = open_store()
    keys = make(source)
    open_store(f"{store_uri}-other")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes.txt").write_text("mine")
    for dest in (store_uri, f"{store_uri}-other", tmp_path / "taken"):
        with pytest.raises(ramet.ExistsError, match="is not empty"):
            source.clone(dest, deep=deep)
    with pytest.raises(ramet.InvalidError, match="inside the store"):
        source.clone(f"{store_uri}/data/clone", deep=deep)
    with pytest.raises(ramet.InvalidError, match="location is missing"):
        source.clone("", deep=deep)
    with source.transaction() as transaction:
        add(transaction, [0])
        with pytest.raises(ramet.InvalidError):
            transaction.clone(f"{store_uri}-new", deep=deep)
    assert files(tmp_path / "taken") == ["notes.txt"]
    assert source.pins() == []
    check(store_uri, keys)


@KINDS
def test_an_expired_version_is_refused(open_store, store_uri, deep):
    source = open_store()
    make(source)
    old = source.at()
    overwrite(source)
    with pytest.raises(ramet.ExpiredError):
        old.clone(f"{store_uri}-clone", deep=deep)
    with pytest.raises(ramet.NotFoundError, match="no store"):
        open_store(f"{store_uri}-clone", create=False)


@KINDS
def test_a_cancelled_clone_leaves_nothing(open_store, store_uri, check, deep):
    source = open_store()
    keys = make(source)

    def stop(stage, done, total):
        raise TimeoutError

    with pytest.raises(TimeoutError), ramet.progress(stop):
        source.clone(f"{store_uri}-clone", deep=deep)
    assert source.pins() == []
    with pytest.raises(ramet.NotFoundError, match="no store"):
        open_store(f"{store_uri}-clone", create=False)
    source.clone(f"{store_uri}-clone", deep=deep).close()
    check(f"{store_uri}-clone", keys)


def test_a_deep_clone_of_a_store_that_lost_a_file_fails(tmp_path):
    with ramet.open(tmp_path / "source") as source:
        make(source)
    lost = next(tmp_path.glob("source/_blobs/*"))
    lost.unlink()
    with ramet.open(tmp_path / "source") as source, pytest.raises(ramet.Error, match=lost.name):
        source.clone(tmp_path / "clone", deep=True)
    assert files(tmp_path / "clone") == []


@KINDS
def test_a_killed_clone_is_no_store(tmp_path, deep):
    with ramet.open(tmp_path / "source") as source:
        make(source)
    script = (
        "import os, sys, ramet\n"
        f"with ramet.progress(lambda *_: os.kill(os.getpid(), {int(signal.SIGKILL)})):\n"
        f"    ramet.open(sys.argv[1]).clone(sys.argv[2], deep={deep})"
    )
    command = [sys.executable, "-c", script, tmp_path / "source", tmp_path / "clone"]
    assert subprocess.run(command, env=os.environ, check=False).returncode == -signal.SIGKILL
    assert "unfinished-clone" in files(tmp_path / "clone")
    with pytest.raises(ramet.InvalidError, match="not a Ramet store"):
        ramet.open(tmp_path / "clone")
