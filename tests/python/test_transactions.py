"""Transactions, and writes that overlap other commits."""

import datetime

import pyarrow as pa
import pytest

import ramet

SCHEMA = pa.schema([("id", pa.int64()), ("x", pa.int64())])


def rows(ids, x=0):
    return pa.table({"id": ids, "x": [x] * len(ids)}, schema=SCHEMA)


def contents(table):
    return dict(zip(*table.scan(["id", "x"]).to_arrow().to_pydict().values(), strict=True))


@pytest.fixture(params=[10, 6000], ids=["log", "segment"])
def count(request):
    return request.param


@pytest.fixture
def store(open_store, count):
    store = open_store(auto_maintain=False)
    store.create_table("a", rows(range(count)), key="id")
    store.create_table("b", SCHEMA, key="id")
    return store


def test_a_transaction_reads_its_own_writes_and_commits_them_at_once(open_store, store, count):
    with store.transaction(message="move", author="me") as tx:
        tx["a"].delete(keys=[1])
        tx["b"].insert(rows(range(count), 1))
        tx["b"].update({"x": 2}, where="id = 1")
        assert (tx["a"].get(1), tx["b"].get(1)["x"], len(store["b"])) == (None, 2, 0)
    fresh = open_store()
    assert (fresh.version, fresh["a"].get(1)) == (3, None)
    assert contents(fresh["b"]) == dict.fromkeys(range(count), 1) | {1: 2}
    newest = fresh.log()[0]
    assert (newest["message"], newest["author"], newest["tables"]) == ("move", "me", ["a", "b"])


def test_a_rollback_removes_the_files_that_it_wrote(tmp_path):
    store = ramet.open(tmp_path)
    with pytest.raises(KeyError), store.transaction() as tx:
        tx.create_table(
            "t", pa.table({"v": [bytes([i % 256]) * 5000 for i in range(5000)]}), blobs=["v"]
        )
        raise KeyError
    assert ramet.open(tmp_path).tables() == []
    assert [*tmp_path.glob("data/*"), *tmp_path.glob("index/*"), *tmp_path.glob("_blobs/*")] == []


def test_a_failed_write_leaves_the_transaction_usable(open_store, store):
    with store.transaction() as tx:
        tx["b"].insert({"id": 1, "x": 1})
        with pytest.raises(ramet.ExistsError):
            tx["b"].insert(rows([2, 1]))
    assert contents(open_store()["b"]) == {1: 1}


CHANGES = {
    "upsert": lambda table, key: table.upsert({"id": key, "x": 9}),
    "update": lambda table, key: table.update({"x": 9}, where=f"id = {key}"),
    "delete": lambda table, key: table.delete(keys=[key]),
}


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize("first", CHANGES)
@pytest.mark.parametrize("second", CHANGES)
def test_the_second_to_change_a_key_gets_a_conflict(open_store, store, first, second, compacted):
    other = open_store()
    with pytest.raises(ramet.ConflictError, match='key 3 of table "a"'), store.transaction() as tx:
        CHANGES[second](tx["a"], 3)
        tx["b"].insert({"id": 1})
        CHANGES[first](other["a"], 3)
        if compacted:
            other.compact()
    assert len(open_store()["b"]) == 0


@pytest.mark.parametrize("ours", [1, 5000])
def test_two_inserts_of_one_key_conflict(open_store, store, count, ours):
    with pytest.raises(ramet.ConflictError, match="key 0"), store.transaction() as tx:
        tx["b"].insert(rows(range(0, -ours, -1), 1))
        open_store()["b"].insert(rows(range(count), 2))
    assert contents(open_store()["b"]) == dict.fromkeys(range(count), 2)


def test_a_writer_whose_runs_were_replaced_finds_its_rows_again(open_store, store, count):
    other = open_store()
    with store.transaction() as tx:
        tx["a"].insert(rows([-1, -2], 5))
        tx["a"].update({"x": 7}, keys=[4, -2])
        tx["a"].delete(keys=[5])
        other["a"].delete(keys=[0])
        other["a"].insert(rows([-3], 8))
        other["a"].add_column("y", pa.int8())
        other.compact()
    wanted = dict.fromkeys(range(1, count), 0) | {-1: 5, -2: 7, -3: 8, 4: 7}
    del wanted[5]
    assert contents(open_store()["a"]) == wanted


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda s: s["b"].insert({"id": 1}), lambda s: s.drop_table("b")),
        (lambda s: s.drop_table("b"), lambda s: s["b"].insert({"id": 1})),
        (lambda s: s["b"].drop_column("x"), lambda s: s["b"].rename_column("x", "y")),
        (lambda s: s.create_table("c", SCHEMA), lambda s: s.rename_table("b", "c")),
    ],
)
def test_clashing_schema_changes_conflict(open_store, store, ours, theirs):
    with pytest.raises(ramet.ConflictError), store.transaction() as tx:
        ours(tx)
        theirs(open_store())
    assert open_store().version == 3


