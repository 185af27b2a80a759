"""Turning chat messages and rows of any shape into a context's records."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypedDict

from .._arguments import choice, positive
from .._errors import InvalidError
from .._types import Location
from ._context_rows import FIELDS
from ._values import Fields, Record, check_fields, present, to_json

if TYPE_CHECKING:
    from ._context import Context


class _Batching(TypedDict, total=False):
    source: str
    batch_size: int
    mode: str


class Options(_Batching, total=False):
    """The keywords of `ingest_records` and `ingest_jsonl`."""

    field_map: Mapping[str, str] | None
    defaults: Fields | None
    preserve_raw: bool
    raw_metadata_key: str


class MessageOptions(_Batching, total=False):
    """The keywords of `ingest_messages`."""

    session_id: str | None
    tenant: str | None
    bot_id: str | None
    external_id_prefix: str | None
    metadata: Fields | None


def read_lines(path: Location) -> Iterator[Fields]:
    """Read a JSON Lines file, skipping blank lines."""
    with open(path, "rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield json.loads(line)
            except ValueError as error:
                raise InvalidError(f"line {number} of {path} is not JSON: {error}") from error


def ingest_records(
    context: Context,
    rows: Iterable[Fields],
    *,
    field_map: Mapping[str, str] | None = None,
    defaults: Fields | None = None,
    source: str = "raw",
    batch_size: int = 1000,
    mode: str = "append",
    preserve_raw: bool = True,
    raw_metadata_key: str = "raw_record",
) -> dict[str, int]:
    """Take each field from the row's key of that name, or the one that `field_map` names."""
    check_fields("field_map", field_map or {}, FIELDS)
    keys = {name: name for name in FIELDS} | dict(field_map or {})
    shared = {"role": "source", "source": source, **(defaults or {})}

    def record(row: Fields) -> Record:
        own = present({name: row.get(key) for name, key in keys.items()})
        raw = {raw_metadata_key: row} if preserve_raw else {}
        parts = [part.get("metadata") or {} for part in (shared, own)]
        if not all(isinstance(part, Mapping) for part in parts):
            raise InvalidError("the metadata of an ingested row must be a dict")
        return shared | own | {"metadata": {**parts[0], **parts[1], **raw} or None}

    return _write(context, map(record, _dicts(rows)), batch_size, mode)


def ingest_messages(
    context: Context,
    messages: Iterable[Fields],
    *,
    external_id_prefix: str | None = None,
    source: str = "raw",
    batch_size: int = 1000,
    mode: str = "append",
    metadata: Fields | None = None,
    **scopes: str | None,
) -> dict[str, int]:
    """Keep text as it is and other content as JSON, with the whole message in the metadata."""
    check_fields("ingest_messages", scopes, MessageOptions.__annotations__)

    def record(number: int, message: Fields) -> Record:
        content = message.get("content")
        is_text = isinstance(content, str)
        whole = message if content is None else content
        return {
            **scopes,
            "role": message.get("role") or "message",
            "content": content if is_text else to_json(f"message {number}", whole),
            "content_type": "text/plain" if is_text else "application/json",
            "external_id": external_id_prefix and f"{external_id_prefix}#message-{number}",
            "source": source,
            "metadata": {**(metadata or {}), "raw_message": message},
        }

    return _write(context, map(record, itertools.count(1), _dicts(messages)), batch_size, mode)


def _dicts(rows: Iterable[Fields]) -> Iterator[Fields]:
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InvalidError(f"row {index} must be a dict, not {type(row).__name__}")
        yield dict(row)


def _write(
    context: Context, records: Iterator[Record], batch_size: int, mode: str
) -> dict[str, int]:
    choice("mode", mode, ("append", "upsert"))
    size = positive("batch_size", batch_size)
    processed = updated = batches = 0
    while batch := list(itertools.islice(records, size)):
        if mode == "append":
            context.add_many(batch)
        else:
            updated += sum(not result["inserted"] for result in context.upsert_many(batch))
        processed += len(batch)
        batches += 1
    return {
        "processed": processed,
        "inserted": processed - updated,
        "updated": updated,
        "batches": batches,
    }
