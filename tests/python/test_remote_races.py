"""Transfers beside cleanups that stop or die, and between copies that were made by hand."""

import shutil
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from format_columns import xxh3
from test_remotes import NOW, ann, bob, hub, row, rows  # noqa: F401

import ramet

# ruff: noqa: F811


def outdate_files(hub, ann):
    """Leaves the hub with files to delete that the next push of `ann` needs."""
    hub["t"].delete(where="true")
    hub.compact()
    ann.fork("old")
    return ann.branch("old")


def test_a_cleanup_that_is_stopped_before_it_deletes_holds_up_a_first_push(hub, ann, open_store):
    old, stopped, go_on = outdate_files(hub, ann), threading.Event(), threading.Event()

    def stop(stage, done, total):
        if stage == "delete":
            stopped.set()
            go_on.wait()

    def clean():
        with ramet.progress(stop):
            open_store().cleanup(**NOW)

    with ThreadPoolExecutor(1) as pool:
        cleaning = pool.submit(clean)
        try:
            assert stopped.wait(30)
            with pytest.raises(ramet.StorageError, match="is deleting files"):
                open_store(ann.uri, lock_timeout=0.2).branch("old").push()
        finally:
            go_on.set()
        cleaning.result()
    old.push()
    assert rows(open_store().branch("old")) == [row(n) for n in range(3)]
    hub.verify()


@pytest.mark.disk_only
def test_a_cleanup_that_was_killed_on_a_disk_holds_nothing_up(hub, ann, tmp_path):
    notice = tmp_path / "store" / "deleting" / ("0" * 31 + "1")
    notice.parent.mkdir()
    notice.write_bytes(bytes(4096))
    outdate_files(hub, ann).push()
    assert not notice.exists()


def test_a_cleanup_that_was_killed_on_s3_holds_up_only_its_files(
    open_s3, s3_server, s3_uri, tmp_path
):
    hub = open_s3()
    hub.create_table("t", [row(0)], key="id", blobs=["data"])
    hub.flush()
    ann = hub.clone(tmp_path / "ann", track=True)
    old = outdate_files(hub, ann)
    keys = [f"data/{path.name}" for path in (tmp_path / "ann" / "data").iterdir()]
    ann.pull(), ann["t"].upsert(row(4)), ann.push(), hub.cleanup(**NOW)
    notice = f"{s3_uri}/deleting/{'0' * 31}1"
    target = notice.removeprefix("s3:/")
    s3_server.request("PUT", target, b"".join(struct.pack("<Q", xxh3(k.encode())) for k in keys))
    ann.pull(), ann["t"].upsert(row(5)), ann.push()
    with pytest.raises(ramet.StorageError, match=f"delete {notice}"):
        old.push()
    s3_server.request("DELETE", target)
    old.push()
    assert rows(open_s3().branch("old")) == [row(0)]


@pytest.mark.disk_only
def test_a_cleanup_that_a_push_overtakes_starts_again(hub, ann):
    overtaken = []

    def push_once(stage, done, total):
        if stage == "branches" and not overtaken:
            overtaken.append(ann["t"].upsert(row(6)))
            with ThreadPoolExecutor(1) as pool:
                pool.submit(ann.push).result()

    ann["t"].upsert(row(5)), ann.push()
    with ramet.progress(push_once):
        assert hub.cleanup(**NOW)["versions_expired"]
    assert overtaken and rows(hub) == rows(ann)
    hub.verify()


def twin_of(store, path):
    shutil.copytree(store.uri, path)
    return ramet.open(path)


def test_a_copy_made_by_hand_overwrites_nothing(hub, ann, tmp_path):
    twin = twin_of(ann, tmp_path / "twin")
    ann["t"].upsert(row(5)), ann.push()
    twin["t"].upsert(row(6))
    for call in (twin.push, twin.pull):
        with pytest.raises(ramet.ConflictError, match="tracking clone"):
            call()
    assert twin["t"].diff("origin/main", from_base=True)["id"].to_pylist() == [6]
    assert rows(hub) == rows(ann)
    fresh = hub.clone(tmp_path / "fresh", track=True)
    fresh.carry(twin), fresh.push()
    assert sorted(rows(hub), key=lambda r: r["id"]) == [row(n) for n in (0, 1, 2, 5, 6)]


@pytest.mark.disk_only
@pytest.mark.parametrize("commits", [1, 4])
def test_a_twins_expired_branch_is_not_taken_for_the_originals(hub, ann, tmp_path, commits):
    ann.fork("side")
    twin = twin_of(ann, tmp_path / "twin")
    for n in (5, 6):
        ann.branch("side")["t"].upsert(row(n, size=1))
    ann.branch("side").push()
    for n in range(commits):
        twin.branch("side")["t"].upsert(row(10 + n, size=1))
    twin.merge("side"), twin.delete_branch("side"), twin.cleanup(**NOW)
    with pytest.raises(ramet.ConflictError, match="another history"):
        twin.push()


@pytest.mark.disk_only
@pytest.mark.parametrize("lost", ["its own commit", "a push"])
def test_a_remote_that_was_put_back_from_a_backup_is_noticed(hub, ann, tmp_path, lost):
    if lost == "its own commit":
        ann["t"].upsert(row(4)), ann.push()
    shutil.copytree(hub.uri, tmp_path / "backup")
    (ann if lost == "a push" else hub)["t"].upsert(row(5))
    ann.pull(), ann.push(), hub.close()
    shutil.rmtree(tmp_path / "store")
    with ramet.open(shutil.move(tmp_path / "backup", tmp_path / "store")) as restored:
        for n in range(10, 15):
            restored["t"].upsert(row(n))
        restored.cleanup(**NOW)
    with pytest.raises(ramet.ConflictError, match="backup"):
        ann.pull()
    assert ann["t"].get(5)


@pytest.mark.disk_only
def test_a_store_that_expired_what_others_took_is_no_twin(hub, ann, bob):
    hub["t"].upsert(row(5)), ann.pull()
    bob.add_remote("ann", ann.uri)
    bob.pull("ann"), bob["t"].upsert(row(6)), bob.push()
    ann.compact(), ann.cleanup(**NOW), ann.cleanup(**NOW)
    ann.pull()
    assert rows(ann) == rows(hub)
