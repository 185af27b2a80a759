"""What Iceberg's readers should make of a table, and what pyiceberg and Polars do make of it."""

import contextlib
import functools
import os
import uuid
from datetime import timedelta
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyiceberg.io import load_file_io
from pyiceberg.table import StaticTable
from pyiceberg.types import ListType, StructType
from stored_types import columns, containers
from test_parquet_interop import TYPES, random_table

types = pa.types
os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")


def s3_properties():
    """For the server that the S3 fixture has put in the environment, if it has."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
    if "//127.0.0.1:" not in endpoint:
        return {}
    return {
        "s3.endpoint": endpoint,
        "s3.region": os.environ["AWS_REGION"],
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
    }


def load(location):
    properties = s3_properties()
    assert properties or "://" not in location
    return StaticTable.from_metadata(location, properties)


def shown(value, kind):
    """A value as docs/iceberg.md says that it is published, in one form for all readers."""
    if value is None:
        return None
    if isinstance(kind, pa.BaseExtensionType):
        return shown(value, kind.storage_type)
    if types.is_dictionary(kind):
        return shown(value, kind.value_type)
    if types.is_map(kind):
        return [
            {"key": shown(k, kind.key_type), "value": shown(v, kind.item_type)} for k, v in value
        ]
    if types.is_struct(kind):
        return {field.name: shown(value[field.name], field.type) for field in kind}
    if types.is_nested(kind):
        return [shown(item, kind.value_type) for item in value]
    if types.is_duration(kind):
        return pa.scalar(value, kind).value
    if types.is_floating(kind):
        return "NaN" if value != value else float(value)
    return value.bytes if isinstance(value, uuid.UUID) else value


def values(rows):
    return {f.name: [shown(v, f.type) for v in rows[f.name].to_pylist()] for f in rows.schema}


def with_pyiceberg(location, **scan):
    return values(load(location).scan(**scan).to_arrow())


def with_polars(location, where=None, **scan):
    frame = pl.scan_iceberg(load(location), reader_override="native", **scan)
    return values((frame if where is None else frame.filter(where)).collect().to_arrow())


def scanned(table):
    return values(table.scan().to_arrow())


def has_structs(kind):
    return isinstance(kind, ListType) and isinstance(kind.element_type, StructType)


def check(location, wanted):
    """Both readers must give these columns in this order, and the rows in theirs."""
    wanted = wanted if isinstance(wanted, dict) else scanned(wanted)
    schema = load(location).schema()
    # Polars is not given a server's address.
    for read in [with_pyiceberg] if "://" in location else [with_pyiceberg, with_polars]:
        found = read(location)
        assert list(found) == list(wanted), read.__name__
        for name, column in wanted.items():
            if read is with_pyiceberg and has_structs(schema.find_field(name).field_type):
                column = [cell or [] for cell in column]  # As docs/iceberg.md warns.
                found[name] = [cell or [] for cell in found[name]]
            assert found[name] == column, (read.__name__, name)


def data_files(location):
    return [task.file.file_path for task in load(location).scan().plan_files()]


def in_place(location):
    """For each data file, whether it is one of the table's own segments."""
    return ["/published/" not in path for path in data_files(location)]


def fetch(reference):
    if reference is None or reference["uri"] is None:
        return reference and reference["data"]
    with load_file_io(s3_properties(), reference["uri"]).new_input(reference["uri"]).open() as file:
        file.seek(reference["offset"])
        return file.read(reference["size"])


def sizes(folder):
    return {path: path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()}


def unusual_leaves():
    for scale in (-3, 5):
        yield pa.array([12, -99, None], pa.decimal128(2, 0)).view(pa.decimal128(2, scale))
    yield pa.array([2**64 - 1, 2**63, None], pa.uint64())
    yield pa.array([2**32 - 1, 2**31, None], pa.uint32())
    yield pa.array([float("nan"), float("-inf"), None], pa.float32())
    yield pa.array([-(10**15) - 1, 10**15 + 1, None], pa.timestamp("us"))
    yield pa.array([-(10**15) - 1, 10**15 + 1, None], pa.timestamp("us", "UTC"))
    yield pa.ExtensionArray.from_storage(pa.bool8(), pa.array([2, 0, None], pa.int8()))
    tensors = pa.array([[1, 2, 3, 4], [5, 6, 7, 8], None], pa.list_(pa.float32(), 4))
    yield pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float32(), [2, 2]), tensors)


@functools.cache
def samples():
    """Tables without a key that have between them every type that Iceberg can hold, by name."""
    arrays = list(columns())
    for leaf in unusual_leaves():
        arrays += [leaf, *containers(leaf)]
    with contextlib.redirect_stdout(None):
        found = {str(kind): random_table(kind, 60) for kind in TYPES}
    for name, rows in list(found.items()):
        # One column that must be copied would take the others along.
        if name.startswith("fixed_size_list"):
            found[f"nullable {name}"] = rows.drop_columns("required")
    for start in range(0, len(arrays), 6):
        leaf = arrays[start]
        found[f"containers of {leaf.type} {start // 6}"] = pa.table(
            {f"c{i}": array for i, array in enumerate(arrays[start : start + 6])}
        )
    return {name: rows for name, rows in found.items() if "(76" not in name and "(60" not in name}


def clean(store):
    store.cleanup(timedelta(0), grace=timedelta(0))
