"""Descriptors, disk space and memory follow what the process may use, and are given back."""

import contextlib
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest

import ramet


def descriptors():
    """What each open descriptor leads to."""
    targets = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


def payload(key):
    return random.Random(key).randbytes(200)


def make_objects(store, count):
    """A table in which each payload is an object."""
    rows = [{"id": key, "v": payload(key)} for key in range(count)]
    store.create_table("t", rows, key="id", blobs={"v": ramet.Blob(inline_bytes=0, packed_bytes=0)})
    store.flush()


def run(script, *arguments):
    script = f"import os, resource, sys, ramet\n{script}"
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()


def test_many_objects_are_read_under_a_low_limit(open_store, store_uri):
    make_objects(open_store(), 400)
    script = """
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
table = ramet.open(sys.argv[1])["t"]
files = [table.open_blob(key, "v") for key in range(400)]
assert [file.read() for file in files] == table.get_blobs(range(400), "v")
mine = [open(os.devnull) for _ in range(150)]
print(sum(map(len, table.get_blobs(range(400), "v"))))
"""
    assert run(script, store_uri) == [str(400 * 200)]


def test_idle_descriptors_give_way_when_the_program_has_taken_the_rest(tmp_path):
    with ramet.open(tmp_path, sync=False) as store:
        make_objects(store, 100)
    script = """
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
table = ramet.open(sys.argv[1])["t"]
table.get_blobs(range(50), "v")
try:
    while True:
        os.open(os.devnull, os.O_RDONLY)
except OSError:
    print(sum(len(table.get_blob(key, "v")) for key in range(100)))
"""
    assert run(script, tmp_path) == [str(100 * 200)]


def test_closing_a_store_closes_its_descriptors(open_store, store_uri):
    make_objects(open_store(), 40)
    script = """
for _ in range(4):
    print(len(os.listdir("/proc/self/fd")))
    with ramet.open(sys.argv[1]) as store:
        assert len(store["t"].get_blobs(range(40), "v")) == store["t"].scan().to_arrow().num_rows
"""
    counts = run(script, store_uri)
    assert counts == counts[:1] * 4


def test_handles_share_their_connections(open_s3):
    make_objects(open_s3(), 4)
    before = len(descriptors())
    for _ in range(30):
        assert open_s3()["t"].get_blob(1, "v") == payload(1)
    assert len(descriptors()) - before < 30


@pytest.mark.parametrize("close", [True, False])
def test_the_space_of_files_that_another_process_deleted_is_freed(tmp_path, close):
    def held():
        """An open branch keeps its last log file, which is small, until it next reads."""
        ours = [target for target in descriptors() if target.startswith(str(tmp_path))]
        return [t for t in ours if "(deleted)" in t and (close or "/log/" not in t)]

    store = ramet.open(tmp_path, auto_maintain=False)
    make_objects(store, 5)
    assert store["t"].scan(["v"]).to_arrow().num_rows == 5
    script = """
from datetime import timedelta
store = ramet.open(sys.argv[1])
store.drop_table("t")
store.cleanup(older_than=timedelta(0), grace=timedelta(0))
"""
    run(script, tmp_path)
    assert not list(tmp_path.glob("_blobs/*"))
    if close:
        store.close()
    deadline = time.monotonic() + (0 if close else 10)
    while held() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert held() == []


def test_the_cache_is_sized_by_what_the_process_may_use():
    limit = 2 << 30
    script = (
        f"ulimit -d {limit >> 10}; $0 -c 'import ramet; print(ramet.cache_stats()[\"budget\"])'"
    )
    assert int(subprocess.check_output(["sh", "-c", script, sys.executable])) <= limit // 8


def test_a_store_is_made_at_the_root_of_a_volume(tmp_path):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / "lost+found" / "#12").write_text("recovered")
    (tmp_path / "lost+found").chmod(0)
    script = """
from datetime import timedelta
with ramet.open(sys.argv[1]) as store:
    store.create_table("t", {"id": 1}, key="id")
    store.flush()
    store.cleanup(older_than=timedelta(0), grace=timedelta(0))
    store.verify()
    store.du()
"""
    # Without its capabilities, root is held to a folder's mode like anyone else.
    plain = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    subprocess.run(
        [*plain, sys.executable, "-c", f"import sys, ramet{script}", tmp_path], check=True
    )
    (tmp_path / "lost+found").chmod(0o700)
    assert ramet.open(tmp_path)["t"].count() == 1
    assert (tmp_path / "lost+found" / "#12").read_text() == "recovered"


@pytest.mark.parametrize(
    "read",
    [
        lambda table: table.scan().to_arrow(),
        lambda table: table.scan(where="c1 % 1000 = 7 and id > 20000").to_arrow(),
        lambda table: table.get_many(range(0, 40_000, 997)),
    ],
    ids=["scan", "filter", "keys"],
)
def test_a_local_shallow_clone_reads_s3_as_the_store_itself_does(
    open_s3, s3_uri, tmp_path, io_delta, read
):
    columns = {f"c{i}": range(i, 40_000 + i) for i in range(1, 9)} | {"id": range(40_000)}
    source = open_s3()
    source.create_table("t", pa.table(columns), key="id")
    source.clone(tmp_path).close()
    results, requests = [], []
    for uri in (s3_uri, tmp_path):
        table = open_s3(uri)["t"].snapshot()
        budget = ramet.cache_stats()["budget"]
        ramet.set_cache_size(0)
        ramet.set_cache_size(budget)
        with io_delta() as used:
            results.append(read(table))
        requests.append(used["data_reads"])
    assert results[1] == results[0]
    assert 0 < requests[1] == requests[0]
