"""Paths to the fields of structs, wherever a column can be named."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from test_format_reader import check

import ramet

BOX = pa.struct([("label", pa.string()), ("w", pa.int32())])
DOC = pa.struct([("body", pa.string()), ("meta", pa.struct([("n", pa.int16())]))])
SCHEMA = pa.schema([("id", pa.int64()), ("doc", DOC), ("boxes", pa.list_(BOX))])
PATHS = ["doc.body", "doc.meta", "doc.meta.n", "boxes.label"]


def row(i):
    meta = None if i % 5 == 0 else {"n": None if i % 7 == 0 else i % 100}
    boxes = [None if j == 2 else {"label": f"l{i + j}", "w": j} for j in range(i % 4)]
    return {
        "id": i,
        "doc": None if i % 3 == 0 else {"body": f"word{i} text", "meta": meta},
        "boxes": None if i % 11 == 0 else boxes,
    }


def at(value, path):
    if not path or value is None:
        return value
    if isinstance(value, list):
        return [at(item, path) for item in value]
    return at(value[path[0]], path[1:])


def project(rows, paths=PATHS):
    return [{path: at(row, path.split(".")) for path in paths} for row in rows]


@pytest.fixture(params=["parquet", "arrow"])
def table(request, open_store):
    """300 rows in a segment, and 20 in the log."""
    store = open_store(auto_maintain=False)
    table = store.create_table("t", SCHEMA, key="id", format=request.param)
    table.insert([row(i) for i in range(300)])
    store.flush()
    table.insert([row(i) for i in range(300, 320)])
    return table


def test_every_read_projects_fields(table, open_store):
    table.store.tag("before")
    table.upsert({"id": 1, "doc": {"body": "new"}})
    table = open_store().at("before")["t"]
    rows = [row(i) for i in range(320)]
    assert table.scan(PATHS).to_pylist() == project(rows)
    assert table.scan(PATHS, "id % 9 = 1").to_pylist() == project(rows[1::9])
    assert [table.get(i, PATHS) for i in range(320)] == project(rows)
    assert table.take([310, 3, 4], PATHS).to_pylist() == project([rows[310], rows[3], rows[4]])
    absent = table.get_many([999, 4], PATHS, missing="null")
    assert absent.to_pylist() == project([None, rows[4]])
    assert absent.schema.types[2:] == [pa.int16(), pa.list_(pa.string())]

    head = open_store()["t"]
    changed = head.diff("before", ["doc.body"]).to_pylist()
    assert changed == [{"id": 1, "doc.body": "new", "_change": "update"}]
    assert head.history(1, ["doc.body"])["doc.body"].to_pylist() == ["word1 text", "new"]


@pytest.mark.disk_only
def test_a_null_struct_hides_what_lies_under_it(open_store):
    fields = [pa.field("s", pa.string(), nullable=False)]
    docs = pa.StructArray.from_arrays(
        [["a", "hidden"]], fields=fields, mask=pa.array([False, True])
    )
    table = open_store().create_table("t", pa.table({"doc": docs}))
    got = table.scan(["doc.s"]).to_arrow()
    assert got.to_pydict() == {"doc.s": ["a", None]}
    assert got.schema.field(0).nullable


@pytest.mark.disk_only
def test_a_whole_name_wins_and_defaults_have_fields(open_store):
    rows = [{"id": 1, "a": {"b": 1, "c.d": 2, "c": {"d": 3, "e": 4}}, "a.b": 5}]
    table = open_store().create_table("t", rows, key="id")
    assert table.get(1, ["a.b", "a.c.d", "a.c.e"]) == {"a.b": 5, "a.c.d": 2, "a.c.e": 4}
    table.add_column("doc", DOC, {"body": "none yet"})
    table.rename_column("doc", "page")
    assert table.scan(["page.body", "page.meta.n"]).to_pylist() == [
        {"page.body": "none yet", "page.meta.n": None}
    ]
    with pytest.raises(ramet.NotFoundError, match='no field "bodi" in "page"; did you mean "body"'):
        table.scan(["page.bodi"])
    with pytest.raises(ramet.InvalidError, match="is a field"):
        table.drop_column("page.body")
    with pytest.raises(ramet.InvalidError, match='"page.meta" of type .* cannot have a btree'):
        table.create_index("page.meta")


def test_indexes_of_fields_last_through_upkeep(table, open_store):
    for path, kind in [("doc.body", "text"), ("doc.meta.n", "btree"), ("boxes.label", "btree")]:
        table.create_index(path, kind)
    with pytest.raises(ramet.ExistsError, match=r"doc\.body"):
        table.create_index("doc.body", "text")
    side = table.store.fork("side")
    side["t"].insert({"id": 500, "doc": {"first": 1, "body": "word4 word4"}}, evolve=True)
    table.delete(keys=[7])
    table.store.merge("side")
    table.rename_column("doc", "page")
    for upkeep in (table.store.flush, table.store.compact, table.store.verify):
        upkeep()
        fresh = open_store()["t"]
        found = fresh.search(text="word4 word7 word3", columns=["id", "page.first"])
        assert found.select([0, 1]).to_pydict() == {"id": [500, 4], "page.first": [1, None]}
    table.drop_index("boxes.label")
    assert open_store()["t"].info()["indexes"] == [
        {"column": "page.meta.n", "kind": "btree"},
        {"column": "page.body", "kind": "text"},
    ]


def test_verify_reads_the_sidecars_of_fields(tmp_path):
    with ramet.open(tmp_path) as store:
        store.create_table("t", pa.Table.from_pylist([row(i) for i in range(99)], SCHEMA), key="id")
        store["t"].create_index("doc.body")
        store.flush()
    check(tmp_path)
    (sidecar,) = tmp_path.glob("index/*.index")
    data = bytearray(sidecar.read_bytes())
    data[10] ^= 1
    sidecar.write_bytes(data)
    with ramet.open(tmp_path) as store, pytest.raises(ramet.CorruptError):
        store.verify()


@pytest.mark.disk_only
def test_vectors_and_fills_take_fields(open_store):
    kind = pa.struct([("v", pa.list_(pa.float32(), 2)), ("s", pa.string())])
    table = open_store().create_table("t", pa.schema([("id", pa.int8()), ("e", kind)]), key="id")
    table.insert([{"id": i, "e": {"v": np.array([i, 0]), "s": "x" * i}} for i in range(5)])
    table.insert({"id": 9})
    assert table.search([3.2, 0], vector_column="e.v", k=2)["id"].to_pylist() == [3, 4]
    table.fill_column("n", lambda batch: pc.utf8_length(batch["e.s"]), ["e.s"])
    assert table.scan(["n"]).to_arrow()["n"].to_pylist() == [0, 1, 2, 3, 4, None]
