"""Blobs inside structs, lists and maps."""

import io
import random
from datetime import timedelta

import pandas as pd
import pyarrow as pa
import pytest
from format_reader import DESCRIPTOR, Reader

import ramet

NOW = timedelta(0)
SMALL = ramet.Blob(inline_bytes=8, packed_bytes=1000)
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
REQUIRED = pa.field("body", pa.large_string(), nullable=False)
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "image": IMAGE,
        "frames": pa.list_(pa.binary()),
        "pages": pa.large_list(pa.struct({"scans": pa.list_(IMAGE), "doc": pa.struct([REQUIRED])})),
        "pair": pa.list_(pa.struct({"bytes": pa.binary_view(), "n": pa.int8()}), 2),
        "files": pa.map_(pa.string(), pa.binary()),
    }
)
PATHS = ["image.bytes", "frames", "pages.scans.bytes", "pages.doc.body", "pair.bytes", "files"]
BLOBS = dict.fromkeys(PATHS, SMALL)
FORMATS = pytest.mark.parametrize("format", ["parquet", "arrow"])


def value(rng, kind, nullable=True):
    """Has nulls and empties at every level, and payloads of every placement."""
    if nullable and rng.random() < 0.2:
        return None
    if pa.types.is_struct(kind):
        return {field.name: value(rng, field.type, field.nullable) for field in kind}
    if pa.types.is_map(kind):
        return [(f"k{i}", value(rng, kind.item_type)) for i in range(rng.randrange(3))]
    if kind.num_fields:
        count = getattr(kind, "list_size", rng.randrange(4))
        return [value(rng, kind.value_type) for _ in range(count)]
    if pa.types.is_integer(kind):
        return rng.randrange(100)
    text = f"{rng.getrandbits(32):08x}" * rng.choices([0, 1, 5, 40, 200], [5, 5, 20, 20, 1])[0]
    return text if "string" in str(kind) else text.encode()


def rows(keys, seed=0):
    rng = random.Random(seed)
    return [{f.name: value(rng, f.type) for f in SCHEMA} | {"id": key} for key in keys]


def read(store):
    return store["t"].scan(SCHEMA.names).to_pylist()


def create(store, data=(), format="parquet"):
    table = store.create_table("t", SCHEMA, key="id", blobs=BLOBS, format=format)
    if data:
        table.insert(data)
    return table


@FORMATS
@pytest.mark.parametrize("as_arrow", [False, True])
def test_every_read_gives_what_was_written(open_store, format, as_arrow):
    wanted = rows(range(60))
    store = open_store(auto_maintain=False)
    table = create(store, format=format)
    for part in (wanted[:40], wanted[40:]):
        store.flush()
        table.insert(pa.Table.from_pylist(part, SCHEMA) if as_arrow else part)
    table = open_store()["t"]
    assert (table.schema, table.info()["blobs"]) == (SCHEMA, PATHS)
    assert table.scan().schema.names == ["id"]
    found = table.scan(SCHEMA.names).to_arrow()
    found.validate(full=True)
    assert (found.schema, found.to_pylist()) == (SCHEMA, wanted)
    assert table.take([50, 3], SCHEMA.names).to_pylist() == [wanted[50], wanted[3]]
    names = ["image", "frames", "pages", "pair"]
    assert [table.get(row["id"], names) for row in wanted] == [
        {n: row[n] for n in names} for row in wanted
    ]
    images = [row["image"] and row["image"]["bytes"] for row in wanted]
    assert (
        table.get_blobs(range(60), "image.bytes") == images == table.get_blobs(range(60), "image")
    )
    assert table.scan(["image.bytes"]).to_arrow()[0].to_pylist() == images
    for row in wanted:
        frames = row["frames"]
        assert table.count_blobs(row["id"], "frames") == (None if frames is None else len(frames))
        assert [table.get_blob(row["id"], "frames", i) for i in range(len(frames or ()))] == (
            frames or []
        )
    store.verify()


@FORMATS
def test_the_format_pages_describe_them(tmp_path, format):
    wanted = rows(range(40))
    with ramet.open(tmp_path, auto_maintain=False) as store:
        table = create(store, wanted[:30], format)
        store.compact()
        table.insert(wanted[30:])
        assert "blob leaves" in store.stats()["capabilities"]
    reader = Reader(tmp_path)
    assert reader.tables(reader.state("main"))["t"].to_pylist() == wanted


