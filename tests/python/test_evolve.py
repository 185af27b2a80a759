"""Schemas that grow with their input, and input that drifts."""

import datetime
import decimal
import io
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from test_format_reader import check

import ramet

disk_only = pytest.mark.disk_only


def types(table):
    return {field.name: field.type for field in table.schema}


def rows_of(table):
    return sorted(table.scan(table.schema.names).to_pylist(), key=lambda row: row["id"])


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("given", [list, pa.Table.from_pylist])
def test_columns_fields_and_null_types_grow_in_the_same_commit(
    open_store, store_uri, format, given
):
    store = open_store(auto_maintain=False)
    first = {"id": 1, "n": None, "boxes": [], "doc": {"a": 1, "z": None}, "empty": {}}
    table = store.create_table("t", [first], key="id", format=format)
    store.flush()
    table.insert({**first, "id": 2, "boxes": [None]})
    new = {
        "id": 3,
        "n": 5,
        "boxes": [{"w": 1}],
        "doc": {"b": "x", "z": [1.5], "a": 2},
        "empty": {"k": True},
        "more": "text",
    }
    with pytest.raises(ramet.InvalidError):
        table.insert(given([new]))
    before = store.version
    assert table.insert(given([new]), evolve=True).version == before + 1
    old = {**first, "doc": {"a": 1, "z": None, "b": None}, "empty": {"k": None}, "more": None}
    wanted = [old, {**old, "id": 2, "boxes": [None]}, new]
    for upkeep in (store.verify, store.flush, store.compact, store.verify):
        upkeep()
        fresh = open_store()["t"]
        assert rows_of(fresh) == wanted
        assert [fresh.get(i) for i in (1, 2, 3)] == wanted
        assert fresh.count("doc.b IS NULL AND n IS NULL") == 2
        assert fresh.count("n = 5 OR n < 3") == 1
        assert fresh.diff(before).to_pylist() == [{**new, "_change": "insert"}]
        if "://" not in store_uri:
            check(Path(store_uri))
    store.restore(before)
    assert open_store()["t"].get(1) == first


@disk_only
def test_a_write_that_fails_grows_nothing(open_store):
    table = open_store().create_table("t", [{"id": 1, "n": 1, "doc": {"a": 1}}], key="id")
    schema = table.schema
    for rows, error, message in [
        ([{"id": 1, "new": 1}], ramet.ExistsError, "duplicate"),
        ([{"id": 2, "new": 1, "n": 0.5}], ramet.InvalidError, "0.5"),
        ([{"id": 2, "new": 1}, {"id": 3, "new": "a"}], ramet.InvalidError, 'row 1.*"new".*both'),
        ([{"id": 2, "doc.a": 1}], ramet.InvalidError, "is a field"),
        ([{"id": 2.5}], ramet.InvalidError, "2.5"),
    ]:
        with pytest.raises(error, match=message):
            table.insert(rows, evolve=True)
        assert open_store()["t"].schema == schema


@disk_only
def test_values_widen_only_what_they_do_not_fit(open_store, tmp_path):
    vector, cents = pa.list_(pa.float32(), 2), pa.decimal128(5, 2)
    narrow = {"id": pa.int8(), "a": pa.int32(), "b": pa.int32(), "v": vector, "d": cents}
    table = open_store().create_table("t", pa.schema(narrow), key="id")
    table.create_index("b")
    table.insert({"id": 1, "a": 1, "b": 2, "v": [0.1, 0.2], "d": "1.5"}, evolve=True)
    table.store.flush()
    assert types(table) == narrow
    (tmp_path / "photo").write_bytes(b"pixels")
    news = {
        "day": datetime.date(2024, 1, 1),
        "at": datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC),
        "span": datetime.timedelta(1),
        "price": decimal.Decimal("12.50"),
        "pairs": [(1, "a")],
    }
    wide = {"id": 300, "a": 2**40, "b": 0.5, "d": decimal.Decimal("0.125"), "x": 1}
    sources = {"pairs": {1: "a"}, "emb": np.ones(3, np.float32), "photo": tmp_path / "photo"}
    table.upsert([wide | news | sources, {"id": 1, "x": 2.5}], evolve=True)
    table = open_store()["t"]
    assert types(table) == {
        "id": pa.int64(),
        "a": pa.int64(),
        "b": pa.float64(),
        "v": vector,
        "d": pa.decimal128(6, 3),
        "x": pa.float64(),
        "day": pa.date32(),
        "at": pa.timestamp("us", "UTC"),
        "span": pa.duration("us"),
        "price": pa.decimal128(4, 2),
        "pairs": pa.map_(pa.int64(), pa.string()),
        "emb": pa.list_(pa.float32(), 3),
        "photo": pa.large_binary(),
    }
    assert table.scan([*wide, *news], "id = 300").to_pylist() == [wide | news]
    assert table.scan(["a", "x"], "b = 2").to_pylist() == [{"a": 1, "x": 2.5}]
    assert (table.info()["blobs"], table.get_blob(300, "photo")) == (["photo"], b"pixels")


