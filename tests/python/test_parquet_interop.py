"""Other engines read our Parquet files, and we read theirs, with equal values."""

import datetime
import decimal
import random
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ramet

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus" / "parquet"
SEED = 7
ROWS = 1500
LABEL = pa.dictionary(pa.int8(), pa.string())
POINT = pa.struct([("x", pa.int32()), pa.field("name", pa.string(), nullable=False)])

TYPES = [
    pa.null(),
    pa.bool_(),
    *(pa.int8(), pa.int16(), pa.int32(), pa.int64()),
    *(pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()),
    *(pa.float16(), pa.float32(), pa.float64()),
    *(pa.decimal128(5, 2), pa.decimal128(18, 0), pa.decimal128(38, 10)),
    *(pa.decimal256(12, 3), pa.decimal256(30, 3), pa.decimal256(76, 20)),
    *(pa.date32(), pa.date64()),
    *(pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")),
    *(pa.timestamp(unit) for unit in ("s", "ms", "us", "ns")),
    *(pa.timestamp("s", "Asia/Tokyo"), pa.timestamp("us", "UTC")),
    *(pa.duration("s"), pa.duration("ns")),
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(5), pa.binary(0)),
    *(pa.list_(pa.int64()), pa.large_list(pa.string()), pa.list_(pa.list_(pa.bool_()))),
    *(pa.list_(pa.float32(), 9), pa.list_(pa.int8(), 0), pa.list_(pa.list_(pa.int16(), 2), 3)),
    *(POINT, pa.list_(POINT), pa.struct([("inner", POINT), ("v", pa.list_(pa.int32(), 2))])),
    *(pa.map_(pa.string(), pa.int64()), pa.map_(pa.int32(), pa.list_(pa.string()))),
    *(LABEL, pa.list_(LABEL), pa.dictionary(pa.uint16(), pa.int64())),
    pa.dictionary(pa.int32(), pa.large_string()),
]

FLAT_TYPES = {
    "integers": [pa.int8(), pa.uint32(), pa.int64(), pa.timestamp("us"), pa.list_(pa.int64())],
    "floats": [pa.float16(), pa.float32(), pa.float64()],
    "arrays": [pa.string(), pa.large_binary(), pa.list_(pa.string())],
    "fixed": [pa.binary(5), pa.decimal128(20, 2)],
    "booleans": [pa.bool_()],
}


def random_value(rng, kind, nulls):
    """A Python value for `kind`, in which each part is null with the chance `nulls`."""
    types = pa.types
    if types.is_null(kind) or rng.random() < nulls:
        return None
    if types.is_dictionary(kind):
        return random_value(random.Random(rng.randrange(20)), kind.value_type, 0)
    if types.is_struct(kind):
        return {f.name: random_value(rng, f.type, nulls * f.nullable) for f in kind}
    if types.is_map(kind):
        keys = {random_value(rng, kind.key_type, 0) for _ in range(rng.randrange(3))}
        return [(key, random_value(rng, kind.item_type, nulls)) for key in sorted(keys)]
    if types.is_nested(kind):
        size = kind.list_size if types.is_fixed_size_list(kind) else rng.randrange(12)
        return [random_value(rng, kind.value_type, nulls) for _ in range(size)]
    return random_scalar(rng, kind)


def random_scalar(rng, kind):
    types = pa.types
    if types.is_boolean(kind):
        return rng.random() < 0.5
    if types.is_integer(kind):
        lowest = -(2 ** (kind.bit_width - 1)) if types.is_signed_integer(kind) else 0
        return lowest + rng.getrandbits(kind.bit_width)
    if types.is_floating(kind):
        return rng.randrange(-1000, 1000) / 8
    if types.is_decimal(kind):
        return decimal.Decimal(
            f"{rng.randrange(1 - 10**kind.precision, 10**kind.precision)}E-{kind.scale}"
        )
    if types.is_date(kind):
        return datetime.date(1960, 1, 1) + datetime.timedelta(rng.randrange(30000))
    if types.is_time(kind):
        return datetime.time(rng.randrange(24), rng.randrange(60), rng.randrange(60))
    if types.is_temporal(kind):
        return rng.randrange(-(10**6), 10**6) * 1000
    if "string" in str(kind):
        return "".join(rng.choices("abcé→ ", k=rng.randrange(60)))
    fixed = types.is_fixed_size_binary(kind)
    return rng.randbytes(kind.byte_width if fixed else rng.randrange(30))


def random_table(kind, rows=ROWS):
    """Columns of `kind` with nulls, without them, and with few distinct values."""
    print("seed", SEED)
    rng = random.Random(SEED)
    full = [random_value(rng, kind, 0) for _ in range(rows)]
    columns = {
        "sparse": [random_value(rng, kind, 0.2) for _ in range(rows)],
        "required": full,
        "repeating": rng.choices(full[:5], k=rows),
        "absent": [None] * rows,
    }
    fields = [pa.field(name, kind, name != "required" or kind == pa.null()) for name in columns]
    return pa.table(columns, pa.schema(fields, {"origin": "test"}))


