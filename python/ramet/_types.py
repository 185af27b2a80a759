"""Small public values, and the type aliases that the package shares."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeAlias, TypedDict

Data: TypeAlias = Any
"""A dict, dicts, record batches, or anything with `__arrow_c_stream__` or `__arrow_c_array__`."""

Columns: TypeAlias = Sequence[str] | None
Index: TypeAlias = int | Sequence[int] | None
Params: TypeAlias = Sequence[Any] | None
Location: TypeAlias = str | os.PathLike[str]
Ref: TypeAlias = int | str | datetime
Report: TypeAlias = dict[str, Any]


class WriteOptions(TypedDict, total=False):
    """The keywords that every write takes."""

    message: str | None
    author: str | None
    expected_version: int | None
    """Fail with `ConflictError` unless the branch is at this version."""


@dataclass(frozen=True, slots=True)
class Commit:
    """What a write did. One that changed nothing has the current version and an empty id."""

    version: int
    rows: int
    id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Blob:
    """Where a blob column puts its payloads, by their size."""

    inline_bytes: int | None = None
    """Payloads up to this size lie in the segment. The default is 4 KiB."""
    packed_bytes: int | None = None
    """Those up to this size share a pack; larger ones get an object each. The default is 4 MiB."""
    dedup: bool = True
    """Whether a payload that the table already holds is referenced instead of stored again."""


class External:
    """A blob value that refers to a range of someone else's object, which is never copied."""

    __slots__ = ("position", "size", "uri")

    def __init__(self, uri: Location, position: int = 0, size: int | None = None) -> None:
        self.uri = os.fspath(uri)
        self.position = position
        self.size = size

    def __repr__(self) -> str:
        return f"External({self.uri!r}, position={self.position}, size={self.size})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, External) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def _fields(self) -> tuple[str, int, int | None]:
        return self.uri, self.position, self.size
