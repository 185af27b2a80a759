"""Blocking stores for asyncio."""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Blocking = TypeVar("_Blocking")


class Threaded(Generic[_Blocking]):
    """A store whose calls run in threads. Cancelling a call does not undo its write."""

    def __init__(self, blocking: _Blocking, threads: Executor | None = None) -> None:
        self._blocking = blocking
        self._threads = threads

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the handle. Every write that has returned is durable."""
        await self._call("close")

    async def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(getattr(self._blocking, name), *args, **kwargs)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, contextvars.copy_context().run, call)


def request_threads() -> Executor:
    """Give threads for a remote store, whose calls mostly wait: asyncio's own are too few."""
    return ThreadPoolExecutor(64, "ramet-request")


def in_thread(
    method: Callable[Concatenate[_Blocking, _Arguments], _Result],
) -> Callable[Concatenate[Threaded[_Blocking], _Arguments], Coroutine[Any, Any, _Result]]:
    """Make a coroutine method that calls the blocking store's method of the same name."""

    @functools.wraps(method)
    async def call(
        self: Threaded[_Blocking], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        result: _Result = await self._call(method.__name__, *args, **kwargs)
        return result

    return call
