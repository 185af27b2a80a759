"""Cleanups that run by themselves, and the advice that the docs give about files."""

import json
import time
from datetime import timedelta

import pyarrow.parquet as pq
import pytest
from test_cleanup import NOW, create, overwrite, read, rows

import ramet


def versions(store):
    return [commit["version"] for commit in store.log()]


def test_nothing_goes_until_a_retention_is_set(open_store):
    with open_store() as store:
        create(store)
        overwrite(store, 0)
        assert store.retention is None
        store.set_retention(NOW)
        assert versions(store) == [2, 1]
    with open_store(auto_maintain=False) as store:
        assert store.retention == NOW
        overwrite(store, 1)
        assert versions(store) == [3, 2, 1]
    with open_store() as store:
        store["t"].delete(keys=[0])
    fresh = open_store()
    assert versions(fresh) == [4]
    assert read(fresh) == rows(range(1, 30), 1)


@pytest.mark.disk_only
def test_an_open_handle_follows_the_retention_that_another_sets(open_store):
    with open_store() as store:
        create(store)
        open_store().set_retention(NOW)
        overwrite(store, 0)
        assert versions(store) == [2]
        open_store().set_retention(None)
        time.sleep(1.05)
        overwrite(store, 1)
    assert versions(open_store()) == [3, 2]


def test_cleanup_and_du_go_by_the_retention(open_store):
    store = open_store(auto_maintain=False)
    create(store)
    overwrite(store, 0)
    overwrite(store, 1)
    store.set_retention(NOW)
    assert store.cleanup(timedelta(days=1))["versions_expired"] == 0
    assert store.du()["reclaimable_bytes"] > 30 * 60_000
    assert store.cleanup()["versions_expired"] == 3


def test_a_retention_is_a_span_of_time_for_a_writable_store(tmp_path):
    with ramet.open(tmp_path) as store:
        for wrong in (3, "1d", timedelta(days=-1)):
            with pytest.raises(ramet.InvalidError, match="timedelta"):
                store.set_retention(wrong)
    with ramet.open(tmp_path, read_only=True) as store, pytest.raises(ramet.InvalidError):
        store.set_retention(NOW)


def test_the_command_sets_and_ends_a_retention(tmp_path, run_command):
    with ramet.open(tmp_path) as store:
        create(store).insert(rows([0], 0))
        report = json.loads(run_command("cleanup", tmp_path, "--keep", "0s", "--dry-run", "--json"))
        assert (report["versions_expired"], store.retention) == (2, None)
        run_command("cleanup", tmp_path, "--keep", "30d")
        assert store.retention == timedelta(days=30)
        run_command("cleanup", tmp_path, "--keep", "off")
        assert (versions(store), store.retention) == ([2, 1], None)


def test_other_engines_get_a_table_from_an_export_and_not_from_its_files(tmp_path, run_command):
    with ramet.open(tmp_path / "store") as store:
        table = store.create_table("t", [{"id": 1, "a": "was a", "b": "was b"}], key="id")
        store.flush()
        for old, new in (("a", "c"), ("b", "a"), ("c", "b")):
            table.rename_column(old, new)
        store.compact()
    (segment,) = (tmp_path / "store").glob("data/*.parquet")
    assert pq.read_table(segment)["a"].to_pylist() == ["was a"]
    run_command("export", tmp_path / "store", "t", tmp_path / "t.parquet")
    assert pq.read_table(tmp_path / "t.parquet")["a"].to_pylist() == ["was b"]
