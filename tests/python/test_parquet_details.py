"""Field ids, annotations, encodings and groups of our Parquet files, and far values in others'."""

import base64
import datetime
import struct
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from format_columns import Input, read_field
from format_reader import Reader

import ramet

SPARK_INT96 = (
    Path(__file__).resolve().parents[3] / "shared/corpus/more/parquet/int96_from_spark.parquet"
)
ID = b"PARQUET:field_id"
NESTED = pa.schema(
    [
        pa.field("id", pa.int64(), metadata={ID: "7"}),
        ("doc", pa.struct([pa.field("body", pa.string(), metadata={ID: "8"}), ("n", pa.int8())])),
        ("boxes", pa.large_list(pa.struct([("xy", pa.list_(pa.float32()))]))),
        ("tags", pa.map_(pa.string(), pa.struct([("n", pa.int32())]))),
        ("label", pa.dictionary(pa.int8(), pa.string())),
    ]
)


def parts(kind):
    """The children of a type, under the names that Parquet gives them."""
    if pa.types.is_map(kind):
        return {"key": kind.key_field, "value": kind.item_field}
    if pa.types.is_struct(kind):
        return {child.name: child for child in kind}
    return {"element": kind.value_field} if pa.types.is_nested(kind) else {}


def checked_ids(field, hash):
    """Follows docs/format/parquet.md."""
    assert int(field.metadata[ID]) == 1 + hash % 2_147_483_447
    yield field.metadata[ID]
    for name, child in parts(field.type).items():
        yield from checked_ids(child, xxhash.xxh3_64_intdigest(name.encode(), hash))


def test_every_field_of_a_segment_has_the_documented_id(tmp_path):
    with ramet.open(tmp_path, auto_maintain=False) as store:
        table = store.create_table("t", NESTED, key="id")
        table.insert(pa.Table.from_pylist([{"id": 1}], NESTED))
        store.flush()
        table.rename_column("doc", "page")
        table.insert(pa.Table.from_pylist([{"id": 2}], table.schema))
        store.flush()
    reader = Reader(tmp_path)
    (stored,) = reader.state("main").tables.values()
    found = []
    for run in stored.runs:
        ((reference, column_ids, _),) = run.files
        schema = pq.read_schema(tmp_path / f"data/{reference.id}.parquet")
        hashes = [xxhash.xxh3_64_intdigest(struct.pack("<Q", id)) for id in column_ids]
        found.append([id for pair in zip(schema, hashes, strict=True) for id in checked_ids(*pair)])
    before, after = found
    assert before == after
    assert len(set(before)) == 14  # With the stamps.


def test_a_users_field_ids_come_back_and_go_into_exports(tmp_path):
    with ramet.open(tmp_path / "store") as store:
        store.create_table("t", pa.Table.from_pylist([{"id": 1}], NESTED), key="id")
        store.flush()
    with ramet.open(tmp_path / "store") as store:
        rows = store["t"].scan().to_arrow()
    (segment,) = tmp_path.glob("store/data/*")
    for schema in (rows.schema, ramet.read_file(segment).schema):
        assert schema.field("id").metadata == {ID: b"7"}
        assert schema.field("doc").equals(NESTED.field("doc"), check_metadata=True)
    ramet.write_file(rows, tmp_path / "out.parquet", format="parquet")
    text = str(pq.ParquetFile(tmp_path / "out.parquet").schema)
    assert "field_id=7 id" in text
    assert "field_id=8 body" in text
    assert "field_id=-1 doc" in text


def leaves_of_both_kinds(rows, folder):
    """Of an export, and of a segment."""
    ramet.write_file(rows, folder / "out.parquet", format="parquet")
    with ramet.open(folder / "store") as store:
        store.create_table("t", rows)
        store.flush()
    return [pq.ParquetFile(p) for p in (folder / "out.parquet", *folder.glob("store/data/*"))]


def test_uuid_and_json_columns_are_annotated(tmp_path):
    ids = pa.array([uuid.UUID(int=5).bytes, None], pa.uuid())
    docs = pa.array(['{"a": 1}', None], pa.json_())
    rows = pa.table(
        {
            "u": ids,
            "j": docs,
            "s": pa.StructArray.from_arrays([ids, docs], ["su", "sj"]),
            "plain": ids.storage,
        }
    )
    for file in leaves_of_both_kinds(rows, tmp_path):
        kinds = {leaf.name: leaf.logical_type.type for leaf in file.schema}
        assert [kinds[n] for n in ("u", "su", "j", "sj", "plain")] == [
            *("UUID", "UUID", "JSON", "JSON", "NONE")
        ]
        assert file.read(rows.column_names).equals(rows)


def test_no_file_has_an_encoding_that_an_engine_misreads(tmp_path):
    count = 5000
    rows = pa.table(
        {
            "n": range(count),
            "flag": [i % 3 == 0 for i in range(count)],
            "text": [f"the name of row {i}" if i % 7 else None for i in range(count)],
            "few": [f"class {i % 5}" for i in range(count)],
        }
    )
    export, segment = (
        [file.metadata.row_group(0).column(i) for i in range(file.metadata.num_columns)]
        for file in leaves_of_both_kinds(rows, tmp_path)
    )
    assert {e for leaf in export for e in leaf.encodings} == {"PLAIN", "RLE", "RLE_DICTIONARY"}
    assert {leaf.compression for leaf in export} <= {"UNCOMPRESSED", "SNAPPY", "ZSTD"}
    assert not any("DELTA_LENGTH_BYTE_ARRAY" in leaf.encodings for leaf in segment)


