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
    with pytest.raises(ramet.InvalidError, match=r'"page.meta" of type .* cannot have a btree'):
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


@pytest.mark.parametrize(
    ("path", "where", "passes"),
    [
        ("doc.meta.n", "doc.meta.n = 1", lambda n: n == 1),
        ("doc.body", "\"doc.body\" = 'word1 text'", lambda body: body == "word1 text"),
        ("boxes.label", "array_has_any(boxes.label, ['l9'])", lambda got: "l9" in (got or [])),
    ],
)
def test_a_filter_uses_the_index_of_a_field(table, open_store, path, where, passes):
    table.create_index(path)
    wanted = [i for i in range(320) if passes(at(row(i), path.split(".")))]
    ramet.set_cache_size(0)
    before = ramet.io_stats()["index_reads"]
    assert open_store()["t"].scan(["id"], where).to_arrow()["id"].to_pylist() == wanted != []
    assert ramet.io_stats()["index_reads"] > before


def test_an_update_sets_fields_and_keeps_the_others(table, open_store):
    table.update({"doc.meta.n": 7}, set={"doc.body": "upper(doc.body)"}, where="id % 2 = 0")
    table.update(set={"doc.body": "doc.body || '!'"}, where="id % 2 = 1")

    def wanted(i):
        doc = row(i)["doc"]
        if i % 2:
            return doc and {**doc, "body": doc["body"] + "!"}
        return {"body": doc and doc["body"].upper(), "meta": {"n": 7}}

    rows = open_store()["t"].scan().to_arrow().sort_by("id").to_pylist()
    assert rows == [{**row(i), "doc": wanted(i)} for i in range(320)]


@pytest.mark.disk_only
def test_updates_of_fields_that_make_no_sense_change_nothing(open_store):
    strict = pa.struct([pa.field("a", pa.int8(), nullable=False), ("b", pa.int8())])
    schema = pa.schema([("id", pa.int8()), ("s", strict), ("boxes", pa.list_(BOX))])
    table = open_store().create_table("t", schema, key="id")
    version = table.insert([{"id": 1, "s": {"a": 1}}, {"id": 2}]).version
    for values, key, message in [
        ({"s.b": 1}, 2, r'key 2: field "a": got null'),
        ({"s.a": None}, 1, "got null"),
        ({"s.b": 300}, 1, "300"),
        ({"s": None, "s.b": 1}, 1, r'"s\.b" is given twice'),
        ({"boxes.w": [1]}, 1, "lies in a list"),
        ({"s.c": 1}, 1, 'no field "c"'),
    ]:
        with pytest.raises(ramet.InvalidError, match=message):
            table.update(values, keys=[key])
    assert open_store().version == version


def test_the_other_fields_of_a_blob_column_cost_no_payload(open_store):
    rows = [
        {
            "id": i,
            "image": {"bytes": bytes([i]) * 9000, "path": f"{i}"},
            "frames": [b"f" * 9000] * i,
        }
        for i in range(4)
    ]
    table = open_store().create_table("t", rows, key="id", blobs=["image.bytes", "frames"])
    table.store.flush()
    before = ramet.io_stats()
    where = "image.path > '0' AND image.bytes IS NOT NULL AND length(frames) < 3"
    assert table.update(set={"image.path": "image.path || length(frames)"}, where=where).rows == 2
    assert all(ramet.io_stats()[n] == before[n] for n in ("blob_read_bytes", "blob_write_bytes"))
    table.update({"image.bytes": b"n" * 9000}, keys=[0])
    table.update(set={"frames": "frames || [image.bytes]"}, where="image.bytes < x'02'")
    rows[0]["image"]["bytes"], rows[1]["image"]["path"], rows[2]["image"]["path"] = (
        b"n" * 9000,
        "11",
        "22",
    )
    rows[1]["frames"].append(rows[1]["image"]["bytes"])
    table.update(set={"image.bytes": "image.bytes || x'00'"}, keys=[3])
    rows[3]["image"]["bytes"] += b"\0"
    got = open_store()["t"].scan(["id", "image", "frames"]).to_arrow().sort_by("id")
    assert got.to_pylist() == rows
    table.store.verify()
