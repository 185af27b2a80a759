"""Context for asyncio."""

from __future__ import annotations

import asyncio
from typing import Any, Self

from .._types import Location
from ._context import Context
from ._threaded import Threaded, in_thread


class AsyncContext(Threaded[Context]):
    """A `Context` whose calls run in threads. Cancelling a call does not undo its write."""

    def __init__(self, sync_ctx: Context) -> None:
        super().__init__(sync_ctx)

    @classmethod
    async def create(cls, uri: Location, **options: Any) -> Self:
        """Open a context, making it if need be. The keywords are those of `Context`."""
        return cls(await asyncio.to_thread(Context, uri, **options))

    def uri(self) -> str:
        """Give the store's absolute location."""
        return self._blocking.uri()

    def branch(self) -> str:
        """Give the name of the branch."""
        return self._blocking.branch()

    def entries(self) -> int:
        """Count the stored records."""
        return self._blocking.entries()

    def version(self) -> int:
        """Give the version that reads see."""
        return self._blocking.version()

    def snapshot(self, label: str | None = None) -> str:
        """Tag the version that reads see, and give the label."""
        return self._blocking.snapshot(label)

    def fork(self, branch_name: str) -> Self:
        """Give a context on a new branch."""
        return type(self)(self._blocking.fork(branch_name))

    async def merge(self, branch: AsyncContext | str) -> int:
        """Bring in what a fork changed, and give the version."""
        name = branch if isinstance(branch, str) else branch.branch()
        return await asyncio.to_thread(self._blocking.merge, name)

    add = in_thread(Context.add)
    add_many = in_thread(Context.add_many)
    upsert = in_thread(Context.upsert)
    upsert_many = in_thread(Context.upsert_many)
    update = in_thread(Context.update)
    delete = in_thread(Context.delete)
    forget = in_thread(Context.forget)
    erase = in_thread(Context.erase)
    ingest_records = in_thread(Context.ingest_records)
    ingest_jsonl = in_thread(Context.ingest_jsonl)
    ingest_messages = in_thread(Context.ingest_messages)
    get = in_thread(Context.get)
    get_blob = in_thread(Context.get_blob)
    list = in_thread(Context.list)
    related = in_thread(Context.related)
    search = in_thread(Context.search)
    retrieve = in_thread(Context.retrieve)
    export_training = in_thread(Context.export_training)
    checkout = in_thread(Context.checkout)
    compact = in_thread(Context.compact)
    compaction_stats = in_thread(Context.compaction_stats)
    evaluate = in_thread(Context.evaluate)
    evaluate_versions = in_thread(Context.evaluate_versions)
    put_payload = in_thread(Context.put_payload)
    fetch_payload = in_thread(Context.fetch_payload)
    migrate_relationships = in_thread(Context.migrate_relationships)
