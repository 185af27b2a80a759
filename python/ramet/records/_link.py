"""Requests to one store of a server.

A request is sent once. If it fails before its last byte has left, the server cannot have acted on
it. After that, a write without an answer is in doubt.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import re
import select
import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import quote, unquote, urlencode, urlsplit

from .. import _errors
from .._errors import Error, InDoubtError, InvalidError, NotFoundError, StorageError
from .._types import Ref
from ._values import Fields, Record, check_fields, present
from ._wire import PREFIX, split_name

if TYPE_CHECKING:
    from http.client import HTTPConnection

_DEFAULT_TIMEOUT = 60
_PIECE_BYTES = 1 << 20
_IDLE_SECONDS = 2
"""A connection is reused only this long, so that no server or proxy is just then closing it."""

_KINDS: list[type[Error]] = [Error, *Error.__subclasses__()]
_CLASSES = {kind.__name__: kind for kind in _KINDS}
_BY_STATUS: dict[int, type[Error]] = {
    **dict.fromkeys((400, 401, 403, 405, 413), InvalidError),
    404: NotFoundError,
    409: _errors.ExistsError,
}


class Connecting(TypedDict, total=False):
    """The keywords of `connect`."""

    token: str | None
    timeout: float | None


def part_of_path(id: str) -> str:
    """Escape an id for a path."""
    if not isinstance(id, str):
        raise InvalidError(f"an id must be text, not {id!r}")
    return quote(id, safe="")


def encode(value: Any) -> bytes:
    """Spell a request as JSON."""
    try:
        return json.dumps(value, separators=(",", ":"), default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise InvalidError(f"cannot send that as JSON: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} has no place in this field")


class Link:
    """A store on a server, and the version of it that reads see. Threads may share one."""

    def __init__(self, base_url: str, kind: str, name: str, options: Connecting) -> None:
        check_fields("a connection", options, Connecting.__annotations__)
        try:
            url = urlsplit(base_url)
            port = url.port
        except ValueError:
            url, port = urlsplit(""), None
        if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
            raise InvalidError("base_url must be of the form http://host:port or https://host")
        token = options.get("token") or unquote(url.password or "")
        if not re.fullmatch(r"[!-~]*", token):
            raise InvalidError("a token is one word of ASCII letters, digits and punctuation")
        self._timeout = options.get("timeout", _DEFAULT_TIMEOUT)
        if self._timeout is not None and not 0 < self._timeout < 1e9:
            raise InvalidError(f"timeout must be some seconds or None, not {self._timeout!r}")
        self._secure = url.scheme == "https"
        self._address = url.hostname, port or (443 if self._secure else 80)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._collection = f"{url.path.rstrip('/')}{PREFIX}/{kind}"
        self._closed = False
        self._start_afresh()
        self.server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self.name, self._pinned = split_name(name)
        self.info: Record = {}
        self.version = 0

    def __getstate__(self) -> Record:
        return {name: value for name, value in vars(self).items() if name not in ("_idle", "_lock")}

    def __setstate__(self, state: Record) -> None:
        vars(self).update(state)
        self._start_afresh()

    def __del__(self) -> None:
        self._hang_up()

    @classmethod
    def connect(
        cls, base_url: str, kind: str, name: str, options: Connecting, create: Fields | None = None
    ) -> Link:
        """Find a store or, given the settings to `create` it with, make sure that it exists."""
        link = cls(base_url, kind, name, options)
        if create is None or link._pinned is not None:
            link.info = link.read("")
        else:
            body = [encode({"name": name, **create})]
            link.info = link._parse(link._request("POST", link._collection, body))
        link.version = link.info.get("version", 0)
        return link

    def close(self) -> None:
        """Close the connections. Requests that are under way finish."""
        self._closed = True
        self._hang_up()

    def checkout(self, version: Ref) -> None:
        """Have reads see a version or, given "main", the newest again."""
        if version == "main":
            pinned = None
        elif hasattr(version, "__index__") and not isinstance(version, bool):
            pinned = version.__index__()
        else:
            raise InvalidError(f'a remote store checks out a version or "main", not {version!r}')
        self.version = self._parse(self._request("GET", self._target("", pinned)))["version"]
        self._pinned = pinned

    def read(self, path: str, query: Fields | None = None, body: Fields | None = None) -> Any:
        """Give the JSON of a read. One with a `body` is a POST."""
        target = self._target(path, self._pinned, query)
        if body is None:
            return self._parse(self._request("GET", target))
        return self._parse(self._request("POST", target, [encode(present(body))]))

    def fetch(self, path: str, query: Fields | None = None) -> bytes | None:
        """Give the bytes of a read, or None if the store has no such thing."""
        return self._request("GET", self._target(path, self._pinned, query), optional=True)

    def maintain(self, path: str) -> Any:
        """Ask for work that changes no row, which a checked-out handle may do too."""
        return self._parse(self._request("POST", self._target(path, None), [b"{}"]))

    def write(
        self,
        method: str,
        path: str,
        body: Fields,
        query: Fields | None = None,
        payloads: Mapping[int, bytes] | None = None,
    ) -> Record:
        """Make a commit, and give the answer. `payloads` go raw, each named by its row's index."""
        if self._pinned is not None:
            raise InvalidError(
                f"version {self._pinned} is checked out, and cannot change; "
                "call checkout('main') to write again"
            )
        pieces, kind = [encode(body)], "application/json"
        if payloads:
            pieces, kind = _multipart({"metadata": pieces[0], **payloads})
        target = self._target(path, None, query)
        data = self._request(method, target, pieces, kind, writes=True)
        answer: Record = self._parse(data, writes=True)
        with self._lock:
            if self._pinned is None:
                self.version = max(self.version, answer["version"])
        return answer

    def _target(self, path: str, version: int | None, query: Fields | None = None) -> str:
        pairs = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in present(query or {}).items()
        }
        name = self.name if version is None else f"{self.name}@{version}"
        return f"{self._collection}/{name}{path}?{urlencode(pairs, doseq=True)}".removesuffix("?")

    def _parse(self, data: bytes | None, *, writes: bool = False) -> Any:
        try:
            return json.loads(data or b"")
        except ValueError:
            cause = "it does not answer as `ramet serve --records` does"
            raise self._unanswered(cause, writes) from None

    def _request(
        self,
        method: str,
        target: str,
        pieces: Sequence[bytes] = (),
        kind: str = "application/json",
        *,
        writes: bool = False,
        optional: bool = False,
    ) -> bytes | None:
        from http.client import HTTPException

        headers = dict(self._headers)
        if pieces:
            headers |= {"Content-Type": kind, "Content-Length": str(sum(map(len, pieces)))}
        # The timeout is for each piece.
        body: Any = (
            memoryview(piece)[start : start + _PIECE_BYTES]
            for piece in pieces
            for start in range(0, len(piece), _PIECE_BYTES)
        )
        sent = False
        connection = self._connection()
        try:
            connection.request(method, target, body if pieces else None, headers)
            sent = True
            with connection.getresponse() as response:
                status, data = response.status, response.read()
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError | HTTPException):
                raise
            timed_out = isinstance(error, TimeoutError)
            cause = f"silent for {self._timeout} s" if timed_out else str(error)
            raise self._unanswered(cause, sent and writes) from error
        self._idle.append((time.monotonic(), connection))
        if self._closed:
            self._hang_up()
        if 200 <= status < 300:
            return data
        try:
            reason = json.loads(data)["error"]
            # A failure that the server did not foresee may have come after the commit.
            usual = (
                InDoubtError if writes and status == 500 else _BY_STATUS.get(status, StorageError)
            )
            refusal = _CLASSES.get(reason.get("class"), usual)(reason["message"])
        except (ValueError, LookupError, TypeError, AttributeError):
            # A proxy spoke, and one that failed may have passed the request on first.
            cause = f"HTTP {status} {data[:200].decode(errors='replace')!r}"
            raise self._unanswered(cause, writes and status >= 500) from None
        if optional and status == 404:
            return None
        if isinstance(refusal, InDoubtError):
            refusal.id = reason.get("id", "")
        raise refusal

    def _unanswered(self, cause: str, in_doubt: bool) -> Error:
        if in_doubt:
            return InDoubtError(f"{self.server} did not say whether the write landed: {cause}")
        return StorageError(f"the request to {self.server} failed: {cause}")

    def _connection(self) -> HTTPConnection:
        from http.client import HTTPConnection, HTTPSConnection

        if self._closed:
            raise InvalidError("the store is closed")
        if self._process != os.getpid():
            self._hang_up()  # This closes only the child's copies of the sockets.
            self._start_afresh()
        with contextlib.suppress(IndexError):
            while True:
                since, connection = self._idle.pop()
                if time.monotonic() - since < _IDLE_SECONDS and _is_quiet(connection):
                    return connection
                connection.close()
        kind = HTTPSConnection if self._secure else HTTPConnection
        return kind(*self._address, timeout=self._timeout)

    def _start_afresh(self) -> None:
        self._idle: collections.deque[tuple[float, HTTPConnection]] = collections.deque()
        self._lock = threading.Lock()
        self._process = os.getpid()

    def _hang_up(self) -> None:
        with contextlib.suppress(IndexError, AttributeError):  # The latter if never connected.
            while True:
                self._idle.pop()[1].close()


def _is_quiet(connection: HTTPConnection) -> bool:
    """An idle connection has something to read only if the other side has closed it."""
    if connection.sock is None:
        return False
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return not poll.poll(0)


def _multipart(parts: Mapping[Any, bytes]) -> tuple[list[bytes], str]:
    """Give the pieces of a form, and its content type."""
    boundary = os.urandom(16).hex()
    pieces = []
    for name, data in parts.items():
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'
        pieces += [head.encode(), data, b"\r\n"]
    return [*pieces, f"--{boundary}--\r\n".encode()], f"multipart/form-data; boundary={boundary}"
