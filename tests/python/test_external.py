"""External references: followed only where allowed, and never copied or deleted."""

import shutil

import pyarrow as pa
import pytest
from test_cleanup import purge

import ramet

CONTENT = bytes(range(256)) * 100
VALUES = [CONTENT, CONTENT[10:15], b"", None, b"own"]
KEYS = list(range(len(VALUES)))
READS = {
    "get": lambda table: table.get(0, columns=["data"])["data"],
    "get_blob": lambda table: table.get_blob(0, "data"),
    "get_blobs": lambda table: table.get_blobs(KEYS, "data")[0],
    "open_blob": lambda table: table.open_blob(0, "data").read(),
    "scan": lambda table: table.scan(columns=["data"]).to_pylist()[0]["data"],
    "take": lambda table: table.take([0], columns=["data"])["data"][0].as_py(),
}


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "media/clip.bin"
    path.parent.mkdir()
    path.write_bytes(CONTENT)
    return path


def refer(store, target):
    whole, part = ramet.External(target), ramet.External(target, 10, 5)
    values = [whole, part, ramet.External(target, len(CONTENT)), None, b"own"]
    rows = [{"id": key, "data": value} for key, value in enumerate(values)]
    return store.create_table("t", rows, key="id")


@pytest.mark.parametrize("flushed", [False, True])
def test_every_read_needs_permission_after_reopening(open_store, target, flushed):
    writer = open_store(auto_maintain=False)
    assert refer(writer, target).get_blobs(KEYS, "data") == VALUES
    if flushed:
        writer.flush()
    allowed, plain = open_store(allow_external=target.parent)["t"], open_store()["t"]
    for name, read in READS.items():
        assert read(allowed) == CONTENT, name
        with pytest.raises(ramet.InvalidError, match=r"clip\.bin.*allow_external"):
            read(plain)
    assert plain.get_blob(4, "data") == b"own"
    assert plain.scan().to_pylist() == [{"id": key} for key in KEYS]


def test_permission_goes_by_whole_names(open_store, target, tmp_path):
    refer(open_store(), target)
    for place in (target, target.parent, f"{target.parent}/", tmp_path, target.parent.as_uri()):
        assert open_store(allow_external=place)["t"].get_blob(0, "data") == CONTENT
    for place in (tmp_path / "med", tmp_path / "media/clip", tmp_path / "media/../other", []):
        with pytest.raises(ramet.InvalidError, match="allow_external"):
            open_store(allow_external=place)["t"].get_blob(0, "data")


def test_symbolic_links_count_as_what_they_lead_to(open_store, target, tmp_path):
    (tmp_path / "alias").symlink_to(target.parent)
    refer(open_store(), tmp_path / "alias" / target.name)
    for place in (tmp_path / "alias", target.parent):
        assert open_store(allow_external=place)["t"].get_blob(0, "data") == CONTENT
    table = open_store(allow_external=target.parent)["t"]
    assert table.get_blob(0, "data") == CONTENT
    target.symlink_to(target.rename(tmp_path / "private.bin"))
    with pytest.raises(ramet.InvalidError, match=r"private\.bin"):
        table.get_blob(0, "data")


def test_a_store_from_a_stranger_reads_nothing_outside_itself(tmp_path, target):
    with ramet.open(tmp_path / "theirs") as store:
        refer(store, target)
    shutil.copytree(tmp_path / "theirs", tmp_path / "download")
    with ramet.open(tmp_path / "download") as store:
        neighbour = target.with_name("mine.bin")
        neighbour.write_bytes(b"mine")
        store["t"].insert({"id": 9, "data": ramet.External(neighbour)})
        assert store["t"].get_blob(9, "data") == b"mine"
        purge(store)
        report = store.verify()
        assert (report["external"], report["unchecked"]) == (1, 3)
        for view in (store, store.clone(tmp_path / "a"), store.clone(tmp_path / "b", deep=True)):
            with view.at() as fixed, pytest.raises(ramet.InvalidError, match="allow_external"):
                fixed["t"].get_blob(0, "data")
    for path in tmp_path.glob("[abd]*/**/*"):
        assert path.is_dir() or CONTENT[:256] not in path.read_bytes()


