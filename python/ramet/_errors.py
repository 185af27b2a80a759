"""The exceptions, one for each status of the C library."""

from collections.abc import Sequence
from typing import Any


class Error(RuntimeError):
    """The base of every error that Ramet raises."""


class NotFoundError(Error, LookupError):
    """There is no such store, table, column, key, ref or file."""


class ExistsError(Error):
    """The name or key is taken."""


class InvalidError(Error, ValueError):
    """The input is bad, or the handle is closed."""


class ConflictError(Error):
    """Another writer got there first, or a merge has `conflicts`."""

    conflicts: Sequence[dict[str, Any]] = ()


class CorruptError(Error):
    """Stored bytes are damaged. After `verify`, `report` lists the damage."""

    report: dict[str, Any] | None = None


class ExpiredError(Error):
    """Cleanup removed that version."""


class UnsupportedError(Error):
    """This build lacks a type, format version or capability."""


class StorageError(Error):
    """The disk or the object store failed."""


class InDoubtError(Error):
    """The commit may have landed: look for `id` in `Store.log()`."""

    id: str = ""


for _class in (Error, *Error.__subclasses__()):
    _class.__module__ = "ramet"