@pytest.fixture
def clip(open_store):
    page = {
        "scans": [{"bytes": b"front" * 9}, None, {"bytes": b"back" * 999}],
        "doc": {"body": "é" * 9},
    }
    row = {
        "id": 1,
        "frames": [b"a", None, b"c" * 50],
        "pages": [None, page],
        "files": {"x": b"y" * 20},
    }
    return create(open_store(), [row, {"id": 2, "frames": []}, {"id": 3}])


def test_an_index_chooses_an_item_of_each_list(clip):
    assert [clip.get_blob(1, "frames", index=i) for i in (0, 1, 2, -3)] == [
        b"a",
        None,
        b"c" * 50,
        b"a",
    ]
    assert clip.get_blobs([3, 1], "frames", index=-1) == [None, b"c" * 50]
    assert clip.get_blob(1, "pages.doc.body", 1) == "é".encode() * 9
    assert clip.get_blob(1, "files", 0) == b"y" * 20
    assert [clip.get_blob(1, "pages.scans.bytes", at) for at in [(0, 5), (1, 1), [1, 0]]] == [
        None,
        None,
        b"front" * 9,
    ]
    assert [clip.count_blobs(1, "pages.scans", at) for at in (None, 0, 1)] == [2, None, 3]
    with clip.open_blob(1, "pages.scans", (1, 2)) as file:
        file.seek(-4, io.SEEK_END)
        assert file.read() == b"back"


@pytest.mark.disk_only
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((1, "frames"), ramet.InvalidError, "a list of payloads, so it takes one index"),
        ((1, "frames", 3), ramet.NotFoundError, "no item 3 in a list of 3"),
        ((2, "frames", -1), ramet.NotFoundError, "no item -1 in a list of 0"),
        ((1, "image.bytes", 0), ramet.InvalidError, "one payload, not a list"),
        ((1, "image.path"), ramet.InvalidError, "not a blob"),
        ((1, "image.byte"), ramet.NotFoundError, '"bytes"'),
        ((1, "pages", 0), ramet.InvalidError, "several blob fields"),
        ((1, "pages.scans", 0), ramet.InvalidError, "2 levels of lists"),
        ((1, "frames", "first"), TypeError, "index"),
    ],
)
def test_a_wrong_place_is_explained(clip, arguments, error, message):
    with pytest.raises(error, match=message):
        clip.get_blob(*arguments)


@pytest.mark.disk_only
def test_what_cannot_be_a_blob_is_refused(open_store):
    store = open_store()
    labels = pa.dictionary(pa.int8(), pa.string())
    schema = pa.schema(
        {
            "s": pa.struct({"n": pa.int8(), "label": labels, "text": pa.string()}),
            "m": pa.map_(pa.string(), IMAGE),
        }
    )
    for path in ("s", "s.n", "s.label", "m"):
        with pytest.raises(ramet.InvalidError, match="cannot hold blobs"):
            store.create_table("t", schema, blobs=[path])
    with pytest.raises(ramet.InvalidError, match=r'"tex".*"text"'):
        store.create_table("t", schema, blobs=["s.tex"])
    assert store.tables() == []
    table = create(store)
    with pytest.raises(ramet.InvalidError, match="holds blobs"):
        table.create_index("pages.doc.body", kind="text")


def test_a_field_of_the_descriptors_type_cannot_pass_for_one(tmp_path):
    schema = pa.schema({"s": pa.struct({"bytes": pa.binary(), "forged": DESCRIPTOR})})
    with ramet.open(tmp_path) as store:
        with pytest.raises(ramet.InvalidError, match="fields of a blob descriptor"):
            store.create_table("t", schema, blobs=["s.bytes"])
        table = store.create_table("t", pa.schema({"s": IMAGE}), blobs=["s"])
        with pytest.raises(ramet.InvalidError, match="fields of a blob descriptor"):
            table.widen_column("s", pa.struct([*IMAGE, ("forged", DESCRIPTOR)]))


