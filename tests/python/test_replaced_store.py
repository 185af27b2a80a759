"""A store that is deleted, moved or replaced under an open handle loses no acknowledged write."""

import shutil
import time
from datetime import timedelta

import pytest

import ramet

REPLACED = "deleted, moved or replaced|files were replaced"
NOW = {"older_than": timedelta(0), "grace": timedelta(0)}
PAUSE = 0.02


def make(store, keys):
    rows = [{"id": key, "v": bytes([key]) * 9000} for key in keys]
    return store.create_table("t", rows, key="id", blobs=["v"])


def keys_in(store):
    return [row["id"] for row in store["t"].scan(["id"]).to_pylist()]


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def copy_back(path, older):
    shutil.copytree(path, f"{path}.copy")
    shutil.rmtree(path)
    shutil.move(f"{path}.copy", path)


def move_and_copy(path, older):
    shutil.copytree(shutil.move(path, f"{path}.moved"), path)


def overwrite_with_older(path, older):
    shutil.copytree(older, path, dirs_exist_ok=True)


def restore_older(path, older):
    shutil.rmtree(path)
    shutil.copytree(older, path)


def replace_branches(path, older):
    copy_back(path / "branches", older)


def replace_log_files(path, older):
    """As rsync does it."""
    for file in path.glob("branches/*/log/*.log"):
        shutil.move(shutil.copy(file, f"{file}.new"), file)


def make_another(path, older):
    shutil.rmtree(path)
    with ramet.open(path) as other:
        make(other, [7])


WRITES = {
    "insert": lambda store, table: table.insert({"id": 100}),
    "large insert": lambda store, table: table.insert([{"id": k} for k in range(100, 5100)]),
    "payload": lambda store, table: table.insert({"id": 100, "v": bytes(1 << 20)}),
    "delete": lambda store, table: table.delete(keys=[0]),
    "fork": lambda store, table: store.fork("trial"),
    "tag": lambda store, table: store.tag("v1"),
    "compact": lambda store, table: store.compact(),
    "cleanup": lambda store, table: store.cleanup(**NOW),
}


def replaced_on_disk(folder, replace):
    path = folder / "store"
    store = ramet.open(path, auto_maintain=False)
    table = make(store, [0])
    shutil.copytree(path, folder / "older")
    table.insert({"id": 1})
    replace(path, folder / "older")
    return path, store, table


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("replace", [copy_back, move_and_copy, restore_older, make_another])
def test_what_took_the_place_of_a_folder_is_left_alone(tmp_path, replace, write):
    path, store, table = replaced_on_disk(tmp_path, replace)
    before = files_of(path)
    with store, pytest.raises(ramet.StorageError, match=REPLACED):
        WRITES[write](store, table)
    assert files_of(path) == before


@pytest.mark.parametrize(
    ("replace", "keys"),
    [
        (copy_back, [0, 1]),
        (overwrite_with_older, [0]),
        (replace_branches, [0, 1]),
        (replace_log_files, [0, 1]),
    ],
)
def test_every_write_fails_and_a_new_handle_goes_on(tmp_path, replace, keys):
    path, store, table = replaced_on_disk(tmp_path, replace)
    for key in range(100, 103):
        with pytest.raises(ramet.StorageError, match=REPLACED):
            table.insert({"id": key})
    store.close()
    ramet.open(path)["t"].insert({"id": 2})
    with ramet.open(path) as fresh:
        assert keys_in(fresh) == [*keys, 2]
        fresh.verify()


@pytest.mark.parametrize("write", WRITES)
def test_a_deleted_folder_is_not_brought_back(tmp_path, write):
    path, store, table = replaced_on_disk(tmp_path, lambda path, older: shutil.rmtree(path))
    with store, pytest.raises(ramet.StorageError, match=REPLACED):
        WRITES[write](store, table)
    assert not path.exists()


def test_a_reader_does_not_serve_the_old_store_for_ever(tmp_path):
    _, store, table = replaced_on_disk(tmp_path, make_another)
    time.sleep(2.1)
    with store, pytest.raises(ramet.StorageError, match=REPLACED):
        table.count()


@pytest.fixture
def watching(open_s3, monkeypatch):
    monkeypatch.setenv("RAMET_S3_RECHECK_AFTER", f"{PAUSE}s")
    return open_s3(auto_maintain=False)


@pytest.mark.parametrize("successor", ["nothing", "an older copy", "another store"])
def test_what_took_the_place_of_a_prefix_is_left_alone(
    watching, open_s3, s3_server, s3_uri, tmp_path, successor
):
    table = make(watching, [0])
    (tmp_path / "next").mkdir()
    if successor == "an older copy":
        s3_server.sync(s3_uri, tmp_path / "next")
    elif successor == "another store":
        make(ramet.open(tmp_path / "next"), [7])
    table.insert({"id": 1})
    s3_server.sync(tmp_path / "next", s3_uri)
    time.sleep(2 * PAUSE)
    # An older copy is the same store: a large write leaves it files, and a cleanup reads it afresh.
    spared = ["large insert", "payload", "cleanup"] if successor == "an older copy" else []
    for write in sorted(WRITES.keys() - spared):
        with pytest.raises(ramet.StorageError, match=REPLACED):
            WRITES[write](watching, table)
    s3_server.sync(s3_uri, tmp_path / "after")
    assert len(files_of(tmp_path / "after")) == len(files_of(tmp_path / "next"))
    if spared:
        WRITES["cleanup"](watching, table)
        assert open_s3()["t"].get_blobs([0], "v") == [bytes(9000)]
        open_s3().verify()


def test_a_writer_that_paused_through_a_cleanup_is_not_alarmed(watching, open_s3):
    table = make(watching, [0])
    other = open_s3()
    for key in (1, 3):
        other["t"].insert({"id": key})
        other.compact()
        other.cleanup(**NOW)
        time.sleep(2 * PAUSE)
        table.insert({"id": key + 1})
    assert keys_in(open_s3()) == [0, 1, 2, 3, 4]
