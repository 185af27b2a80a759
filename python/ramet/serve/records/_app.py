"""The application: it finds a request's route, runs it in a thread, and sends the answer."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import parse_qs, unquote

from starlette.requests import ClientDisconnect, Request
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from ... import _errors
from ..._errors import Error, InvalidError, NotFoundError
from ..._types import Location
from ...records._base import RecordStore
from ...records._values import Record
from ...records._wire import PREFIX, split_name
from .._guard import Guard
from . import _body
from ._body import Body, Budget, Overloaded, Share
from ._call import Answer, Call, Refusal, Route, Write, nothing, reply
from ._commits import Commits
from ._contexts import CONTEXTS
from ._datagen import DATAGEN
from ._generic import GENERIC
from ._rollouts import ROLLOUTS
from ._stores import Kind, Missing, Stores, Taken

_Result = TypeVar("_Result")

_KINDS = {kind.name: kind for kind in (CONTEXTS, ROLLOUTS, DATAGEN, GENERIC)}
_PATH = re.compile(rf"{PREFIX}/([^/]+)(?:/([^/]*)(/.*)?)?", re.DOTALL)
_OTHER_BODY_BYTES = 2 << 20
_QUICK_BYTES = 64 << 10
"""A write with a smaller body is checked in less time than handing it to a thread would take."""
_SENT_BYTES = 256 << 10
_READERS = 16
_THREADS = 96

_BAD_VALUES = (TypeError, ValueError, OverflowError, RecursionError)
"""What JSON of the wrong shape leads to, further down."""
_STATUSES: tuple[tuple[Any, int, str], ...] = (
    (Overloaded, 503, "OVERLOADED"),
    (TimeoutError, 408, "TIMEOUT"),
    (Missing, 404, "NOT_FOUND"),
    ((_errors.ExistsError, Taken), 409, "ALREADY_EXISTS"),
    (_errors.ConflictError, 409, "CONFLICT"),
    ((NotFoundError, _errors.ExpiredError, _errors.UnsupportedError), 400, "INVALID_REQUEST"),
    (_BAD_VALUES, 400, "INVALID_REQUEST"),
    (Exception, 500, "INTERNAL"),
)

_log = logging.getLogger("ramet.serve")


def app(
    location: Location,
    *,
    token: str | None = None,
    hosts: Iterable[str] = (),
    most_body_bytes: int = 1 << 30,
    most_bytes_in_flight: int = 2 << 30,
    **options: Any,
) -> ASGIApp:
    """Give an ASGI application that serves the record stores under a folder or a prefix.

    Args:
        location: Where the stores are, or will be.
        token: What clients must send, as a bearer token or as a password.
        hosts: The names that clients may call the server by, besides "localhost" and addresses.
        most_body_bytes: The limit of one write's body.
        most_bytes_in_flight: The limit of all bodies and answers together. Others wait for room.
        options: Keywords of `ramet.open`, for every store.
    """
    if not 0 < most_body_bytes <= most_bytes_in_flight:
        raise InvalidError("most_body_bytes must be from 1 to most_bytes_in_flight")

    def limit(scope: Scope) -> int:
        with contextlib.suppress(Refusal, ValueError):
            if _find(scope).route.effect == "write":
                return most_body_bytes
        return min(most_body_bytes, _OTHER_BODY_BYTES)

    server = _Server(Stores(location, options), Budget(most_bytes_in_flight))
    router = Router(default=server, lifespan=server.lifespan, redirect_slashes=False)
    return Guard(router, token=token, hosts=hosts, most_body_bytes=limit)


class _Place(NamedTuple):
    """What a request asks for. Without a `name` it is about a whole kind, or else the server."""

    route: Route
    kind: Kind | None = None
    name: str = ""
    version: int | None = None
    id: str = ""


def _about_stores(method: str) -> Route:
    """Stand for a request that the server answers itself."""
    return Route(method, "", cast(Any, None))


@functools.cache
def _pattern(path: str) -> re.Pattern[str]:
    return re.compile(path.replace("{}", "(.*)"), re.DOTALL)


def _find(scope: Scope) -> _Place:
    # An id's own slashes may be escaped, so the path is taken apart before it is decoded.
    path = scope["raw_path"].decode().removeprefix(scope.get("root_path", ""))
    method, match = scope["method"], _PATH.fullmatch(path)
    if (method, path) == ("GET", f"{PREFIX}/health"):
        return _Place(_about_stores(method))
    if not match or match[1] not in _KINDS:
        raise Refusal(404, "NOT_FOUND", f"this server has record stores, under {PREFIX}")
    kind = _KINDS[match[1]]
    if match[2] is None and method in ("GET", "POST"):
        return _Place(_about_stores(method), kind)
    name, version = split_name(unquote(match[2] or ""))
    named = kind, name, version
    if match[3] is None and (method == "GET" or (method == "DELETE" and version is None)):
        return _Place(_about_stores(method), *named)
    for route in kind.routes:
        if route.method == method and (found := _pattern(route.path).fullmatch(match[3] or "")):
            return _Place(route, *named, unquote("".join(found.groups()), errors="strict"))
    raise Refusal(405, "INVALID_REQUEST", f"there is no {method} for {path!r:.300}")


def _query(scope: Scope, route: Route) -> dict[str, list[str]]:
    query = parse_qs(scope["query_string"].decode(), keep_blank_values=True, errors="strict")
    # This also catches an id with a "?" that the client did not escape.
    if unknown := set(query) - set(route.query):
        raise InvalidError(f"the query has the unknown name {min(unknown)!r:.200}")
    return query


def _failure(error: Exception, optional: bool) -> Answer:
    if isinstance(error, Refusal):
        return reply({"error": {"code": error.code, "message": str(error)}}, error.status)
    status, code = next(entry[1:] for entry in _STATUSES if isinstance(error, entry[0]))
    reason: Record = {"code": code, "message": str(error)[:2000] or repr(error)}
    if isinstance(error, Error):
        reason["class"] = next(c.__name__ for c in type(error).__mro__ if c.__module__ == "ramet")
    if isinstance(error, _errors.InDoubtError):
        reason["id"] = error.id
    if status == 500:
        _log.error("%s", error, exc_info=None if isinstance(error, Error) else error)
    # There, 404 would pass for a row that is absent.
    return reply({"error": reason}, 410 if optional and status == 404 else status)


class _Server:
    def __init__(self, stores: Stores, budget: Budget) -> None:
        self._stores = stores
        self._budget = budget
        self._threads = ThreadPoolExecutor(_THREADS, "ramet-records")
        self._commits = Commits(self._threads)
        self._readers = asyncio.Semaphore(_READERS)

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object) -> AsyncIterator[None]:
        """Finish the writes that were accepted, before the process ends."""
        yield
        await self._commits.finish()
        await asyncio.to_thread(self._threads.shutdown)
        await asyncio.to_thread(self._stores.close)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, share, optional = Request(scope, receive), Share(self._budget), False
        try:
            try:
                place = _find(scope)
                optional = place.route.optional
                answer = await self._answer(place, request, share)
            except ClientDisconnect:
                return
            except Exception as error:
                answer = _failure(error, optional)
                error.__traceback__ = None  # Its frames hold the body.
            await self._send(answer, request, share, send)
        finally:
            share.hold(0)

    async def _run(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def _read(self, share: Share, function: Callable[..., _Result], *given: Any) -> _Result:
        """Make a piece of an answer. Its size is known only afterwards, so few are made at once."""
        async with self._readers:
            await share.take(0)
            return await self._run(function, *given)

    async def _answer(self, place: _Place, request: Request, share: Share) -> Answer:
        route, kind, name, version, _ = place
        query = _query(request.scope, route)
        if kind is None:
            return reply({"status": "ok"})
        if version is not None and route.effect != "read":
            raise InvalidError(f"version {version} cannot change; to write, connect to {name!r}")
        body = await _body.read(request, share)
        if body.parts is not None and (kind, route.effect) != (ROLLOUTS, "write"):
            raise InvalidError("this route takes JSON, not a form")
        if not route.path:
            return await self._run(self._manage, kind, place, body)
        while True:
            known = self._stores.peek(kind, name) if version is None else None
            store = known or await self._run(self._stores.get, kind, name, version)
            try:
                return await self._perform(route, Call(store, name, place.id, query, body), share)
            except _errors.StorageError:
                self._stores.forget(kind, name, store)  # Its folder may have been replaced.
                raise
            except NotFoundError:
                # Another process may have deleted the store, and even made it again.
                stale = await self._run(self._stores.drop_if_stale, kind, name, store)
                if not stale or known is None:
                    raise

    async def _perform(self, route: Route, call: Call[Any], share: Share) -> Answer:
        if route.effect == "read":
            return cast(Answer, await self._read(share, route.handle, call))
        quick = route.effect == "write" and call.body.size <= _QUICK_BYTES
        made = route.handle(call) if quick else await self._run(route.handle, call)
        if isinstance(made, Write):
            return made.answer(*await self._commits.make(call.store, made, call.body.size))
        return made

    def _manage(self, kind: Kind, place: _Place, body: Body) -> Answer:
        """List, make, describe or delete stores."""
        stores, method = self._stores, place.route.method
        if method == "POST":
            # The location of a store, and the way to it, are the server's to choose.
            settings = Call(None, "", "", {}, body).fields(
                "name", name=str, storage_options=dict, **kind.settings
            )
            settings.pop("storage_options", None)
            name = settings.pop("name")
            store, new = stores.create(kind, name, settings)
            return reply(self._describe(kind, name, store), 201 if new else 200)
        if method == "DELETE":
            stores.delete(kind, place.name)
            return nothing()
        if place.name:
            store = stores.current(kind, place.name, place.version)
            info = self._describe(kind, place.name, store)
            marked = "" if place.version is None else f"@{place.version}"
            return reply(info | {"name": place.name + marked})
        found: list[Record] = []
        for name in stores.names(kind):
            with contextlib.suppress(Missing):
                # Only a context's version is part of the list, and that takes opening it.
                opened = stores.current(kind, name) if kind is CONTEXTS else None
                found.append(self._describe(kind, name, opened))
        return reply({"contexts" if kind is CONTEXTS else "stores": found})

    def _describe(self, kind: Kind, name: str, store: RecordStore | None) -> Record:
        info = {"name": name, "uri": self._stores.uri(kind, name)}
        return info | {"version": store.version(), **kind.describe(store)} if store else info

    async def _send(self, answer: Answer, request: Request, share: Share, send: Send) -> None:
        """Send an answer. A failure on the way cuts it off, so that no client takes it as whole."""
        status, piece, rest, kind, length = answer
        length = len(piece) if rest is None else length
        headers = [] if status == 204 else [(b"content-type", kind.encode())]
        if length is not None and status != 204:
            headers.append((b"content-length", b"%d" % length))
        share.hold(len(piece))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        while piece:
            for start in range(0, len(piece), _SENT_BYTES):
                part = piece[start : start + _SENT_BYTES]
                async with asyncio.timeout(_body.PATIENCE_SECONDS):
                    await send({"type": "http.response.body", "body": part, "more_body": True})
            share.hold(0)
            if rest is None or await request.is_disconnected():
                break
            piece = await self._read(share, next, rest, b"")
            share.hold(len(piece))
        await send({"type": "http.response.body"})