@pytest.mark.disk_only
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"frames": [b"", 5]}, '"frames", row 1.*takes bytes'),
        ({"frames": b"one"}, r'"frames", row 1.*list<item: binary>'),
        ({"image": {"byte": b""}}, '"image", row 1.*"bytes"'),
        ({"pages": [{"doc": {"body": None}}]}, '"pages", row 1.*"body".*null'),
        ({"pages": [{}, {"doc": {"body": b"\xff" * 99}}]}, '"pages", row 1.*"body".*UTF-8'),
        ({"pair": [None]}, '"pair", row 1.*2 items'),
    ],
)
def test_a_bad_value_names_its_place_and_writes_nothing(open_store, cells, message):
    table = create(open_store())
    with pytest.raises(ramet.InvalidError, match=message):
        table.insert([rows([0])[0], dict.fromkeys(SCHEMA.names) | {"id": 1} | cells])
    assert len(open_store()["t"]) == 0


def test_what_lies_under_a_null_is_not_stored(open_store, io_delta):
    hidden = pa.array([b"hidden" * 999, b"shown" * 999])
    image = pa.StructArray.from_arrays([hidden], ["bytes"], mask=pa.array([True, False]))
    with io_delta() as used:
        table = open_store().create_table("t", pa.table({"image": image}), blobs={"image": SMALL})
    assert used["blob_write_bytes"] == 5 * 999
    assert table.scan(["image"]).to_arrow()[0].to_pylist() == image.to_pylist()


@pytest.mark.parametrize("wrap", [list, pd.DataFrame])
def test_files_and_references_go_in_at_any_depth(open_store, tmp_path, wrap):
    (tmp_path / "a").write_bytes(b"0123456789")
    frames = [tmp_path / "a", None, io.BytesIO(b"read"), ramet.External(tmp_path / "a", 2, 3), b"x"]
    data = [{"id": 1, "clip": {"frames": frames, "fps": 30}}, {"id": 2, "clip": None}]
    table = open_store().create_table("t", wrap(data), key="id")
    assert table.info()["blobs"] == ["clip.frames"]
    table.upsert(
        wrap(
            [{"id": 3, "clip": {"frames": [tmp_path / "a"], "take": 2}, "more": [tmp_path / "a"]}]
        ),
        evolve=True,
    )
    assert table.info()["blobs"] == ["clip.frames", "more"]
    table = open_store(allow_external=[tmp_path / "a"])["t"]
    assert table.scan(["clip.frames", "clip.take", "more"]).to_arrow().to_pydict() == {
        "clip.frames": [[b"0123456789", None, b"read", b"234", b"x"], None, [b"0123456789"]],
        "clip.take": [None, None, 2],
        "more": [None, None, [b"0123456789"]],
    }


def test_other_fields_cost_no_payload(open_store, io_delta):
    wanted = rows(range(50))
    store = open_store()
    table = create(store, wanted)
    store.compact()
    path = next(row["image"]["path"] for row in wanted if row["image"] and row["image"]["path"])
    images = [row["image"] or dict.fromkeys(["bytes", "path"]) for row in wanted]
    with io_delta() as used:
        assert table.scan(["image.path"]).to_arrow()[0].to_pylist() == [i["path"] for i in images]
        assert table.get(3, ["image.path"]) == {"image.path": images[3]["path"]}
        assert table.take([3], ["image.path"]).to_pylist() == [{"image.path": images[3]["path"]}]
        assert table.count("image.path = ?", [path]) == 1
        assert table.count("image.bytes IS NULL") == sum(i["bytes"] is None for i in images)
        assert table.count("length(frames) = 2") == sum(len(r["frames"] or ()) == 2 for r in wanted)
        table.create_index("image.path")
        assert table.count("image.path = ?", [path]) == 1
    assert used["blob_read_bytes"] == 0
    assert table.count("length(image.bytes) = 320") == sum(
        len(i["bytes"] or b"") == 320 for i in images
    )
    for name, where, pick in [
        ("frames", "frames[-1] = ?", lambda v: v[-1]),
        ("frames", "list_contains(frames, ?)", lambda v: v[0]),
        ("files", "files['k0'] = ?", lambda v: v[0][1]),
    ]:
        row = next(row for row in wanted if row[name] and len(pick(row[name]) or b"") > 8)
        assert table.scan(["id"], where, [pick(row[name])]).to_pylist() == [{"id": row["id"]}]


