"""RolloutStore for asyncio."""

from __future__ import annotations

import asyncio
from typing import Any, Self, Unpack

from .._types import Location
from ._link import Connecting
from ._rollout import RolloutStore
from ._threaded import Threaded, in_thread, request_threads
from ._values import Fields, Record


class AsyncRolloutStore(Threaded[RolloutStore]):
    """A `RolloutStore` whose calls run in threads. Cancelling a call does not undo its write."""

    def __init__(self, sync_store: RolloutStore) -> None:
        super().__init__(sync_store, request_threads())

    @classmethod
    async def open(cls, uri: Location, **options: Any) -> Self:
        """Open a store without a server, making it if need be. `options` go to `ramet.open`."""
        return cls(await asyncio.to_thread(RolloutStore.open, uri, **options))

    @classmethod
    async def connect(cls, base_url: str, name: str, **options: Unpack[Connecting]) -> Self:
        """Use a store that `ramet serve --records` has. The keywords are `token` and `timeout`."""
        return cls(await asyncio.to_thread(RolloutStore.connect, base_url, name, **options))

    @classmethod
    async def connect_or_create(
        cls,
        base_url: str,
        name: str,
        *,
        storage_options: Fields | None = None,
        **options: Unpack[Connecting],
    ) -> Self:
        """Connect, and make the store if need be. The server uses storage options of its own."""
        make = RolloutStore.connect_or_create
        return cls(await asyncio.to_thread(make, base_url, name, **options))

    def version(self) -> int:
        """Give the version, as `RolloutStore.version` does."""
        return self._blocking.version()

    async def add_one(self, **fields: Any) -> Record:
        """Write one record, given as keywords."""
        return await self.add(fields)

    add = in_thread(RolloutStore.add)
    flush = in_thread(RolloutStore.flush)
    list = in_thread(RolloutStore.list)
    get_trajectory = in_thread(RolloutStore.get_trajectory)
    get = in_thread(RolloutStore.get)
    get_blob = in_thread(RolloutStore.get_blob)
    checkout = in_thread(RolloutStore.checkout)
