"""Forks, tags, old versions and schema changes."""

import datetime
import time

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import ramet


def values(store):
    return store["t"].scan(["x"]).to_arrow()["x"].to_pylist()


@pytest.fixture
def store(open_store):
    """Version n has the rows 1 to n."""
    store = open_store()
    table = store.create_table("t", {"id": 1, "x": 1}, key="id")
    for i in (2, 3):
        table.insert({"id": i, "x": i}, author="ann", message=f"row {i}")
    return store


def test_a_fork_is_isolated_and_writes_one_record(open_store, store, io_delta):
    with io_delta() as used:
        fork = store.fork("try")
    assert used["write_bytes"] == used["log_write_bytes"]
    fork["t"].update({"x": 9}, keys=[1])
    store["t"].delete(keys=[2])
    assert (values(open_store()), values(open_store(branch="try"))) == ([1, 3], [2, 3, 9])
    assert [(b["name"], b["parent"]) for b in store.branches()] == [("main", None), ("try", "main")]


def test_forks_of_forks_outlive_their_parents(open_store, store):
    parent = store.fork("parent", at=2)
    parent["t"].insert({"id": 7, "x": 7})
    parent.fork("child").fork("grandchild")["t"].insert({"id": 8, "x": 8})
    store.delete_branch("parent")
    store.delete_branch("child")
    fresh = open_store(branch="grandchild")
    assert (fresh.version, values(fresh), values(fresh.at(1))) == (4, [1, 2, 7, 8], [1])
    assert [c["branch"] for c in fresh.log()] == ["grandchild", "parent", "main", "main"]
    with pytest.raises(ramet.NotFoundError, match='"parent" was deleted'):
        parent["t"].insert({"id": 9})
    with pytest.raises(ramet.InvalidError):
        store.delete_branch("main")


def test_each_kind_of_ref(open_store, store):
    time.sleep(0.002)
    between = datetime.datetime.now(datetime.UTC)
    time.sleep(0.002)
    store.tag("two", at=2)
    store.fork("side")["t"].insert({"id": 5, "x": 5})
    store["t"].delete(where="true")
    store.compact()
    fresh = open_store()
    assert fresh.at(0).tables() == []
    assert [values(fresh.at(ref)) for ref in (1, "two", between, "side", "side@2", "main@4")] == [
        [1],
        [1, 2],
        [1, 2, 3],
        [1, 2, 3, 5],
        [1, 2],
        [],
    ]
    with pytest.raises(ramet.InvalidError, match="read-only"):
        fresh.at(1)["t"].insert({"id": 9})
    store.delete_tag("two")
    assert fresh.tags() == []


@pytest.mark.parametrize(
    ("ref", "error", "message"),
    [
        ("experimnet", ramet.NotFoundError, 'did you mean "experiment"'),
        ("v1.1", ramet.NotFoundError, 'did you mean "v1.0"'),
        ("mian@1", ramet.NotFoundError, 'did you mean "main"'),
        (99, ramet.NotFoundError, "no version 99; its newest is 3"),
        ("main@soon", ramet.InvalidError, "a version or a time"),
    ],
)
def test_an_unknown_ref_is_explained(store, ref, error, message):
    store.fork("experiment")
    store.tag("v1.0")
    with pytest.raises(error, match=message):
        store.at(ref)


@pytest.mark.parametrize("name", ["../up", "a/b", "CON", " ", "-x", "\u65e5\u672c", "a" * 1000])
def test_odd_names_are_stored_safely(open_store, store, name):
    store.fork(name)["t"].delete(keys=[1])
    assert values(open_store(branch=name)) == [2, 3]


@pytest.mark.parametrize("name", ["", "12", "a@b", "2026-01-01", "line\n", "a" * 2000])
def test_names_that_would_mislead_are_refused(store, name):
    for make in (store.fork, store.tag):
        with pytest.raises(ramet.InvalidError):
            make(name)


def test_the_log_and_old_versions_across_checkpoints(open_store, store):
    with open_store() as writer:
        for i in range(4, 601):
            writer["t"].insert({"id": i, "x": i})
    fresh = open_store()
    log = fresh.log()
    assert [commit["version"] for commit in log] == list(range(600, 0, -1))
    assert [commit["time"] for commit in log] == sorted((c["time"] for c in log), reverse=True)
    assert (log[-2]["author"], log[-2]["message"], log[-2]["operation"]) == (
        "ann",
        "row 2",
        "insert",
    )
    assert fresh.log(limit=2) == log[:2]
    for version in (255, 256, 257, 513):
        assert values(fresh.at(version)) == list(range(1, version + 1))


@pytest.mark.parametrize("flushed", [False, True])
def test_schema_changes_touch_no_data(open_store, store, io_delta, flushed):
    table = store["t"]
    table.add_column("small", pa.int8(), default=4)
    table.insert({"id": 4, "x": 4, "small": 5})
    if flushed:
        store.flush()
    with io_delta() as used:
        table.widen_column("small", pa.float64())
        table.rename_column("x", "y")
        table.drop_column("y")
        table.add_column("x", pa.int64())
        store.rename_table("t", "u")
    assert (used["data_read_bytes"], used["data_write_bytes"]) == (0, 0)
    wanted = [{"id": i, "small": 4.0 + (i == 4), "x": None} for i in range(1, 5)]
    for step in (lambda: None, store.compact):
        step()
        fresh = open_store()
        assert fresh["u"].scan().to_pylist() == wanted
        assert fresh["u"].get(4) == wanted[3]
        assert fresh["u"].count("small > 4.5") == 1
        assert values(fresh.at(3)) == [1, 2, 3]


