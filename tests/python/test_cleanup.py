"""Cleanup: what it keeps, what it frees, and what it costs."""

import os
import random
import time
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import ramet

NOW = timedelta(0)
SCHEMA = pa.schema([("id", pa.int64()), ("x", pa.int64()), ("v", pa.binary())])
STAMPS = Path("/usr/share/tuxpaint/stamps")


def rows(keys, x, size=60_000):
    """Rows whose payloads follow from the key and x. Twenty are too much for a log record."""
    return [{"id": key, "x": x, "v": random.Random(f"{key}/{x}").randbytes(size)} for key in keys]


def create(store):
    return store.create_table("t", SCHEMA, key="id", blobs=["v"])


def read(store):
    found = store["t"].scan(columns=SCHEMA.names).to_pylist()
    return sorted(found, key=lambda row: row["id"])


def overwrite(store, x):
    store["t"].upsert(rows(range(30), x))
    store.compact()


def purge(store):
    store.compact()
    store.repack()
    store.cleanup(NOW, grace=NOW)


def files(root, *folders):
    """The size of each file under those folders, or in the whole store."""
    tops = [root / folder for folder in folders] or [root]
    return {path: path.stat().st_size for top in tops for path in top.rglob("*") if path.is_file()}


def data_files(root):
    return set(files(root, "data", "index", "_blobs"))


def removed(report, kind):
    return next(entry["files"] for entry in report["kinds"] if entry["kind"] == kind)


@pytest.fixture
def store(open_store):
    store = open_store(auto_maintain=False)
    create(store)
    return store


@pytest.fixture
def root(tmp_path):
    return tmp_path / "local"


@pytest.fixture
def local(root):
    with ramet.open(root, auto_maintain=False, sync=False) as store:
        create(store)
        yield store


def test_payload_null_empty_payload_survive_every_step(open_store, store):
    values = [b"a" * 50_000, None, b"", b"b" * 5_000_000]
    store["t"].insert([{"id": key, "v": value} for key, value in enumerate(values)])
    for step in (store.flush, store.compact, store.repack, lambda: store.cleanup(NOW)):
        step()
        table = open_store()["t"]
        assert table.get_blobs(range(4), "v") == values
        assert [table.get_blob(key, "v") for key in range(4)] == values
        assert table.scan(columns=["v"]).to_arrow()["v"].to_pylist() == values
        assert table.take(range(4), columns=["v"])["v"].to_pylist() == values


def test_an_old_tag_and_five_overwrites_leave_exactly_the_reachable_files(root, local):
    overwrite(local, 0)
    local.tag("old")
    local.cleanup(NOW)
    tagged = data_files(root)
    for x in range(1, 5):
        overwrite(local, x)
    before_last = data_files(root)
    overwrite(local, 5)
    newest = data_files(root) - before_last
    local.cleanup(NOW)

    left = data_files(root)
    assert tagged <= left <= tagged | newest
    with ramet.open(root) as fresh:
        assert read(fresh.at("old")) == rows(range(30), 0)
        assert read(fresh) == rows(range(30), 5)
    ramet.set_cache_size(0)
    for path in left:
        hidden = path.rename(root / "hidden")
        with ramet.open(root) as fresh, pytest.raises(ramet.Error):
            fresh.verify()
        hidden.rename(path)

    local.delete_tag("old")
    local.cleanup(NOW)
    assert data_files(root) == left - tagged


def test_no_step_changes_a_retained_version(open_store, store):
    for x in range(4):
        store["t"].upsert(rows(range(x * 10, x * 10 + 25), x))
        store["t"].delete(keys=[x * 10 + 1])
    ramet.set_cache_size(0)
    versions = range(1, store.version + 1)
    wanted = [read(store.at(version)) for version in versions]
    for step in (store.flush, store.compact, store.repack, store.cleanup):
        step()
        fresh = open_store()
        assert [read(fresh.at(version)) for version in versions] == wanted


