"""Context for asyncio."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from .._types import Location
from ._context import Context

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _in_thread(
    method: Callable[Concatenate[Context, _Arguments], _Result],
) -> Callable[Concatenate[AsyncContext, _Arguments], Coroutine[Any, Any, _Result]]:
    @functools.wraps(method)
    async def call(
        self: AsyncContext, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        return await asyncio.to_thread(method, self._context, *args, **kwargs)

    return call


class AsyncContext:
    """A `Context` whose calls run in threads. Cancelling a call does not undo its write."""

    def __init__(self, sync_ctx: Context) -> None:
        self._context = sync_ctx

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @classmethod
    async def create(cls, uri: Location, **options: Any) -> Self:
        """Open a context, making it if need be. The keywords are those of `Context`."""
        return cls(await asyncio.to_thread(Context, uri, **options))

    def uri(self) -> str:
        """Give the store's absolute location."""
        return self._context.uri()

    def branch(self) -> str:
        """Give the name of the branch."""
        return self._context.branch()

    def entries(self) -> int:
        """Count the stored records."""
        return self._context.entries()

    def version(self) -> int:
        """Give the version that reads see."""
        return self._context.version()

    def snapshot(self, label: str | None = None) -> str:
        """Tag the version that reads see, and give the label."""
        return self._context.snapshot(label)

    def fork(self, branch_name: str) -> Self:
        """Give a context on a new branch."""
        return type(self)(self._context.fork(branch_name))

    async def merge(self, branch: AsyncContext | str) -> int:
        """Bring in what a fork changed, and give the version."""
        name = branch if isinstance(branch, str) else branch.branch()
        return await asyncio.to_thread(self._context.merge, name)

    add = _in_thread(Context.add)
    add_many = _in_thread(Context.add_many)
    upsert = _in_thread(Context.upsert)
    upsert_many = _in_thread(Context.upsert_many)
    update = _in_thread(Context.update)
    delete = _in_thread(Context.delete)
    forget = _in_thread(Context.forget)
    ingest_records = _in_thread(Context.ingest_records)
    ingest_jsonl = _in_thread(Context.ingest_jsonl)
    ingest_messages = _in_thread(Context.ingest_messages)
    get = _in_thread(Context.get)
    get_blob = _in_thread(Context.get_blob)
    list = _in_thread(Context.list)
    related = _in_thread(Context.related)
    search = _in_thread(Context.search)
    retrieve = _in_thread(Context.retrieve)
    export_training = _in_thread(Context.export_training)
    checkout = _in_thread(Context.checkout)
    compact = _in_thread(Context.compact)
    compaction_stats = _in_thread(Context.compaction_stats)
    close = _in_thread(Context.close)
