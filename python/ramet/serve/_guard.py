"""What every request passes first: its `Host`, its token, its `Origin` and its size."""

from __future__ import annotations

import base64
import hmac
import ipaddress
import re
from collections.abc import Callable, Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._errors import InvalidError

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?", re.ASCII)
_CODES = {401: "UNAUTHORIZED", 403: "FORBIDDEN", 413: "PAYLOAD_TOO_LARGE"}
# What a response has unless it says otherwise: whatever it holds runs nothing and loads nothing.
_HEADERS = {
    "content-security-policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    """ASGI middleware that refuses a request before the application sees it.

    Args:
        app: The application.
        token: What `Authorization` must hold, as a bearer token or as the password of any user.
        hosts: The names that `Host` may hold, besides "localhost" and addresses. "*" is any.
        most_body_bytes: The limit of a body, or a function from a request's scope to its limit.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        token: str | None = None,
        hosts: Iterable[str] = (),
        most_body_bytes: int | Callable[[Scope], int] = 64 << 10,
    ) -> None:
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise InvalidError("a token is one word of ASCII letters, digits and punctuation")
        self._app = app
        self._token = token
        names = [hosts] if isinstance(hosts, str) else hosts
        self._hosts = {"localhost", *(name.lower() for name in names)}
        self._limit = most_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        headers = Headers(scope=scope)
        room = self._limit(scope) if callable(self._limit) else self._limit
        too_large = f"the body is larger than the limit of {room:,} bytes"
        started = cut_off = False

        async def send_guarded(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start" and not cut_off:
                started = True
                sent = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    sent.setdefault(name, value)
            if not cut_off:
                await send(message)

        async def receive_counted() -> Message:
            nonlocal room, cut_off
            if not cut_off:
                message = await receive()
                room -= len(message.get("body", b""))
                if room >= 0:
                    return message
                if not started:
                    await _refusal(headers, 413, too_large)(scope, receive, send_guarded)
                cut_off = True
            return {"type": "http.disconnect"}

        length = headers.get("content-length", "")
        refused = self._objection(scope["method"], headers)
        if not refused and length.isdecimal() and (len(length) > 20 or int(length) > room):
            refused = 413, too_large
        if refused:
            return await _refusal(headers, *refused)(scope, receive, send_guarded)
        try:
            await self._app(scope, receive_counted, send_guarded)
        except ClientDisconnect:
            return

    def _objection(self, method: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return 403, f"this server is not known as {host[:300]!r}; --allow-host adds a name"
        if self._token is not None and not hmac.compare_digest(
            _offered_token(headers), self._token.encode()
        ):
            return 401, "this server needs its token, as a bearer token or as the password"
        origin = headers.get("origin")
        reads = method in ("GET", "HEAD")
        if not reads and origin is not None and origin.lower().partition("://")[2] != host:
            return 403, f"a page of {origin[:300]!r} may not write here"
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but never an address."""
        if not (match := _HOST.fullmatch(host)):
            return False
        name = match[1] or match[2]
        return name in self._hosts or "*" in self._hosts or _is_address(name)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _offered_token(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
    return value.strip().encode() if scheme.lower() == "bearer" else b""


def _refusal(headers: Headers, status: int, message: str) -> Response:
    extra = {"www-authenticate": 'Basic realm="ramet"'} if status == 401 else {}
    if "text/html" in headers.get("accept", ""):
        return PlainTextResponse(message, status, extra)
    return JSONResponse({"error": {"code": _CODES[status], "message": message}}, status, extra)
