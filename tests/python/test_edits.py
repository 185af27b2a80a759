"""Skipping, syncing, and fills beside other writers."""

import threading

import pyarrow as pa
import pytest

import ramet

SCHEMA = pa.schema({"id": pa.int64(), "txt": pa.string(), "label": pa.int64()})


def rows(ids, label=0):
    ids = list(ids)
    return pa.table([ids, [f"t{i}" for i in ids], [label] * len(ids)], schema=SCHEMA)


def column(store, name):
    found = store["t"].scan(["id", name]).to_pylist()
    return {row["id"]: row[name] for row in found}


@pytest.fixture(params=[10, 5000], ids=["log", "segment"])
def count(request):
    return request.param


@pytest.fixture
def table(open_store, count):
    return open_store(sync=False, auto_maintain=False).create_table(
        "t", rows(range(count)), key="id"
    )


class Upper:
    """A function that lets another writer in during its first calls."""

    def __init__(self, *meanwhile):
        self.meanwhile, self.seen = list(meanwhile), []

    def __call__(self, batch):
        if self.meanwhile:
            self.meanwhile.pop(0)()
        self.seen += batch[0].to_pylist()
        return [text.upper() for text in batch[0].to_pylist()]


def assert_filled(store):
    assert column(store, "model") == {i: text.upper() for i, text in column(store, "txt").items()}


@pytest.mark.parametrize("exists", [False, True])
def test_a_fill_reaches_a_row_that_is_relabelled_meanwhile(open_store, table, count, exists):
    if exists:
        table.add_column("model", "string", "old")
    upper = Upper(lambda: open_store()["t"].update({"label": 7}, keys=[5]))
    assert table.fill_column("model", upper, ["txt"]).rows == count
    assert open_store()["t"].get(5) == {"id": 5, "txt": "t5", "label": 7, "model": "T5"}
    assert_filled(open_store())
    assert len(upper.seen) == count


@pytest.mark.disk_only
def test_a_fill_computes_only_what_is_new_in_each_round(open_store, table, count):
    other = open_store(sync=False, auto_maintain=False)

    def first():
        other["t"].upsert([{"id": 3, "txt": "edited"}, {"id": -1, "txt": "new"}])
        other["t"].delete(keys=[4])

    def second():
        other["t"].insert({"id": -2, "txt": "newer"})
        other["t"].add_column("more", "int8")
        other.compact()

    def third():
        other["t"].update({"txt": "last"}, keys=[6])

    upper = Upper(first, second, third)
    assert table.fill_column("model", upper, ["txt"]).rows == count + 1
    assert upper.seen[count:] == ["edited", "new", "newer", "last"]
    assert_filled(open_store())
    assert "more" in open_store()["t"].schema.names


@pytest.mark.disk_only
def test_a_column_filled_from_itself_is_computed_once(open_store, table, count):
    meanwhile = [lambda: open_store()["t"].update({"txt": "x"}, keys=[1])]

    def increment(batch):
        if meanwhile:
            meanwhile.pop()()
        return [label + 1 for label in batch[0].to_pylist()]

    table.fill_column("label", increment, ["label"])
    assert column(open_store(), "label") == dict.fromkeys(range(count), 1)


@pytest.mark.disk_only
def test_a_steady_writer_does_not_starve_a_fill(open_store, table):
    other, stop, threads = open_store(sync=False)["t"], threading.Event(), set()

    def insert():
        for key in range(-1, -(10**6), -1):
            if stop.wait(0.001):
                return
            other.insert({"id": key, "txt": "new"})

    def slow(batch):
        threads.add(threading.current_thread())
        stop.wait(0.01)
        return Upper()(batch)

    writer = threading.Thread(target=insert)
    writer.start()
    try:
        commit = table.fill_column("model", slow, ["txt"])
    finally:
        stop.set()
        writer.join()
    assert_filled(open_store().at(commit.version))
    assert threads == {threading.current_thread()}


@pytest.mark.disk_only
@pytest.mark.parametrize("edit", ["update", "delete"])
def test_a_fill_in_a_transaction_loses_to_a_change_of_its_rows(open_store, table, edit):
    values = [{"label": 7}] if edit == "update" else []
    with pytest.raises(ramet.ConflictError), table.store.transaction() as transaction:
        transaction["t"].fill_column("label", lambda batch: batch["id"], ["id"])
        getattr(open_store()["t"], edit)(*values, keys=[5])
    assert column(open_store(), "label")[6] == 0