def test_equal_payloads_are_stored_once_and_are_no_change(open_store, io_delta):
    wanted = rows(range(30))
    store = open_store()
    table = create(store, wanted)
    store.compact()
    store.tag("before")
    big = next(f for row in wanted for f in row["frames"] or () if f and len(f) > 100)
    with io_delta() as used:
        assert table.sync(wanted).rows == 0
        table.upsert(wanted)
        table.update({"image": {"bytes": big, "path": "copy"}}, keys=[0])
        store.compact()
    assert used["blob_write_bytes"] == 0
    assert table.diff("before", ["id", "image"]).to_pylist() == [
        {"id": 0, "image": {"bytes": big, "path": "copy"}, "_change": "update"}
    ]


def test_a_merge_compares_bytes_and_shows_sizes(open_store):
    store = open_store()
    apart = ramet.Blob(inline_bytes=0, packed_bytes=0)
    ours = store.create_table(
        "t",
        [{"id": i, "clip": {"frames": [b"base"], "n": 0}} for i in (1, 2)],
        key="id",
        blobs={"clip": apart},
    )
    theirs = store.fork("side")["t"]
    for table, last in [(ours, b"ours"), (theirs, b"theirs")]:
        table.update({"clip": {"frames": [b"same", None], "n": 1}}, keys=[1])
        table.update({"clip": {"frames": [None, last], "n": 2}}, keys=[2])
    with pytest.raises(ramet.ConflictError) as caught:
        store.merge("side")
    (conflict,) = caught.value.conflicts
    assert (conflict["key"], conflict["theirs"]) == (2, {"frames": [None, {"bytes": 6}], "n": 2})
    store.merge("side", "theirs")
    assert open_store()["t"].get_blob(2, "clip.frames", 1) == b"theirs"


@FORMATS
def test_upkeep_and_clones_keep_what_rows_need_and_no_more(open_store, store_uri, format):
    wanted = rows(range(80))
    store = open_store(auto_maintain=False)
    table = create(store, wanted, format)
    store.compact()
    table.delete(where="id % 5 < 2")
    wanted = [row for row in wanted if row["id"] % 5 >= 2]
    before = store.du()["total_bytes"]
    store.repack(full=True)
    store.cleanup(NOW, grace=NOW)
    assert store.du()["total_bytes"] < before
    store.clone(store_uri + "-shallow")
    store.clone(store_uri + "-deep", deep=True)
    table.delete(where="id >= 0")
    store.compact()
    store.cleanup(NOW, grace=NOW)
    for suffix in ("-shallow", "-deep"):
        clone = open_store(store_uri + suffix)
        assert read(clone) == wanted
        clone.verify()


@pytest.mark.parametrize("flushed", [False, True])
def test_damage_to_items_is_blamed_on_their_row_once(tmp_path, flushed):
    frames = [bytes([i]) * 600_000 for i in range(3)]
    with ramet.open(tmp_path, auto_maintain=False) as store:
        store.create_table(
            "t", [{"id": 1, "f": [b"a", b"b"]}, {"id": 2, "f": frames}], key="id", blobs=["f"]
        )
        if flushed:
            store.flush()
    (pack,) = tmp_path.glob("_blobs/*")
    pack.chmod(0o644)
    pack.write_bytes(b"\xff" * pack.stat().st_size)
    with ramet.open(tmp_path) as store:
        assert store["t"].get(1, ["f"]) == {"f": [b"a", b"b"]}
        with pytest.raises(ramet.CorruptError, match="digest"):
            store["t"].get(2, ["f"])
        with pytest.raises(ramet.CorruptError) as caught:
            store.verify()
    (problem,) = caught.value.report["problems"]
    assert (problem["rows"], problem["keys"]) == (1, [2])


def test_columns_are_added_filled_widened_and_copied(open_store):
    store = open_store()
    table = store.create_table("t", [{"id": 1}, {"id": 2}], key="id")
    table.add_column("image", IMAGE, {"bytes": b"default", "path": None}, blob=True)
    table.add_column("doc", pa.struct({"body": pa.string(), "icon": pa.binary()}), blob="doc.body")
    table.fill_column(
        "doc", lambda batch: [{"body": "x" * 5000 * id} for id in batch[0].to_pylist()], ["id"]
    )
    store.compact()
    table.widen_column(
        "doc", pa.struct({"n": pa.int8(), "body": pa.large_string(), "icon": pa.binary()})
    )
    table.rename_column("doc", "page")
    store.create_table("copy", table, key="id")
    for name in ("t", "copy"):
        table = open_store()[name]
        assert table.info()["blobs"] == ["image.bytes", "page.body"]
        assert table.get_blob(2, "image.bytes") == b"default"
        assert table.get(2, ["page"]) == {"page": {"n": None, "body": "x" * 10_000, "icon": None}}


