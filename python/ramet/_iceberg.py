"""The manifests and the metadata of a snapshot that the library has planned."""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, cast

from pyiceberg.io import InputFile, OutputFile
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, TableMetadataV2
from pyiceberg.table.snapshots import Operation, Snapshot, SnapshotLogEntry, Summary
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.typedef import Record
from pyiceberg.types import DecimalType, NestedField

from ._types import Report

MARK = "ramet.published"
"""The property that tells a publication from any other Iceberg table."""

_PROPERTIES = {
    MARK: "true",
    "gc.enabled": "false",  # The data files are the store's.
    # Before Iceberg 1.11, Spark's vectorised reader lacks the delta encodings.
    "read.parquet.vectorization.enabled": "false",
    "write.metadata.previous-versions-max": "3",
}
_PATH_ID = 2147483546
_CODEC: Final = "deflate"

Add = Callable[[str, bytes], None]


class _Buffer(io.BytesIO):
    def close(self) -> None:
        """Stay readable."""


class _Output(OutputFile):
    """A file in memory, which the library then puts in the store."""

    def __init__(self, prefix: str, name: str) -> None:
        super().__init__(prefix + name)
        self.name = name
        self.buffer = _Buffer()

    def __len__(self) -> int:
        return self.buffer.tell()

    def exists(self) -> bool:
        return False

    def to_input_file(self) -> InputFile:
        raise io.UnsupportedOperation("it is only written")

    def create(self, overwrite: bool = False) -> Any:
        return self.buffer


