"""Ramet: an embedded table store for multimodal data, with git-like branches."""

from ._errors import (
    ConflictError,
    CorruptError,
    Error,
    ExistsError,
    ExpiredError,
    InDoubtError,
    InvalidError,
    NotFoundError,
    StorageError,
    UnsupportedError,
)
from ._hooks import progress
from ._native import VERSION
from ._process import cache_stats, io_stats, read_file, set_cache_size, write_file
from ._scan import Scan
from ._store import Store, Transaction, open
from ._table import Table
from ._types import Blob, Commit, External

__version__ = VERSION

__all__ = [
    "Blob",
    "Commit",
    "ConflictError",
    "CorruptError",
    "Error",
    "ExistsError",
    "ExpiredError",
    "External",
    "InDoubtError",
    "InvalidError",
    "NotFoundError",
    "Scan",
    "StorageError",
    "Store",
    "Table",
    "Transaction",
    "UnsupportedError",
    "cache_stats",
    "io_stats",
    "open",
    "progress",
    "read_file",
    "set_cache_size",
    "write_file",
]