def test_the_window_keeps_the_version_that_was_current_at_its_start(open_store, store):
    overwrite(store, 1)
    overwrite(store, 2)
    time.sleep(1.1)
    began = time.time()
    overwrite(store, 3)
    report = store.cleanup(timedelta(seconds=time.time() - began + 1))
    assert report["versions_expired"] == 3
    fresh = open_store()
    assert read(fresh.at(3)) == rows(range(30), 2)
    assert [commit["version"] for commit in fresh.log()] == [4, 3]
    for use in (
        fresh.at,
        fresh.restore,
        lambda at: fresh.fork("f", at),
        lambda at: fresh.tag("t", at),
    ):
        with pytest.raises(ramet.ExpiredError):
            use(2)


def test_a_dry_run_changes_nothing_and_predicts_the_figures(root, local):
    for x in range(3):
        overwrite(local, x)
    overwrite(local.fork("gone"), 9)
    local.delete_branch("gone")
    before = files(root)
    with ramet.open(root, read_only=True) as reader:
        predicted = reader.cleanup(NOW, dry_run=True)
        with pytest.raises(ramet.InvalidError, match="read-only"):
            reader.cleanup(NOW)
    assert files(root) == before
    assert read(local.at(2)) == rows(range(30), 0)

    report = local.cleanup(NOW)
    assert predicted == report | {"dry_run": True}
    after = files(root)
    gone = [size for path, size in before.items() if size and not after.get(path)]
    assert (report["files_removed"], report["bytes_removed"]) == (len(gone), sum(gone))


def test_a_cleanup_with_nothing_to_do_writes_nothing(store, io_delta):
    overwrite(store, 0)
    store.fork("idle")
    overwrite(store, 1)
    store.cleanup(NOW)
    with io_delta() as io:
        assert store.cleanup(NOW)["files_removed"] == 0
    assert io["writes"] == io["deletes"] == 0


def test_idle_forks_share_one_checkpoint_and_do_not_grow_for_ever(root, local):
    local["t"].insert(rows([0], 0))
    for index in range(3):
        local.fork(f"f{index}")
    for x in range(40):
        local["t"].upsert(rows([0], x, 10))
        local.cleanup(NOW)
        if x == 10:
            assert len(list(root.glob("branches/*/checkpoints/*"))) == 2
    assert len(list(root.glob("branches/*/checkpoints/*"))) == 5
    assert len([path for path in root.glob("branches/*/log/*.log") if path.stat().st_size]) == 4
    with ramet.open(root, branch="f1") as fork:
        assert read(fork) == rows([0], 0)


def test_another_spelling_of_the_path_deletes_nothing_live(tmp_path, root, local, monkeypatch):
    overwrite(local, 0)
    (tmp_path / "link").symlink_to(root)
    monkeypatch.chdir(tmp_path)
    spellings = ["link", "./local/", "local/../local", f"file://{root}", f"{tmp_path}//local"]
    for x, spelling in enumerate(spellings, 1):
        overwrite(local, x)
        with ramet.open(spelling) as other:
            assert removed(other.cleanup(NOW, grace=NOW), "payloads") >= 1
        with ramet.open(root) as fresh:
            assert read(fresh) == rows(range(30), x)


def test_files_that_were_never_committed_wait_out_the_grace_period(open_store, store):
    early, late = (store["t"].stage(rows(range(first, first + 30), 0)) for first in (0, 30))
    assert removed(store.cleanup(NOW), "payloads") == 0
    store["t"].commit_staged([early])
    assert removed(store.cleanup(NOW, grace=NOW), "payloads") == 1
    with pytest.raises(ramet.ExpiredError):
        store["t"].commit_staged([late])
    assert read(open_store()) == rows(range(30), 0)


def test_only_the_stores_own_files_are_deleted(tmp_path, root, local):
    outside = tmp_path / "outside"
    outside.write_bytes(b"external")
    local["t"].insert({"id": -1, "v": ramet.External(str(outside))})
    local["t"].delete(keys=[-1])
    overwrite(local, 0)
    old_id = "01700000000070008000000000000000"
    strangers = [root / "notes.txt", root / "data/notes.txt", root / f"{old_id}.parquet"]
    leftovers = [root / f"data/{old_id}.parquet", root / f"branches/{old_id}.tmp"]
    for path in strangers + leftovers:
        path.write_bytes(b"x")
    local.cleanup(NOW)
    assert all(path.exists() for path in [outside, *strangers])
    assert not any(path.exists() for path in leftovers)


