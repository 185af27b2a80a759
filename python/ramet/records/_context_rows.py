"""The tables of a context, and the way from a caller's fields to a row and back."""

from __future__ import annotations

import io
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, TypedDict, cast

import pyarrow as pa

from .._arguments import is_instance
from .._errors import InvalidError
from ._base import Layout
from ._providers import EmbeddingProvider, MultiModalEmbeddingProvider, supports_media
from ._values import (
    RELATIONSHIPS,
    TIME,
    Fields,
    Record,
    check_fields,
    from_json,
    generate_id,
    present,
    to_json,
    to_relationships,
    to_time,
    to_vector,
)

RECORDS = "context"
CLAIMS = "context_external_ids"
"""Maps each external id to the newest record that has it. Its key keeps external ids unique."""

TEXT, BINARY = PAYLOADS = ("text_payload", "binary_payload")
SCOPES = ("external_id", "run_id", "bot_id", "session_id", "tenant", "source")
TIMES = ("created_at", "expires_at", "retired_at")
_STATE = {
    "step": pa.int32(),
    "active_plan_id": pa.string(),
    "tokens_used": pa.int32(),
    "custom": pa.string(),
}


class Changes(TypedDict, total=False):
    """The fields that `update` can change, besides the embedding."""

    bot_id: str | None
    session_id: str | None
    tenant: str | None
    source: str | None
    metadata: Fields | None
    state_metadata: Fields | None
    relationships: Sequence[Fields] | None
    expires_at: datetime | str | None
    retention_policy: str | None
    lifecycle_status: str | None
    retired_at: datetime | str | None
    retired_reason: str | None
    payload_uri: str | None
    payload_size: int | None
    payload_checksum: str | None


class RecordFields(Changes, total=False):
    """The fields of a new record, besides its role, content and embedding."""

    external_id: str | None
    run_id: str | None
    created_at: datetime | str | None
    supersedes_id: str | None
    superseded_by_id: str | None


FIELDS = dict.fromkeys(
    ("role", "content", "content_type", "data_type", "embedding", *RecordFields.__annotations__)
)


def layouts(size: int, metric: str, blobs: Sequence[str]) -> dict[str, Layout]:
    """Describe the two tables. The settings are kept in the schema."""
    text = pa.string()
    columns = {
        **dict.fromkeys(("id", *SCOPES, "role", "content_type"), text),
        TEXT: pa.large_string(),
        BINARY: pa.large_binary(),
        "payload_uri": text,
        "payload_size": pa.int64(),
        "payload_checksum": text,
        "embedding": pa.list_(pa.float32(), size),
        "created_at": TIME,
        "state_metadata": pa.struct(_STATE),
        "metadata": text,
        "relationships": RELATIONSHIPS,
        "expires_at": TIME,
        "retention_policy": text,
        "lifecycle_status": text,
        "retired_at": TIME,
        **dict.fromkeys(("retired_reason", "supersedes_id", "superseded_by_id"), text),
        "links": pa.list_(text),
    }
    schema = pa.schema(columns, {"distance_metric": metric})
    return {
        RECORDS: Layout(
            schema, "id", blobs, ("session_id", "links"), () if TEXT in blobs else (TEXT,)
        ),
        CLAIMS: Layout(pa.schema({"external_id": text, "id": text}), "external_id"),
    }


def link(target_id: str, relation: str | None) -> str:
    """Give the entry of the indexed `links` column that stands for a target, or an edge to it."""
    return to_json("a relationship", [target_id, relation])


def to_columns(fields: Fields, size: int) -> Record:
    """Convert the fields that are not None to the form in which they are stored."""
    row = present(fields)
    for name in TIMES:
        if name in row:
            row[name] = to_time(name, row[name])
    if "embedding" in row:
        row["embedding"] = to_vector("the embedding", row["embedding"], size)
    if "metadata" in row:
        row["metadata"] = to_json("metadata", row["metadata"])
    if "state_metadata" in row:
        check_fields("state_metadata", row["state_metadata"], _STATE)
    if "relationships" in row:
        edges = row["relationships"] = to_relationships(row["relationships"])
        row["links"] = [
            link(edge["target_id"], relation)
            for edge in edges
            for relation in (None, edge["relation"])
        ]
    return row


