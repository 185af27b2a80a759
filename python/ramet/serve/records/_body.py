"""Reading the bodies of requests, and bounding the bytes that all of them hold together."""

from __future__ import annotations

import asyncio
from typing import Any, NamedTuple

from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from ..._errors import InvalidError

PATIENCE_SECONDS = 30.0
"""How long a request waits for room, and how long a client may stall."""

MOST_VALUES = 1 << 24
MOST_PARTS = 1 << 16


class Overloaded(Exception):
    """No room came free in time."""


class Budget:
    """The bytes of bodies and answers that are in memory. Only the event loop uses it."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.used = 0
        self.freed = asyncio.Event()


class Share:
    """What one request holds of the budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.held = 0

    async def take(self, size: int) -> None:
        """Wait until that much more fits, and hold it."""
        budget = self._budget
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while budget.used + size > budget.total:
                    budget.freed.clear()
                    await budget.freed.wait()
        except TimeoutError:
            raise Overloaded(
                f"the server's {budget.total:,} bytes for requests are in use; try again"
            ) from None
        self.hold(self.held + size)

    def hold(self, size: int) -> None:
        """Hold exactly that much, whether it fits or not."""
        self._budget.used += size - self.held
        if size < self.held:
            self._budget.freed.set()
        self.held = size


class Body(NamedTuple):
    """The JSON of a request and, if it was a form, the other parts by name."""

    json: bytearray
    parts: dict[str, bytearray] | None
    size: int


class _Form:
    """Gathers the parts of a form. Starlette's own parser would turn their bytes into text."""

    def __init__(self) -> None:
        self.parts: dict[str, bytearray] = {}
        self.ended = False
        self._header = self._value = b""
        self._name: str | None = None
        self._data = bytearray()

    def parser(self, boundary: bytes) -> MultipartParser:
        """Give a parser that fills this form. Keeping it here would keep the parts in a cycle."""
        steps = (
            "header_field",
            "header_value",
            "header_end",
            "headers_finished",
            "part_data",
            "end",
        )
        callbacks: Any = {f"on_{step}": getattr(self, f"_{step}") for step in steps}
        return MultipartParser(boundary, callbacks)

    def _header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._name = parse_options_header(self._value)[1].get(b"name", b"").decode("latin-1")
        self._header = self._value = b""

    def _headers_finished(self) -> None:
        if not self._name or self._name in self.parts:
            raise InvalidError("each part of a form needs a name of its own")
        if len(self.parts) > MOST_PARTS:
            raise InvalidError(f"a form can hold at most {MOST_PARTS:,} payloads")
        self._data = self.parts[self._name] = bytearray()
        self._name = None

    def _part_data(self, data: bytes, start: int, end: int) -> None:
        self._data += memoryview(data)[start:end]

    def _end(self) -> None:
        self.ended = True


async def read(request: Request, share: Share) -> Body:
    """Read a body, once there is room for it. The guard has checked its length."""
    await share.take(int(request.headers.get("content-length", 0)))
    kind, options = parse_options_header(request.headers.get("content-type"))
    form = _Form() if kind == b"multipart/form-data" else None
    text = bytearray()
    keep = form.parser(options.get(b"boundary", b"")).write if form else text.extend
    size, pieces = 0, request.stream()
    while True:
        async with asyncio.timeout(PATIENCE_SECONDS):
            piece = await anext(pieces, None)
        if piece is None:
            break
        size += len(piece)
        if size > share.held:  # Its length was not given.
            await share.take(size - share.held)
        keep(piece)
    if form:
        if not form.ended or "metadata" not in form.parts:
            raise InvalidError("the form is cut off, or has no part named 'metadata'")
        text = form.parts.pop("metadata")
    # Once parsed, a value takes up to 30 times the room of its text.
    if len(text) > MOST_VALUES and await asyncio.to_thread(_count_values, text) > MOST_VALUES:
        raise InvalidError(f"the JSON has more than {MOST_VALUES:,} commas and opening brackets")
    return Body(text, form.parts if form else None, size)


def _count_values(text: bytearray) -> int:
    return sum(map(text.count, b",[{"))