@pytest.mark.parametrize("pattern", ["index/*.payloads", "branches/*/checkpoints/*"])
def test_nothing_is_deleted_if_a_protected_state_cannot_be_read(root, local, pattern):
    overwrite(local, 0)
    local.tag("old")
    local.cleanup(NOW)
    needed = list(root.glob(pattern))
    overwrite(local, 1)
    local.cleanup(NOW)
    overwrite(local, 2)
    needed[0].unlink()
    ramet.set_cache_size(0)
    before = files(root)
    with pytest.raises(ramet.CorruptError, match='tag "old"'):
        local.cleanup(NOW, grace=NOW)
    assert files(root) == before


def test_a_negative_age_is_refused(store):
    with pytest.raises(ramet.InvalidError, match="older_than"):
        store.cleanup(timedelta(days=-1))


def test_a_deleted_branch_goes_after_the_window_and_its_child_lives_on(open_store, store):
    parent = store.fork("parent")
    overwrite(parent, 1)
    parent.fork("child")
    overwrite(parent, 2)
    store.delete_branch("parent")
    assert store.cleanup()["files_removed"] == 0
    assert removed(store.cleanup(NOW), "payloads") >= 1
    assert read(open_store(branch="child")) == rows(range(30), 1)
    with pytest.raises(ramet.NotFoundError, match="deleted"):
        parent["t"].delete(keys=[1])

    store.delete_branch("child")
    store.cleanup(NOW)
    usage = store.du()
    assert usage["total_bytes"] == usage["metadata_bytes"]


def test_merge_bases_are_kept_while_a_merge_could_need_them(open_store, store):
    overwrite(store, 0)
    middle = store.fork("middle")
    overwrite(middle, 1)
    side = middle.fork("side")
    store.merge("middle")
    store.delete_branch("middle")
    for key in range(3):
        side["t"].update({"x": 7}, keys=[key])
        store["t"].update({"x": 8}, keys=[key + 10])
        for branch in (side, store):
            branch.compact()
        store.cleanup(NOW)
        store.merge("side")
    wanted = [7] * 3 + [1] * 7 + [8] * 3 + [1] * 17
    assert [row["x"] for row in read(open_store())] == wanted

    store.delete_branch("side")
    overwrite(store, 2)
    store.cleanup(NOW)
    assert store.du()["historical_bytes"] == 0


def test_a_merged_and_deleted_branch_is_freed_beside_later_forks(store):
    overwrite(store.fork("work"), 1)
    store.merge("work")
    store.delete_branch("work")
    overwrite(store, 2)
    later = store.fork("later")
    store.cleanup(NOW)
    assert store.du()["historical_bytes"] == 0
    later["t"].delete(keys=[0])
    store.merge("later")
    assert read(store) == rows(range(1, 30), 2)