def test_a_deep_clone_copies_an_adopted_file_but_not_a_reference_to_it(tmp_path, target):
    with ramet.open(tmp_path / "first") as first:
        refer(first, target)
        value = {"file": str(target), "adopt": str(target.parent)}
        first["t"].insert(pa.table({"id": [9], "data": [value]}))
        first.clone(tmp_path / "second", deep=True).close()
    with ramet.open(tmp_path / "second") as second:
        assert second["t"].get_blob(9, "data") == CONTENT
        with pytest.raises(ramet.InvalidError, match="allow_external"):
            second["t"].get_blob(0, "data")


def test_a_target_is_never_copied_changed_or_deleted(open_store, store_uri, target):
    store = open_store(allow_external=target.parent)
    status, written = target.stat(), ramet.io_stats()["blob_write_bytes"]
    table = refer(store, target)
    side = store.fork("side")
    side["t"].insert({"id": 9, "data": ramet.External(target, 1)})
    store.merge("side")
    store.delete_branch("side")
    purge(store)
    store.clone(f"{store_uri}-deep", deep=True).close()
    table.delete(where="id >= 0")
    purge(store)
    assert ramet.io_stats()["blob_write_bytes"] == written
    assert (target.stat().st_mtime_ns, target.stat().st_nlink) == (status.st_mtime_ns, 1)
    clone = open_store(f"{store_uri}-deep", allow_external=target.parent)
    assert clone["t"].get_blobs([*KEYS, 9], "data") == [*VALUES, CONTENT[1:]]
    assert clone.verify()["external"] == 4


def test_a_target_inside_the_store_is_refused(tmp_path):
    with ramet.open(tmp_path / "store") as store:
        target = tmp_path / "store/clip.bin"
        target.write_bytes(CONTENT)
        with pytest.raises(ramet.InvalidError, match="inside the store"):
            refer(store, target)


def test_a_replaced_target_is_read_as_it_is_now(open_store, target):
    table = refer(open_store(), target)
    assert table.get_blob(1, "data") == CONTENT[10:15]
    target.unlink()
    target.write_bytes(CONTENT[::-1])
    assert table.get_blob(1, "data") == CONTENT[::-1][10:15]


@pytest.mark.parametrize("change", ["missing", "shorter"])
def test_a_lost_target_is_named(open_store, target, change):
    refer(open_store(), target)
    if change == "missing":
        target.unlink()
    else:
        target.write_bytes(CONTENT[:100])
    store = open_store(allow_external=target.parent)
    for read in READS.values():
        with pytest.raises(ramet.Error, match=r"clip\.bin"):
            read(store["t"])
    with pytest.raises(ramet.CorruptError) as caught:
        store.verify()
    (problem,) = caught.value.report["problems"]
    assert problem["file"] == str(target)
    assert problem["keys"] == ([0, 1, 2] if change == "missing" else [0, 2])
    assert open_store().verify()["unchecked"] == 3


def test_a_reference_is_checked_when_it_is_written(open_store, target):
    table = refer(open_store(), target)
    with pytest.raises(ramet.NotFoundError, match=r"absent\.bin"):
        table.insert({"id": 9, "data": ramet.External(target.with_name("absent.bin"))})
    for position, size in ((len(CONTENT) + 1, None), (1, len(CONTENT)), (2**63, 2**63)):
        with pytest.raises(ramet.InvalidError, match="past the end"):
            table.insert({"id": 9, "data": ramet.External(target, position, size)})
    assert len(open_store()["t"]) == len(VALUES)


def test_a_deep_clone_refuses_a_base_that_holds_both_kinds(tmp_path):
    with ramet.open(tmp_path / "first") as first:
        first.create_table("t", {"id": 0, "data": b"x" * (5 << 20)}, key="id", blobs=["data"])
        target = tmp_path / "first/clip.bin"
        target.write_bytes(CONTENT)
        with first.clone(tmp_path / "second") as second:
            second["t"].insert({"id": 1, "data": ramet.External(target)})
            with pytest.raises(ramet.UnsupportedError, match="both managed payloads"):
                second.clone(tmp_path / "third", deep=True)