@pytest.mark.disk_only
def test_batches_are_bounded_by_the_payloads_in_lists(open_store):
    frames = [bytes(3 << 20)] * 4
    table = open_store().create_table("t", [{"frames": frames}] * 6, blobs=["frames"])
    assert [len(batch) for batch in table.scan(["frames"])] == [2, 2, 2]


@pytest.mark.disk_only
def test_a_notebook_shows_the_first_items(clip):
    clip.upsert({"id": 2, "frames": [b"GIF89a"] * 5})
    page = clip._repr_html_()
    assert "[<i>1 bytes</i>, <i>null</i>, <i>50 bytes</i>]" in page
    assert page.count("data:image/gif") == 3
    assert "<i>2 more</i>" in page
    assert "doc.body: [<i>null</i>, <i>18 bytes</i>]" in page


def test_staged_rows_and_their_history(open_store):
    wanted = rows(range(20))
    table = create(open_store())
    table.commit_staged(
        [table.stage(wanted[:10]), table.stage(pa.Table.from_pylist(wanted[10:], SCHEMA))]
    )
    assert read(open_store()) == wanted
    for frames in ([b"first" * 9], [None, b"second" * 9]):
        table.update({"frames": frames}, keys=[4])
    assert table.history(4, ["frames"])["frames"].to_pylist() == [
        wanted[4]["frames"],
        [b"first" * 9],
        frames,
    ]


@pytest.mark.disk_only
def test_sql_and_frames_read_them_only_when_asked(open_store, io_delta):
    data = [
        {
            "id": i,
            "image": {"bytes": bytes([i]) * 9000, "path": f"{i}.png"},
            "frames": [b"f" * 9000],
        }
        for i in range(80)
    ]
    store = open_store()
    table = store.create_table("t", data, key="id", blobs=["image", "frames"])
    store.compact()
    with io_delta() as used:
        assert store.sql("select image from t where id % 50 = 49").fetchall() == [
            (data[49]["image"],)
        ]
        assert list(table.scan().to_pandas()) == ["id"]
    assert used["blob_read_bytes"] == 9000
    assert table.scan(["id", "image", "frames"]).to_polars().to_dicts() == data


@pytest.mark.disk_only
def test_a_struct_cannot_gain_a_blob(open_store, tmp_path):
    (tmp_path / "a").write_bytes(b"file")
    table = open_store().create_table("t", [{"id": 1, "doc": {"n": 1}}], key="id")
    for data in (rows := [{"id": 2, "doc": {"scan": tmp_path / "a"}}], pd.DataFrame(rows)):
        with pytest.raises(ramet.InvalidError, match=r'"doc".*(blob|file)'):
            table.insert(data, evolve=True)
    assert open_store()["t"].scan().to_pylist() == [{"id": 1, "doc": {"n": 1}}]


@FORMATS
def test_the_deepest_leaf(tmp_path, format):
    kind, cell = pa.binary(), b"deep" * 9999
    for _ in range(62):
        kind, cell = pa.list_(kind), [cell]
    with ramet.open(tmp_path) as store:
        with pytest.raises(ramet.Error, match="64 levels"):
            store.create_table("over", pa.schema({"c": pa.list_(kind)}), blobs=["c"])
        table = store.create_table(
            "t", pa.schema({"id": pa.int8(), "c": kind}), "id", ["c"], format
        )
        table.insert({"id": 1, "c": cell})
        store.compact()
    with ramet.open(tmp_path) as store:
        assert store["t"].get_blob(1, "c", [0] * 62) == b"deep" * 9999
        store.verify()


@pytest.mark.disk_only
def test_a_derived_cell_outlasts_equal_payloads_but_not_new_ones(clip):
    clip.derive("n", lambda batch: [len(f or ()) for f in batch[0].to_pylist()], ["frames"])
    clip.store.compact()
    clip.upsert([{"id": 1, "frames": [b"a", None, b"c" * 50]}, {"id": 2, "frames": [b"new" * 9]}])
    assert clip.get_many([1, 2], ["n"])["n"].to_pylist() == [3, None]
