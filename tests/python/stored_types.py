"""A column of every type that a table holds, alone and inside each container."""

import datetime
import decimal
import uuid

import pyarrow as pa
import pytest

DAY = datetime.date(2020, 2, 29)
TEXT = ["b", "a longer text than a view holds, 日本"]
BYTES = [b"0123456789abcdef", bytes(16)]
NUMBERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMBERS += ["float16", "float32", "float64"]
MONEY = [decimal.Decimal("-1.25"), decimal.Decimal("12345678901234567890.01")]
MOMENTS = [datetime.datetime(2020, 2, 29, 1, 2, 3), datetime.datetime(1960, 1, 1)]


def leaves():
    """Each has two values and a null."""

    def column(values, kind):
        return pa.array([*values, None], kind)

    yield column([None, None], pa.null())
    yield column([True, False], pa.bool_())
    for kind in NUMBERS:
        yield column([1, 100], pa.int8()).cast(kind)
    for kind in (pa.decimal128(30, 2), pa.decimal256(30, 2), pa.decimal256(60, 2)):
        yield column(MONEY, kind)
    for kind in (pa.date32(), pa.date64()):
        yield column([DAY, datetime.date(1960, 1, 1)], kind)
    for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")):
        yield column([datetime.time(1, 2, 3), datetime.time(23, 59, 59)], kind)
    for kind in (pa.timestamp("s"), pa.timestamp("ns"), pa.timestamp("us", "Asia/Tokyo")):
        yield column(MOMENTS, kind)
    for unit in ("s", "ns"):
        yield column(
            [datetime.timedelta(seconds=5), datetime.timedelta(days=-2)], pa.duration(unit)
        )
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        yield column(TEXT, kind)
        yield pa.DictionaryArray.from_arrays(column([0, 1], pa.uint32()), pa.array(TEXT, kind))
        if hasattr(pa, "json_"):  # From pyarrow 19 on.
            yield pa.ExtensionArray.from_storage(pa.json_(kind), column(['{"a":1}', "[]"], kind))
    for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(16)):
        yield column(BYTES, kind)
    yield column([uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes], pa.uuid())


def containers(leaf):
    """Three rows again, of which the last is null."""
    last = pa.array([False, False, True])
    offsets = pa.array([0, 3, 3, 3], pa.int32())
    yield pa.ListArray.from_arrays(offsets, leaf, mask=last)
    yield pa.LargeListArray.from_arrays(offsets.cast(pa.int64()), leaf, mask=last)
    yield pa.FixedSizeListArray.from_arrays(leaf, 1, mask=last)
    yield pa.StructArray.from_arrays([leaf], ["f"], mask=last)
    yield pa.MapArray.from_arrays(offsets, pa.array(["x", "y", "z"]), leaf, mask=last)


def columns():
    for leaf in leaves():
        yield leaf
        yield from containers(leaf)


def every_column():
    """A table with the key `id`, whose other columns are named for their types."""
    named = {f"{place} {column.type}": column for place, column in enumerate(columns())}
    return pa.table({"id": [0, 1, 2], **named})


def plain(value):
    """A value from any library, in a form that compares equal to the same from another."""
    if type(value).__name__ in ("NAType", "NaTType") or (
        isinstance(value, float) and value != value
    ):
        return None
    if type(value).__module__ == "numpy":
        if value.dtype.kind in "mM":
            value = value.astype(f"{value.dtype.kind}8[us]")
        return plain(value.tolist())
    if isinstance(value, pa.MonthDayNano):
        return datetime.timedelta(value.days, microseconds=value.nanoseconds // 1000)
    if isinstance(value, dict):
        if list(value) == ["key", "value"]:
            return plain(list(value.values()))
        return {"f": plain(value["f"])} if "f" in value else plain(list(value.items()))
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime.datetime):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None) if value.tzinfo else value
        return value.date() if value.time() == datetime.time() else value
    if isinstance(value, str) and value.count("-") == 4:
        value = uuid.UUID(value)
    return value.bytes if isinstance(value, uuid.UUID) else value


def check_columns(rows, read, keep=slice(None)):
    """`read(name)` must give the values of each column of `rows`."""
    wrong = []
    for name in rows.column_names[1:]:
        try:
            got = plain(list(read(name)))
        except Exception as error:
            got = f"{type(error).__name__}: {error}"[:120]
        if got != plain(rows[name].to_pylist()[keep]):
            wrong.append(f"{name}: {got}")
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)
