"""A small use of each thing that this build stores and the released one did not.

The released build imports this file too.
"""

from datetime import timedelta

import pyarrow as pa

FEATURES = {}
"""By name: a function of a new store, and the released build's refusal, if it must refuse."""


def feature(refusal=None):
    return lambda use: FEATURES.setdefault(use.__name__, (use, refusal))


def contents(store):
    """Every row of every table, at each branch and tag."""
    refs = [entry["name"] for entry in store.branches() + store.tags()]
    tables = {(ref, name): store.at(ref)[name] for ref in refs for name in store.at(ref).tables()}
    return {place: table.scan(table.schema.names).to_pylist() for place, table in tables.items()}


@feature("capability 4")
def spanning_key_index(store):
    table = store.create_table("t", pa.schema([("id", pa.int64())]), key="id")
    table.commit_staged([table.stage(pa.table({"id": [99 - n, n]})) for n in range(32)])


@feature()
def field_ids(store):
    own = pa.field("own", pa.int8(), metadata={"PARQUET:field_id": "7"})
    schema = pa.schema([("nested", pa.struct([("a", pa.list_(pa.string()))])), own])
    store.create_table("t", pa.table([[{"a": ["x", None]}], [1]], schema=schema))
    store.flush()


@feature("capabilit")
def grown_structs(store):
    table = store.create_table("t", [{"id": 1, "doc": {"title": "a"}}], key="id")
    store.flush()
    table.insert({"id": 2, "doc": {"pages": 3}}, evolve=True)


@feature()
def evolved_columns_and_null_types(store):
    table = store.create_table("t", [{"id": 1, "n": None, "boxes": []}], key="id")
    store.flush()
    table.insert({"id": 2, "n": 5, "boxes": [{"w": 1}], "new": "x"}, evolve=True)


@feature("capabilit")
def indexes_of_fields(store):
    store.create_table("t", [{"id": 1, "doc": {"title": "a"}}], key="id").create_index("doc.title")


@feature("capabilit")
def blob_leaves(store):
    rows = [{"image": {"bytes": b"x" * 5000, "path": "a"}, "frames": [b"y" * 5000, None]}]
    store.create_table("t", rows, blobs=["image.bytes", "frames"])


@feature("capabilit")
def derived_columns_and_ranged_files(store):
    table = store.create_table("t", pa.table({"id": range(12_000)}), key="id")
    table.derive("copy", lambda rows: rows["id"], ["id"], where="id < 100")


@feature()
def writes_by_column(store):
    rows = pa.table({"id": range(5000), "n": [0] * 5000, "pad": [bytes(500)] * 5000})
    table = store.create_table("t", rows, key="id", format="arrow")
    table.update({"n": 1}, where="id % 2 = 0")
    assert len(table.info()["files"]) == 2 and table.info()["deleted_rows"] == 5000


@feature("capabilit")
def text_index_with_a_language(store):
    table = store.create_table("t", [{"body": "running dogs"}])
    store.flush()
    table.create_index("body", kind="text", language="english")


@feature("capabilit")
def text_index_of_lists(store):
    table = store.create_table("t", [{"tags": ["red fox", "hen"]}])
    store.flush()
    table.create_index("tags", kind="text")


@feature("capabilit")
def vector_index(store):
    vectors = pa.array([[n % 37, n % 41, n] for n in range(1500)], pa.list_(pa.float32(), 3))
    table = store.create_table("t", pa.table({"v": vectors}))
    store.flush()
    table.create_index("v", kind="vector")


@feature("format version 2")
def retention(store):
    store.create_table("t", [{"id": 0}], key="id")
    store.set_retention(timedelta(days=1))


@feature("format version 2")
def trails(store):
    table = store.create_table("t", [{"id": 0}], key="id")
    for key in range(1, 20):
        table.insert({"id": key})
        store.tag(f"v{key}")
    store.cleanup(timedelta(0))


@feature("format version 2")
def forgotten_branches(store):
    store.create_table("t", [{"id": 0}], key="id")
    for _ in range(40):
        store.fork("trial")
        store.delete_branch("trial")
    store.cleanup(timedelta(0))


@feature("format version 3")
def remote(store):
    store.add_remote("origin", store.uri + "-hub")


@feature("format version 4")
def erasure(store):
    store.create_table("t", [{"id": 0}, {"id": 1}], key="id")
    store.erase("t", keys=[0])


@feature()
def iceberg_publication(store):
    table = store.create_table("t", [{"id": 0}, {"id": 1}], key="id")
    table.to_iceberg()
    table.delete(keys=[0])
    table.to_iceberg()
