"""Opening a record store, and changing several of its tables as one."""

from __future__ import annotations

import contextlib
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Self, TypeVar

import pyarrow as pa

from .._calls import explained
from .._errors import ConflictError, ExistsError, InvalidError
from .._store import Store, open
from .._types import Location, Ref
from ._values import Record, generate_id, time_text

_Result = TypeVar("_Result")
_ATTEMPTS = 200
_PIECE_BYTES = 1 << 20


class Layout(NamedTuple):
    """One table of a record store."""

    schema: pa.Schema
    key: str | Sequence[str]
    blobs: Sequence[str] = ()
    indexes: Sequence[str] = ()
    text_indexes: Sequence[str] = ()


def locate(uri: Location) -> Location:
    """Spell lance-context's locations in memory as Ramet does. One without a name is new."""
    match = isinstance(uri, str) and re.fullmatch(r"(?:shared-)?memory:///*(.*)", uri, re.DOTALL)
    return f"memory://{match[1] or generate_id()}" if match else uri


def open_store(uri: Location, **options: Any) -> Store:
    """Open the store under a record store."""
    return open(locate(uri), **options)


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Record]:
    """Give rows as dicts, of which only about a megabyte is made ahead."""
    for batch in batches:
        step = max(1, len(batch) * _PIECE_BYTES // max(batch.get_total_buffer_size(), 1))
        for start in range(0, len(batch), step):
            yield from batch.slice(start, step).to_pylist()


def atomically(store: Store, change: Callable[[Store], _Result]) -> tuple[_Result, int]:
    """Run `change` in a transaction, anew after a conflict. Give its result and the version."""
    attempts = 0
    while True:
        try:
            with store.transaction() as transaction:
                return change(transaction), transaction.commit().version
        except ConflictError:
            attempts += 1
            if attempts == _ATTEMPTS:
                raise
            time.sleep(random.SystemRandom().uniform(0, attempts / 2000))


def ensure_tables(store: Store, layouts: Mapping[str, Layout]) -> None:
    """Make the tables in one commit, unless this or another process has made them."""

    def create(transaction: Store) -> None:
        for name, layout in layouts.items():
            if name in transaction:
                continue
            table = transaction.create_table(name, layout.schema, layout.key, layout.blobs)
            for column in layout.indexes:
                table.create_index(column)
            for column in layout.text_indexes:
                table.create_index(column, "text")

    if not set(layouts) <= set(store.tables()):
        atomically(store, create)


@explained
class RecordStore:
    """What the four stores have in common: a branch, and the version of it that reads see."""

    _TABLE: str

    def __init__(self, store: Store) -> None:
        self._head = store
        self._compactions: list[datetime] = []
        self._compacting = False
        self._look_at(store)

    def __repr__(self) -> str:
        return f"<ramet.{type(self).__name__} of {self._view!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def store(self) -> Store:
        """The Ramet store underneath, for history, SQL, cleanup and the like."""
        return self._view

    def close(self) -> None:
        """Close the handle. Every write is durable already."""
        self._view.close()
        self._head.close()

    def version(self) -> int:
        """Give the version that reads see. Every write makes one."""
        return self._view.version

    def flush(self) -> None:
        """Do nothing: a write is durable and visible when it returns."""

    def checkout(self, version: Ref) -> None:
        """Read a version, tag or time from now on, or follow a branch, given its name."""
        if any(branch["name"] == version for branch in self._head.branches()):
            self._head = self._head.branch(str(version))
            self._look_at(self._head)
        else:
            self._look_at(self._head.at(version))

    def _compact(self) -> dict[str, int]:
        self._compacting = True
        try:
            flushed, compacted = self._head.flush(), self._head.compact()
        finally:
            self._compacting = False
        self._compactions.append(datetime.now(UTC))
        removed = compacted["segments_removed"]
        added = flushed["segments_written"] + compacted["segments_written"]
        return {
            "fragments_removed": removed,
            "fragments_added": added,
            "files_removed": removed,
            "files_added": added,
        }

    def _compaction_stats(self) -> Record:
        stats = self._head.stats()
        return {
            "total_fragments": stats["segments"],
            "is_compacting": self._compacting,
            "last_compaction": time_text(self._compactions[-1]) if self._compactions else None,
            "last_error": stats["maintenance_error"],
            "total_compactions": len(self._compactions),
        }

    def _index_vectors(self, column: str, metric: Literal["l2", "cosine", "dot"]) -> None:
        """Give a column a vector index, unless this or another process has."""
        indexes = self._table.info()["indexes"]
        if not any(index["column"] == column and index["kind"] == "vector" for index in indexes):
            with contextlib.suppress(ExistsError):
                self._table.create_index(column, "vector", metric=metric)

    def _look_at(self, view: Store) -> None:
        self._table = view[self._TABLE]
        self._view = view

    def _writable(self) -> Store:
        if self._view is not self._head:
            raise InvalidError(
                f"version {self.version()} is checked out, and cannot change; "
                f"call checkout({self._head.branch_name!r}) to write again"
            )
        return self._head

    def _replace(self, rows: Sequence[Record]) -> int:
        """Write whole rows, of which the last with each `id` wins. Give the version."""
        self._writable()
        return self._table.upsert({row["id"]: row for row in rows}.values()).version

    def _blob(self, key: str, column: str) -> bytes | None:
        """Give one row's payload, or None if there is no payload or no such row."""
        return (self._table.get(key, [column]) or {}).get(column)
