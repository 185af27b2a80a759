"""Values and states arrive as they were given, or are refused, on the rarer ways in and out."""

import datetime as dt
import io
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ramet

MISFITS = [
    (pa.int64(), 1.5),
    (pa.int64(), np.float32(2.5)),
    (pa.float32(), 1e300),
    (pa.struct({"a": pa.int64()}), {"a": 1, "b": 2}),
    (pa.list_(pa.string()), "abc"),
    (pa.list_(pa.int8()), [0.5]),
    (pa.timestamp("s"), dt.datetime(2020, 1, 1, microsecond=5)),
    (pa.date32(), dt.datetime(2020, 1, 1, 5)),
    (pa.date32(), 1.5),
]
WAYS = {
    "fill": lambda table, value: table.fill_column("x", lambda batch: [value], ["id"]),
    "derive": lambda table, value: table.derive("x", lambda batch: [value], ["id"]),
    "stage": lambda table, value: table.commit_staged(
        [table.stage({"id": 1, "x": value})], "upsert"
    ),
}


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ramet.open("store", sync=False) as store:
        yield store


def fresh(name="t"):
    return ramet.open("store")[name]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("kind", "value"), MISFITS, ids=str)
def test_a_value_that_would_change_is_refused(db, way, kind, value):
    table = db.create_table("t", [{"id": 1}], key="id")
    table.add_column("x", kind)
    with pytest.raises(ramet.InvalidError, match="x"):
        WAYS[way](table, value)
    assert fresh().get(1) == {"id": 1, "x": None}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        (pa.timestamp("s"), 60, dt.datetime(1970, 1, 1, 0, 1)),
        (pa.duration("s"), np.timedelta64(2, "m"), dt.timedelta(minutes=2)),
        (pa.list_(pa.date32()), (np.int32(1), 2.0), [dt.date(1970, 1, 2), dt.date(1970, 1, 3)]),
        (pa.float32(), True, 1.0),
        (pa.list_(pa.uint8()), b"ab", [97, 98]),
        (pa.list_(pa.float32(), 2), np.array([[1, 2]], "float32"), [1, 2]),
        (pa.struct({"a": pa.time32("s")}), (1,), {"a": dt.time(0, 0, 1)}),
        (pa.struct({"a": pa.int8(), "b": pa.int8()}), [("a", 1)], {"a": 1, "b": None}),
    ],
    ids=str,
)
def test_what_pyarrow_takes_without_loss_is_taken(db, way, kind, value, stored):
    table = db.create_table("t", [{"id": 1}], key="id")
    table.add_column("x", kind)
    WAYS[way](table, value)
    assert fresh().get(1)["x"] == stored


def test_a_function_may_give_a_generator(db):
    table = db.create_table("t", [{"id": 1}, {"id": 2}], key="id")
    table.fill_column("x", lambda batch: (2 * key for key in batch[0].to_pylist()), ["id"])
    assert fresh().scan(["x"]).to_arrow()["x"].to_pylist() == [2, 4]


def test_a_staged_row_has_names(db):
    with pytest.raises(ramet.InvalidError, match="row 1"):
        db.create_table("t", [{"a": 1}]).stage([{"a": 2}, (3,)])


def test_later_results_are_not_cut_to_the_type_of_the_first(db):
    table = db.create_table("t", [{"id": 0}, {"id": 1}], key="id")
    with pytest.raises(ramet.InvalidError, match=r"0\.5"):
        table.derive("x", lambda b: [0.5 if b[0][0].as_py() else 0], ["id"], batch_size=1)
    assert fresh().scan(["x"]).to_arrow()["x"].to_pylist() == [0, None]


@pytest.mark.parametrize(("old", "new"), [(1, 1.5), ({"a": 1}, {"a": 1, "b": 2}), (["a"], "abc")])
def test_a_new_version_takes_the_type_that_its_results_need(db, old, new):
    table = db.create_table("t", [{"id": 1}], key="id")
    table.derive("x", lambda batch: [old], ["id"], "1")
    table.derive("x", lambda batch: [new], ["id"], "2")
    assert fresh().get(1)["x"] == new