def written(table, folder):
    path = folder / "ours.parquet"
    ramet.write_file(table, path, format="parquet")
    return path


def assert_duckdb_reads(duck, path, table, folder):
    """DuckDB lacks some types, so it is held to what it makes of pyarrow's own file."""
    theirs = folder / "theirs.parquet"
    pq.write_table(table, theirs)
    got, wanted = (duck.read_parquet(str(p)).to_arrow_table() for p in (path, theirs))
    assert got.num_rows == table.num_rows
    assert got.select(table.column_names).to_pydict() == wanted.to_pydict()


def assert_imports_as_pyarrow_reads(path):
    wanted = pq.read_table(path)
    got = ramet.read_file(path).read_all()
    got.validate(full=True)
    assert got.schema == wanted.schema
    assert (got.schema.metadata or {}) == (wanted.schema.metadata or {})
    for field, column in zip(wanted.schema, wanted.columns, strict=True):
        assert (got.schema.field(field.name).metadata or {}) == (field.metadata or {})
        # A NaN equals nothing, but its text does.
        ours = got[field.name]
        assert ours.equals(column) or repr(ours.to_pylist()) == repr(column.to_pylist())


@pytest.fixture(scope="module")
def duck():
    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=config) as connection:
        yield connection


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_other_engines_read_every_type(kind, tmp_path, duck):
    table = random_table(kind)
    path = written(table, tmp_path)
    read = pq.read_table(path, page_checksum_verification=True)
    read.validate(full=True)
    assert read.schema.metadata == table.schema.metadata
    assert pq.read_metadata(path).metadata[b"origin"] == b"test"
    assert read.to_pydict() == table.to_pydict()
    imported = ramet.read_file(path).read_all()
    imported.validate(full=True)
    assert imported.schema.equals(table.schema, check_metadata=True)
    assert imported.to_pydict() == table.to_pydict()

    assert_duckdb_reads(duck, path, read, tmp_path)


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_other_engines_read_the_segments_of_a_table(kind, tmp_path, duck):
    table = random_table(kind)
    with ramet.open(tmp_path / "store", sync=False) as store:
        store.create_table("t", table)
        store.flush()
    (path,) = tmp_path.glob("store/data/*.parquet")
    read = pq.read_table(path, columns=table.column_names, page_checksum_verification=True)
    assert read.to_pydict() == table.to_pydict()
    assert_duckdb_reads(duck, path, read, tmp_path)


def test_pyarrow_restores_types_and_the_order_of_a_dictionary(tmp_path):
    sizes = pa.DictionaryArray.from_arrays([2, 0], ["small", "unused", "large"], ordered=True)
    vector = pa.field("vector", pa.list_(pa.float32(), 2), nullable=False)
    schema = pa.schema(
        [
            ("size", sizes.type),
            vector,
            ("wait", pa.duration("ms")),
            ("at", pa.timestamp("us", "Asia/Tokyo")),
            pa.field("id", pa.uuid(), metadata={"note": "kept"}),
        ]
    )
    ids = pa.array([bytes(16), None], pa.uuid())
    table = pa.table([sizes, [[1, 2], [3, 4]], [5, None], [6, 7], ids], schema=schema)
    path = written(table, tmp_path)
    assert pq.read_table(path).equals(table)
    assert ramet.read_file(path).read_all().equals(table)


def test_our_metadata_in_a_file_from_another_writer_is_ignored(tmp_path):
    ours = written(pa.table({"old": pa.array([1], pa.duration("s"))}), tmp_path)
    metadata = {"ramet": pq.read_metadata(ours).metadata[b"ramet"]}
    path = tmp_path / "theirs.parquet"
    pq.write_table(pa.table({"new": [2]}, metadata=metadata), path)
    assert_imports_as_pyarrow_reads(path)


def test_a_struct_without_fields_keeps_its_nulls(tmp_path, duck):
    path = written(pa.table({"s": pa.array([{}, None], pa.struct([]))}), tmp_path)
    assert pq.read_table(path)["s"].to_pylist() == [{"_empty": None}, None]
    found = duck.execute("select s is null from read_parquet(?)", [str(path)]).fetchall()
    assert found == [(False,), (True,)]


