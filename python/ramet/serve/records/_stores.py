"""The stores under the served location: KIND/NAME for each, and _registry, which lists them."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ..._errors import Error, InvalidError, NotFoundError
from ..._options import absolute
from ..._store import Store, open
from ..._types import Location
from ...records._base import Layout, RecordStore, atomically, ensure_tables
from ...records._values import Record
from ...records._wire import check_name
from ._call import Route

_MOST_OPEN = 128
_LISTED = "stores"
_LAYOUT = Layout(pa.schema(dict.fromkeys(("kind", "name"), pa.string())), ("kind", "name"))


class Kind(NamedTuple):
    """One of the four kinds of store.

    `create(uri, settings, options)` opens one, and makes it if need be. `describe` gives what a
    client is told besides its name, location and version.
    """

    name: str
    wrap: type[RecordStore]
    tables: Sequence[str]
    routes: Sequence[Route]
    create: Callable[[str, Record, Record], RecordStore]
    settings: dict[str, type]
    describe: Callable[[Any], Record] = lambda store: {}


class Missing(NotFoundError):
    """There is no such store, or no such version of it."""


class Taken(InvalidError):
    """The store exists, with other settings than those asked for."""


class Stores:
    """Keeps the stores that were used last open. Any threads may call it.

    A handle is never closed while a request may have it, but dropped. None is ever checked out.
    """

    def __init__(self, location: Location, options: Record) -> None:
        self._location = location  # An obstore store is reachable only while it lives.
        self._root = absolute(location).rstrip("/")
        self._options = options
        if not self._root:
            raise InvalidError("name a folder or a prefix to keep the record stores under")
        with contextlib.suppress(NotFoundError), open(self._root, create=False, **options):
            raise InvalidError(
                f"{self._root} is one store; name a folder or a prefix to keep record stores under"
            )
        self._registry = open(f"{self._root}/_registry", **options)
        ensure_tables(self._registry, {_LISTED: _LAYOUT})
        self._open: collections.OrderedDict[tuple[str, str], RecordStore] = (
            collections.OrderedDict()
        )
        self._lock = threading.Lock()
        self._changing = [threading.RLock() for _ in range(64)]

    def close(self) -> None:
        """Close every handle."""
        while self._open:
            self._open.popitem()[1].close()
        self._registry.close()

    def uri(self, kind: Kind, name: str) -> str:
        """Give a store's location. This alone makes a path of a name, and it checks the name."""
        return f"{self._root}/{kind.name}/{check_name(name)}"

    def names(self, kind: Kind) -> list[str]:
        """List the stores of one kind."""
        found = self._registry[_LISTED].scan(["name"], "kind = ?", [kind.name]).to_pylist()
        return sorted(row["name"] for row in found)

    def peek(self, kind: Kind, name: str) -> RecordStore | None:
        """Give a store if it is open, without any I/O."""
        with self._lock:
            if (kind.name, name) in self._open:
                self._open.move_to_end((kind.name, name))
            return self._open.get((kind.name, name))

    def get(self, kind: Kind, name: str, version: int | None = None) -> RecordStore:
        """Give a store's shared handle, or a new one that is fixed to a version."""
        with self._lock_of(kind, name):
            store = self.peek(kind, name)
            if store is None:
                try:
                    head = open(self.uri(kind, name), create=False, **self._options)
                except NotFoundError:
                    head = None
                store = self._keep(kind, name, _wrap(kind, head, f"{name!r}"))
        if version is None:
            return store
        try:
            view = store.store.at(version)
        except NotFoundError:
            view = None
        return _wrap(kind, view, f"{name!r} with a version {version}")

    def drop_if_stale(self, kind: Kind, name: str, store: RecordStore) -> bool:
        """Forget a handle whose store another process has deleted, and say whether it was so."""
        with contextlib.suppress(Error):
            store._table.count()
            return False
        self.forget(kind, name, store)
        return True

    def forget(self, kind: Kind, name: str, store: RecordStore) -> None:
        """Have the next request open the store again."""
        with self._lock:
            if self._open.get((kind.name, name)) is store:
                del self._open[kind.name, name]

    def current(self, kind: Kind, name: str, version: int | None = None) -> RecordStore:
        """Give a store, as `get` does, having made sure that it is still there."""
        if (store := self.peek(kind, name)) is not None:
            self.drop_if_stale(kind, name, store)
        return self.get(kind, name, version)

    def create(self, kind: Kind, name: str, settings: Record) -> tuple[RecordStore, bool]:
        """Make a store, unless it exists with these settings. Also say whether it is new."""
        with self._lock_of(kind, name):
            try:
                known = self.current(kind, name)
            except Missing:
                made = kind.create(self.uri(kind, name), settings, self._options)
                return self._keep(kind, name, made), True
            if any(settings.values()):
                try:
                    kind.create(self.uri(kind, name), settings, self._options).close()
                except InvalidError as error:
                    raise Taken(f"{name!r} exists with other settings: {error}") from None
            return known, False

    def delete(self, kind: Kind, name: str) -> None:
        """Drop a store's tables. Its history stays until a cleanup."""

        def drop(transaction: Store) -> None:
            for table in kind.tables:
                transaction.drop_table(table)

        with self._lock_of(kind, name):
            store = self.current(kind, name)
            self.forget(kind, name, store)
            # If only the first of these lands, the next use of the store lists it again.
            self._registry[_LISTED].delete(where="kind = ? AND name = ?", params=[kind.name, name])
            atomically(store.store, drop)

    def _keep(self, kind: Kind, name: str, store: RecordStore) -> RecordStore:
        listed = self._registry[_LISTED]
        if listed.get((kind.name, name)) is None:
            listed.insert({"kind": kind.name, "name": name}, on_conflict="skip")
        with self._lock:
            self._open[kind.name, name] = store
            oldest = self._open.popitem(last=False) if len(self._open) > _MOST_OPEN else None
        del oldest  # Closing can wait for maintenance, so not under the lock.
        return store

    def _lock_of(self, kind: Kind, name: str) -> threading.RLock:
        return self._changing[hash((kind.name, name)) % len(self._changing)]


def _wrap(kind: Kind, store: Store | None, what: str) -> RecordStore:
    if store is None or not set(kind.tables) <= set(store.tables()):
        raise Missing(f"among the stores of the kind {kind.name!r} there is no {what}")
    return kind.wrap(store)