def test_a_transaction_sees_a_snapshot(open_store, store):
    with store.transaction() as tx:
        open_store()["a"].update({"x": 1}, where="true")
        assert tx["a"].count("x = 1") == 0
        tx.create_table("c", rows([1]), key="id")
        with pytest.raises(ramet.InvalidError, match="inside a transaction"):
            tx.tag("early")
        with pytest.raises(ramet.InvalidError, match="inside a transaction"):
            tx.compact()
    assert contents(open_store()["c"]) == {1: 0}


def test_a_load_that_another_commit_overtakes_still_enforces_its_keys(open_store, store):
    def batches(taken):
        yield rows(range(6000), 1)
        open_store()["b"].upsert({"id": taken, "x": 2})
        yield rows(range(6000, 7000), 1)

    with pytest.raises(ramet.ExistsError, match="key 17"):
        store["b"].insert(batches(17))
    store["b"].upsert(batches(18))
    assert contents(open_store()["b"]) == dict.fromkeys(range(7000), 1)


def test_a_fill_carries_over_the_deletions_made_meanwhile(open_store, store, count):
    def double(batch):
        open_store()["a"].delete(keys=[2])
        return [2 * i for i in batch["id"].to_pylist()]

    store["a"].delete(keys=[0, count - 1])
    assert store["a"].fill_column("x", double, inputs=["id"]).rows == count - 3
    assert contents(open_store()["a"]) == {i: 2 * i for i in range(1, count - 1) if i != 2}


def test_a_fill_follows_its_rows_if_their_runs_are_rewritten(open_store, store, count):
    calls = []

    def double(batch):
        if not calls:
            other = open_store()
            other["a"].delete(keys=[0])
            other.compact()
        calls.append(len(batch))
        return [2 * i for i in batch["id"].to_pylist()]

    store["a"].fill_column("x", double, inputs=["id"])
    assert calls == [count]
    assert contents(open_store()["a"]) == {i: 2 * i for i in range(1, count)}


def test_staged_writes_commit_together_with_their_keys_enforced(open_store, store):
    tickets = [open_store()["b"].stage(rows(ids, x)) for ids, x in [([1, 2], 1), ([2, 3], 2)]]
    assert len(store["b"]) == 0
    with pytest.raises(ramet.ExistsError, match="key 2"):
        store["b"].commit_staged(tickets)
    with pytest.raises(ramet.InvalidError, match="another table"):
        store["a"].commit_staged(tickets)
    with pytest.raises(ramet.InvalidError, match="damaged"):
        store["b"].commit_staged([tickets[0][1:]])
    assert store["b"].commit_staged(tickets, mode="upsert").version == 3
    assert contents(open_store()["b"]) == {1: 1, 2: 2, 3: 2}


def test_a_load_is_refused_if_a_restore_narrows_its_column(open_store):
    store = open_store()
    table = store.create_table("t", SCHEMA.set(1, pa.field("x", pa.int32())), key="id")
    table.widen_column("x", pa.int64())

    def batches():
        yield rows(range(6000), 2**40)
        open_store().restore(1)

    with pytest.raises(ramet.ConflictError, match="schema changed"):
        table.insert(batches())
    assert open_store()["t"].scan().to_pylist() == []


def test_a_long_transaction_stops_holding_its_rows_in_memory(open_store):
    store = open_store(memory_bytes=1 << 20, auto_maintain=False)
    values = [bytes([i]) * 100_000 for i in range(10)]
    with store.transaction() as tx:
        table = tx.create_table("t", pa.schema([("v", pa.binary())]), blobs=["v"])
        for value in values:
            table.insert({"v": value})
    fresh = open_store()
    assert fresh.stats()["backlog_bytes"] < 400_000
    assert fresh["t"].scan(["v"]).to_arrow()["v"].to_pylist() == values


def test_a_ticket_whose_files_were_cleaned_away_is_refused(open_store):
    store = open_store()
    table = store.create_table("t", SCHEMA, key="id")
    ticket = table.stage(rows([1, 2]))
    table.commit_staged([ticket])
    table.delete(where="true")
    store.compact()
    store.cleanup(older_than=datetime.timedelta(0))
    with pytest.raises(ramet.ExpiredError, match="stage the rows again"):
        table.commit_staged([ticket])
    assert contents(open_store()["t"]) == {}


def test_so_is_one_that_has_lost_only_its_pack(open_store):
    store = open_store()
    data = pa.table({"id": range(8), "v": [bytes([key]) * 10_000 for key in range(8)]})
    table = store.create_table("t", data.schema, key="id", blobs=["v"])
    ticket = table.stage(data)
    table.commit_staged([ticket])
    table.delete(keys=[0])
    store.repack(full=True)
    store.cleanup(datetime.timedelta(0))
    with pytest.raises(ramet.ExpiredError, match="stage the rows again"):
        table.commit_staged([ticket], "upsert")
    assert open_store()["t"].scan(["id", "v"]).to_arrow() == data[1:]
