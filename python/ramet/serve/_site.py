"""The store behind the pages, and the fixed versions of it that requests read."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from .. import _store
from .._errors import StorageError
from .._types import Location
from ._sheet import Sheet

T = TypeVar("T")


class Memo:
    """The newest few results, each for a limited time."""

    def __init__(self, count: int, seconds: float) -> None:
        self._count = count
        self._seconds = seconds
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[float, Any]] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Give what is kept for `key`, or else compute and keep it."""
        with self._lock:
            now = time.monotonic()
            self._entries = {k: entry for k, entry in self._entries.items() if entry[0] > now}
            entry = self._entries.get(key)
        value: T = entry[1] if entry else compute()
        with self._lock:
            self._entries.setdefault(key, (time.monotonic() + self._seconds, value))
            if len(self._entries) > self._count:
                del self._entries[next(iter(self._entries))]
        return value


class View:
    """One version of the store."""

    def __init__(self, store: _store.Store) -> None:
        self.store = store
        self.exact = store._handle.report("ref")
        """A ref that will never mean another state, even if its branch is made anew."""
        self.version = store.version
        self.branch = store.branch_name
        self._sheets: dict[str, Sheet] = {}

    def is_same(self, other: View) -> bool:
        """Tell whether two views have one version. Maintenance alone also changes `exact`."""
        logs = {view.exact.partition(":")[0] for view in (self, other)}
        return len(logs) == 1 and self.version == other.version

    @property
    def label(self) -> str:
        """What people call this version."""
        return f"{self.branch.partition('@')[0]}@{self.version}"

    def ref(self, version: int) -> str:
        """Give a ref for a version of the same branch."""
        if "@" in self.branch:  # A remote's branch, which has no name of its own here.
            return View(self.store.at(version)).exact
        return f"{self.branch}@{version}"

    def sheet(self, name: str) -> Sheet:
        """Give a table."""
        if name not in self._sheets:
            self._sheets[name] = Sheet(self.store[name], self.exact)
        return self._sheets[name]

    def sheets(self) -> dict[str, Sheet]:
        """Give every table, by its id."""
        return {sheet.id: sheet for sheet in map(self.sheet, self.store.tables())}

    def counterpart(self, other: Sheet) -> Sheet | None:
        """Find a table of another version here, whatever its name."""
        if other.name in self.store and self.sheet(other.name).id == other.id:
            return self.sheet(other.name)
        return self.sheets().get(other.id)


class Site:
    """A store that is open for reading. A merge opens it again, for as long as that takes."""

    def __init__(self, uri: Location, branch: str, write: bool, options: dict[str, Any]) -> None:
        self.branch = branch
        self.write = write
        self._options: dict[str, Any] = options | {"create": False}
        self._open(uri)

    def _open(self, uri: Location) -> None:
        self.store = _store.open(uri, branch=self.branch, read_only=True, **self._options)
        self._views = Memo(64, 20)
        self.results = Memo(64, 300)
        """For what is dear to compute. Keys hold exact refs, so nothing in it goes stale."""

    def writer(self, branch: str) -> _store.Store:
        """Open a branch for writing."""
        return _store.open(self.store.uri, branch=branch, **self._options)

    def attempt(self, read: Callable[[], T]) -> T:
        """Read, with a new handle if need be: one is of no use once its store is replaced."""
        try:
            return read()
        except StorageError:
            self._open(self.store.uri)
        return read()

    def view(self, ref: str = "") -> View:
        """Give what a ref means now. The empty ref is the site's branch."""
        if ref.startswith("@"):
            return self._views.get(ref, lambda: View(self.store.at(ref)))
        view = View(self.store.at(ref or None))
        return self._views.get((view.exact, view.branch), lambda: view)

    def branch_id(self, name: str) -> str | None:
        """Give what tells a branch from any other that has had its name."""
        return next((b["id"] for b in self.store.branches() if b["name"] == name), None)

    def refs(self) -> list[str]:
        """Give names to offer where a ref is typed."""
        named = [*self.store.branches()[:200], *self.store.tags()[-200:]]
        remote = [f"{r['name']}/{name}" for r in self.store.remotes() for name in r["branches"]]
        return [entry["name"] for entry in named] + remote[:100]
