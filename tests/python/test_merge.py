"""Merges: rows, bases, schemas, and what they cost."""

import threading
from datetime import timedelta

import pyarrow as pa
import pytest

import ramet

START = {0: (0, 0), 1: (0, 0), 2: (0, 0)}


def rows(store, table="t"):
    return {id_: tuple(rest) for id_, *rest in map(dict.values, store[table].scan().to_pylist())}


def put(store, key, **values):
    store["t"].upsert({"id": key, **values})


def conflicts(store, ref):
    """Those of a merge that must fail, and change nothing."""
    version = store.version
    with pytest.raises(ramet.ConflictError) as caught:
        store.merge(ref)
    assert store.version == version
    return caught.value.conflicts


def kinds(store, ref):
    return [(c["kind"], c["table"], c["column"]) for c in conflicts(store, ref)]


def bulk(first, end, value=0):
    values = pa.array([value] * (end - first), pa.int16())
    return pa.table({"id": pa.array(range(first, end)), "x": values, "y": values})


def traffic(action):
    before = ramet.io_stats()
    action()
    return {name: count - before[name] for name, count in ramet.io_stats().items()}


@pytest.fixture
def db(open_store):
    db = open_store(auto_maintain=False)
    db.create_table("t", bulk(0, 3), key="id")
    return db


@pytest.fixture
def fork(db):
    return db.fork("fork")


@pytest.mark.parametrize("maintain", ["stats", "flush", "compact"])
def test_changes_combine_by_key_and_column(db, fork, open_store, maintain):
    put(db, 0, x=1)
    put(fork, 0, y=2)
    put(db, 1, x=5)
    put(fork, 1, x=5)
    put(db, 2, x=0)
    fork["t"].delete(keys=[2])
    put(db, 3, x=3)
    put(fork, 4, x=4)
    fork.create_table("u", bulk(0, 1), key="id")
    getattr(db, maintain)()
    getattr(fork, maintain)()
    version = db.version
    assert db.merge("fork", message="both").version == version + 1
    fresh = open_store()
    assert rows(fresh) == {0: (1, 2), 1: (5, 0), 3: (3, None), 4: (4, None)}
    assert rows(fresh, "u") == {0: (0, 0)}
    entry = fresh.log(1)[0]
    assert (entry["operation"], entry["message"], entry["rows"]) == ("merge", "both", 4)
    assert entry["merged"] == {"branch": "fork", "version": fork.version}


def make_row_conflicts(db, fork):
    put(db, 0, x=1, y=7)
    put(fork, 0, x=2)
    put(db, 1, x=1)
    fork["t"].delete(keys=[1])
    put(db, 5, x=1, y=3)
    put(fork, 5, x=2, y=3)


def test_conflicts_come_back_as_data(db, fork):
    make_row_conflicts(db, fork)
    before = rows(db)
    found = sorted(conflicts(db, "fork"), key=lambda conflict: conflict["key"])
    assert list(found[0]) == ["table", "kind", "key", "column", "base", "ours", "theirs"]
    assert [tuple(conflict.values()) for conflict in found] == [
        ("t", "update", 0, "x", 0, 1, 2),
        ("t", "delete", 1, None, {"id": 1, "x": 0, "y": 0}, {"id": 1, "x": 1, "y": 0}, None),
        ("t", "insert", 5, "x", None, 1, 2),
    ]
    assert rows(db) == before


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("ours", {0: (1, 7), 1: (1, 0), 2: (0, 0), 5: (1, 3)}),
        ("theirs", {0: (2, 7), 2: (0, 0), 5: (2, 3)}),
    ],
)
def test_a_policy_settles_conflicts_for_good(db, fork, policy, expected):
    make_row_conflicts(db, fork)
    version = db.merge("fork", policy).version
    assert rows(db) == expected
    assert db.merge("fork").version == version
    fork.merge("main")
    assert rows(fork) == expected


def test_conflicts_are_bounded_and_show_no_payload(open_store):
    db = open_store()
    data = [{"a": i, "b": "k", "text": "", "data": b""} for i in range(600)]
    db.create_table("t", data, key=["a", "b"], blobs=["data"])
    fork = db.fork("fork")
    db["t"].update({"text": "ours", "data": b"1" * 9000}, where="a >= 0")
    fork["t"].update({"text": "t" * 5000, "data": None}, where="a >= 0")
    with pytest.raises(ramet.ConflictError, match=r"1200 conflicts.*first 1000") as caught:
        db.merge("fork")
    text, blob, *rest = caught.value.conflicts
    assert len(rest) == 998
    assert (text["key"], text["ours"], list(text["theirs"])) == ([0, "k"], "ours", ["bytes"])
    assert (blob["ours"], blob["theirs"]) == ({"bytes": 9000}, None)


def test_nothing_new_makes_no_commit(db, fork):
    assert db.merge("fork").version == db.merge("main").version == db.merge(0).version == 1
    fork.compact()
    put(fork, 0, x=0)
    assert db.merge("fork").version == 1
    put(db, 1, x=1)
    put(fork, 2, x=2)
    db.merge("fork")
    fork.merge("main")
    version = db.version
    assert db.merge("fork").version == version