def test_staged_rows_leave_alone_what_they_leave_out(db):
    table = db.create_table("t", [{"id": i, "a": 0, "b": 0} for i in range(2)], key="id")
    table.add_column("c", "int64", 9)
    table.commit_staged([table.stage([{"id": 0, "a": 1}, {"id": 1, "b": 1}])], "upsert")
    table.commit_staged([table.stage([{"id": 2, "c": 1}, {"id": 3}])])
    assert fresh().scan().to_arrow().to_pydict() == {
        "id": [0, 1, 2, 3],
        "a": [1, 0, None, None],
        "b": [0, 1, None, None],
        "c": [9, 9, 1, 9],
    }


def test_staged_rows_that_keep_changing_make_few_files_and_no_upsert(db):
    table = db.create_table("t", pa.schema(dict.fromkeys(["id", "a", "b"], pa.int64())), key="id")
    ticket = table.stage([{"id": i, "ab"[i % 2]: i} for i in range(1000)])
    assert sum(len(files) for _, _, files in os.walk("store")) < 40
    with pytest.raises(ramet.InvalidError, match="differ in their columns"):
        table.commit_staged([ticket], "upsert")
    table.commit_staged([ticket])
    assert fresh().get(999) == {"id": 999, "a": None, "b": 999}


def test_a_file_inside_a_value_is_read_by_one_attempt_only(open_store):
    schema = pa.schema({"id": pa.int64(), "frames": pa.list_(pa.binary())})
    table = open_store().create_table("t", schema, key="id", blobs="frames")

    class Raced(io.BytesIO):
        def read(self, size):
            if self.tell() == 0:
                open_store()["t"].add_column("n", "int64")
            return super().read(size)

    with pytest.raises(ramet.ConflictError):
        table.insert({"id": 1, "frames": [Raced(b"content")], "n": 1}, evolve=True)
    assert len(open_store()["t"]) == 0


def test_a_tensor_of_another_shape_is_refused_at_any_depth(db):
    def rows(*shape):
        tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((1, *shape)))
        inner = pa.ListArray.from_arrays([0, 1], tensors)
        return pa.table({"s": pa.StructArray.from_arrays([inner], ["t"])})

    table = db.create_table("t", rows(2, 3))
    with pytest.raises(ramet.InvalidError, match="expected tensors"):
        table.insert(rows(3, 2))


@pytest.mark.parametrize("way", ["fill_column", "derive"])
def test_restoring_a_branch_takes_the_cells_that_it_computed(db, way):
    db.create_table("t", pa.table({"id": range(5000), "x": pa.nulls(5000, pa.int8())}), key="id")
    db["t"].derive("x", lambda batch: [None] * len(batch), ["id"])
    for value, store in enumerate([db, db.fork("other")]):
        getattr(store["t"], way)("x", lambda batch, value=value: [value] * len(batch), ["id"])
    db.restore("other")
    assert fresh().count("x = 1") == 5000


@pytest.mark.parametrize("form", ["parquet", "jsonl"])
def test_splits_that_share_a_word_stay_apart(db, form):
    splits = ["my_test", "train", "validation_matched", "validation_mismatched"]
    rows = [{"id": i, "split": split} for i, split in enumerate(splits)]
    db.create_table("t", rows, key="id").export("out/", form)
    assert ramet.read("out", form).read_all().to_pylist() == rows


@pytest.mark.parametrize(
    ("columns", "files"),
    [
        (None, {"a.doc.text.bin": b"hello", "a.doc.image.bin": b"raw"}),
        (["doc.text"], {"a": b"hello"}),
        (["doc.image"], {"a": b"raw"}),
    ],
)
def test_a_folder_gets_every_payload_of_a_struct(db, tmp_path, columns, files):
    row = {"id": "a", "doc": {"text": "hello", "image": b"raw", "title": "no blob"}}
    table = db.create_table("t", [row], key="id", blobs=["doc.text", "doc.image"])
    table.export("out", "folder", columns)
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == files


@pytest.mark.filterwarnings("error")
def test_shards_that_number_their_classes_otherwise_get_a_note(db):
    for name, classes in {"a": ["cat", "dog"], "b": ["cat"], "c": ["dog", "cat"]}.items():
        features = {"label": {"_type": "ClassLabel", "names": classes}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.table({"label": [0]}, metadata=metadata), f"{name}.parquet")
    table = db.create_table("t", ramet.read("[ab].parquet"))
    with pytest.warns(UserWarning, match='c.parquet: column "label" numbers its classes'):
        table.insert(ramet.read("c.parquet"))
    with pytest.warns(UserWarning, match='c.parquet: column "label" numbers its classes'):
        ramet.read("*.parquet").read_all()
