"""Python values into rows, and back."""

import array
import collections
import enum
import io
import math
import types
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ramet

pytestmark = pytest.mark.disk_only

PARIS = ZoneInfo("Europe/Paris")
ID = uuid.UUID("12345678-1234-5678-1234-567812345678")


@pytest.fixture
def table_of(open_store):
    db = open_store(sync=False)
    return lambda kind: db.create_table("t", pa.schema({"id": pa.int64(), "v": kind}), key="id")


NATIVE = [
    (pa.null(), None),
    (pa.bool_(), True),
    (pa.int8(), -128),
    (pa.int64(), -(2**63)),
    (pa.uint64(), 2**64 - 1),
    (pa.float16(), 1.5),
    (pa.float32(), 0.25),
    (pa.float64(), -math.inf),
    (pa.decimal128(10, 2), Decimal("-12.50")),
    (pa.decimal256(60, 0), Decimal(10**50)),
    (pa.string(), "zero \0 and 🐈"),
    (pa.large_string(), ""),
    (pa.string_view(), "longer than twelve bytes"),
    (pa.binary(), b"\0\xff"),
    (pa.binary(16), ID.bytes),
    (pa.uuid(), ID),
    (pa.list_(pa.struct({"u": pa.uuid()})), [{"u": ID}]),
    (pa.date32(), date(1, 1, 1)),
    (pa.date64(), date(1969, 12, 31)),
    (pa.time32("s"), time(23, 59, 59)),
    (pa.time64("us"), time(1, 2, 3, 4)),
    (pa.timestamp("s"), datetime(9999, 12, 31, 23, 59, 59)),
    (pa.timestamp("ms"), datetime(1969, 12, 31, 23, 59, 59, 999000)),
    (pa.timestamp("us", "UTC"), datetime(2024, 2, 29, 1, 2, 3, 4, UTC)),
    (pa.timestamp("us", "Europe/Paris"), datetime(2024, 7, 1, 12, tzinfo=PARIS)),
    (pa.timestamp("s", "-03:30"), datetime(2024, 7, 1, tzinfo=timezone(-timedelta(hours=3.5)))),
    (pa.timestamp("ns"), pd.Timestamp("2024-01-01 00:00:00.000000001")),
    (pa.timestamp("ns", "Europe/Paris"), pd.Timestamp("2024-01-01 00:00:00.000000001", tz=PARIS)),
    (pa.duration("us"), timedelta(days=-3, microseconds=7)),
    (pa.duration("ms"), timedelta(days=999_999_999)),
    (pa.duration("ns"), pd.Timedelta(1)),
    (pa.list_(pa.string()), ["a", None]),
    (pa.large_list(pa.list_(pa.int8())), [[], None, [1, None]]),
    (pa.list_(pa.float16(), 4), [6e-8 // 2**-24 * 2**-24, -2.0, 65504.0, math.inf]),
    (pa.struct({"a": pa.int32(), "b": pa.struct({"c": pa.string()})}), {"a": 1, "b": {"c": None}}),
    (pa.map_(pa.int32(), pa.string()), [(2, "b"), (1, None)]),
    (pa.dictionary(pa.int8(), pa.string()), "cat"),
]
NATIVE += [(pa.list_(pa.from_numpy_dtype(code)), [1, 127]) for code in "bBhHiIlLfd"]


@pytest.mark.parametrize(("kind", "value"), NATIVE, ids=[str(kind) for kind, _ in NATIVE])
def test_a_value_reads_back_as_pyarrow_reads_it(table_of, open_store, kind, value):
    table_of(kind).insert([{"id": 1, "v": value}, {"id": 2, "v": None}])
    table = open_store()["t"]
    expected = table.scan().to_pylist()[0]["v"]
    found = table.get(1)["v"]
    assert found == expected == value
    assert type(found) is type(expected)
    if isinstance(value, datetime):
        assert found.utcoffset() == value.utcoffset()
    assert table.get(2) == {"id": 2, "v": None}


@pytest.mark.parametrize(
    "scalar",
    [
        pa.scalar(1, pa.time64("ns")),
        pa.scalar(-(2**63), pa.timestamp("ns")),
        pa.scalar(2**40, pa.timestamp("s", "UTC")),
        pa.scalar(2**62, pa.duration("s")),
        pa.scalar(2**30, pa.date32()),
        pa.scalar([1, None], pa.list_(pa.time64("ns"))),
        pa.scalar({"t": 1}, pa.struct({"t": pa.time64("ns")})),
        pa.scalar([("k", 1)], pa.map_(pa.string(), pa.time64("ns"))),
    ],
    ids=lambda scalar: str(scalar.type),
)
def test_what_datetime_cannot_hold_survives_get_and_upsert(table_of, scalar):
    table = table_of(scalar.type)
    table.insert({"id": 1, "v": scalar})
    table.upsert(table.get(1) | {"id": 2})
    assert table.scan().to_arrow()["v"].combine_chunks().equals(pa.repeat(scalar, 2))


class Level(enum.IntEnum):
    HIGH = 3


class Moment(datetime):
    pass


class Day(date):
    pass


class Span(timedelta):
    pass


MATRIX = np.arange(6, dtype="int16").reshape(2, 3)
NESTED = pa.list_(pa.list_(pa.int16()))
INTEGERS = pa.list_(pa.int64())
FOREIGN = [
    (pa.int64(), Level.HIGH, 3),
    (pa.int64(), np.int8(-5), -5),
    (pa.int64(), np.array(7), 7),
    (pa.uint64(), np.uint64(2**64 - 1), 2**64 - 1),
    (pa.float64(), np.float32(0.5), 0.5),
    (pa.float64(), np.float16(0.5), 0.5),
    (pa.bool_(), np.True_, True),
    (pa.string(), np.str_("a"), "a"),
    (pa.decimal128(38, 0), -(10**30), Decimal(-(10**30))),
    (pa.binary(), bytearray(b"ab"), b"ab"),
    (pa.binary(), memoryview(b"abcd")[::2], b"ac"),
    (pa.binary(), pa.py_buffer(b"ab"), b"ab"),
    (pa.list_(pa.float32(), 2), np.array([0.5, 2.0]), [0.5, 2.0]),
    (INTEGERS, np.arange(6)[::2], [0, 2, 4]),
    (INTEGERS, np.array([1, 2], ">i4"), [1, 2]),
    (INTEGERS, np.ma.array([1, 2], mask=[False, True]), [1, None]),
    (INTEGERS, array.array("H", [1, 2]), [1, 2]),
    (INTEGERS, range(3), [0, 1, 2]),
    (INTEGERS, (1, 2), [1, 2]),
    (INTEGERS, pa.array([1, None]), [1, None]),
    (INTEGERS, pa.chunked_array([[1], [2]]), [1, 2]),
    (INTEGERS, pd.Series([1, None], dtype="Int64"), [1, None]),
    (NESTED, MATRIX, [[0, 1, 2], [3, 4, 5]]),
    (NESTED, MATRIX.T, [[0, 3], [1, 4], [2, 5]]),
    (pa.list_(pa.bool_()), np.array([True, False]), [True, False]),
    (pa.list_(pa.string()), np.array(["a", "bc"]), ["a", "bc"]),
    (pa.list_(pa.date32()), np.array(["2024-02", "NaT"], "M8[M]"), [date(2024, 2, 1), None]),
    (pa.timestamp("ns"), np.datetime64(1, "ns"), pd.Timestamp(1)),
    (pa.timestamp("s"), np.datetime64("2024-01-01T05", "h"), datetime(2024, 1, 1, 5)),
    (pa.duration("s"), np.timedelta64(2, "m"), timedelta(minutes=2)),
    (pa.timestamp("us"), Moment(2024, 1, 1, 5), datetime(2024, 1, 1, 5)),
    (pa.date32(), Day(2024, 1, 1), date(2024, 1, 1)),
    (pa.duration("us"), Span(1, 2, 3), timedelta(1, 2, 3)),
    (pa.timestamp("us"), pd.NaT, None),
    (pa.int64(), pd.NA, None),
    (pa.int64(), pa.scalar(None, pa.int8()), None),
    (pa.string(), pa.array(["a"]).dictionary_encode()[0], "a"),
    (pa.uuid(), pa.scalar(ID.bytes, pa.uuid()), ID),
    (pa.map_(pa.string(), pa.int8()), {"a": 1}, [("a", 1)]),
    (pa.map_(pa.int8(), pa.string()), {1: "a"}, [(1, "a")]),
    (pa.struct({"a": pa.int8()}), types.MappingProxyType({"a": 1}), {"a": 1}),
    (pa.struct({"a": pa.int8()}), collections.OrderedDict(a=1), {"a": 1}),
]


@pytest.mark.parametrize(("kind", "given", "expected"), FOREIGN, ids=range(len(FOREIGN)))
def test_other_libraries_values_are_taken(table_of, kind, given, expected):
    table = table_of(kind)
    table.insert({"id": 1, "v": given})
    assert table.get(1) == {"id": 1, "v": expected}


def cyclic():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (object(), "type object"),
        (1j, "type complex"),
        (np.array([1j]), "complex128"),
        (np.timedelta64(1, "M"), "timedelta64"),
        (time(1, tzinfo=UTC), "with a zone"),
        (timedelta(days=999_999_999, microseconds=1), "too long"),
        (io.StringIO(), "binary mode"),
        (cyclic(), "contains itself"),
        ({"a\0b": 1}, "zero byte"),
        (300, "300"),
        ("text", "v"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_refused_and_nothing_is_written(table_of, value, message):
    table = table_of(pa.int8())
    with pytest.raises(ramet.InvalidError, match=message):
        table.insert([{"id": 1, "v": 1}, {"id": 2, "v": value}])
    assert len(table) == 0


def test_a_row_that_changes_during_conversion_is_safe(table_of):
    table = table_of(INTEGERS)

    def meddle():
        row.clear()
        yield 1

    row = {"v": meddle(), "id": 1}
    with pytest.raises(ramet.InvalidError, match="changed"):
        table.insert(row)


@pytest.mark.parametrize("code", "bBhHiIlL")
def test_keys_and_positions_come_as_arrays_of_any_integer_type(open_store, code):
    limits = np.iinfo(code)
    keys = np.array([limits.max, limits.min, 1], code)
    table = open_store().create_table("t", pa.table({"id": keys}), key="id")
    assert table.get_many(keys[::-1])["id"].to_pylist() == keys[::-1].tolist()
    assert table.take(np.array([1, 0], code))["id"].to_pylist() == [limits.min, limits.max]


@pytest.mark.parametrize("keys", ["ab", 1, np.array([1.0]), {"id": 1}])
def test_keys_must_be_a_list(table_of, keys):
    with pytest.raises(ramet.InvalidError, match="keys"):
        table_of(pa.int8()).get_many(keys)


def test_more_columns_than_cached_names(open_store):
    row = {f"column {i}": i for i in range(600)}
    table = open_store().create_table("t", row, key="column 0")
    assert table.get(0) == table.get(0) == row