def test_a_decimal_that_others_would_see_unscaled_is_not_exported(tmp_path):
    rows = pa.table({"d": pa.array([1200], pa.decimal128(5, -2))})
    with pytest.raises(ramet.InvalidError, match=r'"d".*decimal128\(5, -2\).*Arrow file'):
        ramet.write_file(rows, tmp_path / "out.parquet", format="parquet")


def write_int96(path, **columns):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table(columns), path, row_group_size=300, **options)


def test_int96_gets_the_finest_unit_that_holds_every_value(tmp_path):
    near = [datetime.datetime(2024, 1, 2, 3, 4, 5, 678901), None] * 350
    columns = {
        "near": pa.array([1] * 701, pa.timestamp("ns")),
        "last": pa.array([*near, datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)]),
        "first": pa.array([[t] for t in (*near, datetime.datetime(1, 1, 1))]),
        "vast": pa.array([10**16] * 701, pa.timestamp("ms")),
    }
    write_int96(tmp_path / "t.parquet", **columns)
    assert ramet.read_file(tmp_path / "t.parquet").read_all().equals(pa.table(columns))


def test_int96_values_that_no_type_holds_together_are_refused(tmp_path):
    path = tmp_path / "t.parquet"
    far = pa.array([datetime.datetime(9999, 12, 31, 0, 0, 0, 123456)])
    options = {"compression": "none", "use_deprecated_int96_timestamps": True}
    pq.write_table(pa.table({"at": far}), path, **options)
    exact, finer = (struct.pack("<q", nanos) for nanos in (123456000, 123456001))
    path.write_bytes(path.read_bytes().replace(exact, finer))
    with pytest.raises(ramet.UnsupportedError, match=r't.parquet.*"at".*no timestamp type'):
        ramet.read_file(path)


@pytest.mark.skipif(not SPARK_INT96.exists(), reason=f"there is no {SPARK_INT96}")
def test_sparks_farthest_timestamps_are_exact():
    (column,) = ramet.read_file(SPARK_INT96).read_all().columns
    assert column.type == pa.timestamp("us")
    assert column.cast(pa.int64()).to_pylist() == [
        *(1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000),
        *(None, 9089380393200000000),
    ]


@pytest.mark.parametrize(
    ("kind", "stored"), [("int8", 128), ("uint8", 256), ("int16", -32769), ("uint16", 70000)]
)
def test_an_integer_beyond_its_declared_width_is_refused(tmp_path, kind, stored):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"n": pa.array([1, 99], kind)}), path, compression="none")
    path.write_bytes(path.read_bytes().replace(struct.pack("<i", 99), struct.pack("<i", stored)))
    with pytest.raises(Exception, match=f'"n".*{kind}, but holds {stored}'):
        ramet.read_file(path).read_all()


def group_digests(path):
    file = pq.ParquetFile(path)
    index = Input(base64.b64decode(file.metadata.metadata[b"ramet"]))
    index.varint()
    names, digests = [field.name for field in read_field(index).type], []
    for name in names * file.num_row_groups:
        digest, _nulls = index.take(16), index.varint()
        for _block in range(4):
            if index.varint():
                index.varint(), index.u64()
        digests.append((name, digest))
    return digests


def narrow_rows(rng):
    return {"x": rng.random(200_000)}


def uneven_rows(rng):
    """Groups end by bytes: at round sizes at first, and then in the middle of a step."""
    sizes = np.concatenate([rng.integers(0, 3000, 14_000), rng.integers(0, 60_000, 700)])
    return {
        "x": [[b"x" * size] if size % 9 else None for size in sizes],
        "label": pa.array([f"class {size % 50}" for size in sizes]).dictionary_encode(),
    }


@pytest.mark.parametrize("make", [narrow_rows, uneven_rows])
@pytest.mark.parametrize("memory_bytes", [256 << 20, 1 << 20])
def test_the_same_rows_have_the_same_digests_in_any_batches(tmp_path, make, memory_bytes):
    rows = pa.table(make(np.random.default_rng(2)))
    rows = rows.append_column("id", pa.array(np.random.default_rng(3).permutation(len(rows))))
    found = []
    for size in (len(rows), 7777, 333):
        with ramet.open(tmp_path / str(size), sync=False, memory_bytes=memory_bytes) as store:
            table = store.create_table("t", rows.schema, key="id")
            table.insert(rows.to_reader(size))
            assert table.scan(["id", "x"]).to_arrow().equals(rows.select(["id", "x"]))
        found.append(sorted(map(group_digests, tmp_path.glob(f"{size}/data/*"))))
    assert found[0] == found[1] == found[2]
    assert sum(map(len, found[0])) >= 3 * rows.num_columns
