"""What `connect` gives: stores whose rows are checked here, and kept by a server."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._calls import explained
from .._errors import InvalidError, UnsupportedError
from .._store import Store
from .._types import Ref
from ._base import RecordStore
from ._datagen import DatagenStore
from ._datagen_events import to_event
from ._generic import GenericStore
from ._link import Link, encode, part_of_path
from ._rollout import BLOB, RolloutStore
from ._values import Fields, Record, from_json, present, time_text
from ._wire import decode_value, from_base64, to_base64

Records = list[Record]


@explained
class Remote(RecordStore):
    """A store on a server. Threads may share one, and it can be pickled."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def __repr__(self) -> str:
        return f"<ramet.{type(self).__name__} {self._link.name!r} at {self._link.server}>"

    @property
    def store(self) -> Store:
        """Not for a remote store."""
        raise UnsupportedError(f"the server has this store; open it at {self._link.info['uri']}")

    def close(self) -> None:
        """Close the connections. Every write that has returned is durable."""
        self._link.close()

    def version(self) -> int:
        """Give the version as of connecting, or of this handle's last write or checkout."""
        return self._link.version

    def checkout(self, version: Ref) -> None:
        """Read a version from now on or, given "main", the newest. No other handle is moved."""
        self._link.checkout(version)

    def _write(self, path: str, name: str, rows: Records, **payloads: Any) -> int:
        if not rows:
            return self.version()
        return int(self._link.write("POST", path, {name: rows}, **payloads)["version"])


@explained
class RemoteRolloutStore(Remote, RolloutStore):
    """A `RolloutStore` on a server."""

    def get(self, id: str) -> Record | None:
        """Give one row without its artifact, or None."""
        record: Record | None = self._link.read(f"/records/{part_of_path(id)}")["record"]
        return record

    def get_blob(self, id: str) -> bytes | None:
        """Give one row's artifact, or None."""
        return self._link.fetch(f"/records/{part_of_path(id)}/blob")

    def _replace(self, rows: Sequence[Record]) -> int:
        records = [present(row) for row in rows]
        payloads = {
            index: _bytes_of(BLOB, record.pop(BLOB))
            for index, record in enumerate(records)
            if BLOB in record
        }
        for record in records:
            record["created_at"] = time_text(record["created_at"])
            record["metadata"] = from_json(record.get("metadata"))
        return self._write("/records", "records", records, payloads=payloads)

    def _list(
        self, limit: int | None, offset: int | None, filters: Fields | None
    ) -> Iterator[Record]:
        text = None if filters is None else encode(filters)
        query = {"limit": limit, "offset": offset, "filters": text}
        records: Records = self._link.read("/records", query)["records"]
        return iter(records)


@explained
class RemoteDatagenStore(Remote, DatagenStore):
    """A `DatagenStore` on a server."""

    def fold_item(self, item_id: str, *, load_blobs: bool = False) -> Record | None:
        """Give an item's state, or None if it was never created."""
        path = f"/items/{part_of_path(item_id)}"
        item: Record | None = self._link.read(path, {"load_blobs": bool(load_blobs)})["item"]
        for field in item["fields"].values() if item else ():
            if "value" in field:
                field["value"] = decode_value(field["value"])
            else:
                field["values"] = [*map(decode_value, field["values"])]
        return item

    def item_events(self, item_id: str) -> Records:
        """Give an item's events in sequence order, without the bytes of blobs."""
        return [*self._link.read(f"/items/{part_of_path(item_id)}/events")["events"]]

    def root_events(self, root_item_id: str) -> Records:
        """Give the events of a root and its descendants, ordered by item and sequence."""
        return [*self._link.read(f"/roots/{part_of_path(root_item_id)}/events")["events"]]

    def item_failures(self, item_id: str) -> Records:
        """Give an item's failures, oldest first."""
        return [*self._link.read(f"/items/{part_of_path(item_id)}/failures")["failures"]]

    def overview(self) -> Record:
        """Count the roots by status, the completed steps by name, and the failures."""
        return dict(self._link.read("/overview"))

    def get_blob(self, event_id: str) -> bytes | None:
        """Give the bytes of one event's blob value, or None."""
        return self._link.fetch(f"/blobs/{part_of_path(event_id)}")

    def _root_statuses(self, ids: list[str]) -> dict[str, str]:
        return dict(self._link.read("/root-status", body={"ids": ids})["statuses"])

    def _append(self, rows: Records) -> int:
        events = [present(to_event(dict(row))) for row in rows]
        for event in events:
            del event["digest"]
            if event.get("value", {}).get("kind") == "blob":
                event["value"]["bytes"] = to_base64(event["value"]["bytes"])
        return self._write("/events", "events", events)


@explained
class RemoteGenericStore(Remote, GenericStore):
    """A `GenericStore` on a server."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._columns = dict(link.info["schema"]["columns"])
        self._declared = json.dumps(self._columns).encode()

    def get(self, id: str, columns: Sequence[str] | None = None) -> Record | None:
        """Give one row, or None. Blob columns come only when they are named."""
        query = {"column": None if columns is None else ["id", *columns]}
        found = self._link.fetch(f"/rows/{part_of_path(id)}", query)
        return None if found is None else self._received(json.loads(found))

    def search(
        self, column: str, vector: Any, limit: int = 10, filter: str | None = None
    ) -> Records:
        """Give the rows nearest to a vector by the column's metric, each with `_distance`."""
        body = {"column": column, "vector": vector, "limit": limit, "filter": filter}
        return [*map(self._received, self._link.read("/search", body=body)["rows"])]

    def cleanup_wal(self) -> int:
        """Move the logged rows to segments now, and count the segments that this wrote."""
        return int(self._link.maintain("/merge-wal")["reclaimed"])

    def _replace(self, rows: Sequence[Record]) -> int:
        sent = [
            {name: _sent(name, self._columns[name], value) for name, value in present(row).items()}
            for row in rows
        ]
        return self._write("/rows", "rows", sent)

    def _list(self, limit: int | None, offset: int | None, filter: str | None) -> Iterator[Record]:
        query = {"limit": limit, "offset": offset, "filter": filter}
        return map(self._received, self._link.read("/rows", query)["rows"])

    def _received(self, row: Record) -> Record:
        return {name: _decoded(self._columns.get(name, {}), value) for name, value in row.items()}


def _bytes_of(what: str, payload: Any) -> bytes:
    if isinstance(payload, os.PathLike):
        payload = Path(payload).read_bytes()
    elif hasattr(payload, "read"):
        payload = payload.read()
    if isinstance(payload, str):
        return payload.encode()
    if not isinstance(payload, bytes | bytearray | memoryview):
        kind = type(payload).__name__
        raise InvalidError(f"a remote store takes bytes, a path or a file as {what}, not {kind}")
    return bytes(payload)


def _sent(name: str, spec: Record, value: Any) -> Any:
    if value is None:
        return None
    if spec["type"] == "list" and isinstance(value, list):
        return [_sent(name, spec["item"], item) for item in value]
    if spec["type"] == "binary":
        return to_base64(_bytes_of(f"column {name!r}", value))
    return time_text(value) if spec["type"] == "timestamp" else value


def _decoded(spec: Record, value: Any) -> Any:
    if value is not None and spec.get("type") == "list":
        return [_decoded(spec["item"], item) for item in value]
    return from_base64("a binary value", value) if spec.get("type") == "binary" else value