def test_insert_skips_the_keys_that_are_taken(open_store, table, count):
    given = [rows(range(count // 2, count + 3), 1), rows([count + 1, count + 5, count + 5], 2)]
    given.append(rows([count + 5, 0], 3))
    assert table.insert(pa.concat_tables(given * 2), on_conflict="skip").rows == 4
    added = {count: 1, count + 1: 1, count + 2: 1, count + 5: 2}
    assert [*column(open_store(), "label").items()] == [
        *(dict.fromkeys(range(count), 0) | added).items()
    ]
    assert table.insert(rows(range(count), 9), on_conflict="skip").id == ""
    mixed = [{"id": -1}, {"id": 1, "txt": "no"}, {"id": -1, "txt": "no"}, {"id": -2, "label": 4}]
    assert table.insert(mixed, on_conflict="skip").rows == 2
    assert open_store()["t"].get_many([-1, 1, -2])["txt"].to_pylist() == [None, "t1", None]
    with pytest.raises(ramet.InvalidError, match="on_conflict"):
        table.insert(mixed, on_conflict="replace")


def test_sync_adds_changes_and_deletes(open_store, table, count):
    labels = dict.fromkeys(range(2, count), 0) | {5: 1, -1: 2}
    data = pa.table({"id": [*labels], "label": [*labels.values()]})
    assert table.sync(data).rows == 4
    store = open_store()
    assert column(store, "label") == labels
    assert [*column(store, "txt").items()][-3:] == [
        (count - 1, f"t{count - 1}"),
        (5, "t5"),
        (-1, None),
    ]
    assert store.log()[0]["operation"] == "sync"
    assert table.sync(data).id == ""


def test_sync_keeps_to_its_filter(open_store, table, count):
    data = [{"id": 1, "txt": "one"}, {"id": 2, "label": 0}, {"id": 8, "label": 3}]
    assert table.sync(data, "id < ?", [4]).rows == 4
    found = open_store()["t"].scan(where="id < 9").to_pylist()
    assert [tuple(row.values()) for row in found] == [
        *((i, f"t{i}", 0) for i in (2, 4, 5, 6, 7)),
        (1, "one", 0),
        (8, "t8", 3),
    ]
    assert table.sync([], "id > 4").rows == count - 5
    assert sorted(column(open_store(), "txt")) == [1, 2, 4]


def test_the_last_row_of_a_key_wins_a_sync(open_store, table):
    table.sync([{"id": 1, "label": 5}, {"id": 1, "txt": "t1", "label": 0}], "id = 1")
    assert open_store()["t"].get(1)["label"] == 0


def test_sync_writes_no_payload_that_is_there(open_store, io_delta):
    files = [{"path": f"f{i}", "data": bytes([i]) * 300_000} for i in range(6)]
    table = open_store().create_table("t", files, key="path", blobs=["data"])
    files[2] = {"path": "f2", "data": b"changed"}
    with io_delta() as used:
        assert table.sync(files).rows == 1
    assert used["write_bytes"] < 100_000
    assert open_store()["t"].get_blobs(["f1", "f2"], "data") == [files[1]["data"], b"changed"]


@pytest.mark.disk_only
def test_a_sync_that_fails_changes_nothing(open_store):
    schema = SCHEMA.set(2, pa.field("label", pa.int64(), nullable=False))
    table = open_store().create_table("t", rows(range(3)).cast(schema), key="id")
    with pytest.raises(ramet.InvalidError, match=r"key 7 is new.*label"):
        table.sync([{"id": 0, "txt": "x"}, {"id": 7, "txt": "y"}])
    with pytest.raises(ramet.Error, match="nope"):
        table.sync(rows([1]), "nope = 1")
    assert open_store()["t"].scan().to_pylist() == rows(range(3)).to_pylist()
    keyless = open_store().create_table("u", rows(range(3)))
    with pytest.raises(ramet.InvalidError, match="no key to sync by"):
        keyless.sync(rows(range(3)))
