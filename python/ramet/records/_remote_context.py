"""RemoteContext: a context that a server keeps, for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Self, Unpack

from .._calls import explained
from .._errors import InvalidError
from ._context_filters import choose
from ._context_rows import BINARY, TEXT, TIMES, Changes, RecordFields, with_payload
from ._link import Connecting, Link, encode, part_of_path
from ._remote import Remote
from ._threaded import Threaded, in_thread, request_threads
from ._values import Fields, Record, present, time_text, to_json, to_time
from ._wire import from_base64, renamed, to_base64

Records = list[Record]


@explained
class ContextClient(Remote):
    """The blocking calls behind `RemoteContext`."""

    def add(
        self,
        role: str = "user",
        content: Any = None,
        content_type: str | None = None,
        *,
        embedding: Sequence[float] | None = None,
        **fields: Unpack[RecordFields],
    ) -> Record:
        """Add a record, as `Context.add` does. Give the `version`, the `ids` and the `count`."""
        given = {"content": content, "content_type": content_type, "embedding": embedding}
        return self.add_many([{"role": role, **given, **fields}])

    def add_many(self, records: Iterable[Fields]) -> Record:
        """Add records in one commit, or none of them. Each is a dict of `add`'s arguments."""
        if not (new := _new(records)):
            return {"version": self.version(), "ids": [], "count": 0}
        return self._link.write("POST", "/records", {"records": new})

    def upsert(
        self,
        role: str = "user",
        content: Any = None,
        content_type: str | None = None,
        *,
        embedding: Sequence[float] | None = None,
        key: str = "external_id",
        **fields: Unpack[RecordFields],
    ) -> Record:
        """Add a record that supersedes the one with the same `external_id`, if there is one."""
        given = {"content": content, "content_type": content_type, "embedding": embedding}
        return self.upsert_many([{"role": role, **given, **fields}], key=key)[0]

    def upsert_many(self, records: Iterable[Fields], *, key: str = "external_id") -> Records:
        """Upsert in one commit. Give each one's `inserted`, `replaced_id`, `version`, `record`."""
        if not (new := _new(records)):
            return []
        answer = self._link.write("PUT", "/records/batch", {"records": new, "key": key})
        return [_outcome(result | {"version": answer["version"]}) for result in answer["results"]]

    def update(
        self,
        *,
        id: str | None = None,
        external_id: str | None = None,
        embedding: Sequence[float] | None = None,
        **changes: Unpack[Changes],
    ) -> Record:
        """Supersede a visible record by a copy with other values in the fields given."""
        body = _one_of(id, external_id) | {"patch": _spelled({**changes, "embedding": embedding})}
        return _outcome(self._link.write("PATCH", "/records", body))

    def delete(self, *, id: str | None = None, external_id: str | None = None) -> bool:
        """Delete a record, and say whether there was one. Earlier versions keep it."""
        query = _one_of(id, external_id)
        path = f"/records/{part_of_path(query.pop('id'))}" if "id" in query else "/records"
        return bool(self._link.write("DELETE", path, {}, query)["deleted"])

    def get(self, *, id: str | None = None, external_id: str | None = None) -> Record | None:
        """Give a visible record with its payload, or None."""
        query = _one_of(id, external_id)
        last = part_of_path(query.pop("id")) if "id" in query else "by-external-id"
        record = self._link.read(f"/records/{last}", query)["record"]
        return record and _received(record)

    def fetch_payload(self, id: str) -> bytes | None:
        """Have the server read a record's `payload_uri`. Give None if there is no such record."""
        return self._link.fetch(f"/records/{part_of_path(id)}/payload")

    def list(
        self,
        limit: int | None = None,
        offset: int | None = None,
        filters: Fields | None = None,
        *,
        include_expired: bool = False,
        include_retired: bool = False,
    ) -> Records:
        """Give the records that pass the filters, in the order in which they were added."""
        query = {"limit": limit, "offset": offset, **_shown(include_expired, include_retired)}
        query["filters"] = None if filters is None else encode(_filters(filters))
        return [*map(_received, self._link.read("/records", query)["records"])]

    def related(
        self,
        target_id: str,
        relation: str | None = None,
        limit: int | None = None,
        *,
        include_expired: bool = False,
        include_retired: bool = False,
    ) -> Records:
        """Give the records that have a relationship to `target_id`."""
        query = {"target_id": target_id, "relation": relation, "limit": limit}
        answer = self._link.read(
            "/records/related", query | _shown(include_expired, include_retired)
        )
        return [*map(_received, answer["records"])]

    def search(
        self,
        query: Any,
        limit: int | None = None,
        filters: Fields | None = None,
        *,
        include_expired: bool = False,
        include_retired: bool = False,
        include_relationships: bool = False,
    ) -> Records:
        """Give the records nearest to a vector, each with its `distance`."""
        body = {"query": query, "limit": limit} | _shown(include_expired, include_retired)
        return self._ranked("/search", body, filters, include_relationships)

    def retrieve(
        self,
        *,
        text: str | None = None,
        vector: Any = None,
        limit: int | None = None,
        filters: Fields | None = None,
        include_expired: bool = False,
        include_retired: bool = False,
        include_relationships: bool = False,
        fusion: str | None = None,
    ) -> Records:
        """Rank by text, by vector or by both, and give the best with their fused `score`."""
        body = {"text": text, "vector": vector, "limit": limit, "fusion": fusion}
        body |= _shown(include_expired, include_retired)
        return self._ranked("/retrieve", body, filters, include_relationships)

    def compact(
        self,
        *,
        target_rows_per_fragment: int | None = None,
        materialize_deletions: bool | None = None,
    ) -> Record:
        """Flush and compact now, instead of in the background. The keywords have no effect."""
        return dict(self._link.maintain("/compact"))

    def compaction_stats(self) -> Record:
        """Count the segments and the calls of `compact` that the server has had."""
        return dict(self._link.read("/compact/stats"))

    def _ranked(self, path: str, body: Record, filters: Fields | None, edges: bool) -> Records:
        body |= {"filters": filters and _filters(filters), "include_relationships": bool(edges)}
        hits = self._link.read(path, body=body)["results"]
        return [_received(hit.pop("record")) | hit for hit in hits]


