"""Flushes, merges and checkpoints, by hand and by themselves."""

import os
import resource
import signal
import subprocess
import sys
import threading
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

import ramet

SCHEMA = pa.schema([("id", pa.int64()), ("v", pa.binary())])


def wide_rows(first, count, width=2000):
    rng = np.random.default_rng(first)
    return pa.table(
        {"id": range(first, first + count), "v": [rng.bytes(width) for _ in range(count)]}
    )


def test_small_commits_keep_a_store_healthy_by_themselves(tmp_path, io_delta):
    with ramet.open(tmp_path, sync=False) as store:
        table = store.create_table("t", SCHEMA, key="id")
        for i in range(30_000):
            table.insert({"id": i, "v": b"%d" % i})
    with io_delta() as used:
        fresh = ramet.open(tmp_path)
    stats = fresh.stats()
    assert (stats["version"], stats["maintenance_error"]) == (30_001, None)
    assert stats["backlog_commits"] <= 2048
    assert stats["backlog_rows"] < 4096
    assert 0 < stats["segments"] < 16
    assert used["read_bytes"] < 1 << 20
    assert fresh["t"].scan().to_pylist() == [{"id": i, "v": b"%d" % i} for i in range(30_000)]


def test_short_lived_handles_keep_it_healthy_too(open_store):
    open_store().create_table("t", SCHEMA, key="id")
    for first in range(0, 12_000, 400):
        with open_store() as store:
            store["t"].insert(wide_rows(first, 400))
    stats = open_store().stats()
    assert stats["backlog_bytes"] < 8 << 20
    assert (stats["tables"]["t"]["rows"], stats["segments"] < 16) == (12_000, True)


def test_maintenance_makes_no_version_and_changes_none(open_store):
    store = open_store(auto_maintain=False)
    table = store.create_table("t", wide_rows(0, 5000, 10), key="id")
    table.delete(where="id % 2 = 0")
    table.upsert(wide_rows(4000, 1500, 11))
    table.drop_column("v")
    before = [store.at(version)["t"].scan().to_arrow() for version in range(1, 5)]
    for step in (store.flush, store.compact):
        assert step()["segments_written"] == 1
        fresh = open_store()
        assert fresh.version == 4
        assert [fresh.at(version)["t"].scan().to_arrow() for version in range(1, 5)] == before
    assert store.compact()["segments_written"] == 0
    assert (table.info()["segments"], table.info()["deleted_rows"]) == (1, 0)


def test_bytes_rewritten_follow_the_new_data(tmp_path):
    script = """if True:
        import pathlib, re, sys
        import numpy as np, pyarrow as pa, ramet
        def rows(first, count):
            noise = pa.py_buffer(np.random.default_rng(first).bytes(count * 2000))
            values = pa.Array.from_buffers(pa.binary(2000), count, [None, noise])
            return pa.table({"id": range(first, first + count), "v": values})
        store = ramet.open(sys.argv[1], auto_maintain=False)
        table = store.create_table("t", rows(0, 1).schema, key="id")
        table.insert(rows(first, 1000) for first in range(0, 50_000, 1000))
        for first in range(50_000, 70_000, 1000):
            table.insert(rows(first, 1000))
            written = store.compact()["bytes_written"]
            status = pathlib.Path("/proc/self/status").read_text()
            print(written, re.search(r"VmHWM:\\s*(\\d+)", status)[1])
        assert len(ramet.open(sys.argv[1])["t"]) == 70_000
    """
    lines = subprocess.check_output([sys.executable, "-c", script, tmp_path]).splitlines()
    written, peaks = zip(*(map(int, line.split()) for line in lines), strict=True)
    added = 20 * 1000 * 2000
    assert max(written) < 1.1 * added  # The first 100 MB are never copied.
    assert added < sum(written) < 5 * added
    assert peaks[-1] - peaks[0] < 64_000