@pytest.mark.parametrize("flushed", [False, True])
def test_a_column_added_under_a_dropped_name_is_null(open_store, store, flushed):
    table = store["t"]
    table.create_index("x")
    if flushed:
        store.flush()
    assert (values(store), table.count("x = 1")) == ([1, 2, 3], 1)
    table.drop_column("x")
    table.add_column("x", pa.int64())
    for step in (lambda: None, store.flush, store.compact):
        step()
        fresh = open_store()
        assert (values(fresh), fresh["t"].get(1)["x"]) == ([None] * 3, None)
        assert (fresh["t"].count("x = 1"), fresh["t"].count("x IS NULL")) == (0, 3)


def test_a_widened_key_still_finds_its_rows(open_store):
    rows = pa.table({"id": pa.array([i * 7919 % 30011 for i in range(9000)], pa.int16())})
    table = open_store().create_table("t", rows, key="id")
    table.widen_column("id", pa.int64())
    table.upsert([{"id": 7919}, {"id": 2**40}])
    assert (len(open_store()["t"]), table.get(2**40)) == (9001, {"id": 2**40})


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: t.widen_column("x", pa.int32()), ramet.InvalidError, "no widening"),
        (lambda t: t.widen_column("id", pa.decimal128(30)), ramet.InvalidError, "id"),
        (lambda t: t.drop_column("id"), ramet.InvalidError, "in the key"),
        (lambda t: t.drop_column("z"), ramet.NotFoundError, 'no column "z"'),
        (lambda t: t.rename_column("x", "id"), ramet.ExistsError, "already"),
        (lambda t: t.add_column("x", pa.int8()), ramet.ExistsError, "already"),
        (lambda t: t.add_column("n", pa.int8(), nullable=False), ramet.InvalidError, "default"),
        (lambda t: t.add_column("n", pa.int8(), default=300), ramet.InvalidError, "default"),
        (lambda t: t.create_index("x", "text"), ramet.InvalidError, "string"),
        (lambda t: t.drop_index("x"), ramet.NotFoundError, "no such index"),
        (lambda t: t.fill_column("id", list, ["x"]), ramet.InvalidError, "in the key"),
        (lambda t: t.fill_column("n", lambda _: [1], ["x"]), ramet.InvalidError, "1 values for 3"),
    ],
)
def test_bad_schema_changes_are_refused(open_store, store, change, error, message):
    store.flush()
    with pytest.raises(error, match=message):
        change(store["t"])
    assert open_store().version == 3


def test_a_blob_column_can_be_added_with_a_default_and_filled(open_store, store):
    table = store["t"]
    table.add_column("b", pa.binary(), default=b"none", blob=True)
    assert table.get_blob(1, "b") == b"none"
    table.fill_column("b", lambda rows: [bytes(x * 5000) for x in rows["x"].to_pylist()], ["x"])
    table.fill_column("size", lambda rows: pc.binary_length(rows["b"]), ["b"])
    store.compact()
    assert open_store()["t"].scan(["size"]).to_pylist() == [{"size": 5000 * i} for i in (1, 2, 3)]


def test_a_fill_writes_no_other_columns_bytes(open_store, io_delta):
    count = 100_000
    rows = pa.table({"id": range(count), "noise": [f"{hash(str(i)):x}" * 4 for i in range(count)]})
    table = open_store().create_table("t", rows, key="id")
    before = table.info()
    with io_delta() as used:
        table.fill_column("odd", lambda batch: pc.bit_wise_and(batch["id"], 1), ["id"])
    after = open_store()["t"]
    assert after.info()["files"][0] == before["files"][0]
    assert used["data_write_bytes"] == after.info()["bytes"] - before["bytes"] < count
    assert after.scan(["odd", "noise"]).to_arrow().to_pydict() == {
        "odd": [i & 1 for i in range(count)],
        "noise": rows["noise"].to_pylist(),
    }


@pytest.mark.disk_only  # On S3, reads take in the gaps between ranges to save requests.
def test_a_secondary_index_is_used_kept_current_and_inherited(open_store, io_delta):
    count = 200_000
    store = open_store()
    rows = pa.table({"id": range(count), "u": [i * 7919 % count for i in range(count)]})
    table = store.create_table("t", rows, key="id")
    table.create_index("u")
    table.upsert([{"id": 0, "u": 7919}, {"id": -1, "u": 7920}])
    fork = store.fork("f")
    ramet.set_cache_size(0)
    for step in (lambda: None, fork.flush, fork.compact):
        step()
        fresh = open_store(branch="f")["t"]
        with io_delta() as used:
            assert fresh.scan(["id"], where="u = 7919").to_pylist() == [{"id": 1}, {"id": 0}]
            assert fresh.count("u BETWEEN 7919 AND 7921") == 5
        assert used["index_read_bytes"] > 0
        assert used["data_read_bytes"] < fresh.info()["bytes"] / 5


def test_a_version_before_a_fork_still_leads_to_the_forks_head(store):
    store.fork("dev")["t"].delete(keys=[1])
    assert values(store.at("dev@1").at("dev")) == [2, 3]


def test_compaction_and_cleanup_free_a_dropped_index(tmp_path):
    store = ramet.open(tmp_path)
    table = store.create_table("t", pa.table({"id": range(5000), "x": range(5000)}), key="id")
    table.create_index("x")
    assert len(list(tmp_path.glob("index/*.btree"))) == 1
    table.drop_index("x")
    store.compact()
    store.cleanup(older_than=datetime.timedelta(0))
    assert list(tmp_path.glob("index/*.btree")) == []
    assert ramet.open(tmp_path)["t"].count("x < 10") == 10