class _DeletesWriter(ManifestWriterV2):
    """pyiceberg reads manifests of delete files, but has no writer for them."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def _data_file(file: Report) -> DataFile:
    statistics = [column for column in file.get("statistics", []) if "nested" not in column]

    def by_id(what: str, convert: Callable[[Any], Any] = int) -> dict[int, Any]:
        return {column["id"]: convert(column[what]) for column in statistics if what in column}

    # Equal bounds on the path tell readers the one data file that the deletes are for.
    target = {_PATH_ID: file["of"].encode()} if "of" in file else {}
    return DataFile.from_args(
        content=DataFileContent.POSITION_DELETES if file["deletes"] else DataFileContent.DATA,
        file_path=file["path"],
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=file["rows"],
        file_size_in_bytes=file["bytes"],
        column_sizes={},
        value_counts={column["id"]: file["rows"] for column in statistics},
        null_value_counts=by_id("nulls"),
        nan_value_counts=by_id("nans"),
        lower_bounds=by_id("lower", bytes.fromhex) | target,
        upper_bounds=by_id("upper", bytes.fromhex) | target,
    )


def _entries(plan: Report) -> Iterator[ManifestEntry]:
    paths = {file["path"] for file in plan["files"]}
    before = plan["previous"]["files"] if plan["previous"] else []
    for file in plan["files"] + [file for file in before if file["path"] not in paths]:
        status, snapshot = ManifestEntryStatus.EXISTING, file["snapshot"]
        if file["path"] not in paths:
            status, snapshot = ManifestEntryStatus.DELETED, plan["snapshot"]
        elif snapshot == plan["snapshot"]:
            status = ManifestEntryStatus.ADDED
        yield ManifestEntry.from_args(
            status=status,
            snapshot_id=snapshot,
            sequence_number=file["sequence"],
            file_sequence_number=file["sequence"],
            data_file=_data_file(file),
        )


def _write_manifests(
    plan: Report, schema: Schema, entries: Sequence[ManifestEntry], parent: int | None, add: Add
) -> str:
    manifests: list[ManifestFile] = []
    for name, kind, content in [
        ("data.avro", ManifestWriterV2, DataFileContent.DATA),
        ("deletes.avro", _DeletesWriter, DataFileContent.POSITION_DELETES),
    ]:
        own = [entry for entry in entries if entry.data_file.content == content]
        if not own:
            continue
        output = _Output(plan["prefix"], name)
        with kind(UNPARTITIONED_PARTITION_SPEC, schema, output, plan["snapshot"], _CODEC) as writer:
            for entry in own:
                writer.add_entry(entry)
        manifests.append(writer.to_manifest_file())
        add(name, output.buffer.getvalue())
    output = _Output(plan["prefix"], "list.avro")
    with write_manifest_list(
        2, output, plan["snapshot"], parent, plan["sequence"], _CODEC
    ) as lists:
        if manifests:
            lists.add_manifests(manifests)
    add(output.name, output.buffer.getvalue())
    return output.location


def _summary(plan: Report, entries: Sequence[ManifestEntry]) -> Summary:
    counts = {"total-equality-deletes": 0}
    statuses = ManifestEntryStatus
    for data, deletes, wanted in [
        ("total", "total", (statuses.ADDED, statuses.EXISTING)),
        ("added", "added", (statuses.ADDED,)),
        ("deleted", "removed", (statuses.DELETED,)),
    ]:
        files = [entry.data_file for entry in entries if entry.status in wanted]
        rows = [file.record_count for file in files if file.content == DataFileContent.DATA]
        counts[f"{data}-data-files"], counts[f"{data}-records"] = len(rows), sum(rows)
        counts[f"{deletes}-delete-files"] = len(files) - len(rows)
        counts[f"{deletes}-position-deletes"] = sum(f.record_count for f in files) - sum(rows)
        counts[f"{deletes}-files-size"] = sum(file.file_size_in_bytes for file in files)
    removes = ("deleted-data-files", "added-delete-files", "removed-delete-files")
    return Summary(
        Operation.OVERWRITE if any(counts[name] for name in removes) else Operation.APPEND,
        **{name: str(n) for name, n in counts.items() if n or name.startswith("total")},
        **{f"ramet.{name}": str(plan[name]) for name in ("table", "branch", "version")},
    )


def _promotes(old: NestedField, new: NestedField) -> bool:
    before, after = old.field_type, new.field_type
    if new.required and not old.required:
        return False
    if isinstance(before, DecimalType) and isinstance(after, DecimalType):
        return before.scale == after.scale and before.precision <= after.precision
    if not before.is_primitive:
        return type(before) is type(after)
    return before == after or (str(before), str(after)) in [("int", "long"), ("float", "double")]


def _evolves(old: Schema, new: Schema) -> bool:
    """Readers take an old snapshot's bounds by today's types, so those must follow the rules."""
    fields = index_by_id(new)
    return all(
        _promotes(field, fields[id]) for id, field in index_by_id(old).items() if id in fields
    )


def misread_by_pyiceberg(plan: Report) -> list[str]:
    """Name the lists and maps of structs that have nulls, which it reads as empty in any table."""
    with_nulls = {c["id"] for f in plan["files"] for c in f.get("statistics", []) if c["nulls"]}

    def holds_structs(kind: Any) -> bool:
        items = isinstance(kind, dict) and kind.get("element", kind.get("value"))
        return isinstance(items, dict) and items["type"] == "struct"

    return [f["name"] for f in plan["fields"] if f["id"] in with_nulls and holds_structs(f["type"])]


def schema_of(metadata: TableMetadata, snapshot: Snapshot) -> Schema:
    """Give the schema that a snapshot was written with."""
    return cast(Schema, metadata.schema_by_id(cast(int, snapshot.schema_id)))


def numbered(schema: Schema, known: Sequence[Schema]) -> Schema:
    """Give the equal one among `known`, or else this with the next id, as Iceberg itself does."""
    fresh = Schema(*schema.fields, schema_id=max((s.schema_id for s in known), default=-1) + 1)
    return next((other for other in known if other == schema), fresh)


def describe(plan: Report, add: Add) -> TableMetadataV2:
    """Write the manifests through `add`, and give the table's metadata with the new snapshot."""
    last = TableMetadataUtil.parse_raw(plan["previous"]["metadata"]) if plan["previous"] else None
    schema = numbered(
        Schema.model_validate({"fields": plan["fields"]}), last.schemas if last else []
    )
    schemas = {schema.schema_id: schema}
    history: list[Snapshot] = []
    for old in reversed(last.snapshots if last else []):
        then = schema_of(cast(TableMetadata, last), old)
        if old.snapshot_id not in plan["kept"] or not _evolves(then, schema):
            break
        history.insert(0, old)
        schemas[then.schema_id] = then
    entries = list(_entries(plan))
    parent = last.current_snapshot_id if last else None
    now = max(time.time_ns() // 10**6, last.last_updated_ms + 1 if last else 0)
    snapshot = {
        "snapshot-id": plan["snapshot"],
        "parent-snapshot-id": parent,
        "sequence-number": plan["sequence"],
        "timestamp-ms": now,
        "manifest-list": _write_manifests(plan, schema, entries, parent, add),
        "summary": _summary(plan, entries),
        "schema-id": schema.schema_id,
    }
    history.append(Snapshot.model_validate(snapshot))
    return TableMetadataV2.model_validate(
        ({"table-uuid": last.table_uuid} if last else {})
        | {
            "location": plan["location"],
            "last-updated-ms": now,
            "last-sequence-number": plan["sequence"],
            "last-column-id": max(schema.highest_field_id, last.last_column_id if last else 0),
            "schemas": [schemas[id] for id in sorted(schemas)],
            "current-schema-id": schema.schema_id,
            "partition-specs": [UNPARTITIONED_PARTITION_SPEC],
            "last-partition-id": UNPARTITIONED_PARTITION_SPEC.last_assigned_field_id,
            "sort-orders": [UNSORTED_SORT_ORDER],
            "properties": _PROPERTIES,
            "current-snapshot-id": plan["snapshot"],
            "snapshots": history,
            "snapshot-log": [SnapshotLogEntry.model_validate(old.model_dump()) for old in history],
        }
    )