def with_payload(what: str, fields: Fields) -> Record:
    """Check the names in a new record, and put its content in the column that holds it."""
    check_fields(what, fields, FIELDS, ("role",))
    if "content" not in fields:
        raise InvalidError(f"{what} needs the field 'content'")
    record = present(fields)
    if "data_type" in record and "content_type" in record:
        raise InvalidError(f"{what} has both content_type and data_type; give only one")
    column, payload, content_type = _payload(record.pop("content", None))
    record[column] = payload
    record.setdefault("content_type", record.pop("data_type", content_type))
    return record


def new_row(what: str, fields: Fields, size: int, run_id: str) -> Record:
    """Check a new record, and give its row."""
    row = to_columns(with_payload(what, fields), size)
    row.setdefault("run_id", run_id)
    row.setdefault("lifecycle_status", "active")
    row.setdefault("created_at", datetime.now(UTC))
    row["id"] = generate_id()
    return row


def _payload(content: Any) -> tuple[str, str | bytes | None, str]:
    """Give the column that holds some content, its value there, and its content type."""
    if content is None or isinstance(content, str):
        return TEXT, content, "text/plain"
    if isinstance(content, bytes | bytearray | memoryview):
        return BINARY, bytes(content), "application/octet-stream"
    sink = io.BytesIO()
    if is_instance(content, "PIL.Image", "Image"):
        content.save(sink, content.format or "PNG")
        return BINARY, sink.getvalue(), f"image/{(content.format or 'PNG').lower()}"
    if hasattr(content, "__arrow_c_stream__") or isinstance(content, pa.RecordBatch):
        frame = pa.table(content)
        with pa.ipc.new_stream(sink, frame.schema) as writer:
            writer.write_table(frame)
        return BINARY, sink.getvalue(), "application/vnd.apache.arrow.stream"
    is_file = hasattr(content, "read") or hasattr(content, "__fspath__")
    if is_file or getattr(content, "ndim", 0) > 0:
        raise InvalidError(
            f"the text of a {type(content).__name__} would not hold its content; pass its bytes"
        )
    return TEXT, str(content), "text/plain"


def embed_missing(provider: EmbeddingProvider, rows: Sequence[Record], size: int) -> None:
    """Fill in the embeddings that the provider can make, with one call for each kind."""
    bare = [row for row in rows if "embedding" not in row]

    def fill(chosen: list[Record], vectors: list[list[float]]) -> None:
        if len(vectors) != len(chosen):
            raise InvalidError(f"the provider gave {len(vectors)} vectors for {len(chosen)} inputs")
        for row, vector in zip(chosen, vectors, strict=True):
            row["embedding"] = to_vector("the provider's embedding", vector, size)

    if texts := [row for row in bare if row.get(TEXT) is not None]:
        fill(texts, provider.embed_texts([row[TEXT] for row in texts]))
    media = [row for row in bare if BINARY in row]
    if media and supports_media(provider):
        items = [(row[BINARY], row["content_type"]) for row in media]
        fill(media, cast(MultiModalEmbeddingProvider, provider).embed_media(items))


def to_record(row: Record) -> Record:
    """Turn a row into a result, in place. What was not read is None."""
    row["text"] = row.pop(TEXT, None)
    row["binary"] = row.pop(BINARY, None)
    row.setdefault("embedding", None)
    row["metadata"] = from_json(row["metadata"])
    row["state_metadata"] = row["state_metadata"] or dict.fromkeys(_STATE)
    row["relationships"] = row.get("relationships") or []
    row.pop("links", None)
    return row