def test_du_accounts_for_every_byte(root, local):
    def payload_bytes(x):
        local["t"].upsert(rows(range(30), x))
        local.compact()
        return 30 * 60_000

    size = payload_bytes(0)
    payload_bytes(1)
    overwrite(local.fork("other").fork("changed"), 2)
    local["t"].stage(rows(range(30), 3))
    (root / "data/01700000000070008000000000000000.parquet").write_bytes(b"x" * 123)
    usage = local.du()

    parts = ("live", "historical", "reclaimable", "metadata", "pending")
    assert sum(usage[f"{part}_bytes"] for part in parts) == usage["total_bytes"]
    assert usage["total_bytes"] == sum(files(root).values())
    assert usage["reclaimable_bytes"] == 123 == local.cleanup(dry_run=True)["bytes_removed"]
    in_sizes = {"live": 2, "shared": 1, "historical": 1, "pending": 1}
    assert {part: usage[f"{part}_bytes"] // size for part in in_sizes} == in_sizes
    assert [(table["name"], table["live_bytes"]) for table in usage["tables"]] == [
        ("t", usage["live_bytes"])
    ]
    by_branch = {
        branch["name"]: (branch["live_bytes"] // size, branch["shared_bytes"] // size)
        for branch in usage["branches"]
    }
    assert by_branch == {"main": (1, 1), "other": (1, 1), "changed": (1, 0)}


@pytest.mark.parametrize("per_segment", [25, pytest.param(500, marks=pytest.mark.long)])
def test_compaction_leaves_payloads_where_they_are(root, local, io_delta, per_segment):
    def batch(index):
        return rows(range(index * per_segment, (index + 1) * per_segment), 0, 100_000)

    for index in range(20):
        local["t"].insert(batch(index))
        local.flush()
    packs = {path: path.stat().st_mtime_ns for path in files(root, "_blobs")}
    segments = set(files(root, "data"))
    assert len(segments) == 20
    with io_delta() as io:
        local.compact()
    print(f"compacting {20 * per_segment * 100_000} bytes wrote {io['write_bytes']}")
    assert io["write_bytes"] < 20 * per_segment * 100_000 / 100
    assert io["blob_reads"] == io["blob_writes"] == 0

    local.cleanup(NOW)
    assert not segments & set(files(root, "data"))
    assert {path: path.stat().st_mtime_ns for path in files(root, "_blobs")} == packs
    with ramet.open(root) as fresh:
        for wanted in map(batch, range(20)):
            keys = [row["id"] for row in wanted]
            assert fresh["t"].get_blobs(keys, "v") == [row["v"] for row in wanted]


@pytest.mark.parametrize("older_than", [NOW, timedelta(days=1)], ids=["expired", "retained"])
@pytest.mark.parametrize("versions", [8, 8000])
def test_cleanup_reads_no_data_page_and_each_sidecar_once(
    root, local, io_delta, versions, older_than
):
    for index in range(4):
        local["t"].insert(rows(range(index * 30, index * 30 + 30), 0))
        local.flush()
    small = local.create_table("small", [{"id": 0}], key="id")
    for version in range(local.version, versions):
        small.upsert({"id": version})
        if version % 1000 == 0:
            local.tag(f"v{version}")
    with io_delta() as io:
        local.cleanup(older_than)
    assert io["data_reads"] == io["blob_reads"] == 0
    assert io["index_reads"] <= len(list(root.glob("index/*.payloads"))) == 4


def test_checkpoint_parts_go_with_their_checkpoints(root, local):
    table = local.create_table("wide", pa.table({"id": range(300_000)}), key="id")
    for first in range(3):
        table.delete(keys=range(first, 300_000, 20))
        local.flush()
    assert len(list(root.glob("index/*.part"))) > 1
    assert local.cleanup()["files_removed"] == 0
    local.cleanup(NOW)
    assert not list(root.glob("index/*.part"))
    with ramet.open(root) as fresh:
        assert len(fresh["wide"]) == 255_000


@pytest.mark.long
@pytest.mark.skipif(not STAMPS.is_dir(), reason="tuxpaint-stamps-default is not installed")
def test_a_real_folder_is_stored_once_however_often_it_is_imported(root, run_command):
    paths = [Path(folder, name) for folder, _, names in os.walk(STAMPS) for name in names]
    managed = {path.read_bytes() for path in paths if path.stat().st_size > 4096}
    run_command("import", root, "stamps", STAMPS)
    run_command("flush", root)
    packs = files(root, "_blobs")
    assert sum(packs.values()) == sum(map(len, managed))

    run_command("import", root, "stamps", STAMPS, "--upsert")
    with ramet.open(root) as store:
        store.compact()
        assert files(root, "_blobs") == packs
        store.cleanup(NOW)
    assert files(root, "_blobs") == packs
    with ramet.open(root) as fresh:
        keys = [str(path.relative_to(STAMPS)) for path in paths]
        assert fresh["stamps"].get_blobs(keys, "data") == [path.read_bytes() for path in paths]