@disk_only
def test_a_null_column_takes_an_extension_type(open_store):
    store = open_store()
    table = store.create_table("t", [{"id": 1, "u": None, "w": None}], key="id")
    side, value = store.fork("side"), uuid.uuid4()
    side["t"].insert(pa.table({"id": [2], "u": pa.array([value.bytes], pa.uuid())}), evolve=True)
    side["t"].widen_column("w", pa.uuid())
    table.insert({"id": 3})
    assert table.diff("side").schema.field("u").type == pa.uuid()
    store.merge("side")
    assert types(open_store()["t"]) == {"id": pa.int64(), "u": pa.uuid(), "w": pa.uuid()}
    assert table.get(2)["u"] == value


@pytest.mark.parametrize("flushed", [False, True])
def test_branches_that_add_different_fields_merge(open_store, flushed):
    store = open_store(auto_maintain=False)
    store.create_table("t", [{"id": i, "doc": {"x": i}} for i in range(4)], key="id")
    side, clash = store.fork("side"), store.fork("clash")
    store["t"].upsert({"id": 1, "doc": {"x": 1, "y": "ours"}}, evolve=True)
    side["t"].upsert([{"id": 2, "doc": {"z": [2]}}, {"id": 3, "doc": {"x": 3}}], evolve=True)
    clash["t"].upsert({"id": 0, "doc": {"y": 7}}, evolve=True)
    for branch in (store, side, clash) if flushed else ():
        branch.flush()
    blank = {"x": None, "y": None, "z": None}
    changed = store["t"].diff("side").sort_by("id")["doc"].to_pylist()
    assert changed == [blank | {"x": 1, "y": "ours"}, blank | {"x": 2}]
    store.merge("side")
    side.merge("main")
    docs = [{"x": 0}, {"x": 1, "y": "ours"}, {"z": [2]}, {"x": 3}]
    for branch in ("main", "side"):
        merged = open_store(branch=branch)
        merged.compact()
        assert [row["doc"] for row in rows_of(merged["t"])] == [blank | doc for doc in docs]
    with pytest.raises(ramet.ConflictError) as caught:
        store.merge("clash")
    assert [conflict["kind"] for conflict in caught.value.conflicts] == ["type"]
    store.verify()


def test_writers_that_grow_the_table_at_once_lose_nothing(open_store):
    open_store().create_table("t", [{"id": -1, "doc": {}}], key="id")

    def write(i):
        row = {"id": i, f"c{i // 4}": i, "doc": {f"f{i % 3}": i}}
        open_store()["t"].insert(pa.Table.from_pylist([row]) if i % 2 else row, evolve=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(12)))
    table = open_store()["t"]
    assert sorted(table.schema.names) == ["c0", "c1", "c2", "doc", "id"]
    for i in range(12):
        assert set(table.get(i, [f"c{i // 4}", f"doc.f{i % 3}"]).values()) == {i}


@disk_only
def test_a_long_write_meets_another_that_grew_the_table(open_store):
    table = open_store().create_table("t", [{"id": -1, "doc": {"x": 0}}], key="id")

    def chunks(start, own, other):
        ids = range(start, start + 5000)
        yield pa.table({"id": ids, "doc": [{"y": 1}] * 5000, own: ids})
        yield pa.table({"id": [start + 5000]})
        open_store()["t"].upsert({"id": -1, "doc": {"z": 2}, other: 3}, evolve=True)

    table.insert(chunks(0, "a", "b"), evolve=True)
    doc = {"x": None, "y": 1, "z": None}
    assert open_store()["t"].get(7) == {"id": 7, "doc": doc, "a": 7, "b": None}
    with pytest.raises(ramet.ConflictError, match='column "c"'):
        table.insert(chunks(9000, "c", "c"), evolve=True)
    assert len(table) == 5002


@disk_only
def test_a_transaction_grows_and_rolls_back(open_store):
    store = open_store()
    store.create_table("t", [{"id": 1}], key="id")
    for keep in (False, True):
        with store.transaction() as tx:
            tx["t"].insert({"id": 2, "doc": {"a": 1}}, evolve=True)
            tx["t"].insert({"id": 3, "doc": {"b": 2}}, evolve=True)
            if not keep:
                tx.rollback()
        assert ("doc" in open_store()["t"].schema.names) == keep
    assert [row["doc"] for row in rows_of(open_store()["t"])][1:] == [
        {"a": 1, "b": None},
        {"a": None, "b": 2},
    ]