def test_statistics_and_compressed_deltas_serve_other_engines(tmp_path, duck):
    rng = random.Random(SEED)
    count = 100_000
    table = pa.table(
        {
            "id": pa.array(range(-5, count - 5)),
            "wide": pa.array([rng.getrandbits(45) for _ in range(count)]),
            "wraps": pa.array([(2**31 - 9 + i) % 2**32 for i in range(count)], pa.uint32()),
            "text": [f"a long line of text that keeps repeating itself {i}" for i in range(count)],
            "nan": [float("nan")] + [1.0] * (count - 1),
        }
    )
    with ramet.open(tmp_path, sync=False) as store:
        store.create_table("t", table, key="id")
    (path,) = tmp_path.glob("data/*.parquet")
    group = pq.read_metadata(path).row_group(0)
    assert group.column(0).statistics.min == -5
    assert "DELTA_BINARY_PACKED" in group.column(1).encodings
    assert group.column(3).compression != "UNCOMPRESSED"
    assert group.column(3).has_column_index
    assert group.column(3).has_offset_index
    assert not group.column(4).statistics.has_min_max
    table = table.drop_columns("nan")
    assert pq.read_table(path, columns=table.column_names).equals(table)
    found = duck.read_parquet(str(path)).filter("id >= 70000").select(*table.column_names)
    assert found.to_arrow_table().equals(table.slice(70005))


@pytest.mark.parametrize("kind", [t for t in TYPES if t != pa.binary(0)], ids=str)
def test_every_type_imports_from_pyarrow(kind, tmp_path):
    table = random_table(kind).slice(0, 400)
    if "fixed_size_list" in str(kind):
        if pa.types.is_fixed_size_list(kind) and kind.list_size == 0:
            pytest.skip("pyarrow cannot read back its own fixed lists of size 0")
        table = table.select(["required", "repeating"])
    path = tmp_path / "theirs.parquet"
    pq.write_table(table, path, row_group_size=150)
    assert_imports_as_pyarrow_reads(path)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    ("encoding", "codec", "families"),
    [
        ("PLAIN", "brotli", ["integers", "floats", "arrays", "fixed", "booleans"]),
        ("DELTA_BINARY_PACKED", "gzip", ["integers"]),
        ("DELTA_LENGTH_BYTE_ARRAY", "lz4", ["arrays"]),
        ("DELTA_BYTE_ARRAY", "zstd", ["arrays", "fixed"]),
        ("BYTE_STREAM_SPLIT", "snappy", ["integers", "floats", "fixed"]),
        ("RLE", "none", ["booleans"]),
    ],
)
def test_every_encoding_and_codec_imports(version, encoding, codec, families, tmp_path):
    rng = random.Random(SEED)
    kinds = [kind for family in families for kind in FLAT_TYPES[family]]
    table = pa.table(
        {str(k): pa.array([random_value(rng, k, 0.1) for _ in range(ROWS)], k) for k in kinds}
    )
    path = tmp_path / "theirs.parquet"
    pq.write_table(
        table,
        path,
        use_dictionary=False,
        column_encoding=encoding,
        compression=codec,
        data_page_version=version,
        data_page_size=2000,
        write_page_checksum=True,
    )
    assert_imports_as_pyarrow_reads(path)


def test_a_file_from_duckdb_imports(tmp_path, duck):
    path = tmp_path / "duck.parquet"
    duck.sql(
        "select i, uuid() as id, (i / 7)::decimal(9, 2) as price, to_days(i::int) as span,"
        " [{'k': i}, null] as items, map {'a': i} as pairs, 'x'::enum('x', 'y') as choice"
        " from range(3000) t(i)"
    ).write_parquet(str(path))
    assert_imports_as_pyarrow_reads(path)


def test_a_huge_row_group_comes_in_bounded_batches(tmp_path):
    path = tmp_path / "huge.parquet"
    values = pa.DictionaryArray.from_arrays([0] * 1000, [b"x" * 100_000])
    pq.write_table(pa.table({"big": values}), path, store_schema=False)
    sizes = [(batch.num_rows, batch.nbytes) for batch in ramet.read_file(path)]
    assert sum(rows for rows, _ in sizes) == 1000
    assert max(size for _, size in sizes) < 20 << 20


def test_bad_files_are_refused_by_name(tmp_path):
    path = tmp_path / "bad.parquet"
    pq.write_table(pa.table({"views": pa.array([[1]], pa.list_view(pa.int8()))}), path)
    with pytest.raises(ramet.UnsupportedError, match=r"views.*list_view"):
        ramet.read_file(path)

    for checksum, cause in [(True, "checksum"), (False, "UTF-8")]:
        options = {"compression": "none", "write_page_checksum": checksum}
        pq.write_table(pa.table({"words": ["needle"]}), path, **options)
        path.write_bytes(path.read_bytes().replace(b"needle", b"nee\xffle"))
        with pytest.raises(Exception, match=f"bad.parquet.*words.*{cause}"):
            ramet.read_file(path).read_all()


@pytest.mark.skipif(not CORPUS.is_dir(), reason=f"the public test files are not in {CORPUS}")
@pytest.mark.parametrize("path", sorted(CORPUS.glob("*.parquet")), ids=lambda path: path.name)
def test_the_corpus_imports(path):
    assert_imports_as_pyarrow_reads(path)
