"""The tables of a pipeline's log, and the way from an event to a row and back."""

import hashlib
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from .._arguments import choice
from .._errors import InvalidError
from ._base import Layout
from ._values import TIME, Fields, Record, check_fields, from_json, present, to_json, to_time

EVENTS = "events"
SEQUENCE = "event_sequence"
"""Maps an item and a sequence number to an event. Its key keeps the numbers unique."""

BLOB = "blob"
STEP = ("step_name", "step_kind", "step_index")
POSITION = (*STEP, "enclosing_step", "selector_step")
STEP_KINDS = (
    "root",
    "leaf",
    "sequence",
    "loop",
    "map_reduce",
    "branch",
    "sub_pipeline",
    "conditional",
    "router",
)
ENDINGS = ("completed", "filtered")
FIELD_EVENTS = {"FIELD_SET": "set", "FIELD_APPEND": "append"}

COLUMNS = {
    **dict.fromkeys(("event_id", "item_id", "root_item_id", "parent_item_id"), pa.string()),
    "item_seq": pa.int64(),
    **dict.fromkeys(("checkpoint_id", "event_type", *POSITION), pa.string()),
    "step_index": pa.int64(),
    "attempt": pa.int32(),
    **dict.fromkeys(("run_id", "writer_epoch", "field_name", "field_type"), pa.string()),
    "codec_version": pa.int32(),
    "value": pa.large_string(),
    **dict.fromkeys(("query_tags", "status", "error_type", "error_dump", "traceback"), pa.string()),
    "event_ts": TIME,
    "schema_version": pa.int32(),
}
DEFAULTS: Record = dict.fromkeys(COLUMNS) | {"attempt": 0, "schema_version": 2}
LAYOUTS = {
    EVENTS: Layout(
        pa.schema(COLUMNS | {"digest": pa.binary(32), BLOB: pa.large_binary()}),
        "event_id",
        [BLOB],
        ("item_id", "root_item_id"),
    ),
    SEQUENCE: Layout(
        pa.schema({name: COLUMNS[name] for name in ("item_id", "item_seq", "event_id")}),
        ("item_id", "item_seq"),
    ),
}

_WRITER = ("item_id", "checkpoint_id", "attempt", "run_id", "writer_epoch")
_ALWAYS = ("event_id", "item_id", "root_item_id", "item_seq", "checkpoint_id", "event_type")
_REQUIRED: dict[str, tuple[str, ...]] = {
    "ITEM_CREATED": (),
    **dict.fromkeys(FIELD_EVENTS, (*STEP, "field_name", "field_type", "codec_version", "value")),
    "STEP_STARTED": STEP,
    "STEP_COMPLETED": STEP,
    "FAILED": (*STEP, "error_type"),
    "TERMINAL": ("status",),
}
_KINDS: dict[str, Any] = {
    "int": int,
    "float": int | float,
    "bool": bool,
    "str": str,
    "json": object,
    "blob": bytes | bytearray | memoryview,
}


def to_value(given: Fields) -> Record:
    """Check a field's value, which is a `kind` with a `value`, or with `bytes` for a blob."""
    check_fields("a value", given, ("kind", "value", "bytes", "size", "checksum"), ("kind",))
    kind = given["kind"]
    choice("the kind of a value", kind, tuple(_KINDS))
    name = "bytes" if kind == "blob" else "value"
    value: Any = given.get(name)
    if not isinstance(value, _KINDS[kind]):
        raise InvalidError(f"the {name!r} of a {kind} value cannot be a {type(value).__name__}")
    if kind == "blob":
        data = bytes(value)
        return {"kind": kind, "bytes": data, "size": len(data), "checksum": given.get("checksum")}
    return {"kind": kind, "value": float(value) if kind == "float" else value}


def to_row(what: str, event: Fields) -> Record:
    """Check an event, and give its row. The digest covers all but the time, which a retry moves."""
    check_fields(what, event, COLUMNS, (*_ALWAYS, "run_id", "writer_epoch"))
    row = DEFAULTS | present(event)
    choice(f"the event_type of {what}", row["event_type"], tuple(_REQUIRED))
    check_fields(f"{what}, a {row['event_type']},", row, COLUMNS, _REQUIRED[row["event_type"]])
    if row["event_type"] == "TERMINAL":
        choice(f"the status of {what}", row["status"], ENDINGS)
    if row["step_kind"] is not None:
        choice(f"the step_kind of {what}", row["step_kind"], STEP_KINDS)
    if row["query_tags"] is not None:
        row["query_tags"] = to_json("query_tags", row["query_tags"])
    blob = None
    if row["value"] is not None:
        value = to_value(row["value"])
        blob = value.pop("bytes", None)
        # JSON has no NaN or infinity, but a float field may.
        row["value"] = json.dumps(value) if value["kind"] == "float" else to_json(what, value)
    moment = to_time("event_ts", row.pop("event_ts") or datetime.now(UTC))
    digest = hashlib.sha256(to_json(what, row).encode())
    digest.update(blob or b"")
    return row | {"event_ts": moment, "digest": digest.digest(), BLOB: blob}


def check_checkpoint(rows: Sequence[Record]) -> None:
    """Refuse anything but the field writes and the one completion of a single step."""
    others = [row["event_type"] for row in rows if row["event_type"] not in FIELD_EVENTS]
    if others != ["STEP_COMPLETED"]:
        raise InvalidError(
            "a checkpoint holds field events and exactly one STEP_COMPLETED; "
            f"this one has {', '.join(others) or 'no STEP_COMPLETED'}"
        )
    for name in _WRITER:
        if any(row[name] != rows[0][name] for row in rows):
            raise InvalidError(f"the events of a checkpoint must have the same {name}")


def to_event(row: Record) -> Record:
    """Turn a row into an event, in place. A blob value has its bytes only if they were read."""
    row["event_ts"] = row["event_ts"].isoformat()
    row["query_tags"] = from_json(row["query_tags"])
    value = row["value"] = from_json(row["value"])
    blob = row.pop(BLOB, None)
    if value is not None and value["kind"] == "blob":
        value["bytes"] = blob
    return row