def test_chunks_that_drift_are_taken_as_each_fits(open_store):
    text = "id,n,s\n1,10,a\n2,20,b\n3,,\n4,40,\n5,50,e\n"
    wanted = [
        {"id": i, "n": None if i == 3 else 10 * i, "s": " ab  e"[i].strip() or None}
        for i in range(1, 6)
    ]
    store = open_store()
    made = store.create_table("made", pd.read_csv(io.StringIO(text), chunksize=2), key="id")
    table = store.create_table("t", made.schema, key="id")
    table.insert(pd.read_csv(io.StringIO(text), chunksize=2))
    staged = store.create_table("staged", made.schema, key="id")
    staged.commit_staged([staged.stage(pd.read_csv(io.StringIO(text), chunksize=2))])
    assert [rows_of(open_store()[name]) for name in ("made", "t", "staged")] == [wanted] * 3

    commit = table.upsert(
        [
            pa.record_batch({"id": [1], "n": [11]}),
            pa.record_batch({"n": [22], "id": [2]}),
            pa.record_batch({"s": ["d"], "id": [4]}),
        ]
    )
    wanted[0]["n"], wanted[1]["n"], wanted[3]["s"] = 11, 22, "d"
    assert (commit.rows, rows_of(open_store()["t"])) == (3, wanted)
    with pytest.raises(ramet.InvalidError, match=r'column "n", row 1.*0\.5'):
        table.insert([pa.table({"id": [8], "n": [1]}), pa.table({"id": [9], "n": [0.5]})])
    with pytest.raises(ramet.ExistsError):
        table.insert([pa.table({"id": [8], "n": [1]}), pa.table({"id": [8], "s": ["a"]})])
    assert len(table) == 5


@disk_only
def test_each_chunk_grows_the_table(open_store):
    table = open_store().create_table("t", pa.schema({"id": pa.int64()}), key="id")
    chunks = (
        pa.table({"id": [i], f"c{i % 12}": pa.array([i], pa.int8() if i < 12 else pa.int32())})
        for i in range(24)
    )
    table.insert(chunks, evolve=True)
    table = open_store()["t"]
    assert table.schema.types[1:] == [pa.int32()] * 12
    assert [table.get(i)[f"c{i % 12}"] for i in range(24)] == list(range(24))


@disk_only
def test_arrays_go_into_tensor_columns_by_every_path(open_store):
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3])
    store, array = open_store(), np.arange(6.0).reshape(2, 3)
    table = store.create_table("t", pa.schema({"id": pa.int64(), "m": kind}), key="id")
    table.insert([{"id": 0, "m": array}, {"id": 1, "m": np.asfortranarray(array)}, {"id": 2}])
    table.insert({"id": 3, "m": array.tolist()})
    table.insert(pd.DataFrame({"id": [4, 5], "m": [array, array]}))
    table.insert(pa.table({"id": [6], "m": [array.tolist()]}))
    table.commit_staged([table.stage([{"id": 7, "m": array}])])
    table.update({"m": array}, keys=[2])
    table.fill_column("twice", lambda batch: np.stack([2 * array] * len(batch)), ["id"])
    got = open_store()["t"].scan().to_arrow().combine_chunks()
    assert (got["m"].chunk(0).to_numpy_ndarray() == [array] * 8).all()
    assert (got["twice"].chunk(0).to_numpy_ndarray() == [2 * array] * 8).all()
    for wrong in ({"id": 9, "m": array.T}, pd.DataFrame({"id": [9], "m": [array.T]})):
        with pytest.raises(ramet.InvalidError, match=r"tensors? of .*\[2,3\]"):
            table.insert(wrong)
    assert store.create_table("new", [{"m": array.astype("f4")}]).schema.types == [kind]


@disk_only
@pytest.mark.parametrize("column", [list, np.array, pd.Series])
def test_a_dict_of_columns_gets_a_message_that_says_what_to_pass(open_store, column):
    table = open_store().create_table("t", [{"id": 1, "v": [1, 2]}], key="id")
    for write in (table.insert, table.upsert):
        with pytest.raises(ramet.InvalidError, match=r"pass pyarrow\.table\(data\)"):
            write({"id": column([5, 6]), "v": [[1], [2]]})
    with pytest.raises(ramet.InvalidError, match="lacks the key"):
        table.insert({"v": column([5, 6])})
