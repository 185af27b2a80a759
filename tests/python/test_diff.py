"""Diff, a row's history, and restore."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import ramet


def changes(table, ref, columns=None):
    return sorted(tuple(row.values()) for row in table.diff(ref, columns).to_pylist())


def numbers(first, end):
    ids = pa.array(range(first, end), pa.int64())
    return pa.table({"id": ids, "x": ids})


def counted(name, action):
    """How far one I/O counter moves during `action`."""
    before = ramet.io_stats()[name]
    action()
    return ramet.io_stats()[name] - before


@pytest.fixture
def db(open_store):
    db = open_store(auto_maintain=False)
    db.create_table("t", numbers(0, 4), key="id")
    return db


@pytest.mark.parametrize("maintain", ["stats", "flush", "compact"])
def test_diff_gives_each_kind_of_change_at_every_tier(db, maintain):
    t = db["t"]
    t.upsert([{"id": 1, "x": 10}, {"id": 2, "x": 2}, {"id": 9, "x": 9}])
    t.delete(keys=[3])
    getattr(db, maintain)()
    assert t.diff(1).column_names == ["id", "x", "_change"]
    assert changes(t, 1) == [(1, 10, "update"), (3, 3, "delete"), (9, 9, "insert")]
    assert changes(db.at(1)["t"], "main") == [(1, 1, "update"), (3, 3, "insert"), (9, 9, "delete")]
    assert changes(t, 1, []) == [(1, "update"), (3, "delete"), (9, "insert")]
    assert changes(t, "main") == []
    assert [row[-1] for row in changes(t, 0)] == ["insert"] * 4


def test_diff_uses_the_newer_columns_in_the_wider_types(db):
    t = db["t"]
    t.add_column("small", pa.int8(), default=1)
    narrow = db.version
    t.widen_column("small", pa.int32())
    t.rename_column("x", "y")
    assert changes(t, 1) == []
    t.update({"small": 1000}, keys=[2])
    t.drop_column("y")
    assert changes(t, 1) == [(2, 1000, "update")]
    t.insert({"id": 7, "small": 70_000})
    back = db.at(narrow)["t"].diff("main", ["small"])
    assert back.schema.field("small").type == pa.int32()
    assert {"id": 7, "small": 70_000, "_change": "delete"} in back.to_pylist()


def test_diff_sees_a_column_that_a_restore_brought_back(db):
    db.flush()
    db["t"].drop_column("x")
    db.restore(1)
    assert changes(db["t"], 2) == [(i, i, "update") for i in range(4)]


def test_blobs_compare_by_content(open_store):
    db = open_store()
    rows = [{"id": i, "data": bytes([i]) * 10_000} for i in range(3)]
    t = db.create_table("t", rows, key="id", blobs={"data": ramet.Blob(dedup=False)})
    t.upsert([rows[0], {"id": 1, "data": b"z" * 10_000}, {"id": 2, "data": None}])
    assert changes(t, 1) == [(1, "update"), (2, "update")]
    assert changes(t, 1, ["data"]) == [(1, b"z" * 10_000, "update"), (2, None, "update")]
    assert counted("blob_reads", lambda: t.diff(1)) == 0


def test_diff_of_a_keyless_table_names_rows_by_id(open_store):
    t = open_store().create_table("t", [{"x": 1}, {"x": 1}])
    first = t.scan(["_id"]).to_pylist()[0]["_id"]
    t.delete(keys=[first])
    assert changes(t, 1) == [(first, 1, "delete")]


def test_diff_spans_many_batches(db):
    t = db["t"]
    t.insert(numbers(10, 30_010))
    start = db.version
    t.update({"x": -1}, where="id >= 10 AND id < 10010")
    t.delete(where="id >= 20010")
    db.compact()
    assert changes(t, start) == [(i, -1, "update") for i in range(10, 10_010)] + [
        (i, i, "delete") for i in range(20_010, 30_010)
    ]


@pytest.mark.disk_only  # On S3, reads take in the gaps between ranges to save requests.
def test_diff_reads_only_what_changed(open_store):
    db = open_store(auto_maintain=False)
    count = 200_000
    text = pa.array([f"{hash((i,)):x}" * 4 for i in range(count)])
    t = db.create_table("t", numbers(0, count).append_column("text", text), "id", format="arrow")
    t.update({"x": -1}, keys=[5, 100_000])

    def diff_cold():
        ramet.set_cache_size(0)
        assert changes(t, 1, ["x"]) == [(5, -1, "update"), (100_000, -1, "update")]

    assert counted("data_read_bytes", diff_cold) < t.info()["bytes"] / 20


def test_diff_refuses_bad_input(db):
    with pytest.raises(ramet.NotFoundError, match='"main"'):
        db["t"].diff("mian")
    with pytest.raises(ramet.NotFoundError, match="nope"):
        db["t"].diff(1, ["nope"])
    db["t"].add_column("_change", pa.string())
    with pytest.raises(ramet.InvalidError, match="_change"):
        db["t"].diff(1)


def test_history_follows_a_row_through_forks(db, open_store):
    began = datetime.now(UTC)
    db["t"].update({"x": 5}, keys=[1], author="ann", message="five")
    db.create_table("other", numbers(0, 2), key="id")
    db.compact()
    fork = db.fork("a").fork("b")
    db["t"].update({"x": 99}, keys=[1])
    fork["t"].upsert({"id": 1, "x": 5})
    fork["t"].rename_column("x", "y")
    fork["t"].delete(keys=[1])
    fork["t"].insert({"id": 1, "y": 6})
    rows = open_store(branch="b")["t"].history(1).to_pylist()
    times = [row.pop("_time") for row in rows]
    assert times == sorted(times)
    assert began <= times[1] <= datetime.now(UTC)
    assert [tuple(row.values()) for row in rows] == [
        (1, 1, "insert", 1, None, None),
        (1, 5, "update", 2, "ann", "five"),
        (1, 5, "delete", 6, None, None),
        (1, 6, "insert", 7, None, None),
    ]
    assert db["t"].history(404).num_rows == 0
    with pytest.raises(ramet.InvalidError, match="key"):
        db["t"].history("one")


def test_history_starts_at_the_oldest_retained_version(db):
    db["t"].update({"x": 5}, keys=[1])
    fork = db.fork("f")
    fork["t"].update({"x": 6}, keys=[1])
    fork.compact()
    db.cleanup(older_than=timedelta(0))
    fork["t"].update({"x": 7}, keys=[1])
    found = fork["t"].history(1).select(["x", "_change", "_version"]).to_pydict()
    assert found == {"x": [6, 7], "_change": ["insert", "update"], "_version": [3, 4]}


def test_restore_brings_back_tables_without_writing_data(db, open_store):
    db["t"].insert(numbers(10, 10_010))
    db.create_table("u", numbers(0, 1), key="id")
    db.tag("good")
    good = db["t"].scan().to_arrow()
    db["t"].delete(where="id > 2")
    db["t"].drop_column("x")
    db.drop_table("u")
    db.rename_table("t", "u")
    db.create_table("t", numbers(0, 1), key="id")
    version = db.version
    assert counted("data_write_bytes", lambda: db.restore("good", message="undo")) == 0
    fresh = open_store()
    assert (fresh.version, fresh.tables()) == (version + 1, ["t", "u"])
    assert fresh["t"].scan().to_arrow() == good
    assert len(fresh["u"]) == 1
    assert [fresh.log(1)[0][name] for name in ("operation", "message")] == ["restore", "undo"]
    assert len(fresh.at(version)["u"]) == 3


def test_restore_leaves_alone_the_tables_that_are_the_same(db):
    db.create_table("u", numbers(0, 1), key="id")
    db["u"].delete(keys=[0])
    db.compact()
    db.restore(2)
    assert db.log(1)[0]["tables"] == ["u"]
    assert db.restore("main").version == 4


def test_restore_from_another_branch(db, open_store):
    fork = db.fork("f")
    fork.create_table("pictures", [{"id": 1, "data": b"x" * 9000}], key="id", blobs=["data"])
    db["t"].delete(keys=[0])
    fork.flush()
    db.restore("f")
    db.delete_branch("f")
    fresh = open_store()
    assert len(fresh["t"]) == 4
    assert fresh["pictures"].get_blob(1, "data") == b"x" * 9000
    capabilities = fresh.stats()["capabilities"]
    db.restore(1)
    assert fresh.stats()["capabilities"] == capabilities != fresh.at(1).stats()["capabilities"]


def test_restore_is_refused_where_it_cannot_commit(db):
    with db.transaction() as tx, pytest.raises(ramet.InvalidError, match="transaction"):
        tx.restore(0)
    with pytest.raises(ramet.InvalidError, match="read-only"):
        db.at(1).restore(0)
    with pytest.raises(ramet.ConflictError, match="version 1"):
        db.restore(0, expected_version=5)
    assert db.version == 1