class RemoteContext(Threaded[ContextClient]):
    """A context that `ramet serve --records` keeps. Cancelling a call does not undo its write."""

    def __init__(self, sync_ctx: ContextClient) -> None:
        super().__init__(sync_ctx, request_threads())

    @classmethod
    async def connect(cls, base_url: str, name: str, **options: Unpack[Connecting]) -> Self:
        """Use a context that the server has. The keywords are `token` and `timeout`."""
        link = await asyncio.to_thread(Link.connect, base_url, "contexts", name, options)
        return cls(ContextClient(link))

    @classmethod
    async def connect_or_create(
        cls,
        base_url: str,
        name: str,
        *,
        embedding_dim: int | None = None,
        distance_metric: str | None = None,
        blob_columns: Sequence[str] | None = None,
        vector_index: bool = False,
        **options: Unpack[Connecting],
    ) -> Self:
        """Connect, and make the context if need be, with the settings of `Context`."""
        settings = {
            "embedding_dim": embedding_dim,
            "distance_metric": distance_metric,
            "blob_columns": blob_columns,
            "vector_index": vector_index,
        }
        link = await asyncio.to_thread(Link.connect, base_url, "contexts", name, options, settings)
        return cls(ContextClient(link))

    def version(self) -> int:
        """Give the version as of connecting, or of this handle's last write or checkout."""
        return self._blocking.version()

    add = in_thread(ContextClient.add)
    add_many = in_thread(ContextClient.add_many)
    upsert = in_thread(ContextClient.upsert)
    upsert_many = in_thread(ContextClient.upsert_many)
    update = in_thread(ContextClient.update)
    delete = in_thread(ContextClient.delete)
    get = in_thread(ContextClient.get)
    fetch_payload = in_thread(ContextClient.fetch_payload)
    list = in_thread(ContextClient.list)
    related = in_thread(ContextClient.related)
    search = in_thread(ContextClient.search)
    retrieve = in_thread(ContextClient.retrieve)
    checkout = in_thread(ContextClient.checkout)
    compact = in_thread(ContextClient.compact)
    compaction_stats = in_thread(ContextClient.compaction_stats)


def _one_of(id: str | None, external_id: str | None) -> Record:
    chosen = present({"id": id, "external_id": external_id})
    if len(chosen) != 1 or not all(isinstance(value, str) for value in chosen.values()):
        raise InvalidError("give exactly one of id and external_id, as text")
    return chosen


def _shown(include_expired: bool, include_retired: bool) -> Record:
    return {"include_expired": bool(include_expired), "include_retired": bool(include_retired)}


def _filters(filters: Fields) -> Record:
    choose(filters, True, True)  # After this, a time can be nothing but a bound.

    def spelled(value: Any) -> Any:
        return value.isoformat() if isinstance(value, datetime) else value

    bounds = {name: spelled(value) for name, value in filters.get("created_at", {}).items()}
    return {name: spelled(value) for name, value in filters.items()} | {"created_at": bounds}


def _spelled(fields: Fields) -> Record:
    sent = present(fields)
    to_json("metadata", sent.get("metadata"))
    return sent | {name: time_text(to_time(name, sent[name])) for name in TIMES if name in sent}


def _new(records: Iterable[Fields]) -> Records:
    new = [_spelled(with_payload(f"record {n}", fields)) for n, fields in enumerate(records)]
    for record in new:
        if BINARY in record:
            record[BINARY] = to_base64(record[BINARY])
    return new


def _received(record: Record) -> Record:
    record[BINARY] = from_base64(BINARY, record[BINARY])
    for name in TIMES:
        record[name] = record[name] and to_time(name, record[name])
    return renamed(record, {TEXT: "text", BINARY: "binary"})


def _outcome(result: Record) -> Record:
    return result | {"record": result["record"] and _received(result["record"])}
