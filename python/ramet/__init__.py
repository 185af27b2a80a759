"""Ramet: an embedded table store for multimodal data, with git-like branches."""

from typing import TYPE_CHECKING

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
from ._exchange import Source, read
from ._hooks import progress
from ._lance import from_lance
from ._native import VERSION
from ._plugins import obstore_uri
from ._process import (
    cache_stats,
    io_stats,
    read_file,
    remove_memory_store,
    set_cache_size,
    write_file,
)
from ._publish import Publication
from ._scan import Scan
from ._store import Store, Transaction, open
from ._table import Table
from ._types import Blob, Commit, External

if TYPE_CHECKING:
    from .records import (
        AlreadyExistsError,
        AsyncContext,
        AsyncRolloutStore,
        CompactionInProgressError,
        Context,
        ContextNamespace,
        ContextStoreError,
        DatagenItemId,
        DatagenStore,
        DatagenStreamWriter,
        EmbeddingProvider,
        GenericStore,
        InternalError,
        InvalidRequestError,
        MultiModalEmbeddingProvider,
        OpenAIProvider,
        RemoteContext,
        RolloutStore,
        SentenceTransformersProvider,
        datagen_event_id,
        generate_id,
        supports_media,
    )
else:

    def __getattr__(name: str) -> object:
        """Load the record stores on first use, because they import pyarrow."""
        if name not in __all__:
            raise AttributeError(f"module 'ramet' has no attribute {name!r}")
        from . import records

        return getattr(records, name)


__version__ = VERSION

__all__ = [
    "AlreadyExistsError",
    "AsyncContext",
    "AsyncRolloutStore",
    "Blob",
    "Commit",
    "CompactionInProgressError",
    "ConflictError",
    "Context",
    "ContextNamespace",
    "ContextStoreError",
    "CorruptError",
    "DatagenItemId",
    "DatagenStore",
    "DatagenStreamWriter",
    "EmbeddingProvider",
    "Error",
    "ExistsError",
    "ExpiredError",
    "External",
    "GenericStore",
    "InDoubtError",
    "InternalError",
    "InvalidError",
    "InvalidRequestError",
    "MultiModalEmbeddingProvider",
    "NotFoundError",
    "OpenAIProvider",
    "Publication",
    "RemoteContext",
    "RolloutStore",
    "Scan",
    "SentenceTransformersProvider",
    "Source",
    "StorageError",
    "Store",
    "Table",
    "Transaction",
    "UnsupportedError",
    "cache_stats",
    "datagen_event_id",
    "from_lance",
    "generate_id",
    "io_stats",
    "obstore_uri",
    "open",
    "progress",
    "read",
    "read_file",
    "remove_memory_store",
    "set_cache_size",
    "supports_media",
    "write_file",
]