def test_merging_again_in_either_direction_raises_no_false_conflict(db, fork):
    for turn in range(1, 7):
        source, target = (db, fork) if turn % 3 else (fork, db)
        put(source, 0, x=turn)
        source.compact()
        target.merge(source.branch_name)
        assert rows(target) == START | {0: (turn, 0)}


def test_changes_that_came_through_a_third_branch_count_once(db, fork):
    sibling = db.fork("sibling")
    put(fork, 0, x=1)
    sibling.merge("fork")
    put(sibling, 0, x=2)
    db.merge("sibling")
    put(fork, 1, x=9)
    db.merge("fork")
    assert rows(db) == START | {0: (2, 0), 1: (9, 0)}


@pytest.mark.parametrize("retention", [timedelta(days=1), timedelta(0)])
def test_maintenance_makes_no_second_base(db, fork, retention):
    put(fork, 0, x=1)
    db.flush()
    late = db.fork("late")
    db.merge("fork")
    late.merge("fork")
    put(late, 0, x=2)
    db.cleanup(older_than=retention)
    db.merge("late")
    assert rows(db)[0] == (2, 0)


def test_a_restore_merges_as_a_change(db, fork):
    put(fork, 0, x=1)
    db.merge("fork")
    db.restore(1)
    put(fork, 1, x=1)
    db.merge("fork")
    fork.merge("main")
    assert rows(db) == rows(fork) == START | {1: (1, 0)}
    put(fork, 2, x=1)
    db.restore("fork")
    put(fork, 2, x=2)
    db.merge("fork")
    assert rows(db)[2] == (2, 0)


def test_bases_that_disagree_make_a_conflict(db, fork):
    put(db, 0, x=1)
    put(fork, 0, x=2)
    db.merge("fork", "ours")
    fork.merge("main@2", "ours")
    put(fork, 1, x=7)
    assert [(c["key"], c["ours"], c["theirs"]) for c in conflicts(db, "fork")] == [(0, 1, 2)]
    put(fork, 0, x=1)
    db.merge("fork")
    assert rows(db) == START | {0: (1, 0), 1: (7, 0)}


def test_cleanup_keeps_the_base_of_two_heads_but_not_of_an_old_tag(db, fork):
    put(fork, 0, x=1)
    db.merge("fork")
    db.tag("old")
    for value in (2, 3):
        put(fork, 0, x=value)
        fork.compact()
        db.merge("fork")
    put(fork, 0, x=4)
    db.cleanup(older_than=timedelta(0))
    db.merge("fork")
    assert rows(db)[0] == (4, 0)
    with pytest.raises(ramet.ExpiredError, match='branch "fork"'):
        db.fork("late", at="old").merge("fork")


def test_branches_from_the_empty_store_merge(db):
    db.fork("root", at=0).create_table("u", bulk(0, 1), key="id")
    db.merge("root")
    assert db.tables() == ["t", "u"]


def test_schema_changes_of_both_sides_combine(db, fork, open_store):
    db["t"].rename_column("x", "z")
    db["t"].add_column("a", pa.string(), default="a")
    db["t"].create_index("y")
    put(db, 0, z=1, a="set")
    fork["t"].widen_column("x", pa.int64())
    fork["t"].fill_column("b", lambda batch: batch["id"], inputs=["id"])
    put(fork, 1, x=2**40)
    fork.rename_table("t", "u")
    db.merge("fork")
    u = open_store()["u"]
    assert u.schema.names == ["id", "z", "y", "a", "b"]
    assert u.info()["indexes"] == [{"column": "y", "kind": "btree"}]
    assert rows(u.store, "u") == {0: (1, 0, "set", 0), 1: (2**40, 0, "a", 1), 2: (0, 0, "a", 2)}
    assert u.count("y = 0") == 3


def test_tables_can_swap_names(db):
    db.create_table("u", bulk(7, 8), key="id")
    fork = db.fork("fork")
    for old, new in [("t", "spare"), ("u", "t"), ("spare", "u")]:
        fork.rename_table(old, new)
    put(db, 0, x=1)
    db.merge("fork")
    assert (rows(db, "t"), rows(db, "u")) == ({7: (0, 0)}, START | {0: (1, 0)})


def test_a_drop_of_what_the_other_side_left_alone_is_no_conflict(db):
    db.create_table("u", bulk(0, 1), key="id")
    fork = db.fork("fork")
    fork.drop_table("u")
    fork["t"].drop_column("y")
    put(db, 0, x=1)
    db.compact()
    db.merge("fork")
    assert (db.tables(), rows(db)) == (["t"], {0: (1,), 1: (0,), 2: (0,)})


def drop_y(store):
    store["t"].drop_column("y")
    put(store, 1, x=1)
    store.compact()


def widen_x(type_, value):
    def change(store):
        store["t"].widen_column("x", type_)
        put(store, 0, x=value)

    return change


def content(store):
    return {name: (store[name].schema.names, rows(store, name)) for name in store.tables()}


