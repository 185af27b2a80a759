"""Every type is published as docs/iceberg.md says, or refused by name."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import iceberg_readers as readers
import polars as pl
import pyarrow as pa
import pytest
import xxhash
from format_reader import Reader
from pyiceberg.conversions import from_bytes
from pyiceberg.expressions import EqualTo, IsNaN

import ramet

pytestmark = pytest.mark.disk_only


@pytest.fixture
def store(open_store):
    return open_store(sync=False, auto_maintain=False)


@pytest.mark.filterwarnings("ignore:pyiceberg reads the nulls")
@pytest.mark.parametrize("nested", [False, pytest.param(True, marks=pytest.mark.engines)])
def test_every_type_is_read_rightly(store, nested):
    for number, (name, rows) in enumerate(readers.samples().items()):
        if name.startswith("containers") != nested:
            continue
        print(name)
        table = store.create_table(f"t{number}", rows)
        readers.check(table.to_iceberg(), table)


MAPPING = [
    (pa.bool_(), "boolean", True),
    (pa.int8(), "int", True),
    (pa.int64(), "long", True),
    (pa.float32(), "float", True),
    (pa.decimal128(5, 2), "decimal(5, 2)", True),
    (pa.date32(), "date", True),
    (pa.time64("us"), "time", True),
    (pa.timestamp("us"), "timestamp", True),
    (pa.timestamp("us", "UTC"), "timestamptz", True),
    (pa.large_string(), "string", True),
    (pa.binary(3), "fixed[3]", True),
    (pa.uuid(), "uuid", True),
    (pa.list_(pa.float32(), 4), "list<float>", True),
    (pa.map_(pa.string(), pa.binary()), "map<string, binary>", True),
    (pa.null(), "string", False),
    (pa.uint16(), "int", False),
    (pa.uint32(), "long", False),
    (pa.uint64(), "decimal(20, 0)", False),
    (pa.float16(), "float", False),
    (pa.decimal128(2, -3), "decimal(5, 0)", False),
    (pa.decimal256(38, 1), "decimal(38, 1)", False),
    (pa.date64(), "date", False),
    (pa.time32("s"), "time", False),
    (pa.timestamp("ms"), "timestamp", False),
    (pa.timestamp("us", "Asia/Tokyo"), "timestamptz", False),
    (pa.duration("ms"), "long", False),
    (pa.string_view(), "string", False),
    (pa.dictionary(pa.int8(), pa.string()), "string", False),
    (pa.json_(), "string", False),
    (pa.bool8(), "boolean", False),
]


def test_the_mapping_and_what_is_read_in_place(store):
    for number, (kind, name, in_place) in enumerate(MAPPING):
        table = store.create_table(f"t{number}", pa.table({"c": pa.nulls(1, kind)}))
        published = table.to_iceberg()
        assert str(readers.load(published).schema().find_type("c")) == name
        assert readers.in_place(published) == [in_place], kind


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pa.array([Decimal(1)], pa.decimal256(39, 0)), r"decimal256\(39, 0\).*38 digits"),
        (pa.array([[{}]], pa.list_(pa.struct([]))), "struct<>"),
        (pa.array([1001], pa.timestamp("ns")), "cannot hold"),
        (pa.array([{"t": 1}], pa.struct({"t": pa.time64("ns")})), "cannot hold"),
        (pa.array([2**62], pa.timestamp("s")), "cannot hold"),
        (pa.array([1], pa.int64()).view(pa.date64()), "cannot hold"),
    ],
)
def test_what_iceberg_cannot_hold_is_refused_by_name(store, store_uri, column, cause):
    table = store.create_table("t", pa.table({"id": [1], "odd": column}), key="id")
    with pytest.raises(ramet.UnsupportedError, match=f'column "odd".*{cause}'):
        table.to_iceberg()
    assert not store.pins()
    assert not readers.sizes(f"{store_uri}/published")
    readers.check(table.to_iceberg(columns=["id"]), {"id": [1]})


def test_a_value_that_was_deleted_or_lies_under_a_null_is_not_refused(store):
    times = pa.array([1, 1, 3000], pa.timestamp("ns"))
    boxes = pa.StructArray.from_arrays([times], ["t"], mask=pa.array([False, True, False]))
    table = store.create_table("t", pa.table({"id": range(3), "box": boxes}), key="id")
    store.flush()
    table.delete(keys=[0])
    readers.check(table.to_iceberg(), table)


def test_the_nulls_that_pyiceberg_loses_are_warned_of(store):
    table = store.create_table("t", [{"turns": [{"role": "user"}]}, {"turns": None}])
    with pytest.warns(UserWarning, match="pyiceberg reads the nulls of column 'turns' as empty"):
        published = table.to_iceberg()
    assert readers.with_polars(published) == readers.scanned(table)
    # When this fails, pyiceberg is mended, and the warning can go.
    assert readers.with_pyiceberg(published)["turns"][1] == []


def test_names_of_any_kind_and_a_users_own_field_ids(store):
    own = pa.field("own", pa.int8(), metadata={"PARQUET:field_id": "7"})
    inner = pa.struct([pa.field("x y", pa.int8(), metadata={"PARQUET:field_id": "7"})])
    schema = pa.schema([own, ("a b/é", pa.int8()), ("1$", inner), ("a.b", pa.int8())])
    table = store.create_table("../t 1#", pa.table([[1], [2], [{"x y": 3}], [4]], schema=schema))
    published = table.to_iceberg()
    assert published.location.startswith(f"{store._uri}/iceberg/main/___t_1_.")
    readers.check(published, table)


def test_fields_whose_ids_collide_get_others(store):
    table = store.create_table("t", [{"id": 1}], key="id")
    first = table.to_iceberg()
    table.add_column("s", pa.struct({"seed": pa.int8()}))
    table.upsert({"id": 1, "s": {"seed": 1}})
    (stored,) = Reader(Path(store._uri)).state("main").tables.values()
    column = stored.schema.columns[-1].id
    seed, seen = xxhash.xxh3_64_intdigest(column.to_bytes(8, "little")), {}
    for name in map(str, range(10**7)):
        other = seen.setdefault(xxhash.xxh3_64_intdigest(name.encode(), seed) % 2147483447, name)
        if other != name:
            break
    table.upsert({"id": 2, "s": {name: 2, other: 3}}, evolve=True)
    published = table.to_iceberg()
    assert not any(readers.in_place(published))
    readers.check(published, table)
    readers.check(first, {"id": [1]})


def test_bounds_are_exact_and_let_readers_skip_files(store):
    def rows(start):
        numbers = range(start, start + 70_000, 1)
        return pa.table(
            {
                "id": numbers,
                "small": pa.array([start // 10**5 - 1] * len(numbers), pa.int8()),
                "real": pa.array(numbers, pa.float32()),
                "text": pa.array(numbers).cast(pa.string()),
                "money": pa.array([Decimal(start - 128) / 100] * len(numbers), pa.decimal128(9, 2)),
                "day": pa.array(numbers, pa.int32()).view(pa.date32()),
            }
        )

    table = store.create_table("t", rows(0), key="id")
    table.insert(rows(100_000))
    table.insert({"id": -1, "real": float("nan")})
    table.widen_column("small", "int64")
    table.widen_column("real", "float64")
    published = table.to_iceberg()
    iceberg = readers.load(published)
    first = next(iter(iceberg.scan().plan_files())).file
    bounds = {
        field.name: [
            from_bytes(field.field_type, side[field.field_id])
            for side in (first.lower_bounds, first.upper_bounds)
        ]
        for field in iceberg.schema().fields
    }
    assert bounds == {
        "id": [0, 69_999],
        "small": [-1, -1],
        "real": [0, 69_999],
        "text": ["0", "9999"],
        "money": [Decimal("-1.28")] * 2,
        "day": [0, 69_999],
    }
    for where in (EqualTo("id", 169_999), EqualTo("small", 0), EqualTo("day", date(2300, 1, 1))):
        assert len(iceberg.scan(where).plan_files()) == 1
    assert readers.with_pyiceberg(published, row_filter=IsNaN("real"))["id"] == [-1]
    assert readers.with_polars(published, pl.col("real") > 169_998)["id"] == [169_999, -1]


def test_a_blob_leads_to_its_bytes(open_store, tmp_path):
    (tmp_path / "theirs.bin").write_bytes(b"0123456789")
    store = open_store(allow_external=tmp_path)
    payloads = [b"", b"small", b"p" * 100, b"q" * 2000, None]
    limits = ramet.Blob(inline_bytes=10, packed_bytes=1000)
    schema = pa.schema({"id": pa.int8(), "data": pa.binary(), "frames": pa.list_(pa.binary())})
    table = store.create_table("t", schema, key="id", blobs={"data": limits, "frames": limits})
    table.insert([{"id": i, "data": p, "frames": [p, None]} for i, p in enumerate(payloads)])
    table.insert({"id": 9, "data": ramet.External(tmp_path / "theirs.bin", 2, 3), "frames": []})
    logged = table.snapshot().to_iceberg()
    flushed = table.to_iceberg()
    table.delete(where="id < 3")
    store.compact()
    store.repack()
    readers.clean(store)
    for published in (logged, flushed):
        for read in (readers.with_pyiceberg, readers.with_polars):
            found = read(published)
            assert [readers.fetch(blob) for blob in found["data"]] == [*payloads, b"234"]
            frames = [[readers.fetch(blob) for blob in row] for row in found["frames"]]
            assert frames == [*([p, None] for p in payloads), []]
    assert [blob and blob["size"] for blob in found["data"]] == [0, 5, 100, 2000, None, 3]