def test_compaction_finishes_in_bounded_space_under_continuous_deletes(open_store, store_uri):
    count = 300_000
    store = open_store(auto_maintain=False)
    rows = pa.table({"id": range(count), "x": np.random.default_rng(1).random(count)})
    table = store.create_table("t", rows, key="id")
    loaded_bytes = table.info()["bytes"]
    table.delete(keys=[0])
    deleted = [0]
    stop = threading.Event()

    def delete():
        other = open_store(auto_maintain=False)["t"]
        # Under the GIL, expiring a commit through obstore costs more than making it.
        while not stop.wait(0.02 if store_uri.startswith("obstore:") else 0):
            other.delete(keys=[deleted[-1] + 7])
            deleted.append(deleted[-1] + 7)

    thread = threading.Thread(target=delete)
    thread.start()
    try:
        reports = []
        while len(reports) < 5:
            if table.info()["deleted_rows"]:
                reports.append(store.compact())
                store.cleanup(timedelta(0))
                usage = store.du()
                assert usage["total_bytes"] - usage["metadata_bytes"] < 2 * loaded_bytes
    finally:
        stop.set()
        thread.join()
    assert [report["segments_written"] for report in reports] == [1] * 5
    assert table.info()["segments"] == 1
    ids = open_store()["t"].scan().to_arrow()["id"].to_numpy()
    assert np.array_equal(ids, np.setdiff1d(np.arange(count), deleted))


def test_failing_maintenance_shows_and_bounds_the_backlog(tmp_path):
    store = ramet.open(tmp_path, sync=False)
    table = store.create_table("t", SCHEMA, key="id")
    (tmp_path / "data").write_text("a file, where the folder belongs")
    written = 0
    with pytest.raises(ramet.StorageError, match="backlog is at its limit"):
        while written < 100_000:
            written += table.insert(wide_rows(written, 400)).rows
    assert "data" in store.stats()["maintenance_error"]
    (tmp_path / "data").unlink()
    written += table.insert(wide_rows(written, 400)).rows
    store.close()
    fresh = ramet.open(tmp_path)
    assert fresh.stats()["backlog_bytes"] < 8 << 20
    assert fresh["t"].scan(["id"]).to_arrow()["id"].to_pylist() == list(range(written))


@pytest.mark.parametrize("flushes_again", [False, True])
def test_a_failed_flush_and_then_a_crash_lose_no_row(tmp_path, flushes_again):
    script = """if True:
        import os, pathlib, signal, sys, ramet
        store = ramet.open(sys.argv[1], auto_maintain=False)
        table = store.create_table("t", [{"id": i} for i in range(100)], key="id")
        obstacle = pathlib.Path(sys.argv[1], "data")
        obstacle.touch()
        try:
            store.flush()
        except ramet.Error:
            obstacle.unlink()
            table.insert([{"id": i} for i in range(100, 200)])
            if sys.argv[2] == "True":
                store.flush()
            table.insert({"id": 200})
            os.kill(os.getpid(), signal.SIGKILL)
    """
    ended = subprocess.run([sys.executable, "-c", script, tmp_path, str(flushes_again)])
    assert ended.returncode == -signal.SIGKILL
    with ramet.open(tmp_path) as fresh:
        assert fresh["t"].info()["log_rows"] == (1 if flushes_again else 201)
        assert fresh["t"].scan().to_pylist() == [{"id": i} for i in range(201)]


@pytest.mark.parametrize("count", [400, 4000], ids=["log", "segment"])
def test_a_write_without_room_fails_cleanly_and_the_next_works(tmp_path, count):
    table = ramet.open(tmp_path).create_table("t", SCHEMA, key="id")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(ramet.StorageError, match=os.strerror(27)):
            table.insert(wide_rows(0, count))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (len(ramet.open(tmp_path)["t"]), list(tmp_path.glob("data/*"))) == (0, [])
    table.insert(wide_rows(0, count))
    assert ramet.open(tmp_path)["t"].scan().to_arrow().equals(wide_rows(0, count))


def test_a_checkpoint_costs_what_changed(tmp_path, io_delta):
    store = ramet.open(tmp_path, auto_maintain=False)
    table = store.create_table("t", pa.table({"id": range(1_000_000)}), key="id")
    table.delete(where="id % 5 = 0")
    store.flush()
    table.insert({"id": -1})
    with io_delta() as used:
        store.flush()
    assert used["checkpoint_write_bytes"] + used["index_write_bytes"] < 2000
    (part,) = tmp_path.glob("index/*.part")
    assert len(ramet.open(tmp_path)["t"]) == 800_001
    part.unlink()
    assert len(ramet.open(tmp_path)["t"]) == 800_001  # From the log.