NAMES = ["id", "x", "y"]
SCHEMA_CONFLICTS = {
    "table dropped": (
        ("drop", "t", None),
        (lambda store: store.drop_table("t"), {}),
        (lambda store: put(store, 0, x=1), {"t": (NAMES, START | {0: (1, 0)})}),
    ),
    "column dropped": (
        ("drop", "t", "y"),
        (drop_y, {"t": (["id", "x"], {0: (0,), 1: (1,), 2: (0,)})}),
        (lambda store: put(store, 0, y=4), {"t": (NAMES, {0: (0, 4), 1: (1, 0), 2: (0, 0)})}),
    ),
    "two tables with one name": (
        ("name", "u", None),
        *(
            (
                lambda store, i=i: store.create_table("u", bulk(i, i + 1), key="id"),
                {"t": (NAMES, START), "u": (NAMES, {i: (0, 0)})},
            )
            for i in (1, 2)
        ),
    ),
    "two columns with one name": (
        ("name", "t", "z"),
        (
            lambda store: store["t"].add_column("z", pa.int8(), default=1),
            {"t": ([*NAMES, "z"], dict.fromkeys(START, (0, 0, 1)))},
        ),
        (lambda store: store["t"].rename_column("y", "z"), {"t": (["id", "x", "z"], START)}),
    ),
    "two new names": (
        ("rename", "a", None),
        (lambda store: store.rename_table("t", "a"), {"a": (NAMES, START)}),
        (lambda store: store.rename_table("t", "b"), {"b": (NAMES, START)}),
    ),
    "two new types": (
        ("type", "t", "x"),
        (widen_x(pa.int64(), 2**40), {"t": (NAMES, START | {0: (2**40, 0)})}),
        (widen_x(pa.float32(), 0.5), {"t": (NAMES, START | {0: (0.5, 0)})}),
    ),
}


@pytest.mark.parametrize("case", SCHEMA_CONFLICTS)
def test_either_side_can_win_a_schema_conflict(db, fork, open_store, case):
    kind, (ours, our_result), (theirs, their_result) = SCHEMA_CONFLICTS[case]
    ours(db)
    theirs(fork)
    assert kinds(db, "fork") == [kind]
    for here, other, policy, expected in [
        (db, "fork", "ours", our_result),
        (db, "fork", "theirs", their_result),
        (fork, "main", "ours", their_result),
        (fork, "main", "theirs", our_result),
    ]:
        name = f"{other}-{policy}"
        here.fork(name).merge(other, policy)
        assert content(open_store(branch=name)) == expected


def test_a_table_that_only_they_changed_is_taken_without_reading_it(db, fork):
    fork["t"].insert(bulk(10, 20_010))
    fork.create_table("u", bulk(0, 10_000), key="id")
    used = traffic(lambda: db.merge("fork"))
    assert used["data_reads"] == used["data_writes"] == used["index_writes"] == 0
    assert db["t"].info()["files"] == fork["t"].info()["files"]
    assert (len(db["t"]), len(db["u"])) == (20_003, 10_000)


def test_their_segments_and_payloads_are_shared_when_both_changed_the_table(db, open_store):
    db["t"].add_column("data", pa.binary(), blob=True)
    fork = db.fork("fork")
    fork["t"].insert(bulk(10, 20_010))
    put(fork, 0, data=b"p" * 100_000)
    fork.flush()
    put(db, 0, x=1)
    put(db, 15, x=0, y=0)
    used = traffic(lambda: db.merge("fork"))
    assert used["data_writes"] == used["blob_reads"] == used["blob_writes"] == 0
    t = open_store()["t"]
    assert (len(t), t.count("id = 15")) == (20_003, 1)
    assert t.get(0, ["x", "data"]) == {"x": 1, "data": b"p" * 100_000}


def test_a_large_merge_combines_rows_batch_by_batch(db, open_store):
    db["t"].insert(bulk(3, 30_000))
    fork = db.fork("fork")
    db["t"].update({"x": 1}, where="id < 20000")
    fork["t"].update({"y": 2}, where="id >= 1000 AND id < 21000")
    fork["t"].delete(where="id >= 29000")
    fork.compact()
    assert db.merge("fork").rows == 21_000
    expected = {i: (int(i < 20_000), 2 * (1000 <= i < 21_000)) for i in range(29_000)}
    assert rows(open_store()) == expected
    assert len(db["t"]) == len(expected)


def test_merges_beside_a_writer_lose_nothing(db, fork):
    writer = threading.Thread(target=lambda: [put(db, 0, x=i) for i in range(1, 101)])
    writer.start()
    for i in range(1, 21):
        put(fork, 0, y=i)
        db.merge("fork")
    writer.join()
    assert rows(db) == START | {0: (100, 20)}


def test_merge_is_refused_where_it_cannot_commit(db, fork):
    put(fork, 0, x=1)
    with db.transaction() as tx, pytest.raises(ramet.InvalidError, match="transaction"):
        tx.merge("fork")
    with pytest.raises(ramet.NotFoundError, match='"fork"'):
        db.merge("frok")
    with pytest.raises(ramet.ConflictError, match="version 1") as caught:
        db.merge("fork", expected_version=0)
    assert not caught.value.conflicts
    assert rows(db) == START
