"""What a route's function is given, and what it gives back."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any, Generic, Literal, NamedTuple, TypeVar

from ..._errors import InvalidError
from ...records._values import Record, check_fields, present, time_text
from ...records._wire import to_base64
from ._body import Body

_Store = TypeVar("_Store")
_PIECE_BYTES = 1 << 20
_PAYLOAD_PIECE_BYTES = 4 << 20
_TYPE_NAMES = {
    str: "text",
    int: "an integer",
    bool: "true or false",
    list: "a list",
    dict: "a dict",
}


class Refusal(Exception):
    """A failure of HTTP itself, rather than of a store."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Answer(NamedTuple):
    """A response. Each piece of the `rest` is made only when the one before has been sent."""

    status: int
    first: bytes
    rest: Iterator[bytes] | None = None
    kind: str = "application/json"
    length: int | None = None


class Write(NamedTuple):
    """A checked write. Those with the same store and `commit` may be joined.

    `commit(store, items)` makes one commit or none, and gives a result for each item, and the
    version. `answer` is given this write's own results, and the version. Writes that have one of
    their `keys` in common are not joined.
    """

    commit: Callable[[Any, list[Any]], tuple[Sequence[Any], int]]
    items: list[Any]
    answer: Callable[[Sequence[Any], int], Answer]
    keys: frozenset[Any] = frozenset()


class Route(NamedTuple):
    """A path under a store. "{}" in it stands for an id, which may hold slashes.

    Where `optional`, 404 means that the store has no such thing, so clients give None.
    """

    method: str
    path: str
    handle: Callable[[Call[Any]], Answer | Write]
    query: Collection[str] = ()
    effect: Literal["read", "write", "maintain"] = "read"
    optional: bool = False


@dataclass
class Call(Generic[_Store]):
    """One request to one store."""

    store: _Store
    name: str
    id: str
    query: dict[str, list[str]]
    body: Body

    def text(self, name: str, *, required: bool = False) -> str | None:
        """Give a value of the query."""
        values = self.query.get(name, ())
        if len(values) > 1 or (required and not values):
            raise InvalidError(f"the query must have {name!r} once")
        return values[0] if values else None

    def _count(self, name: str) -> int | None:
        """Give a value of the query that is a natural number."""
        text = self.text(name)
        if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 21):
            raise InvalidError(f"{name} must be a number from 0, not {text!r:.200}")
        return None if text is None else int(text)

    def page(self) -> tuple[int | None, int | None]:
        """Give the query's `limit` and `offset`."""
        return self._count("limit"), self._count("offset")

    def flag(self, name: str) -> bool:
        """Give a value of the query that is true or false."""
        text = self.text(name)
        if text not in (None, "true", "false"):
            raise InvalidError(f"{name} must be true or false, not {text!r:.200}")
        return text == "true"

    def filters(self) -> Any:
        """Give the JSON in the query's `filters`."""
        text = self.text("filters")
        return None if text is None else parse("filters", text)

    def fields(self, *required: str, **types: type) -> Record:
        """Give the body, which is an object with fields of those types, without its nulls."""
        return typed("the body", parse("the body", self.body.json or "{}"), required, types)

    def rows(self, name: str, **types: type) -> tuple[list[Record], Record]:
        """Give the body's list of objects, which cannot be empty, and its other fields."""
        others = self.fields(name, **{name: list}, **types)
        rows = others.pop(name)
        if not rows or not all(isinstance(row, dict) for row in rows):
            raise InvalidError(f"{name} must be a list of one or more dicts")
        return rows, others


def parse(what: str, text: str | bytearray) -> Any:
    """Parse JSON from a request."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"{what} cannot be read as JSON: {error}") from None


def typed(what: str, given: Any, required: Iterable[str], types: dict[str, type]) -> Record:
    """Check the names and types in an object, and leave out its nulls."""
    check_fields(what, given, types, required)
    fields = present(given)
    for name, value in fields.items():
        if types[name] not in (object, type(value)):
            raise InvalidError(f"{name} must be {_TYPE_NAMES[types[name]]}, not {value!r:.200}")
    return fields


def _spell(value: bytes | datetime) -> str:
    return time_text(value) if isinstance(value, datetime) else to_base64(value)


_encode = json.JSONEncoder(separators=(",", ":"), default=_spell).encode


def reply(value: Any, status: int = 200) -> Answer:
    """Answer with JSON."""
    return Answer(status, _encode(value).encode())


def nothing() -> Answer:
    """Answer with no content."""
    return Answer(204, b"")


def absent(what: str) -> Refusal:
    """Give the failure for a row or payload that the store does not have."""
    return Refusal(404, "NOT_FOUND", f"there is no {what:.300}")


def listing(name: str, rows: Iterable[Record]) -> Answer:
    """Answer with an object that holds one list, of any length."""

    def pieces() -> Iterator[bytes]:
        piece = bytearray(f'{{"{name}":['.encode())
        for comma, row in zip(itertools.chain([b""], itertools.repeat(b",")), rows, strict=False):
            piece += comma + _encode(row).encode()
            if len(piece) >= _PIECE_BYTES:
                yield bytes(piece)
                piece.clear()
        yield bytes(piece + b"]}")

    rest = pieces()
    first = next(rest)
    # The end adds two bytes, so a shorter piece was the last.
    return Answer(200, first, rest if len(first) >= _PIECE_BYTES else None)


def download(what: str, file: IO[bytes] | None) -> Answer:
    """Answer with a payload of any size."""
    if file is None:
        raise absent(what)
    size = file.seek(0, 2)
    file.seek(0)
    rest = iter(lambda: file.read(_PAYLOAD_PIECE_BYTES), b"")
    first = next(rest, b"")
    return Answer(200, first, rest if len(first) < size else None, "application/octet-stream", size)
