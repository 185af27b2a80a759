"""The routes and commits that several kinds of store have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import IO

from ..._errors import InvalidError
from ...records._base import RecordStore
from ...records._values import Record
from ._call import Answer, Call, Route, Write, reply

PAGE = ("limit", "offset")
_MOST_DIMENSIONS = 1 << 16


def check_size(size: object) -> None:
    """Refuse a size of vectors at which a row without one would still take much memory."""
    if isinstance(size, int) and size > _MOST_DIMENSIONS:
        raise InvalidError(f"a served store's vectors have at most {_MOST_DIMENSIONS:,} numbers")


def _replace(store: RecordStore, rows: list[Record]) -> tuple[Sequence[Record], int]:
    return rows, store._replace(rows)


def replacing(rows: list[Record], answer: Callable[[Sequence[Record], int], Answer]) -> Write:
    """Give a write of whole rows. One that a joined row replaced would never be checked."""
    return Write(_replace, rows, answer, frozenset(row["id"] for row in rows))


def added(rows: Sequence[Record], version: int) -> Answer:
    """Answer a write of rows that have ids."""
    return reply({"version": version, "ids": [row["id"] for row in rows], "count": len(rows)}, 201)


def counted(rows: Sequence[Record], version: int) -> Answer:
    """Answer any other write of rows."""
    return reply({"version": version, "count": len(rows)}, 201)


def open_payload(store: RecordStore, key: str, column: str) -> IO[bytes] | None:
    """Open one row's payload, or give None if there is no payload or no such row."""
    table = store._table.snapshot()
    return None if table.get(key, ()) is None else table.open_blob(key, column)


def _checkout(call: Call[RecordStore]) -> Answer:
    """Refuse any version but the one that reads see anyway.

    The client that sends this does not name the version in its later requests, and nothing tells
    them from those of other clients. They would get the newest rows, and take them for old ones.
    """
    wanted, seen = call.fields("version", version=int)["version"], call.store.version()
    if wanted != seen:
        raise InvalidError(
            f"the store is at version {seen}, and a checkout would move all its clients; "
            f"to read version {wanted}, connect to the name '{call.name}@{wanted}'"
        )
    return reply({"version": seen})


def _compact(call: Call[RecordStore]) -> Answer:
    call.fields(target_rows_per_fragment=int, materialize_deletions=bool)
    return reply(call.store._compact())


HISTORY = (
    Route("GET", "/version", lambda call: reply({"version": call.store.version()})),
    Route("POST", "/checkout", _checkout),
    Route("POST", "/compact", _compact, effect="maintain"),
    Route("GET", "/compact/stats", lambda call: reply(call.store._compaction_stats())),
)
