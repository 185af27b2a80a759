"""Writes from many requests that share commits.

The writes that come while a commit is under way make the next one, so none waits for a timer.

1. A write is answered only when its commit is durable, or has failed.
2. A shared commit that is refused wrote nothing. Each of its writes then runs alone, so that only
   those at fault fail, with errors about their own rows.
3. A commit that is in doubt is never repeated.
"""

from __future__ import annotations

import asyncio
import collections
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

from ..._errors import InDoubtError, StorageError
from ._call import Write

SHARED_BYTES = 1 << 20
"""The most that the bodies of one commit hold, so that its rows fit in a record of the log."""

_Outcome = tuple[Sequence[Any], int]
_Key = tuple[Any, Callable[[Any, list[Any]], _Outcome]]


class _Waiting(NamedTuple):
    items: list[Any]
    keys: frozenset[Any]
    size: int
    outcome: asyncio.Future[_Outcome]


class Commits:
    """A queue for each store and kind of write. Only the event loop uses it."""

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._queues: dict[_Key, collections.deque[_Waiting]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def make(self, store: Any, write: Write, size: int) -> _Outcome:
        """Give the results of a write whose body had `size` bytes, and the version."""
        key = store, write.commit
        if size > SHARED_BYTES:
            return await self._commit(key, write.items)
        if key not in self._queues:
            self._queues[key] = collections.deque()
            task = asyncio.create_task(self._drain(key))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        waiting = _Waiting(
            write.items, write.keys, size, asyncio.get_running_loop().create_future()
        )
        self._queues[key].append(waiting)
        return await asyncio.shield(waiting.outcome)

    async def finish(self) -> None:
        """Wait for every write that was queued."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _drain(self, key: _Key) -> None:
        queue = self._queues[key]
        while queue:
            await self._settle(key, _take_group(queue))
        del self._queues[key]

    async def _settle(self, key: _Key, group: list[_Waiting]) -> None:
        try:
            results, version = await self._commit(key, [i for each in group for i in each.items])
        except Exception as error:
            if len(group) == 1 or isinstance(error, InDoubtError | StorageError | MemoryError):
                for waiting in group:
                    waiting.outcome.set_exception(error)
            else:
                # These still share syncs and requests, as any threads that commit together do.
                await asyncio.gather(*(self._settle(key, [waiting]) for waiting in group))
            return
        start = 0
        for waiting in group:
            waiting.outcome.set_result((results[start : start + len(waiting.items)], version))
            start += len(waiting.items)

    async def _commit(self, key: _Key, items: list[Any]) -> _Outcome:
        store, commit = key
        return await asyncio.get_running_loop().run_in_executor(self._threads, commit, store, items)


def _take_group(queue: collections.deque[_Waiting]) -> list[_Waiting]:
    """Take the writes that fit in one commit. Those that repeat a key stay, in their order."""
    group: list[_Waiting] = []
    later: list[_Waiting] = []
    keys: set[Any] = set()
    room = SHARED_BYTES
    while queue and queue[0].size <= room:
        waiting = queue.popleft()
        room -= waiting.size
        (group if keys.isdisjoint(waiting.keys) else later).append(waiting)
        keys |= waiting.keys
    queue.extendleft(reversed(later))
    return group
